"""The weighting over time: single steps, or means over months, seasons or years; and their rise."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from co2_opinf.arrays import Flags, Floats, Index, Ints, slices
from co2_opinf.errors import SettingError
from co2_opinf.field.calendar import DAY, Calendar
from co2_opinf.field.clock import Clock, positions
from co2_opinf.field.steps import in_run, on_clock
from co2_opinf.field.weighting import Weighting, ranges

# Gives the (steps, places) values at some steps.
Read = Callable[[Ints], Floats]

_INITIALS = "JFMAMJJASOND" * 2
# The length in months, and the months from 0 for January in which one begins.
_NAMED = {"month": (1, range(12)), "season": (3, (2, 5, 8, 11)), "year": (12, (0,))}
# A step is shared between two periods only if it is no longer than a dekad, or than this share of
# a period; or if no more than a sliver of it lies in one of them.
_DEKAD, _SPLIT_SHARE, _SLIVER = 11 * DAY, 0.2, 2 * DAY
# A mean needs values for this share of its time.
ENOUGH_SEEN = 0.8
_VALUES_AT_ONCE = 2**22


@dataclass(frozen=True, eq=False)
class Periods:
    """What a forecast has values for.

    Attributes
    ----------
    means : Weighting
        Of each period's steps, by the time that they spend in it.
    earlier : Weighting or None
        The same a year before, if what is wanted is the rise since then.
    first, last : (g,) ndarrays
        The first and last step whose middle lies in each.
    months : (g, 2) ndarray or None
        The month in which each begins, and that after its end. None for single steps.
    """

    clock: Clock
    mean_over: str | None
    means: Weighting
    earlier: Weighting | None
    first: Ints
    last: Ints
    months: Ints | None

    @classmethod
    def of(
        cls, clock: Clock, steps: Ints, mean_over: str | None = None, rise: bool = False
    ) -> "Periods":
        """Each of the ascending `steps`; or any whole periods from the first to the last."""
        if mean_over is None:
            earlier = Weighting.each(_a_year_before(clock, steps)) if rise else None
            return cls(clock, None, Weighting.each(steps), earlier, steps, steps, None)
        months = _filled_periods(clock, steps, mean_over)
        means, first, last = _shares(clock, months, mean_over)
        earlier = _shares(clock, months - 12, mean_over)[0] if rise else None
        found = cls(clock, mean_over, means, earlier, first, last, months)
        return found[np.flatnonzero((first >= steps[0]) & (last <= steps[-1]))]

    def among(self, steps: Ints) -> "Periods":
        """The same kind of periods, among other `steps`."""
        return self.of(self.clock, steps, self.mean_over, self.earlier is not None)

    def __len__(self) -> int:
        return len(self.first)

    def __getitem__(self, rows: Index) -> "Periods":
        return Periods(
            self.clock,
            self.mean_over,
            self.means[rows],
            None if self.earlier is None else self.earlier[rows],
            self.first[rows],
            self.last[rows],
            None if self.months is None else self.months[rows],
        )

    def in_run(self, run: int) -> "Periods":
        """With its steps numbered as those of a `run` are."""

        def moved(times: Weighting) -> Weighting:
            return times.with_items(in_run(times.items, run))

        earlier = None if self.earlier is None else moved(self.earlier)
        return replace(self, means=moved(self.means), earlier=earlier)

    @cached_property
    def weights(self) -> Weighting:
        """What each value is of the steps."""
        return self.means if self.earlier is None else self.means - self.earlier

    @property
    def bounds(self) -> Floats:
        """(g, 2) start and end. Those of a mean are local dates."""
        if self.months is None:
            return self.clock.bounds(self.first)
        return _calendar(self.clock).month_starts(self.months)

    @property
    def stamps(self) -> Floats:
        """A mean is stamped at its start."""
        return self.clock.stamps(self.first) if self.months is None else self.bounds[:, 0]

    @property
    def positions(self) -> Floats | Ints:
        """Of the stamps, on the scale that users' dates are compared on."""
        if self.months is None:
            return positions(self.stamps, self.clock.calendar)
        return _calendar(self.clock).day_numbers(self.stamps)

    @property
    def plural(self) -> str | None:
        """What several means are called."""
        return (
            self.mean_over
            and f"whole {self.mean_over}{'s' if self.mean_over in _NAMED else ' periods'}"
        )

    def label(self, row: int) -> str:
        """A date, "2025-03", "2025", or "DJF 2011", with the year in which the months end."""
        if self.months is None:
            return self.clock.date(self.first[row])
        first, after = self.months[row].tolist()
        year = f"{(after - 1) // 12:04}"
        if after - first == 1:
            return f"{year}-{first % 12 + 1:02}"
        return (
            year
            if self.mean_over == "year"
            else f"{_INITIALS[first % 12 :][: after - first]} {year}"
        )

    def applied(self, read: Read, normal: Read, width: int) -> Floats:
        """(g, `width`) values of a record that may have gaps.

        A gap counts with the `normal` for its step, plus the mean anomaly of the others. A mean
        that lacks over a fifth of its time is NaN.
        """
        values = _seen_means(self.means, read, normal, width)
        if self.earlier is None:
            return values
        return values - _seen_means(self.earlier, read, normal, width)


def months_in(mean_over: Any) -> tuple[int, Any]:
    """How many months a period lasts, and those in which one begins, from 0 for January.

    Examples
    --------
    >>> months_in("NDJFM")
    (5, [10])
    """
    if isinstance(mean_over, str) and mean_over in _NAMED:
        return _NAMED[mean_over]
    initials = mean_over.upper() if isinstance(mean_over, str) else ""
    starts = [month for month in range(12) if _INITIALS.startswith(initials, month)]
    if len(starts) != 1 or len(initials) > 12:
        raise SettingError(
            "mean_over must be one of month, season, year, or the initials of one run of months "
            f"such as OND or JJAS, not {mean_over!r}. For one month, take each and select it."
        )
    return len(initials), starts


