"""Every built-in method: how it is fitted, what it is once fitted, and what users may set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from co2_opinf.checks import one_of, real_number, whole_number
from co2_opinf.errors import SettingError
from co2_opinf.methods import references
from co2_opinf.methods.anomaly.forecaster import Anomaly
from co2_opinf.methods.design import MAX_HARMONICS
from co2_opinf.methods.forecaster import Fit, Forecaster
from co2_opinf.methods.paper.fit import fit_paper
from co2_opinf.methods.paper.forecaster import Paper
from co2_opinf.methods.pod import MAX_MODES
from co2_opinf.methods.survey import Survey
from co2_opinf.passes import Plan

Planner = Callable[[Survey], Plan[Fit]]

_MAX_LAGS = 12
_SCHEMES = ("fwd1", "fwd2", "bwd1", "bwd2", "ctr2", "ctr4", "ctr6", "ord2", "ord4", "ord6")


@dataclass(frozen=True)
class Method:
    """`settings` maps each name to the check of its value."""

    fit: Callable[..., Plan[Fit]]
    forecaster: type[Forecaster]
    settings: Mapping[str, Callable[[str, Any], Any]] = field(default_factory=dict)


def _fit_anomaly(survey: Survey, **settings: Any) -> Plan[Fit]:
    # This imports opinf, which takes seconds that a saved model's forecast should not pay.
    from co2_opinf.methods.anomaly.fit import fit_anomaly

    return fit_anomaly(survey, **settings)


_modes = partial(whole_number, lowest=1, highest=MAX_MODES)
_penalty = partial(real_number, lowest=0, highest=1e12)

METHODS = {
    "paper": Method(
        fit_paper,
        Paper,
        {
            "modes": _modes,
            "scheme": partial(one_of, choices=_SCHEMES),
            "latent_scale": partial(real_number, lowest=1e-12, highest=1e12),
            "penalty": _penalty,
        },
    ),
    "anomaly": Method(
        _fit_anomaly,
        Anomaly,
        {
            "modes": _modes,
            "degree": partial(whole_number, lowest=0, highest=2),
            "harmonics": partial(whole_number, lowest=0, highest=MAX_HARMONICS),
            "lags": partial(whole_number, lowest=1, highest=_MAX_LAGS),
            "penalty": partial(real_number, lowest=1e-12, highest=1e12),
            "quadratic": partial(one_of, choices=(True, False)),
        },
    ),
    "persistence": Method(references.fit_persistence, references.Persistence),
    "climatology": Method(references.fit_climatology, references.Regressed),
    "trend": Method(references.fit_trend, references.Regressed),
    "damped": Method(references.fit_damped, references.Regressed),
}
REFERENCES = ("persistence", "climatology", "trend", "damped")


def planner(name: str, modes: int | None, settings: Mapping[str, Any]) -> Planner:
    """The fit of method `name` with checked settings; `modes` applies if the method has modes."""
    method = METHODS[one_of("method", name, tuple(METHODS))]
    if modes is not None and _modes("modes", modes) and "modes" in method.settings:
        settings = {"modes": modes, **settings}
    checked = {}
    for setting, value in settings.items():
        if setting not in method.settings:
            known = ", ".join(method.settings) or "none"
            raise SettingError(f"'{name}' has no setting {setting!r}. Its settings are: {known}.")
        checked[setting] = None if value is None else method.settings[setting](setting, value)
    return partial(method.fit, **checked)
