"""The format of GRIB files. A message is dated by when its values hold.

cfgrib finds the messages. Its own arrays are by the start of a forecast and its step, and assume
the usual order of scanning.
"""

from datetime import UTC, datetime
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray
from xarray.core import indexing

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.calendar import DAY, EPOCH
from co2_opinf.reading.datasets import parts_of
from co2_opinf.reading.files import Fingerprint, reading
from co2_opinf.reading.finding import Files
from co2_opinf.reading.parts import Offer, Part
from co2_opinf.reading.selection import Selection

# Code table 4.4, and 254 for the seconds of edition 1.
_STEP_SECONDS = {0: 60, 1: 3600, 2: DAY, 3: 30 * DAY, 10: 10_800, 11: 21_600, 12: 43_200}
_STEP_SECONDS |= {13: 1, 14: 900, 15: 1800, 254: 1}
_UNIT_OF_MONTHS = 3
_METHODS = {"accum": "sum", "avg": "mean", "max": "maximum", "min": "minimum"}
_PROJECTIONS = ("lambert", "lambert_azimuthal_equal_area", "mercator", "polar_stereographic")
_MONTH = 28 * DAY


class _Message(NamedTuple):
    """One field of a file. Its values hold from `start` to `end`, in seconds since 1970."""

    place: Any
    name: str
    kind_of_level: str
    is_instant: bool
    level: float
    number: int
    start: float
    end: float
    grid: str


class _Series(NamedTuple):
    """Of a variable's messages: the least time between their ends, and their least length."""

    spacing: float
    shortest: float
    is_running: bool

    @classmethod
    def of(cls, index: pd.DataFrame) -> "_Series":
        starts, ends = index["start"], index["end"]
        spacing = np.diff(np.unique(ends)).min(initial=np.inf)
        return cls(spacing, (ends - starts).min(), starts.nunique() < ends.nunique())

    @property
    def has_whole_steps(self) -> bool:
        """Not so running totals, nor ERA5's monthly means with their interval of 12 hours."""
        step = self.spacing if self.spacing < np.inf else DAY
        return self.shortest > 0.85 * step and not self.is_running


def offers(files: Files, selection: Selection) -> dict[Path, Offer]:
    """What each GRIB file holds. Its groups are its kinds of level."""
    indexes = {Fingerprint.of(path): _index(path) for path in files.of_format("grib")}
    if not indexes:
        return {}
    # A file may hold one step, so only all of them show what kind of steps there are.
    everything = pd.concat(indexes.values()).groupby(["name", "is_instant"])
    series = {key: _Series.of(own) for key, own in everything}
    found: dict[Path, Offer] = {file.path: {} for file in indexes}
    for file, index in indexes.items():
        groups = index.groupby(["name", "kind_of_level", "is_instant"])
        names, offer = [name for name, *_ in groups.groups], found[file.path]
        for (name, level, is_instant), own in groups:
            # Some models give a rate both as a mean and at an instant.
            key = f"{level}/{name}" + "_instant" * (f"{level}/{name}" in offer)
            key = key if names.count(name) > 1 or key == selection.variable else name
            offer[key] = partial(_parts, file, own, series[name, is_instant], selection)
    return found


def _parts(
    file: Fingerprint, index: pd.DataFrame, series: _Series, selection: Selection
) -> list[Part]:
    with reading(str(file.path)):
        dataset = _dataset(file.path, index, series)
    return parts_of(dataset, index["name"].iloc[0], selection, str(file.path), file.check)


def _messages(path: Path) -> Any:
    try:
        cfgrib = import_module("cfgrib")
    except (ImportError, RuntimeError):
        raise DataError(
            f"{path} is GRIB, which needs cfgrib: pip install 'co2_opinf[grib]'."
        ) from None
    # By default it skips damaged messages.
    return cfgrib.FileStream(str(path), errors="raise")


