"""Checks of the numbers and text that users pass."""

from numbers import Integral, Real
from typing import Any

from co2_opinf.errors import SettingError


def whole_number(name: str, value: Any, lowest: int, highest: int) -> int:
    """`value` if it is an integer from `lowest` to `highest`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Integral)
        or not lowest <= int(value) <= highest
    ):
        raise SettingError(
            f"{name} must be a whole number from {lowest:,} to the limit of {highest:,}, "
            f"not {value!r}."
        )
    return int(value)


def real_number(name: str, value: Any, lowest: float, highest: float) -> float:
    """`value` if it is a number from `lowest` to `highest`."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not lowest <= float(value) <= highest
    ):
        raise SettingError(
            f"{name} must be a number from {lowest:g} to {highest:g}, not {value!r}."
        )
    return float(value)


def printable(text: str) -> str:
    """`text` without control characters, by which a file's names could steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


def one_of(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    """`value` if it is among `choices`."""
    if not isinstance(value, str | bool) or value not in choices:
        raise SettingError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
    return value
