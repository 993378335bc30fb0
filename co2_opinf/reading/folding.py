"""Bringing a field whose time is spread over several dimensions or variables onto one axis."""

from collections.abc import Hashable

import numpy as np
import xarray as xr

from co2_opinf.field.axes import MADE_OF_ATTRIBUTE, variables_along
from co2_opinf.field.written_dates import assembled, date_part

_EXPVER = "expver"
# xarray can reshape or merge a variable only in memory or through Dask.
_MOST_VALUES_LOADED = 2**24


def merged_versions(array: xr.DataArray) -> tuple[xr.DataArray, tuple[str, ...]]:
    """`array` without ERA5's dimension of final and preliminary values, and a note on it."""
    if _EXPVER not in array.dims:
        return array, ()
    order = np.argsort(array[_EXPVER].values)
    array = _computable(array) if order.size > 1 else array
    merged, *later = (array.isel({_EXPVER: position}, drop=True) for position in order)
    for version in later:
        merged = merged.copy(data=merged.variable.fillna(version.variable).data)
    note = "ERA5's final and preliminary values (expver) were merged; the final ones come first."
    return merged, (note,) if later else ()


def on_one_axis(
    array: xr.DataArray, dataset: xr.Dataset, time: Hashable | None
) -> tuple[xr.DataArray, tuple[str, ...]]:
    """`array` with dates made of its year, month and so on, and a note; as it is if it has none.

    `time` is the axis that was found, which holds no dates itself.
    """
    # One year that was picked out of many is a coordinate without a dimension.
    picked = [n for n, c in array.coords.variables.items() if c.ndim == 0 and date_part(n)]
    beside = variables_along(array, dataset)
    parts = {part: name for name in [*picked, *beside, *array.dims] if (part := date_part(name))}
    if not {"month", "day of year"} & set(parts) or parts.get("year") not in (*beside, *picked):
        return array, ()
    whole = array.expand_dims([name for name in picked if name in parts.values()])
    known = beside | dict(whole.coords.variables)
    numbers = {
        part: known[name].to_base_variable()
        if name in known
        else xr.Variable(name, 1 + np.arange(whole.sizes[name]))
        for part, name in parts.items()
    }
    dims = list(dict.fromkeys(numbers[part].dims[0] for part in ["year", *numbers]))
    if time is not None and time not in (*dims, *parts.values()):
        return array, ()
    if picked and any(date_part(dim) is None for dim in dims):
        return array, ()
    array = whole
    if np.array_equal(numbers.get("month", []), np.arange(12)):
        numbers["month"] = numbers["month"] + 1
    sizes = {dim: array.sizes[dim] for dim in dims}
    flat = {part: number.set_dims(sizes).values.ravel() for part, number in numbers.items()}
    note = f"Dates were made of {' and '.join(map(str, parts.values()))}."
    if len(dims) == 1:
        dates = assembled(flat)
        # Months may only label the finer steps of an axis with numbers of its own.
        if time in array.indexes and np.unique(dates).size < dates.size:
            return array, ()
        return array.assign_coords(time=(dims[0], dates)), (note,)
    # A dimension of days is as long in February as in March.
    day = "day" if "month" in flat else "day of year"
    firsts = assembled({part: each for part, each in flat.items() if part != day})
    dates = firsts + (flat.get(day, np.array(1)) - 1).astype("m8[D]")
    unit = "M8[M]" if day == "day" else "M8[Y]"
    rows = np.flatnonzero(dates.astype(unit) == firsts.astype(unit))
    rows = rows[np.argsort(dates[rows], kind="stable")]
    stacked = _computable(array).drop_vars(
        [n for n, c in array.coords.items() if set(c.dims) & set(dims)] + ["time"], errors="ignore"
    )
    stacked = stacked.stack(time=dims, create_index=False).transpose("time", ...)
    rows = _without_padding(stacked, rows, len(dates) // sizes[dims[0]])
    axis = xr.Variable("time", dates[rows], {MADE_OF_ATTRIBUTE: " ".join(map(str, dims))})
    return stacked.isel(time=rows).assign_coords(time=axis), (note,)


def _without_padding(array: xr.DataArray, rows: np.ndarray, per_year: int) -> np.ndarray:
    """`rows` without the empty steps that fill up the last year."""
    filled = array.isel(time=rows[-per_year:]).notnull().any(array.dims[1:]).values
    return rows[: len(rows) - int(filled[::-1].argmax())]


def _computable(array: xr.DataArray) -> xr.DataArray:
    return array if array.chunks or array.size <= _MOST_VALUES_LOADED else array.chunk("auto")
