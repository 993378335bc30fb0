"""What a variable can be: limits that are found from its values and its metadata."""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from co2_opinf.arrays import Floats, comings
from co2_opinf.checks import real_number
from co2_opinf.errors import SettingError
from co2_opinf.field.grid import Grid
from co2_opinf.field.quantity import quantity_of

# Values pile up at a limit if at least this share of them, and so many, lie exactly on it,
# and some cell comes to it so many times. A gap that was filled with the last value does so once.
_PILE_SHARE, _PILE_COUNT, _PILE_COMINGS = 0.005, 8, 3
# They avoid a limit if none crosses it, where so many of a normal distribution's would.
_CROSSINGS_EXPECTED = 10
_SMOOTH = 10
# Packing and regridding leave values this share of the range outside.
_SLACK = 1e-3
# Values this share of the range outside plainly break a bound.
_BREACH = 0.05


class Bounds(NamedTuple):
    """The lowest and highest possible value; either may be infinite."""

    low: float
    high: float

    def less(self, reference: Any) -> tuple[Floats | None, Floats | None]:
        """As departures from `reference`; None where there is no bound."""
        low, high = (bound - reference if np.isfinite(bound) else None for bound in self)
        return low, high

    @property
    def are_set(self) -> bool:
        return bool(np.isfinite(self).any())

    @property
    def plain(self) -> tuple[float | None, float | None]:
        """As users write them."""
        low, high = (bound if np.isfinite(bound) else None for bound in self)
        return low, high


UNBOUNDED = Bounds(-np.inf, np.inf)


def read_bounds(given: Any) -> Bounds | None:
    """The user's `bounds`; None if they are to be found."""
    if given is None:
        return None
    if not isinstance(given, list | tuple | np.ndarray) or len(given) != 2:
        raise SettingError(
            f"bounds={given!r} is not a pair such as (0, 1). Write (0, None) for only a lower "
            "bound, and (None, None) for none."
        )
    low, high = (
        none if bound is None else real_number("A bound", bound, -np.inf, np.inf)
        for bound, none in zip(given, UNBOUNDED, strict=True)
    )
    if low >= high:
        raise SettingError(f"bounds={given!r} leaves no room: the lower must come first.")
    return Bounds(low, high)


def check_bounds(bounds: Bounds, extremes: tuple[float, float], label: str) -> None:
    """Refuse bounds that data with these `extremes` plainly breaks."""
    lowest, highest = extremes
    slack = _BREACH * (highest - lowest)
    if lowest < bounds.low - slack or highest > bounds.high + slack:
        raise SettingError(
            f"{label} runs from {lowest:.4g} to {highest:.4g}, outside the bounds {bounds.plain}. "
            "Check its units, or set other bounds."
        )


def find_bounds(
    grid: Grid, extremes: tuple[float, float], series: Floats, fitted: Floats
) -> Bounds:
    """From the field's `extremes`, some cells' (k, m) `series`, and the trend `fitted` to them."""
    lowest, highest = extremes
    slack = _SLACK * (highest - lowest)
    quantity = quantity_of(grid)

    varying = np.fmax.reduce(series) > np.fmin.reduce(series)
    series, fitted = series[:, varying], fitted[:, varying]
    present = ~np.isnan(series)
    scatter = np.sqrt(np.nansum((series - fitted) ** 2, axis=0) / present.sum(axis=0)) + 1e-300

    # A series that grows smoothly from near zero has not been turned back by anything.
    changes = np.nan_to_num(np.diff(series, axis=0)).std(axis=0)
    is_rough = np.nanstd(series, axis=0) < _SMOOTH * changes

    def is_avoided(limit: float, side: int) -> bool:
        chances = ndtr(side * (limit - fitted) / scatter)
        return not quantity.is_signed and chances[present & is_rough].sum() >= _CROSSINGS_EXPECTED

    tolerance = 1e-6 * (highest - lowest)
    low, high = UNBOUNDED
    if _piles_up(series - lowest, tolerance):
        low = 0 if abs(lowest) <= slack else lowest
    elif (lowest >= -slack and quantity.is_amount) or (lowest >= -tolerance and is_avoided(0, 1)):
        low = 0
    whole = 1 if highest <= 1 + slack and grid.units not in ("%", "percent") else 100
    if _piles_up(highest - series, tolerance):
        high = whole if abs(highest - whole) <= slack else highest
    elif low == 0 and highest <= whole + slack:
        # Rain may top out near 100 by chance.
        may_be_share = not quantity.is_amount or grid.units in ("%", "percent", "1", "")
        reaches = may_be_share and highest > 0.9 * whole and is_avoided(whole, -1)
        high = whole if quantity.is_share or reaches else high
    return Bounds(float(low), float(high))


def giving_way(
    found: Bounds, grid: Grid, extremes: tuple[float, float], start: Floats, level: float
) -> Bounds:
    """Bounds that were `found` from data with these `extremes`, less any that a forecast disproves.

    Parameters
    ----------
    start : ndarray
        The observed values that it starts from.
    level : float
        Where a scenario takes the field's mean, or NaN. It cannot undo the quantity's own bound.
    """
    quantity, size = quantity_of(grid), extremes[1] - extremes[0]
    are_own = (quantity.is_amount and found.low == 0, quantity.is_share and found.high in (1, 100))
    kept = []
    for side, bound, is_own in zip((-1, 1), found, are_own, strict=True):
        reached = np.fmax.reduce(side * start, axis=None, initial=-np.inf)
        reached = reached if is_own else np.fmax(reached, side * level)
        is_passed = reached - side * bound > (_BREACH if is_own else _SLACK) * size
        kept.append(side * np.inf if is_passed else bound)
    return Bounds(*kept)


def _piles_up(distances: Floats, tolerance: float) -> bool:
    """Whether values at these (k, m) `distances` from a limit lie on it again and again."""
    is_on, is_off = distances <= tolerance, distances > tolerance
    on, others = np.count_nonzero(is_on), np.count_nonzero(is_off)
    if on < max(_PILE_COUNT, _PILE_SHARE * (on + others)) or others == 0:
        return False
    off = distances[is_off]
    # Rounding puts about as many on the next value.
    is_rounding = on <= 2 * np.count_nonzero(off <= off.min() + tolerance)
    return bool(not is_rounding and comings(is_on).max() >= _PILE_COMINGS)
