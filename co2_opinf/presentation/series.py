"""Figures of an experiment along time. Each of a few runs has its own panels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import whole_number
from co2_opinf.errors import SettingError
from co2_opinf.field.steps import in_run, on_clock, run_of
from co2_opinf.field.weighting import Weighting
from co2_opinf.forecasting.periods import Periods
from co2_opinf.methods.history import History
from co2_opinf.presentation.canvas import cell_name
from co2_opinf.presentation.style import add_legend, colour_of, new_figure, style_of, styled
from co2_opinf.presentation.timeline import (
    draw_bands,
    draw_line,
    draw_lines,
    label_time,
    mark,
    times_of,
)
from co2_opinf.presentation.wording import in_units
from co2_opinf.verification.outcome import Outcome

_RUNS_SHOWN = 3


@styled
def draw_latent(outcome: Outcome, method: str, modes: Sequence[int] | None = None) -> Figure:
    grid = outcome.frame.grid
    forecaster, observed = outcome.fitted[method].forecaster, outcome.observed[method]
    count = observed.values.shape[1]
    if count == 0:
        raise SettingError(f"'{method}' has no latent variables. Choose 'paper' or 'anomaly'.")
    wanted = sorted({1, min(4, count)}) if modes is None or len(modes) == 0 else modes
    shown = [whole_number("A mode", mode, 1, count) for mode in wanted]
    title = f"Latent variables of {grid.label}: data and '{method}'"
    figure, panels = _panels(outcome, title, [""] * len(shown), 2.2)
    units = {"anomaly": in_units(grid), "paper": " (dimensionless)"}.get(method, "")
    drivers = outcome.stages[0].drivers(method, outcome.variable)
    for run, column in zip(outcome.runs, panels.T, strict=False):
        data, test = _of_run(observed, run), _test_mean(outcome, run).steps
        start = outcome.fitted[method].starts[outcome.inputs.first.labels[run]].history
        trained = History(in_run(start.steps, run), start.values)
        path = History(test, forecaster.latent_forecast(trained, test, drivers))
        if method in outcome.simulated:
            path = _of_run(outcome.simulated[method], run).followed_by(path)
        for axes, mode in zip(column, shown, strict=True):
            _line(axes, outcome, data.steps, data.values[:, mode - 1], "data")
            _line(axes, outcome, path.steps, path.values[:, mode - 1], method)
            axes.set_ylabel(f"mode {mode}{units}")
    return _finished(figure, panels, outcome)


@styled
def draw_area_mean(outcome: Outcome) -> Figure:
    frame = outcome.frame
    title = f"{'Area mean' if frame.cells.size > 1 else 'Data and forecasts'} of {frame.grid.label}"
    figure, panels = _panels(outcome, title, [""], 3.0)
    everywhere = frame.area_mean
    for run, column in zip(outcome.runs, panels.T, strict=False):
        test = _test_mean(outcome, run)
        data = _of_run(outcome.training_mean, run).followed_by(test)
        data = data.between(_first_shown(outcome, run), test.steps[-1])
        _line(column[0], outcome, data.steps, data.values[:, 0], "data")
        for name in reversed(outcome.leading if outcome.forecasts else []):
            # Over the cells that the data has at each step.
            mean = outcome.verification.forecast_area_mean(name)
            mean = mean[run_of(outcome.verification.steps) == run, None]
            _draw_forecast(column, outcome, name, run, everywhere, mean)
        column[0].set_ylabel(frame.grid.label)
    return _finished(figure, panels, outcome)


@styled
def draw_stations(
    outcome: Outcome, methods: list[str], step: int | None = None, *, anomalies: bool
) -> Figure:
    """The data and the forecasts of each cell, with any test `step` marked."""
    steps, frame = outcome.matrix.steps, outcome.frame
    what = "Departures from the training climatology" if anomalies else "Data and forecasts"
    names = [cell_name(frame.grid, cell) for cell in frame.cells]
    cells = Weighting.each(np.arange(frame.cells.size))
    height = 3.0 if len(names) == 1 else 1.7
    figure, panels = _panels(outcome, f"{what} of {frame.grid.label}", names, height)
    for run, column in zip(outcome.runs, panels.T, strict=False):
        test = _test_mean(outcome, run).steps
        shown = steps[(steps >= _first_shown(outcome, run)) & (steps <= test[-1])]
        periods = Periods.of(frame.clock, on_clock(shown))
        values = outcome.beside_data(methods, run, periods, cells, anomalies)
        draw_lines(column, periods, values["data"], **_style("data"))
        for axes in column:
            axes.set_ylabel(f"anomaly{in_units(frame.grid)}" if anomalies else frame.grid.label)
            if step is not None:
                time = times_of(frame.clock, outcome.test_steps)[step - 1]
                axes.axvline(time, color="0.5", lw=0.8, label=f"test step {step}")
        for name in reversed(methods):
            _draw_forecast(
                column, outcome, name, run, cells, values[name][np.isin(shown, test)], anomalies
            )
    return _finished(figure, panels, outcome)


def _draw_forecast(
    panels: Any,
    outcome: Outcome,
    name: str,
    run: int,
    places: Weighting,
    means: Floats,
    anomalies: bool = False,
) -> None:
    """The (test steps, places) `means` of a method's one forecast of a `run`, and its band."""
    periods = Periods.of(outcome.frame.clock, on_clock(_test_mean(outcome, run).steps))
    draw_lines(panels, periods, means, **_style(name))
    forecast = outcome.forecasts[name][run]
    draw_bands(panels, forecast, periods, places, means, colour_of(name), is_bounded=not anomalies)


