"""All that is fitted to: the variables, their runs, predictors and forcing, opened but unread."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.arrays import Ints
from co2_opinf.checks import one_of
from co2_opinf.drivers.forcing import Forcing, read_forcing
from co2_opinf.drivers.predictors import known_in, open_predictors
from co2_opinf.errors import SettingError
from co2_opinf.field.calendar import Calendar
from co2_opinf.field.clock import Clock
from co2_opinf.field.spacing import infer_clock
from co2_opinf.field.steps import rows_by_run
from co2_opinf.methods.bounds import Bounds, read_bounds
from co2_opinf.methods.catalogue import of_variable
from co2_opinf.methods.survey import MIN_STEPS, check_length
from co2_opinf.oco2.granules import PRECISION_VARIABLE, VARIABLE
from co2_opinf.oco2.scanning import Granules, located
from co2_opinf.opening import Source, open_record
from co2_opinf.parallel import load
from co2_opinf.reading.record import Record
from co2_opinf.reading.selection import Selection
from co2_opinf.reading.staging import staged

MAX_VARIABLES = 20


@dataclass(frozen=True, eq=False)
class Inputs:
    """The `fields` by variable, which share a clock and runs, and what drives them.

    Attributes
    ----------
    bounds : dict
        By variable; None where they are to be found.
    """

    fields: Mapping[str, Record]
    is_dataset: bool
    selection: Selection
    runs: str | None
    bounds: Mapping[str, Bounds | None]
    predictors: Mapping[str, Record]
    forcing: Mapping[str, Forcing]

    @property
    def first(self) -> Record:
        return next(iter(self.fields.values()))

    @property
    def sources(self) -> tuple[str, ...]:
        owners: list[Any] = [*self.fields.values(), *self.predictors.values()]
        owners += self.forcing.values()
        return tuple(dict.fromkeys(name for each in owners for name in each.sources))

    def until(self, last: int) -> "Inputs":
        """With the fields cut after the clock's step `last`."""
        return replace(self, fields={name: own.until(last) for name, own in self.fields.items()})

    def without_padding(self) -> "Inputs":
        """Without the empty steps that make shorter runs as long as the others."""
        if self.runs is None:
            return self
        return replace(
            self, fields={name: own.without_padding() for name, own in self.fields.items()}
        )

    def prepared(self, last: int | None, progress: bool | None) -> "Inputs":
        """Ready for the passes: decoded once where that pays, and with their flags masked.

        Only training decides what is a flag. It ends with the clock's step `last`, or never.
        """

        def training(record: Record) -> Record:
            return record if last is None else record.until(last)

        fields, predictors = {}, {}
        for name, record in self.fields.items():
            record = staged(record, progress, import_opinf)
            fields[name] = record.screened(training(record).judge())
        for name, record in self.predictors.items():
            record, target = staged(record, progress, import_opinf), training(self.first)
            known = known_in(name, record, target.clock, target.steps, MIN_STEPS)
            predictors[name] = record.screened(known.judge())
        return replace(self, fields=fields, predictors=predictors)


def import_opinf() -> None:
    """A second's work that has to be done sometime, and so fills a wait."""
    load("opinf")


def open_inputs(
    source: Source | None,
    *,
    variable: str | Iterable[str] | None,
    start: object,
    end: object,
    time: str | None,
    missing: object,
    period: float | None,
    label: str | None,
    units: str | None,
    runs: str | None,
    bounds: Any,
    predictors: Any,
    forcing: Any,
    progress: bool | None,
    check: Callable[[Clock, Ints], object] = lambda clock, steps: None,
) -> Inputs:
    """From the options of `fit`. `check` may refuse the steps before gigabytes are downloaded."""
    names = _variables(variable)
    selection = Selection(None, time, missing, period, label, units, runs)
    period = None if period is None else float(period)
    if len(names) > 1 and (label or units):
        raise SettingError("label and units name one variable. Give the others' as attributes.")
    if isinstance(bounds, Mapping) and (unknown := set(bounds) - set(names)):
        raise SettingError(f"bounds names {unknown}, which is not in the list given as variable.")
    limits = [read_bounds(of_variable(bounds, name or "")) for name in names]
    known_forcing = read_forcing(forcing, selection)
    known_predictors = open_predictors(predictors, selection)
    source = located(_download(names, start, end, progress, check) if source is None else source)
    if isinstance(source, Granules) and source.is_under_way:
        import_opinf()
    if len(names) > 1 and isinstance(source, xr.DataArray):
        raise SettingError("A DataArray is one variable. Give a Dataset or a file for several.")

    fields: dict[str, Record] = {}
    for name in names:
        record = open_record(source, replace(selection, variable=name)).between(start, end)
        check_length(max(map(len, rows_by_run(record.steps).values())))
        first = next(iter(fields.values()), None)
        if first and record.labels != first.labels:
            raise SettingError(f"{name} has other runs than {names[0]}. Give both the same ones.")
        fields[name or record.grid.name or ""] = record.timed(
            first.clock if first else None, period
        )
    if not record.finds_flags:
        # An array may bring the user's word along, and it holds for later starts too.
        selection = replace(selection, missing=[*selection.flags, np.nan])
    return Inputs(
        fields=fields,
        is_dataset=not isinstance(variable, str | None),
        selection=Selection(None, time, selection.missing, period),
        runs=runs,
        bounds=dict(zip(fields, limits, strict=True)),
        predictors={name: own for name, own in known_predictors.items() if own},
        forcing=known_forcing,
    )


def _variables(variable: Any) -> list[Any]:
    if isinstance(variable, str | None):
        return [variable]
    names = list(variable) if isinstance(variable, Iterable) else []
    if not all(isinstance(name, str) for name in names) or not 0 < len(names) == len(set(names)):
        raise SettingError(f"variable is a name, or a list of different names, not {variable!r}.")
    if len(names) > MAX_VARIABLES:
        raise SettingError(
            f"{len(names)} variables are past the limit of {MAX_VARIABLES}. Stack series of one "
            "kind along a dimension, as with dataset.to_dataarray()."
        )
    return names


def _download(
    names: list[Any],
    start: object,
    end: object,
    progress: bool | None,
    check: Callable[[Clock, Ints], object],
) -> Source:
    from co2_opinf.oco2.cache import fetch_source, record_days

    for name in names:
        one_of("variable", name or VARIABLE, (VARIABLE, PRECISION_VARIABLE))
    stamps = np.array(record_days(start, end), "M8[s]").astype(float)
    check_length(len(stamps))
    check(*infer_clock(stamps, Calendar("standard")))
    return fetch_source(start, end, progress=progress, meanwhile=import_opinf)
