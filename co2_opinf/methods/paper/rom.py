"""The fitted `paper` method as an `opinf.ROM`."""

import numpy as np
import opinf

from co2_opinf.field.frame import Frame
from co2_opinf.methods.paper.forecaster import Paper
from co2_opinf.opinf_parts.basis import StreamingPODBasis
from co2_opinf.opinf_parts.scaler import MinMaxCenterScaler
from co2_opinf.opinf_parts.solver import RescalingL2Solver


class AccurateContinuousModel(opinf.models.ContinuousModel):
    """opinf's model, whose `predict` defaults to tolerances that do not cost a percent."""

    def predict(
        self, state0: np.ndarray, t: np.ndarray, input_func: None = None, **options: object
    ) -> np.ndarray:
        return super().predict(state0, t, input_func, **{"rtol": 1e-9, "atol": 1e-12, **options})


def assemble_rom(paper: Paper, frame: Frame) -> opinf.ROM:
    """A ROM whose states are the modelled cells, in the field's units."""
    modes, design = len(paper.modes), paper.filler.design
    model = AccurateContinuousModel("cAH", solver=RescalingL2Solver(paper.penalty, paper.factor))
    model.state_dimension = modes
    constant, linear, quadratic = np.split(paper.operators, [1, 1 + modes], axis=1)
    for operator, entries in zip(model.operators, (constant[:, 0], linear, quadratic), strict=True):
        operator.set_entries(entries.copy())
    training_times = paper.dt * np.arange(design.last - design.first + 1)
    return opinf.ROM(
        model,
        transformer=MinMaxCenterScaler().set_statistics(
            paper.lowest, paper.highest, frame.reference + paper.mean
        ),
        basis=StreamingPODBasis(modes).set_modes(paper.modes.T, paper.energy),
        ddt_estimator=opinf.ddt.UniformFiniteDifferencer(training_times, paper.scheme),
    )
