"""Figures of the skill of restarted forecasts."""

from itertools import cycle
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import SettingError
from co2_opinf.field.steps import evenly_spaced
from co2_opinf.methods.catalogue import REFERENCES
from co2_opinf.methods.marginal import BAND
from co2_opinf.presentation.canvas import Canvas
from co2_opinf.presentation.style import RUN_COLOURS, colour_of, new_figure, style_of, styled
from co2_opinf.presentation.wording import counted, duration, in_units
from co2_opinf.verification.outcome import Outcome
from co2_opinf.verification.restarts import DECILES
from co2_opinf.verification.skill import Skill

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MOST_TICKS, _RELIABILITY_LEADS, _MAP_CELLS = 11, 4, 2**14
# Skill by place and by month is from so many starts, fewer on a large grid.
_STARTS, _MOST_VALUES = (40, 400), 2**22
# A correlation of fewer pairs says nothing.
_FEWEST_PAIRS = 5
_GOOD_IS_BLUE = "RdBu"
_GAIN, _ACC = "RMSE below the best reference's (%)", "anomaly correlation (ACC)"


@styled
def draw_errors(outcome: Outcome) -> Figure:
    grid, skill = outcome.frame.grid, outcome.skill
    if skill.sizes["lead"] == 0:
        raise SettingError("The test interval is too short for any restart. Train on less.")
    figure = new_figure(f"Error by lead for {grid.label}", outcome.is_synthetic, 9, 4.2)
    axes = figure.subplots()
    for name, marker in zip(outcome.methods, cycle("os^vD<>P")):
        style: dict[str, Any] = {"ls": "--", "lw": 1} if name in REFERENCES else {"zorder": 3}
        rmse = skill["rmse"].sel(model=name).values
        axes.plot(skill["lead"], rmse, marker=marker, ms=4, **style_of(name), **style)
    lowest, highest = skill["rmse"].min(), skill["rmse"].max()
    if lowest > 0 and highest > 8 * lowest:
        plain = FuncFormatter(lambda value, _: f"{value:.3g}")
        axes.set_yscale("log", subs=[2, 5])
        axes.yaxis.set_minor_formatter(plain)
        axes.yaxis.set_major_formatter(plain)
    _label_leads(axes, outcome)
    axes.set_ylabel(f"RMSE{in_units(grid)}")
    figure.legend(loc="outside right center")
    return figure


@styled
def draw_reliability(outcome: Outcome) -> Figure:
    clock = outcome.frame.clock
    shares, leads = outcome.restarts.reliability, outcome.restarts.leads
    assert shares is not None
    title = f"Reliability of the probabilities of 'anomaly' for {outcome.frame.grid.label}"
    figure = new_figure(title, outcome.is_synthetic, 10, 4.2)
    left, right = figure.subplots(1, 2, width_ratios=[2, 3])
    ideal: dict[str, Any] = {"color": "0.5", "ls": ":", "label": "ideal"}
    for row, colour in zip(
        evenly_spaced(len(leads), _RELIABILITY_LEADS), RUN_COLOURS, strict=False
    ):
        label = duration(clock, leads[row])
        left.plot(100 * DECILES, 100 * shares[row], "o-", ms=3, color=colour, label=label)
    left.plot([0, 100], [0, 100], **ideal)
    left.set(xlabel="quantile of the forecast (%)", ylabel="data below it (%)")
    left.legend(title="lead")
    covered = 100 * outcome.skill["coverage"].sel(model="anomaly").values
    right.plot(leads, covered, "o-", color=colour_of("anomaly"))
    right.axhline(100 * np.ptp(BAND), **ideal)
    right.set(ylabel="data within the 90% band (%)", ylim=(np.fmin.reduce([55, *covered]) - 5, 102))
    right.legend(loc="lower left")
    _label_leads(right, outcome)
    return figure


