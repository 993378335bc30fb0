"""From whatever the user calls the source to a lazy field, a record, or one for each run."""

import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import xarray as xr

from co2_opinf.errors import DataError
from co2_opinf.field.areas import is_area
from co2_opinf.field.axes import candidate_variables
from co2_opinf.field.grid import Grid
from co2_opinf.marks import OUTPUT_ATTRIBUTE
from co2_opinf.oco2.scanning import Opened
from co2_opinf.reading import zarr_stores
from co2_opinf.reading.belonging import require_same_variable, skipped_note
from co2_opinf.reading.files import Fingerprint, reading
from co2_opinf.reading.finding import Files, Paths, scanning
from co2_opinf.reading.formats import open_file, open_groups, require_whole
from co2_opinf.reading.joining import Origin, join
from co2_opinf.reading.parts import ARRAY_LABEL, UNNAMED
from co2_opinf.reading.record import Record
from co2_opinf.reading.record_array import read_directly, record_array
from co2_opinf.reading.selection import NOTHING_SAID, Selection
from co2_opinf.reading.variables import best_group, choose_variable, offered_variables

Source: TypeAlias = Paths | Files | xr.DataArray | xr.Dataset | pd.Series | pd.DataFrame


@dataclass(frozen=True)
class _Contents:
    """The datasets of a source that hold the variable `name`, and the other files."""

    name: Hashable
    origins: list[Origin]
    others: dict[Path, xr.Dataset]
    sources: tuple[str, ...]
    notes: tuple[str, ...] = ()


def open_field(
    source: Source,
    variable: str | None = None,
    *,
    start: object = None,
    end: object = None,
    time: str | None = None,
    missing: float | Sequence[float] | None = None,
    period: float | None = None,
) -> xr.DataArray:
    """Open a gridded field as it was saved: sorted in time, decoded, and NaN where it is missing.

    OCO-2 granules are converted to ppm; every other source keeps its units.

    Parameters
    ----------
    source : path, glob, list of paths, DataArray, Dataset, Series or DataFrame
        A path may be a netCDF, GRIB or CSV file, a folder of them, or a Zarr store.
    variable : str, optional
        Needed only where there are several. In a netCDF group, it may be ``group/name``.
    start, end : str, optional
        First and last month or day, as ``YYYY-MM`` or ``YYYY-MM-DD``.
    time : str, optional
        The name of the time axis, where it is not found.
    missing : float or list of float, optional
        Flags that stand for missing values. With NaN among them, no others are looked for.
    period : float, optional
        Steps in a cycle. With it, a time axis that cannot be decoded counts as bare numbers.

    Raises
    ------
    co2_opinf.Error
        If a file is damaged, or files do not belong together.
    """
    selection = Selection(variable, time, missing, period)
    return record_array(open_record(source, selection).between(start, end))


def open_record(source: Source, selection: Selection, onto: Grid | None = None) -> Record:
    """Open `source` without reading its values.

    Parameters
    ----------
    onto : Grid, optional
        A model's grid, which the source must be on and is rearranged to match.
    """
    contents = _contents(source, selection, onto)
    record = _record(contents, contents.origins, selection, onto)
    if isinstance(source, xr.DataArray) and onto is None and selection.missing is None:
        return read_directly(record, source)
    return record


def open_runs(
    source: Source, selection: Selection, dim: str, onto: Grid | None = None
) -> dict[Any, Record]:
    """One record for each label of `dim`, on the grid without that dimension.

    With `onto`, a source that has no `dim` is one run, whose label is None.
    """
    contents = _contents(source, selection, onto)
    runs: dict[Any, list[Origin]] = {}
    lacking = []
    for origin in contents.origins:
        own = list(_runs_of(origin, contents.name, dim))
        lacking += [] if own else [origin]
        for label, run in own:
            runs.setdefault(label, []).append(run)
    if lacking and (runs or onto is None):
        dims = ", ".join(map(str, lacking[0].dataset[contents.name].dims))
        raise DataError(
            f"{lacking[0].label} has no dimension or coordinate {dim!r} to tell the runs apart; "
            f"it has {dims}. Give it one, or change runs= (--runs)."
        )
    records = {}
    for label, origins in (runs or {None: contents.origins}).items():
        records[label] = _record(contents, origins, selection, onto)
        onto = onto or records[label].grid
    first, *_ = records.values()
    for label, record in records.items():
        if not (first.calendar.matches(record.calendar) if first.calendar else not record.calendar):
            raise DataError(f"The run {label} has another calendar than the first. Convert it.")
    return records


def variable_names(source: Source, selection: Selection = NOTHING_SAID) -> list[str]:
    """The variables that `source` offers. Those in a group are ``group/name``."""
    source = scanning(source)
    if not isinstance(source, Files):
        dataset = _in_memory(source, selection)
        return [str(n) for n in candidate_variables(dataset, selection.time) if n != UNNAMED]
    roots = source.scan.open(None, lambda path: open_file(path, selection))
    names: dict[str, None] = {}
    for path, opened in _data_files(source, roots, selection).items():
        groups = {"": opened.dataset}
        if opened.offset is None:
            groups |= open_groups(path, opened.dataset)
        names |= dict.fromkeys(offered_variables(groups, selection))
    return list(names)


def _record(
    contents: _Contents, origins: list[Origin], selection: Selection, onto: Grid | None
) -> Record:
    record = join(origins, contents.name, selection, onto)
    skipped = skipped_note(record, contents.name, origins[0].dataset, contents.others, selection)
    notes = (*contents.notes, *skipped, *record.opening_notes)
    product, *mixed = {origin.opened.product if origin.opened else None for origin in origins}
    return replace(
        record, sources=contents.sources, opening_notes=notes, product=None if mixed else product
    )


