"""Least squares for every cell at once, from sums that one pass collects."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from co2_opinf.arrays import Floats, Ints

# A cell with gaps is not fitted along a direction of which it saw less than this share.
_LEAST_SEEN = 0.01
_CELLS_AT_ONCE = 8192


def pair_products(columns: Floats) -> Floats:
    """(k, j (j + 1) / 2) products of the pairs of (k, j) design columns."""
    first, second = np.triu_indices(columns.shape[1])
    return columns[:, first] * columns[:, second]


@dataclass(frozen=True)
class Regression:
    """The normal equations of a (k, j) design Φ and (k, n) snapshots X.

    Attributes
    ----------
    gram : (j, j) ndarray
        ΦᵀΦ.
    moments : (j, n) ndarray
        ΦᵀX, skipping missing values.
    squares : (n,) ndarray
        Each cell's sum of squares.
    gappy, gappy_grams : (g,) and (j (j + 1) / 2, g) ndarrays
        The cells with gaps, and each one's sums of `pair_products` over the steps that it has.
    """

    gram: Floats
    moments: Floats
    squares: Floats
    gappy: Ints = field(default_factory=lambda: np.empty(0, int))
    gappy_grams: Floats = field(default_factory=lambda: np.empty((0, 0)))

    @cached_property
    def unexplained(self) -> Floats:
        """(n,) sums of squares that the whole design leaves."""
        fitted = self.solve(list(range(len(self.gram))))
        return np.maximum(self.squares - np.einsum("jn,jn->n", fitted, self.moments), 0)

    def solve(self, columns: list[int], known: Floats | None = None) -> Floats:
        """(j, n) coefficients: fitted for `columns`, and added to the (j, n) `known` ones."""
        known = np.zeros(self.moments.shape) if known is None else known
        strengths, mixes = np.linalg.eigh(self.gram[np.ix_(columns, columns)])
        determined = strengths > 1e-10 * strengths[-1]
        whitening = mixes[:, determined] / np.sqrt(strengths[determined])
        left = self.moments[columns] - self.gram[columns] @ known
        fitted = whitening @ whitening.T @ left

        pair_of = np.zeros(self.gram.shape, int)
        upper = np.triu_indices(len(self.gram))
        pair_of[upper] = np.arange(upper[0].size)
        pair_of = np.maximum(pair_of, pair_of.T)[columns]
        for start in range(0, self.gappy.size, _CELLS_AT_ONCE):
            cells = self.gappy[start : start + _CELLS_AT_ONCE]
            grams = self.gappy_grams[:, start : start + _CELLS_AT_ONCE].T[:, pair_of].astype(float)
            left = self.moments[:, cells][columns].T[..., None] - grams @ known.T[cells, :, None]
            seen = whitening.T @ grams[:, :, columns] @ whitening
            fitted[:, cells] = whitening @ _solve_where_seen(seen, whitening.T @ left)[..., 0].T
        coefficients = known.copy()
        coefficients[columns] += fitted
        return coefficients


def _solve_where_seen(seen: Floats, left: Floats) -> Floats:
    # Gershgorin's bound spares most cells the eigendecomposition.
    margins = 2 * np.einsum("cii->ci", seen) - np.abs(seen).sum(axis=2)
    safe = margins.min(axis=1) > _LEAST_SEEN
    solution = np.empty_like(left)
    solution[safe] = np.linalg.solve(seen[safe], left[safe])
    solution[~safe] = np.linalg.pinv(seen[~safe], _LEAST_SEEN, hermitian=True) @ left[~safe]
    return solution
