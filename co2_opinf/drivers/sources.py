"""Opening the named sources of predictors and forcing, and placing them in time."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DataError, Error, SettingError
from co2_opinf.field.calendar import INSTANTS
from co2_opinf.field.clock import Clock
from co2_opinf.field.grid import Grid
from co2_opinf.field.steps import on_clock
from co2_opinf.oco2.scanning import located
from co2_opinf.opening import open_record
from co2_opinf.reading.record import Record
from co2_opinf.reading.selection import Column, Selection

# In months: two dates that differ by less are the same.
MOMENT = 1e-6

T = TypeVar("T")


def named(option: str, given: Any, known: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The user's dictionary of sources, whose names must be among any that are `known`."""
    if not isinstance(given, Mapping | None) or not all(isinstance(n, str) for n in given or ()):
        raise SettingError(f"{option} is a dictionary by name, such as {{'nino34': series}}.")
    if known is not None and (unknown := sorted(set(given or ()) - set(known))):
        raise SettingError(
            f"The model has no {option} {', '.join(map(repr, unknown))}: it was fitted with "
            f"{', '.join(map(repr, known)) or 'none'}. Use those names, or fit it again."
        )
    return dict(given or {})


def open_driver(
    kind: str, name: str, source: Any, field: Selection, onto: Grid | None = None
) -> Record:
    """A driver of the `field`, with its runs if it has any.

    Of several variables, the one that is called `name` is taken.
    """
    source, variable = source if isinstance(source, Column) else (source, None)
    # The field's flags are its own, but the wish that nothing be guessed holds for all.
    selection = Selection(variable, missing=None if field.finds_flags else np.nan, preferred=name)
    try:
        source = located(source)
        if onto is None:
            whole = open_record(source, selection)
            if field.runs not in whole.grid.dims:
                return whole
        return open_record(source, replace(selection, runs=field.runs), onto)
    except Error as error:
        raise type(error)(f"In the {kind} {name!r}: {error}") from None


def for_run(by_run: Mapping[Any, T], label: Any, what: str) -> T:
    """What the run of this `label` gets."""
    if label in by_run or None in by_run or (len(by_run) == 1 and label is None):
        return by_run[label] if label in by_run else next(iter(by_run.values()))
    runs = ", ".join(map(str, by_run))
    if label is None:
        raise SettingError(
            f"The {what} differs between the runs {runs}, and initial does not say which it is. "
            "Give the forecast its own, or keep the run's label on initial."
        )
    raise DataError(f"The {what} lacks the run {label}: it has {runs}. Give it for each run.")


def months_of(clock: Clock, steps: Ints) -> Floats:
    """(k, 2) start and end of each step in months since year 0, a scale that all calendars share.

    Bare numbers count as years, which matters only beside a series that has dates.
    """
    return _in_months(clock.bounds(on_clock(steps)), clock)


def months_seen(target: Clock, steps: Ints) -> Floats:
    """Likewise, the time that has newly passed when a forecast starts from each of `steps`.

    Where it is not known for how long a step holds, no more has passed than up to its stamp.
    """
    if target.has_known_bounds:
        return months_of(target, steps)
    return _in_months(target.stamps(on_clock(steps)[:, None] + np.array([-1, 0])), target)


def months_measured(own: Clock, steps: Ints, target: Clock) -> Floats:
    """Likewise, the time that must have passed before a predictor's `steps` are known.

    Where it is not known for how long a step holds, it may hold up to the next stamp. But a record
    with the `target`'s step is taken to be stamped as that is.
    """
    is_alike = not target.has_known_bounds and np.isclose(own.step_length, target.step_length, 0.02)
    is_done = own.has_known_bounds or is_alike or (own.calendar and own.calendar.holds == INSTANTS)
    return months_seen(own, steps + (not is_done))


def _in_months(bounds: Floats, clock: Clock) -> Floats:
    calendar = clock.calendar
    if calendar is None:
        return 12 * bounds
    months = calendar.month_numbers(bounds.ravel())
    first, after = calendar.month_starts(months), calendar.month_starts(months + 1)
    return np.reshape(months + (bounds.ravel() - first) / (after - first), bounds.shape)