def _index(path: Path) -> pd.DataFrame:
    """A row for each `_Message`."""
    messages = _messages(path)
    with reading(str(path)):
        try:
            return pd.DataFrame([_header(*each) for each in messages.items()])
        except import_module("eccodes").CodesInternalError as error:
            raise OSError(error) from None
        except KeyError as key:
            raise DataError(f"A message of {path} has no {key}. Convert it to netCDF.") from None


def _header(place: Any, message: Any) -> _Message:
    def when(date: str, time: str) -> float:
        text = f"{message[date]:08}{message[time]:04}"
        return datetime.strptime(text, "%Y%m%d%H%M").replace(tzinfo=UTC).timestamp()

    def after_reference(key: str) -> float:
        reference = when("dataDate", "dataTime")
        seconds = message[key] * _STEP_SECONDS[message["stepUnits:int"]]
        if not in_months:
            return reference + seconds
        months = pd.DateOffset(months=round(seconds / _STEP_SECONDS[_UNIT_OF_MONTHS]))
        return (pd.Timestamp(reference, unit="s") + months).timestamp()

    is_instant = message["stepType"] == "instant"
    unit = message.get("indicatorOfUnitOfTimeRange:int", message.get("unitOfTimeRange:int"))
    # ecCodes takes each month for 30 days.
    in_months = unit == _UNIT_OF_MONTHS
    end = after_reference("endStep:int") if in_months else when("validityDate", "validityTime")
    start = end if is_instant else min(after_reference("startStep:int"), end)
    names = (message.get(key, "unknown") for key in ("cfVarName", "shortName"))
    return _Message(
        place,
        next((name for name in names if name not in ("unknown", "~")), None) or _code(message),
        message["typeOfLevel"],
        is_instant,
        message.get("level:float", 0.0),
        message.get("number", -1),
        start,
        end,
        message["md5GridSection"],
    )


def _code(message: Any) -> str:
    keys = ("discipline", "parameterCategory", "parameterNumber", "indicatorOfParameter")
    return "_".join(
        ["unknown", *(str(own) for key in keys if (own := message.get(key)) is not None)]
    )


def _dataset(path: Path, index: pd.DataFrame, series: _Series) -> xr.Dataset:
    """One variable on one kind of level, from its rows of the `index`."""
    name, level, is_instant = index[["name", "kind_of_level", "is_instant"]].iloc[0]
    if index["grid"].nunique() > 1:
        raise DataError(f"{path} holds {name} on several grids. Split it, as grib_copy does.")
    first = _messages(path)[index["place"].iloc[0]]
    dims, coords, order = _geometry(first, path)
    known = import_module("cfgrib.dataset").COORD_ATTRS
    # A step that is there twice gets two rows, for the join to compare.
    copies = index.groupby(["end", "level", "number"]).cumcount()
    row_of, rows = pd.MultiIndex.from_arrays([index["end"], copies]).factorize(sort=True)
    positions, leading = [row_of], {"time": len(rows)}
    for dim, column in [("number", index["number"]), (level, index["level"])]:
        labels, position = np.unique(column, return_inverse=True)
        if known.get(dim, {}).get("stored_direction") == "decreasing":
            labels, position = labels[::-1], len(labels) - 1 - position
        if len(labels) > 1:
            positions, leading[dim], coords[dim] = (
                [*positions, position],
                len(labels),
                (dim, labels),
            )
        elif labels[0] != -1:
            coords[dim] = (), labels[0]
    places = np.full([*leading.values()], None)
    places[*positions] = index["place"].to_numpy()
    coords = {key: (*own, known.get(key, {})) for key, own in coords.items()}

    edges = np.empty((len(rows), 2))
    edges[row_of] = index[["start", "end"]]
    stamps = edges[:, 0 if series.has_whole_steps and series.shortest >= DAY else 1]
    attrs = {"long_name": first["name"], "units": first["units"], "standard_name": first["cfName"]}
    attrs = {key: text for key, text in attrs.items() if text != "unknown"}
    if is_instant and series.spacing < _MONTH:
        attrs["cell_methods"] = "time: point"
    elif first["stepType"] in _METHODS:
        attrs["cell_methods"] = f"time: {_METHODS[first['stepType']]}"
    if series.has_whole_steps:
        coords["time_bnds"] = ("time", "bnds"), edges
    time = {"units": EPOCH, "calendar": "proleptic_gregorian", "standard_name": "time"}
    values = indexing.LazilyIndexedArray(_Values(path, places, order))
    return xr.Dataset(
        {name: xr.Variable((*leading, *dims), values, attrs)},
        coords | {"time": ("time", stamps, time)},
    )


