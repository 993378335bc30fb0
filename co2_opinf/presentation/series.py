"""Figures of an experiment along time. Each of a few runs has its own panels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import whole_number
from co2_opinf.errors import SettingError
from co2_opinf.field.steps import evenly_spaced, in_run, on_clock, run_of
from co2_opinf.methods.history import History
from co2_opinf.methods.marginal import BAND
from co2_opinf.presentation.canvas import cell_name
from co2_opinf.presentation.style import add_legend, colour_of, new_figure, style_of, styled
from co2_opinf.presentation.subject import Subject
from co2_opinf.presentation.timeline import draw_band, draw_line, label_time, mark, times_of
from co2_opinf.presentation.wording import in_units

_RUNS_SHOWN = 3
# The band of an area mean may have to be sampled, so it is worked out at so many steps at most.
_BAND_STEPS = 240


@styled
def draw_latent(subject: Subject, method: str, modes: Sequence[int] | None = None) -> Figure:
    outcome, grid = subject.outcome, subject.frame.grid
    forecaster, observed = outcome.fitted[method].forecaster, outcome.observed[method]
    count = observed.values.shape[1]
    if count == 0:
        raise SettingError(f"'{method}' has no latent variables. Choose 'paper' or 'anomaly'.")
    wanted = sorted({1, min(4, count)}) if modes is None or len(modes) == 0 else modes
    shown = [whole_number("A mode", mode, 1, count) for mode in wanted]
    title = f"Latent variables of {grid.label}: data and '{method}'"
    figure, panels = _panels(subject, title, [""] * len(shown), 2.2)
    units = {"anomaly": in_units(grid), "paper": " (dimensionless)"}.get(method, "")
    drivers = outcome.stages[0].drivers(method, outcome.variable)
    for run, column in zip(subject.runs, panels.T, strict=False):
        data, test = _of_run(observed, run), _test_mean(subject, run).steps
        start = outcome.fitted[method].starts[subject.experiment.inputs.first.labels[run]].history
        trained = History(in_run(start.steps, run), start.values)
        path = History(test, forecaster.latent_forecast(trained, test, drivers))
        if method in outcome.simulated:
            path = _of_run(outcome.simulated[method], run).followed_by(path)
        for axes, mode in zip(column, shown, strict=True):
            _line(axes, subject, data.steps, data.values[:, mode - 1], "data")
            _line(axes, subject, path.steps, path.values[:, mode - 1], method)
            axes.set_ylabel(f"mode {mode}{units}")
    return _finished(figure, panels, subject)


@styled
def draw_area_mean(subject: Subject) -> Figure:
    outcome, frame = subject.outcome, subject.frame
    title = f"{'Area mean' if frame.cells.size > 1 else 'Data and forecasts'} of {frame.grid.label}"
    figure, panels = _panels(subject, title, [""], 3.0)
    for run, axes in zip(subject.runs, panels[0], strict=False):
        test = _test_mean(subject, run)
        data = _of_run(outcome.training_mean, run).followed_by(test)
        data = data.between(_first_shown(subject, run), test.steps[-1])
        _line(axes, subject, data.steps, data.values[:, 0], "data")
        for name in reversed(subject.leading if outcome.forecasts else []):
            mean = outcome.verification.forecast_area_mean(name)
            mean = mean[run_of(outcome.verification.steps) == run]
            _line(axes, subject, test.steps, mean, name)
            forecast, rows = subject.forecast(name, test.steps)
            if forecast.noise is not None:
                some = evenly_spaced(len(rows), _BAND_STEPS)
                where = (list(rows[some, None]), np.arange(frame.cells.size), frame.weights)
                band = forecast.marginal_of(*where).quantiles(np.array(BAND))
                spreads = (band - forecast.mean_of(*where))[..., 0]
                edges = mean + np.array([np.interp(rows, rows[some], own) for own in spreads])
                _band(axes, subject, test.steps, np.clip(edges, *forecast.bounds), name)
        axes.set_ylabel(frame.grid.label)
    return _finished(figure, panels, subject)


@styled
def draw_stations(
    subject: Subject, methods: list[str], step: int | None = None, *, anomalies: bool
) -> Figure:
    """The data and the forecasts of each cell, with any test `step` marked."""
    matrix, frame = subject.outcome.matrix, subject.frame
    climatology = subject.outcome.fitted[methods[0]].climatology
    assert climatology is not None
    what = "Departures from the training climatology" if anomalies else "Data and forecasts"
    names = [cell_name(frame.grid, cell) for cell in frame.cells]
    height = 3.0 if len(names) == 1 else 1.7
    figure, panels = _panels(subject, f"{what} of {frame.grid.label}", names, height)

    def shifted(steps: Ints, values: Floats) -> Floats:
        return values - climatology.at(steps) if anomalies else values + frame.reference

    for run, column in zip(subject.runs, panels.T, strict=False):
        test = _test_mean(subject, run).steps
        rows = np.flatnonzero(
            (matrix.steps >= _first_shown(subject, run)) & (matrix.steps <= test[-1])
        )
        steps = matrix.steps[rows]
        for axes, own in zip(column, shifted(steps, matrix.read(rows)).T, strict=True):
            _line(axes, subject, steps, own, "data")
            axes.set_ylabel(f"anomaly{in_units(frame.grid)}" if anomalies else frame.grid.label)
            if step is not None:
                time = times_of(frame.clock, subject.test_steps)[step - 1]
                axes.axvline(time, color="0.5", lw=0.8, label=f"test step {step}")
        for name in reversed(methods):
            forecast, own_rows = subject.forecast(name, test)
            for axes, own in zip(column, shifted(test, forecast.mean(own_rows)).T, strict=True):
                _line(axes, subject, test, own, name)
            if forecast.noise is not None:
                bands = shifted(test, forecast.marginal(own_rows).quantiles(np.array(BAND)))
                for axes, edges in zip(column, bands.transpose(2, 0, 1), strict=True):
                    _band(axes, subject, test, edges, name)
    return _finished(figure, panels, subject)


def _of_run(history: History, run: int) -> History:
    return history[np.flatnonzero(run_of(history.steps) == run)]


def _test_mean(subject: Subject, run: int) -> History:
    test = subject.outcome.verification
    return _of_run(History(test.steps, test.area_mean[:, None]), run)


def _first_shown(subject: Subject, run: int) -> int:
    """A long training period would squeeze the forecast into a corner."""
    cut, last = subject.outcome.stages[0].cut, on_clock(_test_mean(subject, run).steps)[-1]
    return int(in_run(np.array([cut - max(last - cut, 24)]), run)[0])


def _panels(subject: Subject, title: str, rows: list[str], height: float) -> tuple[Figure, Any]:
    """A figure with (rows, runs) panels, each with the name of its row and run."""
    runs = [subject.run_name(run) for run in subject.runs[:_RUNS_SHOWN]]
    if len(runs) < len(subject.runs):
        title += f", in the first {len(runs)} of {len(subject.runs):,} runs"
    figure = new_figure(title, subject.is_synthetic, 8 + len(runs), 1.1 + height * len(rows))
    panels = figure.subplots(len(rows), len(runs), sharex=True, sharey="row", squeeze=False)
    for (row, column), axes in np.ndenumerate(panels):
        axes.set_title(", ".join(filter(None, [rows[row], runs[column]])))
    return figure, panels


def _line(axes: Axes, subject: Subject, steps: Ints, values: Floats, name: str) -> None:
    style = style_of(name) | {"lw": 0.8 if name == "data" else 1.4}
    draw_line(axes, times_of(subject.frame.clock, steps), values, steps, **style)


def _band(axes: Axes, subject: Subject, steps: Ints, edges: Floats, name: str) -> None:
    times = times_of(subject.frame.clock, steps)
    draw_band(axes, times, edges, steps, colour_of(name), "its 90% band")


def _finished(figure: Figure, panels: Any, subject: Subject) -> Figure:
    cut = np.array([subject.outcome.stages[0].cut])
    for axes in panels.flat:
        mark(axes, times_of(subject.frame.clock, cut)[0], "end of training")
    for axes in panels[-1]:
        label_time(axes, subject.frame, 6 // len(panels[-1]))
    for axes in panels.flat:
        axes.label_outer()
    add_legend(figure, panels.flat)
    return figure
