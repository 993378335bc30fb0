"""A pass over the data: functions applied to blocks of snapshots, with the results summed.

It runs on this machine's threads or, with a Dask client active, on its workers.
"""

import threading
from collections.abc import Callable, Generator, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.errors import DataError, DivergenceError
from co2_opinf.field.frame import Frame
from co2_opinf.parallel import active_client, local_threads, reduced
from co2_opinf.progress import progress_bar
from co2_opinf.reading.flags import Flag
from co2_opinf.reading.record import Record

_BLOCK_BYTES = 40 * 2**20
_FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS = 16, 8192
_MASKING_VALUES = 2**21
# Each task holds a block, and sums about as large again for each job.
_TASKS_BYTES = 640 * 2**20
_SUMS_PER_JOB = 48
_FEWEST_VALUES_PER_TASK = 2**21

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Matrix:
    """A record as methods see it. A row is a snapshot at the frame's cells, less its reference."""

    record: Record
    frame: Frame

    def __len__(self) -> int:
        return len(self.record)

    @property
    def steps(self) -> Ints:
        return self.record.steps

    @property
    def block_rows(self) -> int:
        rows = _BLOCK_BYTES // (self.frame.grid.size * self.frame.dtype.itemsize)
        return int(np.clip(rows, _FEWEST_BLOCK_ROWS, _MOST_BLOCK_ROWS))

    @cached_property
    def _grid_reference(self) -> Floats:
        return self.frame.on_grid(self.frame.reference, fill=0)

    def select(self, rows: Ints) -> "Matrix":
        return Matrix(self.record.select(rows), self.frame)

    def blocks(self) -> list[Ints]:
        """All rows, cut into blocks of a size that suits memory."""
        return np.array_split(np.arange(len(self)), -(-len(self) // self.block_rows))

    def read(self, rows: Ints, out: Floats | None = None) -> Floats:
        """(len(rows), n) departures from the reference; NaN where they are missing."""
        frame = self.frame
        out = np.empty((len(rows), frame.cells.size), frame.dtype) if out is None else out
        if frame.cells.size == frame.grid.size:
            return self.record.read(rows, frame.reference, out)
        whole = np.empty(
            (min(len(rows), 1 + _MASKING_VALUES // frame.grid.size), frame.grid.size), frame.dtype
        )
        for start in range(0, len(rows), len(whole)):
            some = rows[start : start + len(whole)]
            self.record.read(some, self._grid_reference, whole[: len(some)])
            whole[: len(some)].take(
                frame.cells, axis=1, out=out[start : start + len(some)], mode="clip"
            )
        return out


@dataclass(frozen=True)
class Block:
    """Some rows of a matrix. Jobs share `values`, and must not change them.

    Each job may overwrite `scratch`, of the same shape: fresh memory of that size is slow to get.
    """

    matrix: Matrix
    rows: Ints
    values: Floats
    scratch: Floats | None = None

    @property
    def steps(self) -> Ints:
        return self.matrix.steps[self.rows]

    @cached_property
    def has_gaps(self) -> bool:
        """Whether any value is missing. Infinities are refused."""
        with np.errstate(invalid="ignore", over="ignore"):
            if np.isfinite(self.values @ np.ones(self.values.shape[1], self.values.dtype)).all():
                return False
        infinite = self.rows[np.isinf(self.values).any(axis=1)]
        if infinite.size:
            raise DataError(
                f"The field holds infinite values at {self.matrix.record.label(infinite[0])}. "
                "Mask them, for example with field.where(numpy.isfinite(field))."
            )
        return True

    @cached_property
    def missing(self) -> Flags:
        return np.isnan(self.values)

    @property
    def zero_filled(self) -> Floats:
        """The values with zero where they are missing, in `scratch`."""
        filled = np.positive(self.values, out=self.scratch)
        np.copyto(filled, 0, where=self.missing)
        return filled

    @cached_property
    def filled(self) -> Flags:
        """Which rows have any value."""
        return (
            ~np.asarray(self.missing.all(axis=1))
            if self.has_gaps
            else np.ones(len(self.rows), bool)
        )

    def describe(self, tally: "Tally") -> None:
        """Tally each cell's extremes, and each row's area mean and whether it has any value."""
        frame, values = self.matrix.frame, self.values
        weights, level = frame.weights.astype(values.dtype), frame.reference @ frame.weights
        tally.add("lowest", np.fmin.reduce(values), np.fmin)
        tally.add("highest", np.fmax.reduce(values), np.fmax)
        tally.collect("filled", self.filled)
        if self.has_gaps:
            present = np.logical_not(self.missing, out=self.scratch)
            area, offset = (
                present
                @ np.stack([weights, weights * (frame.reference - level)], 1).astype(values.dtype)
            ).T
            departure = (self.zero_filled @ weights + offset) / np.where(self.filled, area, np.nan)
        else:
            departure = values @ weights
        tally.collect("area_mean", level + departure.astype(float))


class Tally:
    """Named results of a job: arrays combined over blocks, or rows collected in order."""

    def __init__(self) -> None:
        self._totals: dict[Hashable, tuple[Any, np.ufunc]] = {}
        self._rows: dict[Hashable, list[Any]] = {}

    def add(self, name: Hashable, value: Any, combine: np.ufunc = np.add) -> None:
        """Combine an array, which the tally then owns, into its total."""
        if name in self._totals:
            combine(self._totals[name][0], value, out=self._totals[name][0])
        else:
            self._totals[name] = np.asarray(value), combine

    def total(self, name: Hashable, shape: tuple[int, ...], dtype: Any) -> Any:
        """A running sum for the job to add to in place."""
        if name not in self._totals:
            self.add(name, np.zeros(shape, dtype))
        return self[name]

    def collect(self, name: Hashable, rows: Any) -> None:
        self._rows.setdefault(name, []).append(rows)

    def __contains__(self, name: Hashable) -> bool:
        return name in self._totals or name in self._rows

    def __getitem__(self, name: Hashable) -> Any:
        return self._totals[name][0] if name in self._totals else np.concatenate(self._rows[name])

    def followed_by(self, later: "Tally") -> "Tally":
        # Neither input changes, so a cluster can safely do this twice.
        both = Tally()
        both._totals = self._totals | later._totals
        for name in self._totals.keys() & later._totals.keys():
            combine = self._totals[name][1]
            both._totals[name] = np.asarray(combine(self[name], later[name])), combine
        for name in self._rows.keys() | later._rows.keys():
            both._rows[name] = self._rows.get(name, []) + later._rows.get(name, [])
        return both


Job = Callable[[Block, Tally], None]
# Work that needs passes: it yields a job, is sent that job's tally, and at last returns its result.
Plan = Generator[Job, Tally, T]
# What tasks hand back: each job's tally, and what each task has masked.
_Done = tuple[list[Tally], list[dict[Flag, Ints]]]


def run_pass(
    matrix: Matrix,
    jobs: Sequence[Job],
    label: str,
    progress: bool | None,
    blocks: list[Ints] | None = None,
) -> list[Tally]:
    """Read each of `blocks` (by default, all rows) once, and apply every job to it."""
    blocks = matrix.blocks() if blocks is None else blocks
    client = active_client()
    count = sum(client.nthreads().values()) if client else _local_tasks(matrix, blocks, len(jobs))
    shares = np.array_split(np.arange(len(blocks)), np.clip(count, 1, len(blocks)))
    with progress_bar(label, len(blocks), progress, unit="block") as bar:
        watch = _Watch(bar.update)
        tasks = [_Task(matrix, jobs, [blocks[i] for i in share], watch) for share in shares]
        tallies, masked = reduced([task.run for task in tasks], _merge, watch.stopped)
    for counts in masked if client else ():
        matrix.record.screen.learn(counts)
    return tallies


def share_passes(
    matrix: Matrix, plans: Mapping[str, Plan[T]], progress: bool | None
) -> dict[str, T | DivergenceError]:
    """Carry out the plans side by side, so that each reading of the data serves them all."""
    outcomes: dict[str, T | DivergenceError] = {}
    answers: dict[str, Any] = dict.fromkeys(plans)
    while answers:
        jobs = {}
        for name in list(answers):
            try:
                jobs[name] = plans[name].send(answers.pop(name))
            except StopIteration as finished:
                outcomes[name] = finished.value
            except DivergenceError as error:
                outcomes[name] = error.with_traceback(None)
        if jobs:
            label = f"Fitting {', '.join(jobs)}"
            answers = dict(
                zip(jobs, run_pass(matrix, [*jobs.values()], label, progress), strict=True)
            )
    return {name: outcomes[name] for name in plans}


def _local_tasks(matrix: Matrix, blocks: list[Ints], jobs: int) -> int:
    cells = matrix.frame.grid.size
    task_bytes = (2 * len(blocks[0]) + _SUMS_PER_JOB * jobs) * cells * matrix.frame.dtype.itemsize
    worthwhile = sum(map(len, blocks)) * cells // _FEWEST_VALUES_PER_TASK
    threads = local_threads()
    return min(threads, worthwhile, max(2, _TASKS_BYTES // task_bytes))


class _Watch:
    """Lets local threads move the progress bar, and stop on Ctrl-C or another's failure."""

    def __init__(self, advance: Callable[[], object] = lambda: None) -> None:
        self.advance = advance
        self.stopped = threading.Event()

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Watch, ()


@dataclass(frozen=True)
class _Task:
    """A long task that reads its own blocks. It depends on no other, so any worker may take it."""

    matrix: Matrix
    jobs: Sequence[Job]
    blocks: list[Ints]
    watch: _Watch

    def run(self) -> _Done:
        tallies, frame = [Tally() for _ in self.jobs], self.matrix.frame
        shape = (2, max(map(len, self.blocks)), frame.cells.size)
        buffer, scratch = np.empty(shape, frame.dtype)
        for rows in self.blocks:
            if self.watch.stopped.is_set():
                break
            values = self.matrix.read(rows, buffer[: len(rows)])
            block = Block(self.matrix, rows, values, scratch[: len(rows)])
            for job, tally in zip(self.jobs, tallies, strict=True):
                job(block, tally)
            self.watch.advance()
        return tallies, [self.matrix.record.screen.counts]


def _merge(first: _Done, second: _Done) -> _Done:
    tallies = [a.followed_by(b) for a, b in zip(first[0], second[0], strict=True)]
    return tallies, first[1] + second[1]
