"""What is done to snapshots before they are fitted, without the cost of importing opinf."""

from typing import Any

import numpy as np

from co2_opinf.arrays import Floats
from co2_opinf.errors import DataError


def range_scale(lowest: float, highest: float) -> float:
    """The factor that takes a range to that of [-1, 1]; 1 for constant data."""
    return 2 / (highest - lowest) if highest > lowest else 1.0


def checked_snapshots(states: Any) -> Floats:
    """`states` as an (n, k) float array. opinf would fit NaN and fill values without a word."""
    array = np.asarray(states)
    if array.ndim != 2 or array.size == 0 or array.dtype.kind not in "fiub":
        raise DataError(
            f"Snapshots must be a non-empty, real (n, k) array, not {array.dtype} {array.shape}."
        )
    if np.ma.is_masked(states) or not np.isfinite([array.min(), array.max()]).all():
        raise DataError("The snapshots hold missing or infinite values. Drop or fill them first.")
    return array if array.dtype in (np.float32, np.float64) else array.astype(float)
