"""Scanning the headers of many granules at once.

h5py works under one lock, so threads are no help. The helpers are plain subprocesses, because
multiprocessing would run the user's script again in each of them.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from co2_opinf.errors import DataError
from co2_opinf.sources.granules import Granule, scan_granule

# Starting a helper takes as long as scanning this many files.
_FILES_PER_HELPER = 400
_MOST_HELPERS = 4


def scan_granules(
    paths: list[Path], meanwhile: Callable[[], object] | None = None
) -> list[Granule]:
    """The headers of those `paths` that are granules. `meanwhile` is work to do while waiting."""
    helpers = min(len(paths) // _FILES_PER_HELPER, os.cpu_count() or 1, _MOST_HELPERS)
    if helpers < 2:
        return _scan(paths)
    with ThreadPoolExecutor(helpers) as pool:
        shares = pool.map(_scan_in_helper, [paths[first::helpers] for first in range(helpers)])
        if meanwhile:
            meanwhile()
        return [granule for share in shares for granule in share]


def _scan(paths: list[Path]) -> list[Granule]:
    found = []
    for path in paths:
        with suppress(DataError):
            found.append(scan_granule(path))
    return found


def _scan_in_helper(paths: list[Path]) -> list[Granule]:
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(sys.path),
        "OPENBLAS_NUM_THREADS": "1",
    }
    command = [sys.executable, "-P", "-m", __name__]
    try:
        done = subprocess.run(
            command, input=pickle.dumps(paths), env=environment, capture_output=True, check=True
        )
    except (OSError, subprocess.CalledProcessError):
        # An embedded Python has no interpreter to start.
        return _scan(paths)
    return pickle.loads(done.stdout)


if __name__ == "__main__":
    pickle.dump(_scan(pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
