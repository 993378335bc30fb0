"""Bringing the description of a version 2 model file up to date."""

from typing import Any

from co2_opinf.field.calendar import INTERVALS


def migrated(described: dict[str, Any]) -> dict[str, Any]:
    """`described`, changed in place to that of version 3."""
    fields = [own for _, own in (*described["variables"], *described["predictors"])]
    for own in fields:
        own["verdict"] = None
    for _, own in described["predictors"]:
        # A step's mean counted in full, of however few values it was.
        own["density"] = 0
    for _, own in described["variables"]:
        own["kept"] = None
        if own["forecaster"]["kind"] == "anomaly":
            own["forecaster"]["spread"]["dilution"] = None
    clocks = [own["frame"]["clock"] for own in fields]
    for clock in (*clocks, *(own["clock"] for _, own in described["forcing"])):
        if clock["calendar"]:
            # Predictors were matched as if every step's interval were known, and the operators
            # have learnt that.
            clock["calendar"]["holds"] = INTERVALS
    return described
