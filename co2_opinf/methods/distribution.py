"""The predictive distribution of one forecast, and of any weighted sum of its values.

Values are departures from the frame's reference. `times` weighs its steps, and `places` the
columns of the frame.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from co2_opinf.arrays import ALL, Floats, Index, Ints, slices
from co2_opinf.field.frame import Frame
from co2_opinf.field.weighting import Weighting
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.bounds import UNBOUNDED, Bounds
from co2_opinf.methods.forecaster import Forecaster
from co2_opinf.methods.marginal import Ensemble, Marginal, clipped
from co2_opinf.methods.noise import Draws, Noise
from co2_opinf.methods.references import Regressed

# The spread of a region's mean is worked out on so many of its cells.
_REGION_CELLS = 4096
# Means of skewed or bounded values are sampled: by so many members, on so many cells of a region.
_SAMPLED_MEMBERS, _SAMPLED_CELLS = 1000, 256
_SAMPLED_AT_ONCE = 4096
_TILE_VALUES, _TILE_STEPS = 2**18, (8, 64)


@dataclass(frozen=True, eq=False)
class Distribution:
    """At `steps`: ``coefficients @ [forecaster.maps, start_maps]``, plus noise, within `bounds`.

    Attributes
    ----------
    find_noise : callable or None
        Gives the noise, which takes time and which most means do not need.
    """

    frame: Frame
    forecaster: Forecaster
    steps: Ints
    coefficients: Floats
    start_maps: Floats
    bounds: Bounds = UNBOUNDED
    find_noise: Callable[[], Noise] | None = None

    @classmethod
    def of_baseline(cls, frame: Frame, baseline: Baseline, steps: Ints) -> "Distribution":
        return cls(frame, Regressed(baseline), steps, baseline.terms(steps), baseline.maps[:0])

    @cached_property
    def noise(self) -> Noise:
        assert self.find_noise is not None
        return self.find_noise()

    def mean(self, times: Weighting, places: Weighting) -> Floats:
        """(times, places) expected values."""
        if places.is_single:
            return self.mean_at(times, places.index)
        if not self._is_linear:
            return self._weighed(self._means, 1, times, places)[0]
        factors = times.sums(self.coefficients[self._rows(times)])
        return np.stack(
            [self.forecaster.area_mean(factors, self.start_maps, *own) for own in places], -1
        )

    def mean_at(self, times: Weighting, columns: Index) -> Floats:
        """The same for single cells."""
        if self._is_linear:
            factors = times.sums(self.coefficients[self._rows(times)])
            return self.forecaster.decode(factors, self.start_maps, columns)
        if times.is_single:
            return times.sums(self._means(self._rows(times), columns)[0])
        cells = Weighting.each(np.arange(self.frame.cells.size)[columns])
        return self._weighed(self._means, 1, times, cells)[0]

    def marginals(
        self, times: Weighting, places: Weighting
    ) -> Iterator[tuple[slice, Marginal | Ensemble]]:
        """The distribution of each of the (times, places) values, for some places at a time."""
        if times.is_single and places.is_single:
            own = self._marginal(self._rows(times), places.index)
            yield ALL, own.rescaled(times.weights[:, None], 0)
        elif self._is_normal:
            rows, sample = times.with_items(self._rows(times)), self._sample(places, _REGION_CELLS)
            yield ALL, Marginal(self.mean(times, places), self.noise.deviations_of(rows, sample))
        else:
            width = max(_SAMPLED_AT_ONCE // len(times), 1)
            for some in slices(len(places), width):
                sample = self._sample(places[some], _SAMPLED_CELLS)
                values = self.members(self._sampled, ALL, times, sample)
                if not places.is_single:
                    values += self.mean(times, places[some]) - values.mean(axis=0)
                yield some, Ensemble(np.sort(values, axis=0))

    def members(self, draws: Draws, members: slice, times: Weighting, places: Weighting) -> Floats:
        """(members, times, places) paths, which are coherent in space and time."""

        def paths(rows: Ints, columns: Index) -> Floats:
            errors = self.noise.values(draws, members, rows, columns)
            if self._is_normal:
                return np.add(errors, self._centre(rows, columns), out=errors)
            marginal = self._marginal(rows, columns)
            return marginal.at_scores(errors / np.maximum(marginal.deviation, 1e-300))

        if times.is_single and places.is_single:
            return times.sums(paths(self._rows(times), places.index).swapaxes(0, 1)).swapaxes(0, 1)
        return self._weighed(paths, len(draws.patterns[members]), times, places)

    @property
    def _is_linear(self) -> bool:
        """Whether a sum of values is the value of the sum of their coefficients."""
        return self.forecaster.is_linear and not self.bounds.are_set

    @property
    def _is_normal(self) -> bool:
        return not (self.bounds.are_set or len(self.noise.skews))

    @cached_property
    def _sampled(self) -> Draws:
        return self.noise.draw(_SAMPLED_MEMBERS, seed=0)

    def _rows(self, times: Weighting) -> Ints:
        return np.searchsorted(self.steps, times.items)

    def _sample(self, places: Weighting, count: int) -> Weighting:
        if places.is_single:
            return places
        return Weighting.of(self.frame.sample(count, columns) for columns, _ in places)

    def _centre(self, rows: Ints, columns: Index) -> Floats:
        return self.forecaster.decode(self.coefficients[rows], self.start_maps, columns)

    def _limits(self, columns: Index) -> tuple[Floats | None, Floats | None]:
        return self.bounds.less(self.frame.reference[columns])

    def _means(self, rows: Ints, columns: Index) -> Floats:
        """(1, rows, cells) expected values. Noise moves a mean that is near a bound."""
        if self.find_noise is None or not self.bounds.are_set:
            return clipped(self._centre(rows, columns), self._limits(columns))[None]
        return self._marginal(rows, columns).mean.astype(self.frame.dtype)[None]

    def _marginal(self, rows: Ints, columns: Index) -> Marginal:
        deviations, skew = self.noise.deviations(rows, columns), self.noise.skew(rows, columns)
        centre = self._centre(rows, columns)
        return Marginal(centre, deviations, skew, self._limits(columns)).recentred()

    def _weighed(
        self,
        evaluate: Callable[[Ints, Index], Floats],
        count: int,
        times: Weighting,
        places: Weighting,
    ) -> Floats:
        """(count, times, places) sums of what `evaluate` gives for rows and columns, in tiles."""
        sums, rows = np.zeros((count, len(times), len(places))), self._rows(times)
        length = int(np.clip(_TILE_VALUES // (count * len(places.items)), *_TILE_STEPS))
        width = max(_TILE_VALUES // (count * min(length, len(rows))), 1)
        for tile in slices(len(places.items), width):
            where, over_cells = (tile, None) if places.is_single else places.share_of(tile)
            for some in slices(len(rows), length):
                values = evaluate(rows[some], places.items[tile])
                when, over_steps = times.share_of(some)
                sums[:, when, where] += over_steps @ (
                    values if over_cells is None else values @ over_cells.T
                )
        return sums
