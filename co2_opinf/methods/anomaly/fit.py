"""Fitting the `anomaly` method: choose on a sample of cells, then fit all of them."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from co2_opinf.errors import DataError
from co2_opinf.methods.anomaly.calibration import calibrated, training_spread
from co2_opinf.methods.anomaly.folds import Sample, rolling_folds
from co2_opinf.methods.anomaly.forecaster import Anomaly, Modes
from co2_opinf.methods.anomaly.inference import infer_dynamics
from co2_opinf.methods.anomaly.selection import select
from co2_opinf.methods.anomaly.trend import Evidence, prior_weights, shrunk_coefficients
from co2_opinf.methods.anomaly.validation import level_of
from co2_opinf.methods.baseline import Baseline, zero_missing
from co2_opinf.methods.forecaster import Fit, History
from co2_opinf.methods.pod import Decomposition, check_mode_count, decompose
from co2_opinf.methods.survey import Survey
from co2_opinf.passes import Block, Plan, Tally

# What the modes miss is forecast too, so they need not be exact.
_ENERGY_TOLERANCE = 0.05
# The degree that is reported is the highest of which this share is kept.
_NOTABLE_SHARE = 0.1


def fit_anomaly(survey: Survey, modes: int | None = None, **fixed: Any) -> Plan[Fit]:
    """Settings of `select` that are not `fixed` are chosen on rolling origins."""
    check_mode_count(modes, survey.most_modes)
    frame, design, steps = survey.frame, survey.design, survey.matrix.steps
    sample = Sample.of(survey)
    folds, leads = rolling_folds(sample, design.cycles)
    if not folds:
        raise DataError("Too few steps follow one another to validate a forecast on.")
    evidence = Evidence.of(design, steps, sample.series, sample.weights)
    priors = prior_weights((steps[-1] - steps[0]) / (frame.clock.year or np.inf), evidence)
    choice, structure, validation = select(
        folds, leads, design, priors, frame.cells.size, modes, **fixed
    )

    trend_shares = choice.trend_shares(evidence)
    coefficients = shrunk_coefficients(
        design,
        survey.regression,
        frame.weights,
        trend_shares,
        evidence.wave_shares,
        choice.harmonics,
    )
    baseline = Baseline.of(design, coefficients, frame.dtype)
    pod = yield from decompose(survey, baseline, structure.modes, _ENERGY_TOLERANCE, frame.weights)
    check_mode_count(modes, len(pod.modes))
    pod = pod if len(pod.modes) else _no_anomalies(pod)
    structure = replace(structure, modes=len(pod.modes))

    energies = (pod.latent**2).sum(axis=0)
    missed = np.maximum(pod.squares - energies @ pod.modes**2, 1e-4 * pod.squares) / survey.counts
    noise = missed @ frame.weights * len(steps) / np.maximum(energies, 1e-300)
    basis = Modes(pod.modes, np.minimum(noise, 1))
    training = History(steps, pod.latent)
    # Only on a small record without gaps are the POD's own coordinates those of `encode`.
    if survey.has_gaps or not survey.is_small:
        training = History(steps, (yield partial(_encode, baseline, basis))["latent"])

    dynamics, blend = infer_dynamics(training, structure), validation.blend(structure)
    examples = baseline.anomalies(steps[survey.probe_rows], survey.probes)
    examples -= training.latent[survey.probe_rows].astype(frame.dtype) @ pod.modes
    spread = training_spread(
        training, dynamics, blend, missed, zero_missing(examples), frame.weights
    )
    at_sample = (
        maps[:, survey.sample_columns].astype(float) for maps in (pod.modes, spread.texture)
    )
    spread = calibrated(spread, validation, choice, structure, blend, *at_sample)
    settings = {
        "modes": structure.modes,
        "degree": int(np.max(np.arange(1, 3) * (trend_shares.max(axis=1) >= _NOTABLE_SHARE))),
        "harmonics": choice.harmonics,
        "lags": structure.lags,
        "penalty": structure.penalty,
        "quadratic": structure.quadratic_modes > 0,
    }
    anomaly = Anomaly(baseline, basis, pod.energy, level_of(training), dynamics, blend, spread)
    return Fit(anomaly, settings, training)


def _no_anomalies(pod: Decomposition) -> Decomposition:
    """One idle mode, for a field that its baseline fits exactly."""
    uniform = np.ones((1, pod.modes.shape[1]), pod.modes.dtype)
    return replace(pod, modes=uniform, latent=np.zeros((len(pod.latent), 1)), energy=np.zeros(1))


def _encode(baseline: Baseline, basis: Modes, block: Block, tally: Tally) -> None:
    anomalies = baseline.anomalies(block.steps, block.values, block.scratch)
    tally.collect("latent", basis.encode(anomalies, block.matrix.frame.weights))
