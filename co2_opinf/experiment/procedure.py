"""Train every method on the first part of a record, and judge it on the rest."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from itertools import pairwise
from numbers import Integral, Real
from typing import Any

import numpy as np

from co2_opinf.arrays import Ints
from co2_opinf.checks import whole_number
from co2_opinf.drivers.forcing import forcing_history
from co2_opinf.errors import DivergenceError, SettingError
from co2_opinf.experiment.result import Result
from co2_opinf.field.clock import Clock, position_of, positions
from co2_opinf.field.spacing import MAX_SPAN_STEPS
from co2_opinf.field.steps import on_clock, rows_by_run, run_of
from co2_opinf.forecasting.forecast import Forecast
from co2_opinf.forecasting.outlook import Outlook
from co2_opinf.inputs import Inputs, open_inputs
from co2_opinf.methods.catalogue import METHODS, REFERENCES, Method, method_with
from co2_opinf.methods.history import History
from co2_opinf.methods.references import fit_plain_mean
from co2_opinf.methods.survey import Survey, check_length
from co2_opinf.oco2.published import default_train_count
from co2_opinf.opening import Source
from co2_opinf.parallel import side_by_side
from co2_opinf.passes import Matrix
from co2_opinf.training import Training
from co2_opinf.training import train as train_methods
from co2_opinf.verification.comparison import PLAIN_MEAN
from co2_opinf.verification.outcome import Outcome
from co2_opinf.verification.scores import verify
from co2_opinf.verification.skill import Skill, choose_leads
from co2_opinf.verification.stages import Stage

MAX_REFITS = 500

_NEVER = MAX_SPAN_STEPS * 2
_SAMPLED_CELLS = 2048
# Forecasts restart from every test step if those are few, and fewer count as few on a large grid.
_FEW_ORIGINS, _FEW_VALUES, _SAMPLED_ORIGINS = (200, 400), 2**25, 100


def carry_out(
    source: Source | None,
    command: Callable[[bool], str],
    *,
    train: object,
    refit: int | None,
    leads: Iterable[int] | None,
    progress: bool | None,
    methods: list[str] | None,
    modes: int | None,
    settings: Any,
    roms: Any,
    **reading: Any,
) -> Result:
    """From the options of `run_experiment`. Its `command` depends on whether time has dates."""
    choose = partial(_methods, methods, modes, settings, roms, reading["forcing"] is not None)
    for_refits, first_methods = choose(in_place=False) if refit else {}, choose(in_place=True)
    split = partial(_split, train, refit, leads)
    inputs = open_inputs(source, progress=progress, check=split, **reading)
    cuts, chosen_leads = split(inputs.first.clock, inputs.first.steps)
    if inputs.predictors and "anomaly" not in first_methods:
        raise SettingError(
            "Only the method 'anomaly' uses predictors. Run it too, or leave them out."
        )
    inputs = inputs.prepared(cuts[0], progress).without_padding()
    steps = np.unique(np.concatenate([own.steps for own in inputs.fields.values()]))
    training = train_methods(inputs.until(cuts[0]), first_methods, progress)
    forcing = _test_forcing(inputs, training, steps)
    tests = {name: _test_matrix(inputs, training, name, cuts[0]) for name in inputs.fields}
    forecasts, failures = _long_forecasts(training, tests)
    verified = {}
    for name, survey in training.surveys.items():
        forecasters = {method: own[name].forecaster for method, own in training.fits.items()}
        verified[name] = verify(tests[name], survey, forecasters, forecasts[name], progress)

    spans, encodings = list(pairwise([*cuts, _NEVER])), {n: v.observed for n, v in verified.items()}
    stages = [Stage.of(inputs, training, *spans[0], forcing, encodings)]
    stages += side_by_side(
        partial(_refitted, inputs, for_refits, forcing), spans[1:], "Refitting", progress
    )
    outcomes = {}
    for name, survey in training.surveys.items():
        tested = verified[name].steps
        judged = choose_leads(None, survey.frame.clock, tested) if leads is None else chosen_leads
        outcomes[name] = Outcome(
            variable=name,
            inputs=inputs,
            refit=refit,
            methods=[method for method in first_methods if method != PLAIN_MEAN],
            failures=failures,
            stages=stages,
            training_mean=History(survey.matrix.steps, survey.area_mean[:, None]),
            simulated={m: run for m, own in training.fits.items() if (run := own[name].simulated)},
            forecasts=forecasts[name],
            verification=verified[name],
            restarts=_skill(stages, name, [*first_methods], survey, tested, judged, progress),
        )
    return Result(outcomes, command(inputs.first.clock.calendar is not None))


def _methods(
    names: list[str] | None,
    modes: int | None,
    settings: Any,
    roms: Any,
    is_forced: bool,
    *,
    in_place: bool,
) -> dict[str, Method]:
    names = [name for name in METHODS if is_forced or name != "scaling"] if names is None else names
    settings, roms = settings or {}, roms or {}
    if not isinstance(settings, Mapping) or not all(
        name in names and isinstance(own, Mapping) for name, own in settings.items()
    ):
        raise SettingError("settings go by a method that is run, as in {'anomaly': {'degree': 1}}.")
    if not all(isinstance(name, str) for name in names) or not isinstance(roms, Mapping):
        raise SettingError("methods are names. Pass your own ROM as roms={'mine': rom}.")
    methods = {name: method_with(name, modes, settings.get(name, {})) for name in names}
    for name, rom in roms.items():
        from co2_opinf.methods.custom import custom_method

        if not isinstance(name, str) or name in (*METHODS, PLAIN_MEAN, "data"):
            raise SettingError(f"{name!r} cannot name your ROM. Choose another name.")
        methods[name] = custom_method(name, rom, in_place)
    if not methods:
        raise SettingError(f"No method was chosen. Choose from: {', '.join(METHODS)}.")
    if methods.keys() & REFERENCES and methods.keys() - REFERENCES:
        methods[PLAIN_MEAN] = Method(fit_plain_mean, is_bounded=False)
    return methods


def _split(
    train: object, refit: int | None, leads: Iterable[int] | None, clock: Clock, steps: Ints
) -> tuple[list[int], Ints]:
    """The clock's last step of each fit, and the leads to judge after the first."""
    dates = np.unique(on_clock(steps))
    if train is None:
        count = default_train_count(len(dates), lambda row: clock.label(dates[row]))
    elif isinstance(train, Integral) and not isinstance(train, bool):
        count = int(train)
    elif isinstance(train, Real):
        if not 0 < float(train) <= 1 or isinstance(train, bool):
            raise SettingError(
                f"train={train} is not a count of steps, a fraction below 1 or a date."
            )
        count = int(float(train) * len(dates) + 0.5)
    else:
        last = position_of(train, clock.calendar, "train")[1]
        count = int(np.count_nonzero(positions(clock.stamps(dates), clock.calendar) <= last))
    if count >= len(dates):
        raise SettingError(
            f"train={train} leaves the test interval empty: the data has {len(dates):,} steps, "
            f"up to {clock.label(dates[-1])}. Train on less, or use fit to train on all."
        )
    check_length(max(count, 0))
    every = _NEVER if refit is None else whole_number("refit", refit, 1, MAX_SPAN_STEPS)
    cuts = range(int(dates[count - 1]), int(dates[-1]), every)
    if len(cuts) > MAX_REFITS + 1:
        raise SettingError(
            f"refit={refit} makes {len(cuts) - 1:,} refits, past the limit of {MAX_REFITS}. "
            "Refit less often."
        )
    return [*cuts], choose_leads(leads, clock, steps[on_clock(steps) > cuts[0]])


