"""The simple forecasts that a model has to beat."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import SettingError
from co2_opinf.methods.baseline import Baseline, zero_missing
from co2_opinf.methods.forecaster import Fit, Forecaster, Start
from co2_opinf.methods.history import Drivers, History
from co2_opinf.methods.memory import Memory, cycles_recalled, offsets_that_fit
from co2_opinf.methods.regression import Regression, tally_gappy_grams
from co2_opinf.methods.survey import Survey
from co2_opinf.opinf_parts.subspace import accumulate
from co2_opinf.passes import Block, Plan, Tally


@dataclass(frozen=True)
class Persistence(Forecaster):
    """The last observed field; where it has a gap, the cell's last value in training."""

    last_seen: Floats

    @property
    def maps(self) -> Floats:
        return self.last_seen[None][:0]

    @property
    def offsets(self) -> Ints:
        return np.zeros(1, int)

    def coefficients(
        self, history: History, origins: Ints, leads: Ints, drivers: Drivers
    ) -> Floats:
        return np.ones((len(origins), len(leads), 1))

    def start_maps(self, start: Start) -> Floats:
        return np.where(np.isnan(start.snapshots), self.last_seen, start.snapshots)


@dataclass(frozen=True)
class Regressed(Forecaster):
    """A baseline, plus the last anomaly times ``decay ** lead``."""

    baseline: Baseline
    decay: float = 0.0

    @property
    def maps(self) -> Floats:
        return self.baseline.maps

    @property
    def fitted_baseline(self) -> Baseline:
        return self.baseline

    @property
    def offsets(self) -> Ints:
        return np.zeros(1 if self.decay else 0, int)

    def coefficients(
        self, history: History, origins: Ints, leads: Ints, drivers: Drivers
    ) -> Floats:
        terms = self.baseline.terms(origins[:, None] + leads)
        kept = np.broadcast_to(self.decay ** leads[:, None], (*terms.shape[:2], len(self.offsets)))
        return np.concatenate([terms, kept], axis=-1)

    def start_maps(self, start: Start) -> Floats:
        return zero_missing(self.baseline.anomalies(start.origin - self.offsets, start.snapshots))


@dataclass(frozen=True)
class Drift(Forecaster):
    """The last value, plus the mean change over the same season of the last ten years.

    It is worked out on the anomalies from `baseline`. That changes nothing where `memory` holds
    every step. Where it holds few, as on a large grid, the baseline supplies the cycle.
    """

    baseline: Baseline
    memory: Memory

    @property
    def maps(self) -> Floats:
        return self.baseline.maps

    @property
    def fitted_baseline(self) -> Baseline:
        return self.baseline

    @property
    def offsets(self) -> Ints:
        return self.memory.offsets

    def coefficients(
        self, history: History, origins: Ints, leads: Ints, drivers: Drivers
    ) -> Floats:
        terms, drift = self.baseline.terms(origins[:, None] + leads), self.memory.forecasts(leads)
        kept = np.broadcast_to(drift[:, -1], (*terms.shape[:2], drift.shape[2]))
        return np.concatenate([terms, kept], axis=-1)

    def start_maps(self, start: Start) -> Floats:
        anomalies = self.baseline.anomalies(start.origin - self.offsets, start.snapshots)
        return self.memory.maps(anomalies, decay=1)


@dataclass(frozen=True)
class Scaling(Forecaster):
    """Pattern scaling: each cell's mean and `cycle`, plus ``forcing @ response``."""

    cycle: Baseline
    response: Floats

    @property
    def maps(self) -> Floats:
        return np.concatenate([self.cycle.maps, self.response])

    def coefficients(
        self, history: History, origins: Ints, leads: Ints, drivers: Drivers
    ) -> Floats:
        steps = origins[:, None] + leads
        return np.concatenate([self.cycle.terms(steps), drivers.forcing_at(steps)], axis=-1)


def mean_of(survey: Survey) -> Baseline:
    """Each cell's mean over the training steps."""
    means = survey.regression.moments[:1] / survey.counts
    return Baseline(survey.design, np.array([0]), means.astype(survey.frame.dtype))


def fit_plain_mean(survey: Survey) -> Plan[Fit]:
    yield from ()
    return Fit(Regressed(mean_of(survey)), {})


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
    return Fit(Regressed(survey.climatology), {})


def fit_trend(survey: Survey) -> Plan[Fit]:
    yield from ()
    return Fit(Regressed(survey.trend), {})


def fit_drift(survey: Survey) -> Plan[Fit]:
    yield from ()
    design = survey.design
    cycle = max(design.cycles, default=1.0)
    cycles = cycles_recalled(design.span, cycle) if design.has_trend else 0
    memory = Memory.of([1], cycle, cycles, offsets_that_fit(survey.frame.cells.size))
    return Fit(Drift(survey.trend, memory), {})


def fit_damped(survey: Survey, autocorrelation: float | None = None) -> Plan[Fit]:
    if autocorrelation is None:
        products, before, after = (yield partial(_collect_pairs, survey.trend))["pairs"]
        autocorrelation = float(products / np.sqrt(before * after)) if before and after else 0.0
    return Fit(Regressed(survey.trend, autocorrelation), {"autocorrelation": autocorrelation})


def fit_scaling(survey: Survey) -> Plan[Fit]:
    if survey.forcing is None:
        raise SettingError("The method 'scaling' regresses on a forcing. Give one with forcing=.")
    steps, cycle, known = survey.matrix.steps, survey.design.cycle_columns(), survey.regression
    forcing = survey.forcing.at(steps)
    middle, size = forcing.mean(axis=0), forcing.std(axis=0)
    columns = np.hstack([survey.design.at(steps)[:, cycle], (forcing - middle) / size])
    sums = yield partial(_collect_moments, columns, known.gappy)
    regression = Regression(
        columns.T @ columns, sums["moments"], known.squares, known.gappy, sums["grams"]
    )
    maps, response = np.split(regression.solve(list(range(columns.shape[1]))), [len(cycle)])
    response /= size[:, None]
    maps[0] -= middle @ response
    return Fit(Scaling(Baseline(survey.design, np.array(cycle), maps), response), {})


def _collect_moments(columns: Floats, gappy: Ints, block: Block, tally: Tally) -> None:
    values = block.zero_filled if block.has_gaps else block.values
    moments = tally.total("moments", (columns.shape[1], values.shape[1]), values.dtype)
    accumulate(moments, columns[block.rows], values)
    tally_gappy_grams(columns[block.rows], gappy, block, tally)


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
