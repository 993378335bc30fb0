"""What is asked of a forecast: a weighting over time, one over space, and what to say of each."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import ALL, Floats, Ints
from co2_opinf.checks import one_of, real_number, whole_number
from co2_opinf.errors import SettingError
from co2_opinf.field.clock import Clock, position_of
from co2_opinf.field.weighting import Weighting
from co2_opinf.forecasting.climate import Climate
from co2_opinf.forecasting.forecast import Forecast, kept_climate, slack_at
from co2_opinf.forecasting.parts import part_names, parts_of
from co2_opinf.forecasting.periods import Periods, months_in

if TYPE_CHECKING:
    from co2_opinf.model import Model

MAX_MEMBERS = 10_000
MAX_MEMBER_STEPS = 5_000_000
CATEGORIES = ("below", "normal", "above")

_CLIMATES_KEPT = 16


@dataclass(frozen=True, eq=False)
class Question:
    """The options of `Model.forecast` that say what to give; they are checked on the way in."""

    quantiles: Any = None
    members: Any = None
    seed: Any = 0
    terciles: bool = False
    above: Any = None
    parts: bool = False
    region: Any = None
    mean_over: str | None = None
    since: object = None
    rise: bool = False
    anomalies: bool = False

    @classmethod
    def of(cls, options: dict[str, Any]) -> "Question":
        known = [field.name for field in fields(cls)]
        if unknown := sorted(set(options) - set(known)):
            raise SettingError(
                f"There is no option {unknown[0]!r} here. There are: {', '.join(known)}."
            )
        return cls(**options)

    def __post_init__(self) -> None:
        for switch in ("terciles", "parts", "rise", "anomalies"):
            one_of(switch, getattr(self, switch), (True, False))
        whole_number("seed", self.seed, 0, 2**63)
        if self.quantiles is not None:
            whole_number("The number of quantiles", len(self.levels), 1, MAX_MEMBERS)
        if self.members is not None:
            whole_number("members", self.members, 1, MAX_MEMBERS)
        if self.above is not None:
            # What xarray and NumPy reduce to is one number too.
            limit = self.above.item() if getattr(self.above, "shape", None) == () else self.above
            object.__setattr__(self, "above", real_number("above", limit, -1e300, 1e300))
        if self.mean_over is not None:
            months_in(self.mean_over)
        if len(asked := self._asked) > 1:
            raise SettingError(f"Ask for {asked[0]} or for {asked[1]}, not for both at once.")

    @property
    def statistic(self) -> str:
        """What is said of each value: its "mean", or the name of the option that asks for more."""
        return next(iter(self._asked), "mean")

    @property
    def gives_odds(self) -> bool:
        return self.statistic in ("terciles", "above")

    @property
    def levels(self) -> Floats:
        given = np.ravel(self.quantiles).tolist()
        return np.array([real_number("A quantile", each, 1e-9, 1 - 1e-9) for each in given])

    def only(self, **statistic: Any) -> "Question":
        """The mean of the same values, or whatever else the one option given asks of them."""
        plain: dict[str, Any] = {"terciles": False, "parts": False}
        plain |= dict.fromkeys(("quantiles", "members", "above"))
        return replace(self, **plain | statistic)

    def leading(self, model: "Model") -> xr.Variable | None:
        """The dimension that the answer has before the field's own."""
        values: Any
        match self.statistic:
            case "terciles":
                attrs = {"long_name": "third of the climate"}
                return xr.Variable("category", list(CATEGORIES), attrs)
            case "parts":
                return xr.Variable("part", part_names(model), {"long_name": "part of the forecast"})
            case "quantiles":
                name, values, attrs = "quantile", self.levels, {"long_name": "quantile"}
            case "members":
                name, values = "member", np.arange(self.members, dtype=np.int32)
                attrs = {"long_name": "ensemble member", "standard_name": "realization"}
            case _:
                return None
        return xr.Variable(name, values, attrs | {"units": "1"}, {"_FillValue": None})

    def check(self, model: "Model", steps: int) -> None:
        """Refuse, before any work, what a forecast of so many `steps` cannot give."""
        leading = self.leading(model)
        if self.members is not None:
            whole_number("members x steps", self.members * steps, 1, MAX_MEMBER_STEPS)
        for variable in model.variables.values():
            if self.statistic not in ("mean", "parts") and not variable.forecaster.has_spread:
                raise SettingError(
                    f"'{model.method}' has no uncertainty. Fit the method 'anomaly' for that."
                )
            if leading is not None and (name := leading.dims[0]) in variable.frame.grid.dims:
                raise SettingError(
                    f"The field has a dimension '{name}' already. Rename it, and fit again."
                )
            if (self.anomalies or self.parts) and variable.climatology is None:
                raise SettingError("This model file holds no climatology. Fit the model again.")

    def periods(self, clock: Clock, steps: Ints) -> Periods:
        return Periods.of(clock, steps, self.mean_over, self.rise)

    def first_since(self, periods: Periods) -> int:
        """The first of `periods` that begins on the date `since` or later, if there is one."""
        if self.since is None:
            return len(periods)
        position = position_of(self.since, periods.clock.calendar, "since")[0]
        return int(np.searchsorted(periods.positions, position))

    def answer(
        self,
        model: "Model",
        forecast: Forecast,
        periods: Periods,
        places: Weighting,
        leading: slice = ALL,
    ) -> Floats:
        """(leading, periods, places) values: in the field's units, or probabilities."""
        match self.statistic:
            case "terciles":
                thirds = forecast.thirds(periods, places, self._climate(forecast, periods, places))
                marginals = forecast.marginals(periods, places)
                below = np.dstack([thirds.at(some).odds(own) for some, own in marginals])
                values = np.diff(below, axis=0, prepend=0, append=1)[leading]
            case "above":
                edge = self.above - self._zero(forecast, periods, places)
                edge = np.atleast_2d(edge + slack_at(forecast.variable, places))
                marginals = forecast.marginals(periods, places)
                values = 1 - np.hstack([own.below(edge[:, some]) for some, own in marginals])[None]
            case "parts":
                values = parts_of(model, forecast, periods, places)
                values[0] += self._zero(forecast, periods, places)
                values = values[leading]
            case "quantiles":
                values = forecast.quantiles(periods, places, self.levels[leading])
                return self.in_units(values, forecast, periods, places)
            case "members":
                paths = forecast.members(periods, places, self.members, self.seed, leading)
                return self.in_units(paths, forecast, periods, places)
            case _:
                return self.in_units(
                    forecast.mean(periods, places)[None], forecast, periods, places
                )
        return values + 0 * forecast.reference(periods, places)

    def thresholds(
        self,
        forecast: Forecast,
        periods: Periods,
        places: Weighting,
        leading: slice = ALL,
    ) -> Floats:
        """(leading, periods, places) of the two values between the thirds."""
        climate = self._climate(forecast, periods, places)
        if np.isnan(thresholds := climate.thirds(periods).thresholds).any():
            thresholds = forecast.thirds(periods, places, climate).thresholds
        return self.in_units(thresholds[leading], forecast, periods, places)

    def in_units(
        self, departures: Floats, forecast: Forecast, periods: Periods, places: Weighting
    ) -> Floats:
        """(..., periods, places) `departures`, which it overwrites, as values or as anomalies."""
        departures += self._zero(forecast, periods, places).astype(departures.dtype)
        limits = forecast.limits(periods)
        if self.anomalies or not limits.are_set:
            return departures
        # Adding the reference back may round a value on a bound to just outside it.
        return np.clip(departures, *limits, out=departures)

    @property
    def _asked(self) -> list[str]:
        options = ("quantiles", "members", "terciles", "above", "parts")
        given = {name: getattr(self, name) for name in options}
        return [name for name, value in given.items() if value is not None and value is not False]

    def _climate(self, forecast: Forecast, periods: Periods, places: Weighting) -> Climate:
        """The odds, their thresholds and each of a fit's hindcasts ask for the same."""
        key = forecast.variable, places.items.tobytes()
        if (climate := self._climates.get(key)) is None:
            if len(self._climates) >= _CLIMATES_KEPT:
                self._climates.clear()
            climate = self._climates[key] = kept_climate(forecast.variable, periods, places)
        return climate

    @cached_property
    def _climates(self) -> dict[Any, Climate]:
        return {}

    def _zero(self, forecast: Forecast, periods: Periods, places: Weighting) -> Floats:
        """What a departure of 0 is in the answer."""
        reference = forecast.reference(periods, places)
        return 0 * reference - forecast.normal(periods, places) if self.anomalies else reference
