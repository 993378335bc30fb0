"""Records whose rows are numbered on a clock, with any runs one after another."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from co2_opinf.arrays import Flags, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.clock import Clock
from co2_opinf.field.grid import Grid
from co2_opinf.field.spacing import infer_clock
from co2_opinf.field.steps import in_run, on_clock, rows_by_run
from co2_opinf.reading.opening import Source, open_record, open_runs
from co2_opinf.reading.record import Record
from co2_opinf.reading.selection import Selection


@dataclass(frozen=True, eq=False)
class Timed:
    """Row i of `record` is at `steps[i]` of `clock`, in one of the runs that have these `labels`.

    A record without runs has the one label None.
    """

    record: Record
    steps: Ints
    clock: Clock
    labels: tuple[Any, ...] = (None,)

    @classmethod
    def of(
        cls, runs: Mapping[Any, Record], clock: Clock | None = None, period: float | None = None
    ) -> "Timed":
        """On `clock`, or else on the one that the longest run follows."""
        longest, own = max(runs.values(), key=len), None
        if clock is None:
            if len(longest) < 2:
                raise DataError(
                    f"{longest.origin} has one step, which tells nothing of its length."
                )
            clock, own = infer_clock(longest.stamps, longest.calendar)
            clock = replace(clock, period=period)
        steps = [
            in_run(
                own
                if run is longest and own is not None
                else clock.locate(run.stamps, run.calendar),
                number,
            )
            for number, run in enumerate(runs.values())
        ]
        record = Record.concatenate([*runs.values()]) if len(runs) > 1 else longest
        return cls(record, np.concatenate(steps), clock, tuple(runs))

    def where(self, kept: Flags) -> "Timed":
        rows = np.flatnonzero(kept)
        return replace(self, record=self.record.select(rows), steps=self.steps[rows])

    def without_padding(self) -> "Timed":
        """Without the steps after each run's last value."""
        kept = np.ones(len(self.steps), bool)
        for rows in rows_by_run(self.steps).values():
            for row in rows[::-1, None]:
                if not np.isnan(self.record.read(row)).all():
                    break
                kept[row] = False
        return self.where(kept)

    def until(self, last: int) -> "Timed":
        """The rows of every run up to the clock's step `last`."""
        return self.where(on_clock(self.steps) <= last)


def open_by_run(
    source: Source, selection: Selection, dim: str | None, onto: Grid | None = None
) -> dict[Any, Record]:
    """A record for each label of `dim`; without one, the whole source under the label None."""
    if dim is None:
        return {None: open_record(source, selection, onto)}
    return open_runs(source, selection, dim, onto)
