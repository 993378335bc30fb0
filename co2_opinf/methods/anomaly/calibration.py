"""Sizing the spread by the errors that the whole method made on rolling origins."""

from dataclasses import replace

import numpy as np
from scipy.optimize import isotonic_regression

from co2_opinf.arrays import Floats
from co2_opinf.field.steps import span_of
from co2_opinf.methods.anomaly.blend import LAST_STEP_ONLY, WITH_MEMORY, Blend
from co2_opinf.methods.anomaly.dynamics import Dynamics, stabilised
from co2_opinf.methods.anomaly.inference import Structure, runs_of
from co2_opinf.methods.anomaly.selection import BaselineChoice
from co2_opinf.methods.anomaly.spread import BAND, BAND_DEVIATIONS, Spread, uncalibrated
from co2_opinf.methods.anomaly.validation import Validation
from co2_opinf.methods.forecaster import History

# However persistent it is, a record holds this many independent values of its mean.
_FEWEST_INDEPENDENT = 4
_TAIL_FACTOR_LIMITS = (0.6, 1.4)
_TAIL_PAIRS = 8
_FEW_TRIALS_INFLATION = 3.5


def training_spread(
    training: History,
    dynamics: Dynamics,
    blend: Blend,
    missed: Floats,
    examples: Floats,
    weights: Floats,
) -> Spread:
    """The spread that the training fit implies.

    Parameters
    ----------
    missed : (n,) ndarray
        Each cell's variance outside the modes.
    examples : (t, n) ndarray
        Snapshots of what the modes miss.
    """
    leftover = stabilised(blend.leftover[WITH_MEMORY, :1], dynamics.slow_decay)
    autoregression = np.vstack([dynamics.own_lags, leftover])
    variance = np.append(np.mean(training.latent**2, axis=0), missed @ weights)
    runs = training.latent[runs_of(training.steps, autoregression.shape[1])]
    surprises = runs[:, 0] - np.einsum("klr,rl->kr", runs[:, 1:], dynamics.own_lags)
    memory = min(abs(float(blend.leftover[LAST_STEP_ONLY, 0, 0])), 0.99)
    innovation = np.append(
        (surprises**2).sum(axis=0) / max(len(runs), 1), variance[-1] * (1 - memory**2)
    )
    innovation = np.maximum(innovation, 1e-6 * variance)
    long_run = innovation / (1 - autoregression.sum(axis=1)) ** 2
    squares = np.einsum("ij,ij->j", examples, examples).astype(float) * variance[-1]
    gains = np.sqrt(np.divide(missed, squares, out=np.zeros_like(squares), where=squares > 0))
    return Spread(
        autoregression=autoregression,
        innovation=innovation,
        variance=variance,
        doubt=np.minimum(long_run / len(training.steps), variance / _FEWEST_INDEPENDENT),
        span=span_of(training.steps),
        leads=blend.leads,
        calibration=np.ones((2, len(blend.leads), len(variance))),
        texture=examples * gains.astype(examples.dtype),
    )


def calibrated(
    spread: Spread,
    validation: Validation,
    baseline: BaselineChoice,
    structure: Structure,
    blend: Blend,
    modes: Floats,
    texture: Floats,
) -> Spread:
    """`spread`, scaled to the validation errors. The maps are at the sample's cells."""
    sample, leads = validation.trials[0].fold.sample, validation.leads
    onto_modes = np.linalg.pinv(modes * np.sqrt(sample.weights)) * np.sqrt(sample.weights)[:, None]
    squares, counts = np.zeros_like(spread.calibration), np.zeros(len(leads))
    examples: list[tuple[int, Floats]] = []
    for trial in validation.trials:
        anomalies = baseline.anomalies(trial.fold)
        for kind in (LAST_STEP_ONLY, WITH_MEMORY):
            forecasts = validation.forecasts(trial, anomalies, structure, blend, kind)
            for lead, (forecast, rows) in enumerate(zip(forecasts, trial.windows, strict=True)):
                errors, present = forecast - anomalies[rows[:, 0]], sample.present[rows[:, 0]]
                latent = errors @ onto_modes
                # Filled gaps hold nothing of what the modes miss.
                missed = ((errors - latent @ modes) ** 2 * present) @ sample.weights
                missed /= np.maximum(present @ sample.weights, 1e-9)
                squares[kind, lead] += np.append((latent**2).sum(axis=0), missed.sum())
                if kind == WITH_MEMORY:
                    counts[lead] += len(errors)
                    seen = np.where(present, np.abs(errors), np.nan)
                    examples.append((lead, seen[:: 1 + len(errors) // _TAIL_PAIRS]))
    measured = squares / counts[:, None]
    implied = np.maximum(uncalibrated(*spread.parts(int(leads[-1])))[leads - 1], 1e-300)

    def by_lead(variances: Floats) -> Floats:
        return isotonic_regression(variances, weights=validation.trust).x

    trust = validation.trust[:, None]
    expected = trust * measured + (1 - trust) * implied
    # Few trials leave a variance itself in doubt. That averages out over many modes, but not where
    # one rules the error, as the global mean does for CO2.
    shares = expected[..., :-1] / np.maximum(expected.sum(axis=-1, keepdims=True), 1e-300)
    expected[..., :-1] *= 1 + _FEW_TRIALS_INFLATION * (1 - trust) * shares
    variances = np.apply_along_axis(by_lead, 1, expected)
    # Heavy or light tails move the band's edge away from where a Gaussian has it.
    shapes = np.vstack([modes**2, (texture**2).sum(axis=0)])
    edges = BAND_DEVIATIONS * np.sqrt(np.maximum(measured[WITH_MEMORY] @ shapes, 1e-300))
    ratios = np.concatenate([errors / edges[lead] for lead, errors in examples])
    seen = ~np.isnan(ratios)
    area = np.broadcast_to(sample.weights, ratios.shape)[seen]
    tails = (
        np.quantile(ratios[seen], BAND, weights=area, method="inverted_cdf") if seen.any() else 1
    )
    return replace(
        spread, calibration=variances / implied * np.clip(tails, *_TAIL_FACTOR_LIMITS) ** 2
    )
