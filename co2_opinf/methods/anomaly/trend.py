"""Trend and cycle of each cell, shrunk by how far they stand above the record's own noise.

A slope fitted to a short record is mostly weather. Its noise is measured by the slow wiggles that
come next in the series of Legendre polynomials, and a harmonic's by the frequencies beside it.
"""

from dataclasses import dataclass

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import span_of
from co2_opinf.methods.design import Design
from co2_opinf.methods.regression import Regression

_NEVER = np.inf
# Each candidate: the noise multiples that slope and curvature must exceed, for the area mean and
# for the cells' departures from it; then its weight before validation, which favours a slope.
CANDIDATES: tuple[tuple[list[list[float]], float], ...] = (
    ([[_NEVER, _NEVER], [_NEVER, _NEVER]], 0.3),
    ([[1, 1], [_NEVER, _NEVER]], 1.0),
    ([[0, 1], [_NEVER, _NEVER]], 1.0),
    ([[0, 0], [_NEVER, _NEVER]], 0.3),
    ([[0, 1], [10, 5]], 0.1),
    ([[0, 1], [0, 2]], 0.03),
)

_YEARS_FOR_CURVATURE, _MOST_CURVATURE_BOOST = 10, 100
_CLEAR_CURVATURE = 4
_QUIET_SHARE = 0.02
_HIGHEST_DEGREE = 7
_NEIGHBOURS = np.array([-3, -2, -1, 1, 2, 3])


@dataclass(frozen=True)
class Evidence:
    """How much noise there is in each term of the baseline, relative to the term itself.

    Attributes
    ----------
    trend_noise : (2, 2) ndarray
        For slope and curvature; of the area mean, and of the cells' departures from it.
    wave_shares : (1 + w,) ndarray
        The share of the constant and of each wave that is not noise.
    """

    trend_noise: Floats
    wave_shares: Floats

    @classmethod
    def of(cls, design: Design, steps: Ints, series: Floats, weights: Floats) -> "Evidence":
        """From (k, m) series without missing values, which stand for `weights` of the area."""
        cycle, count = design.at(steps)[:, :-2], len(steps)
        degree = int(np.clip(count // 4, 3, _HIGHEST_DEGREE))
        slow = np.polynomial.legendre.legvander(design.position(steps), degree)[:, 1:]

        basis = np.linalg.qr(np.hstack([cycle, slow]))[0]
        amplitudes = basis.T @ series
        left = series - basis @ amplitudes
        slow_amplitudes = np.zeros((degree, series.shape[1]))
        slow_amplitudes[: len(amplitudes) - cycle.shape[1]] = amplitudes[cycle.shape[1] :]
        means = slow_amplitudes @ weights
        energies = np.column_stack([means**2, (slow_amplitudes - means[:, None]) ** 2 @ weights])
        trend_noise = _ratio(energies[2:].mean(axis=0), energies[:2])

        waves = np.linalg.qr(np.hstack([cycle[:, :1], slow[:, :2], cycle[:, 1:]]))[0][:, 3:]
        wave_energies = (waves.T @ series) ** 2 @ weights
        frequencies = design.waves[:, 1] / design.waves[:, 0]
        shares = np.ones(cycle.shape[1])
        for frequency in np.unique(frequencies):
            own = np.flatnonzero(frequencies == frequency)
            beside = frequency + _NEIGHBOURS / span_of(steps)
            angles = 2 * np.pi * beside[:, None] * steps
            power = (np.vstack([np.cos(angles), np.sin(angles)]) @ left) ** 2 @ weights
            noise = own.size * power.sum() / (len(beside) * count)
            shares[1 + own] = np.maximum(0, 1 - _ratio(noise, wave_energies[own].sum()))
        return cls(trend_noise, shares)

    def trend_shares(self, candidate_weights: Floats) -> Floats:
        """(2, 2) shares of the trend to keep, laid out as `trend_noise`: a mean over candidates."""
        hurdles = np.array([hurdle for hurdle, _ in CANDIDATES])
        shares = np.maximum(0, 1 - hurdles * np.maximum(self.trend_noise, 1e-300))
        return np.tensordot(candidate_weights, shares, axes=1)


def prior_weights(years: float, evidence: Evidence) -> Floats:
    """The candidates' weights before validation, for a record of so many years.

    Over a few years a bend is most likely a passing swing, and over decades, if it stands out, a
    real acceleration.
    """
    clarity = max(0, 1 - _CLEAR_CURVATURE * evidence.trend_noise[1, 0])
    boost = max(1, clarity * min((years / _YEARS_FOR_CURVATURE) ** 3, _MOST_CURVATURE_BOOST))
    return np.array(
        [weight * (boost if hurdles[1][0] < _NEVER else 1) for hurdles, weight in CANDIDATES]
    )


def plain_shares(degree: int) -> Floats:
    """The trend shares of ordinary least squares on a polynomial of `degree`."""
    return np.repeat([[degree >= 1], [degree >= 2]], 2, axis=1).astype(float)


def shrunk_coefficients(
    design: Design,
    regression: Regression,
    weights: Floats,
    trend_shares: Floats,
    wave_shares: Floats,
    harmonics: int,
) -> Floats:
    """(design.size, n) coefficients: curvature first, then slope and cycle of what it leaves."""
    cycle = design.cycle_columns(harmonics)
    columns, known = [*cycle, design.slope, design.curvature], np.zeros(regression.moments.shape)
    # A quiet cell, such as one under sea ice, knows its own trend, and is shrunk less.
    noise = regression.unexplained
    pull = np.minimum(noise / max(_QUIET_SHARE * float(noise @ weights), 1e-300), 1)
    for mean_share, local_share in trend_shares[::-1]:
        if mean_share or local_share:
            fitted = regression.solve(columns, known)[columns[-1]]
            mean = fitted @ weights
            shrunk = mean_share * mean + local_share * (fitted - mean)
            known[columns[-1]] = fitted + pull * (shrunk - fitted)
        columns.pop()
    coefficients = regression.solve(cycle, known)
    # Waves overlap in a record with gaps, so each is shrunk only in what it adds to those before.
    root = np.linalg.cholesky(regression.gram[np.ix_(cycle, cycle)]).T
    coefficients[cycle] = (
        np.linalg.solve(root, wave_shares[cycle, None] * root) @ coefficients[cycle]
    )
    return coefficients


def _ratio(noise: Floats, signal: Floats) -> Floats:
    return np.divide(noise, signal, out=np.ones(np.shape(signal)), where=signal > 0)
