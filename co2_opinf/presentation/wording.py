"""Numbers, leads and methods in plain words."""

import numpy as np

from co2_opinf.field.clock import Clock
from co2_opinf.field.grid import Grid

_METHODS = {
    "anomaly": (
        "Each cell's trend and cycle, plus departures from them that follow dynamics learnt by "
        "Operator Inference, a fit of equations to data. It alone gives probabilities."
    ),
    "paper": (
        "The published Operator Inference model: a quadratic differential equation for a few "
        "patterns of the whole field. Its one long forecast runs on from the start of training."
    ),
    "persistence": "A reference: the last observed value stays as it is.",
    "climatology": "A reference: each cell's mean and cycle in training.",
    "trend": "A reference: each cell's mean, cycle and linear trend in training.",
    "damped": "A reference: the trend, plus the last departure from it, fading step by step.",
    "drift": (
        "A reference: the last observed value, plus the mean change over the same season of the "
        "last ten years."
    ),
    "scaling": "A reference: each cell's mean and cycle, plus a fixed multiple of the forcing.",
}
# A unit, how many of it make the next, and that one.
_LARGER_UNITS = (("hour", 24, "day"), ("month", 12, "year"))


def method_line(name: str) -> str:
    return _METHODS.get(name, "A reduced-order model that was given to the experiment.")


def counted(count: float, noun: str) -> str:
    """As in "1 step" or "1,200 steps"."""
    shown = f"{count:,.0f}" if count >= 100 else f"{count:.3g}"
    return f"{shown} {noun}{'s' * (shown != '1')}"


def duration(clock: Clock, steps: int) -> str:
    """So many steps in plain units, as in "3 months"."""
    if clock.calendar is None:
        return counted(steps * clock.step, "year") if clock.in_years else counted(steps, "step")
    length, unit = clock.step_label.split()
    count, unit = steps * float(length), unit.removesuffix("s")
    months = 12 * steps * clock.step_length / clock.calendar.year
    # A step that is no whole number of days, such as 30.44, is often an even part of a year.
    if unit == "day" and float(length) % 1 and abs(months - max(round(months), 1)) < 0.02:
        count, unit = round(months), "month"
    for smaller, ratio, larger in _LARGER_UNITS:
        if unit == smaller and count >= 2 * ratio and count % ratio == 0:
            return counted(count / ratio, larger)
    return counted(round(count) if count > 10 and unit == "day" else count, unit)


def in_units(grid: Grid) -> str:
    """What follows the name of a quantity that has the field's units."""
    return f" ({grid.units})" if grid.units not in ("", "1") else ""


def number(value: float) -> str:
    """Three digits, or a dash for NaN."""
    if np.isnan(value):
        return "-"
    return f"{value:.0f}" if 1000 <= abs(value) < 1e6 else f"{value:#.3g}".rstrip(".")


def percent(value: float, digits: int = 0) -> str:
    return "-" if np.isnan(value) else f"{value:.{digits}%}"


def listed(words: list[str], most: int = 8) -> str:
    """The first few of `words`, as in "a, b and 3 more"."""
    *others, last = words if len(words) <= most else [*words[:most], f"{len(words) - most:,} more"]
    return f"{', '.join(others)} and {last}" if others else last
