"""All that is fitted to: the variables, their runs, predictors and forcing, opened but unread."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import xarray as xr

from co2_opinf.arrays import Ints
from co2_opinf.checks import one_of
from co2_opinf.drivers.forcing import Forcing, read_forcing
from co2_opinf.drivers.predictors import open_predictors
from co2_opinf.errors import SettingError
from co2_opinf.field.clock import Clock
from co2_opinf.field.decoding import read_stamps
from co2_opinf.field.spacing import infer_clock
from co2_opinf.methods.bounds import Bounds, read_bounds
from co2_opinf.methods.catalogue import of_variable
from co2_opinf.methods.survey import check_length
from co2_opinf.oco2.granules import PRECISION_VARIABLE, VARIABLE
from co2_opinf.parallel import load
from co2_opinf.reading.finding import Files, scanning
from co2_opinf.reading.opening import Source
from co2_opinf.reading.selection import Selection
from co2_opinf.reading.staging import staged
from co2_opinf.reading.timed import Timed, open_by_run

MAX_VARIABLES = 20


@dataclass(frozen=True, eq=False)
class Inputs:
    """The `fields` by variable, which share a clock and runs, and what drives them.

    Attributes
    ----------
    bounds : dict
        By variable; None where they are to be found.
    """

    fields: Mapping[str, Timed]
    is_dataset: bool
    selection: Selection
    runs: str | None
    bounds: Mapping[str, Bounds | None]
    predictors: Mapping[str, Timed]
    forcing: Mapping[str, Forcing]

    @property
    def first(self) -> Timed:
        return next(iter(self.fields.values()))

    @property
    def sources(self) -> tuple[str, ...]:
        records = [timed.record for timed in (*self.fields.values(), *self.predictors.values())]
        owners: list[Any] = [*records, *self.forcing.values()]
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

    def staged(self, progress: bool | None) -> "Inputs":
        """With each field decoded once, where that pays, for the passes that will follow."""

        def of(group: Mapping[str, Timed]) -> dict[str, Timed]:
            return {
                name: replace(own, record=staged(own.record, progress, import_opinf))
                for name, own in group.items()
            }

        return replace(self, fields=of(self.fields), predictors=of(self.predictors))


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
    runs: str | None,
    bounds: Any,
    predictors: Any,
    forcing: Any,
    progress: bool | None,
    check: Callable[[Clock, Ints], object] = lambda clock, steps: None,
) -> Inputs:
    """From the options of `fit`. `check` may refuse the steps before gigabytes are downloaded."""
    names, selection = _variables(variable), Selection(None, time, missing, period)
    period = None if period is None else float(period)
    if not isinstance(runs, str | None):
        raise SettingError(f"runs is the name of a dimension, not {runs!r}.")
    if isinstance(bounds, Mapping) and (unknown := set(bounds) - set(names)):
        raise SettingError(f"bounds names {unknown}, which is not in the list given as variable.")
    limits = [read_bounds(of_variable(bounds, name or "")) for name in names]
    known_forcing, known_predictors = read_forcing(forcing, runs), open_predictors(predictors, runs)
    source = scanning(_download(names, start, end, progress, check) if source is None else source)
    if isinstance(source, Files) and source.is_scanning:
        import_opinf()
    if len(names) > 1 and isinstance(source, xr.DataArray):
        raise SettingError("A DataArray is one variable. Give a Dataset or a file for several.")

    fields: dict[str, Timed] = {}
    for name in names:
        by_run = open_by_run(source, replace(selection, variable=name), runs)
        by_run = {label: record.between(start, end) for label, record in by_run.items()}
        check_length(max(map(len, by_run.values())))
        first = next(iter(fields.values()), None)
        timed = Timed.of(by_run, first.clock if first else None, period)
        if first and timed.labels != first.labels:
            raise SettingError(f"{name} has other runs than {names[0]}. Give both the same ones.")
        fields[name or timed.record.grid.name or ""] = timed
    return Inputs(
        fields=fields,
        is_dataset=not isinstance(variable, str | None),
        selection=replace(selection, period=period),
        runs=runs,
        bounds=dict(zip(fields, limits, strict=True)),
        predictors={name: timed for name, timed in known_predictors.items() if timed},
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
    stamps, calendar = read_stamps(xr.DataArray(record_days(start, end)), "the OCO-2 record")
    check_length(len(stamps))
    check(*infer_clock(stamps, calendar))
    return fetch_source(start, end, progress=progress, meanwhile=import_opinf)
