"""The result of an experiment, as users hold, print and save it."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.checks import one_of, whole_number
from co2_opinf.drivers.forcing import forcing_history
from co2_opinf.field.output import write_dataset
from co2_opinf.forecasting.outlook import MAX_STEPS
from co2_opinf.forecasting.question import Question
from co2_opinf.model import Model
from co2_opinf.presentation import report, summary
from co2_opinf.verification.comparison import Comparison
from co2_opinf.verification.hindcast import hindcast
from co2_opinf.verification.outcome import Experiment, Outcome
from co2_opinf.writing import Content, Destination, write_report


class Result:
    """What `run_experiment` returns. Print it for the summary.

    With a list of variables, each table has ``variable`` as a further, first index or dimension.
    """

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment

    @cached_property
    def scores(self) -> pd.DataFrame:
        """Of each method's one forecast over the test interval: ``rmse``, ``bias`` and ``nrmse``.

        If a method diverged, its row is NaN, and a column ``note`` says so.
        """
        return self._table(lambda outcome: outcome.scores)

    @cached_property
    def skill(self) -> xr.Dataset:
        """Of restarted forecasts, over (model, lead): rmse, bias, acc, crps and coverage."""
        return self._dataset(lambda outcome: outcome.skill)

    @cached_property
    def models(self) -> dict[str, Model]:
        """Fitted to the training steps alone."""
        return {name: Model(own) for name, own in self._experiment.outcome().models.items()}

    @property
    def projection_error(self) -> dict[str, Any]:
        """Test RMSE of the data itself seen through each method's modes: what the modes lose."""
        errors = {name: own.projection_error for name, own in self._experiment.outcomes.items()}
        return errors if self._experiment.inputs.is_dataset else next(iter(errors.values()))

    @property
    def area_mean(self) -> pd.DataFrame:
        """``growth`` per year and seasonal ``amplitude`` of the area mean in the test interval."""
        return self._table(lambda outcome: outcome.area_mean)

    @property
    def command(self) -> str:
        """The command line, or the call, that repeats the experiment."""
        return self._experiment.command

    def comparison(
        self, method: str = "anomaly", lead: int | None = None, variable: str | None = None
    ) -> Comparison | None:
        """A method against the best reference: over the test interval, or restarted at a `lead`."""
        return self._experiment.outcome(variable).comparison(method, lead)

    def skill_for(
        self,
        region: Any = None,
        by: str | None = None,
        *,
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
        leads, methods : lists, optional
            By default those of `skill`.
        """
        return self._dataset(lambda own: own.skill_for(region, by, leads, methods, progress))

    def hindcast(self, method: str = "anomaly", steps: int = 12, **options: Any) -> Any:
        """Forecasts from every test step, as a lazy array over (init, lead, ...).

        This is climpred's layout: ``init`` is the last observed step, and ``lead`` has its units.

        Parameters
        ----------
        **options
            As for `Model.forecast`: quantiles, members, seed, terciles, region, mean_over and
            anomalies. With `mean_over`, the leads count whole periods after the start.
        """
        experiment, question = self._experiment, Question.of(options)
        one_of("method", method, tuple(self.models))
        whole_number("steps", steps, 1, MAX_STEPS)
        first, arrays = experiment.inputs.first, {}
        reach = np.union1d(first.steps, first.steps + steps)
        forcing = forcing_history(
            experiment.inputs.forcing, first.clock, first.labels, reach, is_needed=False
        )
        for name, own in experiment.outcomes.items():
            arrays[name] = hindcast(
                own.stages, method, name, own.verification.steps, steps, question, forcing
            )
        return xr.Dataset(arrays) if experiment.inputs.is_dataset else arrays[name]

    def summary(self) -> str:
        """Scores, skill, settings, data and verdict, as text."""
        return summary.as_text(self._experiment)

    def save(self, folder: Destination) -> Path:
        """Write scores.csv, skill.nc, the OpInf methods' model files, figures and report.html.

        An earlier result in `folder` is replaced. If a file of anyone else's is in the way,
        nothing is written.

        Returns
        -------
        pathlib.Path
            The report.
        """
        experiment = self._experiment
        images = report.figure_images(experiment)
        files: dict[str, Content] = {f"{name}.png": png for name, png in images.items()}
        files["scores.csv"] = report.scores_csv(experiment).encode()
        files["skill.nc"] = partial(write_dataset, self.skill, inputs=())
        files |= {
            f"{n}.nc": own.save for n, own in self.models.items() if n in ("paper", "anomaly")
        }
        page = report.report_page(experiment, images)
        return write_report(folder, page, files, experiment.inputs.sources)

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return report.notebook_view(self._experiment)

    def _table(self, member: Callable[[Outcome], pd.DataFrame]) -> pd.DataFrame:
        tables = {name: member(own) for name, own in self._experiment.outcomes.items()}
        if self._experiment.inputs.is_dataset:
            return pd.concat(tables, names=["variable"])
        return next(iter(tables.values()))

    def _dataset(self, member: Callable[[Outcome], xr.Dataset]) -> xr.Dataset:
        datasets = {name: member(own) for name, own in self._experiment.outcomes.items()}
        if not self._experiment.inputs.is_dataset:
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


def experiment_of(result: Result) -> Experiment:
    """The insides of a result, for the other parts of this package."""
    return result._experiment
