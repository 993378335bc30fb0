"""OCO-2 granules as a format: in ppm, and with only one of a kind opened through xarray."""

from collections import Counter
from dataclasses import replace
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from co2_opinf.errors import DataError
from co2_opinf.oco2.granules import PPM_PER_MOLE_FRACTION, VARIABLE, Granule
from co2_opinf.oco2.scanning import Granules, cadence_of
from co2_opinf.reading import netcdf
from co2_opinf.reading.datasets import parts_of
from co2_opinf.reading.files import Fingerprint, reading
from co2_opinf.reading.finding import Files, format_of
from co2_opinf.reading.hdf5 import Layout, from_bytes
from co2_opinf.reading.parts import Offer, Part
from co2_opinf.reading.selection import Selection


def offers(files: Files, selection: Selection) -> dict[Path, Offer]:
    """The XCO2 of each granule, if the files are named like granules or the first says it is one.

    Raises
    ------
    DataError
        If a granule has no XCO2, or daily and monthly granules are mixed.
    """
    if selection.variable not in (None, VARIABLE) or not files.paths:
        return {}
    if not isinstance(files, Granules):
        if not cadence_of(netcdf.attribute(files.paths[0], "ShortName"), files.paths[0]):
            return {}
        files = Granules.among(files)
    plain = {each.path: each for each in files.headers() if each.cadence and each.offset}
    first_of_kind: dict[object, tuple[Part, Any]] = {}
    found: dict[Path, Offer] = {}
    cadences, emptied = {}, []
    for path in files.paths:
        if granule := plain.get(path):
            cadences[path] = str(granule.cadence)
            found[path] = {VARIABLE: partial(_plain, granule, first_of_kind, selection)}
        elif format_of(path) == "netcdf":
            file, dataset = Fingerprint.of(path), netcdf.open_groups(path)[""]
            cadence = cadence_of(str(dataset.attrs.get("ShortName")), path)
            if cadence and VARIABLE in dataset:
                cadences |= {path: cadence} if dataset.sizes.get("time", 1) == 1 else {}
                product = cadences.get(path)
                found[path] = {VARIABLE: partial(_rewritten, file, dataset, selection, product)}
            elif cadence_of("", path):
                emptied.append(path)
    if found and emptied:
        raise DataError(
            f"{emptied[0]} is named like a granule, but has no {VARIABLE}. Fetch it again."
        )
    _require_one_cadence(cadences)
    return found


def _plain(
    granule: Granule, first_of_kind: dict[object, tuple[Part, Any]], selection: Selection
) -> list[Part]:
    """A granule as NASA wrote it, of which only the date and the place of the values are new."""
    path = granule.path
    if granule.layout not in first_of_kind:
        dataset = netcdf.open_groups(path)[""]
        factor = _to_ppm(dataset, path)
        (part,) = parts_of(dataset, VARIABLE, selection, str(path), dataset.close, factor)
        first_of_kind[granule.layout] = part, dataset.variables[VARIABLE].encoding
    first, encoding = first_of_kind[granule.layout]
    stamps = np.array([round(granule.time.replace(tzinfo=UTC).timestamp())], float)
    part = replace(first, source=str(path), stamps=stamps, product=granule.cadence)
    layout = Layout(np.dtype(float), (1, *first.grid.shape), granule.offset)
    return [from_bytes(part, Fingerprint.of(path), layout, encoding)]


def _rewritten(
    file: Fingerprint, dataset: xr.Dataset, selection: Selection, product: str | None
) -> list[Part]:
    """A granule that a subsetter or the user has stored in another way."""
    parts = netcdf.parts_in(file, dataset, VARIABLE, selection, [], _to_ppm(dataset, file.path))
    return [replace(part, product=product) for part in parts]


def _to_ppm(dataset: xr.Dataset, path: Path) -> float:
    """The factor that brings the XCO2 of `dataset` to ppm, which its units then say."""
    xco2 = dataset.variables[VARIABLE]
    with reading(str(path)):
        values = xco2.isel(time=slice(1), missing_dims="ignore").values
    # The values tell, because users who convert them often leave the units as they were.
    known = values[(values > 0) & (values < 1e19)]
    size = np.median(known) if known.size else "ppm" in str(xco2.attrs.get("units")).lower()
    if size > 1e4:
        return 1.0
    xco2.attrs["units"] = "ppm"
    return 1.0 if size >= 1 else PPM_PER_MOLE_FRACTION


def _require_one_cadence(cadences: dict[Path, str]) -> None:
    for usual, _ in Counter(cadences.values()).most_common(1):
        for path, cadence in cadences.items():
            if cadence != usual:
                raise DataError(
                    f"{path} is a granule of one {cadence}, among granules of one {usual}. "
                    "Keep daily and monthly granules in separate folders."
                )
