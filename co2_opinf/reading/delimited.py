"""Delimited text, as data centres publish it and spreadsheets save it, as a DataFrame."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from co2_opinf.errors import DataError
from co2_opinf.field.axes import is_only_time_name
from co2_opinf.field.written_dates import date_part, looks_like_date, month_of
from co2_opinf.reading.headers import (
    aligned,
    is_comment,
    is_date,
    is_datum,
    is_number,
    leading_dates,
    read_header,
)

# In order of preference: a comma may be a decimal mark, and a space may lie within a date.
_DELIMITERS = ("\t", ";", "|", ",", " ")
_LINES_SURVEYED = 1000
_BLANKS = {"-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "?", "*", "***", "****", "*****"}
_BLANKS |= {"na", "n/a", "n.a.", "nan", "null", "none", "missing", "mm", ""}
_BLANKS |= {"#n/a", "#nv", "#div/0!"}
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_COMMENT = re.compile(r'\n *"?[#%](?!N/A).*')
# In columns of a fixed width, a minus may take the place of the space.
_TOUCHING = re.compile(r"-(?<=\d-)(?=\d+\.\d)")
_FLAG = re.compile(r"-?\d+\.?\d*")
_OTHER_MARK = {".": ",", ",": "."}


def read_delimited(path: Path, time: str | None) -> pd.DataFrame:
    """The table in a file, by line number. Columns of numbers are numbers; others are text.

    Its ``attrs`` hold the ``units`` by column, any ``flag`` that the file declares, and ``notes``.
    """
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error.strerror}).") from None
    text = io.StringIO(data.decode(json.detect_encoding(data), "replace"), newline=None).read()
    lines = text.split("\n")
    readings = {each: _cells(lines[:_LINES_SURVEYED], each) for each in _DELIMITERS}
    firsts = {each: _first_row(rows) for each, rows in readings.items()}
    delimiter = max(firsts, key=lambda each: sum(map(_is_data, readings[each][firsts[each] :])))
    head, first = readings[delimiter], firsts[delimiter]
    rows = [*filter(_is_data, head[first:])]
    if not rows:
        raise DataError(
            f"{path} holds no table. That needs lines with a date and numbers, separated by "
            "commas, semicolons, tabs or spaces."
        )
    lines = _parted(lines) if delimiter == " " else lines
    width, key = _usual_width(rows), _key_column(rows)
    header = read_header(head[:first], next(row for row in rows if len(row) == width), delimiter)
    names, units = header or ([""] * width, [])
    end, flag = _end_of_table(lines, first, delimiter, key, width)
    _require_names(head[first:end], first, len(names), path)
    if delimiter == " ":
        # In a table of months, the last year has not ended.
        has_months = len({*map(month_of, names)} - {None}) == 12 if header else width == 13
        _require_full_rows(lines[first : end - has_months], first, width, path)

    names += [""] * (max(map(len, head[first:end])) - len(names))
    mark = _usual_mark(rows, delimiter)
    table = _parsed(lines[:end], first, delimiter, mark, names, time, path)
    if table.iloc[:, key].dtype.kind == "O":
        # A long listing repeats its header.
        table = table[~table.iloc[:, key].isin([row[key] for row in head[:first] if row[key:]])]
    if header:
        table = table.loc[:, table.notna().any().to_numpy() | (table.columns != "")]
    table = _with_numbers(table, mark, path)
    notes = [] if header else _name_dates(table, time, first, path)
    table.attrs = {"units": dict(zip(names, units, strict=False)), "flag": flag, "notes": notes}
    return table


def _parsed(
    lines: list[str],
    first: int,
    delimiter: str,
    mark: str,
    names: list[str],
    time: str | None,
    path: Path,
) -> pd.DataFrame:
    """The rows from line `first` on, without comments and empty ones."""
    # As numbers, 2024.10 and 2024.1 would be one month.
    dated = [i for i, name in enumerate(names) if name == time or is_only_time_name(name)]
    try:
        table = pd.read_csv(
            io.StringIO(_COMMENT.sub("\n", "\n" * first + "\n".join(lines[first:]))),
            sep=r"\s+" if delimiter == " " else delimiter,
            names=range(len(names)),
            skiprows=first,
            decimal=mark,
            dtype={i: object for i in dated if not date_part(names[i])},
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except ValueError as error:
        reason = str(error).strip().rpartition("error: ")[2]
        raise DataError(f"{path} is no regular table ({reason}). Mend that line.") from None
    return table.set_axis(table.index + first + 1).set_axis(names, axis=1).dropna(how="all")


def _name_dates(table: pd.DataFrame, time: str | None, first: int, path: Path) -> list[str]:
    """Name the date of a `table` that has no names, unless the user has; and give notes on it."""
    if time is not None:
        return []
    filled = table.set_axis(range(table.shape[1]), axis=1).dropna(axis=1, how="all")
    found = leading_dates(filled)
    if found is None:
        raise DataError(
            f"{path} does not name its {table.shape[1]} columns, and they do not begin with a "
            f"date. Add a line of names above line {first + 1}, such as 'year,month,co2'."
        )
    names = [*pd.Series(found, filled.columns).reindex(range(table.shape[1]), fill_value="")]
    table.columns = pd.Index(names)
    listed = ", ".join(name or str(number) for number, name in enumerate(names, 1))
    return [f"The table names no columns. They were read as: {listed}."]


def _cells(lines: list[str], delimiter: str) -> list[list[str]]:
    """Each line by itself, so that a stray quote in a title cannot swallow the next."""
    plain = map(str.strip, _parted(lines)) if delimiter == " " else lines
    try:
        rows = [
            next(csv.reader([each], delimiter=delimiter, skipinitialspace=True)) for each in plain
        ]
    except csv.Error:
        return []
    return [[cell.strip() for cell in row] for row in rows]


def _parted(lines: list[str]) -> list[str]:
    return _TOUCHING.sub(" -", "\n".join(lines)).split("\n")


def _is_data(cells: list[str]) -> bool:
    return len(cells) > 1 and not is_comment(cells) and any(map(is_datum, filter(None, cells)))


def _usual_width(rows: list[list[str]]) -> int:
    return Counter(map(len, rows)).most_common(1)[0][0]


def _key_column(rows: list[list[str]]) -> int:
    """The first column in which nearly all `rows` have a date or a number."""
    counts = Counter(i for row in rows for i, cell in enumerate(row[:20]) if is_datum(cell))
    most = max(counts.values(), default=0)
    # Even a short table may end in a row of totals.
    return min((i for i in counts if counts[i] >= min(0.9 * most, max(most - 1, 3))), default=0)


def _is_like_the_rest(cells: list[str], key: int, numeric: int) -> bool:
    """Whether a line is one of data, where those have so many `numeric` cells."""
    count = sum(is_datum(cell) or cell.lower() in _BLANKS for cell in cells)
    return _is_data(cells) and is_datum("".join(cells[key : key + 1])) and 2 * count > numeric


def _first_row(lines: list[list[str]]) -> int:
    """Where the data begins; past the end if there is none."""
    numbers = [number for number, cells in enumerate(lines) if _is_data(cells)]
    if not numbers:
        return len(lines)
    # Titles may hold dates and numbers too, but they come first.
    later = [lines[number] for number in numbers[len(numbers) // 2 :]]
    width, key = _usual_width(later), _key_column(later)
    usual = next(cells for cells in later if len(cells) == width)
    numbers = [number for number in numbers if is_datum("".join(lines[number][key : key + 1]))]
    for above in reversed(range(numbers[len(numbers) // 2])):
        if not is_comment(lines[above]) and aligned(lines[above], usual):
            # A long listing repeats its header.
            return next(number for number in numbers if number > lines.index(lines[above]))
    numeric = sum(map(is_datum, usual))
    return next((n for n in numbers if _is_like_the_rest(lines[n], key, numeric)), numbers[0])


def _end_of_table(
    lines: list[str], first: int, delimiter: str, key: int, width: int
) -> tuple[int, float | None]:
    """The line after the last row, and the flag that PSL's indices declare there."""
    start = max(first, len(lines) - _LINES_SURVEYED)
    tail = _cells(lines[start:], delimiter)
    rows = [n for n, row in enumerate(tail) if _is_row(row, key, width)]
    if delimiter == " " and width == 13:
        for number in rows:
            if len(tail[number]) == 1 and _FLAG.fullmatch(tail[number][0]):
                return start + number, float(tail[number][0])
    # A note may begin with a number too.
    while len(rows) > 1 and _is_note(tail[rows[-1]], delimiter, width):
        rows.pop()
    return (start + rows[-1] + 1 if rows else len(lines)), None


