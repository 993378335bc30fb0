"""The parts of an xarray Dataset: the user's own, or a file as its format opened it."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from math import prod
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.axes import (
    NOTES_ATTRIBUTE,
    candidate_variables,
    find_time,
    is_dated,
    variables_along,
)
from co2_opinf.field.decoding import read_time
from co2_opinf.field.grid import NO_OTHER_FLAGS_ATTRIBUTE, Grid
from co2_opinf.field.steps import as_slice
from co2_opinf.field.written_dates import DateError, date_part
from co2_opinf.parallel import NETCDF_LOCK, compute
from co2_opinf.reading.files import reading
from co2_opinf.reading.flags import Packing, declared_flags
from co2_opinf.reading.folding import merged_versions, on_one_axis
from co2_opinf.reading.parts import Offer, Part, label_of_source
from co2_opinf.reading.selection import NOTHING_SAID, Selection

UNNAMED = "__unnamed__"

_FILTERS = ("zlib", "zstd", "bzip2", "szip", "blosc", "compressors")
_PACKING = {"_FillValue", "missing_value", "scale_factor", "add_offset"}


def offer_of(
    groups: Mapping[str, xr.Dataset],
    selection: Selection,
    parts: Callable[[xr.Dataset, Hashable], list[Part]],
) -> Offer:
    """The fields in `groups`, as ``group/name`` where the name alone is ambiguous.

    The variable that the user named is among them, even if it does not look like a field.
    """
    found = [
        (group, name)
        for group, dataset in groups.items()
        for name in candidate_variables(dataset, selection.time)
    ]
    names = [name for _, name in found]
    offer: Offer = {
        f"{group}/{name}" if group and names.count(name) > 1 else str(name): partial(
            parts, groups[group], name
        )
        for group, name in found
    }
    wanted = selection.variable or ""
    for group, _, name in (("", "", wanted), wanted.strip("/").rpartition("/")):
        if group in groups and name in groups[group].data_vars:
            return offer | {wanted: partial(parts, groups[group], name)}
    return offer


def as_dataset(source: xr.DataArray | xr.Dataset) -> xr.Dataset:
    """The user's own object, unpacked and without stacked indexes."""
    if isinstance(source, xr.DataArray):
        is_unnamed = source.name is None or source.name in source.coords
        source = source.to_dataset(name=UNNAMED if is_unnamed else source.name)
    stacked = [d for d, index in source.indexes.items() if d in source.dims and index.nlevels > 1]
    dataset = source.reset_index(stacked) if stacked else source
    if not any(_PACKING & set(dataset.variables[name].attrs) for name in dataset.data_vars):
        return dataset
    with reading(label_of_source(None), Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)


def parts_of(
    dataset: xr.Dataset,
    name: Hashable,
    selection: Selection = NOTHING_SAID,
    source: str | None = None,
    finish: Callable[[], None] | None = None,
    factor: float = 1.0,
) -> list[Part]:
    """The variable `name`, times `factor`: one part, or one for each run.

    Parameters
    ----------
    finish : callable, optional
        Closes the file after each read, and refuses it if it has changed.
    """
    label = label_of_source(source)
    runs = [*_runs(dataset, name, selection.runs, label)] or [(None, dataset)]
    parts = [
        replace(_part(own, name, selection, source, finish, factor), run=run) for run, own in runs
    ]
    if finish:
        finish()
    return parts


def no_time_axis(label: str, wanted: str | None, axes: list[Hashable]) -> DataError:
    if wanted is not None and axes:
        listed = ", ".join(dict.fromkeys(map(str, axes)))
        return DataError(f"There is no axis {wanted!r} in {label}. Choose time= from: {listed}.")
    return DataError(
        f"There is no time axis in {label}, or no numeric variable along it. A field needs a "
        "dimension with dates, or one called 'time'. Name another with time= (--time)."
    )


def _part(
    dataset: xr.Dataset,
    name: Hashable,
    selection: Selection,
    source: str | None,
    finish: Callable[[], None] | None,
    factor: float,
) -> Part:
    label = label_of_source(source)
    array = dataset[name].rename(None) if name == UNNAMED else dataset[name]
    if array.dtype.kind not in "fiub":
        raise DataError(f"{name} in {label} holds {array.dtype}, not real numbers.")
    if array.size == 0:
        raise DataError(f"{label} is empty: its sizes are {dict(array.sizes)}.")
    stored = array.variable
    with reading(label):
        array, merged = merged_versions(array)
        array, time, folded = _along_time(array, dataset, selection.time, label)
        stamps, calendar, decoded = read_time(array, time, dataset, label, selection.period)
        grid = Grid.of(array, array[time], dataset)
        variable = array.variable.transpose(grid.time_dim, ...)
        is_direct = not finish and _is_in_memory(variable)
    is_exact = variable.dtype.kind == "f" and factor == 1
    dtype = np.result_type(variable.dtype, np.float32) if is_exact else np.dtype(float)
    is_turned = array.dims[0] != grid.time_dim
    chunk = (1, 1) if is_direct else _chunk(variable, stored.encoding, is_turned)
    is_coded = any(stored.encoding.get(each) for each in _FILTERS) or bool(variable.chunks)
    packing = Packing.of(stored, factor)
    # Zarr needs no lock.
    is_locked = not is_direct and "compressors" not in stored.encoding
    return Part(
        source,
        grid,
        stamps,
        calendar,
        load=partial(_load, variable, dtype, factor, label, is_locked, finish),
        dtype=dtype,
        packing=packing,
        flags=declared_flags(stored, packing, dataset.attrs, selection.flags),
        finds_flags=selection.finds_flags and NO_OTHER_FLAGS_ATTRIBUTE not in stored.attrs,
        is_direct=is_direct,
        is_costly=not is_direct and (is_coded or chunk[0] > 1),
        is_graph=bool(variable.chunks),
        chunk=chunk,
        attrs=dataset.attrs,
        notes=(*dataset.attrs.get(NOTES_ATTRIBUTE, ()), *merged, *folded, *decoded),
    )


