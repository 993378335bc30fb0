"""Joining the files of a source on one grid, in the order of time."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr

from co2_opinf.arrays import Ints
from co2_opinf.errors import DataError
from co2_opinf.field.grid import Grid
from co2_opinf.oco2.scanning import Opened
from co2_opinf.reading.belonging import require_one_run, require_one_unit
from co2_opinf.reading.files import Fingerprint
from co2_opinf.reading.finding import HDF5_SIGNATURE, signature
from co2_opinf.reading.flags import Declared
from co2_opinf.reading.parts import ARRAY_LABEL, Part, array_part
from co2_opinf.reading.readers import ArrayReader, Reader
from co2_opinf.reading.record import Record
from co2_opinf.reading.screening import Masked, Screen
from co2_opinf.reading.selection import Selection
from co2_opinf.writing import SYNTHETIC_ATTRIBUTE

# Below this, finding a variable's bytes takes longer than reading them through xarray.
_FEWEST_BYTE_VALUES = 2**16


@dataclass(frozen=True)
class Origin:
    """A dataset that holds the variable and, unless it is the user's own, its file.

    Attributes
    ----------
    opened : Opened or None
        The file as it was opened, of which `dataset` may be one run.
    watched : tuple of Fingerprint
        The files that must not change while it is read.
    """

    dataset: xr.Dataset
    path: Path | None = None
    opened: Opened | None = None
    watched: tuple[Fingerprint, ...] = ()

    @property
    def label(self) -> str:
        return str(self.path or ARRAY_LABEL)

    def finish(self) -> None:
        """Close the file after a read, and refuse it if it has changed."""
        if self.opened:
            self.opened.dataset.close()
        for file in self.watched:
            file.check()


def join(origins: list[Origin], name: Hashable, selection: Selection, onto: Grid | None) -> Record:
    """One record of the variable `name`, on its own grid or on the model's grid `onto`."""
    parts = _parts(origins, name, selection)
    # The commonest kind of file is the standard, so that a message names the odd one.
    of_shape = Counter(part.grid.shape for part in parts)
    on_grid = Counter(part.grid for part in parts)
    standard = max(
        parts, key=lambda p: (of_shape[p.grid.shape], bool(p.grid.units), on_grid[p.grid])
    )
    grid, owner = (onto, "the model") if onto else (standard.grid, standard.label)
    readers: list[Reader] = []
    indexers: dict[Grid, dict[str, Ints]] = {grid: {}}
    shared: dict[int, Reader] = {}
    for origin, part in zip(origins, parts, strict=True):
        ours, theirs = standard.calendar, part.calendar
        if not (ours.matches(theirs) if ours else theirs is None):
            raise DataError(
                f"{part.label} has another calendar than {standard.label}. Convert one of them."
            )
        if part.grid not in indexers:
            indexers[part.grid] = grid.positions_in(part.grid, part.label, owner)
        if first := shared.get(id(part.variable)):
            readers.append(_beside(first, origin))
        else:
            readers.append(_reader(origin, name, part, selection, indexers[part.grid], grid))
            shared[id(part.variable)] = readers[-1]
    if any(each.is_synthetic for each in on_grid) and not grid.is_synthetic:
        notice = {SYNTHETIC_ATTRIBUTE: "Partly synthetic data. Not observations."}
        grid = replace(grid, attrs=grid.attrs | notice)

    counts = [len(part.stamps) for part in parts]
    stamps = np.concatenate([part.stamps for part in parts])
    order = np.argsort(stamps, kind="stable")
    reader_of = np.repeat(np.arange(len(parts)), counts)[order]
    row_in_reader = order - np.cumsum([0, *counts])[reader_of]
    screen = Screen(
        grid,
        stamps[order],
        standard.calendar,
        readers,
        reader_of,
        row_in_reader,
        selection.finds_flags,
        Masked(len(order)),
    )
    record = _without_repeats(Record.of(screen))
    if len(parts) > 1:
        require_one_run(record, [origin.dataset.attrs for origin in origins])
        require_one_unit(record, [part.grid.units for part in parts])
    notes = dict.fromkeys(note for part in parts for note in part.notes)
    return replace(record, opening_notes=(*notes, *record.opening_notes))


