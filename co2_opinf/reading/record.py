"""Snapshots from any number of files, on one grid and in the order of time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DataError, SettingError
from co2_opinf.field.calendar import Calendar, label_of
from co2_opinf.field.clock import position_of, positions
from co2_opinf.field.grid import Grid
from co2_opinf.reading.pieces import Piece


@dataclass(frozen=True, eq=False)
class Record:
    """An unread field. Row i is row `row_in_piece[i]` of `pieces[piece_of[i]]`.

    Attributes
    ----------
    stamps : (rows,) ndarray
        Ascending and distinct; seconds since 1970 in `calendar`, or bare numbers.
    sources : tuple of str
        The files that it came from; for an xarray object, those that are known.
    cadence : str or None
        ``"day"`` or ``"month"`` for OCO-2 granules.
    """

    grid: Grid
    stamps: Floats
    calendar: Calendar | None
    pieces: Sequence[Piece]
    piece_of: Ints
    row_in_piece: Ints
    sources: tuple[str, ...] = ()
    cadence: str | None = None

    @classmethod
    def join(
        cls, grid: Grid, calendar: Calendar | None, pieces: Sequence[Piece], stamps: list[Floats]
    ) -> "Record":
        """Sort the pieces' snapshots by their `stamps`, and drop exact repeats.

        Raises
        ------
        DataError
            If a step is repeated with different values.
        """
        counts = [len(own) for own in stamps]
        record = cls(
            grid,
            np.concatenate(stamps),
            calendar,
            pieces,
            np.repeat(np.arange(len(pieces)), counts),
            np.concatenate([np.arange(count) for count in counts]),
        )
        record = record.select(np.argsort(record.stamps, kind="stable"))
        repeated = np.diff(record.stamps, prepend=-np.inf) == 0
        for row in np.flatnonzero(repeated):
            record._require_same_values(np.array([row - 1, row]))
        return record.select(np.flatnonzero(~repeated))

    def __len__(self) -> int:
        return len(self.stamps)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{piece.dtype for piece in self.pieces})

    @property
    def origin(self) -> str:
        """Where the data came from, in a few words."""
        if len(self.sources) > 2:
            return f"{len(self.sources):,} files, {self.sources[0]} to {self.sources[-1]}"
        return " and ".join(self.sources) or "an xarray object"

    def label(self, row: int) -> str:
        return label_of(self.stamps[row], self.calendar)

    def select(self, rows: Ints) -> "Record":
        return replace(
            self,
            stamps=self.stamps[rows],
            piece_of=self.piece_of[rows],
            row_in_piece=self.row_in_piece[rows],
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
        for piece, start, stop in self.runs(rows):
            piece.read(self.row_in_piece[rows[start:stop]], out[start:stop], reference)
        return out

    def runs(self, rows: Ints) -> list[tuple[Piece, int, int]]:
        """Each stretch of `rows` that lies in one piece: the piece, its start and its stop."""
        owners = self.piece_of[rows]
        edges = np.flatnonzero(np.diff(owners, prepend=-1, append=-1)).tolist()
        return [(self.pieces[owners[a]], a, b) for a, b in pairwise(edges)]

    def _require_same_values(self, rows: Ints) -> None:
        first, second = self.read(rows)
        # A copy of a step may have been saved in float32.
        if not np.allclose(first, second, rtol=1.2e-7, atol=0, equal_nan=True):
            labels = dict.fromkeys(self.pieces[i].label for i in self.piece_of[rows])
            raise DataError(
                f"{self.label(rows[0])} appears twice with different values, in "
                f"{' and '.join(labels)}. Remove one of the two."
            )
