"""Figures in space."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from co2_opinf.arrays import Floats
from co2_opinf.errors import SettingError
from co2_opinf.field.steps import on_clock
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.regions import Region
from co2_opinf.model import Model
from co2_opinf.oco2.published import MAP_TEST_DAY
from co2_opinf.presentation.canvas import DIVERGING, Canvas, centred_scale, colour_scale
from co2_opinf.presentation.style import add_legend, colour_of, new_figure, style_of, styled
from co2_opinf.presentation.wording import duration, in_units
from co2_opinf.verification.outcome import Outcome

_MODES_SHOWN = 5


def usual_step(outcome: Outcome) -> int:
    return min(MAP_TEST_DAY, len(outcome.test_steps))


@styled
def draw_maps(outcome: Outcome, methods: list[str], steps: list[int], *, anomalies: bool) -> Figure:
    """Data, forecasts and their errors at each of the test `steps`, which are counted from 1."""
    frame, canvas = outcome.frame, Canvas.of(outcome.frame)
    label = "anomaly of " * anomalies + frame.grid.label
    run = outcome.run_name(outcome.runs[0])
    height = 3.4 if canvas.y is None else 1.2 + 2.0 * len(methods)
    title = f"Data and forecasts of {frame.grid.label}{canvas.caption}{f', {run}' * bool(run)}"
    figure = new_figure(title, outcome.is_synthetic, 11, 0.4 + height * len(steps))
    for step, space in zip(steps, figure.subfigures(len(steps), squeeze=False).flat, strict=True):
        target = outcome.test_steps[step - 1 : step]
        date = frame.clock.date(on_clock(target)[0])
        lead = duration(frame.clock, on_clock(target)[0] - outcome.stages[0].cut)
        when = f"{date}: test step {step}, {lead} after training ends"
        space.suptitle(when, fontsize="medium", fontweight="bold")
        periods, cells = Periods.of(frame.clock, on_clock(target)), Region.of(frame, None).places
        fields = outcome.beside_data(methods, outcome.runs[0], periods, cells, anomalies)
        values = {name: own[0, canvas.cells] for name, own in fields.items()}
        if canvas.y is None:
            _draw_profiles(space, canvas, values, label)
        else:
            _draw_rows(space, canvas, values, label, anomalies)
    return figure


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
def draw_modes(model: Model, variable: str) -> Figure:
    own, method = model.variables[variable], model.method
    (modes, energy), canvas = own.forecaster.pod, Canvas.of(own.frame)
    if energy.size == 0:
        raise SettingError(f"'{method}' has no modes. Choose 'paper' or 'anomaly'.")
    shown = modes[:_MODES_SHOWN]
    rows, columns = (1, len(shown) + 1) if len(shown) < 3 else (2, (len(shown) + 2) // 2)
    title = f"Modes of '{method}' for {own.frame.grid.label}{canvas.caption}"
    figure = new_figure(title, model.is_synthetic, 3.7 * columns + 0.5, 0.6 + 2.5 * rows)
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
