"""opinf's ridge solver, for latent variables that are rescaled while it solves."""

from typing import Self

import numpy as np
import opinf

from co2_opinf.arrays import Floats


class RescalingL2Solver(opinf.lstsq.L2Solver):
    """Infer ``"cAH"`` operators as if the states were multiplied by `factor`.

    The operators come out for the states as they are, so the basis can stay orthonormal. In effect
    c, A and H have the penalties λ, λ / factor and λ / factor².
    """

    def __init__(self, regularizer: float | None = None, factor: float = 1.0) -> None:
        super().__init__(regularizer)
        self.factor = factor

    def fit(self, data_matrix: Floats, lhs_matrix: Floats) -> Self:
        opinf.lstsq.SolverTemplate.fit(self, data_matrix, lhs_matrix)
        degrees = np.repeat([0, 1, 2], [1, self.r, self.d - 1 - self.r])
        self._column_factors = self.factor ** degrees.astype(float)
        self._rescaled = opinf.lstsq.L2Solver().fit(data_matrix * self._column_factors, lhs_matrix)
        self._svals = self._rescaled._svals
        return self

    def solve(self) -> Floats:
        self._rescaled.regularizer = self.regularizer
        return self._rescaled.solve() * self._column_factors
