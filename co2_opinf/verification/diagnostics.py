"""What a scientist checks first in an area mean: its growth and its seasonal cycle."""

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.methods.design import Design


def growth_and_amplitude(steps: Ints, series: Floats, year: float | None) -> tuple[float, float]:
    """Slope per year, and peak-to-trough size of the cycle; NaN where the series cannot show it.

    Without a `year`, in steps, the slope is per step.
    """
    if len(steps) < 3:
        return np.nan, np.nan
    design = Design.shown_by(steps, [year] if year and year > 1.99 else [])
    cycle = design.cycle_columns()
    columns = design.at(steps)[:, [*cycle, design.slope]]
    coefficients = np.linalg.lstsq(columns, series)[0]
    growth = coefficients[-1] * 2 * (year or 1) / max(design.span - 1, 1)
    if len(cycle) > 1:
        return float(growth), float(np.ptp(columns[:, :-1] @ coefficients[:-1]))
    # Within one year, the season cannot be told from growth.
    return (np.nan if year and year > 1.99 else float(growth)), np.nan
