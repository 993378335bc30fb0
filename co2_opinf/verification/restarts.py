"""Forecasts restarted from observed states, and the sums of their errors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from co2_opinf.arrays import ALL, Flags, Floats, Ints
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import on_clock, run_of
from co2_opinf.field.weighting import Weighting
from co2_opinf.forecasting.climate import Climate, Season, odds_below, third_edges
from co2_opinf.forecasting.forecast import Forecast, slack_at
from co2_opinf.forecasting.observed import Observed
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.regions import Region
from co2_opinf.methods.history import History
from co2_opinf.methods.marginal import Ensemble, Marginal, clipped
from co2_opinf.passes import Block, Tally, run_pass
from co2_opinf.verification.stages import Stage
from co2_opinf.verification.sums import OF_THE_BAND, area_sums, band_sums, point_sums

DECILES = np.arange(1, 10) / 10

# The most training values that are ranked, and the most leads times origins worked out at once.
_MOST_RANKED, _FORECASTS_AT_ONCE = 2**25, 2**17
_TRUTHS_KEPT = 8
# With fewer values in a season, a normal distribution is the stronger climatology.
_FEWEST_MEMBERS = 10
# The error of these references is that of the target's season; of the others, the start's too.
_SEASONAL = ("climatology", "trend", "damped", "scaling")


@dataclass(frozen=True, eq=False)
class Restarts:
    """Which forecasts of one `variable` to make, and what to judge them on.

    Attributes
    ----------
    targets : (origins, leads) ndarray
        The row of `periods` that each forecast is of; -1 where there is no data to judge it by.
    region, cells
        The places: the mean over a region, as users give it; or else these cells of the grid.
    weights : (cells,) ndarray or None
        If given, the cells are a sample that stands for the whole field.
    spreads : dict or None
        For each reference, the (leads, places) RMS of its own errors in training. None if only
        means are judged, which is far cheaper.
    by_origin : bool
        Keep the sums of each origin apart, rather than only their total.
    """

    variable: str
    methods: list[str]
    origins: Ints
    leads: Ints
    periods: Periods
    targets: Ints
    region: Any
    cells: Ints | None
    weights: Floats | None
    spreads: Mapping[str, Floats] | None
    by_origin: bool

    def places(self, frame: Frame) -> Weighting:
        places = Region.of(frame, self.region).places
        return places if self.cells is None else places[self.cells]


def restart(
    stage: Stage, restarts: Restarts, progress: bool | None, series: Floats | None = None
) -> Tally:
    """Make the stage's share of the forecasts.

    Parameters
    ----------
    series : (steps, places) ndarray, optional
        The training values, if they have been read already.

    Returns
    -------
    Tally
        Under each method's number, (origins, leads, [places,] COLUMNS) sums, or their total without
        the first axis; their ``"rows"`` among the origins; and ``"deciles"``, the (leads, 10) area
        below each, and in all.
    """
    rows, variable, tally = stage.owns(restarts.origins), restarts.variable, Tally()
    rows = rows[(restarts.targets[rows] >= 0).any(axis=1)]
    methods = [name for name in restarts.methods if name in stage.models]
    if rows.size == 0 or not methods:
        return tally
    observed, matrix = stage.observed(methods[0], variable), stage.matrices[variable]
    places, climate = restarts.places(matrix.frame), None
    forecasters = {name: stage.models[name].variables[variable].forecaster for name in methods}
    if restarts.spreads is not None and (
        restarts.spreads or any(own.has_spread for own in forecasters.values())
    ):
        climate = _climate(observed, stage.trained(variable), restarts.periods, places, series)
    everywhere = (
        None if restarts.weights is None else Weighting.each(np.arange(matrix.frame.cells.size))
    )

    leads = restarts.leads
    if restarts.periods.mean_over:
        last = restarts.periods.last[restarts.targets[rows].max(axis=1)]
        # A period may have a share in the step after its last.
        leads = 1 + np.arange((last - on_clock(restarts.origins[rows])).max() + 1)
    for some in np.array_split(
        rows, min(1 + len(rows) * len(leads) // _FORECASTS_AT_ONCE, len(rows))
    ):
        origins = restarts.origins[some]
        coefficients = {
            name: own.coefficients(
                stage.histories[name][variable], origins, leads, stage.drivers(name, variable)
            )
            for name, own in forecasters.items()
        }
        job = _Judge(
            stage, restarts, observed, places, everywhere, climate, some, leads, coefficients
        )
        blocks = [stage.rows_before(methods, variable, origin) for origin in origins]
        tally = tally.followed_by(run_pass(matrix, [job], "Restarting", progress, blocks)[0])
    return tally


def _climate(
    observed: Observed, steps: Ints, like: Periods, places: Weighting, series: Floats | None
) -> Climate:
    if series is None:
        steps = steps if len(steps) * len(places) <= _MOST_RANKED else steps[:0]
        series = observed.at(steps, places)
    normal = partial(observed.normal, places=places)
    read = partial(
        Periods.applied, read=History(steps, series).at, normal=normal, width=len(places)
    )
    return Climate.of(like, steps, read, slack_at(observed.variable, places))


@dataclass(frozen=True, eq=False)
class _Judge:
    """A job with one block for each of the `rows` of origins: the snapshots that it starts from.

    Attributes
    ----------
    everywhere : Weighting or None
        All cells, if the errors of the mean are summed over the whole field.
    coefficients : dict
        By method, for those origins and for `leads`, which count steps.
    """

    stage: Stage
    restarts: Restarts
    observed: Observed
    places: Weighting
    everywhere: Weighting | None
    climate: Climate | None
    rows: Ints
    leads: Ints
    coefficients: Mapping[str, Floats]
    _truths: dict[bytes, Floats] = field(default_factory=dict)

    def __call__(self, block: Block, tally: Tally) -> None:
        restarts, origin = self.restarts, int(block.steps[-1])
        index = int(np.searchsorted(restarts.origins[self.rows], origin))
        targets = restarts.targets[self.rows[index]]
        scored = targets >= 0
        periods = restarts.periods[targets[scored]].in_run(int(run_of(block.steps[-1])))
        steps = np.unique(periods.means.items[periods.means.items > origin])
        recent, leads = (
            History(block.steps, block.values),
            np.searchsorted(self.leads, steps - origin),
        )
        forecasts = {
            name: self.stage.forecast(name, restarts.variable, recent, steps, own[index, leads])
            for name, own in self.coefficients.items()
        }
        tables = self._tables(forecasts, periods, self._truth(periods), scored, tally)
        shape = next(iter(tables.values())).shape[1:]
        for number, name in enumerate(restarts.methods):
            table = np.zeros((len(scored), *shape))
            # A method that could not be fitted again has no scores.
            table[scored] = tables.get(name, np.nan)
            tally.collect(number, table[None]) if restarts.by_origin else tally.add(number, table)
        tally.collect("rows", self.rows[[index]])

    def _truth(self, periods: Periods) -> Floats:
        """Neighbouring origins forecast the same means, so the last few are kept."""
        key = periods.means.items.tobytes()
        if (truth := self._truths.get(key)) is None:
            truth = self.observed.over(periods, self.everywhere or self.places)
            if len(self._truths) >= _TRUTHS_KEPT:
                self._truths.clear()
            if periods.mean_over:
                self._truths[key] = truth
        return truth

    def _tables(
        self,
        forecasts: Mapping[str, Forecast],
        periods: Periods,
        truth: Floats,
        scored: Flags,
        tally: Tally,
    ) -> dict[str, Floats]:
        """By method, (periods, [places,] COLUMNS) sums."""
        places, first = self.places, next(iter(forecasts.values()))
        if self.everywhere is None:
            own = np.where(places.totals > 0, truth, np.nan)
            anomalies = own - first.normal(periods, places)
            tables = [
                point_sums(each.mean(periods, places) - own, anomalies)
                for each in forecasts.values()
            ]
        else:
            own = np.where(places.totals > 0, truth[:, places.index], np.nan)
            means = [each.by_tile(periods, self.everywhere) for each in forecasts.values()]
            normal = partial(first.climatology(periods).mean_at, periods.weights)
            frame = self.observed.variable.frame
            tables = [
                *area_sums(means, truth.astype(frame.dtype, copy=False), frame.weights, normal)
            ]
        if self.climate is not None:
            leading = max(forecasts.values(), key=lambda each: each.variable.forecaster.has_spread)
            season = leading.seasons(periods, places, self.climate)
            for table, (name, forecast) in zip(tables, forecasts.items(), strict=True):
                for some, marginal, odds in self._odds(name, forecast, periods, season, scored):
                    self._add_band(table, some, marginal, odds, own, season)
                    if (
                        forecast.variable.forecaster.has_spread
                        and self.restarts.weights is not None
                    ):
                        shares = np.zeros((len(scored), len(DECILES) + 1))
                        shares[scored] = self._below_deciles(marginal, own, some)
                        tally.add("deciles", shares)
        return dict(zip(forecasts, tables, strict=True))

    def _odds(
        self, name: str, forecast: Forecast, periods: Periods, season: Season, scored: Flags
    ) -> Iterator[tuple[slice, Marginal | Ensemble, Floats]]:
        """As `Forecast.odds`. A reference is as unsure as its errors in training show it to be."""
        places, spreads, climate = self.places, self.restarts.spreads or {}, self.climate
        assert climate is not None
        if forecast.variable.forecaster.has_spread:
            yield from forecast.odds(periods, places, season)
        elif name in spreads:
            mean = forecast.mean(periods, places)
            limits = forecast.limits(periods).less(forecast.reference(periods, places))
            marginal: Marginal | Ensemble
            if name == "climatology" and np.median(np.nan_to_num(season.counts)) >= _FEWEST_MEMBERS:
                marginal = Ensemble(clipped(mean + season.departures, limits))
            else:
                width = climate.relative_spread(season) if name in _SEASONAL else 1
                marginal = Marginal(mean, width * spreads[name][scored], None, limits)
            edges = third_edges(season.thirds, climate.slack)
            yield ALL, marginal, odds_below(marginal, edges, season.shares, None)

    def _add_band(
        self,
        table: Floats,
        some: slice,
        marginal: Marginal | Ensemble,
        odds: Floats,
        truth: Floats,
        season: Season,
    ) -> None:
        assert self.climate is not None
        truth, slack = truth[:, some], self.climate.slack[some]
        happened = truth < third_edges(season.thirds[..., some], slack)
        sums = band_sums(
            marginal, truth, slack, odds - happened, season.shares[..., some] - happened
        )
        if self.restarts.weights is None:
            table[:, some, OF_THE_BAND] = sums
        else:
            table[:, OF_THE_BAND] += self.restarts.weights[some] @ sums

    def _below_deciles(self, marginal: Marginal | Ensemble, truth: Floats, some: slice) -> Floats:
        """(k, 10) area below each decile, and in all. A tie, as on a bound, is shared evenly."""
        assert self.climate is not None and self.restarts.weights is not None
        truth, slack = truth[:, some], self.climate.slack[some]
        below, at = marginal.below(truth - slack), marginal.below(truth + slack, or_at=True)
        shares = np.clip(
            (np.append(DECILES, 2)[:, None, None] - below) / (at - below + 1e-12), 0, 1
        )
        return (np.where(np.isnan(truth), 0, shares) @ self.restarts.weights[some]).T
