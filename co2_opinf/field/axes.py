"""Which variable is the field, and which coordinates are time, latitude and longitude."""

import re
from collections.abc import Hashable

import numpy as np
import xarray as xr
from cf_xarray.criteria import coordinate_criteria

from co2_opinf.field.written_dates import date_part, is_water_year, looks_like_date

# Where a Dataset that we made keeps sentences about what was reinterpreted on the way.
NOTES_ATTRIBUTE = "co2_opinf_notes"
# Where a time axis lists the dimensions, such as year and month, that it replaced.
MADE_OF_ATTRIBUTE = "made_of"

_ORDINARY_NAMES = {
    "time": r"(valid_?)?times?(_?counter|_?\d+)?|t|dates?|datetime|years?|months?|days?|steps?",
    "latitude": r"(nav_|x|t)?lat(itude)?s?(_\w+)?",
    "longitude": r"(nav_|x|t)?lon(g|gitude)?s?(_\w+)?",
}
_TIME_WORDS = re.compile(
    r"(date|time|date.?time|time.?stamp|(mess_)?datum)(.?(utc|gmt|local|start|end)| ?[(\[,].*)?"
    r"|yyyymm(dd)?|dec(imal)?.?(date|year|time)|(date|year|time).?dec(imal)?|decimal"
    r"|year.?month|hhmm(ss)?|time of day",
    re.IGNORECASE,
)
_ALSO_QUANTITIES = re.compile(r"t|mm|mn|dd|hh|(month|day|hour|minute|second|step)s", re.I)
_PLACE_WORDS = re.compile(r"[xy]|p?lev(el)?|depth|(station|site|cell)(.?id)?|id|member|run", re.I)
_BOUNDS_NAME = re.compile(r"(.*_)?(bnds|bounds?|vertices)(_.*)?", re.IGNORECASE)
_LENGTH_UNITS = re.compile(r"k?m|(kilo)?met(er|re)s?|ft|feet", re.IGNORECASE)
_LINKS = ("bounds", "climatology", "grid_mapping", "cell_measures", "ancillary_variables")


def linked_names(variable: xr.Variable | xr.DataArray, link: str) -> list[str]:
    """The variables that a CF attribute such as ``bounds`` or ``cell_measures`` names."""
    text = variable.attrs.get(link) or variable.encoding.get(link) or ""
    # In "area: areacella", the first word is a kind of measure and no variable.
    names = re.sub(r"\w+\s*:", " ", str(text)) if link == "cell_measures" else str(text)
    return names.replace(":", " ").split()


def bounds_names(name: Hashable, coord: xr.Variable | xr.DataArray) -> list[str]:
    """What the bounds of a coordinate may be called."""
    return [*linked_names(coord, "bounds"), f"{name}_bnds", f"{name}_bounds"]


def candidate_variables(dataset: xr.Dataset, time: str | None = None) -> list[Hashable]:
    """Numeric variables along time, or the axis `time`, that do not merely describe others."""
    describing = {
        name
        for variable in dataset.variables.values()
        for link in _LINKS
        for name in linked_names(variable, link)
    }
    axes = {
        name: find_time(array, dataset, time)
        for name, array in dataset.data_vars.items()
        if array.dtype.kind in "fiu"
        and name not in describing
        and not _BOUNDS_NAME.fullmatch(str(name))
    }
    names = [name for name, axis in axes.items() if axis is not None and name not in axes.values()]
    # Beside gridded variables, one number per step is bookkeeping.
    gridded = [name for name in names if dataset.variables[name].ndim > 1]
    return gridded or [name for name in names if not is_only_time_name(name)] or names


def find_time(array: xr.DataArray, dataset: xr.Dataset, time: str | None = None) -> Hashable | None:
    """The coordinate, variable of `dataset` or bare dimension along which `array` runs in time.

    Parameters
    ----------
    time : str, optional
        The name that the user gave it.
    """
    coords = {name: coord for name, coord in array.coords.variables.items() if coord.ndim < 2}
    if time is not None:
        is_there = time in (*array.dims, *coords) or time in variables_along(array, dataset)
        return time if is_there else None
    axes = {
        dim: xr.Variable(dim, np.broadcast_to(0, size))
        for dim, size in array.sizes.items()
        if dim not in coords
    }
    axes = {name: (axes | coords)[name] for name in (*array.dims, *coords)}
    has_dates = any(is_dated(axis) and axis.ndim for axis in axes.values())

    def holds_dates(name: Hashable, axis: xr.Variable) -> bool:
        may_be_text = axis.dtype.kind in "SUO" and axis.size > 0
        if is_dated(axis) or (may_be_text and _is_named(name, "time")):
            return True
        # Text is read only as a last resort.
        return may_be_text and not has_dates and _is_date(axis[(0,) * axis.ndim].values.item())

    def plausibility(name: Hashable) -> tuple[bool, ...]:
        axis = axes[name]
        declared = axis.attrs.get("axis") == "T" or axis.attrs.get("standard_name") == "time"
        dated, is_scalar = holds_dates(name, axis), axis.ndim == 0
        return (
            declared or _is_named(name, "time") or is_time_name(name) or (dated and not is_scalar),
            dated and not is_scalar,
            not is_scalar and axis.size > 1,
            dated,
            name in array.dims,
            declared,
            str(name).lower() == "time",
        )

    ranks = {name: plausibility(name) for name in axes}
    best = max(ranks, key=ranks.__getitem__, default=None)
    if best is not None and ranks[best][1]:
        return best
    found = best if best is not None and ranks[best][0] else None
    # The dates may lie in a variable of their own.
    along = axes[found].dims if found is not None else ()
    beside = variables_along(array, dataset)
    beside = {name: other for name, other in beside.items() if along in ((), other.dims)}
    dated = (name for name, other in beside.items() if holds_dates(name, other))
    named = (
        name
        for name, other in beside.items()
        if found not in coords and is_time_name(name) and _is_sorted(other)
    )
    return next(dated, next(named, found))


