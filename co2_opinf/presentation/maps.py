"""Figures in space."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import SettingError
from co2_opinf.field.steps import on_clock, rows_at
from co2_opinf.forecasting.contents import Contents
from co2_opinf.oco2.published import MAP_TEST_DAY
from co2_opinf.presentation.canvas import DIVERGING, Canvas, centred_scale, colour_scale
from co2_opinf.presentation.style import add_legend, colour_of, new_figure, style_of, styled
from co2_opinf.presentation.subject import Subject
from co2_opinf.presentation.wording import date_of, duration, in_units

_MODES_SHOWN = 5


def usual_step(subject: Subject) -> int:
    return min(MAP_TEST_DAY, len(subject.test_steps))


@styled
def draw_maps(subject: Subject, methods: list[str], steps: list[int], *, anomalies: bool) -> Figure:
    """Data, forecasts and their errors at each of the test `steps`, which are counted from 1."""
    frame, canvas = subject.frame, Canvas.of(subject.frame)
    label = "anomaly of " * anomalies + frame.grid.label
    run = subject.run_name(subject.runs[0])
    height = 3.4 if canvas.y is None else 1.2 + 2.0 * len(methods)
    title = f"Data and forecasts of {frame.grid.label}{canvas.caption}{f', {run}' * bool(run)}"
    figure = new_figure(title, subject.is_synthetic, 11, 0.4 + height * len(steps))
    for step, space in zip(steps, figure.subfigures(len(steps), squeeze=False).flat, strict=True):
        target = subject.test_steps[step - 1 : step]
        date = date_of(frame.clock, frame.clock.stamps(on_clock(target))[0])
        lead = duration(frame.clock, on_clock(target)[0] - subject.outcome.stages[0].cut)
        when = f"{date}: test step {step}, {lead} after training ends"
        space.suptitle(when, fontsize="medium", fontweight="bold")
        fields = _fields(subject, methods, target, anomalies)
        values = {name: canvas.values(own) for name, own in fields.items()}
        if canvas.y is None:
            _draw_profiles(space, canvas, values, label)
        else:
            _draw_rows(space, canvas, values, label, anomalies)
    return figure


def _fields(subject: Subject, methods: list[str], step: Ints, anomalies: bool) -> dict[str, Floats]:
    """The (n,) data and forecasts at one step."""
    matrix, climatology = subject.outcome.matrix, subject.outcome.fitted[methods[0]].climatology
    fields = {"data": matrix.read(rows_at(matrix.steps, step))[0]}
    for name in methods:
        forecast, rows = subject.forecast(name, step)
        fields[name] = forecast.mean(rows)[0]
    assert climatology is not None
    shift = -climatology.at(step)[0] if anomalies else matrix.frame.reference
    return {name: own + shift for name, own in fields.items()}


def _draw_profiles(space: Any, canvas: Canvas, values: dict[str, Floats], label: str) -> None:
    left, right = space.subplots(1, 2)
    for name, own in values.items():
        left.plot(canvas.x, own, ".-", **style_of(name))
        size = 4 * (name != "data")
        right.plot(canvas.x, own - values["data"], ".-", color=colour_of(name), markersize=size)
    for axes, words in (
        (left, label),
        (right, f"forecast minus data{in_units(canvas.frame.grid)}"),
    ):
        canvas.label(axes)
        axes.set_ylabel(words)
    add_legend(space, [left])


def _draw_rows(
    space: Any, canvas: Canvas, values: dict[str, Floats], label: str, anomalies: bool
) -> None:
    colours, data = colour_scale([*values.values()], is_signed=anomalies), values["data"]
    forecasts = {name: own for name, own in values.items() if name != "data"}
    error_colours = centred_scale([own - data for own in forecasts.values()])
    panels = space.subplots(len(forecasts), 3, squeeze=False)
    for row, (name, own) in zip(panels, forecasts.items(), strict=True):
        canvas.draw(row[0], data, **colours)
        shared = canvas.draw(row[1], own, **colours)
        errors = canvas.draw(row[2], own - data, **error_colours)
        headings = ("data", f"'{name}' forecast", f"'{name}' minus data")
        for axes, heading in zip(row, headings, strict=True):
            canvas.label(axes)
            axes.set_title(heading)
            axes.label_outer()
    bar = {"location": "bottom", "extend": "both", "pad": 0.02}
    space.colorbar(shared, ax=panels[:, :2], label=label, aspect=50, **bar)
    space.colorbar(
        errors, ax=panels[:, 2], label=f"error{in_units(canvas.frame.grid)}", aspect=25, **bar
    )


@styled
def draw_modes(contents: Contents, variable: str) -> Figure:
    own, method = contents.variables[variable], contents.method
    (modes, energy), canvas = own.forecaster.pod, Canvas.of(own.frame)
    if energy.size == 0:
        raise SettingError(f"'{method}' has no modes. Choose 'paper' or 'anomaly'.")
    shown = modes[:_MODES_SHOWN]
    rows, columns = (1, len(shown) + 1) if len(shown) < 3 else (2, (len(shown) + 2) // 2)
    title = f"Modes of '{method}' for {own.frame.grid.label}{canvas.caption}"
    figure = new_figure(title, contents.is_synthetic, 3.7 * columns + 0.5, 0.6 + 2.5 * rows)
    drawn, amplitude = None, "amplitude / largest (dimensionless)"
    for number, mode in enumerate(shown, start=1):
        axes = figure.add_subplot(rows, columns, number)
        values = canvas.values(mode / (np.abs(mode).max() or 1))
        canvas.label(axes)
        axes.set_title(f"mode {number}: {energy[number - 1]:.1%}")
        if canvas.y is not None:
            drawn = canvas.draw(axes, values, cmap=DIVERGING, vmin=-1, vmax=1)
            continue
        if canvas.is_few_series:
            canvas.draw_bars(axes, values, color=colour_of(method))
        else:
            axes.plot(canvas.x, values, ".-", color=colour_of(method))
        axes.set(ylabel=amplitude.replace(" (", "\n("), ylim=(-1.05, 1.05))
    axes = figure.add_subplot(rows, columns, len(shown) + 1)
    axes.bar(1 + np.arange(energy.size), 100 * energy, color=colour_of(method))
    axes.set(
        xlabel="mode", ylabel="share of the variance (%)", title=f"energy kept: {energy.sum():.1%}"
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if drawn is not None:
        figure.colorbar(drawn, ax=figure.axes, label=amplitude, aspect=30)
    return figure
