"""What the command line says of a forecast that it has made."""

import xarray as xr

from co2_opinf.checks import printable
from co2_opinf.field.calendar import label_of
from co2_opinf.field.output import ABOUT
from co2_opinf.forecasting.contents import Contents

_MOST_ROWS, _MOST_COLUMNS = 40, 9


def announcement(contents: Contents, forecast: xr.DataArray | xr.Dataset, files: list[str]) -> str:
    """Any notes on its inputs; its values, if they are few; and last, its files and dates."""
    about, calendar = forecast.encoding[ABOUT], contents.clock.calendar
    lines = [*about.notes]
    if len(about.stamps) <= _MOST_ROWS:
        dates = [label_of(stamp, calendar) for stamp in about.stamps]
        arrays = forecast.values() if isinstance(forecast, xr.Dataset) else [forecast]
        for array, variable in zip(arrays, contents.variables.values(), strict=True):
            if array.ndim <= 2 and array.size <= len(dates) * _MOST_COLUMNS:
                lines.append(_table(array, variable.frame.grid.time_dim, dates))
    ends = dict.fromkeys(label_of(stamp, calendar) for stamp in about.stamps[[0, -1]])
    synthetic = " of SYNTHETIC data" * contents.is_synthetic
    lines.append(
        f"Saved {' and '.join(files)}: a forecast{synthetic} with sizes {dict(forecast.sizes)}, "
        f"from the start at {about.start}, for {' to '.join(ends)}"
    )
    return printable("\n".join(lines))


def _table(array: xr.DataArray, time_dim: str, dates: list[str]) -> str:
    """A heading, and a row for each date."""
    heading = str(array.attrs.get("long_name", array.name or "forecast"))
    if (units := str(array.attrs.get("units", ""))) not in ("", "1"):
        heading += f" ({units})"
    table = array.assign_coords({time_dim: dates}).transpose(time_dim, ...).to_pandas()
    return f"{heading}\n{table.to_string(float_format='{:.5g}'.format)}"
