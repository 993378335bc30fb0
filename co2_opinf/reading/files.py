"""Access to a user's files: what a failure means, and whether a file is still the same."""

import errno
import platform
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from co2_opinf.errors import DataError, Error
from co2_opinf.parallel import NETCDF_LOCK

_NOT_THE_FILES_FAULT = (errno.EACCES, errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.ENOLCK)


@contextmanager
def reading(label: str, lock: AbstractContextManager[Any] = NETCDF_LOCK) -> Iterator[None]:
    """Hold the netCDF lock, and blame a failure inside on the file called `label`."""
    with lock:
        try:
            yield
        except (Error, MemoryError):
            raise
        except Exception as error:
            reason = getattr(error, "strerror", None) or error
            advice = (
                "Check its permissions, and the system's limits."
                if getattr(error, "errno", None) in _NOT_THE_FILES_FAULT
                else "It is damaged, cut short, or not netCDF, Zarr or GRIB: fetch it again, or "
                "move it away."
            )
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
        with reading(str(self.path), nullcontext()):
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
