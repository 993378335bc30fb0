"""What the user says about how to read a source."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import isnan
from numbers import Real
from typing import Any, NamedTuple

from co2_opinf.checks import real_number
from co2_opinf.errors import SettingError
from co2_opinf.reading.finding import without_secrets


@dataclass(frozen=True)
class Selection:
    """The options that say how to read, other than the dates; None leaves one to be found.

    Attributes
    ----------
    time : str
        The name of the time axis.
    missing : float or sequence of float
        Flags that stand for missing values. NaN among them says that there are no others.
    period : float
        Steps in a cycle. With it, a time axis whose epoch cannot be read counts as bare numbers.
    label, units : str
        What to call the field, and its units if it states none.
    runs : str
        The dimension or coordinate that tells independent runs apart.
    preferred : str
        The variable to take if there are several and `variable` is not given.
    """

    variable: str | None = None
    time: str | None = None
    missing: object = None
    period: float | None = None
    label: str | None = None
    units: str | None = None
    runs: str | None = None
    preferred: str | None = None

    def __post_init__(self) -> None:
        for name in ("variable", "time", "label", "units", "runs"):
            if not isinstance(value := getattr(self, name), str | None):
                raise SettingError(f"{name} must be a name, not {value!r}.")
        if self.period is not None:
            real_number("period", self.period, 2, 1e9)
        if self.missing is not None:
            object.__setattr__(self, "missing", _numbers(self.missing))

    @property
    def flags(self) -> tuple[float, ...]:
        return tuple(flag for flag in _numbers(self.missing or ()) if not isnan(flag))

    @property
    def finds_flags(self) -> bool:
        """Whether to look for flags that nobody has declared."""
        return len(self.flags) == len(_numbers(self.missing or ()))


class Column(NamedTuple):
    """One variable of a file, as the command line names a predictor or a forcing."""

    path: str
    variable: str | None

    def __str__(self) -> str:
        path = without_secrets(self.path)
        return path if self.variable is None else f"{path}:{self.variable}"


def _numbers(missing: Any) -> tuple[float, ...]:
    given = missing.tolist() if hasattr(missing, "tolist") else missing
    several = isinstance(given, Iterable) and not isinstance(given, str | bytes | dict)
    flags = list(given) if several else [given]
    if not all(isinstance(flag, Real) and not isinstance(flag, bool) for flag in flags):
        raise SettingError(f"missing must be a number or a list of numbers, not {missing!r}.")
    return tuple(map(float, flags))


NOTHING_SAID = Selection()
