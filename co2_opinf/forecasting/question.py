"""What is asked of a predictive distribution, and the labelled array that answers it."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import check_memory, one_of, real_number, whole_number
from co2_opinf.errors import SettingError
from co2_opinf.field.grid import Grid
from co2_opinf.field.labelling import labelled
from co2_opinf.field.lazy import computed_values
from co2_opinf.field.steps import as_slice, rows_at
from co2_opinf.forecasting.contents import Variable
from co2_opinf.forecasting.periods import Periods
from co2_opinf.forecasting.regions import Region
from co2_opinf.methods.distribution import Distribution
from co2_opinf.methods.forecaster import Start
from co2_opinf.methods.marginal import Ensemble, Marginal
from co2_opinf.methods.noise import Draws

MAX_MEMBERS = 10_000
MAX_MEMBER_STEPS = 5_000_000
CATEGORIES = ("below", "normal", "above")

# Sampled means are worked out for so many cells and periods at once.
_SAMPLED_AT_ONCE = 4096
_BYTES_PER_DRAW = 16
# Shares of the training range.
_TRACE_OF_AMOUNT, _TRACE_OF_FRACTION = 0.01, 0.05


@dataclass(frozen=True, eq=False)
class Question:
    """The options of `Model.forecast` that say what to give; they are checked on the way in."""

    quantiles: Any = None
    members: Any = None
    seed: Any = 0
    region: Any = None
    mean_over: str | None = None
    anomalies: bool = False
    terciles: bool = False

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Question":
        known = [field.name for field in fields(cls)]
        if unknown := sorted(set(options) - set(known)):
            raise SettingError(
                f"There is no option {unknown[0]!r} here. There are: {', '.join(known)}."
            )
        return cls(**options)

    def __post_init__(self) -> None:
        one_of("anomalies", self.anomalies, (True, False))
        one_of("terciles", self.terciles, (True, False))
        whole_number("seed", self.seed, 0, 2**63)
        if (self.quantiles is not None) + (self.members is not None) + self.terciles > 1:
            raise SettingError(
                "Ask for quantiles, for members or for terciles, not for both at once."
            )

    @cached_property
    def leading(self) -> xr.Variable | None:
        """The dimension that the answer has before the field's own."""
        values: Any
        if self.terciles:
            return xr.Variable("category", list(CATEGORIES), {"long_name": "third of the climate"})
        if self.quantiles is not None:
            levels = np.ravel(self.quantiles).tolist()
            whole_number("The number of quantiles", len(levels), 1, MAX_MEMBERS)
            values = np.array([real_number("A quantile", q, 1e-9, 1 - 1e-9) for q in levels])
            name, attrs = "quantile", {"long_name": "quantile"}
        elif self.members is not None:
            values = np.arange(
                whole_number("members", self.members, 1, MAX_MEMBERS), dtype=np.int32
            )
            name, attrs = "member", {"long_name": "ensemble member", "standard_name": "realization"}
        else:
            return None
        return xr.Variable(name, values, attrs | {"units": "1"}, {"_FillValue": None})

    def check(self, method: str, variable: Variable, steps: int) -> None:
        """Refuse, before any work, what this variable's forecast of so many `steps` cannot give."""
        if self.leading is not None and method != "anomaly":
            raise SettingError(f"'{method}' has no uncertainty. Fit the method 'anomaly' for that.")
        if self.leading is not None and (name := self.leading.dims[0]) in variable.frame.grid.dims:
            raise SettingError(
                f"The field has a dimension '{name}' already. Rename it, and fit again."
            )
        if self.members is not None:
            whole_number("members x steps", self.members * steps, 1, MAX_MEMBER_STEPS)
        if (self.anomalies or self.terciles) and variable.climatology is None:
            raise SettingError("This model file holds no climatology. Fit the model again.")


