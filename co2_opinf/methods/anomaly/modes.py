"""The POD modes of the anomalies, and the latent states of snapshots that may have holes."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from co2_opinf.arrays import Flags, Floats
from co2_opinf.methods.baseline import zero_missing


@dataclass(frozen=True)
class Modes:
    """(r, n) `maps` that are orthonormal under the (n,) `weights`.

    Attributes
    ----------
    energy : (r,) ndarray
        Each one's share of the anomalies' variance.
    noise_shares : (r,) ndarray
        What the modes miss, relative to each one's variance; it tempers a fit across holes.
    """

    maps: Floats
    weights: Floats
    energy: Floats
    noise_shares: Floats

    @cached_property
    def _weighted(self) -> Floats:
        return self.maps * self.weights.astype(self.maps.dtype)

    def encode(self, anomalies: Floats, noise_shares: Floats | None = None) -> Floats:
        """(k, r) coordinates. A snapshot with holes gets those that best fit the cells it has."""
        noise_shares = self.noise_shares if noise_shares is None else noise_shares
        latent = (anomalies @ self._weighted.T).astype(float)
        for row in np.flatnonzero(np.isnan(latent[:, 0])):
            missing = np.flatnonzero(np.isnan(anomalies[row]))
            unseen = self._weighted.take(missing, axis=1) @ self.maps.take(missing, axis=1).T
            tempering = np.diag(1e-6 + noise_shares * np.diag(unseen))
            seen = self._weighted @ zero_missing(anomalies[row].copy())
            latent[row] = np.linalg.solve(np.eye(len(unseen)) - unseen + tempering, seen)
        return latent

    def hidden_shares(self, missing: Flags) -> Floats:
        """(r,) how much of each mode lies in the cells that are `missing`."""
        return np.einsum("rn,rn->r", self._weighted[:, missing], self.maps[:, missing])
