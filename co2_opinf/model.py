"""A fitted model, as users hold it."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from html import escape
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.checks import printable
from co2_opinf.field.output import write_forecast
from co2_opinf.forecasting.contents import Contents, Variable
from co2_opinf.forecasting.outlook import Outlook, targets_after
from co2_opinf.forecasting.question import Question
from co2_opinf.model_file import storage
from co2_opinf.opening import Source
from co2_opinf.writing import Destination


class Model:
    """A fitted method, from `fit`, `load_model` or ``result.models``.

    In a model of several variables, `provenance`, `bounds`, `energy`, `modes` and `rom` are
    dictionaries by variable, and so is each of the `settings`.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    @property
    def method(self) -> str:
        return self._contents.method

    @property
    def settings(self) -> dict[str, Any]:
        """What was chosen, or set. Given to `fit` with the same data, they make the same model."""
        return self._contents.settings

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
        region: Any = None,
        mean_over: str | None = None,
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
            the training climate (`anomaly`).
        region : "all", boolean DataArray or dict, optional
            Gives the area-weighted mean over, say, ``{"lat": (-5, 5), "lon": (190, 240)}``.
            Angles are in degrees, whatever the grid's units.
        mean_over : {"month", "season", "year"}, optional
            Gives the mean of each whole one. The first may have up to a tenth of its steps in the
            record; they count with their observed values.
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
            If `initial` is on another grid, the forcing falls short, a limit is passed, or the
            model diverges.
        """
        question = Question(quantiles, members, seed, region, mean_over, anomalies, terciles)
        outlook = Outlook.of(self._contents, initial, predictors, forcing, time, missing)
        targets = targets_after(self._contents.clock, outlook.end, steps, until)
        return outlook.forecast(targets, question)

    def save(self, path: Destination) -> None:
        """Write the model as one netCDF file, which `load_model` reads."""
        storage.write(self._contents, path)

    def write_forecast(self, forecast: xr.DataArray | xr.Dataset, path: Destination) -> None:
        """Write a forecast of this model as CF netCDF, block by block.

        The file has the bounds of the grid and of time, the start, and the model's identity.
        """
        storage.check_holds_no_model(path)
        contents = self._contents
        grids = [own.frame.grid for own in contents.variables.values()]
        attrs = {
            "title": f"Forecast by the co2_opinf method '{self.method}'",
            "model_id": contents.identity,
        }
        write_forecast(forecast, grids, contents.clock, attrs, path, contents.sources)

    def __repr__(self) -> str:
        contents = self._contents
        about, step = contents.first.provenance, contents.clock.step_label
        facts = [("trained", f"{about['first']} to {about['last']}, steps of {step}")]
        if contents.runs:
            facts.append(("runs", f"{len(contents.first.starts)} along {contents.runs}"))
        facts += [
            (kind, ", ".join(names))
            for kind in ("predictors", "forcing")
            if (names := getattr(contents, kind))
        ]
        for own in contents.variables.values():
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
        title = f"<co2_opinf.Model '{self.method}'{' of SYNTHETIC data' * contents.is_synthetic}>"
        return printable(
            "\n".join([title, *(f"  {name + ':':<11} {text}" for name, text in facts)])
        )

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"

    def _each(self, member: Callable[[Variable], Any]) -> Any:
        contents = self._contents
        if contents.is_dataset:
            return {name: member(own) for name, own in contents.variables.items()}
        return member(contents.first)

    def _by_name(self, member: Callable[[Variable], dict[str, Any]]) -> dict[str, Any]:
        return {
            f"{variable}: {name}" if self._contents.is_dataset else name: value
            for variable, own in self._contents.variables.items()
            for name, value in member(own).items()
        }


def contents_of(model: Model) -> Contents:
    """The insides of a model, for the other parts of this package."""
    return model._contents


def load_model(path: Destination) -> Model:
    """Read a model that `Model.save` or ``co2-opinf fit`` wrote.

    Raises
    ------
    co2_opinf.Error
        If the file is damaged, of another kind, or from a newer version.
    """
    return Model(storage.read(path))


def settings_text(settings: dict[str, Any]) -> str:
    """Settings on one line."""
    shown = {name: f"{v:.3g}" if isinstance(v, float) else v for name, v in settings.items()}
    return ", ".join(f"{name}={value}" for name, value in shown.items()) or "none"


def _modes_on_grid(variable: Variable) -> xr.DataArray:
    grid, maps = variable.frame.grid, variable.forecaster.pod[0]
    coords = {**grid.coords.coords, "mode": 1 + np.arange(len(maps))}
    values = variable.frame.on_grid(maps.copy()).reshape(len(maps), *grid.shape)
    return xr.DataArray(values, coords, ("mode", *grid.space_dims), name="modes")