def _test_forcing(inputs: Inputs, training: Training, steps: Ints) -> History | None:
    """The forcing from each run's first training step with data to its last step."""
    trained = np.concatenate([own.matrix.steps for own in training.surveys.values()])
    firsts = {run: trained[rows].min() for run, rows in rows_by_run(trained).items()}
    used = (
        steps[
            [
                step >= firsts.get(run, np.inf)
                for step, run in zip(steps.tolist(), run_of(steps).tolist(), strict=True)
            ]
        ]
        if inputs.forcing
        else steps
    )
    return forcing_history(inputs.forcing, inputs.first.clock, inputs.first.labels, used)


def _test_matrix(inputs: Inputs, training: Training, name: str, cut: int) -> Matrix:
    """The rows after `cut` of the runs that were trained on."""
    record, survey = inputs.fields[name], training.surveys[name]
    test = record.select(
        (on_clock(record.steps) > cut) & np.isin(run_of(record.steps), run_of(survey.matrix.steps))
    )
    if len(test) == 0:
        raise SettingError(
            f"No run of {name or 'the field'} has data both before and after the end of "
            "training. Change train."
        )
    return Matrix(test, survey.frame)


def _long_forecasts(
    training: Training, tests: Mapping[str, Matrix]
) -> tuple[dict[str, dict[str, dict[int, Forecast]]], dict[str, str]]:
    """Each model's forecast of the test steps, by variable, method and run; why any has none."""
    forecasts: dict[str, dict[str, dict[int, Forecast]]] = {name: {} for name in tests}
    failures = {name: str(error) for name, error in training.failures.items()}
    steps = np.unique(np.concatenate([test.steps for test in tests.values()]))
    labels = next(iter(tests.values())).record.labels
    for method, model in training.models.items():
        outlook = Outlook.of(model)
        try:
            runs = {
                run: outlook.forecasts(labels[run], on_clock(steps[rows]))
                for run, rows in rows_by_run(steps).items()
            }
        except DivergenceError as error:
            failures[method] = str(error)
            continue
        for name, by_method in forecasts.items():
            by_method[method] = {run: own[name] for run, own in runs.items()}
    return forecasts, failures


def _refitted(
    inputs: Inputs, methods: Mapping[str, Method], forcing: History | None, span: tuple[int, int]
) -> Stage:
    training = train_methods(inputs.until(span[0]), methods, progress=False, is_refit=True)
    return Stage.of(inputs, training, *span, forcing)


def _skill(
    stages: list[Stage],
    name: str,
    methods: list[str],
    survey: Survey,
    steps: Ints,
    leads: Ints,
    progress: bool | None,
) -> Skill:
    """Of the whole field. Distributions are judged on a sample of its cells."""
    frame, series = survey.frame, None
    if survey.is_small:
        columns, weights = frame.sample(_SAMPLED_CELLS, np.arange(frame.cells.size))
    else:
        # The survey has the training values of its own sample, which saves reading them again.
        columns, weights, series = survey.sample_columns, survey.sample_weights, survey.sample
    are_few = len(steps) - 1 <= np.clip(_FEW_VALUES // frame.cells.size, *_FEW_ORIGINS)
    most = len(steps) if are_few else _SAMPLED_ORIGINS
    options: dict[str, Any] = {"cells": frame.cells[columns], "weights": weights, "series": series}
    return Skill.of(stages, name, methods, steps, most, leads, progress=progress, **options)
