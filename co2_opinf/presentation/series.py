"""Figures along time and along lead."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import whole_number
from co2_opinf.errors import SettingError
from co2_opinf.field.calendar import DAY
from co2_opinf.field.steps import rows_at
from co2_opinf.methods.anomaly.forecaster import Anomaly
from co2_opinf.methods.catalogue import REFERENCES
from co2_opinf.methods.marginal import BAND
from co2_opinf.presentation.style import (
    COLOURS,
    OTHER_COLOUR,
    chosen_model,
    new_figure,
    outcome_of,
    styled,
)
from co2_opinf.verification.outcome import Outcome


@styled
def plot_latent(
    result: Outcome, method: str | None = None, modes: Sequence[int] | None = None
) -> Figure:
    """Latent variables of the data against those of a model's forecast.

    Parameters
    ----------
    method : str, optional
        By default `paper`, if it was fitted.
    modes : sequence of int, optional
        Counted from 1. By default 1 and 4, as in the paper.
    """
    result = outcome_of(result)
    name = chosen_model(result, method or ("paper" if "paper" in result.models else None))
    model, observed, test = result.fitted[name], result.observed[name], result.verification.steps
    count = observed.values.shape[1]
    if count == 0:
        raise SettingError(f"'{name}' has no latent variables. Choose 'paper' or 'anomaly'.")
    shown = [whole_number("A mode", m, 1, count) for m in modes or sorted({1, min(4, count)})]
    steps, latent = (
        test,
        model.forecaster.latent_forecast(
            model.starts[None].history, test, result.stages[0].drivers(name, result.variable)
        ),
    )
    if run := result.simulated.get(name):
        steps, latent = np.concatenate([run.steps, steps]), np.concatenate([run.values, latent])

    grid = result.frame.grid
    title = f"Latent variables of {grid.label}: data and '{name}'"
    figure = new_figure(title, grid.is_synthetic, 9, 1 + 2.2 * len(shown))
    panels = figure.subplots(len(shown), sharex=True, squeeze=False)[:, 0]
    units = grid.units if isinstance(model.forecaster, Anomaly) else "dimensionless"
    for axes, mode in zip(panels, shown, strict=True):
        _line(axes, result, observed.steps, observed.values[:, mode - 1], "data", linewidth=0.8)
        _line(axes, result, steps, latent[:, mode - 1], name, linewidth=1.5)
        axes.set_ylabel(f"mode {mode}" + (f" ({units})" if units else ""))
        _mark_test(axes, result)
    _finish_time_axis(figure, panels[-1], result)
    return figure


@styled
def plot_area_mean(result: Outcome) -> Figure:
    """The area mean of the data and of each model's forecast, with the 90% band of `anomaly`."""
    result = outcome_of(result)
    grid, test, training = result.frame.grid, result.verification, result.training_mean
    figure = new_figure(f"Area mean of {grid.label}", grid.is_synthetic, 9, 4)
    axes = figure.subplots()
    # A long training period would squeeze the forecast into a corner.
    shown = training.between(3 * training.steps[-1] - 2 * test.steps[-1] - 11, training.steps[-1])
    steps = np.concatenate([shown.steps, test.steps])
    _line(axes, result, steps, np.append(shown.values, test.area_mean), "data", linewidth=0.9)
    for name in reversed(result.contenders):
        mean = test.forecast_area_mean(name)
        _line(axes, result, test.steps, mean, name, linewidth=1.4)
        if (forecast := result.forecasts[name][0]).noise is not None:
            rows = list(rows_at(result.matrix.steps, test.steps)[:, None] - result.train_count)
            cells = (np.arange(result.frame.cells.size), result.frame.weights)
            band = forecast.marginal_of(rows, *cells).quantiles(np.array(BAND))
            low, high = (band - forecast.mean_of(rows, *cells))[..., 0] + mean
            edges = (_times(result, test.steps), low, high)
            axes.fill_between(*edges, color=COLOURS[name], alpha=0.2, lw=0, label="its 90% band")
    axes.set_ylabel(grid.label)
    _mark_test(axes, result)
    _finish_time_axis(figure, axes, result)
    return figure


@styled
def plot_skill(result: Outcome) -> Figure:
    """RMSE by lead of every method, restarted from observed test states."""
    result = outcome_of(result)
    grid, skill = result.frame.grid, result.skill
    if skill.sizes["lead"] == 0:
        raise SettingError("The test interval is too short for any restart. Train on less.")
    figure = new_figure(f"Error by lead for {grid.label}", grid.is_synthetic, 8, 4.2)
    axes, leads = figure.subplots(), skill["lead"].values
    for name, rmse, marker in zip(
        result.methods, skill["rmse"].values, "os^vD<>" * 99, strict=False
    ):
        is_reference = name in REFERENCES
        style: dict[str, Any] = {
            "linestyle": "--" if is_reference else "-",
            "zorder": 2 if is_reference else 3,
        }
        axes.plot(
            leads,
            rmse,
            marker=marker,
            ms=4,
            color=COLOURS.get(name, OTHER_COLOUR),
            label=name,
            **style,
        )
    axes.set_xscale("log")
    plain = FuncFormatter(lambda value, _: f"{value:.3g}")
    lowest, highest = skill["rmse"].min(), skill["rmse"].max()
    if lowest > 0 and highest > 8 * lowest:
        axes.set_yscale("log", subs=[2, 5])
        axes.yaxis.set_minor_formatter(plain)
        axes.yaxis.set_major_formatter(plain)
    axes.set_xticks(leads, [str(lead) for lead in leads])
    axes.set_xticks([], minor=True)
    axes.set_xlabel(f"lead (steps of {result.frame.clock.step_label})")
    axes.set_ylabel("RMSE" + (f" ({grid.units})" if grid.units else ""))
    figure.legend(loc="outside right center")
    return figure


def _time_unit(result: Outcome) -> tuple[str, float, float]:
    """The axis label, and the scale and offset that take stamps onto it, in any calendar."""
    clock, record = result.frame.clock, result.matrix.record
    if clock.calendar is None:
        units = result.frame.grid.time_attrs.get("units")
        return result.frame.grid.time_dim + (f" ({units})" if units else ""), 1, 0
    if np.ptp(record.stamps) > 2 * clock.calendar.year:
        return "year", 1 / clock.calendar.year, 1970
    return f"days since {record.label(0)}", 1 / DAY, -record.stamps[0] / DAY


def _times(result: Outcome, steps: Ints) -> Floats:
    _, scale, offset = _time_unit(result)
    return result.frame.clock.stamps(steps) * scale + offset


def _line(
    axes: Axes, result: Outcome, steps: Ints, values: Floats, name: str, linewidth: float
) -> None:
    """A line that breaks at each gap."""
    gaps = 1 + np.flatnonzero(np.diff(steps) > 1)
    x, y = (np.insert(series, gaps, np.nan) for series in (_times(result, steps), values))
    axes.plot(x, y, color=COLOURS.get(name, OTHER_COLOUR), linewidth=linewidth, label=name)


def _mark_test(axes: Axes, result: Outcome) -> None:
    last_trained = result.matrix.steps[result.train_count - 1 : result.train_count]
    axes.axvline(
        _times(result, last_trained)[0], color="0.5", linestyle=":", label="end of training"
    )


def _finish_time_axis(figure: Figure, axes: Axes, result: Outcome) -> None:
    axes.set_xlabel(_time_unit(result)[0])
    handles, labels = axes.get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=min(len(labels), 6))
