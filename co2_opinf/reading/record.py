"""Snapshots from any number of files, on one grid."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import SettingError
from co2_opinf.field.calendar import Calendar, label_of
from co2_opinf.field.clock import position_of, positions
from co2_opinf.field.grid import Grid
from co2_opinf.reading.readers import stretches_of
from co2_opinf.reading.screening import Screen


@dataclass(frozen=True, eq=False)
class Record:
    """An unread field. Row i is row `row_in_screen[i]` of `screens[screen_of[i]]`.

    Attributes
    ----------
    stamps : (rows,) ndarray
        Seconds since 1970 in `calendar`, or bare numbers. Within one run, ascending and distinct.
    sources : tuple of str
        The files that it came from; for an xarray object, those that are known.
    opening_notes : tuple of str
        What was merged, dropped or skipped when it was opened.
    """

    grid: Grid
    stamps: Floats
    calendar: Calendar | None
    screens: Sequence[Screen]
    screen_of: Ints
    row_in_screen: Ints
    sources: tuple[str, ...] = ()
    opening_notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, screen: Screen) -> "Record":
        rows = np.arange(len(screen.stamps))
        return cls(screen.grid, screen.stamps, screen.calendar, [screen], 0 * rows, rows)

    @classmethod
    def concatenate(cls, records: Sequence["Record"]) -> "Record":
        """The rows of `records`, which share one grid and calendar, one after another."""
        firsts = np.cumsum([0, *(len(record.screens) for record in records[:-1])])
        return replace(
            records[0],
            stamps=np.concatenate([record.stamps for record in records]),
            screens=[screen for record in records for screen in record.screens],
            screen_of=np.concatenate(
                [record.screen_of + first for record, first in zip(records, firsts, strict=True)]
            ),
            row_in_screen=np.concatenate([record.row_in_screen for record in records]),
            sources=tuple(dict.fromkeys(name for each in records for name in each.sources)),
            opening_notes=tuple(dict.fromkeys(n for each in records for n in each.opening_notes)),
        )

    def __len__(self) -> int:
        return len(self.stamps)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{each.dtype for screen in self.screens for each in screen.readers})

    @property
    def origin(self) -> str:
        """Where the data came from, in a few words."""
        if len(self.sources) > 2:
            return f"{len(self.sources):,} files, {self.sources[0]} to {self.sources[-1]}"
        return " and ".join(self.sources) or "an xarray object"

    @property
    def notes(self) -> tuple[str, ...]:
        """A sentence for each thing merged, dropped or skipped, or masked in the rows yet read."""
        totals: Counter[str] = Counter()
        firsts: dict[str, float] = {}
        for number, screen in enumerate(self.screens):
            rows = self.row_in_screen[self.screen_of == number]
            for note, counts in screen.masked.counts().items():
                if (hit := rows[counts[rows] > 0]).size:
                    totals[note] += int(counts[hit].sum())
                    firsts[note] = min(screen.stamps[hit].min(), firsts.get(note, np.inf))
        return self.opening_notes + tuple(
            f"Masked {total:,} value{'s' * (total > 1)} {note}, "
            f"{'first ' * (total > 1)}at {label_of(firsts[note], self.calendar)}."
            for note, total in totals.items()
        )

    def label(self, row: int) -> str:
        return label_of(self.stamps[row], self.calendar)

    def select(self, rows: Ints) -> "Record":
        return replace(
            self,
            stamps=self.stamps[rows],
            screen_of=self.screen_of[rows],
            row_in_screen=self.row_in_screen[rows],
        )

    def between(self, start: object, end: object) -> "Record":
        """The steps from the whole of date `start` to the whole of `end`; None leaves it open."""
        if start is None and end is None:
            return self
        place = positions(self.stamps, self.calendar)
        first = -np.inf if start is None else position_of(start, self.calendar, "start")[0]
        last = np.inf if end is None else position_of(end, self.calendar, "end")[1]
        rows = np.flatnonzero((place >= first) & (place <= last))
        if rows.size == 0:
            raise SettingError(
                f"No step lies between start={start} and end={end}: the data runs from "
                f"{self.label(0)} to {self.label(-1)}."
            )
        return self.select(rows)

    def read(
        self, rows: Ints, reference: Floats | float = 0.0, out: Floats | None = None
    ) -> Floats:
        """(len(rows), cells) snapshots minus `reference`, with NaN where they are missing."""
        if out is None:
            out = np.empty((len(rows), self.grid.size))
        for owner, start, stop in stretches_of(self.screen_of[rows]):
            own = self.row_in_screen[rows[start:stop]]
            self.screens[owner].read(own, out[start:stop], reference)
        return out
