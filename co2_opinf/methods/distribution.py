"""The predictive distribution of one forecast. It gives means, quantiles, members and scores.

Values are departures from the frame's reference. `steps` index the forecast's own steps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from co2_opinf.arrays import ALL, Floats, Index, Ints
from co2_opinf.field.frame import Frame
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.bounds import UNBOUNDED, Bounds
from co2_opinf.methods.forecaster import Forecaster, Start
from co2_opinf.methods.history import Drivers
from co2_opinf.methods.marginal import Ensemble, Marginal, clipped
from co2_opinf.methods.noise import Draws, Noise
from co2_opinf.methods.references import Regressed

# The spread of a region's mean is worked out on so many of its cells.
_REGION_CELLS = 4096
# Means of skewed or bounded values are sampled: by so many members, on so many cells of a region.
_SAMPLED_MEMBERS, _SAMPLED_CELLS = 1000, 256
_TILE_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Distribution:
    """``coefficients @ [forecaster.maps, start_maps]``, plus `noise`, within `bounds`."""

    frame: Frame
    forecaster: Forecaster
    coefficients: Floats
    start_maps: Floats
    bounds: Bounds = UNBOUNDED
    noise: Noise | None = None

    @classmethod
    def of(
        cls,
        frame: Frame,
        forecaster: Forecaster,
        bounds: Bounds,
        start: Start,
        leads: Ints,
        drivers: Drivers,
        *,
        with_noise: bool,
        coefficients: Floats | None = None,
    ) -> "Distribution":
        """The forecast from `start`, at `leads` after its origin.

        Parameters
        ----------
        with_noise : bool
            Whether more than the mean is wanted. A bounded mean needs the noise in any case.
        coefficients : (leads, j + s) ndarray, optional
            The forecaster's, if they have been worked out for many origins at once.
        """
        mended = forecaster.mended(start, drivers)
        if coefficients is None or mended is not start:
            origin = np.array([start.origin])
            coefficients = forecaster.coefficients(mended.history, origin, leads, drivers)[0]
        wanted = with_noise or bounds.are_set
        noise = forecaster.noise(start, leads, drivers, coefficients) if wanted else None
        return cls(frame, forecaster, coefficients, forecaster.start_maps(mended), bounds, noise)

    @classmethod
    def of_baseline(cls, frame: Frame, baseline: Baseline, steps: Ints) -> "Distribution":
        return cls(frame, Regressed(baseline), baseline.terms(steps), baseline.maps[:0])

    def __len__(self) -> int:
        return len(self.coefficients)

    def mean(self, steps: Index = ALL, columns: Index = ALL) -> Floats:
        """(steps, cells) expected values."""
        if self.noise is None or not self.bounds.are_set:
            return clipped(self._centre(steps, columns), self._limits(columns))
        return self.marginal(steps, columns).mean.astype(self.frame.dtype)

    def marginal(self, steps: Index = ALL, columns: Index = ALL) -> Marginal:
        """The distribution of each of the (steps, cells) values."""
        noise = self._noise
        deviations, skew = noise.deviations(steps, columns), noise.skew(steps, columns)
        return Marginal(
            self._centre(steps, columns), deviations, skew, self._limits(columns)
        ).recentred()

    def members(self, draws: Draws, members: slice, steps: Index, columns: Index) -> Floats:
        """(members, steps, cells) paths, which are coherent in space and time."""
        errors = self._noise.values(draws, members, steps, columns)
        if self._is_normal:
            return np.add(errors, self._centre(steps, columns), out=errors)
        marginal = self.marginal(steps, columns)
        return marginal.at_scores(errors / np.maximum(marginal.deviation, 1e-300))

    def mean_of(self, groups: list[Ints], columns: Ints, weights: Floats | None) -> Floats:
        """(groups, cells) expected means over `groups` of steps; with `weights`, over cells too."""
        if self.bounds.are_set:
            return _means(lambda s, c: self.mean(s, c)[None], 1, groups, columns, weights)[0]
        factors = np.array([self.coefficients[group].mean(axis=0) for group in groups])
        if weights is None:
            return self.forecaster.decode(factors, self.start_maps, columns)
        return self.forecaster.area_mean(factors, self.start_maps, columns, weights)[:, None]

    def marginal_of(
        self, groups: list[Ints], columns: Ints, weights: Floats | None
    ) -> Marginal | Ensemble:
        """The distribution of each of the means of `mean_of`."""
        if all(len(group) == 1 for group in groups) and (weights is None or len(columns) == 1):
            return self.marginal(np.concatenate(groups), columns)
        sample, shares = columns, weights
        if weights is not None:
            count = _REGION_CELLS if self._is_normal else _SAMPLED_CELLS
            sample, shares = self.frame.sample(count, columns)
        if self._is_normal:
            deviations = self._noise.deviations_of_means(groups, sample, shares)
            return Marginal(self.mean_of(groups, columns, weights), deviations)
        values = self.members_of(self._sampled, ALL, groups, sample, shares)
        if weights is not None and shares is not None:
            values += self.mean_of(groups, columns, weights) - values.mean(axis=0)
            values = clipped(values, self.bounds.less(self.frame.reference[columns] @ weights))
        return Ensemble(values)

    def members_of(
        self,
        draws: Draws,
        members: slice,
        groups: list[Ints],
        columns: Ints,
        weights: Floats | None,
    ) -> Floats:
        """(members, groups, cells) paths of the means of `mean_of`."""
        count = len(draws.patterns[members])
        return _means(
            lambda s, c: self.members(draws, members, s, c), count, groups, columns, weights
        )

    @property
    def _noise(self) -> Noise:
        assert self.noise is not None
        return self.noise

    @property
    def _is_normal(self) -> bool:
        return not (self.bounds.are_set or len(self._noise.skews))

    @cached_property
    def _sampled(self) -> Draws:
        return self._noise.draw(_SAMPLED_MEMBERS, seed=0)

    def _centre(self, steps: Index, columns: Index) -> Floats:
        return self.forecaster.decode(self.coefficients[steps], self.start_maps, columns)

    def _limits(self, columns: Index) -> tuple[Floats | None, Floats | None]:
        return self.bounds.less(self.frame.reference[columns])


def _means(
    evaluate: Callable[[Ints, Ints], Floats],
    count: int,
    groups: list[Ints],
    columns: Ints,
    weights: Floats | None,
) -> Floats:
    """(count, groups, cells) means of what `evaluate` gives for steps and columns, tile by tile."""
    means = np.zeros((count, len(groups), len(columns) if weights is None else 1))
    for index, group in enumerate(groups):
        width = max(1, _TILE_VALUES // (count * len(group)))
        for first in range(0, len(columns), width):
            tile = slice(first, first + width)
            values = evaluate(group, columns[tile]).mean(axis=1, dtype=float)
            if weights is None:
                means[:, index, tile] = values
            else:
                means[:, index, 0] += values @ weights[tile]
    return means
