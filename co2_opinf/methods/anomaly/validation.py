"""Choosing every setting of `anomaly` by its errors on rolling origins."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import nnls

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.steps import evenly_spaced, rows_at
from co2_opinf.methods.anomaly.blend import LAST_STEP_ONLY, WITH_MEMORY, Blend
from co2_opinf.methods.anomaly.dynamics import (
    FIRST_WITH_MEMORY,
    MEMBERS,
    Dynamics,
    Level,
    Situation,
)
from co2_opinf.methods.anomaly.folds import Fold, leading_modes
from co2_opinf.methods.anomaly.inference import Structure, infer_dynamics
from co2_opinf.methods.forecaster import History

# The blend before any evidence, and how many independent trials it is worth.
_PRIOR_BLEND = {"own_decay": 0.4, "coupled": 0.4, "hold": 0.1, "level": 0.1}
_PRIOR_TRIALS = 2.0
_LEFTOVER_RIDGE = 1.0
_LEVEL_ORIGINS = 100


def level_of(training: History) -> Level:
    return Level.of(training, training.steps[evenly_spaced(len(training.steps), _LEVEL_ORIGINS)])


class Trial:
    """One fold's anomalies, reduced to all that the dynamics' errors depend on."""

    def __init__(self, fold: Fold, anomalies: Floats, most_modes: int, most_lags: int) -> None:
        steps, weights = fold.sample.steps, fold.sample.weights
        self.fold = fold
        self.modes = np.zeros((most_modes, len(weights)))
        found = leading_modes(anomalies[: fold.cut], weights, min(most_modes, fold.cut // 3))[0]
        self.modes[: len(found)] = found
        self.latent = anomalies @ (self.modes * weights).T
        self.training = History(steps[: fold.cut], self.latent[: fold.cut])
        self.origins = np.unique(np.concatenate([origins for origins, _ in fold.pairs]))
        self._level, self._history = level_of(self.training), History(steps, self.latent)
        self._situations: dict[int, Situation] = {}
        # For each lead and pair: the target's row, then the origin's and those before it.
        self.windows = [
            np.column_stack([targets, rows_at(steps, steps[origins, None] - np.arange(most_lags))])
            for origins, targets in fold.pairs
        ]
        scaled = anomalies * np.sqrt(weights)
        self._products = [_inner_products(scaled, rows) for rows in self.windows]

    def situation(self, structure: Structure, kind: int) -> Situation:
        if structure.lags not in self._situations:
            origins = self.fold.sample.steps[self.origins]
            self._situations[structure.lags] = self._level.situation(
                self._history, origins, structure.lags
            )
        known = self._situations[structure.lags].narrowed(structure.modes, structure.lags)
        if kind == WITH_MEMORY:
            return known
        return replace(known, shift=0 * known.shift, has_memory=np.zeros_like(known.has_memory))

    def member_errors(self, dynamics: Dynamics, situation: Situation, leads: Ints) -> Floats:
        """(leads, members, members) sums of products of the members' latent errors."""
        paths = np.stack(list(dynamics.paths(situation, leads)))
        # Where the history falls short, the plainest member stands in.
        paths[FIRST_WITH_MEMORY:, ~situation.has_memory] = paths[1, ~situation.has_memory]
        sums = []
        for index, (origins, targets) in enumerate(self.fold.pairs):
            forecasts = paths[:, np.searchsorted(self.origins, origins), index]
            errors = (forecasts - self.latent[targets, : paths.shape[-1]]).reshape(len(paths), -1)
            sums.append(errors @ errors.T)
        return np.array(sums)

    def leftover_products(self, modes: int, lags: int) -> Floats:
        """(leads, 1 + lags, 1 + lags) sums of products of what the modes miss, target first."""
        missed = [
            whole - _inner_products(self.latent[:, :modes], rows)
            for whole, rows in zip(self._products, self.windows, strict=True)
        ]
        return np.array(missed)[:, : 1 + lags, : 1 + lags]


