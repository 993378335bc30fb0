"""Tables, in files or as pandas objects, as Datasets along time."""

import re
from collections.abc import Callable, Hashable
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.arrays import Ints
from co2_opinf.errors import DataError
from co2_opinf.field.axes import NOTES_ATTRIBUTE, is_only_time_name, is_place_name
from co2_opinf.field.written_dates import (
    DateError,
    are_years,
    is_water_year,
    middle_month,
    month_of,
)
from co2_opinf.reading.datasets import UNNAMED, offer_of, parts_of
from co2_opinf.reading.delimited import read_delimited
from co2_opinf.reading.finding import Files, is_named_like_a_table
from co2_opinf.reading.headers import is_number
from co2_opinf.reading.parts import Offer
from co2_opinf.reading.selection import NOTHING_SAID, Selection
from co2_opinf.reading.table_dates import says_when, time_axis, time_columns

_DECIMAL = re.compile(r"\W{0,2}\d+[.,]\d+[^\d.,]*$")
_NUMBERED_MONTHS = {form.format(n): n for n in range(1, 13) for form in ("{}", "{:02}")}
_PANDAS_LABEL = "the table"
# Rows with keys are spread over an array, of which they must fill at least one part in this many.
_MOST_SPARSE = 100


def offers(files: Files, selection: Selection) -> dict[Path, Offer]:
    """What each file of delimited text holds."""
    found = {}
    for path in files.of_format("table"):
        parts = partial(parts_of, selection=selection, source=str(path))
        found[path] = offer = offer_of({"": read_table(path, selection)}, selection, parts)
        # A column without a name may be asked for by its number alone.
        if (numbered := f"column {selection.variable}") in offer:
            offer[str(selection.variable)] = offer[numbered]
    return found


def read_table(path: Path, selection: Selection = NOTHING_SAID) -> xr.Dataset:
    """A file of delimited text: each column of numbers is a variable along time."""
    try:
        table = read_delimited(path, selection.time)
        stated, table.attrs = table.attrs, {}
        dataset = _dataset(table, [], selection, str(path), "line")
    except DataError as error:
        if is_named_like_a_table(path):
            raise
        raise DataError(
            f"{path} cannot be read as netCDF or GRIB, nor as a table. {error}"
        ) from None
    for name, variable in dataset.data_vars.items():
        if units := stated["units"].get(name):
            variable.attrs["units"] = units
        if stated["flag"] is not None:
            variable.attrs["missing_value"] = stated["flag"]
    notes = (*stated["notes"], *dataset.attrs[NOTES_ATTRIBUTE])
    return dataset.assign_attrs({NOTES_ATTRIBUTE: notes})


def from_pandas(table: pd.Series | pd.DataFrame, selection: Selection = NOTHING_SAID) -> xr.Dataset:
    """A DataFrame's columns of numbers as variables, or a Series as the only one."""
    frame = table.to_frame(UNNAMED) if isinstance(table, pd.Series) else table
    if frame.empty:
        raise DataError(f"The table is empty: its shape is {frame.shape}.")
    names = ["_".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in frame.columns]
    index, levels = frame.index, _level_names(frame.index)
    keys = index.set_names(levels).to_frame(index=False)
    values = frame.set_axis(names, axis=1).reset_index(drop=True)
    flat = pd.concat([keys, values.drop(columns=levels, errors="ignore")], axis=1)
    dataset = _dataset(flat, levels, selection, _PANDAS_LABEL, "row")
    if isinstance(index, pd.DatetimeIndex) and index.freq:
        # Its frequency tells what interval a step is.
        dim = selection.time or "time"
        if dataset.indexes[dim].equals(index):
            dataset = dataset.assign_coords({dim: (dim, index, dataset[dim].attrs)})
    if isinstance(table, pd.Series) and table.name is not None:
        name = str(table.name)
        dataset = dataset if name in dataset.coords else dataset.rename({UNNAMED: name})
    for variable in dataset.data_vars.values():
        variable.attrs |= {key: table.attrs[key] for key in ["units"] if key in table.attrs}
    return dataset


def _level_names(index: pd.Index) -> list[str]:
    """Distinct names for the levels of an index."""
    names = list(index.names)
    if len(names) > 1 and names[0] == names[1]:
        # Grouping by the year and the month of dates gives levels with one name, or none.
        years, months = (index.get_level_values(i).to_numpy() for i in (0, 1))
        if are_years(years) and set(months.tolist()) == set(range(1, 13)):
            count = min(names.count(names[0]), 4)
            names[:count] = ["year", "month", "day", "hour"][:count]
    return [
        f"level_{i}" if name is None or name in names[:i] else str(name)
        for i, name in enumerate(names)
    ]


