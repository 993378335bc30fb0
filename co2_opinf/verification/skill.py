"""Forecasts restarted from observed test states, judged by lead."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.checks import whole_number
from co2_opinf.errors import SettingError
from co2_opinf.field.clock import Clock
from co2_opinf.field.spacing import MAX_SPAN_STEPS
from co2_opinf.field.steps import evenly_spaced, rows_at
from co2_opinf.methods.anomaly.forecaster import Anomaly
from co2_opinf.methods.anomaly.spread import BAND_DEVIATIONS
from co2_opinf.methods.expansion import Expansion
from co2_opinf.methods.forecaster import Forecaster, History
from co2_opinf.passes import Block, Tally, run_pass
from co2_opinf.reading.matrix import Matrix
from co2_opinf.verification.sums import ErrorSums, error_sums

MAX_ORIGINS = 100
MAX_LEADS = 1000
# CRPS and coverage use a sample of the cells beyond this many.
MAX_PROBABILISTIC_CELLS = 20_000

_DEFAULT_LEADS = 8


@dataclass(frozen=True)
class Skill:
    """For each method, one entry per lead.

    Attributes
    ----------
    errors : dict of list of ErrorSums
        Over the origins that have a target at that lead. NaN where a restart diverged.
    crps, coverage : dict of (leads,) ndarrays
        For the methods with a spread.
    """

    leads: Ints
    errors: dict[str, list[ErrorSums]]
    crps: dict[str, Floats]
    coverage: dict[str, Floats]
    sampled_cells: int | None


def choose_leads(leads: Iterable[int] | int | None, clock: Clock, test_steps: Ints) -> Ints:
    """The user's leads, checked; or some from one step to a cycle or two, as the test allows."""

    def testable(lead: int) -> bool:
        return bool((rows_at(test_steps, _origins(test_steps) + lead) >= 0).any())

    if leads is not None:
        given = list(leads) if isinstance(leads, Iterable) else [leads]
        whole_number("The number of leads", len(given), 1, MAX_LEADS)
        chosen = sorted({whole_number("A lead", lead, 1, MAX_SPAN_STEPS) for lead in given})
        for lead in chosen:
            if not testable(lead):
                raise SettingError(
                    f"The test interval of {len(test_steps)} steps holds no forecast at lead "
                    f"{lead}. Use shorter leads, or train on less."
                )
        return np.array(chosen)
    of_cycles = [round(length * share) for length in clock.cycles for share in (1, 1 / 2)]
    of_cycles += [round(clock.cycles[0] / parts) for parts in (4, 12, 52) if clock.cycles]
    doubled = [round(2 * length) for length in clock.cycles]
    chosen = []
    for lead in (1, *of_cycles, 2, *doubled, 3, 5, 10, 20):
        is_new = lead >= 1 and all(max(lead / other, other / lead) > 1.3 for other in chosen)
        if is_new and len(chosen) < _DEFAULT_LEADS and testable(lead):
            chosen.append(lead)
    return np.sort(np.array(chosen, int))


def assess(
    matrix: Matrix,
    test_steps: Ints,
    leads: Ints,
    restarts: Mapping[str, tuple[Forecaster, History]],
    progress: bool | None,
) -> Skill:
    """Restart each forecaster, given its latent history of the whole `matrix`, in the test."""
    origins = _origins(test_steps)
    scored = rows_at(test_steps, origins[:, None] + leads) >= 0
    useful_origins, useful_leads = scored.any(axis=1), scored.any(axis=0)
    origins, leads = origins[useful_origins], leads[useful_leads]
    scored = scored[np.ix_(useful_origins, useful_leads)]
    if origins.size == 0 or not restarts:
        return Skill(leads[:0], {name: [] for name in restarts}, {}, {}, None)
    cells, bands = matrix.frame.cells.size, {}
    for name, (forecaster, history) in restarts.items():
        if isinstance(forecaster, Anomaly):
            columns, weights = matrix.frame.sample(MAX_PROBABILISTIC_CELLS, np.arange(cells))
            squares = forecaster.noise_maps[:, columns].astype(float) ** 2
            variances = [forecaster.spread.variances(leads, kind) @ squares for kind in (0, 1)]
            kinds = forecaster.start_kinds(history, origins)
            bands[name] = _Band(columns, weights, np.sqrt(variances), kinds)
    job = _Restarts(
        origins,
        leads,
        scored,
        {name: forecaster for name, (forecaster, _) in restarts.items()},
        {name: f.coefficients(history, origins, leads) for name, (f, history) in restarts.items()},
        bands,
    )
    (sums,) = run_pass(matrix, [job], "Restarting", progress, job.blocks(matrix))

    def by_lead(name: str) -> list[Floats]:
        table, lead_of = sums[name], np.nonzero(scored)[1]
        return [table[lead_of == index] for index in range(len(leads))]

    totals = {name: np.array([t.sum(axis=0) for t in by_lead(f"band {name}")]).T for name in bands}
    return Skill(
        leads,
        {name: [ErrorSums.of(table) for table in by_lead(f"errors {name}")] for name in restarts},
        {name: crps / area for name, (area, crps, _) in totals.items()},
        {name: covered / area for name, (area, _, covered) in totals.items()},
        MAX_PROBABILISTIC_CELLS if bands and cells > MAX_PROBABILISTIC_CELLS else None,
    )


