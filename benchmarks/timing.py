"""Times and memory of whole processes."""

import subprocess
import sys
import time
from contextlib import suppress

import psutil


def best_time(action, repeats):
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        action()
        times.append(time.perf_counter() - started)
    return min(times)


def measure(arguments, repeats, folder=None):
    """The best wall time of a Python process, and the peak GiB of it with its children.

    Watching memory takes a little CPU from the job, so only the first run is watched.
    """
    peaks = []

    def run():
        line = [sys.executable, *map(str, arguments)]
        process, peak = psutil.Popen(line, stdout=subprocess.DEVNULL, cwd=folder), 0
        while not peaks and process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.05)
        if process.wait():
            raise subprocess.CalledProcessError(process.returncode, line)
        peaks.append(peak)

    return best_time(run, repeats), peaks[0] / 2**30


def python(code):
    return ["-c", f"import co2_opinf; {code}"]


def experiment(source, methods=None):
    return python(f"co2_opinf.run_experiment({str(source)!r}, methods={methods})")


def command(*words):
    return ["-m", "co2_opinf", *words]
