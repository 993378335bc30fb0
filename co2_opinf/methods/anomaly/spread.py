"""The size and shape of the forecast's error, from which each forecast gets its `Noise`."""

from dataclasses import dataclass

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import on_clock, rows_with_past
from co2_opinf.methods.anomaly.dynamics import looked_up
from co2_opinf.methods.history import History
from co2_opinf.methods.memory import interpolation_weights
from co2_opinf.methods.noise import filtered, impulse_variances

# Up to here the autoregressions run before they stand for the climate.
BURN_IN = 200


@dataclass(frozen=True)
class Spread:
    """A component is one mode or, last, all that the modes miss. Its variance at lead h is::

        calibration(h) (fast(h) + doubt (1 + 3 x(h)²) min(fast(h) / variance, 1)²)

    `fast` is the error of its own autoregression. The second term is the doubt about the level and
    slope of the trend at the position x, which matters only as the observed start is forgotten.

    Attributes
    ----------
    autoregression : (c, lags) ndarray
    innovation, variance : (c,) ndarrays
        Variance of each component's one-step surprise, and of the component, in training.
    doubt : (c,) ndarray
        Variance of each component's training mean, as an estimate of its true mean.
    span : int
        Steps of training.
    leads, calibration : (l,) and (kinds, l, c) ndarrays
        Factors on the variances at the validated leads.
    texture : (t, n) ndarray
        Examples of what the modes miss; their squares sum to each cell's part in it.
    lasting_from : int
        Error that builds up beyond what this lead showed is taken to last, as a wrong trend does.
    recent_steps : int
        The leading mode's variance is half that of training, and half that of so many last steps.
    slope_wander : float
        Standard deviation of the relative change in the trend's slope, after the last of `leads`.
    response : (c, d, d) ndarray
        Roots of the covariances of each component's factors on (1, forcing, itself). Without
        forcing, d is 0.
    extent, bend : (2, r) ndarray and float
        The range of each mode in training. A forced mode that has left it by x ranges is in doubt
        by ``bend * x²`` of them, because the response may curve where training did not show it.
    cycle, seasons, skews : float, (b, n) and (b, n) ndarrays
        At b phases of the cycle, each cell's relative spread, and its skew; that may have no rows.
    mixing : (r + t, F) ndarray
        As for `Noise`.
    dilution : (n,) ndarray or None
        Gaps count as no anomaly, so the components understate a cell that has any. This is its own
        variance over theirs, and 0 for a whole cell.
    """

    autoregression: Floats
    innovation: Floats
    variance: Floats
    doubt: Floats
    span: int
    leads: Ints
    calibration: Floats
    texture: Floats
    lasting_from: int
    recent_steps: int
    slope_wander: float
    response: Floats
    extent: Floats
    bend: float
    cycle: float
    seasons: Floats
    skews: Floats
    mixing: Floats
    dilution: Floats | None = None

    def implied(self, last_lead: int) -> tuple[Floats, Floats]:
        """For leads from 1: (h, c) `fast` variances, and (2, h, c) sizes of the two doubts."""
        fast = self.innovation * impulse_variances(self.autoregression, last_lead)
        forgotten = np.minimum(fast / np.maximum(self.variance, 1e-300), 1)
        position = 1 + 2 * np.arange(1, last_lead + 1) / self.span
        leverage = np.stack([np.ones(last_lead), np.sqrt(3) * position])
        return fast, leverage[:, :, None] * forgotten * np.sqrt(self.doubt)

    def calibrated(
        self, last_lead: int, kinds: Floats, history: History
    ) -> tuple[Floats, Floats, Floats]:
        """For leads from 1, the `sizes`, `lasting` and `variances` of `Noise`."""
        fast, doubts = self.implied(last_lead)
        doubted = (doubts**2).sum(axis=0)
        factors = looked_up(self.calibration, self.leads, kinds[None], 1 + np.arange(last_lead))[0]
        factors[:, 0] *= self._recent_ratio(history)
        variances = np.maximum.accumulate(factors * (fast + doubted))
        gain = variances / np.maximum(fast + doubted, 1e-300)
        gain[self.lasting_from :] = np.minimum(
            gain[self.lasting_from :], gain[: self.lasting_from][-1]
        )
        rest = np.maximum(variances - gain * fast, 0)
        lasting = doubts * np.sqrt(rest / np.maximum(doubted, 1e-300))
        return np.sqrt(gain * self.innovation), lasting, variances

    def regained(self, last_lead: int) -> Floats:
        """For leads from 1, (h, c) variances that rise to the training's as a start fades."""
        fast = self.innovation * impulse_variances(self.autoregression, last_lead + BURN_IN)
        return fast[:last_lead] * np.maximum(self.variance / (fast[-1] + 1e-300), 1)

    def of_climate(self, leads: Ints) -> tuple[Floats, Floats, Floats]:
        """The same at `leads` so long that the start is forgotten, with the training's variance."""
        fast = self.innovation * impulse_variances(self.autoregression, int(leads[-1]))[leads - 1]
        gain = np.minimum(self.variance / np.maximum(fast, 1e-300), 1)
        lasting = np.sqrt(np.maximum(self.variance - gain * fast, 0))
        return np.sqrt(gain * self.innovation), lasting[None], self.variance + 0 * fast

    def response_doubt(self, forcing: Floats, latent: Floats) -> Floats:
        """(h, c) standard deviations due to the operators, along (h, m) forcing and (h, r) states.

        An error in a factor kicks its component at every step, and the kicks add up through the
        autoregression. They are small while the scenario keeps to what training has shown.
        """
        own = np.pad(latent, ((0, 0), (0, 1)))
        terms = np.column_stack([np.ones(len(forcing)), forcing])
        kicks = np.einsum("hd,cde->hec", terms, self.response[:, :-1])
        kicks += own[:, None] * self.response[:, -1].T
        outside = np.pad(
            (latent - latent.clip(*self.extent)) ** 2 / (np.ptp(self.extent, axis=0) + 1e-300),
            ((0, 0), (0, 1)),
        )
        return np.hypot(
            np.linalg.norm(filtered(kicks, self.autoregression), axis=1), self.bend * outside
        )

    @property
    def recalled(self) -> int:
        """How many of the last latent states it looks at."""
        return self.recent_steps and self.recent_steps + self.autoregression.shape[1]

    def _recent_ratio(self, history: History) -> float:
        recent = history.between(history.steps[-1] - self.recalled + 1, history.steps[-1])
        states = recent.values[rows_with_past(recent.steps, self.autoregression.shape[1]), 0]
        if len(states) < 2 or self.innovation[0] <= 0:
            return 1.0
        ratio = np.var(states @ np.append(1, -self.autoregression[0]), ddof=1) / self.innovation[0]
        return (len(states) * ratio + self.recent_steps) / (len(states) + self.recent_steps)

    def slope_change(self, leads: Ints) -> Floats:
        """(h,) effect of a changed slope, in half records of trend."""
        return self.slope_wander * 2 * np.maximum(leads - self.leads[-1], 0) / self.span


def phase_weights(steps: Ints, cycle: float, phases: int) -> Floats:
    """(k, phases) weights that interpolate around the cycle."""
    weights = interpolation_weights(on_clock(steps) / cycle % 1 * phases, phases + 1)
    weights[:, 0] += weights[:, -1]
    return weights[:, :-1]
