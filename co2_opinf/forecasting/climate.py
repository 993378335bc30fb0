"""The season's own values in training: their thirds, and the odds that a forecast gives each."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import on_clock, rows_by_run
from co2_opinf.forecasting.periods import Periods
from co2_opinf.methods.marginal import Ensemble, Marginal

THIRDS = np.array([1, 2]) / 3

# A step's season is the same time of day within a week of the nearest pentad of the year.
_WEEKS, _PENTADS = 52, 73
_FEWEST_VALUES, _MOST_MEMBERS = 3, 48
# What remains of a forecast's departure from the usual odds, where a whole third is piled up.
_KEPT_AT_A_BOUND = 0.4


class Thirds(NamedTuple):
    """Of the season of each of g periods, at p places. NaN where too little is known.

    Attributes
    ----------
    thresholds : (2, g, p) ndarray
    shares : (2, g, p) ndarray
        Of the lowest third, and of the lower two. Only ties make them other than 1/3 and 2/3.
    slack : (p,) ndarray
        Values that differ by less are equal but for rounding.
    usual, piled : (2, g, p) and (g, p) ndarrays, or None
        For a bounded field: those two probabilities in the model's own climate, and the part of a
        third that this climate has on the bounds.
    """

    thresholds: Floats
    shares: Floats
    slack: Floats
    usual: Floats | None = None
    piled: Floats | None = None

    def at(self, places: slice) -> "Thirds":
        return Thirds._make(own if own is None else own[..., places] for own in self)

    @property
    def edges(self) -> Floats:
        """(2, g, p) below these, a value is in the lowest third, or in the lower two.

        A value on a threshold belongs to the outer third, so that no rain is dry. Where the two are
        one, as in water that never freezes, it is normal.
        """
        low, high = self.thresholds
        inward = np.where(high - low > 2 * self.slack, self.slack, -self.slack)
        return np.stack([low + inward, high - inward])

    def odds(self, forecast: Marginal | Ensemble) -> Floats:
        """(2, g, p) probabilities of the lowest third, and of the lower two.

        They are those that the `forecast` gives to the `edges`. But a fitted distribution cannot
        tell values near a bound apart, as in a dry season: it piles them on the bound. There only
        its departure from the usual counts. With w `piled`, and z the normal score::

            z(odds) = z(usual + w (shares - usual)) + (1 - 0.6 w) (z(forecast) - z(usual))
        """
        edges = self.edges
        odds = np.stack([forecast.below(edge) for edge in edges]) + 0 * edges
        if self.usual is None or self.piled is None:
            return odds
        level = _score(self.usual + self.piled * (self.shares - self.usual))
        moved = (1 - (1 - _KEPT_AT_A_BOUND) * self.piled) * (_score(odds) - _score(self.usual))
        # What is certain, as an observed step is, stays so.
        is_moved = (self.piled > 0) & (odds > 0) & (odds < 1)
        return np.maximum.accumulate(np.where(is_moved, ndtr(level + moved), odds))


@dataclass(frozen=True, eq=False)
class Climate:
    """The training `periods` of each of the `runs`, whose (periods, p) values `read` gives."""

    periods: Periods
    runs: tuple[int, ...]
    read: Callable[[Periods], Floats]
    slack: Floats
    _found: dict[tuple[str, int, int], Floats] = field(default_factory=dict)

    @classmethod
    def of(
        cls, like: Periods, steps: Ints, read: Callable[[Periods], Floats], slack: Floats
    ) -> "Climate":
        """For periods `like` these, from the training `steps`, of which there may be none."""
        periods = like.among(np.unique(on_clock(steps))) if len(steps) else like[:0]
        return cls(periods, tuple(rows_by_run(steps)), read, slack)

    @cached_property
    def size(self) -> int:
        """How many values a season has, as a rule."""
        return round(len(self.periods) * len(self.runs) / max(len(self._own_seasons), 1))

    def thirds(self, periods: Periods) -> Thirds:
        found = self._by_season(self._thirds, self._seasons(periods))
        return Thirds(found[:2], found[2:], self.slack)

    def departures(self, periods: Periods) -> Floats:
        """(m, g, p) of a season's values from their mean, in order; of many, their quantiles."""
        return self._by_season(self._departures, self._seasons(periods))

    def relative_spread(self, periods: Periods) -> Floats | float:
        """(g, p) each season's deviation over that of all, as far as they differ beyond chance."""
        if len(self.periods) == 0:
            return 1
        overall, kept = self._seasonality
        own = self._by_season(self._deviation, self._seasons(periods))
        return 1 + kept * np.nan_to_num(own / overall - 1)

    @cached_property
    def _seasonality(self) -> tuple[Floats, float]:
        """(p,) RMS of the seasons' deviations, and the share of their differences that is real."""
        deviations = self._by_season(self._deviation, self._own_seasons)
        counts = np.maximum(np.count_nonzero(np.isfinite(deviations), axis=0), 1)
        overall = np.sqrt(np.nansum(deviations**2, axis=0) / counts)
        overall[overall <= self.slack] = np.nan
        differences = np.nansum((deviations / overall - 1) ** 2) / counts.sum()
        years = len(self.runs) * (self.periods.last[-1] - self.periods.first[0] + 1) / self._year
        return overall, max(0, 1 - 1 / (2 * years * differences + 1e-300))

    @property
    def _year(self) -> float:
        """In steps; 1 if training is too short to tell seasons apart."""
        first, last, year = self.periods.first, self.periods.last, self.periods.clock.year or 1
        return year if len(first) and last[-1] - first[0] + 1 >= 0.99 * year else 1

    def _seasons(self, periods: Periods) -> Ints:
        """(g, 2) the number of each one's part of the year, and of the day."""
        cycles, count = periods.clock.cycles, min(round(self._year), _PENTADS) or 1
        if periods.months is not None:
            return np.outer(periods.months[:, 0] % 12, [count > 1, 0])
        in_year = np.round(periods.first / self._year * count).astype(int) % count
        return np.column_stack([in_year, periods.first % round(cycles[1] if cycles[1:] else 1)])

    @cached_property
    def _own_seasons(self) -> Ints:
        return np.unique(self._seasons_in_training, axis=0)

    @cached_property
    def _seasons_in_training(self) -> Ints:
        return self._seasons(self.periods)

    def _by_season(self, summary: Callable[[Floats], Floats], seasons: Ints) -> Floats:
        """(..., seasons, p) the `summary` of each one's values, which is worked out once."""
        keys = [(summary.__name__, in_year, in_day) for in_year, in_day in seasons.tolist()]
        for key in {*keys} - self._found.keys():
            self._found[key] = summary(self._values(*key[1:]))
        return np.stack([self._found[key] for key in keys], axis=-2)

    def _values(self, in_year: int, in_day: int) -> Floats:
        """(m, p) of one season; all NaN at a place that has too few."""
        is_own, year = self._seasons_in_training == (in_year, in_day), self._year
        if self.periods.months is None and year > _WEEKS:
            apart = self.periods.first - in_year * year / min(round(year), _PENTADS)
            is_own[:, 0] = np.abs((apart + year / 2) % year - year / 2) <= year / _WEEKS
        if len(periods := self.periods[np.flatnonzero(is_own.all(axis=1))]) == 0:
            return np.full((1, len(self.slack)), np.nan)
        values = np.concatenate([self.read(periods.in_run(run)) for run in self.runs], dtype=float)
        values[:, np.count_nonzero(~np.isnan(values), axis=0) < _FEWEST_VALUES] = np.nan
        return values

    def _thirds(self, values: Floats) -> Floats:
        """(4, p) thresholds and shares."""
        ranked, counts = _ranked(values)
        thirds = Thirds(
            _at_ranks(ranked, np.outer(THIRDS, counts - 1)), THIRDS[:, None], self.slack
        )
        lower, upper = (
            np.count_nonzero(ranked < thirds.thresholds[:, None] + side * self.slack, axis=1)
            for side in (-1, 1)
        )
        below = np.where(thirds.edges < thirds.thresholds, lower, upper)
        # Half a value either way keeps a threshold that was never passed from being certain.
        shares = np.where(upper - lower > 1, (below + 0.5) / (counts + 1), thirds.shares)
        return np.concatenate([thirds.thresholds, shares])

    def _departures(self, values: Floats) -> Floats:
        (ranked, counts), members = _ranked(values), min(self.size, _MOST_MEMBERS)
        ranks = np.outer((np.arange(members) + 0.5) / members, counts) - 0.5
        mean = np.nansum(values, axis=0) / np.maximum(counts, 1)
        return (_at_ranks(ranked, ranks.clip(0, counts - 1)) - mean).astype(np.float32)

    def _deviation(self, values: Floats) -> Floats:
        return np.ma.masked_invalid(values).std(axis=0, ddof=1).filled(np.nan)


def _ranked(values: Floats) -> tuple[Floats, Ints]:
    """(m, p) `values` in order, with NaN last; and how many each place has."""
    return np.sort(values, axis=0), np.count_nonzero(~np.isnan(values), axis=0)


def _at_ranks(ranked: Floats, ranks: Floats) -> Floats:
    """(q, p) values at `ranks`, which count from 0 and need not be whole."""
    below, above = (
        np.take_along_axis(ranked, own(ranks).astype(int), 0) for own in (np.floor, np.ceil)
    )
    return below + (ranks - np.floor(ranks)) * (above - below)


def _score(probability: Floats) -> Floats:
    return ndtri(np.clip(probability, 1e-4, 1 - 1e-4))
