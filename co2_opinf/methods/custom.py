"""A user's own `opinf.ROM`, fitted and scored like a built-in method."""

import copy
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import opinf

from co2_opinf.arrays import Floats, Ints
from co2_opinf.errors import DivergenceError, Error, SettingError
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import rows_at, stretches
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.forecaster import ALL, Columns, Fit, Forecaster, History
from co2_opinf.methods.survey import Survey
from co2_opinf.passes import Plan

MAX_TRAINING_BYTES = 4 * 2**30

# Latent states this many times the largest in training have diverged.
_DIVERGED = 10.0
# Enough for a sixth-order difference.
_SHORTEST_RUN = 7


@dataclass(frozen=True)
class CustomROM(Forecaster):
    """A fitted ROM; `filler` stands in for missing values, and past `bound` it has diverged."""

    fitted: opinf.ROM
    reference: Floats
    filler: Baseline
    bound: float

    @property
    def maps(self) -> Floats:
        return self.reference[None][:0]

    def encode(self, steps: Ints, snapshots: Floats, weights: Floats) -> Floats:
        return self.fitted.encode((self.filler.filled(steps, snapshots) + self.reference).T).T

    def projection(self, steps: Ints, latent: Floats) -> Floats:
        return latent

    def coefficients(self, history: History, origins: Ints, leads: Ints) -> Floats:
        starts = history.latent[rows_at(history.steps, origins)]
        return np.stack([self._path(start, int(leads[-1]))[leads] for start in starts])

    def decode(self, coefficients: Floats, start_maps: Floats, columns: Columns = ALL) -> Floats:
        latent = coefficients.reshape(-1, coefficients.shape[-1]).T
        if self.fitted.lifter is None and self.fitted.basis is not None:
            states = self.fitted.decode(latent, locs=np.arange(len(self.reference))[columns])
        else:
            states = self.fitted.decode(latent)[columns]
        return (states.T - self.reference[columns]).reshape(*coefficients.shape[:-1], -1)

    def rom(self, frame: Frame) -> opinf.ROM:
        return self.fitted

    def _path(self, start: Floats, steps: int) -> Floats:
        """(1 + steps, r) states, NaN from where opinf gives up or they grow out of bounds."""
        rom, bound = self.fitted, max(self.bound, 2 * np.abs(start).max())

        def escape(t: float, state: Floats, *args: Any) -> float:
            return bound - np.abs(state).max()

        escape.terminal = True  # type: ignore[attr-defined]
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            if rom.ddt_estimator is None:
                states = rom.model.predict(start, steps + 1)
            else:
                times = np.diff(rom.ddt_estimator.time_domain[:2]) * np.arange(steps + 1)
                states = rom.model.predict(
                    start, times, rtol=1e-7, atol=1e-9 * bound, events=escape
                )
        path = np.full((steps + 1, len(start)), np.nan)
        inside = np.logical_and.accumulate((np.abs(states) <= bound).all(axis=0))
        path[: inside.sum()] = states.T[inside]
        return path


def check_rom(name: str, rom: object) -> None:
    """Refuse what cannot be fitted to snapshots alone."""
    if not isinstance(rom, opinf.ROM):
        raise SettingError(f"roms[{name!r}] must be an opinf.ROM, not a {type(rom).__name__}.")
    if isinstance(rom.model, opinf.models.ContinuousModel) and rom.ddt_estimator is None:
        raise SettingError(
            f"roms[{name!r}] is continuous in time, so it needs a ddt_estimator, such as "
            "opinf.ddt.UniformFiniteDifferencer(numpy.arange(2) * dt)."
        )


def fit_custom(name: str, rom: opinf.ROM, survey: Survey) -> Plan[Fit]:
    """Fit `rom`, in place, to the training snapshots; one trajectory per unbroken stretch."""
    yield from ()
    matrix, reference, filler = survey.matrix, survey.frame.reference, survey.trend
    if (size := len(matrix) * reference.nbytes) > MAX_TRAINING_BYTES:
        raise SettingError(
            f"opinf holds the training data of roms[{name!r}] in memory, and "
            f"{size / 2**30:.1f} GiB is past the limit of {MAX_TRAINING_BYTES // 2**30} GiB. "
            "Coarsen the field."
        )
    states = (filler.filled(matrix.steps, matrix.read(np.arange(len(matrix)))) + reference).T
    runs = stretches(matrix.steps)
    with _blamed_on(name):
        rom.fit([states[:, run[0] : run[-1] + 1] for run in runs if len(run) >= _SHORTEST_RUN])
        latent = rom.encode(states).T
    # A copy, because the user may fit the same parts again. opinf's solvers cannot be copied.
    names = ("lifter", "transformer", "basis", "ddt_estimator")
    parts = copy.deepcopy({part: getattr(rom, part) for part in names})
    fitted = opinf.ROM(type(rom.model)(copy.deepcopy(rom.model.operators)), **parts)
    custom = CustomROM(fitted, reference, filler, _DIVERGED * np.abs(latent).max())
    return Fit(custom, {"modes": latent.shape[1]}, History(matrix.steps, latent))


@contextmanager
def _blamed_on(name: str) -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError as error:
        raise DivergenceError(f"Fitting failed ({error}).") from error
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise SettingError(f"roms[{name!r}] could not be fitted to this field: {error}") from error
