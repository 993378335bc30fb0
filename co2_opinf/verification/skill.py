"""Scores of restarted forecasts by lead, as labelled tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import ALL, Floats, Ints
from co2_opinf.checks import whole_number
from co2_opinf.errors import SettingError
from co2_opinf.field.clock import Clock
from co2_opinf.field.frame import Frame
from co2_opinf.field.output import file_attributes
from co2_opinf.field.spacing import MAX_SPAN_STEPS
from co2_opinf.field.steps import in_run, on_clock, one_from_each_stretch, rows_by_run, run_of
from co2_opinf.forecasting.periods import ENOUGH_SEEN, Periods
from co2_opinf.forecasting.regions import Region
from co2_opinf.methods.catalogue import REFERENCES
from co2_opinf.parallel import side_by_side
from co2_opinf.passes import Tally
from co2_opinf.verification.restarts import Restarts, restart
from co2_opinf.verification.stages import Stage
from co2_opinf.verification.sums import COLUMNS, ErrorSums

MAX_LEADS = 1000

_DEFAULT_LEADS, _DEFAULT_PERIODS = 8, (1, 2, 3, 4)
# A reference's past errors are from so many restarts: fewer on a large grid.
_PAST_VALUES, _PAST_ORIGINS = 2**22, (20, 100)
_SCORES = {
    "rmse": "root mean square error",
    "bias": "mean of forecast minus data",
    "acc": "correlation of the anomalies from the training climatology",
    "crps": "continuous ranked probability score",
    "coverage": "share of the data within the 90% band",
    "rpss": "ranked probability skill score of the odds of each third of the training climate",
}
_OF_DISTRIBUTIONS, _WITH_UNITS = ("crps", "coverage", "rpss"), ("rmse", "bias", "crps")


@dataclass(frozen=True, eq=False)
class Skill:
    """The `sums` that some `restarts` gave."""

    restarts: Restarts
    sums: Tally
    frame: Frame

    @classmethod
    def of(
        cls,
        stages: Sequence[Stage],
        variable: str,
        methods: list[str],
        steps: Ints,
        most_origins: int,
        leads: Ints,
        *,
        mean_over: str | None = None,
        region: Any = None,
        cells: Ints | None = None,
        weights: Floats | None = None,
        series: Floats | None = None,
        has_gaps: bool = False,
        by_origin: bool = True,
        with_bands: bool = True,
        progress: bool | None = False,
    ) -> "Skill":
        """Of forecasts from and of the test `steps`. The options are those of `Restarts`."""
        first, frame = stages[0], stages[0].matrices[variable].frame
        fitted = [name for name in methods if name in first.models]
        origins, periods, targets = _pairs(frame.clock, steps, most_origins, leads, mean_over)
        restarts = Restarts(
            variable,
            fitted,
            origins,
            leads,
            periods,
            targets,
            region,
            cells,
            weights,
            None,
            has_gaps,
            by_origin,
        )
        if with_bands:
            restarts = replace(restarts, spreads=_past_spreads(first, restarts))
        work = partial(_restart, restarts, first.cut, series, progress)
        tallies = side_by_side(work, stages, "Restarting", progress)
        return cls(restarts, reduce(Tally.followed_by, tallies), frame)

    @property
    def leads(self) -> Ints:
        return self.restarts.leads

    @cached_property
    def rows(self) -> Ints:
        """Those of the origins that have sums, in their order."""
        return self.sums["rows"] if "rows" in self.sums else np.empty(0, int)

    @property
    def origins(self) -> Ints:
        return self.restarts.origins[self.rows]

    @property
    def sampled_cells(self) -> int | None:
        """How many cells the scores of distributions are from, if not from all."""
        weights = self.restarts.weights
        return None if weights is None or len(weights) == self.frame.cells.size else len(weights)

    @property
    def reliability(self) -> Floats | None:
        """(leads, 9) share of the data below each decile of the `anomaly` forecast."""
        if "deciles" not in self.sums:
            return None
        return self.sums["deciles"][:, :-1] / np.maximum(self.sums["deciles"][:, -1:], 1e-300)

    def errors(self, index: int) -> dict[str, ErrorSums]:
        """By method, the sums of each origin that has a target at the lead of this `index`."""
        order = np.argsort(self.rows)
        order = order[self.restarts.targets[self.rows[order], index] >= 0]
        return {name: ErrorSums.of(own[order, index]) for name, own in self._tables.items()}

    def dataset(self, methods: list[str], by_month: bool = False) -> xr.Dataset:
        """Over (model, lead), then ``month`` if `by_month`, then the dimensions of the places."""
        restarts, grid, clock = self.restarts, self.frame.grid, self.frame.clock
        shown = (
            None if restarts.weights is not None else Region.of(self.frame, restarts.region).grid
        )
        sizes = shown.sizes if shown else {}
        places = ALL if shown is None or restarts.cells is None else restarts.cells
        unit = restarts.periods.plural or f"steps of {clock.step_label}"
        coords: dict[Any, Any] = {
            "model": methods,
            "lead": ("lead", self.leads, {"long_name": unit}),
        }
        groups: list[Any] = [ALL]
        if by_month:
            groups = [clock.months(on_clock(self.origins)) == month for month in range(12)]
            coords["month"] = ("month", 1 + np.arange(12), {"long_name": "month of the start"})

        size = (len(methods), len(self.leads), len(groups), np.prod([*sizes.values()], dtype=int))
        values = {score: np.full(size, np.nan) for score in _SCORES}
        for row, name in enumerate(methods):
            if (table := self._tables.get(name)) is not None:
                table = table.reshape(len(table), len(self.leads), -1, COLUMNS)
                for column, group in enumerate(groups):
                    sums = ErrorSums.of(table[group])
                    for score, own in values.items():
                        own[row, :, column][:, places] = getattr(sums, score)

        dims = ["model", "lead", *["month"] * by_month, *sizes]
        shape = [len(methods), len(self.leads), *[12] * by_month, *sizes.values()]
        counts = np.stack(
            [(restarts.targets[self.rows[own]] >= 0).sum(axis=0) for own in groups], 1
        )
        counted = slice(1, 2 + by_month)
        coords["origins"] = (
            dims[counted],
            counts.reshape(shape[counted]),
            {"long_name": "number of forecasts"},
        )
        if shown and sizes:
            coords |= {name: own.variable for name, own in shown.coords.coords.items()}
        attrs = {
            score: {"long_name": words, "units": grid.units if score in _WITH_UNITS else "1"}
            for score, words in _SCORES.items()
        }
        for score in _OF_DISTRIBUTIONS if self.sampled_cells else ():
            attrs[score]["comment"] = f"from a seeded sample of {self.sampled_cells:,} cells"
        return xr.Dataset(
            {score: (dims, own.reshape(shape), attrs[score]) for score, own in values.items()},
            coords,
            file_attributes(grid, f"Skill of restarted forecasts of {grid.label}"),
        )

    @cached_property
    def _tables(self) -> dict[str, Floats]:
        """By method, (origins, leads, ..., COLUMNS) sums; the total is as one origin."""
        return {
            name: self.sums[number] if self.restarts.by_origin else self.sums[number][None]
            for number, name in enumerate(self.restarts.methods)
            if number in self.sums
        }


def choose_leads(
    leads: Iterable[int] | int | None, clock: Clock, steps: Ints, mean_over: str | None = None
) -> Ints:
    """The user's leads, checked; or some from one step to a cycle or two, as `steps` allow."""

    def testable(wanted: list[int]) -> list[int]:
        targets = _pairs(clock, steps, 100, np.array(wanted), mean_over)[2]
        return [lead for lead, own in zip(wanted, targets.T, strict=True) if (own >= 0).any()]

    if leads is not None:
        given = list(leads) if isinstance(leads, Iterable) else [leads]
        whole_number("The number of leads", len(given), 1, MAX_LEADS)
        chosen = sorted({whole_number("A lead", lead, 1, MAX_SPAN_STEPS) for lead in given})
        lacking = sorted(set(chosen) - set(testable(chosen)))
    elif mean_over:
        chosen = testable([*_DEFAULT_PERIODS])
        lacking = [] if chosen else [1]
    else:
        of_cycles = [round(length * share) for length in clock.cycles for share in (1, 1 / 2)]
        of_cycles += [round(clock.cycles[0] / parts) for parts in (4, 12, 52) if clock.cycles]
        doubled = [round(2 * length) for length in clock.cycles]
        chosen, lacking = [], []
        for lead in testable([own for own in (1, *of_cycles, 2, *doubled, 3, 5, 10, 20) if own]):
            if len(chosen) < _DEFAULT_LEADS and all(max(lead / n, n / lead) > 1.3 for n in chosen):
                chosen.append(lead)
    if lacking:
        raise SettingError(
            f"The test interval of {len(steps)} steps holds no forecast at lead {lacking[0]}"
            f"{f', in whole periods of {mean_over!r}' if mean_over else ''}. Use shorter leads, or "
            "train on less."
        )
    return np.sort(np.array(chosen, int))


