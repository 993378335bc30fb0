"""Names for the kinds of array that signatures use."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]
Index = slice | Ints

ALL = slice(None)

_CACHED_VALUES = 2**17
_NARROWEST_TILE = 256


def slices(count: int, size: int) -> list[slice]:
    """`count` items in pieces of `size`. The last piece may reach past the end."""
    return [slice(first, first + size) for first in range(0, count, size)]


def tiles(block: Floats) -> list[slice]:
    """The columns of a (k, n) `block`, in pieces that stay in the processor's cache."""
    width = max(_CACHED_VALUES // max(len(block), 1), _NARROWEST_TILE)
    return slices(block.shape[1], width)


def comings(where: Flags) -> Ints:
    """(n,) how many separate stretches each column of (k, n) `where` has."""
    return where[0] + np.count_nonzero(where[1:] & ~where[:-1], axis=0)
