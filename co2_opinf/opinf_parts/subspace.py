"""The leading POD modes of snapshots that are only ever seen in passes.

A block Davidson iteration on the covariance of the cells: each pass multiplies it into a few
directions, and what the present modes still miss becomes the next directions. The cost is linear
in cells and in snapshots. Here a snapshot, like a mode, is a row.
"""

import numpy as np

from co2_opinf.arrays import Floats, tiles
from co2_opinf.errors import DivergenceError

_MOST_PASSES = 500
_RANDOM_DIRECTIONS = 2
_BEST_SHRINKING = 0.1


def search_width(count: int) -> int:
    """How many directions a pass carries to find `count` modes."""
    return count + 11


def accumulate(total: Floats, factors: Floats, snapshots: Floats) -> None:
    """Add ``factors.T @ snapshots`` to (p, n) `total`, without a temporary of that size."""
    left = np.ascontiguousarray(factors.T, snapshots.dtype)
    for tile in tiles(snapshots):
        total[:, tile] += left @ snapshots[:, tile]


def orthonormal_rows(rows: Floats) -> Floats:
    """An orthonormal basis of what (p, n) `rows` span above rounding, the strongest first."""
    for polishing in (False, True):
        strengths, mixes = np.linalg.eigh((rows @ rows.T).astype(float))
        kept = strengths > 10 * np.finfo(rows.dtype).eps * strengths.max(initial=0)
        whitening = (mixes[:, kept] / np.sqrt(strengths[kept])).T
        # The second round removes the rounding of the first, and must keep its order.
        whitening = mixes @ whitening if polishing and kept.all() else whitening[::-1]
        rows = whitening.astype(rows.dtype) @ rows
    return rows


class SubspaceIteration:
    """Ask for `directions`, make a pass, call `update`; repeat until `converged`.

    Parameters
    ----------
    start : (p, n) ndarray
        Combinations of snapshots that roughly span the modes. Its type sets the precision.
    count : int
        Modes wanted. Fewer come out if the snapshots span fewer.
    weights : (n,) ndarray or None
        The diagonal of the inner product.
    tolerance : float
        Relative error allowed in each mode's energy.
    """

    def __init__(
        self, start: Floats, count: int, weights: Floats | None, tolerance: float, seed: int = 0
    ) -> None:
        self._count, self._tolerance = count, tolerance
        self._width = search_width(count)
        self._root = np.sqrt(np.ones(1) if weights is None else weights).astype(start.dtype)
        self._rounding = 10 * float(np.finfo(start.dtype).eps)
        self._basis = self._images = start[:0]
        self._coordinates: Floats | None = None
        self._passes = 0
        strongest = orthonormal_rows(_unit_size(start) * self._root)
        strongest = strongest[: self._width - _RANDOM_DIRECTIONS]
        # Random directions find a mode that the start happens to miss.
        shape = (self._width - len(strongest), start.shape[1])
        extra = np.random.default_rng(seed).standard_normal(shape, np.float32).astype(start.dtype)
        self._pending = np.concatenate([strongest, _new_directions(extra, strongest)])

    @property
    def converged(self) -> bool:
        return len(self._pending) == 0

    @property
    def directions(self) -> Floats:
        """(p, n) rows D. A pass over snapshots X must give C = X Dᵀ and Cᵀ X."""
        return self._pending * self._root

    def update(self, coordinates: Floats, images: Floats) -> None:
        """Take in the (k, p) C and the (p, n) Cᵀ X of a pass."""
        earlier = [] if self._coordinates is None else [self._coordinates]
        basis = np.concatenate([self._basis, self._pending])
        images = np.concatenate([self._images, images * self._root])
        coordinates = np.hstack([*earlier, coordinates], dtype=float)
        energies, mixes = np.linalg.eigh(coordinates.T @ coordinates)
        # Keeping twice the width speeds up a flat spectrum, in bounded memory.
        energies, mixes = energies[::-1][: 2 * self._width], mixes[:, ::-1][:, : 2 * self._width]
        rotation = mixes.T.astype(basis.dtype)
        self._basis, self._images = rotation @ basis, rotation @ images
        self._coordinates, self._energies = coordinates @ mixes, np.maximum(energies, 0)

        size = self._energies[0] or 1.0
        shares = self._energies[: self._width] / size
        misfits = self._images[: self._width] / basis.dtype.type(size)
        misfits -= shares[:, None].astype(basis.dtype) * self._basis[: self._width]
        norms = np.sqrt(np.einsum("ij,ij->i", misfits, misfits)).astype(float)
        telling = norms > self._rounding
        # An energy is off by about misfit² / gap, where the gap is to the modes outside the search.
        # `result` shrinks that again by the ratio of their energy to the mode's own.
        outside = shares[
            max(len(shares) - 1 - _RANDOM_DIRECTIONS, min(self._count, len(shares) - 1))
        ]
        gaps = np.maximum(shares - outside, norms)
        shrunk = np.maximum(outside, _BEST_SHRINKING * shares)
        settled = ~telling | (norms**2 * shrunk <= self._tolerance * shares**2 * gaps)
        done = settled[: self._count].all()
        self._pending = misfits[:0] if done else _new_directions(misfits[telling], self._basis)
        misfits[norms < 10 * self._rounding] = 0
        self._misfits = misfits
        self._passes += 1
        if self._passes >= _MOST_PASSES and not self.converged:
            raise DivergenceError(
                f"The POD did not converge in {_MOST_PASSES} passes. Loosen its tolerance."
            )

    def result(self) -> tuple[Floats, Floats]:
        """The (r, n) modes, orthonormal under the weights, and the snapshots' (k, r) coordinates.

        Each mode's entry of largest size is positive. The modes are the SVD of the snapshots as
        seen through the last pass's coordinates, which is half a pass ahead for nothing.
        """
        assert self._coordinates is not None
        energies = self._energies[: self._width]
        rank = int(np.count_nonzero(energies > self._rounding * energies[0]))
        if rank == 0:
            return self._basis[:0], self._coordinates[:, :0]
        roots, misfits = np.sqrt(energies[:rank] / energies[0]), self._misfits[:rank]
        overlaps = np.diag(roots**2) + misfits @ misfits.T / np.outer(roots, roots)
        shares, mixes = np.linalg.eigh(overlaps)
        sizes, mixes = np.sqrt(shares[::-1][: self._count]), mixes[:, ::-1][:, : self._count]
        modes = (mixes.T * roots / sizes[:, None]).astype(misfits.dtype) @ self._basis[:rank]
        modes += (mixes.T / roots / sizes[:, None]).astype(misfits.dtype) @ misfits
        modes /= self._root
        signs = np.sign(modes[np.arange(len(modes)), np.abs(modes).argmax(axis=1)])
        return modes * signs[:, None], (self._coordinates[:, :rank] / roots) @ mixes * (
            sizes * signs
        )


def _unit_size(rows: Floats) -> Floats:
    # Squares of values in mol/mol would underflow in float32.
    return rows / (max(rows.max(initial=0), -rows.min(initial=0)) or 1)


def _new_directions(rows: Floats, basis: Floats) -> Floats:
    """Orthonormal rows for what `rows` add to the orthonormal `basis`."""
    if len(rows) == 0:
        return rows
    for least_share in (1e-3, 0.5):
        rows = rows / np.linalg.norm(rows, axis=1, keepdims=True)
        rows -= (rows @ basis.T) @ basis
        rows = orthonormal_rows(rows[np.linalg.norm(rows, axis=1) > least_share])
    return rows
