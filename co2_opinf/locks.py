"""Lock files, which tell a live process's work from what a killed one left."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_ABANDONED_SECONDS = 24 * 3600


def is_abandoned(path: Path) -> bool:
    """Whether a file is too old to be a live process's, for where no lock can tell."""
    return time.time() - path.stat().st_mtime > _ABANDONED_SECONDS


@contextmanager
def locked(path: Path, seconds: float = 0) -> Iterator[bool]:
    """Hold the lock file `path`, then delete it. Gives False where no lock can be had.

    Raises
    ------
    TimeoutError
        If someone else holds it for longer than `seconds`.
    """
    import filelock

    # A lock that is only a file's presence would outlive a killed process.
    lock = filelock.FileLock(path, fallback_to_soft=False)
    try:
        lock.acquire(timeout=seconds)
    except filelock.Timeout:
        raise
    except (OSError, NotImplementedError):
        pass
    try:
        yield lock.is_locked
    finally:
        # Deleted first, or it might be the lock of whoever came next.
        with suppress(OSError):
            path.unlink()
        lock.release()
