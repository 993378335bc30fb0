"""Which columns of a table say when, and the time axis that they make."""

from typing import Any

import numpy as np
import pandas as pd

from co2_opinf.errors import DataError
from co2_opinf.field.axes import is_only_time_name, is_time_name
from co2_opinf.field.calendar import EPOCH
from co2_opinf.field.written_dates import (
    DateError,
    are_years,
    assembled,
    date_part,
    looks_like_date,
    read_dates,
    spells_date,
)

_WITHIN_DAY = ("hour", "minute", "second")


def _holds_dates(column: pd.Series) -> bool:
    line = column.first_valid_index()
    first = None if line is None else column[line]
    if is_time_name(column.name) and all(map(spells_date, column.iloc[[0, -1]])):
        return True
    return looks_like_date(first) or hasattr(first, "year")


def says_when(column: pd.Series) -> bool:
    """Whether a column is about time, and so no variable."""
    return is_only_time_name(column.name) or _holds_dates(column)


def time_columns(table: pd.DataFrame, levels: list[str], time: str | None, label: str) -> list[str]:
    """The columns that together give each row's time."""
    names = list(table.columns)
    if time is not None and time not in names:
        raise DataError(f"There is no column {time!r} in {label}. Choose from: {', '.join(names)}.")
    offered = names if time is None else [time]
    if dated := [name for name in offered if _holds_dates(table[name])]:
        date = max(dated, key=lambda name: (name in levels, is_time_name(name)))
        hours = [name for name in names if _holds_times_of_day(table[name])]
        return [date, hours[0]] if hours else _refined(table, date, _WITHIN_DAY)
    named = [name for name in offered if is_time_name(name) and not date_part(name)]
    named.sort(key=lambda name: not is_only_time_name(name))
    for year in (name for name in offered if date_part(name) == "year"):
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
        names = [name for name in table.columns if date_part(name) == part]
        # "mm" or "hours" is a part of the date only where rows would share a date without it.
        if names and (is_only_time_name(names[0]) or table.duplicated(used).any()):
            used.append(names[0])
    return used


def _holds_times_of_day(column: pd.Series) -> bool:
    hour, colon, _ = str(column.iloc[0]).strip().partition(":")
    return bool(colon) and hour.isdigit() and len(hour) <= 2


def time_axis(columns: pd.DataFrame) -> tuple[pd.Index, dict[str, str], tuple[str, ...]]:
    """The time of each row, attributes that say how to read it, and notes."""
    undated = columns.isna().any(axis=1).to_numpy()
    if undated.any():
        raise DateError("there is no date; add it, or delete the row", int(undated.argmax()))
    first, others = columns.iloc[:, 0], columns.iloc[:, 1:]
    parts = {str(date_part(name)): columns[name].to_numpy() for name in columns}
    if _holds_dates(first):
        first = first.astype(str) if first.dtype.kind in "iu" else first
        if others.size and _holds_times_of_day(others.iloc[:, 0]):
            first, parts = first.astype(str) + " " + others.iloc[:, 0].astype(str), {}
        if hasattr(first.iloc[0], "calendar") or not (
            isinstance(first.iloc[0], str) or others.size
        ):
            return pd.Index(first), {}, ()
        dates, zone, notes = read_dates(pd.Index(first))
        if others.size and parts:
            within_day: dict[str, Any] = {p: parts[p] for p in _WITHIN_DAY if p in parts}
            since_1970 = assembled({"year": np.array([1970]), **within_day})
            is_whole_days = (dates == dates.astype("M8[D]")).all()
            dates = dates + is_whole_days * (since_1970 - np.datetime64(0, "s"))
        index = pd.DatetimeIndex(dates)
        return (index.tz_localize("UTC").tz_convert(zone), {}, ()) if zone else (index, {}, notes)
    if others.size:
        if "day" in parts and "month" not in parts:
            parts.setdefault("day of year", parts.pop("day"))
        return pd.Index(assembled(parts)), {}, ()
    if first.dtype.kind == "m":
        return pd.Index(first), {}, ()
    return _numbered_axis(first)


def _numbered_axis(column: pd.Series) -> tuple[pd.Index, dict[str, str], tuple[str, ...]]:
    text = column.astype(str).str.strip() if column.dtype.kind == "O" else None
    if text is not None:
        for form in (r"\d{4}\.(0[1-9]|1[0-2])", r"\d\d?\.\d{4}"):
            if text.str.fullmatch(form).all() and text.str.contains(r"\.1[12]$|^1[12]\.").any():
                return pd.Index(read_dates(pd.Index(text.str.replace(".", "/"))).values), {}, ()
    plain = column if text is None else text.str.replace(",", ".")
    numbers = pd.to_numeric(plain, errors="coerce").to_numpy(float, na_value=np.nan)
    if np.isnan(numbers).any():
        row = int(np.isnan(numbers).argmax())
        raise DateError(f"{column.iloc[row]!r} is no date; write dates as YYYY-MM-DD", row)
    is_whole = not (numbers % 1).any()
    is_called_year = date_part(column.name) == "year" and numbers.min() >= 1 and numbers.max() < 1e4
    if is_whole and (are_years(numbers) or (is_called_year and numbers.max() > 1000)):
        return pd.Index(assembled({"year": numbers})), {}, ()
    if are_years(numbers):
        return pd.Index(numbers), {"units": "decimal years"}, ()
    if "stamp" in str(column.name).lower() and 1e8 < numbers.min() <= numbers.max() < 5e9:
        return pd.Index(numbers), {"units": EPOCH}, ("Time stamps are read as Unix seconds.",)
    if "date" in str(column.name).lower() and 1e4 < numbers.min() <= numbers.max() < 1e5:
        raise DateError(
            f"{column.iloc[0]} may be a spreadsheet's count of days, from 1900 or from 1904; "
            "format the column as dates, YYYY-MM-DD"
        )
    return pd.Index(numbers), {}, ()
