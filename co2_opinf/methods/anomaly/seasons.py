"""How each cell's error changes with the season: its relative size, and its skew.

An estimate e with the sampling variance N keeps the share S / (S + N) of its departure from a
coarser one, where S is by how much such departures exceed what sampling alone would give.
"""

import numpy as np

from co2_opinf.arrays import Floats
from co2_opinf.opinf_parts.subspace import accumulate
from co2_opinf.passes import Tally

# A skewness below this, in the mean over the area, is not worth leaving the normal for.
_NOTABLE_SKEW, _MOST_SKEW = 0.15, 4.0
# Departures count only beyond this many times their sampling variance.
_HURDLE = 1.5
_SMOOTH = 0.25


def tally_moments(errors: Floats, phases: Floats, tally: Tally) -> None:
    """Sum the powers 0 to 3 of (k, n) `errors`, which it overwrites, by (k, b) `phases`."""
    moments = tally.total("moments", (4, phases.shape[1], errors.shape[1]), errors.dtype)
    missing = np.isnan(errors)
    if missing.any():
        accumulate(moments[0], phases, (~missing).astype(errors.dtype))
        errors[missing] = 0
    else:
        moments[0] += phases.sum(axis=0).astype(errors.dtype)[:, None]
    accumulate(moments[1], phases, errors)
    powers = errors * errors
    accumulate(moments[2], phases, powers)
    accumulate(moments[3], phases, np.multiply(powers, errors, out=powers))


def seasons_and_skews(
    moments: Floats, weights: Floats, independent: float, unseen: float
) -> tuple[Floats, Floats]:
    """The (b, n) `seasons` and `skews` of `Spread`, from the (4, b, n) sums of `tally_moments`.

    Parameters
    ----------
    independent : float
        The share of the values at one phase that count as independent.
    unseen : float
        The variance to add at a phase at which other cells have values, but this one has none.
    """
    counts, sums, squares, cubes = moments.astype(float)
    seen = counts.sum(axis=0) + 1e-9
    mean = sums.sum(axis=0) / seen
    cubes = cubes - mean * (3 * squares - mean * (3 * sums - mean * counts))
    squares = np.maximum(squares - mean * (2 * sums - mean * counts), 0)
    variance = squares.sum(axis=0) / seen + 1e-200
    nearby = np.maximum(_smoothed(counts), 1e-9)
    trials = independent * nearby**2 / np.maximum(_smoothed(counts, power=2), 1e-9)

    ratios = 1 + _shrunk(_smoothed(squares) / nearby / variance - 1, 2 / trials, counts, weights)
    never = (counts < 0.5) & (counts.max(axis=1, keepdims=True) >= 1)
    ratios = np.where(never, 1 + np.minimum(unseen / variance, 1e12), ratios)

    sizes = np.sqrt(squares / np.maximum(counts, 1e-9) + 1e-12 * variance)
    by_phase = (cubes / sizes / sizes / sizes).clip(-_MOST_SKEW * counts, _MOST_SKEW * counts)
    by_cell, noise = by_phase.sum(axis=0) / seen, 6 / (independent * seen)
    area, typical = by_cell @ weights, np.median(noise)
    skews = _shrunk(_smoothed(by_phase) / nearby - by_cell, 6 / trials, counts, weights)
    skews += _shrunk((by_cell - area)[:, None], noise[:, None], weights[:, None], np.ones(1))[:, 0]
    skews += area * max(0, 1 - 2 * _HURDLE * typical / (area**2 + 1e-300))
    if np.abs(skews).mean(axis=0) @ weights < _NOTABLE_SKEW:
        skews = skews[:0]
    # The skewness of `Marginal` is k³ + 3 k.
    return np.sqrt(ratios), 2 * np.sinh(np.arcsinh(skews / 2) / 3)


def _smoothed(by_phase: Floats, power: int = 1) -> Floats:
    """Each phase with a share of its two neighbours, if the phases are close."""
    if len(by_phase) < 8:
        return by_phase
    neighbours = np.roll(by_phase, 1, axis=0) + np.roll(by_phase, -1, axis=0)
    return (1 - 2 * _SMOOTH) ** power * by_phase + _SMOOTH**power * neighbours


def _shrunk(departures: Floats, noise: Floats, counts: Floats, weights: Floats) -> Floats:
    """(b, n) `departures` of so many `counts` of values, with the sampling variances `noise`."""
    shares = counts / np.maximum(counts.sum(axis=0), 1e-9)
    excess = ((departures**2 - _HURDLE * np.minimum(noise, 1e3)) * shares).sum(axis=0)
    # A cell's own evidence is thin, so the area's has an equal say; and without that, it has none.
    area = excess @ weights
    signal = np.maximum((excess + area) / 2, 0) * (area > 0)
    return departures * signal / (signal + noise)
