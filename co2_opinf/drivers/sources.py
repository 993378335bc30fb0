"""Opening the named sources of predictors and forcing, and placing them in time."""

from collections.abc import Mapping
from typing import Any, TypeVar

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DataError, Error, SettingError
from co2_opinf.field.clock import Clock
from co2_opinf.field.grid import Grid
from co2_opinf.field.steps import on_clock
from co2_opinf.reading.finding import scanning
from co2_opinf.reading.opening import variable_names
from co2_opinf.reading.record import Record
from co2_opinf.reading.selection import Column, Selection
from co2_opinf.reading.timed import open_by_run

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
    kind: str, name: str, source: Any, dim: str | None, onto: Grid | None = None
) -> dict[Any, Record]:
    """A record for each run along `dim`, or one for all runs under the label None.

    Of several variables, the one that is called `name` is taken.
    """
    try:
        source, variable = source if isinstance(source, Column) else (source, None)
        source = scanning(source)
        if variable is None and (names := variable_names(source)):
            known = [own for own in (name, onto and onto.name) if own in names]
            variable = known[0] if known else names[0] if len(names) == 1 else None
        selection = Selection(variable)
        if onto is not None:
            return open_by_run(source, selection, dim, onto)
        whole = open_by_run(source, selection, None)
        return open_by_run(source, selection, dim) if dim in whole[None].grid.dims else whole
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
    bounds, calendar = clock.bounds(on_clock(steps)), clock.calendar
    if calendar is None:
        return 12 * bounds
    months = calendar.month_numbers(bounds.ravel())
    first, after = calendar.month_starts(months), calendar.month_starts(months + 1)
    return np.reshape(months + (bounds.ravel() - first) / (after - first), bounds.shape)
