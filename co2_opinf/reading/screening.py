"""Reading snapshots with their flags masked, and counting what was masked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from uuid import uuid4

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.calendar import Calendar, label_of
from co2_opinf.field.grid import Grid
from co2_opinf.parallel import tell_client, told_by_workers
from co2_opinf.reading.flags import Declared
from co2_opinf.reading.readers import Reader, stretches_of
from co2_opinf.reading.sentinels import KEEP, MASK, REFUSE, Sentinels, Typical, Zeros

# Values are screened while the processor's cache still holds them.
_BATCH_VALUES = 2**18
_SAMPLE_VALUES, _FEWEST_SAMPLE_STEPS = 2**19, 24


class Masked:
    """How many values were masked in each row, by description, here or on a cluster's workers."""

    def __init__(self, rows: int) -> None:
        self.is_clean = np.zeros(rows, bool)
        self._counts: dict[str, Ints] = {}
        self._topic = f"co2-opinf-{uuid4()}"

    def add(self, note: str, rows: Ints, counts: Ints) -> None:
        if (self._of(note)[rows] != counts).any():
            self._of(note)[rows] = counts
            tell_client(self._topic, [note, rows.tolist(), counts.tolist()])

    def counts(self) -> dict[str, Ints]:
        for note, rows, counts in told_by_workers(self._topic):
            self._of(note)[list(rows)] = counts
        return dict(sorted(self._counts.items()))

    def _of(self, note: str) -> Ints:
        if note not in self._counts:
            self._counts.setdefault(note, np.zeros(len(self.is_clean), int))
        return self._counts[note]


