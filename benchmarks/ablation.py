"""The table of docs/methods.md: how the error of `anomaly` changes without each of its parts.

    python benchmarks/ablation.py DATA

DATA is a folder with the files that docs/results.md lists.
"""

import argparse
from pathlib import Path
from unittest.mock import patch

import forecasters
import numpy as np
import records
import suites
from reporting import each, table
from scipy.stats import gmean
from threadpoolctl import threadpool_limits

import co2_opinf
from co2_opinf.methods import design
from co2_opinf.methods.anomaly import inference, trend, validation

# The blend's candidates when there are no predictors. The last one is the baseline itself.
STATE, INCREMENTS, LEVEL, MEMORY = 0, 1, 2, slice(3, -1)
OUT_OF_REACH = 1e12


def without_candidates(places):
    """The blend is fitted again to the others."""
    best_weights = validation._best_weights

    def restricted(allowed, prior, products, pull):
        allowed = allowed.copy()
        allowed[places] = False
        prior = prior * allowed
        return best_weights(allowed, prior if prior.any() else 1.0 * allowed, products, pull)

    return patch.object(validation, "_best_weights", restricted)


def without_leftover():
    def forgotten(self, kind):
        products = self._leftover_products
        return np.zeros_like(products[:, 0, 1:]), products[:, -1, -1]

    return patch.object(validation.Validation, "_leftover", forgotten)


def without_seasonal_operators():
    return patch.object(inference, "waves_at", lambda steps, cycle: np.zeros((len(steps), 2)))


PARTS = {
    "both Operator Inference members": without_candidates([STATE, INCREMENTS]),
    "the state member": without_candidates(STATE),
    "its seasonal operators": without_seasonal_operators(),
    "the increments member": without_candidates(INCREMENTS),
    "the running level": without_candidates(LEVEL),
    "each mode's memory": without_candidates(MEMORY),
    "each cell's memory": without_leftover(),
    "the growing cycle": patch.object(design, "_GROWING_HARMONICS", 0),
    "the curvature": patch.object(trend, "CURVATURE_HURDLE", OUT_OF_REACH),
    "the lasting shift": patch.object(validation, "SHIFT_THRESHOLD", OUT_OF_REACH),
}


def error_of_old_fit(data):
    """RMSE at Mauna Loa over each year of 2015-2025, from the December before and a fit of 2004."""
    co2 = records.mauna_loa(data)
    model = co2_opinf.fit(co2[:"2004"])
    years = [model.forecast(12, initial=co2[: str(year)]).values for year in range(2014, 2025)]
    return suites.rms(np.concatenate(years) - co2["2015":"2025"].values)


def errors(data):
    enso = suites.enso(data, forecasters.indices_ours)
    fields = [suites.fields(data, forecasters.field_ours, name) for name in records.SEASONAL_FIELDS]
    return {
        "Mauna Loa": suites.co2(data, forecasters.series_ours)["all leads"],
        "Mauna Loa, old fit": error_of_old_fit(data),
        "Nino3.4": enso["Nino3.4, K"],
        "ten indices": enso["all ten, standardised"],
        "six fields": gmean([field["RMSE"] for field in fields]),
    }


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    data, rows = parser.parse_args().data.resolve(), []
    with threadpool_limits(1):
        whole = errors(data)
        for part, switched_off in PARTS.items():
            with switched_off:
                changes = [error / whole[suite] - 1 for suite, error in errors(data).items()]
            rows.append([part, *each(changes, "+z.1%")])
    table(["without", *whole], *rows)


if __name__ == "__main__":
    main()
