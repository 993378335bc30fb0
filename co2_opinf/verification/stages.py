"""The models of one fit, ready to be restarted from any step up to the next fit."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.drivers.predictors import Predictor
from co2_opinf.field.steps import on_clock, rows_at
from co2_opinf.forecasting.forecast import Forecast
from co2_opinf.forecasting.observed import Observed
from co2_opinf.forecasting.outlook import drivers_for
from co2_opinf.inputs import Inputs
from co2_opinf.methods.forecaster import Start
from co2_opinf.methods.history import Drivers, History
from co2_opinf.methods.start import encoded
from co2_opinf.model import Model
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
    models: Mapping[str, Model]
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
        last = min(until, int(on_clock(inputs.first.steps).max()))
        clock, between = inputs.first.clock, np.array([min(cut + 1, last), last])
        predictors = {
            name: own.extended(name, inputs.predictors[name], clock, between)
            for model in training.models.values()
            for name, own in model.predictors.items()
        }
        labels = inputs.first.labels
        return cls(cut, until, training.models, histories, matrices, predictors, forcing, labels)

    def owns(self, origins: Ints) -> Ints:
        """The rows of those of `origins` that these models start from."""
        return np.flatnonzero((on_clock(origins) >= self.cut) & (on_clock(origins) < self.until))

    def trained(self, variable: str) -> Ints:
        """The training steps that have any value."""
        steps = next(iter(self.histories.values()))[variable].steps
        return steps[on_clock(steps) <= self.cut]

    def observed(self, method: str, variable: str) -> Observed:
        return Observed(self.models[method].variables[variable], (self.matrices[variable],))

    def drivers(self, method: str, variable: str) -> Drivers:
        if (method, variable) not in self._drivers:
            model, histories = self.models[method], self.histories[method]
            self._drivers[method, variable] = drivers_for(
                model, variable, histories, self.labels, self.predictors, self.forcing
            )
        return self._drivers[method, variable]

    def rows_before(self, methods: list[str], variable: str, origin: int) -> Ints:
        """Of the snapshots that these methods start from. The last is the origin's."""
        own = [self.models[name].variables[variable].forecaster.offsets for name in methods]
        offsets = np.unique(np.concatenate([[0], *own]))
        rows = rows_at(self.matrices[variable].steps, origin - offsets[::-1])
        return rows[rows >= 0]

    def forecast(
        self,
        method: str,
        variable: str,
        recent: History,
        steps: Ints,
        coefficients: Floats | None = None,
    ) -> Forecast:
        """Of `steps`, from the end of the `recent` snapshots, which `rows_before` names."""
        observed, origin = self.observed(method, variable), int(recent.steps[-1])
        forecaster = observed.variable.forecaster
        rows = rows_at(recent.steps, origin - forecaster.offsets)
        snapshots = recent.values[rows]
        snapshots[rows < 0] = np.nan
        history = self.histories[method][variable].between(origin - forecaster.recalled[-1], origin)
        start, drivers = Start(history, snapshots, origin), self.drivers(method, variable)
        return Forecast.of(observed, start, drivers, steps, origin, coefficients)

    @cached_property
    def _drivers(self) -> dict[tuple[str, str], Drivers]:
        return {}
