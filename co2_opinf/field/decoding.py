"""From a time coordinate, in whatever form it is written, to stamps and their calendar."""

import re
from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import cftime
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from co2_opinf.arrays import Floats
from co2_opinf.errors import DataError
from co2_opinf.field.axes import bounds_names, linked_names
from co2_opinf.field.calendar import DAY, EPOCH, INSTANTS, Calendar, label_of
from co2_opinf.field.written_dates import DateError, are_years, read_dates

_ALIASES = {"360": "360_day", "365": "noleap", "366": "all_leap", "gregorian": "standard"}
_ALIASES |= {"365_day": "noleap", "366_day": "all_leap", "no_leap": "noleap"}
_MONTHS_SINCE = re.compile(r"(month|year)s?\s+since\s+(\d+)(?:-(\d+))?(?:-(\d+))?", re.IGNORECASE)
_YEAR_UNITS = re.compile(r"(calendar.)?(years?|yrs?|a)", re.IGNORECASE)
_YEARS_OF_OUR_ERA = re.compile(
    r"(years?|yrs?)\W+(A\.?D|C\.?E)\b|(dec(imal)?|frac(tional)?).?(year|date)|(year|date|time).?dec",
    re.IGNORECASE,
)
# A DataArray cannot hold time bounds, so an opened field has them as days after its stamps.
INTERVAL_COORDINATES = ("interval_start_days", "interval_end_days")
_NUMPY_CALENDAR = "proleptic_gregorian"
# pandas stamps these on their first day, and those on their last.
_STAMPED_FIRST = (pd.offsets.QuarterBegin, pd.offsets.YearBegin)
_STAMPED_LAST = (pd.offsets.Week, pd.offsets.QuarterEnd, pd.offsets.YearEnd)


class Stamps(NamedTuple):
    """Whole seconds since 1970 or, with no calendar, the axis's own numbers."""

    values: Floats
    calendar: Calendar | None
    notes: tuple[str, ...] = ()


def read_time(
    array: xr.DataArray, axis: Hashable, dataset: xr.Dataset, label: str, period: float | None
) -> Stamps:
    """The stamps of `array` along `axis`, with what `dataset` says of the time that each holds for.

    If the user gave a `period`, an axis whose epoch cannot be read counts as bare numbers.
    """
    name, time, has_period = str(axis), array[axis].variable, period is not None
    values = _values(time)
    if values.size == 0:
        raise DataError(f"{label} has no time steps.")
    if _has_unset(values):
        raise DataError(f"{label} has steps with no time stamp. Drop or date them.")
    try:
        stamps = _decode(name, time, time.attrs, has_period)
    except DateError as error:
        raise DataError(f"On the time axis {name!r} of {label}, {error}.") from None
    except (ValueError, TypeError, OverflowError) as error:
        if has_period and values.dtype.kind in "fiu":
            note = f"The units of {name!r} cannot be decoded, so it counts as bare numbers."
            return Stamps(values.astype(float), None, (note,))
        raise DataError(
            f"The time axis {name!r} of {label} cannot be decoded ({error}). Give it CF units such "
            "as 'days since 2000-01-01', or give the steps in a cycle as period= (--period)."
        ) from None
    if stamps.calendar is None:
        return stamps
    for each in bounds_names(name, time):
        bounds = dataset.variables.get(each)
        if (
            bounds is not None
            and bounds.size == 2 * values.size
            and set(time.dims) < set(bounds.dims)
        ):
            edges = _edges(name, time, bounds.transpose(*time.dims, ...), stamps.calendar)
            return _within_bounds(stamps, edges)
    if all(each in array.coords for each in INTERVAL_COORDINATES):
        days = np.column_stack([array[each].values for each in INTERVAL_COORDINATES])
        if not np.isnan(days).any():
            return _within_bounds(stamps, np.round(stamps.values[:, None] + DAY * days))
    methods = str(array.attrs.get("cell_methods"))
    is_instant = re.search(rf"\b(time|{re.escape(name)}):(\s*\w+:)*\s*point\s*$", methods)
    if not is_instant and (edges := _edges_by_frequency(time, stamps.values)) is not None:
        return _within_bounds(stamps, edges)
    # A DataArray names its bounds but cannot hold them.
    interval = None if linked_names(time, "bounds") else ()
    holds = INSTANTS if is_instant else None
    return stamps._replace(calendar=replace(stamps.calendar, interval=interval, holds=holds))


