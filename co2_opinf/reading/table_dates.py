"""Which columns of a table say when, and the time axis that they make."""

import re
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from co2_opinf.errors import DataError
from co2_opinf.field.axes import NOTES_ATTRIBUTE, is_only_time_name, is_time_name
from co2_opinf.field.calendar import EPOCH
from co2_opinf.field.written_dates import (
    DateError,
    are_years,
    assembled,
    date_part,
    is_time_of_day,
    is_water_year,
    looks_like_date,
    middle_month,
    read_dates,
    spells_date,
)

_WITHIN_DAY = ("hour", "minute", "second")
_CLOCK_NAME = re.compile(r"(time|hhmm(ss)?)(\W.*|_?(utc|gmt|local))?", re.IGNORECASE)


def _holds_dates(column: pd.Series) -> bool:
    if is_water_year(column.name):
        return False
    line = column.first_valid_index()
    first = None if line is None else column[line]
    if is_time_name(column.name) and all(map(spells_date, column.iloc[[0, -1]])):
        return True
    return looks_like_date(first) or hasattr(first, "year")


def says_when(column: pd.Series) -> bool:
    """Whether a column is about time, and so no variable."""
    # A name that repeats has gained a number.
    return is_only_time_name(re.sub(r"_\d+$", "", str(column.name))) or _holds_dates(column)


def time_columns(table: pd.DataFrame, levels: list[str], time: str | None, label: str) -> list[str]:
    """The columns that together give each row's time."""
    names = list(table.columns)
    if time is not None and time not in names:
        raise DataError(f"There is no column {time!r} in {label}. Choose from: {', '.join(names)}.")
    offered = names if time is None else [time]
    if dated := [name for name in offered if _holds_dates(table[name])]:
        date = max(dated, key=lambda name: (name in levels, is_time_name(name)))
        return _refined(table, date, _WITHIN_DAY)
    named = [name for name in offered if is_time_name(name) and not date_part(name)]
    named.sort(key=lambda name: not is_only_time_name(name))
    years = [name for name in offered if date_part(name) == "year"]
    if time is None and are_years(table.iloc[:, 0].to_numpy()):
        # Beside twelve months, "Year" may head their mean.
        years = [name for name in years if are_years(table[name].dropna().to_numpy())]
    for year in years or [*filter(is_water_year, offered)]:
        if (pd.to_numeric(table[year], errors="coerce") % 1).any():
            return [year]
        used = _refined(table, year, ("month", "day", "day of year", *_WITHIN_DAY))
        is_coarse = len(used) == 1 and table[year].duplicated().any()
        return named[:1] if is_coarse and named and is_only_time_name(named[0]) else used
    years = [name for name in levels or names[:1] if are_years(table[name].to_numpy())]
    sure = [name for name in named if is_only_time_name(name)]
    counted = [name for name in offered if is_time_name(name)]
    indexed = [name for name in levels if name in named]
    if found := [time] if time else [*sure, *years, *indexed, *levels, *counted]:
        return found[:1]
    raise DataError(
        f"No column of {label} holds dates or years. Name the one to use with time= (--time): "
        f"{', '.join(names)}."
    )


def _refined(table: pd.DataFrame, first: str, parts: tuple[str, ...]) -> list[str]:
    """The column `first`, and those with the finer `parts` of its dates."""
    used = [first]
    for part in parts:
        names = [name for name in table.columns if name != first and _part_in(table[name]) == part]
        # "mm" or "hours" is a part of the date only where rows would share a date without it.
        if names and (_is_surely_a_part(table[names[0]]) or table.duplicated(used).any()):
            used.append(names[0])
    return used


def _part_in(column: pd.Series) -> str | None:
    """Which part of a date a column holds, by its name or else by what is in it."""
    if is_time_of_day(column.iloc[0]):
        return "hour"
    if column.dtype.kind == "O" and _are_seasons(column):
        return "month"
    is_clock = _CLOCK_NAME.fullmatch(str(column.name)) and str(column.iloc[0]).strip().isdigit()
    return "hour" if is_clock and len(str(column.iloc[0]).strip()) <= 6 else date_part(column.name)


def _is_surely_a_part(column: pd.Series) -> bool:
    is_named = date_part(column.name) and is_only_time_name(column.name)
    return bool(is_named) or is_time_of_day(column.iloc[0])


def _are_seasons(column: pd.Series) -> bool:
    """Whether a column names seasons that overlap. Four that do not are a key like any other."""
    if not middle_month(column.iloc[0]):
        return False
    seasons = column.dropna().unique()
    return all(map(middle_month, seasons)) and len(seasons) > 4


def time_axis(columns: pd.DataFrame) -> xr.Dataset:
    """The ``time`` of each row, with its attributes, any ``time_bnds``, and notes."""
    undated = columns.isna().any(axis=1).to_numpy()
    if undated.any():
        raise DateError("there is no date; add it, or delete the row", int(undated.argmax()))
    first, others = columns.iloc[:, 0], {str(_part_in(own)): own for _, own in columns.items()}
    others = {part: own for part, own in others.items() if own.name != first.name}
    since_midnight = _since_midnight(others)
    if _holds_dates(first) or all(map(spells_date, first)):
        return _dated_axis(first, since_midnight)
    if str(first.name).lower() == "yy" and (pd.to_numeric(first, errors="coerce") < 100).any():
        raise DateError(f"the years under {first.name!r} have no century; write all four digits")
    if not others and not is_water_year(first.name):
        return _axis(first) if first.dtype.kind == "m" else _numbered_axis(first)
    parts = {part: own.to_numpy() for part, own in others.items() if part not in _WITHIN_DAY}
    if "day" in parts and "month" not in parts:
        parts.setdefault("day of year", parts.pop("day"))
    parts["year"], notes, reach = first.to_numpy(), [], None
    if "month" in others and _are_seasons(others["month"]):
        parts["month"], reach = others["month"].map(middle_month).to_numpy(), (-1, 2)
        notes.append("Each season is dated by its middle month.")
    if is_water_year(first.name):
        parts["year"] = _calendar_years(first, parts)
        reach = reach if others else (-3, 9)
        notes.append(f"Each {first.name} is taken to end in September of that year.")
    dates = assembled(parts) + (0 if since_midnight is None else since_midnight)
    axis = _axis(dates, notes=tuple(notes))
    if reach:
        edges = dates.astype("M8[M]")[:, None] + np.array(reach)
        axis["time_bnds"] = ("time", "bnds"), edges.astype("M8[s]")
    return axis


