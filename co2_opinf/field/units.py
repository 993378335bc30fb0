"""Telling whether two spellings are one unit."""

import re
from functools import lru_cache

import numpy as np

# Spellings in use that UDUNITS does not know, or takes for something else, such as coulombs.
_SYNONYMS = {
    r"(deg(rees?)?\.?|°|º)?[ _]*(C|celsius|centigrade)": "degC",
    r"(deg(rees?)?\.?|°|º)?[ _]*(K|kelvins?)": "K",
    r"(deg(rees?)?\.?|°|º)[ _]*(F|fahrenheit)": "degF",
    r"mb|millibars?": "hPa",
    r"ppmv?|parts per million": "ppm",
    r"ppbv?|parts per billion": "ppb",
    r"\(0 ?- ?1\)|fraction|dimensionless|unitless": "1",
}
_POWERS = str.maketrans("⁻¹²³", "-123")
# To UDUNITS, ratios of masses and of amounts are all plain numbers.
_RATIOS = {"mass": r"(?<![a-z])[kmµμun]?g(?![a-z])|ppmm|ppmw", "amount": r"mol|pp[mbt]v?\b"}


@lru_cache(maxsize=256)
def same_units(one: str, other: str) -> bool:
    """Whether a value means the same in both units.

    Examples
    --------
    >>> same_units("kg m-2 s-1", "kg/m2/s"), same_units("degC", "K")
    (True, False)
    """
    one, other = _usual(one), _usual(other)
    if _letters(one) == _letters(other):
        return True
    import cf_units

    try:
        with cf_units.suppress_errors():
            first, second = cf_units.Unit(one), cf_units.Unit(other)
    except ValueError:
        return _letters(one).lower() == _letters(other).lower()
    if not first.is_convertible(second):
        return False
    ratios = [{kind for kind, unit in _RATIOS.items() if re.search(unit, u)} for u in (one, other)]
    if first.is_dimensionless() and all(ratios) and ratios[0] != ratios[1]:
        return False
    probes = np.array([0.5, 2.0])
    return bool(np.allclose(first.convert(probes, second), probes, rtol=1e-9, atol=0))


def _usual(units: str) -> str:
    plain = units.strip().translate(_POWERS)
    return next((to for form, to in _SYNONYMS.items() if re.fullmatch(form, plain, re.I)), plain)


def _letters(units: str) -> str:
    # A space multiplies: "m s-1" is a speed, and "ms-1" is how many write it.
    return re.sub(r"\*\*|[\^_\s]", "", units)
