"""Which variable is the field, and which coordinates are time, latitude and longitude."""

import re
from collections.abc import Hashable

import cf_xarray
import cftime
import xarray as xr

# Where a Dataset that we made keeps sentences about what was reinterpreted on the way.
NOTES_ATTRIBUTE = "co2_opinf_notes"

_ORDINARY_NAMES = {
    "time": r"(valid_?)?times?(_?counter|_?\d+)?|t|dates?|datetime|years?|months?|days?|steps?",
    "latitude": r"(nav_|x|t)?lat(itude)?s?(_\w+)?",
    "longitude": r"(nav_|x|t)?lon(g|gitude)?s?(_\w+)?",
}
_TIME_WORDS = re.compile(
    r"(date|time|date.?time|time.?stamp|datum)(.?(utc|gmt|local)| ?[(\[].*)?|year.?month"
    r"|yyyymm(dd)?|dec(imal)?.?(date|year|time)|(date|year|time).?dec(imal)?|decimal",
    re.IGNORECASE,
)
_PLACE_WORDS = re.compile(r"[xy]|p?lev(el)?|depth|(station|site|cell)(.?id)?|id|member|run", re.I)
_BOUNDS_NAME = re.compile(r"(.*_)?(bnds|bounds?|vertices)(_.*)?", re.IGNORECASE)
_LINKS = ("bounds", "climatology", "grid_mapping", "cell_measures", "ancillary_variables")


def linked_names(variable: xr.Variable | xr.DataArray, link: str) -> list[str]:
    """The variables that a CF attribute such as ``bounds`` or ``cell_measures`` names."""
    text = variable.attrs.get(link) or variable.encoding.get(link) or ""
    return str(text).replace(":", " ").split()


def candidate_variables(dataset: xr.Dataset) -> list[Hashable]:
    """Numeric variables along time that do not merely describe other variables."""
    describing = {
        name
        for variable in dataset.variables.values()
        for link in _LINKS
        for name in linked_names(variable, link)
    }
    ranks = {
        name: array.ndim
        for name, array in dataset.data_vars.items()
        if array.dtype.kind in "fiu"
        and name not in describing
        and not _BOUNDS_NAME.fullmatch(str(name))
        and find_time(array) is not None
    }
    # Beside gridded variables, one number per step is bookkeeping.
    return [name for name, rank in ranks.items() if rank > 1] or list(ranks)


def find_time(array: xr.DataArray) -> Hashable | None:
    """The coordinate, or bare dimension, along which `array` runs in time."""
    along_one_dimension = [name for name, coord in array.coords.items() if coord.ndim == 1]
    scalars = [name for name, coord in array.coords.items() if coord.ndim == 0]

    def plausibility(name: Hashable) -> tuple[bool, ...]:
        coord = array[name]
        declared = coord.attrs.get("axis") == "T" or coord.attrs.get("standard_name") == "time"
        named = _is_named(name, "time")
        dated = _holds_dates(coord) or (named and coord.dtype.kind in "SUO")
        return (
            declared or named or (dated and name not in scalars),
            dated and name not in scalars,
            name not in scalars and coord.size > 1,
            dated,
            name in array.dims,
            declared,
            str(name).lower() == "time",
        )

    best = max([*array.dims, *along_one_dimension, *scalars], key=plausibility, default=None)
    return best if best is not None and plausibility(best)[0] else None


def with_dates(array: xr.DataArray, dataset: xr.Dataset) -> xr.DataArray:
    """`array` with its dates as a coordinate, if `dataset` holds them as a plain variable."""
    time = find_time(array)
    if time is not None and time not in array.coords:
        for name, other in dataset.data_vars.items():
            if other.dims == (time,) and (_is_named(name, "time") or _holds_dates(other)):
                return array.assign_coords({name: other.variable})
    return array


def find_horizontal(grid: xr.Dataset, axis: str) -> xr.DataArray | None:
    """The ``"latitude"`` or ``"longitude"`` of a grid, by CF metadata or else by name."""
    with cf_xarray.set_options(warn_on_missing_variables=False):
        declared = grid.cf.coordinates.get(axis, [])
    named = [name for name in grid.variables if _is_named(name, axis)]
    for name in [*declared, *named]:
        if name in grid.coords and grid[name].ndim and grid[name].dtype.kind in "fiu":
            return grid[name]
    return None


def is_horizontal(name: Hashable, variable: xr.Variable) -> bool:
    """Whether a variable that is not marked as a coordinate is a latitude or longitude."""
    return not _BOUNDS_NAME.fullmatch(str(name)) and any(
        variable.attrs.get("standard_name") == axis or _is_named(name, axis)
        for axis in ("latitude", "longitude")
    )


def is_time_name(name: Hashable) -> bool:
    """Whether a column or variable called `name` says when."""
    return _is_named(name, "time") or _TIME_WORDS.fullmatch(str(name)) is not None


def is_place_name(name: Hashable) -> bool:
    """Whether a column called `name` says where, or of which run."""
    return bool(
        _is_named(name, "latitude")
        or _is_named(name, "longitude")
        or _PLACE_WORDS.fullmatch(str(name))
    )


def _is_named(name: Hashable, axis: str) -> bool:
    return re.fullmatch(_ORDINARY_NAMES[axis], str(name), re.IGNORECASE) is not None


def _holds_dates(coord: xr.DataArray) -> bool:
    if coord.dtype.kind == "O" and coord.size:
        return isinstance(coord.values.flat[0], cftime.datetime)
    return coord.dtype.kind == "M" or " since " in str(coord.attrs.get("units", "")).lower()