def gaussian_crps(errors: Floats, deviations: Floats) -> Floats:
    """The continuous ranked probability score of normal forecasts, in closed form."""
    with np.errstate(over="ignore"):
        z = errors / np.maximum(deviations, 1e-300)
        density = np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    return errors * (2 * ndtr(z) - 1) + deviations * (2 * density - 1 / np.sqrt(np.pi))


def _origins(test_steps: Ints) -> Ints:
    return test_steps[evenly_spaced(len(test_steps) - 1, MAX_ORIGINS)]


@dataclass(frozen=True)
class _Band:
    """A method's (2, leads, m) standard deviations at `columns`, and each start's kind."""

    columns: Ints
    weights: Floats
    deviations: Floats
    kinds: Ints

    def sums(self, forecast: Expansion, truth: Floats, origin: int, leads: Flags) -> Floats:
        """(k, 3) area, and area times CRPS and times being covered."""
        errors = forecast(slice(None), slice(None), self.columns)[0] - truth[:, self.columns]
        present, deviations = ~np.isnan(errors), self.deviations[self.kinds[origin], leads]
        crps = np.where(present, gaussian_crps(errors.astype(float), deviations), 0)
        covered = np.abs(errors) <= BAND_DEVIATIONS * deviations
        return np.stack([present, crps, covered], axis=1) @ self.weights


@dataclass(frozen=True)
class _Restarts:
    """One block per origin: the snapshots that the methods start from, then its targets."""

    origins: Ints
    leads: Ints
    scored: Flags
    forecasters: Mapping[str, Forecaster]
    coefficients: Mapping[str, Floats]
    bands: Mapping[str, _Band]

    def blocks(self, matrix: Matrix) -> list[Ints]:
        lags = max(1, *(forecaster.lags for forecaster in self.forecasters.values()))
        blocks = []
        for origin, scored in zip(self.origins, self.scored, strict=True):
            rows = rows_at(matrix.steps, origin + np.append(-np.arange(lags), self.leads[scored]))
            blocks.append(rows[rows >= 0])
        return blocks

    def __call__(self, block: Block, tally: Tally) -> None:
        origin, weights = block.steps[0], block.matrix.frame.weights
        index = int(np.searchsorted(self.origins, origin))
        past, scored = block.steps[block.steps <= origin], self.scored[index]
        truth = block.values[len(past) :]
        for name, forecaster in self.forecasters.items():
            steps = origin - np.arange(forecaster.lags)
            snapshots = block.values[: forecaster.lags]
            if not np.array_equal(past[: forecaster.lags], steps):
                rows = rows_at(-past, -steps)
                snapshots = np.where(rows[:, None] >= 0, block.values[rows], np.nan)
            start_maps = forecaster.start_maps(steps, snapshots, weights)
            forecast = Expansion(forecaster, self.coefficients[name][index, scored], start_maps)
            sums = error_sums(forecast, slice(None), truth, weights, block.has_gaps)
            tally.collect(f"errors {name}", sums)
            if name in self.bands:
                tally.collect(f"band {name}", self.bands[name].sums(forecast, truth, index, scored))
