"""All that a fitted model is."""

import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.drivers.forcing import Forcing
from co2_opinf.drivers.predictors import Predictor, as_predictor
from co2_opinf.errors import DivergenceError
from co2_opinf.field.clock import Clock
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import on_clock
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.bounds import Bounds, giving_way
from co2_opinf.methods.distribution import Distribution
from co2_opinf.methods.forecaster import Forecaster, Start
from co2_opinf.methods.history import Drivers, History
from co2_opinf.reading.selection import Selection
from co2_opinf.reading.verdict import Verdict


@dataclass(frozen=True, eq=False)
class Variable:
    """One variable of a model.

    Attributes
    ----------
    provenance : dict
        Where its data came from, the training period, and the libraries' versions.
    climatology : Baseline or None
        Each cell's mean and cycle in training.
    starts : dict of Start
        The end of training, by the label of each run; without runs, under None.
    verdict : Verdict or None
        On its flags. Without one, a newer record is judged by itself.
    """

    frame: Frame
    forecaster: Forecaster
    settings: dict[str, Any]
    provenance: dict[str, Any]
    bounds: Bounds
    climatology: Baseline | None
    starts: Mapping[Any, Start]
    verdict: Verdict | None = None

    def distribution(
        self,
        start: Start,
        leads: Ints,
        drivers: Drivers,
        *,
        with_noise: bool,
        coefficients: Floats | None = None,
    ) -> Distribution:
        """As `Distribution.of`, within those of the bounds that still hold."""
        frame = self.frame
        forecast = Distribution.of(
            frame,
            self.forecaster,
            self.bounds,
            start,
            leads,
            drivers,
            with_noise=with_noise,
            coefficients=coefficients,
        )
        if "bounds" in self.settings or not self.bounds.are_set:
            return forecast
        level = np.nan
        if drivers.forcing is not None and len(leads) >= (cycle := round(frame.clock.year or 1)):
            # Over a whole cycle, because one season may well press against a bound.
            last, cells = forecast.coefficients[-max(cycle, 1) :], np.arange(frame.cells.size)
            means = self.forecaster.area_mean(last, forecast.start_maps, cells, frame.weights)
            level = means.mean() + frame.reference @ frame.weights
        seen = start.snapshots + frame.reference
        bounds = giving_way(self.bounds, frame.grid, self.provenance["range"], seen, level)
        return replace(forecast, bounds=bounds)


@dataclass(frozen=True, eq=False)
class Contents:
    """A method, fitted to one or more `variables`.

    Attributes
    ----------
    is_dataset : bool
        Whether the variables were given as a list, so that forecasts are Datasets.
    sources : tuple of str
        The files that it was trained on.
    selection : Selection
        How they were read, which holds for `initial` too.
    runs : str or None
        The dimension of the runs.
    """

    method: str
    variables: Mapping[str, Variable]
    is_dataset: bool
    sources: tuple[str, ...]
    selection: Selection
    runs: str | None = None
    predictors: Mapping[str, Predictor] = field(default_factory=dict)
    forcing: Mapping[str, Forcing] = field(default_factory=dict)

    @property
    def first(self) -> Variable:
        return next(iter(self.variables.values()))

    @property
    def clock(self) -> Clock:
        return self.first.frame.clock

    @property
    def settings(self) -> dict[str, Any]:
        """With several variables, each is a dictionary by variable."""
        settings: dict[str, Any] = {}
        for name, variable in self.variables.items():
            for setting, value in variable.settings.items():
                settings.setdefault(setting, {})[name] = (
                    tuple(value) if isinstance(value, list) else value
                )
        return settings if self.is_dataset else {k: own[name] for k, own in settings.items()}

    @property
    def is_synthetic(self) -> bool:
        owners: list[Any] = [*self.variables.values(), *self.predictors.values()]
        return any(each.frame.grid.is_synthetic for each in owners)

    @cached_property
    def identity(self) -> str:
        """The method, and a checksum of what it learnt; the same after saving and loading."""
        total = 0
        for variable in self.variables.values():
            total = zlib.crc32(json.dumps(variable.settings, default=float).encode(), total)
            states = [start.history.values for start in variable.starts.values()]
            for values in (variable.forecaster.maps, variable.frame.reference, *states):
                total = zlib.crc32(np.ascontiguousarray(values, "<f4").ravel().data, total)
        return f"{self.method}-{total:08x}"

    def drivers(
        self,
        name: str,
        histories: Mapping[str, History],
        labels: tuple[Any, ...],
        forcing: History | None,
        predictors: Mapping[str, Predictor] | None = None,
    ) -> Drivers:
        """What drives the variable `name`, given every variable's latent states.

        Parameters
        ----------
        labels : tuple
            Of the runs that the histories' steps are numbered by.
        predictors : dict, optional
            In place of those of the fit.
        """
        if self.method != "anomaly":
            return Drivers(forcing=forcing)
        known = self.predictors if predictors is None else predictors
        return Drivers(predictors_of(name, histories, known, self.clock, labels), forcing)

    def distribution(
        self, name: str, start: Start, targets: Ints, drivers: Drivers, with_noise: bool
    ) -> Distribution:
        """The forecast of the variable `name` at the steps `targets`.

        Raises
        ------
        DivergenceError
        """
        distribution = self.variables[name].distribution(
            start, targets - start.origin, drivers, with_noise=with_noise
        )
        diverged = ~np.isfinite(distribution.coefficients).all(axis=1)
        if diverged.any():
            raise DivergenceError(
                f"The '{self.method}' forecast diverges at its step {diverged.argmax() + 1:,}, "
                f"{self.clock.label(on_clock(targets)[diverged][0])}. "
                "The steps before that may be running away too. Use the method 'anomaly'."
            )
        return distribution


def predictors_of(
    name: str,
    histories: Mapping[str, History],
    predictors: Mapping[str, Predictor],
    clock: Clock,
    labels: tuple[Any, ...],
) -> tuple[History, ...]:
    """What helps to forecast the variable `name`: the other variables, then `predictors`."""
    others = [as_predictor(own) for other, own in histories.items() if other != name]
    steps = histories[name].steps
    return (*others, *(own.at(key, clock, labels, steps) for key, own in predictors.items()))
