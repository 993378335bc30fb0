"""Threads, clusters, and the overlap of imports with work. It imports no library until asked."""

import gc
import sys
import threading
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any

# The netCDF library crashes when two threads enter it.
NETCDF_LOCK = threading.RLock()


def load(name: str) -> ModuleType:
    """Import a module. The garbage collector would walk each library's new objects many times."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return import_module(name)
    finally:
        if was_enabled:
            gc.enable()


def active_client() -> Any:
    """The `dask.distributed` client in use, or None."""
    if "distributed" not in sys.modules:
        return None
    try:
        return sys.modules["distributed"].get_client()
    except ValueError:
        return None


def single_threaded_blas() -> Any:
    """A context in which BLAS does not compete with our own threads."""
    return _thread_pools().limit(limits=1, user_api="blas")


@cache
def _thread_pools() -> Any:
    # SciPy brings a BLAS of its own, which can be limited only once it is loaded.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
