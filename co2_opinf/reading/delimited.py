"""Delimited text, as data centres publish it and spreadsheets save it, as a DataFrame."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from co2_opinf.errors import DataError
from co2_opinf.field.axes import is_only_time_name, is_time_name
from co2_opinf.field.written_dates import date_part, looks_like_date

# In order of preference: a comma may be a decimal mark, and a space may lie within a date.
_DELIMITERS = ("\t", ";", "|", ",", " ")
_LINES_SURVEYED = 1000
_NUMBER = re.compile(r"[-+\u2212]?[.,]?\d[\d.,'\u2019\s]*([eE][-+]?\d+)?")
_BLANKS = {"-", "--", "---", "\u2013", "\u2014", ".", "..", "...", "?", "*", "***", "****", "*****"}
_BLANKS |= {"na", "n/a", "n.a.", "nan", "null", "none", "missing", "#n/a", "#nv", "#div/0!", ""}
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"}
_OTHER_MARK = {".": ",", ",": "."}


class _Layout(NamedTuple):
    delimiter: str
    rows: list[list[str]]
    first: int
    width: int


def read_delimited(path: Path, time: str | None) -> pd.DataFrame:
    """The table in a file, by line number. Columns of numbers are numbers; others are text."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error.strerror}).") from None
    stream = io.StringIO(data.decode(json.detect_encoding(data), "replace"), newline=None)
    head = [line.rstrip("\n") for line in islice(stream, _LINES_SURVEYED)]
    layouts = [layout for each in _DELIMITERS if (layout := _layout(head, each))]
    if not layouts:
        raise DataError(
            f"{path} holds no table. It needs a line of column names, then lines with a date and "
            "numbers, separated by commas, semicolons, tabs or spaces."
        )
    layout = max(layouts, key=_count_of_data_rows)
    names = _column_names(layout, path)
    body = "\n".join([*head[layout.first :], stream.read()])
    if layout.delimiter == " ":
        _require_full_rows(body, layout, path)
    mark = _usual_mark(layout)
    # As numbers, 2024.10 and 2024.1 would be one month.
    dated = [i for i, name in enumerate(names) if name == time or is_only_time_name(name)]
    try:
        table = pd.read_csv(
            io.StringIO("\n" * layout.first + re.sub(r'\n"?#(?!N/A).*', "\n", body)),
            sep=r"\s+" if layout.delimiter == " " else layout.delimiter,
            names=range(len(names)),
            skiprows=layout.first,
            decimal=mark,
            dtype={i: object for i in dated if not date_part(names[i])},
            skip_blank_lines=False,
            skipinitialspace=True,
            low_memory=False,
        )
    except ValueError as error:
        reason = str(error).strip().rpartition("error: ")[2]
        raise DataError(f"{path} is no regular table ({reason}). Mend that line.") from None
    table.index += layout.first + 1
    table = _without_notes(table.set_axis(names, axis=1), layout)
    return _with_numbers(table, mark, path)


def is_number(cell: object) -> bool:
    """Whether `cell` is a number in anyone's notation."""
    return _NUMBER.fullmatch(str(cell).strip()) is not None


def _is_datum(cell: object) -> bool:
    return is_number(cell) or looks_like_date(cell)


