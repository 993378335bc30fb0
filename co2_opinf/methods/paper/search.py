"""The search over derivative scheme, latent scale and penalty, on the training trajectory."""

import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np
import opinf

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DivergenceError
from co2_opinf.field.steps import stretches
from co2_opinf.methods.quadratic import integrate
from co2_opinf.opinf_parts.solver import RescalingL2Solver

SCHEMES = ("ord2", "fwd1")
# With few steps to a cycle, second order gets its frequency wrong, and the run drifts out of phase.
COARSE_STEP_SCHEMES, _COARSE_STEP = (*SCHEMES, "ord6"), 0.01
LATENT_SCALES = 10.0 ** np.array([0, -0.5, -1, -1.5, -2, -3])
# Penalty over latent scale, which is what acts on A. The error is sharp in it, so steps are fine.
RELATIVE_PENALTIES = np.logspace(-4, 2.5, 27)

# Operators of so many entries are stepped at once.
_BATCH_ENTRIES = 2**22


@dataclass(frozen=True)
class Candidate:
    scheme: str
    latent_scale: float
    penalty: float
    operators: Floats


def infer_candidates(
    steps: Ints,
    latent: Floats,
    dt: float,
    scheme: str | None,
    latent_scale: float | None,
    penalty: float | None,
) -> list[Candidate]:
    """Operators for (k, r) `latent` under every combination of the settings that are None."""
    candidates = []
    for name, scale in product(
        (COARSE_STEP_SCHEMES if dt > _COARSE_STEP else SCHEMES) if scheme is None else [scheme],
        LATENT_SCALES if latent_scale is None else [latent_scale],
    ):
        solver = RescalingL2Solver(1.0, scale / np.abs(latent).max())
        estimates = _derivatives(steps, latent, dt, name)
        if not estimates:
            continue
        with warnings.catch_warnings():
            # The penalty settles a system with more unknowns than snapshots.
            warnings.simplefilter("ignore", opinf.errors.OpInfWarning)
            states, ddts = map(np.hstack, zip(*estimates, strict=True))
            opinf.models.ContinuousModel("cAH", solver=solver).fit(states, ddts)
        for value in scale * RELATIVE_PENALTIES if penalty is None else [penalty]:
            solver.regularizer = value
            candidates.append(Candidate(name, float(scale), float(value), solver.solve()))
    if not candidates:
        raise DivergenceError("Too few steps follow one another to estimate a time derivative.")
    return candidates


def ranked(
    candidates: list[Candidate], steps: Ints, latent: Floats, dt: float, horizon: int, bound: float
) -> list[Candidate]:
    """Those that stay within `bound` for `horizon` steps, the closest to `latent` first."""
    offsets = steps - steps[0]
    # The winner is integrated again, more finely.
    substeps = int(np.clip(500 // offsets[-1], 1, 4))
    errors = np.zeros(len(candidates))
    batch = max(1, _BATCH_ENTRIES // candidates[0].operators.size)
    for first in range(0, len(candidates), batch):
        operators = np.stack(
            [each.operators for each in candidates[first : first + batch]], axis=-1
        )
        starts, done = np.tile(latent[0], (operators.shape[-1], 1)), 0
        for members, stretch in integrate(operators, starts, horizon, dt, substeps, bound):
            rows = slice(*np.searchsorted(offsets, [done + 1, done + len(stretch) + 1]))
            misfit = stretch[offsets[rows] - done - 1] - latent[rows, None]
            errors[first + members] += (misfit**2).sum(axis=(0, 2)) + 0 * stretch[-1, :, 0]
            done += len(stretch)
    return [candidates[i] for i in np.argsort(errors, kind="stable") if np.isfinite(errors[i])]


def fastest_rate(operators: Floats, latent: Floats) -> float:
    """The largest size of an eigenvalue of the model's Jacobian at the (k, r) states."""
    modes = len(operators)
    quadratic = opinf.operators.QuadraticOperator(operators[:, 1 + modes :])
    jacobians = [operators[:, 1 : 1 + modes] + quadratic.jacobian(state) for state in latent]
    return float(np.abs(np.linalg.eigvals(jacobians)).max())


def _derivatives(
    steps: Ints, latent: Floats, dt: float, scheme: str
) -> list[tuple[Floats, Floats]]:
    """States and their derivatives in each stretch without a gap that is long enough."""
    estimator = opinf.ddt.UniformFiniteDifferencer(dt * np.arange(2), scheme)
    order = int(scheme[-1])
    return [estimator.estimate(latent[run].T) for run in stretches(steps) if len(run) > order]
