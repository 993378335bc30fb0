"""Whether a model beats the best reference, beyond the luck of one test interval."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri, stdtrit

from co2_opinf.arrays import Floats
from co2_opinf.methods.catalogue import REFERENCES
from co2_opinf.verification.sums import ErrorSums

CONFIDENCE = 0.95
# Each cell's training mean. On noise a model can beat every reference just by fitting less, so a
# claim of skill must also beat this.
PLAIN_MEAN = "the plain mean"

_RESAMPLES = 2000
_FEWEST_BLOCKS = 3
_FEWEST_STEPS = 6
_LEAST_GAIN = 0.005
_ROUNDING = 1e-7


@dataclass(frozen=True)
class Comparison:
    """A model's RMSE over that of the best `reference`, and its interval (NaN if too short)."""

    reference: str
    ratio: float
    low: float
    high: float
    beats_plain_mean: bool

    @property
    def beats_reference(self) -> bool:
        return self.high < 1 - _LEAST_GAIN

    @property
    def is_better(self) -> bool:
        return self.beats_reference and self.beats_plain_mean

    @property
    def is_worse(self) -> bool:
        return self.low > 1 + _LEAST_GAIN


def compare(
    name: str, errors: Mapping[str, ErrorSums], data_range: float, overlap: int = 1
) -> Comparison | None:
    """Compare method `name` with the references among `errors`; None if either is lacking.

    Parameters
    ----------
    data_range : float
        Errors that are mere rounding beside this count as equal.
    overlap : int
        How many consecutive forecasts share some of their time, and so their errors.
    """
    references = [other for other in REFERENCES if other in errors]
    if name not in errors or not references or not np.isfinite(errors[name].rmse):
        return None
    best = min(references, key=lambda other: errors[other].rmse)
    floor = (_ROUNDING * data_range) ** 2 + 1e-300
    ours, theirs, plain = (errors[each].square + floor for each in (name, best, PLAIN_MEAN))
    beats_mean = ratio_interval(ours, plain, overlap)[1] < 1 - _LEAST_GAIN
    ratio = float(np.sqrt(ours.sum() / theirs.sum()))
    return Comparison(best, ratio, *ratio_interval(ours, theirs, overlap), beats_mean)


def ratio_interval(ours: Floats, theirs: Floats, overlap: int = 1) -> tuple[float, float]:
    """Circular block-bootstrap interval of the RMSE ratio, from two series of squared errors."""
    count = len(ours)
    if count < max(_FEWEST_STEPS, _FEWEST_BLOCKS * overlap // 2):
        return np.nan, np.nan
    length = max(round(count ** (1 / 3)), overlap, 2 * _correlation_time(ours - theirs))
    length = min(length, count // _FEWEST_BLOCKS)
    starts = np.random.default_rng(0).integers(count, size=(_RESAMPLES, count // length))
    totals = []
    for series in (ours, theirs):
        running = np.cumsum(np.concatenate([[0], series, series[:length]]))
        totals.append(
            np.maximum(running[starts + length] - running[starts], series.min()).sum(axis=1)
        )
    ends = np.quantile(np.sqrt(totals[0] / totals[1]), [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    # Few blocks understate their own variance, and leave it in doubt: widen as Student's t does.
    blocks, ratio = count // length, np.sqrt(ours.sum() / theirs.sum())
    level = (1 + CONFIDENCE) / 2
    widening = np.sqrt(blocks / (blocks - 1)) * stdtrit(blocks - 1, level) / ndtri(level)
    low, high = ratio * (ends / ratio) ** widening
    return float(low), float(high)


def _correlation_time(series: Floats) -> int:
    """The first lag at which the autocorrelation is below 1/e."""
    spectrum = np.abs(np.fft.rfft(series - series.mean(), 2 * len(series))) ** 2
    covariance = np.fft.irfft(spectrum)[: len(series)]
    return int(np.argmax(covariance <= covariance[0] / np.e))
