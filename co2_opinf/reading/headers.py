"""The names and units of a table's columns, from the lines above it or else from its dates."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from co2_opinf.field.axes import is_only_time_name, is_time_name
from co2_opinf.field.units import is_unit
from co2_opinf.field.written_dates import (
    MONTH_NAMES,
    are_years,
    date_part,
    is_time_of_day,
    is_water_year,
    looks_like_date,
    middle_month,
    month_of,
    spells_date,
)

_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?")
_BRACKETED = re.compile(r"[(\[](.+)[)\]]")
# In a row of units, these stand below the name of the year or the date.
_PLACEHOLDER = re.compile(r"yr|yy(yy)?(\W?mm(\W?dd)?)?", re.IGNORECASE)
_COMMENTS_SEARCHED = 3
_PART_RANGES = {"month": (1, 12), "day": (1, 31), "hour": (0, 24), "minute": (0, 59)}
# Up to here, a count within the year may be of weeks or pentads.
_MOST_PENTADS = 73


def is_number(cell: object) -> bool:
    """Whether `cell` is a number in anyone's notation."""
    return _NUMBER.fullmatch(str(cell).strip()) is not None


def is_datum(cell: object) -> bool:
    return is_number(cell) or looks_like_date(cell)


def is_comment(cells: list[str]) -> bool:
    start = next(filter(None, cells), "")
    if re.match(r"%\w", start):
        # The name of a share, such as %RH.
        return is_time_name(start[1:].split()[0])
    return start.startswith(("#", "%")) and start.upper() != "#N/A"


def aligned(cells: list[str], row: list[str]) -> list[str] | None:
    """`cells` as the names of the columns of a `row` of data, if they say where its date is."""
    filled = [*filter(None, cells)]
    if len(filled) < 2 or is_datum(filled[0]) or any(map(looks_like_date, filled)):
        return None
    count = len(cells)
    if not any(map(is_datum, row[count - 1 :])) or count >= len(row):
        # Text at the end of a row may hold the delimiter.
        return cells if _has_months(cells) or any(map(_says_when, cells, row)) else None
    if count + 1 != len(row):
        return None
    for at in range(1, len(row)):
        # A space within a stamp makes two columns of it.
        if is_time_of_day(row[at]) and _says_when(cells[at - 1], row[at - 1]):
            return [*cells[:at], "time of day", *cells[at:]]
    # A table of months may name no column of years, and R names none of row numbers.
    if _has_months(cells) or (not is_date(row[0]) and any(map(_says_when, cells, row[1:]))):
        return ["", *cells]
    return cells if any(map(_says_when, cells, row)) else None


def read_header(
    above: list[list[str]], row: list[str], delimiter: str
) -> tuple[list[str], list[str]] | None:
    """The names and the units of the columns of a first `row`; None if the lines `above` name none.

    Of names that repeat, the first stays. The others gain the words below them, or a number.
    """
    above = [cells for cells in above if any(cells)]
    plain = [cells for cells in above if not is_comment(cells)]
    comments = [cells for cells in above[-_COMMENTS_SEARCHED:] if is_comment(cells)]
    readings = [own for cells in comments for own in _uncommented(cells, delimiter, len(row))]
    for lines in (plain, readings):
        found = {at: names for at, cells in enumerate(lines) if (names := aligned(cells, row))}
        if found:
            at = max(found)
            is_units = at - 1 in found and any(map(_PLACEHOLDER.fullmatch, found[at]))
            names, below = found[at - is_units], lines[at - is_units + 1 :]
            if delimiter != " ":
                below = [cells + [""] * (len(names) - len(cells)) for cells in below if cells[1:]]
            return _with_rows_below(names, below)
    # Above bare numbers, or dates in a column without a name. Spaces part the words of any title.
    for cells in plain[-1:]:
        is_as_wide = len(cells) == len(row) or (delimiter != " " and len(cells) >= len(row) - 1)
        if is_as_wide and any(cells[1:]):
            return _with_rows_below(cells, [])
    return None


