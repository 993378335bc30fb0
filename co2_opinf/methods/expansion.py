"""Multiplying a forecast out, for the members, steps and cells that someone asks for."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import as_slice
from co2_opinf.methods.forecaster import Forecaster


@dataclass(frozen=True)
class Expansion:
    """A forecast as (steps, j) factors of its method's maps and of its own `start_maps`."""

    forecaster: Forecaster
    coefficients: Floats
    start_maps: Floats

    def __call__(self, members: slice, steps: slice | Ints, columns: slice | Ints) -> Floats:
        """(1, steps, columns) departures from the reference."""
        return self.forecaster.decode(self.coefficients[steps], self.start_maps, columns)[None]


def quantile_values(
    mean: Expansion,
    offsets: Floats,
    variances: Floats,
    maps: Floats,
    levels: slice,
    steps: slice,
    columns: Any,
) -> Floats:
    deviations = np.sqrt(variances[steps] @ maps[:, columns] ** 2)
    return (mean(levels, steps, columns) + offsets[levels, None, None] * deviations).astype(
        maps.dtype
    )


def member_values(
    mean: Expansion, draws: Floats, maps: Floats, members: slice, steps: slice, columns: Any
) -> Floats:
    values = np.ascontiguousarray(draws[members, steps], maps.dtype) @ maps[:, columns]
    return np.add(values, mean(members, steps, columns), out=values)


def grid_values(
    evaluate: Any, column_of: Ints, reference: Floats, members: slice, steps: slice, cells: Ints
) -> Floats:
    """Values in the field's units at the grid's `cells`; NaN at those that were left out."""
    columns = column_of[cells]
    kept = columns >= 0
    # A left-out cell borrows the first column, which is cheaper than scattering the rest.
    chosen = as_slice(columns) if kept.all() and kept.size else np.maximum(columns, 0)
    values = evaluate(members, steps, chosen)
    values += np.where(kept, reference[chosen], np.nan).astype(values.dtype)
    return values
