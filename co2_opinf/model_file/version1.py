"""Version 1 of the model file, read into today's general form with its forecasts unchanged.

That version left the constants below, and its area weights, to the code that read it.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import Floats
from co2_opinf.field.calendar import Calendar
from co2_opinf.field.clock import Clock
from co2_opinf.field.frame import Frame
from co2_opinf.field.grid import Grid
from co2_opinf.forecasting.variable import Variable
from co2_opinf.methods.anomaly.dynamics import Blend, Dynamics, Level, looked_up
from co2_opinf.methods.anomaly.forecaster import Anomaly
from co2_opinf.methods.anomaly.member import Member
from co2_opinf.methods.anomaly.modes import Modes
from co2_opinf.methods.anomaly.spread import Spread
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.bounds import UNBOUNDED
from co2_opinf.methods.design import Design
from co2_opinf.methods.forecaster import Forecaster, Start
from co2_opinf.methods.history import History
from co2_opinf.methods.memory import Memory
from co2_opinf.methods.paper.forecaster import Paper
from co2_opinf.methods.references import Persistence, Regressed
from co2_opinf.model import Model
from co2_opinf.model_file.version1_weights import area_weights
from co2_opinf.reading.selection import NOTHING_SAID

LEVEL_SHARE_OF_SPAN, SHORTEST_LEVEL_TIME, LEVEL_WINDOW = 0.04, 1.5, 4
SHIFT_THRESHOLD = 4.0
QUADRATIC_REACH = 1000
SLOPE_WANDER = 0.4
END_OF_CURVATURE = 1.5

# The last axis of its blend. The weight of "zero" is whatever the others leave.
_MEMBERS = [
    "zero",
    "own_decay",
    "coupled",
    "hold",
    "quadratic",
    "own_lags",
    "coupled_lags",
    "level",
]

Stored = Mapping[str, Any]


def migrated(description: dict[str, Any], dataset: xr.Dataset) -> Model:
    """From the file's JSON `description` and its variables."""
    arrays = {str(name): variable.values for name, variable in dataset.variables.items()}
    stored = {
        name.removeprefix("model_"): own
        for name, own in (arrays | description["numbers"]).items()
        if name.startswith("model_")
    }
    frame, method = _frame(description, dataset, stored), description["method"]
    forecaster = _forecaster(method, stored, frame)
    history = History(stored["start_history_steps"], stored["start_history_latent"])
    start = Start(history, stored["start_snapshots"], stored["start_end"])
    fitted = getattr(forecaster, "baseline", None) or getattr(forecaster, "filler", None)
    climatology = None if fitted is None else fitted.cycle
    settings, provenance = description["settings"], description["provenance"]
    variable = Variable(
        frame, forecaster, settings, provenance, UNBOUNDED, climatology, {None: start}
    )
    sources = tuple(description["sources"])
    return Model(
        method,
        {frame.grid.name or "": variable},
        False,
        sources,
        replace(NOTHING_SAID, period=frame.clock.period),
    )


def _frame(description: dict[str, Any], dataset: xr.Dataset, stored: Stored) -> Frame:
    def variables(names: list[str]) -> dict[str, xr.Variable]:
        # Text that was bytes has come back as single characters, along one more dimension.
        own = xr.Dataset({name: dataset.variables[name] for name in names})
        own = xr.decode_cf(
            own,
            mask_and_scale=False,
            decode_times=False,
            decode_coords=False,
            decode_timedelta=False,
        )
        return {
            name: xr.Variable(own[name].dims, own[name].values, own[name].attrs) for name in names
        }

    def tupled(values: dict[str, Any]) -> dict[str, Any]:
        return {name: tuple(v) if isinstance(v, list) else v for name, v in values.items()}

    grid = Grid(
        **tupled(description["grid"]),
        attrs=dataset["model_field"].attrs,
        time_attrs=dataset["model_time"].attrs,
        coords=xr.Dataset(
            variables(description["grid_variables"]), variables(description["coordinates"])
        ),
    )
    clock = tupled(description["clock"])
    clock["calendar"] = clock["calendar"] and Calendar(**clock["calendar"])
    weights = area_weights(grid)[stored["cells"]]
    dtype = np.dtype(description["dtype"])
    return Frame(
        grid, Clock(**clock), stored["cells"], stored["reference"], weights / weights.sum(), dtype
    )


def _forecaster(method: str, stored: Stored, frame: Frame) -> Forecaster:
    if method == "anomaly":
        return _anomaly(stored, frame)
    if method == "persistence":
        return Persistence(stored["last_seen"])
    if method != "paper":
        return Regressed(_baseline(stored, "baseline"), stored["decay"])
    return Paper(
        mean=stored["mean"],
        modes=stored["modes"],
        energy=stored["energy"],
        matrix=stored["operators"],
        filler=_baseline(stored, "filler"),
        lowest=stored["lowest"],
        highest=stored["highest"],
        dt=stored["dt"],
        substeps=stored["substeps"],
        bound=stored["bound"],
        scheme=stored["scheme"],
        penalty=stored["penalty"],
        factor=stored["factor"],
    )


