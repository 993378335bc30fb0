"""Time stamps of any CF calendar, as seconds since 1970 in that calendar, and back."""

import re
from dataclasses import dataclass
from typing import Any

import cftime
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from co2_opinf.arrays import Floats, Ints
from co2_opinf.dates import day_number
from co2_opinf.errors import DataError

DAY = 86_400
EPOCH = "seconds since 1970-01-01"

_ALIASES = {"360": "360_day", "365": "noleap", "366": "all_leap", "gregorian": "standard"}
_ALIASES |= {"365_day": "noleap", "366_day": "all_leap", "no_leap": "noleap"}
_GREGORIAN = ("standard", "proleptic_gregorian")
_YEAR_DAYS = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}
_MONTHS_SINCE = re.compile(r"(month|year)s?\s+since\s+(\d+)(?:-(\d+))?(?:-(\d+))?", re.IGNORECASE)
# What datetime64[ns] can hold.
_NUMPY_LIMIT = 9.2e9


@dataclass(frozen=True)
class Calendar:
    """A CF calendar; `as_cftime` keeps cftime objects even where NumPy dates would do."""

    name: str
    as_cftime: bool = False

    @property
    def year(self) -> float:
        """Mean length of a year in seconds."""
        return _YEAR_DAYS.get(self.name, 365.2425) * DAY

    def matches(self, other: "Calendar | None") -> bool:
        return other is not None and (
            self.name == other.name or {self.name, other.name} <= set(_GREGORIAN)
        )

    def dates(self, seconds: Floats) -> NDArray[Any]:
        """NumPy dates where xarray would decode to them, else cftime dates."""
        whole = np.round(seconds).astype(np.int64)
        if self.name in _GREGORIAN and not self.as_cftime and (np.abs(whole) < _NUMPY_LIMIT).all():
            return whole.astype("datetime64[s]").astype("datetime64[ns]")
        return np.asarray(cftime.num2date(whole, EPOCH, self.name))

    def day_numbers(self, seconds: Floats) -> Ints:
        """Each stamp's day as YYYYMMDD."""
        days, position = np.unique(np.round(seconds) // DAY, return_inverse=True)
        dates = cftime.num2date(days.astype(np.int64) * DAY, EPOCH, self.name)
        return np.array([day_number(d.year, d.month, d.day) for d in dates], int)[position]

    def month_numbers(self, seconds: Floats) -> Ints:
        """Each stamp's month, counted from January of year 0."""
        days = self.day_numbers(seconds)
        return days // 10_000 * 12 + days // 100 % 100 - 1

    def month_starts(self, months: Ints) -> Floats:
        """The first second of each month, counted as in `month_numbers`."""
        starts = [cftime.datetime(m // 12, m % 12 + 1, 1, calendar=self.name) for m in months]
        return np.asarray(cftime.date2num(starts, EPOCH, self.name), float)


def label_of(stamp: float, calendar: Calendar | None) -> str:
    """One stamp as text for a person."""
    if calendar is None:
        return f"{stamp:.12g}"
    return str(cftime.num2date(round(stamp), EPOCH, calendar.name)).removesuffix(" 00:00:00")


def read_stamps(time: xr.DataArray, label: str) -> tuple[Floats, Calendar | None]:
    """A time coordinate in whole seconds since 1970 or, with no calendar, as its own numbers."""
    values = np.atleast_1d(time.values)
    if values.size == 0:
        raise DataError(f"{label} has no time steps.")
    unset = values.dtype.kind in "fi" and (np.abs(values.astype(float)) > 9e18).any()
    if unset or pd.isna(values).any():
        raise DataError(f"{label} has steps with no time stamp. Drop or date them.")
    try:
        stamps, calendar = _decode(values, time)
    except (ValueError, TypeError, OverflowError) as error:
        raise DataError(
            f"The time axis {time.name!r} of {label} cannot be decoded ({error}). Give it CF "
            "units such as 'days since 2000-01-01', or plain numbers with period=."
        ) from None
    return (stamps if calendar is None else np.round(stamps)), calendar


def _spelled_dates(numbers: Floats, units: str, calendar: Calendar) -> Floats | None:
    """Stamps of numbers that read as YYYYMM or YYYYMMDD.fraction, as in CDO's absolute time."""
    whole, fraction = np.floor(numbers).astype(np.int64), numbers % 1
    has_days = whole.min() >= 10**7 or "%d" in units
    days = whole if has_days else whole * 100 + 1
    year, month, day = days // 10_000, days // 100 % 100, days % 100
    declared = "%m" in units or "yyyymm" in units.lower()
    likely = (
        not units and ((year >= 1500) & (year <= 2500)).all() and (has_days or not fraction.any())
    )
    if (
        not (declared or likely)
        or not ((month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all()
    ):
        return None
    return calendar.month_starts(12 * year + month - 1) + (day - 1 + has_days * fraction) * DAY


def _decode(values: NDArray[Any], time: xr.DataArray) -> tuple[Floats, Calendar | None]:
    if isinstance(values[0], cftime.datetime):
        calendar = Calendar(values[0].calendar, as_cftime=True)
        return np.asarray(cftime.date2num(values, EPOCH, calendar.name), float), calendar
    if values.dtype.kind == "m":
        return values / np.timedelta64(1, "D"), None
    if values.dtype.kind not in "fiu":
        # WRF writes 2000-01-31_12:00:00.
        dates = (
            values if values.dtype.kind == "M" else np.char.replace(values.astype(str), "_", "T")
        )
        milliseconds = dates.astype("M8[ms]")
        return milliseconds.astype(np.int64) / 1000, Calendar("proleptic_gregorian")
    units = " ".join(str(time.attrs.get("units", "")).split())
    name = str(time.attrs.get("calendar", "standard")).strip().lower()
    calendar = Calendar(_ALIASES.get(name, name))
    if " since " not in units.lower():
        spelled = _spelled_dates(values.astype(float), units, calendar)
        return (values.astype(float), None) if spelled is None else (spelled, calendar)
    if match := _MONTHS_SINCE.match(units):
        # Users mean calendar months, which cftime knows only in the 360-day calendar.
        unit, year, month, day = match.groups(default="1")
        counts = values.astype(float) * (12 if unit.lower() == "year" else 1)
        whole = np.floor(counts + 1e-3).astype(int)
        months = int(year) * 12 + int(month) - 1 + whole
        first, after = calendar.month_starts(months), calendar.month_starts(months + 1)
        into_month = np.maximum(counts - whole, 0) * (after - first)
        return first + into_month + np.minimum((int(day) - 1) * DAY, after - first - DAY), calendar
    # Time is linear in the values, so two dates give them all.
    zero, one = cftime.num2date([0, 1], units.replace("nano", "micro"), calendar.name)
    start = float(cftime.date2num(zero, EPOCH, calendar.name))
    unit_seconds = 1e-9 if units.startswith("nano") else (one - zero).total_seconds()
    return start + values.astype(float) * unit_seconds, calendar
