"""The first pass over the training data, which collects what every method starts from."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.clock import Clock
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import evenly_spaced, on_clock
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.bounds import Bounds, find_bounds
from co2_opinf.methods.design import Design
from co2_opinf.methods.history import History
from co2_opinf.methods.regression import Regression, tally_gappy_grams
from co2_opinf.opinf_parts.subspace import accumulate, orthonormal_rows
from co2_opinf.passes import Block, Matrix, Tally, run_pass
from co2_opinf.reading.record import Record

MIN_STEPS = 8

# A cell is modelled if it has values in half the steps, or two cycles' worth within these limits.
_ENOUGH_VALUES = (24, 365)
# It is sparse if it has under half as many values as the best-observed fifth of the cells.
_SPARSE_SHARE, _BEST_OBSERVED = 0.5, 0.8
_PROBES = 32
_SAMPLE_VALUES = 2**21
_SAMPLE_CELLS = (256, 2048)
# Up to here passes are cheap, so they run in float64 and the POD iterates to rounding.
_SMALL_VALUES = 2**24


@dataclass(frozen=True)
class Survey:
    """Training data without its empty steps and nearly empty cells, and its statistics.

    Attributes
    ----------
    extremes : (float, float)
        Lowest and highest value, in the field's units.
    counts : (n,) ndarray
        Steps in which each cell has a value.
    probes : (p, n) ndarray
        The snapshots at `probe_rows`, evenly spaced.
    sketch, sketch_factors : (p, n) and (k, p) ndarrays
        ``sketch_factors.T @ X``: combinations of snapshots that lean towards the leading modes.
    sample : (k, m) ndarray
        Whole series of the cells `sample_columns`, which stand for `sample_weights` of the area.
    area_mean : (k,) ndarray
        In the field's units.
    forcing : History or None
        At every step of the matrix.
    """

    matrix: Matrix
    design: Design
    regression: Regression
    extremes: tuple[float, float]
    varies: bool
    counts: Ints
    probe_rows: Ints
    probes: Floats
    sketch: Floats
    sketch_factors: Floats
    sample: Floats
    sample_columns: Ints
    sample_weights: Floats
    area_mean: Floats
    forcing: History | None = None

    @property
    def frame(self) -> Frame:
        return self.matrix.frame

    @property
    def has_gaps(self) -> bool:
        return bool(self.counts.min() < len(self.matrix))

    @property
    def most_modes(self) -> int:
        return min(len(self.matrix) - 1, self.frame.cells.size)

    @property
    def is_small(self) -> bool:
        return _is_small(self.matrix.record)

    @cached_property
    def climatology(self) -> Baseline:
        """Each cell's mean and whole cycle; for monthly data, the mean of each calendar month."""
        return self.fitted(self.design.cycle_columns())

    @cached_property
    def trend(self) -> Baseline:
        """The same, with a linear trend."""
        return self.fitted([*self.design.cycle_columns(), self.design.slope])

    @cached_property
    def sample_trend(self) -> Floats:
        """(k, m) `trend` at the cells of the sample."""
        return self.trend.terms(self.matrix.steps) @ self.trend.maps[:, self.sample_columns]

    @cached_property
    def bounds(self) -> Bounds:
        """What the variable can be, as far as its values and metadata tell."""
        reference = self.frame.reference[self.sample_columns]
        series, fitted = self.sample + reference, self.sample_trend + reference
        return find_bounds(self.frame.grid, self.extremes, series, fitted)

    @cached_property
    def is_sparse(self) -> Flags:
        """(n,) the cells that have too few values to have a say in the others' forecasts."""
        return _is_sparse(self.counts)

    def fitted(self, columns: list[int]) -> Baseline:
        """Each cell's least-squares fit to these columns of the design."""
        return Baseline.of(self.design, self.regression.solve(columns), self.frame.dtype)


