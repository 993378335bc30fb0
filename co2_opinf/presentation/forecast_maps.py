"""The maps of a real forecast."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from matplotlib.figure import SubFigure

from co2_opinf.arrays import ALL, Floats
from co2_opinf.checks import printable
from co2_opinf.field.quantity import quantity_of
from co2_opinf.field.steps import evenly_spaced
from co2_opinf.forecasting.forecast import Forecast
from co2_opinf.forecasting.parts import part_names
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.question import Question
from co2_opinf.forecasting.regions import Region
from co2_opinf.methods.marginal import BAND
from co2_opinf.model import Model
from co2_opinf.presentation.canvas import Canvas, colour_scale
from co2_opinf.presentation.style import RUN_COLOURS, add_legend
from co2_opinf.presentation.wording import in_units

_MOST_COLUMNS, _MEMBERS_SHOWN, _QUANTILES_SHOWN, _PARTS_SHOWN = 3, 2, 3, 6
_ODDS, _ODDS_COLOURS = ["below normal", "normal", "above normal"], ("Blues", "Greys", "Oranges")


@dataclass(frozen=True, eq=False)
class _Row:
    """The (columns, ...) `values` of one quantity, and their colours."""

    label: str
    values: Floats
    colours: dict[str, Any]


@dataclass(frozen=True, eq=False)
class ForecastMaps:
    """A row for each quantity; a column for each of a few times, or of a few runs at the end."""

    model: Model
    question: Question
    periods: Periods
    forecasts: Mapping[Any, Forecast]
    canvas: Canvas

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
    def _columns(self) -> dict[str, tuple[Forecast, int]]:
        """By title, the forecast and the period that each column shows."""
        periods, first = self.periods, next(iter(self.forecasts.values()))
        if len(self.forecasts) == 1:
            rows = evenly_spaced(len(periods), _MOST_COLUMNS).tolist()
            return {periods.label(row): (first, row) for row in rows}
        return {
            printable(f"{self.model.runs or 'run'} = {run}\n{periods.label(-1)}"): (
                own,
                len(periods) - 1,
            )
            for run, own in [*self.forecasts.items()][:_MOST_COLUMNS]
        }

    @cached_property
    def _rows(self) -> list[_Row]:
        variable, grid = next(iter(self.forecasts.values())).variable, self.canvas.frame.grid
        question, units, is_wet = self.question, in_units(grid), quantity_of(grid).is_water
        if question.gives_odds:
            names = (
                _ODDS if question.terciles else [f"above {question.above:g} {grid.units}".strip()]
            )
            cmaps = (_ODDS_COLOURS[::-1] if is_wet else _ODDS_COLOURS)[-len(names) :]
            return [
                _Row(f"odds of\n{name} (%)", 100 * own, {"cmap": cmap, "vmin": 0, "vmax": 100})
                for name, cmap, own in zip(names, cmaps, self._maps(question), strict=True)
            ]
        is_signed = question.anomalies or question.rise
        if question.parts:
            maps = self._maps(question, slice(_PARTS_SHOWN))
            return [
                _Row(
                    printable(name) + units,
                    own,
                    colour_scale(own, is_signed=is_signed or name != "cycle", more_is_blue=is_wet),
                )
                for name, own in zip(part_names(self.model), maps, strict=False)
            ]
        if question.quantiles is not None:
            levels = np.unique(question.levels)
            levels = levels[evenly_spaced(len(levels), _QUANTILES_SHOWN)]
            names = [f"{100 * level:g}% quantile" for level in levels]
            maps = self._maps(question.only(quantiles=levels))
        elif question.members is not None:
            members = self._maps(question, slice(_MEMBERS_SHOWN))
            names = ["mean", *(f"member {number}" for number in range(len(members)))]
            maps = np.concatenate([self._maps(question.only()), members])
        else:
            names, maps = ["mean"], self._maps(question)
        colours = colour_scale(maps, is_signed=is_signed, more_is_blue=is_wet)
        what = (
            f"{'yearly rise' if question.rise else 'anomaly'}{units}" if is_signed else grid.label
        )
        rows = [
            _Row(f"{what},\n{name}", own, colours) for name, own in zip(names, maps, strict=True)
        ]
        if question.statistic != "mean":
            return rows
        if not is_signed and variable.climatology is not None:
            anomalies = self._maps(question.only(anomalies=True))[0]
            colours = colour_scale(anomalies, is_signed=True, more_is_blue=is_wet)
            rows.append(_Row(f"departure from\nclimatology{units}", anomalies, colours))
        # The band of a sum over time may have to be sampled, which is slow for a whole map.
        if variable.forecaster.has_spread and self.periods.weights.is_single:
            low, high = self._maps(question.only(quantiles=BAND))
            colours = colour_scale(high - low, is_signed=False) | {"cmap": "Purples"}
            rows.append(_Row(f"width of the\n90% band{units}", high - low, colours))
        return rows

    def _maps(self, question: Question, leading: slice = ALL) -> Floats:
        """(leading, columns, ...) values of the cells that are drawn."""
        cells = self.canvas.cells
        places = Region.of(self.canvas.frame, None).places[cells.ravel()]
        maps = [
            question.answer(self.model, forecast, self.periods[row : row + 1], places, leading)
            for forecast, row in self._columns.values()
        ]
        return np.concatenate(maps, axis=1).reshape(-1, len(maps), *cells.shape)
