"""Arithmetic on ascending step numbers, which may have gaps."""

import numpy as np

from co2_opinf.arrays import Ints


def rows_at(steps: Ints, wanted: Ints) -> Ints:
    """Where each `wanted` step is among the ascending `steps`, or -1."""
    rows = np.minimum(np.searchsorted(steps, wanted), len(steps) - 1)
    return np.where(steps[rows] == wanted, rows, -1)


def evenly_spaced(count: int, most: int) -> Ints:
    """At most `most` of the numbers below `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def stretches(steps: Ints) -> list[Ints]:
    """The rows of each stretch of `steps` that has no gap."""
    return np.split(np.arange(len(steps)), 1 + np.flatnonzero(np.diff(steps) > 1))


def span_of(steps: Ints) -> int:
    """How many steps there are from the first of `steps` to the last, gaps included."""
    return int(steps[-1] - steps[0] + 1)


def as_slice(rows: Ints) -> slice | Ints:
    """Consecutive rows as a slice, which every kind of storage reads fastest."""
    return slice(int(rows[0]), int(rows[-1]) + 1) if (np.diff(rows) == 1).all() else rows
