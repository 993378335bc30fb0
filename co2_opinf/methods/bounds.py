"""What a variable can be: limits that are found from its values and its metadata."""

import re
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from co2_opinf.arrays import Floats
from co2_opinf.checks import real_number
from co2_opinf.errors import SettingError
from co2_opinf.field.grid import Grid

_SHARES = re.compile(r"area.?fraction|ice.?(conc|frac|cover)|cloud.?(cover|frac|amount)|albedo")
_AMOUNTS = re.compile(
    r"precip|rain|snow.?(fall|depth|amount)|wind.?speed|humidity|chlorophyll|thickness|discharge"
)
_SIGNED = re.compile(r"anomal|departure|change|difference|tendency|minus|log|standardi[sz]ed")
_TEMPERATURE = re.compile(r"^(deg.*[cf]|°.|celsius|fahrenheit)$")

# Values pile up at a limit if at least this share of them, and so many, lie exactly on it.
_PILE_SHARE, _PILE_COUNT = 0.005, 8
# They avoid a limit if none crosses it, where so many of a normal distribution's would.
_CROSSINGS_EXPECTED = 10
_SMOOTH = 10
# Packing and regridding leave values this share of the range outside.
_SLACK = 1e-3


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
    slack = 50 * _SLACK * (highest - lowest)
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
    names = (grid.name, *(grid.attrs.get(key) for key in ("standard_name", "long_name")))
    words = " ".join(str(name) for name in names if name).lower()
    is_amount = not (_SIGNED.search(words) or _TEMPERATURE.search(grid.units.lower()))
    is_share = is_amount and bool(_SHARES.search(words))

    varying = np.fmax.reduce(series) > np.fmin.reduce(series)
    series, fitted = series[:, varying], fitted[:, varying]
    present = ~np.isnan(series)
    scatter = np.sqrt(np.nansum((series - fitted) ** 2, axis=0) / present.sum(axis=0)) + 1e-300

    # A series that grows smoothly from near zero has not been turned back by anything.
    changes = np.nan_to_num(np.diff(series, axis=0)).std(axis=0)
    is_rough = np.nanstd(series, axis=0) < _SMOOTH * changes

    def is_avoided(limit: float, side: int) -> bool:
        chances = ndtr(side * (limit - fitted) / scatter)
        return is_amount and chances[present & is_rough].sum() >= _CROSSINGS_EXPECTED

    values, tolerance = series[present], 1e-6 * (highest - lowest)
    low, high = UNBOUNDED
    if _piles_up(values - lowest, tolerance):
        low = 0 if abs(lowest) <= slack else lowest
    elif (lowest >= -slack and (is_share or (is_amount and _AMOUNTS.search(words)))) or (
        lowest >= -tolerance and is_avoided(0, 1)
    ):
        low = 0
    whole = 1 if highest <= 1 + slack and grid.units not in ("%", "percent") else 100
    if _piles_up(highest - values, tolerance):
        high = whole if abs(highest - whole) <= slack else highest
    elif low == 0 and highest <= whole + slack:
        reaches = highest > 0.9 * whole and not _AMOUNTS.search(words.replace("humidity", ""))
        high = whole if is_share or (reaches and is_avoided(whole, -1)) else high
    return Bounds(float(low), float(high))


def _piles_up(distances: Floats, tolerance: float) -> bool:
    """Whether more values lie on a limit than rounding explains, given their `distances` to it."""
    on = np.count_nonzero(distances <= tolerance)
    if on < max(_PILE_COUNT, _PILE_SHARE * distances.size) or on == distances.size:
        return False
    off = distances[distances > tolerance]
    return bool(on > 2 * np.count_nonzero(off <= off.min() + tolerance))
