"""The order in which the settings of `anomaly` are tried, with ties going to the simpler."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.methods.anomaly.folds import Fold
from co2_opinf.methods.anomaly.inference import Structure, runs_of
from co2_opinf.methods.anomaly.trend import Evidence, plain_shares
from co2_opinf.methods.anomaly.validation import Trial, Validation
from co2_opinf.methods.design import MAX_HARMONICS, Design

HARMONICS = (0, 2, 4, MAX_HARMONICS)
MODES = (8, 16, 24)
LAGS = (2, 4, 8)
PENALTIES = (3.0, 0.3, 0.03, 1e-3)
QUADRATIC_MODES = (3, 6)
QUADRATIC_PENALTIES = (0.1, 1e-4)

# Gains in squared error that a more complex setting has to bring.
_WORTHWHILE, _WORTH_A_QUADRATIC = 0.002, 0.03
_LUCKY_TRIALS = 8
# A trend candidate with 20% more squared error than another has 1/e of its weight.
_SHARPNESS = 5.0
_STEPS_PER_LAG, _STEPS_PER_MODE = 12, 4

T = TypeVar("T")


@dataclass(frozen=True)
class BaselineChoice:
    """Either the user's `degree`, or weights of the trend candidates."""

    harmonics: int
    degree: int | None
    candidate_weights: Floats

    def trend_shares(self, evidence: Evidence) -> Floats:
        if self.degree is None:
            return evidence.trend_shares(self.candidate_weights)
        return plain_shares(self.degree)

    def anomalies(self, fold: Fold) -> Floats:
        return fold.anomalies(self.trend_shares(fold.evidence), self.harmonics)


def select(
    folds: list[Fold],
    leads: Ints,
    design: Design,
    priors: Floats,
    cells: int,
    modes: int | None = None,
    degree: int | None = None,
    harmonics: int | None = None,
    lags: int | None = None,
    penalty: float | None = None,
    quadratic: bool | None = None,
) -> tuple[BaselineChoice, Structure, Validation]:
    """Choose the settings that are None. `priors` weigh the trend candidates."""
    steps = folds[0].sample.steps
    mode_counts, lag_counts = _mode_options(steps, cells, modes), _lag_options(steps, lags)

    def with_dynamics(choice: BaselineChoice) -> tuple[BaselineChoice, Structure, Validation]:
        trials = [Trial(f, choice.anomalies(f), mode_counts[-1], lag_counts[-1]) for f in folds]
        validation = Validation(trials, leads, (steps[-1] - steps[folds[0].cut - 1]) / leads)
        structure = _choose_structure(validation, mode_counts, lag_counts, penalty, quadratic)
        return choice, structure, validation

    chosen = with_dynamics(_choose_baseline(folds, leads, design, priors, degree, harmonics))
    if not chosen[1].quadratic_modes:
        return chosen
    # Nonlinear dynamics can be so exact that a trace of a false trend or cycle spoils them.
    plain = with_dynamics(BaselineChoice(harmonics or 0, degree or 0, priors))
    return _simplest([plain, chosen], lambda option: option[2].score(option[1]))


def _choose_baseline(
    folds: list[Fold],
    leads: Ints,
    design: Design,
    priors: Floats,
    degree: int | None,
    harmonics: int | None,
) -> BaselineChoice:
    """Judge baselines with their last anomaly decaying, which is cheap and close to the model."""

    def score(choice: BaselineChoice) -> float:
        squares = np.zeros(len(leads))
        for fold in folds:
            anomalies, weights = choice.anomalies(fold), fold.sample.weights
            pairs = runs_of(fold.sample.steps[: fold.cut], 1)
            after, before = anomalies[pairs[:: 1 + len(pairs) // 256].T]
            energy = (before**2).sum(axis=0) @ weights
            decay = np.clip((before * after).sum(axis=0) @ weights / (energy or 1), -1, 1)
            for index, (origins, targets) in enumerate(fold.pairs):
                errors = anomalies[targets] - decay ** leads[index] * anomalies[origins]
                # A longer fit is more like the final one, and so counts for more.
                squares[index] += fold.cut * np.einsum("ij,ij->j", errors, errors) @ weights
        return float(np.log(squares + rounding).mean())

    rounding = 1e-20 * np.mean(folds[0].sample.series ** 2) + 1e-300
    most = int(design.waves[:, 1].max(initial=0))
    weights = priors
    choice = BaselineChoice(most if harmonics is None else min(harmonics, most), degree, weights)
    if degree is None:
        scores = np.array(
            [score(replace(choice, candidate_weights=w)) for w in np.eye(len(weights))]
        )
        weights = weights * np.exp(-_SHARPNESS * (scores - scores.min()))
        # A trace of a candidate that lost badly would still spoil a clean trend.
        weights[weights < 0.01 * weights.max()] = 0
        choice = replace(choice, candidate_weights=weights / weights.sum())
    if harmonics is None:
        testable = folds[0].design.cycles == design.cycles
        counts = sorted({min(count, most) for count in (HARMONICS if testable else HARMONICS[1:2])})
        choice = _simplest([replace(choice, harmonics=count) for count in counts], score)
    return choice


def _mode_options(steps: Ints, cells: int, modes: int | None) -> list[int]:
    most = max(1, min(len(steps) // _STEPS_PER_MODE, cells))
    return [modes] if modes else sorted({min(count, most) for count in MODES})


def _lag_options(steps: Ints, lags: int | None) -> list[int]:
    """Lags that most steps have, and that the record is long enough to fit."""
    if lags:
        return [lags]
    return [
        count
        for count in LAGS
        if len(runs_of(steps, count)) >= max(len(steps) / 2, _STEPS_PER_LAG * count)
    ] or [1]


def _choose_structure(
    validation: Validation,
    modes: list[int],
    lags: list[int],
    penalty: float | None,
    quadratic: bool | None,
) -> Structure:
    """One setting after another, from a middle guess."""
    score = cache(validation.score)
    penalties = PENALTIES if penalty is None else [penalty]
    best = Structure(modes[len(modes) // 2], lags[len(lags) // 2], penalties[len(penalties) // 3])
    best = _simplest([replace(best, penalty=value) for value in penalties], score)
    best = _simplest([replace(best, lags=count) for count in lags], score)
    best = _simplest([replace(best, modes=count) for count in modes], score)
    if quadratic is False:
        return best
    with_quadratic = [
        replace(best, modes=max(best.modes, count), quadratic_modes=count, quadratic_penalty=value)
        for count in sorted({min(count, modes[-1]) for count in QUADRATIC_MODES})
        for value in QUADRATIC_PENALTIES
    ]
    rival = _simplest(with_quadratic, score)
    # The fewer the trials, the more a useless member can gain by luck.
    needed = _WORTH_A_QUADRATIC + _LUCKY_TRIALS / validation.independent[0]
    return rival if quadratic or score(rival) < score(best) - needed else best


def _simplest(options: Sequence[T], score: Callable[[T], float]) -> T:
    """The first of `options` that is about as good as the best."""
    if len(options) == 1:
        return options[0]
    scores = np.array([score(option) for option in options])
    return options[int(np.argmax(scores <= scores.min() + _WORTHWHILE))]
