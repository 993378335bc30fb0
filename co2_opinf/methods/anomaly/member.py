"""One discrete-time model of the latent states, as plain arrays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import on_clock
from co2_opinf.methods.design import Design
from co2_opinf.methods.history import Drivers

_STEPS_AT_ONCE = 256
_PHASES = 12


@dataclass(frozen=True)
class Member:
    """With z the last `lags` states q, newest first, and ω the frequency of the `cycle`::

        q(t + 1) = A z + cos(ωt) A₁ q + sin(ωt) A₂ q + H (q ⊗ q) + B (1, x, u)(t + 1)

    where x is the position in the record and u the forcing. A state is the field's modes, and
    then those of any predictors.

    Attributes
    ----------
    linear : (c, lags c) ndarray
        A.
    seasonal : (c, 2 c) ndarray
        [A₁, A₂], or no columns.
    quadratic : (c, s (s + 1) / 2) ndarray
        H, on the first s modes; s may be 0.
    inputs : (c, 2 + m) ndarray
        B.
    box : (2, s) ndarray
        The quadratic term sees q only within these limits. If the member is `confined`, q itself
        is kept within them.
    follows_shift : bool
        Whether q is taken from a lasting shift of the anomalies, rather than from zero.
    fades : bool
        Whether its forecast, which may drift, stops at the last validated lead and then fades.
    """

    name: str
    linear: Floats
    seasonal: Floats
    quadratic: Floats
    inputs: Floats
    box: Floats
    cycle: float
    confined: bool = False
    follows_shift: bool = False
    fades: bool = False

    @property
    def size(self) -> int:
        return len(self.linear)

    @property
    def lags(self) -> int:
        return self.linear.shape[1] // self.size

    def paths(
        self, lagged: Floats, origins: Ints, leads: Ints, design: Design, drivers: Drivers
    ) -> Floats:
        """(m, leads, c) states after the (m, lags, c) last ones, which come newest first."""
        paths = np.empty((len(origins), len(leads), self.size))
        for done, stretch in self._stretches(lagged, origins, int(leads[-1]), design, drivers):
            first, last = np.searchsorted(leads, [done + 1, done + stretch.shape[1] + 1])
            paths[:, first:last] = stretch[:, leads[first:last] - done - 1]
        return paths

    def _stretches(
        self, lagged: Floats, origins: Ints, steps: int, design: Design, drivers: Drivers
    ) -> Iterator[tuple[int, Floats]]:
        count, lags, squared = len(origins), self.lags, self.box.shape[1]
        oldest_first = self.linear.reshape(self.size, lags, -1)[:, ::-1].reshape(self.size, -1).T
        first, second = np.tril_indices(squared)
        recent = lagged[:, lags - 1 :: -1].copy()
        # Below this a state is gone, and arithmetic on denormal numbers is slow.
        negligible = 1e-60 * np.abs(recent).max(initial=0)
        for done in range(0, steps, _STEPS_AT_ONCE):
            now = origins[:, None] + np.arange(done, min(done + _STEPS_AT_ONCE, steps))
            driven = inputs_at(now + 1, design, drivers) @ self.inputs.T
            states, waves = np.concatenate([recent, driven], axis=1), waves_at(now, self.cycle)
            for step in range(now.shape[1]):
                state, following = states[:, step + lags - 1], states[:, step + lags]
                if squared:
                    inside = state[:, :squared].clip(*self.box)
                    state[:, :squared] = inside if self.confined else state[:, :squared]
                    following += (inside[:, first] * inside[:, second]) @ self.quadratic.T
                following += states[:, step : step + lags].reshape(count, -1) @ oldest_first
                if self.seasonal.size:
                    modulated = waves[:, step, :, None] * state[:, None]
                    following += modulated.reshape(count, -1) @ self.seasonal.T
            if self.confined:
                states[..., :squared] = states[..., :squared].clip(*self.box)
            yield done, states[:, lags:]
            recent = np.where(np.abs(states[:, -lags:]) < negligible, 0, states[:, -lags:])

    def growth(self) -> float:
        """The largest factor by which the linear terms multiply a state, per step of a cycle."""
        if not self.seasonal.size:
            return float(np.abs(np.linalg.eigvals(companion(self.linear))).max())
        phases = min(_PHASES, round(self.cycle))
        repeats, product, logarithm = round(self.cycle / phases), np.eye(self.linear.shape[1]), 0.0
        for waves in waves_at(np.arange(phases), phases):
            step = companion(self.linear)
            step[: self.size, : self.size] += waves @ self.seasonal.reshape(self.size, 2, -1)
            # Powers are taken at a radius of about one, where they neither overflow nor vanish.
            radius = np.abs(np.linalg.eigvals(step)).max() + 1e-9 if repeats > _PHASES else 1
            product = np.linalg.matrix_power(step / radius, repeats) @ product
            logarithm += np.log(radius) / phases
        largest = np.abs(np.linalg.eigvals(product)).max()
        return float(np.exp(logarithm) * largest ** (1 / (phases * repeats)))

    def as_opinf(self) -> Any:
        """An opinf model of z. Its inputs are cos, sin, x and u, as far as it uses them."""
        import opinf

        kinds, state = opinf.operators, self.linear.shape[1]
        waves, others = self.seasonal.shape[1] // self.size, self._used_inputs
        names = waves + len(others)

        def padded(entries: Floats, columns: int) -> Floats:
            return np.pad(entries, ((0, state - self.size), (0, columns - entries.shape[1])))

        operators = [kinds.LinearOperator(companion(self.linear))]
        if self.inputs[:, 0].any():
            operators.insert(0, kinds.ConstantOperator(padded(self.inputs[:, :1], 1)[:, 0]))
        if self.quadratic.size:
            columns = state * (state + 1) // 2
            operators.append(kinds.QuadraticOperator(padded(self.quadratic, columns)))
        if others.size:
            entries = np.pad(self.inputs[:, others], ((0, 0), (waves, 0)))
            operators.append(kinds.InputOperator(padded(entries, names)))
        if waves:
            entries = np.hstack([padded(each, state) for each in np.hsplit(self.seasonal, waves)])
            entries = np.pad(entries, ((0, 0), (0, len(others) * state)))
            operators.append(kinds.StateInputOperator(entries))
        return opinf.models.DiscreteModel(operators)

    @property
    def _used_inputs(self) -> Ints:
        return 1 + np.flatnonzero(self.inputs[:, 1:].any(axis=0))


def inputs_at(steps: Ints, design: Design, drivers: Drivers) -> Floats:
    """(..., 2 + m) values of 1, x and u. As for the waves that grow, x stops after the record."""
    position = np.minimum(design.position(steps), design.straight_from)[..., None]
    return np.concatenate([np.ones_like(position), position, drivers.forcing_at(steps)], axis=-1)


def waves_at(steps: Ints, cycle: float) -> Floats:
    """(..., 2) values of cos(ωt) and sin(ωt)."""
    angles = 2 * np.pi * on_clock(steps) / cycle
    return np.stack([np.cos(angles), np.sin(angles)], axis=-1)


def companion(operator: Floats) -> Floats:
    """The square matrix that steps the stacked last states, for an (r, lags r) operator."""
    modes, size = operator.shape
    return np.concatenate([operator, np.eye(size - modes, size)])
