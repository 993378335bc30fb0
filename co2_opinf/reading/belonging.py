"""Refusing files that share a grid but do not make one record."""

import re
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import Flags, Floats
from co2_opinf.errors import DataError
from co2_opinf.field.axes import candidate_variables
from co2_opinf.field.calendar import DAY
from co2_opinf.field.grid import Grid
from co2_opinf.field.steps import evenly_spaced
from co2_opinf.reading.parts import UNNAMED, array_part
from co2_opinf.reading.record import Record
from co2_opinf.reading.selection import Selection
from co2_opinf.reading.sentinels import ZERO_CELSIUS

_NO_NAME = {UNNAMED, "__xarray_dataarray_variable__"}
_SCENARIO_ATTRIBUTES = ("experiment_id", "scenario")
_RUN_ATTRIBUTES = ("source_id", "model_id", "driving_model_id", "variant_label", "realization")
_PAST = re.compile("hist|20c|obs", re.IGNORECASE)
_TEMPERATURE_UNITS = re.compile(r"(deg(rees?)?[ _]?|°)?(k|kelvin|c|celsius)", re.IGNORECASE)
_PROBED_FILES, _PROBED_VALUES = 64, 2**24
# No field grows so much from one file to the next; a change of units, as from hPa to Pa, does.
_UNLIKE_FACTOR = 50


def require_same_variable(name: Hashable, model: Grid, label: str) -> None:
    """Refuse a variable that is named, and not as the model's is."""
    names = {str(name), model.name or UNNAMED}
    if not names & _NO_NAME and len({each.lower() for each in names}) > 1:
        raise DataError(
            f"The model is of {model.name}, but {label} is {name}. If they are the same quantity, "
            f"rename it: field.rename({model.name!r})."
        )


def require_one_run(record: Record, attrs: Sequence[Mapping[Any, Any]]) -> None:
    """Refuse files of two scenarios or runs; `attrs` are each file's global attributes."""
    (screen,) = record.screens

    def refuse(first: int, second: int, reason: str) -> DataError:
        return DataError(
            f"{screen.readers[first].label} and {screen.readers[second].label} are not one record: "
            f"{reason}. Give the files of one scenario or run, or join them with xarray."
        )

    parents = {str(own.get("parent_experiment_id")) for own in attrs}
    for key in (*_SCENARIO_ATTRIBUTES, *_RUN_ATTRIBUTES):
        files = {str(own[key]): index for index, own in enumerate(attrs) if key in own}
        if key in _SCENARIO_ATTRIBUTES:
            # A scenario continues the past, or the one that it branched from.
            files = {v: i for v, i in files.items() if not _PAST.search(v) and v not in parents}
        if len(files) > 1:
            (one, first), (other, second), *_ = files.items()
            raise refuse(first, second, f"their {key} is {one} and {other}")

    owners, stamps = screen.reader_of[record.row_in_screen], record.stamps
    by_file = np.argsort(owners, kind="stable")
    own_steps = np.diff(stamps[by_file])[np.diff(owners[by_file]) == 0]
    # Rows that lie between two rows of another file.
    between = 1 + np.flatnonzero((owners[:-2] == owners[2:]) & (owners[1:-1] != owners[2:]))
    if own_steps.size == 0:
        return
    step, gaps = np.median(own_steps), np.diff(stamps)
    is_month = record.calendar is not None and 28 <= step / DAY <= 31
    is_whole = record.calendar is not None and (step == DAY or 360 <= step / DAY <= 366)
    # Files of one hour of the day, or one month of the year, take turns too, but not in pairs.
    if is_month:
        between = 1 + np.flatnonzero(np.diff(owners)[:-1] != 0)
        months = record.calendar.month_numbers(stamps)  # type: ignore[union-attr]
        between = between[(months[between - 1] == months[between]) & (gaps[between - 1] < 27 * DAY)]
    else:
        before, after = gaps[between - 1], gaps[between]
        is_close = np.minimum(before, after) < 0.85 * step
        between = between[is_close & (is_whole | (np.abs(before - after) > 0.15 * step))]
    if between.size > 1:
        row = between[0]
        reason = f"both cover the time around {record.label(row)}, with different stamps"
        raise refuse(owners[row - 1], owners[row], reason)


