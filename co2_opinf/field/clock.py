"""The regular step behind a time axis: it numbers the stamps, and dates any other step."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.dates import parse_date
from co2_opinf.errors import DataError, SettingError
from co2_opinf.field.calendar import DAY, INSTANTS, Calendar, label_of
from co2_opinf.field.decoding import year_stamps
from co2_opinf.field.intervals import has_known_bounds, step_bounds

_ALL_MONTHS = tuple(range(12))
# A stray date lies further from the others than this many steps, and this share of their span.
_STRAY_STEPS, _STRAY_SHARE, _LONE_STRAY_SHARE = 48, 0.5, 0.1
# Absences are a habit if chance would explain them less often than this.
_CHANCE = 0.01


@dataclass(frozen=True)
class Clock:
    """Step 0 is the first stamp of the record; a gap is a step without a snapshot.

    Attributes
    ----------
    calendar : Calendar or None
        None for an axis of bare numbers.
    origin, step : float
        In seconds since 1970, or bare numbers; in months if `month_offsets` is set.
    month_anchor : (int, int)
        A monthly stamp lies halfway between the starts of the months this many months on ...
    month_offsets : 12 floats, or empty
        ... plus these seconds, by calendar month.
    slot_months, slot_offsets : tuples, or empty
        For composites that start afresh each year: a month, and seconds after its start, for each
        stamp of a year. `origin` then counts such stamps from year 0.
    period : float or None
        The user's length of the cycle in steps.
    season : tuple of int
        The calendar months, from 0, that forecasts fall in.
    times_of_day, weekdays : tuple of int, or empty for all
        Likewise the minutes after midnight, and the days of the week from 0 for Monday.
    in_years : bool
        Bare numbers are decimal years, so that 1 is the length of their cycle.
    """

    calendar: Calendar | None
    origin: float
    step: float
    month_anchor: tuple[int, int] = (0, 0)
    month_offsets: tuple[float, ...] = ()
    slot_months: tuple[int, ...] = ()
    slot_offsets: tuple[float, ...] = ()
    period: float | None = None
    season: tuple[int, ...] = _ALL_MONTHS
    times_of_day: tuple[int, ...] = ()
    weekdays: tuple[int, ...] = ()
    in_years: bool = False

    @property
    def step_length(self) -> float:
        """Mean length of a step in seconds, or in the axis's own numbers."""
        in_months = self.month_offsets and self.calendar
        return self.step * self.calendar.year / 12 if self.calendar and in_months else self.step

    @property
    def year(self) -> float | None:
        """Steps in a year, or in the user's period."""
        length = self.calendar.year if self.calendar else self.in_years
        return self.period or length / self.step_length or None

    @property
    def cycles(self) -> list[float]:
        """Lengths in steps of the cycles that the step resolves, the longest first."""
        day = self.calendar and not self.period and DAY / self.step_length
        return [length for length in (self.year, day) if length and length > 1.99]

    @property
    def step_label(self) -> str:
        if self.calendar is None:
            return f"{self.step:g}"
        if self.month_offsets:
            count, unit = (self.step / 12, "year") if self.step % 12 == 0 else (self.step, "month")
        else:
            count, unit = (
                (self.step / DAY, "day") if self.step >= DAY else (self.step / 3600, "hour")
            )
        return f"{count:.4g} {unit}{'' if count == 1 else 's'}"

    def stamps(self, steps: Ints) -> Floats:
        if self.calendar and self.slot_months:
            years, slots = np.divmod(int(self.origin) + np.asarray(steps), len(self.slot_months))
            months = 12 * years + np.array(self.slot_months)[slots]
            return self.calendar.month_starts(months) + np.array(self.slot_offsets)[slots]
        position = self.origin + self.step * np.asarray(steps, float)
        if not (self.month_offsets and self.calendar):
            return position
        months = np.round(position).astype(int)
        return (
            anchors(self.calendar, months, self.month_anchor)
            + np.array(self.month_offsets)[months % 12]
        )

    def bounds(self, steps: Ints) -> Floats:
        """(k, 2) stamps of the start and end of the interval that each of `steps` stands for.

        They continue the source's time bounds. Without those, a step is the calendar year, season,
        month, day or part of a day that holds its stamp; any other step begins at its stamp.
        """
        return step_bounds(self, np.asarray(steps))

    @property
    def has_known_bounds(self) -> bool:
        """Whether the source says, or its stamps plainly show, that values hold for `bounds`."""
        return has_known_bounds(self)

    def times(self, stamps: Floats) -> NDArray[Any]:
        """This clock's `stamps` as the values of a time coordinate."""
        if self.calendar:
            return self.calendar.dates(stamps)
        return stamps.astype(int) if self.origin % 1 == self.step % 1 == 0 else stamps

    def label(self, step: int) -> str:
        return label_of(self.stamps(np.array([step]))[0], self.calendar)

    def date(self, step: int) -> str:
        """The same, with the time of day only if the steps are shorter than a day."""
        return self.date_of(self.stamps(np.array([step]))[0])

    def date_of(self, stamp: float) -> str:
        label = label_of(stamp, self.calendar)
        return label.split()[0] if self.step_length >= DAY else label

    def months(self, steps: Ints) -> Ints:
        """The calendar month, from 0, in which the middle of each step lies."""
        assert self.calendar
        return (
            self.calendar.month_numbers(self.calendar.local(self.bounds(steps).mean(axis=1))) % 12
        )

    def locate(self, stamps: Floats, calendar: Calendar | None) -> Ints:
        """Step numbers of the stamps of another record, which must keep to this clock."""
        if self.calendar is None and calendar and calendar.in_years:
            stamps, calendar = calendar.decimal_years(stamps), None
        elif self.calendar and self.calendar.in_years and calendar is None:
            stamps, calendar = year_stamps(stamps, self.calendar), self.calendar
        if not (self.calendar.matches(calendar) if self.calendar else calendar is None):
            ours, theirs = (c.name if c else "bare numbers" for c in (self.calendar, calendar))
            raise DataError(f"The field's time is in {theirs}, but the model's is in {ours}.")
        refuse_strays(stamps, calendar)
        steps = self._dated_steps(stamps, calendar) if calendar else self._nearest(stamps)
        length = np.diff(steps).min() if steps.size > 1 else self._length_of_one(steps, calendar)
        if length < 1 or (length > 1 and steps.size != 2):
            raise DataError(
                f"The field's steps are {'shorter' if length < 1 else 'longer'} than "
                f"the model's step of {self.step_label}. Give a field with the model's step."
            )
        return steps

    def until(self, date: object, last: int, most: int) -> Ints:
        """The steps in season after step `last`, to the end of `date` or soon past `most`."""
        bound = end = position_of(date, self.calendar, "until")[1]
        if self.calendar:
            next_month = int(end) // 10_000 * 12 + int(end) // 100 % 100
            bound = self.calendar.month_starts(np.array([next_month]))[0] + DAY
        count = (bound - self.stamps(np.array([last]))[0]) / self.step_length + 2
        if count > most + 2 * (self.year or 0) + 2:
            return last + 1 + np.arange(most + 1)
        steps = last + 1 + np.arange(max(int(count), 1))
        return steps[self.in_season(steps) & (positions(self.stamps(steps), self.calendar) <= end)]

    def following(self, last: int, count: int) -> Ints:
        """The `count` steps in season after step `last`."""
        steps, size = np.arange(0), count
        while steps.size < count:
            block = last + 1 + np.arange(size)
            steps = np.concatenate([steps, block[self.in_season(block)]])
            last, size = last + size, min(2 * size + 64, 2**20)
        return steps[:count]

    def in_season(self, steps: Ints) -> Flags:
        """Whether each step is in a month, at a time and on a weekday that forecasts fall in."""
        kept = np.ones(len(steps), bool)
        for habit in ("season", "times_of_day", "weekdays"):
            if getattr(self, habit) and (habit != "season" or self.season != _ALL_MONTHS):
                kept &= np.isin(self._phases(habit, steps), getattr(self, habit))
        return kept

    def in_season_of(self, steps: Ints) -> "Clock":
        """This clock, kept to the months, times of day and weekdays that `steps` keep to."""
        if self.calendar is None or self.step_length > 0.9 * self.calendar.year:
            return self
        if np.ptp(steps) + 1 == steps.size:
            return self
        months = self.calendar.month_numbers(self.calendar.local(self.stamps(steps)))
        seen = tuple(np.unique(months % 12).tolist())
        # Within two years, a few absent months are more likely an outage than a habit.
        is_habit = np.ptp(months) >= (12 if len(seen) <= 7 else 23)
        clock = replace(self, season=seen) if is_habit else self
        if self.step_length <= DAY and DAY % self.step == 0:
            clock = replace(clock, times_of_day=(), weekdays=())
            clock = replace(clock, times_of_day=clock._habit("times_of_day", steps))
            clock = replace(clock, weekdays=clock._habit("weekdays", steps))
        return clock

    def _phases(self, habit: str, steps: Ints) -> Ints:
        """The month, minute of the day, or weekday of each step."""
        assert self.calendar
        stamps = self.calendar.local(self.stamps(steps))
        if habit == "season":
            return self.calendar.month_numbers(stamps) % 12
        days, seconds = np.divmod(np.round(stamps).astype(np.int64), DAY)
        # 1970 began on a Thursday.
        return (days + 3) % 7 if habit == "weekdays" else seconds // 60

    def _habit(self, habit: str, steps: Ints) -> tuple[int, ...]:
        """The phases of `steps`, if they pass others over too often for chance; else empty."""
        span = np.arange(steps.min(), steps.max() + 1)
        span = span[self.in_season(span)]
        offered, seen = self._phases(habit, span), np.unique(self._phases(habit, steps))
        is_absent = ~np.isin(offered, seen)
        if not is_absent.any():
            return ()
        # An outage passes a phase over on one day; a habit does so day after day, or every week.
        days = pd.Series(self.stamps(span[is_absent]) // DAY).groupby(offered[is_absent]).nunique()
        missed = 1 - steps.size / (np.count_nonzero(~is_absent) + 1)
        by_chance = (seen.size + days.size) * missed ** days.max()
        return tuple(seen.tolist()) if days.max() > 1 and by_chance < _CHANCE else ()

    def _length_of_one(self, step: Ints, calendar: Calendar | None) -> float:
        """The interval of another record's only `step`, over ours; 1 unless it plainly differs."""
        if not (step.size and calendar and calendar.interval and self.calendar):
            return 1
        ratio = float(np.diff(calendar.interval)[1] / np.ptp(self.bounds(step)))
        # Without bounds of our own, a year may stand for one season of it.
        return ratio if ratio > 1.5 or (ratio < 1 / 1.5 and self.calendar.interval) else 1

    def _nearest(self, stamps: Floats) -> Ints:
        return np.round((stamps - self.stamps(np.array([0]))[0]) / self.step_length).astype(int)

    def _dated_steps(self, stamps: Floats, calendar: Calendar) -> Ints:
        assert self.calendar
        if self.step_length >= DAY and not self.calendar.zone:
            stamps = calendar.local(stamps)
        near = self._nearest(stamps)
        if calendar.stamps_ends and _may_be_ends(self.calendar):
            # Fitted without the bounds, this clock may be on the ends that these stamps have left.
            ends = stamps + np.diff(calendar.interval or ())[1] / 2
            if self._are_near(ends, self.stamps(self._nearest(ends))):
                return self._nearest(ends)
        if self.calendar.stamps_ends and _may_be_ends(calendar):
            # These stamps have lost their bounds, and may be on the ends as those of the fit were.
            ended = self._nearest(stamps - np.diff(self.calendar.interval or ())[1] / 2)
            if self._are_near(stamps, self.bounds(ended)[:, 1]):
                return ended
        is_dated = bool(self.month_offsets) and self.step in (1, 12)
        if self.calendar.interval or calendar.interval or is_dated or self.step == DAY:
            # The start, middle and end of an interval all stand for that interval.
            lower, upper = self.bounds(near).T
            before, after = self.bounds(near - 1)[:, 1], self.bounds(near + 1)[:, 0]
            moves = 1 * ((stamps >= upper) & (stamps >= after)) - (
                (stamps < lower) & (stamps < before)
            )
            is_ours = np.abs(stamps - self.stamps(near)) < DAY / 2 * is_dated
            return near + moves * ~is_ours
        return near

    def _are_near(self, stamps: Floats, others: Floats) -> bool:
        return bool(np.median(np.abs(stamps - others)) < self.step_length / 8)


def _may_be_ends(calendar: Calendar) -> bool:
    """Whether its stamps may be the ends of another record's steps, as an hour's rain has."""
    return calendar.interval is None or calendar.holds == INSTANTS


def refuse_strays(stamps: Floats, calendar: Calendar | None) -> None:
    """Refuse one or two of the ascending `stamps` that lie far before or after all the others."""
    few = max(2, stamps.size // 1000)
    if stamps.size < 2 * few + 4:
        return
    gaps = np.diff(stamps)
    core = gaps[few:-few]
    row = int(gaps.argmax())
    share = _LONE_STRAY_SHARE if row in (0, gaps.size - 1) else _STRAY_SHARE
    if gaps[row] > max(share * core.sum(), _STRAY_STEPS * np.median(core), 5 * core.max()):
        stray, other = (row, row + 1) if row < few else (row + 1, row)
        raise DataError(
            f"The time axis has a stray date: {label_of(stamps[stray], calendar)} lies far from "
            f"the others, which {'begin' if row < few else 'end'} at "
            f"{label_of(stamps[other], calendar)}. Correct it, or leave it out with "
            f"{'start=' if row < few else 'end='}."
        )


def position_of(date: object, calendar: Calendar | None, option: str) -> tuple[float, float]:
    """The ends of a user's date, on the scale of `positions`."""
    try:
        number = float(str(date))
    except ValueError:
        number = np.nan
    if calendar and calendar.in_years and 1 <= number < 10_000 and not str(date).isdigit():
        # A decimal year may have been rounded, and its stamp moved to the middle of its month.
        stamps = year_stamps(np.array([number]), calendar)
        first, last = calendar.day_numbers(stamps + np.array([-0.1, 0.1]) * DAY)
        return int(first), int(last)
    if calendar:
        return parse_date(date, option)
    if not np.isfinite(number):
        raise SettingError(f"This time axis has no dates, so {option}={date!r} must be a number.")
    return number - 1e-9 * abs(number), number + 1e-9 * abs(number)


def positions(stamps: Floats, calendar: Calendar | None) -> Floats | Ints:
    """Stamps on a scale that users' dates can be compared with."""
    return calendar.day_numbers(calendar.local(stamps)) if calendar else stamps


def anchors(calendar: Calendar, months: Ints, anchor: tuple[int, int]) -> Floats:
    """Halfway between the starts of the months that are `anchor` months after `months`."""
    return np.mean([calendar.month_starts(months + shift) for shift in anchor], axis=0)