def _pairs(
    clock: Clock, steps: Ints, most: int, leads: Ints, mean_over: str | None
) -> tuple[Ints, Periods, Ints]:
    """The `origins`, `periods` and `targets` of `Restarts` among the `steps` that have data."""
    origins, dates = steps[one_from_each_stretch(len(steps) - 1, most)], on_clock(steps)
    periods = Periods.of(clock, np.arange(dates.min(), dates.max() + 1), mean_over)
    targets = np.searchsorted(periods.first, on_clock(origins), "right")[:, None] + leads - 1
    for run, rows in rows_by_run(origins).items():
        has_data = np.isin(in_run(periods.means.items, run), steps[run_of(steps) == run])
        is_seen = np.append(periods.means.sums(1.0 * has_data) >= ENOUGH_SEEN, False)
        targets[rows] = np.where(
            is_seen[np.minimum(targets[rows], len(periods))], targets[rows], -1
        )
    return origins, periods, targets


def _restart(
    restarts: Restarts, first_cut: int, series: Floats | None, progress: bool | None, stage: Stage
) -> Tally:
    return restart(stage, restarts, progress, series if stage.cut == first_cut else None)


def _past_spreads(stage: Stage, restarts: Restarts) -> dict[str, Floats]:
    """For each reference, the (leads, places) RMS of its errors when restarted within training."""
    methods = [name for name in restarts.methods if name in REFERENCES]
    if not methods:
        return {}
    steps, cells = stage.trained(restarts.variable), stage.matrices[restarts.variable].frame.cells
    past = Skill.of(
        [replace(stage, cut=np.iinfo(int).min, until=stage.cut)],
        restarts.variable,
        methods,
        # The first steps have no past for a drift to go by.
        steps[on_clock(steps) > np.quantile(on_clock(steps), 0.2)],
        int(np.clip(_PAST_VALUES // cells.size, *_PAST_ORIGINS)),
        restarts.leads,
        mean_over=restarts.periods.mean_over,
        region=restarts.region,
        cells=restarts.cells,
        has_gaps=restarts.has_gaps,
        by_origin=False,
        with_bands=False,
    )
    return {name: ErrorSums.of(table).rmse for name, table in past._tables.items()}