def _geometry(message: Any, path: Path) -> tuple[tuple[str, ...], dict[Any, Any], Ints]:
    """The horizontal dimensions and coordinates, and over those the place of each cell's value."""
    try:
        lat, lon = (np.atleast_1d(message[key]) for key in ("latitudes", "longitudes"))
    except (KeyError, import_module("eccodes").CodesInternalError):
        raise DataError(
            f"{path} is on a grid of the type {message['gridType']}, whose cells have no known "
            "places. Regrid it to latitudes and longitudes."
        ) from None
    kind, rows, columns = message["gridType"], message.get("Ny", 0), message.get("Nx", 0)
    if rows * columns != lat.size:
        coords = {"latitude": ("values", lat), "longitude": ("values", lon)}
        return ("values",), coords, np.arange(lat.size)
    by_column = message.get("jPointsAreConsecutive")
    scanned = np.arange(lat.size).reshape(-1, rows if by_column else columns)
    order = scanned.copy()
    if message.get("alternativeRowScanning"):
        order[1::2] = scanned[1::2, ::-1]
    scanned, order = (scanned.T, order.T) if by_column else (scanned, order)
    if kind in _PROJECTIONS:
        # Here ecCodes lists the places row by row, as if x and y rose from the first.
        if message["iScansNegatively"] or not message["jScansPositively"]:
            raise DataError(f"{path} scans its {kind} grid backwards. Convert it to netCDF.")
        scanned = np.arange(lat.size).reshape(rows, columns)
    lat, lon = lat[scanned], lon[scanned]
    if kind not in ("regular_ll", "regular_gg"):
        return ("y", "x"), {"latitude": (("y", "x"), lat), "longitude": (("y", "x"), lon)}, order
    eastward = np.argsort(lon[0])
    coords = {"latitude": ("latitude", lat[:, 0]), "longitude": ("longitude", lon[0, eastward])}
    return ("latitude", "longitude"), coords, order[:, eastward]


class _Values(xr.backends.BackendArray):
    """The messages at `places` of a file, decoded on demand; NaN where there is none."""

    dtype = np.dtype(np.float32)

    def __init__(self, path: Path, places: NDArray[np.object_], order: Ints) -> None:
        self.shape, self._path = (*places.shape, *order.shape), path
        self._places, self._order = places, order

    def __getitem__(self, key: Any) -> Any:
        support = indexing.IndexingSupport.OUTER_1VECTOR
        return indexing.explicit_indexing_adapter(key, self.shape, support, self._decoded)

    def _decoded(self, key: tuple[Any, ...]) -> Floats:
        places, order = self._places, self._order
        for axis, index in reversed([*enumerate(key)]):
            if axis >= self._places.ndim:
                order = order[(slice(None),) * (axis - self._places.ndim) + (index, ...)]
            else:
                places = places[(slice(None),) * axis + (index, ...)]
        values = np.full((*places.shape, *order.shape), np.nan, self.dtype)
        messages = _messages(self._path)
        for at, place in np.ndenumerate(places):
            if place is not None:
                message = messages[place]
                own = np.atleast_1d(message["values"])[order]
                values[at] = np.where(own == message["missingValue"], np.nan, own)
        return values
