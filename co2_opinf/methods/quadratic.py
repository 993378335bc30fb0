"""Many quadratic models, or many starts of one, stepped as a single array.

Operators are laid out as opinf's ``operator_matrix`` for ``"cAH"``: (r, 1 + r + r (r + 1) / 2).
"""

from collections.abc import Iterator
from functools import cache

import numpy as np

from co2_opinf.arrays import Floats, Ints

_STEPS_BETWEEN_CHECKS = 16


def right_hand_side(operators: Floats, states: Floats) -> Floats:
    """c + A q + H (q ⊗ q) for (r, m) states, with one operator matrix or (r, d, m) of them."""
    first, second = _pairs(len(states))
    padded = np.empty((1 + len(states), states.shape[1]))
    padded[0], padded[1:] = 1, states
    terms = padded.take(first, axis=0)
    terms *= padded.take(second, axis=0)
    return (
        operators.dot(terms) if operators.ndim == 2 else np.einsum("rdm,dm->rm", operators, terms)
    )


def integrate(
    operators: Floats, states: Floats, steps: int, dt: float, substeps: int, bound: float
) -> Iterator[tuple[Ints, Floats]]:
    """Classical Runge-Kutta, with `substeps` in each step of length `dt`.

    Parameters
    ----------
    operators : (r, d) or (r, d, m) ndarray
    states : (m, r) ndarray

    Yields
    ------
    members : (a,) ndarray
        The states that are still followed. One that has left [-bound, bound] is dropped.
    states : (s, a, r) ndarray
        Their next few steps; NaN from the step at which one leaves.
    """
    members, states, h = np.arange(len(states)), states.T.copy(), dt / substeps
    for done in range(0, steps, _STEPS_BETWEEN_CHECKS):
        stretch = np.empty((min(_STEPS_BETWEEN_CHECKS, steps - done), *states.shape))
        with np.errstate(over="ignore", invalid="ignore"):
            for step in range(len(stretch)):
                for _ in range(substeps):
                    k1 = right_hand_side(operators, states)
                    k2 = right_hand_side(operators, states + h / 2 * k1)
                    k3 = right_hand_side(operators, states + h / 2 * k2)
                    k4 = right_hand_side(operators, states + h * k3)
                    states = states + h / 6 * (k1 + 2 * (k2 + k3) + k4)
                stretch[step] = states
        inside = np.logical_and.accumulate((np.abs(stretch) <= bound).all(axis=1))
        stretch = stretch.swapaxes(1, 2)
        stretch[~inside] = np.nan
        yield members, stretch
        if not inside[-1].all():
            members, states = members[inside[-1]], states.compress(inside[-1], axis=1)
            operators = operators if operators.ndim == 2 else operators.compress(inside[-1], axis=2)
            if members.size == 0:
                return


@cache
def _pairs(modes: int) -> tuple[Ints, Ints]:
    """Which two entries of (1, q) make each term."""
    first, second = np.tril_indices(modes)
    singles = np.arange(modes + 1)
    return np.concatenate([singles, first + 1]), np.concatenate([0 * singles, second + 1])
