"""Progress bars that show on a terminal or in a notebook, and nowhere else."""

from typing import Any

from tqdm.auto import tqdm


def progress_bar(label: str, total: float, show: bool | None, **options: Any) -> tqdm:
    """A bar for `total` units of work.

    Parameters
    ----------
    show : bool or None
        None shows the bar only to a person, and only once the work has lasted a second.
    """
    if show is None:
        return tqdm(desc=label, total=total, disable=None, delay=1, leave=False, **options)
    return tqdm(desc=label, total=total, disable=not show, leave=False, **options)
