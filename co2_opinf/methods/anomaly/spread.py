"""The forecast's uncertainty: independent random factors of the modes and of a few more maps.

Each factor has a fast part, which is the error of its own autoregression, and a part for doubt
about the level and slope of the trend. Validation errors then set its size at each lead. One
more factor lets the slope itself change, at leads that no validation reached.
"""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Annotated

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import as_slice
from co2_opinf.methods.anomaly.blend import at_leads

# The central band that is calibrated, drawn and scored.
BAND = 0.9
# Its half width, in standard deviations.
BAND_DEVIATIONS = NormalDist().inv_cdf(0.5 + BAND / 2)

# Standard deviation of the relative change in a slope. Up to the validated leads, the errors
# show such changes themselves.
_SLOPE_WANDER = 0.4


@dataclass(frozen=True)
class Spread:
    """A component is one mode or, last, all that the modes miss.

    Attributes
    ----------
    autoregression : (r + 1, lags) ndarray
    innovation, variance : (r + 1,) ndarrays
        Variance of each component's one-step surprise, and of the component, in training.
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
        """(leads, r + t + 1) variances of the factors of the modes, the texture and the slope."""
        components = self._calibrated(*self.parts(int(leads[-1])), kind)[leads - 1]
        return np.column_stack([components[:, self._components], self._slope_change(leads) ** 2])

    def draws(self, leads: Ints, kind: int, members: int, seed: int) -> Floats:
        """(members, leads, r + t + 1) factors with those variances, coherent in time."""
        fast, loadings = self.parts(int(leads[-1]))
        total = self._calibrated(fast, loadings, kind)
        gain = total / np.maximum(uncalibrated(fast, loadings), 1e-300)
        # Whatever error builds up with lead, beyond what the first lead showed, is slow.
        gain = np.minimum(gain, gain[0])
        doubted = np.maximum((loadings**2).sum(axis=1), 1e-300)
        loadings *= np.sqrt(np.maximum(total - gain * fast, 0) / doubted)[:, None]

        own, rng = self._components, np.random.default_rng(seed)
        slope = rng.standard_normal(members)
        doubts = rng.standard_normal((2, members, len(own)), np.float32)
        noise = rng.standard_normal((len(fast), members, len(own)), np.float32)
        draws = np.empty((len(leads), members, len(own) + 1), self.texture.dtype)
        noise = _filtered(noise, self.autoregression[own])
        sizes = np.sqrt(gain * self.innovation)[leads - 1][:, None, own]
        np.multiply(noise[as_slice(leads - 1)], sizes.astype(draws.dtype), out=draws[..., :-1])
        for doubt, loading in zip(doubts, loadings[leads - 1].swapaxes(0, 1), strict=True):
            draws[..., :-1] += loading[:, None, own].astype(draws.dtype) * doubt
        draws[..., -1] = np.outer(self._slope_change(leads), slope)
        return draws.swapaxes(0, 1)

    def _slope_change(self, leads: Ints) -> Floats:
        """Beyond the validated leads, the effect of a changed slope, in half records of trend."""
        return _SLOPE_WANDER * 2 * np.maximum(leads - self.leads[-1], 0) / self.span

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
