"""The paper's set-up and its published figures, which are quoted and never computed here."""

from co2_opinf.oco2.granules import FULL_GRID, PAPER_END, PAPER_START
from co2_opinf.reading.record import Record

CITATION = "Rocha et al. (2022)"
PAPER_DAYS, PAPER_TRAINING_DAYS = 2495, 2000
MODES, ENERGY, FIRST_MODE_ENERGY, NRMSE = 5, 0.989, 0.875, 0.04
MAP_TEST_DAY = 338


def is_paper_setup(record: Record, train_count: int) -> bool:
    """Whether these are the real daily granules of the paper's days, split as it splits them."""
    return (
        record.cadence == "day"
        and not record.grid.is_synthetic
        and record.grid.shape == FULL_GRID
        and (len(record), train_count) == (PAPER_DAYS, PAPER_TRAINING_DAYS)
        and (record.label(0)[:10], record.label(-1)[:10]) == (PAPER_START, PAPER_END)
    )