def _is_row(cells: list[str], key: int, width: int) -> bool:
    """A year with a mark, as 2020* has, begins a row too, which must not pass for a note."""
    start = "".join(cells[key : key + 1])
    return is_datum(start) or (is_date(start) and len(cells) == width and _is_data(cells))


def _is_note(cells: list[str], delimiter: str, width: int) -> bool:
    is_words = 2 * sum(is_datum(cell) or cell.lower() in _BLANKS for cell in cells) <= len(cells)
    return delimiter == " " and len(cells) != width and is_words


def _require_names(rows: list[list[str]], first: int, count: int, path: Path) -> None:
    """Refuse numbers past the `count` columns. Text at the end of a row may hold the delimiter."""
    for number, cells in enumerate(rows, first + 1):
        if any(cells[count:]) and _is_data(cells) and any(map(is_datum, cells[count - 1 :])):
            raise DataError(
                f"Line {number} of {path} has {len(cells)} cells, but the table has {count} "
                "columns. Name each column, and quote numbers that hold a comma."
            )


def _require_full_rows(lines: list[str], first: int, width: int, path: Path) -> None:
    for number, line in enumerate(lines, first + 1):
        cells = line.split()
        if 0 < len(cells) < width and is_datum(cells[0]):
            raise DataError(
                f"Line {number} of {path} has {len(cells)} of {width} cells, and spaces do not "
                "show which are empty. Write NaN in them."
            )


