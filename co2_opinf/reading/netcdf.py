"""The format of netCDF files and Zarr stores, which xarray opens with times left as numbers."""

import mmap
import warnings
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal

import h5py
import netCDF4
import xarray as xr

from co2_opinf.errors import DataError
from co2_opinf.field.areas import is_area
from co2_opinf.field.axes import candidate_variables
from co2_opinf.marks import OUTPUT_ATTRIBUTE
from co2_opinf.reading import zarr_stores
from co2_opinf.reading.classic import require_whole
from co2_opinf.reading.datasets import no_time_axis, offer_of, parts_of
from co2_opinf.reading.files import Fingerprint, reading
from co2_opinf.reading.finding import HDF5_SIGNATURE, Files, format_of, signature
from co2_opinf.reading.hdf5 import Layout, from_bytes
from co2_opinf.reading.parts import Offer, Part
from co2_opinf.reading.selection import Selection

_OPTIONS: dict[str, Any] = {"decode_times": False, "decode_timedelta": False}
# Below this, finding a variable's bytes takes longer than reading them through xarray.
_FEWEST_BYTE_VALUES = 2**16


def offers(files: Files, selection: Selection, with_outputs: bool = False) -> dict[Path, Offer]:
    """What each netCDF file or Zarr store holds, but for those that we wrote ourselves."""
    opened = {Fingerprint.of(path): open_groups(path) for path in files.of_format("netcdf")}
    opened = {
        file: groups
        for file, groups in opened.items()
        if with_outputs or OUTPUT_ATTRIBUTE not in groups[""].attrs
    }
    fixed: list[xr.Dataset] = []
    found = {}
    for file, groups in opened.items():
        # The root's own fields go before those of its groups, unless the user names another.
        has_choice = len(groups) > 1 and not selection.variable
        is_root_enough = has_choice and candidate_variables(groups[""], selection.time)
        parts = partial(parts_in, file, selection=selection, fixed=fixed)
        found[file.path] = offer_of(
            {"": groups[""]} if is_root_enough else groups, selection, parts
        )
        fixed += [] if found[file.path] else [groups[""]]
    if fixed and len(fixed) == len(found) and selection.time:
        raise no_time_axis(str(next(iter(found))), selection.time, [*fixed[0].dims])
    return found


def parts_in(
    file: Fingerprint,
    dataset: xr.Dataset,
    name: Hashable,
    selection: Selection,
    fixed: list[xr.Dataset],
    factor: float = 1.0,
) -> list[Part]:
    """The variable `name` of one group, with any cell areas from the `fixed` files beside it."""
    path = file.path
    watched, notes = (
        zarr_stores.inspect_chunks(path, dataset, str(name)) if path.is_dir() else ([file], [])
    )
    finish = partial(_finish, dataset, watched)
    parts = parts_of(_with_areas(dataset, fixed), name, selection, str(path), finish, factor)
    part, stored = parts[0], dataset.variables[name]
    is_as_stored = (
        stored.dims == (part.grid.time_dim, *part.grid.space_dims)
        and stored.shape == (len(part.stamps), *part.grid.shape)
        and stored.dtype.kind != "b"
        and "_Unsigned" not in stored.encoding
    )
    if is_as_stored and stored.size >= _FEWEST_BYTE_VALUES and _is_hdf5(path):
        layout = Layout.of(file, f"{dataset.encoding['group']}/{name}", stored.shape)
        parts = [from_bytes(part, file, layout, stored.encoding)] if layout else parts
    return [replace(part, notes=(*notes, *part.notes)) for part in parts]


def open_groups(path: Path) -> dict[str, xr.Dataset]:
    """Each group with the coordinates that it inherits, unread. The root's name is empty."""
    require_whole(path)
    names: list[str] = []
    opener: Any = netCDF4.Dataset
    if path.is_dir():
        names = zarr_stores.group_names(path)
    elif _is_hdf5(path):
        names, is_self_contained = _survey(path)
        opener = _mapped if is_self_contained else opener
    groups = {}
    for name in ["", *sorted(names)]:
        groups[name], above = _open_group(path, name, opener), name
        while above:
            above = above.rpartition("/")[0]
            _inherit(groups[name], groups[above])
    return groups


def attribute(path: Path, name: str) -> str:
    """One attribute of a whole netCDF file; empty if it has none, or is anything else."""
    if path.is_dir() or format_of(path) != "netcdf":
        return ""
    require_whole(path)
    with (
        reading(str(path), Exception),
        (_mapped if _is_hdf5(path) else netCDF4.Dataset)(path) as file,
    ):
        return str(file.getncattr(name)) if name in file.ncattrs() else ""


def _is_hdf5(path: Path) -> bool:
    return signature(path).startswith(HDF5_SIGNATURE)


def _survey(path: Path) -> tuple[list[str], bool]:
    """An HDF5 file's groups, and whether it holds all of its values itself."""
    groups: list[str] = []
    sources: set[str] = set()

    def visit(name: str, member: Any) -> None:
        if isinstance(member, h5py.Group):
            groups.append(name)
        elif isinstance(member, h5py.Dataset) and member.is_virtual:
            sources.update(each.file_name for each in member.virtual_sources())

    # Through a Python file, HDF5 asks for no lock.
    with reading(str(path), Exception), path.open("rb") as stream, h5py.File(stream) as root:
        root.visititems(visit)
    for name in sources - {"."}:
        # HDF5 would read fill values in its place.
        if "%" not in name and not ((path.parent / name).exists() or Path(name).exists()):
            raise DataError(f"{path} takes values from {name}, which is not there. Put it back.")
    return groups, not sources


def _open_group(path: Path, group: str, opener: Any) -> xr.Dataset:
    with reading(str(path), Exception), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if path.is_dir():
            dataset = xr.decode_cf(zarr_stores.open_group(path, group), **_OPTIONS)
        else:
            manager = xr.backends.CachingFileManager(opener, path, mode="r")
            store = xr.backends.NetCDF4DataStore(manager, group or None)
            dataset = xr.open_dataset(store, cache=False, **_OPTIONS)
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


def _inherit(group: xr.Dataset, ancestor: xr.Dataset) -> None:
    """Give `group` the coordinates, bounds, areas and attributes of `ancestor` that fit it."""
    sizes, fields = dict(group.sizes), candidate_variables(ancestor, None)
    for key, variable in ancestor.variables.items():
        fits = all(group.sizes.get(dim, size) == size for dim, size in variable.sizes.items())
        is_related = not variable.dims or (variable.dims[0] in sizes)
        if fits and is_related and key not in group.variables and key not in fields:
            (group.coords if key in ancestor.coords else group)[key] = variable
    group.attrs = ancestor.attrs | group.attrs


def _with_areas(dataset: xr.Dataset, others: list[xr.Dataset]) -> xr.Dataset:
    """Add cell areas that come in a file of their own, as they do in CMIP."""
    for other in others:
        for name, area in other.data_vars.items():
            if is_area(name, area.variable) and area.sizes.items() <= dataset.sizes.items():
                places = {dim: dataset[dim] for dim in area.indexes if dim in dataset.indexes}
                aligned = area.reindex(places, method="nearest", tolerance=1e-3, fill_value=-1)
                if not (aligned == -1).any():
                    return dataset.assign({name: aligned.variable})
    return dataset


def _finish(dataset: xr.Dataset, watched: list[Fingerprint]) -> None:
    dataset.close()
    for file in watched:
        file.check()
