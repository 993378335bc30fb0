"""The one path from a start to a distribution, and from that to the values that are asked for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from co2_opinf.arrays import ALL, Floats, Ints
from co2_opinf.checks import check_memory
from co2_opinf.field.weighting import Weighting
from co2_opinf.forecasting.climate import THIRDS, Climate, Thirds
from co2_opinf.forecasting.observed import Observed
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.variable import Variable
from co2_opinf.methods.bounds import Bounds, giving_way
from co2_opinf.methods.distribution import Distribution
from co2_opinf.methods.forecaster import Start
from co2_opinf.methods.history import Drivers
from co2_opinf.methods.marginal import Ensemble, Marginal
from co2_opinf.methods.noise import Draws

_BYTES_PER_DRAW = 16


@dataclass(frozen=True, eq=False)
class Forecast:
    """One variable from one start: what was `observed` up to it, and its `distribution` after it.

    Each method weighs `periods` and `places`, and gives (..., periods, places) departures from
    their `reference`.

    Attributes
    ----------
    stream : int
        Forecasts of different streams, such as runs, have independent members under one seed.
    """

    observed: Observed
    start: Start
    drivers: Drivers
    distribution: Distribution
    stream: int = 0
    _draws: dict[tuple[int, int], Draws] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        observed: Observed,
        start: Start,
        drivers: Drivers,
        steps: Ints,
        stream: int = 0,
        coefficients: Floats | None = None,
    ) -> "Forecast":
        """The forecast from `start` of the ascending `steps` after it.

        Parameters
        ----------
        coefficients : (steps, j + s) ndarray, optional
            The forecaster's, if they have been worked out for many origins at once.
        """
        variable, leads = observed.variable, steps - start.origin
        forecaster = variable.forecaster
        mended = forecaster.mended(start, drivers)
        if coefficients is None or mended is not start:
            origin = np.array([start.origin])
            coefficients = forecaster.coefficients(mended.history, origin, leads, drivers)[0]
        noise = partial(forecaster.noise, start, leads, drivers, coefficients)
        free = Distribution(
            variable.frame,
            forecaster,
            steps,
            coefficients,
            forecaster.start_maps(mended),
            find_noise=noise if forecaster.has_spread else None,
        )
        bounded = replace(free, bounds=_bounds_that_hold(variable, start, drivers, free))
        return cls(observed, start, drivers, bounded, stream)

    @property
    def variable(self) -> Variable:
        return self.observed.variable

    def reference(self, periods: Periods, places: Weighting) -> Floats:
        """(places,) what the values are departures from; NaN for a place that has no cell."""
        level = places.sums(self.variable.frame.reference[places.index])
        return np.where(places.totals > 0, level * (periods.earlier is None), np.nan)

    def limits(self, periods: Periods) -> Bounds:
        """Of the values, in the field's units."""
        low, high = self.distribution.bounds
        return Bounds(low, high) if periods.earlier is None else Bounds(low - high, high - low)

    def climatology(self, periods: Periods) -> Distribution:
        baseline, steps = self.variable.climatology, np.unique(periods.weights.items)
        assert baseline is not None
        return Distribution.of_baseline(self.variable.frame, baseline, steps)

    def normal(self, periods: Periods, places: Weighting) -> Floats:
        """What the training climatology gives."""
        return self.climatology(periods).mean(periods.weights, places)

    def ahead(self, periods: Periods) -> Weighting:
        """The weights of the steps that are forecast."""
        times = periods.weights
        is_ahead = times.items > self.start.origin
        return times if is_ahead.all() else times.where(is_ahead, self.distribution.steps[0])

    def mean(self, periods: Periods, places: Weighting) -> Floats:
        return _plus(
            self.distribution.mean(self.ahead(periods), places), self._known(periods, places)
        )

    def by_tile(self, periods: Periods, cells: Weighting) -> Callable[[slice], Floats]:
        """What gives the `mean` for some of the frame's columns, which are all among `cells`."""
        ahead, known = self.ahead(periods), self._known(periods, cells)
        if known is None:
            return partial(self.distribution.mean_at, ahead)
        return lambda tile: self.distribution.mean_at(ahead, tile) + known[:, tile]

    def members(
        self, periods: Periods, places: Weighting, count: int, seed: int, some: slice = ALL
    ) -> Floats:
        """`some` of so many paths."""
        paths = self.distribution.members(
            self.draws(count, seed), some, self.ahead(periods), places
        )
        return _plus(paths, self._known(periods, places))

    def marginals(
        self, periods: Periods, places: Weighting
    ) -> Iterator[tuple[slice, Marginal | Ensemble]]:
        """The distribution of each value, for some places at a time."""
        known = self._known(periods, places)
        for some, marginal in self.distribution.marginals(self.ahead(periods), places):
            yield some, marginal if known is None else marginal.rescaled(1, known[:, some])

    def quantiles(self, periods: Periods, places: Weighting, levels: Any) -> Floats:
        found = [own.quantiles(np.asarray(levels)) for _, own in self.marginals(periods, places)]
        return found[0] if len(found) == 1 else np.concatenate(found, axis=-1)

    def thirds(self, periods: Periods, places: Weighting, climate: Climate) -> Thirds:
        """Of `climate`. Where it has too few values, they are those of the model's own."""
        variable = self.variable
        own = climate.thirds(periods)
        lacking = np.isnan(own.thresholds)
        piles_up = variable.bounds.are_set and periods.earlier is None
        if not (variable.forecaster.has_spread and (piles_up or lacking.any())):
            return own
        low, high = np.subtract.outer(variable.bounds, self.reference(periods, places))
        usual, inside = np.empty(lacking.shape), np.empty(lacking.shape[1:])
        for some, modelled in self._climate_of_model(periods, places):
            part = own.at(some)
            np.copyto(part.thresholds, modelled.quantiles(THIRDS), where=lacking[..., some])
            usual[..., some] = part.odds(modelled)
            edges = high[some] - part.slack, low[some] + part.slack
            inside[:, some] = np.subtract(*map(modelled.below, edges))
        own = own._replace(shares=np.where(lacking, usual, own.shares))
        return own._replace(usual=usual, piled=np.minimum(3 * (1 - inside), 1)) if piles_up else own

    def draws(self, count: int, seed: int) -> Draws:
        """Of so many members; they are drawn once."""
        if (count, seed) not in self._draws:
            noise = self.distribution.noise
            size = count * int(noise.leads[-1]) * len(noise.maps) * _BYTES_PER_DRAW
            check_memory("The ensemble", size)
            self._draws[count, seed] = noise.draw(
                count, [seed, self.stream] if self.stream else seed
            )
        return self._draws[count, seed]

    def _known(self, periods: Periods, places: Weighting) -> Floats | None:
        """What the observed steps add to each value; None if no period has any."""
        times, origin = periods.weights, self.start.origin
        rows = np.unique(times.owners[times.items <= origin])
        if rows.size == 0:
            return None

        def best(steps: Ints) -> Floats:
            values, is_ahead = np.empty((len(steps), len(places))), steps > origin
            values[~is_ahead] = self.observed.at(steps[~is_ahead], places)
            if is_ahead.any():
                values[is_ahead] = self.distribution.mean(Weighting.each(steps[is_ahead]), places)
            return values

        # A gap gets the mean anomaly of its whole period, the forecast's part included.
        begun, known = periods[rows], np.zeros((len(periods), len(places)))
        whole = begun.applied(best, partial(self.observed.normal, places=places), len(places))
        known[rows] = whole - self.distribution.mean(self.ahead(begun), places)
        return known

    def _climate_of_model(
        self, periods: Periods, places: Weighting
    ) -> Iterator[tuple[slice, Marginal | Ensemble]]:
        """What the model would forecast if it knew nothing of the start, or of the year."""
        variable, times = self.variable, periods.weights
        forecaster, steps = variable.forecaster, np.unique(times.items)
        assert forecaster.fitted_baseline is not None
        cycle = Distribution.of_baseline(variable.frame, forecaster.fitted_baseline.cycle, steps)
        noise = partial(forecaster.climate_noise, steps)
        return replace(cycle, bounds=variable.bounds, find_noise=noise).marginals(times, places)


