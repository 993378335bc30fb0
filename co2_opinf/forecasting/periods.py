"""The whole months, seasons or years among the steps of a forecast."""

from dataclasses import dataclass, field

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import one_of
from co2_opinf.errors import SettingError
from co2_opinf.field.clock import Clock
from co2_opinf.field.steps import on_clock

# Length in months, and how many months before January the first begins.
_PERIODS = {"month": (1, 0), "season": (3, 1), "year": (12, 0)}
# A period that the record reaches into is still a forecast, if it reaches no further than this.
MOST_BEGUN = 0.1


@dataclass(frozen=True)
class Periods:
    """What a forecast has values for: single steps, or means over `groups` of them.

    Attributes
    ----------
    stamps, bounds : (g,) and (g, 2) ndarrays
        A mean is stamped at its start.
    begun : (b,) ndarray
        The steps before the forecast that belong to its first period, and count in that mean.
    """

    groups: list[Ints] | None
    stamps: Floats
    bounds: Floats
    begun: Ints = field(default_factory=lambda: np.empty(0, int))

    @property
    def whole_groups(self) -> list[Ints]:
        """As `groups`, but of the steps `begun` followed by those of the forecast."""
        first, *later = (group + self.begun.size for group in self.groups or ())
        return [np.concatenate([np.arange(self.begun.size), first]), *later]

    @classmethod
    def of(
        cls, clock: Clock, targets: Ints, mean_over: str | None, most_begun: float = 0
    ) -> "Periods":
        """There may be no whole period, and so no group.

        Parameters
        ----------
        most_begun : float
            The share of the first period's steps that may lie before `targets`.
        """
        targets, calendar = on_clock(targets), clock.calendar
        if mean_over is None:
            return cls(None, clock.stamps(targets), clock.bounds(targets))
        length, shift = _PERIODS[one_of("mean_over", mean_over, tuple(_PERIODS))]
        if calendar is None:
            raise SettingError(f"mean_over={mean_over!r} needs a time axis with dates.")
        if clock.step_length > 1.01 * length * calendar.year / 12:
            raise SettingError(
                f"A {mean_over} is shorter than the model's step of {clock.step_label}."
            )

        def numbers(steps: Ints) -> Ints:
            return (calendar.month_numbers(clock.bounds(steps).mean(axis=1)) + shift) // length

        # A period is whole if the forecast has all of its steps that the clock has.
        reach = np.arange(1, int(length * calendar.year / 12 / clock.step_length) + 3)
        outside = np.concatenate([targets[0] - reach[::-1], targets[-1] + reach])
        outside = outside[clock.in_season(outside)]
        own, theirs = numbers(targets), numbers(outside)
        begun = outside[theirs == own[0]]
        share = begun.size / (begun.size + np.count_nonzero(own == own[0]))
        if share > most_begun or (begun > targets[-1]).any():
            begun = begun[:0]
        whole = np.setdiff1d(own, theirs[~np.isin(outside, begun)])
        edges = np.searchsorted(own, [whole, whole + 1])
        months = (whole[:, None] + np.arange(2)) * length - shift
        bounds = calendar.month_starts(months.ravel()).reshape(months.shape)
        return cls([np.arange(*pair) for pair in edges.T], bounds[:, 0], bounds, begun)
