"""What the user says about how to read a source."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Selection:
    """The options of `open_field`, other than its dates; None leaves one to be found.

    Attributes
    ----------
    time : str
        The name of the time axis.
    missing : float or sequence of float
        Flags that stand for missing values.
    period : float
        Steps in a cycle. With it, a time axis whose epoch cannot be read counts as bare numbers.
    """

    variable: str | None = None
    time: str | None = None
    missing: object = None
    period: float | None = None


NOTHING_SAID = Selection()
