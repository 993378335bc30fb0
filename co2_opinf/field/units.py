"""Telling whether two spellings are one unit."""

import re
from functools import cache, lru_cache
from math import isclose
from typing import Any

# Spellings in use that Pint does not know, or takes for something else, such as coulombs.
_SYNONYMS = {
    r"(deg(rees?)?\.?|°|º)?[ _]*(C|celsius|centigrade)": "degC",
    r"(deg(rees?)?\.?|°|º)?[ _]*(K|kelvins?)": "K",
    r"(deg(rees?)?\.?|°|º)[ _]*(F|fahrenheit)|fahrenheit": "degF",
    r"mb|mbar|millibars?|hPa": "hPa",
    r"Pa|pascals?": "Pa",
    r"ppmv?|parts per million": "ppm",
    r"ppbv?|parts per billion": "ppb",
    r"\(0 ?- ?1\)|fraction|dimensionless|unitless": "1",
}
_POWERS = str.maketrans("⁻¹²³", "-123")
# To Pint, ratios of masses and of amounts are all plain numbers.
_RATIOS = {"mass": r"(?<![a-z])[kmµμun]?g(?![a-z])|ppmm|ppmw", "amount": r"mol|pp[mbt]v?\b"}
# Pint would work out a tower of powers, however long it took.
_TOWER = re.compile(r"\*\*[^A-Za-z]*\*\*|\*\*\W*\d{3}|\)\s*\*\*.*\)\s*\*\*")


@lru_cache(maxsize=256)
def same_units(one: str, other: str) -> bool:
    """Whether a value means the same in both units.

    Examples
    --------
    >>> same_units("kg m-2 s-1", "kg/m2/s"), same_units("degC", "K")
    (True, False)
    """
    one, other = usual_spelling(one), usual_spelling(other)
    if _letters(one) == _letters(other):
        return True
    first, second = _in_base_units(one), _in_base_units(other)
    if first is None or second is None:
        return _letters(one).lower() == _letters(other).lower()
    ratios = [{kind for kind, unit in _RATIOS.items() if re.search(unit, u)} for u in (one, other)]
    if first.dimensionless and all(ratios) and ratios[0] != ratios[1]:
        return False
    return first.units == second.units and isclose(first.magnitude, second.magnitude)


def is_unit(text: str) -> bool:
    """Whether `text` is a unit, rather than some other words."""
    return _in_base_units(usual_spelling(text)) is not None


def usual_spelling(units: str) -> str:
    plain = units.strip().translate(_POWERS)
    return next((to for form, to in _SYNONYMS.items() if re.fullmatch(form, plain, re.I)), plain)


def _in_base_units(units: str) -> Any:
    """One of `units` as a Pint quantity; None if they are unknown."""
    # CF writes a power straight after its unit, and a product with a dot.
    text = re.sub(r"(?<=[A-Za-z])(?<![\d.][eE])(?=-?\d)|\^", "**", units)
    text = re.sub(r"(?<=\w)\.(?=[A-Za-z])", " ", text)
    # Within a product, a degree is a difference.
    text = text if text == "degC" else text.replace("degC", "K")
    if not text or _TOWER.search(text):
        return None
    try:
        return _registry().Quantity(text).to_base_units()
    except Exception:  # Pint's parser fails in many ways.
        return None


@cache
def _registry() -> Any:
    # Importing cf-xarray's would replace the registry of the user's whole program.
    import pint

    registry: Any = pint.UnitRegistry(on_redefinition="ignore")
    for definition in ("ppb = 1e-9", "@alias watt = Watt", "@alias year = yr"):
        registry.define(definition)
    return registry


def _letters(units: str) -> str:
    # A space multiplies: "m s-1" is a speed, and "ms-1" is how many write it.
    return re.sub(r"\*\*|[\^_\s]", "", units)
