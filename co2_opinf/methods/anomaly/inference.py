"""Operator Inference of the anomaly dynamics from latent states."""

import warnings
from dataclasses import dataclass

import numpy as np
import opinf

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import rows_at, span_of
from co2_opinf.methods.anomaly.dynamics import Dynamics, stabilised
from co2_opinf.methods.forecaster import History

# The quadratic model may go this share of the training range beyond it.
_BOX_MARGIN = 0.05
# Coupling more modes across several lags would only fit noise.
_COUPLED_WITH_LAGS = 8


@dataclass(frozen=True)
class Structure:
    """The settings of the dynamics.

    Attributes
    ----------
    penalty, quadratic_penalty : float
        Pull towards each mode's own autoregression, in units of the data's own weight.
    quadratic_modes : int
        How many leading modes the quadratic member has; 0 for none.
    """

    modes: int
    lags: int
    penalty: float
    quadratic_modes: int = 0
    quadratic_penalty: float = 0.0


def infer_dynamics(training: History, structure: Structure) -> Dynamics:
    """Fit every member to runs of consecutive steps; none spans a gap."""
    latent = training.latent[:, : structure.modes]
    slow_decay = float(np.exp(-1 / span_of(training.steps)))
    # In units of each mode's size, one penalty suits them all, in any units of the field.
    sizes = np.sqrt(np.mean(latent**2, axis=0))
    sizes[sizes == 0] = 1
    pairs, windows = ((latent / sizes)[runs_of(training.steps, n)] for n in (1, structure.lags))
    own_decay, own_lags = (_autoregressions(runs, slow_decay) for runs in (pairs, windows))

    def coupled(runs: Floats, own: Floats) -> Floats:
        guess, own_sizes = np.hstack([np.diag(column) for column in own.T]), sizes[: len(own)]
        operator = _infer("A", runs[..., : len(own)], guess, structure.penalty)
        return stabilised(
            operator * own_sizes[:, None] / np.tile(own_sizes, own.shape[1]), slow_decay
        )

    count = min(structure.quadratic_modes, len(sizes))
    quadratic: Floats = np.empty((0, 0))
    leading = latent[:, :count]
    if count:
        term_sizes = np.concatenate(
            [[1], sizes[:count], opinf.operators.QuadraticOperator.ckron(sizes[:count])]
        )
        guess = np.zeros((count, len(term_sizes)))
        guess[:, 1 : 1 + count] = np.diag(own_decay[:count, 0])
        quadratic = _infer("cAH", pairs[..., :count], guess, structure.quadratic_penalty)
        quadratic *= sizes[:count, None] / term_sizes
    margin = _BOX_MARGIN * np.ptp(leading, axis=0)
    return Dynamics(
        own_decay=own_decay[:, 0],
        own_lags=own_lags,
        coupled=coupled(pairs, own_decay),
        coupled_lags=coupled(windows, own_lags[:_COUPLED_WITH_LAGS]),
        quadratic=quadratic,
        box=np.stack([leading.min(axis=0) - margin, leading.max(axis=0) + margin]),
        slow_decay=slow_decay,
    )


def runs_of(steps: Ints, lags: int) -> Ints:
    """(m, 1 + lags) rows of each step that has its `lags` predecessors, followed by theirs."""
    rows = rows_at(steps, steps[:, None] - np.arange(1 + lags))
    return rows[(rows >= 0).all(axis=1)]


def _autoregressions(runs: Floats, radius: float) -> Floats:
    """(r, lags) least-squares coefficients of each mode on its own past."""
    by_mode = runs.transpose(2, 0, 1)
    sums = by_mode.transpose(0, 2, 1) @ by_mode
    ridge = 1e-9 * (1 + len(runs)) * np.eye(runs.shape[1] - 1)
    coefficients = np.linalg.solve(sums[:, 1:, 1:] + ridge, sums[:, 1:, :1])
    return stabilised(coefficients.transpose(0, 2, 1), radius)[:, 0]


def _infer(operators: str, runs: Floats, guess: Floats, penalty: float) -> Floats:
    """The (r, d) operators from the earlier states of each run to its newest, near `guess`."""
    if len(runs) == 0:
        return guess
    count, modes = len(runs), runs.shape[2]
    # opinf steps the stacked states, of which all but the newest are copied along.
    states, following = runs[:, 1:].reshape(count, -1).T, runs[:, :-1].reshape(count, -1).T
    copying = np.eye(len(states) - modes, guess.shape[1])
    solver = opinf.lstsq.L2Solver(
        np.sqrt(penalty * count), initial_guess=np.vstack([guess, copying])
    )
    with warnings.catch_warnings():
        # The penalty settles a system with more unknowns than steps.
        warnings.simplefilter("ignore", opinf.errors.OpInfWarning)
        # The solver overwrites what it is given to predict.
        model = opinf.models.DiscreteModel(operators, solver=solver).fit(states, following.copy())
    return model.operator_matrix[:modes]
