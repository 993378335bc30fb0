"""From a model to a JSON description and named arrays, by the tables of `layout`, and back."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.methods.forecaster import Forecaster
from co2_opinf.model_file.layout import (
    ATTRIBUTES,
    COORDINATES,
    DTYPE,
    FORECASTERS,
    PLAIN,
    TABLES,
    UNNAMED,
)

PREFIX = "model"


class Encoder:
    """Collects the `arrays` of whatever it describes."""

    def __init__(self) -> None:
        self.arrays: dict[str, xr.Variable] = {}
        self._sizes: dict[str, int] = {}

    def describe(self, value: Any, kind: Any, path: str = PREFIX) -> Any:
        if kind is PLAIN or value is None:
            return value
        if kind is DTYPE:
            return value.name
        if kind is ATTRIBUTES:
            return {
                name: own if isinstance(own, str) else _typed(own) for name, own in value.items()
            }
        if kind is COORDINATES:
            return [
                self._coordinate(str(name), own, name in value.coords, path)
                for name, own in value.variables.items()
            ]
        if isinstance(kind, str):
            return self._array(value, kind.split(), path)
        if isinstance(kind, list):
            return [self.describe(own, kind[0], f"{path}_{i}") for i, own in enumerate(value)]
        if isinstance(kind, dict):
            (kind,) = kind.values()
            return [
                [_label(key), self.describe(own, kind, f"{path}_{i}" if i else path)]
                for i, (key, own) in enumerate(value.items())
            ]
        names = {own: name for name, own in FORECASTERS.items()}
        described: dict[str, Any] = {"kind": names[type(value)]} if kind is Forecaster else {}
        for entry, own in TABLES[type(value)].items():
            name, attribute = _names(entry)
            inner = path if name in UNNAMED else f"{path}_{name}"
            described[name] = self.describe(getattr(value, attribute), own, inner)
        return described

    def _array(self, values: Any, dims: list[str], name: str) -> str:
        # The same dimension may have another size in another part.
        named = []
        for dim, size in zip(dims, values.shape, strict=True):
            same = self._sizes.setdefault(dim, size) == size
            named.append(f"{PREFIX}_{dim}" if same else f"{PREFIX}_{dim}_{size}")
        self.arrays[name] = xr.Variable(named, values, encoding={"_FillValue": None})
        return name

    def _coordinate(self, name: str, variable: xr.Variable, is_coordinate: bool, path: str) -> Any:
        values, word = variable.values, re.sub(r"\W", "_", name, flags=re.ASCII)
        stored: Any = _typed(values)
        if values.dtype.kind in "fiu" and values.size > 1:
            dims = [f"axis_{axis}" for axis in range(values.ndim)]
            stored = self._array(values, dims, f"{path}_{len(self.arrays)}_{word}")
        attrs = self.describe(variable.attrs, ATTRIBUTES)
        return [name, variable.dims, stored, attrs, is_coordinate]


def restored(described: Any, kind: Any, arrays: Mapping[str, Any]) -> Any:
    """What `Encoder.describe` was given."""
    if kind is PLAIN or described is None:
        return tuple(described) if isinstance(described, list) else described
    if kind is DTYPE:
        return np.dtype(described)
    if kind is ATTRIBUTES:
        return {
            name: own if isinstance(own, str) else _untyped(own)[()]
            for name, own in described.items()
        }
    if kind is COORDINATES:
        others: dict[str, xr.Variable] = {}
        coords: dict[str, xr.Variable] = {}
        for name, dims, stored, attrs, is_coordinate in described:
            values = arrays[stored] if isinstance(stored, str) else _untyped(stored)
            variable = xr.Variable(dims, values, restored(attrs, ATTRIBUTES, arrays))
            (coords if is_coordinate else others)[name] = variable
        return xr.Dataset(others, coords)
    if isinstance(kind, str):
        return arrays[described]
    if isinstance(kind, list):
        return tuple(restored(own, kind[0], arrays) for own in described)
    if isinstance(kind, dict):
        (kind,) = kind.values()
        return {
            _untyped(key)[()] if isinstance(key, dict) else key: restored(own, kind, arrays)
            for key, own in described
        }
    kind = FORECASTERS[described["kind"]] if kind is Forecaster else kind
    entries = [(*_names(entry), own) for entry, own in TABLES[kind].items()]
    return kind(
        **{attribute: restored(described[name], own, arrays) for name, attribute, own in entries}
    )


def _names(entry: str) -> tuple[str, str]:
    name, _, attribute = entry.partition("=")
    return name, attribute or name


def _label(key: Any) -> Any:
    if isinstance(key, np.datetime64 | np.timedelta64):
        return _typed(key)
    return key if isinstance(key, str | int | float | None) else str(key)


def _typed(value: Any) -> dict[str, Any]:
    """A small array in JSON, with its type."""
    array = np.asarray(value)
    array = array.astype(str) if array.dtype.kind == "O" else array
    plain: Any = array.astype(np.int64) if array.dtype.kind in "Mm" else array
    plain = np.char.decode(plain, "latin-1") if array.dtype.kind == "S" else plain
    return {"dtype": array.dtype.str, "values": plain.tolist()}


def _untyped(typed: dict[str, Any]) -> Any:
    # Version 2 named the text of pandas 3 by a type that NumPy cannot read back.
    dtype = np.dtype(str if typed["dtype"].startswith("StringDType") else typed["dtype"])
    values = np.array(typed["values"])
    return np.asarray(np.char.encode(values, "latin-1") if dtype.kind == "S" else values).astype(
        dtype
    )
