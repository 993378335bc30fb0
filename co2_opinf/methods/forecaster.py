"""The interface of every method.

A forecast is a few numbers per step times a few maps. Methods work out the numbers, which is
cheap; maps are multiplied out only for the cells and steps that someone asks for. All values are
departures from the frame's reference.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import SettingError
from co2_opinf.field.frame import Frame

Columns = slice | Ints
ALL = slice(None)


class _NoROMError(SettingError, AttributeError):
    """Also an AttributeError, so that ``hasattr(model, "rom")`` answers."""


@dataclass(frozen=True)
class History:
    """Latent states at ascending steps."""

    steps: Annotated[Ints, "past_step"]
    latent: Annotated[Floats, "past_step", "mode"]

    def followed_by(self, later: "History") -> "History":
        """`later`, after whatever of this history comes before it."""
        earlier = self.steps < later.steps[0]
        return History(
            np.concatenate([self.steps[earlier], later.steps]),
            np.concatenate([self.latent[earlier], later.latent]),
        )

    def last(self, span: int) -> "History":
        recent = self.steps > self.steps[-1] - span
        return History(self.steps[recent], self.latent[recent])


class Forecaster(ABC):
    """A fitted method. Subclasses are dataclasses, whose fields are what the model file holds."""

    @property
    @abstractmethod
    def maps(self) -> Floats:
        """(j, n) maps that are fixed by the fit."""

    @property
    def pod(self) -> tuple[Floats, Floats]:
        """The (r, n) POD modes, and each one's (r,) share of the variance; r may be 0."""
        return self.maps[:0], np.empty(0)

    @property
    def lags(self) -> int:
        """How many of the last snapshots before a forecast become maps of it."""
        return 0

    @property
    def memory(self) -> int:
        """How many steps of latent history a forecast draws on."""
        return max(self.lags, 1)

    @abstractmethod
    def coefficients(self, history: History, origins: Ints, leads: Ints) -> Floats:
        """(origins, leads, j + lags) factors of the maps, for forecasts from the steps `origins`.

        Only history up to each origin is used. `leads` ascend. Once a forecast has diverged, its
        factors are NaN.
        """

    def encode(self, steps: Ints, snapshots: Floats, weights: Floats) -> Floats:
        """(k, r) latent states of (k, n) snapshots, which may have gaps."""
        return np.empty((len(steps), 0))

    def start_maps(self, steps: Ints, snapshots: Floats, weights: Floats) -> Floats:
        """(lags, n) maps made of the last snapshots, newest first; an absent one is all NaN."""
        return snapshots

    def projection(self, steps: Ints, latent: Floats) -> Floats | None:
        """(k, j) factors that show latent states as fields; None for a method without modes."""
        return None

    def latent_forecast(self, history: History, steps: Ints) -> Floats:
        """(k, r) latent states at `steps`, forecast from the end of `history`."""
        factors = self.coefficients(history, history.steps[-1:], steps - history.steps[-1])[0]
        return factors[:, factors.shape[1] - history.latent.shape[1] :]

    def decode(self, coefficients: Floats, start_maps: Floats, columns: Columns = ALL) -> Floats:
        """(..., cells) forecast at `columns`."""
        maps = self.maps[:, columns]
        if coefficients.shape[-1] > len(maps):
            maps = np.concatenate([maps, start_maps[:, columns]])
        return coefficients.astype(maps.dtype) @ maps

    def rom(self, frame: Frame) -> Any:
        """The `opinf.ROM` that makes this method's forecast."""
        raise _NoROMError("Only the method 'paper' is a single opinf.ROM.")


@dataclass(frozen=True)
class Fit:
    """What fitting a method gives.

    Attributes
    ----------
    settings : dict
        Every choice that was made, for people to read.
    observed : History, optional
        The training data's latent states, for a method with modes.
    simulated : History, optional
        The model's own run through the training steps, if its forecast continues that.
    """

    forecaster: Forecaster
    settings: dict[str, Any]
    observed: History | None = None
    simulated: History | None = None