def _axis(time: Any, units: str | None = None, notes: tuple[str, ...] = ()) -> xr.Dataset:
    axis = xr.Dataset(coords={"time": pd.Index(time, name="time")})
    axis["time"].attrs = {"standard_name": "time"} | ({"units": units} if units else {})
    return axis.assign_attrs({NOTES_ATTRIBUTE: notes})


def _calendar_years(water_years: pd.Series, parts: dict[str, Any]) -> NDArray[Any]:
    """The year of each row's month. A water year begins in the October before."""
    if "day of year" in parts:
        raise DateError(f"days beside {water_years.name!r} may count from October or from January")
    # It may be written with both its years, as 1999-2000 or 1999/00.
    spans = water_years.astype(str).str.extract(r"^\s*(\d{4})[-/\u2013](?:\d\d){1,2}\s*$")[0]
    years = pd.to_numeric(water_years.where(spans.isna(), spans), errors="coerce") + spans.notna()
    months = assembled({"year": np.array([1970]), "month": parts.get("month", np.array([1]))})
    return years.to_numpy() - (months >= np.datetime64("1970-10"))


def _since_midnight(parts: dict[str, pd.Series]) -> NDArray[np.timedelta64] | None:
    """The time of day that columns of hours, minutes and seconds give, if there are any."""
    numbers = {part: parts[part].to_numpy() for part in _WITHIN_DAY if part in parts}
    if not numbers:
        return None
    if "hour" in parts and is_time_of_day(parts["hour"].iloc[0]):
        times = read_dates(pd.Index("1970-01-01 " + parts["hour"].astype(str).str.strip()))
        return times.values - np.datetime64(0, "s")
    hours = pd.to_numeric(parts["hour"], errors="coerce").to_numpy() if "hour" in parts else None
    if hours is not None and np.nanmax(hours) > 24 and len(numbers) == 1:
        # HHMM, or HHMMSS.
        hours = hours if np.nanmax(hours) > 2400 else 100 * hours
        numbers = {"hour": hours // 10_000, "minute": hours // 100 % 100, "second": hours % 100}
        for row in np.flatnonzero(~((hours <= 240_000) & (numbers["minute"] < 60)))[:1]:
            column = parts["hour"]
            raise DateError(
                f"{str(column.iloc[row])!r} under {column.name!r} is no time of day; write HH:MM",
                row,
            )
    return assembled({"year": np.array([1970]), **numbers}) - np.datetime64(0, "s")


def _dated_axis(column: pd.Series, since_midnight: NDArray[np.timedelta64] | None) -> xr.Dataset:
    column = column.astype(str) if column.dtype.kind in "iu" else column
    is_text = isinstance(column.iloc[0], str)
    if hasattr(column.iloc[0], "calendar") or not (is_text or since_midnight is not None):
        return _axis(column)
    dates, zone, notes = read_dates(pd.Index(column))
    if since_midnight is not None and (dates == dates.astype("M8[D]")).all():
        dates = dates + since_midnight
    index = pd.DatetimeIndex(dates)
    return _axis(index.tz_localize("UTC").tz_convert(zone)) if zone else _axis(index, notes=notes)


def _numbered_axis(column: pd.Series) -> xr.Dataset:
    text = column.astype(str).str.strip() if column.dtype.kind == "O" else None
    if text is not None:
        for form in (r"\d{4}\.(0[1-9]|1[0-2])", r"\d\d?\.\d{4}"):
            if text.str.fullmatch(form).all() and text.str.contains(r"\.1[12]$|^1[12]\.").any():
                return _axis(read_dates(pd.Index(text.str.replace(".", "/"))).values)
    plain = column if text is None else text.str.replace(",", ".")
    numbers = pd.to_numeric(plain, errors="coerce").to_numpy(float, na_value=np.nan)
    if np.isnan(numbers).any():
        row = int(np.isnan(numbers).argmax())
        raise DateError(f"{column.iloc[row]!r} is no date; write dates as YYYY-MM-DD", row)
    is_whole = not (numbers % 1).any()
    is_called_year = date_part(column.name) == "year" and numbers.min() >= 1 and numbers.max() < 1e4
    if is_whole and (are_years(numbers) or (is_called_year and numbers.max() > 1000)):
        return _axis(assembled({"year": numbers}))
    if are_years(numbers):
        return _axis(numbers, "decimal years")
    if "stamp" in str(column.name).lower() and 1e8 < numbers.min() <= numbers.max() < 5e9:
        return _axis(numbers, EPOCH, ("Time stamps are read as Unix seconds.",))
    if "date" in str(column.name).lower() and 1e4 < numbers.min() <= numbers.max() < 1e5:
        raise DateError(
            f"{column.iloc[0]} may be a spreadsheet's count of days, from 1900 or from 1904; "
            "format the column as dates, YYYY-MM-DD"
        )
    return _axis(numbers)
