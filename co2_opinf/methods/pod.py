"""The POD of the training data's departures from a baseline, in passes that methods share."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from co2_opinf.arrays import Floats
from co2_opinf.errors import SettingError
from co2_opinf.methods.baseline import Baseline, zero_missing
from co2_opinf.methods.survey import Survey
from co2_opinf.opinf_parts.subspace import (
    SubspaceIteration,
    accumulate,
    orthonormal_rows,
    search_width,
)
from co2_opinf.passes import Block, Plan, Tally

MAX_MODES = 50
_SMALL_RECORD_TOLERANCE = 1e-16
_LARGEST_GRAM = 1500


@dataclass(frozen=True)
class Decomposition:
    """Departures ≈ ``latent @ modes``.

    Attributes
    ----------
    modes : (r, n) ndarray
    latent : (k, r) ndarray
    energy : (r,) ndarray
        Each mode's share of the departures' (weighted) sum of squares.
    squares : (n,) ndarray
        Each cell's sum of squared departures.
    """

    modes: Floats
    latent: Floats
    energy: Floats
    squares: Floats


def check_mode_count(wanted: int | None, available: int) -> None:
    """Refuse a number of modes that the user set, if the data does not have that many."""
    if wanted is not None and wanted > available:
        raise SettingError(
            f"modes={wanted} is more than the training data has: it varies in at most "
            f"{available} independent patterns. Ask for fewer modes."
        )


def decompose(
    survey: Survey,
    baseline: Baseline,
    count: int,
    tolerance: float,
    weights: Floats | None = None,
    filler: Baseline | None = None,
) -> Plan[Decomposition]:
    """Up to `count` modes, with energies good to `tolerance` (on a small record, to rounding).

    Missing values are taken from `filler`, or else from the baseline itself.
    """
    tolerance = _SMALL_RECORD_TOLERANCE if survey.is_small else tolerance
    if survey.is_small and survey.most_modes <= _LARGEST_GRAM:
        start = _direct_start(survey, baseline, filler, weights, search_width(count))
    else:
        start = _sketched_start(survey, baseline)
    iteration = SubspaceIteration(start, count, weights, tolerance)
    while not iteration.converged:
        sums = yield partial(_multiply, baseline, filler, iteration.directions)
        iteration.update(sums["coordinates"], sums["images"])
    modes, latent = iteration.result()
    squares = sums["squares"]
    total = squares.sum() if weights is None else squares @ weights
    return Decomposition(modes, latent, (latent**2).sum(axis=0) / total, squares)


def _direct_start(
    survey: Survey, baseline: Baseline, filler: Baseline | None, weights: Floats | None, count: int
) -> Floats:
    """The method of snapshots, which spares a flat spectrum its dozens of passes."""
    rows = np.arange(len(survey.matrix))
    departures = _departures(baseline, filler, Block(survey.matrix, rows, survey.matrix.read(rows)))
    scaled = departures if weights is None else departures * np.sqrt(weights)
    is_wide = len(rows) <= scaled.shape[1]
    gram = scaled @ scaled.T if is_wide else scaled.T @ scaled
    vectors = np.linalg.eigh(gram)[1][:, -count:]
    factors = vectors if is_wide else orthonormal_rows((scaled @ vectors).T).T
    return factors.T @ departures


def _sketched_start(survey: Survey, baseline: Baseline) -> Floats:
    """The survey's sketch, as if the baseline had been removed and its factors were orthonormal."""
    terms, factors = baseline.terms(survey.matrix.steps), survey.sketch_factors
    explained = np.linalg.lstsq(terms, factors)[0]
    left = factors - terms @ explained
    whitening = np.linalg.lstsq(left, orthonormal_rows(left.T).T)[0]
    mixing = np.vstack([whitening, -explained @ whitening]).T.astype(survey.frame.dtype)
    return mixing @ np.concatenate([survey.sketch, survey.regression.moments[baseline.columns]])


def _departures(baseline: Baseline, filler: Baseline | None, block: Block) -> Floats:
    values = filler.filled(block.steps, block.values) if filler and block.has_gaps else block.values
    departures = baseline.anomalies(block.steps, values, block.scratch)
    return zero_missing(departures) if block.has_gaps else departures


def _multiply(
    baseline: Baseline, filler: Baseline | None, directions: Floats, block: Block, tally: Tally
) -> None:
    departures = _departures(baseline, filler, block)
    coordinates = departures @ directions.T
    tally.collect("coordinates", coordinates)
    tally.add("squares", np.einsum("ij,ij->j", departures, departures).astype(float))
    accumulate(tally.total("images", directions.shape, directions.dtype), coordinates, departures)