def _dataset(
    table: pd.DataFrame, levels: list[str], selection: Selection, label: str, unit: str
) -> xr.Dataset:
    """`table`, whose columns `levels` were its index. A message calls a row a `unit`."""

    def place(row: int) -> str:
        return f"In {unit} {table.index[row]} of {label}"

    table, wanted = _with_distinct_names(table, label), selection.variable
    wanted = f"column {wanted}" if f"column {wanted}" in table and wanted not in table else wanted
    offered = [name for name in table if name != wanted or name in levels]
    used = time_columns(table[offered], levels, selection.time, label)
    is_one_column = len(used) == 1 and wanted not in table
    if is_one_column and (months := _months_across(table, used[0], label)):
        # A row for each year and a column for each month are one series.
        series = np.array([_values(table[name], True, place) for name in months], float).T.ravel()
        years = table[used[0]].repeat(12)
        years = np.floor(years) if years.dtype.kind == "f" else years
        if is_only_time_name(wanted := wanted or UNNAMED):
            raise DataError(f"The one series of {label} cannot be called {wanted!r}, as time is.")
        table = years.to_frame().assign(month=np.resize(months, series.size), **{wanted: series})
        # The last year is filled up with empty cells.
        table = table.iloc[: np.flatnonzero(np.isfinite(series)).max(initial=0) + 1]
        used, levels = [used[0], "month"], []
    try:
        axis = time_axis(table[used])
    except DateError as error:
        raise DataError(f"{place(error.row)}, {error}.") from None
    time = axis.indexes["time"]
    others = [n for n in table if n not in used and (n == wanted or not says_when(table[n]))]
    keys = [name for name in others if name in levels and len(levels) > 1]
    if not keys and 3 * time.nunique() <= 2 * len(time):
        keys = _keys(_trimmed(table[[name for name in others if name != wanted]]), time)
    names = [name for name in others if name not in (*keys, *levels)]
    columns = {
        name: values
        for name in ([str(wanted)] if wanted in names else names)
        if (values := _values(table[name], wanted in names, place)) is not None
    }
    if not columns:
        raise DataError(f"There is no column of numbers in {label}, beside its dates.")
    if isinstance(time, pd.PeriodIndex):
        edges = np.column_stack([time.to_timestamp(), (time + 1).to_timestamp()])
        axis = axis.assign_coords(time=edges[:, 0], time_bnds=(("time", "bnds"), edges))
    dataset = _spread(columns, axis, _trimmed(table[keys]), label)
    dim = selection.time or "time"
    return dataset.rename({own: own.replace("time", dim) for own in map(str, axis.variables)})


def _with_distinct_names(table: pd.DataFrame, label: str) -> pd.DataFrame:
    names = pd.Index(name or f"column {i}" for i, name in enumerate(table.columns, 1))
    if names.has_duplicates:
        twice = names[names.duplicated()][0]
        raise DataError(f"Two columns of {label} are called {twice!r}. Rename one.")
    # pandas and R write row numbers in a first column that has no name.
    first, is_named = table.iloc[:, 0], any(table.columns[1:])
    is_count = table.columns[0] == "" and first.dtype.kind in "iuf" and first.iloc[0] in (0, 1)
    is_count = is_count and is_named and (first.diff().iloc[1:] == 1).all()
    return table.set_axis(names, axis=1).iloc[:, int(is_count) :]


def _months_across(table: pd.DataFrame, year: str, label: str) -> list[str]:
    """The twelve columns of months or seasons in the order of time, if each row is one `year`."""
    is_yearly = is_water_year(year) or are_years(table[year].to_numpy())
    if not is_yearly or 3 * table[year].nunique() <= 2 * len(table):
        return []
    for number_of in (month_of, middle_month, _NUMBERED_MONTHS.get):
        months = {number: name for name in table if (number := number_of(name))}
        if len(months) == 12:
            first = next(iter(months))
            is_in_order = [*months] == [(first + i - 1) % 12 + 1 for i in range(12)]
            start = 10 if is_water_year(year) else 1
            if is_in_order and first != start:
                raise DataError(
                    f"The months of {label} begin with {months[first]}, so it is not known to "
                    f"which year under {year!r} each belongs. Begin with January; or with October, "
                    "and call that column 'water year' if each ends in September of that year."
                )
            return [months[(start + i - 1) % 12 + 1] for i in range(12)]
    return []


def _trimmed(keys: pd.DataFrame) -> pd.DataFrame:
    """Without spaces around text."""
    keys = keys.copy()
    for name, column in keys.items():
        if column.dtype.kind == "O":
            spellings = {own: own.strip() for own in column.unique() if isinstance(own, str)}
            if any(own != plain for own, plain in spellings.items()):
                keys[name] = column.astype(object).replace(spellings)
    return keys


def _require_one_spelling(column: pd.Series, steps: Ints, label: str) -> None:
    """Refuse two labels that differ only in case, unless they share a date and so are two."""
    spellings: dict[str, str] = {}
    for own in column.unique() if column.dtype.kind == "O" else ():
        other = spellings.setdefault(" ".join(str(own).casefold().split()), own)
        if other != own and not np.isin(steps[column == own], steps[column == other]).any():
            raise DataError(
                f"The column {column.name!r} of {label} has both {other!r} and {own!r}. If they "
                "are one, spell them alike; if not, rename one."
            )


