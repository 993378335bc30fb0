"""Everything that an experiment found, as numbers."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.field.frame import Frame
from co2_opinf.field.output import file_attributes
from co2_opinf.methods.catalogue import REFERENCES
from co2_opinf.methods.forecaster import History
from co2_opinf.model import Model
from co2_opinf.reading.matrix import Matrix
from co2_opinf.verification.comparison import Comparison, compare
from co2_opinf.verification.diagnostics import growth_and_amplitude
from co2_opinf.verification.scores import Verification
from co2_opinf.verification.skill import Skill


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    """The numbers of a `Result`.

    Attributes
    ----------
    matrix : Matrix
        The whole record, of which the first `train_count` rows were trained on.
    failures : dict
        Why a method has no scores.
    training_mean : History
        The area mean of the training data.
    observed, simulated : dict of History
        Latent states of the data, and of a model's own run through the training steps.
    command : str
        What repeats the experiment.
    """

    methods: list[str]
    models: dict[str, Model]
    failures: dict[str, str]
    matrix: Matrix
    train_count: int
    training_mean: History
    observed: dict[str, History]
    simulated: dict[str, History]
    verification: Verification
    restarts: Skill
    command: str

    @property
    def frame(self) -> Frame:
        return self.matrix.frame

    @property
    def contenders(self) -> list[str]:
        """The scored methods that are not references, `anomaly` first."""
        names = [n for n in self.methods if n not in REFERENCES and n not in self.failures]
        return sorted(names, key=lambda name: name != "anomaly")

    @cached_property
    def scores(self) -> pd.DataFrame:
        """By method: ``rmse`` and ``bias``, area-weighted in the field's units, and ``nrmse``.

        If a method diverged, its row is NaN, and a column ``note`` says so.
        """
        table = pd.DataFrame(
            np.nan, pd.Index(self.methods, name="method"), ["rmse", "bias", "nrmse"]
        )
        for name in self.methods:
            if sums := self.verification.forecasts.get(name):
                table.loc[name] = (
                    sums.rmse,
                    sums.bias,
                    sums.plain_rmse / (self.verification.data_range or np.nan),
                )
        if self.failures:
            table["note"] = [self.failures.get(name, "") for name in self.methods]
        return table

    @cached_property
    def skill(self) -> xr.Dataset:
        """Over (model, lead): ``rmse`` and ``bias``; for `anomaly`, ``crps`` and ``coverage``."""
        restarts, grid = self.restarts, self.frame.grid
        blank = np.full(len(restarts.leads), np.nan)
        errors = [restarts.errors.get(name) for name in self.methods]
        tables = {
            "rmse": [[sums.rmse for sums in own] if own else blank for own in errors],
            "bias": [[sums.bias for sums in own] if own else blank for own in errors],
            "crps": [restarts.crps.get(name, blank) for name in self.methods],
            "coverage": [restarts.coverage.get(name, blank) for name in self.methods],
        }
        attrs: dict[str, dict[str, str]] = {name: {"units": grid.units} for name in tables}
        attrs["coverage"] = {"units": "1", "long_name": "share of the data within the 90% band"}
        if restarts.sampled_cells:
            for name in ("crps", "coverage"):
                attrs[name]["comment"] = f"from a seeded sample of {restarts.sampled_cells:,} cells"
        counts = [len(sums.area) for sums in next(iter(restarts.errors.values()), [])]
        return xr.Dataset(
            {
                name: (("model", "lead"), np.array(rows), attrs[name])
                for name, rows in tables.items()
            },
            {
                "model": self.methods,
                "lead": (
                    "lead",
                    restarts.leads,
                    {"long_name": f"steps of {self.frame.clock.step_label}"},
                ),
                "origins": ("lead", np.array(counts, int), {"long_name": "number of forecasts"}),
            },
            file_attributes(grid, f"Skill of restarted forecasts of {grid.label}"),
        )

    @property
    def projection_error(self) -> dict[str, float]:
        """Test RMSE of the data itself seen through each method's modes: what the modes lose."""
        return {name: sums.rmse for name, sums in self.verification.projections.items()}

    @cached_property
    def area_mean(self) -> pd.DataFrame:
        """``growth`` per year and seasonal ``amplitude`` of the area mean in the test interval."""
        test = self.verification
        series = {"data": test.area_mean} | {n: test.forecast_area_mean(n) for n in self.contenders}
        rows = [growth_and_amplitude(test.steps, s, self.frame.clock.year) for s in series.values()]
        return pd.DataFrame(rows, list(series), ["growth", "amplitude"])

    def comparison(self, method: str = "anomaly", lead: int | None = None) -> Comparison | None:
        """A method against the best reference: over the test interval, or restarted at a `lead`."""
        if lead is None:
            return compare(method, self.verification.forecasts, self.verification.data_range)
        index, steps = self.restarts.leads.tolist().index(lead), self.verification.steps
        errors = {name: own[index] for name, own in self.restarts.errors.items()}
        spacing = (steps[-1] - steps[0] - lead + 1) / self.skill["origins"].values[index]
        return compare(
            method, errors, self.verification.data_range, int(np.ceil(lead / max(spacing, 1)))
        )
