"""How much of each member, and of each last snapshot, goes into the forecast at each lead."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np

from co2_opinf.arrays import Floats, Ints
from co2_opinf.methods.anomaly.dynamics import Dynamics, Situation

# The first axis of each table.
LAST_STEP_ONLY, WITH_MEMORY = 0, 1


@dataclass(frozen=True)
class Blend:
    """Tables over the validated `leads`, for a start without and with a history.

    Attributes
    ----------
    members : (2, leads, members) ndarray
        Weights that sum to one.
    leftover : (2, leads, lags) ndarray
        Factors of what the modes miss of the last snapshots.
    """

    leads: Annotated[Ints, "validated_lead"]
    members: Annotated[Floats, "start_kind", "validated_lead", "blend_member"]
    leftover: Annotated[Floats, "start_kind", "validated_lead", "lag"]

    def forecast(
        self, dynamics: Dynamics, situation: Situation, leads: Ints
    ) -> tuple[Floats, Floats]:
        """(m, leads, r) factors of the modes and (m, leads, lags) of the last anomaly maps."""
        kinds = situation.has_memory.astype(int)
        weights = at_leads(self.members, self.leads, leads)[kinds]
        latent = sum(
            weights[..., member, None] * path
            for member, path in enumerate(dynamics.paths(situation, leads))
        )
        fading = dynamics.slow_decay ** np.maximum(leads - self.leads[-1], 0)
        leftover = (at_leads(self.leftover, self.leads, leads) * fading[:, None])[kinds]
        # The anomaly maps hold the modes too, which must not count twice.
        return latent - leftover @ situation.lagged, leftover


def at_leads(table: Floats, validated: Ints, leads: Ints) -> Floats:
    """A (..., validated, c) table at `leads`: linear in log(lead), and constant beyond its ends."""
    place = np.interp(np.log(leads), np.log(validated), np.arange(len(validated)))
    below = place.astype(int)
    above, share = np.minimum(below + 1, len(validated) - 1), (place - below)[:, None]
    return (1 - share) * table[..., below, :] + share * table[..., above, :]
