"""The forecast of the latent anomalies: a blend of members and of the modes' own memory.

No single model is right at every lead: a fit to one-step pairs that is best for next week forgets
too fast for next year. With s the lasting shift, the forecast of each mode at lead h is::

    s decay^h  +  Σ weight(h) (candidate(h) - s decay^h)

The candidates are the members, the running level, and the forecasts of a `Memory`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import latest_rows, rows_at
from co2_opinf.methods.anomaly.member import Member
from co2_opinf.methods.design import Design
from co2_opinf.methods.history import Drivers, History
from co2_opinf.methods.memory import Memory, interpolation_weights

# The kinds of start, which have weights and a spread each. The last is there with predictors only.
LAST_STEP_ONLY, WITH_HISTORY, WITHOUT_PREDICTORS = 0, 1, 2


@dataclass(frozen=True)
class Level:
    """The mean of the latent states in a `window` of steps, each weighed by ``retention ** age``.

    Attributes
    ----------
    usual_weight : float
        The sum of the weights in training, where some steps may be missing.
    threshold : (r,) ndarray
        A level whose square passes this is too large to be an anomaly. The excess is a shift.
    needed : int
        A start has a history if it has so many last steps, and half the usual weight.
    """

    retention: float
    window: int
    usual_weight: float
    threshold: Floats
    needed: int = 1

    def sums(self, history: History, origins: Ints) -> tuple[Floats, Floats]:
        """(m, r) weighted sums of the states up to each origin, and (m, 1) sums of the weights."""
        sums, totals = (
            np.empty((len(origins), history.values.shape[1])),
            np.empty((len(origins), 1)),
        )
        for index, origin in enumerate(origins):
            recent = history.between(origin - self.window + 1, origin)
            weights = self.retention ** (origin - recent.steps)
            sums[index], totals[index] = weights @ recent.values, weights.sum()
        return sums, totals


def beyond(levels: Floats, threshold: Floats) -> Floats:
    """The part of `levels` that is a lasting shift: none until their square passes `threshold`."""
    squares = np.maximum(levels**2, np.finfo(levels.dtype).tiny)
    return levels * np.maximum(squares - threshold, 0) / squares


@dataclass(frozen=True)
class Past:
    """What is known at each of m `origins`.

    Attributes
    ----------
    lagged : (m, lags, r + p) ndarray
        The last states of the field and its predictors, newest first.
    level, shift : (m, r) ndarrays
    means : (m, f, r) ndarray
        Of the `Memory`, without the shift.
    kinds : (m, 3) ndarray
        How far the start is of each kind; they sum to one.
    """

    origins: Ints
    lagged: Floats
    level: Floats
    shift: Floats
    means: Floats
    kinds: Floats

    def without_history(self) -> "Past":
        """As if only the origin itself were known."""
        last, modes = self.lagged[:, :1], self.level.shape[1]
        return replace(
            self,
            lagged=np.broadcast_to(last, self.lagged.shape),
            level=last[:, 0, :modes],
            shift=0 * self.shift,
            means=np.broadcast_to(last[..., :modes], self.means.shape),
        )


@dataclass(frozen=True)
class Dynamics:
    """The candidates.

    Attributes
    ----------
    decay : float
        The factor per step of whatever is held.
    fading_from : int
        The last validated lead.
    predictor_decay : (p,) ndarray
        The factor per step of a predictor's last known state.
    """

    members: tuple[Member, ...]
    level: Level
    memory: Memory
    design: Design
    decay: float
    fading_from: int
    predictor_decay: Floats

    @property
    def lags(self) -> int:
        return max([self.level.needed, *(member.lags for member in self.members)])

    @property
    def recalled(self) -> Ints:
        return np.union1d(np.arange(max(self.lags + 1, self.level.window)), self.memory.offsets)

    def past(self, history: History, origins: Ints, drivers: Drivers, lags: int = 0) -> Past:
        """What `history` holds up to each origin; for members of more `lags` than these, too."""
        steps, level = history.steps, self.level
        rows = latest_rows(steps, origins[:, None] - np.arange(max(self.lags, lags)))
        sums, weights = level.sums(history, origins)
        recent = rows_at(steps, origins[:, None] - np.arange(level.needed))
        has_history = (recent >= 0).all(axis=1) & (weights[:, 0] >= level.usual_weight / 2)

        lagged, lacking = history.values[rows], np.zeros(len(origins))
        if self.predictor_decay.size:
            predictors, kept = History(steps, drivers.predictors_at(steps)).held(
                self.predictor_decay
            )
            lagged = np.concatenate([lagged, predictors[rows]], axis=-1)
            # Each predictor counts alike, by how much of its leading mode is unknown.
            leading = np.cumsum([0, *(each.values.shape[1] for each in drivers.predictors[:-1])])
            known = kept[rows[:, :1], leading] ** 2
            if drivers.measured is not None:
                known *= History(steps, drivers.measured.at(steps)).held(1)[0][rows[:, 0]]
            lacking = 1 - np.mean(known, axis=1)
        # A short history is weak evidence of a shift.
        shift = beyond(sums / np.maximum(weights, level.usual_weight), level.threshold)
        return Past(
            origins=origins,
            lagged=lagged,
            level=sums / weights,
            shift=shift,
            means=self.memory.without_shift(
                self.memory.means(history, origins), sums / weights, shift
            ),
            kinds=np.column_stack(
                [~has_history, has_history * (1 - lacking), has_history * lacking]
            ),
        )

    def lasting(self, past: Past, leads: Ints) -> Floats:
        """(m, leads, r) what is left of the shift."""
        return past.shift[:, None] * self.decay ** leads[:, None]

    def fading(self, leads: Ints) -> Floats:
        return self.decay ** np.maximum(leads - self.fading_from, 0)[:, None]

    def candidates(self, past: Past, drivers: Drivers) -> list[Callable[[Ints], Floats]]:
        """For each candidate, what gives its (m, leads, r) forecast less `lasting`."""

        def of_level(leads: Ints) -> Floats:
            return (past.level - past.shift)[:, None] * self.decay ** leads[:, None]

        def of_memory(index: int, leads: Ints) -> Floats:
            return (
                self.memory.forecasts(leads, self.fading_from)[:, index]
                * self.fading(leads)
                @ past.means
            )

        return [
            *(partial(self.run, member, past, drivers) for member in self.members),
            of_level,
            *(partial(of_memory, index) for index in range(self.memory.size)),
        ]

    def run(self, member: Member, past: Past, drivers: Drivers, leads: Ints) -> Floats:
        """The (m, leads, r) forecast of `member`, less `lasting`."""
        modes, lagged = past.shift.shape[1], past.lagged[:, : member.lags, : member.size].copy()
        if member.follows_shift:
            lagged[..., :modes] -= past.shift[:, None]
        stepped = np.minimum(leads, self.fading_from) if member.fades else leads
        paths = member.paths(lagged, past.origins, stepped, self.design, drivers)[..., :modes]
        if not member.follows_shift:
            paths -= self.lasting(past, leads)
        return paths * self.fading(leads) if member.fades else paths


@dataclass(frozen=True)
class Blend:
    """Tables over the kinds of start and the validated `leads`.

    Attributes
    ----------
    weights : (kinds, leads, candidates, r) ndarray
    leftover : (kinds, leads, forecasts) ndarray
        Factors of the `Memory` forecasts of what the modes miss.
    """

    leads: Ints
    weights: Floats
    leftover: Floats

    def latent(self, dynamics: Dynamics, past: Past, drivers: Drivers, leads: Ints) -> Floats:
        """(m, leads, r) forecast of the modes."""
        latent = dynamics.lasting(past, leads)
        for index, candidate in enumerate(dynamics.candidates(past, drivers)):
            weights = looked_up(self.weights[:, :, index], self.leads, past.kinds, leads)
            if used := int(np.flatnonzero(weights.any(axis=(0, 2))).max(initial=-1) + 1):
                latent[:, :used] += weights[:, :used] * candidate(leads[:used])
        return latent


def looked_up(table: Floats, validated: Ints, kinds: Floats, leads: Ints) -> Floats:
    """(m, leads, c) from a (kinds, validated, c) table: linear in log(lead), then constant."""
    places = np.interp(np.log(leads), np.log(validated), np.arange(len(validated)))
    # Where predictors are of no use, a start without them is a start with a history.
    mixed = np.tensordot(kinds, table[np.minimum(np.arange(kinds.shape[1]), len(table) - 1)], 1)
    return interpolation_weights(places, len(validated)) @ mixed
