"""The fitted `paper` method."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import rows_at
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.forecaster import Forecaster
from co2_opinf.methods.history import Drivers, History
from co2_opinf.methods.quadratic import integrate
from co2_opinf.opinf_parts.snapshots import range_scale

# As in opinf's own search, a latent variable has diverged at 5 times the largest in training.
STABILITY_MARGIN = 5.0

_FASTEST_GROWTH = 1.5
_LEEWAY = 0.75
# A forecast that runs away within this share of the training's length has no sound step at all.
_TRIAL_SHARE = 0.05


@dataclass(frozen=True)
class Paper(Forecaster):
    """dq/dt = c + A q + H (q ⊗ q), where ``q = scale * modes @ (snapshot - mean)``.

    Attributes
    ----------
    matrix : (r, d) ndarray
        [c, A, H], as opinf's ``operator_matrix``.
    filler : Baseline
        The `trend` reference. It stands in for missing values, and tells growth from a runaway.
    lowest, highest : float
        Range of the training data, which `scale` takes to 2.
    dt : float
        A step in the model's unit of time: years, or cycles, or else steps.
    bound : float
        A latent variable of larger size has diverged.
    factor : float
        What the latent variables were multiplied by while `penalty` was applied.
    """

    mean: Floats
    modes: Floats
    energy: Floats
    matrix: Floats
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
        return range_scale(self.lowest, self.highest)

    @property
    def pod(self) -> tuple[Floats, Floats]:
        return self.modes, self.energy

    @cached_property
    def maps(self) -> Floats:
        return np.concatenate([self.mean[None], self.modes / self.scale])

    def encode(self, steps: Ints, snapshots: Floats) -> Floats:
        latent = snapshots @ self.modes.T
        if np.isnan(latent).any():
            latent = self.filler.filled(steps, snapshots) @ self.modes.T
        return self.scale * (latent.astype(float) - self.modes @ self.mean)

    def projection(self, steps: Ints, latent: Floats) -> Floats:
        return np.concatenate([np.ones((*latent.shape[:-1], 1)), latent], axis=-1)

    def coefficients(
        self, history: History, origins: Ints, leads: Ints, drivers: Drivers
    ) -> Floats:
        starts = history.values[rows_at(history.steps, origins)]
        return self.projection(leads, self.paths(starts, origins, leads))

    def paths(self, starts: Floats, origins: Ints, leads: Ints) -> Floats:
        """(m, leads, r) latent states after the (m, r) `starts`; NaN once they have run away."""
        paths = np.full((len(starts), len(leads), starts.shape[1]), np.nan)
        design = self.filler.design
        trial = int(_TRIAL_SHARE * (design.last - design.first))
        sound, done = np.ones(len(starts), bool), 0
        for members, stretch in self.run(starts, max(int(leads[-1]), trial)):
            ahead = done + 1 + np.arange(len(stretch))
            inside = self.plausible(starts[members], origins[members], ahead, stretch)
            inside = np.logical_and.accumulate(inside & sound[members])
            stretch[~inside], sound[members] = np.nan, inside[-1]
            first, last = np.searchsorted(leads, [ahead[0], ahead[-1] + 1])
            paths[members, first:last] = stretch[leads[first:last] - ahead[0]].swapaxes(0, 1)
            paths[members[~inside[ahead <= trial].all(axis=0)]] = np.nan
            done += len(stretch)
            if not sound.any():
                break
        return paths

    def run(self, starts: Floats, steps: int) -> Iterator[tuple[Ints, Floats]]:
        """The stretches of `integrate` from the (m, r) `starts`."""
        # An observed state may lie far from the training data without having diverged.
        bound = max(self.bound, 2 * np.abs(starts).max())
        return integrate(self.matrix, starts, steps, self.dt, self.substeps, bound)

    def plausible(self, starts: Floats, origins: Ints, leads: Ints, states: Floats) -> Flags:
        """Which (leads, m, r) `states`, forecast from (m, r) `starts`, have not run away.

        The training data scatters about its trend, a straight line of latent states. A forecast
        may go along that line, at up to 1.5 times the trend's pace, and stray from it by::

            max(scatter, start's distance) + 0.75 max(largest, start's distance)

        where `largest` is the largest latent variable in training.
        """
        largest = self.bound / STABILITY_MARGIN
        extents = largest * np.sqrt(self.energy / self.energy.max())
        scatter = np.linalg.norm(np.maximum(extents - np.abs(self._slope), 0))
        position = self.filler.design.position
        now, later = position(origins), position(origins + leads[:, None])
        earliest, due = np.minimum(now, -1), np.maximum(now, 1)
        reached, at_start = self._nearest_on_trend(
            starts, earliest, 1 + _FASTEST_GROWTH * (due - 1)
        )
        allowed = np.maximum(scatter, at_start) + _LEEWAY * np.maximum(largest, at_start)
        latest = np.maximum(due, reached) + _FASTEST_GROWTH * (later - now)
        return self._nearest_on_trend(states, earliest, latest)[1] <= allowed

    @cached_property
    def _slope(self) -> Floats:
        """(r,) what the trend adds to the latent state in half the training's length."""
        return self.scale * (self.modes @ self.filler.final_slope).astype(float)

    def _nearest_on_trend(self, states: Floats, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The x in [low, high] whose ``x * slope`` is nearest to (..., r) states, and how far."""
        slope = self._slope
        nearest = np.clip(states @ slope / (slope @ slope or 1), low, high)
        return nearest, np.linalg.norm(states - nearest[..., None] * slope, axis=-1)

    def operators(self, frame: Frame) -> dict[str, Any]:
        return {"paper": self.rom(frame).model}

    def eigenvalues(self) -> dict[str, Any]:
        linear = self.matrix[:, 1 : 1 + len(self.modes)]
        return {"paper": np.exp(self.dt * np.linalg.eigvals(linear))}

    def rom(self, frame: Frame) -> Any:
        """A ROM whose states are the modelled cells, in the field's units."""
        # Forecasting alone should not pay the seconds that importing opinf takes.
        import opinf

        from co2_opinf.opinf_parts.basis import StreamingPODBasis
        from co2_opinf.opinf_parts.continuous_model import AccurateContinuousModel
        from co2_opinf.opinf_parts.scaler import MinMaxCenterScaler
        from co2_opinf.opinf_parts.solver import RescalingL2Solver

        modes, design = len(self.modes), self.filler.design
        model = AccurateContinuousModel("cAH", solver=RescalingL2Solver(self.penalty, self.factor))
        model.state_dimension = modes
        c, *matrices = np.split(self.matrix, [1, 1 + modes], axis=1)
        for operator, entries in zip(model.operators, (c[:, 0], *matrices), strict=True):
            operator.set_entries(entries.copy())
        training_times = self.dt * np.arange(design.last - design.first + 1)
        return opinf.ROM(
            model,
            transformer=MinMaxCenterScaler().set_statistics(
                self.lowest, self.highest, frame.reference + self.mean
            ),
            basis=StreamingPODBasis(modes).set_modes(self.modes.T, self.energy),
            ddt_estimator=opinf.ddt.UniformFiniteDifferencer(training_times, self.scheme),
        )
