"""Version 3 of the model file: the name under which each part of a model is stored.

Each table maps a stored name to what it holds. ``"name=attribute"`` stores an attribute under
another name, so the code can be renamed while the format stays. The kinds are:

- `PLAIN`: a number, text, None or a list of those, in the description;
- a string: an array with these dimensions, as a netCDF variable;
- a class: a part with a table of its own, or None;
- ``[kind]`` and ``{KEY: kind}``: a sequence, and a mapping by name or by a run's label.
"""

from typing import Any

from co2_opinf.drivers.forcing import Forcing
from co2_opinf.drivers.predictors import Predictor
from co2_opinf.field.calendar import Calendar
from co2_opinf.field.clock import Clock
from co2_opinf.field.frame import Frame
from co2_opinf.field.grid import Grid
from co2_opinf.forecasting.variable import Variable
from co2_opinf.methods.anomaly.dynamics import Blend, Dynamics, Level
from co2_opinf.methods.anomaly.forecaster import Anomaly
from co2_opinf.methods.anomaly.member import Member
from co2_opinf.methods.anomaly.modes import Modes
from co2_opinf.methods.anomaly.spread import Spread
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.bounds import Bounds
from co2_opinf.methods.design import Design
from co2_opinf.methods.forecaster import Forecaster, Start
from co2_opinf.methods.history import History
from co2_opinf.methods.memory import Memory
from co2_opinf.methods.paper.forecaster import Paper
from co2_opinf.methods.references import Drift, Persistence, Regressed, Scaling
from co2_opinf.model import Model
from co2_opinf.reading.selection import Selection
from co2_opinf.reading.verdict import Verdict

PLAIN, KEY = None, object()
# Kinds with an encoding of their own: netCDF attributes, a grid's coordinates, a NumPy type.
ATTRIBUTES, COORDINATES, DTYPE = object(), object(), object()

FORECASTERS: dict[str, type[Forecaster]] = {
    "paper": Paper,
    "anomaly": Anomaly,
    "persistence": Persistence,
    "regressed": Regressed,
    "drift": Drift,
    "scaling": Scaling,
}


def _plain(names: str) -> dict[str, Any]:
    return dict.fromkeys(names.split(), PLAIN)


# Parts under these names add nothing to the names of their variables.
UNNAMED = ("variables", "frame", "forecaster", "pod")

TABLES: dict[type, dict[str, Any]] = {
    Model: _plain("method is_dataset sources runs")
    | {
        "selection": Selection,
        "variables": {KEY: Variable},
        "predictors": {KEY: Predictor},
        "forcing": {KEY: Forcing},
    },
    Selection: _plain("time missing period"),
    Variable: _plain("settings provenance")
    | {
        "frame": Frame,
        "forecaster": Forecaster,
        "bounds": Bounds,
        "climatology": Baseline,
        "start=starts": {KEY: Start},
        "verdict": Verdict,
        "kept": History,
    },
    Verdict: _plain(
        "low middle high is_varied floor ceiling flags doubtful doubts_blank other_scale"
    )
    | {"zero_cells": "zero_cell"},
    Frame: {
        "grid": Grid,
        "clock": Clock,
        "cells": "cell",
        "reference": "cell",
        "area_weights=weights": "cell",
        "dtype": DTYPE,
    },
    Grid: _plain("name dims time_dim shape")
    | {"attrs": ATTRIBUTES, "time_attrs": ATTRIBUTES, "coords": COORDINATES},
    Clock: _plain(
        "origin step month_anchor month_offsets slot_months slot_offsets period season "
        "times_of_day weekdays in_years"
    )
    | {"calendar": Calendar},
    Calendar: _plain("name as_cftime interval zone in_years holds"),
    Bounds: _plain("low high"),
    Start: {"history": History, "snapshots": "offset cell", "end": PLAIN},
    History: {"steps": "step", "values": "step mode"},
    Design: _plain("first last has_trend straight_from")
    | {"waves": "wave wave_property", "growing": "growing_wave"},
    Baseline: {"design": Design, "columns": "term", "maps": "term cell"},
    Memory: _plain("windows cycle") | {"offsets": "offset", "kernels": "mean offset"},
    Predictor: {
        "frame": Frame,
        "baseline": Baseline,
        "pod=modes": Modes,
        "range=extremes": PLAIN,
        "latent": {KEY: History},
        "verdict": Verdict,
        "density": PLAIN,
    },
    Forcing: _plain("units sources notes") | {"clock": Clock, "series": {KEY: History}},
    Persistence: {"last_seen": "cell"},
    Regressed: {"baseline": Baseline, "decay": PLAIN},
    Drift: {"baseline": Baseline, "memory": Memory},
    Scaling: {"cycle": Baseline, "response": "forcing cell"},
    Paper: _plain("lowest highest dt substeps bound scheme penalty factor")
    | {
        "mean": "cell",
        "modes": "mode cell",
        "energy": "mode",
        "operators=matrix": "mode operator_column",
        "filler": Baseline,
    },
    Anomaly: _plain("shift_window fills_holes")
    | {
        "baseline": Baseline,
        "pod=modes": Modes,
        "dynamics": Dynamics,
        "memory": Memory,
        "blend": Blend,
        "spread": Spread,
        "shift_threshold": "cell",
    },
    Modes: {
        "modes=maps": "mode cell",
        "mode_weights=weights": "cell",
        "energy": "mode",
        "noise_shares": "mode",
    },
    Dynamics: _plain("decay fading_from")
    | {
        "member=members": [Member],
        "level": Level,
        "memory": Memory,
        "design": Design,
        "predictor_decay": "predictor_mode",
    },
    Member: _plain("name cycle confined follows_shift fades")
    | {
        "linear": "state lagged_state",
        "seasonal": "state seasonal_term",
        "quadratic": "state quadratic_term",
        "inputs": "state input",
        "box": "limit squared_mode",
    },
    Level: _plain("retention window usual_weight needed") | {"threshold": "mode"},
    Blend: {
        "leads": "lead",
        "weights": "start_kind lead candidate mode",
        "leftover": "start_kind lead memory_forecast",
    },
    Spread: _plain("span lasting_from recent_steps slope_wander bend cycle")
    | {
        "autoregression": "component lag",
        "innovation": "component",
        "variance": "component",
        "doubt": "component",
        "leads": "lead",
        "calibration": "start_kind lead component",
        "texture": "example cell",
        "response": "component response_term response_factor",
        "extent": "limit mode",
        "seasons": "phase cell",
        "skews": "phase cell",
        "mixing": "factor shared_factor",
        "dilution": "cell",
    },
}
