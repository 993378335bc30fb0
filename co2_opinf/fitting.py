"""`fit`."""

from collections.abc import Iterable, Mapping
from typing import Any

from co2_opinf.errors import SettingError
from co2_opinf.inputs import open_inputs
from co2_opinf.methods.catalogue import method_with
from co2_opinf.model import Model
from co2_opinf.opening import Source
from co2_opinf.training import train


def fit(
    source: Source | None = None,
    *,
    method: str = "anomaly",
    variable: str | Iterable[str] | None = None,
    start: object = None,
    end: object = None,
    time: str | None = None,
    missing: object = None,
    period: float | None = None,
    label: str | None = None,
    units: str | None = None,
    predictors: Mapping[str, Any] | None = None,
    forcing: Mapping[str, Any] | None = None,
    runs: str | None = None,
    bounds: Any = None,
    modes: int | None = None,
    progress: bool | None = None,
    **settings: Any,
) -> Model:
    """Fit one method to all of a field.

    Parameters
    ----------
    source : path, glob, address, list of those, or xarray or pandas object, optional
        As for `open_field`. By default, the OCO-2 record of `load_oco2`.
    method : str
        ``"anomaly"``, ``"paper"``, or one of the references.
    variable : str or list of str, optional
        A list makes one model of them all, whose forecasts are Datasets.
    start, end, time, missing, label, units
        As for `open_field`.
    period : float, optional
        Steps in a cycle, for a time axis without dates.
    predictors : dict, optional
        By name, fields or series on any grid that are known only up to a forecast's start.
    forcing : dict, optional
        By name, series that are known for the future too.
    runs : str, optional
        A dimension of independent runs, which forcing and predictors may have too.
    bounds : (low, high), optional
        What the variable can be; None for no limit on that side. By default they are found from
        the data and its metadata. For several variables, a dictionary.
    modes : int, optional
        By default 5 for `paper`, and up to 16 for `anomaly`, or 24 with forcing.
    progress : bool, optional
        By default, bars show on a terminal for work that lasts.
    **settings
        Fix what the method would otherwise choose, by the names in ``model.settings``.

    Raises
    ------
    co2_opinf.Error
        If the field cannot be modelled, a setting is wrong, or every candidate diverges.

    Examples
    --------
    >>> from co2_opinf import synthetic_xco2
    >>> model = fit(synthetic_xco2(days=800, shape=(7, 12)), degree=1)
    >>> model.forecast(until="2017-03", quantiles=[0.05, 0.95]).sizes
    Frozen({'quantile': 2, 'time': 21, 'lat': 7, 'lon': 12})
    """
    chosen = method_with(method, modes, settings)
    inputs = open_inputs(
        source,
        variable=variable,
        start=start,
        end=end,
        time=time,
        missing=missing,
        period=period,
        label=label,
        units=units,
        runs=runs,
        bounds=bounds,
        predictors=predictors,
        forcing=forcing,
        progress=progress,
    )
    if (inputs.predictors and method != "anomaly") or (inputs.forcing and not chosen.takes_forcing):
        unused = "predictors" if inputs.predictors else "forcing"
        raise SettingError(f"'{method}' takes no {unused}. Leave that out, or fit 'anomaly'.")
    training = train(inputs.prepared(None, progress), {method: chosen}, progress)
    if training.failures:
        raise training.failures[method]
    return training.models[method]