def _usual_mark(rows: list[list[str]], delimiter: str) -> str:
    """The decimal mark that the first `rows` show, or else the one that goes with the delimiter."""
    shown = {_decimal_mark(row) for row in rows} - {None}
    if len(shown) == 1:
        return str(shown.pop())
    return "," if delimiter == ";" else "."


def _with_numbers(table: pd.DataFrame, mark: str, path: Path) -> pd.DataFrame:
    """Read the numbers that are not plain ones with the decimal `mark`."""
    columns = [column for _, column in table.items()]
    written = {}
    for position, column in enumerate(columns):
        if column.dtype.kind == "O":
            sample = column.dropna()
            sample = sample.iloc[:: len(sample) // _LINES_SURVEYED + 1]
            sample = sample[~sample.astype(str).str.strip().str.lower().isin(_BLANKS)]
            is_dated = is_only_time_name(column.name) and date_part(column.name) != "year"
            is_dated = is_dated or any(map(looks_like_date, sample[:3]))
            if not is_dated and 2 * sum(map(is_number, sample)) >= len(sample):
                written[position] = _bare(column.dropna())
    has_fractions = any(c.dtype.kind == "f" and (c % 1 > 0).any() for c in columns)
    marks = {position: _decimal_mark(cells) for position, cells in written.items()}
    shown = {*filter(None, marks.values()), *[mark] * has_fractions}
    for position, cells in written.items():
        own = marks[position] or (next(iter(shown)) if len(shown) == 1 else None)
        doubtful = _OTHER_MARK[mark]
        if own is None and (found := cells[cells.str.contains(doubtful, regex=False)]).size:
            raise DataError(
                f"{found.iloc[0]!r} in line {found.index[0]} of {path} is ambiguous: {doubtful!r} "
                "may mark decimals or thousands. Save the table without thousands separators, "
                f"and with {mark!r} for decimals."
            )
        columns[position] = _numbers(cells, own or mark).reindex(table.index)
    return pd.concat(columns, axis=1) if written else table


def _bare(cells: pd.Series) -> pd.Series:
    """Without the spaces and apostrophes that group digits, and with an ASCII minus."""
    plain = str.maketrans("\u2212", "-", " \t\u00a0\u202f\u2009'\u2019")
    return cells.map(lambda cell: str(cell).translate(plain))


def _decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark of the first number in which it cannot stand for thousands."""
    for cell in cells:
        mark = max(".,", key=cell.rfind)
        if mark in cell and is_number(cell) and not looks_like_date(cell):
            if cell.count(mark) > 1:
                return _OTHER_MARK[mark]
            if not _GROUPED[mark].fullmatch(cell):
                return mark
    return None


def _numbers(cells: pd.Series, mark: str) -> pd.Series:
    """`cells` as floats, but for any that is no number, which stays as it is."""
    other = _OTHER_MARK[mark]

    def number(cell: str) -> float | str:
        if other in cell and not _GROUPED[other].fullmatch(cell.partition(mark)[0]):
            return float("nan") if cell.lower() in _BLANKS else cell
        try:
            return float(cell.replace(other, "").replace(mark, "."))
        except ValueError:
            return float("nan") if cell.lower() in _BLANKS else cell

    return cells.map(number) if cells.size else cells.astype(float)