@dataclass(frozen=True)
class Validation:
    """Trials, with the `independent` forecasts that they hold at each of `leads`."""

    trials: list[Trial]
    leads: Ints
    independent: Floats

    @property
    def trust(self) -> Floats:
        """(leads,) weight of the evidence against that of the prior."""
        return self.independent / (self.independent + _PRIOR_TRIALS)

    def score(self, structure: Structure) -> float:
        """Mean over the leads of the logarithm of the blend's squared error."""
        squares = self._tables(structure, WITH_MEMORY)[2]
        return float(np.average(np.log(np.maximum(squares, 1e-300)), weights=self.trust))

    def blend(self, structure: Structure) -> Blend:
        tables = [self._tables(structure, kind) for kind in (LAST_STEP_ONLY, WITH_MEMORY)]
        members, leftover, _ = map(np.stack, zip(*tables, strict=True))
        return Blend(self.leads, members, leftover)

    def forecasts(
        self, trial: Trial, anomalies: Floats, structure: Structure, blend: Blend, kind: int
    ) -> Iterator[Floats]:
        """For each lead, the (pairs, m) forecast anomalies of the trial's targets."""
        dynamics = infer_dynamics(trial.training, structure)
        latent, leftover = blend.forecast(dynamics, trial.situation(structure, kind), self.leads)
        for index, rows in enumerate(trial.windows):
            at, last = np.searchsorted(trial.origins, rows[:, 1]), rows[:, 1 : 1 + structure.lags]
            kept = leftover[at, index, None] @ anomalies[last]
            yield latent[at, index] @ trial.modes[: structure.modes] + kept[:, 0]

    def _tables(self, structure: Structure, kind: int) -> tuple[Floats, Floats, Floats]:
        """By lead: the members' weights, the leftover's factors, and the sum of squared errors."""
        errors = np.zeros((len(self.leads), len(MEMBERS), len(MEMBERS)))
        products = np.zeros((len(self.leads), 1 + structure.lags, 1 + structure.lags))
        for trial in self.trials:
            dynamics = infer_dynamics(trial.training, structure)
            errors += trial.member_errors(dynamics, trial.situation(structure, kind), self.leads)
            products += trial.leftover_products(structure.modes, structure.lags)

        allowed = np.arange(len(MEMBERS)) < (len(MEMBERS) if kind else FIRST_WITH_MEMORY)
        allowed[MEMBERS.index("quadratic")] = structure.quadratic_modes > 0
        prior = np.array([_PRIOR_BLEND.get(name, 0) for name in MEMBERS])[allowed]
        prior /= prior.sum()
        members = np.zeros(errors.shape[:2])
        for lead, trust in enumerate(self.trust):
            best = _best_weights(errors[lead][np.ix_(allowed, allowed)], prior)
            members[lead, allowed] = trust * best + (1 - trust) * prior
        squares = np.einsum("li,lij,lj->l", members, errors, members)

        used = structure.lags if kind else 1
        past, cross = products[:, 1 : 1 + used, 1 : 1 + used], products[:, 1 : 1 + used, :1]
        # Where the modes miss nothing, the products are rounding noise.
        floor = 1e-9 * (errors[:, 0, 0] + np.abs(past[:, 0, 0])) + 1e-300
        ridge = floor + past[:, 0, 0] * _LEFTOVER_RIDGE * (1 - self.trust) ** 2
        factors = np.linalg.solve(past + ridge[:, None, None] * np.eye(used), cross)[..., 0]
        leftover = np.zeros((len(self.leads), structure.lags))
        leftover[:, :used] = factors * self.trust[:, None]
        misfit = np.column_stack([-np.ones(len(leftover)), leftover])
        squares += np.einsum("li,lij,lj->l", misfit, products, misfit) + floor
        return members, leftover, squares


def _best_weights(errors: Floats, prior: Floats) -> Floats:
    """Non-negative weights that sum to one and give the least squared error; ties go to `prior`."""
    strengths, mixes = np.linalg.eigh(errors / np.maximum(prior @ errors @ prior, 1e-300))
    root = np.sqrt(np.maximum(strengths, 0))[:, None] * mixes.T
    size, tie, total = len(prior), 1e-2, 1e3
    system = np.vstack([root, tie * np.eye(size), np.full(size, total)])
    weights = nnls(system, np.concatenate([np.zeros(size), tie * prior, [total]]), maxiter=1000)[0]
    return weights / weights.sum()


def _inner_products(series: Floats, rows: Ints) -> Floats:
    """(w, w) sums over the (pairs, w) `rows` of products of their series; row -1 counts as zero."""
    stacked = series[rows.T]
    stacked[rows.T < 0] = 0
    flat = stacked.reshape(rows.shape[1], rows.shape[0] * series.shape[1])
    return flat @ flat.T
