"""Choosing the variable to read, and the group that holds it."""

import re
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import xarray as xr

from co2_opinf.errors import DataError
from co2_opinf.field.axes import candidate_variables
from co2_opinf.field.grid import Grid
from co2_opinf.reading.formats import open_groups
from co2_opinf.reading.parts import no_time_axis
from co2_opinf.reading.selection import Selection

_OFFERS = "co2_opinf_offers"
_ERROR_SUFFIXES = "prec|precision|err|error|unc|uncertainty"


def offered_variables(groups: dict[str, xr.Dataset], selection: Selection) -> dict[str, xr.Dataset]:
    """The group of each candidate, by its name: ``group/name`` if the name alone is ambiguous."""
    found = [
        (group, str(name))
        for group, dataset in groups.items()
        for name in candidate_variables(dataset, selection.time)
    ]
    names = [name for _, name in found]
    return {
        (f"{group}/{name}" if group and names.count(name) > 1 else name): groups[group]
        for group, name in found
    }


def best_group(path: Path, root: xr.Dataset, selection: Selection, onto: Grid | None) -> xr.Dataset:
    """The group that holds what is wanted; the root if it does, or if none does."""
    wanted = selection.variable
    if wanted in root.data_vars if wanted else candidate_variables(root, selection.time):
        return root
    groups = open_groups(path, root)
    group, _, name = (wanted or "").strip("/").rpartition("/")
    if group in groups and name in groups[group]:
        return groups[group]
    offers = offered_variables(groups, selection)
    preferred = wanted or (onto and onto.name)
    if preferred in offers:
        return offers[str(preferred)]
    if len({id(dataset) for dataset in offers.values()}) > 1:
        if wanted is None or any(wanted in dataset for dataset in groups.values()):
            raise _several_variables(str(path), list(offers))
        # So that a message can list what there is.
        return xr.Dataset(attrs={_OFFERS: list(offers)})
    return next(iter(offers.values()), root)


def choose_variable(
    datasets: dict[str, xr.Dataset], selection: Selection, onto: Grid | None
) -> Hashable:
    wanted = selection.variable
    where = next(iter(datasets)) + (" and the other files" if len(datasets) > 1 else "")
    group, _, last = (wanted or "").strip("/").rpartition("/")
    for dataset in datasets.values():
        if wanted in dataset.data_vars:
            return wanted
        if group and last in dataset.data_vars and dataset.encoding.get("group") == group:
            return last
    candidates = list(
        dict.fromkeys(
            name
            for dataset in datasets.values()
            for name in dataset.attrs.get(_OFFERS) or candidate_variables(dataset, selection.time)
        )
    )
    listed = ", ".join(map(str, candidates))
    if not candidates:
        lone = [name for dataset in datasets.values() for name in dataset.data_vars]
        if selection.time and wanted is None and lone:
            return lone[0]  # Reading it says which axes there are.
        raise no_time_axis(where)
    if wanted is not None:
        raise DataError(f"There is no variable {wanted!r} in {where}. Choose from: {listed}.")
    if onto is not None and onto.name in candidates:
        return onto.name
    if len(candidates) == 1:
        return candidates[0]
    for main in candidates:
        its_error = re.compile(f"{re.escape(str(main))}_?({_ERROR_SUFFIXES})", re.IGNORECASE)
        if all(name == main or its_error.fullmatch(str(name)) for name in candidates):
            return main
    if onto is not None:
        raise DataError(f"The model is of {onto.name}, but {where} has {listed}. Rename one.")
    raise _several_variables(where, candidates)


def _several_variables(where: str, names: list[Any]) -> DataError:
    return DataError(
        f"There are several variables in {where}: {', '.join(map(str, names))}. "
        "Choose one with variable= (--variable)."
    )
