"""The paper's set-up and its published figures, which are quoted and never computed here."""

from bisect import bisect_left
from collections.abc import Callable
from datetime import date, timedelta

from co2_opinf.oco2.granules import FULL_GRID, PAPER_END, PAPER_START, VARIABLE
from co2_opinf.reading.record import Record

CITATION = "Rocha et al. (2022)"
PAPER_DAYS, PAPER_TRAINING_DAYS = 2495, 2000
MODES, ENERGY, FIRST_MODE_ENERGY, NRMSE = 5, 0.989, 0.875, 0.04
MAP_TEST_DAY = 338

_LEAST_SHARE_OF_DAYS = 0.99


def is_paper_setup(record: Record, train_count: int) -> bool:
    """Whether these are the real daily granules of the paper's days, split as it splits them."""
    return (
        record.grid.name == VARIABLE
        and len(record.sources) >= len(record)
        and not record.grid.is_synthetic
        and record.grid.shape == FULL_GRID
        and train_count == _paper_train_count(len(record), record.label)
    )


def default_train_count(rows: int, label: Callable[[int], str]) -> int:
    """How many of `rows` steps to train on; `label` gives a row's date as text.

    The paper's days are split at its date, even if a few are absent; others, at its share.
    """
    return _paper_train_count(rows, label) or int(PAPER_TRAINING_DAYS / PAPER_DAYS * rows + 0.5)


def _paper_train_count(rows: int, label: Callable[[int], str]) -> int | None:
    """How many rows the paper trains on; None unless they are its days."""
    if not _LEAST_SHARE_OF_DAYS * PAPER_DAYS <= rows <= PAPER_DAYS:
        return None
    days = [label(row)[:10] for row in range(rows)]
    if not PAPER_START <= days[0] <= days[-1] <= PAPER_END or len(set(days)) < rows:
        return None
    return bisect_left(days, str(date.fromisoformat(PAPER_START) + timedelta(PAPER_TRAINING_DAYS)))
