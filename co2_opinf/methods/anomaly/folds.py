"""Rolling origins inside the training data, on the survey's sample of cells.

Each fold refits everything on the steps before its cut, and forecasts from origins after it with
no further refit, just as a model is used.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import opinf

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.field.steps import evenly_spaced, rows_at, span_of
from co2_opinf.methods.anomaly.trend import Evidence, shrunk_coefficients
from co2_opinf.methods.baseline import zero_missing
from co2_opinf.methods.design import Design
from co2_opinf.methods.regression import Regression
from co2_opinf.methods.survey import Survey

_FOLDS = 6
_FIRST_CUT, _LATEST_FIRST_CUT, _LAST_CUT = 0.35, 0.8, 0.92
_CYCLES_BEFORE_FIRST_CUT = 1.5
_HORIZON_SHARE = 0.25
_LEADS = 9
_PAIRS_PER_LEAD = 48
_FILLING_MODES, _FILLING_ROUNDS = 8, 5


@dataclass(frozen=True)
class Sample:
    """(k, m) `series` at `steps`, with gaps filled where they are not `present`."""

    steps: Ints
    series: Floats
    present: Flags
    weights: Floats

    @classmethod
    def of(cls, survey: Survey) -> "Sample":
        steps, present = survey.matrix.steps, ~np.isnan(survey.sample)
        if present.all():
            return cls(steps, survey.sample, present, survey.sample_weights)
        trend = survey.trend
        fitted = trend.terms(steps) @ trend.maps[:, survey.sample_columns]
        anomalies = zero_missing(survey.sample - fitted)
        for _ in range(_FILLING_ROUNDS):
            modes, latent = leading_modes(anomalies, survey.sample_weights, _FILLING_MODES + 1)
            energies = (latent**2).sum(axis=0)
            signal = 1 - energies[-1:] / energies
            anomalies = np.where(present, anomalies, (latent * signal) @ modes)
        return cls(steps, fitted + anomalies, present, survey.sample_weights)


@dataclass(frozen=True)
class Fold:
    """A fit to the sample's first `cut` rows.

    Attributes
    ----------
    pairs : list of (2, m) ndarrays
        For each lead, the rows of origins and of their targets.
    """

    sample: Sample
    cut: int
    design: Design
    pairs: list[Ints]

    @cached_property
    def columns(self) -> Floats:
        return self.design.at(self.sample.steps)

    @cached_property
    def evidence(self) -> Evidence:
        sample = self.sample
        return Evidence.of(
            self.design, sample.steps[: self.cut], sample.series[: self.cut], sample.weights
        )

    @cached_property
    def regression(self) -> Regression:
        columns, series = self.columns[: self.cut], self.sample.series[: self.cut]
        return Regression(columns.T @ columns, columns.T @ series, (series**2).sum(axis=0))

    def anomalies(self, trend_shares: Floats, harmonics: int) -> Floats:
        """(k, m) departures of the whole sample from the baseline of the rows before the cut."""
        coefficients = shrunk_coefficients(
            self.design,
            self.regression,
            self.sample.weights,
            trend_shares,
            self.evidence.wave_shares,
            harmonics,
        )
        fitted = self.columns @ coefficients
        return np.subtract(self.sample.series, fitted, out=fitted)


def rolling_folds(sample: Sample, cycles: list[float]) -> tuple[list[Fold], Ints]:
    """The folds, and the leads that they test: from one step to a quarter of the record."""
    steps, count = sample.steps, len(sample.steps)
    after_cycles = np.searchsorted(
        steps, steps[0] + _CYCLES_BEFORE_FIRST_CUT * max(cycles, default=0)
    )
    first = max(_FIRST_CUT * count, min(after_cycles, _LATEST_FIRST_CUT * count), 5)
    cuts = np.unique(np.linspace(first, _LAST_CUT * count, _FOLDS).astype(int))
    horizon = max(2, int(_HORIZON_SHARE * span_of(steps)))
    leads = np.unique(np.geomspace(1, horizon, _LEADS).round().astype(int))

    def pairs(cut: int, lead: int) -> Ints:
        origins = np.arange(cut - 1, count)
        targets = rows_at(steps, steps[origins] + lead)
        usable = (targets >= 0) & (steps[origins] + lead < steps[cut] + horizon)
        both = np.stack([origins[usable], targets[usable]])
        return both[:, evenly_spaced(both.shape[1], _PAIRS_PER_LEAD)]

    leads = np.array([lead for lead in leads if any(pairs(cut, lead).size for cut in cuts)], int)
    folds = [
        Fold(
            sample, cut, Design.shown_by(steps[:cut], cycles), [pairs(cut, lead) for lead in leads]
        )
        for cut in cuts.tolist()
    ]
    return [fold for fold in folds if any(rows.size for rows in fold.pairs)], leads


def leading_modes(series: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """(r, m) weighted POD modes of (k, m) series, and their (k, r) coordinates; r ≤ `count`."""
    if not series.any():
        return series[:0], series[:, :0]
    count = min(count, *series.shape)
    basis = opinf.basis.PODBasis(
        count, max_vectors=count, weights=weights, svdsolver="randomized", random_state=0, n_iter=3
    ).fit(series.T)
    modes = basis.entries.T[basis.svdvals[:count] > 1e-7]
    return modes, series @ (modes * weights).T
