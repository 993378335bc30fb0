"""The figure of a real forecast: the recent past, the band, and maps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure, SubFigure

from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import one_of, printable
from co2_opinf.field.quantity import quantity_of
from co2_opinf.field.steps import evenly_spaced
from co2_opinf.field.weighting import Weighting
from co2_opinf.forecasting.forecast import Forecast
from co2_opinf.forecasting.outlook import Outlook
from co2_opinf.forecasting.parts import part_names
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.question import CATEGORIES, Question
from co2_opinf.forecasting.regions import Region
from co2_opinf.methods.distribution import Distribution
from co2_opinf.methods.marginal import BAND
from co2_opinf.model import Model
from co2_opinf.opening import Source
from co2_opinf.presentation.canvas import Canvas, cell_name
from co2_opinf.presentation.forecast_maps import ForecastMaps
from co2_opinf.presentation.style import RUN_COLOURS, add_legend, new_figure, style_of, styled
from co2_opinf.presentation.timeline import (
    draw_bands,
    draw_lines,
    label_time,
    mark,
    middles_of,
    places_of,
    times_of,
)
from co2_opinf.presentation.wording import in_units

_MEMBERS_SHOWN, _LEVELS_SHOWN, _BANDS_SHOWN = 10, 3, 4
# A record's past is read up to so many values, but for at least so many steps.
_PAST_VALUES, _FEWEST_PAST_STEPS = 2**27, 24
_MOST_LEVEL = 3
_CATEGORY_COLOURS = ("#0072B2", "#DDDDDD", "#D55E00")


@styled
def plot_forecast(
    model: Model,
    steps: int | None = None,
    *,
    until: object = None,
    initial: Source | None = None,
    predictors: Mapping[str, Any] | None = None,
    forcing: Mapping[str, Any] | None = None,
    time: str | None = None,
    missing: object = None,
    variable: str | None = None,
    **options: Any,
) -> Figure:
    """A forecast after its recent past, with the 90% band of `anomaly`, and maps of it.

    It takes every option of `Model.forecast`, and works out only what it shows. The time plot is
    of the `region`'s mean, of each of a few stations, or else of the area mean.

    Parameters
    ----------
    variable : str, optional
        By default all of the model's variables, one below another.
    """
    question, names = Question.of(options), [*model.variables]
    if variable is not None:
        names = [one_of("variable", variable, tuple(names))]
    outlook = Outlook.of(model, initial, predictors, forcing, time, missing)
    runs = [*outlook.starts][: len(RUN_COLOURS)]
    shown = replace(outlook, starts={run: outlook.starts[run] for run in runs})
    periods, forecasts = shown.asked(steps, until, question)

    parts: list[_Series | ForecastMaps] = []
    for name in names:
        own = {run: forecasts[run][name] for run in runs}
        canvas = Canvas.of(model.variables[name].frame)
        parts.append(_Series(model, question, periods, own, canvas, outlook.end))
        if question.region is None and not canvas.is_few_series:
            parts.append(ForecastMaps(model, question, periods, own, canvas))
    title = f"Forecast by '{model.method}' from {model.clock.date(outlook.end)}"
    if len(runs) < len(outlook.starts):
        title += f", for the first {len(runs)} of {len(outlook.starts):,} runs"
    heights = [part.height for part in parts]
    figure = new_figure(title, model.is_synthetic, 11, 0.4 + sum(heights))
    spaces = figure.subfigures(len(parts), squeeze=False, height_ratios=heights)
    for part, space in zip(parts, spaces.flat, strict=True):
        part.draw(space)
    return figure


@dataclass(frozen=True, eq=False)
class _Series:
    """The time plots of one variable, given the `forecasts` of its runs after the step `end`."""

    model: Model
    question: Question
    periods: Periods
    forecasts: Mapping[Any, Forecast]
    canvas: Canvas
    end: int

    @property
    def height(self) -> float:
        return 1.2 + 2.1 * len(self._places[1]) * (1 + 0.6 * len(self._runs_below))

    def draw(self, figure: SubFigure) -> None:
        frame, question, titles = self.canvas.frame, self.question, self._places[1]
        ratios = [1, *[0.6] * len(self._runs_below)]
        panels = figure.subplots(
            len(titles) * len(ratios),
            sharex=True,
            squeeze=False,
            height_ratios=ratios * len(titles),
        ).reshape(len(titles), -1)
        for run, colour in zip(self.forecasts, RUN_COLOURS, strict=False):
            self._draw_past(panels[:, 0], run, colour)
            self._draw_forecast(panels[:, 0], run, colour)
        for run, column in zip(self._runs_below, panels.T[1:], strict=True):
            values = question.answer(self.model, self.forecasts[run], self.periods, self._places[0])
            (self._draw_parts if question.parts else self._draw_odds)(column, values)
            for axes in column:
                axes.set_title(self._of_run(run).removeprefix(", "))
        start = times_of(frame.clock, np.array([self.end]))[0]
        what = "anomaly of\n" * question.anomalies + "yearly rise of\n" * question.rise
        for axes, title in zip(panels[:, 0], titles, strict=True):
            axes.set(title=title, ylabel=what + frame.grid.label)
            mark(axes, start, "start")
            if question.above is not None:
                axes.axhline(question.above, color="0.3", lw=0.8, label=f"{question.above:g}")
        if panels[0, 0].dataLim.x0 >= start and not self._first.observed.sources:
            note = "The model keeps little of its past.\nGive a record as initial to see it."
            panels[0, 0].set_title(note, loc="left", fontsize="small", color="0.4")
        self._draw_climatology(panels[:, 0])
        label_time(panels[-1, -1], frame)
        add_legend(figure, panels.flat)

    @property
    def _first(self) -> Forecast:
        return next(iter(self.forecasts.values()))

    @property
    def _runs_below(self) -> list[Any]:
        """Those with a further panel: of the parts, or of odds that no map shows."""
        has_maps = self.question.region is None and not self.canvas.is_few_series
        has_odds = self.question.gives_odds and not has_maps
        return [*self.forecasts] if has_odds or self.question.parts else []

    @cached_property
    def _places(self) -> tuple[Weighting, list[str]]:
        """The places that get a panel each, and their titles."""
        frame, asked = self.canvas.frame, self.question.region
        if asked is None and self.canvas.is_few_series:
            region, cells, what = Region.of(frame, None), frame.cells, ""
        else:
            region = Region.of(frame, "all" if asked is None else asked)
            what = "area mean" if asked is None else f"mean over {region.grid.attrs['region']}"
            filled = np.flatnonzero(region.places.totals)
            cells = filled[evenly_spaced(len(filled), _LEVELS_SHOWN)]
        period = f"mean of each {self.question.mean_over}" * bool(self.question.mean_over)
        words = ([printable(what), cell_name(region.grid, cell), period] for cell in cells)
        return region.places[cells], [", ".join(filter(None, own)) for own in words]

    @cached_property
    def _past_steps(self) -> Ints:
        """Twice as long as the forecast, and at least a few cycles or periods."""
        frame, periods = self.canvas.frame, self.periods
        ahead = max(periods.last[-1] - self.end, 1)
        cycles = 3 if periods.mean_over in (None, "month", "season") else 10
        cycle = min((length for length in frame.clock.cycles if length > ahead / 10), default=0)
        reach = max(2 * ahead, 24, min(cycles * cycle, 15 * ahead), self.end + 1 - periods.first[0])
        steps = self.end - np.arange(round(reach))[::-1]
        return steps[frame.clock.in_season(steps) | (steps == self.end)]

    def _in_units(self, values: Floats, forecast: Forecast, periods: Periods) -> Floats:
        return self.question.in_units(values, forecast, periods, self._places[0])

    def _draw_past(self, panels: Any, run: Any, colour: str) -> None:
        forecast, places = self.forecasts[run], self._places[0]
        periods = self.periods.among(self._past_steps)
        if len(periods) == 0:
            return
        count = max(_PAST_VALUES // self.canvas.frame.grid.size, _FEWEST_PAST_STEPS)
        observed = np.full((len(periods), len(places)), np.nan)
        if (recent := np.flatnonzero(periods.first > self.end - count)).size:
            observed[recent] = forecast.observed.over(periods[recent], places)
        normal = partial(forecast.observed.normal, places=places)
        projected = periods.applied(
            partial(_as_the_modes_see_it, forecast, places), normal, len(places)
        )
        if (np.isnan(observed) & ~np.isnan(projected)).any():
            style = {"color": "0.6", "lw": 1.5, "label": "data as the modes see it"}
            draw_lines(panels, periods, self._in_units(projected, forecast, periods), **style)
        style = {"color": "k" if len(self.forecasts) == 1 else colour, "lw": 1.0}
        if np.isfinite(observed).any():
            values = self._in_units(observed, forecast, periods)
            draw_lines(panels, periods, values, label=f"data{self._of_run(run)}", **style)

    def _draw_climatology(self, panels: Any) -> None:
        """Behind all that is drawn so far."""
        forecast = self._first
        if forecast.variable.climatology is None:
            return
        periods = self.periods.among(np.union1d(self._past_steps, forecast.distribution.steps))
        periods = periods[
            np.flatnonzero(middles_of(periods) >= min(each.dataLim.x0 for each in panels))
        ]
        if len(periods) == 0:
            return
        values = self._in_units(forecast.normal(periods, self._places[0]), forecast, periods)
        for axes, own in zip(panels, values.T, strict=True):
            # After much growth it lies far from the data, and would flatten them.
            low, high = axes.dataLim.intervaly
            if max(low - own.max(), own.min() - high) <= (high - low) / 2:
                style = {"color": "0.55", "lw": 0.9, "ls": "--", "zorder": 1}
                draw_lines([axes], periods, own[:, None], label="training climatology", **style)

    def _draw_forecast(self, panels: Any, run: Any, colour: str) -> None:
        forecast, question, places = self.forecasts[run], self.question, self._places[0]
        # What is wholly observed is drawn as data.
        periods = self.periods[np.flatnonzero(self.periods.last > forecast.start.origin)]
        if len(periods) == 0:
            return
        means = question.only().answer(self.model, forecast, periods, places)[0]
        draw_lines(panels, periods, means, color=colour, label=f"forecast{self._of_run(run)}")
        levels = np.unique(BAND if question.quantiles is None else question.levels)
        if len(levels) > 2 * _BANDS_SHOWN:
            levels = levels[evenly_spaced(len(levels), 2 * _BANDS_SHOWN)]
        draw_bands(panels, forecast, periods, places, means, colour, levels, not question.anomalies)
        if question.members is not None:
            paths = question.answer(self.model, forecast, periods, places, slice(_MEMBERS_SHOWN))
            label = f"{len(paths)} of {question.members:,} members"
            for path in paths:
                draw_lines(panels, periods, path, color=colour, lw=0.5, alpha=0.6, label=label)

    def _draw_odds(self, panels: Any, odds: Floats) -> None:
        widths = 0.9 * np.diff(places_of(self.periods.clock, self.periods.bounds))[:, 0]
        # Readers take blue for more water, not for less.
        is_water = quantity_of(self.canvas.frame.grid).is_water
        colours = (_CATEGORY_COLOURS[::-1] if is_water else _CATEGORY_COLOURS)[-len(odds) :]
        labels = [name if name == "normal" else f"{name} normal" for name in CATEGORIES]
        if self.question.above is not None:
            labels = [f"above {self.question.above:g}"]
        for axes, own in zip(panels, 100 * odds.transpose(2, 0, 1), strict=True):
            bottoms = np.cumsum(own, axis=0) - own
            for row, (label, colour) in enumerate(zip(labels, colours, strict=True)):
                axes.bar(
                    middles_of(self.periods),
                    own[row],
                    widths,
                    bottoms[row],
                    color=colour,
                    label=label,
                )
            axes.set(
                ylabel="odds (%)",
                ylim=(0, 100),
                yticks=np.linspace(0, 100, 3 + self.question.terciles).round(),
            )

    def _draw_parts(self, panels: Any, parts: Floats) -> None:
        names, swing = part_names(self.model), np.ptp(parts, axis=1).max()
        for number, (name, values) in enumerate(zip(names, parts, strict=True)):
            # A level, such as the mean in the cycle, would flatten all that changes.
            if (
                len(values) > 1
                and np.abs(values.mean(axis=0)).max() > _MOST_LEVEL * swing
                and not self.question.rise
            ):
                name, values = f"{name}, less its mean", values - values.mean(axis=0)
            colour = RUN_COLOURS[(1 + number) % len(RUN_COLOURS)]
            draw_lines(panels, self.periods, values, **style_of(name) | {"color": colour})
        for axes in panels:
            axes.set_ylabel(f"parts{in_units(self.canvas.frame.grid)}")

    def _of_run(self, run: Any) -> str:
        return printable(f", {self.model.runs or 'run'} = {run}") if len(self.forecasts) > 1 else ""


def _as_the_modes_see_it(forecast: Forecast, places: Weighting, steps: Ints) -> Floats:
    """(steps, places) values of the latent states that the start keeps; NaN where it has none."""
    variable, history = forecast.variable, forecast.start.history
    values, is_known = np.full((len(steps), len(places)), np.nan), np.isin(steps, history.steps)
    factors = variable.forecaster.projection(history.steps, history.values)
    if factors is not None and is_known.any():
        none = forecast.start.snapshots[:0]
        seen = Distribution(variable.frame, variable.forecaster, history.steps, factors, none)
        values[is_known] = seen.mean(Weighting.each(steps[is_known]), places)
    return values
