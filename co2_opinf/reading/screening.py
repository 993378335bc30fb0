"""Reading snapshots with their flags masked, and counting what was masked."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar
from uuid import uuid4

import numpy as np

from co2_opinf.arrays import Flags, Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.calendar import Calendar, label_of
from co2_opinf.field.grid import Grid
from co2_opinf.parallel import tell_client, told_by_workers
from co2_opinf.reading.flags import Flag, Packing
from co2_opinf.reading.readers import Reader, stretches_of
from co2_opinf.reading.sentinels import (
    CELSIUS,
    KEEP,
    KELVIN,
    MASK,
    REFUSE,
    TEMPERATURE_UNITS,
    Sample,
    Zeros,
    likeness,
)

T = TypeVar("T")

# Values are screened while the processor's cache still holds them.
_BATCH_VALUES = 2**18
_SAMPLE_VALUES, _FEWEST_SAMPLE_STEPS = 2**18, 25
# What a snapshot is known to hold besides its values.
_NO_FLAGS, _FILL_VALUES, _ANYTHING = range(3)


class Findings:
    """What screening has learnt of a source so far, here or on a cluster's workers."""

    def __init__(self, rows: int) -> None:
        self.holds = np.full(rows, _ANYTHING, np.int8)
        self._counts: dict[str, Ints] = {}
        self._known: dict[str, Any] = {}
        self._topic = f"co2-opinf-{uuid4()}"
        self._lock = threading.RLock()

    def once(self, name: str, find: Callable[[], T]) -> T:
        # In Python 3.11 a cached_property locks all instances, and one source may read another.
        with self._lock:
            if name not in self._known:
                self._known[name] = find()
            return self._known[name]

    def add(self, note: str, rows: Ints, counts: Ints) -> None:
        if (self._counts_of(note)[rows] != counts).any():
            self._counts_of(note)[rows] = counts
            tell_client(self._topic, [note, rows.tolist(), counts.tolist()])

    def counts(self) -> dict[str, Ints]:
        """How many values were masked in each row, by their description."""
        for note, rows, counts in told_by_workers(self._topic):
            self._counts_of(note)[list(rows)] = counts
        return dict(sorted(self._counts.copy().items()))

    def _counts_of(self, note: str) -> Ints:
        return self._counts.setdefault(note, np.zeros(len(self.holds), int))

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, holds=state["holds"].copy(), _lock=threading.RLock())
        self._counts = {note: counts.copy() for note, counts in self._counts.items()}


