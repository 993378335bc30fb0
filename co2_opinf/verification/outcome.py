"""Everything that an experiment found, as numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.arrays import Ints
from co2_opinf.checks import one_of
from co2_opinf.errors import SettingError
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import on_clock, span_of
from co2_opinf.forecasting.contents import Contents, Variable
from co2_opinf.forecasting.regions import Region
from co2_opinf.inputs import Inputs
from co2_opinf.methods.catalogue import REFERENCES
from co2_opinf.methods.distribution import Distribution
from co2_opinf.methods.history import History
from co2_opinf.parallel import side_by_side
from co2_opinf.passes import Matrix
from co2_opinf.verification.comparison import Comparison, compare
from co2_opinf.verification.diagnostics import growth_and_amplitude
from co2_opinf.verification.restarts import Trial, joined, past_spreads, restart
from co2_opinf.verification.scores import Verification
from co2_opinf.verification.skill import MAX_ORIGINS, Skill, choose_leads, origins_among
from co2_opinf.verification.stages import Stage
from co2_opinf.verification.views import Cells, RegionMean, View

# `skill_for` starts from every test step, up to so many origins, and origins times cells.
_MOST_ORIGINS, _MOST_VALUES = 2400, 2**25


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """The numbers of a `Result` for one `variable`.

    Attributes
    ----------
    failures : dict
        Why a method has no scores.
    stages : sequence of Stage
        The first fit, and then any refits.
    training_mean : History
        The area mean of the training data.
    simulated : dict of History
        Latent states of a model's own run through the training steps.
    forecasts : dict
        By method and run number, the first fit's one forecast over all test steps of that run.
    """

    variable: str
    methods: list[str]
    failures: dict[str, str]
    stages: Sequence[Stage]
    training_mean: History
    simulated: Mapping[str, History]
    forecasts: Mapping[str, Mapping[int, Distribution]]
    verification: Verification
    restarts: Skill

    @property
    def models(self) -> dict[str, Contents]:
        """The first fit of each method that could be fitted."""
        return {name: own for name, own in self.stages[0].models.items() if name in self.methods}

    @property
    def fitted(self) -> dict[str, Variable]:
        """This variable in each of `models`."""
        return {name: own.variables[self.variable] for name, own in self.models.items()}

    @property
    def observed(self) -> dict[str, History]:
        """The data's latent states, in training and test, by method."""
        return {name: self.stages[0].histories[name][self.variable] for name in self.models}

    @property
    def matrix(self) -> Matrix:
        """The whole record."""
        return self.stages[0].matrices[self.variable]

    @property
    def frame(self) -> Frame:
        return self.matrix.frame

    @property
    def train_count(self) -> int:
        """How many rows of `matrix` the first fit was trained on."""
        return int(np.count_nonzero(on_clock(self.matrix.steps) <= self.stages[0].cut))

    @property
    def contenders(self) -> list[str]:
        """The scored methods that are not references, `anomaly` first."""
        names = [n for n in self.methods if n not in REFERENCES and n not in self.failures]
        return sorted(names, key=lambda name: name != "anomaly")

    @cached_property
    def scores(self) -> pd.DataFrame:
        table = pd.DataFrame(
            np.nan, pd.Index(self.methods, name="method"), ["rmse", "bias", "nrmse"]
        )
        for name in self.methods:
            if sums := self.verification.forecasts.get(name):
                nrmse = sums.plain_rmse / (self.verification.data_range or np.nan)
                table.loc[name] = np.array([sums.rmse, sums.bias, nrmse])
        if self.failures:
            table["note"] = [self.failures.get(name, "") for name in self.methods]
        return table

    @cached_property
    def skill(self) -> xr.Dataset:
        return self.restarts.dataset(self.methods)

    @property
    def projection_error(self) -> dict[str, float]:
        return {name: float(sums.rmse) for name, sums in self.verification.projections.items()}

    @cached_property
    def area_mean(self) -> pd.DataFrame:
        test = self.verification
        series = {"data": test.area_mean} | {n: test.forecast_area_mean(n) for n in self.contenders}
        rows = [growth_and_amplitude(test.steps, s, self.frame.clock.year) for s in series.values()]
        return pd.DataFrame(rows, list(series), ["growth", "amplitude"])

    def comparison(self, method: str = "anomaly", lead: int | None = None) -> Comparison | None:
        test, leads = self.verification, self.restarts.leads.tolist()
        if lead is None:
            return compare(method, test.forecasts, test.data_range)
        if lead not in leads:
            raise SettingError(
                f"The lead {lead} was not judged. Choose from {leads}, or set leads=."
            )
        index = leads.index(lead)
        spacing = (len(test.steps) - lead) / max(self.skill["origins"].values[index], 1)
        spacing *= span_of(test.steps) / len(np.unique(on_clock(test.steps)))
        overlap = int(np.ceil(lead / max(spacing, 1)))
        return compare(method, self.restarts.errors(index), test.data_range, overlap)

    def skill_for(
        self,
        region: Any = None,
        by: str | None = None,
        leads: Iterable[int] | None = None,
        methods: Iterable[str] | None = None,
        progress: bool | None = None,
    ) -> xr.Dataset:
        frame, steps = self.frame, self.verification.steps
        if (
            by is not None
            and one_of("by", by, ("month", "cell")) == "month"
            and not frame.clock.calendar
        ):
            raise SettingError("by='month' needs a time axis with dates.")
        names = (
            self.methods
            if methods is None
            else [methods]
            if isinstance(methods, str)
            else [*methods]
        )
        names = [one_of("method", name, tuple(self.methods)) for name in names]
        view: View
        if by == "cell":
            inside = np.concatenate(Region.of(frame, "all" if region is None else region).columns)
            view = Cells(frame, frame.cells[np.sort(inside)])
        else:
            view = Cells.sampling(frame) if region is None else RegionMean.of(frame, region)
        most = int(np.clip(_MOST_VALUES // frame.cells.size, MAX_ORIGINS, _MOST_ORIGINS))
        chosen = self.restarts.leads if leads is None else choose_leads(leads, frame.clock, steps)
        trial = trial_of(
            self.stages[0], self.variable, names, steps, most, chosen, view, by != "cell"
        )
        tallies = side_by_side(
            partial(restart, trial=trial, progress=progress), self.stages, "Restarting", progress
        )
        return Skill(trial, joined(tallies), frame).dataset(names, by == "month")


@dataclass(frozen=True, eq=False, repr=False)
class Experiment:
    """`outcomes` by variable; `command` repeats it."""

    inputs: Inputs
    outcomes: Mapping[str, Outcome]
    refit: int | None
    command: str

    def outcome(self, variable: str | None = None) -> Outcome:
        """Of `variable`; by default of the first."""
        if variable is not None and variable not in self.outcomes:
            raise SettingError(
                f"This result has no variable {variable!r}. It has: {', '.join(self.outcomes)}."
            )
        return (
            self.outcomes[variable] if variable is not None else next(iter(self.outcomes.values()))
        )


def trial_of(
    first: Stage,
    variable: str,
    methods: list[str],
    steps: Ints,
    most: int,
    leads: Ints,
    view: View,
    by_origin: bool = True,
) -> Trial:
    """Restarts of the fitted `methods` from at most so many of the test `steps`."""
    fitted = [name for name in methods if name in first.models]
    spreads = past_spreads(first, variable, [n for n in fitted if n in REFERENCES], leads, view)
    return Trial(
        variable, fitted, origins_among(steps, most), leads, steps, view, spreads, by_origin
    )