def year_stamps(years: Floats, calendar: Calendar) -> Floats:
    """Stamps of years such as 1959 or 1958.2027, on the months or days that they stand for."""
    gap = np.diff(np.unique(years)).min(initial=np.inf)
    twelfths = 12 * years
    # Some count in twelfths and some in days, which differ by up to a tenth of a month.
    slack = 0.012 if years.size == 1 else 0.13 * (gap > 0.85 / 12)
    if np.abs(twelfths - np.round(twelfths)).max() <= slack:
        return calendar.month_starts(np.round(twelfths).astype(int))
    if np.abs(twelfths % 1 - 0.5).max() <= slack:
        months = np.floor(twelfths).astype(int)
        return (calendar.month_starts(months) + calendar.month_starts(months + 1)) / 2
    januaries = 12 * np.floor(years).astype(int)
    first, after = calendar.month_starts(januaries), calendar.month_starts(januaries + 12)
    stamps = first + years % 1 * (after - first)
    for unit in (DAY / 2, 3600, 60):
        rounded = np.round(stamps / unit) * unit
        if gap * calendar.year > 0.8 * unit and np.abs(rounded - stamps).max() < 0.4 * unit:
            return rounded
    return np.round(stamps)


def _values(time: xr.Variable) -> NDArray[Any] | pd.Index:
    # Only an index keeps the zone of pandas dates.
    is_plain = isinstance(time.dtype, np.dtype) or time.dtype.kind != "M" or time.ndim != 1
    return np.atleast_1d(time.values) if is_plain else time.to_index()


def _has_unset(values: NDArray[Any] | pd.Index) -> bool:
    is_huge = values.dtype.kind in "fi" and (np.abs(values.astype(float)) > 9e18).any()
    return bool(is_huge or pd.isna(values).any())


def _within_bounds(stamps: Stamps, edges: Floats | None) -> Stamps:
    """Note a typical interval in the calendar, and move stamps off the ends of theirs."""
    values, calendar, notes = stamps
    assert calendar is not None
    if edges is not None:
        lower, upper = edges.T
        widths = upper - lower
        width = np.quantile(widths, 0.5, method="higher")
        slack = DAY if width > 5 * DAY else width / 50
        holds_stamp = (values >= lower - slack) & (values <= upper + slack)
        is_usual = holds_stamp & (np.abs(widths - width) < width / 5)
    # Bounds may be empty, left over from before a change of the stamps, or those of running sums.
    if edges is None or is_usual.mean() < 0.5:
        return Stamps(values, replace(calendar, interval=()), notes)
    at_end = holds_stamp & (values >= upper - min(width / 50, 60))
    # A model's first step often has a short or empty interval.
    middles = np.round(upper - np.where(is_usual | (widths > 0.55 * width), widths, width) / 2)
    row = np.flatnonzero(is_usual)[-1]
    interval = tuple(map(float, (upper[row] if at_end[row] else values[row], *edges[row])))
    if at_end.any():
        note = "Steps stamped at the end of their time bounds are now stamped in the middle."
        values, notes = np.where(at_end, middles, values), (*notes, note)
    return Stamps(values, replace(calendar, interval=interval), notes)


