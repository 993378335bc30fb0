"""The scan of a source's granules. It imports no library, so that it can run while those load."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from co2_opinf.errors import DataError
from co2_opinf.parallel import InHelpers
from co2_opinf.reading.finding import Files, find, is_in_memory

if TYPE_CHECKING:
    from co2_opinf.oco2.granules import Granule

# Starting a helper takes as long as scanning this many files.
FILES_PER_HELPER = 400

_PRODUCT = re.compile(r"oco2_GEOS_L3CO2_(day|month)", re.IGNORECASE)


@dataclass(frozen=True)
class Granules(Files):
    """Files among which there are granules. `headers` waits for the scan, if it is under way."""

    headers: "Callable[[], list[Granule]]" = list
    is_under_way: bool = False

    @classmethod
    def among(cls, files: Files) -> "Granules":
        scan = InHelpers(_scan, files.paths, FILES_PER_HELPER)
        return cls(**vars(files), headers=scan.result, is_under_way=scan.has_begun)


def located(source: Any) -> Any:
    """`Files` for a source that is paths, with any granules' scan begun; anything else as it is."""
    if source is None or is_in_memory(source) or isinstance(source, Files):
        return source
    files = find(source)
    return Granules.among(files) if any(cadence_of("", path) for path in files.paths) else files


def cadence_of(short_name: str, path: Path) -> str | None:
    """``"day"`` or ``"month"`` for a file of the OCO-2 GEOS product, else None."""
    match = _PRODUCT.search(short_name) or _PRODUCT.search(path.name)
    return match[1].lower() if match else None


def _scan(paths: list[Path]) -> list["Granule"]:
    from co2_opinf.oco2.granules import scan_granule

    found = []
    for path in paths:
        with suppress(DataError):
            found.append(scan_granule(path))
    return found
