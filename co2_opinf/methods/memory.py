"""Forecasts of a series from its own past alone: recent means, its season, and its drift."""

from dataclasses import dataclass

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import first_rows, latest_rows
from co2_opinf.methods.history import History

CYCLES_RECALLED = 10
PHASES = 12

# The most values that a start holds, and the fewest and most snapshots.
_START_VALUES = 2**21
FEWEST_OFFSETS, MOST_OFFSETS = 6, 160
_OFFSETS_PER_WINDOW = 9
_POINTS_PER_WINDOW = 256


@dataclass(frozen=True)
class Memory:
    """Means of a series x before an origin t, and the forecasts that are made of them.

    The first `windows` means are of the last few steps. Each is a forecast as it stands. Any
    further ones sample the mean of the last K cycles of length P, at phases φ from 0 to P::

        M(φ) = mean over k = 1..K of x(t - k P + φ)

    They give two more forecasts, at the lead h = n P + φ::

        season:  M(φ)
        drift:   x(t) + n (M(P) - M(0)) + M(φ) - M(0)

    Attributes
    ----------
    offsets : (j,) ndarray
        The steps before the origin that are read. The series is taken as straight between them.
    kernels : (f, j) ndarray
        The weights of each mean. The first is x(t) itself.
    """

    offsets: Ints
    kernels: Floats
    windows: int
    cycle: float

    @classmethod
    def of(cls, windows: list[int], cycle: float, cycles: int, most_offsets: int) -> "Memory":
        """With means over `windows` of steps, and over so many `cycles`, which may be none."""
        phases = min(PHASES, round(cycle))
        reach = round(max(windows[-1] - 1, cycles * cycle))
        spare = 1 + _OFFSETS_PER_WINDOW * (len(windows) - 1)
        if reach < most_offsets:
            offsets = np.arange(reach + 1)
        else:
            grid = np.arange(phases * cycles + 1) * cycle / phases
            if len(grid) + spare > most_offsets:
                grid, phases = grid[:1], 1
            recent = np.geomspace(reach, 1, min(spare, most_offsets - 1))
            offsets = np.union1d(grid.round(), recent.round()).astype(int)
        lags = [np.linspace(0, size - 1, min(size, _POINTS_PER_WINDOW)) for size in windows]
        years = 1 + np.arange(cycles)
        lags += [cycle * (years - phase / phases) for phase in range(phases + 1) if cycles]
        kernels = [
            interpolation_weights(np.interp(some, offsets, range(len(offsets))), len(offsets))
            for some in lags
        ]
        return cls(offsets, np.array([each.mean(axis=0) for each in kernels]), len(windows), cycle)

    @property
    def size(self) -> int:
        """How many forecasts it makes."""
        return self.windows + 2 * (len(self.kernels) > self.windows)

    def forecasts(self, leads: Ints, furthest: float = np.inf) -> Floats:
        """(leads, forecasts, f) factors of the means: the windows, then season and drift.

        The drift goes on no further than the cycle that holds the lead `furthest`.
        """
        means = len(self.kernels)
        held = np.broadcast_to(np.eye(self.windows, means), (len(leads), self.windows, means))
        if means == self.windows:
            return held
        whole = np.ceil(leads / self.cycle - 1e-3) - 1
        phase = np.minimum(leads / self.cycle - whole, 1) * (means - self.windows - 1)
        whole = np.minimum(whole, furthest / self.cycle // 1 if furthest < np.inf else np.inf)
        season = interpolation_weights(self.windows + phase, means)
        drift = season.copy()
        drift[:, 0] += 1
        drift[:, self.windows] -= whole + 1
        drift[:, -1] += whole
        return np.concatenate([held, season[:, None], drift[:, None]], axis=1)

    def means(self, history: History, origins: Ints) -> Floats:
        """(origins, f, r) means. A gap holds the value before it; before a run lies its mean."""
        means = np.empty((len(origins), len(self.kernels), history.values.shape[1]))
        wanted = origins[:, None] - self.offsets
        rows, first = latest_rows(history.steps, wanted), first_rows(history.steps, origins)
        known = np.count_nonzero(wanted >= history.steps[first, None], axis=1)
        for index, count in enumerate(known):
            means[index] = self.kernels_of_first(count) @ history.values[rows[index, :count]]
        return means

    def without_shift(self, means: Floats, level: Floats, shift: Floats) -> Floats:
        """(..., f, r) `means` less the (..., r) `shift` of a recent `level`.

        The longest window and the past cycles may reach back to before it, and hold only a share.
        """
        shares = np.ones_like(means)
        for old in (slice(max(self.windows - 1, 1), self.windows), slice(self.windows, None)):
            if means[..., old, :].size:
                held = means[..., old, :].mean(axis=-2) / np.where(shift == 0, np.inf, level)
                shares[..., old, :] = held.clip(0, 1)[..., None, :]
        return means - shares * shift[..., None, :]

    def kernels_of_first(self, count: int) -> Floats:
        """(f, count) kernels for a series that reaches back only to the first `count` offsets."""
        return self.kernels[:, :count] + self.kernels[:, count:].sum(axis=1, keepdims=True) / count

    def maps(self, snapshots: Floats, decay: float) -> Floats:
        """(f, n) means of the (j, n) snapshots at `offsets`, which it overwrites with `fill`."""
        count = self.fill(snapshots, decay)
        return self.kernels_of_first(count).astype(snapshots.dtype) @ snapshots[:count]

    def fill(self, snapshots: Floats, decay: float) -> int:
        """Fill each gap with the value before it, times `decay` a step, or else the one after.

        Returns
        -------
        int
            How many of the snapshots there are, up to the oldest that has any value.
        """
        gappy = np.flatnonzero(np.isnan(snapshots.sum(axis=1)))
        empty = gappy[np.isnan(snapshots[gappy]).all(axis=1)]
        count = 1 + int(np.setdiff1d(np.arange(len(snapshots)), empty).max(initial=0))
        for row in gappy[gappy < count - 1][::-1]:
            kept = decay ** int(self.offsets[row + 1] - self.offsets[row])
            np.copyto(snapshots[row], kept * snapshots[row + 1], where=np.isnan(snapshots[row]))
        for row in gappy[gappy < count]:
            later = decay * snapshots[row - 1] if row else 0
            np.copyto(snapshots[row], later, where=np.isnan(snapshots[row]))
        return count


def cycles_recalled(span: int, cycle: float) -> int:
    """How many whole cycles of a record of `span` steps to look back over."""
    return int(min(CYCLES_RECALLED, (span - 1) / cycle + 1e-3))


def offsets_that_fit(cells: int) -> int:
    """How many snapshots of so many cells a start may hold."""
    return int(np.clip(_START_VALUES // cells, FEWEST_OFFSETS, MOST_OFFSETS))


def interpolation_weights(places: Floats, count: int) -> Floats:
    """(places, count) weights that interpolate between the entries 0 to `count` - 1."""
    return np.maximum(1 - np.abs(places[:, None] - np.arange(count)), 0)
