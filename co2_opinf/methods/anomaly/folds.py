"""Rolling origins inside the training data, on the survey's sample of cells.

Each fold refits everything on its own rows, and forecasts from origins after them with no further
refit, just as a model is used. With several runs, its origins lie in runs that it has not seen.
"""

from dataclasses import dataclass

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.steps import first_rows, on_clock, rows_at, run_of, span_of
from co2_opinf.methods.baseline import zero_missing
from co2_opinf.methods.survey import Survey
from co2_opinf.opinf_parts.subspace import orthonormal_rows

FOLDS = 6
_FIRST_CUT, _LATEST_FIRST_CUT, _LAST_CUT = 0.4, 0.8, 0.92
_CYCLES_BEFORE_FIRST_CUT = 1.5
_HORIZON_SHARE, _LONGEST_HORIZON = 0.25, 1024
_LEADS = 9
_ORIGIN_VALUES, _ORIGINS = 2**16, (32, 100)
_FILLING_MODES, _FILLING_ROUNDS = 8, 5


@dataclass(frozen=True)
class Sample:
    """(k, m) `series` at `steps`, with gaps filled where they are not `present`.

    Attributes
    ----------
    noise : (m,) ndarray
        Each cell's variance about a plain trend and cycle.
    """

    steps: Ints
    series: Floats
    present: Flags
    weights: Floats
    noise: Floats

    @classmethod
    def of(cls, survey: Survey) -> "Sample":
        present, fitted = ~np.isnan(survey.sample), survey.sample_trend
        anomalies = zero_missing(survey.sample - fitted)
        noise = (anomalies**2).sum(axis=0) / present.sum(axis=0)
        for _ in range(0 if present.all() else _FILLING_ROUNDS):
            modes, latent = leading_modes(anomalies, survey.sample_weights, _FILLING_MODES + 1)
            energies = (latent**2).sum(axis=0)
            signal = 1 - energies[-1:] / energies
            anomalies = np.where(present, anomalies, (latent * signal) @ modes)
        series = np.where(present, survey.sample, fitted + anomalies)
        return cls(survey.matrix.steps, series, present, survey.sample_weights, noise)


@dataclass(frozen=True)
class Fold:
    """Rows of the sample: those that are `trained` on, the `origins`, and what they forecast.

    Attributes
    ----------
    targets : (origins, leads) ndarray
        -1 where there is none.
    """

    trained: Ints
    origins: Ints
    targets: Ints


def rolling_folds(
    sample: Sample, cycles: list[float], is_forced: bool
) -> tuple[list[Fold], Ints, Floats]:
    """The folds, the leads that they test, and how many independent forecasts each lead has.

    Leads run from one step to a quarter of the record.
    """
    steps, rng = sample.steps, np.random.default_rng(0)
    dates, runs = on_clock(steps), np.unique(run_of(steps), return_inverse=True)[1]
    distinct = np.unique(dates)
    after_cycles = np.searchsorted(
        distinct, distinct[0] + _CYCLES_BEFORE_FIRST_CUT * max(cycles, default=0)
    )
    first = max(_FIRST_CUT * len(distinct), min(after_cycles, _LATEST_FIRST_CUT * len(distinct)), 5)
    cuts = np.unique(np.linspace(first, _LAST_CUT * len(distinct), FOLDS).astype(int))
    cuts = distinct[np.minimum(cuts, len(distinct) - 1)]
    horizon = int(np.clip(_HORIZON_SHARE * span_of(steps), 2, _LONGEST_HORIZON))
    leads = np.unique(np.geomspace(1, horizon, _LEADS).round().astype(int))
    most = int(np.clip(_ORIGIN_VALUES // sample.series.shape[1], *_ORIGINS))

    def fold(trained: Flags, started: Flags, judged: Flags, count: int) -> Fold:
        # At random, because an even spacing could meet the same season every time.
        origins = np.sort(rng.permutation(np.flatnonzero(started))[:count])
        targets = rows_at(steps, steps[origins, None] + leads)
        targets[~judged[targets]] = -1
        useful = (targets >= 0).any(axis=1) & (np.unique(dates[trained]).size >= 5)
        return Fold(np.flatnonzero(trained), origins[useful], targets[useful])

    groups = min(runs.max() + 1, FOLDS)
    if groups > 1 and is_forced:
        # There is no trend to extend, so the other runs can be used to their end.
        has_history = steps - steps[first_rows(steps, steps)] >= min(horizon, len(distinct)) // 2
        held = [runs % groups == group for group in range(groups)]
        folds = [fold(~out, out & has_history, out, most * FOLDS // groups) for out in held]
        tested = has_history
    else:
        folds, tested = [], dates >= cuts[0] - 1
        for number, cut in enumerate(cuts):
            out = runs % groups == number % groups
            judged, before = out & (dates < cut + horizon), distinct[distinct < cut][-1]
            trained = (dates < cut) & (~out | (groups == 1))
            folds.append(fold(trained, judged & (dates >= before), judged, most))
    folds = [each for each in folds if each.origins.size]
    if not folds:
        raise DataError("Too few steps follow one another to validate a forecast on.")
    used = np.any([(each.targets >= 0).any(axis=0) for each in folds], axis=0)
    folds = [Fold(each.trained, each.origins, each.targets[:, used]) for each in folds]
    length = np.count_nonzero(tested) * span_of(steps) / len(distinct)
    return folds, leads[used], length / leads[used]


def leading_modes(series: Floats, weights: Floats, count: int) -> tuple[Floats, Floats]:
    """(r, m) weighted POD modes of (k, m) series, and their (k, r) coordinates; r ≤ `count`.

    They are those of a few rounds of subspace iteration, which is all that a fold needs.
    """
    scaled = series * np.sqrt(weights)
    mixes = np.random.default_rng(0).standard_normal((min(count + 8, len(series)), len(series)))
    basis = orthonormal_rows(mixes @ scaled)
    for _ in range(2):
        basis = np.linalg.qr((basis @ scaled.T @ scaled).T)[0].T
    latent, sizes, rotation = np.linalg.svd(scaled @ basis.T, full_matrices=False)
    kept = np.flatnonzero(sizes > 1e-7 * sizes.max(initial=0))[:count]
    return rotation[kept] @ basis / np.sqrt(weights), latent[:, kept] * sizes[kept]