def slack_at(variable: Variable, places: Weighting) -> Floats:
    """(places,) how far rounding may move a value, such as one that lies on a bound."""
    size = places.sums(np.abs(variable.frame.reference[places.index]))
    return 8 * np.finfo(variable.frame.dtype).eps * (size + np.ptp(variable.provenance["range"]))


def kept_climate(variable: Variable, like: Periods, places: Weighting) -> Climate:
    """Of the training values that the model keeps; without them, of none."""
    kept = variable.kept if variable.keeps_training else None
    read = partial(Observed(variable, (kept,) if kept else ()).over, places=places)
    steps = kept.steps if kept else np.empty(0, int)
    return Climate.of(like, steps, read, slack_at(variable, places))


def _bounds_that_hold(
    variable: Variable, start: Start, drivers: Drivers, free: Distribution
) -> Bounds:
    """Those that were set, or those that were found and that this forecast does not disprove."""
    frame, level = variable.frame, np.nan
    if "bounds" in variable.settings or not variable.bounds.are_set:
        return variable.bounds
    cycle = max(round(frame.clock.year or 1), 1)
    if drivers.forcing is not None and len(free.steps) >= cycle:
        # Over a whole cycle, because one season may well press against a bound.
        means = free.mean(Weighting.each(free.steps[-cycle:]), frame.area_mean)
        level = means.mean() + frame.reference @ frame.weights
    seen = start.snapshots + frame.reference
    return giving_way(variable.bounds, frame.grid, variable.provenance["range"], seen, level)


def _plus(values: Floats, known: Floats | None) -> Floats:
    return values if known is None else values + known