def _of_run(history: History, run: int) -> History:
    return history[np.flatnonzero(run_of(history.steps) == run)]


def _test_mean(outcome: Outcome, run: int) -> History:
    test = outcome.verification
    return _of_run(History(test.steps, test.area_mean[:, None]), run)


def _first_shown(outcome: Outcome, run: int) -> int:
    """A long training period would squeeze the forecast into a corner."""
    cut, last = outcome.stages[0].cut, on_clock(_test_mean(outcome, run).steps)[-1]
    return int(in_run(np.array([cut - max(last - cut, 24)]), run)[0])


def _panels(outcome: Outcome, title: str, rows: list[str], height: float) -> tuple[Figure, Any]:
    """A figure with (rows, runs) panels, each with the name of its row and run."""
    runs = [outcome.run_name(run) for run in outcome.runs[:_RUNS_SHOWN]]
    if len(runs) < len(outcome.runs):
        title += f", in the first {len(runs)} of {len(outcome.runs):,} runs"
    figure = new_figure(title, outcome.is_synthetic, 8 + len(runs), 1.1 + height * len(rows))
    panels = figure.subplots(len(rows), len(runs), sharex=True, sharey="row", squeeze=False)
    for (row, column), axes in np.ndenumerate(panels):
        axes.set_title(", ".join(filter(None, [rows[row], runs[column]])))
    return figure, panels


def _line(axes: Axes, outcome: Outcome, steps: Ints, values: Floats, name: str) -> None:
    draw_line(axes, times_of(outcome.frame.clock, steps), values, steps, **_style(name))


def _style(name: str) -> dict[str, Any]:
    return style_of(name) | {"lw": 0.8 if name == "data" else 1.4}


def _finished(figure: Figure, panels: Any, outcome: Outcome) -> Figure:
    cut = np.array([outcome.stages[0].cut])
    for axes in panels.flat:
        mark(axes, times_of(outcome.frame.clock, cut)[0], "end of training")
    for axes in panels[-1]:
        label_time(axes, outcome.frame, 6 // len(panels[-1]))
    for axes in panels.flat:
        axes.label_outer()
    add_legend(figure, panels.flat)
    return figure
