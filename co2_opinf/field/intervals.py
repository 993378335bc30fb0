"""The interval of time that each step of a clock stands for."""

from typing import TYPE_CHECKING

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.calendar import DAY, INTERVALS, Calendar

if TYPE_CHECKING:
    from co2_opinf.field.clock import Clock

# A stamp or bound this near the turn of a month belongs to that turn.
_NEAR_TURN = 4 * DAY
# The first, middle and last days of a year, as MMDD. 1 July may begin a year to June.
_MARKS_OF_A_YEAR, _MARKS_OF_360_DAYS = (101, 702, 1231), (101, 701, 1230)


def step_bounds(clock: "Clock", steps: Ints) -> Floats:
    """(k, 2) start and end of each of `steps`; see `Clock.bounds`."""
    calendar = clock.calendar
    if calendar is None:
        start = clock.origin // 1 if clock.step == 1 else clock.origin
        if clock.in_years:
            start -= _tolerant_remainder(clock.origin, clock.step)
        return start + clock.step * (steps[:, None] + np.arange(2.0))
    if clock.slot_months:
        return np.column_stack([_slot_starts(clock, calendar, steps + i) for i in (0, 1)])
    months, is_monthly = _in_months(clock, calendar)
    if calendar.interval and not (is_monthly and _are_stamps_of_months(clock, calendar)):
        _, lower, upper = calendar.interval
        ahead = steps - _step_within(clock, lower, upper)
        if not is_monthly or (not clock.month_offsets and upper - lower == clock.step):
            return np.array([lower, upper]) + clock.step * ahead[:, None]
        turns = calendar.month_numbers(np.array([lower, upper]) + _NEAR_TURN)
        offsets = np.array([lower, upper]) - calendar.month_starts(turns)
        return calendar.month_starts(turns + round(months) * ahead[:, None]) + offsets
    edges = steps[:, None] + np.arange(2)
    if is_monthly:
        first = _first_month(clock, calendar, round(months))
        return calendar.month_starts(first + round(months) * edges)
    unit = min(clock.step, DAY)
    past_turn = calendar.local(np.array([clock.origin]))[0] % unit
    return clock.origin - past_turn * (DAY % unit == clock.step % unit == 0) + clock.step * edges


def has_known_bounds(clock: "Clock") -> bool:
    """See `Clock.has_known_bounds`. Stamps can plainly mark a day, a month or a calendar year."""
    calendar = clock.calendar
    if calendar is None or calendar.interval or calendar.holds:
        return calendar is None or calendar.holds in (None, INTERVALS)
    months, is_monthly = _in_months(clock, calendar)
    if is_monthly and round(months) == 12:
        marks = _MARKS_OF_360_DAYS if calendar.name == "360_day" else _MARKS_OF_A_YEAR
        return int(calendar.day_numbers(clock.stamps(np.array([0])))[0]) % 10_000 in marks
    return clock.step_length == DAY or (is_monthly and round(months) == 1)


def _in_months(clock: "Clock", calendar: Calendar) -> tuple[float, bool]:
    """The length of a step in months, and whether it is a whole number of them."""
    months = clock.step_length / (calendar.year / 12)
    return months, bool(clock.month_offsets) or abs(months - round(months)) < 1e-3 * months


def _are_stamps_of_months(clock: "Clock", calendar: Calendar) -> bool:
    """Averaging months into a year can leave its bounds at mid-January and mid-December."""
    edges = np.array(calendar.interval or ())[1:]
    turns = calendar.month_starts(calendar.month_numbers(edges + _NEAR_TURN))
    is_short = 27 * DAY < edges[1] - edges[0] < clock.step_length - 20 * DAY
    return bool(is_short and (edges - turns > _NEAR_TURN).any())


def _tolerant_remainder(number: float, step: float) -> float:
    """How far a rounded decimal year lies past the start of its step."""
    return (number % 1 + step / 4) % step - step / 4


def _step_within(clock: "Clock", lower: float, upper: float) -> int:
    """The step whose stamp lies between two bounds, as the stamp of the source did."""
    assert clock.calendar and clock.calendar.interval
    stamp = (lower + upper) / 2 if clock.calendar.stamps_ends else clock.calendar.interval[0]
    near = round((stamp - clock.stamps(np.array([0]))[0]) / clock.step_length) + np.arange(-1, 2)
    stamps = clock.stamps(near)
    is_outside = (stamps < lower) | (stamps >= upper)
    return int(near[np.lexsort([np.abs(stamps - stamp), is_outside])[0]])


def _first_month(clock: "Clock", calendar: Calendar, count: int) -> int:
    """The month in which step 0 begins, for steps of `count` months."""
    stamp = clock.stamps(np.array([0]))
    own = int(calendar.month_numbers(stamp)[0])
    if count % 12 == 0:
        turn, count, unit = {0: 0, 11: 2}.get(own % 12, 1), count // 12, 12
    else:
        before, own_or_next = calendar.month_numbers(stamp + np.array([-1, 1]) * _NEAR_TURN)
        turn, unit = (0 if before < own else 2 if own_or_next > own else 1), 1
    # Stamped at the start of its month or year, a step begins with it; at the end, it ends with it.
    return unit * (own // unit - (0, count // 2, count - 1)[turn])


def _slot_starts(clock: "Clock", calendar: Calendar, steps: Ints) -> Floats:
    """Composites are stamped on their first day, in their middle or on their last day."""
    if calendar.interval:
        stamp, lower, upper = calendar.interval
        place = 0.5 if calendar.stamps_ends else (stamp - lower) / (upper - lower)
    else:
        place = (clock.slot_months[0] * calendar.year / 12 + clock.slot_offsets[0]) / clock.step
    before, own = clock.stamps(steps - 1), clock.stamps(steps)
    if place < 0.25:
        return own // DAY * DAY
    if place > 0.75:
        return (before // DAY + 1) * DAY
    halfway = (before + own) / 2
    turn = calendar.month_starts(calendar.month_numbers(halfway + _NEAR_TURN))
    # Only the last composite of a month or year is longer or shorter than the others.
    usual = np.round(before / DAY + round(clock.step / DAY) / 2) * DAY
    return np.where(np.abs(halfway - turn) <= DAY, turn, usual)
