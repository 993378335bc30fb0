"""The paper's preprocessing as an opinf transformer."""

from collections.abc import Iterable
from os import PathLike, fspath
from typing import Any, Self

import numpy as np
import opinf

from co2_opinf.arrays import Floats
from co2_opinf.errors import DataError
from co2_opinf.opinf_parts.snapshots import checked_snapshots, range_scale


class MinMaxCenterScaler(opinf.pre.TransformerTemplate):
    """Scale all entries to [-1, 1], then centre each row on its mean over the snapshots.

    The shift of the first step cancels in the second, which leaves::

        q  ->  2 (q - mean) / (max - min)

    Constant data is only centred.

    Parameters
    ----------
    name : str, optional
        Label of the state variable.

    Attributes
    ----------
    min_, max_ : float
        Extremes of the training snapshots.
    mean_ : (n,) ndarray
        Their mean, in their own units.

    Examples
    --------
    >>> MinMaxCenterScaler().fit_transform(np.array([[0.0, 2.0], [3.0, 4.0]]))
    array([[-0.5 ,  0.5 ],
           [-0.25,  0.25]])
    """

    min_: float
    max_: float
    mean_: Floats

    @property
    def scale_(self) -> float:
        """The factor that takes the data's range to 2."""
        if self.state_dimension is None:
            raise AttributeError("transformer not trained, call fit() or fit_transform()")
        return range_scale(self.min_, self.max_)

    def set_statistics(self, lowest: float, highest: float, mean: Floats) -> Self:
        """Fit from the extremes and the (n,) mean of snapshots that were read elsewhere."""
        self.min_, self.max_, self.mean_ = float(lowest), float(highest), np.asarray(mean, float)
        self.state_dimension = len(mean)
        return self

    def fit(self, states: Floats) -> Self:
        """Learn the range and mean of (n, k) snapshots."""
        return self.fit_blocks([states])

    def fit_blocks(self, blocks: Iterable[Floats]) -> Self:
        """Learn the range and mean in one pass over (n, k_j) blocks of snapshots."""
        lowest, highest, count = np.inf, -np.inf, 0
        total: Any = 0.0
        for block in map(checked_snapshots, blocks):
            lowest, highest = min(lowest, block.min()), max(highest, block.max())
            total = total + block.sum(axis=1, dtype=float)
            count += block.shape[1]
        if count == 0:
            raise DataError("There are no blocks of snapshots to fit.")
        return self.set_statistics(lowest, highest, total / count)

    def fit_transform(self, states: Floats, inplace: bool = False) -> Floats:
        """Learn the transformation from (n, k) snapshots, and apply it to them."""
        return self.fit(states).transform(states, inplace)

    def transform(self, states: Floats, inplace: bool = False) -> Floats:
        """Scale and centre (n, ...) states."""
        scale, out = self.scale_, _writable(states, inplace)
        self._check_shape(out)
        out -= _as_rows(self.mean_, out)
        out *= scale
        return out

    def transform_ddts(self, ddts: Floats, inplace: bool = False) -> Floats:
        """Scale (n, ...) time derivatives, on which centring has no effect."""
        scale, out = self.scale_, _writable(ddts, inplace)
        self._check_shape(out)
        out *= scale
        return out

    def inverse_transform(
        self, states_transformed: Floats, inplace: bool = False, locs: Any = None
    ) -> Floats:
        """Undo `transform` on (n, ...) states, or on (p, ...) states at the p rows `locs`."""
        scale, out = self.scale_, _writable(states_transformed, inplace)
        if locs is None:
            self._check_shape(out)
            mean = self.mean_
        else:
            mean = self.mean_[
                self._check_locs(locs if isinstance(locs, slice) else np.asarray(locs), out)
            ]
        out /= scale
        out += _as_rows(mean, out)
        return out

    def __eq__(self, other: object) -> bool:
        fitted = ("min_", "max_", "mean_")
        return isinstance(other, MinMaxCenterScaler) and all(
            np.array_equal(getattr(self, name, ()), getattr(other, name, ())) for name in fitted
        )

    def save(self, savefile: str | PathLike[str], overwrite: bool = False) -> None:
        """Write the transformer to an HDF5 file, as opinf's own transformers do."""
        target = fspath(savefile) if isinstance(savefile, PathLike) else savefile
        with opinf.utils.hdf5_savehandle(target, overwrite) as file:
            meta = file.create_dataset("meta", shape=(0,), dtype="f4")
            if self.name is not None:
                meta.attrs["name"] = self.name
            if self.state_dimension is not None:
                file["range"], file["mean"] = [self.min_, self.max_], self.mean_

    @classmethod
    def load(cls, loadfile: str | PathLike[str]) -> Self:
        """Read a transformer that `save` wrote."""
        with opinf.utils.hdf5_loadhandle(loadfile) as file:
            scaler = cls(name=file["meta"].attrs.get("name"))
            if "mean" in file:
                lowest, highest = file["range"][:]
                scaler.set_statistics(lowest, highest, file["mean"][:])
        return scaler


def _writable(states: Floats, inplace: bool) -> Floats:
    if inplace and states.dtype.kind != "f":
        raise DataError(f"An array of {states.dtype} cannot be scaled in place. Make it float.")
    return states if inplace else np.array(states, np.result_type(np.asarray(states), np.float32))


def _as_rows(values: Floats, like: Floats) -> Floats:
    return values.reshape(-1, *[1] * (like.ndim - 1))