@styled
def draw_by_place(outcome: Outcome, method: str) -> Figure:
    """At the shortest lead, and at a middling one."""
    canvas, frame = Canvas.of(outcome.frame).thinned(_MAP_CELLS), outcome.frame
    leads = outcome.restarts.leads
    leads = np.unique(leads[[0, (len(leads) - 1) // 2]])
    references = _best_references(outcome, leads)
    scores = _of_means(
        outcome, [method, *references], leads, cells=canvas.cells.ravel(), by_origin=False
    )
    counts = scores["origins"].values
    quantities = _quantities(outcome, scores, references, counts[:, None])
    title = f"Skill of '{method}' by place for {frame.grid.label}{canvas.caption}"
    figure = new_figure(title, outcome.is_synthetic, 11, 1.2 + 2.6 * len(leads))
    panels = figure.subplots(len(leads), len(quantities), squeeze=False, sharey="col")
    for column, (label, values, reach) in zip(panels.T, quantities, strict=True):
        for row, (axes, own) in enumerate(zip(column, values[:, canvas.cells], strict=True)):
            canvas.label(axes)
            against = f", against '{references[row]}'" if label == _GAIN else ""
            forecasts = counted(counts[row], "forecast")
            axes.set_title(f"{duration(frame.clock, leads[row])} ahead{against} ({forecasts})")
            if canvas.y is not None:
                drawn = canvas.draw(axes, own, cmap=_GOOD_IS_BLUE, vmin=-reach, vmax=reach)
                continue
            if canvas.is_few_series:
                canvas.draw_bars(axes, own, color=colour_of(method))
            else:
                axes.plot(canvas.x, own, ".-", color=colour_of(method))
            axes.axhline(0, color="0.5", lw=0.8)
            axes.set_ylabel(label.replace(" the best", "\nthe best"))
        if canvas.y is not None:
            extend = "both" if label == _GAIN else "neither"
            figure.colorbar(
                drawn, ax=column, label=label, location="bottom", pad=0.02, aspect=35, extend=extend
            )
    return figure


@styled
def draw_by_month(outcome: Outcome, method: str) -> Figure:
    skill, leads, frame = outcome.restarts, outcome.restarts.leads, outcome.frame
    references = _best_references(outcome, leads)
    names = [*dict.fromkeys([method, *references])]
    if len(skill.origins) >= min(_most_starts(outcome), len(outcome.verification.steps) - leads[0]):
        scores = skill.dataset(names, by_month=True)
    else:
        # With weights, the errors of the mean are summed over the whole field.
        scores = _of_means(
            outcome, names, leads, by_month=True, cells=frame.cells[:1], weights=np.ones(1)
        )
    forecasts = scores["origins"].values
    rows, months = evenly_spaced(len(leads), 12), np.flatnonzero(forecasts.any(axis=0))
    counts = forecasts[rows][forecasts[rows] > 0]
    each = " to ".join(dict.fromkeys([str(counts.min()), str(counts.max())]))
    title = f"Skill of '{method}' by start month for {outcome.frame.grid.label}"
    title += f", from {each} forecast{'s' * (each != '1')} per box"
    figure = new_figure(title, outcome.is_synthetic, 11, 2.2 + 0.3 * len(rows))
    quantities = _quantities(outcome, scores, references, forecasts * frame.cells.size)
    panels = figure.subplots(1, len(quantities), squeeze=False, sharey=True)[0]
    colours = colormaps[_GOOD_IS_BLUE].with_extremes(bad="0.85")
    for axes, (label, values, reach) in zip(panels, quantities, strict=True):
        values = values[np.ix_(rows, months)]
        drawn = axes.imshow(values, colours, vmin=-reach, vmax=reach, aspect="auto", origin="lower")
        for (row, column), value in np.ndenumerate(values):
            if np.isfinite(value):
                text = f"{round(value)}" if label == _GAIN else f"{value:z.2f}"
                colour = "w" if abs(value) > 0.6 * reach else "k"
                axes.text(
                    column, row, text, ha="center", va="center", size=7, c=colour, in_layout=False
                )
        axes.set_xticks(range(len(months)), [_MONTHS[month] for month in months], size="small")
        axes.set_xlabel("month of the last observed step")
        figure.colorbar(drawn, ax=axes, label=label, location="bottom", pad=0.02, aspect=35)
    panels[0].set_yticks(
        range(len(rows)), [duration(outcome.frame.clock, lead) for lead in leads[rows]]
    )
    panels[0].set_ylabel("lead")
    return figure


def _best_references(outcome: Outcome, leads: Ints) -> list[str]:
    """Over all places and months, at each lead; none if none was run."""
    names = [name for name in outcome.models if name in REFERENCES]
    rmse = outcome.skill["rmse"].sel(model=names, lead=leads).fillna(np.inf).values
    return [names[row] for row in rmse.argmin(axis=0)] if names else []


def _most_starts(outcome: Outcome) -> int:
    return int(np.clip(_MOST_VALUES // outcome.frame.cells.size, *_STARTS))


def _of_means(
    outcome: Outcome, methods: list[str], leads: Ints, by_month: bool = False, **options: Any
) -> xr.Dataset:
    """As `skill_for` gives, but from as few restarts as a figure needs, and without the bands."""
    names, steps = [*dict.fromkeys(methods)], outcome.verification.steps
    skill = Skill.of(
        outcome.stages,
        outcome.variable,
        names,
        steps,
        _most_starts(outcome),
        leads,
        with_bands=False,
        **options,
    )
    return skill.dataset(names, by_month)


def _quantities(
    outcome: Outcome, scores: xr.Dataset, references: list[str], pairs: Ints
) -> list[tuple[str, Floats, float]]:
    """Of each score of the first model: its label, (leads, places or months) values and reach."""
    rmse, acc = (
        scores[name].values.reshape(*scores[name].shape[:2], -1) for name in ("rmse", "acc")
    )
    gain, names = np.nan * rmse[0], scores["model"].values.tolist()
    for lead, name in enumerate(references):
        theirs = rmse[names.index(name), lead]
        gain[lead] = 100 * (1 - rmse[0, lead] / np.where(theirs > 0, theirs, np.nan))
    reach = float(
        np.clip(np.percentile(np.append(np.abs(gain[np.isfinite(gain)]), 0), 95), 10, 100)
    )
    correlation = _ACC, np.where(pairs >= _FEWEST_PAIRS, acc[0], np.nan), 1.0
    found = [(_GAIN, gain, reach), *[correlation] * outcome.has_telling_correlation]
    return [each for each in found if np.isfinite(each[1]).any()] or [correlation]


def _label_leads(axes: Axes, outcome: Outcome) -> None:
    """A logarithmic axis, which names those leads that have room."""
    leads = outcome.restarts.leads
    room, ticks = np.log(leads[-1] / leads[0]) / _MOST_TICKS, [leads[0]]
    for lead in leads[1:]:
        if np.log(lead / ticks[-1]) >= room:
            ticks.append(lead)
    axes.set_xscale("log")
    axes.set_xticks(ticks, [duration(outcome.frame.clock, n).replace(" ", "\n") for n in ticks])
    axes.tick_params(axis="x", labelsize="small")
    axes.set_xticks([], minor=True)
    axes.set_xlabel("lead (time after the last observed step)")
