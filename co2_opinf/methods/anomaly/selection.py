"""The order in which the settings of the state's member are tried; ties go to the simpler."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from co2_opinf.field.steps import rows_with_past
from co2_opinf.methods.anomaly.inference import PENALTY, Structure
from co2_opinf.methods.anomaly.validation import Validation

PENALTIES = (PENALTY, 1.0, 1e-3)
LAGS = (1, 4)

# Gains in squared error that a more complex setting has to bring. A forced model will be taken
# beyond what it was validated on, so it has to gain more.
_WORTHWHILE, _WORTH_A_QUADRATIC, _FORCED = 0.01, 0.03, 10
# The fewer the trials, the more a useless term can gain by luck.
_LUCKY_TRIALS = 8
_STEPS_PER_LAG = 12


def choose_structure(
    validation: Validation,
    is_forced: bool,
    lags: int | None,
    penalty: float | None,
    quadratic: bool | None,
) -> tuple[Structure, float]:
    """Choose the settings that are None, one after another. Also gives the choice's score."""
    steps, strictness = validation.sample.steps, _FORCED if is_forced else 1
    score = cache(validation.score)
    penalties = PENALTIES if penalty is None else [penalty]
    lag_counts = (
        [lags]
        if lags
        else [
            count
            for count in LAGS
            if count == 1
            or len(rows_with_past(steps, count)) >= max(len(steps) / 2, _STEPS_PER_LAG * count)
        ]
    )
    best = Structure(lag_counts[0], penalties[0], bool(quadratic))
    best = _simplest([replace(best, penalty=value) for value in penalties], score, _WORTHWHILE)
    best = _simplest([replace(best, lags=n) for n in lag_counts], score, _WORTHWHILE * strictness)
    if quadratic is None:
        rival = Structure(lag_counts[0], penalties[len(penalties) // 2], True)
        needed = _WORTH_A_QUADRATIC * strictness + _LUCKY_TRIALS / validation.independent[0]
        if score(rival) < min(score(best), validation.score_without_state()) - needed:
            options = [replace(rival, penalty=value) for value in penalties]
            best = _simplest(options, score, _WORTHWHILE)
    return best, score(best)


def _simplest(
    options: Sequence[Structure], score: Callable[[Structure], float], gain: float
) -> Structure:
    """The first of `options` that the next does not beat by `gain`."""
    best = options[0]
    for option in options[1:]:
        if score(option) > score(best) - gain:
            break
        best = option
    return best
