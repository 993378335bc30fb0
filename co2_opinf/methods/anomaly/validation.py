"""The errors of the candidates on the folds, and the blend that they call for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import nnls

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.field.steps import evenly_spaced, rows_by_run
from co2_opinf.methods.anomaly.dynamics import (
    LAST_STEP_ONLY,
    WITH_HISTORY,
    Blend,
    Dynamics,
    Level,
    Past,
)
from co2_opinf.methods.anomaly.folds import Fold, Sample, leading_modes
from co2_opinf.methods.anomaly.inference import (
    INCREMENT_LAGS,
    Structure,
    Training,
    infer_increments,
    infer_state,
)
from co2_opinf.methods.anomaly.member import Member
from co2_opinf.methods.anomaly.trend import Shrinkage, Terms
from co2_opinf.methods.design import Design
from co2_opinf.methods.history import Drivers, History
from co2_opinf.methods.memory import Memory
from co2_opinf.methods.regression import Regression

# How many independent forecasts a prior is worth: the even blend of the members, and any other.
_EVEN_TRIALS, PRIOR_TRIALS = 0.5, 2.0
_LEVEL_SHARE_OF_SPAN, _LEVEL_WINDOW = 0.04, 4
# A running level is in part a lasting shift once its square passes this many training variances.
SHIFT_THRESHOLD = 16.0
# Predictors are dropped if they raise the squared error by more, at every lead with enough trials.
_TOLERATED, _TELLING_TRIALS = 1.02, 12


@dataclass(frozen=True)
class Recipe:
    """A member that is yet to be inferred. Without a `structure`, it is that of the increments."""

    structure: Structure | None
    with_predictors: bool = False


@dataclass(frozen=True)
class Learner:
    """Infers dynamics from the latent anomalies of the whole training data, or of a fold."""

    latent: History
    design: Design
    terms: Terms
    memory: Memory
    drivers: Drivers
    last_lead: int

    @cached_property
    def dynamics(self) -> Dynamics:
        """Without members."""
        steps, span = self.latent.steps, self.design.span
        time = max(_LEVEL_SHARE_OF_SPAN * span, 1.5)
        level = Level(1 - 1 / time, int(np.ceil(_LEVEL_WINDOW * time)), 0, np.empty(0))
        sums, weights = level.sums(self.latent, steps[evenly_spaced(len(steps), 100)])
        usual = float(np.median(weights))
        threshold = self.shift_threshold(np.mean((sums / np.maximum(weights, usual)) ** 2, axis=0))
        level = replace(level, usual_weight=usual, threshold=threshold)
        predictors = self.drivers.predictors_at(steps)
        before, after = (np.nan_to_num(x) for x in (predictors[:-1], predictors[1:]))
        decay = (before * after).sum(axis=0) / ((before**2).sum(axis=0) + 1e-300)
        return Dynamics(
            (), level, self.memory, self.design, np.exp(-1 / span), self.last_lead, decay.clip(0, 1)
        )

    def shift_threshold(self, variances: Floats) -> Floats:
        """For levels of these `variances` in training. A forced response is no shift."""
        if self.terms.is_forced:
            return np.full(variances.shape, np.inf)
        return SHIFT_THRESHOLD * variances

    def training(self, with_predictors: bool = False) -> Training:
        states, terms = self.latent, self.terms
        if with_predictors:
            known = History(states.steps, self.drivers.predictors_at(states.steps))
            filled = known.held(self.dynamics.predictor_decay)[0]
            states = History(states.steps, np.hstack([states.values, filled]))
        drift_terms = (2 if terms.shrink else terms.degree) * self.design.has_trend
        return Training(states, self.latent.values.shape[1], self.design, self.drivers, drift_terms)

    def infer(self, recipe: Recipe) -> Member:
        training, structure = self.training(recipe.with_predictors), recipe.structure
        member = infer_state(training, structure) if structure else infer_increments(training)
        return replace(member, name=member.name + " with predictors" * recipe.with_predictors)


@dataclass(frozen=True)
class Trial:
    """One fold's anomalies of the whole sample, split into modes and leftover.

    Attributes
    ----------
    modes, latent : (r, m) ndarray and History
    leftover : (origins, leads, m) ndarray
        At the targets.
    leftover_means : (origins, f, m) ndarray
        Of the cells' `Memory`.
    """

    fold: Fold
    design: Design
    modes: Floats
    latent: History
    leftover: Floats
    leftover_means: Floats

    @classmethod
    def of(
        cls,
        fold: Fold,
        sample: Sample,
        cycles: list[float],
        terms: Terms,
        modes: int,
        memory: Memory,
    ) -> "Trial":
        steps, weights, rows = sample.steps, sample.weights, fold.trained
        design, series = Design.shown_by(steps[rows], cycles), sample.series[rows]
        columns = design.at(steps)
        coefficients = Shrinkage.of(design, steps[rows], series, weights, terms).coefficients(
            Regression.of(columns[rows], series), sample.noise, weights
        )
        anomalies = sample.series - columns @ coefficients
        maps = np.zeros((modes, len(weights)))
        found = leading_modes(anomalies[rows], weights, min(modes, max(len(rows) // 3, 1)))[0]
        maps[: len(found)] = found
        latent = anomalies @ (maps * weights).T
        anomalies -= latent @ maps
        means = memory.means(History(steps, anomalies), steps[fold.origins])
        return cls(fold, design, maps, History(steps, latent), anomalies[fold.targets], means)


class _Judged:
    """A trial with its drivers: the forecasts of its candidates, each worked out once."""

    def __init__(self, trial: Trial, learner: Learner, leads: Ints) -> None:
        self.trial, self.learner, self.leads = trial, learner, leads
        self.scored = trial.fold.targets >= 0
        origins = trial.latent.steps[trial.fold.origins]
        past = learner.dynamics.past(trial.latent, origins, learner.drivers, INCREMENT_LAGS + 1)
        self._pasts = {True: past, False: past.without_history()}
        self._members: dict[Recipe, Member] = {}
        self._errors: dict[tuple[Recipe | None, bool], Floats] = {}

    def errors(self, recipes: Sequence[Recipe], kind: int) -> Floats:
        """(origins, leads, candidates + 1, r) errors; the last is of `lasting` alone."""
        has_history = kind != LAST_STEP_ONLY
        for recipe in (*recipes, None):
            if (recipe, has_history) not in self._errors:
                self._errors[recipe, has_history] = self._errors_of(
                    recipe, self._pasts[has_history]
                )
        return np.concatenate(
            [self._errors[each, has_history] for each in (*recipes, None)], axis=2
        )

    def _errors_of(self, recipe: Recipe | None, past: Past) -> Floats:
        dynamics, drivers = self.learner.dynamics, self.learner.drivers
        if recipe is None:
            forecasts = [each(self.leads) for each in dynamics.candidates(past, drivers)]
            forecasts.append(0 * forecasts[0])
        else:
            if recipe not in self._members:
                self._members[recipe] = self.learner.infer(recipe)
            forecasts = [dynamics.run(self._members[recipe], past, drivers, self.leads)]
        truth = self.trial.latent.values[self.trial.fold.targets] - dynamics.lasting(
            past, self.leads
        )
        errors = np.stack(forecasts, axis=2) - truth[:, :, None]
        return np.where(self.scored[:, :, None, None], errors, 0)


class Validation:
    """Trials, with the `independent` forecasts that they hold at each of `leads`."""

    def __init__(
        self,
        sample: Sample,
        trials: list[Trial],
        leads: Ints,
        independent: Floats,
        memory: Memory,
        learner: Callable[[History, Design], Learner],
    ) -> None:
        self.sample, self.leads, self.independent = sample, leads, independent
        self._forecasts = memory.forecasts(leads)
        self._judged = [
            _Judged(each, learner(each.latent[each.fold.trained], each.design), leads)
            for each in trials
        ]
        self._is_forced = self._judged[0].learner.terms.is_forced

    def score(self, structure: Structure) -> float:
        """Mean over the leads of the logarithm of the squared error, with this state's member."""
        recipes = [Recipe(structure), Recipe(None)]
        if self._is_forced:
            return self._forced_score(recipes[0])
        products = self._products(recipes, WITH_HISTORY)
        weights = self._blended(recipes, WITH_HISTORY, products)
        squares = np.einsum("lri,lrij,lrj->l", weights, products, weights)
        return self._mean_log(squares + self._leftover(WITH_HISTORY)[1])

    def score_without_state(self) -> float:
        """What a quadratic term has to beat too. With forcing, it would replace the increments."""
        return self._forced_score(Recipe(None)) if self._is_forced else np.inf

    def useful(self, structure: Structure) -> list[Recipe]:
        """The members for the state and the increments; and with predictors, unless those harm."""
        plain = [Recipe(structure), Recipe(None)]
        if not self._judged[0].learner.drivers.predictors:
            return plain
        recipes = [*plain, *(replace(recipe, with_predictors=True) for recipe in plain)]
        squares = np.einsum("lrii->ilr", self._products(recipes, WITH_HISTORY))[:4]
        rest = self._leftover(WITH_HISTORY)[1]
        without, using = (own.min(axis=0).sum(axis=1) + rest for own in (squares[:2], squares[2:]))
        # A predictor acts at its own leads, but at the longest any verdict is luck.
        is_telling = self.independent >= min(_TELLING_TRIALS, self.independent.max())
        return recipes if (using < _TOLERATED * without)[is_telling].any() else plain

    def blend(self, recipes: Sequence[Recipe], adds_up: Flags) -> Blend:
        """With forcing, `adds_up` says which modes follow the increments."""
        kinds = range(2 + any(recipe.with_predictors for recipe in recipes))
        weights = np.array(
            [
                self._chosen(recipes, kind, adds_up)
                if self._is_forced
                else self._blended(recipes, kind, self._products(recipes, kind))
                for kind in kinds
            ]
        )
        leftover = np.array([self._leftover(kind)[0] for kind in kinds])
        return Blend(self.leads, weights[..., :-1].swapaxes(2, 3), leftover)

    def errors(
        self, recipes: Sequence[Recipe], blend: Blend, kind: int
    ) -> Iterator[tuple[Floats, Fold]]:
        """For each trial, the whole method's (origins, leads, m) errors, and its fold."""
        factors = np.einsum("lk,lkf->lf", blend.leftover[kind], self._forecasts)
        for judged in self._judged:
            trial, errors = judged.trial, judged.errors(recipes, kind)
            gains = errors[:, :, :-1] - errors[:, :, -1:]
            latent = errors[:, :, -1] + np.einsum("olcr,lcr->olr", gains, blend.weights[kind])
            cells = latent @ trial.modes + factors @ trial.leftover_means - trial.leftover
            yield cells * judged.scored[..., None], trial.fold

    def _products(self, recipes: Sequence[Recipe], kind: int) -> Floats:
        """(leads, r, c, c) sums of products of the candidates' errors."""
        errors = np.concatenate([each.errors(recipes, kind) for each in self._judged])
        by_mode = np.ascontiguousarray(errors.transpose(1, 3, 2, 0))
        return by_mode @ by_mode.swapaxes(2, 3)

    def _blended(self, recipes: Sequence[Recipe], kind: int, products: Floats) -> Floats:
        """(leads, r, c) weights that sum to one: of all modes, then of the first and the rest."""
        prior = np.pad(_preferred(recipes, kind), (0, products.shape[2] - len(recipes))) * 1.0
        allowed = np.ones(len(prior), bool)
        allowed[: len(recipes)] = [kind == WITH_HISTORY or not r.with_predictors for r in recipes]
        weights = np.zeros(products.shape[:3])
        for own, errors, trials in zip(weights, products, self.independent, strict=True):
            own[:] = pooled = _best_weights(
                allowed, prior, errors.sum(axis=0), _EVEN_TRIALS / trials
            )
            for group in (slice(1), slice(1, None)) if len(own) > 1 else ():
                own[group] = _best_weights(
                    allowed, pooled, errors[group].sum(axis=0), PRIOR_TRIALS / trials
                )
        return weights

    def _chosen(self, recipes: Sequence[Recipe], kind: int, adds_up: Flags) -> Floats:
        """The same with forcing: one member for all leads, and no memory to carry a trend."""
        weights = np.zeros(
            (len(self.leads), len(adds_up), self._judged[0].errors(recipes, kind).shape[2])
        )
        members = np.flatnonzero(_preferred(recipes, kind))[adds_up.astype(int)]
        weights[:, np.arange(len(adds_up)), members] = 1
        return weights

    def _forced_score(self, recipe: Recipe) -> float:
        """Of one member alone. The long leads count most, and each run that was held out alike."""
        errors = [each.errors([recipe], WITH_HISTORY)[:, :, 0] for each in self._judged]
        counts = np.array([each.scored.sum(axis=0) for each in self._judged])
        squares = np.array([(own**2).sum(axis=(0, 2)) for own in errors])
        squares += counts * self._leftover(WITH_HISTORY)[1] / counts.sum(axis=0)
        if len(rows_by_run(self.sample.steps)) == 1:
            squares, counts = squares.sum(axis=0), counts.sum(axis=0)
        return float(np.average(np.log(squares + 1e-300), weights=(counts > 0) * self.leads))

    def _mean_log(self, squares: Floats) -> float:
        """Over the leads, of which the short ones tell most."""
        return float(
            np.average(np.log(np.maximum(squares, 1e-300)), weights=np.sqrt(self.independent))
        )

    @cached_property
    def _leftover_products(self) -> Floats:
        """(leads, k + 1, k + 1) sums of products of the memory's forecasts and, last, the truth."""
        sample, forecasts = self.sample, self._forecasts
        sums = np.zeros((len(self.leads), forecasts.shape[1] + 1, forecasts.shape[1] + 1))
        for judged in self._judged:
            trial = judged.trial
            for lead, (scored, targets) in enumerate(
                zip(judged.scored.T, trial.fold.targets.T, strict=True)
            ):
                values = np.concatenate(
                    [
                        forecasts[lead] @ trial.leftover_means[scored],
                        trial.leftover[scored, lead, None],
                    ],
                    axis=1,
                )
                # Filled gaps hold nothing of what the modes miss.
                weighted = values * (sample.present[targets[scored]] * sample.weights)[:, None]
                sums[lead] += (weighted @ values.swapaxes(1, 2)).sum(axis=0)
        return sums

    def _leftover(self, kind: int) -> tuple[Floats, Floats]:
        """(leads, k) factors of the memory's forecasts, and the (leads,) squared errors left."""
        products = self._leftover_products
        used = 1 if kind == LAST_STEP_ONLY else products.shape[1] - 1
        # Where the modes miss nothing, the products are rounding noise.
        floor = 1e-12 * sum((each.trial.latent.values**2).sum() for each in self._judged) + 1e-300
        ridge = floor + products[:, -1, -1] * PRIOR_TRIALS / self.independent
        past = products[:, :used, :used] + ridge[:, None, None] * np.eye(used)
        factors = np.zeros(products.shape[:2])
        factors[:, :used], factors[:, -1] = (
            np.linalg.solve(past, products[:, :used, -1:])[..., 0],
            -1,
        )
        return factors[:, :-1], np.einsum("li,lij,lj->l", factors, products, factors) + floor


def _preferred(recipes: Sequence[Recipe], kind: int) -> Flags:
    """The members with predictors, if there are any and the start has them; else the others."""
    predicted = np.array([recipe.with_predictors for recipe in recipes])
    return predicted if kind == WITH_HISTORY and predicted.any() else ~predicted


def _best_weights(allowed: Flags, prior: Floats, products: Floats, pull: float) -> Floats:
    """The `allowed` weights w ≥ 0 that sum to one and minimise, with E the error `products`::

    wᵀ E w / priorᵀ E prior + pull |w - prior|²
    """
    prior, products = prior[allowed] / prior.sum(), products[np.ix_(allowed, allowed)]
    strengths, mixes = np.linalg.eigh(products / np.maximum(prior @ products @ prior, 1e-300))
    root = np.sqrt(strengths.clip(0, 1e12))[:, None] * mixes.T
    size, total = len(prior), 1e3
    system = np.vstack([root, np.sqrt(pull) * np.eye(size), np.full(size, total)])
    wanted = np.concatenate([np.zeros(size), np.sqrt(pull) * prior, [total]])
    weights = np.zeros(len(allowed))
    weights[allowed] = nnls(system, wanted, maxiter=1000)[0]
    return weights / weights.sum()
