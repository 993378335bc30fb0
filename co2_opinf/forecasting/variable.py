"""One variable of a fitted model."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from co2_opinf.field.frame import Frame
from co2_opinf.methods.baseline import Baseline
from co2_opinf.methods.bounds import Bounds
from co2_opinf.methods.forecaster import Forecaster, Start
from co2_opinf.methods.history import History
from co2_opinf.passes import Matrix
from co2_opinf.reading.verdict import Verdict


@dataclass(frozen=True, eq=False)
class Variable:
    """A method, fitted to one variable.

    Attributes
    ----------
    provenance : dict
        Where its data came from, the training period, and the libraries' versions.
    climatology : Baseline or None
        Each cell's mean and cycle in training.
    starts : dict of Start
        The end of training, by the label of each run; without runs, under None.
    verdict : Verdict or None
        On its flags. Without one, a newer record is judged by itself.
    kept : History, Matrix or None
        The training values, or the last of them, in the field's units. An experiment's refits
        leave them in the record.
    """

    frame: Frame
    forecaster: Forecaster
    settings: dict[str, Any]
    provenance: dict[str, Any]
    bounds: Bounds
    climatology: Baseline | None
    starts: Mapping[Any, Start]
    verdict: Verdict | None = None
    kept: History | Matrix | None = None

    @property
    def keeps_training(self) -> bool:
        return self.kept is not None and len(self.kept.steps) == self.provenance["steps"]
