"""Figures in space."""

from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from co2_opinf.checks import whole_number
from co2_opinf.errors import SettingError
from co2_opinf.field.steps import rows_at
from co2_opinf.model import Model, contents_of
from co2_opinf.oco2.published import MAP_TEST_DAY
from co2_opinf.presentation.canvas import Canvas
from co2_opinf.presentation.style import (
    COLOURS,
    OTHER_COLOUR,
    chosen_model,
    new_figure,
    outcome_of,
    styled,
)
from co2_opinf.verification.outcome import Outcome

_SEQUENTIAL, _DIVERGING = "viridis", "RdBu_r"
_MODES_SHOWN = 5
# A few extreme cells should not wash out the rest.
_CLIPPED_PERCENT = 0.5


@styled
def plot_maps(result: Outcome, method: str | None = None, step: int | None = None) -> Figure:
    """Data, forecast and error at one test step, on shared scales.

    Parameters
    ----------
    method : str, optional
        By default every model that is not a reference, one row each.
    step : int, optional
        Of the test interval, counted from 1. By default 338 as in the paper, or else the last.
    """
    result = outcome_of(result)
    frame, steps = result.frame, result.verification.steps
    step = whole_number(
        "step", min(MAP_TEST_DAY, len(steps)) if step is None else step, 1, len(steps)
    )
    target, canvas = steps[step - 1 : step], Canvas.of(frame)
    leading = [name for name in result.contenders if method is None]
    models = leading or [chosen_model(result, method)]
    data = canvas.values(
        result.matrix.read(rows_at(result.matrix.steps, target))[0] + frame.reference
    )
    row = rows_at(result.matrix.steps, target) - result.train_count
    forecasts = {
        name: canvas.values(result.forecasts[name][0].mean(row)[0] + frame.reference)
        for name in models
    }
    label = frame.grid.label
    title = f"{label} at {frame.clock.label(target[0])}, test step {step}{canvas.caption}"
    if canvas.y is None:
        figure = new_figure(title, frame.grid.is_synthetic, 10, 3.8)
        left, right = (_add_axes(canvas, figure, (1, 2, number)) for number in (1, 2))
        for name, values in {"data": data, **forecasts}.items():
            colour = COLOURS.get(name, OTHER_COLOUR)
            left.plot(canvas.x, values, ".-", color=colour, label=name)
            right.plot(canvas.x, values - data, ".-", color=colour, markersize=4 * (name != "data"))
        left.set_ylabel(label)
        right.set_ylabel(f"forecast minus data, {label}")
        left.legend()
        return figure

    figure = new_figure(title, frame.grid.is_synthetic, 12, 1.4 + 2.4 * len(models))
    places = [(len(models), 3, 1 + number) for number in range(3 * len(models))]
    panels = np.array([_add_axes(canvas, figure, place) for place in places]).reshape(-1, 3)
    low, high = np.nanpercentile(
        [data, *forecasts.values()], [_CLIPPED_PERCENT, 100 - _CLIPPED_PERCENT]
    )
    worst = np.percentile(
        np.nan_to_num(np.abs([values - data for values in forecasts.values()])),
        100 - _CLIPPED_PERCENT,
    )
    for row, (name, values) in zip(panels, forecasts.items(), strict=True):
        canvas.draw(row[0], data, cmap=_SEQUENTIAL, vmin=low, vmax=high)
        shared = canvas.draw(row[1], values, cmap=_SEQUENTIAL, vmin=low, vmax=high)
        errors = canvas.draw(row[2], values - data, cmap=_DIVERGING, vmin=-worst, vmax=worst)
        for axes, heading in zip(
            row, ("data", f"'{name}' forecast", f"'{name}' minus data"), strict=True
        ):
            axes.set_title(heading)
            axes.label_outer()
    bar: dict[str, Any] = {"location": "bottom", "extend": "both"}
    figure.colorbar(shared, ax=panels[:, :2], label=label, aspect=50, **bar)
    figure.colorbar(errors, ax=panels[:, 2], label=f"error in {label}", aspect=25, **bar)
    return figure


@styled
def plot_modes(source: Outcome | Model, method: str | None = None) -> Figure:
    """The leading POD modes of a model, or of a result's `method`, and their energy."""
    if isinstance(source, Model):
        model = contents_of(source)
    else:
        model = outcome_of(source).models[chosen_model(outcome_of(source), method)]
    frame = model.first.frame
    energy, grid, canvas = model.first.forecaster.pod[1], frame.grid, Canvas.of(frame)
    if energy.size == 0:
        raise SettingError(f"'{model.method}' has no modes. Choose 'paper' or 'anomaly'.")
    shown = model.first.forecaster.pod[0][:_MODES_SHOWN]
    rows, columns = (1, len(shown) + 1) if len(shown) < 3 else (2, (len(shown) + 2) // 2)
    title = f"Modes of '{model.method}' for {grid.label}{canvas.caption}"
    figure = new_figure(title, grid.is_synthetic, 4 * columns, 0.6 + 2.7 * rows)
    meshes, panels, amplitude = [], [], "amplitude / largest (dimensionless)"
    for number, mode in enumerate(shown, start=1):
        axes, values = (
            _add_axes(canvas, figure, (rows, columns, number)),
            canvas.values(mode / np.abs(mode).max()),
        )
        axes.set_title(f"mode {number}: {energy[number - 1]:.1%}")
        panels.append(axes)
        if canvas.y is None:
            axes.plot(canvas.x, values, ".-", color=COLOURS[model.method])
            axes.set(ylabel=amplitude.replace(" (", "\n("), ylim=(-1.05, 1.05))
        else:
            meshes.append(canvas.draw(axes, values, cmap=_DIVERGING, vmin=-1, vmax=1))
    axes = figure.add_subplot(rows, columns, len(shown) + 1)
    axes.bar(1 + np.arange(energy.size), 100 * energy, color=COLOURS[model.method])
    axes.set(
        xlabel="mode", ylabel="share of the variance (%)", title=f"energy kept: {energy.sum():.1%}"
    )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    if meshes:
        figure.colorbar(meshes[0], ax=[*panels, axes], label=amplitude, aspect=30)
    return figure


def _add_axes(canvas: Canvas, figure: Figure, place: tuple[int, int, int]) -> Any:
    canvas.label(axes := figure.add_subplot(*place))
    return axes
