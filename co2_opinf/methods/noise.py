"""The random error of one forecast, as a sum of independent standard normal factors.

At lead h and cell x it is::

    s(h, x) Σ_f a_f(h) maps_f(x)  +  Σ_p ξ_p patterns_p(h) · pattern_maps(x)

Each factor a_f is its component's autoregression on white noise, plus a few lasting errors. The
scale s follows the cell's season, and is larger where the start had a hole.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from co2_opinf.arrays import Floats, Index, Ints
from co2_opinf.field.steps import as_slice
from co2_opinf.field.weighting import Weighting


def filtered(series: Floats, autoregression: Floats) -> Floats:
    """Run each of the (c, lags) autoregressions along the first axis of (h, ..., c) `series`."""
    # It is slow to import, and a forecast's mean does not need it.
    from scipy.signal import lfilter

    result = np.empty_like(series)
    for index, factors in enumerate(autoregression):
        result[..., index] = lfilter([1], [1, *-factors], series[..., index], axis=0)
    return result


def impulse_response(autoregression: Floats, steps: int) -> Floats:
    """(steps, c) paths of autoregressions that are at rest, and get a kick of 1."""
    impulse = np.zeros((steps, len(autoregression)))
    impulse[0] = 1
    return filtered(impulse, autoregression)


def impulse_variances(autoregression: Floats, steps: int) -> Floats:
    """(steps, c) variances of autoregressions that start at rest, under noise of variance 1."""
    return np.cumsum(impulse_response(autoregression, steps) ** 2, axis=0)


class Draws(NamedTuple):
    """(members, h, f) values of the factors a, and (members, p) of the factors ξ."""

    factors: Floats
    patterns: Floats


@dataclass(frozen=True)
class Noise:
    """A component is one mode or, last, all that the modes miss. That one has many factors.

    Attributes
    ----------
    leads : (h,) ndarray
    autoregression : (c, lags) ndarray
    sizes : (h, c) ndarray
        What multiplies the autoregression on white noise.
    lasting : (q, h, c) ndarray
        What multiplies each of q errors that are drawn once for all leads.
    variances : (h, c) ndarray
        Of both together.
    maps : (f, n) ndarray
    mixing : (f, F) ndarray
        Makes the factors of F white ones that other variables share. F is 0 if there are none.
    phases, seasons, skews : (h, b), (b, n) and (b, n) ndarrays
        ``phases @ seasons`` is the scale, and ``phases @ skews`` the skew of `Marginal`. There are
        no rows of `skews` if the error is Gaussian.
    patterns, pattern_maps : (p, h, j) and (j, n) ndarrays
    holes : (n,) ndarray or None
        For each cell, the row of `hole_variances` that stands for `variances`; -1 for none.
    hole_variances : (a, h, c) ndarray or None
    least_variances, dilution : (a, h, c) and (n,) ndarrays, or None
        A hole's variance is at least their product, which tends to the cell's own in training.
    """

    leads: Ints
    autoregression: Floats
    sizes: Floats
    lasting: Floats
    variances: Floats
    maps: Floats
    mixing: Floats
    phases: Floats
    seasons: Floats
    skews: Floats
    patterns: Floats
    pattern_maps: Floats
    holes: Ints | None = None
    hole_variances: Floats | None = None
    least_variances: Floats | None = None
    dilution: Floats | None = None

    @cached_property
    def _components(self) -> Ints:
        """(f,) the component of each factor."""
        return np.minimum(np.arange(len(self.maps)), len(self.autoregression) - 1)

    def skew(self, steps: Index, columns: Index) -> Floats | None:
        return self.phases[steps] @ self.skews[:, columns] if len(self.skews) else None

    def deviations(self, steps: Index, columns: Index) -> Floats:
        """(steps, cells) standard deviations."""
        variances = self.variances[steps] @ self._by_component(self.maps[:, columns] ** 2)
        variances *= self._scale(steps, columns) ** 2
        for pattern in self.patterns[:, steps]:
            if pattern.any():
                variances += (pattern @ self.pattern_maps[:, columns]) ** 2
        return np.sqrt(variances)

    def deviations_of(self, times: Weighting, places: Weighting) -> Floats:
        """(times, places) standard deviations of weighted sums over its rows and over cells."""
        columns = places.index
        maps, seasons = self.maps[:, columns].astype(float), self.seasons[:, columns]
        patterns = times.sums(self.patterns[:, times.items].swapaxes(0, 1))
        variances = ((patterns @ places.sums(self.pattern_maps[:, columns].T).T) ** 2).sum(axis=1)
        squares, loadings = self._by_component(maps**2) if places.is_single else None, None
        for variance, (rows, weights) in zip(variances, times, strict=True):
            covariances, gain = self._covariances(rows, weights), self._gain(rows, columns)
            gain = gain.mean(axis=0) if np.ndim(gain) else gain
            if squares is not None:
                variance += gain**2 * ((covariances @ seasons * seasons).sum(1) * squares).sum(0)
                continue
            if loadings is None or np.ndim(gain):
                scales, cells = seasons * gain, places.with_items(np.arange(len(places.items)))
                loadings = np.stack([maps[:, own] @ (scales[:, own] * w).T for own, w in cells])
            variance += np.einsum(
                "pfa,fab,pfb->p", loadings, covariances[self._components], loadings
            )
        return np.sqrt(np.maximum(variances, 0))

    def draw(self, members: int, seed: int | list[int]) -> Draws:
        """The same seed and number of members give the same paths, for any number of steps."""
        own, rng = self._components, np.random.default_rng(seed)

        def white(count: int) -> Floats:
            shape = (count, members, self.mixing.shape[1] or len(own))
            values = rng.standard_normal(shape, np.float32)
            return values @ self.mixing.T.astype(np.float32) if self.mixing.size else values

        if self.mixing.size:
            # Variables err in their trends together only as far as they do in the modes of those.
            along = self.patterns[:, -1] @ self.pattern_maps @ self.maps.T
            along *= self._components < len(self.autoregression) - 1
            along /= np.linalg.norm(along, axis=1, keepdims=True) + 1e-300
            patterns = np.einsum("pmf,pf->mp", white(len(along)), along)
        else:
            patterns = rng.standard_normal((len(self.patterns), members)).T
        lasting = white(len(self.lasting))
        fast = filtered(white(self.leads[-1]), self.autoregression[own])[as_slice(self.leads - 1)]
        factors = fast * self.sizes[:, None, own].astype(self.maps.dtype)
        for error, loading in zip(lasting, self.lasting, strict=True):
            factors += loading[:, None, own].astype(factors.dtype) * error
        return Draws(factors.swapaxes(0, 1), patterns)

    def values(self, draws: Draws, members: slice, steps: Index, columns: Index) -> Floats:
        """(members, steps, cells) errors."""
        factors = np.ascontiguousarray(draws.factors[members][:, steps])
        values = np.tensordot(factors, self.maps[:, columns], 1)
        values *= self._scale(steps, columns)
        for error, pattern in zip(draws.patterns[members].T, self.patterns[:, steps], strict=True):
            if pattern.any():
                values += error[:, None, None] * (pattern @ self.pattern_maps[:, columns])
        return values

    def _scale(self, steps: Index, columns: Index) -> Floats:
        seasons = self.seasons[:, columns]
        return self.phases[steps].astype(seasons.dtype) @ seasons * self._gain(steps, columns)

    def _gain(self, steps: Index, columns: Index) -> Floats | np.floating:
        """(steps, cells) what the holes of the start add to the scale; a plain 1 without any."""
        if self.holes is None or self.hole_variances is None:
            return np.float32(1)
        holes, usual = self.holes[columns], self.variances[steps]
        gain = np.ones((len(usual), len(holes)), self.maps.dtype)
        for row in np.unique(holes[holes >= 0]):
            squares = self._by_component(self.maps[:, columns][:, holes == row] ** 2)
            wider = self.hole_variances[row][steps] @ squares
            if self.least_variances is not None and self.dilution is not None:
                least = self.least_variances[row][steps] @ squares
                wider = np.maximum(wider, least * self.dilution[columns][holes == row])
            gain[:, holes == row] = np.sqrt((wider + 1e-300) / (usual @ squares + 1e-300))
        return gain

    def _by_component(self, by_factor: Floats) -> Floats:
        return np.add.reduceat(by_factor, np.arange(len(self.autoregression)), dtype=float)

    def _covariances(self, rows: Ints, weights: Floats) -> Floats:
        """(c, b, b) covariances of each component's weighted sum over `rows`, under each phase."""
        shares = self.phases[rows] * weights[:, None]
        if len(rows) == 1:
            return self.variances[rows[0], :, None, None] * shares * shares.T
        # Backwards through the autoregression, the weights of the steps become those of the noise.
        first, last, lags = self.leads[rows].min(), self.leads[rows].max(), self._lags
        steps = np.zeros((last - first + 1 + lags, shares.shape[1], len(self.autoregression)))
        np.add.at(steps, last - self.leads[rows], shares[:, :, None] * self.sizes[rows, None])
        noise = filtered(steps, self.autoregression)
        loadings = np.concatenate([noise[: len(noise) - lags], shares.T @ self.lasting[:, rows]]).T
        # Before the first step they are the response to a few kicks, which the last of them show.
        kicks = noise[len(noise) - lags :].copy()
        for lag in range(1, lags):
            kicks[lag:] -= self.autoregression[:, lag - 1] * noise[len(noise) - lags : -lag]
        early, late = np.sort(np.indices((lags, lags)), axis=0)
        products = self._impulse_products[late - early, np.maximum(first - 1 - late, 0)]
        earlier = np.einsum("iac,ijc,jbc->cab", kicks, products, kicks)
        return loadings @ loadings.swapaxes(1, 2) + earlier

    @property
    def _lags(self) -> int:
        return self.autoregression.shape[1]

    @cached_property
    def _impulse_products(self) -> Floats:
        """(lags, h + 1, c) sums of ψ(m) ψ(m + lag) over m below each lead; ψ follows an impulse."""
        steps = int(self.leads[-1])
        response = impulse_response(self.autoregression, steps + self._lags)
        products = [response[:steps] * response[lag : lag + steps] for lag in range(self._lags)]
        return np.pad(np.cumsum(products, axis=1), ((0, 0), (1, 0), (0, 0)))
