"""The maps of a real forecast."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.figure import SubFigure

from co2_opinf.arrays import Floats
from co2_opinf.checks import printable
from co2_opinf.field.quantity import quantity_of
from co2_opinf.field.steps import evenly_spaced
from co2_opinf.forecasting.question import Answer
from co2_opinf.methods.marginal import BAND
from co2_opinf.presentation.canvas import Canvas, colour_scale
from co2_opinf.presentation.style import RUN_COLOURS, add_legend
from co2_opinf.presentation.wording import date_of, in_units

_MOST_COLUMNS, _MEMBERS_SHOWN, _QUANTILES_SHOWN = 3, 2, 3
_ODDS, _ODDS_COLOURS = ("below normal", "normal", "above normal"), ("Blues", "Greys", "Oranges")


def asked(answer: Answer, **options: Any) -> Answer:
    """The same forecast's mean, or whatever else the `options` ask of it."""
    plain: dict[str, Any] = {"quantiles": None, "members": None, "terciles": False}
    return replace(answer, question=replace(answer.question, **plain | options))


@dataclass(frozen=True, eq=False)
class _Row:
    """The (columns, ...) `values` of one quantity, and their colours."""

    label: str
    values: Floats
    colours: dict[str, Any]


@dataclass(frozen=True, eq=False)
class ForecastMaps:
    """A row for each quantity; a column for each of a few times, or of a few runs at the end."""

    answers: Mapping[Any, Answer]
    canvas: Canvas
    run_dim: str

    @property
    def height(self) -> float:
        return 3.4 if self.canvas.y is None else 0.8 + 1.9 * len(self._rows)

    def draw(self, figure: SubFigure) -> None:
        canvas, titles = self.canvas, [*self._columns]
        if canvas.caption:
            figure.suptitle(canvas.caption.removeprefix(", "), fontsize="medium")
        if canvas.y is None:
            panels = figure.subplots(1, len(self._rows), squeeze=False)[0]
            for axes, row in zip(panels, self._rows, strict=True):
                for title, values, colour in zip(titles, row.values, RUN_COLOURS, strict=False):
                    axes.plot(canvas.x, values, ".-", color=colour, label=title)
                canvas.label(axes)
                axes.set_ylabel(row.label)
            add_legend(figure, panels)
            return
        panels = figure.subplots(len(self._rows), len(titles), squeeze=False)
        for across, row in zip(panels, self._rows, strict=True):
            for axes, values in zip(across, row.values, strict=True):
                drawn = canvas.draw(axes, values, **row.colours)
                canvas.label(axes)
                axes.label_outer()
            figure.colorbar(drawn, ax=across, label=row.label, aspect=12, pad=0.015)
        for axes, title in zip(panels[0], titles, strict=True):
            axes.set_title(title)

    @cached_property
    def _columns(self) -> dict[str, tuple[Answer, int]]:
        """By title, the answer and the period that each column shows."""
        first = next(iter(self.answers.values()))
        stamps, period = first.periods.stamps, first.question.mean_over

        def date(index: int) -> str:
            return f"{period} from " * bool(period) + date_of(
                self.canvas.frame.clock, stamps[index]
            )

        if len(self.answers) == 1:
            return {date(i): (first, i) for i in evenly_spaced(len(stamps), _MOST_COLUMNS).tolist()}
        return {
            printable(f"{self.run_dim} = {run}\n{date(-1)}"): (answer, len(stamps) - 1)
            for run, answer in [*self.answers.items()][:_MOST_COLUMNS]
        }

    @cached_property
    def _rows(self) -> list[_Row]:
        first, grid = next(iter(self.answers.values())), self.canvas.frame.grid
        question, units, is_wet = first.question, in_units(grid), quantity_of(grid).is_water
        if question.terciles:
            cmaps = _ODDS_COLOURS[::-1] if is_wet else _ODDS_COLOURS
            return [
                _Row(f"odds of\n{name} (%)", 100 * own, {"cmap": cmap, "vmin": 0, "vmax": 100})
                for name, cmap, own in zip(_ODDS, cmaps, self._maps(terciles=True), strict=True)
            ]
        if question.quantiles is not None:
            levels = np.unique(question.quantiles)
            levels = levels[evenly_spaced(len(levels), _QUANTILES_SHOWN)]
            names = [f"{100 * level:g}% quantile" for level in levels]
            maps = self._maps(quantiles=levels)
        elif question.members is not None:
            members = self._maps(slice(_MEMBERS_SHOWN), members=question.members)
            names = ["mean", *(f"member {number}" for number in range(len(members)))]
            maps = np.concatenate([self._maps(), members])
        else:
            names, maps = ["mean"], self._maps()
        colours = colour_scale(maps, is_signed=question.anomalies, more_is_blue=is_wet)
        what = f"anomaly{units}" if question.anomalies else grid.label
        rows = [
            _Row(f"{what},\n{name}", own, colours) for name, own in zip(names, maps, strict=True)
        ]
        if question.leading is not None:
            return rows
        if not question.anomalies and first.variable.climatology is not None:
            anomalies = self._maps(anomalies=True)[0]
            colours = colour_scale(anomalies, is_signed=True, more_is_blue=is_wet)
            rows.append(_Row(f"departure from\nclimatology{units}", anomalies, colours))
        # The band of a mean over time may have to be sampled, which is slow for a whole map.
        if first.distribution.noise is not None and question.mean_over is None:
            low, high = self._maps(quantiles=BAND)
            colours = colour_scale(high - low, is_signed=False) | {"cmap": "Purples"}
            rows.append(_Row(f"width of the\n90% band{units}", high - low, colours))
        return rows

    def _maps(self, leading: slice = slice(None), **options: Any) -> Floats:
        """(leading, columns, ...) values of the cells that are drawn."""
        cells = self.canvas.cells
        maps = [
            asked(answer, **options)(leading, slice(period, period + 1), cells.ravel())
            for answer, period in self._columns.values()
        ]
        return np.concatenate(maps, axis=1).reshape(-1, len(maps), *cells.shape)
