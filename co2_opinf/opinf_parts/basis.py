"""A POD basis for opinf that never needs all the snapshots at once."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike, fspath
from typing import Any, Self

import numpy as np
import opinf

from co2_opinf.arrays import Floats
from co2_opinf.errors import DataError, SettingError
from co2_opinf.opinf_parts.snapshots import checked_snapshots
from co2_opinf.opinf_parts.subspace import SubspaceIteration, accumulate, search_width

_BLOCK_BYTES = 64 * 2**20


class StreamingPODBasis(opinf.basis.PODBasis):
    """Leading left singular vectors of the snapshots, found in a few passes over them.

    Unlike a truncated `opinf.basis.PODBasis`, it measures energy against the total of all modes:
    `svdvals` is padded with equal values that hold the energy beyond the stored vectors. Each
    vector's entry of largest size is positive.

    Parameters
    ----------
    num_vectors : int, optional
        Size of the basis.
    max_vectors : int, optional
        Vectors to compute and store; by default `num_vectors`.
    weights : (n,) ndarray, optional
        Positive weights of the inner product, such as cell areas.
    tolerance : float
        Relative error allowed in each vector's energy. A flat spectrum takes more passes.
    seed : int
        Seed of the starting directions.
    name : str, optional
        Label of the state variable.
    **criterion
        In place of `num_vectors`, another of `PODBasis`'s criteria, such as
        ``cumulative_energy=0.99``. It needs `max_vectors`.

    Examples
    --------
    >>> states = np.diag([4.0, 2.0, 2.0, 1.0])
    >>> basis = StreamingPODBasis(num_vectors=1).fit_blocks([states[:, :2], states[:, 2:]])
    >>> round(float(basis.cumulative_energy), 6)
    0.64
    """

    def __init__(
        self,
        num_vectors: int | None = None,
        *,
        max_vectors: int | None = None,
        weights: Floats | None = None,
        tolerance: float = 1e-14,
        seed: int = 0,
        name: str | None = None,
        **criterion: Any,
    ) -> None:
        count = max_vectors or num_vectors
        if count is None or count < 1:
            raise SettingError("Give a positive num_vectors, or max_vectors with a criterion.")
        if weights is not None:
            weights = np.asarray(weights, float)
            if weights.ndim != 1 or not (np.isfinite(weights) & (weights > 0)).all():
                raise SettingError("weights must be one finite, positive number for each row.")
        super().__init__(num_vectors, max_vectors=count, weights=weights, name=name, **criterion)
        self.tolerance, self.seed = tolerance, seed
        self._count, self._fewest, self._diagonal = int(count), num_vectors or 1, weights

    def fit(self, states: Floats) -> Self:
        """Compute the basis of (n, k) snapshots, or of a list of such trajectories."""
        trajectories = [states] if np.ndim(states[0]) < 2 else states
        blocks = []
        for trajectory in map(checked_snapshots, trajectories):
            count = min(trajectory.shape[1], 1 + trajectory.nbytes // _BLOCK_BYTES)
            blocks += np.array_split(trajectory, count, axis=1)
        return self.fit_blocks(blocks)

    def fit_blocks(self, blocks: Iterable[Floats] | Callable[[], Iterable[Floats]]) -> Self:
        """Compute the basis from (n, k_j) blocks of snapshots, holding one block at a time.

        Parameters
        ----------
        blocks : sequence, or function that returns an iterable
            Gone through several times, so a bare generator will not do.

        Raises
        ------
        co2_opinf.Error
            If the blocks hold NaN, or span fewer than `num_vectors` dimensions.
        """
        if isinstance(blocks, Iterator):
            raise SettingError(
                "The blocks are read several times: pass a function that yields them."
            )

        def snapshots() -> Iterator[Floats]:
            for block in blocks() if callable(blocks) else blocks:
                yield np.asarray(checked_snapshots(block), float).T

        start, total_energy = self._sketch(snapshots())
        iteration = SubspaceIteration(start, self._count, self._diagonal, self.tolerance, self.seed)
        while not iteration.converged:
            directions = iteration.directions
            images, coordinates = np.zeros_like(directions), []
            for rows in snapshots():
                coordinates.append(rows @ directions.T)
                accumulate(images, coordinates[-1], rows)
            if not coordinates:
                raise SettingError(
                    "The blocks ran out: the function must yield them anew each time."
                )
            iteration.update(np.concatenate(coordinates), images)
        modes, latent = iteration.result()
        if len(modes) < self._fewest:
            raise SettingError(
                f"The snapshots span only {len(modes)} dimensions, above about 1e-7 of the largest "
                f"singular value. Ask for fewer than {self._fewest} vectors, or use PODBasis."
            )
        norms = np.linalg.norm(latent, axis=0)
        return self.set_modes(modes.T, norms**2 / total_energy, latent / norms)

    def set_modes(self, modes: Floats, energy: Floats, rightvecs: Floats | None = None) -> Self:
        """Fit from (n, r) `modes` found elsewhere, and each one's share of the total `energy`."""
        weighted = modes if self._diagonal is None else modes * self._diagonal[:, None]
        # opinf expects orthogonality to float64 precision.
        overlap = np.linalg.cholesky(weighted.T.astype(float) @ modes)
        leftover = max(1 - float(energy.sum()), 0.0)
        pieces = int(np.ceil(leftover / energy[-1]))
        spectrum = np.concatenate([energy, np.full(pieces, leftover / max(pieces, 1))])
        right = np.empty((0, len(energy))) if rightvecs is None else rightvecs
        self._store_svd(modes @ np.linalg.inv(overlap).T, np.sqrt(spectrum), right)
        self._set_dimension_from_criterion()
        return self

    def save(self, savefile: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the basis to an HDF5 file, in the format of `opinf.basis.PODBasis`."""
        super().save(fspath(savefile) if isinstance(savefile, PathLike) else savefile, overwrite)

    def __str__(self) -> str:
        return super().__str__().replace("scipy.linalg.svd()", "streaming subspace iteration")

    def _sketch(self, snapshots: Iterable[Floats]) -> tuple[Floats, float]:
        """Random combinations of the snapshots, and their total energy."""
        rng, width = np.random.default_rng(self.seed), search_width(self._count)
        start, energy = None, 0.0
        size = None if self._diagonal is None else len(self._diagonal)
        for rows in snapshots:
            size = size or rows.shape[1]
            if rows.shape[1] != size:
                raise DataError(f"A block has {rows.shape[1]} rows where {size} are expected.")
            start = np.zeros((width, size)) if start is None else start
            accumulate(start, rng.standard_normal((len(rows), width)), rows)
            squares = np.einsum("ij,ij->j", rows, rows)
            energy += squares.sum() if self._diagonal is None else squares @ self._diagonal
        if start is None:
            raise DataError("There are no blocks of snapshots to fit.")
        return start, energy
