"""Each model's one forecast over the whole test interval, judged in one pass."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DataError
from co2_opinf.field.steps import on_clock, one_from_each_stretch, rows_by_run
from co2_opinf.field.weighting import Weighting
from co2_opinf.forecasting.forecast import Forecast
from co2_opinf.methods.distribution import Distribution
from co2_opinf.methods.forecaster import Forecaster
from co2_opinf.methods.history import History
from co2_opinf.methods.survey import Survey
from co2_opinf.passes import Block, Matrix, Tally, run_pass
from co2_opinf.verification.sums import ErrorSums, area_sums

_CORRELATED_STEPS = 200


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
    trend_correlation : float
        The anomaly correlation that the training trend alone has.
    has_gaps : bool
        Whether some cell lacks some step, there or in training.
    """

    steps: Ints
    data_range: float
    area_mean: Floats
    forecasts: dict[str, ErrorSums]
    projections: dict[str, ErrorSums]
    observed: dict[str, History]
    trend_correlation: float
    has_gaps: bool

    def forecast_area_mean(self, name: str) -> Floats:
        """(k,) of a forecast, over the same cells as the data's."""
        sums = self.forecasts[name]
        return self.area_mean + sums.error / sums.area


def verify(
    test: Matrix,
    survey: Survey,
    forecasters: Mapping[str, Forecaster],
    forecasts: Mapping[str, Mapping[int, Forecast]],
    progress: bool | None,
) -> Verification:
    """Compare each method's `forecasts`, by run, with `test`; and encode it for `forecasters`."""
    tallies = []
    for run, rows in rows_by_run(test.steps).items():
        own = {name: each[run].distribution for name, each in forecasts.items()}
        job = partial(_collect, survey.sample_columns, forecasters, own)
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
        has_gaps=survey.has_gaps or bool(sums["gaps"]),
        trend_correlation=_trend_correlation(survey, steps, sums["sample"][filled]),
    )


def _trend_correlation(survey: Survey, steps: Ints, sample: Floats) -> float:
    """From the (k, m) test values at the cells of the survey's sample."""
    rows = one_from_each_stretch(len(steps), _CORRELATED_STEPS)
    steps, sample = steps[rows], sample[rows]
    normal, trend = (
        own.terms(steps) @ own.maps[:, survey.sample_columns]
        for own in (survey.climatology, survey.trend)
    )
    seen = ~np.isnan(sample)
    weights = (seen * survey.sample_weights).ravel()
    pairs = np.where(seen, np.stack([trend, sample]) - normal, 0).reshape(2, -1)
    pairs -= pairs @ weights[:, None] / (weights.sum() + 1e-300)
    products = pairs * weights @ pairs.T
    return float(products[0, 1] / np.sqrt(products[0, 0] * products[1, 1] + 1e-300))


def _collect(
    sample: Ints,
    forecasters: Mapping[str, Forecaster],
    forecasts: Mapping[str, Distribution],
    block: Block,
    tally: Tally,
) -> None:
    values = block.values
    block.describe(tally)
    tally.add("gaps", block.has_gaps, np.logical_or)
    tally.collect("sample", values[:, sample])
    frame, times = block.matrix.frame, Weighting.each(on_clock(block.steps))
    tables = area_sums(
        [partial(own.mean_at, times) for own in forecasts.values()],
        values,
        frame.weights,
        block.has_gaps,
    )
    for name, table in zip(forecasts, tables, strict=True):
        tally.collect(f"forecast {name}", table)
    for name, forecaster in forecasters.items():
        latent = forecaster.encode(block.steps, values)
        tally.collect(f"latent {name}", latent)
        factors = forecaster.projection(block.steps, latent)
        if factors is not None:
            projected = Distribution(frame, forecaster, times.items, factors, values[:0])
            (table,) = area_sums(
                [partial(projected.mean_at, times)], values, frame.weights, block.has_gaps
            )
            tally.collect(f"projection {name}", table)
