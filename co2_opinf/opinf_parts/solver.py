"""opinf's ridge solver, for latent variables that are rescaled while it solves."""

from os import PathLike, fspath
from typing import Any, Self

import numpy as np
import opinf

from co2_opinf.arrays import Floats


class RescalingL2Solver(opinf.lstsq.L2Solver):
    """Infer ``"cAH"`` operators as if the states were multiplied by `factor`.

    The operators come out for the states as they are, so the basis can stay orthonormal. In effect
    c, A and H have the penalties λ, λ / factor and λ / factor².
    """

    def __init__(
        self, regularizer: float | None = None, factor: float = 1.0, lapack_driver: str = "gesdd"
    ) -> None:
        super().__init__(regularizer, lapack_driver)
        self.factor = factor

    def fit(self, data_matrix: Floats, lhs_matrix: Floats) -> Self:
        """Set up the regression of the (r, k) `lhs_matrix` on the (k, d) `data_matrix`."""
        opinf.lstsq.SolverTemplate.fit(self, data_matrix, lhs_matrix)
        degrees = np.repeat([0, 1, 2], [1, self.r, self.d - 1 - self.r])
        self._column_factors = self.factor ** degrees.astype(float)
        self._stock = opinf.lstsq.L2Solver(lapack_driver=self.options["lapack_driver"])
        self._svals = self._stock.fit(data_matrix * self._column_factors, lhs_matrix)._svals
        return self

    def solve(self) -> Floats:
        """The (r, d) operator matrix."""
        return self._rescaled().solve() * self._column_factors

    def regresidual(self, Ohat: Floats) -> Floats:
        """(r,) what `solve` minimises, for each row of the (r, d) operator matrix."""
        return self._rescaled().regresidual(Ohat / self._column_factors)

    def posterior(self) -> tuple[Floats, list[Floats]]:
        """The (r, d) operator matrix, and each row's (d, d) inverse covariance."""
        means, precisions = self._rescaled().posterior()
        factors = self._column_factors
        return means * factors, [each / np.outer(factors, factors) for each in precisions]

    def copy(self) -> Self:
        """An equal solver, whose regularizer can be changed by itself."""
        return self._restored(*self._state())

    def __reduce__(self) -> tuple[Any, ...]:
        # The options of an L2Solver are a read-only mapping, which cannot be pickled.
        return self._restored, self._state()

    def save(self, savefile: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the solver to an HDF5 file, as opinf's own solvers do."""
        settings, matrices = self._state()
        target = fspath(savefile) if isinstance(savefile, PathLike) else savefile
        with opinf.utils.hdf5_savehandle(target, overwrite) as file:
            file.attrs.update({name: v for name, v in settings.items() if v is not None})
            file.update(matrices)

    @classmethod
    def load(cls, loadfile: str | PathLike[str]) -> Self:
        """Read a solver that `save` wrote."""
        with opinf.utils.hdf5_loadhandle(loadfile) as file:
            return cls._restored(dict(file.attrs), {name: file[name][:] for name in file})

    def _rescaled(self) -> opinf.lstsq.L2Solver:
        if self.data_matrix is None:
            raise AttributeError("solver not trained, call fit()")
        self._stock.regularizer = self.regularizer
        return self._stock

    def _state(self) -> tuple[dict[str, Any], dict[str, Floats]]:
        """The arguments of the constructor, and those of `fit` if that was called."""
        driver = self.options["lapack_driver"]
        settings = {"regularizer": self.regularizer, "factor": self.factor, "lapack_driver": driver}
        matrices = {"data_matrix": self.data_matrix, "lhs_matrix": self.lhs_matrix}
        return settings, {} if self.data_matrix is None else matrices

    @classmethod
    def _restored(cls, settings: dict[str, Any], matrices: dict[str, Floats]) -> Self:
        solver = cls(**settings)
        return solver.fit(**matrices) if matrices else solver