def require_one_unit(record: Record, units: list[str]) -> None:
    """Refuse a file whose values show other units than the rest; `units` are what each states."""
    (screen,) = record.screens
    is_temperature = any(map(_TEMPERATURE_UNITS.fullmatch, set(units)))
    if all(units) and not is_temperature:
        return
    owners = screen.reader_of[record.row_in_screen]
    files, firsts = np.unique(owners, return_index=True)
    has_units = np.array([bool(units[file]) for file in files])
    stated, silent = (
        group[evenly_spaced(len(group), _PROBED_FILES)]
        for group in (np.flatnonzero(has_units), np.flatnonzero(~has_units))
    )
    cost = sum(screen.readers[file].chunk[0] for file in files[stated]) * record.grid.size
    if cost > _PROBED_VALUES:
        # A stated unit is checked only where that is cheap.
        stated = stated[: min(2, silent.size)]
    probes = {}
    for at in (*stated, *silent):
        rows = np.arange(firsts[at], min(firsts[at] + 1 + 64 // record.grid.size, len(record)))
        values = record.read(rows[owners[rows] == files[at]])
        if (values := values[np.isfinite(values) & (values != 0)]).size:
            probes[int(files[at])] = values
    if len(probes) < 2:
        return

    def refuse(odd: int, usual: int) -> DataError:
        shown = [
            f"{screen.readers[file].label} holds values around {np.median(probes[file]):.4g} "
            f"({units[file] or 'no units'})"
            for file in (odd, usual)
        ]
        return DataError(f"{shown[0]}, but {shown[1]}. Convert them to one unit, and state it.")

    kelvin = [file for file, v in probes.items() if v.min() > 150 and v.max() < 350]
    celsius = [file for file, v in probes.items() if v.min() > -100 and v.max() < 70]
    is_varied = all(np.unique(values[:64]).size >= 8 for values in probes.values())
    if kelvin and celsius and len(kelvin + celsius) == len(probes):
        shift = np.median(probes[kelvin[0]]) - np.median(probes[celsius[0]])
        if is_temperature or (is_varied and not any(units) and abs(shift - ZERO_CELSIUS) < 35):
            odd, usual = sorted([celsius, kelvin], key=len)
            raise refuse(odd[0], usual[0])
    sizes = {file: np.abs(values).max() for file, values in probes.items()}
    if known := [file for file in probes if units[file]]:
        least, most = (extreme(sizes[file] for file in known) for extreme in (min, max))
        for file, size in sizes.items():
            if is_varied and not least / _UNLIKE_FACTOR < size < most * _UNLIKE_FACTOR:
                raise refuse(file, known[0])


def skipped_note(
    record: Record,
    name: Hashable,
    kept: xr.Dataset,
    others: dict[Path, xr.Dataset],
    selection: Selection,
) -> list[str]:
    """A note on the files without the variable `name`, of which `kept` is one with it.

    Raises
    ------
    DataError
        If one of them seems to hold steps that the record lacks.
    """
    timed: dict[Hashable, dict[Path, Floats]] = {}
    skipped = []
    for path, dataset in others.items():
        candidates = candidate_variables(dataset, selection.time)
        skipped += [path] if candidates else []
        for other in candidates:
            try:
                part = array_part(dataset, other, path, selection)
            except DataError:
                continue
            units = {part.grid.units, record.grid.units} - {""}
            is_alike = len(units) < 2 or other in kept or str(other).lower() == str(name).lower()
            if is_alike and sorted(part.grid.shape) == sorted(record.grid.shape):
                timed.setdefault(other, {})[path] = part.stamps
    for other, files in timed.items():
        covered = {path: _is_covered(own, record.stamps) for path, own in files.items()}
        # Another variable runs beside ours; ours under another name runs before or after it.
        shared = sum(np.count_nonzero(each) for each in covered.values())
        is_ours = other in kept or str(other).lower() == str(name).lower()
        if is_ours or shared <= 0.1 * min(len(record), sum(map(len, covered.values()))):
            for path in [path for path, each in covered.items() if not each.all()][:1]:
                raise DataError(
                    f"{path} has steps that the other files lack, but it has {other} and no "
                    f"{name}. Rename its variable, or leave the file out."
                )
    more = f" and {len(skipped) - 1:,} more" if skipped[1:] else ""
    return [f"Skipped {path}{more}, without {name}." for path in skipped[:1]]


def _is_covered(stamps: Floats, ours: Floats) -> Flags:
    """Whether each of `stamps` lies within a step of one of `ours`."""
    after = np.minimum(np.searchsorted(ours, stamps), len(ours) - 1)
    distance = np.minimum(
        np.abs(ours[after] - stamps), np.abs(ours[np.maximum(after - 1, 0)] - stamps)
    )
    return distance <= 0.6 * (np.median(np.diff(ours)) if len(ours) > 1 else 0)
