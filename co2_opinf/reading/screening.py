"""Finding the flags in snapshots as they are read, and counting them."""

from collections.abc import Iterator, Sequence

import numpy as np

from co2_opinf.arrays import ALL, Flags, Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.calendar import label_of
from co2_opinf.field.grid import Grid
from co2_opinf.reading.flags import Flag, around
from co2_opinf.reading.parts import Part
from co2_opinf.reading.verdict import KEEP, MASK, Verdict, is_listed

_FAR = "far outside the other values"


class Screen:
    """Looks once at each snapshot of `parts`, and remembers which flags it holds.

    A clean snapshot costs its lowest and highest value. What is masked in one depends only on the
    `verdict`, itself and the step before it, so all passes see the same values. Without a verdict,
    only declared flags count.

    Attributes
    ----------
    counts : dict
        For each flag that was met, how many values it masks in each row of all the parts.
    """

    def __init__(self, grid: Grid, parts: Sequence[Part], verdict: Verdict | None) -> None:
        self.verdict, self._grid, self._parts = verdict, grid, parts
        self._firsts = np.cumsum([0, *(len(part.stamps) for part in parts)])
        self._is_seen = np.zeros(self._firsts[-1], bool)
        self.counts: dict[Flag, Ints] = {}

    def flags_in(self, number: int, rows: Ints, values: Floats) -> list[Flags]:
        """Where the (k, cells) `values` of these `rows` of part `number` are to be masked."""
        ids = self._firsts[number] + rows
        if not self._is_seen[ids].all():
            found = self._look(self._parts[number], rows, values)
            for flag, where in found.items():
                self._counts_of(flag)[ids] = np.count_nonzero(where, axis=1)
            self._is_seen[ids] = True
            return [*found.values()]
        holders = {flag: counts[ids] > 0 for flag, counts in self.counts.copy().items()}
        return [self._where(flag, values, own) for flag, own in holders.items() if own.any()]

    def masked(self, numbers: Ints, rows: Ints) -> Iterator[tuple[str, Ints]]:
        """For each flag worth a note that these `rows` of parts hold: the note, and its counts."""
        for flag, counts in self.counts.copy().items():
            if flag.note and (own := counts[self._firsts[numbers] + rows]).any():
                yield flag.note, own

    def learn(self, counts: dict[Flag, Ints]) -> None:
        """Take in the `counts` of a copy that has been at work on a cluster."""
        for flag, own in counts.items():
            np.maximum(self._counts_of(flag), own, out=self._counts_of(flag))

    def __setstate__(self, state: dict[str, object]) -> None:
        # A cluster hands its arrays over as read-only.
        self.__dict__.update(state)
        self._is_seen = self._is_seen.copy()
        self.counts = {flag: counts.copy() for flag, counts in self.counts.items()}

    def _counts_of(self, flag: Flag) -> Ints:
        if flag not in self.counts:
            self.counts.setdefault(flag, np.zeros(len(self._is_seen), int))
        return self.counts[flag]

    def _where(self, flag: Flag, values: Floats, holders: Flags) -> Flags:
        where = flag.matches(values)
        where[~holders] = False
        if self.verdict and flag == _undeclared(0.0):
            where[:, self.verdict.zero_cells] = False
        return where

    def _look(self, part: Part, rows: Ints, values: Floats) -> dict[Flag, Flags]:
        verdict = self.verdict
        found: dict[Flag, Flags] = {}
        if not (verdict or part.flags):
            return found
        lows, highs = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        low, high = float(np.fmin.reduce(lows)), float(np.fmax.reduce(highs))

        def hide(flag: Flag, holders: Flags) -> None:
            nonlocal values, lows, highs
            if (where := self._where(flag, values, holders)).any():
                found[flag], values = where, np.where(where, np.nan, values)
                lows, highs = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)

        every = np.ones(len(rows), bool)
        for flag in part.flags:
            if low <= flag.high and high >= flag.low:
                hide(flag, every)
        if verdict is None:
            return found
        least, most = verdict.clear
        if low < least or high > most:
            for value in verdict.flags:
                hide(_undeclared(value), every)
            if (lows < np.float64(least)).any() or (highs > np.float64(most)).any():
                for value, holders in self._other_flags(part, rows, values):
                    hide(_undeclared(value), holders)
        self._refuse_odd_steps(part, rows, lows, highs)
        return found

    def _other_flags(self, part: Part, rows: Ints, values: Floats) -> Iterator[tuple[float, Flags]]:
        """The flags that training did not show, each with the rows in which it is one."""
        verdict = self.verdict
        assert verdict is not None
        values = values.astype(float)
        values[:, verdict.zero_cells] = np.where(
            values[:, verdict.zero_cells] == 0, np.nan, values[:, verdict.zero_cells]
        )
        least, most = verdict.clear
        outside = np.unique(values[(values < least) | (values > most)])
        for value in verdict.doubtful:
            self._refuse(part, rows, around(value, None).matches(values), value, f"it lies {_FAR}")
        is_flag = is_listed(outside, self._grid, [part.packing])
        rest = outside[~is_flag & np.isfinite(outside)]
        for value in rest[[0, -1]].tolist() if rest.size else ():
            if verdict.beside(rest[rest != value]).is_stray(value, values):
                self._refuse(part, rows, values == value, value, f"it lies {_FAR}")
        for value in outside[is_flag].tolist():
            if verdict.on(value) == KEEP:
                continue
            where, actions = values == value, np.full(len(rows), KEEP)
            for index in np.flatnonzero(where.any(axis=1)):
                # A rising record may pass through any number.
                nearby = self._nearby(part, rows[index], values[index])
                actions[index] = verdict.beside(nearby).on(value)
            where[(actions == KEEP) | (actions == MASK)] = False
            self._refuse(part, rows, where, value, f"it lies {_FAR}")
            yield value, actions == MASK

    def _nearby(self, part: Part, row: int, snapshot: Floats) -> Floats:
        """The values that are surely real in a `snapshot`, and in the step before it."""
        assert self.verdict is not None
        earlier = [
            part.load(np.array([other]), ALL)[0]
            for other in (row - 1, row + 1)
            if 0 <= other < len(part.stamps) and part.stamps[other] < part.stamps[row]
        ]
        values = np.concatenate([snapshot, *earlier])
        values = values[(values < self.verdict.low) | (values > self.verdict.high)]
        for flag in part.flags:
            values = values[~flag.matches(values)]
        return values[~is_listed(values, self._grid, [part.packing])]

    def _refuse_odd_steps(self, part: Part, rows: Ints, lows: Floats, highs: Floats) -> None:
        """Refuse a step of nothing but zeros, or in another scale of temperature."""
        verdict = self.verdict
        assert verdict is not None
        if verdict.doubts_blank and (is_blank := (lows == 0) & (highs == 0)).any():
            # Changes since the first step begin with zeros.
            if len(self._is_seen) > 1:
                is_blank &= part.stamps[rows] > min(each.stamps.min() for each in self._parts)
            self._refuse(part, rows, is_blank[:, None], 0.0, "it fills the whole step")
        if verdict.other_scale:
            least, most = verdict.other_scale
            # Land may be zero on either scale.
            is_odd = (
                (highs > least) & (highs < most) & (highs != 0) & ((lows > least) | (lows == 0))
            )
            for index in np.flatnonzero(is_odd)[:1]:
                raise DataError(
                    f"In {part.label}, values reach {highs[index]:.4g} at "
                    f"{label_of(part.stamps[rows[index]], part.calendar)}, but other steps lie "
                    f"around {verdict.middle:.4g}: kelvin and Celsius are mixed. Convert them; "
                    "for a forecast, to the model's units."
                )

    def _refuse(self, part: Part, rows: Ints, where: Flags, value: float, why: str) -> None:
        """Refuse `value`, if it is anywhere."""
        assert self.verdict is not None
        for index, cell in np.argwhere(where)[:1]:
            grid, text = self._grid, f"{value:.7g}"
            places = zip(grid.space_dims, np.unravel_index(cell, grid.shape or 1), strict=False)
            place = "".join(
                f", {dim}={grid.coords[dim].values[at] if dim in grid.coords else at}"
                for dim, at in places
                if where.shape[1] > 1
            )
            raise DataError(
                f"In {part.label}, {text} at {label_of(part.stamps[rows[index]], part.calendar)}"
                f"{place} may be a flag: {why} (the rest is {self.verdict.low:.4g} to "
                f"{self.verdict.high:.4g}). If so, pass missing={text} (--missing). If it is real, "
                "pass missing=float('nan') (--missing nan)."
            )


def _undeclared(value: float) -> Flag:
    return around(value, f"of {value:.7g} {_FAR}")
