"""What the command line says of a forecast that it has made."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.checks import printable
from co2_opinf.field.calendar import label_of
from co2_opinf.forecasting.labelled import ABOUT, THRESHOLDS
from co2_opinf.forecasting.periods import Periods
from co2_opinf.model import Model
from co2_opinf.presentation.wording import counted

MOST_PLACES = 12
_MOST_ROWS, _MOST_COLUMNS = 40, 9


def announcement(
    model: Model, forecast: xr.DataArray | xr.Dataset, files: list[str], with_values: bool
) -> str:
    """Any notes on its inputs; a few of its values, if wanted; and last, its files and dates."""
    about, clock = forecast.encoding[ABOUT], model.clock
    lines, periods = [*about.notes], about.periods
    arrays = forecast.values() if isinstance(forecast, xr.Dataset) else [forecast]
    for array, variable in zip(arrays, model.variables.values(), strict=True):
        if with_values:
            lines.append(_table(array, variable.frame.grid.time_dim, periods, about.are_odds))
    ends = [label_of(stamp, clock.calendar) for stamp in periods.stamps[[0, -1]]]
    ends = [periods.label(0), periods.label(-1)] if periods.mean_over else ends
    what = f"Saved {' and '.join(files)}: a" if files else "A"
    lines.append(
        f"{what} forecast{' of SYNTHETIC data' * model.is_synthetic} with sizes "
        f"{dict(forecast.sizes)}, from the start at {about.start}, "
        f"for {' to '.join(dict.fromkeys(ends))}"
    )
    return printable("\n".join(lines))


def _table(array: xr.DataArray, time_dim: str, periods: Periods, are_odds: bool) -> str:
    """A heading, and a row for each of the first and last times and places."""
    heading = str(array.attrs.get("long_name", array.name or "forecast"))
    if (units := str(array.attrs.get("units", ""))) not in ("", "1"):
        heading += f" ({units})"
    if "region" in array.attrs:
        heading += f", mean over {array.attrs['region']}"
    own = f"{array.name}_"
    thresholds = {n: each for each in THRESHOLDS for n in (each, own + each) if n in array.coords}
    across, *within = [dim for dim in array.dims if dim != time_dim] or [None]
    count = max(_MOST_ROWS // int(np.prod([array.sizes[dim] for dim in within])), 2)
    rows = np.arange(len(periods))
    rows = rows if len(rows) <= count else np.append(rows[: count // 2], rows[-(count // 2) :])
    chosen: dict[Any, Any] = {time_dim: rows} | ({across: slice(_MOST_COLUMNS)} if across else {})
    shown = array.isel(chosen).assign_coords({time_dim: [*map(periods.label, rows.tolist())]})

    def column(values: xr.DataArray) -> pd.Series:
        return values.transpose(time_dim, *within).to_series()

    if across is None:
        table = column(shown).to_frame("")
    else:
        table = pd.DataFrame(
            {
                label: column(shown.isel({across: i}))
                for i, label in enumerate(shown[across].values.tolist())
            }
        )
        table = table.rename_axis(columns=across)
    for name, title in thresholds.items():
        table[title] = column(
            shown[name].reset_coords(drop=True).broadcast_like(shown.isel({across: 0}))
        )
    if are_odds:
        table = table.round({name: 3 for name in table.columns if name not in THRESHOLDS})
    text = table.to_string(float_format="{:.5g}".format, header=across is not None)
    lines = [heading, *text.splitlines()]
    if len(rows) < len(periods):
        lines.insert(-(len(table) // 2), "...")
    left = [counted(len(periods) - len(rows), "time")] * (len(rows) < len(periods))
    if across and array.sizes[across] > _MOST_COLUMNS:
        left.append(counted(array.sizes[across] - _MOST_COLUMNS, "column"))
    return "\n".join(lines + [f"Not shown: {' and '.join(left)}. --out writes all."] * bool(left))
