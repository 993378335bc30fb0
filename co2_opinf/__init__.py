"""Operator Inference forecasts of global CO2 and other gridded climate fields.

Start with `run_experiment` to compare methods on a field, or `fit` to forecast one.
"""

from typing import TYPE_CHECKING, Any

from co2_opinf.errors import (
    DataError,
    DivergenceError,
    DownloadError,
    Error,
    ModelFileError,
    OutputError,
    SettingError,
)
from co2_opinf.parallel import load as _load

if TYPE_CHECKING:
    from co2_opinf.experiment.result import Result
    from co2_opinf.experiment.running import run_experiment
    from co2_opinf.fitting import fit
    from co2_opinf.model import Model, load_model
    from co2_opinf.oco2.synthetic import synthetic_xco2, write_granules
    from co2_opinf.opening import load_oco2, open_field
    from co2_opinf.opinf_parts.basis import StreamingPODBasis
    from co2_opinf.opinf_parts.scaler import MinMaxCenterScaler
    from co2_opinf.presentation.forecast import plot_forecast
    from co2_opinf.presentation.plots import (
        plot_area_mean,
        plot_latent,
        plot_maps,
        plot_modes,
        plot_skill,
    )

__version__ = "0.3.0.dev0"

# Each name is imported on first use: the libraries behind them take seconds to load.
_HOMES = {
    "run_experiment": "experiment.running",
    "load_oco2": "opening",
    "open_field": "opening",
    "fit": "fitting",
    "Model": "model",
    "load_model": "model",
    "StreamingPODBasis": "opinf_parts.basis",
    "MinMaxCenterScaler": "opinf_parts.scaler",
    "plot_forecast": "presentation.forecast",
    "plot_maps": "presentation.plots",
    "plot_modes": "presentation.plots",
    "plot_area_mean": "presentation.plots",
    "plot_latent": "presentation.plots",
    "plot_skill": "presentation.plots",
    "Result": "experiment.result",
    "synthetic_xco2": "oco2.synthetic",
    "write_granules": "oco2.synthetic",
}

__all__ = [
    "DataError",
    "DivergenceError",
    "DownloadError",
    "Error",
    "MinMaxCenterScaler",
    "Model",
    "ModelFileError",
    "OutputError",
    "Result",
    "SettingError",
    "StreamingPODBasis",
    "fit",
    "load_model",
    "load_oco2",
    "open_field",
    "plot_area_mean",
    "plot_forecast",
    "plot_latent",
    "plot_maps",
    "plot_modes",
    "plot_skill",
    "run_experiment",
    "synthetic_xco2",
    "write_granules",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_load(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
