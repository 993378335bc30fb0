"""Access to a user's files: what a failure means, and whether a file is still the same."""

import errno
import platform
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from co2_opinf.errors import DataError, Error
from co2_opinf.parallel import NETCDF_LOCK

_NOT_THE_FILES_FAULT = (errno.EACCES, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOLCK)
# How the libraries report bytes that are not what they should be.
_DAMAGE = (OSError, EOFError, RuntimeError, zlib.error)


@contextmanager
def reading(
    label: str,
    failures: type[Exception] | tuple[type[Exception], ...] = _DAMAGE,
    lock: AbstractContextManager[Any] = NETCDF_LOCK,
) -> Iterator[None]:
    """Hold the netCDF lock, and lay `failures` inside at the door of the file called `label`.

    Give more `failures` only around a call of a library, or a bug of ours would be among them.
    """
    with lock:
        try:
            yield
        except (Error, MemoryError, RecursionError):
            raise
        except failures as error:
            advice = "Check that xarray can open it."
            if getattr(error, "errno", None) in _NOT_THE_FILES_FAULT:
                advice = "Check its permissions, and the system's limits."
            elif isinstance(error, _DAMAGE):
                advice = "It is damaged or cut short: fetch it again, or move it away."
            reason = getattr(error, "strerror", None) or error
            raise DataError(f"{label} cannot be read ({reason}). {advice}") from None


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """A file as it was when it was opened."""

    path: Path
    status: tuple[int, ...]
    host: str

    @classmethod
    def of(cls, path: Path) -> "Fingerprint":
        return cls(path, _status(path), platform.node())

    def check(self) -> None:
        """Refuse the file if it has changed since."""
        # A cluster's other machines may have copies, of which only the size is the same.
        compared = slice(None if self.host == platform.node() else 1)
        if _status(self.path)[compared] != self.status[compared]:
            raise DataError(
                f"{self.path} has changed or gone since it was opened. Open the source again."
            )

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """The file's bytes, which any number of threads may read at once."""
        with reading(str(self.path), lock=nullcontext()):
            try:
                with self.path.open("rb", buffering=0) as stream:
                    yield stream
            finally:
                self.check()


def _status(path: Path) -> tuple[int, ...]:
    try:
        status = path.stat()
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns, status.st_ino
