"""Sizing the spread: what the training fit implies, scaled to the errors on rolling origins."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag, solve_toeplitz
from scipy.optimize import isotonic_regression

from co2_opinf.arrays import Floats
from co2_opinf.field.steps import evenly_spaced, rows_at
from co2_opinf.methods.anomaly.dynamics import WITH_HISTORY
from co2_opinf.methods.anomaly.folds import Fold, Sample
from co2_opinf.methods.anomaly.inference import Training
from co2_opinf.methods.anomaly.spread import Spread
from co2_opinf.methods.anomaly.validation import PRIOR_TRIALS
from co2_opinf.methods.history import History

# Assumptions for what no validation reaches; see `Spread`.
SLOPE_WANDER, BEND = 0.4, 0.2
# However persistent it is, a record holds this many independent values of its mean.
_FEWEST_INDEPENDENT = 4
_FEW_TRIALS_INFLATION = 3.5


def pooled_autoregression(sample: Sample, leftover: Floats, lags: int) -> tuple[Floats, float]:
    """Yule and Walker's (lags,) factors for all (k, m) series, and the share of variance left."""
    rows = evenly_spaced(len(leftover), 512)
    scaled, covariances = leftover * np.sqrt(sample.weights) * sample.present, np.zeros(lags + 1)
    for lag in range(lags + 1):
        earlier = rows_at(sample.steps, sample.steps[rows] - lag)
        own, other = scaled[rows[earlier >= 0]], scaled[earlier[earlier >= 0]]
        covariances[lag] = np.vdot(own, other) / np.sqrt(
            np.vdot(own, own) * np.vdot(other, other) + 1e-300
        )
    covariances[0] = 1
    covariances[1:] *= 1 - 1 / len(leftover)
    # Gaps can make the sums inconsistent, and then the first lag alone is safe.
    factors = solve_toeplitz(covariances[:-1], covariances[1:])
    if not np.abs(np.roots([1, *-factors])).max(initial=0) < 1:
        factors = covariances[1] * np.eye(lags)[0]
    return factors, max(1 - float(factors @ covariances[1:]), 1e-6)


def trend_doubt(autoregression: Floats, innovation: Floats, variance: Floats, steps: int) -> Floats:
    """(c,) variances of the means of so many `steps` of the autoregressions."""
    long_run = innovation / np.maximum(1 - autoregression.sum(axis=1), 1e-9) ** 2
    return np.minimum(long_run / steps, variance / _FEWEST_INDEPENDENT)


def response_roots(training: Training, innovation: Floats) -> Floats:
    """(c, d, d) roots of the covariances of each component's factors on (1, u, itself)."""
    if not training.is_forced:
        return np.empty((len(innovation), 0, 0))
    inputs = np.delete(training.inputs(np.arange(len(training.states.steps)), 0), 1, axis=1)
    roots = []
    for own, variance in zip(
        [*training.states.values.T, 0 * inputs[:, 0]], innovation, strict=True
    ):
        terms = np.column_stack([inputs, own])
        sizes = np.linalg.norm(terms, axis=0)
        sizes[sizes == 0] = np.inf
        _, strengths, mixes = np.linalg.svd(terms / sizes, full_matrices=False)
        roots.append(np.sqrt(variance) * mixes.T / np.maximum(strengths, 1e-4) / sizes[:, None])
    return np.array(roots)


def texture_of(examples: Floats, missed: Floats, weights: Floats) -> Floats:
    """(t, n) `examples` of the leftover, scaled so that their squares sum to each cell's share."""
    examples = examples.copy()
    # A cell that no example has would get no spread at all.
    absent = np.flatnonzero(~examples.any(axis=0))
    examples[absent % len(examples), absent] = 1
    squares = np.einsum("ij,ij->j", examples, examples, dtype=float) * (missed @ weights + 1e-300)
    return examples * np.sqrt(missed / np.maximum(squares, 1e-300)).astype(examples.dtype)


def calibrated(
    spread: Spread,
    errors: Sequence[Iterable[tuple[Floats, Fold]]],
    independent: Floats,
    sample: Sample,
    modes: Floats,
) -> Spread:
    """`spread`, scaled to the `errors` of each kind of start. `modes` are at the sample's cells.

    With N the `independent` forecasts at a lead, and n those that the implied variance is worth::

        variance = (N measured + n implied) / (N + n)

    It is widened where N is small, and never shrinks with the lead.
    """
    root = np.sqrt(sample.weights)
    onto_modes = np.linalg.pinv(modes * root) * root[:, None]
    measured = np.zeros((len(errors), len(spread.leads), len(modes) + 1))
    for squares, trials in zip(measured, errors, strict=True):
        counts = np.zeros(len(spread.leads))
        for cells, fold in trials:
            # A longer fit is more like the final one, and so counts for more.
            targets, say = fold.targets, (len(fold.trained) / len(sample.steps)) ** 2
            latent, present = cells @ onto_modes, sample.present[targets]
            # Filled gaps hold nothing of what the modes miss.
            missed = ((cells - latent @ modes) ** 2 * present) @ sample.weights
            missed /= np.maximum(present @ sample.weights, 1e-9)
            squares += say * np.column_stack([(latent**2).sum(axis=0), missed.sum(axis=0)])
            counts += say * np.count_nonzero(targets >= 0, axis=0)
        squares /= counts[:, None]
    # Neither a short history nor a lost predictor can help.
    measured = np.maximum(measured, measured[WITH_HISTORY])

    fast, doubts = spread.implied(int(spread.leads[-1]))
    implied = np.maximum(fast + (doubts**2).sum(axis=0), 1e-300)[spread.leads - 1]
    trust = (independent / (independent + PRIOR_TRIALS))[:, None]
    expected = trust * measured + (1 - trust) * implied
    # Few trials leave a variance itself in doubt. That averages out over many modes, but not where
    # one rules the error, as the global mean does for CO2.
    shares = expected[..., :-1] / np.maximum(expected.sum(axis=-1, keepdims=True), 1e-300)
    expected[..., :-1] *= 1 + _FEW_TRIALS_INFLATION * (1 - trust) ** 2 * shares
    rising = np.apply_along_axis(
        lambda v: isotonic_regression(v, weights=trust[:, 0]).x, 1, expected
    )
    return replace(spread, calibration=rising / implied)


def correlated(spreads: list[Spread], surprises: list[History]) -> list[Spread]:
    """The `spreads` of several variables, whose members then go together as their `surprises` did.

    The examples of the leftovers are from the same dates, and so share their factors.
    """
    steps = surprises[0].steps
    whitened = []
    for own in surprises:
        left, sizes, right = np.linalg.svd(_unit_columns(np.nan_to_num(own.at(steps))), False)
        whitened.append(left * (sizes > 1e-6) @ right)
    joint = np.hstack(whitened).T @ np.hstack(whitened)
    edges = np.cumsum([0, *(each.shape[1] for each in whitened)])
    for first, last in itertools.pairwise(edges):
        joint[first:last, first:last] = np.eye(last - first)
    strengths, mixes = np.linalg.eigh(joint)
    root = mixes * np.sqrt(strengths.clip(0)) @ mixes.T
    examples = max(len(spread.texture) for spread in spreads)
    return [
        replace(spread, mixing=block_diag(own, np.eye(len(spread.texture), examples)))
        for spread, own in zip(spreads, np.split(root, edges[1:-1]), strict=True)
    ]


def _unit_columns(values: Floats) -> Floats:
    return values / np.maximum(np.linalg.norm(values, axis=0), 1e-300)
