"""Figures of the skill of restarted forecasts."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from co2_opinf.arrays import Floats
from co2_opinf.errors import SettingError
from co2_opinf.field.steps import evenly_spaced
from co2_opinf.methods.catalogue import REFERENCES
from co2_opinf.methods.marginal import BAND
from co2_opinf.presentation.breakdown import Breakdown, by_cell, by_month
from co2_opinf.presentation.canvas import Canvas
from co2_opinf.presentation.style import RUN_COLOURS, colour_of, new_figure, style_of, styled
from co2_opinf.presentation.subject import Subject
from co2_opinf.presentation.wording import counted, duration, in_units
from co2_opinf.verification.restarts import DECILES

_MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_MOST_TICKS, _RELIABILITY_LEADS, _MAP_CELLS = 11, 4, 2**14
_GOOD_IS_BLUE = "RdBu"
_GAIN, _ACC = "RMSE below the best reference's (%)", "anomaly correlation (ACC)"


@styled
def draw_errors(subject: Subject) -> Figure:
    grid, skill = subject.frame.grid, subject.outcome.skill
    if skill.sizes["lead"] == 0:
        raise SettingError("The test interval is too short for any restart. Train on less.")
    figure = new_figure(f"Error by lead for {grid.label}", subject.is_synthetic, 9, 4.2)
    axes = figure.subplots()
    for name, marker in zip(subject.outcome.methods, cycle("os^vD<>P")):
        style: dict[str, Any] = {"ls": "--", "lw": 1} if name in REFERENCES else {"zorder": 3}
        rmse = skill["rmse"].sel(model=name).values
        axes.plot(skill["lead"], rmse, marker=marker, ms=4, **style_of(name), **style)
    lowest, highest = skill["rmse"].min(), skill["rmse"].max()
    if lowest > 0 and highest > 8 * lowest:
        plain = FuncFormatter(lambda value, _: f"{value:.3g}")
        axes.set_yscale("log", subs=[2, 5])
        axes.yaxis.set_minor_formatter(plain)
        axes.yaxis.set_major_formatter(plain)
    _label_leads(axes, subject)
    axes.set_ylabel(f"RMSE{in_units(grid)}")
    figure.legend(loc="outside right center")
    return figure


@styled
def draw_reliability(subject: Subject) -> Figure:
    outcome, clock = subject.outcome, subject.frame.clock
    shares, leads = outcome.restarts.reliability, outcome.restarts.leads
    assert shares is not None
    title = f"Reliability of the probabilities of 'anomaly' for {subject.frame.grid.label}"
    figure = new_figure(title, subject.is_synthetic, 10, 4.2)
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
    _label_leads(right, subject)
    return figure


@styled
def draw_by_place(subject: Subject, method: str) -> Figure:
    """At the shortest lead, and at a middling one."""
    canvas, frame = Canvas.of(subject.frame).thinned(_MAP_CELLS), subject.frame
    leads = subject.outcome.restarts.leads
    leads = np.unique(leads[[0, (len(leads) - 1) // 2]])
    scores = by_cell(subject.outcome, method, leads, canvas.cells)
    quantities = _quantities(scores)
    title = f"Skill of '{method}' by place for {frame.grid.label}{canvas.caption}"
    figure = new_figure(title, subject.is_synthetic, 11, 1.2 + 2.6 * len(leads))
    panels = figure.subplots(len(leads), len(quantities), squeeze=False, sharey="col")
    for column, (label, values, reach) in zip(panels.T, quantities, strict=True):
        for row, (axes, own) in enumerate(zip(column, values, strict=True)):
            canvas.label(axes)
            against = f", against '{scores.references[row]}'" if label == _GAIN else ""
            forecasts = counted(scores.forecasts[row], "forecast")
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
def draw_by_month(subject: Subject, method: str) -> Figure:
    scores, leads = by_month(subject.outcome, method), subject.outcome.restarts.leads
    rows, months = evenly_spaced(len(leads), 12), np.flatnonzero(scores.forecasts.any(axis=0))
    counts = scores.forecasts[rows][scores.forecasts[rows] > 0]
    each = " to ".join(dict.fromkeys([str(counts.min()), str(counts.max())]))
    title = f"Skill of '{method}' by start month for {subject.frame.grid.label}"
    title += f", from {each} forecast{'s' * (each != '1')} per box"
    figure = new_figure(title, subject.is_synthetic, 11, 2.2 + 0.3 * len(rows))
    quantities = _quantities(scores)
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
        range(len(rows)), [duration(subject.frame.clock, lead) for lead in leads[rows]]
    )
    panels[0].set_ylabel("lead")
    return figure


def _quantities(scores: Breakdown) -> list[tuple[str, Floats, float]]:
    """The label, values and reach of colours of each score that there is."""
    reach = float(np.clip(np.percentile(np.nan_to_num(np.abs(100 * scores.gain)), 95), 10, 100))
    gain, acc = (_GAIN, 100 * scores.gain, reach), (_ACC, scores.acc, 1.0)
    return [each for each in (gain, acc) if np.isfinite(each[1]).any()] or [acc]


def _label_leads(axes: Axes, subject: Subject) -> None:
    """A logarithmic axis, which names those leads that have room."""
    leads = subject.outcome.restarts.leads
    room, ticks = np.log(leads[-1] / leads[0]) / _MOST_TICKS, [leads[0]]
    for lead in leads[1:]:
        if np.log(lead / ticks[-1]) >= room:
            ticks.append(lead)
    axes.set_xscale("log")
    axes.set_xticks(ticks, [duration(subject.frame.clock, n).replace(" ", "\n") for n in ticks])
    axes.tick_params(axis="x", labelsize="small")
    axes.set_xticks([], minor=True)
    axes.set_xlabel("lead (time after the last observed step)")