def _contents(source: Source, selection: Selection, onto: Grid | None) -> _Contents:
    source = scanning(source)
    if isinstance(source, Files):
        contents = _file_contents(source, selection, onto)
    else:
        dataset = _in_memory(source, selection)
        is_single = isinstance(source, xr.DataArray | pd.Series)
        name = (
            next(iter(dataset.data_vars))
            if is_single
            else choose_variable({ARRAY_LABEL: dataset}, selection, onto)
        )
        # xarray remembers the file that it opened, which we must then not overwrite.
        file = dataset.variables[name].encoding.get("source")
        if file:
            require_whole(Path(file))
        contents = _Contents(name, [Origin(dataset)], {}, (str(file),) if file else ())
    # A Series is named for its column, whatever it holds.
    if onto and selection.variable is None and not isinstance(source, pd.Series):
        require_same_variable(contents.name, onto, contents.origins[0].label)
    return contents


def _in_memory(source: Any, selection: Selection) -> xr.Dataset:
    if isinstance(source, pd.Series | pd.DataFrame):
        from co2_opinf.reading.tables import from_pandas

        return from_pandas(source, selection)
    if isinstance(source, xr.DataArray):
        is_unnamed = source.name is None or source.name in source.coords
        source = source.to_dataset(name=UNNAMED if is_unnamed else source.name)
    if not isinstance(source, xr.Dataset):
        raise DataError(f"A {type(source).__name__} is not a source. Give a DataArray or a path.")
    stacked = [d for d, index in source.indexes.items() if d in source.dims and index.nlevels > 1]
    dataset = source.reset_index(stacked) if stacked else source
    packing = {"_FillValue", "missing_value", "scale_factor", "add_offset"}
    if not any(packing & set(dataset.variables[name].attrs) for name in dataset.data_vars):
        return dataset
    with reading(ARRAY_LABEL), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return xr.decode_cf(dataset, decode_times=False, decode_timedelta=False)


def _file_contents(files: Files, selection: Selection, onto: Grid | None) -> _Contents:
    wanted = selection.variable
    prints = {path: Fingerprint.of(path) for path in files.paths}

    def open_best(path: Path) -> xr.Dataset:
        return best_group(path, open_file(path, selection), selection, onto)

    opened = _data_files(files, files.scan.open(wanted, open_best), selection)
    distinct = {id(each.dataset): (str(path), each.dataset) for path, each in opened.items()}
    name = choose_variable(dict(distinct.values()), selection, onto)
    if any(each.variable not in (None, name) for each in opened.values()):
        opened = _data_files(files, files.scan.open(str(name), open_best), selection)
    others = {path: each.dataset for path, each in opened.items() if name not in each.dataset}
    notes = list(files.notes)
    if unread := [path for path in files.tables if path not in opened]:
        more = f" and {len(unread) - 1:,} more" if unread[1:] else ""
        notes.append(f"Skipped {unread[0]}{more}: text beside gridded data is not read.")
    origins = []
    for path, each in opened.items():
        if path in others:
            continue
        watched = [prints.get(path) or Fingerprint.of(path)]
        if path.is_dir():
            watched, absent = zarr_stores.inspect_chunks(path, each.dataset, str(name))
            notes += absent
        dataset = _with_areas(each.dataset, [*others.values()])
        origins.append(Origin(dataset, path, each, tuple(watched)))
    return _Contents(name, origins, others, tuple(str(o.path) for o in origins), tuple(notes))


def _data_files(
    files: Files, opened: dict[Path, Opened], selection: Selection
) -> dict[Path, Opened]:
    """The gridded files of others if there are any; else the tables; else our own outputs."""
    data = {p: each for p, each in opened.items() if OUTPUT_ATTRIBUTE not in each.dataset.attrs}
    if data:
        return data
    # A .txt beside .csv files is their description.
    tables = [path for path in files.tables if path.suffix.lower() != ".txt"] or files.tables
    return {path: Opened(open_file(path, selection)) for path in tables} or opened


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


def _runs_of(origin: Origin, name: Hashable, dim: str) -> Iterator[tuple[Any, Origin]]:
    """Each run in one dataset, with its label."""
    dataset, dims = origin.dataset, origin.dataset.variables[name].dims
    labels = dataset.variables.get(dim)
    if labels is not None and labels.ndim == 0:
        yield _label(labels.values[()]), replace(origin, dataset=dataset.drop_vars(dim))
        return
    # The labels may be a coordinate along a dimension of another name.
    along = labels.dims[0] if labels is not None and labels.ndim == 1 else dim
    if along not in dims:
        return
    values = range(dataset.sizes[along]) if labels is None else [*map(_label, labels.values)]
    if len(set(values)) < len(values):
        raise DataError(f"{origin.label} has two runs of one label along {dim!r}. Relabel them.")
    varying = [
        key
        for key, variable in dataset.variables.items()
        if variable.dims == (along,) or (along in variable.dims and key in dataset.coords)
    ]
    bare = dataset.drop_vars([key for key in varying if key != name])
    for index, label in enumerate(values):
        yield label, replace(origin, dataset=bare.isel({along: index}))


def _label(value: Any) -> Any:
    if getattr(value, "dtype", None) is not None and value.dtype.kind not in "Mm":
        value = value.item()
    return value.decode() if isinstance(value, bytes) else value
