"""`run_experiment`. It imports its libraries late, so that files are scanned while they load."""

import re
import shlex
from collections.abc import Iterable, Mapping
from functools import partial
from os import PathLike
from typing import TYPE_CHECKING, Any

from co2_opinf.oco2.scanning import located
from co2_opinf.parallel import load
from co2_opinf.reading.finding import without_secrets
from co2_opinf.reading.selection import Column

if TYPE_CHECKING:
    from co2_opinf.experiment.result import Result
    from co2_opinf.opening import Source


def run_experiment(
    source: "Source | None" = None,
    *,
    variable: str | Iterable[str] | None = None,
    start: object = None,
    end: object = None,
    train: object = None,
    refit: int | None = None,
    modes: int | None = None,
    methods: Iterable[str] | None = None,
    leads: Iterable[int] | None = None,
    time: str | None = None,
    missing: object = None,
    period: float | None = None,
    label: str | None = None,
    units: str | None = None,
    predictors: Mapping[str, Any] | None = None,
    forcing: Mapping[str, Any] | None = None,
    runs: str | None = None,
    bounds: Any = None,
    progress: bool | None = None,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    roms: Mapping[str, Any] | None = None,
) -> "Result":
    """Fit methods to the first part of a field, and score them on the rest.

    With no arguments this is the paper's experiment, on the OCO-2 record, which it downloads.
    Options that are not listed here are those of `fit`.

    Parameters
    ----------
    train : int, float or str, optional
        A count of steps, a fraction of them, or the last date to train on. By default the
        paper's share, 2000/2495.
    refit : int, optional
        Choose and fit everything again every so many steps after that, on the past alone. Restarts
        and hindcasts then use the newest fit before them.
    methods : list of str, optional
        By default `paper`, `anomaly` and all references.
    leads : list of int, optional
        In steps, for ``result.skill``. By default several, from one step to a cycle or more.
    settings : dict, optional
        By method, the settings to fix: ``{"anomaly": {"degree": 1}}``.
    roms : dict, optional
        Your own `opinf.ROM`s by name. Each is fitted in place to the training snapshots, and
        scored as another row.

    Raises
    ------
    co2_opinf.Error
        If the field cannot be modelled or an argument is wrong. A method that diverges does not
        raise: its row says so.

    Examples
    --------
    >>> from co2_opinf import synthetic_xco2
    >>> result = run_experiment(synthetic_xco2(900, (7, 12)), methods=["trend", "persistence"])
    >>> result.scores["rmse"].idxmin()
    'trend'
    """
    methods, leads = _listed(methods), _listed(leads)
    variable = variable if isinstance(variable, str) else _listed(variable)
    options = dict(locals())
    del options["source"], options["progress"]
    files = located(source)
    procedure = load("co2_opinf.experiment.procedure")
    return procedure.carry_out(
        files, partial(_command, source, options), progress=progress, **options
    )


def _listed(values: Any) -> list[Any] | None:
    if values is None:
        return None
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )


def _command(source: Any, options: dict[str, Any], has_dates: bool) -> str:
    """The command line that repeats an experiment or, where that cannot say it, a Python call."""
    given = {name: value for name, value in options.items() if value is not None}
    objects = {name: given[name] for name in ("predictors", "forcing", "roms") if name in given}
    paths = [source] if isinstance(source, str | PathLike) else [] if source is None else source
    are_files = all(
        isinstance(own, Mapping)
        and all(isinstance(v, str | PathLike | Column) for v in own.values())
        for own in objects.values()
    )
    if not (isinstance(paths, list | tuple) and are_files) or isinstance(
        given.get("bounds"), Mapping
    ):
        shown = [f"{k}={'{...}' if k in objects else repr(v)}" for k, v in given.items()]
        return f"co2_opinf.run_experiment({', '.join(['field', *shown])})"
    words = ["co2-opinf", "run", *map(without_secrets, paths)]
    if isinstance(train := given.get("train"), str) and re.fullmatch(r"\s*-?[\d.]+\s*", train):
        # A bare number would be a count of steps.
        given["train"] = (
            f"{train.strip()}-12" if has_dates and train.strip().isdigit() else f'"{train}"'
        )
    settings = given.pop("settings", {})
    for method, own in settings.items() if isinstance(settings, Mapping) else ():
        for name, value in own.items() if isinstance(own, Mapping) else ():
            words += ["--set", f"{method}.{name}={value}"] if value is not None else []
    for name, value in given.items():
        if name in objects:
            values = [f"{key}={without_secrets(own)}" for key, own in value.items()]
        else:
            values = _listed(value) or []
            values = (
                [",".join("" if v is None else str(v) for v in values)]
                if name == "bounds"
                else values
            )
        option = name.removesuffix("s") if name in ("methods", "leads", "predictors") else name
        words += [word for each in values for word in (f"--{option}", str(each))]
    return shlex.join(words)
