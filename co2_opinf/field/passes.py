"""A pass over the data: functions applied to blocks of snapshots, with the results summed.

Dask decides where it runs: on this machine's threads or, with a client active, on its workers.
"""

import threading
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar
from uuid import uuid4

import dask
import numpy as np
from dask.system import CPU_COUNT
from threadpoolctl import ThreadpoolController

from co2_opinf.arrays import Ints
from co2_opinf.errors import DivergenceError
from co2_opinf.field.blocks import Block, Tally
from co2_opinf.field.matrix import Matrix
from co2_opinf.field.pieces import active_client
from co2_opinf.progress import progress_bar

# Each task holds a block, and sums about as large again for each job.
_TASKS_BYTES = 640 * 2**20
_SUMS_PER_JOB = 48
_FEWEST_VALUES_PER_TASK = 2**21

T = TypeVar("T")


Job = Callable[[Block, Tally], None]
# Work that needs passes: it yields a job, is sent that job's tally, and at last returns its result.
Plan = Generator[Job, Tally, T]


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
        results = [dask.delayed(task.run, name=f"pass-{uuid4()}")() for task in tasks]
        while len(results) > 1:
            pairs = [results[i : i + 2] for i in range(0, len(results), 2)]
            results = [dask.delayed(_merge)(*pair) for pair in pairs]
        scheduler = client or ("threads" if len(shares) > 1 else "synchronous")
        try:
            with single_threaded_blas(), warnings.catch_warnings():
                # Maps travel in the graph, where a lost worker cannot take them with it.
                warnings.filterwarnings("ignore", "Sending large graph")
                return results[0].compute(scheduler=scheduler)
        finally:
            watch.stopped.set()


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


def single_threaded_blas() -> Any:
    """A context in which BLAS does not compete with our own threads."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> ThreadpoolController:
    # SciPy brings a BLAS of its own, which can be limited only once it is loaded.
    import scipy.linalg  # noqa: F401

    return ThreadpoolController()


def _local_tasks(matrix: Matrix, blocks: list[Ints], jobs: int) -> int:
    cells = matrix.frame.grid.size
    task_bytes = (2 * len(blocks[0]) + _SUMS_PER_JOB * jobs) * cells * matrix.frame.dtype.itemsize
    worthwhile = sum(map(len, blocks)) * cells // _FEWEST_VALUES_PER_TASK
    threads = dask.config.get("num_workers", None) or CPU_COUNT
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

    def run(self) -> list[Tally]:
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
        return tallies


def _merge(first: list[Tally], second: list[Tally] | None = None) -> list[Tally]:
    return [a.followed_by(b) for a, b in zip(first, second, strict=True)] if second else first
