"""Threads, clusters, and the overlap of imports with work. It imports no library until asked."""

import gc
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

# The netCDF library crashes when two threads enter it.
NETCDF_LOCK = threading.RLock()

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

    return int(dask.config.get("num_workers", None) or CPU_COUNT)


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
    """The `dask.distributed` client in use, or None."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


def tell_client(topic: str, message: Any) -> None:
    """On a cluster's worker, leave a message for `told_by_workers`; elsewhere do nothing."""
    if "distributed" in sys.modules:
        with suppress(ValueError):
            sys.modules["distributed"].get_worker().log_event(topic, message)


def told_by_workers(topic: str) -> list[Any]:
    client = active_client()
    return [message for _, message in client.get_events(topic)] if client else []


def compute(array: Any) -> Any:
    """The values of a Dask array: worked out here, unless they are persisted on a cluster."""
    if active_client() and sys.modules["distributed"].futures_of(array):
        return array.compute()
    # Given a scheduler's name, Dask would import `distributed`.
    return array.compute(scheduler=import_module("dask.threaded").get)


def single_threaded_blas() -> Any:
    """A context in which BLAS does not compete with our own threads."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> Any:
    # SciPy brings a BLAS of its own, which can be limited only once it is loaded.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
