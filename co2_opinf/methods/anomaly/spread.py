"""The forecast's uncertainty: independent random factors of the modes and of a few more maps.

Each factor has a fast part, which is the error of its own autoregression, and a part for doubt
about the level and slope of the trend. Validation errors then set its size at each lead.
"""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.methods.anomaly.blend import at_leads

# The central band that is calibrated, drawn and scored.
BAND = 0.9


@dataclass(frozen=True)
class Spread:
    """A component is one mode or, last, all that the modes miss.

    Attributes
    ----------
    autoregression : (r + 1, lags) ndarray
    variance : (r + 1,) ndarray
        Of each component in training.
    doubt : (r + 1,) ndarray
        Variance of each component's training mean, as an estimate of its true mean.
    span : int
        Steps of training.
    leads, calibration : (l,) and (2, l, r + 1) ndarrays
        Factors on the variances at the validated leads, without and with a history.
    texture : (t, n) ndarray
        Examples of what the modes miss; their squares sum to each cell's part in it.
    """

    autoregression: Annotated[Floats, "component", "lag"]
    innovation: Annotated[Floats, "component"]
    variance: Annotated[Floats, "component"]
    doubt: Annotated[Floats, "component"]
    span: int
    leads: Annotated[Ints, "validated_lead"]
    calibration: Annotated[Floats, "start_kind", "validated_lead", "component"]
    texture: Annotated[Floats, "example", "cell"]

    def parts(self, last_lead: int) -> tuple[Floats, Floats]:
        """For leads from 1: (h, c) fast variances, and (h, 2, c) loadings of the two doubts."""
        impulse = np.zeros((last_lead, len(self.innovation)))
        impulse[0] = np.sqrt(self.innovation)
        fast = np.cumsum(_filtered(impulse, self.autoregression) ** 2, axis=0)
        # A wrong trend matters only as the observed start is forgotten.
        forgotten = np.minimum(fast / np.maximum(self.variance, 1e-300), 1)
        position = 1 + 2 * np.arange(1, last_lead + 1) / self.span
        leverage = np.column_stack([np.ones(last_lead), np.sqrt(3) * position])
        return fast, leverage[:, :, None] * (forgotten * np.sqrt(self.doubt))[:, None]

    def variances(self, leads: Ints, kind: int) -> Floats:
        """(leads, r + t) variances of the factors of the modes and the texture."""
        return self._calibrated(*self.parts(int(leads[-1])), kind)[leads - 1][:, self._components]

    def draws(self, leads: Ints, kind: int, members: int, seed: int) -> Floats:
        """(members, leads, r + t) factors with those variances, coherent in time."""
        fast, loadings = self.parts(int(leads[-1]))
        gain = self._calibrated(fast, loadings, kind) / np.maximum(
            uncalibrated(fast, loadings), 1e-300
        )
        own, rng = self._components, np.random.default_rng(seed)
        doubts = rng.standard_normal((2, members, len(own)), np.float32)
        noise = rng.standard_normal((len(fast), members, len(own)), np.float32)
        # Unit sizes keep float32 clear of underflow, whatever the field's units.
        sizes = np.sqrt(np.maximum(self.innovation, 1e-300))
        draws = _filtered(noise, self.autoregression[own])
        for doubt, loading in zip(doubts, loadings.swapaxes(0, 1), strict=True):
            draws += (loading / sizes)[:, None, own].astype(np.float32) * doubt
        draws *= (np.sqrt(gain * self.innovation))[:, None, own].astype(np.float32)
        return (draws if len(leads) == len(draws) else draws[leads - 1]).swapaxes(0, 1)

    @property
    def _components(self) -> Ints:
        modes = len(self.innovation) - 1
        return np.minimum(np.arange(modes + len(self.texture)), modes)

    def _calibrated(self, fast: Floats, loadings: Floats, kind: int) -> Floats:
        factors = at_leads(self.calibration[kind], self.leads, np.arange(1, len(fast) + 1))
        return np.maximum.accumulate(factors * uncalibrated(fast, loadings))


def uncalibrated(fast: Floats, loadings: Floats) -> Floats:
    """(h, c) variances of the `Spread.parts` together."""
    return fast + (loadings**2).sum(axis=1)


def _filtered(noise: Floats, autoregression: Floats) -> Floats:
    """Run each of the (c, lags) autoregressions on (h, ..., c) noise, in place."""
    by_lag = autoregression.T.astype(noise.dtype)
    for step in range(1, len(noise)):
        for lag, factors in enumerate(by_lag[:step], start=1):
            noise[step] += factors * noise[step - lag]
    return noise
