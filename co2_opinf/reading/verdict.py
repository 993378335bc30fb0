"""Telling flags that nobody declared from real values.

Only a value on one list of well-known flags is ever masked, and only if the quantity cannot have
it or it lies far outside the rest. Far is measured in reaches: one is the distance from the median
of the rest to their end on that side. So it depends on neither the units nor the skew.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints, comings
from co2_opinf.field.grid import Grid
from co2_opinf.field.quantity import CELSIUS, KELVIN, ZERO_CELSIUS, quantity_of
from co2_opinf.reading.flags import PRECISION, Packing

KEEP, REFUSE, MASK = range(3)

# These are masked only where they are impossible.
_EVERYDAY = (0.0, -1.0)
# These may be measured, or be where an instrument saturates.
_PLAUSIBLE = (-9.0, -9.9, 9.99, 99.0, 99.9, 99.99, 255.0)
# These, of either sign, are not: nines, eights, sevens, loggers' codes, and integers' limits.
_LARGE = (
    *(value for n in range(3, 11) for value in (10**n - 1, 10**n - 0.1, 10**n - 0.01)),
    *((10**n - 1) * 10.0**power for n in range(3, 7) for power in range(1, 28)),
    *(10.0**power for power in range(10, 30)),
    *(6999, 7777, 7999, 8888, 32766, 32767, 32768, 65535, 2**31),
)
_NEGATIVE = (-9.99, -9.999, -99, -99.9, -99.99, -99.999, -888, -1000, -327.67, -327.68, -273.15)
# Anything larger is the fill value of some program.
_HUGE = 1e30

# In reaches: where a flag is outside the rest, where a plausible one is doubtful, and where even
# that is sure. Any other value that keeps coming back is doubtful from `_STRAY` on.
_OUTSIDE, _DOUBTFUL, _SURE, _STRAY = 1, 3, 20, 10
# A gap must be this share of the values' size too: 999 is near a pressure of 1010 +- 3.
_LEAST_GAP = 0.25
# Packing may leave a dry day this share of the range away from zero.
_ROUNDING = 0.01
# Values are skewed, as rain and blooms are, if they reach so many times further up than down.
_SKEW = 3
# Fewer distinct values, or cells, than this show no range.
_FEWEST = 8
# So many times is no accident. It takes the larger count to doubt a peak, or to trust steps of
# zeros as nights or seasons.
_RECURS, _HABIT = 3, 5
# Zero is an everyday value where it has this share of them, or a step's peak shrinks to it.
_COMMON = 0.1
# Kelvin, pascals and ppm below this are anomalies or trace amounts, which may well be zero.
_LEAST_ABSOLUTE = 100


@dataclass(frozen=True, eq=False)
class Verdict:
    """What the training steps say about flags. A model keeps it for its later starts.

    Attributes
    ----------
    low, middle, high : float
        The range and the median of the values that are not on the list.
    is_varied : bool
        Whether there are enough of those to show a range.
    floor, ceiling : float
        The quantity is impossible beyond these.
    flags, doubtful : tuples of float
        The values that were found to be flags, and those that may be.
    zero_cells : ndarray
        Cells that never hold anything but zero, such as land. Their zeros are no flags.
    doubts_blank : bool
        Whether a step of nothing but zeros would be out of place.
    other_scale : (float, float) or empty
        For a temperature, where the values of a step in the wrong scale would lie.
    """

    low: float
    middle: float
    high: float
    is_varied: bool
    floor: float = -np.inf
    ceiling: float = np.inf
    flags: tuple[float, ...] = ()
    doubtful: tuple[float, ...] = ()
    zero_cells: Ints = field(default_factory=lambda: np.empty(0, int))
    doubts_blank: bool = False
    other_scale: tuple[float, ...] = ()

    @classmethod
    def of(
        cls, sample: Floats, is_zero: Flags, grid: Grid, packings: Iterable[Packing]
    ) -> "Verdict":
        """From a (steps, cells) `sample`, and which of all cells hold only zero in its steps."""
        distinct, counts = np.unique(sample[np.isfinite(sample)], return_counts=True)
        is_rest = ~is_listed(distinct, grid, packings)
        doubtful: list[float] = []
        for end in np.flatnonzero(is_rest)[[0, -1]] if is_rest.sum() > _FEWEST else ():
            value, is_other = float(distinct[end]), is_rest & (distinct != distinct[end])
            if cls._around(distinct[is_other], counts[is_other]).is_stray(value, sample):
                doubtful, is_rest = [*doubtful, value], is_other
        verdict = cls._around(distinct[is_rest], counts[is_rest])
        verdict = verdict._of_quantity(grid, sample, distinct[is_rest])
        # A level that a series keeps for a while has come only once.
        found = {
            value: verdict.on(value, recurs=True)
            for value in distinct[~is_rest & (counts >= _RECURS)].tolist()
            if value not in doubtful
            and not verdict.clear[0] <= value <= verdict.clear[1]
            and comings(sample == value).sum() >= _RECURS
        }
        return replace(
            verdict,
            flags=tuple(value for value in found if found[value] == MASK),
            doubtful=(*doubtful, *(value for value in found if found[value] == REFUSE)),
            zero_cells=np.flatnonzero(is_zero & (verdict.floor > 0)),
        )

    @property
    def clear(self) -> tuple[float, float]:
        """The range in which no value can be a flag."""
        low, high = (
            end + side * max(_OUTSIDE * self._reach(side), _LEAST_GAP * abs(end))
            for side, end in ((-1, self.low), (1, self.high))
        )
        return max(low, self.floor), min(high, self.ceiling)

    def beside(self, others: Floats) -> "Verdict":
        """With its range widened to some `others`, which are real."""
        low, high = others.min(initial=self.low), others.max(initial=self.high)
        return replace(self, low=float(low), high=float(high))

    def on(self, value: float, recurs: bool = False) -> int:
        """Whether to keep, refuse or mask a `value` that is on the list."""
        if value < self.floor <= self.low or value > self.ceiling >= self.high:
            return MASK
        reaches, is_lone_peak = self._reaches(value), self._is_peak(value) and not recurs
        is_plausible = bool(np.isclose(value, _PLAUSIBLE).any()) and not (recurs and value < 0)
        if value in _EVERYDAY or (is_plausible and (is_lone_peak or not self.is_varied)):
            return KEEP
        if is_plausible or is_lone_peak:
            doubtful = _OUTSIDE if recurs else _DOUBTFUL
            return MASK if reaches > _SURE else REFUSE if reaches > doubtful else KEEP
        return MASK if reaches > _OUTSIDE else KEEP

    def is_stray(self, value: float, snapshots: Floats) -> bool:
        """Whether a `value` is very far outside, and keeps coming back in (k, n) `snapshots`."""
        is_rounding = abs(value - self.middle) < _ROUNDING * (self.high - self.low)
        if is_rounding or not self.is_varied or self._reaches(value) <= _STRAY:
            return False
        where = snapshots == value
        # A constant on land is always there, and a scenario begins or ends on its level.
        is_level = (where[0] | where[-1]) & (comings(where) == 1)
        where &= ~(is_level | (where | np.isnan(snapshots)).all(axis=0))
        if self._is_peak(value):
            return bool(where.any(axis=1).sum() >= _HABIT)
        return bool(where.sum() >= _RECURS)

    @classmethod
    def _around(cls, distinct: Floats, counts: Ints) -> "Verdict":
        if not distinct.size:
            return cls(0.0, 0.0, 0.0, False)
        middle = distinct[np.searchsorted(np.cumsum(counts), counts.sum() / 2)]
        return cls(float(distinct[0]), float(middle), float(distinct[-1]), distinct.size >= _FEWEST)

    @property
    def _is_skewed(self) -> bool:
        return self.is_varied and self.high - self.middle > _SKEW * (self.middle - self.low)

    def _reach(self, side: int) -> float:
        if side > 0:
            return self.high - self.middle
        # Skewed values that are all positive, as a river's flow is, crowd towards zero.
        reach, is_crowded = self.middle - self.low, self._is_skewed and self.low > 0
        return min(reach, max(self.low, _COMMON * reach)) if is_crowded else reach

    def _reaches(self, value: float) -> float:
        """How far `value` lies outside the range."""
        end = min(max(value, self.low), self.high)
        gap, reach = abs(value - end), self._reach(1 if value > end else -1)
        return gap / max(reach, 1e-300) if gap > _LEAST_GAP * abs(end) else 0

    def _is_peak(self, value: float) -> bool:
        return value > self.high and self._is_skewed

    def _of_quantity(self, grid: Grid, sample: Floats, rest: Floats) -> "Verdict":
        """With what the field cannot be, as far as the `rest` of its `sample` bears that out."""
        quantity = quantity_of(grid)
        is_zero = sample == 0
        is_other = (sample >= self.low) & (sample <= self.high) & ~is_zero
        is_blank = is_zero.any(axis=1) & ~is_other.any(axis=1)
        among = np.ix_(~is_blank, is_other.any(axis=0))
        has_zeros = is_zero[among].sum() > _COMMON * is_other[among].sum()
        # Among whole numbers, -1 is just the next one below zero.
        ends_at_zero = has_zeros and self.is_varied and self.low > 0 and bool((rest % 1).any())
        floor, ceiling = -np.inf, np.inf
        if quantity.is_absolute and self.middle > _LEAST_ABSOLUTE and self.low > self.high / 4:
            floor = self.low / 2
        elif ends_at_zero or (quantity.is_amount and self.low >= -_COMMON * self.middle):
            floor = min(self.low, 0)
            ceiling = 100 if quantity.is_share and self.high <= 100 else np.inf
        # A night or a dry spell comes on gradually.
        peaks = np.max(np.abs(sample), axis=1, where=is_other, initial=0)[is_other.any(axis=1)]
        fades = peaks.size > 0 and peaks.min() < _COMMON * np.median(peaks)
        is_natural = has_zeros or fades or quantity.is_amount or comings(is_blank) >= _HABIT
        other_scale: tuple[float, ...] = ()
        if quantity.scale in ("K", "degC") and not ((rest > CELSIUS[1]) & (rest < KELVIN[0])).any():
            other_scale = CELSIUS if self.middle > KELVIN[0] else KELVIN
        return replace(
            self,
            floor=floor,
            ceiling=ceiling,
            doubts_blank=bool(self.is_varied and among[1].size >= _FEWEST and not is_natural),
            other_scale=other_scale if self.is_varied else (),
        )


def is_listed(values: Floats, grid: Grid, packings: Iterable[Packing]) -> Flags:
    """Which `values` are well-known flags, also if one of `packings` has unpacked them."""
    scalings = {(each.scale, each.offset) for each in packings if each.is_packed}
    if quantity_of(grid).scale:
        # A flag may have been converted along with the temperatures.
        scalings |= {(1, ZERO_CELSIUS), (1, -ZERO_CELSIUS)}
    is_finite = np.isfinite(values)
    values = np.where(is_finite, values, 0).astype(float)
    listed, size = _list(frozenset(scalings)), np.abs(values)
    nearest = listed.take(listed.searchsorted(values - PRECISION * size), mode="clip")
    return is_finite & ((np.abs(nearest - values) <= PRECISION * size) | (size >= _HUGE))


@lru_cache(maxsize=16)
def _list(scalings: frozenset[tuple[float, float]]) -> Floats:
    large = np.array([*_LARGE, *np.negative(_LARGE), -1000])
    stored = large[np.abs(large) < 1e6]
    unpacked = [stored * scale + offset for scale, offset in scalings]
    return np.unique(np.concatenate([_EVERYDAY, _PLAUSIBLE, _NEGATIVE, large, *unpacked]))
