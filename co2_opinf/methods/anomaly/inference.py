"""Operator Inference of the members from latent states.

Each is a ridge regression on pairs of consecutive steps; no pair spans a gap or two runs. Every
term is scaled to unit variance first, so a penalty λ is worth λ steps of data in any units.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np
import opinf
from opinf.operators import LinearOperator, QuadraticOperator, StateInputOperator

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.field.steps import rows_with_past
from co2_opinf.methods.anomaly.member import Member, inputs_at, waves_at
from co2_opinf.methods.design import Design
from co2_opinf.methods.history import Drivers, History

PENALTY = 30.0
# Relative to `PENALTY`: on a mode's own terms, and on the seasonal ones and earlier states.
_OWN, SEASONAL = 0.1, 5.0
INCREMENT_LAGS = 12
# Increments forget themselves; a lasting drift is for the inputs to carry.
_INCREMENT_RADIUS = 0.9
# Dickey and Fuller's critical values, of the t statistic and of steps times the leak.
_CLEAR_LEAK, _FAST_LEAK = 3.5, 25
# An autocorrelation that lies below this by two standard errors.
_NEARLY_WHITE = 0.3
_STEPS_PER_LAG = 6
_SQUARED_MODES = 6
# The quadratic term may see states this share of the training range beyond it.
_BOX_MARGIN = 0.05


@dataclass(frozen=True)
class Structure:
    """The settings of the member ``"state"``."""

    lags: int = 1
    penalty: float = PENALTY
    quadratic: bool = False


@dataclass(frozen=True)
class Training:
    """Latent `states` to learn from: `modes` of the field's own, then those of any predictors.

    Attributes
    ----------
    drift_terms : int
        How many of the inputs 1 and x the increments have, if there is no forcing.
    """

    states: History
    modes: int
    design: Design
    drivers: Drivers
    drift_terms: int = 0

    @property
    def is_forced(self) -> bool:
        return self.drivers.forcing is not None

    @property
    def radius(self) -> float:
        """The limit of the eigenvalues. Anomalies must die out; a forced response may last."""
        return 1.0 if self.is_forced else float(np.exp(-1 / self.design.span))

    @property
    def long_lags(self) -> int:
        """How many earlier steps the record is long and whole enough to regress on."""
        steps = self.states.steps
        lags = min(INCREMENT_LAGS, len(steps) // _STEPS_PER_LAG)
        while lags and len(rows_with_past(steps, lags + 1)) < len(steps) / 3:
            lags //= 2
        return lags

    def inputs(self, rows: Ints, own_terms: int) -> Floats:
        """(k, 2 + m) inputs. Unforced, only `own_terms` of 1 and x are not zero; forced, x is."""
        inputs = inputs_at(self.states.steps[rows], self.design, self.drivers)
        inputs[:, 1 if self.is_forced else own_terms : 2] = 0
        return inputs


def infer_state(training: Training, structure: Structure) -> Member:
    """The next state from the last few, pulled towards each mode's own decay."""
    states, lags = training.states.values, structure.lags
    rows, size = rows_with_past(training.states.steps, lags), states.shape[1]
    last, cycle = states[rows[:, 1]].T, max(training.design.cycles, default=1.0)
    own = np.where(np.eye(size), _OWN, 1)
    blocks = [LinearOperator.datablock(states[rows[:, 1:]].reshape(len(rows), lags * size).T)]
    penalties = [own, *(own * SEASONAL * lag for lag in range(2, lags + 1))]
    if is_seasonal := cycle > 2.5:
        waves = waves_at(training.states.steps[rows[:, 1]], cycle)
        blocks.append(StateInputOperator.datablock(last, waves.T))
        penalties += [own * SEASONAL] * 2
    squared = min(training.modes, _SQUARED_MODES) * structure.quadratic
    if squared:
        blocks.append(QuadraticOperator.datablock(last[:squared]))
        penalties.append(np.ones((size, len(blocks[-1]))))

    problem = _Problem(
        np.vstack(blocks).T, states[rows[:, 0]], training.inputs(rows[:, 0], squared > 0)
    )
    guess = np.eye(size, problem.terms.shape[1]) * problem.own_decay()[:, None]
    entries = problem.solve(structure.penalty * np.hstack(penalties), guess)
    linear, seasonal, quadratic = np.hsplit(entries, np.cumsum([lags, 2 * is_seasonal]) * size)
    leading = states[:, :squared]
    margin = _BOX_MARGIN * np.ptp(leading, axis=0)
    member = Member(
        name="state",
        linear=linear,
        seasonal=seasonal,
        quadratic=quadratic,
        inputs=np.empty((size, 0)),
        box=np.stack([leading.min(axis=0) - margin, leading.max(axis=0) + margin]),
        cycle=cycle,
        confined=bool(squared) and not training.is_forced,
        follows_shift=not squared,
    )
    # Confined modes cannot run away, and chaos needs them unstable.
    free = np.arange(size) >= squared * member.confined
    member = _stabilised(member, training.radius, free)
    entries = np.hstack([member.linear, member.seasonal, member.quadratic])
    return replace(member, inputs=problem.inputs_for(entries))


