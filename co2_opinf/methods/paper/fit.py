"""Fitting the `paper` method."""

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DivergenceError
from co2_opinf.field.steps import evenly_spaced, rows_by_run
from co2_opinf.methods.forecaster import Fit
from co2_opinf.methods.history import History
from co2_opinf.methods.paper.forecaster import STABILITY_MARGIN, Paper
from co2_opinf.methods.pod import check_mode_count, decompose
from co2_opinf.methods.references import mean_of
from co2_opinf.methods.survey import Survey
from co2_opinf.opinf_parts.snapshots import range_scale
from co2_opinf.passes import Plan

DEFAULT_MODES = 5

_ENERGY_TOLERANCE = 5e-4
_EXTRA_STABLE_SHARE = 0.25
# Runge-Kutta's error is then below 1e-7 for each radian of the fastest motion.
_RADIANS_PER_SUBSTEP = 0.05
_MOST_SUBSTEPS = 64
_FINALISTS = 10


def fit_paper(
    survey: Survey,
    modes: int | None = None,
    scheme: str | None = None,
    latent_scale: float | None = None,
    penalty: float | None = None,
) -> Plan[Fit]:
    """Settings that are None are searched, but for `modes`: 5, or as many as the data has."""
    check_mode_count(modes, survey.most_modes)
    mean, filler = mean_of(survey), survey.trend
    pod = yield from decompose(
        survey, mean, modes or DEFAULT_MODES, _ENERGY_TOLERANCE, None, filler
    )
    check_mode_count(modes, len(pod.modes))
    # opinf is slow to import, and no pass needs it.
    from co2_opinf.methods.paper.search import fastest_rate, infer_candidates, ranked

    lowest, highest = survey.extremes
    scale = range_scale(lowest, highest)
    steps, latent = survey.matrix.steps, pod.latent * scale
    # The run starts exactly where the ROM puts the first snapshot.
    first = filler.filled(steps[:1], survey.probes[:1])[0] - mean.maps[0]
    latent[0] = pod.modes @ first.astype(float) * scale
    runs = [*rows_by_run(steps).values()]
    longest = max(runs, key=len)
    span, largest = int(np.ptp(steps[longest])), float(np.abs(latent).max())
    horizon, bound = span + int(_EXTRA_STABLE_SHARE * span), STABILITY_MARGIN * largest
    dt = 1 / (survey.frame.clock.year or 1)
    candidates = infer_candidates(steps, latent, dt, scheme, latent_scale, penalty)
    for best in ranked(candidates, steps[longest], latent[longest], dt, horizon, bound)[
        :_FINALISTS
    ]:
        rate = fastest_rate(best.operators, latent[evenly_spaced(len(latent), 16)])
        paper = Paper(
            mean=mean.maps[0],
            modes=pod.modes,
            energy=pod.energy,
            matrix=best.operators,
            filler=filler,
            lowest=lowest,
            highest=highest,
            dt=dt,
            substeps=int(np.clip(np.ceil(rate * dt / _RADIANS_PER_SUBSTEP), 1, _MOST_SUBSTEPS)),
            bound=bound,
            scheme=best.scheme,
            penalty=best.penalty,
            factor=best.latent_scale / largest,
        )
        path = np.vstack(
            [_simulated(paper, steps[rows], latent[rows[0]], horizon) for rows in runs]
        )
        if np.isfinite(path).all():
            settings = {
                "modes": len(pod.modes),
                "scheme": best.scheme,
                "latent_scale": best.latent_scale,
                "penalty": best.penalty,
            }
            return Fit(paper, settings, History(steps, latent), History(steps, path))
    raise DivergenceError(
        f"The quadratic model diverged for every setting tried ({len(candidates)}). Use fewer "
        "modes, a larger penalty, or the method 'anomaly'."
    )


def _simulated(paper: Paper, steps: Ints, first: Floats, horizon: int) -> Floats:
    """(k, r) states at one run's `steps`, from its `first`; NaN unless it lasts to `horizon`."""
    offsets, start = steps - steps[0], first[None]
    path = np.vstack(
        [first, *(part[:, 0] for _, part in paper.run(start, max(horizon, offsets[-1])))]
    )
    if not np.isfinite(path).all():
        return np.full((len(steps), len(first)), np.nan)
    # A forecast is judged from where it starts, so the run up to there must be sound.
    sound = paper.plausible(start, steps[:1], offsets[-1:], path[offsets[-1:], None])
    return path[offsets] if sound.all() else np.nan * path[offsets]
