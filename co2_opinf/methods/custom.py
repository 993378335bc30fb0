"""A user's own `opinf.ROM`, fitted and scored like a built-in method."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import cloudpickle
import numpy as np
import opinf
from scipy.interpolate import make_interp_spline

from co2_opinf.arrays import ALL, Floats, Index, Ints
from co2_opinf.errors import DivergenceError, Error, SettingError
from co2_opinf.field.frame import Frame
from co2_opinf.field.steps import stretches
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.catalogue import Method
from co2_opinf.methods.forecaster import Fit, Forecaster
from co2_opinf.methods.history import Drivers, History
from co2_opinf.methods.survey import Survey
from co2_opinf.passes import Plan

MAX_TRAINING_BYTES = 4 * 2**30

# Latent states this many times the largest in training have diverged.
_DIVERGED = 10.0
# Enough for a sixth-order difference.
_SHORTEST_STRETCH = 7


@dataclass(frozen=True)
class CustomROM(Forecaster):
    """A fitted ROM; `filler` stands in for missing values, and past `bound` it has diverged."""

    fitted: opinf.ROM
    reference: Floats
    filler: Baseline
    bound: float

    is_linear = False

    def __reduce__(self) -> tuple[Any, ...]:
        # opinf's solvers hold objects that only cloudpickle knows.
        return _unpickled, (cloudpickle.dumps(self.fitted), self.reference, self.filler, self.bound)

    @property
    def maps(self) -> Floats:
        return self.reference[None][:0]

    def encode(self, steps: Ints, snapshots: Floats) -> Floats:
        return self.fitted.encode((self.filler.filled(steps, snapshots) + self.reference).T).T

    def projection(self, steps: Ints, latent: Floats) -> Floats:
        return latent

    def coefficients(
        self, history: History, origins: Ints, leads: Ints, drivers: Drivers
    ) -> Floats:
        steps = np.arange(leads[-1] + 1)
        return np.stack(
            [
                self._path(start, drivers.forcing_at(origin + steps))[leads]
                for origin, start in zip(origins, history.at(origins), strict=True)
            ]
        )

    def decode(self, coefficients: Floats, start_maps: Floats, columns: Index = ALL) -> Floats:
        rom, latent = self.fitted, coefficients.reshape(-1, coefficients.shape[-1]).T
        is_joint = isinstance(rom.basis, opinf.basis.BasisMulti) or isinstance(
            rom.transformer, opinf.pre.TransformerMulti
        )
        if rom.lifter is None and rom.basis is not None and not is_joint:
            states = rom.decode(latent, locs=np.arange(len(self.reference))[columns])
        else:
            states = rom.decode(latent)[columns]
        return (states.T - self.reference[columns]).reshape(*coefficients.shape[:-1], -1)

    def rom(self, frame: Frame) -> opinf.ROM:
        return self.fitted

    def operators(self, frame: Frame) -> dict[str, Any]:
        return {"model": self.fitted.model}

    def _path(self, start: Floats, forcing: Floats) -> Floats:
        """(k, r) states under (k, m) `forcing`; NaN from where it ends, or they grow too large."""
        rom, bound = self.fitted, max(self.bound, 2 * np.abs(start).max())
        path = np.full((len(forcing), len(start)), np.nan)
        known = forcing[np.logical_and.accumulate(np.isfinite(forcing).all(axis=1))]
        if len(known) < 2:
            return path

        def escape(t: float, state: Floats, *args: Any) -> float:
            return bound - np.abs(state).max()

        escape.terminal = True  # type: ignore[attr-defined]
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            if rom.ddt_estimator is None:
                states = rom.model.predict(start, len(known), known.T if known.size else None)
            else:
                times = _times(rom.ddt_estimator, len(known))
                inputs = make_interp_spline(times, known, k=1) if known.size else None
                states = rom.model.predict(
                    start, times, inputs, rtol=1e-7, atol=1e-9 * bound, events=escape
                )
        inside = np.logical_and.accumulate((np.abs(states) <= bound).all(axis=0))
        path[: inside.sum()] = states.T[inside]
        return path


def custom_method(name: str, rom: object, in_place: bool) -> Method:
    """The user's `rom` as a method. One that cannot be fitted to snapshots alone is refused."""
    if not isinstance(rom, opinf.ROM):
        raise SettingError(f"roms[{name!r}] must be an opinf.ROM, not a {type(rom).__name__}.")
    if isinstance(rom.model, opinf.models.ContinuousModel) and rom.ddt_estimator is None:
        raise SettingError(
            f"roms[{name!r}] is continuous in time, so it needs a ddt_estimator, such as "
            "opinf.ddt.UniformFiniteDifferencer(numpy.arange(2) * dt)."
        )
    # One that is not fitted in place is kept as it was given, and copied for each fit.
    given = rom if in_place else cloudpickle.dumps(rom)
    return Method(partial(_fit, name, given), takes_forcing=_has_inputs(rom), is_bounded=False)