def infer_increments(training: Training) -> Member:
    """Modes that add up: each one's next increment from its own last ones, and the predictors."""
    states, modes, lags = training.states.values, training.modes, training.long_lags
    rows, size = rows_with_past(training.states.steps, lags + 1), states.shape[1]
    adds_up = np.arange(size) < modes
    changes = states[rows[:, :-1]] - adds_up * states[rows[:, 1:]]
    terms = changes[:, 1:].reshape(len(rows), lags * size)
    problem = _Problem(terms, changes[:, 0], training.inputs(rows[:, 0], training.drift_terms))
    coupled = np.eye(size, dtype=bool) | np.outer(adds_up, ~adds_up)
    penalties = np.kron(1 + np.arange(lags), np.where(coupled, PENALTY, np.inf)).astype(float)
    entries = _damped_by_mode(problem.solve(penalties), _INCREMENT_RADIUS)

    by_lag = np.pad(entries.reshape(size, lags, size), ((0, 0), (1, 1), (0, 0)))
    linear = by_lag[:, 1:] - adds_up * by_lag[:, :-1]
    linear[:, 0] += np.diag(adds_up)
    inputs, none = problem.inputs_for(entries), np.empty((size, 0))
    if not training.is_forced and len(rows):
        # A mode that is shown to be nearly white noise adds nothing up. The drift that its
        # increments seem to have is only the noise in its first and last values.
        lagged = np.mean(states[rows[:, 0]] * states[rows[:, 1]], axis=0)
        is_white = lagged < (_NEARLY_WHITE - 2 / np.sqrt(len(rows))) * np.mean(states**2, axis=0)
        inputs[adds_up & is_white] = 0
    return Member(
        name="increments",
        linear=linear.reshape(size, -1),
        seasonal=none,
        quadratic=none,
        inputs=inputs,
        box=np.empty((2, 0)),
        cycle=1.0,
        fades=not training.is_forced,
    )


def adding_up(training: Training) -> Flags:
    """(r,) the modes that show no leak, given the inputs, by Dickey and Fuller's test."""
    rows = rows_with_past(training.states.steps, training.long_lags + 1)
    inputs, found = training.inputs(rows[:, 0], training.drift_terms), []
    for series in training.states.values.T:
        changes = series[rows[:, :-1]] - series[rows[:, 1:]]
        problem = _Problem(
            series[rows[:, 1:2]], changes[:, :1], np.hstack([inputs, changes[:, 1:]])
        )
        leak, error = problem.slope()
        found.append(-leak < min(_CLEAR_LEAK * error, _FAST_LEAK / max(len(rows), 1)))
    return np.array(found)


def infer_autoregressions(training: Training) -> tuple[Floats, Floats]:
    """(r, lags) coefficients of each mode on its own past, and its surprises; NaN at the start."""
    states, lags = training.states.values, training.long_lags + 1
    rows, size = rows_with_past(training.states.steps, lags), states.shape[1]
    terms = states[rows[:, 1:]].reshape(len(rows), lags * size)
    problem = _Problem(terms, states[rows[:, 0]], training.inputs(rows[:, 0], 0))
    # The prior is on the scale of the surprises, which are tiny in a smooth series.
    decay = problem.own_decay()
    own = PENALTY * np.maximum(1 - decay**2, 1e-9)
    penalties = np.kron(np.arange(lags) + 1e-6, np.where(np.eye(size), own, np.inf))
    entries = _damped_by_mode(problem.solve(penalties), training.radius)
    surprises = np.full(states.shape, np.nan)
    surprises[rows[:, 0]] = problem.misfits(entries)
    return np.einsum("rlr->rl", entries.reshape(size, lags, size)).copy(), surprises


