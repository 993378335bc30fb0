"""Zarr's fill values, which may be data, and its absent chunks, which may be lost."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import Flags
from co2_opinf.errors import DataError
from co2_opinf.field.axes import is_dated, is_horizontal
from co2_opinf.field.steps import evenly_spaced
from co2_opinf.reading.files import Fingerprint, reading

_WATCHED_CHUNKS = 64
_SAMPLED_CHUNKS = 32
_NEARLY_ALL = 0.9


def group_names(path: Path) -> list[str]:
    import zarr

    with reading(str(path), Exception):
        members = zarr.open_group(path, mode="r").members(max_depth=None)
    return [name for name, member in members if isinstance(member, zarr.Group)]


def open_group(path: Path, group: str) -> xr.Dataset:
    """One group, undecoded, in which Zarr 2's default fill of zero is a value like any other."""
    stored = xr.open_dataset(
        path, engine="zarr", group=group or None, decode_cf=False, cache=False
    ).copy()
    if (path / ".zgroup").exists():
        for variable in stored.variables.values():
            is_packed = "scale_factor" in variable.attrs
            if np.array_equal(variable.attrs.get("_FillValue", 1), 0) and not is_packed:
                del variable.attrs["_FillValue"]
    return stored


def inspect_chunks(
    path: Path, dataset: xr.Dataset, name: str
) -> tuple[list[Fingerprint], list[str]]:
    """Files that show whether the variable `name` has changed, and notes on absent chunks.

    Zarr leaves out a chunk that holds only the fill value, so a lost one reads as that value.

    Raises
    ------
    DataError
        If an absent chunk would read as a number, and may well have held others.
    """
    import zarr

    watched, notes = [], []
    with reading(str(path)):
        group = zarr.open_group(path, mode="r", path=dataset.encoding.get("group", ""))
        # A mask or a height may well be zero throughout a chunk; a date or a place is not.
        axes = [
            key
            for key, coord in dataset[name].coords.variables.items()
            if key in coord.dims or is_dated(coord) or is_horizontal(key, coord)
        ]
        for each in [name, *map(str, axes)]:
            array = group.get(each)
            if not isinstance(array, zarr.Array) or not array.ndim:
                continue
            folder = path / array.path
            shape = array.shards or array.chunks
            counts = tuple(-(-np.array(array.shape) // shape))
            keys = [array.metadata.encode_chunk_key(index) for index in np.ndindex(counts)]
            found = {file.relative_to(folder).as_posix() for file in folder.rglob("*")}
            is_absent = np.array([key not in found for key in keys], bool).reshape(counts)
            some = [keys[i] for i in evenly_spaced(len(keys), _WATCHED_CHUNKS)]
            watched += [Fingerprint.of(folder / key) for key in ["zarr.json", ".zarray", *some]]
            if not is_absent.any():
                continue
            fill, encoding = array.fill_value or 0, dataset[each].encoding
            flags = [encoding.get(key, np.nan) for key in ("_FillValue", "missing_value")]
            is_gap = fill != fill or fill in np.hstack(flags)
            lacks = f"{path} lacks {is_absent.sum():,} of the {len(keys):,} chunks of {each}"
            if each == name and is_gap:
                notes.append(f"{lacks}; they are missing values.")
            elif each == name and _were_left_out(array, is_absent):
                notes.append(f"{lacks}; they hold its fill_value, {fill}.")
            elif each == name or is_gap or is_absent.sum() * min(prod(shape), array.size) > 1:
                raise DataError(
                    f"{lacks}, such as {keys[is_absent.argmax()]}. If they are lost, copy the "
                    f"store again. If they hold nothing but its fill_value, {fill}, pass "
                    "xarray.open_zarr(path, use_zarr_fill_value_as_mask=False) as the source."
                )
    return watched, notes


def _were_left_out(array: Any, is_absent: Flags) -> bool:
    """Whether stored chunks come close to holding only the fill value, as dry days do."""
    stored = np.argwhere(~is_absent)
    shape, fill = np.array(array.shards or array.chunks), array.fill_value or 0
    shares = [
        np.mean(array[tuple(map(slice, index * shape, (index + 1) * shape))] == fill)
        for index in stored[evenly_spaced(len(stored), _SAMPLED_CHUNKS)]
    ]
    # A region that is absent at all times is land, if the coast shows in the other chunks.
    is_region = len(is_absent) > 1 and (is_absent == is_absent[0]).all()
    return max(shares, default=0) > (0 if is_region else _NEARLY_ALL)