@dataclass(frozen=True, eq=False)
class Screen:
    """The snapshots of one source. Row i is row `row_in_reader[i]` of `readers[reader_of[i]]`.

    What is masked in a snapshot depends only on it and on a fixed sample of the source, so all
    passes see the same values. A snapshot whose extremes are ordinary is not looked at again.
    """

    grid: Grid
    stamps: Floats
    calendar: Calendar | None
    readers: Sequence[Reader]
    reader_of: Ints
    row_in_reader: Ints
    finds_flags: bool
    masked: Masked = field(repr=False)

    def read(self, rows: Ints, out: Floats, reference: Floats | float) -> None:
        """Fill (len(rows), cells) `out` with snapshots minus `reference`; NaN where missing."""
        rounded = np.asarray(reference, out.dtype)
        for reader, span in self._batches(rows):
            values = reader.load(self.row_in_reader[rows[span]])
            if not self.masked.is_clean[rows[span]].all():
                values = self._screened(_Batch(values, rows[span], self.masked), reader)
            # Arithmetic on mixed types is several times slower.
            level = rounded if values.dtype == out.dtype else reference
            np.subtract(values, level, out=out[span], casting="same_kind")

    def label(self, row: int) -> str:
        """The file that holds a row."""
        return self.readers[self.reader_of[row]].label

    def _batches(self, rows: Ints) -> Iterator[tuple[Reader, slice]]:
        for owner, start, stop in stretches_of(self.reader_of[rows]):
            reader = self.readers[owner]
            step = max(1, _BATCH_VALUES // self.grid.size) if reader.is_direct else stop - start
            for first in range(start, stop, step):
                yield reader, slice(first, min(first + step, stop))

    def _screened(self, batch: "_Batch", reader: Reader) -> Floats:
        batch.mask_declared(reader.declared)
        if valid := reader.declared.valid:
            low, high = valid
            if ((batch.ends[0] < low) | (batch.ends[1] > high)).any() and self._fits(valid):
                outside = (batch.values < low) | (batch.values > high)
                batch.mask(outside, "outside the valid range")
        if self.finds_flags:
            self._mask_sentinels(batch, -1)
            self._mask_sentinels(batch, 1)
            self._mask_zeros(batch)
        self.masked.is_clean[batch.rows[~batch.is_touched]] = True
        return batch.values

    def _mask_sentinels(self, batch: "_Batch", side: int) -> None:
        # One flag may hide another, and a snapshot may show that an extreme is no flag after all.
        hidden: dict[float, tuple[int, Flags]] = {}
        while True:
            ends = batch.ends[max(side, 0)]
            likeness = self._sentinels.likeness(ends)
            alike = dict(zip(ends[likeness > 0].tolist(), likeness[likeness > 0], strict=True))
            far = [v for v, like in alike.items() if self._typical.verdict(v, like, side) != KEEP]
            if not far:
                break
            for value in far:
                hidden[value] = alike[value], batch.values == value
                batch.put(np.nan, hidden[value][1])
        for value, (like, where) in sorted(hidden.items(), key=lambda item: side * item[0]):
            verdicts = self._typical.verdict(value, like, side, batch.ends[max(side, 0)])
            if (verdicts == KEEP).any():
                batch.put(value, where & (verdicts == KEEP)[:, None])
            self._act(batch, where, verdicts, value, "far outside the other values")

    def _mask_zeros(self, batch: "_Batch") -> None:
        low, high = batch.ends
        if not (low == 0).any():
            return
        zeros, is_blank = self._zeros, (low == 0) & (high == 0)
        if zeros.in_steps != KEEP and is_blank.any():
            verdicts = np.where(batch.rows == 0, zeros.in_first_step, zeros.in_steps) * is_blank
            self._act(batch, batch.values == 0, verdicts, 0, "in steps that hold nothing else")
        if zeros.in_cells != KEEP:
            where = (batch.values == 0) & ~zeros.constant
            self._act(batch, where, zeros.in_cells * ~is_blank, 0, "far below the other values")

    def _act(self, batch: "_Batch", where: Flags, verdicts: Ints, value: float, why: str) -> None:
        text = str(batch.values.dtype.type(value)).removesuffix(".0")
        for row in np.flatnonzero((verdicts == REFUSE) & where.any(axis=1))[:1]:
            at, (lowest, *_, highest) = batch.rows[row], self._typical.quantiles
            raise DataError(
                f"{self.label(at)} holds {text} at {label_of(self.stamps[at], self.calendar)}"
                f"{self._place(int(where[row].argmax()))}, which may be a flag: it lies {why} "
                f"({lowest:.4g} to {highest:.4g}). If so, pass missing={text} (--missing). If it "
                "is real, pass missing=float('nan') (--missing nan)."
            )
        is_flag = verdicts == MASK
        batch.mask(where if is_flag.all() else where & is_flag[:, None], f"of {text} {why}")

    def _place(self, cell: int) -> str:
        places = zip(
            self.grid.space_dims, np.unravel_index(cell, self.grid.shape or 1), strict=False
        )
        coords = self.grid.coords
        return "".join(f", {d}={coords[d].values[i] if d in coords else i}" for d, i in places)

    def _fits(self, valid: tuple[float, float]) -> bool:
        """Flags are few numbers. A range that shuts out most numbers is from other units."""
        inside = int(((self._distinct >= valid[0]) & (self._distinct <= valid[1])).sum())
        return bool(self._distinct.size - inside <= max(inside, 8))

    @cached_property
    def _sentinels(self) -> Sentinels:
        return Sentinels.of(frozenset(reader.declared.packing for reader in self.readers))

    @property
    def _typical(self) -> Typical:
        return self._summary[0]

    @property
    def _zeros(self) -> Zeros:
        return self._summary[1]

    @property
    def _distinct(self) -> Floats:
        return self._summary[2]

    @cached_property
    def _summary(self) -> tuple[Typical, Zeros, Floats]:
        """What a sample shows. It is read only once a value looks like a flag."""
        count, cells = len(self.stamps), self.grid.size
        size = min(count, max(_FEWEST_SAMPLE_STEPS, _SAMPLE_VALUES // cells))
        # One step from each stretch: even spacing could meet the same hour every time.
        edges = np.arange(size + 1) * count // size
        rows = np.random.default_rng(0).integers(edges[:-1], edges[1:])
        sample = np.empty((size, cells), np.result_type(*{each.dtype for each in self.readers}))
        for reader, span in self._batches(rows):
            batch = _Batch(reader.load(self.row_in_reader[rows[span]]), rows[span], None)
            batch.mask_declared(reader.declared)
            sample[span] = batch.values
        thinned = sample[:, :: max(1, sample.size // _SAMPLE_VALUES) | 1]
        typical = Typical.of(thinned, self._sentinels, self.grid)
        has_range = any(reader.declared.valid for reader in self.readers)
        distinct = np.unique(thinned[~np.isnan(thinned)]) if has_range else np.empty(0)
        return typical, Zeros.of(sample, typical, self.grid), distinct


class _Batch:
    """Snapshots under screening. They may be the user's own, so they are copied before a change."""

    def __init__(self, values: Floats, rows: Ints, masked: Masked | None) -> None:
        self.values, self.rows, self._masked = values, rows, masked
        self.is_touched = np.zeros(len(rows), bool)
        self._is_copy = False

    @cached_property
    def ends(self) -> Floats:
        """(2, k) lowest and highest value of each snapshot."""
        ends = [extreme.reduce(self.values, axis=1) for extreme in (np.fmin, np.fmax)]
        return np.array(ends, float)

    def put(self, value: float, where: Flags) -> None:
        if not self._is_copy:
            self.values, self._is_copy = self.values.copy(), True
        np.putmask(self.values, where, value)
        self.__dict__.pop("ends", None)

    def mask(self, where: Flags, note: str | None) -> None:
        if (is_hit := where.any(axis=1)).any():
            self.put(np.nan, where)
            self.is_touched |= is_hit
            if note and self._masked:
                self._masked.add(note, self.rows, np.count_nonzero(where, axis=1))

    def mask_declared(self, declared: Declared) -> None:
        for flag in declared.flags:
            if ((self.ends[0] <= flag.high) & (self.ends[1] >= flag.low)).any():
                with np.errstate(over="ignore"):
                    self.mask((self.values >= flag.low) & (self.values <= flag.high), flag.note)
