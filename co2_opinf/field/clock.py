"""The regular step behind a time axis: it numbers the stamps, and dates any other step."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from co2_opinf.arrays import Floats, Ints
from co2_opinf.dates import parse_date
from co2_opinf.errors import DataError, SettingError
from co2_opinf.field.calendar import DAY, Calendar, label_of

_ALL_MONTHS = tuple(range(12))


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

    @property
    def step_length(self) -> float:
        """Mean length of a step in seconds, or in the axis's own numbers."""
        in_months = self.month_offsets and self.calendar
        return self.step * self.calendar.year / 12 if self.calendar and in_months else self.step

    @property
    def year(self) -> float | None:
        """Steps in a year, or in the user's period."""
        return self.period or (self.calendar.year / self.step_length if self.calendar else None)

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

    def times(self, stamps: Floats) -> NDArray[Any]:
        """This clock's `stamps` as the values of a time coordinate."""
        if self.calendar:
            return self.calendar.dates(stamps)
        return stamps.astype(int) if self.origin % 1 == self.step % 1 == 0 else stamps

    def label(self, step: int) -> str:
        return label_of(self.stamps(np.array([step]))[0], self.calendar)

    def locate(self, stamps: Floats, calendar: Calendar | None) -> Ints:
        """Step numbers of the stamps of another record, which must keep to this clock."""
        if not (self.calendar.matches(calendar) if self.calendar else calendar is None):
            ours, theirs = (c.name if c else "bare numbers" for c in (self.calendar, calendar))
            raise DataError(f"The field's time is in {theirs}, but the model's is in {ours}.")
        position = (stamps - self.stamps(np.array([0]))[0]) / self.step_length
        steps = np.round(position).astype(int)
        if self.calendar and self.step == DAY:
            steps = (stamps // DAY - self.origin // DAY).astype(int)
        elif self.calendar and self.month_offsets and self.step in (1, 12):
            # The start, middle and end of a month or year all stand for that month or year.
            own = self.calendar.month_numbers(stamps) // self.step - self.origin // self.step
            steps = np.where(np.abs(stamps - self.stamps(steps)) < DAY / 2, steps, own).astype(int)
        if steps.size > 1 and (
            np.diff(steps).min() < 1 or (steps.size > 2 and np.diff(steps).min() > 1)
        ):
            raise DataError(
                f"The field's steps are {'shorter' if np.diff(steps).min() < 1 else 'longer'} than "
                f"the model's step of {self.step_label}. Give a field with the model's step."
            )
        return steps

    def until(self, date: object, last: int, most: int) -> Ints:
        """The steps in season after step `last`, to the end of `date` or soon past `most`."""
        end = position_of(date, self.calendar, "until")[1]
        # The start of the next year is a late enough bound in any calendar.
        bound = (end // 10_000 - 1969) * self.calendar.year + 20 * DAY if self.calendar else end
        count = (bound - self.stamps(np.array([last]))[0]) / self.step_length + 2
        if count > most + 2 * (self.year or 0) + 2:
            return last + 1 + np.arange(most + 1)
        steps = self.following(last, max(int(count), 1))
        return steps[positions(self.stamps(steps), self.calendar) <= end]

    def following(self, last: int, count: int) -> Ints:
        """The `count` steps in season after step `last`."""
        if self.season == _ALL_MONTHS or self.calendar is None or self.year is None:
            return last + 1 + np.arange(count)
        steps = last + 1 + np.arange(int(1.1 * count * 12 / len(self.season) + self.year) + 1)
        months = self.calendar.month_numbers(self.stamps(steps)) % 12
        return steps[np.isin(months, self.season)][:count]

    def in_season_of(self, steps: Ints) -> "Clock":
        """This clock, kept to the months of `steps` if they leave others out year after year."""
        if self.calendar is None or self.step_length > 0.9 * self.calendar.year:
            return self
        if np.ptp(steps) + 1 == steps.size:
            return self
        months = self.calendar.month_numbers(self.stamps(steps))
        seen = tuple(np.unique(months % 12).tolist())
        # Within two years, a few absent months are more likely an outage than a habit.
        is_habit = np.ptp(months) >= (12 if len(seen) <= 7 else 23)
        return replace(self, season=seen) if is_habit else self


def position_of(date: object, calendar: Calendar | None, option: str) -> tuple[float, float]:
    """The ends of a user's date, on the scale of `positions`."""
    if calendar:
        return parse_date(date, option)
    try:
        number = float(str(date))
    except ValueError:
        number = np.nan
    if not np.isfinite(number):
        raise SettingError(f"This time axis has no dates, so {option}={date!r} must be a number.")
    return number - 1e-9 * abs(number), number + 1e-9 * abs(number)


def positions(stamps: Floats, calendar: Calendar | None) -> Floats | Ints:
    """Stamps on a scale that users' dates can be compared with."""
    return calendar.day_numbers(stamps) if calendar else stamps


def anchors(calendar: Calendar, months: Ints, anchor: tuple[int, int]) -> Floats:
    """Halfway between the starts of the months that are `anchor` months after `months`."""
    return np.mean([calendar.month_starts(months + shift) for shift in anchor], axis=0)
