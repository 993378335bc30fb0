"""Opening netCDF, GRIB, Zarr and tables as Datasets, unread and with times left as numbers."""

import mmap
import warnings
from collections.abc import Iterator
from importlib import import_module
from math import prod
from pathlib import Path
from typing import Any, Literal

import netCDF4
import xarray as xr

from co2_opinf.errors import DataError
from co2_opinf.field.axes import candidate_variables
from co2_opinf.reading import zarr_stores
from co2_opinf.reading.files import reading
from co2_opinf.reading.finding import (
    CLASSIC_SIGNATURES,
    HDF5_SIGNATURE,
    TABLE_SUFFIXES,
    is_grib,
    signature,
)
from co2_opinf.reading.selection import Selection

_OPTIONS: dict[str, Any] = {"decode_times": False, "decode_timedelta": False, "cache": False}
_CLASSIC_TYPE_BYTES = (0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8)


def open_file(path: Path, selection: Selection) -> xr.Dataset:
    """The root group of a file or store."""
    start = signature(path)
    if path.suffix.lower() in TABLE_SUFFIXES and start not in (*CLASSIC_SIGNATURES, HDF5_SIGNATURE):
        from co2_opinf.reading.tables import read_table

        return read_table(path, selection)
    if is_grib(path):
        return xr.Dataset()
    require_whole(path)
    return _open_group(path, "")


def open_groups(path: Path, root: xr.Dataset) -> dict[str, xr.Dataset]:
    """The groups below `root`, with the coordinates they inherit; for GRIB, its kinds of level."""
    if is_grib(path):
        return _open_grib(path)
    with reading(str(path)):
        if path.is_dir():
            names = zarr_stores.group_names(path)
        elif signature(path) == HDF5_SIGNATURE:
            with _mapped(path) as file:
                names = list(_group_names(file))
        else:
            names = []
    groups = {"": root}
    for name in sorted(names):
        groups[name], above = _open_group(path, name), name
        while above:
            above = above.rpartition("/")[0]
            _inherit(groups[name], groups[above])
    del groups[""]
    return groups


def require_whole(path: Path) -> None:
    """Refuse a cut netCDF-3 file, past whose end the netCDF library would read zeros."""
    if signature(path) in CLASSIC_SIGNATURES:
        with reading(str(path)):
            size, needed = path.stat().st_size, _classic_size(path)
            if size < needed:
                raise EOFError(f"it has {size:,} of {needed:,} bytes")


def _inherit(group: xr.Dataset, ancestor: xr.Dataset) -> None:
    """Give `group` the coordinates, bounds, areas and attributes of `ancestor` that fit it."""
    sizes, fields = dict(group.sizes), candidate_variables(ancestor, None)
    for key, variable in ancestor.variables.items():
        fits = all(group.sizes.get(dim, size) == size for dim, size in variable.sizes.items())
        is_related = not variable.dims or (variable.dims[0] in sizes)
        if fits and is_related and key not in group.variables and key not in fields:
            (group.coords if key in ancestor.coords else group)[key] = variable
    group.attrs = ancestor.attrs | group.attrs


def _open_group(path: Path, group: str) -> xr.Dataset:
    with reading(str(path)), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if path.is_dir():
            dataset = zarr_stores.open_group(path, group, _OPTIONS)
        else:
            opener: Any = _mapped if signature(path) == HDF5_SIGNATURE else netCDF4.Dataset
            manager = xr.backends.CachingFileManager(opener, path, mode="r")
            dataset = xr.open_dataset(
                xr.backends.NetCDF4DataStore(manager, group or None), **_OPTIONS
            )
            # Each open file holds a large chunk cache; xarray reopens it when it is read.
            dataset.close()
    dataset.encoding["group"] = group
    return dataset


def _mapped(path: Path, mode: Literal["r"] = "r") -> netCDF4.Dataset:
    """A netCDF-4 file as an image in memory, of which only what is asked for is read.

    By name, HDF5 would want a lock, and would share the file with anyone who holds it open in this
    process, which crashes once either of them has read text.
    """
    with path.open("rb") as file:
        try:
            image = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except OSError:
            return netCDF4.Dataset(path, mode)
    return netCDF4.Dataset("image", mode, memory=image)


def _group_names(group: Any) -> Iterator[str]:
    for child in group.groups.values():
        yield child.path.lstrip("/")
        yield from _group_names(child)


def _open_grib(path: Path) -> dict[str, xr.Dataset]:
    try:
        cfgrib = import_module("cfgrib")
    except (ImportError, RuntimeError):
        raise DataError(
            f"{path} is GRIB, which needs cfgrib: pip install 'co2_opinf[grib]'."
        ) from None
    # By default cfgrib writes an index beside the file, and skips damaged messages.
    options = {"backend_kwargs": {"indexpath": "", "errors": "raise"}, **_OPTIONS}
    with reading(str(path)), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            datasets = [xr.open_dataset(path, engine="cfgrib", **options)]
        except cfgrib.DatasetBuildError:
            datasets = cfgrib.open_datasets(str(path), **options)
    groups: dict[str, xr.Dataset] = {}
    for number, dataset in enumerate(datasets):
        level = next(iter(dataset.data_vars.values())).attrs.get("GRIB_typeOfLevel", "level")
        dataset.encoding["group"] = f"{level}{number}" if level in groups else level
        groups[dataset.encoding["group"]] = dataset
    return groups


def _classic_size(path: Path) -> int:
    """Where the last value ends, by the header. The library does not tell where variables begin."""
    with path.open("rb") as file:
        version = file.read(4)[3]
        width = 8 if version == 5 else 4

        def number(size: int = width) -> int:
            if len(data := file.read(size)) < size:
                raise EOFError("it ends within its header")
            return int.from_bytes(data)

        def skip(item_bytes: int = 1) -> None:
            size = number() * item_bytes
            file.seek(size + -size % 4, 1)

        def named_entries() -> Iterator[None]:
            number(4)
            for _ in range(number()):
                skip()
                yield

        def skip_attributes() -> None:
            for _ in named_entries():
                skip(_CLASSIC_TYPE_BYTES[number(4)])

        records = number()
        lengths = [number() for _ in named_entries()]
        skip_attributes()
        fixed: list[tuple[int, int]] = []
        repeated: list[tuple[int, int]] = []
        for _ in named_entries():
            shape = [lengths[number()] for _ in range(number())]
            skip_attributes()
            size = _CLASSIC_TYPE_BYTES[number(4)] * prod(filter(None, shape))
            number()
            begin = number(4 if version == 1 else 8)
            (repeated if 0 in shape else fixed).append((begin, size))
    ends = [begin + size for begin, size in fixed]
    if 0 < records < 256**width - 1:
        stride = sum(size + -size % 4 * (len(repeated) > 1) for _, size in repeated)
        ends += [begin + (records - 1) * stride + size for begin, size in repeated]
    return max(ends, default=0)
