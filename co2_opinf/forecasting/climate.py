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
# What remains of a forecast's departure from even odds, where its distribution is least sure.
_KEPT_AT_A_BOUND = 0.4


class Season(NamedTuple):
    """Of the training values in one season, or in each of several; NaN where they are too few.

    Attributes
    ----------
    thirds : (2, ..., p) ndarray
    shares : (2, ..., p) ndarray
        Of the values in the lowest third, and in the lower two. Ties make them other than 1/3, 2/3.
    counts, deviation : (..., p) ndarrays
    departures : (m, ..., p) ndarray
        From their mean: the values themselves or, if they are many, their quantiles.
    """

    thirds: Floats
    shares: Floats
    counts: Floats
    deviation: Floats
    departures: Floats


@dataclass(frozen=True, eq=False)
class Climate:
    """The training `periods` of each of the `runs`, whose (periods, p) values `read` gives.

    Attributes
    ----------
    slack : (p,) ndarray
        Values that differ by less are equal but for rounding.
    """

    periods: Periods
    runs: tuple[int, ...]
    read: Callable[[Periods], Floats]
    slack: Floats
    _seasons: dict[tuple[int, ...], Season] = field(default_factory=dict)

    @classmethod
    def of(
        cls, like: Periods, steps: Ints, read: Callable[[Periods], Floats], slack: Floats
    ) -> "Climate":
        """For periods `like` these, from the training `steps`, of which there may be none."""
        periods = like.among(np.unique(on_clock(steps))) if len(steps) else like[:0]
        return cls(periods, tuple(rows_by_run(steps)), read, slack)

    def at(self, periods: Periods) -> Season:
        """The seasons of `periods`, along the axis before the last."""
        each = [self._season(key) for key in map(tuple, self._keys(periods).tolist())]
        return Season(*(np.stack(own, axis=-2) for own in zip(*each, strict=True)))

    def relative_spread(self, season: Season) -> Floats | float:
        """Its deviation over that of all seasons, as far as they differ by more than chance."""
        if len(self.periods) == 0:
            return 1
        overall, kept = self._seasonality
        return 1 + kept * np.nan_to_num(season.deviation / overall - 1)

    @cached_property
    def _seasonality(self) -> tuple[Floats, float]:
        """(p,) RMS of the seasons' deviations, and the share of their differences that is real."""
        keys = np.unique(self._own_keys, axis=0).tolist()
        deviations = np.array([self._season(tuple(key)).deviation for key in keys])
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

    def _phases(self, periods: Periods) -> tuple[Floats, Ints]:
        """The place of each in the year, in steps; and, for a single step, in the day."""
        cycles = periods.clock.cycles
        day = round(cycles[1]) if len(cycles) > 1 and periods.mean_over is None else 1
        return (periods.first + periods.last) / 2 % self._year, periods.first % day

    def _keys(self, periods: Periods) -> Ints:
        in_year, in_day = self._phases(periods)
        count = min(round(self._year), _PENTADS) or 1
        if periods.months is not None:
            return np.column_stack([periods.months[:, 0] % 12 * (count > 1), in_day])
        return np.column_stack([np.round(in_year / self._year * count).astype(int) % count, in_day])

    def _season(self, key: tuple[int, ...]) -> Season:
        if key not in self._seasons:
            is_own, year = (self._own_keys == key), self._year
            if self.periods.months is None and year > _WEEKS:
                middle = key[0] * year / min(round(year), _PENTADS)
                apart = (self._phases(self.periods)[0] - middle + year / 2) % year - year / 2
                is_own[:, 0] = np.abs(apart) <= year / _WEEKS
            periods = self.periods[np.flatnonzero(is_own.all(axis=1))]
            values = [self.read(periods.in_run(run)) for run in self.runs if len(periods)]
            none = np.full((1, len(self.slack)), np.nan)
            self._seasons[key] = self._summary(np.sort(np.concatenate([*values, none]), axis=0))
        return self._seasons[key]

    @cached_property
    def _own_keys(self) -> Ints:
        return self._keys(self.periods)

    def _summary(self, ranked: Floats) -> Season:
        """Of (m + 1, p) values that ascend, and end with NaN."""
        counts = np.count_nonzero(~np.isnan(ranked), axis=0)
        total = np.where(counts >= _FEWEST_VALUES, counts, np.nan)

        def at_ranks(ranks: Floats) -> Floats:
            ranks = ranks.clip(0, np.maximum(counts - 1, 0))
            below, above = (
                np.take_along_axis(ranked, own(ranks).astype(int), 0) for own in (np.floor, np.ceil)
            )
            return below + (ranks % 1) * (above - below) + 0 * total

        thirds, mean = at_ranks(np.outer(THIRDS, counts - 1)), np.nansum(ranked, axis=0) / total
        edges = third_edges(thirds, self.slack)
        ties = np.count_nonzero(np.abs(ranked - thirds[:, None]) <= self.slack, axis=1)
        # Half a value either way keeps a share that was never passed from being certain.
        shares = (np.count_nonzero(ranked < edges[:, None], axis=1) + 0.5) / (total + 1)
        levels = (np.arange(self._members) + 0.5) / self._members
        return Season(
            thirds,
            np.where(ties > 1, shares, THIRDS[:, None]),
            total,
            np.sqrt(np.nansum((ranked - mean) ** 2, axis=0) / (total - 1)),
            (at_ranks(np.outer(levels, counts) - 0.5) - mean).astype(np.float32),
        )

    @cached_property
    def _members(self) -> int:
        """As many as a season has values, if those are few."""
        seasons = len(np.unique(self._own_keys, axis=0)) or 1
        return int(np.clip(round(len(self.periods) * len(self.runs) / seasons), 1, _MOST_MEMBERS))


def third_edges(thirds: Floats, slack: Floats) -> Floats:
    """(2, ...) edges, below which a value is in the lowest third, or in the lower two.

    A value on a threshold belongs to the outer third, so that no rain is dry. Where the two are
    one, as in water that never freezes, it is normal.
    """
    inward = np.where(thirds[1] - thirds[0] > 2 * slack, slack, -slack)
    return np.stack([thirds[0] + inward, thirds[1] - inward])


def odds_below(
    forecast: Marginal | Ensemble,
    edges: Floats,
    shares: Floats,
    usual: Marginal | Ensemble | None,
    on_bounds: Floats | float = 0,
) -> Floats:
    """(2, ...) probabilities of the lowest third, and of the lower two.

    They are those that the `forecast` gives to the `edges`. But near a bound, as in a dry season,
    a fitted distribution cannot tell small values apart: it piles them `on_bounds`. There only its
    departure from the model's `usual` distribution counts, and moves the `shares` of training. With
    w the part of a third that is piled up, and z the normal score of a probability::

        z(odds) = z(usual + w (shares - usual)) + (1 - 0.6 w) (z(forecast) - z(usual))
    """
    odds = np.stack([forecast.below(edge) for edge in edges])
    if usual is not None:
        expected = np.stack([usual.below(edge) for edge in edges])
        piled = np.minimum(3 * on_bounds, 1)
        moved = (1 - (1 - _KEPT_AT_A_BOUND) * piled) * (_score(odds) - _score(expected))
        level = _score(expected + piled * (shares - expected))
        odds = np.where(piled > 0, ndtr(level + moved), odds)
    return np.maximum.accumulate(odds + 0 * edges)


def _score(probability: Floats) -> Floats:
    return ndtri(np.clip(probability, 1e-4, 1 - 1e-4))
