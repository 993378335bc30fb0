"""Checks of the numbers and text that users pass."""

from numbers import Integral, Real
from typing import Any

from co2_opinf.errors import SettingError

# Less than this is not worth the time that it takes to look up the limit.
_SURELY_FITS_BYTES = 2**28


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


def check_memory(what: str, size: int, way_out: str = "Ask for fewer steps or members.") -> None:
    """Refuse `what`, if its `size` in bytes is more than this machine or container has."""
    if size > _SURELY_FITS_BYTES:
        from distributed.system import memory_limit

        if size > (limit := memory_limit()):
            raise SettingError(
                f"{what} takes {size_text(size)}, but there is only {size_text(limit)} of memory. "
                f"{way_out}"
            )


def size_text(size: float) -> str:
    """A number of bytes, for people to read."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def printable(text: str) -> str:
    """`text` without control characters, by which a file's names could steer a terminal."""
    return "".join(c if c.isprintable() or c == "\n" else "?" for c in text)


def one_of(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    """`value` if it is among `choices`."""
    if not isinstance(value, str | bool) or value not in choices:
        raise SettingError(f"{name} must be one of {', '.join(map(str, choices))}, not {value!r}.")
    return value
