"""The granules among the files of a source: all that the reading of sources knows of OCO-2.

This module imports no library, so that headers can be scanned while those load.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC
from pathlib import Path
from typing import TYPE_CHECKING

from co2_opinf.errors import DataError
from co2_opinf.parallel import InHelpers

if TYPE_CHECKING:
    import xarray as xr

    from co2_opinf.oco2.granules import Granule

# Starting a helper takes as long as scanning this many files.
_FILES_PER_HELPER = 400


@dataclass(frozen=True, slots=True)
class Opened:
    """A file as xarray shows it, and the `factor` that brings `variable` to its stated units.

    Attributes
    ----------
    offset, stamp : int or None
        For a granule that shares the `dataset` of another: where its one snapshot lies as plain
        float64, and its time in seconds since 1970.
    """

    dataset: "xr.Dataset"
    variable: str | None = None
    factor: float = 1.0
    offset: int | None = None
    stamp: int | None = None


class Scan:
    """The scan of `paths`, which begins at once if they are many."""

    def __init__(self, paths: list[Path]) -> None:
        self._paths = paths
        self._headers = InHelpers(_scan, paths, _FILES_PER_HELPER)

    @property
    def has_begun(self) -> bool:
        return self._headers.has_begun

    def open(
        self, variable: str | None, open_file: Callable[[Path], "xr.Dataset"]
    ) -> dict[Path, Opened]:
        """Every file. Granules are in ppm, and those that are laid out alike are opened once.

        Raises
        ------
        DataError
            If a granule has no XCO2, or daily and monthly granules are mixed.
        """
        from co2_opinf.oco2.granules import VARIABLE, cadence_of

        if variable not in (None, VARIABLE):
            return {path: Opened(open_file(path)) for path in self._paths}
        plain = {each.path: each for each in self._headers.result() if each.cadence and each.offset}
        opened, cadences = {}, {}
        first_of_kind: dict[object, Opened] = {}
        for path in self._paths:
            if granule := plain.get(path):
                if granule.layout not in first_of_kind:
                    first_of_kind[granule.layout] = _in_ppm(open_file(path))
                first = first_of_kind[granule.layout]
                stamp = round(granule.time.replace(tzinfo=UTC).timestamp())
                opened[path] = replace(first, offset=granule.offset, stamp=stamp)
                cadences[path] = granule.cadence
                continue
            dataset = open_file(path)
            cadence = cadence_of(str(dataset.attrs.get("ShortName")), path)
            opened[path] = Opened(dataset)
            if cadence and VARIABLE in dataset:
                opened[path] = _in_ppm(dataset)
                if dataset.sizes.get("time", 1) == 1:
                    cadences[path] = cadence
        if any(VARIABLE in each.dataset for each in opened.values()):
            for path, each in opened.items():
                if VARIABLE not in each.dataset and cadence_of("", path):
                    raise DataError(
                        f"{path} is named like a granule, but has no {VARIABLE}. Fetch it again."
                    )
        _require_one_cadence(cadences)
        return opened


def main_variable(names: list[str]) -> str | None:
    """XCO2, if `names` are it and its precision."""
    from co2_opinf.oco2.granules import PRECISION_VARIABLE, VARIABLE

    return VARIABLE if set(names) == {VARIABLE, PRECISION_VARIABLE} else None


def _scan(paths: list[Path]) -> list["Granule"]:
    from co2_opinf.oco2.granules import scan_granule

    found = []
    for path in paths:
        with suppress(DataError):
            found.append(scan_granule(path))
    return found


def _in_ppm(dataset: "xr.Dataset") -> Opened:
    import numpy as np

    from co2_opinf.oco2.granules import PPM_PER_MOLE_FRACTION, VARIABLE

    xco2 = dataset.variables[VARIABLE]
    # The values tell, because users who convert them often leave the units as they were.
    is_large = "ppm" in str(xco2.attrs.get("units")).lower()
    with suppress(OSError, RuntimeError):  # Damage is reported when the values are read.
        values = xco2.isel(time=slice(1), missing_dims="ignore").values
        known = values[(values > 0) & (values < 1e19)]
        size = np.median(known) if known.size else float(is_large)
        if size > 1e4:
            return Opened(dataset, VARIABLE)
        is_large = bool(size >= 1)
    dataset.close()
    xco2.attrs["units"] = "ppm"
    return Opened(dataset, VARIABLE, 1.0 if is_large else PPM_PER_MOLE_FRACTION)


def _require_one_cadence(cadences: dict[Path, str | None]) -> None:
    for usual, _ in Counter(cadences.values()).most_common(1):
        for path, cadence in cadences.items():
            if cadence != usual:
                raise DataError(
                    f"{path} is a granule of one {cadence}, among granules of one {usual}. "
                    "Keep daily and monthly granules in separate folders."
                )
