"""Tables, in files or as pandas objects, as Datasets along time."""

import re
from collections.abc import Callable, Hashable
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.errors import DataError
from co2_opinf.field.axes import NOTES_ATTRIBUTE, is_place_name
from co2_opinf.field.written_dates import (
    DateError,
    are_years,
    assembled,
    month_of,
)
from co2_opinf.reading.delimited import is_number, read_delimited
from co2_opinf.reading.parts import UNNAMED
from co2_opinf.reading.selection import NOTHING_SAID, Selection
from co2_opinf.reading.table_dates import says_when, time_axis, time_columns

_DECIMAL = re.compile(r"\W{0,2}\d+[.,]\d+[^\d.,]*$")
_PANDAS_LABEL = "the table"
# Rows with keys are spread over an array, of which they must fill at least one part in this many.
_MOST_SPARSE = 100


def read_table(path: Path, selection: Selection = NOTHING_SAID) -> xr.Dataset:
    """A file of delimited text: each column of numbers is a variable along time."""
    table = read_delimited(path, selection.time)
    dataset = _dataset(table, [], selection, str(path), lambda row: f"line {table.index[row]}")
    for variable in dataset.data_vars.values():
        variable.encoding["source"] = str(path)
    return dataset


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
    dataset = _dataset(flat, levels, selection, _PANDAS_LABEL, lambda row: f"row {row}")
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
    table: pd.DataFrame,
    levels: list[str],
    selection: Selection,
    label: str,
    place: Callable[[int], str],
) -> xr.Dataset:
    """`table`, whose columns `levels` were its index; `place` names a row in a message."""
    table = _with_distinct_names(table, label)
    offered = [name for name in table if name != selection.variable or name in levels]
    used = time_columns(table[offered], levels, selection.time, label)
    try:
        time, attrs, notes = time_axis(table[used])
    except DateError as error:
        raise DataError(f"In {place(error.row)} of {label}, {error}.") from None
    others = [
        name
        for name in table.columns
        if name not in used and (name == selection.variable or not says_when(table[name]))
    ]
    keys = [name for name in others if name in levels and len(levels) > 1]
    if not keys and 3 * time.nunique() <= 2 * len(time):
        keys = _keys(table[[name for name in others if name != selection.variable]], time)
    names = [name for name in others if name not in (*keys, *levels)]
    is_yearly = len(used) == 1 and are_years(table[used[0]].to_numpy())
    months = {month_of(name): name for name in names if month_of(name)}
    if len(months) == 12 and is_yearly and not keys and selection.variable not in names:
        # A row for each year and a column for each month are one series.
        years = np.repeat(np.floor(table[used[0]].to_numpy()), 12)
        by_month = [_values(table[months[month]], True, label, place) for month in range(1, 13)]
        time = pd.Index(assembled({"year": years, "month": np.arange(years.size) % 12 + 1}))
        series = np.array(by_month, float).T.ravel()
        is_past = time <= time[np.isfinite(series)].max()
        time, columns = time[is_past], {selection.variable or UNNAMED: series[is_past]}
    else:
        is_wanted = selection.variable in names
        columns = {
            name: values
            for name in ([str(selection.variable)] if is_wanted else names)
            if (values := _values(table[name], is_wanted, label, place)) is not None
        }
    if not columns:
        raise DataError(f"There is no column of numbers in {label}, beside its dates.")
    dim = selection.time or "time"
    dataset = _spread(columns, time.rename(dim), table[keys], label)
    dataset[dim].attrs |= {"standard_name": "time", **attrs}
    if isinstance(periods := dataset.indexes[dim], pd.PeriodIndex):
        edges = np.column_stack([periods.to_timestamp(), (periods + 1).to_timestamp()])
        dataset = dataset.assign_coords({dim: edges[:, 0], f"{dim}_bnds": ((dim, "bnds"), edges)})
    return dataset.assign_attrs({NOTES_ATTRIBUTE: notes} if notes else {})


def _with_distinct_names(table: pd.DataFrame, label: str) -> pd.DataFrame:
    names = pd.Index([name or f"column {i}" for i, name in enumerate(table.columns, 1)])
    if names.has_duplicates:
        twice = names[names.duplicated()][0]
        raise DataError(f"Two columns of {label} are called {twice!r}. Rename one.")
    # pandas and R write row numbers in a first column that has no name.
    first = table.iloc[:, 0]
    is_count = table.columns[0] == "" and first.dtype.kind in "iuf" and first.iloc[0] in (0, 1)
    table = table.set_axis(names, axis=1)
    return table.iloc[:, 1:] if is_count and (first.diff().iloc[1:] == 1).all() else table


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
    column: pd.Series, is_wanted: bool, label: str, place: Callable[[int], str]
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
            f"In {place(row)} of {label}, {column.iloc[row]!r} under {column.name!r} is no number. "
            "Correct it, leave the cell empty, or choose another variable."
        )
    return numbers.to_numpy(float, na_value=np.nan)


def _spread(columns: dict[str, Any], time: pd.Index, keys: pd.DataFrame, label: str) -> xr.Dataset:
    """`columns` over time, and over a dimension for each of the `keys` of their rows."""
    dim = str(time.name)
    if keys.columns.empty:
        return xr.Dataset({name: (dim, values) for name, values in columns.items()}, {dim: time})
    step_of, times = pd.factorize(time, sort=True)
    keys = keys.reset_index(drop=True)
    places = keys.drop_duplicates().sort_values(list(keys.columns))
    coords: dict[Hashable, Any] = {dim: times}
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
    return xr.Dataset(variables, coords)