@dataclass(frozen=True, eq=False)
class Screen:
    """The snapshots of one source. Row i is row `row_in_reader[i]` of `readers[reader_of[i]]`.

    What is masked in a snapshot depends only on it and on a fixed sample of the source, so all
    passes see the same values. Only its two extremes are looked at, and if they are ordinary,
    only in the first pass.
    """

    grid: Grid
    stamps: Floats
    calendar: Calendar | None
    readers: Sequence[Reader]
    reader_of: Ints
    row_in_reader: Ints
    finds_flags: bool
    findings: Findings

    def read(self, rows: Ints, out: Floats, reference: Floats | float) -> None:
        """Fill (len(rows), cells) `out` with snapshots minus `reference`; NaN where missing."""
        rounded = np.asarray(reference, out.dtype)
        for reader, span in self._batches(rows):
            values = reader.load(self.row_in_reader[rows[span]])
            holds = self.findings.holds[rows[span]].max()
            if holds == _ANYTHING:
                values = self._screened(_Batch(values, rows[span], self.findings), reader)
            # Arithmetic on mixed types is several times slower.
            level = rounded if values.dtype == out.dtype else reference
            with np.errstate(over="ignore"):
                np.subtract(values, level, out=out[span], casting="same_kind")
            if holds == _FILL_VALUES:
                for flag in reader.declared.fill_values:
                    np.copyto(out[span], np.nan, where=flag.matches(values))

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
        batch.mask_flags(reader.declared.flags)
        if valid := reader.declared.valid:
            low, high = valid
            if ((batch.end(-1) < low) | (batch.end(1) > high)).any() and self._fits(low, high):
                batch.mask((batch.values < low) | (batch.values > high), "outside the valid range")
        if self.finds_flags:
            self._mask_sentinels(batch, -1)
            self._mask_sentinels(batch, 1)
            self._mask_zeros(batch)
            self._require_one_temperature_scale(batch)
        self.findings.holds[batch.rows] = batch.holds
        return batch.values

    def _mask_sentinels(self, batch: "_Batch", side: int) -> None:
        # One flag may hide another, and a snapshot may show that an extreme is no flag after all.
        hidden: dict[float, tuple[int, Flags]] = {}
        while far := self._far_extremes(batch.end(side), side):
            for value, grade in far.items():
                hidden[value] = grade, batch.values == value
                batch.put(np.nan, hidden[value][1])
        for value, (grade, where) in sorted(hidden.items(), key=lambda item: side * item[0]):
            verdicts = self._sample().verdict(value, grade, side, batch.end(side))
            if (verdicts == KEEP).any():
                batch.put(value, where & (verdicts == KEEP)[:, None])
            self._act(batch, where, verdicts, value, "far outside the other values")

    def _far_extremes(self, ends: Floats, side: int) -> dict[float, int]:
        """Those of `ends` that the sample takes for flags, with their likeness."""
        grades = likeness(ends, self._packings())
        if not grades.any():
            return {}
        sample = self._sample()
        is_suspect = (grades > 0) & ~(side * ends <= side * sample.quantiles[::side][-1])
        suspects = dict(zip(ends[is_suspect].tolist(), grades[is_suspect].tolist(), strict=True))
        return {v: grade for v, grade in suspects.items() if sample.verdict(v, grade, side) != KEEP}

    def _mask_zeros(self, batch: "_Batch") -> None:
        if not (batch.end(-1) == 0).any():
            return
        zeros = self.findings.once(
            "zeros", lambda: Zeros.of(self._sampled_steps(1), self._sample(), self.grid)
        )
        is_blank, others = (batch.end(-1) == 0) & (batch.end(1) == 0), (zeros.low, zeros.high)
        if zeros.in_steps != KEEP and is_blank.any():
            verdicts = np.where(batch.rows == 0, zeros.in_first_step, zeros.in_steps) * is_blank
            why = "in steps that hold nothing else"
            self._act(batch, batch.values == 0, verdicts, 0, why, others)
        if zeros.in_cells != KEEP:
            where, why = (batch.values == 0) & ~zeros.constant, "far below the other values"
            self._act(batch, where, zeros.in_cells * ~is_blank, 0, why, others)

    def _require_one_temperature_scale(self, batch: "_Batch") -> None:
        if not TEMPERATURE_UNITS.fullmatch(units := self.grid.units):
            return
        stated, other = (KELVIN, CELSIUS) if "k" in units.lower() else (CELSIUS, KELVIN)
        lows, highs = batch.end(-1), batch.end(1)
        # Land may be zero on either scale.
        is_odd = (highs > other[0]) & (highs < other[1]) & ((lows > other[0]) | (lows == 0))
        for row in np.flatnonzero(is_odd & (highs != 0))[:1]:
            values = self._sample().distinct
            usual, odd = (values[(values > low) & (values < high)] for low, high in (stated, other))
            if usual.size >= 8 and usual.size + odd.size == values.size:
                at = batch.rows[row]
                raise DataError(
                    f"In {self.label(at)}, values reach {highs[row]:.4g} at "
                    f"{label_of(self.stamps[at], self.calendar)}, but other steps lie around "
                    f"{np.median(usual):.4g} {units}: kelvin and Celsius are mixed. Convert them."
                )

    def _act(
        self,
        batch: "_Batch",
        where: Flags,
        verdicts: Ints,
        value: float,
        why: str,
        others: tuple[float, float] | None = None,
    ) -> None:
        text = str(batch.values.dtype.type(value)).removesuffix(".0")
        for row in np.flatnonzero((verdicts == REFUSE) & where.any(axis=1))[:1]:
            at, (lowest, *_, highest) = batch.rows[row], others or self._sample().quantiles
            raise DataError(
                f"In {self.label(at)}, {text} at {label_of(self.stamps[at], self.calendar)}"
                f"{self._place(int(where[row].argmax()))} may be a flag: it lies {why} (the rest "
                f"is {lowest:.4g} to {highest:.4g}). If so, pass missing={text} (--missing). If "
                "it is real, pass missing=float('nan') (--missing nan)."
            )
        is_flag = verdicts == MASK
        batch.mask(where if is_flag.all() else where & is_flag[:, None], f"of {text} {why}")

    def _place(self, cell: int) -> str:
        places = zip(
            self.grid.space_dims, np.unravel_index(cell, self.grid.shape or 1), strict=False
        )
        coords = self.grid.coords
        return "".join(f", {d}={coords[d].values[i] if d in coords else i}" for d, i in places)

    def _fits(self, low: float, high: float) -> bool:
        """Flags are few numbers. A range that shuts out most numbers is from other units."""
        distinct = self._sample().distinct
        inside = int(np.diff(distinct.searchsorted([low, high]))[0])
        return distinct.size - inside <= max(inside, 8)

    def _packings(self) -> frozenset[Packing]:
        return self.findings.once(
            "packings", lambda: frozenset(reader.declared.packing for reader in self.readers)
        )

    def _sample(self) -> Sample:
        """It is read only once a value looks like a flag."""
        stride = max(1, min(len(self.stamps), _FEWEST_SAMPLE_STEPS) * self.grid.size >> 19) | 1
        return self.findings.once(
            "sample", lambda: Sample.of(self._sampled_steps(stride), self._packings(), self.grid)
        )

    def _sampled_steps(self, stride: int) -> Floats:
        """Every `stride`-th cell of some steps, without the flags that are declared."""
        count = len(self.stamps)
        size = min(count, max(_FEWEST_SAMPLE_STEPS, _SAMPLE_VALUES // self.grid.size))
        # One step from each stretch: even spacing could meet the same hour every time.
        edges = np.arange(size + 1) * count // size
        rows = np.random.default_rng(0).integers(edges[:-1], edges[1:])
        steps = []
        for reader, span in self._batches(rows):
            values = np.array(reader.load(self.row_in_reader[rows[span]])[:, ::stride])
            batch = _Batch(values, rows[span], None)
            batch.mask_flags(reader.declared.flags)
            steps.append(batch.values)
        return np.concatenate(steps)


class _Batch:
    """Snapshots under screening. They may be the user's own, so they are copied before a change."""

    def __init__(self, values: Floats, rows: Ints, findings: Findings | None) -> None:
        self.values, self.rows, self._findings = values, rows, findings
        self.holds = np.full(len(rows), _NO_FLAGS, np.int8)
        self._is_copy = False
        self._ends: dict[int, Floats] = {}

    def end(self, side: int) -> Floats:
        """(k,) lowest (-1) or highest (1) value of each snapshot."""
        if side not in self._ends:
            extreme = np.fmax if side > 0 else np.fmin
            self._ends[side] = extreme.reduce(self.values, axis=1).astype(float)
        return self._ends[side]

    def put(self, value: float, where: Flags) -> None:
        if not self._is_copy:
            self.values, self._is_copy = self.values.copy(), True
        np.copyto(self.values, value, where=where)
        self._ends.clear()

    def mask(self, where: Flags, note: str | None) -> None:
        if (is_hit := where.any(axis=1)).any():
            self.put(np.nan, where)
            self.holds[is_hit] = np.maximum(self.holds[is_hit], _ANYTHING if note else _FILL_VALUES)
            if note and self._findings:
                self._findings.add(note, self.rows, np.count_nonzero(where, axis=1))

    def mask_flags(self, flags: Sequence[Flag]) -> None:
        for flag in flags:
            if ((self.end(-1) <= flag.high) & (self.end(1) >= flag.low)).any():
                self.mask(flag.matches(self.values), flag.note)
