"""Least squares for every cell at once, from sums that one pass collects."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from co2_opinf.arrays import Floats, Ints, slices
from co2_opinf.opinf_parts.subspace import accumulate
from co2_opinf.passes import Block, Tally

# A cell with gaps is not fitted along a direction of which it saw less than this share.
_LEAST_SEEN = 0.01
_CELLS_AT_ONCE = 8192


def tally_gappy_grams(columns: Floats, gappy: Ints, block: Block, tally: Tally) -> None:
    """Add to ``"grams"`` the products of a block's (k, j) `columns` where each cell has a value."""
    first, second = np.triu_indices(columns.shape[1])
    dtype = block.values.dtype
    grams = tally.total("grams", (first.size, gappy.size), dtype)
    present = (~block.missing.take(gappy, axis=1)).astype(dtype)
    accumulate(grams, columns[:, first] * columns[:, second], present)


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
        The cells with gaps, and each one's upper triangle of ΦᵀΦ over the steps that it has.
    """

    gram: Floats
    moments: Floats
    squares: Floats
    gappy: Ints = field(default_factory=lambda: np.empty(0, int))
    gappy_grams: Floats = field(default_factory=lambda: np.empty((0, 0)))

    @classmethod
    def of(cls, columns: Floats, series: Floats) -> "Regression":
        """Of (k, n) series without gaps."""
        return cls(columns.T @ columns, columns.T @ series, np.einsum("kn,kn->n", series, series))

    def unexplained(self, coefficients: Floats) -> Floats:
        """(n,) sums of squares that the (j, n) least-squares `coefficients` leave."""
        return np.maximum(self.squares - np.einsum("jn,jn->n", coefficients, self.moments), 0)

    def solve(self, columns: list[int]) -> Floats:
        """(j, n) least-squares coefficients of `columns`; the others are zero."""
        strengths, mixes = np.linalg.eigh(self.gram[np.ix_(columns, columns)])
        determined = strengths > 1e-10 * strengths[-1]
        whitening = mixes[:, determined] / np.sqrt(strengths[determined])
        amplitudes = whitening.T @ self.moments[columns]
        for cells, seen in self._seen(columns, whitening):
            amplitudes[:, cells] = _solve_where_seen(seen, amplitudes.T[cells, :, None])[..., 0].T
        return self._spread(columns, whitening @ amplitudes)

    def solve_near(
        self, columns: list[int], root: Floats, prior: Floats, penalties: Floats
    ) -> Floats:
        """(j, n) coefficients β of `columns`, whose amplitudes ``root @ β`` are pulled to a prior.

        The (c, c) `root` makes the columns nearly orthonormal, so with (c, n) penalties λ::

            amplitude = (least-squares amplitude + λ prior) / (1 + λ)

        A cell with gaps has less evidence against the prior, and takes from it what it never saw.
        The first column is the constant, and is free.
        """
        whitening, gram = np.linalg.inv(root), self.gram[np.ix_(columns, columns)]
        moments, pull = self.moments[columns], penalties * prior[:, None]
        fitted = whitening @ ((root @ np.linalg.pinv(gram) @ moments + pull) / (1 + penalties))
        fitted[0] += (moments[0] - gram[0] @ fitted) / gram[0, 0]
        diagonal = np.arange(len(columns))
        for cells, seen in self._seen(columns, whitening):
            trace = 1e-4 * (diagonal > 0) * (1 - seen[:, diagonal, diagonal]).clip(1e-3)
            seen[:, diagonal, diagonal] += penalties.T[cells] + trace
            known = moments.T[cells] @ whitening + pull.T[cells] + trace * prior
            fitted[:, cells] = whitening @ np.linalg.solve(seen, known[..., None])[..., 0].T
        return self._spread(columns, fitted)

    def _seen(self, columns: list[int], whitening: Floats) -> Iterator[tuple[Ints, Floats]]:
        """Some cells with gaps, and their (cells, c, c) Gram matrices; a whole cell's is I."""
        pair_of = np.zeros(self.gram.shape, int)
        upper = np.triu_indices(len(self.gram))
        pair_of[upper] = np.arange(upper[0].size)
        pair_of = np.maximum(pair_of, pair_of.T)[np.ix_(columns, columns)]
        for some in slices(self.gappy.size, _CELLS_AT_ONCE):
            grams = self.gappy_grams[:, some].T[:, pair_of].astype(float)
            yield self.gappy[some], whitening.T @ grams @ whitening

    def _spread(self, columns: list[int], fitted: Floats) -> Floats:
        coefficients = np.zeros(self.moments.shape)
        coefficients[columns] = fitted
        return coefficients


def _solve_where_seen(seen: Floats, left: Floats) -> Floats:
    # Gershgorin's bound spares most cells the eigendecomposition.
    margins = 2 * np.einsum("cii->ci", seen) - np.abs(seen).sum(axis=2)
    safe = margins.min(axis=1) > _LEAST_SEEN
    solution = np.empty_like(left)
    solution[safe] = np.linalg.solve(seen[safe], left[safe])
    solution[~safe] = np.linalg.pinv(seen[~safe], _LEAST_SEEN, hermitian=True) @ left[~safe]
    return solution
