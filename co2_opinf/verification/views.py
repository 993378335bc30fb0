"""What a restarted forecast is judged on: the whole field, each cell, or a region's mean."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np

from co2_opinf.arrays import ALL, Floats, Ints
from co2_opinf.field.frame import Frame
from co2_opinf.forecasting.regions import Region
from co2_opinf.methods.distribution import Distribution
from co2_opinf.methods.marginal import Ensemble, Marginal

# CRPS and coverage of a field are from a sample of its cells, if it has more than these.
SAMPLED_CELLS = 2048


class View(ABC):
    """Takes a field's (k, n) values to (k, p) values at some points."""

    @abstractmethod
    def on(self, frame: Frame) -> "View":
        """The same points in the frame of another fit."""

    @abstractmethod
    def seen(self, truth: Floats, forecast: Distribution) -> tuple[Floats, Floats]:
        """(k, p) mean of the `forecast`, and its error; NaN where there is no `truth`."""

    @abstractmethod
    def marginals(self, forecast: Distribution) -> list[Marginal | Ensemble]:
        """Its distributions, for all points side by side."""

    @property
    @abstractmethod
    def reference(self) -> Floats:
        """(p,) what the values are departures from."""


@dataclass(frozen=True, eq=False)
class Cells(View):
    """The grid's `cells`. With `weights`, they are a sample that stands for the whole field."""

    frame: Frame
    cells: Ints
    weights: Floats | None = None

    @classmethod
    def sampling(cls, frame: Frame) -> "Cells":
        columns, weights = frame.sample(SAMPLED_CELLS, np.arange(frame.cells.size))
        return cls(frame, frame.cells[columns], weights)

    def on(self, frame: Frame) -> "Cells":
        return Cells(frame, self.cells, self.weights)

    def seen(self, truth: Floats, forecast: Distribution) -> tuple[Floats, Floats]:
        columns = self.frame.columns[self.cells]
        mean = forecast.mean(ALL, columns)
        return mean, np.where(columns >= 0, mean - truth[:, columns], np.nan)

    def marginals(self, forecast: Distribution) -> list[Marginal | Ensemble]:
        return [forecast.marginal(ALL, self.frame.columns[self.cells])]

    @property
    def reference(self) -> Floats:
        return self.frame.reference[self.frame.columns[self.cells]]


@dataclass(frozen=True, eq=False)
class RegionMean(View):
    """The mean over what the user `asked` for. Its error is that over the cells that were seen."""

    frame: Frame
    asked: Any
    region: Region

    @classmethod
    def of(cls, frame: Frame, asked: Any) -> "RegionMean":
        return cls(frame, asked, Region.of(frame, asked))

    def on(self, frame: Frame) -> "RegionMean":
        return self if frame is self.frame else self.of(frame, self.asked)

    def seen(self, truth: Floats, forecast: Distribution) -> tuple[Floats, Floats]:
        means, errors = np.full((2, len(truth), len(self._points)), np.nan)
        for point, (columns, weights) in enumerate(self._points):
            values, present = forecast.mean(ALL, columns), ~np.isnan(truth[:, columns])
            area = present @ weights * bool(self.region.columns[point].size)
            means[:, point] = values @ weights
            misses = np.where(present, values - truth[:, columns], 0) @ weights
            errors[:, point] = misses / np.where(area > 0, area, np.nan)
        return means, errors

    def marginals(self, forecast: Distribution) -> list[Marginal | Ensemble]:
        steps = list(np.arange(len(forecast))[:, None])
        return [forecast.marginal_of(steps, columns, weights) for columns, weights in self._points]

    @property
    def reference(self) -> Floats:
        return np.array(
            [self.frame.reference[columns] @ weights for columns, weights in self._points]
        )

    @property
    def _points(self) -> list[tuple[Ints, Floats]]:
        pairs = zip(self.region.columns, self.region.weights, strict=True)
        return [pair if pair[0].size else (np.zeros(1, int), np.ones(1)) for pair in pairs]
