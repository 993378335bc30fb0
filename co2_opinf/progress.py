"""Progress bars that show on a terminal or in a notebook, and notes on the way."""

import sys
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: float, show: bool | None, **options: Any) -> tqdm:
    """A bar for `total` units of work.

    Parameters
    ----------
    show : bool or None
        None shows the bar only to a person, and only once the work has lasted a second.
    """
    options |= {"desc": label, "total": total, "leave": False, "delay": int(show is None)}
    if show is False or sys.stderr is None or getattr(sys.stderr, "closed", False):
        return tqdm(disable=True, **options)
    if not _in_notebook():
        return tqdm(disable=False if show else None, **options)
    if find_spec("ipywidgets") is None:
        return tqdm(disable=False, **options)
    from tqdm import auto

    return auto.tqdm(disable=False, **options)


def announce(text: str) -> None:
    """Print a note on stderr, if there is one that can be written to."""
    with suppress(OSError, ValueError):
        if sys.stderr is not None:
            print(text, file=sys.stderr)


def _in_notebook() -> bool:
    return "IPython" in sys.modules and hasattr(sys.modules["IPython"].get_ipython(), "kernel")
