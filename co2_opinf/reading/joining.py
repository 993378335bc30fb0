"""Joining parts into one record: on one grid, run by run, in the order of time."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import xarray as xr

from co2_opinf.arrays import ALL, Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.grid import Grid
from co2_opinf.field.steps import in_run, run_of
from co2_opinf.reading.belonging import require_one_run, require_one_unit
from co2_opinf.reading.flags import OUTSIDE_VALID_RANGE
from co2_opinf.reading.parts import Part
from co2_opinf.reading.record import Record
from co2_opinf.reading.screening import Screen
from co2_opinf.writing import SYNTHETIC_ATTRIBUTE

_VALUES_AT_ONCE = 2**21
# So many different flags may lie outside a valid range.
_MOST_FLAGS = 8


def join(parts: list[Part], onto: Grid | None = None) -> Record:
    """One record of `parts`, on their own grid or on the model's grid `onto`.

    Raises
    ------
    DataError
        If they do not belong together.
    """
    # The commonest kind of file is the standard, so that a message names the odd one.
    of_shape = Counter(part.grid.shape for part in parts)
    on_grid = Counter(part.grid for part in parts)
    standard = max(
        parts, key=lambda p: (of_shape[p.grid.shape], bool(p.grid.units), on_grid[p.grid])
    )
    grid, owner = (onto, "the model") if onto else (standard.grid, standard.label)
    calendar = standard.calendar
    orders: dict[Grid, Ints | None] = {grid: None}
    for part in parts:
        if not (calendar.matches(part.calendar) if calendar else part.calendar is None):
            raise DataError(
                f"{part.label} has another calendar than {standard.label}. Convert one of them."
            )
        if part.grid not in orders:
            orders[part.grid] = _order_of_cells(part, grid, owner)
    has_valid_range = _has_valid_range(standard)
    parts = [_fitted_in(part, orders[part.grid], has_valid_range) for part in parts]
    if any(each.is_synthetic for each in on_grid) and not grid.is_synthetic:
        notice = {SYNTHETIC_ATTRIBUTE: "Partly synthetic data. Not observations."}
        grid = replace(grid, attrs=grid.attrs | notice)

    numbers = {label: run for run, label in enumerate(dict.fromkeys(part.run for part in parts))}
    counts = [len(part.stamps) for part in parts]
    stamps = np.concatenate([part.stamps for part in parts])
    runs = np.repeat([numbers[part.run] for part in parts], counts)
    order = np.lexsort([stamps, runs])
    part_of = np.repeat(np.arange(len(parts)), counts)[order]
    record = Record(
        grid,
        calendar,
        parts,
        part_of,
        row_in_part=order - np.cumsum([0, *counts])[part_of],
        stamps=stamps[order],
        steps=in_run(np.arange(len(order)), runs[order]),
        labels=tuple(numbers),
        screen=Screen(grid, parts, None),
        opening_notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
    )
    record = _without_repeats(record)
    for run in record.by_run().values() if len(parts) > len(numbers) else ():
        require_one_run(run)
        require_one_unit(run)
    return record


def _order_of_cells(part: Part, grid: Grid, owner: str) -> Ints | None:
    """Where each cell of `grid` is among those of `part`; None if they are in place."""
    own = part.grid
    indexers = grid.positions_in(own, part.label, owner)
    if not indexers and own.space_dims == grid.space_dims:
        return None
    cells = xr.Variable(own.space_dims, np.arange(own.size).reshape(own.shape))
    return cells.isel(indexers).transpose(*grid.space_dims).values.ravel()


def _fitted_in(part: Part, order: Ints | None, has_valid_range: bool) -> Part:
    if not has_valid_range:
        part = replace(part, flags=tuple(f for f in part.flags if f.note != OUTSIDE_VALID_RANGE))
    if order is None:
        return part
    # Its cells can be put in order only if all are read at once.
    chunk = part.chunk[0], part.grid.size
    return replace(part, load=partial(_load_in_order, part.load, order), chunk=chunk)


def _load_in_order(
    load: Callable[[Ints, slice], Floats], order: Ints, rows: Ints, band: slice
) -> Floats:
    return load(rows, ALL).take(order, axis=1)


def _has_valid_range(part: Part) -> bool:
    """Flags are few numbers. A range that shuts out most numbers is from other units."""
    flags = [flag for flag in part.flags if flag.note == OUTSIDE_VALID_RANGE]
    if not flags:
        return True
    first = np.sort(np.argsort(part.stamps)[: 1 + 2**16 // part.grid.size])
    distinct = np.unique(part.load(first, ALL))
    outside = sum(np.count_nonzero(flag.matches(distinct)) for flag in flags)
    return bool(outside <= max(distinct.size - outside, _MOST_FLAGS))


def _without_repeats(record: Record) -> Record:
    """Drop the steps that are there twice.

    Raises
    ------
    DataError
        If a step is repeated with different values.
    """
    is_repeat = np.append(
        False, (np.diff(record.stamps) == 0) & (np.diff(run_of(record.steps)) == 0)
    )
    repeats = np.flatnonzero(is_repeat)
    if repeats.size == 0:
        return record
    blocks = -(-repeats.size * record.grid.size // _VALUES_AT_ONCE)
    for rows in np.array_split(repeats, min(blocks, repeats.size)):
        # A copy of a step may have been saved in float32.
        is_same = np.isclose(record.read(rows - 1), record.read(rows), 1.2e-7, 0, equal_nan=True)
        for row in rows[~is_same.all(axis=1)][:1]:
            labels = dict.fromkeys(record.part(each).label for each in (row - 1, row))
            advice = "Remove one of the two"
            if len(labels) == 1 and 3 * repeats.size > 2 * len(record):
                advice = "Most dates do: give each step a full date of its own"
            raise DataError(
                f"{record.label(row)} appears twice with different values of "
                f"{record.grid.name or 'the field'}, in {' and '.join(labels)}. {advice}."
            )
    note = (
        f"Dropped {repeats.size:,} step{'s' * (repeats.size > 1)} repeated with equal values, "
        f"from {record.label(repeats[0])}."
    )
    return replace(record.select(~is_repeat), opening_notes=(*record.opening_notes, note))
