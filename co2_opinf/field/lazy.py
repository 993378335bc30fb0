"""Arrays whose values are worked out only when someone asks for them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from typing import Any
from uuid import uuid4

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.grid import Grid

# Gives (members, steps, cells) values for slices of the members and the steps, and cell numbers.
Evaluate = Callable[[slice, slice, Ints], Floats]

_EAGER_VALUES = 2**22
_CHUNK_VALUES, _CHUNK_STEPS, _CHUNK_MEMBERS = 2**21, 128, 8


def computed_values(
    grid: Grid, members: int, steps: int, dtype: np.dtype[Any], evaluate: Evaluate
) -> Any:
    """(members, steps, *grid.shape) values: NumPy if they are few, else Dask."""
    shape, get = (members, steps, *grid.shape), partial(_computed, grid, dtype, evaluate)
    if prod(shape) <= _EAGER_VALUES:
        return get((slice(None),) * len(shape))
    # Chunks are cut in space too, so that one place's series does not build the globe.
    room = _CHUNK_VALUES // (min(steps, _CHUNK_STEPS) * min(members, _CHUNK_MEMBERS))
    space: list[int] = []
    for size in reversed(grid.shape):
        space.insert(0, min(size, max(room, 1)))
        room //= space[0]
    chunk_steps = min(steps, max(1, _CHUNK_VALUES // (prod(space) * min(members, _CHUNK_MEMBERS))))
    chunk_members = max(1, _CHUNK_VALUES // (chunk_steps * prod(space)))
    return dask_array(shape, dtype, get, (chunk_members, chunk_steps, *space))


def dask_array(
    shape: tuple[int, ...], dtype: np.dtype[Any], get: Callable[[Any], Floats], chunks: Any
) -> Any:
    """Whose values at a tuple of slices and numbers `get` gives."""
    # dask.array is slow to import, and an experiment does not need it.
    import dask.array

    values, meta = _LazyValues(shape, dtype, get), np.empty((0,) * len(shape), dtype)
    return dask.array.from_array(values, chunks, f"co2-opinf-{uuid4()}", meta=meta, fancy=False)


@dataclass(frozen=True, eq=False)
class _LazyValues:
    """What Dask needs of an array."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    get: Callable[[Any], Floats]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: tuple[Any, ...]) -> Floats:
        return self.get(key)

    def __dask_tokenize__(self) -> str:
        return str(uuid4())


def _computed(grid: Grid, dtype: np.dtype[Any], evaluate: Evaluate, key: tuple[Any, ...]) -> Floats:
    spans = [k if isinstance(k, slice) else slice(k, k + 1 or None) for k in key]
    cells = np.zeros((), int)
    for size, span in zip(grid.shape, spans[2:], strict=True):
        cells = cells[..., None] * size + np.arange(size)[span]
    values = evaluate(spans[0], spans[1], cells.ravel()).astype(dtype, copy=False)
    values = values.reshape(*values.shape[:2], *cells.shape)
    return values[tuple(slice(None) if isinstance(k, slice) else 0 for k in key)]
