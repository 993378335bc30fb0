"""Arithmetic on ascending step numbers, which may have gaps.

Independent runs share one clock. Their steps are numbered far apart, so that whatever stops at a
gap also stops at the end of a run.
"""

from itertools import pairwise

import numpy as np

from co2_opinf.arrays import Ints

_RUN_SPACING = 2**40


def in_run(steps: Ints, run: int | Ints) -> Ints:
    """The numbers that the clock's `steps` have in a `run`, which is counted from 0."""
    return steps + run * _RUN_SPACING


def run_of(steps: Ints) -> Ints:
    return (steps + _RUN_SPACING // 2) // _RUN_SPACING


def on_clock(steps: Ints) -> Ints:
    """The clock's own number of the steps of any run."""
    return steps - run_of(steps) * _RUN_SPACING


def rows_by_run(steps: Ints) -> dict[int, Ints]:
    runs = run_of(steps)
    return {run: np.flatnonzero(runs == run) for run in np.unique(runs).tolist()}


def first_rows(steps: Ints, wanted: Ints) -> Ints:
    """Where the run of each `wanted` step begins among `steps`."""
    return np.searchsorted(run_of(steps), run_of(wanted))


def latest_rows(steps: Ints, wanted: Ints) -> Ints:
    """The last row at or before each `wanted` step; before a run begins, its first."""
    return np.maximum(np.searchsorted(steps, wanted, "right") - 1, first_rows(steps, wanted))


def rows_with_past(steps: Ints, lags: int) -> Ints:
    """(m, 1 + lags) rows of each step that has its `lags` predecessors, followed by theirs."""
    rows = np.arange(lags, len(steps))
    return rows[steps[rows] - steps[rows - lags] == lags, None] - np.arange(1 + lags)


def rows_at(steps: Ints, wanted: Ints) -> Ints:
    """Where each `wanted` step is among the ascending `steps`, or -1."""
    rows = np.minimum(np.searchsorted(steps, wanted), len(steps) - 1)
    return np.where(steps[rows] == wanted, rows, -1)


def evenly_spaced(count: int, most: int) -> Ints:
    """At most `most` of the numbers below `count`, with the first and the last."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int))


def one_from_each_stretch(count: int, most: int) -> Ints:
    """At most `most` of the numbers below `count`, seeded: even steps could keep to a season."""
    edges = np.arange(min(count, most) + 1) * count // max(min(count, most), 1)
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])


def stretches(steps: Ints) -> list[Ints]:
    """The rows of each stretch of `steps` that has no gap."""
    return np.split(np.arange(len(steps)), 1 + np.flatnonzero(np.diff(steps) > 1))


def span_of(steps: Ints) -> int:
    """How many steps there are from the first of `steps` to the last, gaps included."""
    return int(np.ptp(on_clock(steps)) + 1)


def as_slice(rows: Ints) -> slice | Ints:
    """Consecutive rows as a slice, which every kind of storage reads fastest."""
    return slice(int(rows[0]), int(rows[-1]) + 1) if (np.diff(rows) == 1).all() else rows


def stretches_of(owners: Ints) -> list[tuple[int, int, int]]:
    """Each stretch of equal `owners`, which are not negative: the owner, its start and its stop."""
    edges = np.flatnonzero(np.diff(owners, prepend=-1, append=-1)).tolist()
    return [(int(owners[start]), start, stop) for start, stop in pairwise(edges)]
