"""From whatever the user calls the source to a record, and to a lazy field.

Each format says what its files offer. One variable is chosen, and its parts are joined.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import xarray as xr

from co2_opinf.errors import DataError
from co2_opinf.field.grid import LABEL_ATTRIBUTE, Grid
from co2_opinf.field.units import same_units
from co2_opinf.marks import is_forecast_table
from co2_opinf.oco2 import format as granules
from co2_opinf.oco2.scanning import located
from co2_opinf.reading import grib, netcdf, tables
from co2_opinf.reading.belonging import skipped_note
from co2_opinf.reading.classic import require_whole
from co2_opinf.reading.datasets import as_dataset, no_time_axis, offer_of, parts_of
from co2_opinf.reading.finding import Files, Paths
from co2_opinf.reading.joining import join
from co2_opinf.reading.lazy_field import lazy_field, read_directly
from co2_opinf.reading.parts import Offer, Part, label_of_source
from co2_opinf.reading.record import Record
from co2_opinf.reading.selection import Selection

Source: TypeAlias = Paths | Files | xr.DataArray | xr.Dataset | pd.Series | pd.DataFrame

# Each takes the files that it knows, of those that are left.
FORMATS = (granules.offers, netcdf.offers, grib.offers, tables.offers)

_ERROR_SUFFIXES = "prec|precision|err|error|unc|uncertainty"
_NO_NAME = (None, "__xarray_dataarray_variable__")


def open_field(
    source: Source,
    variable: str | None = None,
    *,
    start: object = None,
    end: object = None,
    time: str | None = None,
    missing: float | Sequence[float] | None = None,
    period: float | None = None,
    label: str | None = None,
    units: str | None = None,
) -> xr.DataArray:
    """Open a gridded field as it was saved: sorted in time, decoded, and NaN where it is missing.

    OCO-2 granules are converted to ppm; every other source keeps its units.

    Parameters
    ----------
    source : path, glob, address, list of those, DataArray, Dataset, Series or DataFrame
        A path may be a netCDF or GRIB file, a table, a folder of them, or a Zarr store. An
        http(s) address is downloaded into the cache, and again whenever it has changed.
    variable : str, optional
        Needed only where there are several. In a netCDF group, it may be ``group/name``.
    start, end : str, optional
        First and last month or day, as ``YYYY-MM`` or ``YYYY-MM-DD``.
    time : str, optional
        The name of the time axis, where it is not found.
    missing : float or list of float, optional
        Flags that stand for missing values. With NaN among them, no others are looked for.
    period : float, optional
        Steps in a cycle. With it, a time axis that cannot be decoded counts as bare numbers.
    label, units : str, optional
        What figures and summaries call the field, and its units if the source states none.

    Raises
    ------
    co2_opinf.Error
        If a file is damaged or cannot be fetched, or files do not belong together.
    """
    selection = Selection(variable, time, missing, period, label, units)
    return lazy_field(open_record(source, selection).between(start, end))


def load_oco2(
    start: object = None, end: object = None, *, progress: bool | None = None
) -> xr.DataArray:
    """NASA's OCO-2 GEOS daily XCO2 in ppm, downloaded into the cache as far as it is not there.

    Parameters
    ----------
    start, end : str
        First and last month or day. By default, the paper's 2,495 days (8.4 GB).

    Raises
    ------
    co2_opinf.Error
        If the login or the download fails, or the dates lie outside the record.
    """
    from co2_opinf.oco2.cache import fetch_source

    return open_field(fetch_source(start, end, progress=progress))


def open_record(source: Source, selection: Selection, onto: Grid | None = None) -> Record:
    """Open `source` without reading its values. Only declared flags are masked in it so far.

    Parameters
    ----------
    onto : Grid, optional
        A model's grid, which the source must be on and is rearranged to match. The source then
        need not say which run it is.
    """
    source = located(source)
    if isinstance(source, Files):
        record = _of_files(source, selection, onto)
    else:
        record = _joined(_parts_in_memory(source, selection, onto), selection, onto)
    # A Series is named for its column, and a driver by the user, whatever they hold.
    if onto and not (selection.variable or selection.preferred or isinstance(source, pd.Series)):
        _require_same_variable(record.parts[0], onto)
    if isinstance(source, xr.DataArray) and not (selection.flags or selection.runs):
        record = read_directly(record, source)
    return replace(record, grid=_named(record.grid, selection))


def _of_files(files: Files, selection: Selection, onto: Grid | None) -> Record:
    """Of the gridded files of others if there are any; else of the tables; else of our outputs."""
    offers: dict[Path, Offer] = {}
    for offers_of in FORMATS:
        offers |= offers_of(files.without(offers), selection)
    notes = list(files.notes)
    if offers and files.tables:
        more = f" and {len(files.tables) - 1:,} more" if files.tables[1:] else ""
        notes.append(f"Skipped {files.tables[0]}{more}: text beside gridded data is not read.")
    if not offers:
        theirs = [path for path in files.tables if not is_forecast_table(path)]
        offers = tables.offers(Files(theirs or files.tables), selection)
    offers = offers or netcdf.offers(files, selection, with_outputs=True)

    first = next(iter(offers))
    where = str(files.addresses.get(first, first)) + " and the other files" * (len(offers) > 1)
    name = _choose(
        [*{name: None for own in offers.values() for name in own}], where, selection, onto
    )
    holders = {path: offer for path, offer in offers.items() if name in offer}
    parts = [
        replace(part, source=files.addresses[path]) if path in files.addresses else part
        for path, offer in holders.items()
        for part in offer[name]()
    ]
    record = _joined(parts, selection, onto)
    others = {path: offer for path, offer in offers.items() if path not in holders}
    notes += skipped_note(record, name, next(iter(holders.values())), others)
    return replace(record, opening_notes=(*notes, *record.opening_notes))


def _parts_in_memory(source: Any, selection: Selection, onto: Grid | None) -> list[Part]:
    def parts(dataset: xr.Dataset, name: Any) -> list[Part]:
        # xarray remembers the file that it opened, which we must then not overwrite.
        if file := dataset.variables[name].encoding.get("source"):
            require_whole(Path(file))
        return parts_of(dataset, name, selection, file and str(file))

    if isinstance(source, pd.Series | pd.DataFrame):
        dataset = tables.from_pandas(source, selection)
    elif isinstance(source, xr.DataArray | xr.Dataset):
        dataset = as_dataset(source)
    else:
        raise DataError(f"A {type(source).__name__} is not a source. Give a DataArray or a path.")
    if isinstance(source, xr.DataArray | pd.Series):
        return parts(dataset, next(iter(dataset.data_vars)))
    offer, where = offer_of({"": dataset}, selection, parts), label_of_source(None)
    if not offer:
        raise no_time_axis(where, selection.time, [*dataset.dims])
    return offer[_choose([*offer], where, selection, onto)]()


def _choose(names: list[str], where: str, selection: Selection, onto: Grid | None) -> str:
    """The variable to read, of the `names` on offer."""
    wanted, listed = selection.variable, ", ".join(names)
    if not names:
        raise no_time_axis(where, None, [])
    if wanted is not None and wanted not in names:
        raise DataError(f"There is no variable {wanted!r} in {where}. Choose from: {listed}.")
    for name in (wanted, selection.preferred, onto and onto.name):
        if name in names:
            return str(name)
    for name in names:
        its_error = re.compile(f"{re.escape(name)}_?({_ERROR_SUFFIXES})", re.IGNORECASE)
        if all(other == name or its_error.fullmatch(other) for other in names):
            return name
    if onto is not None:
        raise DataError(f"The model is of {onto.name}, but {where} has {listed}. Rename one.")
    raise DataError(
        f"There are several variables in {where}: {listed}. Choose one with variable= (--variable)."
    )


def _joined(parts: list[Part], selection: Selection, onto: Grid | None) -> Record:
    lacking = [part for part in parts if part.run is None]
    if selection.runs and lacking and (len(lacking) < len(parts) or onto is None):
        raise DataError(
            f"{lacking[0].label} has no dimension or coordinate {selection.runs!r} to tell the "
            f"runs apart; it has {', '.join(lacking[0].grid.dims)}. Give it one, or change runs= "
            "(--runs)."
        )
    return join(parts, onto)


def _require_same_variable(part: Part, model: Grid) -> None:
    """Refuse a variable that is named, and not as the model's is."""
    ours, theirs = model.name, part.grid.name
    if ours not in _NO_NAME and theirs not in _NO_NAME and str(ours).lower() != str(theirs).lower():
        raise DataError(
            f"The model is of {ours}, but {part.label} is {theirs}. If they are the same quantity, "
            f"rename it: field.rename({ours!r})."
        )


def _named(grid: Grid, selection: Selection) -> Grid:
    """`grid` with the user's label and units."""
    said = {}
    if selection.label:
        said = {LABEL_ATTRIBUTE: selection.label, "long_name": selection.label}
    if selection.units and not grid.units:
        said["units"] = selection.units
    elif selection.units and not same_units(selection.units, grid.units):
        raise DataError(
            f"{grid.name or 'The field'} is in {grid.units!r}, not {selection.units!r}, and values "
            "are never converted. Leave out units= (--units), or correct the source."
        )
    return replace(grid, attrs=grid.attrs | said) if said else grid
