"""Drawing along time, in any calendar."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import printable
from co2_opinf.field.calendar import DAY, Calendar, label_of
from co2_opinf.field.clock import Clock
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import evenly_spaced, on_clock
from co2_opinf.field.weighting import Weighting
from co2_opinf.forecasting.forecast import Forecast
from co2_opinf.forecasting.periods import Periods
from co2_opinf.methods.marginal import BAND

# A band is worked out at so many times at most, which is more than a figure can tell apart.
_BAND_TIMES = 300


def places_of(clock: Clock, stamps: Floats) -> Floats:
    """Where `stamps` lie on a time axis: in years, or as they are if they are bare numbers."""
    return stamps / clock.calendar.year + 1970 if clock.calendar else stamps


def times_of(clock: Clock, steps: Ints) -> Floats:
    """Where the `steps` of any run lie on a time axis."""
    return places_of(clock, clock.stamps(on_clock(steps)))


def draw_line(axes: Axes, times: Floats, values: Floats, numbers: Ints, **style: Any) -> None:
    """A line that breaks where the points' `numbers` skip. A point on its own is a dot."""
    x, y = _broken(numbers, times, values)
    known = np.pad(np.isfinite(y), 1)
    alone = known[1:-1] & ~known[:-2] & ~known[2:]
    dots = {"marker": "o", "markersize": 3, "markevery": alone.tolist()} if alone.any() else {}
    axes.plot(x, y, **dots | style)


def middles_of(periods: Periods) -> Floats:
    """Where `periods` lie on a time axis: a step at its stamp, and a mean in its middle."""
    stamps = periods.bounds.mean(axis=1) if periods.mean_over else periods.stamps
    return places_of(periods.clock, stamps)


def draw_lines(panels: Any, periods: Periods, values: Floats, **style: Any) -> None:
    """The (periods, panels) `values`."""
    for axes, own in zip(panels, values.T, strict=True):
        draw_line(axes, middles_of(periods), own, _numbers(periods), **style)


def draw_bands(
    panels: Any,
    forecast: Forecast,
    periods: Periods,
    places: Weighting,
    means: Floats,
    colour: str,
    levels: Any = BAND,
    is_bounded: bool = True,
) -> None:
    """The `forecast`'s spread, if it has one, about the (periods, places) `means` that are drawn.

    Pairs of the ascending `levels` make bands. A band breaks as a line does, and a point on its
    own is a bar. Unless the means are anomalies, it `is_bounded` as the field is.
    """
    if not forecast.variable.forecaster.has_spread:
        return
    times = middles_of(periods)
    numbers = _numbers(periods)
    some = evenly_spaced(len(periods), _BAND_TIMES)
    spreads = forecast.quantiles(periods[some], places, levels) - forecast.mean(
        periods[some], places
    )
    for axes, mean, spread in zip(panels, means.T, spreads.transpose(2, 0, 1), strict=True):
        edges = mean + np.array([np.interp(times, times[some], own) for own in spread])
        edges = np.clip(edges, *forecast.limits(periods)) if is_bounded else edges
        apart = np.pad((np.diff(numbers) != 1) | np.isnan(np.diff(mean)), 1, constant_values=True)
        alone = apart[1:] & apart[:-1] & ~np.isnan(mean)
        for low in range(len(levels) // 2):
            style: dict[str, Any] = {"color": colour, "alpha": 0.2 + low / 10}
            label = f"{100 * levels[low]:g}% to {100 * levels[-1 - low]:g}%"
            pair = edges[[low, -1 - low]]
            axes.fill_between(*_broken(numbers, times, *pair), lw=0, label=label, **style)
            if alone.any():
                axes.vlines(times[alone], *pair[:, alone], lw=8, **style)
        if len(levels) % 2:
            label = f"{100 * levels[len(levels) // 2]:g}% quantile"
            draw_line(
                axes, times, edges[len(levels) // 2], numbers, color=colour, ls="--", label=label
            )


def mark(axes: Axes, time: float, label: str) -> None:
    axes.axvline(time, color="0.5", linestyle=":", label=label)


def label_time(axes: Axes, frame: Frame, most_ticks: int = 6) -> None:
    """Name and tick the time axis, once all is drawn."""
    calendar, grid = frame.clock.calendar, frame.grid
    if calendar is None:
        units = grid.time_attrs.get("units")
        axes.set_xlabel(printable(grid.time_dim + (f" ({units})" if units else "")))
    elif np.ptp(axes.get_xlim()) > 4:
        axes.xaxis.set_major_locator(MaxNLocator(most_ticks + 2, integer=True, steps=[1, 2, 5, 10]))
        axes.set_xlabel("year")
    else:
        ends = (np.array(axes.get_xlim()) - 1970) * calendar.year
        stamps, labels = _dates(calendar, ends, most_ticks)
        axes.set_xticks(places_of(frame.clock, stamps), labels)
        axes.set_xlabel("date")


def _dates(calendar: Calendar, ends: Floats, most: int) -> tuple[Floats, list[str]]:
    """A few round months, days or hours between two stamps, and their labels."""
    first, last = calendar.month_numbers(ends)
    if last - first > 3:
        every = next(n for n in (1, 2, 3, 6, 12, 24, 48) if last - first <= n * most)
        months = np.arange(first // every + 1, last // every + 1) * every
        return calendar.month_starts(months), [f"{m // 12}-{m % 12 + 1:02}" for m in months]
    lengths = (60, 600, 3600, DAY / 4, DAY, 2 * DAY, 7 * DAY, 14 * DAY, 28 * DAY, 70 * DAY)
    length = next(n for n in lengths if np.ptp(ends) <= n * most)
    stamps = np.arange(ends[0] // length + 1, ends[1] // length + 1) * length
    return stamps, [label_of(stamp, calendar).replace(" ", "\n") for stamp in stamps]


def _numbers(periods: Periods) -> Ints:
    return np.arange(len(periods)) if periods.mean_over else periods.first


def _broken(numbers: Ints, *series: Floats) -> list[Floats]:
    gaps = 1 + np.flatnonzero(np.diff(numbers) != 1)
    return [np.insert(np.asarray(each, float), gaps, np.nan) for each in series]