class _Problem:
    """(k, c) `targets` ≈ (k, d) `terms` @ entriesᵀ + (k, i) `inputs` @ Bᵀ, where B is free."""

    def __init__(self, terms: Floats, targets: Floats, inputs: Floats) -> None:
        self.terms, self.targets = terms, targets
        sizes = np.linalg.norm(inputs, axis=0) + 1e-300
        self._onto_inputs = np.linalg.pinv(inputs / sizes, 1e-9) / sizes[:, None]
        self._onto_inputs[~inputs.any(axis=0)] = 0
        self._terms, self._targets = (
            x - inputs @ (self._onto_inputs @ x) for x in (terms, targets)
        )
        # A term that the inputs explain entirely is left with rounding noise, which must not count.
        squares = (self._terms**2 + 1e-16 * terms**2).sum(axis=0) / max(len(terms), 1)
        self._sizes = np.where(squares > 0, np.sqrt(squares), 1)

    def own_decay(self) -> Floats:
        """(c,) factor of each target on the term of the same number alone."""
        count = self.targets.shape[1]
        products = np.einsum("kc,kc->c", self._terms[:, :count], self._targets)
        return np.clip(products / max(len(self.terms), 1) / self._sizes[:count] ** 2, -1, 1)

    def slope(self) -> tuple[float, float]:
        """The factor of the first target on the first term, and its standard error."""
        term, target = self._terms[:, 0], self._targets[:, 0]
        energy = term @ term + 1e-300
        factor = term @ target / energy
        return factor, np.sqrt(((target - factor * term) ** 2).sum() / max(len(term), 1) / energy)

    def solve(self, penalties: Floats, guess: Floats | None = None) -> Floats:
        """(c, d) entries near `guess`. Those with an infinite penalty are zero."""
        entries = np.zeros(penalties.shape) if guess is None else guess * self._sizes
        used = np.isfinite(penalties) & (len(self.terms) > 0)
        groups = [slice(None)] if used.all() else [slice(i, i + 1) for i in range(len(used))]
        for rows in groups:
            if (columns := used[rows][0]).any():
                solver = opinf.lstsq.TikhonovDecoupledSolver(
                    np.sqrt(penalties[rows][:, columns] + 1e-10 * len(self.terms)),
                    method="normal",
                    initial_guess=entries[rows][:, columns],
                )
                with warnings.catch_warnings():
                    # The penalty settles a system with more unknowns than steps.
                    warnings.simplefilter("ignore", opinf.errors.OpInfWarning)
                    scaled = self._terms[:, columns] / self._sizes[columns]
                    entries[rows, columns] = solver.fit(
                        scaled, self._targets[:, rows].T.copy()
                    ).solve()
        return entries / self._sizes

    def inputs_for(self, entries: Floats) -> Floats:
        return (self._onto_inputs @ (self.targets - self.terms @ entries.T)).T

    def misfits(self, entries: Floats) -> Floats:
        return self._targets - self._terms @ entries.T


def _stabilised(member: Member, radius: float, free: Flags) -> Member:
    """`member`, with its `free` modes damped where need be so that none grows beyond `radius`."""
    if not free.any():
        return member

    def among_free(operator: Floats) -> Floats:
        return operator[np.ix_(free, np.tile(free, operator.shape[1] // member.size))]

    alone = replace(member, linear=among_free(member.linear), seasonal=among_free(member.seasonal))
    damping = np.where(free, radius / max(alone.growth(), radius), 1)[:, None]
    by_lag = damping ** (1 + np.arange(member.linear.shape[1]) // member.size)
    return replace(member, linear=member.linear * by_lag, seasonal=member.seasonal * damping)


def _damped_by_mode(entries: Floats, radius: float) -> Floats:
    """(c, lags c) entries, with each mode's autoregression on itself damped to within `radius`."""
    size = len(entries)
    for mode, own in enumerate(entries):
        factors = own[mode::size]
        if np.abs(factors).sum() > radius:
            largest = np.abs(np.roots([1, *-factors])).max()
            factors *= (radius / max(largest, radius)) ** (1 + np.arange(len(factors)))
    return entries