def _fit(name: str, given: opinf.ROM | bytes, survey: Survey) -> Plan[Fit]:
    """Fit to the training snapshots; each unbroken stretch of each run is a trajectory."""
    yield from ()
    rom = cloudpickle.loads(given) if isinstance(given, bytes) else given
    matrix, reference, filler = survey.matrix, survey.frame.reference, survey.trend
    if (size := len(matrix) * reference.nbytes) > MAX_TRAINING_BYTES:
        raise SettingError(
            f"opinf holds the training data of roms[{name!r}] in memory, and "
            f"{size / 2**30:.1f} GiB is past the limit of {MAX_TRAINING_BYTES // 2**30} GiB. "
            "Coarsen the field."
        )
    if _has_inputs(rom) and survey.forcing is None:
        raise SettingError(
            f"roms[{name!r}] could not be fitted: it has input operators. Give it forcing=."
        )
    states = (filler.filled(matrix.steps, matrix.read(np.arange(len(matrix)))) + reference).T
    spans = [slice(s[0], s[-1] + 1) for s in stretches(matrix.steps) if len(s) >= _SHORTEST_STRETCH]
    inputs = None
    if survey.forcing is not None and _has_inputs(rom):
        inputs = [survey.forcing.at(matrix.steps[span]).T for span in spans]
    with _blamed_on(name), _estimating_any_length(rom.ddt_estimator):
        rom.fit([states[:, span] for span in spans], inputs=inputs)
        latent = rom.encode(states).T
    # A copy, because the user may fit the same parts again.
    custom = _unpickled(cloudpickle.dumps(rom), reference, filler, _DIVERGED * np.abs(latent).max())
    return Fit(custom, {"modes": latent.shape[1]}, History(matrix.steps, latent))


def _unpickled(rom: bytes, reference: Floats, filler: Baseline, bound: float) -> CustomROM:
    return CustomROM(cloudpickle.loads(rom), reference, filler, bound)


def _has_inputs(rom: opinf.ROM) -> bool:
    return any(isinstance(operator, opinf.operators.InputMixin) for operator in rom.model.operators)


def _times(estimator: Any, count: int) -> Floats:
    return np.diff(estimator.time_domain[:2]) * np.arange(count)


@contextmanager
def _estimating_any_length(estimator: Any) -> Iterator[None]:
    """Some estimators take only trajectories as long as their time domain; ours differ."""
    if estimator is None:
        yield
        return
    domain, estimate = estimator.time_domain, estimator.estimate
    template = cloudpickle.dumps(estimator)

    def resized(states: Floats, inputs: Floats | None = None) -> Any:
        if states.shape[-1] == len(domain):
            return estimate(states, inputs)
        own = cloudpickle.loads(template)
        # Not every estimator has a setter for its time domain.
        opinf.ddt.DerivativeEstimatorTemplate.__init__(
            own, domain[0] + _times(own, states.shape[-1])
        )
        return own.estimate(states, inputs)

    estimator.estimate = resized
    try:
        yield
    finally:
        del estimator.estimate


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
