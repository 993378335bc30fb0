"""A fitted model, as users hold it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from html import escape
from statistics import NormalDist
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf import model_file
from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import real_number, whole_number
from co2_opinf.errors import DataError, DivergenceError, SettingError
from co2_opinf.field.labelling import labelled
from co2_opinf.field.lazy import computed_values
from co2_opinf.field.output import write_field
from co2_opinf.field.steps import rows_at
from co2_opinf.methods.anomaly.forecaster import Anomaly
from co2_opinf.methods.expansion import Expansion, grid_values, member_values, quantile_values
from co2_opinf.methods.start import Start
from co2_opinf.reading.matrix import Matrix
from co2_opinf.reading.opening import Source, open_record
from co2_opinf.reading.record import Record
from co2_opinf.reading.selection import Selection
from co2_opinf.writing import Destination

MAX_STEPS = 1_000_000
MAX_MEMBERS = 10_000
MAX_MEMBER_STEPS = 5_000_000

# A field that lies wholly this many training ranges away is in other units.
_RANGES_AWAY = 4
_INITIAL_FILES = "initial_files"


@dataclass(frozen=True, eq=False, repr=False)
class Model(model_file.Contents):
    """A fitted method, from `fit`, `load_model` or ``result.models``.

    Attributes
    ----------
    method : str
    settings : dict
        What was chosen, or set.
    provenance : dict
        Where the data came from, the training period, and the libraries' versions.
    """

    @property
    def energy(self) -> Floats:
        """(r,) each mode's share of the variance; for `anomaly`, of the weighted anomalies."""
        return self.forecaster.pod[1].copy()

    @property
    def modes(self) -> xr.DataArray:
        """The POD modes on the grid, along a dimension ``mode`` that counts from 1."""
        grid = self.frame.grid
        maps = self.forecaster.pod[0]
        coords = {**grid.coords.coords, "mode": 1 + np.arange(len(maps))}
        values = self.frame.on_grid(maps.copy()).reshape(len(maps), *grid.shape)
        return xr.DataArray(values, coords, ("mode", *grid.space_dims), name="modes")

    @cached_property
    def rom(self) -> Any:
        """For `paper`, the `opinf.ROM` whose ``predict`` gives the forecast.

        Its state is the flattened field without the cells that were left out. Its time is in
        years (or cycles; or else steps) and ``rom.ddt_estimator.time_domain`` is the training's.
        """
        return self.forecaster.rom(self.frame)

    def forecast(
        self,
        steps: int | None = None,
        *,
        until: object = None,
        initial: Source | None = None,
        quantiles: float | Sequence[float] | None = None,
        members: int | None = None,
        seed: int = 0,
    ) -> xr.DataArray:
        """Forecast on the input's grid and calendar. A large forecast is a lazy Dask array.

        Parameters
        ----------
        steps : int
            How many steps to forecast. Give this or `until`.
        until : str
            The last month or day, as ``YYYY-MM`` or ``YYYY-MM-DD``.
        initial : source, optional
            A newer field, from whose last step to start. `anomaly` also draws on its earlier steps.
        quantiles : sequence of float, optional
            Adds a ``quantile`` dimension (`anomaly` only).
        members : int, optional
            Adds a ``member`` dimension of paths that are coherent in space and time (`anomaly`).
        seed : int
            Seed of the members.

        Raises
        ------
        co2_opinf.Error
            If `initial` is on another grid, a limit is passed, or the model diverges.
        """
        record = (
            None if initial is None else open_record(initial, Selection(), onto=self.frame.grid)
        )
        start = self.start if record is None else self._start_from(record)
        targets = self._targets(start, steps, until)
        leads, frame = targets - start.origin, self.frame
        leading = self._leading_dimension(quantiles, members, len(leads))
        mean = self.mean_values(start, targets)
        evaluate: Any = mean
        if leading is not None:
            assert isinstance(self.forecaster, Anomaly)
            spread, maps = self.forecaster.spread, self.forecaster.noise_maps
            kind = self.forecaster.start_kinds(start.history, np.array([start.origin]))[0]
            if members is None:
                offsets = np.array([NormalDist().inv_cdf(level) for level in leading.values])
                evaluate = partial(
                    quantile_values, mean, offsets, spread.variances(leads, kind), maps
                )
            else:
                seed = whole_number("seed", seed, 0, 2**63)
                evaluate = partial(
                    member_values, mean, spread.draws(leads, kind, members, seed), maps
                )
        on_grid = partial(grid_values, evaluate, frame.columns, frame.reference)
        count = 1 if leading is None else leading.size
        values = computed_values(frame.grid, count, len(leads), frame.dtype, on_grid)
        clock, stamps = frame.clock, frame.clock.stamps(targets)
        forecast = labelled(
            frame.grid,
            values[0] if leading is None else values,
            clock.times(stamps),
            stamps,
            clock.calendar,
            leading,
        )
        forecast.encoding[_INITIAL_FILES] = record.sources if record else ()
        return forecast

    def mean_values(self, start: Start, targets: Ints) -> "Expansion":
        """The forecast at the steps `targets`, not yet multiplied out."""
        forecaster, origin = self.forecaster, np.array([start.origin])
        coefficients = forecaster.coefficients(start.history, origin, targets - start.origin)[0]
        diverged = ~np.isfinite(coefficients).all(axis=1)
        if diverged.any():
            raise DivergenceError(
                f"The '{self.method}' forecast diverges at its step {diverged.argmax() + 1:,}, "
                f"{self.frame.clock.label(targets[diverged][0])}. "
                "The steps before that may be running away too. Use the method 'anomaly'."
            )
        start_maps = forecaster.start_maps(
            start.snapshot_steps, start.snapshots, self.frame.weights
        )
        return Expansion(forecaster, coefficients, start_maps)

    def save(self, path: Destination) -> None:
        """Write the model as one netCDF file, which `load_model` reads."""
        model_file.write(self, path)

    def write_forecast(self, forecast: xr.DataArray, path: Destination) -> None:
        """Write a forecast of this model as CF netCDF with the grid's bounds, block by block."""
        title = f"Forecast by the co2_opinf method '{self.method}'"
        inputs = (*self.sources, *forecast.encoding.get(_INITIAL_FILES, ()))
        write_field(forecast, self.frame.grid, title, path, inputs)

    def __repr__(self) -> str:
        grid, about, step = self.frame.grid, self.provenance, self.frame.clock.step_label
        lines = [
            f"<co2_opinf.Model '{self.method}'{' of SYNTHETIC data' if grid.is_synthetic else ''}>",
            f"  field:    {grid.label}, {grid.sizes}",
            f"  trained:  {about['first']} to {about['last']}, steps of {step}",
            f"  settings: {settings_text(self.settings)}",
        ]
        if self.energy.size:
            lines.append(f"  energy:   {self.energy.sum():.2%} in {self.energy.size} modes")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def _start_from(self, record: Record) -> Start:
        steps = self.frame.clock.locate(record.stamps, record.calendar)
        matrix = Matrix(record, steps, self.frame)
        start = self.start.renewed(matrix, self.forecaster)
        values = matrix.read(rows_at(steps, start.history.steps[-1:]))[0] + self.frame.reference
        (lowest, highest), low, high = (
            self.provenance["range"],
            np.nanmin(values),
            np.nanmax(values),
        )
        if max(low - highest, lowest - high) > _RANGES_AWAY * (highest - lowest):
            raise DataError(
                f"The initial field ends with values from {low:.4g} to {high:.4g}, but the model "
                f"was trained on {lowest:.4g} to {highest:.4g}. Convert it to the model's units."
            )
        return start

    def _targets(self, start: Start, steps: int | None, until: object) -> Ints:
        clock = self.frame.clock
        if (steps is None) == (until is None):
            raise SettingError("Say how far to forecast with either steps or until.")
        if until is None:
            return clock.following(start.end, whole_number("steps", steps, 1, MAX_STEPS))
        targets = clock.until(until, start.end, MAX_STEPS)
        if targets.size == 0:
            first = clock.label(clock.following(start.end, 1)[0])
            raise SettingError(f"until={until} is before the forecast's first step, {first}.")
        if targets.size > MAX_STEPS:
            raise SettingError(f"until={until} is past the limit of {MAX_STEPS:,} steps.")
        return targets

    def _leading_dimension(self, quantiles: Any, members: Any, steps: int) -> xr.Variable | None:
        if quantiles is None and members is None:
            return None
        if quantiles is not None and members is not None:
            raise SettingError("Ask for quantiles or for members, not for both at once.")
        if not isinstance(self.forecaster, Anomaly):
            raise SettingError(
                f"'{self.method}' has no uncertainty. Fit the method 'anomaly' for that."
            )
        if members is None:
            levels = [
                real_number("A quantile", q, 1e-9, 1 - 1e-9) for q in np.ravel(quantiles).tolist()
            ]
            whole_number("The number of quantiles", len(levels), 1, MAX_MEMBERS)
            name, values, attrs = "quantile", np.array(levels), {"long_name": "quantile"}
        else:
            whole_number("members", members, 1, MAX_MEMBERS)
            whole_number("members x steps", members * steps, 1, MAX_MEMBER_STEPS)
            name, values = "member", np.arange(members, dtype=np.int32)
            attrs = {"long_name": "ensemble member", "standard_name": "realization"}
        if name in self.frame.grid.dims:
            raise SettingError(
                f"The field has a dimension '{name}' already. Rename it, and fit again."
            )
        return xr.Variable(name, values, attrs | {"units": "1"}, {"_FillValue": None})


def load_model(path: Destination) -> Model:
    """Read a model that `Model.save` or ``co2-opinf fit`` wrote.

    Raises
    ------
    co2_opinf.Error
        If the file is damaged, of another kind, or from a newer version.
    """
    return Model(**vars(model_file.read(path)))


def settings_text(settings: dict[str, Any]) -> str:
    """Settings on one line."""
    shown = {name: f"{v:.3g}" if isinstance(v, float) else v for name, v in settings.items()}
    return ", ".join(f"{name}={value}" for name, value in shown.items()) or "none"
