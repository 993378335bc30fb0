"""Forecasts restarted from observed states, and the sums of their errors."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from co2_opinf.arrays import ALL, Flags, Floats, Ints
from co2_opinf.field.steps import evenly_spaced, on_clock, rows_at
from co2_opinf.methods.distribution import Distribution
from co2_opinf.methods.marginal import BAND, Ensemble, Marginal
from co2_opinf.passes import Block, Tally, run_pass
from co2_opinf.verification.stages import Stage
from co2_opinf.verification.sums import OF_THE_MEAN, ErrorSums, area_sums, pointwise_sums
from co2_opinf.verification.views import Cells, View

DECILES = np.arange(1, 10) / 10

# A reference's past errors are from so many restarts: fewer on a large grid.
_PAST_VALUES, _PAST_ORIGINS = 2**22, (20, 100)


@dataclass(frozen=True, eq=False)
class Trial:
    """Which forecasts of one `variable` to make, and what to judge them on.

    Attributes
    ----------
    steps : (k,) ndarray
        Those that have data to compare with.
    spreads : dict
        For a method without a distribution, the (leads, p) RMS of its own errors in training.
    by_origin : bool
        Keep the sums of each origin apart, rather than only their total.
    """

    variable: str
    methods: list[str]
    origins: Ints
    leads: Ints
    steps: Ints
    view: View
    spreads: Mapping[str, Floats]
    by_origin: bool = True

    def scored(self, origins: Ints) -> Flags:
        """(origins, leads) which forecasts have a target."""
        return rows_at(self.steps, origins[:, None] + self.leads) >= 0


def restart(stage: Stage, trial: Trial, progress: bool | None) -> Tally:
    """Make the stage's share of the trial's forecasts.

    Returns
    -------
    Tally
        Under each method's name, (origins, leads, [p,] COLUMNS) sums, or their total without the
        first axis; ``"origins"``; and ``"deciles"``, the (leads, 10) area below each, and in all.
    """
    origins = stage.owns(trial.origins)
    origins = origins[trial.scored(origins).any(axis=1)]
    if origins.size == 0 or not trial.methods:
        return Tally()
    matrix, coefficients = stage.matrices[trial.variable], {}
    for name in trial.methods:
        if name in stage.models:
            forecaster = stage.models[name].variables[trial.variable].forecaster
            history, drivers = (
                stage.histories[name][trial.variable],
                stage.drivers(name, trial.variable),
            )
            coefficients[name] = forecaster.coefficients(history, origins, trial.leads, drivers)
    offsets, blocks = stage.offsets([*coefficients], trial.variable), []
    for origin, scored in zip(origins, trial.scored(origins), strict=True):
        rows = rows_at(matrix.steps, origin + np.append(-offsets[::-1], trial.leads[scored]))
        blocks.append(rows[rows >= 0])
    job = _Restarts(stage, trial, trial.view.on(matrix.frame), origins, blocks, coefficients)
    return run_pass(matrix, [job], "Restarting", progress, blocks)[0]


def joined(tallies: list[Tally]) -> Tally:
    return reduce(Tally.followed_by, tallies, Tally())


def past_spreads(
    stage: Stage, variable: str, methods: list[str], leads: Ints, view: View
) -> dict[str, Floats]:
    """For each of `methods`, the (leads, p) RMS of its errors when restarted within training."""
    if not methods:
        return {}
    steps = stage.histories[methods[0]][variable].steps
    steps = steps[on_clock(steps) <= stage.cut]
    count = np.clip(_PAST_VALUES // stage.matrices[variable].frame.cells.size, *_PAST_ORIGINS)
    # The first steps have no past for a drift to go by.
    later = steps[on_clock(steps) > np.quantile(on_clock(steps), 0.2)]
    origins = later[evenly_spaced(len(later), int(count))]
    points = Cells(view.frame, view.cells) if isinstance(view, Cells) else view
    trial = Trial(variable, methods, origins, leads, steps, points, {}, by_origin=False)
    sums = restart(stage.before_cut(), trial, progress=False)
    return {name: ErrorSums.of(sums[name][None]).rmse for name in methods if name in sums}


@dataclass(frozen=True, eq=False)
class _Restarts:
    """One block per origin: the snapshots that the methods start from, then its targets."""

    stage: Stage
    trial: Trial
    view: View
    origins: Ints
    blocks: list[Ints]
    coefficients: Mapping[str, Floats]

    def __call__(self, block: Block, tally: Tally) -> None:
        trial, stage, frame = self.trial, self.stage, block.matrix.frame
        index = self._index[block.rows.tobytes()]
        origin, scored = int(self.origins[index]), trial.scored(self.origins[[index]])[0]
        leads = trial.leads[scored]
        truth, forecasts = block.values[-len(leads) :], {}
        for name, coefficients in self.coefficients.items():
            own = stage.models[name].variables[trial.variable]
            forecasts[name] = own.distribution(
                stage.start(name, trial.variable, origin, block.steps, block.values),
                leads,
                stage.drivers(name, trial.variable),
                with_noise=True,
                coefficients=coefficients[index, scored],
            )
        baseline = next(iter(stage.models.values())).variables[trial.variable].climatology
        assert baseline is not None
        climatology = Distribution.of_baseline(frame, baseline, origin + leads)
        anomalies = -self.view.seen(truth, climatology)[1]
        tables = {
            name: self._pointwise(name, forecast, truth, anomalies, scored, tally)
            for name, forecast in forecasts.items()
        }
        if isinstance(self.view, Cells) and (weights := self.view.weights) is not None:
            tables = {name: weights @ table for name, table in tables.items()}
            whole = area_sums([*forecasts.values()], ALL, truth, np.isnan(truth.sum()), climatology)
            for table, exact in zip(tables.values(), whole, strict=True):
                table[:, OF_THE_MEAN] = exact[:, OF_THE_MEAN]
        shape = next(iter(tables.values())).shape[1:]
        for name in trial.methods:
            table = np.zeros((len(scored), *shape))
            # A method that could not be fitted again has no scores.
            table[scored] = tables.get(name, np.nan)
            tally.collect(name, table[None]) if trial.by_origin else tally.add(name, table)
        tally.collect("origins", self.origins[[index]])

    @cached_property
    def _index(self) -> dict[bytes, int]:
        return {rows.tobytes(): index for index, rows in enumerate(self.blocks)}

    def _pointwise(
        self,
        name: str,
        forecast: Distribution,
        truth: Floats,
        anomalies: Floats,
        scored: Flags,
        tally: Tally,
    ) -> Floats:
        """(k, p, COLUMNS) sums at the view's points."""
        mean, errors = self.view.seen(truth, forecast)
        marginals: list[Marginal | Ensemble] = []
        if forecast.noise is not None:
            marginals = self.view.marginals(forecast)
        elif name in self.trial.spreads:
            limits = forecast.bounds.less(self.view.reference)
            marginals = [Marginal(mean, self.trial.spreads[name][scored], None, limits)]
        if not marginals:
            return pointwise_sums(errors, anomalies, np.nan * errors, errors)
        values = np.split(mean - errors, len(marginals), axis=1)
        crps = np.hstack([each.crps(own) for each, own in zip(marginals, values, strict=True)])
        low, high = np.concatenate([each.quantiles(np.array(BAND)) for each in marginals], axis=-1)
        # A value on a bound must not fall outside by rounding.
        slack = 4 * np.finfo(truth.dtype).eps * (np.abs(mean) + np.abs(errors))
        covered = (low - slack <= mean - errors) & (mean - errors <= high + slack)
        if (
            forecast.noise is not None
            and isinstance(self.view, Cells)
            and self.view.weights is not None
        ):
            shares = np.zeros((len(scored), len(DECILES) + 1))
            shares[scored] = _below_deciles(marginals[0], values[0], slack, self.view.weights)
            tally.add("deciles", shares)
        return pointwise_sums(errors, anomalies, crps, covered)


def _below_deciles(
    marginal: Marginal | Ensemble, truth: Floats, slack: Floats, weights: Floats
) -> Floats:
    """(k, 10) area below each decile, and in all. A tie, as on a bound, is shared out evenly."""
    below, at = marginal.below(truth - slack), marginal.below(truth + slack, or_at=True)
    shares = np.clip((np.append(DECILES, 2)[:, None, None] - below) / (at - below + 1e-12), 0, 1)
    return (np.where(np.isnan(truth), 0, shares) @ weights).T
