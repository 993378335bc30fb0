"""What the command line says of a forecast that it has made."""

import xarray as xr

from co2_opinf.checks import printable
from co2_opinf.field.calendar import label_of
from co2_opinf.field.output import ABOUT
from co2_opinf.forecasting.contents import Contents

_MOST_ROWS, _MOST_COLUMNS = 40, 9


def announcement(contents: Contents, forecast: xr.DataArray | xr.Dataset, files: list[str]) -> str:
    """Any notes on its inputs; its values, if they are few; and last, its files and dates."""
    about, time = forecast.encoding[ABOUT], contents.first.frame.grid.time_dim
    dates = [label_of(stamp, contents.clock.calendar) for stamp in about.stamps[:_MOST_ROWS]]
    lines = [*about.notes]
    for array in forecast.values() if isinstance(forecast, xr.Dataset) else [forecast]:
        rows = array.sizes[time]
        if rows <= _MOST_ROWS and array.ndim <= 2 and array.size <= rows * _MOST_COLUMNS:
            table = array.assign_coords({time: dates}).transpose(time, ...).to_pandas()
            lines.append(
                f"{array.attrs.get('long_name', array.name or 'forecast')} ({array.attrs.get('units', 'no units')})"
            )
            lines.append(table.to_string(float_format="{:.5g}".format))
    last = label_of(about.stamps[-1], contents.clock.calendar)
    synthetic = " of SYNTHETIC data" * contents.is_synthetic
    lines.append(
        f"Saved {' and '.join(files)}: a forecast{synthetic} with sizes {dict(forecast.sizes)}, "
        f"from the start at {about.start}, for {' to '.join(dict.fromkeys([dates[0], last]))}"
    )
    return printable("\n".join(lines))
