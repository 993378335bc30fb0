"""Telling flags that nobody declared from real extremes.

A flag is a number that people choose as one, such as -9999, and lies far outside the other
values. Far is measured against a sample of the record, so it does not depend on the units.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.field.grid import Grid
from co2_opinf.reading.flags import Packing

# How much a number looks like a flag, and what is to be done with a value.
ORDINARY, SIGN, WEAK, STRONG = range(4)
KEEP, REFUSE, MASK = range(3)

ZERO_CELSIUS = 273.15

_ABSOLUTE_UNITS = re.compile(r"k|kelvins?|deg(rees?)?[ _]?k(elvin)?|[hk]?pa|mb(ar)?|pp[mb]v?", re.I)
_AMOUNT = re.compile(
    r"\b(ice|pr|tp|mm|w ?/?m)|snow|rain|precip|prcp|discharge|runoff|flow|radia|fraction|cover"
    r"|burn|emission|siconc|%",
    re.IGNORECASE,
)
_MOST_FLAGS_A_SIDE = 8
_FEWEST_DISTINCT = 8
_TAIL_VALUES = 100
_RARE = 0.1


@cache
def _common_flags() -> dict[float, int]:
    flags = dict.fromkeys([-1.0, -9.0, -9.9], SIGN)
    flags |= dict.fromkeys([-100, -128, -127, 127, 254, 255, -ZERO_CELSIUS], WEAK)
    nines = [(10**n - 1) / 10**shift for n in range(2, 11) for shift in range(n)]
    repeated = [int(digit * n) for digit in "5678" for n in range(3, 7)] + [888.8, 8888.8]
    nearly_nines = [10**n - less for n in range(3, 7) for less in (2, 3, 4, 10)]
    for value in [*nines, *repeated, *nearly_nines, *(10**n for n in range(3, 10))]:
        if value > 9.9:
            flags[-value] = STRONG if value >= 99 else WEAK
            is_strong = value >= 1e5 or (value >= 999 and value in nines)
            flags[value] = STRONG if is_strong else WEAK
    for limit in (2**15, 2**16, 2**31, 2**32):
        flags |= {sign * (limit - less): STRONG for sign in (-1, 1) for less in range(3)}
    # Flags that went through a conversion between kelvin and Celsius.
    for value in (-999, -999.9, -1000, -9999, -9999.9, 9999, -32767, -32768, -99999):
        flags |= {value + sign * ZERO_CELSIUS: STRONG for sign in (-1, 1)}
    return flags


class Sentinels:
    """The numbers that look like flags, also after they were unpacked by one of `packings`."""

    def __init__(self, packings: Iterable[Packing]) -> None:
        flags = dict(_common_flags())
        for packing in packings:
            if (packing.scale, packing.offset) != (1, 0):
                flags |= {packing.unpack(stored): STRONG for stored in (-999, -9999, -99999)}
                flags |= {packing.unpack(stored): WEAK for stored in (9999, 32767, -32768)}
                if packing.is_integer:
                    # Packing often maps the true extremes onto the limits.
                    flags |= dict.fromkeys(packing.limits, WEAK)
        self._values = np.array(sorted(flags))
        self._likeness = np.array([flags[value] for value in sorted(flags)])

    @staticmethod
    @lru_cache(maxsize=8)
    def of(packings: frozenset[Packing]) -> "Sentinels":
        return Sentinels(packings)

    def likeness(self, values: Floats) -> Ints:
        """How much each value looks like a flag."""
        values = np.nan_to_num(values.astype(float), posinf=0, neginf=0)
        size = np.abs(values)
        at = np.minimum(self._values.searchsorted(values - 2e-7 * size), self._values.size - 1)
        found = np.where(np.abs(self._values[at] - values) <= 2e-7 * size, self._likeness[at], 0)
        found[(found == ORDINARY) & (values <= -200) & (values % 1 == 0)] = WEAK
        if (huge := size >= 1e10).any():
            digits = size[huge] / 10 ** (np.floor(np.log10(size[huge])) - 3)
            is_round = (np.abs(digits - digits.round()) < 1e-3) | (size[huge] >= 1e30)
            found[huge] = np.where(is_round, STRONG, found[huge])
        return found


@dataclass(frozen=True)
class Typical:
    """What a sample shows of a field's values, without its flags.

    Attributes
    ----------
    quantiles : (5,) ndarray
        Lowest value, end of the lower tail, median, start of the upper tail, highest value.
    recurring : tuple of float
        Extremes that look like flags, and are in several steps or in many cells.
    """

    quantiles: Floats
    size: int
    is_varied: bool
    is_amount: bool
    recurring: tuple[float, ...]

    @classmethod
    def of(cls, sample: Floats, sentinels: Sentinels, grid: Grid) -> "Typical":
        """From (steps, cells) values."""
        values = np.sort(sample[np.isfinite(sample)])
        starts = np.flatnonzero(np.diff(values, prepend=-np.inf, append=np.inf))
        distinct = values[starts[:-1]]
        lows, highs = (
            sentinels.likeness(end[:_MOST_FLAGS_A_SIDE]) for end in (distinct, distinct[::-1])
        )
        first, beyond = (int(np.cumprod(end > ORDINARY).sum()) for end in (lows, highs))
        last = max(first, distinct.size - beyond)
        recurring = tuple(
            float(value)
            for value in (*distinct[:first], *distinct[last:])
            if np.count_nonzero((where := sample == value).any(axis=1)) > 2
            or np.count_nonzero(where) > _RARE * values.size
        )

        def between(first: int, last: int) -> Typical:
            rest = values[starts[first] : starts[last]]
            tail = min(_TAIL_VALUES, rest.size // 10) if rest.size >= 20 else rest.size - 1
            at = [0, tail, rest.size // 2, -1 - tail, -1]
            quantiles = rest[at].astype(float) if rest.size else np.full(5, np.nan)
            is_varied = last - first >= _FEWEST_DISTINCT
            return cls(quantiles, values.size, is_varied, _is_amount(grid), recurring)

        def is_kept(index: int, likeness: int, side: int) -> bool:
            return between(first, last).verdict(distinct[index], likeness, side) == KEEP

        # What only looks like a flag rejoins the rest, from the inside outwards.
        while 0 < first < last and is_kept(first - 1, lows[first - 1], -1):
            first -= 1
        while first < last < distinct.size and is_kept(last, highs[distinct.size - 1 - last], 1):
            last += 1
        return between(first, last)

    def verdict(self, value: float, likeness: int, side: int, beside: Any = np.nan) -> Any:
        """Whether to keep, refuse or mask `value` at the lower (-1) or upper (1) `side`.

        Parameters
        ----------
        beside : float or (k,) ndarray
            The extreme of the other values in each snapshot that holds it.
        """
        if np.isnan(self.quantiles[0]):
            is_flag = likeness == STRONG and (value < 0 or (value >= 9999 and self.size > 1))
            return np.full(np.shape(beside), MASK if is_flag else KEEP)
        # Mirrored, so that the value is on the upper side.
        far_end, _, median, tail_start, sampled_end = side * self.quantiles[::side]
        end = np.fmax(sampled_end, side * beside)
        gap, tail, span = side * value - end, end - tail_start, end - far_end
        # Rain and blooms reach far above the rest, and now and then hit a round number.
        is_skewed = side * value > 0 and sampled_end - median > 3 * (median - far_end) >= 0
        is_skewed = is_skewed and self.is_varied and far_end >= -0.05 * sampled_end
        is_lone = is_skewed and not np.isclose(value, self.recurring, 2e-7, 0).any()
        if likeness == STRONG and side * value > 0:
            doubtful, sure = (3 * tail, 10 * tail) if is_lone else (tail, 3 * tail)
        elif likeness >= WEAK and self.is_varied and not is_lone:
            doubtful, sure = 2 * span, np.inf if is_skewed else 10 * span
        else:
            doubtful = sure = np.inf
        verdict = (gap > np.abs(end) / 4) * ((gap > doubtful).astype(int) + (gap > sure))
        if side < 0 and value < 0 and (self.is_varied or self.is_amount):
            # A negative number among amounts, which thin out or pile up at zero.
            ends_at_zero = (-end < -0.05 * far_end) & (gap > 3 * tail)
            verdict = np.where((end <= 0) & (self.is_amount | ends_at_zero), MASK, verdict)
        return verdict


@dataclass(frozen=True)
class Zeros:
    """What to do with a whole step of zeros, and with zeros among other values.

    Attributes
    ----------
    constant : (cells,) ndarray of bool
        Cells that hold nothing but zero, such as land. They are left alone.
    """

    in_steps: int
    in_first_step: int
    in_cells: int
    constant: Flags

    @classmethod
    def of(cls, sample: Floats, typical: Typical, grid: Grid) -> "Zeros":
        """From (steps, cells) values."""
        lowest, *_, highest = typical.quantiles
        known = (sample >= lowest) & (sample <= highest)
        others = known & (sample != 0)
        values = sample[others]
        keep = cls(KEEP, KEEP, KEEP, ~others.any(axis=0))
        if not typical.is_varied:
            return keep
        low, high = float(values.min()), float(values.max())
        if _ABSOLUTE_UNITS.fullmatch(grid.units.strip()) and low > high / 4:
            return replace(keep, in_steps=MASK, in_first_step=MASK, in_cells=MASK)
        blank = known.any(axis=1) & ~others.any(axis=1)
        share = 1 - values.size / np.count_nonzero(known[~blank][:, ~keep.constant])
        nearest, farthest = sorted([abs(low), abs(high)])
        is_signed = low < 0 < high
        is_natural = share > 2 * _RARE if is_signed else nearest < farthest / 20 or share > _RARE
        if typical.is_amount or is_natural:
            return keep
        is_rare = np.count_nonzero(blank) <= max(_RARE * blank.size, blank.size >= 12)
        in_cells = REFUSE if is_rare and low > 10 * (high - low) else KEEP
        in_steps = in_cells
        if np.count_nonzero(~keep.constant) >= _FEWEST_DISTINCT:
            # Nights and dry seasons come back; an end that was never written does not.
            is_end = (np.diff(blank.astype(int)) >= 0).all() and np.count_nonzero(~blank) > 12
            in_steps = MASK if is_rare else REFUSE if is_end else KEEP
        # Changes since the first step begin with zeros.
        return cls(in_steps, KEEP if is_signed else in_steps, in_cells, keep.constant)


def _is_amount(grid: Grid) -> bool:
    """Whether the metadata speak of something that can be absent, but not negative."""
    words = [grid.name, grid.units, *(grid.attrs.get(k) for k in ("standard_name", "long_name"))]
    text = " ".join(str(word) for word in words if word).replace("_", " ")
    is_other = re.search("anom|change|tenden|temp|pres", text, re.IGNORECASE)
    return not is_other and _AMOUNT.search(text) is not None
