"""The four simple forecasts that a model has to beat."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.methods.baseline import Baseline, zero_missing
from co2_opinf.methods.forecaster import Fit, Forecaster, History
from co2_opinf.methods.survey import Survey
from co2_opinf.passes import Block, Plan, Tally


@dataclass(frozen=True)
class Persistence(Forecaster):
    """The last observed field; where it has a gap, the cell's last value in training."""

    last_seen: Annotated[Floats, "cell"]

    @property
    def maps(self) -> Floats:
        return self.last_seen[None][:0]

    @property
    def lags(self) -> int:
        return 1

    def coefficients(self, history: History, origins: Ints, leads: Ints) -> Floats:
        return np.ones((len(origins), len(leads), 1))

    def start_maps(self, steps: Ints, snapshots: Floats, weights: Floats) -> Floats:
        return np.where(np.isnan(snapshots), self.last_seen, snapshots)


@dataclass(frozen=True)
class Regressed(Forecaster):
    """A baseline, plus the last anomaly times ``decay ** lead``."""

    baseline: Baseline
    decay: float = 0.0

    @property
    def maps(self) -> Floats:
        return self.baseline.maps

    @property
    def lags(self) -> int:
        return 1 if self.decay else 0

    def coefficients(self, history: History, origins: Ints, leads: Ints) -> Floats:
        terms = self.baseline.terms(origins[:, None] + leads)
        kept = np.broadcast_to(self.decay ** leads[:, None], (*terms.shape[:2], self.lags))
        return np.concatenate([terms, kept], axis=-1)

    def start_maps(self, steps: Ints, snapshots: Floats, weights: Floats) -> Floats:
        return zero_missing(self.baseline.anomalies(steps, snapshots))


def mean_of(survey: Survey) -> Baseline:
    """Each cell's mean over the training steps."""
    means = survey.regression.moments[:1] / survey.counts
    return Baseline(survey.design, np.array([0]), means.astype(survey.frame.dtype))


def fit_persistence(survey: Survey) -> Plan[Fit]:
    yield from ()
    last_seen = survey.matrix.read(np.array([len(survey.matrix) - 1]))[0]
    for rows in reversed(survey.matrix.blocks()):
        if not np.isnan(last_seen).any():
            break
        for snapshot in survey.matrix.read(rows)[::-1]:
            np.copyto(last_seen, snapshot, where=np.isnan(last_seen))
    return Fit(Persistence(last_seen), {})


def fit_climatology(survey: Survey) -> Plan[Fit]:
    yield from ()
    coefficients = survey.regression.solve(survey.reference_cycle)
    return Fit(Regressed(Baseline.of(survey.design, coefficients, survey.frame.dtype)), {})


def fit_trend(survey: Survey) -> Plan[Fit]:
    yield from ()
    return Fit(Regressed(survey.trend), {})


def fit_damped(survey: Survey) -> Plan[Fit]:
    baseline = survey.trend
    sums = yield partial(_collect_pairs, baseline)
    products, before, after = sums["pairs"]
    decay = float(products / np.sqrt(before * after)) if before and after else 0.0
    return Fit(Regressed(baseline, decay), {"autocorrelation": decay})


def _collect_pairs(baseline: Baseline, block: Block, tally: Tally) -> None:
    """Area-weighted sums over pairs of anomalies that are one step apart."""
    matrix, weights = block.matrix, block.matrix.frame.weights
    anomalies = baseline.anomalies(block.steps, block.values, block.scratch)
    previous = np.maximum(block.rows[:1] - 1, 0)
    lead_in = baseline.anomalies(matrix.steps[previous], matrix.read(previous))
    adjacent = np.diff(block.steps, prepend=matrix.steps[previous]) == 1
    for before, after, paired in (
        (lead_in, anomalies[:1], adjacent[:1]),
        (anomalies[:-1], anomalies[1:], adjacent[1:]),
    ):
        if not paired.all():
            before, after = before[paired], after[paired]
        if block.has_gaps or np.isnan(before[:1]).any():
            before, after = zero_missing(before + 0 * after), zero_missing(after + 0 * before)
        pairs = ((before, after), (before, before), (after, after))
        tally.add("pairs", np.array([np.einsum("ij,ij->j", a, b) @ weights for a, b in pairs]))