def _is_data_row(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return len(cells) > 1 and any(map(_is_datum, filled)) and not filled[0].startswith("#")


def _layout(lines: list[str], delimiter: str) -> _Layout | None:
    """Where the data begins if `delimiter` separates the cells, and how many a row has."""
    try:
        rows = [
            [
                cell.strip()
                for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ]
            for line in (map(str.strip, lines) if delimiter == " " else lines)
        ]
    except csv.Error:
        return None
    data = [number for number, row in enumerate(rows) if _is_data_row(row)]
    if not data:
        return None
    width = Counter(len(rows[number]) for number in data).most_common(1)[0][0]
    # A title may hold a date or a number too, but not in the column where the rows do.
    key = _key_column([rows[number] for number in data])
    data = [number for number in data if _is_datum("".join(rows[number][key : key + 1]))]
    named = [n for n, row in enumerate(rows[: data[len(data) // 2]]) if _is_header(row, width)]
    first = next(number for number in data if not named or number > named[0])
    return _Layout(delimiter, rows, first, width)


def _key_column(rows: list[list[str]]) -> int:
    """The first column in which nearly all `rows` have a date or a number."""
    counts = Counter(i for row in rows for i, cell in enumerate(row[:20]) if _is_datum(cell))
    return min((i for i in counts if counts[i] >= 0.9 * max(counts.values())), default=0)


def _count_of_data_rows(layout: _Layout) -> int:
    return sum(map(_is_data_row, layout.rows[layout.first :]))


def _is_header(cells: list[str], width: int) -> bool:
    filled = [cell for cell in cells if cell]
    return (
        len(cells) >= width - 1
        and len(filled) > 1
        and not filled[0].startswith("#")
        and not _is_datum(filled[0])
        and any(is_time_name(cell) or date_part(cell) for cell in filled)
        and not any(map(looks_like_date, filled))
    )


def _column_names(layout: _Layout, path: Path) -> list[str]:
    above = [row for row in layout.rows[: layout.first] if any(row)][::-1]
    plain = [row for row in above if not row[0].startswith("#") and len(row) >= layout.width - 1]
    # NOAA's text files name their columns in the last comment.
    uncommented = [[row[0].lstrip("# "), *row[1:]][row[0] == "#" :] for row in above[:3]]
    headers = [row for row in plain if _is_header(row, layout.width)]
    headers += [r for r in uncommented if len(r) == layout.width and _is_header(r, layout.width)]
    if not (headers or plain):
        raise DataError(
            f"{path} does not name its {layout.width} columns. Add a line of names above line "
            f"{layout.first + 1}, such as 'year,month,co2'."
        )
    names = [*headers, *plain][0]
    rows = [
        (n, row) for n, row in enumerate(layout.rows) if n >= layout.first and _is_data_row(row)
    ]
    for number, row in rows:
        if any(row[len(names) :]):
            raise DataError(
                f"Line {number + 1} of {path} has {len(row)} cells, but {len(names)} columns are "
                "named. Name each column, and quote numbers that hold a comma."
            )
    widest = max(map(len, layout.rows[layout.first :]))
    return names + [""] * (widest - len(names))


def _require_full_rows(body: str, layout: _Layout, path: Path) -> None:
    for number, line in enumerate(body.split("\n"), layout.first + 1):
        cells = line.split()
        if 0 < len(cells) < layout.width and _is_datum(cells[0]):
            raise DataError(
                f"Line {number} of {path} has {len(cells)} of {layout.width} cells, and spaces do "
                "not show which are empty. Write NaN in them."
            )


def _usual_mark(layout: _Layout) -> str:
    """The decimal mark that the first rows show, or else the one that goes with the delimiter."""
    shown = {_decimal_mark(row) for row in layout.rows[layout.first :] if _is_data_row(row)} - {
        None
    }
    if len(shown) == 1:
        return str(shown.pop())
    return "," if layout.delimiter == ";" else "."


def _without_notes(table: pd.DataFrame, layout: _Layout) -> pd.DataFrame:
    """Drop empty rows and columns, repeated headers, and totals or notes below the data."""
    table = table.dropna(how="all")
    key = table.iloc[:, _key_column([r for r in layout.rows[layout.first :] if _is_data_row(r)])]
    if key.dtype.kind == "O":
        last = next(line for line in key.index[::-1] if _is_datum(key[line]))
        table = table[(key != key.name) & (table.index <= last)]
    return table.loc[:, table.notna().any().to_numpy() | (table.columns != "")]


def _with_numbers(table: pd.DataFrame, mark: str, path: Path) -> pd.DataFrame:
    """Read the numbers that are not plain ones with the decimal `mark`."""
    columns = [column for _, column in table.items()]
    written = {}
    for position, column in enumerate(columns):
        if column.dtype.kind == "O":
            sample = column.dropna()
            sample = sample.iloc[:: len(sample) // _LINES_SURVEYED + 1]
            sample = sample[~sample.astype(str).str.strip().str.lower().isin(_BLANKS)]
            is_dated = is_only_time_name(column.name) or any(map(looks_like_date, sample[:3]))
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
