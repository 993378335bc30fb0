"""Train every method on the first part of a record, and judge it on the rest."""

from collections.abc import Iterable, Mapping
from functools import partial
from numbers import Integral, Real

import numpy as np

from co2_opinf.arrays import Ints
from co2_opinf.errors import DivergenceError, SettingError
from co2_opinf.experiment.request import Request
from co2_opinf.experiment.result import Result
from co2_opinf.field.clock import Clock, position_of, positions
from co2_opinf.fitting import import_opinf, open_timed
from co2_opinf.fitting import train as train_methods
from co2_opinf.methods.catalogue import METHODS, REFERENCES, Planner, planner
from co2_opinf.methods.expansion import Expansion
from co2_opinf.methods.forecaster import Forecaster, History
from co2_opinf.methods.references import Regressed, mean_of
from co2_opinf.methods.survey import check_length
from co2_opinf.oco2.published import PAPER_DAYS, PAPER_TRAINING_DAYS
from co2_opinf.reading.matrix import Matrix
from co2_opinf.reading.opening import Source
from co2_opinf.reading.staging import staged
from co2_opinf.verification.comparison import PLAIN_MEAN
from co2_opinf.verification.scores import verify
from co2_opinf.verification.skill import assess, choose_leads


def carry_out(request: Request, source: Source | None, progress: bool | None) -> Result:
    """Run the experiment of `request` on `source`, which stands for the request's own."""
    planners, split = _planners(request), partial(_split, request.train, request.leads)
    record, clock, steps = open_timed(
        source, request.variable, request.start, request.end, request.period, progress, split
    )
    count, leads = split(clock, steps)
    record = staged(record, progress, import_opinf)
    training = train_methods(
        record.select(np.arange(count)), steps[:count], clock, planners, progress
    )
    survey, failures = training.survey, {name: str(e) for name, e in training.failures.items()}

    matrix = Matrix(record, steps, survey.frame)
    test = matrix.select(np.arange(count, len(matrix)))
    forecasters: dict[str, Forecaster] = {
        name: fit.forecaster for name, fit in training.fits.items()
    }
    forecasts = {}
    for name, model in training.models.items():
        try:
            forecasts[name] = model.mean_values(model.start, test.steps)
        except DivergenceError as error:
            failures[name] = str(error)
    if planners.keys() & REFERENCES and planners.keys() - REFERENCES:
        forecasters[PLAIN_MEAN] = plain = Regressed(mean_of(survey))
        forecasts[PLAIN_MEAN] = Expansion(plain, np.ones((len(test), 1)), plain.maps[:0])
    verification = verify(test, forecasters, forecasts, progress)

    observed = dict(verification.observed)
    for name, fit in training.fits.items():
        if fit.observed:
            observed[name] = fit.observed.followed_by(observed[name])
    restarts = {name: (forecaster, observed[name]) for name, forecaster in forecasters.items()}
    return Result(
        methods=list(planners),
        models=training.models,
        failures=failures,
        matrix=matrix,
        train_count=count,
        training_mean=History(survey.matrix.steps, survey.area_mean[:, None]),
        observed=observed,
        simulated={name: fit.simulated for name, fit in training.fits.items() if fit.simulated},
        verification=verification,
        restarts=assess(matrix, verification.steps, leads, restarts, progress),
        command=request.command,
    )


def _planners(request: Request) -> dict[str, Planner]:
    names = list(METHODS) if request.methods is None else request.methods
    settings, roms = request.settings or {}, request.roms or {}
    if not isinstance(settings, Mapping) or not all(
        name in names and isinstance(own, Mapping) for name, own in settings.items()
    ):
        raise SettingError("settings go by a method that is run, as in {'anomaly': {'degree': 1}}.")
    if not all(isinstance(name, str) for name in names) or not isinstance(roms, Mapping):
        raise SettingError("methods are names. Pass your own ROM as roms={'mine': rom}.")
    planners = {name: planner(name, request.modes, settings.get(name, {})) for name in names}
    for name, rom in roms.items():
        from co2_opinf.methods.custom import check_rom, fit_custom

        if not isinstance(name, str) or name in (*METHODS, PLAIN_MEAN, "data"):
            raise SettingError(f"{name!r} cannot name your ROM. Choose another name.")
        check_rom(name, rom)
        planners[name] = partial(fit_custom, name, rom)
    if not planners:
        raise SettingError(f"No method was chosen. Choose from: {', '.join(METHODS)}.")
    return planners


def _split(
    train: object, leads: Iterable[int] | None, clock: Clock, steps: Ints
) -> tuple[int, Ints]:
    """How many rows to train on, and the leads to judge on the rest."""
    train = PAPER_TRAINING_DAYS / PAPER_DAYS if train is None else train
    if isinstance(train, Integral) and not isinstance(train, bool):
        count = int(train)
    elif isinstance(train, Real):
        if not 0 < float(train) <= 1 or isinstance(train, bool):
            raise SettingError(
                f"train={train} is not a count of steps, a fraction below 1 or a date."
            )
        count = int(float(train) * len(steps) + 0.5)
    else:
        last = position_of(train, clock.calendar, "train")[1]
        count = int(np.count_nonzero(positions(clock.stamps(steps), clock.calendar) <= last))
    if count >= len(steps):
        raise SettingError(
            f"train={train} leaves the test interval empty: the data has {len(steps):,} steps, "
            f"up to {clock.label(steps[-1])}. Train on less, or use fit to train on all."
        )
    check_length(max(count, 0))
    return count, choose_leads(leads, clock, steps[count:])
