"""Each model's one forecast over the whole test interval, judged in one pass."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from co2_opinf.arrays import ALL, Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.steps import rows_by_run
from co2_opinf.methods.distribution import Distribution
from co2_opinf.methods.forecaster import Forecaster
from co2_opinf.methods.history import History
from co2_opinf.passes import Block, Matrix, Tally, run_pass
from co2_opinf.verification.sums import ErrorSums, area_sums


@dataclass(frozen=True)
class Verification:
    """What one variable's test data showed, at its `steps` that have any value.

    Attributes
    ----------
    data_range : float
        Highest minus lowest test value.
    area_mean : (k,) ndarray
        Of the data, in the field's units.
    forecasts, projections : dict of ErrorSums
        Of each forecast, and of the data itself seen through each method's modes.
    observed : dict of History
        The test data's latent states.
    """

    steps: Ints
    data_range: float
    area_mean: Floats
    forecasts: dict[str, ErrorSums]
    projections: dict[str, ErrorSums]
    observed: dict[str, History]

    def forecast_area_mean(self, name: str) -> Floats:
        """(k,) of a forecast, over the same cells as the data's."""
        sums = self.forecasts[name]
        return self.area_mean + sums.error / sums.area


def verify(
    test: Matrix,
    forecasters: Mapping[str, Forecaster],
    forecasts: Mapping[str, Mapping[int, Distribution]],
    progress: bool | None,
) -> Verification:
    """Compare each method's `forecasts`, by run, with `test`; and encode it for `forecasters`."""
    tallies = []
    for run, rows in rows_by_run(test.steps).items():
        job = partial(_collect, forecasters, {name: own[run] for name, own in forecasts.items()})
        tallies += run_pass(test.select(rows), [job], "Scoring", progress)
    sums = reduce(Tally.followed_by, tallies)
    filled = sums["filled"]
    if not filled.any():
        raise DataError(
            "The test interval holds nothing but missing values. Choose another with train."
        )

    def errors(kind: str, names: Mapping[str, object]) -> dict[str, ErrorSums]:
        found = [name for name in names if f"{kind} {name}" in sums]
        return {name: ErrorSums.of(sums[f"{kind} {name}"][filled]) for name in found}

    reference, steps = test.frame.reference, test.steps[filled]
    extent = np.nanmax(sums["highest"] + reference) - np.nanmin(sums["lowest"] + reference)
    return Verification(
        steps=steps,
        data_range=float(extent),
        area_mean=sums["area_mean"][filled],
        forecasts=errors("forecast", forecasts),
        projections=errors("projection", forecasters),
        observed={name: History(steps, sums[f"latent {name}"][filled]) for name in forecasters},
    )


def _collect(
    forecasters: Mapping[str, Forecaster],
    forecasts: Mapping[str, Distribution],
    block: Block,
    tally: Tally,
) -> None:
    values = block.values
    block.describe(tally)
    tables = area_sums([*forecasts.values()], block.rows, values, block.has_gaps)
    for name, table in zip(forecasts, tables, strict=True):
        tally.collect(f"forecast {name}", table)
    for name, forecaster in forecasters.items():
        latent = forecaster.encode(block.steps, values)
        tally.collect(f"latent {name}", latent)
        factors = forecaster.projection(block.steps, latent)
        if factors is not None:
            projected = Distribution(block.matrix.frame, forecaster, factors, values[:0])
            tally.collect(
                f"projection {name}", area_sums([projected], ALL, values, block.has_gaps)[0]
            )
