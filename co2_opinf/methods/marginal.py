"""The distribution of single values: normal or skewed, and cut off at any bounds."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from co2_opinf.arrays import Floats

# The central band that is drawn and scored.
BAND = (0.05, 0.95)

_LEAST_SKEW = 1e-5
_FAR = 1e6
_MARGIN = 0.1
_NODES = np.linspace(-4, 4, 25)


@dataclass(frozen=True)
class Marginal:
    """With Z standard normal, k the `skew` and s² = log(1 + k²), each value is::

        clip(centre + deviation (exp(s Z - s² / 2) - 1) / k, low, high)

    Before the clip it has the mean `centre` and the standard deviation `deviation`, and it is
    normal as k goes to 0. A bound thus has a probability of its own, as no ice and no rain have.

    Attributes
    ----------
    centre, deviation : (..., n) ndarrays
    skew : (..., n) ndarray or None
    bounds : pair of (n,) ndarrays or None
        Either of the two may be None too.

    Examples
    --------
    >>> rain = Marginal(np.zeros(1), np.ones(1), bounds=(np.zeros(1), None))
    >>> rain.quantiles(np.array([0.3, 0.9])).round(2).ravel(), rain.mean.round(3)
    (array([0.  , 1.28]), array([0.399]))
    """

    centre: Floats
    deviation: Floats
    skew: Floats | None = None
    bounds: tuple[Floats | None, Floats | None] = (None, None)

    @cached_property
    def mean(self) -> Floats:
        low, high = self.bounds
        above = self.centre if low is None else low + self._excess(low)
        return clipped(above if high is None else above - self._excess(high), self.bounds)

    def recentred(self) -> "Marginal":
        """With the centre moved, by one Newton step, to undo what the clip adds to the mean.

        A mean within a tenth of a deviation of a bound is not moved closer: it would be certain.
        """
        low, high = self.bounds
        if low is None and high is None:
            return self
        wanted, inside, margin = self.centre, np.ones(self.centre.shape), _MARGIN * self.deviation
        if low is not None:
            wanted = np.maximum(wanted, np.minimum(self.mean, low + margin))
            inside = inside - ndtr(self._scores(low)[1])
        if high is not None:
            wanted = np.minimum(wanted, np.maximum(self.mean, high - margin))
            inside = inside - ndtr(-self._scores(high)[1])
        return replace(
            self, centre=self.centre - (self.mean - wanted) / np.maximum(inside, _MARGIN)
        )

    def rescaled(self, scale: Any, shift: Any) -> "Marginal":
        """That of ``scale * value + shift``, for a `scale` that is not negative."""
        if np.all(scale == 1) and not np.any(shift):
            return self
        low, high = (None if bound is None else scale * bound + shift for bound in self.bounds)
        return Marginal(scale * self.centre + shift, scale * self.deviation, self.skew, (low, high))

    def at_scores(self, scores: Any) -> Floats:
        """The values for Z = `scores`."""
        if self.skew is not None:
            k, s = self._shape
            scores = np.expm1(s * scores - s**2 / 2) / k
        return clipped(self.centre + self.deviation * scores, self.bounds)

    def quantiles(self, levels: Floats) -> Floats:
        """(levels, ..., n) values."""
        return self.at_scores(ndtri(levels).reshape(-1, *[1] * self.centre.ndim))

    def band(self) -> Floats:
        return self.quantiles(np.array(BAND))

    def below(self, values: Floats) -> Floats:
        """The probability of being below `values`."""
        low, high = self.bounds
        chance = ndtr(self._scores(values)[1])
        if low is not None:
            chance *= values > low
        return chance if high is None else np.maximum(chance, values > high)

    def crps(self, truth: Floats) -> Floats:
        """The continuous ranked probability score, E|X - truth| - E|X - X'| / 2."""
        inside, high = clipped(truth, self.bounds), self.bounds[1]
        excess = self._excess(inside) - (0 if high is None else self._excess(high))
        distance = 2 * excess - (self.mean - inside) + np.abs(truth - inside)
        return distance - self._half_spread()

    @cached_property
    def _shape(self) -> tuple[Floats, Floats]:
        assert self.skew is not None
        k = np.where(np.abs(self.skew) < _LEAST_SKEW, _LEAST_SKEW, self.skew)
        return k, np.sign(k) * np.sqrt(np.log1p(k**2))

    def _scores(self, values: Floats) -> tuple[Floats, Floats]:
        """How many deviations `values` lie from the centre, and the Z that gives them."""
        with np.errstate(divide="ignore", over="ignore"):
            away = (values - self.centre).astype(float) / np.maximum(self.deviation, 1e-300)
            away = away.clip(-_FAR, _FAR)
            if self.skew is None:
                return away, away
            k, s = self._shape
            return away, (np.log1p(np.maximum(k * away, -1)) + s**2 / 2) / s

    def _excess(self, values: Floats) -> Floats:
        """E max(X - values, 0) before the clip."""
        z = self._scores(values)[1]
        if self.skew is None:
            tail = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
        else:
            k, s = self._shape
            tail = (ndtr(s - z) - ndtr(-z)) / k
        return self.deviation * tail + (self.centre - values) * ndtr(-z)

    def _half_spread(self) -> Floats:
        """E|X - X'| / 2: the integral of F (1 - F), which is also E[X (2 Φ(Z) - 1)]."""
        if self.skew is None:
            low, high = (
                np.array(end) if bound is None else self._scores(bound)[1]
                for bound, end in zip(self.bounds, (-_FAR, _FAR), strict=True)
            )
            return self.deviation * (_spread_below(high) - _spread_below(low))
        weights = np.exp(-(_NODES**2) / 2) * (2 * ndtr(_NODES) - 1)
        weights /= np.sqrt(np.pi) * (weights @ _NODES)
        return np.asarray(sum(w * self.at_scores(z) for w, z in zip(weights, _NODES, strict=True)))


@dataclass(frozen=True)
class Ensemble:
    """The distribution of (members, ...) `values` that ascend, for what has no closed form."""

    values: Floats

    def rescaled(self, scale: Any, shift: Any) -> "Ensemble":
        return Ensemble(scale * self.values + shift)

    def quantiles(self, levels: Floats) -> Floats:
        ranks = levels * (len(self.values) - 1)
        below, above = (self.values[own(ranks).astype(int)] for own in (np.floor, np.ceil))
        return below + (ranks % 1).reshape(-1, *[1] * (below.ndim - 1)) * (above - below)

    def band(self) -> Floats:
        """Such that one more member would fall in it as often as it should."""
        count = len(self.values)
        return self.quantiles(np.clip((np.array(BAND) * (count + 1) - 1) / max(count - 1, 1), 0, 1))

    def below(self, values: Floats) -> Floats:
        return np.mean(self.values < values, axis=0) + 0 * self.values[0]

    def crps(self, truth: Floats) -> Floats:
        ranks = (2 * np.arange(len(self.values)) + 1) / len(self.values) - 1
        half_spread = np.tensordot(ranks, self.values, 1) / len(ranks)
        return np.abs(self.values - truth).mean(axis=0) - half_spread


def _spread_below(z: Floats) -> Floats:
    """The integral of Φ (1 - Φ) up to `z`."""
    below, density = ndtr(z), np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return (
        z * below * (1 - below) + density * (1 - 2 * below) + ndtr(np.sqrt(2) * z) / np.sqrt(np.pi)
    )


def clipped(values: Floats, bounds: tuple[Floats | None, Floats | None]) -> Floats:
    return values if all(bound is None for bound in bounds) else np.clip(values, *bounds)
