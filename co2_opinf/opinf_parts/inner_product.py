"""The inner product ⟨x, y⟩ = xᵀ W y of a basis: a weight for each row, or a mass matrix."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import splu

from co2_opinf.arrays import Floats
from co2_opinf.errors import SettingError

_ADVICE = "weights must be a positive number for each row, or a symmetric positive definite matrix."


def checked_weights(weights: Any) -> Any:
    """`weights` as a vector if they are diagonal, or else as a dense or CSR matrix."""
    if weights is None:
        return None
    is_sparse = sparse.issparse(weights)
    weights = sparse.csr_array(weights, dtype=float) if is_sparse else np.asarray(weights, float)
    if weights.ndim not in (1, 2) or weights.shape[0] != weights.shape[-1]:
        raise SettingError(_ADVICE)
    diagonal = weights if weights.ndim == 1 else weights.diagonal()
    if not (
        np.isfinite(abs(weights).max())
        and (diagonal > 0).all()
        and abs(weights - weights.T).max() <= 1e-6 * diagonal.max()
    ):
        raise SettingError(_ADVICE)
    return diagonal.copy() if (weights != 0).sum() == len(diagonal) else weights


def weighted(weights: Any, columns: Floats) -> Floats:
    """W times (n, k) `columns`."""
    if weights is None:
        return columns
    return weights[:, None] * columns if weights.ndim == 1 else weights @ columns


def factorised(weights: Any, size: int) -> tuple[Any, Callable[[Floats], Floats]]:
    """An (n, n) root R with W = R Rᵀ, and the function that solves Rᵀ X = B for (n, r) B."""
    if weights is None or weights.ndim == 1:
        roots = np.ones(size) if weights is None else np.sqrt(weights)
        return sparse.diags_array(roots), lambda columns: columns / roots[:, None]
    try:
        if not sparse.issparse(weights):
            root = np.linalg.cholesky(weights)
            return root, partial(linalg.solve_triangular, root.T)
        # Without pivoting, the LU factors of a symmetric matrix are L and D Lᵀ.
        factors = splu(weights.tocsc(), "MMD_AT_PLUS_A", 0, options={"SymmetricMode": True})
    except (np.linalg.LinAlgError, RuntimeError):
        raise SettingError(_ADVICE) from None
    pivots = factors.U.diagonal()
    if (pivots <= 0).any() or (factors.perm_r != factors.perm_c).any():
        raise SettingError(_ADVICE)
    root = (factors.L @ sparse.diags_array(np.sqrt(pivots))).tocsr()[factors.perm_r]
    return root, lambda columns: factors.solve(root @ columns)
