"""From a surveyed field to its baseline, its modes and its latent anomalies."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from co2_opinf.arrays import Floats
from co2_opinf.methods.anomaly.modes import Modes
from co2_opinf.methods.anomaly.seasons import tally_moments
from co2_opinf.methods.anomaly.spread import phase_weights
from co2_opinf.methods.anomaly.trend import Shrinkage
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.history import History
from co2_opinf.methods.memory import PHASES
from co2_opinf.methods.pod import Decomposition, decompose
from co2_opinf.methods.survey import Survey
from co2_opinf.passes import Block, Plan, Tally

# What the modes miss is forecast too, so on a large record one pass finds them well enough.
_ENERGY_TOLERANCE = 1e3
_SPARSE_WEIGHT = 1e-6
_STEPS_PER_MODE = 4
# The seasons' moments need no more values than these, nor more than this many steps to a phase.
_MOMENT_VALUES, _STEPS_PER_PHASE = 2**24, 40


@dataclass(frozen=True)
class Reduced:
    """The training data as ``baseline + latent @ modes + leftover``.

    Attributes
    ----------
    variances, missed : (n,) ndarrays
        Each cell's variance over the steps that it has, and the part outside the modes.
    moments : (4, b, n) ndarray
        Of `tally_moments`, for the anomalies less what their modes keep for a whole cycle.
    """

    baseline: Baseline
    modes: Modes
    latent: History
    variances: Floats
    missed: Floats
    moments: Floats


def usual_modes(survey: Survey, most: int) -> int:
    """`most` modes, or as many as the record is long and wide enough for."""
    return max(1, min(most, len(survey.matrix) // _STEPS_PER_MODE, survey.frame.cells.size))


def reduce_field(survey: Survey, shrinkage: Shrinkage, count: int) -> Plan[Reduced]:
    frame, design, steps = survey.frame, survey.design, survey.matrix.steps
    weights = frame.weights * np.where(survey.is_sparse, _SPARSE_WEIGHT, 1)
    weights /= weights.sum()
    trend = np.zeros(survey.regression.moments.shape)
    trend[survey.trend.columns] = survey.trend.maps
    noise = survey.regression.unexplained(trend) / survey.counts
    coefficients = shrinkage.coefficients(survey.regression, noise, weights)
    baseline = Baseline.of(design, coefficients, frame.dtype)

    pod = yield from decompose(survey, baseline, count, _ENERGY_TOLERANCE, weights)
    pod = pod if len(pod.modes) else _no_anomalies(pod)
    energies = (pod.latent**2).sum(axis=0)
    # On a large record the modes are not exact, and may seem to explain all of a cell.
    least = (1e-12 if survey.is_small else 1e-4) * pod.squares
    missed = np.maximum(pod.squares - energies @ pod.modes**2, least) / survey.counts
    shares = missed @ weights * len(steps) / np.maximum(energies, 1e-300)
    modes = Modes(pod.modes, weights, pod.energy, np.minimum(shares, 1))

    # What lasts a whole cycle, such as a forced trend, is no part of the error's season or skew.
    cycle, rough = max(design.cycles, default=1.0), History(steps, pod.latent)
    earlier = np.nan_to_num(rough.at(steps - max(round(cycle), PHASES)))
    kept = (earlier * pod.latent).sum(axis=0) / ((earlier**2).sum(axis=0) + 1e-300)
    before = np.vstack([pod.latent[:1], pod.latent[:-1]])
    lasting = kept.clip(0, 1) * np.where(
        np.diff(steps, prepend=0)[:, None] == 1, before, pod.latent
    )
    phases = min(PHASES, round(cycle))
    wanted = max(_MOMENT_VALUES // frame.cells.size, _STEPS_PER_PHASE * phases)
    used = np.random.default_rng(0).random(len(steps)) < wanted / len(steps)
    sums = yield partial(
        _encode, baseline, modes, lasting, phase_weights(steps, cycle, phases) * used[:, None]
    )
    latent = History(steps, sums["latent"])
    return Reduced(baseline, modes, latent, pod.squares / survey.counts, missed, sums["moments"])


def _no_anomalies(pod: Decomposition) -> Decomposition:
    """One idle mode, for a field that its baseline fits exactly."""
    uniform = np.ones((1, pod.modes.shape[1]), pod.modes.dtype)
    return replace(pod, modes=uniform, latent=np.zeros((len(pod.latent), 1)), energy=np.zeros(1))


def _encode(
    baseline: Baseline, modes: Modes, lasting: Floats, phases: Floats, block: Block, tally: Tally
) -> None:
    anomalies = baseline.anomalies(block.steps, block.values, block.scratch)
    tally.collect("latent", modes.encode(anomalies))
    used = phases[block.rows].any(axis=1)
    errors = anomalies[used] - lasting[block.rows[used]].astype(anomalies.dtype) @ modes.maps
    tally_moments(errors, phases[block.rows[used]], tally)
