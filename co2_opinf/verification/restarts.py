"""Forecasts restarted from observed states, and the sums of their errors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from co2_opinf.arrays import ALL, Flags, Floats, Ints
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import on_clock, run_of
from co2_opinf.field.weighting import Weighting
from co2_opinf.forecasting.climate import Climate, Thirds
from co2_opinf.forecasting.forecast import Forecast, slack_at
from co2_opinf.forecasting.observed import Observed
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.regions import Region
from co2_opinf.methods.distribution import Distribution
from co2_opinf.methods.history import History
from co2_opinf.methods.marginal import Ensemble, Marginal, clipped
from co2_opinf.passes import Block, Tally, run_pass
from co2_opinf.verification.stages import Stage
from co2_opinf.verification.sums import OF_THE_BAND, area_sums, band_sums, point_sums

DECILES = np.arange(1, 10) / 10

# The most training values that are ranked, and the most leads times origins worked out at once.
_MOST_RANKED, _FORECASTS_AT_ONCE = 2**25, 2**17
_MEANS_KEPT = 8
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
    has_gaps : bool
        Whether some cell lacks some step.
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
    has_gaps: bool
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
    forecasters = {name: stage.models[name].variables[variable].forecaster for name in methods}
    leading = max(methods, key=lambda name: forecasters[name].has_spread)
    matrix = stage.matrices[variable]
    observed = stage.observed(leading, variable)
    places = restarts.places(matrix.frame)
    climate = None
    if restarts.spreads is not None and (restarts.spreads or forecasters[leading].has_spread):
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
    _kept: dict[bytes, tuple[Floats, Thirds | None]] = field(default_factory=dict)

    def __call__(self, block: Block, tally: Tally) -> None:
        restarts, origin = self.restarts, int(block.steps[-1])
        index = int(np.searchsorted(restarts.origins[self.rows], origin))
        targets = restarts.targets[self.rows[index]]
        scored = targets >= 0
        periods = restarts.periods[targets[scored]].in_run(int(run_of(block.steps[-1])))
        steps = np.unique(periods.means.items[periods.means.items > origin])
        recent = History(block.steps, block.values)
        leads = np.searchsorted(self.leads, steps - origin)
        forecasts = {
            name: self.stage.forecast(name, restarts.variable, recent, steps, own[index, leads])
            for name, own in self.coefficients.items()
        }
        truth, thirds = self._observations(forecasts, periods)
        truths = {
            name: self._beside(own.distribution, periods, truth) for name, own in forecasts.items()
        }
        if self.everywhere is None:
            tables = self._at_the_places(forecasts, periods, truth, truths)
        else:
            tables = self._over_the_field(forecasts, periods, truth)
        for name, forecast in forecasts.items():
            if thirds is not None:
                self._add_bands(
                    tables[name], name, forecast, periods, truths[name], thirds, scored, tally
                )
        shape = next(iter(tables.values())).shape
        for number, name in enumerate(restarts.methods):
            # A method that could not be fitted again has no scores.
            table = _by_lead(tables[name] if name in tables else np.full(shape, np.nan), scored)
            tally.collect(number, table[None]) if restarts.by_origin else tally.add(number, table)
        tally.collect("rows", self.rows[[index]])

    def _observations(
        self, forecasts: Mapping[str, Forecast], periods: Periods
    ) -> tuple[Floats, Thirds | None]:
        """What happened, and the thirds. Neighbouring origins share means, so a few are kept."""
        key = periods.means.items.tobytes()
        if (found := self._kept.get(key)) is None:
            leading = max(forecasts.values(), key=lambda each: each.variable.forecaster.has_spread)
            thirds = leading.thirds(periods, self.places, self.climate) if self.climate else None
            found = self.observed.over(periods, self.everywhere or self.places), thirds
            if len(self._kept) >= _MEANS_KEPT:
                self._kept.clear()
            if periods.mean_over:
                self._kept[key] = found
        return found

    def _beside(self, forecast: Distribution, periods: Periods, truth: Floats) -> Floats:
        """The `truth` at the places. A region's error is that over the cells that were seen."""
        if self.everywhere is not None:
            truth = truth[:, self.places.index]
        elif self.restarts.has_gaps and not self.places.is_single:
            truth = replace(self.observed, filler=forecast).over(periods, self.places)
        return (
            truth if self.places.totals.all() else np.where(self.places.totals > 0, truth, np.nan)
        )

    def _at_the_places(
        self,
        forecasts: Mapping[str, Forecast],
        periods: Periods,
        truth: Floats,
        truths: Mapping[str, Floats],
    ) -> dict[str, Floats]:
        """(periods, places, COLUMNS) sums of each mean."""
        first, places = next(iter(forecasts.values())), self.places
        seen = self._beside(first.climatology(periods), periods, truth)
        anomalies = seen - first.normal(periods, places)
        return {
            name: point_sums(own.mean(periods, places) - truths[name], anomalies)
            for name, own in forecasts.items()
        }

    def _over_the_field(
        self, forecasts: Mapping[str, Forecast], periods: Periods, truth: Floats
    ) -> dict[str, Floats]:
        """(periods, COLUMNS) sums of each mean."""
        assert self.everywhere is not None
        first, frame = next(iter(forecasts.values())), self.observed.variable.frame
        means = [own.by_tile(periods, self.everywhere) for own in forecasts.values()]
        normal = partial(first.climatology(periods).mean_at, periods.weights)
        truth = truth.astype(frame.dtype, copy=False)
        has_gaps = bool(np.isnan(truth @ np.ones_like(truth[0])).any())
        sums = area_sums(means, truth, frame.weights, has_gaps, normal)
        return dict(zip(forecasts, sums, strict=True))

    def _add_bands(
        self,
        table: Floats,
        name: str,
        forecast: Forecast,
        periods: Periods,
        truth: Floats,
        thirds: Thirds,
        scored: Flags,
        tally: Tally,
    ) -> None:
        """Add the sums of the method's distribution, if it has one, to its `table`."""
        weights, has_spread = self.restarts.weights, forecast.variable.forecaster.has_spread
        if has_spread:
            marginals = forecast.marginals(periods, self.places)
        else:
            marginals = self._dressed(name, forecast, periods, scored)
            thirds = thirds._replace(piled=None)
        for some, marginal in marginals:
            sums = band_sums(marginal, truth[:, some], thirds.at(some))
            if weights is None:
                table[:, some, OF_THE_BAND] = sums
                continue
            table[:, OF_THE_BAND] += weights[some] @ sums
            if has_spread:
                below = _below_deciles(marginal, truth[:, some], thirds.slack[some])
                tally.add("deciles", _by_lead((below @ weights[some]).T, scored))

    def _dressed(
        self, name: str, forecast: Forecast, periods: Periods, scored: Flags
    ) -> Iterator[tuple[slice, Marginal | Ensemble]]:
        """A reference is as unsure as its errors in training show it to be."""
        places, spreads, climate = self.places, self.restarts.spreads or {}, self.climate
        if climate is None or name not in spreads:
            return
        mean = forecast.mean(periods, places)
        limits = forecast.limits(periods).less(forecast.reference(periods, places))
        if name == "climatology" and climate.size >= _FEWEST_MEMBERS:
            yield ALL, Ensemble(clipped(mean + climate.departures(periods), limits))
        else:
            width = climate.relative_spread(periods) if name in _SEASONAL else 1
            yield ALL, Marginal(mean, width * spreads[name][scored], None, limits)


def _by_lead(table: Floats, scored: Flags) -> Floats:
    """With rows of 0 for the leads that are not `scored`."""
    if scored.all():
        return table
    whole = np.zeros_like(table, shape=(len(scored), *table.shape[1:]))
    whole[scored] = table
    return whole


def _below_deciles(marginal: Marginal | Ensemble, truth: Floats, slack: Floats) -> Floats:
    """(10, k, p) whether below each decile, and seen at all. A tie, as on a bound, is shared."""
    below, at = marginal.below(truth - slack), marginal.below(truth + slack)
    shares = np.clip((np.append(DECILES, 2)[:, None, None] - below) / (at - below + 1e-12), 0, 1)
    return np.where(np.isnan(truth), 0, shares)
