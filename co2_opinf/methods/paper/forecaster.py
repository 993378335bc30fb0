"""The fitted `paper` method."""

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import rows_at
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.forecaster import Forecaster, History
from co2_opinf.methods.quadratic import integrate


@dataclass(frozen=True)
class Paper(Forecaster):
    """dq/dt = c + A q + H (q ⊗ q), where ``q = scale * modes @ (snapshot - mean)``.

    Attributes
    ----------
    filler : Baseline
        Stands in for missing values.
    lowest, highest : float
        Range of the training data, which `scale` takes to 2.
    dt : float
        A step in the model's unit of time: years, or cycles, or else steps.
    bound : float
        A latent variable of larger size has diverged.
    factor : float
        What the latent variables were multiplied by while `penalty` was applied.
    """

    mean: Annotated[Floats, "cell"]
    modes: Annotated[Floats, "mode", "cell"]
    energy: Annotated[Floats, "mode"]
    operators: Annotated[Floats, "mode", "operator_column"]
    filler: Baseline
    lowest: float
    highest: float
    dt: float
    substeps: int
    bound: float
    scheme: str
    penalty: float
    factor: float

    @property
    def scale(self) -> float:
        return 2 / (self.highest - self.lowest)

    @property
    def pod(self) -> tuple[Floats, Floats]:
        return self.modes, self.energy

    @cached_property
    def maps(self) -> Floats:
        return np.concatenate([self.mean[None], self.modes / self.scale])

    def encode(self, steps: Ints, snapshots: Floats, weights: Floats) -> Floats:
        latent = snapshots @ self.modes.T
        if np.isnan(latent).any():
            latent = self.filler.filled(steps, snapshots) @ self.modes.T
        return self.scale * (latent.astype(float) - self.modes @ self.mean)

    def projection(self, steps: Ints, latent: Floats) -> Floats:
        return np.concatenate([np.ones((*latent.shape[:-1], 1)), latent], axis=-1)

    def coefficients(self, history: History, origins: Ints, leads: Ints) -> Floats:
        starts = history.latent[rows_at(history.steps, origins)]
        return self.projection(leads, self.paths(starts, leads))

    def paths(self, starts: Floats, leads: Ints) -> Floats:
        """(m, leads, r) latent states that follow the (m, r) `starts`; NaN once they diverge."""
        paths = np.full((len(starts), len(leads), starts.shape[1]), np.nan)
        # An observed state may lie far from the training data without having diverged.
        bound = max(self.bound, 2 * np.abs(starts).max())
        done = 0
        for members, stretch in integrate(
            self.operators, starts, int(leads[-1]), self.dt, self.substeps, bound
        ):
            first, last = np.searchsorted(leads, [done + 1, done + len(stretch) + 1])
            paths[members, first:last] = stretch[leads[first:last] - done - 1].swapaxes(0, 1)
            done += len(stretch)
        return paths

    def rom(self, frame: Frame) -> Any:
        # Forecasting alone should not pay the seconds that importing opinf takes.
        from co2_opinf.methods.paper.rom import assemble_rom

        return assemble_rom(self, frame)
