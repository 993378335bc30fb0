"""The fitted `anomaly` method."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import latest_rows
from co2_opinf.methods.anomaly.dynamics import (
    WITH_HISTORY,
    Blend,
    Dynamics,
    beyond,
    looked_up,
)
from co2_opinf.methods.anomaly.member import companion
from co2_opinf.methods.anomaly.modes import Modes
from co2_opinf.methods.anomaly.spread import BURN_IN, Spread, phase_weights
from co2_opinf.methods.baseline import Baseline, zero_missing
from co2_opinf.methods.forecaster import Forecaster, Start
from co2_opinf.methods.history import Drivers, History
from co2_opinf.methods.memory import Memory
from co2_opinf.methods.noise import Noise, impulse_response

# So many of the last steps are mended, if a hole hides this share of some mode.
_MENDED_STEPS, _HIDDEN_SHARE = 4, 0.1


@dataclass(frozen=True)
class Anomaly(Forecaster):
    """The forecast of cell x at lead h after the origin t is::

        baseline(t + h, x) + modes(x) · q(t + h) + Σ factor(h) memory forecast of e(·, x)

    where q are the latent anomalies, which `dynamics` and `blend` forecast, and e is the leftover:
    what the modes miss.

    Attributes
    ----------
    memory : Memory
        Of the leftover.
    shift_window, shift_threshold : int and (n,) ndarray
        Which mean of the memory is a cell's level, and the square past which it is a lasting shift.
    fills_holes : bool
        Whether a hole gets what the model expected there, rather than only what the modes fit.
    """

    baseline: Baseline
    modes: Modes
    dynamics: Dynamics
    memory: Memory
    blend: Blend
    spread: Spread
    shift_window: int
    shift_threshold: Floats
    fills_holes: bool

    has_spread = takes_predictors = True

    @property
    def pod(self) -> tuple[Floats, Floats]:
        return self.modes.maps, self.modes.energy

    @cached_property
    def maps(self) -> Floats:
        return np.concatenate([self.baseline.maps, self.modes.maps])

    @property
    def fitted_baseline(self) -> Baseline:
        return self.baseline

    @property
    def offsets(self) -> Ints:
        return self.memory.offsets

    @cached_property
    def recalled(self) -> Ints:
        return np.unique(
            np.concatenate([self.dynamics.recalled, self.offsets, np.arange(self.spread.recalled)])
        )

    @property
    def completes_starts(self) -> bool:
        return self.fills_holes

    def encode(self, steps: Ints, snapshots: Floats) -> Floats:
        return self.modes.encode(self.baseline.anomalies(steps, snapshots))

    def projection(self, steps: Ints, latent: Floats) -> Floats:
        return np.concatenate([self.baseline.terms(steps), latent], axis=-1)

    def coefficients(
        self, history: History, origins: Ints, leads: Ints, drivers: Drivers
    ) -> Floats:
        dynamics, past = self.dynamics, self.dynamics.past(history, origins, drivers)
        latent = self.blend.latent(dynamics, past, drivers, leads)
        factors = looked_up(self.blend.leftover, self.blend.leads, past.kinds, leads)
        leftover = (factors * dynamics.fading(leads))[:, :, None] @ self.memory.forecasts(
            leads, dynamics.fading_from
        )
        shift = np.broadcast_to(dynamics.decay**leads, latent.shape[:2])
        fixed = self.projection(origins[:, None] + leads, latent)
        return np.concatenate([fixed, leftover[:, :, 0], shift[..., None]], axis=-1)

    def latent_forecast(self, history: History, steps: Ints, drivers: Drivers) -> Floats:
        past = self.dynamics.past(history, history.steps[-1:], drivers)
        return self.blend.latent(self.dynamics, past, drivers, steps - history.steps[-1])[0]

    def start_maps(self, start: Start) -> Floats:
        return self._memory_maps(self._leftovers(start), start.history)

    def _memory_maps(self, leftovers: Floats, history: History) -> Floats:
        """`start_maps` of the (j, n) leftovers at `offsets` before the end of `history`."""
        if not self.fills_holes:
            zero_missing(leftovers)
        means = self.memory.maps(leftovers, self._leftover_decay)
        level = means[self.shift_window]
        # A history that is shorter than the window is weak evidence of a shift.
        reached = self.offsets <= history.steps[-1] - history.steps[0]
        evidence = level.dtype.type(self.memory.kernels[self.shift_window] @ reached)
        shift = beyond(evidence * level, self.shift_threshold)
        cells = np.flatnonzero(shift)
        means[:, cells] = self.memory.without_shift(means[:, cells], level[cells], shift[cells])
        return np.concatenate([means, shift[None]])

    def mended(self, start: Start, drivers: Drivers) -> Start:
        """Fill the last steps' holes with the one-step forecast, corrected by the cells seen."""
        noise_shares = self.spread.innovation[-1] / np.maximum(self.spread.innovation[:-1], 1e-300)
        for row in np.flatnonzero(self.offsets < _MENDED_STEPS * self.fills_holes)[::-1]:
            step, missing = start.origin - self.offsets[[row]], np.isnan(start.snapshots[row])
            place = int(np.searchsorted(start.history.steps, step[0]))
            if missing.all() or place == 0 or not missing.any():
                continue
            if self.modes.hidden_shares(missing).max() < _HIDDEN_SHARE:
                continue
            earlier, leftovers = start.history[:place], self._leftovers(start)
            leftovers[: row + 1] = np.nan
            # The fill is the forecast that dropping the step would give, the leftover's memory
            # included. Where the start lacks a snapshot for that, the next older one stands in.
            origin = earlier.steps[-1:]
            rows = np.searchsorted(self.offsets, self.offsets + start.origin - origin)
            maps = self._memory_maps(leftovers.take(rows, axis=0, mode="clip"), earlier)
            factors = self.coefficients(earlier, origin, step - origin, drivers)[0]
            filled = self.decode(factors, maps)
            surprise = self.modes.encode(start.snapshots[row] - filled, noise_shares)
            filled += surprise.astype(filled.dtype) @ self.modes.maps
            snapshots, states = start.snapshots.copy(), start.history.values.copy()
            snapshots[row, missing] = filled[0, missing]
            states[place] = self.encode(step, snapshots[[row]])[0]
            start = replace(
                start, history=History(start.history.steps, states), snapshots=snapshots
            )
        return start

    def noise(self, start: Start, leads: Ints, drivers: Drivers, factors: Floats) -> Noise:
        spread, terms = self.spread, len(self.baseline.maps)
        kinds = self.dynamics.past(start.history, np.array([start.origin]), drivers).kinds[0]
        ages, holes = self._holes(start)
        last_lead, since_seen = int(leads[-1] + ages.max(initial=0)), leads - 1 + ages[:, None]
        sizes, lasting, variances = spread.calibrated(last_lead, kinds, start.history)
        lasting, doubt = lasting[:, leads - 1], 0 * variances[leads - 1]
        if spread.response.size:
            every = 1 + np.arange(leads[-1])
            latent = factors[:, terms : len(self.maps)]
            latent = np.column_stack([np.interp(every, leads, mode) for mode in latent.T])
            doubt = spread.response_doubt(drivers.forcing_at(start.origin + every), latent)
            doubt = doubt[leads - 1]
            lasting = np.concatenate([lasting, doubt[None]])
        slopes = self.baseline.design.final_slopes[self.baseline.columns]
        return self._noise(start.origin + leads)(
            leads=leads,
            sizes=sizes[leads - 1],
            lasting=lasting,
            variances=variances[leads - 1] + doubt**2,
            patterns=np.outer(spread.slope_change(leads), slopes)[None],
            holes=holes,
            hole_variances=variances[since_seen] + doubt**2,
            least_variances=spread.regained(last_lead)[since_seen] if ages.size else None,
            dilution=spread.dilution,
        )

    def climate_noise(self, steps: Ints) -> Noise:
        leads = BURN_IN + steps - steps[0]
        sizes, lasting, variances = self.spread.of_climate(leads)
        # Over the training years, x and (3 x² - 1) / 2 have the variances 1/3 and 1/5.
        early, middle, late = (
            self.baseline.design.at(steps, np.full(len(steps), x))[:, self.baseline.columns]
            for x in (-1.0, 0.0, 1.0)
        )
        patterns = [(late - early) / 2 / np.sqrt(3), (late + early - 2 * middle) / 3 / np.sqrt(5)]
        return self._noise(steps)(
            leads=leads,
            sizes=sizes,
            lasting=lasting,
            variances=variances,
            patterns=np.stack(patterns),
        )

    def operators(self, frame: Frame) -> dict[str, Any]:
        return {member.name: member.as_opinf() for member in self.dynamics.members}

    def eigenvalues(self) -> dict[str, Any]:
        """Of the member that describes the state, and 1 for each mode that mostly adds up."""
        names = np.array([member.name for member in self.dynamics.members])
        weights = self.blend.weights[WITH_HISTORY, :, : len(names)].mean(axis=0)
        adding = np.char.startswith(names, "increments")
        state = self.dynamics.members[int(np.argmax(weights.sum(axis=1) - adding * 1e9))]
        found = {state.name: np.linalg.eigvals(companion(state.linear))}
        return found | {"increments": np.ones(np.count_nonzero(weights[adding].sum(axis=0) > 0.5))}

    def correlation_times(self) -> Floats:
        """(r,) steps in which each mode's autocorrelation falls to 1/e; at most the record's."""
        span = min(self.spread.span, 20_000)
        response = impulse_response(self.spread.autoregression[:-1], 2 * span)
        covariances = np.fft.irfft(np.abs(np.fft.rfft(response, 4 * span, axis=0)) ** 2, axis=0)
        falling = np.minimum.accumulate(covariances[: span + 1] / covariances[0])
        return np.array([np.interp(-np.exp(-1), -own, np.arange(span + 1)) for own in falling.T])

    @property
    def _leftover_decay(self) -> float:
        return float(np.clip(self.spread.autoregression[-1].sum(), 0, 1))

    @cached_property
    def _noise_maps(self) -> Floats:
        return np.concatenate([self.modes.maps, self.spread.texture])

    def _noise(self, steps: Ints) -> partial[Noise]:
        spread = self.spread
        return partial(
            Noise,
            autoregression=spread.autoregression,
            maps=self._noise_maps,
            mixing=spread.mixing,
            phases=phase_weights(steps, spread.cycle, len(spread.seasons)),
            seasons=spread.seasons,
            skews=spread.skews,
            pattern_maps=self.baseline.maps,
        )

    def _decoded(self, steps: Ints, latent: Floats) -> Floats:
        return self.projection(steps, latent).astype(self.maps.dtype) @ self.maps

    def _leftovers(self, start: Start) -> Floats:
        """(j, n) what the modes miss of the start's snapshots."""
        steps, history = start.origin - self.offsets, start.history
        fitted = self._decoded(steps, history.values[latest_rows(history.steps, steps)])
        return np.subtract(start.snapshots, fitted, out=fitted)

    def _holes(self, start: Start) -> tuple[Ints, Ints | None]:
        """How stale cells are, in a few classes, and each cell's class; -1 for a fresh cell."""
        missing = np.flatnonzero(np.isnan(start.snapshots[0])) if self.fills_holes else ()
        if not len(missing):
            return np.empty(0, int), None
        seen, oldest = ~np.isnan(start.snapshots[:, missing]), self.spread.leads[-1]
        ages = np.where(seen.any(axis=0), self.offsets[seen.argmax(axis=0)], oldest)
        classes, own = np.unique(2 ** np.ceil(np.log2(ages)).astype(int), return_inverse=True)
        holes = np.full(start.snapshots.shape[1], -1)
        holes[missing] = own
        return classes, holes
