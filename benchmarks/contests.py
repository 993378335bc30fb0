"""The tables in which rivals stand beside us, and the store of the rivals' figures."""

import json
import sys
import time
import warnings
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import forecasters
import records
import suites
from reporting import each, paragraph, table
from scipy.stats import gmean

OURS, CHRONOS, SECONDS = "`anomaly`", "Chronos-2", "CPU seconds"
LIBRARIES = {
    "seasonal ARIMA": "statsforecast.models",
    "ETS": "statsforecast.models",
    "XRO": "XRO",
    CHRONOS: "chronos",
}
ENTRANTS = {
    "co2": {
        OURS: forecasters.series_ours,
        f"{OURS} with Nino3.4 and emissions": forecasters.series_ours_with_drivers,
        "drift": forecasters.series_drift,
        "seasonal ARIMA": forecasters.series_arima,
        "ETS": forecasters.series_ets,
        CHRONOS: forecasters.series_chronos,
    },
    "enso": {
        OURS: forecasters.indices_ours,
        "XRO": forecasters.indices_xro,
        "linear inverse model": forecasters.indices_linear_inverse,
        CHRONOS: forecasters.indices_chronos,
    },
    "fields": {OURS: forecasters.field_ours, CHRONOS: forecasters.field_chronos},
    "bands": {OURS: forecasters.field_ours},
    "scenario": {
        OURS: forecasters.scenario_ours,
        "pattern scaling": forecasters.scenario_pattern_scaling,
    },
    "pathways": {
        OURS: forecasters.scenario_ours,
        "one linear box": forecasters.scenario_one_box,
    },
}


class Scoreboard:
    """Runs suites. A rival's figures come from the JSON file `store`, or else are added to it."""

    def __init__(self, data, store=None):
        self.data, self.store = data, store
        self.kept = json.loads(store.read_text()) if store and store.exists() else {}

    def figures(self, suite, entrant, *record):
        """A suite's figures and its time, or None for a rival that cannot be run."""
        key = " / ".join([suite, entrant, *record])
        if entrant.startswith(OURS):
            return self._timed(suite, entrant, record)
        if key not in self.kept and _load(entrant):
            with warnings.catch_warnings(action="ignore"):
                self.kept[key] = self._timed(suite, entrant, record)
            if self.store:
                draft = self.store.with_name(f"{self.store.name}.part")
                draft.write_text(json.dumps(self.kept, indent=1))
                draft.replace(self.store)
        return self.kept.get(key)

    def everyone(self, suite):
        return {entrant: self.figures(suite, entrant) for entrant in ENTRANTS[suite]}

    def _timed(self, suite, entrant, record):
        began = time.process_time()
        figures = getattr(suites, suite)(self.data, ENTRANTS[suite][entrant], *record)
        return {k: float(v) for k, v in figures.items()} | {SECONDS: time.process_time() - began}


def _load(rival):
    """Load a rival before its clock starts, and tell whether that could be done."""
    if rival not in LIBRARIES:
        return True
    if not find_spec(LIBRARIES[rival].partition(".")[0]):
        return False
    import_module(LIBRARIES[rival])
    try:
        return rival != CHRONOS or forecasters.chronos_pipeline() is not None
    except OSError as error:
        print(f"{rival} could not be loaded: {error}", file=sys.stderr)
        return False


def _standings(rows, label="forecaster", form=".3f"):
    columns = list(next(iter(rows.values())))

    def cells(figures):
        if figures is None:
            return ["not run", *[""] * (len(columns) - 1)]
        return [
            format(figures[name], ".1f" if name == SECONDS else form) if name in figures else ""
            for name in columns
        ]

    table([label, *columns], *([name, *cells(figures)] for name, figures in rows.items()))


def co2(board):
    """Mauna Loa

    RMSE in ppm, from a new fit each December of 1994-2024. "All leads" is the geometric mean of the
    five, and "rise" is that of next year's mean. The Met Office forecast in real time, with a
    forecast of Nino3.4; we have today's revised data up to December, and hindsight in the design.
    """
    issued = {"rise since 2016": suites.met_office_error(board.data)}
    _standings(board.everyone("co2") | {"the Met Office, as issued": issued})


def enso(board):
    """El Nino

    Ten climate indices, from every month of 2000-2024, with a new fit every five years. RMSE is the
    geometric mean over leads of 1 to 18 months. The correlations are those of Nino3.4.
    """
    _standings(board.everyone("enso"))


def fields(board):
    """Monthly fields

    Ours, then Chronos-2's, then their ratio. Four fifths of a record train. The scores are from 20
    starts, 1 to 12 months ahead, at 32 cells. Chronos-2 is given those cells; we forecast them all.
    """
    rows, ratios = [], []
    for name in records.SEASONAL_FIELDS:
        ours, theirs = (board.figures("fields", entrant, name) for entrant in (OURS, CHRONOS))
        rows.append([name])
        for score, form in (("RMSE", "#.4g"), ("CRPS", "#.4g"), (SECONDS, ".1f")):
            rows[-1] += each([ours[score]], form)
            rows[-1] += each([theirs[score]], form) if theirs else ["not run"]
            if score != SECONDS:
                rows[-1].append(f"{ours[score] / theirs[score]:.3f}" if theirs else "")
        if theirs:
            ratios.append([ours[score] / theirs[score] for score in ("RMSE", "CRPS")])
    if len(ratios) == len(rows):
        rmse, crps = each(gmean(ratios), ".3f")
        rows.append(["**geometric mean**", "", "", rmse, "", "", crps, "", ""])
    table(["record", "RMSE", CHRONOS, "ratio", "CRPS", CHRONOS, "ratio", SECONDS, CHRONOS], *rows)


def bands(board):
    """Bounded fields

    Deciles three months ahead, beside those of the same month in the training years. Hits, misses
    and impossible deciles are shares of 1. A value on the band's edge is neither hit nor miss.
    """
    _standings({name: board.figures("bands", OURS, name) for name in suites.LIMITS}, "record")


def scenario(board):
    """An unseen scenario

    RMSE in K of IPSL's SSP1-2.6 run, 2015-2100, learnt from two runs of history and SSP5-8.5.
    """
    _standings(board.everyone("scenario"))


def pathways(board):
    """CO2 pathways

    RMSE in ppm, 2015-2100, under two scenarios' emissions, learnt from three other scenarios.
    """
    _standings(board.everyone("pathways"), form=".1f")
    rises = suites.rises_from_observations(board.data)
    paragraph("The rise from 2014 to 2050 in ppm, learnt from Mauna Loa up to 2014 alone:")
    _standings(rises.to_dict("index"), "scenario", ".1f")
    gap = rises.loc["ssp585"] - rises.loc["ssp126"]
    held = rises["scenario's own"].between(rises["5%"], rises["95%"]).sum()
    paragraph(
        f"SSP5-8.5 ends {gap['median']:.1f} ppm above SSP1-2.6, against {gap.iloc[0]:.1f} in the "
        f"scenarios. The 90% band holds {held} of the {len(rises)}."
    )


def co2_elsewhere(data, method):
    """The Mauna Loa contest with drift, on three latitudes of NOAA's marine boundary layer."""
    entrants = {f"`{method}`": partial(forecasters.series_ours, method=method)}
    entrants["drift"] = forecasters.series_drift
    rows = {
        f"{place}, {name}": suites.co2(data, forecast, records.boundary_layer(data, latitude))
        for place, latitude in (("53N", 53), ("equator", 0), ("53S", -53))
        for name, forecast in entrants.items()
    }
    _standings(rows, "latitude and forecaster")
