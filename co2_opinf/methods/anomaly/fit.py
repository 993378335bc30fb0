"""Fitting the `anomaly` method: choose on a sample of cells, then fit all of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from co2_opinf.arrays import Floats
from co2_opinf.field.steps import evenly_spaced
from co2_opinf.methods.anomaly.calibration import (
    BEND,
    SLOPE_WANDER,
    calibrated,
    correlated,
    pooled_autoregression,
    response_roots,
    texture_of,
    trend_doubt,
)
from co2_opinf.methods.anomaly.folds import Sample, rolling_folds
from co2_opinf.methods.anomaly.forecaster import Anomaly
from co2_opinf.methods.anomaly.inference import (
    Structure,
    Training,
    adding_up,
    infer_autoregressions,
)
from co2_opinf.methods.anomaly.reduction import Reduced, reduce_field, usual_modes
from co2_opinf.methods.anomaly.seasons import seasons_and_skews
from co2_opinf.methods.anomaly.selection import choose_structure
from co2_opinf.methods.anomaly.spread import Spread
from co2_opinf.methods.anomaly.trend import Shrinkage, Terms
from co2_opinf.methods.anomaly.validation import Learner, Trial, Validation
from co2_opinf.methods.baseline import zero_missing
from co2_opinf.methods.design import MAX_HARMONICS
from co2_opinf.methods.forecaster import Fit, Reduction
from co2_opinf.methods.history import Drivers, History
from co2_opinf.methods.memory import MOST_OFFSETS, Memory, cycles_recalled, offsets_that_fit
from co2_opinf.methods.pod import check_mode_count
from co2_opinf.methods.survey import Survey
from co2_opinf.passes import Plan

# A forced response reaches only the cells that the modes describe, so it has more of them.
MODES, FORCED_MODES = 16, 24
# The memory's means, in twelfths of a cycle; in steps, if a cycle has fewer.
WINDOWS = (12, 48)
_LONGEST_MEMORY = 4000
RECENT_STEPS = 60


@dataclass(frozen=True)
class _Choice:
    """The settings, and what validates them for any drivers."""

    terms: Terms
    shrinkage: Shrinkage
    structure: Structure
    score: float
    validation: Validation
    validate: Callable[[Drivers, int], Validation]


def fit_anomaly(
    survey: Survey,
    modes: int | None = None,
    degree: int | None = None,
    shrink: bool | None = None,
    harmonics: int | None = None,
    lags: int | None = None,
    penalty: float | None = None,
    quadratic: bool | None = None,
) -> Plan[Reduction]:
    """Settings that are None are chosen from the data; see docs/methods.md."""
    check_mode_count(modes, survey.most_modes)
    sample, is_forced = Sample.of(survey), survey.forcing is not None
    count = modes or usual_modes(survey, FORCED_MODES if is_forced else MODES)
    terms = Terms(
        degree=2 if degree is None else degree,
        harmonics=MAX_HARMONICS if harmonics is None else harmonics,
        shrink=degree is None if shrink is None else shrink,
        is_forced=is_forced,
        year=survey.frame.clock.year,
    )
    penalty = penalty and penalty * len(sample.steps)
    choose = partial(
        _choose, survey, sample, count, lags=lags, penalty=penalty, quadratic=quadratic
    )
    choice = choose(terms)
    if choice.structure.quadratic and degree is None and not is_forced:
        # Nonlinear dynamics can be so exact that a trace of a false trend or cycle spoils them.
        plain = choose(replace(terms, degree=0, harmonics=harmonics or 0, shrink=False))
        choice = plain if plain.score < choice.score else choice

    reduced = yield from reduce_field(survey, choice.shrinkage, count)
    check_mode_count(modes, len(reduced.modes.maps))
    terms, structure = choice.terms, choice.structure
    settings = {
        "modes": len(reduced.modes.maps),
        "degree": terms.degree if degree is None else degree,
        **({"shrink": True} if terms.shrink else {}),
        "harmonics": terms.harmonics if harmonics is None else harmonics,
        "lags": structure.lags,
        "penalty": structure.penalty / len(sample.steps),
        "quadratic": structure.quadratic,
    }
    # The folds were reduced to as many modes as were hoped for, which the data may not have.
    same = settings["modes"] == count
    finish = partial(_finish, survey, sample, reduced, choice, same)
    return Reduction(reduced.latent, lambda others: Fit(finish(others), settings, reduced.latent))


def reduce_predictor(survey: Survey, modes: int) -> Plan[Reduced]:
    """A field that is not forecast for its own sake needs only its latent anomalies."""
    sample, terms = Sample.of(survey), Terms(year=survey.frame.clock.year)
    shrinkage = Shrinkage.of(survey.design, sample.steps, sample.series, sample.weights, terms)
    return reduce_field(survey, shrinkage, usual_modes(survey, modes))


def couple(fits: list[Fit], forcings: list[History | None]) -> list[Fit]:
    """The fits to several variables, with members that go together as the variables do."""
    anomalies = [fit.forecaster for fit in fits if isinstance(fit.forecaster, Anomaly)]
    surprises = []
    for fit, anomaly, forcing in zip(fits, anomalies, forcings, strict=True):
        assert fit.observed is not None
        design, modes = anomaly.baseline.design, len(anomaly.modes.maps)
        training = Training(fit.observed, modes, design, Drivers(forcing=forcing))
        surprises.append(History(fit.observed.steps, infer_autoregressions(training)[1]))
    spreads = correlated([anomaly.spread for anomaly in anomalies], surprises)
    return [
        replace(fit, forecaster=replace(anomaly, spread=spread))
        for fit, anomaly, spread in zip(fits, anomalies, spreads, strict=True)
    ]


def _memory(survey: Survey, most_offsets: int) -> Memory:
    design = survey.design
    cycle = max([length for length in design.cycles if length < _LONGEST_MEMORY / 2], default=1.0)
    reach = min(design.span, _LONGEST_MEMORY)
    windows = {min(round(size * max(cycle / 12, 1)), reach // 2) for size in WINDOWS}
    cycles = cycles_recalled(reach, cycle) if design.has_trend else 0
    return Memory.of(sorted({1, *windows}), cycle, cycles, most_offsets)


def _choose(
    survey: Survey,
    sample: Sample,
    modes: int,
    terms: Terms,
    *,
    lags: int | None,
    penalty: float | None,
    quadratic: bool | None,
) -> _Choice:
    design, cycles = survey.design, survey.design.cycles
    shrunk = partial(Shrinkage.of, design, sample.steps, sample.series, sample.weights)
    # Terms of which nothing is kept are left out, until those that remain are all kept.
    shrinkage = shrunk(terms)
    while (kept := replace(terms, degree=shrinkage.degree, harmonics=shrinkage.harmonics)) != terms:
        terms, shrinkage = kept, shrunk(kept)
    folds, leads, independent = rolling_folds(sample, cycles, terms.is_forced)
    of_modes = _memory(survey, MOST_OFFSETS)
    of_cells = _memory(survey, offsets_that_fit(survey.frame.cells.size))
    trials: dict[int, list[Trial]] = {}
    all_cycles = survey.frame.clock.cycles

    def validate(drivers: Drivers, count: int) -> Validation:
        if count not in trials:
            trials[count] = [Trial.of(f, sample, all_cycles, terms, count, of_cells) for f in folds]
        learner = partial(
            Learner, terms=terms, memory=of_modes, drivers=drivers, last_lead=leads[-1]
        )
        return Validation(sample, trials[count], leads, independent, of_cells, learner)

    validation = validate(Drivers(forcing=survey.forcing), modes)
    structure, score = choose_structure(validation, terms.is_forced, lags, penalty, quadratic)
    return _Choice(terms, shrinkage, structure, score, validation, validate)


def _finish(
    survey: Survey,
    sample: Sample,
    reduced: Reduced,
    choice: _Choice,
    is_validated: bool,
    predictors: tuple[History, ...],
) -> Anomaly:
    drivers, latent = Drivers(predictors, survey.forcing), reduced.latent
    validation = choice.validation
    if predictors or not is_validated:
        validation = choice.validate(drivers, len(reduced.modes.maps))
    recipes = validation.useful(choice.structure)
    last_lead = int(validation.leads[-1])
    learner = Learner(
        latent, survey.design, choice.terms, _memory(survey, MOST_OFFSETS), drivers, last_lead
    )
    blend = validation.blend(
        recipes, adding_up(learner.training()) & (not choice.structure.quadratic)
    )
    dynamics = replace(learner.dynamics, members=tuple(map(learner.infer, recipes)))

    modes = reduced.modes.maps[:, survey.sample_columns].astype(float)
    fitted = reduced.baseline.terms(latent.steps) @ reduced.baseline.maps[:, survey.sample_columns]
    leftover = sample.series - fitted - latent.values @ modes
    spread = _training_spread(survey, sample, reduced, learner.training(), leftover)
    errors = [validation.errors(recipes, blend, kind) for kind in range(len(blend.weights))]
    spread = replace(spread, leads=validation.leads)
    spread = calibrated(spread, errors, validation.independent, sample, modes)

    memory = _memory(survey, offsets_that_fit(survey.frame.cells.size))
    window = min(1, memory.windows - 1)
    origins = latent.steps[evenly_spaced(len(latent.steps), 24)[4:]]
    levels = memory.means(History(latent.steps, leftover), origins)[:, window]
    share = np.mean(levels**2 @ sample.weights) / (np.mean(leftover**2 @ sample.weights) + 1e-300)
    threshold = learner.shift_threshold(share * reduced.missed)
    return Anomaly(
        baseline=reduced.baseline,
        modes=reduced.modes,
        dynamics=dynamics,
        memory=memory,
        blend=blend,
        spread=spread,
        shift_window=window,
        shift_threshold=threshold.astype(survey.frame.dtype),
        fills_holes=True,
    )


def _training_spread(
    survey: Survey, sample: Sample, reduced: Reduced, training: Training, leftover: Floats
) -> Spread:
    """The spread that the fit to the training data implies, before any calibration."""
    latent, modes, design = reduced.latent, reduced.modes, survey.design
    own, surprises = infer_autoregressions(training)
    pooled, unexplained = pooled_autoregression(sample, leftover, own.shape[1])
    autoregression = np.vstack([own, pooled])
    variance = np.append(np.mean(latent.values**2, axis=0), reduced.missed @ modes.weights)
    known = surprises[~np.isnan(surprises[:, 0])]
    innovation = np.mean(known**2, axis=0) if len(known) else variance[:-1]
    innovation = np.maximum(np.append(innovation, unexplained * variance[-1]), 1e-9 * variance)
    doubt = trend_doubt(autoregression, innovation, variance, len(latent.steps))

    examples = reduced.baseline.anomalies(latent.steps[survey.probe_rows], survey.probes)
    examples -= latent.values[survey.probe_rows].astype(examples.dtype) @ modes.maps
    cycle = max(design.cycles, default=1.0)
    # A season that a cell never had may differ from the others as much as any cell's seasons do.
    swing = np.var(survey.sample_trend, axis=0) @ sample.weights
    apart = max(cycle / len(reduced.moments[0]), 1)
    persistence = np.clip(autoregression[:, 0] @ variance / (variance.sum() + 1e-300), 0, 0.99)
    independent = max(1 / apart, (1 - persistence**2) / (1 + persistence**2))
    seasons, skews = seasons_and_skews(reduced.moments, modes.weights, independent, 4 * swing)
    modelled = variance[:-1] @ modes.maps**2 + reduced.missed + 1e-300
    has_gaps = survey.counts < len(latent.steps)
    return Spread(
        autoregression=autoregression,
        innovation=innovation,
        variance=variance,
        # With forcing there is no trend to doubt, and the response is doubted in its place.
        doubt=doubt * (1e-9 if training.is_forced else 1),
        span=design.span,
        leads=np.ones(1, int),
        calibration=np.ones((2, 1, len(variance))),
        texture=texture_of(zero_missing(examples), reduced.missed, modes.weights),
        lasting_from=round(cycle),
        # A forcing's kicks would pass for surprises.
        recent_steps=0 if training.is_forced else RECENT_STEPS,
        slope_wander=SLOPE_WANDER,
        response=response_roots(training, innovation),
        extent=np.stack([latent.values.min(axis=0), latent.values.max(axis=0)]),
        bend=BEND,
        cycle=cycle,
        seasons=seasons.astype(examples.dtype),
        skews=skews.astype(examples.dtype),
        mixing=np.empty((0, 0)),
        dilution=(has_gaps * reduced.variances / modelled).astype(examples.dtype),
    )
