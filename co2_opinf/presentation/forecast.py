"""The figure of a real forecast: the recent past, the band, and maps."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.figure import Figure, SubFigure

from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import one_of, printable
from co2_opinf.field.quantity import quantity_of
from co2_opinf.field.steps import evenly_spaced
from co2_opinf.forecasting.outlook import Outlook, targets_after
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.question import CATEGORIES, Answer, Question
from co2_opinf.forecasting.regions import Region
from co2_opinf.methods.marginal import BAND
from co2_opinf.model import Model, contents_of
from co2_opinf.opening import Source
from co2_opinf.presentation.canvas import Canvas, cell_name
from co2_opinf.presentation.forecast_maps import ForecastMaps, asked
from co2_opinf.presentation.past import Past
from co2_opinf.presentation.style import RUN_COLOURS, add_legend, new_figure, styled
from co2_opinf.presentation.timeline import (
    draw_band,
    draw_line,
    label_time,
    mark,
    places_of,
    times_of,
)
from co2_opinf.presentation.wording import date_of

_ALL = slice(None)
_MEMBERS_SHOWN, _LEVELS_SHOWN, _BANDS_SHOWN = 10, 3, 4
# A band is worked out at so many times at most, which is more than a figure can tell apart.
_BAND_TIMES = 600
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
    contents, question = contents_of(model), Question.of(options)
    names = [*contents.variables]
    if variable is not None:
        names = [one_of("variable", variable, tuple(names))]
    if question.leading is None and contents.method == "anomaly":
        with_band = replace(question, quantiles=BAND)
    else:
        with_band = question
    outlook = Outlook.of(contents, initial, predictors, forcing, time, missing)
    runs = [*outlook.starts][: len(RUN_COLOURS)]
    shown = replace(outlook, starts={run: outlook.starts[run] for run in runs})
    answers = shown.answers(targets_after(contents.clock, outlook.end, steps, until), with_band)

    parts: list[_Series | ForecastMaps] = []
    for name in names:
        own = {run: replace(answers[run][name], question=question) for run in runs}
        canvas = Canvas.of(contents.variables[name].frame)
        parts.append(_Series(outlook, name, own, canvas))
        if question.region is None and not canvas.is_few_series:
            parts.append(ForecastMaps(own, canvas, contents.runs or "run"))
    start = date_of(contents.clock, contents.clock.stamps(np.array([outlook.end]))[0])
    title = f"Forecast by '{contents.method}' from {start}"
    if len(runs) < len(outlook.starts):
        title += f", for the first {len(runs)} of {len(outlook.starts):,} runs"
    heights = [part.height for part in parts]
    figure = new_figure(title, contents.is_synthetic, 11, 0.4 + sum(heights))
    spaces = figure.subfigures(len(parts), squeeze=False, height_ratios=heights)
    for part, space in zip(parts, spaces.flat, strict=True):
        part.draw(space)
    return figure


@dataclass(frozen=True, eq=False)
class _Series:
    """The time plots of the variable `name`, given the `answers` of its runs."""

    outlook: Outlook
    name: str
    answers: Mapping[Any, Answer]
    canvas: Canvas

    @property
    def height(self) -> float:
        return 1.2 + 2.1 * len(self._places[1]) * (1 + 0.6 * len(self._runs_with_odds))

    def draw(self, figure: SubFigure) -> None:
        frame, (places, titles) = self.canvas.frame, self._places
        ratios = [1, *[0.6] * len(self._runs_with_odds)]
        panels = figure.subplots(
            len(titles) * len(ratios),
            sharex=True,
            squeeze=False,
            height_ratios=ratios * len(titles),
        ).reshape(len(titles), -1)
        for run, colour in zip(self.answers, RUN_COLOURS, strict=False):
            self._draw_past(panels[:, 0], run, colour)
            self._draw_forecast(panels[:, 0], run, colour)
        for run, column in zip(self._runs_with_odds, panels.T[1:], strict=True):
            self._draw_odds(column, run)
        start = times_of(frame.clock, np.array([self.outlook.end]))[0]
        anomaly = "anomaly of\n" * self._question.anomalies
        for axes, title in zip(panels[:, 0], titles, strict=True):
            axes.set(title=title, ylabel=anomaly + frame.grid.label)
            mark(axes, start, "start")
        if panels[0, 0].dataLim.x0 >= start and not self.outlook.records:
            note = "The model keeps little of its past.\nGive a record as initial to see it."
            panels[0, 0].set_title(note, loc="left", fontsize="small", color="0.4")
        self._draw_climatology(panels[:, 0], Past(self._first.variable, places))
        label_time(panels[-1, -1], frame)
        add_legend(figure, panels.flat)

    @property
    def _first(self) -> Answer:
        return next(iter(self.answers.values()))

    @property
    def _question(self) -> Question:
        return self._first.question

    @property
    def _runs_with_odds(self) -> list[Any]:
        has_maps = self._question.region is None and not self.canvas.is_few_series
        return [*self.answers] if self._question.terciles and not has_maps else []

    @cached_property
    def _places(self) -> tuple[Region, list[str]]:
        """The groups of cells that get a panel each, and their titles."""
        frame, region = self.canvas.frame, self._first.region
        if region is None and self.canvas.is_few_series:
            columns = [*np.arange(frame.cells.size)[:, None]]
            region = Region(frame.grid, columns, [np.ones(1)] * len(columns), "")
            words = [[cell_name(frame.grid, cell)] for cell in frame.cells]
        else:
            what = "area mean" if region is None else f"mean over {region.description}"
            region = region or Region.of(frame, "all")
            filled = np.flatnonzero([len(own) for own in region.columns])
            cells = filled[evenly_spaced(len(filled), _LEVELS_SHOWN)]
            words = [[printable(what), cell_name(region.grid, cell)] for cell in cells]
            columns, weights = ([own[c] for c in cells] for own in (region.columns, region.weights))
            region = replace(region, columns=columns, weights=weights)
        period = f"mean of each {self._question.mean_over}" * bool(self._question.mean_over)
        return region, [", ".join(filter(None, [*own, period])) for own in words]

    @cached_property
    def _past_steps(self) -> Ints:
        """Twice as long as the forecast, and at least a few cycles or periods."""
        clock, end = self.canvas.frame.clock, self.outlook.end
        ahead, cycles = (
            self._first.targets[-1] - end,
            10 if self._question.mean_over == "year" else 3,
        )
        cycle = min((length for length in clock.cycles if length > ahead / 10), default=0)
        reach = max(2 * ahead, 24, min(cycles * cycle, 15 * ahead))
        steps = end - np.arange(round(reach))[::-1]
        return steps[clock.in_season(steps) | (steps == end)]

    def _along_time(self, steps: Ints, values: Floats) -> tuple[Floats, Floats, Ints]:
        """The times, values and numbers of the steps, or of the whole periods among them."""
        clock = self.canvas.frame.clock
        if self._question.mean_over is None:
            return times_of(clock, steps), values, steps
        periods = Periods.of(clock, steps, self._question.mean_over)
        means = [values[group].mean(axis=0) for group in periods.groups or ()]
        times = places_of(clock, periods.bounds.mean(axis=1))
        return times, np.reshape(means, (-1, values.shape[1])), np.arange(len(means))

    def _draw_past(self, panels: Any, run: Any, colour: str) -> None:
        steps, start = self._past_steps, self.outlook.starts[run][self.name]
        past = Past(self._first.variable, self._places[0])
        record = self.outlook.records.get(run, self.outlook.records.get(None, {})).get(self.name)
        observed, projected = past.observed(steps, start, record), past.projected(steps, start)
        zero = past.climatology(steps) if self._question.anomalies else 0
        lines = {"data": (observed, "k" if len(self.answers) == 1 else colour, 1.0)}
        if (np.isnan(observed) & ~np.isnan(projected)).any():
            lines = {"data as the modes see it": (projected, "0.6", 1.5), **lines}
        for label, (values, own_colour, width) in lines.items():
            times, values, numbers = self._along_time(steps, values - zero)
            for axes, own in zip(panels, values.T, strict=True):
                if np.isfinite(own).any():
                    name = label if own_colour != colour else f"data{self._of_run(run)}"
                    draw_line(axes, times, own, numbers, color=own_colour, lw=width, label=name)

    def _draw_climatology(self, panels: Any, past: Past) -> None:
        """Behind all that is drawn so far."""
        if past.variable.climatology is None:
            return
        steps = np.concatenate([self._past_steps, self._first.targets])
        values = past.climatology(steps) * (not self._question.anomalies)
        times, values, numbers = self._along_time(steps, values)
        shown = times >= min(axes.dataLim.x0 for axes in panels)
        for axes, own in zip(panels, values[shown].T, strict=True):
            # After much growth it lies far from the data, and would flatten them.
            low, high = axes.dataLim.intervaly
            if max(low - own.max(), own.min() - high) <= (high - low) / 2:
                style = {"color": "0.55", "lw": 0.9, "ls": "--", "zorder": 1}
                draw_line(
                    axes, times[shown], own, numbers[shown], label="training climatology", **style
                )

    def _draw_forecast(self, panels: Any, run: Any, colour: str) -> None:
        answer, question = replace(self.answers[run], region=self._places[0]), self._question
        places, (times, numbers) = np.arange(len(panels)), self._forecast_times
        means = asked(answer)(_ALL, _ALL, places)[0]
        for axes, mean in zip(panels, means.T, strict=True):
            draw_line(
                axes, times, mean, numbers, color=colour, label=f"forecast{self._of_run(run)}"
            )
        if answer.distribution.noise is None:
            return
        levels = np.unique(BAND if question.quantiles is None else question.quantiles)
        if len(levels) > 2 * _BANDS_SHOWN:
            levels = levels[evenly_spaced(len(levels), 2 * _BANDS_SHOWN)]
        some = slice(None, None, -(-len(times) // _BAND_TIMES))
        spreads = asked(answer, quantiles=levels)(_ALL, some, places) - means[some]
        for axes, mean, spread in zip(panels, means.T, spreads.transpose(2, 0, 1), strict=True):
            edges = mean + np.array([np.interp(times, times[some], own) for own in spread])
            for low in range(len(levels) // 2):
                label = f"{100 * levels[low]:g}% to {100 * levels[-1 - low]:g}%"
                draw_band(
                    axes, times, edges[[low, -1 - low]], numbers, colour, label, 0.2 + low / 10
                )
            if len(levels) % 2:
                middle = len(levels) // 2
                label = f"{100 * levels[middle]:g}% quantile"
                draw_line(axes, times, edges[middle], numbers, color=colour, ls="--", label=label)
        if question.members is not None:
            paths = answer(slice(_MEMBERS_SHOWN), _ALL, places)
            style = {
                "lw": 0.5,
                "alpha": 0.6,
                "label": f"{len(paths)} of {question.members:,} members",
            }
            for path in paths:
                for axes, own in zip(panels, path.T, strict=True):
                    draw_line(axes, times, own, numbers, color=colour, **style)

    def _draw_odds(self, panels: Any, run: Any) -> None:
        answer, clock = replace(self.answers[run], region=self._places[0]), self.canvas.frame.clock
        odds, times = 100 * answer(_ALL, _ALL, np.arange(len(panels))), self._forecast_times[0]
        widths = 0.9 * np.diff(places_of(clock, answer.periods.bounds))[:, 0]
        # Readers take blue for more water, not for less.
        is_water = quantity_of(self.canvas.frame.grid).is_water
        colours = _CATEGORY_COLOURS[::-1] if is_water else _CATEGORY_COLOURS
        for axes, own in zip(panels, odds.transpose(2, 0, 1), strict=True):
            bottoms = np.cumsum(own, axis=0) - own
            for row, (name, colour) in enumerate(zip(CATEGORIES, colours, strict=True)):
                label = name if name == "normal" else f"{name} normal"
                axes.bar(times, own[row], widths, bottoms[row], color=colour, label=label)
            axes.set(ylabel="odds (%)", ylim=(0, 100), yticks=[0, 33, 67, 100])
            axes.set_title(self._of_run(run).removeprefix(", "))

    @cached_property
    def _forecast_times(self) -> tuple[Floats, Ints]:
        steps = np.concatenate([self._first.periods.begun, self._first.targets])
        times, _, numbers = self._along_time(steps, np.zeros((len(steps), 1)))
        return times, numbers

    def _of_run(self, run: Any) -> str:
        dim = self.outlook.contents.runs or "run"
        return printable(f", {dim} = {run}") if len(self.answers) > 1 else ""
