"""Refusing files that share a grid but do not make one record."""

import re
from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from co2_opinf.arrays import Flags, Floats
from co2_opinf.errors import DataError
from co2_opinf.field.calendar import DAY
from co2_opinf.field.quantity import CELSIUS, KELVIN, ZERO_CELSIUS, quantity_of
from co2_opinf.field.steps import evenly_spaced
from co2_opinf.reading.parts import Offer
from co2_opinf.reading.record import Record
from co2_opinf.reading.verdict import is_listed

_SCENARIO_ATTRIBUTES = ("experiment_id", "scenario")
_RUN_ATTRIBUTES = ("source_id", "model_id", "driving_model_id", "variant_label", "realization")
_PAST = re.compile("hist|20c|obs", re.IGNORECASE)
# No field grows so much from one file to the next; a change of units, as from hPa to Pa, does.
_UNLIKE_FACTOR = 50


def require_one_run(record: Record) -> None:
    """Refuse files of two scenarios or runs."""
    owners, stamps = record.part_of, record.stamps
    attrs = {number: record.parts[number].attrs for number in np.unique(owners).tolist()}

    def refuse(first: int, second: int, reason: str) -> DataError:
        return DataError(
            f"{record.parts[first].label} and {record.parts[second].label} are not one record: "
            f"{reason}. Give the files of one scenario or run, or join them with xarray."
        )

    for key in (*_SCENARIO_ATTRIBUTES, *_RUN_ATTRIBUTES):
        # A run continues the one that it names as its parent, and a scenario continues the past.
        parents = {
            (str(own.get("parent_experiment_id")), str(own.get(f"parent_{key}")))
            for own in attrs.values()
            if f"parent_{key}" in own
        }
        files = {
            str(own[key]): number
            for number, own in attrs.items()
            if key in own
            and (str(own.get("experiment_id")), str(own[key])) not in parents
            and not (key in _SCENARIO_ATTRIBUTES and _PAST.search(str(own[key])))
        }
        if len(files) > 1:
            (one, first), (other, second), *_ = files.items()
            raise refuse(first, second, f"their {key} is {one} and {other}")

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


def require_one_unit(record: Record) -> None:
    """Refuse a file that states no units, and whose values are unlike the rest."""
    owners, units = record.part_of, [part.grid.units for part in record.parts]
    if all(units):
        return
    files, firsts = np.unique(owners, return_index=True)
    has_units = np.array([bool(units[file]) for file in files])
    stated, silent = (
        group[evenly_spaced(len(group), most)]
        for group, most in [(np.flatnonzero(has_units), 4), (np.flatnonzero(~has_units), 64)]
    )
    probes = {}
    for at in (*stated, *silent):
        rows = np.arange(firsts[at], min(firsts[at] + 1 + 64 // record.grid.size, len(record)))
        values = record.read(rows[owners[rows] == files[at]])
        is_flag = is_listed(values, record.grid, [record.parts[files[at]].packing])
        if (values := values[np.isfinite(values) & ~is_flag]).size:
            probes[int(files[at])] = values
    if len(probes) < 2:
        return

    def refuse(odd: int, usual: int) -> DataError:
        shown = [
            f"{record.parts[file].label} holds values around {np.median(probes[file]):.4g} "
            f"({units[file] or 'no units'})"
            for file in (odd, usual)
        ]
        return DataError(f"{shown[0]}, but {shown[1]}. Convert them to one unit, and state it.")

    kelvin, celsius = (
        [file for file, values in probes.items() if low < values.min() and values.max() < high]
        for low, high in (KELVIN, CELSIUS)
    )
    is_varied = all(np.unique(values[:64]).size >= 8 for values in probes.values())
    if kelvin and celsius and len(kelvin + celsius) == len(probes):
        shift = np.median(probes[kelvin[0]]) - np.median(probes[celsius[0]])
        is_temperature = quantity_of(record.grid).scale is not None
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
    record: Record, name: str, beside: Collection[str], others: Mapping[Path, Offer]
) -> list[str]:
    """A note on the `others`: the files without the variable `name`, which has some `beside` it.

    Raises
    ------
    DataError
        If one of them seems to hold steps that the record lacks.
    """

    def is_ours(other: str) -> bool:
        return other in beside or other.lower() == name.lower()

    timed: dict[str, dict[Path, Floats]] = {}
    for path, offer in others.items():
        for other, parts in offer.items():
            try:
                part = parts()[0]
            except DataError:
                continue
            is_alike = len({part.grid.units, record.grid.units} - {""}) < 2 or is_ours(other)
            if is_alike and sorted(part.grid.shape) == sorted(record.grid.shape):
                timed.setdefault(other, {})[path] = part.stamps
    ours = np.unique(record.stamps)
    for other, files in timed.items():
        covered = {path: _is_covered(own, ours) for path, own in files.items()}
        # Another variable runs beside ours; ours under another name runs before or after it.
        shared = sum(np.count_nonzero(each) for each in covered.values())
        if is_ours(other) or shared <= 0.1 * min(len(ours), sum(map(len, covered.values()))):
            for path in [path for path, each in covered.items() if not each.all()][:1]:
                raise DataError(
                    f"{path} has steps that the other files lack, but it has {other} and no "
                    f"{name}. Rename its variable, or leave the file out."
                )
    skipped = [path for path, offer in others.items() if offer]
    more = f" and {len(skipped) - 1:,} more" if skipped[1:] else ""
    return [f"Skipped {path}{more}, without {name}." for path in skipped[:1]]


def _is_covered(stamps: Floats, ours: Floats) -> Flags:
    """Whether each of `stamps` lies within a step of one of `ours`."""
    after = np.minimum(np.searchsorted(ours, stamps), len(ours) - 1)
    distance = np.minimum(
        np.abs(ours[after] - stamps), np.abs(ours[np.maximum(after - 1, 0)] - stamps)
    )
    return distance <= 0.6 * (np.median(np.diff(ours)) if len(ours) > 1 else 0)
