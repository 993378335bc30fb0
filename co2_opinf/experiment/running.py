"""`run_experiment`. It imports its libraries late, so that files are scanned while they load."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from co2_opinf.experiment.request import Request
from co2_opinf.parallel import load
from co2_opinf.reading.finding import scanning

if TYPE_CHECKING:
    from co2_opinf.experiment.result import Result
    from co2_opinf.reading.opening import Source


def run_experiment(
    source: "Source | None" = None,
    *,
    variable: str | None = None,
    start: object = None,
    end: object = None,
    train: object = None,
    modes: int | None = None,
    methods: Iterable[str] | None = None,
    leads: Iterable[int] | None = None,
    period: float | None = None,
    progress: bool | None = None,
    settings: Mapping[str, Mapping[str, Any]] | None = None,
    roms: Mapping[str, Any] | None = None,
) -> "Result":
    """Fit methods to the first part of a field, and score them on the rest.

    With no arguments this is the paper's experiment, on the OCO-2 record, which it downloads.

    Parameters
    ----------
    source, variable, start, end, modes, period, progress
        As for `fit`.
    train : int, float or str, optional
        A count of steps, a fraction of them, or the last date to train on. By default the
        paper's share, 2000/2495.
    methods : list of str, optional
        By default all six.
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
    request = Request(
        source,
        variable,
        start,
        end,
        train,
        modes,
        _listed(methods),
        _listed(leads),
        period,
        settings,
        roms,
    )
    files = scanning(source)
    return load("co2_opinf.experiment.procedure").carry_out(request, files, progress)


def _listed(values: Any) -> list[Any] | None:
    if values is None:
        return None
    return (
        list(values) if isinstance(values, Iterable) and not isinstance(values, str) else [values]
    )
