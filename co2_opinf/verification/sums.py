"""Sums of errors, from which every score is made."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields

import numpy as np

from co2_opinf.arrays import Floats, tiles
from co2_opinf.forecasting.climate import Thirds
from co2_opinf.methods.marginal import Ensemble, Marginal

# Gives the (k, cells) values at some of the frame's columns.
Tiled = Callable[[slice], Floats]


@dataclass(frozen=True)
class ErrorSums:
    """Sums over the values that were observed, of an error e and an observed anomaly o.

    All are arrays of one shape. Scores are of the total along the first axis.

    Attributes
    ----------
    area, error, square, product, observed, observed_square
        Of the area weight, and of it times e, e², e o, o and o².
    cells, plain_square
        Of 1 and e², without weights.
    band_area, band_crps, band_covered
        Of the weight where there is a distribution, and of it times the CRPS and being in the band.
    ranked, plain_ranked
        Of it times the ranked probability score of the odds of each third, and of the climate's.
    """

    area: Floats
    error: Floats
    square: Floats
    product: Floats
    observed: Floats
    observed_square: Floats
    cells: Floats
    plain_square: Floats
    band_area: Floats
    band_crps: Floats
    band_covered: Floats
    ranked: Floats
    plain_ranked: Floats

    @classmethod
    def of(cls, table: Floats) -> "ErrorSums":
        """From a table whose last axis has the `COLUMNS`."""
        return cls(*np.moveaxis(table, -1, 0))

    @property
    def rmse(self) -> Floats:
        return np.sqrt(_share(self.square, self.area))

    @property
    def bias(self) -> Floats:
        return _share(self.error, self.area)

    @property
    def plain_rmse(self) -> Floats:
        return np.sqrt(_share(self.plain_square, self.cells))

    @property
    def crps(self) -> Floats:
        return _share(self.band_crps, self.band_area)

    @property
    def coverage(self) -> Floats:
        return _share(self.band_covered, self.band_area)

    @property
    def rpss(self) -> Floats:
        return 1 - _share(self.ranked, self.plain_ranked)

    @property
    def acc(self) -> Floats:
        """Pearson's correlation of the forecast's anomaly o + e with o; NaN if one is constant."""
        mean = _share(self.observed, self.area)
        truth = _share(self.observed_square, self.area) - mean**2
        shared = _share(self.product, self.area) - mean * self.bias
        own = truth + 2 * shared + self.rmse**2 - self.bias**2
        varies = (own > 1e-9 * truth) & (truth > 1e-12 * mean**2)
        return (truth + shared) / np.sqrt(np.where(varies, own * truth, np.nan))


COLUMNS = len(fields(ErrorSums))
# The last columns are those of a distribution.
OF_THE_BAND = slice(8, None)


def point_sums(errors: Floats, anomalies: Floats) -> Floats:
    """(..., COLUMNS) of the mean, for single values of weight 1; NaN `anomalies` were not seen."""
    seen = ~np.isnan(anomalies)
    errors, anomalies = (np.where(seen, each, 0) for each in (errors, anomalies))
    sums, squares = np.zeros((COLUMNS, *errors.shape)), errors**2
    columns = [seen, errors, squares, errors * anomalies, anomalies, anomalies**2, seen, squares]
    np.stack(columns, out=sums[: len(columns)])
    return np.moveaxis(sums, 0, -1)


def band_sums(marginal: Marginal | Ensemble, truth: Floats, thirds: Thirds) -> Floats:
    """The same for the columns `OF_THE_BAND`."""
    crps, (low, high), happened = marginal.crps(truth), marginal.band(), truth < thirds.edges
    ranked, plain = (
        ((odds - happened) ** 2).sum(0) for odds in (thirds.odds(marginal), thirds.shares)
    )
    # A value on a bound must not fall outside the band by rounding.
    covered = (low - thirds.slack <= truth) & (truth <= high + thirds.slack)
    is_banded = ~np.isnan(crps)
    is_ranked = is_banded & ~np.isnan(ranked)
    columns = [is_banded, np.where(is_banded, crps, 0), covered & is_banded]
    columns += [np.where(is_ranked, each, 0) for each in (ranked, plain)]
    return np.moveaxis(np.stack(columns, dtype=float), 0, -1)


def area_sums(
    forecasts: Sequence[Tiled],
    truth: Floats,
    areas: Floats,
    has_gaps: bool,
    normal: Tiled | None = None,
) -> Floats:
    """(forecasts, k, COLUMNS) of the mean, against the (k, n) `truth` of cells with these `areas`.

    Without the `normal` values, the sums of anomalies are left out.
    """
    sums = np.zeros((len(forecasts), len(truth), COLUMNS))
    for tile in tiles(truth) if forecasts else ():
        values, weights = truth[:, tile], areas[tile].astype(truth.dtype)
        both = np.stack([weights, np.ones_like(weights)], axis=1)
        missing = np.isnan(values) if has_gaps else None
        sums[..., [0, 6]] += (
            both.sum(0, float) if missing is None else (~missing).astype(both.dtype) @ both
        )
        if normal is not None:
            anomalies = values - normal(tile)
            if missing is not None:
                np.copyto(anomalies, 0, where=missing)
            weighted = anomalies * weights
            sums[..., 4] += anomalies @ weights
            sums[..., 5] += np.vecdot(weighted, anomalies)
        for own, forecast in zip(sums, forecasts, strict=True):
            errors = forecast(tile).astype(values.dtype, copy=False)
            errors -= values
            if missing is not None:
                np.copyto(errors, 0, where=missing)
            own[:, 1] += errors @ weights
            if normal is not None:
                own[:, 3] += np.vecdot(errors, weighted)
            errors *= errors
            own[:, 2] += errors @ weights
            own[:, 7] += errors @ both[:, 1]
    return sums


def _share(sums: Floats, totals: Floats) -> Floats:
    total = totals.sum(axis=0)
    return sums.sum(axis=0) / np.where(total > 0, total, np.nan)