def _calendar(clock: Clock) -> Calendar:
    if clock.calendar is None:
        raise SettingError("mean_over needs a time axis with dates.")
    return clock.calendar


def _filled_periods(clock: Clock, steps: Ints, mean_over: str) -> Ints:
    """The (g, 2) `months` of the periods in and around `steps` that the record's steps fill."""
    calendar, (length, starts) = _calendar(clock), months_in(mean_over)
    if clock.step_length > 0.9 * calendar.year and not clock.has_known_bounds:
        raise SettingError(
            f"mean_over={mean_over!r} needs to know which months each step stands for, and the "
            "dates do not say. Give the record time bounds, or leave mean_over out."
        )
    first, last = calendar.month_numbers(clock.bounds(steps[[0, -1]]).diagonal())
    months = np.arange(first - 1, last + 2)
    months = months[np.isin(months % 12, starts)]
    is_filled = _has_months(clock, months[:, None] + np.arange(length)).all(axis=1)
    return months[is_filled, None] + [0, length]


def _has_months(clock: Clock, months: Ints) -> Flags:
    """Whether the record's steps cover each of `months`, as they do not with summers only."""
    calendar = _calendar(clock)
    if clock.step_length < calendar.year / 8 or months.size == 0:
        return np.isin(months % 12, clock.season)
    middles = calendar.month_starts(months) + 15 * DAY
    bounds = clock.bounds(_steps_around(clock, middles))
    rows = np.searchsorted(bounds[:, 0], middles) - 1
    return (rows >= 0) & (middles < bounds[rows, 1])


def _steps_around(clock: Clock, stamps: Floats) -> Ints:
    """The steps in season from somewhat before the first of `stamps` to after the last."""
    ends = (
        np.array([stamps.min(), stamps.max()]) - clock.stamps(np.zeros(1, int))
    ) / clock.step_length
    reach = 3 + int(10 * DAY / clock.step_length)
    steps = np.arange(int(ends[0]) - reach, int(ends[1]) + reach + 1)
    return steps[clock.in_season(steps)]


def _shares(clock: Clock, months: Ints, mean_over: str) -> tuple[Weighting, Ints, Ints]:
    """The `means`, `first` and `last` of the periods between these (g, 2) `months`."""
    calendar, none = _calendar(clock), np.empty(0, int)
    if len(months) == 0:
        return Weighting.each(none), none, none
    edges = calendar.universal(calendar.month_starts(months))
    steps = _steps_around(clock, edges)
    lower, upper = clock.bounds(steps).T
    upper = np.where(upper > lower, upper, lower + clock.step_length)
    rows, starts = ranges(
        np.searchsorted(upper, edges[:, 0], "right"), np.searchsorted(lower, edges[:, 1])
    )
    begin, end = np.repeat(edges, np.diff(starts), axis=0).T
    lengths = (upper - lower)[rows]
    inside = np.minimum(upper[rows], end) - np.maximum(lower[rows], begin)
    is_split = np.minimum(inside, lengths - inside) > _SLIVER
    if (is_split & (lengths > np.maximum(_DEKAD, _SPLIT_SHARE * (end - begin)))).any():
        start, stop = (clock.date_of(each[rows[is_split.argmax()]]) for each in (lower, upper))
        raise SettingError(
            f"mean_over={mean_over!r} would cut the model's steps of {clock.step_label}, such as "
            f"that from {start} to {stop}. Choose months that hold whole steps, or finer data."
        )
    totals = np.repeat(np.add.reduceat(inside, starts[:-1]), np.diff(starts))
    first, after = np.searchsorted((lower + upper) / 2, edges).T
    return Weighting(steps[rows], inside / totals, starts), steps[first], steps[after - 1]


def _a_year_before(clock: Clock, steps: Ints) -> Ints:
    """The step nearest to the same date in the year before; for 29 February, to the 28th."""
    calendar, year = clock.calendar, clock.year or 0
    if year < 0.9:
        raise SettingError(
            "rise needs a time axis with dates or a period, and steps of no more than a year."
        )
    if calendar is None or clock.period or clock.month_offsets or clock.slot_months:
        return steps - round(year)
    stamps = calendar.local(clock.stamps(on_clock(steps)))
    months = calendar.month_numbers(stamps)
    then: Floats = stamps - calendar.month_starts(months) + calendar.month_starts(months - 12)
    then = calendar.universal(then - DAY * (then >= calendar.month_starts(months - 11)))
    offered = _steps_around(clock, then)
    halfway = (clock.stamps(offered[:-1]) + clock.stamps(offered[1:])) / 2
    return offered[np.searchsorted(halfway, then)]


def _seen_means(means: Weighting, read: Read, normal: Read, width: int) -> Floats:
    if means.is_single:
        return read(means.items)
    usual, anomalies, seen = np.zeros((3, len(means), width))
    length = int(np.clip(_VALUES_AT_ONCE // width, 1, 512))
    for some in slices(len(means.items), length):
        (rows, weights), normals = means.share_of(some), normal(means.items[some])
        own = read(means.items[some]) - normals
        usual[rows] += weights @ normals
        anomalies[rows] += weights @ np.nan_to_num(own)
        seen[rows] += weights @ ~np.isnan(own)
    return usual + anomalies / np.where(seen >= ENOUGH_SEEN, seen, np.nan)
