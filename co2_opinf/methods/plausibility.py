"""Refusing new data that is not in the units, or not of the kind, that a model was trained on."""

import numpy as np

from co2_opinf.arrays import Floats
from co2_opinf.errors import DataError
from co2_opinf.field.quantity import quantity_of
from co2_opinf.field.steps import evenly_spaced, rows_at, run_of
from co2_opinf.methods.baseline import Baseline
from co2_opinf.passes import Matrix

# A field that lies wholly this many training ranges away is in other units.
_RANGES_AWAY = 4
# Unless so many steps of its record lead there, none of them so far from those before it.
_STEPS_FOLLOWED = 32
# So is one that misses the normal by this share of the range, if converting it mostly mends that.
_SUSPECT_SHARE, _LEFT_BY_CONVERTING = 0.25, 0.2


def check_units(
    what: str, matrix: Matrix, step: int, extremes: tuple[float, float], normal: Baseline | None
) -> None:
    """Refuse the snapshot at `step`, if it fits neither the `extremes` nor `normal` of training."""
    steps, frame = np.array([step]), matrix.frame
    values = matrix.read(rows_at(matrix.steps, steps))[0] + frame.reference
    (lowest, highest), low, high = extremes, np.nanmin(values), np.nanmax(values)
    usual = frame.reference + (0 if normal is None else normal.at(steps)[0])

    def misfit(candidate: Floats) -> float:
        return float(np.sqrt(np.nanmean((candidate - usual) ** 2)))

    def is_mended_by(converted: Floats) -> bool:
        is_suspect = misfit(values) > _SUSPECT_SHARE * (highest - lowest)
        return is_suspect and misfit(converted) < _LEFT_BY_CONVERTING * misfit(values)

    is_temperature = quantity_of(frame.grid).scale in ("K", "degC")
    if low < min(lowest, 0) and is_mended_by(values + usual):
        advice = (
            "If they are anomalies, give the full field; if not, convert them to the model's units."
        )
    elif is_temperature and high > highest and is_mended_by((values - 32) / 1.8):
        advice = "They look like Fahrenheit: convert them to the model's units."
    elif _is_away(values, extremes) and not _has_drifted(matrix, step, extremes):
        advice = (
            "Convert it to the model's units or, if it has really moved so far, give its steps "
            "since training too."
        )
    else:
        return
    raise DataError(
        f"The {what} ends with values from {low:.4g} to {high:.4g}, but the model was "
        f"trained on {lowest:.4g} to {highest:.4g}. {advice}"
    )


def _is_away(values: Floats, extremes: tuple[float, float]) -> bool:
    (lowest, highest), low, high = extremes, np.fmin.reduce(values), np.fmax.reduce(values)
    return bool(max(low - highest, lowest - high) > _RANGES_AWAY * (highest - lowest))


def _has_drifted(matrix: Matrix, step: int, extremes: tuple[float, float]) -> bool:
    """Whether the record gets from within reach of the `extremes` to `step` without a leap."""
    rows = np.flatnonzero((run_of(matrix.steps) == run_of(np.array(step))) & (matrix.steps <= step))
    for row in rows[evenly_spaced(len(rows), _STEPS_FOLLOWED), None]:
        values = matrix.read(row)[0] + matrix.frame.reference
        if _is_away(values, extremes):
            return False
        extremes = (
            np.fmin.reduce(values, initial=extremes[0]),
            np.fmax.reduce(values, initial=extremes[1]),
        )
    return True
