"""Every built-in method: how it is fitted, and what users may set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from co2_opinf.checks import one_of, real_number, whole_number
from co2_opinf.errors import SettingError
from co2_opinf.methods import references
from co2_opinf.methods.design import MAX_HARMONICS
from co2_opinf.methods.forecaster import Fit, Reduction
from co2_opinf.methods.paper.fit import fit_paper
from co2_opinf.methods.pod import MAX_MODES
from co2_opinf.methods.survey import Survey
from co2_opinf.passes import Plan

_MAX_LAGS = 12
_SCHEMES = ("fwd1", "fwd2", "bwd1", "bwd2", "ctr2", "ctr4", "ctr6", "ord2", "ord4", "ord6")


@dataclass(frozen=True)
class Method:
    """A way to fit one variable.

    Attributes
    ----------
    settings : dict
        The check of each one's value, by name.
    takes_forcing, is_bounded : bool
        Whether it uses a forcing, and whether its forecasts are kept within bounds.
    fixed : dict
        The user's settings. One may be a dictionary by variable.
    """

    fit: Callable[..., Plan[Fit] | Plan[Reduction]]
    settings: Mapping[str, Callable[[str, Any], Any]] = field(default_factory=dict)
    takes_forcing: bool = False
    is_bounded: bool = True
    fixed: Mapping[str, Any] = field(default_factory=dict)

    def plan(self, variable: str, survey: Survey) -> Plan[Any]:
        return self.fit(survey, **{k: of_variable(v, variable) for k, v in self.fixed.items()})


def of_variable(value: Any, variable: str) -> Any:
    """An option that may be a dictionary by variable."""
    return value.get(variable) if isinstance(value, Mapping) else value


def _fit_anomaly(survey: Survey, **settings: Any) -> Plan[Reduction]:
    # This imports opinf, which takes seconds that a saved model's forecast should not pay.
    from co2_opinf.methods.anomaly.fit import fit_anomaly

    return fit_anomaly(survey, **settings)


_modes = partial(whole_number, lowest=1, highest=MAX_MODES)
_switch = partial(one_of, choices=(True, False))

METHODS = {
    "paper": Method(
        fit_paper,
        {
            "modes": _modes,
            "scheme": partial(one_of, choices=_SCHEMES),
            "latent_scale": partial(real_number, lowest=1e-12, highest=1e12),
            "penalty": partial(real_number, lowest=0, highest=1e12),
        },
    ),
    "anomaly": Method(
        _fit_anomaly,
        {
            "modes": _modes,
            "degree": partial(whole_number, lowest=0, highest=2),
            "shrink": _switch,
            "harmonics": partial(whole_number, lowest=0, highest=MAX_HARMONICS),
            "lags": partial(whole_number, lowest=1, highest=_MAX_LAGS),
            "penalty": partial(real_number, lowest=1e-12, highest=1e12),
            "quadratic": _switch,
        },
        takes_forcing=True,
    ),
    "persistence": Method(references.fit_persistence),
    "climatology": Method(references.fit_climatology),
    "trend": Method(references.fit_trend),
    "damped": Method(
        references.fit_damped, {"autocorrelation": partial(real_number, lowest=-1, highest=1)}
    ),
    "drift": Method(references.fit_drift),
    "scaling": Method(references.fit_scaling, takes_forcing=True),
}
REFERENCES = ("persistence", "climatology", "trend", "damped", "drift", "scaling")


def method_with(name: str, modes: Any, settings: Mapping[str, Any]) -> Method:
    """The method `name` with checked settings; `modes` applies if the method has modes."""
    method = METHODS[one_of("method", name, tuple(METHODS))]
    if _checked(_modes, "modes", modes) is not None and "modes" in method.settings:
        settings = {"modes": modes, **settings}
    fixed = {}
    for setting, value in settings.items():
        if setting not in method.settings:
            known = ", ".join(method.settings) or "none"
            raise SettingError(f"'{name}' has no setting {setting!r}. Its settings are: {known}.")
        fixed[setting] = _checked(method.settings[setting], setting, value)
    return Method(method.fit, method.settings, method.takes_forcing, fixed=fixed)


def _checked(check: Callable[[str, Any], Any], name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {variable: _checked(check, name, own) for variable, own in value.items()}
    return None if value is None else check(name, value)
