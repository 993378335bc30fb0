"""What a job in a pass is given, and where it puts its results."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.matrix import Matrix


@dataclass(frozen=True)
class Block:
    """Some rows of a matrix. Jobs share `values`, and must not change them.

    Each job may overwrite `scratch`, of the same shape: fresh memory of that size is slow to get.
    """

    matrix: Matrix
    rows: Ints
    values: Floats
    scratch: Floats | None = None

    @property
    def steps(self) -> Ints:
        return self.matrix.steps[self.rows]

    @cached_property
    def has_gaps(self) -> bool:
        """Whether any value is missing. Infinities are refused."""
        with np.errstate(invalid="ignore", over="ignore"):
            if np.isfinite(self.values @ np.ones(self.values.shape[1], self.values.dtype)).all():
                return False
        infinite = self.rows[np.isinf(self.values).any(axis=1)]
        if infinite.size:
            raise DataError(
                f"The field holds infinite values at {self.matrix.record.label(infinite[0])}. "
                "Mask them, for example with field.where(numpy.isfinite(field))."
            )
        return True

    @cached_property
    def missing(self) -> Flags:
        return np.isnan(self.values)

    @property
    def zero_filled(self) -> Floats:
        """The values with zero where they are missing, in `scratch`."""
        filled = np.positive(self.values, out=self.scratch)
        np.copyto(filled, 0, where=self.missing)
        return filled

    @cached_property
    def filled(self) -> Flags:
        """Which rows have any value."""
        return (
            ~np.asarray(self.missing.all(axis=1))
            if self.has_gaps
            else np.ones(len(self.rows), bool)
        )

    def describe(self, tally: "Tally") -> None:
        """Tally each cell's extremes, and each row's area mean and whether it has any value."""
        frame, values = self.matrix.frame, self.values
        weights, level = frame.weights.astype(values.dtype), frame.reference @ frame.weights
        tally.add("lowest", np.fmin.reduce(values), np.fmin)
        tally.add("highest", np.fmax.reduce(values), np.fmax)
        tally.collect("filled", self.filled)
        if self.has_gaps:
            present = np.logical_not(self.missing, out=self.scratch)
            area, offset = (
                present
                @ np.stack([weights, weights * (frame.reference - level)], 1).astype(values.dtype)
            ).T
            departure = (self.zero_filled @ weights + offset) / np.where(self.filled, area, np.nan)
        else:
            departure = values @ weights
        tally.collect("area_mean", level + departure.astype(float))


class Tally:
    """Named results of a job: arrays combined over blocks, or rows collected in order."""

    def __init__(self) -> None:
        self._totals: dict[str, tuple[Any, np.ufunc]] = {}
        self._rows: dict[str, list[Any]] = {}

    def add(self, name: str, value: Any, combine: np.ufunc = np.add) -> None:
        """Combine an array, which the tally then owns, into its total."""
        if name in self._totals:
            combine(self._totals[name][0], value, out=self._totals[name][0])
        else:
            self._totals[name] = np.asarray(value), combine

    def total(self, name: str, shape: tuple[int, ...], dtype: Any) -> Any:
        """A running sum for the job to add to in place."""
        if name not in self._totals:
            self.add(name, np.zeros(shape, dtype))
        return self[name]

    def collect(self, name: str, rows: Any) -> None:
        self._rows.setdefault(name, []).append(rows)

    def __contains__(self, name: str) -> bool:
        return name in self._totals or name in self._rows

    def __getitem__(self, name: str) -> Any:
        return self._totals[name][0] if name in self._totals else np.concatenate(self._rows[name])

    def followed_by(self, later: "Tally") -> "Tally":
        # Neither input changes, so a cluster can safely do this twice.
        both = Tally()
        both._totals = self._totals | later._totals
        for name in self._totals.keys() & later._totals.keys():
            combine = self._totals[name][1]
            both._totals[name] = np.asarray(combine(self[name], later[name])), combine
        for name in self._rows.keys() | later._rows.keys():
            both._rows[name] = self._rows.get(name, []) + later._rows.get(name, [])
        return both
