"""How each cell's error changes with the season: its relative size, and its skew."""

import numpy as np

from co2_opinf.arrays import Floats
from co2_opinf.opinf_parts.subspace import accumulate
from co2_opinf.passes import Tally

# A skew below this, in the mean over the area, is not worth leaving the normal distribution for.
_NOTABLE_SKEW = 0.15
_MOST_SKEW = 4.0


def tally_moments(errors: Floats, phases: Floats, tally: Tally) -> None:
    """Sum the powers 0, 2 and 3 of (k, n) `errors`, which it overwrites, by (k, b) `phases`."""
    shape, missing = (phases.shape[1], errors.shape[1]), np.isnan(errors)
    counts, squares, cubes = (tally.total(f"power {p}", shape, errors.dtype) for p in (0, 2, 3))
    if missing.any():
        accumulate(counts, phases, (~missing).astype(errors.dtype))
        errors[missing] = 0
    else:
        counts += phases.sum(axis=0).astype(errors.dtype)[:, None]
    powers = errors * errors
    accumulate(squares, phases, powers)
    accumulate(cubes, phases, np.multiply(powers, errors, out=powers))


def seasons_and_skews(
    sums: Tally, weights: Floats, independent: float, unseen: Floats
) -> tuple[Floats, Floats]:
    """The (b, n) `seasons` and `skews` of `Spread`, from the sums of `tally_moments`.

    Each is shrunk by the noise of its estimate: a season's variance towards the cell's own mean,
    and its skew towards that of the cell, and the cell's towards that of the area.

    Parameters
    ----------
    independent : float
        The share of the values at one phase that count as independent.
    unseen : (n,) ndarray
        The variance to add at a phase at which other cells have values, but this one has none.
    """
    counts, squares, cubes = (sums[f"power {p}"].astype(float) for p in (0, 2, 3))
    never = (counts < 0.5) & (counts.max(axis=1, keepdims=True) >= 1)
    mean = squares.sum(axis=0) / np.maximum(counts.sum(axis=0), 1e-9) + 1e-300
    raw = squares / mean / np.maximum(counts, 1e-9) + 1e-12
    trials = _smoothed(counts) * independent * SMOOTHING_GAIN + 1e-9
    ratios = _smoothed(squares / mean) / np.maximum(_smoothed(counts), 1e-9)
    ratios = 1 + _kept((ratios - 1), KURTOSIS / trials, counts, weights) * (ratios - 1)
    ratios = np.where(never, 1 + unseen / mean, ratios)

    seen = counts.sum(axis=0) + 1e-9
    skews = np.clip(
        cubes / (raw * mean + 1e-200) ** 1.5 / np.maximum(counts, 1e-9), -_MOST_SKEW, _MOST_SKEW
    )
    by_cell = (skews * counts).sum(axis=0) / seen
    area = by_cell @ weights
    noise = 6 / (seen * independent) @ weights
    local = (by_cell - area) ** 2 @ weights
    area *= max(0, 1 - NOISES * noise * AREA / (area**2 + 1e-300))
    shrunk = area + max(0, 1 - NOISES * noise / (local + 1e-300)) * (by_cell - area)
    seasonal = _smoothed(skews * counts) / np.maximum(_smoothed(counts), 1e-9) - by_cell
    skews = shrunk + _kept(seasonal, NOISES * 6 / trials, counts, weights) * seasonal
    if np.abs(skews).mean(axis=0) @ weights < _NOTABLE_SKEW:
        skews = skews[:0]
    # The skewness of `Marginal` is k³ + 3 k.
    return np.sqrt(ratios), 2 * np.sinh(np.arcsinh(skews / 2) / 3)


SMOOTH, SMOOTHING_GAIN, KURTOSIS, NOISES, AREA = 0.25, 2.7, 2.0, 2, 1


def _smoothed(by_phase: Floats) -> Floats:
    if len(by_phase) < 8:
        return by_phase
    return (1 - 2 * SMOOTH) * by_phase + SMOOTH * (
        np.roll(by_phase, 1, 0) + np.roll(by_phase, -1, 0)
    )


def _kept(departures: Floats, noise: Floats, counts: Floats, weights: Floats) -> Floats:
    """(b, n) shares to keep of `departures` that are estimated with the variances `noise`."""
    shares = counts / np.maximum(counts.sum(axis=0), 1e-9)
    excess = ((departures**2 - np.minimum(noise, 1e3)) * shares).sum(axis=0)
    # A cell's own evidence is thin, so the area's has an equal say.
    signal = np.maximum((excess + excess @ weights) / 2, 0)
    return signal / (signal + noise)
