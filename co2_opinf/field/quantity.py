"""What kind of thing a field is: from its standard name, its units, or whole words of its name."""

import re
from typing import NamedTuple

from co2_opinf.field.grid import Grid
from co2_opinf.field.units import usual_spelling

ZERO_CELSIUS = 273.15
# Where the Earth's temperatures lie.
KELVIN, CELSIUS = (150.0, 350.0), (-100.0, 70.0)

# Each is matched against whole words, which are in lower case with single spaces between them.
_SIGNED = (
    r"anom(aly|alies|s)?|departures?|changes?|diff(erences?)?|tendency|minus|log(10|arithm)?|ln"
    r"|standardi[sz]ed|balance|net|index"
)
_TEMPERATURE = r"temperatures?"
_SHARE = r"area fraction|(ice|cloud) ?(conc|frac|cover|amount)\w*|siconc|sic|albedo"
_AMOUNT = (
    r"precip(itation)?|prcp|pr|prate|tp|ppt|rain(fall)?|snow ?(fall|depth|amount)|wind ?speed"
    r"|humidity|chl(or(ophyll)?)?|thickness|discharge|runoff|mass concentration"
)
_WATER = (
    r"precip(itation)?|prcp|pr|prc|prate|tp|ppt|rain(fall)?|snow(fall)?|runoff|discharge|moisture"
    r"|humidity|mrso|mrro"
)
_NEGATED = re.compile(r"\b(not|non|no) \w+")
_STANDARD_NAME = re.compile(r"[a-z0-9]+(_[a-z0-9]+)+")
_RAIN_UNITS = re.compile(r"mm ?/? ?(d|day|h|hr|hour|month)(-1)?")
_ABSOLUTE_UNITS = ("K", "Pa", "hPa", "kPa", "ppm", "ppb")


class Quantity(NamedTuple):
    """What the metadata say. The values have the last word: stale metadata are common.

    Attributes
    ----------
    is_signed : bool
        Zero is no limit to it, as for an anomaly or a temperature in Celsius.
    is_amount, is_share : bool
        It cannot be negative; nor, if it is a share, more than the whole.
    is_water : bool
        More of it is wetter.
    is_absolute : bool
        Its units count from a zero that the Earth never comes near, as kelvin and pascals do.
    scale : str or None
        For a temperature: ``"K"``, ``"degC"`` or ``"degF"``.
    """

    is_signed: bool
    is_amount: bool
    is_share: bool
    is_water: bool
    is_absolute: bool
    scale: str | None


def quantity_of(grid: Grid) -> Quantity:
    """What the field on `grid` is. Where there is a standard name, no other name counts."""
    units, standard = usual_spelling(grid.units), str(grid.attrs.get("standard_name"))
    names = [grid.name, grid.attrs.get("long_name"), standard]
    words = _words([standard] if _STANDARD_NAME.fullmatch(standard) else names)

    def says(pattern: str) -> bool:
        return re.search(rf"\b({pattern})\b", words) is not None

    scale = units if units in ("K", "degC", "degF") else None
    is_signed = says(_SIGNED) or scale in ("degC", "degF")
    is_other = scale is not None or says(_TEMPERATURE)
    is_rain = _RAIN_UNITS.fullmatch(units) is not None
    is_share = says(_SHARE) and not (is_signed or is_other)
    return Quantity(
        is_signed=is_signed,
        is_amount=is_share or ((is_rain or says(_AMOUNT)) and not (is_signed or is_other)),
        is_share=is_share,
        is_water=(is_rain or says(_WATER)) and not is_other,
        is_absolute=units in _ABSOLUTE_UNITS and not is_signed,
        scale=scale,
    )


def _words(names: list[object]) -> str:
    """The words of `names`, without any that is denied.

    Examples
    --------
    >>> _words(["totalRain_mm", "Rain (not log-transformed)"]).split()
    ['total', 'rain', 'mm', ';', 'rain', 'transformed']
    """
    apart = (re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).lower() for name in names if name)
    return _NEGATED.sub("", " ; ".join(" ".join(re.findall(r"[^\W_]+", each)) for each in apart))