def _baseline(stored: Stored, name: str) -> Baseline:
    waves, first, last = (stored[f"{name}_design_{part}"] for part in ("waves", "first", "last"))
    design = Design(waves, np.empty(0, int), first, last, True, END_OF_CURVATURE)
    return Baseline(design, stored[f"{name}_columns"], stored[f"{name}_maps"])


def _anomaly(stored: Stored, frame: Frame) -> Anomaly:
    baseline, cells = _baseline(stored, "baseline"), frame.cells.size
    lags, time = (
        stored["dynamics_own_lags"].shape[1],
        max(LEVEL_SHARE_OF_SPAN * stored["level_span"], SHORTEST_LEVEL_TIME),
    )
    members = _members(stored)
    level = Level(
        retention=1 - 1 / time,
        window=int(np.ceil(LEVEL_WINDOW * time)),
        usual_weight=stored["level_usual_weight"],
        threshold=SHIFT_THRESHOLD * stored["level_variance"],
        needed=lags,
    )
    return Anomaly(
        baseline=baseline,
        modes=Modes(
            stored["basis_maps"], frame.weights, stored["energy"], stored["basis_noise_shares"]
        ),
        dynamics=Dynamics(
            members=members,
            level=level,
            memory=Memory(np.zeros(1, int), np.empty((0, 1)), windows=0, cycle=1.0),
            design=baseline.design,
            decay=stored["dynamics_slow_decay"],
            fading_from=int(stored["blend_leads"][-1]),
            predictor_decay=np.empty(0),
        ),
        memory=Memory(np.arange(lags), np.eye(lags), windows=lags, cycle=1.0),
        blend=_blend(stored, [*(member.name for member in members), "level"]),
        spread=Spread(
            autoregression=stored["spread_autoregression"],
            innovation=stored["spread_innovation"],
            variance=stored["spread_variance"],
            doubt=stored["spread_doubt"],
            span=stored["spread_span"],
            leads=stored["spread_leads"],
            calibration=stored["spread_calibration"],
            texture=stored["spread_texture"],
            lasting_from=1,
            recent_steps=0,
            slope_wander=SLOPE_WANDER,
            response=np.empty((len(stored["spread_doubt"]), 0, 0)),
            extent=np.empty((2, 0)),
            bend=0.0,
            cycle=1.0,
            seasons=np.ones((1, cells), frame.dtype),
            skews=np.empty((0, cells), frame.dtype),
            mixing=np.empty((0, 0)),
        ),
        shift_window=0,
        shift_threshold=np.full(cells, np.inf, frame.dtype),
        fills_holes=False,
    )


def _members(stored: Stored) -> tuple[Member, ...]:
    own_lags, coupled_lags = stored["dynamics_own_lags"], stored["dynamics_coupled_lags"]
    (modes, lags), leading = own_lags.shape, len(coupled_lags)
    alone = own_lags[:, :, None] * np.eye(modes)[:, None]
    together = alone.copy()
    together[:leading, :, :leading] = coupled_lags.reshape(leading, lags, leading)

    def member(name: str, linear: Floats) -> Member:
        none, inputs = np.empty((modes, 0)), np.zeros((modes, 2))
        return Member(
            name,
            linear.reshape(modes, -1),
            none,
            none,
            inputs,
            np.empty((2, 0)),
            1.0,
            follows_shift=True,
        )

    members = [
        member("own_decay", np.diag(stored["dynamics_own_decay"])),
        member("coupled", stored["dynamics_coupled"]),
        member("hold", stored["dynamics_slow_decay"] * np.eye(modes)),
        member("own_lags", alone),
        member("coupled_lags", together),
    ]
    if squared := len(stored["dynamics_quadratic"]):
        operators = np.pad(stored["dynamics_quadratic"], ((0, modes - squared), (0, 0)))
        constant, linear, quadratic = np.hsplit(operators, [1, 1 + squared])
        members.append(
            replace(
                member("quadratic", np.pad(linear, ((0, 0), (0, modes - squared)))),
                quadratic=quadratic,
                inputs=np.pad(constant, ((0, 0), (0, 1))),
                box=stored["dynamics_box"],
                confined=True,
                follows_shift=False,
            )
        )
    return tuple(members)


def _blend(stored: Stored, candidates: list[str]) -> Blend:
    """Beyond its modes and its reach, the quadratic member was the modes' own decay."""
    validated = stored["blend_leads"]
    leads = np.union1d(validated, [QUADRATIC_REACH, QUADRATIC_REACH + 1])
    weights, leftover = (
        looked_up(stored[f"blend_{name}"], validated, np.eye(2), leads)
        for name in ("members", "leftover")
    )
    modes = np.arange(len(stored["energy"]))
    by_name = dict(zip(_MEMBERS, np.moveaxis(weights[..., None] + 0 * modes, 2, 0), strict=True))
    reached = np.outer(leads <= QUADRATIC_REACH, modes < len(stored["dynamics_quadratic"]))
    by_name["own_decay"] += by_name["quadratic"] * ~reached
    by_name["quadratic"] *= reached
    return Blend(leads, np.stack([by_name[name] for name in candidates], axis=2), leftover)
