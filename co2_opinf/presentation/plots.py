"""The figures of a result, as users call them.

Each takes `variable`, which by default is the first.
"""

from collections.abc import Sequence

from matplotlib.figure import Figure

from co2_opinf.checks import one_of, whole_number
from co2_opinf.errors import SettingError
from co2_opinf.experiment.result import Result
from co2_opinf.model import Model
from co2_opinf.presentation import maps, series, skill
from co2_opinf.presentation.canvas import Canvas
from co2_opinf.verification.outcome import Outcome


def plot_maps(
    result: Result,
    method: str | None = None,
    step: int | None = None,
    *,
    variable: str | None = None,
    anomalies: bool = False,
) -> Figure:
    """Data, forecast and error at one test step, on shared scales. Of runs, it shows the first.

    One series or a few stations are drawn along time instead, with any `step` marked.

    Parameters
    ----------
    method : str, optional
        By default every model that is not a reference, one row each.
    step : int, optional
        Of the test interval, counted from 1. By default 338 as in the paper, or else the last.
    anomalies : bool
        Show departures from the training climatology.
    """
    outcome = _outcome(result, variable)
    methods = outcome.leading if method is None else [outcome.scored_method(method)]
    if step is not None:
        step = whole_number("step", step, 1, len(outcome.test_steps))
    if Canvas.of(outcome.frame).is_few_series:
        return series.draw_stations(outcome, methods, step, anomalies=anomalies)
    return maps.draw_maps(outcome, methods, [step or maps.usual_step(outcome)], anomalies=anomalies)


def plot_modes(
    source: Result | Model, method: str | None = None, *, variable: str | None = None
) -> Figure:
    """The leading POD modes of a model, or of a result's `method`, and their energy."""
    if isinstance(source, Model):
        model = source
    else:
        outcome = _outcome(source, variable)
        model = outcome.models[outcome.fitted_method(method)]
    names = tuple(model.variables)
    name = names[0] if variable is None else one_of("variable", variable, names)
    return maps.draw_modes(model, name)


def plot_latent(
    result: Result,
    method: str | None = None,
    modes: Sequence[int] | None = None,
    *,
    variable: str | None = None,
) -> Figure:
    """Latent variables of the data against those of a model's forecast.

    Parameters
    ----------
    method : str, optional
        By default `paper`, if it was fitted.
    modes : sequence of int, optional
        Counted from 1. By default 1 and 4, as in the paper.
    """
    outcome = _outcome(result, variable)
    name = outcome.fitted_method(method or ("paper" if "paper" in outcome.models else None))
    return series.draw_latent(outcome, name, modes)


def plot_area_mean(result: Result, *, variable: str | None = None) -> Figure:
    """The area mean of the data and of each model's forecast, with the 90% band of `anomaly`."""
    return series.draw_area_mean(_outcome(result, variable))


def plot_skill(result: Result, *, variable: str | None = None) -> Figure:
    """RMSE by lead of every method, restarted from observed test states."""
    return skill.draw_errors(_outcome(result, variable))


def _outcome(result: Result, variable: str | None) -> Outcome:
    if not isinstance(result, Result):
        raise SettingError(
            f"This figure is of what run_experiment returns, not of a {type(result).__name__}. "
            "For a model, use plot_forecast."
        )
    return result.outcome(variable)
