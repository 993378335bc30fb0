"""The functions of time that each cell is regressed on: a constant, harmonics and a trend."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from co2_opinf.arrays import Floats, Ints

MAX_HARMONICS = 6
_SHORTER_CYCLE_HARMONICS = 3
# A wave that the steps can hardly tell from earlier ones, as with summers only, is left out.
_LEAST_NEW_AMPLITUDE = 0.02
# On the scale of the slope column: a quarter of the record past its end.
_END_OF_CURVATURE = 1.5


@dataclass(frozen=True)
class Design:
    """Columns: 1, then each wave, then slope and curvature.

    Attributes
    ----------
    waves : (w, 3) ndarray
        Cycle length in steps, harmonic number, and phase in quarter turns.
    first, last : int
        The steps at which the slope column is -1 and 1.
    """

    waves: Annotated[Floats, "wave", "wave_property"]
    first: int
    last: int

    @classmethod
    def shown_by(cls, steps: Ints, cycles: list[float]) -> "Design":
        """The design with every harmonic of `cycles` that a record at `steps` can show."""
        first, last = int(steps[0]), int(steps[-1])
        shown = [length for length in cycles if last - first + 1 >= 0.99 * length]
        waves = [
            (length, harmonic, phase)
            for length, most in zip(shown, (MAX_HARMONICS, _SHORTER_CYCLE_HARMONICS), strict=False)
            for harmonic in range(1, min(most, int(length / 2 + 0.01)) + 1)
            for phase in (0, 1)
        ]
        design = cls(np.array(waves, float).reshape(-1, 3), first, last)
        columns = design.at(steps)[:, :-2] / np.sqrt(len(steps))
        kept: list[int] = []
        known = columns[:, :1]
        for wave, column in enumerate(columns.T[1:]):
            new = column - known @ (known.T @ column)
            # A third of the steps stay free, for the trend and for what is left over.
            if np.linalg.norm(new) > _LEAST_NEW_AMPLITUDE and len(kept) + 2 < len(steps) * 2 / 3:
                known = np.column_stack([known, new / np.linalg.norm(new)])
                kept.append(wave)
        return replace(design, waves=design.waves[kept])

    @property
    def size(self) -> int:
        return len(self.waves) + 3

    @property
    def slope(self) -> int:
        return self.size - 2

    @property
    def curvature(self) -> int:
        return self.size - 1

    @property
    def cycles(self) -> list[float]:
        return list(dict.fromkeys(self.waves[:, 0].tolist()))

    @property
    def final_slopes(self) -> Floats:
        """(size,) each column's trend per unit of `position`, long after the record."""
        return np.concatenate([np.zeros(self.slope), [1, 3 * _END_OF_CURVATURE]])

    def cycle_columns(self, harmonics: int, cycles: int | None = None) -> list[int]:
        """The constant and the first `harmonics` of each of the longest `cycles`."""
        chosen = (self.waves[:, 1] <= harmonics) & np.isin(self.waves[:, 0], self.cycles[:cycles])
        return [0, *(1 + np.flatnonzero(chosen)).tolist()]

    def position(self, steps: Ints) -> Floats:
        return 2 * (steps - self.first) / max(self.last - self.first, 1) - 1

    def at(self, steps: Ints) -> Floats:
        """(..., size) values of the columns."""
        length, harmonic, phase = self.waves.T
        waves = np.cos(2 * np.pi * (steps[..., None] * harmonic / length - phase / 4))
        x = self.position(steps)[..., None]
        # Soon after the record the parabola goes on as its tangent, and so cannot run away.
        curvature = 1.5 * (x**2 - np.maximum(x - _END_OF_CURVATURE, 0) ** 2) - 0.5
        return np.concatenate([np.ones_like(x), waves, x, curvature], axis=-1)