def _load(
    variable: xr.Variable,
    dtype: np.dtype[Any],
    factor: float,
    label: str,
    is_locked: bool,
    finish: Callable[[], None] | None,
    rows: Ints,
    band: slice,
) -> Floats:
    key = (as_slice(rows), band)[: variable.ndim]
    if variable.chunks:
        values = np.asarray(compute(variable.data[key]))
    else:
        with reading(label, Exception, NETCDF_LOCK if is_locked else nullcontext()):
            try:
                values = variable[key].values
            finally:
                if finish:
                    finish()
    values = values.reshape(len(rows), prod(values.shape[1:])).astype(dtype, copy=False)
    return values if factor == 1 else values * factor


def _is_in_memory(variable: xr.Variable) -> bool:
    # Only values in memory are the same bytes when they are asked for twice.
    corner = (slice(1),) * variable.ndim
    return not variable.chunks and np.shares_memory(
        variable[corner].values, variable[corner].values
    )


def _chunk(variable: xr.Variable, encoding: Mapping[Any, Any], is_turned: bool) -> tuple[int, int]:
    preferred = encoding.get("preferred_chunks", {})
    sizes = variable.chunks or [preferred.get(dim, 1) for dim in variable.dims]
    depth, lines = (*(int(np.max(size)) for size in sizes), 1)[:2]
    # Where time is not stored first, a step lies scattered over the whole file.
    return len(variable) if is_turned and depth == 1 else min(depth, len(variable)), lines


def _along_time(
    array: xr.DataArray, dataset: xr.Dataset, wanted: str | None, label: str
) -> tuple[xr.DataArray, Hashable, tuple[str, ...]]:
    """`array` with one dimension and a coordinate for time, that coordinate's name, and notes."""
    time = find_time(array, dataset, wanted)
    if time is None and wanted is not None:
        raise no_time_axis(label, wanted, [*array.dims, *variables_along(array, dataset)])
    found = dataset.variables.get(time)
    # Text may be dates, or the names of months.
    has_dates = found is not None and (
        is_dated(found) or (found.dtype.kind in "SUO" and not date_part(time))
    )
    if wanted not in array.dims and not has_dates:
        try:
            folded, notes = on_one_axis(array, dataset, time)
        except DateError as error:
            raise DataError(f"In {label}, {error}. Correct it.") from None
        if notes:
            return folded, "time", notes
    if time is None:
        raise no_time_axis(label, None, [])
    if found is not None and time not in array.coords:
        array = array.assign_coords({time: found})
    if array[time].ndim == 0:
        array = array.expand_dims(str(time)).assign_coords(
            {time: array[time].variable.set_dims([str(time)])}
        )
    return array, time, ()


def _runs(
    dataset: xr.Dataset, name: Hashable, dim: str | None, label: str
) -> Iterator[tuple[Any, xr.Dataset]]:
    """Each run along `dim`, with its label."""
    labels = dataset.variables.get(dim)
    if labels is not None and labels.ndim == 0:
        yield _plain(labels.values[()]), dataset.drop_vars([dim])
        return
    # The labels may be a coordinate along a dimension of another name.
    along = labels.dims[0] if labels is not None and labels.ndim == 1 else dim
    if along not in dataset.variables[name].dims:
        return
    values = range(dataset.sizes[along]) if labels is None else [*map(_plain, labels.values)]
    if len(set(values)) < len(values):
        raise DataError(f"{label} has two runs of one label along {dim!r}. Relabel them.")
    varying = [
        key
        for key, variable in dataset.variables.items()
        if variable.dims == (along,) or (along in variable.dims and key in dataset.coords)
    ]
    bare = dataset.drop_vars([key for key in varying if key != name])
    for index, run in enumerate(values):
        yield run, bare.isel({along: index})


def _plain(value: Any) -> Any:
    if getattr(value, "dtype", None) is not None and value.dtype.kind not in "Mm":
        value = value.item()
    return value.decode() if isinstance(value, bytes) else value