def _parts(origins: list[Origin], name: Hashable, selection: Selection) -> list[Part]:
    parts = []
    described: dict[int, Part] = {}
    for origin in origins:
        opened = origin.opened
        key = id(opened.dataset if opened and opened.offset else origin)
        if key not in described:
            described[key] = array_part(origin.dataset, name, origin.path, selection)
            origin.finish()
        part = described[key]
        if opened and opened.offset:
            part = replace(part, stamps=np.array([opened.stamp], float), label=origin.label)
        parts.append(part)
    return parts


def _reader(
    origin: Origin,
    name: Hashable,
    part: Part,
    selection: Selection,
    indexers: dict[str, Ints],
    grid: Grid,
) -> Reader:
    variable, opened = part.variable, origin.opened
    factor = opened.factor if opened else 1.0
    is_exact = variable.dtype.kind == "f" and factor == 1
    dtype = np.result_type(variable.dtype, np.float32) if is_exact else np.dtype(float)
    is_moved = bool(indexers) or part.grid.space_dims != grid.space_dims

    def declared(is_masked: bool) -> Declared:
        return Declared.of(variable, origin.dataset.attrs, selection.flags, factor, is_masked)

    def arranged(values: xr.Variable) -> xr.Variable:
        return values.isel(indexers).transpose(..., *grid.space_dims) if is_moved else values

    if opened and (opened.offset or (not is_moved and _is_as_stored(origin, name, variable))):
        from co2_opinf.reading.hdf5 import ByteReader, Layout

        (file,) = origin.watched
        layout = (
            Layout(np.dtype(float), variable.shape, opened.offset)
            if opened.offset
            else Layout.of(file, f"{opened.dataset.encoding['group']}/{name}", variable.shape)
        )
        if layout:
            numbers = np.arange(grid.size * is_moved)
            cells = (
                arranged(xr.Variable(part.grid.space_dims, numbers.reshape(part.grid.shape)))
                if is_moved
                else None
            )
            order = None if cells is None else cells.values.ravel()
            return ByteReader(part.label, dtype, declared(False), file, layout, order)
    # A table has been read whole, so it no longer matters what becomes of its file.
    is_table = opened is not None and "group" not in opened.dataset.encoding
    finish = origin.finish if opened and not is_table else None
    return ArrayReader(part.label, dtype, declared(True), arranged(variable), factor, finish)


def _is_as_stored(origin: Origin, name: Hashable, variable: xr.Variable) -> bool:
    """Whether `variable` is the whole of a sizeable netCDF-4 variable, in its own order."""
    assert origin.opened and origin.path
    stored = origin.opened.dataset.variables[name]
    return (
        variable.size >= _FEWEST_BYTE_VALUES
        and (stored.dims, stored.shape) == (variable.dims, variable.shape)
        and stored.dtype.kind != "b"
        and "_Unsigned" not in stored.encoding
        and signature(origin.path) == HDF5_SIGNATURE
    )


def _beside(first: Reader, origin: Origin) -> Reader:
    """The reader of a file that is laid out like the one that `first` reads."""
    from co2_opinf.reading.hdf5 import ByteReader

    assert isinstance(first, ByteReader) and origin.opened
    layout = replace(first.layout, places=origin.opened.offset)
    return replace(first, label=origin.label, file=origin.watched[0], layout=layout)


def _without_repeats(record: Record) -> Record:
    """Drop the steps that are there twice.

    Raises
    ------
    DataError
        If a step is repeated with different values.
    """
    is_repeat = np.diff(record.stamps, prepend=-np.inf) == 0
    repeats = np.flatnonzero(is_repeat)
    if repeats.size == 0:
        return record
    blocks = -(-repeats.size * record.grid.size // 2**21)
    for rows in np.array_split(repeats, min(blocks, repeats.size)):
        # A copy of a step may have been saved in float32.
        is_same = np.isclose(record.read(rows - 1), record.read(rows), 1.2e-7, 0, equal_nan=True)
        for row in rows[~is_same.all(axis=1)][:1]:
            labels = dict.fromkeys(record.screens[0].label(each) for each in (row - 1, row))
            raise DataError(
                f"{record.label(row)} appears twice with different values, in "
                f"{' and '.join(labels)}. Remove one of the two."
            )
    note = (
        f"Dropped {repeats.size:,} step{'s' * (repeats.size > 1)} repeated with equal values, "
        f"from {record.label(repeats[0])}."
    )
    return replace(record.select(np.flatnonzero(~is_repeat)), opening_notes=(note,))
