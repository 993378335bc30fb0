"""Finding the clock that a record's stamps follow."""

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.calendar import DAY, Calendar, label_of
from co2_opinf.field.clock import Clock, anchors, refuse_strays
from co2_opinf.field.written_dates import are_years

MAX_SPAN_STEPS = 5_000_000

# Stamps may be this far from regular, in steps, if most of them are close.
_MOST_JITTER, _USUAL_JITTER = 0.4, 0.11


def infer_clock(stamps: Floats, calendar: Calendar | None) -> tuple[Clock, Ints]:
    """The clock that two or more ascending, distinct stamps follow, and their step numbers."""
    refuse_strays(stamps, calendar)
    gaps = np.diff(stamps)
    typical = np.sort(gaps)[(gaps.size - 1) // 2]
    found = None
    if calendar and typical > 20 * DAY:
        found = _calendar_months(stamps, calendar)
    elif calendar and typical > 2 * DAY and (gaps % typical).any():
        found = _yearly_slots(stamps, calendar, typical)
    elif calendar and typical == DAY and np.diff(stamps // DAY).all():
        # Daily files may change the hour that they stamp.
        stamps = stamps // DAY * DAY + stamps[-1] % DAY
    return found or _fixed_step(stamps, calendar, typical)


def _fixed_step(stamps: Floats, calendar: Calendar | None, typical: float) -> tuple[Clock, Ints]:
    gaps = np.diff(stamps)
    for step in (typical, gaps.min()):
        counts = np.round(gaps / step)
        misfit = np.abs(gaps / step - counts)
        if (
            counts.min() >= 1
            and misfit.max() <= _MOST_JITTER
            and np.quantile(misfit, 0.6) <= _USUAL_JITTER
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
    in_years = calendar is None and step < 0.51 and are_years(stamps)
    return Clock(calendar, float(stamps[0]), float(step), in_years=bool(in_years)), steps


def _calendar_months(stamps: Floats, calendar: Calendar) -> tuple[Clock, Ints] | None:
    """Steps of one or more calendar months."""
    own = calendar.month_numbers(stamps)
    elapsed = (stamps - stamps[0]) / (calendar.year / 12)
    places = (stamps - calendar.month_starts(own)) / DAY
    readings = []
    # Stamps keep their place in the month, but for a change from one file to the next ...
    if np.mean(np.abs(np.diff(places)) > 3.5) < 0.1:
        readings.append(own)
    # ... or they straddle the turn of the month.
    if np.abs(elapsed - np.round(elapsed)).max() < 0.25:
        readings.append(own[0] + np.round(elapsed).astype(int))
    readings = [months for months in readings if np.diff(months).min() >= 1]
    if not readings:
        return None
    months = min(readings, key=lambda months: np.ptp(months) // np.gcd.reduce(np.diff(months)))
    step = int(np.gcd.reduce(np.diff(months)))
    # Start, end or middle of the month, or the middle of a season or year.
    places_tried = [(0, 0), (1, 1), (0, 1), (-(step // 2), step - step // 2)]
    offsets = {anchor: stamps - anchors(calendar, months, anchor) for anchor in places_tried}
    anchor = min(offsets, key=lambda anchor: round(np.ptp(offsets[anchor][-24:])))
    # Even gaps that slide through the months, such as 30 days, are not calendar months.
    gaps = np.diff(stamps)
    if not (gaps % np.quantile(gaps, 0.5, method="lower")).any() and np.ptp(offsets[anchor]) > 1:
        return None
    latest = np.full(12, offsets[anchor][-1])
    latest[months % 12] = offsets[anchor]
    clock = Clock(calendar, float(months[0]), step, anchor, tuple(latest.tolist()))
    return clock, (months - months[0]) // step


def _yearly_slots(stamps: Floats, calendar: Calendar, typical: float) -> tuple[Clock, Ints] | None:
    """Composites on the same days of each month (dekads) or of each year (8-day means)."""
    own, gaps = calendar.month_numbers(stamps), np.diff(stamps)
    per_year = calendar.year / gaps[gaps < 1.5 * typical].mean()
    # Without a leap year both readings fit; even gaps then speak for days of the year.
    readings = [own, own // 12 * 12]
    for months in readings[::-1] if np.mean(gaps == typical) > 0.85 else readings:
        places = np.column_stack([months % 12, stamps - calendar.month_starts(months)])
        slots, slot_of = np.unique(places, axis=0, return_inverse=True)
        if len(slots) < len(stamps) and abs(len(slots) - per_year) < 0.5:
            counts = own // 12 * len(slots) + slot_of.ravel()
            clock = Clock(
                calendar,
                origin=float(counts[0]),
                step=calendar.year / len(slots),
                slot_months=tuple(slots[:, 0].astype(int).tolist()),
                slot_offsets=tuple(slots[:, 1].tolist()),
            )
            return clock, counts - counts[0]
    return None
