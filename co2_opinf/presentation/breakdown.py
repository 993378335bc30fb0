"""The skill of the leading model by place and by month, from as few restarts as a figure needs."""

from dataclasses import dataclass, replace

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.field.frame import Frame
from co2_opinf.methods.catalogue import REFERENCES
from co2_opinf.methods.distribution import Distribution
from co2_opinf.methods.marginal import Ensemble, Marginal
from co2_opinf.verification.outcome import Outcome
from co2_opinf.verification.restarts import Trial, joined, restart
from co2_opinf.verification.skill import Skill
from co2_opinf.verification.sums import ErrorSums
from co2_opinf.verification.views import Cells

# So many starts, fewer on a large grid: at most so many starts times cells.
_STARTS, _MOST_VALUES = (40, 360), 2**22
# A correlation of fewer pairs says nothing.
_FEWEST_PAIRS = 5


@dataclass(frozen=True, eq=False)
class Breakdown:
    """(leads, ...) scores of a model, and how many `forecasts` each is from.

    Attributes
    ----------
    references : list of str
        The best over all places and months, at each lead; empty if none was run.
    gain : ndarray
        By what share the model's RMSE is lower than that reference's.
    """

    references: list[str]
    gain: Floats
    acc: Floats
    forecasts: Ints


class _Means(Cells):
    """Cells at which only the mean is judged, which is far cheaper than a distribution."""

    def on(self, frame: Frame) -> "_Means":
        return replace(self, frame=frame)

    def marginals(self, forecast: Distribution) -> list[Marginal | Ensemble]:
        return []


def by_cell(outcome: Outcome, method: str, leads: Ints, cells: Ints) -> Breakdown:
    """Over (leads, *cells.shape), for some `cells` of the grid."""
    references = _best_references(outcome, leads)
    view = _Means(outcome.frame, cells.ravel())
    skill = _restarted(outcome, [method, *references], leads, view, by_origin=False)
    sums = {name: ErrorSums.of(skill.sums[name][None]) for name in skill.trial.methods}
    forecasts = skill.trial.scored(skill.origins).sum(axis=0)
    gain = _gain(method, references, {name: own.rmse for name, own in sums.items()})
    acc = np.where(forecasts[:, None] >= _FEWEST_PAIRS, sums[method].acc, np.nan)
    shape = (len(leads), *cells.shape)
    return Breakdown(references, gain.reshape(shape), acc.reshape(shape), forecasts)


def by_month(outcome: Outcome, method: str) -> Breakdown:
    """Over (leads, 12) months of the start."""
    skill, frame = outcome.restarts, outcome.frame
    references = _best_references(outcome, skill.leads)
    names = [*dict.fromkeys([method, *references])]
    if len(_starts(outcome, skill.leads)) > len(skill.origins):
        # With weights, the errors of the mean are summed over the whole field.
        view = _Means(frame, frame.cells[:1], np.ones(1))
        skill = _restarted(outcome, names, skill.leads, view, by_origin=True)
    scores = skill.dataset(names, by_month=True)
    forecasts = scores["origins"].values
    gain = _gain(method, references, dict(zip(names, scores["rmse"].values, strict=True)))
    acc = np.where(forecasts * frame.cells.size >= _FEWEST_PAIRS, scores["acc"].values[0], np.nan)
    return Breakdown(references, gain, acc, forecasts)


def _best_references(outcome: Outcome, leads: Ints) -> list[str]:
    names = [name for name in outcome.models if name in REFERENCES]
    rmse = outcome.skill["rmse"].sel(model=names, lead=leads).fillna(np.inf).values
    return [names[row] for row in rmse.argmin(axis=0)] if names else []


def _gain(method: str, references: list[str], rmse: dict[str, Floats]) -> Floats:
    if not references:
        return np.nan * rmse[method]
    theirs = np.array([rmse[name][lead] for lead, name in enumerate(references)])
    return 1 - rmse[method] / np.where(theirs > 0, theirs, np.nan)


def _starts(outcome: Outcome, leads: Ints) -> Ints:
    """A seeded sample, as evenly spaced starts could all fall in the same months."""
    steps = outcome.verification.steps
    usable = steps[
        outcome.restarts.trial.scored(steps)[:, np.isin(outcome.restarts.leads, leads)].any(axis=1)
    ]
    most = np.clip(_MOST_VALUES // outcome.frame.cells.size, *_STARTS)
    return np.sort(np.random.default_rng(0).permutation(usable)[:most])


def _restarted(
    outcome: Outcome, methods: list[str], leads: Ints, view: Cells, *, by_origin: bool
) -> Skill:
    steps, names = outcome.verification.steps, [*dict.fromkeys(methods)]
    trial = Trial(
        outcome.variable, names, _starts(outcome, leads), leads, steps, view, {}, by_origin
    )
    tallies = [restart(stage, trial, progress=False) for stage in outcome.stages]
    return Skill(trial, joined(tallies), outcome.frame)