def enough_values(steps: int, clock: Clock) -> int:
    """How many values a cell needs to be modelled, in so many training `steps` that have any."""
    return int(min(-(-steps // 2), np.clip(2 * max(clock.cycles, default=0), *_ENOUGH_VALUES)))


def check_length(steps: int) -> None:
    """Refuse a record that is too short to train on."""
    if steps < MIN_STEPS:
        raise DataError(
            f"Too few steps to train on: {steps} with data, where at least {MIN_STEPS} are needed. "
            "Use a longer record."
        )


def survey(record: Record, progress: bool | None) -> Survey:
    """Survey the training `record`."""
    steps, clock = record.steps, record.clock
    check_length(len(record))
    probe_rows = evenly_spaced(len(record), _PROBES)
    frame, probes = _frame_around(
        record.read(probe_rows), record, clock.in_season_of(np.unique(on_clock(steps)))
    )
    matrix, design = Matrix(record, frame), Design.shown_by(steps, clock.cycles)
    seen = np.count_nonzero(~np.isnan(probes), axis=0)
    sample_size = int(np.clip(_SAMPLE_VALUES // len(record), *_SAMPLE_CELLS))
    sampled, shares = frame.sample(sample_size, np.flatnonzero(~_is_sparse(seen)))
    # Any factors will do for a sketch, so the sample alone gives them.
    directions = orthonormal_rows(np.nan_to_num(probes[:, sampled]))
    job = partial(_collect, design, directions, sampled)
    (sums,) = run_pass(matrix, [job], "Surveying", progress)

    counts, filled = sums["counts"], sums["filled"]
    if not filled.any():
        raise DataError("The training data holds nothing but missing values. Check its mask.")
    enough = enough_values(int(filled.sum()), clock)
    kept = np.flatnonzero(counts >= enough)
    if not np.isin(sampled, kept).any():
        raise DataError(
            f"Hardly any cell has a value in {enough} of the training steps. Average the field "
            "over longer steps or larger cells."
        )
    matrix = replace(matrix, frame=frame.keep(kept))
    gappy = np.flatnonzero(counts[kept] < len(matrix))
    gappy_grams = np.empty((0, 0))
    if gappy.size and filled.all():
        (gaps,) = run_pass(
            matrix, [partial(_collect_gaps, design, gappy)], "Finding gaps", progress
        )
        gappy_grams, filled = gaps["grams"], gaps["filled"]
    if not filled.all():
        return survey(record.select(filled), progress)

    def narrowed(values: Floats) -> Floats:
        return values if kept.size == frame.cells.size else values.take(kept, axis=-1)

    columns, sample = matrix.frame.columns[sampled], sums["sample"].astype(float)
    products, reference = narrowed(sums["products"]), matrix.frame.reference
    in_time = design.at(steps)
    return Survey(
        matrix=matrix,
        design=design,
        regression=Regression(
            in_time.T @ in_time,
            products[: design.size],
            narrowed(sums["squares"]),
            gappy,
            gappy_grams,
        ),
        extremes=(
            float((narrowed(sums["lowest"]) + reference).min()),
            float((narrowed(sums["highest"]) + reference).max()),
        ),
        varies=bool(narrowed(sums["highest"] > sums["lowest"]).any()),
        counts=counts[kept],
        probe_rows=probe_rows,
        probes=narrowed(probes),
        sketch=products[design.size :],
        sketch_factors=sums["factors"].astype(float),
        sample=sample[:, columns >= 0],
        sample_columns=columns[columns >= 0],
        sample_weights=shares[columns >= 0] / shares[columns >= 0].sum(),
        area_mean=sums["area_mean"],
    )


def _is_sparse(counts: Ints) -> Flags:
    best = np.quantile(counts[counts > 0], _BEST_OBSERVED) if counts.any() else 0
    return counts < _SPARSE_SHARE * best


def _is_small(record: Record) -> bool:
    return len(record) * record.grid.size <= _SMALL_VALUES


def _frame_around(probes: Floats, record: Record, clock: Clock) -> tuple[Frame, Floats]:
    """The frame whose reference is the middle of the probes' range, and the probes in it."""
    # Infinities are refused, by date, in the pass.
    probes[np.isinf(probes)] = np.nan
    lowest, highest = np.fmin.reduce(probes), np.fmax.reduce(probes)
    reference = (lowest + highest) / 2
    known = ~np.isnan(reference)
    reference[~known] = reference[known].mean() if known.any() else 0
    spread = np.fmax.reduce(highest - lowest, initial=0)
    fits_float32 = max(1e-8, 1e-4 * np.abs(reference).max()) < spread < 1e8
    dtype = np.dtype(np.float32 if fits_float32 and not _is_small(record) else float)
    probes -= reference
    grid, cells = record.grid, np.arange(record.grid.size)
    frame = Frame(grid, clock, cells, reference, grid.shares_of(cells), dtype)
    return frame, probes.astype(dtype, copy=False)


def _collect(design: Design, directions: Floats, sampled: Ints, block: Block, tally: Tally) -> None:
    values = block.values
    block.describe(tally)
    sample = values[:, sampled]
    tally.collect("sample", sample)
    counts = np.full(values.shape[1], len(values))
    if block.has_gaps:
        counts, values = counts - block.missing.sum(axis=0, dtype=np.int16), block.zero_filled
    tally.add("counts", counts)
    tally.add("squares", np.einsum("ij,ij->j", values, values).astype(float))
    factors = np.nan_to_num(sample) @ directions.T
    tally.collect("factors", factors)
    both = np.hstack([design.at(block.steps), factors])
    accumulate(
        tally.total("products", (both.shape[1], values.shape[1]), values.dtype), both, values
    )


def _collect_gaps(design: Design, gappy: Ints, block: Block, tally: Tally) -> None:
    tally.collect("filled", block.filled)
    tally_gappy_grams(design.at(block.steps), gappy, block, tally)
