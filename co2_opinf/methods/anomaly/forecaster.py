"""The fitted `anomaly` method."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.methods.anomaly.blend import Blend
from co2_opinf.methods.anomaly.dynamics import Dynamics, Level
from co2_opinf.methods.anomaly.spread import Spread
from co2_opinf.methods.baseline import Baseline, zero_missing
from co2_opinf.methods.forecaster import Forecaster, History


@dataclass(frozen=True)
class Modes:
    """Area-weighted POD modes of the anomalies, each with an area-mean square of one.

    Attributes
    ----------
    noise_shares : (r,) ndarray
        What the modes miss, relative to each one's variance; it tempers a fit across gaps.
    """

    maps: Annotated[Floats, "mode", "cell"]
    noise_shares: Annotated[Floats, "mode"]

    def encode(self, anomalies: Floats, weights: Floats) -> Floats:
        """(k, r) coordinates. A snapshot with gaps gets those that best fit the cells it has."""
        weighted = self.maps * weights.astype(self.maps.dtype)
        latent = (anomalies @ weighted.T).astype(float)
        for row in np.flatnonzero(np.isnan(latent[:, 0])):
            missing = np.flatnonzero(np.isnan(anomalies[row]))
            unseen = weighted.take(missing, axis=1) @ self.maps.take(missing, axis=1).T
            tempering = np.diag(1e-6 + self.noise_shares * np.diag(unseen))
            seen = weighted @ zero_missing(anomalies[row].copy())
            latent[row] = np.linalg.solve(np.eye(len(unseen)) - unseen + tempering, seen)
        return latent


@dataclass(frozen=True)
class Anomaly(Forecaster):
    """Baseline, plus a blend of latent models, plus a fading share of what the modes miss."""

    baseline: Baseline
    basis: Modes
    energy: Annotated[Floats, "mode"]
    level: Level
    dynamics: Dynamics
    blend: Blend
    spread: Spread

    @property
    def pod(self) -> tuple[Floats, Floats]:
        return self.basis.maps, self.energy

    @cached_property
    def maps(self) -> Floats:
        return np.concatenate([self.baseline.maps, self.basis.maps])

    @cached_property
    def noise_maps(self) -> Floats:
        """The maps whose random factors `spread` describes."""
        return np.concatenate(
            [self.basis.maps, self.spread.texture, self.baseline.final_slope[None]]
        )

    @property
    def lags(self) -> int:
        return self.dynamics.own_lags.shape[1]

    @property
    def memory(self) -> int:
        return max(self.lags, self.level.window)

    @property
    def decay_times(self) -> Floats:
        """(r,) steps in which each mode's lag-1 autocorrelation would take it down to 1/e."""
        return -1 / np.log(np.maximum(np.abs(self.dynamics.own_decay), 1e-300))

    def encode(self, steps: Ints, snapshots: Floats, weights: Floats) -> Floats:
        return self.basis.encode(self.baseline.anomalies(steps, snapshots), weights)

    def start_maps(self, steps: Ints, snapshots: Floats, weights: Floats) -> Floats:
        anomalies = self.baseline.anomalies(steps, snapshots)
        missing = np.isnan(anomalies)
        if missing.any():
            fitted = self.basis.encode(anomalies, weights).astype(anomalies.dtype) @ self.basis.maps
            np.copyto(anomalies, fitted, where=missing)
        return anomalies

    def projection(self, steps: Ints, latent: Floats) -> Floats:
        return np.concatenate([self.baseline.terms(steps), latent], axis=-1)

    def coefficients(self, history: History, origins: Ints, leads: Ints) -> Floats:
        situation = self.level.situation(history, origins, self.lags)
        latent, leftover = self.blend.forecast(self.dynamics, situation, leads)
        return np.concatenate(
            [self.projection(origins[:, None] + leads, latent), leftover], axis=-1
        )

    def latent_forecast(self, history: History, steps: Ints) -> Floats:
        situation = self.level.situation(history, history.steps[-1:], self.lags)
        latent, leftover = self.blend.forecast(self.dynamics, situation, steps - history.steps[-1])
        return (latent + leftover @ situation.lagged)[0]

    def start_kinds(self, history: History, origins: Ints) -> Ints:
        """Which of the spread's two tables applies at each origin."""
        return self.level.situation(history, origins, self.lags).has_memory.astype(int)
