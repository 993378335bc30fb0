"""Telling flags that nobody declared from real extremes.

A flag is a number that people choose as one, such as -9999, and lies far outside the other
values. Far is measured against a sample of the record, so it does not depend on the units.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.field.grid import Grid
from co2_opinf.reading.flags import Packing

# How much a number looks like a flag: 17.31, 500, -1, 255, -9999.
ORDINARY, ROUND, SIGN, WEAK, STRONG = range(5)
KEEP, REFUSE, MASK = range(3)

ZERO_CELSIUS = 273.15
# Where the Earth's temperatures lie.
KELVIN, CELSIUS = (150, 350), (-100, 70)
TEMPERATURE_UNITS = re.compile(r"(deg(rees?)?[ _]?|°)?(k|kelvins?|c|celsius)", re.IGNORECASE)

_ABSOLUTE_UNITS = re.compile(r"k|kelvins?|deg(rees?)?[ _]?k(elvin)?|[hk]?pa|mb(ar)?|pp[mb]v?", re.I)
_AMOUNT = re.compile(
    r"\b(ice|pr|tp|mm|w ?/?m)|snow|rain|precip|prcp|discharge|runoff|flow|radia|fraction|cover"
    r"|burn|siconc|%",
    re.IGNORECASE,
)
_MOST_FLAGS_A_SIDE = 8
_FEWEST_DISTINCT = 8
_TAIL_VALUES = 100
_RARE = 0.1
# A flag keeps its meaning when it is rounded to float32.
_PRECISION = 2e-7


def likeness(values: Floats, packings: frozenset[Packing]) -> Ints:
    """How much each value looks like a flag, also if one of `packings` has unpacked it."""
    known, grades = _known_flags(packings)
    values = np.where(np.isfinite(values), values, 0).astype(float)
    size = np.abs(values)
    at = np.minimum(known.searchsorted(values - _PRECISION * size), known.size - 1)
    found = np.where(np.abs(known[at] - values) <= _PRECISION * size, grades[at], ORDINARY)
    mantissa = size / 10 ** np.floor(np.log10(np.maximum(size, 1e-300)))

    def has_digits(count: int) -> Flags:
        return np.abs(mantissa - mantissa.round(count - 1)) < _PRECISION * mantissa

    is_round = has_digits(3) | ((values % 1 == 0) & (size > 0) & (size < 1e6))
    grade = np.where((values <= -200) & has_digits(2), WEAK, ROUND * is_round)
    grade[((size >= 1e10) & has_digits(4)) | (size >= 1e30)] = STRONG
    return np.maximum(found, grade)


@lru_cache(maxsize=8)
def _known_flags(packings: frozenset[Packing]) -> tuple[Floats, Ints]:
    flags = {-1.0: SIGN, -0.99: SIGN, -0.999: SIGN, -9.9: STRONG}
    flags |= dict.fromkeys([-9, -100, -128, -127, 127, *range(251, 256), -ZERO_CELSIUS], WEAK)
    repeated = [int(digit * n) for digit in "5678" for n in range(3, 7)] + [888.8, 8888.8]
    nearly_nines = [10**n - less for n in range(3, 7) for less in (2, 3, 4, 10)]
    for value in [99, 99.9, *repeated, *nearly_nines, *(10**n for n in range(3, 10))]:
        flags |= {-value: STRONG, value: STRONG if value >= 1e5 else WEAK}
    nines = [(10**n - 1) * 10.0 ** (e - n) for n in range(3, 7) for e in range(1, 31)]
    nines += [10**n - less for n in range(7, 11) for less in (1, 0.1)]
    # The limits of integers, with or without a scale.
    limits = [(2**bits - less) for bits in (15, 16, 31, 32) for less in range(3)]
    for value in [*nines, *(limit / 10**shift for limit in limits for shift in range(4))]:
        flags |= {-value: STRONG, value: WEAK if np.isclose(value, 99.9) else STRONG}
    # Flags that went through a conversion between kelvin and Celsius.
    for value in (-999, -999.9, -1000, -9999, -9999.9, 9999, -32767, -32768, -99999):
        flags |= {value + sign * ZERO_CELSIUS: STRONG for sign in (-1, 1)}
    for packing in packings:
        if (packing.scale, packing.offset) != (1, 0):
            flags |= {packing.unpack(stored): STRONG for stored in (-999, -9999, -99999)}
            flags |= {packing.unpack(stored): WEAK for stored in (9999, 32767, -32768)}
            if packing.is_integer:
                # Packing often maps the true extremes onto the limits.
                flags |= dict.fromkeys(packing.limits, WEAK)
    return np.array(sorted(flags)), np.array([flags[value] for value in sorted(flags)])


@dataclass(frozen=True)
class Sample:
    """What some of a field's steps show of its values, without its flags.

    Attributes
    ----------
    quantiles : (5,) ndarray
        Lowest value, end of the lower tail, median, start of the upper tail, highest value.
    distinct : ndarray
        The values that occur, in order.
    recurring, fixed : tuple of float
        Extremes that are in several steps or in many cells; those that fill whole cells.
    """

    quantiles: Floats
    distinct: Floats
    is_amount: bool
    recurring: tuple[float, ...]
    fixed: tuple[float, ...]

    @property
    def is_varied(self) -> bool:
        return self.distinct.size >= _FEWEST_DISTINCT

    @classmethod
    def of(cls, steps: Floats, packings: frozenset[Packing], grid: Grid) -> "Sample":
        """From (steps, cells) values."""
        values = np.sort(steps[np.isfinite(steps)])
        starts = np.flatnonzero(np.diff(values, prepend=-np.inf, append=np.inf))
        distinct, is_amount = values[starts[:-1]], _is_amount(grid)
        lows, highs = (
            likeness(end[:_MOST_FLAGS_A_SIDE], packings) for end in (distinct, distinct[::-1])
        )
        first, beyond = (int(np.cumprod(end > ROUND).sum()) for end in (lows, highs))
        if distinct.size >= 2 * _MOST_FLAGS_A_SIDE:
            first += int(ROUND in lows[first : first + 1])
            beyond += int(ROUND in highs[beyond : beyond + 1])
        last = max(first, distinct.size - beyond)
        recurring, fixed = [], []
        for value in (*distinct[:first], *distinct[last:]):
            where = steps == value
            if where.any(axis=1).sum() > 2 or where.sum() > max(1, _RARE * values.size):
                recurring.append(float(value))
                fixed += [float(value)] if (where == where[0]).all() else []

        def between(first: int, last: int) -> Sample:
            rest = values[starts[first] : starts[last]]
            tail = min(_TAIL_VALUES, rest.size // 10) if rest.size >= 20 else rest.size - 1
            at = [0, tail, rest.size // 2, -1 - tail, -1]
            quantiles = rest[at].astype(float) if rest.size else np.full(5, np.nan)
            return cls(quantiles, distinct[first:last], is_amount, tuple(recurring), tuple(fixed))

        def is_kept(index: int, grade: int, side: int) -> bool:
            return between(first, last).verdict(float(distinct[index]), grade, side) == KEEP

        # What only looks like a flag rejoins the rest, from the inside outwards.
        while 0 < first < last and is_kept(first - 1, lows[first - 1], -1):
            first -= 1
        while first < last < distinct.size and is_kept(last, highs[distinct.size - 1 - last], 1):
            last += 1
        return between(first, last)

    def verdict(self, value: float, grade: int, side: int, beside: Any = np.nan) -> Any:
        """Whether to keep, refuse or mask `value` at the lower (-1) or upper (1) `side`.

        Its gap to the rest is measured in tails (from the 100th most extreme value to the most
        extreme) and spans (from lowest to highest): the less it looks like a flag, the more.

        Parameters
        ----------
        grade : int
            Its `likeness`.
        beside : float or (k,) ndarray
            The extreme of the other values in each snapshot that holds it.
        """
        if not self.distinct.size:
            is_flag = grade == STRONG and (value <= -99 or value >= 9999)
            return np.full(np.shape(beside), MASK if is_flag else KEEP)
        # Mirrored, so that the value is on the upper side.
        far_end, _, median, tail_start, sampled_end = side * self.quantiles[::side]
        end = np.fmax(sampled_end, side * beside)
        gap, tail, span = side * value - end, end - tail_start, end - far_end
        recurs = value in self.recurring
        # Rain and blooms reach far above the rest, and now and then hit a round number.
        is_skewed = side * value > 0 and sampled_end - median > 3 * (median - far_end) >= 0
        is_skewed = is_skewed and self.is_varied and far_end >= -0.05 * sampled_end
        is_peak = is_skewed and not recurs
        doubtful = sure = np.inf
        if grade == STRONG and side * value > 0:
            doubtful, sure = (3 * tail, 10 * tail) if is_peak else (tail, 3 * tail)
            if is_peak and abs(value) < 999:
                doubtful = sure = np.inf
        elif grade >= WEAK and self.is_varied and not is_peak:
            doubtful = np.maximum(span / (1 + recurs), 3 * tail)
            sure = doubtful if value in self.fixed else np.inf if is_skewed else 10 * span
        elif grade == SIGN and self.is_varied and value not in self.fixed:
            doubtful, sure = 3 * span, 10 * span
        elif recurs and self.is_varied and value not in self.fixed and not is_skewed:
            doubtful = 5 * span
        verdict = (gap > np.abs(end) / 4) * ((gap > doubtful).astype(int) + (gap > sure))
        if side < 0 and value < 0 and grade >= SIGN and (self.is_varied or self.is_amount):
            # A negative number among amounts, which thin out or pile up at zero.
            resolution = np.diff(self.distinct[:2]).sum()
            ends_at_zero = (-end < -0.05 * far_end) & (gap > 3 * tail) & (gap > 1.5 * resolution)
            is_alone = end <= -1e-3 * value
            verdict = np.where(is_alone & (self.is_amount | ends_at_zero), MASK, verdict)
        return verdict


@dataclass(frozen=True)
class Zeros:
    """What to do with a whole step of zeros, and with zeros among other values.

    Attributes
    ----------
    constant : (cells,) ndarray of bool
        Cells that hold nothing but zero, such as land. They are left alone.
    low, high : float
        The range of the values that are not zero.
    """

    constant: Flags
    in_steps: int = KEEP
    in_first_step: int = KEEP
    in_cells: int = KEEP
    low: float = np.nan
    high: float = np.nan

    @classmethod
    def of(cls, steps: Floats, sample: Sample, grid: Grid) -> "Zeros":
        """From the (steps, cells) values of `sample`."""
        known = (steps >= sample.quantiles[0]) & (steps <= sample.quantiles[-1])
        others = known & (steps != 0)
        constant = ~others.any(axis=0)
        if not sample.is_varied:
            return cls(constant)
        low, high = map(float, sample.distinct[sample.distinct != 0][[0, -1]])
        if _ABSOLUTE_UNITS.fullmatch(grid.units.strip()) and low > high / 4:
            return cls(constant, MASK, MASK, MASK, low, high)
        has_others = others.any(axis=1)
        blank = known.any(axis=1) & ~has_others
        share = 1 - np.count_nonzero(others) / np.count_nonzero(known[has_others] & ~constant)
        is_rare = blank.sum() <= max(_RARE * blank.size, 1)
        is_signed, nearest, farthest = low < 0 < high, *sorted([abs(low), abs(high)])
        if is_signed:
            is_natural = bool(share > 2 * _RARE)
        elif nearest < farthest / 20:
            # Calms are local, but a night or a dry spell comes on in all cells.
            peaks = np.max(np.abs(steps), axis=1, where=others, initial=0)[has_others]
            fades = peaks.min() < np.median(peaks) / 10
            is_natural = bool(sample.is_amount or share > 0.01 or fades)
        else:
            is_natural = bool(share > _RARE)
        if is_natural or (sample.is_amount and not (is_rare and blank.size >= 24 and share == 0)):
            return cls(constant)
        in_cells = REFUSE if is_rare and low > 5 * (high - low) else KEEP
        in_steps = in_cells
        if np.count_nonzero(~constant) >= _FEWEST_DISTINCT:
            # Nights and dry seasons come back; a stretch that was never written does not.
            is_once = np.count_nonzero(np.diff(blank)) <= 2 and has_others.sum() > 24
            is_temperature = TEMPERATURE_UNITS.fullmatch(grid.units.strip()) and share < 0.01
            in_steps = MASK if is_rare or is_temperature else REFUSE if is_once else KEEP
        # Changes since the first step begin with zeros.
        in_first_step = KEEP if is_signed or nearest < farthest / 20 else in_steps
        return cls(constant, in_steps, in_first_step, in_cells, low, high)


def _is_amount(grid: Grid) -> bool:
    """Whether the metadata speak of something that can be absent, but not negative."""
    words = [grid.name, grid.units, *(grid.attrs.get(k) for k in ("standard_name", "long_name"))]
    text = " ".join(str(word) for word in words if word).replace("_", " ")
    is_other = re.search(r"anom|change|tenden|temp|press|level|\bnet\b", text, re.IGNORECASE)
    return not is_other and _AMOUNT.search(text) is not None
