"""The result of an experiment, as users hold, print and save it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.checks import one_of, whole_number
from co2_opinf.drivers.forcing import forcing_history
from co2_opinf.errors import SettingError
from co2_opinf.field.output import write_dataset
from co2_opinf.forecasting.labelled import of_variables
from co2_opinf.forecasting.outlook import MAX_STEPS
from co2_opinf.forecasting.question import Question
from co2_opinf.marks import SAVED_MODELS
from co2_opinf.model import Model
from co2_opinf.presentation import report, summary
from co2_opinf.verification.comparison import Comparison
from co2_opinf.verification.hindcast import hindcast
from co2_opinf.verification.outcome import Outcome
from co2_opinf.writing import Content, Destination, write_report


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """What `run_experiment` returns. Print it for the summary.

    With a list of variables, each table has ``variable`` as a further, first index or dimension.

    Attributes
    ----------
    outcomes : dict
        By variable, what the tables are made of.
    command : str
        The command line, or the call, that repeats the experiment.
    """

    outcomes: Mapping[str, Outcome]
    command: str

    def outcome(self, variable: str | None = None) -> Outcome:
        """Of `variable`; by default of the first."""
        if variable is None:
            return next(iter(self.outcomes.values()))
        if variable not in self.outcomes:
            raise SettingError(
                f"This result has no variable {variable!r}. It has: {', '.join(self.outcomes)}."
            )
        return self.outcomes[variable]

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Of each method's one forecast over the test interval: ``rmse``, ``bias`` and ``nrmse``.

        If a method diverged, its row is NaN, and a column ``note`` says so.
        """
        return self._table(lambda outcome: outcome.scores)

    @cached_property
    def skill(self) -> xr.Dataset:
        """Of restarted forecasts, over (model, lead): rmse, bias, acc, crps, coverage, rpss."""
        return self._dataset(lambda outcome: outcome.skill)

    @cached_property
    def models(self) -> dict[str, Model]:
        """Fitted to the training steps alone."""
        return self.outcome().models

    @property
    def projection_error(self) -> dict[str, Any]:
        """Test RMSE of the data itself seen through each method's modes: what the modes lose."""
        errors = {name: own.projection_error for name, own in self.outcomes.items()}
        return errors if self.outcome().inputs.is_dataset else next(iter(errors.values()))

    @property
    def area_mean(self) -> pd.DataFrame:
        """``growth`` per year and seasonal ``amplitude`` of the area mean in the test interval."""
        return self._table(lambda outcome: outcome.area_mean)

    def comparison(
        self, method: str = "anomaly", lead: int | None = None, variable: str | None = None
    ) -> Comparison | None:
        """A method against the best reference: over the test interval, or restarted at a `lead`."""
        return self.outcome(variable).comparison(method, lead)

    def skill_for(
        self,
        region: Any = None,
        by: str | None = None,
        *,
        mean_over: str | None = None,
        leads: Sequence[int] | None = None,
        methods: Sequence[str] | None = None,
        progress: bool | None = None,
    ) -> xr.Dataset:
        """The scores of `skill`, from every test step, for a part of the forecasts.

        Parameters
        ----------
        region : optional
            As for `Model.forecast`. The scores are then those of the region's mean.
        by : {"month", "cell"}, optional
            Adds the month of the start as a dimension, or gives a map.
        mean_over : str, optional
            As for `Model.forecast`. Leads then count the whole periods after each start.
        leads, methods : lists, optional
            By default those of `skill`; with `mean_over`, the leads are 1 to 4.
        """
        return self._dataset(
            lambda own: own.skill_for(region, by, mean_over, leads, methods, progress)
        )

    def hindcast(self, method: str = "anomaly", steps: int = 12, **options: Any) -> Any:
        """Forecasts from every test step, as a lazy array over (init, lead, ...).

        This is climpred's layout: ``init`` is the last observed step, and ``lead`` has its units.

        Parameters
        ----------
        **options
            As for `Model.forecast`: all from `quantiles` to `anomalies`. With `mean_over`, the
            leads count whole periods after the start. What `since` adds has leads of 0 and less.
        """
        question, inputs, arrays = Question.of(options), self.outcome().inputs, {}
        one_of("method", method, tuple(self.models))
        whole_number("steps", steps, 1, MAX_STEPS)
        # A mean may have a share in the step after its last.
        first, reach = inputs.first, np.union1d(inputs.first.steps, inputs.first.steps + steps + 1)
        forcing = forcing_history(inputs.forcing, first.clock, first.labels, reach, is_needed=False)
        stages = [replace(stage, forcing=forcing) for stage in self.outcome().stages]
        for name, own in self.outcomes.items():
            arrays[name] = hindcast(stages, method, name, own.verification.steps, steps, question)
        return of_variables(arrays, self.models[method])

    def summary(self) -> str:
        """Scores, skill, settings, data and verdict, as text."""
        return summary.as_text([*self.outcomes.values()])

    def save(self, folder: Destination) -> Path:
        """Write scores.csv, skill.nc, the OpInf methods' model files, figures and report.html.

        An earlier result in `folder` is replaced. If a file of anyone else's is in the way,
        nothing is written.

        Returns
        -------
        pathlib.Path
            The report.
        """
        outcomes = [*self.outcomes.values()]
        images = report.figure_images(outcomes)
        files: dict[str, Content] = {f"{name}.png": png for name, png in images.items()}
        files["scores.csv"] = report.scores_csv(outcomes).encode()
        files["skill.nc"] = partial(write_dataset, self.skill, inputs=())
        files |= {f"{n}.nc": own.save for n, own in self.models.items() if n in SAVED_MODELS}
        page = report.report_page(outcomes, self.command, images)
        return write_report(folder, page, files, outcomes[0].inputs.sources)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return report.notebook_view([*self.outcomes.values()])

    def _table(self, member: Callable[[Outcome], pd.DataFrame]) -> pd.DataFrame:
        tables = {name: member(own) for name, own in self.outcomes.items()}
        if self.outcome().inputs.is_dataset:
            return pd.concat(tables, names=["variable"])
        return next(iter(tables.values()))

    def _dataset(self, member: Callable[[Outcome], xr.Dataset]) -> xr.Dataset:
        datasets = {name: member(own) for name, own in self.outcomes.items()}
        if not self.outcome().inputs.is_dataset:
            return next(iter(datasets.values()))
        names = pd.Index([*datasets], name="variable", dtype=object)
        return xr.concat(
            [*datasets.values()],
            names,
            coords="different",
            compat="equals",
            join="outer",
            combine_attrs="drop_conflicts",
        )
