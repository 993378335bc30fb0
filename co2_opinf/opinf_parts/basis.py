"""A POD basis for opinf that never needs all the snapshots at once."""

from collections.abc import Callable, Iterable, Iterator
from os import PathLike, fspath
from typing import Any, Self

import numpy as np
import opinf
from scipy import sparse

from co2_opinf.arrays import Floats
from co2_opinf.errors import DataError, SettingError
from co2_opinf.opinf_parts.inner_product import checked_weights, factorised, weighted
from co2_opinf.opinf_parts.snapshots import checked_snapshots
from co2_opinf.opinf_parts.subspace import SubspaceIteration, accumulate, search_width

_BLOCK_BYTES = 64 * 2**20
_FIRST_COUNT = 8
# In the order in which opinf prefers them.
_CRITERIA = (
    "num_vectors",
    "svdval_threshold",
    "cumulative_energy",
    "residual_energy",
    "projection_error",
)
_CSR_PARTS = ("data", "indices", "indptr")


class StreamingPODBasis(opinf.basis.PODBasis):
    """Leading left singular vectors of the snapshots, found in a few passes over them.

    Unlike a truncated `opinf.basis.PODBasis`, it measures energy against the total of all modes,
    though `svdvals` holds only the values of the stored vectors. Each vector's entry of largest
    size is positive.

    Parameters
    ----------
    num_vectors : int, optional
        Size of the basis.
    max_vectors : int, optional
        Vectors to compute and store; by default, enough to meet the criterion.
    weights : (n,) ndarray, or (n, n) ndarray or sparse array, optional
        Of the inner product: positive weights such as cell areas, or a mass matrix.
    tolerance : float
        Relative error allowed in each vector's energy. A flat spectrum takes more passes.
    seed : int
        Seed of the starting directions.
    name : str, optional
        Label of the state variable.
    **criterion
        In place of `num_vectors`, another of `PODBasis`'s criteria, such as
        ``cumulative_energy=0.99``.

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
        weights: Any = None,
        tolerance: float = 1e-14,
        seed: int = 0,
        name: str | None = None,
        **criterion: Any,
    ) -> None:
        self._weights, self._most = checked_weights(weights), max_vectors
        # This solver's name only keeps opinf from taking the square root of a mass matrix.
        super().__init__(
            num_vectors,
            max_vectors=max_vectors,
            svdsolver="method-of-snapshots",
            weights=self._weights,
            name=name,
            **criterion,
        )
        self.tolerance, self.seed = tolerance, seed

    @property
    def cumulative_energy(self) -> float | None:
        """The share of the snapshots' total energy that the basis holds."""
        return None if self.svdvals is None else float(self._energies()[self.shape[1] - 1])

    @property
    def residual_energy(self) -> float | None:
        """The share that it leaves out."""
        return None if (held := self.cumulative_energy) is None else 1 - held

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

        criterion, value = self._criterion
        fewest = int(value) if criterion == "num_vectors" else 0
        count, factors = self._most or fewest or _FIRST_COUNT, None
        while True:
            start, total_energy = self._sketch(snapshots(), count)
            root, solve = factors = factors or factorised(self._weights, start.shape[1])
            modes, latent = self._iterate(snapshots, start, count, root)
            if len(modes) < max(fewest, 1) and len(modes) < count:
                raise SettingError(
                    f"The snapshots span only {len(modes)} dimensions, above about 1e-7 of the "
                    "largest singular value. Ask for fewer vectors, or use PODBasis."
                )
            modes, norms = solve(modes.T), np.linalg.norm(latent, axis=0)
            signs = np.sign(modes[np.abs(modes).argmax(axis=0), np.arange(len(norms))])
            self._store_modes(modes * signs, norms**2 / total_energy, latent * signs / norms)
            if self._most or len(norms) < count or not self._needs_more():
                self._set_dimension_from_criterion()
                return self
            count = min(max(2 * count, self._wanted()), 1 + min(len(modes), len(latent)))

    def set_modes(self, modes: Floats, energy: Floats, rightvecs: Floats | None = None) -> Self:
        """Fit from (n, r) `modes` found elsewhere, and each one's share of the total `energy`."""
        self._store_modes(modes, energy, rightvecs)
        self._set_dimension_from_criterion()
        return self

    def save(self, savefile: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the basis to an HDF5 file, in the format of `opinf.basis.PODBasis`."""
        target = fspath(savefile) if isinstance(savefile, PathLike) else savefile
        with opinf.utils.hdf5_savehandle(target, overwrite) as file:
            meta = file.create_dataset("meta", shape=(0,), dtype="f4")
            meta.attrs["criterion_type"] = self._criterion[0]
            file["criterion_value"] = [self._criterion[1]]
            if self.name:
                meta.attrs["name"] = self.name
            if self._most:
                file["max_vectors"] = [self._most]
            if sparse.issparse(self._weights):
                file.update({f"mass/{part}": getattr(self._weights, part) for part in _CSR_PARTS})
            elif self._weights is not None:
                file["weights"] = self._weights
            if self.svdvals is not None:
                file["leftvecs"], file["rightvecs"] = self.leftvecs, self.rightvecs
                # The format has no other place for the total energy.
                file["svdvals"] = self._padded_svdvals()

    @classmethod
    def load(cls, loadfile: str | PathLike[str], max_vectors: int | None = None) -> Self:
        """Read a basis that `save` wrote; with `max_vectors`, only its first vectors."""
        with opinf.utils.hdf5_loadhandle(loadfile) as file:
            weights = file["weights"][:] if "weights" in file else None
            if "mass" in file:
                weights = sparse.csr_array(tuple(file["mass"][part][:] for part in _CSR_PARTS))
            meta, value = file["meta"].attrs, file["criterion_value"][0]
            if meta["criterion_type"] == "num_vectors":
                value = min(value, max_vectors or value)
            basis = cls(
                max_vectors=int(file["max_vectors"][0]) if "max_vectors" in file else None,
                weights=weights,
                name=meta.get("name"),
                **{meta["criterion_type"]: value},
            )
            if "leftvecs" in file:
                left, right = (file[name][:, :max_vectors] for name in ("leftvecs", "rightvecs"))
                basis._store_svd(left, file["svdvals"][:], right)
                basis._set_dimension_from_criterion()
        return basis

    def __str__(self) -> str:
        return f"{super().__str__()}\n  SVD solver: streaming subspace iteration"

    def _sketch(self, snapshots: Iterable[Floats], count: int) -> tuple[Floats, float]:
        """Random combinations of the snapshots, to find `count` modes from; their total energy."""
        rng, width = np.random.default_rng(self.seed), search_width(count)
        start, energy = None, 0.0
        size = None if self._weights is None else self._weights.shape[0]
        for rows in snapshots:
            size = size or rows.shape[1]
            if rows.shape[1] != size:
                raise DataError(f"A block has {rows.shape[1]} rows where {size} are expected.")
            start = np.zeros((width, size)) if start is None else start
            accumulate(start, rng.standard_normal((len(rows), width)), rows)
            energy += np.einsum("ij,ji->", rows, weighted(self._weights, rows.T))
        if start is None:
            raise DataError("There are no blocks of snapshots to fit.")
        return start, energy

    def _iterate(
        self, snapshots: Callable[[], Iterable[Floats]], start: Floats, count: int, root: Any
    ) -> tuple[Floats, Floats]:
        """The (r, n) plain POD modes of ``snapshots @ root``, and their (k, r) coordinates."""
        iteration = SubspaceIteration(start @ root, count, None, self.tolerance, self.seed)
        while not iteration.converged:
            directions = root @ iteration.directions.T
            images, coordinates = np.zeros(directions.T.shape), []
            for rows in snapshots():
                coordinates.append(rows @ directions)
                accumulate(images, coordinates[-1], rows)
            if not coordinates:
                raise SettingError(
                    "The blocks ran out: the function must yield them anew each time."
                )
            iteration.update(np.concatenate(coordinates), images @ root)
        return iteration.result()

    def _store_modes(self, modes: Floats, energy: Floats, rightvecs: Floats | None) -> None:
        # opinf expects orthogonality to float64 precision.
        overlap = np.linalg.cholesky(weighted(self._weights, modes.astype(float)).T @ modes)
        right = np.empty((0, len(energy))) if rightvecs is None else rightvecs
        rest = max(1 - float(energy.sum()), 0.0)
        self._store_svd(modes @ np.linalg.inv(overlap).T, np.sqrt([*energy, rest]), right)

    def _store_svd(self, left: Floats, svdvals: Floats, right: Floats | None) -> None:
        """Of the values beyond the `left` vectors, only their energy is kept."""
        stored, rest = np.split(np.asarray(svdvals), [left.shape[1]])
        self._rest = float(np.sum((rest / stored.max()) ** 2))
        super()._store_svd(left, stored, right)

    def _padded_svdvals(self) -> Floats:
        """`svdvals`, then the fewest equal values that can follow them and hold the rest."""
        pieces = int(np.ceil(self._rest / self.svdvals[-1] ** 2)) if self.svdvals[-1] else 0
        return np.append(self.svdvals, np.full(pieces, np.sqrt(self._rest / max(pieces, 1))))

    def _energies(self) -> Floats:
        """The cumulative energy at each size; beyond the stored vectors, an upper bound."""
        sums = np.cumsum(self._padded_svdvals() ** 2)
        return sums / sums[-1]

    def _wanted(self) -> int:
        """The size that meets the criterion; beyond the stored vectors, a lower bound."""
        (criterion, value), energies = self._criterion, self._energies()
        if criterion == "num_vectors":
            return int(value)
        if criterion == "svdval_threshold":
            return int(np.count_nonzero(self.svdvals >= value))
        if criterion == "cumulative_energy":
            return int(np.searchsorted(energies, value)) + 1
        residual = value**2 if criterion == "projection_error" else value
        return int(np.count_nonzero(1 - energies >= residual)) + 1

    def _needs_more(self) -> bool:
        criterion, value = self._criterion
        if criterion == "svdval_threshold":
            return bool(min(self.svdvals[-1] ** 2, self._rest) >= value**2)
        return bool(self._wanted() > self.max_vectors)

    def _set_dimension_selection_criterion(self, **given: float | None) -> None:
        values = [(name, value) for name in _CRITERIA if (value := given.get(name)) is not None]
        if not values or values[0][1] <= 0:
            raise SettingError(f"Give a positive value for one of {', '.join(_CRITERIA)}.")
        super()._set_dimension_selection_criterion(**given)
        self._criterion = values[0]

    def _set_dimension_from_criterion(self) -> None:
        self.reduced_state_dimension = self._wanted()

    def _plot_single(self, plotter: Callable[..., Any], **options: Any) -> Any:
        if self.svdvals is None or plotter is opinf.basis.svdval_decay:
            return super()._plot_single(plotter, **options)

        def plot_stored(svdvals: Floats, **options: Any) -> None:
            right = min(options["right"] or len(svdvals), len(svdvals))
            plotter(self._padded_svdvals(), **options | {"right": right})

        return super()._plot_single(plot_stored, **options)
