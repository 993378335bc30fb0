"""Series that are known for the future too. They are matched by date, and never extrapolated."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.drivers.sources import MOMENT, for_run, months_of, named, open_driver
from co2_opinf.errors import DataError, SettingError
from co2_opinf.field.clock import Clock
from co2_opinf.field.steps import on_clock, rows_by_run
from co2_opinf.field.units import same_units
from co2_opinf.methods.history import History
from co2_opinf.reading.selection import Selection


@dataclass(frozen=True, eq=False)
class Forcing:
    """One series, with its (k, 1) values on its own `clock` for each run's label."""

    units: str
    clock: Clock
    series: Mapping[Any, History]
    sources: tuple[str, ...]
    notes: tuple[str, ...] = ()

    def over(self, name: str, label: Any, intervals: Floats) -> Floats:
        """(k,) means over (k, 2) `intervals` of months; NaN for any that it does not cover."""
        series = for_run(self.series, label, f"forcing {name!r}")
        if len(series.steps) == 0:
            return np.full(len(intervals), np.nan)
        edges, values = months_of(self.clock, series.steps), series.values[:, 0]
        # Steps that overlap, as running means do, each hold up to the middle of the overlap.
        overlaps = np.maximum(edges[:-1, 1] - edges[1:, 0], 0)
        edges[:-1, 1] -= overlaps / 2
        edges[1:, 0] = np.maximum(edges[1:, 0], edges[:-1, 1])
        lengths = edges[:, 1] - edges[:, 0]

        def integral(amounts: Floats) -> Floats:
            totals = np.repeat(np.append(0, np.cumsum(amounts)), 2)[1:-1]
            return np.diff(np.interp(intervals, edges.ravel(), totals))[:, 0]

        covered = integral(lengths)
        is_whole = covered >= np.diff(intervals)[:, 0] - MOMENT
        means = integral(lengths * (values - values[0])) / np.maximum(covered, 1e-300)
        return np.where(is_whole, values[0] + means, np.nan)


def read_forcing(
    given: Any, field: Selection, fitted: Mapping[str, Forcing] | None = None
) -> dict[str, Forcing]:
    """The user's `forcing`; for a forecast, with the names and units of the `fitted` one."""
    sources = named("forcing", given, fitted)
    if fitted is not None and (lacking := [name for name in fitted if name not in sources]):
        raise SettingError(
            f"The scenario lacks the forcing {', '.join(map(repr, lacking))}. Give all that the "
            f"model was fitted with: {', '.join(fitted)}."
        )
    return {
        name: _read(name, sources[name], field, (fitted or {}).get(name))
        for name in fitted or sources
    }


def forcing_history(
    forcing: Mapping[str, Forcing],
    clock: Clock,
    labels: tuple[Any, ...],
    steps: Ints,
    lead_in: int = 0,
    is_needed: bool = True,
) -> History | None:
    """The forcing at every step from the first to the last of each run among `steps`.

    Parameters
    ----------
    lead_in : int
        So many earlier steps are added. If it lacks them, they get the value of the first.
    is_needed : bool
        If not, it is NaN where it does not cover the steps.

    Raises
    ------
    DataError
        If it does not cover them.
    """
    if not forcing:
        return None
    all_steps, tables = [], []
    for run, rows in rows_by_run(steps).items():
        every = np.arange(steps[rows[0]] - lead_in, steps[rows[-1]] + 1)
        intervals = months_of(clock, every)
        table = np.column_stack([own.over(n, labels[run], intervals) for n, own in forcing.items()])
        table[:lead_in] = np.where(np.isnan(table[:lead_in]), table[lead_in], table[:lead_in])
        for name, values in zip(forcing, table[lead_in:].T, strict=True):
            if is_needed and (lacking := on_clock(every[lead_in:][np.isnan(values)])).size:
                raise _not_covered(name, forcing[name], labels[run], clock, lacking)
        all_steps.append(every)
        tables.append(table)
    return History(np.concatenate(all_steps), np.concatenate(tables))


def check_variation(names: list[str], values: Floats) -> None:
    """Refuse (k, m) `values` in training from which no response could be learnt."""
    for name, own in zip(names, values.T, strict=True):
        if np.ptp(own) <= 1e-9 * np.abs(own).max():
            raise DataError(
                f"The forcing {name!r} never changes in the training steps, so no response to it "
                "can be learnt. Leave it out, or train on steps or runs in which it differs."
            )


def _read(name: str, source: Any, field: Selection, fitted: Forcing | None) -> Forcing:
    record = open_driver("forcing", name, source, field)
    if record.grid.size != 1:
        raise DataError(
            f"The forcing {name!r} must be one series, but it has the sizes {record.grid.sizes}. "
            "Average or select it, or name the dimension of its runs with runs=."
        )
    units = record.grid.units
    if fitted and units and fitted.units and not same_units(units, fitted.units):
        raise DataError(
            f"The forcing {name!r} is in {units!r}, but the model was fitted to {fitted.units!r}. "
            "Convert it."
        )
    is_one_step = len(record) == len(record.labels)
    record = record.timed(fitted.clock if fitted and is_one_step else None).screened()
    values = record.read(np.arange(len(record)))
    known = History(on_clock(record.steps), values)
    series = {
        record.labels[run]: known[rows[np.isfinite(values[rows, 0])]]
        for run, rows in rows_by_run(record.steps).items()
    }
    forcing = Forcing(units, record.clock, series, record.sources)
    if fitted and not (units and fitted.units):
        _check_size(name, forcing, fitted)
    return replace(forcing, notes=tuple(f"Forcing {name}: {note}" for note in record.notes))


def _check_size(name: str, scenario: Forcing, fitted: Forcing) -> None:
    """Without units, refuse a scenario whose past is a plain multiple of the fitted one's."""
    own, theirs = (next(iter(each.series)) for each in (scenario, fitted))
    past = fitted.series[theirs]
    values = scenario.over(name, own, months_of(fitted.clock, past.steps))
    shared = np.isfinite(values) & (past.values[:, 0] != 0)
    later = scenario.series[own].values
    ratios = values[shared] / past.values[shared, 0]
    is_multiple = (
        shared.sum() > 5 and np.ptp(ratios) < 0.01 * abs(ratios[0]) and not 0.3 < abs(ratios[0]) < 3
    )
    if is_multiple or (
        np.abs(later).min(initial=np.inf) > 100 * np.abs(past.values).max() and later.size
    ):
        raise DataError(
            f"The forcing {name!r} runs from {later.min():.4g} to {later.max():.4g}, but the model "
            f"was fitted to {past.values.min():.4g} to {past.values.max():.4g}: it seems to be in "
            "other units. Convert it; or, if it is meant so, give both a units attribute."
        )


def _not_covered(name: str, forcing: Forcing, label: Any, clock: Clock, lacking: Ints) -> DataError:
    steps = for_run(forcing.series, label, "").steps
    has = " to ".join(map(forcing.clock.label, steps[[0, -1]])) if len(steps) else "none"
    dates = " to ".join(dict.fromkeys(map(clock.label, lacking[[0, -1]])))
    run = "" if label is None else f" of the run {label}"
    return DataError(
        f"The forcing {name!r}{run} does not cover {len(lacking):,} of the steps: {dates}. Its "
        f"values are from {has}. It is never extrapolated, and gaps in it are not filled: give "
        "forcing= (--forcing) a series that covers them."
    )
