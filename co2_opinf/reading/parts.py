"""What every format gives: one variable of one file, as unread snapshots with a grid and dates."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.calendar import Calendar
from co2_opinf.field.grid import Grid
from co2_opinf.reading.flags import Flag, Packing


@dataclass(frozen=True, eq=False)
class Part:
    """One file's share of a record.

    Attributes
    ----------
    source : str or None
        Its file or address, if that is known.
    stamps : (rows,) ndarray
        Seconds since 1970 in `calendar`, or bare numbers.
    load : callable
        Gives (len(rows), cells) values of `dtype`, for some rows and a slice of the first grid
        dimension. They may be the user's own, so they must not be changed.
    flags : tuple of Flag
        The values that its metadata or the user declare to be missing.
    finds_flags : bool
        False if the user said that there are no others.
    is_direct, is_costly : bool
        Whether any one snapshot is had at the cost of copying its bytes; and whether even a block
        of them takes much more than that.
    is_graph : bool
        Whether Dask works its values out.
    chunk : (int, int)
        Steps, and lines of the first grid dimension, that must be read as one.
    attrs : dict
        The attributes of the whole file.
    notes : tuple of str
        Sentences for the user on whatever was merged or reinterpreted.
    run : object
        The label of its run, if runs were asked for and it has one.
    product : str or None
        The known product that it belongs to.
    """

    source: str | None
    grid: Grid
    stamps: Floats
    calendar: Calendar | None
    load: Callable[[Ints, slice], Floats]
    dtype: np.dtype[Any]
    packing: Packing
    flags: tuple[Flag, ...] = ()
    finds_flags: bool = True
    is_direct: bool = True
    is_costly: bool = False
    is_graph: bool = False
    chunk: tuple[int, int] = (1, 1)
    attrs: Mapping[Any, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    run: Any = None
    product: str | None = None

    @property
    def label(self) -> str:
        return label_of_source(self.source)


# The variables of a file by name. Each is looked into only if it is chosen, and then gives a part
# for each run.
Offer = dict[str, Callable[[], list[Part]]]


def label_of_source(source: object) -> str:
    return str(source or "the field")
