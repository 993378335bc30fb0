"""The models of one fit, ready to be restarted from any step up to the next fit."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.drivers.predictors import Predictor
from co2_opinf.field.steps import on_clock, rows_at
from co2_opinf.forecasting.contents import Contents
from co2_opinf.inputs import Inputs
from co2_opinf.methods.forecaster import Start
from co2_opinf.methods.history import Drivers, History
from co2_opinf.methods.start import encoded
from co2_opinf.passes import Matrix
from co2_opinf.training import Training


@dataclass(frozen=True, eq=False)
class Stage:
    """Models that were trained up to the clock's step `cut`, and start forecasts before `until`.

    Attributes
    ----------
    histories : dict
        By method and variable, the latent states of the data up to `until`.
    matrices : dict
        By variable, the whole record in the frame of these models.
    """

    cut: int
    until: int
    models: Mapping[str, Contents]
    histories: Mapping[str, Mapping[str, History]]
    matrices: Mapping[str, Matrix]
    predictors: Mapping[str, Predictor]
    forcing: History | None
    labels: tuple[object, ...]

    @classmethod
    def of(
        cls,
        inputs: Inputs,
        training: Training,
        cut: int,
        until: int,
        forcing: History | None,
        encodings: Mapping[str, Mapping[str, History]] | None = None,
    ) -> "Stage":
        """`encodings` are the latent states after `cut` by variable and method, if known."""
        matrices = {
            name: Matrix(record, training.surveys[name].frame)
            for name, record in inputs.fields.items()
        }
        histories: dict[str, dict[str, History]] = {method: {} for method in training.fits}
        for name, matrix in matrices.items():
            dates, trained = on_clock(matrix.steps), training.surveys[name].matrix.steps
            rows = np.flatnonzero((dates > cut) & (dates < until))
            for method, fits in training.fits.items():
                fit = fits[name]
                later = (
                    encodings[name][method]
                    if encodings
                    else encoded(matrix, rows, fit.forecaster.encode)
                )
                earlier = fit.observed or History(trained, np.empty((len(trained), 0)))
                histories[method][name] = earlier.merged_with(later)
        predictors = {}
        if "anomaly" in training.models:
            last = min(until, int(on_clock(inputs.first.steps).max()))
            clock, between = inputs.first.clock, np.array([min(cut + 1, last), last])
            predictors = {
                name: own.extended(name, inputs.predictors[name], clock, between)
                for name, own in training.models["anomaly"].predictors.items()
            }
        return cls(
            cut,
            until,
            training.models,
            histories,
            matrices,
            predictors,
            forcing,
            inputs.first.labels,
        )

    def owns(self, origins: Ints) -> Ints:
        """Those of `origins` that these models start from."""
        return origins[(on_clock(origins) >= self.cut) & (on_clock(origins) < self.until)]

    def drivers(self, method: str, variable: str) -> Drivers:
        if (method, variable) not in self._drivers:
            contents = self.models[method]
            self._drivers[method, variable] = contents.drivers(
                variable,
                self.histories[method],
                self.labels,
                self.forcing if contents.forcing else None,
                self.predictors,
            )
        return self._drivers[method, variable]

    def start(self, method: str, variable: str, origin: int, steps: Ints, values: Floats) -> Start:
        """The start at `origin`, with snapshots from the (k, n) `values` at ascending `steps`."""
        forecaster = self.models[method].variables[variable].forecaster
        rows = rows_at(steps, origin - forecaster.offsets)
        snapshots = values[rows]
        snapshots[rows < 0] = np.nan
        history = self.histories[method][variable].between(origin - forecaster.recalled[-1], origin)
        return Start(history, snapshots, origin)

    def offsets(self, methods: list[str], variable: str) -> Ints:
        """How far before an origin the snapshots lie that these methods start from."""
        own = [self.models[name].variables[variable].forecaster.offsets for name in methods]
        return np.unique(np.concatenate([[0], *own]))

    def before_cut(self) -> "Stage":
        """The same models, to be restarted within their own training data."""
        return replace(self, cut=np.iinfo(int).min, until=self.cut)

    @cached_property
    def _drivers(self) -> dict[tuple[str, str], Drivers]:
        return {}