def variables_along(array: xr.DataArray, dataset: xr.Dataset) -> dict[Hashable, xr.Variable]:
    """The other variables of `dataset` that run along just one dimension of `array`."""
    return {
        name: other
        for name, other in dataset.variables.items()
        if other.ndim == 1 and other.dims[0] in array.dims and name != array.name
    }


def find_horizontal(grid: xr.Dataset, axis: str) -> xr.DataArray | None:
    """The ``"latitude"`` or ``"longitude"`` of a grid, by CF metadata or else by name."""
    names = [
        name
        for name, coord in grid.coords.variables.items()
        if coord.ndim and coord.dtype.kind in "fiu" and is_angle(name, coord, axis)
    ]
    declared = [name for name in names if _is_declared(grid.variables[name], axis)]
    return grid[(declared or names)[0]] if names else None


def is_angle(name: Hashable, variable: xr.Variable, axis: str) -> bool:
    """Whether a variable is marked or named as a ``"latitude"`` or ``"longitude"``."""
    is_marked = _is_declared(variable, axis) or _is_named(name, axis)
    return is_marked and not is_projected(name, variable)


def is_projected(name: Hashable, variable: xr.Variable) -> bool:
    """Whether a variable is a distance across a map, whatever it is called."""
    attrs = variable.attrs
    if variable.dtype.kind not in "fiu":
        return False
    if str(attrs.get("standard_name")).startswith("projection_"):
        return True
    return _LENGTH_UNITS.fullmatch(str(attrs.get("units", "")).strip()) is not None and (
        str(attrs.get("axis", name)).lower() in ("x", "y", "easting", "northing")
        or is_horizontal(name, variable)
    )


def is_horizontal(name: Hashable, variable: xr.Variable) -> bool:
    """Whether a variable that is not marked as a coordinate is a latitude or longitude."""
    return not _BOUNDS_NAME.fullmatch(str(name)) and any(
        variable.attrs.get("standard_name") == axis or _is_named(name, axis)
        for axis in ("latitude", "longitude")
    )


def is_time_name(name: Hashable) -> bool:
    """Whether a column or variable called `name` says when."""
    return _is_named(name, "time") or _TIME_WORDS.fullmatch(str(name)) is not None


def is_only_time_name(name: Hashable) -> bool:
    """Whether `name` says when, and is not also one for a temperature, a count or a length."""
    is_named = is_time_name(name) or date_part(name) or is_water_year(name)
    return bool(is_named) and not _ALSO_QUANTITIES.fullmatch(str(name))


def is_place_name(name: Hashable) -> bool:
    """Whether a column called `name` says where, or of which run."""
    return bool(
        _is_named(name, "latitude")
        or _is_named(name, "longitude")
        or _PLACE_WORDS.fullmatch(str(name))
    )


def _is_named(name: Hashable, axis: str) -> bool:
    return re.fullmatch(_ORDINARY_NAMES[axis], str(name), re.IGNORECASE) is not None


def _is_declared(variable: xr.Variable, axis: str) -> bool:
    criteria = coordinate_criteria[axis]
    return any(str(variable.attrs.get(key)) in values for key, values in criteria.items())


def is_dated(axis: xr.Variable) -> bool:
    """Whether its type or its units say that `axis` holds dates."""
    return axis.dtype.kind == "M" or " since " in str(axis.attrs.get("units", "")).lower()


def _is_sorted(variable: xr.Variable) -> bool:
    index = variable.to_index()
    return index.is_monotonic_increasing or index.is_monotonic_decreasing


def _is_date(value: object) -> bool:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    # Labels such as 0-10 and 1961-1990 are ranges, not dates.
    is_range = isinstance(text, str) and re.fullmatch(r"\d{1,3}-\d{1,3}\D*|\d+-\d{3,}", text)
    return hasattr(value, "year") or (looks_like_date(text) and not is_range)
