"""The regular step behind a time axis: it numbers the stamps, and dates any other step."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from co2_opinf.arrays import Floats, Ints
from co2_opinf.dates import parse_date
from co2_opinf.errors import DataError, SettingError
from co2_opinf.field.stamps import DAY, Calendar, label_of

MAX_SPAN_STEPS = 5_000_000

# Stamps of 8-day and 10-day composites are this far, in steps, from regular.
_MOST_JITTER = 0.4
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
        position = self.origin + self.step * np.asarray(steps, float)
        if not (self.month_offsets and self.calendar):
            return position
        months = np.round(position).astype(int)
        anchors = _anchors(self.calendar, months, self.month_anchor)
        return anchors + np.array(self.month_offsets)[months % 12]

    def times(self, steps: Ints) -> NDArray[Any]:
        """Values of a time coordinate at `steps`."""
        stamps = self.stamps(steps)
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
        # Half a step covers the start or the middle of the same day or month.
        steps = np.ceil(position - 0.5).astype(int)
        if self.calendar and self.step == DAY:
            steps = (stamps // DAY - self.origin // DAY).astype(int)
        elif self.calendar and self.month_offsets and self.step == 1:
            first = self.calendar.month_numbers(self.stamps(np.array([0])))
            by_month = self.calendar.month_numbers(stamps) - first
            steps = np.where(np.abs(position - steps) < 0.2, steps, by_month)
        if (np.diff(steps) < 1).any():
            raise DataError(
                f"The field's steps are shorter than the model's step of {self.step_label}. "
                "Resample the field."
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
        return replace(self, season=seen) if np.ptp(months) >= 23 else self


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


def infer_clock(stamps: Floats, calendar: Calendar | None) -> tuple[Clock, Ints]:
    """The clock that two or more ascending, distinct stamps follow, and their step numbers."""
    gaps = np.diff(stamps)
    monthly = _monthly_clock(stamps, calendar) if calendar and gaps.min() > 20 * DAY else None
    # Even gaps that slide through the months, such as 30 days, are not calendar months.
    if monthly and (np.ptp(gaps) > 1 or np.ptp(monthly[0].month_offsets) <= 1):
        return monthly
    typical = np.sort(gaps)[(gaps.size - 1) // 2]
    for step in (typical, gaps.min()):
        counts = np.round(gaps / step)
        misfit = np.abs(gaps / step - counts)
        if (
            counts.min() >= 1
            and misfit.max() <= _MOST_JITTER
            and np.quantile(misfit, 0.6) <= 0.11
            and np.mean(counts == 1) >= 0.2
        ):
            break
    else:
        odd = np.argmax(np.abs(gaps / typical - np.maximum(np.round(gaps / typical), 1)))
        before, after = (label_of(stamp, calendar) for stamp in stamps[odd : odd + 2])
        raise DataError(
            f"The time axis has no regular step: {after} follows {before}. Resample the field, "
            "or leave out the steps that do not belong."
        )
    if counts.sum() > MAX_SPAN_STEPS:
        raise DataError(
            f"The time axis spans {counts.sum():,.0f} steps, past the limit of "
            f"{MAX_SPAN_STEPS:,}. Check it for a stray date, or choose a part with start and end."
        )
    steps = np.concatenate([[0], np.cumsum(counts)]).astype(int)
    mean_step = (stamps[-1] - stamps[0]) / steps[-1]
    # Stamps stored in float32 scatter around a round step.
    round_step = round(mean_step / 60) * 60 if calendar else mean_step
    drift = abs(round_step - mean_step) * steps[-1]
    step = round_step if misfit.max() > 0 and drift <= 2 * misfit.max() * step else mean_step
    return Clock(calendar, float(stamps[0]), float(step)), steps


def _monthly_clock(stamps: Floats, calendar: Calendar) -> tuple[Clock, Ints] | None:
    elapsed = (stamps - stamps[0]) / (calendar.year / 12)
    counts = np.round(elapsed).astype(int)
    months = calendar.month_numbers(stamps)
    if np.abs(elapsed - counts).max() < 0.25:
        # Stamps may straddle the turn of the month.
        months = months[0] + counts
    elif not _one_per_month(months, stamps, calendar):
        return None
    if (np.diff(months) < 1).any():
        return None
    step = int(np.gcd.reduce(np.diff(months)))
    # Start, end or middle of the month, or the middle of a season or year.
    anchors = [(0, 0), (1, 1), (0, 1), (-(step // 2), step - step // 2)]
    offsets = {anchor: stamps - _anchors(calendar, months, anchor) for anchor in anchors}
    anchor = min(anchors, key=lambda anchor: round(np.ptp(offsets[anchor][-24:])))
    latest = np.full(12, offsets[anchor][-1])
    latest[months % 12] = offsets[anchor]
    clock = Clock(calendar, float(months[0]), step, anchor, tuple(latest.tolist()))
    return clock, (months - months[0]) // step


def _one_per_month(months: Ints, stamps: Floats, calendar: Calendar) -> bool:
    """Whether stamps are monthly, but change their place in the month from one file to the next."""
    places = (stamps - calendar.month_starts(months)) / DAY
    return bool(np.mean(np.abs(np.diff(places)) > 3.5) < 0.1 and np.ptp(np.diff(stamps)) > DAY)


def _anchors(calendar: Calendar, months: Ints, anchor: tuple[int, int]) -> Floats:
    return np.mean([calendar.month_starts(months + shift) for shift in anchor], axis=0)
