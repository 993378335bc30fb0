"""The parts of a source as one field, which is read a few snapshots at a time."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from co2_opinf.arrays import ALL, Flags, Floats, Ints
from co2_opinf.errors import DataError, SettingError
from co2_opinf.field.calendar import Calendar, label_of
from co2_opinf.field.clock import Clock, position_of, positions
from co2_opinf.field.grid import Grid
from co2_opinf.field.spacing import infer_clock
from co2_opinf.field.steps import in_run, on_clock, one_from_each_stretch, rows_by_run, stretches_of
from co2_opinf.reading.parts import Part
from co2_opinf.reading.screening import Screen
from co2_opinf.reading.verdict import Verdict

# Values are screened while the processor's cache still holds them.
_BATCH_VALUES = 2**18
_SAMPLE_VALUES, _FEWEST_SAMPLE_STEPS = 2**18, 25


@dataclass(frozen=True, eq=False)
class Record:
    """An unread field. Row i is row `row_in_part[i]` of `parts[part_of[i]]`.

    Runs come one after another, and within each the stamps ascend.

    Attributes
    ----------
    stamps : (rows,) ndarray
        Seconds since 1970 in `calendar`, or bare numbers.
    steps : (rows,) ndarray
        Each row's run, and its step on the `clock`. Until `timed`, they only tell the runs apart.
    labels : tuple
        Of the runs. A record without runs has the one label None.
    opening_notes : tuple of str
        What was merged, dropped or skipped when it was opened.
    """

    grid: Grid
    calendar: Calendar | None
    parts: Sequence[Part]
    part_of: Ints
    row_in_part: Ints
    stamps: Floats
    steps: Ints
    labels: tuple[Any, ...]
    screen: Screen
    opening_notes: tuple[str, ...] = ()
    _clock: Clock | None = None

    def __len__(self) -> int:
        return len(self.stamps)

    @property
    def clock(self) -> Clock:
        assert self._clock is not None, "The record is not timed."
        return self._clock

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{part.dtype for part in self.parts})

    @property
    def finds_flags(self) -> bool:
        return any(part.finds_flags for part in self.parts)

    @cached_property
    def sources(self) -> tuple[str, ...]:
        """The files that it came from; for an xarray object, those that are known."""
        return tuple(dict.fromkeys(part.source for part in self.parts if part.source))

    @property
    def origin(self) -> str:
        """Where the data came from, in a few words."""
        if len(self.sources) > 2:
            return f"{len(self.sources):,} files, {self.sources[0]} to {self.sources[-1]}"
        return " and ".join(self.sources) or "an xarray object"

    @property
    def product(self) -> str | None:
        """The known product that all its parts belong to, if there is one."""
        product, *others = {part.product for part in self.parts}
        return None if others else product

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence for each thing merged, dropped, skipped, or masked in the rows read so far."""
        totals: Counter[str] = Counter()
        firsts: dict[str, float] = {}
        for note, counts in self.screen.masked(self.part_of, self.row_in_part):
            totals[note] += int(counts.sum())
            firsts[note] = min(self.stamps[counts > 0].min(), firsts.get(note, np.inf))
        return self.opening_notes + tuple(
            f"Masked {total:,} value{'s' * (total > 1)} {note}, "
            f"{'first ' * (total > 1)}at {label_of(firsts[note], self.calendar)}."
            for note, total in sorted(totals.items())
        )

    def label(self, row: int) -> str:
        return label_of(self.stamps[row], self.calendar)

    def part(self, row: int) -> Part:
        return self.parts[self.part_of[row]]

    def select(self, rows: Ints | Flags) -> "Record":
        return replace(
            self,
            part_of=self.part_of[rows],
            row_in_part=self.row_in_part[rows],
            stamps=self.stamps[rows],
            steps=self.steps[rows],
        )

    def by_run(self) -> dict[Any, "Record"]:
        """Each run as a record of its own, by its label."""
        return {
            self.labels[run]: replace(
                self.select(rows), steps=on_clock(self.steps[rows]), labels=(self.labels[run],)
            )
            for run, rows in rows_by_run(self.steps).items()
        }

    def between(self, start: object, end: object) -> "Record":
        """The steps from the whole of date `start` to the whole of `end`; None leaves it open."""
        if start is None and end is None:
            return self
        place = positions(self.stamps, self.calendar)
        first = -np.inf if start is None else position_of(start, self.calendar, "start")[0]
        last = np.inf if end is None else position_of(end, self.calendar, "end")[1]
        is_inside = (place >= first) & (place <= last)
        for rows in rows_by_run(self.steps).values():
            if not is_inside[rows].any():
                raise SettingError(
                    f"No step lies between start={start} and end={end}: the data runs from "
                    f"{self.label(rows[0])} to {self.label(rows[-1])}."
                )
        return self.select(is_inside)

    def timed(self, clock: Clock | None = None, period: float | None = None) -> "Record":
        """With its steps numbered on `clock`, or else on the one that the longest run follows."""
        runs, steps = rows_by_run(self.steps), {}
        if clock is None:
            longest = max(runs, key=lambda run: len(runs[run]))
            if len(runs[longest]) < 2:
                raise DataError(f"{self.origin} has one step, which tells nothing of its length.")
            clock, steps[longest] = infer_clock(self.stamps[runs[longest]], self.calendar)
            clock = replace(clock, period=period)
        for run in runs.keys() - steps.keys():
            steps[run] = clock.locate(self.stamps[runs[run]], self.calendar)
        numbers = np.concatenate([in_run(steps[run], run) for run in runs])
        return replace(self, steps=numbers, _clock=clock)

    def until(self, last: int) -> "Record":
        """The rows of every run up to the clock's step `last`."""
        return self.select(on_clock(self.steps) <= last)

    def without_padding(self) -> "Record":
        """Without the steps after each run's last value."""
        kept = np.ones(len(self), bool)
        for rows in rows_by_run(self.steps).values():
            for row in rows[::-1, None]:
                if not np.isnan(self.read(row)).all():
                    break
                kept[row] = False
        return self.select(kept)

    def screened(self, verdict: Verdict | None = None) -> "Record":
        """With undeclared flags masked too: by `verdict`, or else by that on its own steps."""
        verdict = (verdict or self.judge()) if self.finds_flags else None
        return replace(self, screen=Screen(self.grid, self.parts, verdict))

    def judge(self) -> Verdict | None:
        """What a sample of its steps says of undeclared flags."""
        if not self.finds_flags:
            return None
        count, cells = len(self), self.grid.size
        size = min(count, max(_FEWEST_SAMPLE_STEPS, _SAMPLE_VALUES // cells))
        rows = one_from_each_stretch(count, size)
        stride = max(1, size * cells // _SAMPLE_VALUES) | 1
        declared = Screen(self.grid, self.parts, None)
        sample, is_zero = [], np.ones(cells, bool)
        for number, own, _ in self._batches(rows):
            values = self.parts[number].load(own, ALL)
            for where in declared.flags_in(number, own, values):
                values = np.where(where, np.nan, values)
            sample.append(values[:, ::stride].astype(float))
            is_zero &= ~(np.abs(values) > 0).any(axis=0)
        packings = {part.packing for part in self.parts}
        return Verdict.of(np.concatenate(sample), is_zero, self.grid, packings)

    def read(
        self, rows: Ints, reference: Floats | float = 0.0, out: Floats | None = None
    ) -> Floats:
        """(len(rows), cells) snapshots minus `reference`, with NaN where they are missing."""
        out = np.empty((len(rows), self.grid.size)) if out is None else out
        rounded = np.asarray(reference, out.dtype)
        for number, own, span in self._batches(rows):
            values = self.parts[number].load(own, ALL)
            # Arithmetic on mixed types is several times slower.
            level = rounded if values.dtype == out.dtype else reference
            with np.errstate(over="ignore"):
                np.subtract(values, level, out=out[span], casting="same_kind")
            for where in self.screen.flags_in(number, own, values):
                np.copyto(out[span], np.nan, where=where)
        return out

    def _batches(self, rows: Ints) -> Iterator[tuple[int, Ints, slice]]:
        """What to load at once: a part's number, its own rows, and their place among `rows`."""
        for number, start, stop in stretches_of(self.part_of[rows]):
            size = stop - start
            if self.parts[number].is_direct:
                size = max(1, _BATCH_VALUES // self.grid.size)
            for first in range(start, stop, size):
                span = slice(first, min(first + size, stop))
                yield number, self.row_in_part[rows[span]], span
