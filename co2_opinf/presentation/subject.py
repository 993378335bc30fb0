"""What a figure or a part of the summary is about."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from co2_opinf.arrays import Ints
from co2_opinf.checks import printable
from co2_opinf.errors import SettingError
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import on_clock, run_of
from co2_opinf.methods.distribution import Distribution
from co2_opinf.verification.outcome import Experiment, Outcome


@dataclass(frozen=True, eq=False)
class Subject:
    """The `outcome` for one variable of an `experiment`."""

    experiment: Experiment
    outcome: Outcome

    @classmethod
    def all_of(cls, experiment: Experiment) -> list["Subject"]:
        return [cls(experiment, outcome) for outcome in experiment.outcomes.values()]

    @property
    def frame(self) -> Frame:
        return self.outcome.frame

    @property
    def is_synthetic(self) -> bool:
        """Whether any variable or predictor is."""
        inputs = self.experiment.inputs
        read = (*inputs.fields.values(), *inputs.predictors.values())
        return any(record.grid.is_synthetic for record in read)

    @property
    def leading(self) -> list[str]:
        """The scored models; without any, one reference."""
        return self.outcome.contenders or [self.scored(None)]

    @cached_property
    def runs(self) -> list[int]:
        """The numbers of the runs that were tested."""
        return np.unique(run_of(self.outcome.verification.steps)).tolist()

    @property
    def test_steps(self) -> Ints:
        """Those of the first run that have data."""
        steps = self.outcome.verification.steps
        return steps[run_of(steps) == self.runs[0]]

    def run_name(self, run: int) -> str:
        """As in "member = r1"; empty without runs."""
        inputs = self.experiment.inputs
        return printable(f"{inputs.runs} = {inputs.first.labels[run]}") if inputs.runs else ""

    def forecast(self, method: str, steps: Ints) -> tuple[Distribution, Ints]:
        """The one forecast of the run of these test `steps`, and where they are in it."""
        every, run = self.outcome.matrix.steps, int(run_of(steps)[0])
        tested = every[(run_of(every) == run) & (on_clock(every) > self.outcome.stages[0].cut)]
        return self.outcome.forecasts[method][run], np.searchsorted(tested, steps)

    def fitted(self, method: str | None) -> str:
        """`method`, if it was fitted; by default the leading one."""
        outcome = self.outcome
        scored = [name for name in outcome.models if name not in outcome.failures]
        name = method or next(iter([*outcome.contenders, *scored, *outcome.models]), None)
        if name not in outcome.models:
            raise SettingError(
                f"This result has no fitted method {name!r}. It has: {', '.join(outcome.models)}."
            )
        return str(name)

    def scored(self, method: str | None) -> str:
        """The same, if it has a forecast too."""
        name = self.fitted(method)
        if name in self.outcome.failures:
            raise SettingError(f"'{name}' has no forecast to show. {self.outcome.failures[name]}")
        return name
