"""The interface of every method.

A forecast is a few numbers per step times a few maps. Methods work out the numbers, which is
cheap; maps are multiplied out only for the cells and steps that someone asks for. All values are
departures from the frame's reference.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from co2_opinf.arrays import ALL, Floats, Index, Ints, tiles
from co2_opinf.errors import SettingError
from co2_opinf.field.frame import Frame
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.history import Drivers, History
from co2_opinf.methods.noise import Noise


class _NoROMError(SettingError, AttributeError):
    """Also an AttributeError, so that ``hasattr(model, "rom")`` answers."""


@dataclass(frozen=True)
class Start:
    """The end of a record, which a forecast starts from.

    Attributes
    ----------
    history : History
        Latent states. Its last step is the origin: the last that has any data.
    snapshots : (j, n) ndarray
        Those at the forecaster's `offsets` before the origin; NaN where there is none.
    end : int
        The record's last step, which the forecast follows. It may be empty.
    """

    history: History
    snapshots: Floats
    end: int

    @property
    def origin(self) -> int:
        return int(self.history.steps[-1])


class Forecaster(ABC):
    """A fitted method.

    Attributes
    ----------
    has_spread : bool
        Whether it has `noise` and `climate_noise`.
    takes_predictors : bool
        Whether it uses predictors, and the other variables of its model.
    is_linear : bool
        Whether `decode` is linear in the coefficients.
    """

    has_spread = False
    takes_predictors = False
    is_linear = True

    @property
    @abstractmethod
    def maps(self) -> Floats:
        """(j, n) maps that are fixed by the fit."""

    @property
    def pod(self) -> tuple[Floats, Floats]:
        """The (r, n) POD modes, and each one's (r,) share of the variance; r may be 0."""
        return self.maps[:0], np.empty(0)

    @property
    def fitted_baseline(self) -> Baseline | None:
        """The cycle and trend that it forecasts departures from; its maps are the first `maps`."""
        return None

    @property
    def offsets(self) -> Ints:
        """How many steps before the origin each snapshot lies that a forecast draws on."""
        return np.empty(0, int)

    @property
    def recalled(self) -> Ints:
        """The same for latent states; they begin with 0, and include `offsets`."""
        return np.union1d(0, self.offsets)

    @property
    def completes_starts(self) -> bool:
        """Whether it adds what it knows to a start that has holes, or a short history."""
        return True

    @abstractmethod
    def coefficients(
        self, history: History, origins: Ints, leads: Ints, drivers: Drivers
    ) -> Floats:
        """(origins, leads, j + s) factors of `maps` and `start_maps`, for forecasts from `origins`.

        Only history up to each origin is used. `leads` ascend. Once a forecast has diverged, its
        factors are NaN.
        """

    def encode(self, steps: Ints, snapshots: Floats) -> Floats:
        """(k, r) latent states of (k, n) snapshots, which may have gaps."""
        return np.empty((len(steps), 0))

    def mended(self, start: Start, drivers: Drivers) -> Start:
        """`start` with its holes filled, or itself if that would change no coefficient."""
        return start

    def start_maps(self, start: Start) -> Floats:
        """(s, n) maps made of the start's snapshots."""
        return start.snapshots

    def noise(self, start: Start, leads: Ints, drivers: Drivers, factors: Floats) -> Noise:
        """The random error of the forecast with these (leads, j + s) `factors`."""
        raise NotImplementedError

    def climate_noise(self, steps: Ints) -> Noise:
        """How the training data scattered about its cycle, in the season of `steps`."""
        raise NotImplementedError

    def projection(self, steps: Ints, latent: Floats) -> Floats | None:
        """(k, j) factors that show latent states as fields; None for a method without modes."""
        return None

    def latent_forecast(self, history: History, steps: Ints, drivers: Drivers) -> Floats:
        """(k, r) latent states at `steps`, forecast from the end of `history`."""
        origin = history.steps[-1:]
        factors = self.coefficients(history, origin, steps - origin, drivers)[0]
        return factors[:, factors.shape[1] - history.values.shape[1] :]

    def decode(self, coefficients: Floats, start_maps: Floats, columns: Index = ALL) -> Floats:
        """(k, cells) forecast at `columns`."""
        factors, fixed = coefficients.astype(self.maps.dtype), len(self.maps)
        if not fixed:
            return _combined(factors, start_maps[:, columns])
        values = _combined(factors[:, :fixed], self.maps[:, columns])
        if factors.shape[-1] > fixed:
            own = start_maps[:, columns]
            for tile in tiles(values):
                values[:, tile] += _combined(factors[:, fixed:], own[:, tile])
        return values

    def area_mean(
        self, coefficients: Floats, start_maps: Floats, columns: Ints, weights: Floats
    ) -> Floats:
        """(...) weighted sum of the forecast over `columns`."""
        shares = np.zeros(self.maps.shape[1])
        shares[columns] = weights
        return coefficients @ np.concatenate([self.maps @ shares, start_maps @ shares])

    def rom(self, frame: Frame) -> Any:
        """The `opinf.ROM` that makes this method's forecast."""
        raise _NoROMError("Only the method 'paper' is a single opinf.ROM.")

    def operators(self, frame: Frame) -> dict[str, Any]:
        """The opinf models of the latent states, by name."""
        return {}

    def correlation_times(self) -> Floats:
        """(r,) steps in which each mode's autocorrelation falls to 1/e, if that is known."""
        return np.empty(0)

    def eigenvalues(self) -> dict[str, Any]:
        """By name, what one step of the linear dynamics multiplies each of its eigenmodes by."""
        return {}


def _combined(factors: Floats, maps: Floats) -> Floats:
    # With a single map, numpy's matrix product is several times slower than broadcasting.
    return factors * maps[0] if len(maps) == 1 else factors @ maps


@dataclass(frozen=True)
class Fit:
    """What fitting a method to one variable gives.

    Attributes
    ----------
    settings : dict
        Every choice that was made. Given to the fit, they make the same model.
    observed : History, optional
        The training data's latent states, for a method with modes.
    simulated : History, optional
        The model's own run through the training steps, if its forecast continues that.
    """

    forecaster: Forecaster
    settings: dict[str, Any]
    observed: History | None = None
    simulated: History | None = None


@dataclass(frozen=True)
class Reduction:
    """A variable that is reduced to latent states, and whose dynamics wait for its predictors."""

    observed: History
    finish: Callable[[tuple[History, ...]], Fit]
