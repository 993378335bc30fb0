"""Eight small discrete-time models of the latent anomalies, whose forecasts get blended.

No single one is right at every lead: a fit to one-step pairs that is best for next week forgets
too fast for next year. Every linear one is stable, and the quadratic one is confined to a box.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.field.steps import rows_at, span_of
from co2_opinf.methods.forecaster import History
from co2_opinf.methods.quadratic import right_hand_side

MEMBERS = ("zero", "own_decay", "coupled", "hold", "quadratic", "own_lags", "coupled_lags", "level")
# The members from here on need more than the last state.
FIRST_WITH_MEMORY = MEMBERS.index("own_lags")

_LEVEL_SHARE_OF_SPAN = 0.04
_LEVEL_WINDOW = 4
# A running level is in part a lasting shift once its square passes this many training variances.
_SHIFT_THRESHOLD = 4.0
_QUADRATIC_REACH = 1000
_SHORTEST_LEVEL_TIME = 1.5
# A fit to so few steps leaves anomalies of about half the variance that new data will have.
_OVERFITTED_STEPS = 30


@dataclass(frozen=True)
class Situation:
    """What is known at each of m origins.

    Attributes
    ----------
    lagged : (m, lags, r) ndarray
        The last states, newest first; zero where there is none.
    level : (m, r) ndarray
        Their running mean.
    shift : (m, r) ndarray
        The part of the level that is too large to be an anomaly: the trend has moved.
    has_memory : (m,) ndarray
        Whether the history suffices for the members that need one.
    """

    lagged: Floats
    level: Floats
    shift: Floats
    has_memory: Flags

    def narrowed(self, modes: int, lags: int) -> "Situation":
        lagged = self.lagged[:, :lags, :modes]
        return Situation(lagged, self.level[:, :modes], self.shift[:, :modes], self.has_memory)


@dataclass(frozen=True)
class Level:
    """An exponentially weighted running mean of the latent states.

    Attributes
    ----------
    span : int
        Steps from the first to the last of training.
    usual_weight : float
        The total weight that it has in training, where some steps may be missing.
    variance : (r,) ndarray
        Its mean square in training, raised to what new data would show.
    """

    span: int
    usual_weight: float
    variance: Annotated[Floats, "mode"]

    @classmethod
    def of(cls, training: History, origins: Ints) -> "Level":
        span = span_of(training.steps)
        sums, weights = _running_sums(training, origins, span)
        usual = float(np.median(weights))
        variance = np.mean((sums / np.maximum(weights, usual)) ** 2, axis=0)
        return cls(span, usual, variance * (1 + _OVERFITTED_STEPS / len(training.steps)))

    @property
    def window(self) -> int:
        return _window(self.span)

    def situation(self, history: History, origins: Ints, lags: int) -> Situation:
        rows = rows_at(history.steps, origins[:, None] - np.arange(lags))
        sums, weights = _running_sums(history, origins, self.span)
        # A short history is weak evidence of a shift.
        evidence = sums / np.maximum(weights, self.usual_weight)
        squares = np.maximum(evidence**2, np.finfo(float).tiny)
        return Situation(
            lagged=np.where(rows[..., None] >= 0, history.latent[rows], 0),
            level=sums / weights,
            shift=evidence * np.maximum(squares - _SHIFT_THRESHOLD * self.variance, 0) / squares,
            has_memory=(rows >= 0).all(axis=1) & (weights[:, 0] >= self.usual_weight / 2),
        )


@dataclass(frozen=True)
class Dynamics:
    """The operators of the members.

    Attributes
    ----------
    own_decay, own_lags : (r,) and (r, lags) ndarrays
        Each mode's autoregression on its last value, and on its last few.
    coupled : (r, r) ndarray
        opinf's linear operator on the last state.
    coupled_lags : (c, lags c) ndarray
        The same for the first c modes on their last few states, newest first.
    quadratic : (s, d) ndarray
        opinf's ``"cAH"`` operators of the first s modes; s may be 0.
    box : (2, s) ndarray
        The limits that the quadratic model's states are clipped to.
    slow_decay : float
        The factor per step of whatever is held.
    """

    own_decay: Annotated[Floats, "mode"]
    own_lags: Annotated[Floats, "mode", "lag"]
    coupled: Annotated[Floats, "mode", "mode_in"]
    coupled_lags: Annotated[Floats, "leading_mode", "lagged_mode"]
    quadratic: Annotated[Floats, "quadratic_mode", "quadratic_column"]
    box: Annotated[Floats, "limit", "quadratic_mode"]
    slow_decay: float

    def paths(self, situation: Situation, leads: Ints) -> Iterator[Floats]:
        """(m, leads, r) forecast of each of `MEMBERS` in turn."""
        held = self.slow_decay ** leads[:, None]
        shift = situation.shift[:, None]
        lasting, lagged = shift * held, situation.lagged - shift
        last = lagged[:, :1]
        decaying = lasting + last * self.own_decay ** leads[:, None]
        yield lasting
        yield decaying
        yield lasting + _linear_paths(self.coupled, last[:, 0], leads)
        yield situation.lagged[:, :1] * held
        yield self._quadratic_paths(situation.lagged[:, 0], leads, decaying.copy())
        by_mode = _linear_paths(self.own_lags[:, None], lagged.transpose(2, 0, 1), leads)
        remembering = by_mode[..., 0].transpose(1, 2, 0)
        yield lasting + remembering
        leading = lagged[..., : len(self.coupled_lags)].reshape(len(lagged), -1)
        remembering[..., : len(self.coupled_lags)] = _linear_paths(
            self.coupled_lags, leading, leads
        )
        yield lasting + remembering
        yield situation.level[:, None] * held

    def _quadratic_paths(self, starts: Floats, leads: Ints, paths: Floats) -> Floats:
        modes = len(self.quadratic)
        if modes:
            lowest, highest = self.box[..., None]
            states = starts[:, :modes].T.clip(lowest, highest)
            for index, gap in enumerate(np.diff(leads[leads <= _QUADRATIC_REACH], prepend=0)):
                for _ in range(gap):
                    states = np.minimum(
                        np.maximum(right_hand_side(self.quadratic, states), lowest), highest
                    )
                paths[:, index, :modes] = states.T
        return paths


def companion(operator: Floats) -> Floats:
    """The square matrix that steps the stacked last states, for a (..., r, lags r) operator."""
    modes, size = operator.shape[-2:]
    shifting = np.broadcast_to(
        np.eye(size - modes, size), (*operator.shape[:-2], size - modes, size)
    )
    return np.concatenate([operator, shifting], axis=-2)


def stabilised(operator: Floats, radius: float) -> Floats:
    """(..., r, lags r) operators, damped where need be so that no eigenvalue exceeds `radius`."""
    modes, size = operator.shape[-2:]
    largest = np.abs(np.linalg.eigvals(companion(operator))).max(axis=-1)
    damping = radius / np.maximum(largest, radius)
    return operator * damping[..., None, None] ** (1 + np.arange(size) // modes)


def _linear_paths(operator: Floats, states: Floats, leads: Ints) -> Floats:
    """(..., m, leads, r) forecasts from (..., m, lags r) states by (..., r, lags r) operators."""
    step, modes = companion(operator).swapaxes(-1, -2), operator.shape[-2]
    gaps = np.diff(leads, prepend=0).tolist()
    jumps = {gap: np.linalg.matrix_power(step, gap) for gap in set(gaps)}
    paths = np.zeros((*states.shape[:-1], len(leads), modes))
    # Below this a state is gone, and arithmetic on denormal numbers is slow.
    negligible = 1e-30 * np.abs(states).max()
    for index, gap in enumerate(gaps):
        states = states @ jumps[gap]
        paths[..., index, :] = states[..., :modes]
        if index % 64 == 63 and np.abs(states).max() <= negligible:
            break
    return paths


def _time_scale(span: int) -> float:
    return max(_LEVEL_SHARE_OF_SPAN * span, _SHORTEST_LEVEL_TIME)


def _window(span: int) -> int:
    return int(np.ceil(_LEVEL_WINDOW * _time_scale(span)))


def _running_sums(history: History, origins: Ints, span: int) -> tuple[Floats, Floats]:
    """(m, r) weighted sums of the states up to each origin, and (m, 1) sums of the weights."""
    sums, totals = np.empty((len(origins), history.latent.shape[1])), np.empty((len(origins), 1))
    edges = np.searchsorted(history.steps, [origins - _window(span), origins], side="right")
    for index, (first, last) in enumerate(edges.T):
        weights = (1 - 1 / _time_scale(span)) ** (origins[index] - history.steps[first:last])
        sums[index], totals[index] = weights @ history.latent[first:last], weights.sum()
    return sums, totals
