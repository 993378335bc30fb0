"""The values that metadata, convention or the user declare to be missing."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from netCDF4 import default_fillvals

from co2_opinf.arrays import Flags, Floats

_CONVENTIONAL_FILLS = (float(default_fillvals["f4"]), 1e20)
_FLAG_ATTRIBUTE = re.compile(
    r"(f|code)?(fill|miss(ing)?|nodata|bad|undef(ined)?|null)(data)?(val(ue)?s?|flag|code)?"
)
_NUMBER = re.compile(r"\s*([-+]?\d+\.?\d*(?:e[-+]?\d+)?)f?\s*", re.IGNORECASE)
# A flag keeps its meaning when it is rounded to float32.
PRECISION = 2e-7
OUTSIDE_VALID_RANGE = "outside the valid range"


@dataclass(frozen=True, slots=True)
class Flag:
    """Values from `low` to `high` are missing. `note` describes them, unless that is routine."""

    low: float
    high: float
    note: str | None

    def matches(self, values: Floats) -> Flags:
        with np.errstate(over="ignore"):
            return (values >= self.low) & (values <= self.high)


class Packing(NamedTuple):
    """How stored numbers of `dtype` become values: ``stored * scale + offset``."""

    dtype: np.dtype[Any]
    scale: float = 1.0
    offset: float = 0.0

    @classmethod
    def of(cls, variable: xr.Variable, factor: float) -> "Packing":
        encoding = variable.encoding
        dtype = np.dtype(encoding.get("dtype", variable.dtype))
        if str(encoding.get("_Unsigned")).lower() == "true" and dtype.kind == "i":
            dtype = np.dtype(f"u{dtype.itemsize}")
        scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
        return cls(dtype, np.ravel(scale).item() * factor, np.ravel(offset).item() * factor)

    @property
    def is_integer(self) -> bool:
        return self.dtype.kind in "iu"

    @property
    def is_packed(self) -> bool:
        return (self.scale, self.offset) != (1, 0)

    @property
    def limits(self) -> list[float]:
        """The lowest and the highest value that integers can stand for."""
        info = np.iinfo(self.dtype)
        return sorted(end * self.scale + self.offset for end in (info.min, info.max))

    def unpack(self, stored: float) -> float:
        if self.dtype.kind == "u" and -(256**self.dtype.itemsize) / 2 <= stored < 0:
            stored += 256**self.dtype.itemsize
        return stored * self.scale + self.offset

    def flag(self, stored: float, note: str | None) -> Flag:
        value = self.unpack(stored)
        return around(value, note, abs(self.scale) / 2 if self.is_integer else 0)


def declared_flags(
    variable: xr.Variable, packing: Packing, file_attrs: Mapping[Any, Any], said: tuple[float, ...]
) -> tuple[Flag, ...]:
    """The flags that xarray leaves in a decoded `variable`, with those that the user `said`."""
    flags = [*_conventional(variable, packing), *_unconventional(variable.attrs, packing)]
    # A zero that is stated for the whole file cannot be meant for each variable.
    flags += [f for f in _unconventional(file_attrs, packing) if not f.low <= 0 <= f.high]
    for value in said:
        note = f"of {value:.8g}, as missing= declares"
        flags.append(around(value, note))
        # The user may name the stored number too.
        if packing.is_integer and packing.limits[0] <= value <= packing.limits[1]:
            flags += [around(value, note, abs(packing.scale) / 2)] * packing.is_packed
        elif packing.is_packed and (
            value.is_integer() if packing.is_integer else not packing.offset
        ):
            flags.append(packing.flag(value, note))
    return (*flags, *_outside_valid_range(variable.attrs, packing))


def fill_values(encoding: Mapping[Any, Any]) -> list[Any]:
    """The stored numbers that xarray masks."""
    stated = [np.ravel(encoding.get(name, [])).tolist() for name in ("_FillValue", "missing_value")]
    return [*{each for own in stated for each in own if isinstance(each, Real) and each == each}]


def around(value: float, note: str | None, tolerance: float = 0) -> Flag:
    tolerance = 0 if np.isinf(value) else tolerance or PRECISION * abs(value)
    return Flag(value - tolerance, value + tolerance, note)


def _numbers(attribute: Any) -> list[float]:
    if isinstance(attribute, str):
        return [float(match[1])] if (match := _NUMBER.fullmatch(attribute)) else []
    values = np.ravel(attribute)
    return values[~np.isnan(values)].astype(float).tolist() if values.dtype.kind in "fiu" else []


def _conventional(variable: xr.Variable, packing: Packing) -> Iterator[Flag]:
    encoding = variable.encoding
    for value in _numbers(encoding.get("missing_value")):
        # xarray misses a float64 flag on float32 data, and a signed one on unsigned data.
        if value or "_FillValue" in encoding:
            yield packing.flag(value, None)
    note = "of {:.8g}, a default fill value"
    if packing.is_integer and "_FillValue" not in encoding and packing.dtype.itemsize > 1:
        stored = np.dtype(encoding.get("dtype", variable.dtype))
        # In unsigned data, the signed default lies in the middle of the range.
        if stored == packing.dtype:
            value = float(default_fillvals[stored.str[1:]])
            yield packing.flag(value, note.format(value))
    elif not packing.is_integer:
        yield from (packing.flag(value, note.format(value)) for value in _CONVENTIONAL_FILLS)


def _unconventional(attrs: Mapping[Any, Any], packing: Packing) -> Iterator[Flag]:
    # Beside a scale, flag_values mark land or coast; alone, they are a variable's categories.
    is_measured = packing.is_integer and packing.scale != 1
    for name, attribute in attrs.items():
        plain = re.sub("[^a-z]", "", str(name).lower())
        if _FLAG_ATTRIBUTE.fullmatch(plain) or (is_measured and name == "flag_values"):
            for value in _numbers(attribute):
                note = f"of {value:.8g}, as the attribute {name} declares"
                yield packing.flag(value, note)
                if packing.is_integer and not packing.limits[0] <= value <= packing.limits[1]:
                    yield around(value, note)


def _outside_valid_range(attrs: Mapping[Any, Any], packing: Packing) -> list[Flag]:
    """A range in the units of the values is left out: it often outlives a change of units."""
    stated = attrs.get("valid_range", [attrs.get("valid_min"), attrs.get("valid_max")])
    if not packing.is_integer or np.size(stated) != 2:
        return []
    info = np.iinfo(packing.dtype)
    ends = []
    for end, default in zip(stated, (info.min, info.max), strict=True):
        numbers = _numbers(end) or [default]
        kind = np.asarray(end).dtype
        is_stored_type = kind.kind in "iu" and kind.itemsize == packing.dtype.itemsize
        ends.append((numbers[0], is_stored_type or end is None))
    (low, low_is_stored), (high, high_is_stored) = ends
    lowest, highest = packing.limits
    could_be_values = lowest <= low and high <= highest and packing.is_packed
    if not (low_is_stored and high_is_stored) and (could_be_values or low % 1 or high % 1):
        return []
    first, last = sorted((packing.unpack(low), packing.unpack(high)))
    margin, flags = abs(packing.scale) / 2, []
    if first > lowest:
        flags.append(Flag(-np.inf, first - margin, OUTSIDE_VALID_RANGE))
    if last < highest:
        flags.append(Flag(last + margin, np.inf, OUTSIDE_VALID_RANGE))
    return flags
