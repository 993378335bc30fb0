"""Arithmetic on the time stamps of any CF calendar: seconds since 1970 in that calendar."""

from dataclasses import dataclass, field
from typing import Any

import cftime
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from co2_opinf.arrays import Floats, Ints

DAY = 86_400
EPOCH = "seconds since 1970-01-01"
INSTANTS, INTERVALS = "instants", "intervals"

_GREGORIAN = ("standard", "proleptic_gregorian")
_YEAR_DAYS = {"360_day": 360, "noleap": 365, "all_leap": 366, "julian": 365.25}
# Days before each month of a common year.
_DAYS_BEFORE = np.cumsum([0, 31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30])
# The standard calendar is the Julian one up to 4 October 1582, which the 15th follows.
_REFORM_MONTH, _DAYS_SKIPPED, _JULIAN_LAG_IN_1970 = 1582 * 12 + 9, 10, 13
# What datetime64[ns] can hold.
_NUMPY_LIMIT = 9.2e9


@dataclass(frozen=True)
class Calendar:
    """A CF calendar, and the conventions of a time axis in it.

    Attributes
    ----------
    as_cftime : bool
        Keep cftime objects even where NumPy dates would do.
    interval : 3 floats, empty or None
        A typical step's stamp in the source, and its two time bounds. Empty if the source has no
        bounds, and None if that is not known.
    zone : str or None
        If set, stamps are in UTC, and days and hours are counted in this time zone.
    in_years : bool
        The source counts in years, so users may do so too.
    holds : str or None
        `INSTANTS` if values hold only at their stamps. `INTERVALS` if they hold for the whole of
        `Clock.bounds` although the source has none. None if that is not said.
    """

    name: str
    as_cftime: bool = False
    interval: tuple[float, ...] | None = field(default=None, hash=False)
    zone: str | None = None
    in_years: bool = False
    holds: str | None = None

    @property
    def year(self) -> float:
        """Mean length of a year in seconds."""
        return _YEAR_DAYS.get(self.name, 365.2425) * DAY

    @property
    def stamps_ends(self) -> bool:
        """Whether the source stamps each step at the end of its interval."""
        return (
            self.interval is not None
            and len(self.interval) > 0
            and self.interval[0] >= self.interval[2]
        )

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

    def local(self, seconds: Floats) -> Floats:
        """What the clocks of `zone` show at each stamp."""
        if self.zone is None:
            return seconds
        utc = pd.DatetimeIndex(np.round(seconds).astype(np.int64).astype("M8[s]").ravel(), tz="UTC")
        shown = utc.tz_convert(self.zone).tz_localize(None).to_numpy("M8[s]")
        return shown.astype(float).reshape(np.shape(seconds))

    def universal(self, shown: Floats) -> Floats:
        """The stamps at which the clocks of `zone` show these times."""
        guess = 2 * shown - self.local(shown)
        return shown + guess - self.local(guess)

    def day_numbers(self, seconds: Floats) -> Ints:
        """Each stamp's day as YYYYMMDD."""
        months = self.month_numbers(seconds)
        day = _whole_days(seconds) - self._first_days(months) + 1
        if self.name == "standard":
            day = day + _DAYS_SKIPPED * ((months == _REFORM_MONTH) & (day > 4))
        return months // 12 * 10_000 + (months % 12 + 1) * 100 + day

    def month_numbers(self, seconds: Floats) -> Ints:
        """Each stamp's month, counted from January of year 0."""
        days = _whole_days(seconds)
        # Months of mean length give the answer or the month before it.
        months = np.floor(days * (12 * DAY / self.year) - 0.45).astype(np.int64) + 1970 * 12
        months = months + (self._first_days(months + 1) <= days)
        return months - (self._first_days(months) > days)

    def month_starts(self, months: Ints) -> Floats:
        """The first second of each month, counted as in `month_numbers`."""
        return self._first_days(np.asarray(months, np.int64)) * float(DAY)

    def decimal_years(self, seconds: Floats) -> Floats:
        """Each stamp as its year plus the share of that year that has passed."""
        years = self.month_numbers(seconds) // 12
        first, after = self.month_starts(12 * years), self.month_starts(12 * years + 12)
        return years + (seconds - first) / (after - first)

    def _first_days(self, months: Ints) -> Ints:
        """Days from the start of 1970 to the start of each month."""
        if months.size > 1000 and np.ptp(months) < months.size // 2:
            lowest = months.min()
            return self._first_days(np.arange(lowest, months.max() + 1))[months - lowest]
        if self.name == "360_day":
            return 30 * (months - 1970 * 12)
        years, month = np.divmod(months, 12)
        common = 365 * (years - 1970) + _DAYS_BEFORE[month]
        # The last year whose February has passed, and from it the leap days since 1970.
        past = years - (month < 2)
        julian = past // 4 - 1969 // 4
        gregorian = julian - (past // 100 - 19) + (past // 400 - 4)
        if self.name == "standard":
            return common + np.where(
                months > _REFORM_MONTH, gregorian, julian + _JULIAN_LAG_IN_1970
            )
        leap_days = {"noleap": 0, "all_leap": past - 1969, "julian": julian}
        return common + leap_days.get(self.name, gregorian)


def label_of(stamp: float, calendar: Calendar | None) -> str:
    """One stamp as text for a person."""
    if calendar is None:
        return f"{stamp:.12g}"
    return str(cftime.num2date(round(stamp), EPOCH, calendar.name)).removesuffix(" 00:00:00")


def _whole_days(seconds: Floats) -> Ints:
    return np.round(seconds).astype(np.int64) // DAY
