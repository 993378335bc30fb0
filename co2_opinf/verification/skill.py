"""Scores of restarted forecasts by lead, as labelled tables."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import whole_number
from co2_opinf.errors import SettingError
from co2_opinf.field.clock import Clock
from co2_opinf.field.frame import Frame
from co2_opinf.field.output import file_attributes
from co2_opinf.field.spacing import MAX_SPAN_STEPS
from co2_opinf.field.steps import evenly_spaced, on_clock, rows_at
from co2_opinf.passes import Tally
from co2_opinf.verification.restarts import Trial
from co2_opinf.verification.sums import COLUMNS, ErrorSums
from co2_opinf.verification.views import SAMPLED_CELLS, Cells, RegionMean

MAX_ORIGINS = 100
MAX_LEADS = 1000

_DEFAULT_LEADS = 8
_SCORES = {
    "rmse": "root mean square error",
    "bias": "mean of forecast minus data",
    "acc": "correlation of the anomalies from the training climatology",
    "crps": "continuous ranked probability score",
    "coverage": "share of the data within the 90% band",
}


@dataclass(frozen=True, eq=False)
class Skill:
    """The sums that a `trial` gave."""

    trial: Trial
    sums: Tally
    frame: Frame

    @property
    def leads(self) -> Ints:
        return self.trial.leads

    @cached_property
    def origins(self) -> Ints:
        return self.sums["origins"] if "origins" in self.sums else np.empty(0, int)

    @property
    def sampled_cells(self) -> int | None:
        """How many cells CRPS and coverage are from, if not from all."""
        view = self.trial.view
        is_sample = isinstance(view, Cells) and view.weights is not None
        return SAMPLED_CELLS if is_sample and self.frame.cells.size > SAMPLED_CELLS else None

    @property
    def reliability(self) -> Floats | None:
        """(leads, 9) share of the data below each decile of the `anomaly` forecast."""
        if "deciles" not in self.sums:
            return None
        return self.sums["deciles"][:, :-1] / np.maximum(self.sums["deciles"][:, -1:], 1e-300)

    def errors(self, index: int) -> dict[str, ErrorSums]:
        """By method, the sums of each origin that has a target at the lead of this `index`."""
        order = np.argsort(self.origins)
        rows = order[self.trial.scored(self.origins[order])[:, index]]
        return {
            n: ErrorSums.of(self.sums[n][rows, index]) for n in self.trial.methods if n in self.sums
        }

    def dataset(self, methods: list[str], by_month: bool = False) -> xr.Dataset:
        """Over (model, lead), then ``month`` if `by_month`, then the view's dimensions."""
        view, grid, clock = self.trial.view, self.frame.grid, self.frame.clock
        is_field = isinstance(view, Cells) and view.weights is not None
        shown = view.region.grid if isinstance(view, RegionMean) else grid
        sizes = {} if is_field else shown.sizes
        groups: list[Any] = [slice(None)]
        coords: dict[Any, Any] = {
            "model": methods,
            "lead": ("lead", self.leads, {"long_name": f"steps of {clock.step_label}"}),
        }
        if by_month:
            assert clock.calendar is not None
            months = (
                clock.calendar.month_numbers(clock.bounds(on_clock(self.origins)).mean(axis=1)) % 12
            )
            groups = [months == month for month in range(12)]
            coords["month"] = ("month", 1 + np.arange(12), {"long_name": "month of the start"})

        points = np.prod([*sizes.values()], dtype=int)
        places = view.cells if isinstance(view, Cells) and not is_field else slice(None)
        values = {
            score: np.full((len(methods), len(self.leads), len(groups), points), np.nan)
            for score in _SCORES
        }
        for row, name in enumerate(methods):
            if name in self.sums:
                table = self.sums[name] if self.trial.by_origin else self.sums[name][None]
                table = table.reshape(len(table), len(self.leads), -1, COLUMNS)
                for column, group in enumerate(groups):
                    sums = ErrorSums.of(table[group])
                    for score, own in values.items():
                        own[row, :, column][:, places] = getattr(sums, score)

        dims = ["model", "lead", *["month"] * by_month, *sizes]
        shape = [len(methods), len(self.leads), *[12] * by_month, *sizes.values()]
        counts = np.stack(
            [self.trial.scored(self.origins[group]).sum(axis=0) for group in groups], 1
        )
        coords["origins"] = (
            dims[1 : 2 + by_month],
            counts.reshape(shape[1 : 2 + by_month]),
            {"long_name": "number of forecasts"},
        )
        if sizes:
            coords |= {name: own.variable for name, own in shown.coords.coords.items()}
        attrs = {
            s: {"long_name": words, "units": "1" if s in ("acc", "coverage") else grid.units}
            for s, words in _SCORES.items()
        }
        if cells := self.sampled_cells:
            for score in ("crps", "coverage"):
                attrs[score]["comment"] = f"from a seeded sample of {cells:,} cells"
        return xr.Dataset(
            {score: (dims, own.reshape(shape), attrs[score]) for score, own in values.items()},
            coords,
            file_attributes(grid, f"Skill of restarted forecasts of {grid.label}"),
        )


def choose_leads(leads: Iterable[int] | int | None, clock: Clock, test_steps: Ints) -> Ints:
    """The user's leads, checked; or some from one step to a cycle or two, as the test allows."""

    def testable(lead: int) -> bool:
        return bool((rows_at(test_steps, origins_among(test_steps) + lead) >= 0).any())

    if leads is not None:
        given = list(leads) if isinstance(leads, Iterable) else [leads]
        whole_number("The number of leads", len(given), 1, MAX_LEADS)
        chosen = sorted({whole_number("A lead", lead, 1, MAX_SPAN_STEPS) for lead in given})
        for lead in chosen:
            if not testable(lead):
                raise SettingError(
                    f"The test interval of {len(test_steps)} steps holds no forecast at lead "
                    f"{lead}. Use shorter leads, or train on less."
                )
        return np.array(chosen)
    of_cycles = [round(length * share) for length in clock.cycles for share in (1, 1 / 2)]
    of_cycles += [round(clock.cycles[0] / parts) for parts in (4, 12, 52) if clock.cycles]
    doubled = [round(2 * length) for length in clock.cycles]
    chosen = []
    for lead in (1, *of_cycles, 2, *doubled, 3, 5, 10, 20):
        is_new = lead >= 1 and all(max(lead / other, other / lead) > 1.3 for other in chosen)
        if is_new and len(chosen) < _DEFAULT_LEADS and testable(lead):
            chosen.append(lead)
    return np.sort(np.array(chosen, int))


def origins_among(test_steps: Ints, most: int = MAX_ORIGINS) -> Ints:
    return test_steps[evenly_spaced(len(test_steps) - 1, most)]
