"""opinf's continuous model, integrated accurately."""

import numpy as np
import opinf


class AccurateContinuousModel(opinf.models.ContinuousModel):
    """opinf's model, whose `predict` defaults to tolerances that do not cost a percent."""

    def predict(
        self, state0: np.ndarray, t: np.ndarray, input_func: None = None, **options: object
    ) -> np.ndarray:
        return super().predict(state0, t, input_func, **{"rtol": 1e-9, "atol": 1e-12, **options})