def _keys(table: pd.DataFrame, time: pd.Index) -> list[str]:
    """The fewest columns that tell the rows of a date apart, and those that describe them."""
    codes = pd.DataFrame(
        {name: pd.factorize(table[name])[0] for name in table if _is_key(table[name])}
    )
    varying = [str(name) for name in codes if codes[name].any()]
    codes[""] = pd.factorize(time)[0]

    def count(*names: str) -> int:
        return len(codes.drop_duplicates(list(names)))

    keys: list[str] = []
    while len(keys) < len(varying):
        best = max(
            (name for name in varying if name not in keys),
            key=lambda name: (count("", *keys, name), -count(name)),
        )
        if count("", *keys, best) == count("", *keys):
            break
        keys.append(best)
    return [name for name in varying if keys and count(*{*keys, name}) == count(*keys)]


def _is_key(column: pd.Series) -> bool:
    """Whether a column may tell apart the rows of one date, as a station or latitude does."""
    is_text = column.dtype.kind == "O" and not any(map(is_number, column.iloc[:20]))
    return (is_text or is_place_name(column.name)) and column.notna().all()


def _values(
    column: pd.Series, is_wanted: bool, place: Callable[[int], str]
) -> np.ndarray[Any, Any] | None:
    """A column as numbers, or None for one of text or of nothing that was not asked for."""
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "fiubc":
        return (column + 0).to_numpy() if is_wanted or column.notna().any() else None
    numbers = pd.to_numeric(column.astype(object), errors="coerce")
    wrong = (numbers.isna() & column.notna()).to_numpy()
    # Numbers with a unit beside each are no text to pass over.
    is_text = not any(_DECIMAL.match(str(cell)) for cell in column.dropna().iloc[:1])
    if not is_wanted and is_text and wrong.sum() >= numbers.notna().sum():
        return None
    if wrong.any():
        row = int(wrong.argmax())
        raise DataError(
            f"{place(row)}, {column.iloc[row]!r} under {column.name!r} is no number. "
            "Correct it, leave the cell empty, or choose another variable."
        )
    return numbers.to_numpy(float, na_value=np.nan)


def _spread(
    columns: dict[str, Any], axis: xr.Dataset, keys: pd.DataFrame, label: str
) -> xr.Dataset:
    """`columns` over their rows' time `axis`, and over a dimension for each of the rows' `keys`."""
    dim, time = "time", axis.indexes["time"]
    axis = axis.set_coords([*axis.data_vars])
    if keys.columns.empty:
        return axis.assign({name: (dim, values) for name, values in columns.items()})
    step_of, times = pd.factorize(time, sort=True)
    for _, column in keys.items():
        _require_one_spelling(column, step_of, label)
    keys = keys.reset_index(drop=True)
    places = keys.drop_duplicates().sort_values(list(keys.columns))
    coords: dict[Hashable, Any] = {}
    sizes = places.nunique(dropna=False)
    # Stations have a name, a latitude and a longitude each, and span no grid of them.
    if prod(sizes.tolist()) > len(places) * sizes.min() ** 0.5 > len(places):
        dims, positions = [dim, "point"], [step_of]
        positions.append(
            pd.MultiIndex.from_frame(places).get_indexer(pd.MultiIndex.from_frame(keys))
        )
        coords |= {name: ("point", places[name].to_numpy()) for name in places}
        shape = [len(times), len(places)]
    else:
        factors = {
            name: pd.factorize(keys[name], sort=True, use_na_sentinel=False) for name in keys
        }
        dims, positions = [dim, *factors], [step_of, *(codes for codes, _ in factors.values())]
        coords |= {name: np.asarray(labels) for name, (_, labels) in factors.items()}
        shape = [len(times), *sizes]
    if prod(shape) > _MOST_SPARSE * len(time) + 10**6:
        raise DataError(
            f"The rows of {label} share too few dates and places ({', '.join(keys.columns)}) to "
            "make a field. Average them onto common ones first."
        )
    cells = np.ravel_multi_index(tuple(positions), shape)
    repeated = pd.Index(cells).duplicated()
    variables = {}
    for name, values in columns.items():
        spread = np.full(prod(shape), np.nan)
        spread[cells] = values
        if repeated.any() and (differs := np.abs(spread[cells] - values) > 0).any():
            row = differs.argmax()
            raise DataError(
                f"{time[row]} appears twice with different values of {name} in {label}, for "
                f"{', '.join(map(str, keys.iloc[row]))}. Remove one of the two."
            )
        variables[name] = (dims, spread.reshape(shape))
    firsts = np.unique(step_of, return_index=True)[1]
    return axis.isel(time=firsts).assign_coords(coords).assign(variables)
