"""A fitted model."""

import json
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.checks import printable
from co2_opinf.drivers.forcing import Forcing
from co2_opinf.drivers.predictors import Predictor
from co2_opinf.errors import OutputError
from co2_opinf.field.clock import Clock
from co2_opinf.forecasting.files import write_forecast
from co2_opinf.forecasting.labelled import labelled_forecast
from co2_opinf.forecasting.outlook import Outlook
from co2_opinf.forecasting.question import Question
from co2_opinf.forecasting.variable import Variable
from co2_opinf.marks import is_model
from co2_opinf.opening import Source
from co2_opinf.reading.selection import Selection
from co2_opinf.writing import Destination


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A `method`, fitted to one or more `variables`; from `fit`, `load_model` or ``result.models``.

    In a model of several variables, `provenance`, `bounds`, `energy`, `modes` and `rom` are
    dictionaries by variable, and so is each of the `settings`.

    Attributes
    ----------
    is_dataset : bool
        Whether the variables were given as a list, so that forecasts are Datasets.
    sources : tuple of str
        The files that it was trained on.
    selection : Selection
        How they were read, which holds for `initial` too.
    runs : str or None
        The dimension of the runs.
    """

    method: str
    variables: Mapping[str, Variable]
    is_dataset: bool
    sources: tuple[str, ...]
    selection: Selection
    runs: str | None = None
    predictors: Mapping[str, Predictor] = field(default_factory=dict)
    forcing: Mapping[str, Forcing] = field(default_factory=dict)

    @property
    def first(self) -> Variable:
        return next(iter(self.variables.values()))

    @property
    def clock(self) -> Clock:
        return self.first.frame.clock

    @property
    def is_synthetic(self) -> bool:
        owners: list[Any] = [*self.variables.values(), *self.predictors.values()]
        return any(each.frame.grid.is_synthetic for each in owners)

    @cached_property
    def identity(self) -> str:
        """The method, and a checksum of what it learnt; the same after saving and loading."""
        total = 0
        for variable in self.variables.values():
            total = zlib.crc32(json.dumps(variable.settings, default=float).encode(), total)
            states = [start.history.values for start in variable.starts.values()]
            for values in (variable.forecaster.maps, variable.frame.reference, *states):
                total = zlib.crc32(np.ascontiguousarray(values, "<f4").ravel().data, total)
        return f"{self.method}-{total:08x}"

    @property
    def settings(self) -> dict[str, Any]:
        """What was chosen, or set. Given to `fit` with the same data, they make the same model."""
        settings: dict[str, Any] = {}
        for name, variable in self.variables.items():
            for setting, value in variable.settings.items():
                own = tuple(value) if isinstance(value, list) else value
                settings.setdefault(setting, {})[name] = own
        return settings if self.is_dataset else {k: own[name] for k, own in settings.items()}

    @property
    def provenance(self) -> dict[str, Any]:
        """Where the data came from, what was masked or left out, and the libraries' versions."""
        return self._each(lambda own: own.provenance)

    @property
    def bounds(self) -> Any:
        """The lowest and highest value that a forecast can have; None where there is no limit."""
        return self._each(lambda own: own.bounds.plain)

    @property
    def energy(self) -> Any:
        """(r,) each mode's share of the variance; for `anomaly`, of the weighted anomalies."""
        return self._each(lambda own: own.forecaster.pod[1].copy())

    @property
    def modes(self) -> Any:
        """The POD modes on the grid, along a dimension ``mode`` that counts from 1."""
        return self._each(_modes_on_grid)

    @cached_property
    def rom(self) -> Any:
        """For `paper`, the `opinf.ROM` whose ``predict`` gives the forecast.

        Its state is the flattened field without the cells that were left out. Its time is in
        years (or cycles; or else steps) and ``rom.ddt_estimator.time_domain`` is the training's.
        """
        return self._each(lambda own: own.forecaster.rom(own.frame))

    @property
    def operators(self) -> dict[str, Any]:
        """The fitted opinf models of the latent states, by name. See docs/methods.md."""
        return self._by_name(lambda own: own.forecaster.operators(own.frame))

    @property
    def timescales(self) -> pd.DataFrame:
        """``decay`` time and ``period``, in steps, of each eigenmode of the linear dynamics.

        The slowest comes first, and the index names its operator. A mode that does not oscillate
        has an infinite period; one that adds up, an infinite decay; one that grows, a negative.
        """
        found = self._by_name(lambda own: own.forecaster.eigenvalues())
        rows = [(name, z) for name, own in found.items() for z in own if z.imag >= 0 and z != 0]
        values = np.array([value for _, value in rows], complex)
        with np.errstate(divide="ignore"):
            columns = {
                "decay": 1 / (0 - np.log(abs(values))),
                "period": 2 * np.pi / abs(np.angle(values)),
            }
        table = pd.DataFrame(columns, pd.Index([name for name, _ in rows], name="operator"))
        return table.iloc[np.argsort(-abs(values), kind="stable")]

    def forecast(
        self,
        steps: int | None = None,
        *,
        until: object = None,
        initial: Source | None = None,
        predictors: Mapping[str, Any] | None = None,
        forcing: Mapping[str, Any] | None = None,
        quantiles: float | Sequence[float] | None = None,
        members: int | None = None,
        seed: int = 0,
        terciles: bool = False,
        above: float | None = None,
        parts: bool = False,
        region: Any = None,
        mean_over: str | None = None,
        since: object = None,
        rise: bool = False,
        anomalies: bool = False,
        time: str | None = None,
        missing: object = None,
    ) -> Any:
        """Forecast on the input's grid and calendar. A large forecast is a lazy Dask array.

        Parameters
        ----------
        steps : int
            How many steps to forecast. Give this or `until`.
        until : str
            The last month or day, as ``YYYY-MM`` or ``YYYY-MM-DD``.
        initial : source, optional
            A newer field, from whose last step to start. Its earlier steps are drawn on too.
        predictors : dict, optional
            Newer values of the predictors. What they lack at the start counts as missing.
        forcing : dict, optional
            A scenario that covers the forecast. By default that of the fit, as far as it reaches.
        quantiles : sequence of float, optional
            Adds a ``quantile`` dimension (`anomaly` only).
        members : int, optional
            Adds a ``member`` dimension of paths that are coherent in space and time (`anomaly`).
        seed : int
            Seed of the members.
        terciles : bool
            Gives, along ``category``, the probabilities of the lower, middle and upper third of
            the season's training values (`anomaly`). The thresholds between them are the
            coordinates ``lower_tercile`` and ``upper_tercile``.
        above : float, optional
            Gives the probability of a value above this (`anomaly`).
        parts : bool
            Gives, along ``part``, what adds up to the forecast: the cycle with the mean, the trend,
            the past, and each predictor and forcing.
        region : "all", boolean DataArray or dict, optional
            Gives the area-weighted mean over, say, ``{"lat": (-5, 5), "lon": (190, 240)}``.
            Angles are in degrees, whatever the grid's units.
        mean_over : "month", "season", "year", or initials such as "OND", optional
            Gives the mean of each whole one, with steps weighed by their length. The first may have
            up to a tenth of its steps in the record; they count with their observed values.
        since : str, optional
            Puts the observed steps from this year, month or day on before the forecast.
        rise : bool
            Gives each value less the one a year earlier, observed or forecast.
        anomalies : bool
            Gives departures from the training climatology.
        time, missing
            As for `open_field`, for `initial`. By default those of the fit.

        Returns
        -------
        xarray.DataArray
            Or a Dataset, if the model was fitted to a list of variables.

        Raises
        ------
        co2_opinf.Error
            If `initial` is on another grid, the forcing falls short, a limit is passed, the model
            diverges, or `since` or `rise` needs steps that neither the model nor `initial` has.
        """
        question = Question(
            quantiles=quantiles,
            members=members,
            seed=seed,
            terciles=terciles,
            above=above,
            parts=parts,
            region=region,
            mean_over=mean_over,
            since=since,
            rise=rise,
            anomalies=anomalies,
        )
        outlook = Outlook.of(self, initial, predictors, forcing, time, missing)
        return labelled_forecast(outlook, steps, until, question)

    def save(self, path: Destination) -> None:
        """Write the model as one netCDF file, which `load_model` reads."""
        from co2_opinf.model_file import storage

        storage.write(self, path)

    def write_forecast(self, forecast: xr.DataArray | xr.Dataset, path: Destination) -> None:
        """Write a forecast of this model block by block: as CF netCDF or, by its suffix, as CSV.

        Time is the first dimension. The file has the start and the model's identity, and netCDF
        has the bounds of the grid and of time too.
        """
        if is_model(Path(path).expanduser()):
            raise OutputError(
                f"{path} holds a fitted model, which would be lost. Choose another name."
            )
        write_forecast(self, forecast, path)

    def __repr__(self) -> str:
        about, step = self.first.provenance, self.clock.step_label
        facts = [("trained", f"{about['first']} to {about['last']}, steps of {step}")]
        if self.runs:
            facts.append(("runs", f"{len(self.first.starts)} along {self.runs}"))
        facts += [
            (kind, ", ".join(names))
            for kind in ("predictors", "forcing")
            if (names := getattr(self, kind))
        ]
        for own in self.variables.values():
            energy = own.forecaster.pod[1]
            facts.append(
                ("field", f"{own.frame.grid.label}, {own.frame.grid.sizes or 'one series'}")
            )
            facts.append(("settings", settings_text(own.settings)))
            if energy.size:
                facts.append(
                    ("energy", f"{energy.sum():.2%} in {energy.size} mode{'s' * (energy.size > 1)}")
                )
            facts += [("note", note) for note in own.provenance.get("notes", ())]
        title = f"<co2_opinf.Model '{self.method}'{' of SYNTHETIC data' * self.is_synthetic}>"
        return printable(
            "\n".join([title, *(f"  {name + ':':<11} {text}" for name, text in facts)])
        )

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def _each(self, member: Callable[[Variable], Any]) -> Any:
        if self.is_dataset:
            return {name: member(own) for name, own in self.variables.items()}
        return member(self.first)

    def _by_name(self, member: Callable[[Variable], dict[str, Any]]) -> dict[str, Any]:
        return {
            f"{variable}: {name}" if self.is_dataset else name: value
            for variable, own in self.variables.items()
            for name, value in member(own).items()
        }


def load_model(path: Destination) -> Model:
    """Read a model that `Model.save` or ``co2-opinf fit`` wrote.

    Raises
    ------
    co2_opinf.Error
        If the file is damaged, of another kind, or from a newer version.
    """
    # The model file is laid out by the classes here.
    from co2_opinf.model_file import storage

    return storage.read(path)


def settings_text(settings: dict[str, Any]) -> str:
    """Settings on one line."""
    shown = {name: f"{v:.3g}" if isinstance(v, float) else v for name, v in settings.items()}
    return ", ".join(f"{name}={value}" for name, value in shown.items()) or "none"


def _modes_on_grid(variable: Variable) -> xr.DataArray:
    grid, maps = variable.frame.grid, variable.forecaster.pod[0]
    coords = {**grid.coords.coords, "mode": 1 + np.arange(len(maps))}
    values = variable.frame.on_grid(maps.copy()).reshape(len(maps), *grid.shape)
    return xr.DataArray(values, coords, ("mode", *grid.space_dims), name="modes")
