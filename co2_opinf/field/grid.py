"""A field's layout apart from time: dimensions, coordinates, names and area weights."""

import re
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from co2_opinf.arrays import Floats, Ints
from co2_opinf.checks import printable
from co2_opinf.errors import DataError
from co2_opinf.field.areas import cell_areas, is_area, places_of
from co2_opinf.field.axes import (
    MADE_OF_ATTRIBUTE,
    bounds_names,
    is_angle,
    is_horizontal,
    linked_names,
)
from co2_opinf.field.calendar import DAY, Calendar
from co2_opinf.field.units import same_units
from co2_opinf.field.written_dates import date_part
from co2_opinf.writing import SYNTHETIC_ATTRIBUTE

# What the user said when opening a field travels with it in these: its label, and `missing=nan`.
LABEL_ATTRIBUTE, NO_OTHER_FLAGS_ATTRIBUTE = "co2_opinf_label", "co2_opinf_no_other_flags"

# opinf divides by the weights, so no cell may have none.
_LEAST_WEIGHT = 1e-9
# Single values that say when or which run, and may differ on one grid; a level or place may not.
_NOT_A_PLACE = re.compile(
    "time|date|period|step|year|month|day|number|member|realization|run|expver", re.I
)
_TIME_ATTRIBUTES = ("standard_name", "long_name", "axis", "units", MADE_OF_ATTRIBUTE)
# These describe the input's values or storage. On a forecast they would be false, or mask it.
_STALE_ATTRIBUTES = re.compile(
    "_.*|missing_value|scale_factor|add_offset|(valid|actual)_(range|min|max)|coordinates"
    f"|ancillary_variables|formula_terms|{NO_OTHER_FLAGS_ATTRIBUTE}"
)


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells are numbered as the field's other dimensions are laid out, the last running fastest.

    Attributes
    ----------
    dims : tuple of str
        All dimensions of the field in their own order, `time_dim` among them.
    shape : tuple of int
        Sizes of `space_dims`.
    coords : xarray.Dataset
        Coordinates that do not vary in time; bounds, areas and grid mappings are its variables.
    """

    name: str | None
    attrs: dict[str, Any]
    dims: tuple[str, ...]
    time_dim: str
    time_attrs: dict[str, Any]
    shape: tuple[int, ...]
    coords: xr.Dataset

    @classmethod
    def of(cls, array: xr.DataArray, time: xr.DataArray, dataset: xr.Dataset) -> "Grid":
        """The grid of `array`, with what `dataset` holds to describe it."""
        (time_dim,) = time.dims
        space = set(array.dims) - {time_dim}
        coords = {
            name: coord
            for name, coord in array.coords.variables.items()
            if set(coord.dims) <= space
        }
        links = {link: linked_names(array, link) for link in ("grid_mapping", "cell_measures")}
        wanted = [name for names in links.values() for name in names]
        for name, whole in dataset.variables.items():
            dims = set(whole.dims) - {time_dim}
            if name != array.name and name not in coords and dims and dims <= space:
                if is_horizontal(name, whole):
                    # WRF repeats its latitudes and longitudes at every step.
                    coords[name] = whole.isel({time_dim: 0}, missing_dims="ignore")
                elif is_area(name, whole) and _is_lasting_area(whole, str(time_dim)):
                    wanted.append(str(name))
        for name, variable in coords.items():
            wanted += bounds_names(name, variable)
        # Joining files with xarray gives bounds a time dimension that they do not vary along.
        described = {
            name: dataset.variables[name].isel({time_dim: 0}, missing_dims="ignore")
            for name in wanted
            if name in dataset.variables and name not in coords
        }
        attrs = {**{link: array.encoding[link] for link in links if link in array.encoding}}
        attrs.update(array.attrs)
        if SYNTHETIC_ATTRIBUTE in dataset.attrs:
            attrs[SYNTHETIC_ATTRIBUTE] = dataset.attrs[SYNTHETIC_ATTRIBUTE]
        return cls(
            name=None if array.name is None else str(array.name),
            attrs=_lasting(attrs),
            dims=tuple(map(str, array.dims)),
            time_dim=str(time_dim),
            time_attrs=_lasting({k: v for k, v in time.attrs.items() if k in _TIME_ATTRIBUTES}),
            shape=tuple(size for dim, size in array.sizes.items() if dim != time_dim),
            coords=xr.Dataset(_detached(described), _detached(coords)),
        )

    @property
    def space_dims(self) -> tuple[str, ...]:
        return tuple(dim for dim in self.dims if dim != self.time_dim)

    @property
    def sizes(self) -> dict[str, int]:
        return dict(zip(self.space_dims, self.shape, strict=True))

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def units(self) -> str:
        return printable(str(self.attrs.get("units", "")))

    @property
    def label(self) -> str:
        """Name and units."""
        name = str(self.attrs.get(LABEL_ATTRIBUTE) or self.name or "field")
        return printable(name + (f" ({self.units})" if self.units else ""))

    @property
    def is_synthetic(self) -> bool:
        return SYNTHETIC_ATTRIBUTE in self.attrs

    @cached_property
    def areas(self) -> tuple[xr.Variable, str]:
        """Areas over the horizontal dimensions, and what they were taken from."""
        measures = re.findall(r"\barea\s*:\s*(\S+)", str(self.attrs.get("cell_measures", "")))
        return cell_areas(self.coords, measures)

    def shares_of(self, cells: Ints) -> Floats:
        """Each of `cells`' share of their area. Copies of one cell divide its area among them."""
        weights, places = self.weights[cells], self._places
        if places is not None:
            has_area = weights > _LEAST_WEIGHT
            weights = weights / np.maximum(np.bincount(places[cells], has_area), 1)[places[cells]]
        return weights / weights.sum()

    @cached_property
    def _places(self) -> Ints | None:
        """(size,) a number that only copies of one cell share; None if there are no copies."""
        places = places_of(self.coords)
        if places.values.max() + 1 == places.size:
            return None
        others = {dim: size for dim, size in self.sizes.items() if dim not in places.dims}
        layers = xr.Variable(
            [*others], np.arange(prod(others.values())).reshape([*others.values()])
        )
        return (layers * places.size + places).transpose(*self.space_dims).values.ravel()

    @cached_property
    def weights(self) -> Floats:
        """(size,) relative area of each cell; levels count alike."""
        areas = self.areas[0].set_dims(self.sizes).values.astype(float).ravel()
        known = np.isfinite(areas)
        if not (areas[known] > 0).any():
            raise DataError(f"The {self.areas[1]} of {self.name} give no cell any area. Fix them.")
        areas[~known] = np.median(areas[known])
        return np.maximum(areas / areas.max(), _LEAST_WEIGHT)

    @cached_property
    def canonical_order(self) -> Ints:
        """Cell numbers in an order that transposing or flipping the field does not change."""
        numbers = xr.Variable(self.space_dims, np.arange(self.size).reshape(self.shape))
        ascending = {dim: self._ascending(dim) for dim in self.space_dims}
        return numbers.isel(ascending).transpose(*sorted(self.space_dims)).values.ravel()

    def date_coords(self, stamps: Floats, calendar: Calendar | None) -> dict[str, xr.Variable]:
        """The year, month and so on of `stamps`, for a source that had those as dimensions."""
        names = str(self.time_attrs.get(MADE_OF_ATTRIBUTE, "")).split()
        if calendar is None or not names:
            return {}
        days = calendar.day_numbers(stamps)
        parts = {"year": days // 10_000, "month": days // 100 % 100, "day": days % 100}
        parts["hour"] = (stamps % DAY // 3600).astype(int)
        return {
            name: xr.Variable(self.time_dim, parts[part])
            for name in names
            if (part := date_part(name)) in parts
        }

    def positions_in(self, other: "Grid", label: str, own_label: str) -> dict[str, Ints]:
        """Indexers that put a field on `other`, the same cells in another order, onto this.

        Raises
        ------
        DataError
            If the two differ in dimensions, coordinates or units.
        """

        def refuse(difference: str) -> DataError:
            return DataError(
                f"{label} is not on the same grid as {own_label}: {difference}. "
                "Regrid it, or leave it out."
            )

        if self.sizes != other.sizes:
            raise refuse(f"it has {other.sizes} against {self.sizes}")
        if self.units and other.units and not same_units(self.units, other.units):
            raise DataError(
                f"{label} is in units of {other.units!r}, but {own_label} is in {self.units!r}. "
                "Convert one of them."
            )
        indexers = {}
        for dim, size in self.sizes.items():
            if dim in self.coords.variables and dim in other.coords.variables:
                positions = _positions(dim, self.coords.variables[dim], other.coords.variables[dim])
                if positions is not None and (positions != np.arange(size)).any():
                    indexers[dim] = positions
        for name, ours in self.coords.coords.variables.items():
            is_number = ours.dtype.kind in "fiu" and " since " not in str(ours.attrs.get("units"))
            locates_cells = ours.ndim or (is_number and not _NOT_A_PLACE.search(str(name)))
            if locates_cells and name in other.coords.variables:
                theirs = other.coords.variables[name].isel(indexers, missing_dims="ignore")
                if not _same_values(str(name), ours, theirs):
                    raise refuse(f"its {name} differs")
        return indexers

    def _ascending(self, dim: str) -> Ints:
        if dim not in self.coords.coords:
            return np.arange(self.sizes[dim])
        return np.argsort(self.coords[dim].values, kind="stable")


def _detached(variables: dict[Any, xr.Variable]) -> dict[str, xr.Variable]:
    """Copies in memory, without the storage settings of the file that they came from."""
    copies = {}
    for name, variable in variables.items():
        attrs = dict(variable.attrs)
        if "bounds" in variable.encoding:
            attrs["bounds"] = variable.encoding["bounds"]
        values = np.array(variable.values)
        plain = values.astype(object).astype(str) if values.dtype.kind in "OT" else values
        copies[str(name)] = xr.Variable(variable.dims, plain, _lasting(attrs))
    return copies


def _lasting(attrs: dict[Any, Any]) -> dict[str, Any]:
    """The attributes that hold for a forecast too, in forms that netCDF can store."""

    def storable(value: Any) -> Any:
        simple = isinstance(value, int | float | np.number | np.ndarray)
        return value if simple and np.asarray(value).dtype.kind in "fiu" else str(value)

    return {
        str(name): storable(value)
        for name, value in attrs.items()
        if not _STALE_ATTRIBUTES.fullmatch(str(name))
    }


def _is_lasting_area(area: xr.Variable, time_dim: str) -> bool:
    """Joining files repeats the cells' areas at every step, but a burnt area changes."""
    if time_dim not in area.dims or area.attrs.get("standard_name") == "cell_area":
        return True
    count = area.sizes[time_dim]
    first, *later = (area.isel({time_dim: step}).values for step in (0, count // 2, -1))
    is_constant = all(np.array_equal(first, each, equal_nan=True) for each in later)
    return is_constant and not (first == 0).any() and count > 1


def _turn(name: str, variable: xr.Variable) -> float | None:
    """After how much a coordinate comes round, if it is a longitude."""
    if not is_angle(name, variable, "longitude") or np.nanmax(np.abs(variable.values)) > 720:
        return None
    return 2 * np.pi if str(variable.attrs.get("units")).startswith("rad") else 360.0


def _positions(name: str, ours: xr.Variable, theirs: xr.Variable) -> Ints | None:
    """Where the nearest to each of our labels is among theirs; None if they are in place."""
    if _same_values(name, ours, theirs):
        return None
    wanted, labels = ours.values, theirs.values
    if not (wanted.dtype.kind in "fiu" and labels.dtype.kind in "fiu"):
        index = pd.Index(labels)
        return index.get_indexer(wanted) if index.is_unique else np.arange(index.size)[::-1]
    wanted, labels = wanted.astype(float), labels.astype(float)
    if turn := _turn(name, ours):
        # Bring only those round that lie outside their range, which may hold both 0 and 360.
        west, east = labels.min() - 1e-5 * turn, labels.max() + 1e-5 * turn
        wanted = np.where((wanted < west) | (wanted > east), (wanted - west) % turn + west, wanted)
    order = np.argsort(labels)
    index = pd.Index(labels[order])
    if not index.is_unique or index.hasnans:
        return np.arange(index.size)[::-1]
    return order[index.get_indexer(wanted, method="nearest")]


def _same_values(name: str, ours: xr.Variable, theirs: xr.Variable) -> bool:
    if set(ours.dims) != set(theirs.dims):
        return False
    a, b = (
        ours.values,
        (theirs if theirs.dims == ours.dims else theirs.transpose(*ours.dims)).values,
    )
    if not (a.dtype.kind in "fiu" and b.dtype.kind in "fiu"):
        return np.array_equal(a, b)
    if np.array_equal(a, b, equal_nan=True):
        return True
    a, b = a.astype(float), b.astype(float)
    # One file may hold in float32 what another holds in float64.
    tolerance = 1e-6 * np.nanmax(np.abs(a))
    if turn := _turn(name, ours):
        tolerance = max(tolerance, 2e-7 * turn)
        b = b + turn * np.nan_to_num(np.round((a - b) / turn))
    return np.allclose(a, b, rtol=0, atol=tolerance, equal_nan=True)
