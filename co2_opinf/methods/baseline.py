"""Each cell's fitted mean, cycle and trend, and the anomalies from it."""

from dataclasses import dataclass

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints, tiles
from co2_opinf.methods.design import Design


@dataclass(frozen=True)
class Baseline:
    """The field ``design.at(steps)[:, columns] @ maps``."""

    design: Design
    columns: Ints
    maps: Floats

    @classmethod
    def of(cls, design: Design, coefficients: Floats, dtype: np.dtype) -> "Baseline":
        """From (design.size, n) coefficients, of which unused rows are zero."""
        columns = np.union1d(0, np.flatnonzero(coefficients.any(axis=1)))
        return cls(design, columns, coefficients[columns].astype(dtype))

    @property
    def final_slope(self) -> Floats:
        """(n,) what the trend adds in half a record's length, once it has become straight."""
        return self.design.final_slopes[self.columns].astype(self.maps.dtype) @ self.maps

    @property
    def cycle(self) -> "Baseline":
        """Its mean and cycle, as they are in the middle of the record."""
        return self.only(self.columns < self.design.slope)

    def only(self, kept: Flags) -> "Baseline":
        return Baseline(self.design, self.columns[kept], self.maps[kept])

    def terms(self, steps: Ints) -> Floats:
        return self.design.at(steps)[..., self.columns]

    def at(self, steps: Ints) -> Floats:
        return self.terms(steps).astype(self.maps.dtype) @ self.maps

    def anomalies(self, steps: Ints, snapshots: Floats, out: Floats | None = None) -> Floats:
        """(k, n) snapshots minus the baseline, in `out` or a new array."""
        if len(self.maps) == 1:
            return np.subtract(snapshots, self.maps, out=out)
        terms = self.terms(steps).astype(self.maps.dtype)
        out = np.empty(snapshots.shape, self.maps.dtype) if out is None else out
        for tile in tiles(snapshots):
            np.subtract(snapshots[:, tile], terms @ self.maps[:, tile], out=out[:, tile])
        return out

    def filled(self, steps: Ints, snapshots: Floats) -> Floats:
        """`snapshots` with the baseline in place of missing values."""
        missing = np.isnan(snapshots)
        return np.where(missing, self.at(steps), snapshots) if missing.any() else snapshots


def zero_missing(values: Floats) -> Floats:
    """Replace NaN by zero, in place."""
    np.copyto(values, 0, where=np.isnan(values))
    return values