def _edges_by_frequency(time: xr.Variable, stamps: Floats) -> Floats | None:
    """(steps, 2) time bounds of the weeks, quarters or years that a pandas index counts in.

    Any other frequency, such as 6h, does not say whether a step lies before or after its stamp.
    """
    step = getattr(time.to_index(), "freq", None) if time.dtype.kind == "M" else None
    if step is None or step.n != 1 or not isinstance(step, (*_STAMPED_FIRST, *_STAMPED_LAST)):
        return None
    days = pd.DatetimeIndex((stamps // DAY).astype(np.int64).astype("M8[D]"))
    is_last = isinstance(step, _STAMPED_LAST)
    edges = np.column_stack([days - step, days] if is_last else [days, days + step])
    return edges.astype("M8[s]").astype(float) + DAY * is_last


def _edges(name: str, time: xr.Variable, bounds: xr.Variable, calendar: Calendar) -> Floats | None:
    """(steps, 2) time bounds, each ending where the next would begin; None if they are unusable."""
    flat = xr.Variable("edge", bounds.values.ravel())
    # Bounds inherit the units of their axis, which xarray moves once it has decoded them.
    attrs = {**time.encoding, **time.attrs}
    if " since " in str(bounds.attrs.get("units")):
        attrs["units"] = bounds.attrs["units"]
    try:
        edges = None if _has_unset(flat.values) else _decode(name, flat, attrs, False)
    except (ValueError, TypeError, OverflowError):
        return None
    if edges is None or not calendar.matches(edges.calendar):
        return None
    lower, upper = np.sort(edges.values.reshape(-1, 2), axis=1).T
    # Some name the last second, hour or day that belongs to the interval.
    upper = upper + ((upper % 60 == 59) & (lower % 60 == 0))
    next_month = calendar.month_starts(calendar.month_numbers(upper) + 1)
    from_first = lower == calendar.month_starts(calendar.month_numbers(lower))
    is_months = from_first & (next_month - upper <= DAY) & (upper - lower >= 27 * DAY)
    return np.column_stack([lower, next_month if is_months.all() else upper])


def _decode(name: str, time: xr.Variable, attrs: dict[Any, Any], has_period: bool) -> Stamps:
    values = _values(time)
    if isinstance(values[0], cftime.datetime):
        own = Calendar(values[0].calendar, as_cftime=True)
        return Stamps(np.round(np.asarray(cftime.date2num(values, EPOCH, own.name), float)), own)
    if values.dtype.kind == "m":
        return Stamps(values / np.timedelta64(1, "D"), None)
    units = " ".join(str(attrs.get("units", "")).split())
    if values.dtype.kind not in "fiu":
        dates, zone, notes = read_dates(values)
        seconds = np.round(dates.astype("M8[ms]").astype(np.int64) / 1000)
        return Stamps(seconds, Calendar(_NUMPY_CALENDAR, zone=zone), notes)
    numbers = values.astype(float)
    kind = str(attrs.get("calendar", "standard")).strip().lower()
    calendar = Calendar(_ALIASES.get(kind, kind))
    if " since " in units.lower():
        stamps = _counted_dates(numbers, units, calendar)
    elif not has_period and _are_decimal_years(numbers, f"{name} {attrs.get('long_name')}", units):
        stamps, calendar = year_stamps(numbers, calendar), replace(calendar, in_years=True)
    elif (spelled := _spelled_dates(numbers, units, calendar)) is not None:
        stamps = spelled
    else:
        return Stamps(numbers, None)
    # cftime objects to a calendar that it does not know, and to a date beyond its reach.
    label_of(np.abs(stamps).max(), calendar)
    return Stamps(np.round(stamps), calendar)


def _are_decimal_years(numbers: Floats, names: str, units: str) -> bool:
    if _YEARS_OF_OUR_ERA.search(f"{names} {units}"):
        return bool(((numbers >= 1) & (numbers < 10_000)).all())
    # Whole numbers of years stay the bare numbers that they are.
    return bool(_YEAR_UNITS.fullmatch(units) and are_years(numbers) and (numbers % 1).any())


def _counted_dates(numbers: Floats, units: str, calendar: Calendar) -> Floats:
    """Stamps of numbers in CF's units of time since an epoch."""
    if match := _MONTHS_SINCE.match(units):
        # Users mean calendar months, which cftime knows only in the 360-day calendar.
        unit, year, month, day = match.groups(default="1")
        counts = numbers * (12 if unit.lower() == "year" else 1)
        whole = np.floor(counts + 1e-3).astype(int)
        months = int(year) * 12 + int(month) - 1 + whole
        if months.min() < 12 and calendar.name in ("standard", "julian"):
            raise ValueError("its calendar has no year 0")
        first, after = calendar.month_starts(months), calendar.month_starts(months + 1)
        into_month = np.maximum(counts - whole, 0) * (after - first)
        return first + into_month + np.minimum((int(day) - 1) * DAY, after - first - DAY)
    # Time is linear in the values, so two dates give them all.
    zero, one = cftime.num2date([0, 1], units.replace("nano", "micro"), calendar.name)
    start = float(cftime.date2num(zero, EPOCH, calendar.name))
    return start + numbers * (1e-9 if units.startswith("nano") else (one - zero).total_seconds())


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