@dataclass(frozen=True, eq=False)
class Answer:
    """The values that a `question` asks of the `distribution` of a variable at the steps `targets`.

    Attributes
    ----------
    stream : int
        Forecasts of different streams, such as runs, have independent members under one seed.
    start : Start, optional
        Gives the values of the steps that the first period has before the forecast.
    """

    question: Question
    variable: Variable
    distribution: Distribution
    targets: Ints
    periods: Periods
    region: Region | None
    stream: int = 0
    start: Start | None = None

    @property
    def grid(self) -> Grid:
        """Of the answer, with attributes that say what its values are."""
        grid, question = (self.region or self.variable.frame).grid, self.question
        attrs, name = dict(grid.attrs), str(grid.attrs.get("long_name", grid.name or "the field"))
        means = [f"{grid.time_dim}: mean"] * bool(question.mean_over) + ["area: mean"] * bool(
            self.region
        )
        if means:
            attrs["cell_methods"] = " ".join(means)
        if self.region:
            attrs["region"] = self.region.description
        if question.terciles or question.anomalies:
            attrs.pop("standard_name", None)
            attrs["long_name"] = f"departure of {name} from its training climatology"
        if question.terciles:
            attrs |= {
                "long_name": f"probability of each third of the climate of {name}",
                "units": "1",
            }
        return replace(grid, attrs=attrs)

    def labelled(self) -> xr.DataArray:
        """As a DataArray, which is lazy if it is large."""
        leading, grid, frame = self.question.leading, self.grid, self.variable.frame
        if self.question.members is not None:
            self._draws  # noqa: B018
        count, stamps = 1 if leading is None else leading.size, self.periods.stamps
        dtype = np.dtype(float) if self.region else frame.dtype
        values = computed_values(grid, count, len(stamps), dtype, self)
        values = values[0] if leading is None else values
        return labelled(
            grid, values, frame.clock.times(stamps), stamps, frame.clock.calendar, leading
        )

    def __call__(self, leading: slice, periods: slice, cells: Ints) -> Floats:
        """(leading, periods, cells) values in the field's units; NaN where a cell is left out."""
        frame = self.variable.frame
        if self.region is not None:
            values = [self._of_region(leading, periods, cell) for cell in cells]
            return np.concatenate(values, axis=-1)
        columns = frame.columns[cells]
        kept = columns >= 0
        # A left-out cell borrows the first column, which is cheaper than scattering the rest.
        columns = np.maximum(columns, 0)
        tiles: Any
        if self.periods.groups is None:
            tiles = [as_slice(columns) if kept.all() and kept.size else columns]
        else:
            work = len(columns) * len(self.periods.groups[periods]) / _SAMPLED_AT_ONCE
            tiles = np.array_split(columns, int(np.clip(work, 1, max(len(columns), 1))))
        values = [self._values(leading, periods, tile, None) for tile in tiles]
        joined = (values[0] if len(values) == 1 else np.concatenate(values, -1)).astype(
            frame.dtype, copy=False
        )
        if not kept.all():
            joined[..., ~kept] = np.nan
        return joined

    def marginal(self, periods: slice, columns: Any, weights: Floats | None) -> Marginal | Ensemble:
        """The distribution of the departures from the reference, over the forecast's own steps."""
        return _marginal(
            self.distribution, self._groups(periods, weights), periods, columns, weights
        )

    def _of_region(self, leading: slice, periods: slice, cell: int) -> Floats:
        assert self.region is not None
        if self.region.columns[cell].size:
            return self._values(
                leading, periods, self.region.columns[cell], self.region.weights[cell]
            )
        return np.nan * self._values(leading, periods, np.zeros(1, int), np.ones(1))

    def _values(
        self, leading: slice, periods: slice, columns: Any, weights: Floats | None
    ) -> Floats:
        question, forecast = self.question, self.distribution
        groups = self._groups(periods, weights)
        has_begun = self.periods.begun.size > 0
        whole = self.periods.whole_groups[periods] if has_begun else groups
        ahead, behind = self._begun(periods, columns, weights) if has_begun else (1, 0)
        if question.terciles:
            thirds = _marginal(self._climate, whole, periods, columns, weights)
            edges = self._past_traces(thirds.quantiles(np.array([1, 2]) / 3), columns, weights)
            low, high = (edges - behind) / ahead
            ours = self.marginal(periods, columns, weights)
            below, not_above = ours.below(low), ours.below(high, or_at=True)
            return np.stack([below, np.maximum(not_above - below, 0), 1 - not_above])[leading]
        if question.quantiles is not None:
            assert question.leading is not None
            values = self.marginal(periods, columns, weights).quantiles(
                question.leading.values[leading]
            )
        elif question.members is None:
            values = _mean(forecast, groups, periods, columns, weights)[None]
        elif groups is None:
            values = forecast.members(self._draws, leading, periods, columns)
        else:
            values = forecast.members_of(self._draws, leading, groups, columns, weights)
        if has_begun:
            values = ahead * values + behind
        if question.anomalies:
            return values - _mean(self._climatology, whole, periods, columns, weights)
        reference = self.variable.frame.reference[columns]
        values += (reference if weights is None else reference @ weights).astype(values.dtype)
        # Adding the reference back may round a value on a bound to just outside it.
        return np.clip(values, *forecast.bounds, out=values) if forecast.bounds.are_set else values

    def _past_traces(self, edges: Floats, columns: Any, weights: Floats | None) -> Floats:
        """Where it is common to be on a bound, as with no ice, a trace more is still normal."""
        reference, (low, high) = self.variable.frame.reference[columns], edges
        floor, ceiling = self.variable.bounds.less(
            reference if weights is None else reference @ weights
        )
        share = _TRACE_OF_AMOUNT if floor is None or ceiling is None else _TRACE_OF_FRACTION
        trace = share * np.ptp(self.variable.provenance["range"])
        return np.stack(
            [
                low
                if ceiling is None
                else np.fmin(low, np.where(high >= ceiling, ceiling - trace, low)),
                high
                if floor is None
                else np.fmax(high, np.where(low <= floor, floor + trace, high)),
            ]
        )

    def _begun(self, periods: slice, columns: Ints, weights: Floats | None) -> tuple[Any, Any]:
        """A period's mean is ``ahead * mean of its forecast steps + behind``.

        Returns
        -------
        ahead, behind : (periods, 1) and (periods, cells) ndarrays
            They are 1 and 0, but for the period that the record reaches into.
        """
        groups, recorded = self.periods.whole_groups, self._recorded(columns).mean(axis=0)
        is_first = np.arange(len(groups))[periods, None] == 0
        share = is_first * self.periods.begun.size / len(groups[0])
        return 1 - share, share * (recorded if weights is None else recorded @ weights)

    def _recorded(self, columns: Ints) -> Floats:
        """(begun, cells) values. One that the start lacks has the first forecast step's anomaly."""
        assert self.start is not None
        begun = self.periods.begun
        values = self.distribution.mean(slice(1), columns).repeat(begun.size, axis=0)
        if self.variable.climatology is not None:
            normals = self._climatology.mean(slice(begun.size + 1), columns)
            values += normals[:-1] - normals[-1]
        places = rows_at(begun, self.start.origin - self.variable.forecaster.offsets)
        for row in np.flatnonzero(places >= 0):
            seen = self.start.snapshots[row, columns]
            np.copyto(values[places[row]], seen, where=~np.isnan(seen))
        return values

    def _groups(self, periods: slice, weights: Floats | None) -> list[Ints] | None:
        """The steps of each of `periods`; None for plain steps of single cells."""
        if self.periods.groups is not None:
            return self.periods.groups[periods]
        return None if weights is None else list(np.arange(len(self.targets))[periods, None])

    @cached_property
    def _draws(self) -> Draws:
        noise, members = self.distribution.noise, self.question.members
        assert noise is not None
        check_memory(
            "The ensemble", members * int(noise.leads[-1]) * len(noise.maps) * _BYTES_PER_DRAW
        )
        return noise.draw(
            members, [self.question.seed, self.stream] if self.stream else self.question.seed
        )

    @property
    def _all_steps(self) -> Ints:
        return np.concatenate([self.periods.begun, self.targets])

    @cached_property
    def _climatology(self) -> Distribution:
        assert self.variable.climatology is not None
        return Distribution.of_baseline(
            self.variable.frame, self.variable.climatology, self._all_steps
        )

    @cached_property
    def _climate(self) -> Distribution:
        """The values that the training data had in the season of the targets."""
        noise = self.variable.forecaster.climate_noise(self._all_steps)
        return replace(self._climatology, bounds=self.variable.bounds, noise=noise)


def _marginal(
    distribution: Distribution,
    groups: list[Ints] | None,
    steps: slice,
    columns: Any,
    weights: Floats | None,
) -> Marginal | Ensemble:
    if groups is None:
        return distribution.marginal(steps, columns)
    return distribution.marginal_of(groups, columns, weights)


def _mean(
    distribution: Distribution,
    groups: list[Ints] | None,
    steps: slice,
    columns: Any,
    weights: Floats | None,
) -> Floats:
    if groups is None:
        return distribution.mean(steps, columns)
    return distribution.mean_of(groups, columns, weights)