def leading_dates(table: pd.DataFrame) -> list[str] | None:
    """Names for a table without any: those of the parts of its date, and empty ones."""
    columns, names = [column for _, column in table.items()], [""] * table.shape[1]
    at = next((i for i, column in enumerate(columns) if is_datum(column.iloc[0])), 0)
    first = columns[at].iloc[0]
    if looks_like_date(first) or spells_date(first) or re.fullmatch(r"[12]\d{3}[01]\d", str(first)):
        names[at] = "date"
        return names
    years = pd.to_numeric(columns[at], errors="coerce")
    if not are_years(years.dropna().to_numpy()) or years.isna().all():
        return None
    names[at], used = "year", [table.columns[at]]
    if len(columns) - at == 13 and years.is_unique and not (years % 1).any():
        names[at + 1 :] = MONTH_NAMES
    # A column is a part of the date for as long as rows would share a date without it.
    parts = [*_PART_RANGES]
    for place, column in enumerate(columns[at + 1 : -1], at + 1):
        if not parts or not table.duplicated(used).any():
            break
        part, is_whole = parts.pop(0), column.dtype.kind in "iuf" and not (column % 1).any()
        is_valid = is_whole and column.between(*_PART_RANGES[part]).all()
        if part == "month" and is_whole and _MOST_PENTADS < column.max() <= 366:
            part, is_valid, parts = "doy", True, parts[1:]
        elif part == "hour" and is_whole and 2100 <= column.max() <= 2400:
            part, is_valid, parts = "hhmm", True, []
        if not (is_valid or (part == "month" and month_of(column.iloc[0]))):
            break
        names[place], used = part, [*used, table.columns[place]]
    for place, column in enumerate(columns):
        is_decimal = column.dtype.kind == "f" and (np.floor(column) == years).all()
        names[place] = names[place] or "decimal date" * bool(is_decimal)
    return names


def _has_months(names: list[str]) -> bool:
    return len({month_of(name) or middle_month(name) for name in names} - {None}) == 12


def is_date(cell: object) -> bool:
    """Whether `cell` is a date in any form, or begins with a year."""
    return looks_like_date(cell) or re.match(r"[12]\d{3}", str(cell)) is not None


def _says_when(name: str, cell: str) -> bool:
    is_named = is_time_name(name) or date_part(name) or is_water_year(name)
    return bool(is_named and (is_datum(cell) or not cell))


def _uncommented(cells: list[str], delimiter: str, width: int) -> Iterator[list[str]]:
    """A comment as `width` names, if it has so many after its mark and any label."""
    if cells[0] == "#" and len(cells) == width and delimiter != " ":
        # It heads the numbers of the rows.
        yield ["", *cells[1:]]
        return
    text = re.sub(r"^\W*[#%]+\s*", "", delimiter.join(cells))
    for words in (text, text.partition(":")[2]):
        for separator in (delimiter, ",", None):
            names = [name.strip() for name in words.strip().split(separator or None)]
            if len(names) == width and (separator != " " or "," not in words):
                yield names
                return


def _with_rows_below(names: list[str], below: list[list[str]]) -> tuple[list[str], list[str]]:
    """Distinct `names` and the columns' units, from the further rows of the header."""
    units, words = [""] * len(names), [[name] for name in names]
    for cells in (cells for cells in below if len(cells) == len(names)):
        stated = {
            at: cell
            for at, (name, cell) in enumerate(zip(names, cells, strict=True))
            if cell and not is_only_time_name(name)
        }
        bracketed = {
            at: own[1] for at, cell in stated.items() if (own := _BRACKETED.fullmatch(cell))
        }
        # "min" below one name and "max" below the next are no units.
        known = bracketed or {at: cell for at, cell in stated.items() if is_unit(cell)}
        if bracketed or 2 * len(known) > len(stated):
            units = [known.get(at, own) for at, own in enumerate(units)]
        else:
            for at, cell in stated.items():
                words[at].append(cell)
    repeats, distinct = Counter(names), []
    for at, name in enumerate(names):
        full = " ".join(words[at]) if name and repeats[name] > 1 else name
        if at and date_part(names[at - 1]) == "hour" and name.lower() in ("mm", "mn", "min"):
            full = "minute"
        distinct.append(full)
    seen: Counter[str] = Counter()
    for at, name in enumerate(distinct):
        seen[name] += 1
        distinct[at] = f"{name}_{seen[name]}" if name and seen[name] > 1 else name
    return distinct, units
