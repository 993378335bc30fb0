"""Scanning the headers of many granules, in the background.

h5py works under one lock, so threads are no help. The helpers are plain subprocesses, because
multiprocessing would run the user's script again in each of them. This module imports no library,
so that the scan can run while those load.
"""

import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from co2_opinf.errors import DataError
from co2_opinf.reading.finding import Paths, find_files

if TYPE_CHECKING:
    from co2_opinf.oco2.granules import Granule

# Starting a helper takes as long as scanning this many files.
_FILES_PER_HELPER = 400
_MOST_HELPERS = 4


class Files:
    """The `paths` that a source means. If they are many, their scan begins at once."""

    def __init__(self, source: Paths) -> None:
        self.paths = find_files(source)
        count = min(len(self.paths) // _FILES_PER_HELPER, os.cpu_count() or 1, _MOST_HELPERS)
        shares = [self.paths[first::count] for first in range(count if count > 1 else 0)]
        pool = ThreadPoolExecutor(_MOST_HELPERS)
        self._answers = [pool.submit(_ask_helper, share) for share in shares]
        pool.shutdown(wait=False)

    @property
    def is_scanning(self) -> bool:
        return bool(self._answers)

    def granules(self) -> list["Granule"]:
        """The headers of those files that are granules."""
        try:
            shares = [pickle.loads(answer.result()) for answer in self._answers]
        except (OSError, subprocess.CalledProcessError, pickle.UnpicklingError):
            # An embedded Python has no interpreter to start.
            shares = []
        return [granule for share in shares or [_scan(self.paths)] for granule in share]


def scanning(source: Any) -> Any:
    """`Files` for a source that is paths; None and xarray objects as they are."""
    is_paths = not (source is None or isinstance(source, Files) or hasattr(source, "dims"))
    return Files(source) if is_paths else source


def _scan(paths: list[Path]) -> list["Granule"]:
    from co2_opinf.oco2.granules import scan_granule

    found = []
    for path in paths:
        with suppress(DataError):
            found.append(scan_granule(path))
    return found


def _ask_helper(paths: list[Path]) -> bytes:
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [sys.executable, "-P", "-m", __name__]
    return subprocess.run(
        command, input=pickle.dumps(paths), env=environment, capture_output=True, check=True
    ).stdout


if __name__ == "__main__":
    pickle.dump(_scan(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
