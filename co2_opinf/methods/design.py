"""The functions of time that each cell is regressed on: a constant, harmonics and a trend."""

from dataclasses import dataclass, replace

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import on_clock

MAX_HARMONICS = 6
_SHORTER_CYCLE_HARMONICS = 3
# A wave that the steps can hardly tell from earlier ones, as with summers only, is left out.
_LEAST_NEW_AMPLITUDE = 0.02
_GROWING_HARMONICS, _CYCLES_TO_SHOW_GROWTH = 2, 4
_STRAIGHT_FROM = 1.5


@dataclass(frozen=True)
class Design:
    """With x the `position` in time, the columns are::

        1,  each wave,  x,  (3 x² - 1) / 2,  x times each growing wave

    Attributes
    ----------
    waves : (w, 3) ndarray
        Cycle length in steps, harmonic number, and phase in quarter turns.
    growing : (g,) ndarray
        The waves whose size may change.
    first, last : int
        The steps at which x is -1 and 1.
    has_trend : bool
        False for a record that is shorter than its cycle, whose slope is only the season.
    straight_from : float
        From this x on, the parabola goes on as its tangent, and the waves stop growing.
    """

    waves: Floats
    growing: Ints
    first: int
    last: int
    has_trend: bool
    straight_from: float

    @classmethod
    def shown_by(cls, steps: Ints, cycles: list[float]) -> "Design":
        """The design with every harmonic of `cycles` that a record at `steps` can show."""
        steps = np.unique(on_clock(steps))
        first, last = int(steps[0]), int(steps[-1])
        shown = [length for length in cycles if last - first + 1 >= 0.99 * length]
        waves = [
            (length, harmonic, phase)
            for length, most in zip(shown, (MAX_HARMONICS, _SHORTER_CYCLE_HARMONICS), strict=False)
            for harmonic in range(1, min(most, int(length / 2 + 0.01)) + 1)
            for phase in (0, 1)
        ]
        table = np.array(waves, float).reshape(-1, 3)
        design = cls(table, np.empty(0, int), first, last, shown == cycles, _STRAIGHT_FROM)
        columns = design.at(steps)[:, :-2] / np.sqrt(len(steps))
        kept: list[int] = []
        known = columns[:, :1]
        for wave, column in enumerate(columns.T[1:]):
            new = column - known @ (known.T @ column)
            # A third of the steps stay free, for the trend and for what is left over.
            if np.linalg.norm(new) > _LEAST_NEW_AMPLITUDE and len(kept) + 2 < len(steps) * 2 / 3:
                known = np.column_stack([known, new / np.linalg.norm(new)])
                kept.append(wave)
        length, harmonic, _ = table[kept].T
        growing = (length == max(cycles, default=0)) & (harmonic <= _GROWING_HARMONICS)
        growing &= len(steps) >= _CYCLES_TO_SHOW_GROWTH * length
        return replace(design, waves=table[kept], growing=np.flatnonzero(growing))

    @property
    def size(self) -> int:
        return self.curvature + 1 + len(self.growing)

    @property
    def slope(self) -> int:
        return len(self.waves) + 1

    @property
    def curvature(self) -> int:
        return self.slope + 1

    @property
    def span(self) -> int:
        return self.last - self.first + 1

    @property
    def cycles(self) -> list[float]:
        return list(dict.fromkeys(self.waves[:, 0].tolist()))

    @property
    def final_slopes(self) -> Floats:
        """(size,) each column's trend per unit of `position`, long after the record."""
        slopes = np.zeros(self.size)
        slopes[[self.slope, self.curvature]] = 1, 3 * self.straight_from
        return slopes

    def cycle_columns(self, harmonics: int = MAX_HARMONICS) -> list[int]:
        """The constant and the first `harmonics` of each cycle."""
        return [0, *(1 + np.flatnonzero(self.waves[:, 1] <= harmonics)).tolist()]

    def position(self, steps: Ints) -> Floats:
        return 2 * (on_clock(steps) - self.first) / max(self.last - self.first, 1) - 1

    def at(self, steps: Ints, position: Floats | None = None) -> Floats:
        """(..., size) values of the columns; in the season of `steps`, at another `position`."""
        length, harmonic, phase = self.waves.T
        waves = np.cos(2 * np.pi * (on_clock(steps)[..., None] * harmonic / length - phase / 4))
        x = (self.position(steps) if position is None else position)[..., None]
        beyond = np.maximum(x - self.straight_from, 0)
        trend = np.concatenate([x, 1.5 * (x**2 - beyond**2) - 0.5], axis=-1) * self.has_trend
        growth = (x - beyond) * waves[..., self.growing]
        return np.concatenate([np.ones_like(x), waves, trend, growth], axis=-1)
