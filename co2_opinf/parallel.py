"""Threads, clusters, and the overlap of imports with work. It imports no library until asked."""

import gc
import os
import pickle
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, nullcontext, suppress
from functools import cache, reduce
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any
from uuid import uuid4

# The netCDF library crashes when two threads enter it.
NETCDF_LOCK = threading.RLock()

_task = threading.local()
_MOST_HELPERS = 4
_HELPER_PROGRAM = (
    "import pickle, sys; work, items = pickle.load(sys.stdin.buffer); "
    "pickle.dump(work(items), sys.stdout.buffer)"
)


def load(name: str) -> ModuleType:
    """Import a module. The garbage collector would walk each library's new objects many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return import_module(name)
    finally:
        if was_enabled:
            gc.enable()


def local_threads() -> int:
    """How many threads to keep busy on this machine."""
    import dask.config
    from dask.system import CPU_COUNT

    return 1 if _is_one_of_many() else int(dask.config.get("num_workers", None) or CPU_COUNT)


def run_in_threads(
    tasks: Sequence[Callable[[], object]], most: int, meanwhile: Callable[[], object]
) -> None:
    """Run `tasks` on up to `most` threads, while this one calls `meanwhile`.

    A failure, or Ctrl-C, cancels the tasks that have not begun.
    """
    pool = ThreadPoolExecutor(max(1, min(most, local_threads())))
    try:
        futures = [pool.submit(task) for task in tasks]
        meanwhile()
        for future in as_completed(futures):
            future.result()
    finally:
        pool.shutdown(cancel_futures=True)


def reduced(
    tasks: Sequence[Callable[[], Any]], merge: Callable[[Any, Any], Any], stop: threading.Event
) -> Any:
    """The results of `tasks`, merged in order. `stop` is set as soon as they are not wanted."""
    if client := active_client():
        import dask

        results = [dask.delayed(task, name=f"pass-{uuid4()}")() for task in tasks]
        while len(results) > 1:
            pairs = [results[i : i + 2] for i in range(0, len(results), 2)]
            results = [dask.delayed(reduce)(merge, pair) for pair in pairs]
        with _sending_maps():
            return results[0].compute(scheduler=client)
    with single_threaded_blas():
        if len(tasks) == 1:
            return tasks[0]()
        with ThreadPoolExecutor(len(tasks)) as pool:
            try:
                futures = [pool.submit(task) for task in tasks]
                for future in as_completed(futures):
                    future.result()
            finally:
                stop.set()
    return reduce(merge, [future.result() for future in futures])


def side_by_side(
    work: Callable[[Any], Any], items: Sequence[Any], label: str, progress: bool | None
) -> list[Any]:
    """``work(item)`` for each item, in order: on the cluster's workers, or else on threads."""
    from co2_opinf.progress import progress_bar

    if len(items) < 2:
        return [work(item) for item in items]
    client, results = active_client(), []
    pool = client.get_executor(pure=False) if client else ThreadPoolExecutor(local_threads())
    with single_threaded_blas(), progress_bar(label, len(items), progress) as bar, _sending_maps():
        futures = [pool.submit(_as_one_of_many, work, item) for item in items]
        try:
            for future in futures:
                results.append(future.result())
                bar.update()
        finally:
            for future in futures:
                future.cancel()
            pool.shutdown()
    return results


@contextmanager
def _sending_maps() -> Iterator[None]:
    # Maps travel in the graph, where a lost worker cannot take them with it.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


def _as_one_of_many(work: Callable[[Any], Any], item: Any) -> Any:
    """Work whose siblings keep the other cores busy starts no threads or tasks of its own."""
    _task.is_one_of_many = True
    try:
        return work(item)
    finally:
        _task.is_one_of_many = False


def _is_one_of_many() -> bool:
    return getattr(_task, "is_one_of_many", False)


class InHelpers:
    """``work(items)``, begun at once in helper processes if there are `least` items for each.

    They are plain subprocesses, because multiprocessing would run the user's script again.
    """

    def __init__(self, work: Callable[[list[Any]], list[Any]], items: list[Any], least: int):
        self._work, self._items = work, items
        count = min(len(items) // least, os.cpu_count() or 1, _MOST_HELPERS)
        # In a frozen or embedded Python, the executable is the application itself.
        is_python = Path(sys.executable or "").name.lower().startswith(("python", "pypy"))
        if count < 2 or not is_python or getattr(sys, "frozen", False):
            count = 0
        pool = ThreadPoolExecutor(_MOST_HELPERS)
        self._answers = [pool.submit(_ask_helper, work, items[i::count]) for i in range(count)]
        pool.shutdown(wait=False)

    @property
    def has_begun(self) -> bool:
        return bool(self._answers)

    def result(self) -> list[Any]:
        """The results, in any order. What no helper has done is done here."""
        if self._answers:
            with suppress(Exception):
                return [each for answer in self._answers for each in pickle.loads(answer.result())]
        return self._work(self._items)


def _ask_helper(work: Callable[[list[Any]], list[Any]], items: list[Any]) -> bytes:
    search_path = os.pathsep.join(map(str, sys.path))
    return subprocess.run(
        [sys.executable, "-P", "-c", _HELPER_PROGRAM],
        input=pickle.dumps((work, items)),
        env=os.environ | {"PYTHONPATH": search_path, "OPENBLAS_NUM_THREADS": "1"},
        capture_output=True,
        check=True,
    ).stdout


def active_client() -> Any:
    """The `dask.distributed` client to hand work to, or None."""
    if "distributed" not in sys.modules or _is_one_of_many():
        return None
    try:
        sys.modules["distributed"].get_worker()
    except ValueError:
        return _client()
    # A task that waited for other tasks could hold the only thread that they can have.
    return None


def _client() -> Any:
    with suppress(ValueError):
        return sys.modules["distributed"].get_client()
    return None


def is_on_cluster(array: Any) -> bool:
    """Whether a Dask array is made of values that are persisted there."""
    return "distributed" in sys.modules and bool(sys.modules["distributed"].futures_of(array))


def compute(array: Any) -> Any:
    """The values of a Dask array: worked out here, unless they are persisted on a cluster."""
    # Given a scheduler's name, Dask would import `distributed`.
    scheduler = _client() if is_on_cluster(array) else import_module("dask.threaded").get
    return array.compute(scheduler=scheduler)


def single_threaded_blas() -> Any:
    """A context in which BLAS does not compete with our own threads."""
    return nullcontext() if _is_one_of_many() else _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> Any:
    # SciPy brings a BLAS of its own, which can be limited only once it is loaded.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
