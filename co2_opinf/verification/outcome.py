"""Everything that an experiment found, as numbers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import one_of, printable
from co2_opinf.errors import SettingError
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import on_clock, run_of, span_of
from co2_opinf.field.weighting import Weighting
from co2_opinf.forecasting.forecast import Forecast
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.question import Question
from co2_opinf.forecasting.regions import Region
from co2_opinf.forecasting.variable import Variable
from co2_opinf.inputs import Inputs
from co2_opinf.methods.catalogue import REFERENCES
from co2_opinf.methods.history import History
from co2_opinf.model import Model
from co2_opinf.passes import Matrix
from co2_opinf.verification.comparison import Comparison, compare
from co2_opinf.verification.diagnostics import growth_and_amplitude
from co2_opinf.verification.scores import Verification
from co2_opinf.verification.skill import Skill, choose_leads
from co2_opinf.verification.stages import Stage

# `skill_for` starts from every test step, within these limits, as far as so many values allow.
_ORIGINS, _MOST_VALUES = (200, 2400), 2**25
# Where the trend alone has this anomaly correlation, a forecast's says nothing of its skill.
_TRIVIAL_CORRELATION = 0.8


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
    inputs: Inputs
    refit: int | None
    methods: list[str]
    failures: dict[str, str]
    stages: Sequence[Stage]
    training_mean: History
    simulated: Mapping[str, History]
    forecasts: Mapping[str, Mapping[int, Forecast]]
    verification: Verification
    restarts: Skill

    @property
    def models(self) -> dict[str, Model]:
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

    @property
    def leading(self) -> list[str]:
        """The `contenders`; without any, one reference."""
        return self.contenders or [self.scored_method(None)]

    @property
    def runs(self) -> list[int]:
        """The numbers of the runs that were tested."""
        return np.unique(run_of(self.verification.steps)).tolist()

    @property
    def test_steps(self) -> Ints:
        """Those of the first run that have data."""
        steps = self.verification.steps
        return steps[run_of(steps) == self.runs[0]]

    @property
    def is_synthetic(self) -> bool:
        """Whether any variable or predictor is."""
        read = (*self.inputs.fields.values(), *self.inputs.predictors.values())
        return any(record.grid.is_synthetic for record in read)

    @property
    def has_telling_correlation(self) -> bool:
        return self.verification.trend_correlation < _TRIVIAL_CORRELATION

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
        region: Any,
        by: str | None,
        mean_over: str | None,
        leads: Iterable[int] | None,
        methods: Iterable[str] | None,
        progress: bool | None,
    ) -> xr.Dataset:
        frame, steps, restarts = self.frame, self.verification.steps, self.restarts.restarts
        if (
            by is not None
            and one_of("by", by, ("month", "cell")) == "month"
            and not frame.clock.calendar
        ):
            raise SettingError("by='month' needs a time axis with dates.")
        wanted = (
            [methods] if isinstance(methods, str) else self.methods if methods is None else methods
        )
        names = [one_of("method", name, tuple(self.methods)) for name in wanted]
        places: dict[str, Any] = {"region": region}
        if by == "cell":
            inside = Region.of(frame, "all" if region is None else region).places
            places = {"cells": frame.cells[np.sort(inside.items[inside.weights > 0])]}
        elif region is None:
            places = {"cells": restarts.cells, "weights": restarts.weights}
        most = int(np.clip(_MOST_VALUES // frame.cells.size, *_ORIGINS))
        if mean_over is not None and (frame.clock.year or 0) > 12:
            # Starts that are days apart forecast the same means much alike.
            most = _ORIGINS[0]
        is_as_before = leads is None and mean_over is None
        skill = Skill.of(
            self.stages,
            self.variable,
            names,
            steps,
            max(most, len(restarts.origins)),
            restarts.leads if is_as_before else choose_leads(leads, frame.clock, steps, mean_over),
            mean_over=mean_over,
            has_gaps=self.verification.has_gaps,
            by_origin=by != "cell",
            progress=progress,
            **places,
        )
        return skill.dataset(names, by == "month")

    def beside_data(
        self, methods: list[str], run: int, periods: Periods, places: Weighting, anomalies: bool
    ) -> dict[str, Floats]:
        """(periods, places) values of the ``"data"``, and of each method's long forecast."""
        forecasts = {name: self.forecasts[name][run] for name in methods}
        observed = self.stages[0].observed(methods[0], self.variable)
        found = {"data": observed.over(periods.in_run(run), places)}
        found |= {name: own.mean(periods, places) for name, own in forecasts.items()}
        in_units = partial(Question(anomalies=anomalies).in_units, periods=periods, places=places)
        return {
            name: in_units(own, forecasts.get(name, forecasts[methods[0]]))
            for name, own in found.items()
        }

    def fitted_method(self, method: str | None) -> str:
        """`method`, if it was fitted; by default the leading one."""
        scored = [name for name in self.models if name not in self.failures]
        name = method or next(iter([*self.contenders, *scored, *self.models]), None)
        if name not in self.models:
            raise SettingError(
                f"This result has no fitted method {name!r}. It has: {', '.join(self.models)}."
            )
        return str(name)

    def scored_method(self, method: str | None) -> str:
        """The same, if it has a forecast too."""
        name = self.fitted_method(method)
        if name in self.failures:
            raise SettingError(f"'{name}' has no forecast to show. {self.failures[name]}")
        return name

    def run_name(self, run: int) -> str:
        """As in "member = r1"; empty without runs."""
        inputs = self.inputs
        return printable(f"{inputs.runs} = {inputs.first.labels[run]}") if inputs.runs else ""
