"""The tables that come from `run_experiment`."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import records
import xarray as xr
from records import MONTHLY, NOAA, PAPER_DATES, WEEKLY, Case
from reporting import each, listed, paragraph, table
from scipy.stats import gmean

import co2_opinf

REFERENCES = ["persistence", "climatology", "trend", "damped", "drift"]
NOISE_SEEDS, NOISE_LEADS = 50, [1, 3, 12]


def _in_parallel(function, items):
    with ProcessPoolExecutor() as pool:
        return list(pool.map(function, items))


def _by_lead(data, method, case):
    """A method's RMSE and CRPS over those of the best reference, and its coverage."""
    methods = dict.fromkeys([method, *REFERENCES])
    skill = co2_opinf.run_experiment(
        data / case.source, leads=case.leads, methods=methods, **case.options
    ).skill
    ours, best = skill.sel(model=method), skill[["rmse", "crps"]].sel(model=REFERENCES).min("model")
    return pd.DataFrame(
        {name: (ours[name] / best[name]).to_series() for name in best}
        | {"coverage": ours["coverage"].to_series()}
    )


def against_references(data, cases, method="anomaly"):
    scores = _in_parallel(partial(_by_lead, data, method), cases.values())
    rows = [
        ["record", "leads", "RMSE / best reference", "CRPS / best reference", "90% band covers"]
    ]
    for name, own in zip(cases, scores, strict=True):
        ratios = (listed(own[score]) for score in ("rmse", "crps"))
        rows.append([name, listed(own.index, "d"), *ratios, f"{own['coverage'].mean():.0%}"])
    pooled = pd.concat(scores)
    overall = (
        f"geometric mean {gmean(pooled[score]):.3f}, worst {pooled[score].max():.2f}"
        for score in ("rmse", "crps")
    )
    table(*rows, ["**all**", "", *overall, f"{pooled['coverage'].mean():.1%}"])


def references(data):
    """Against the references

    Restarted `anomaly` forecasts, over whichever of the five references was best at that lead.
    """
    against_references(data, records.MAIN_CASES)


def paper(data):
    """Against the paper's recipe

    Test RMSE in ppm of one forecast, on the paper's dates.
    """
    methods = ["paper", "anomaly", "trend", "drift"]
    rows = [["record", *(f"`{name}`" for name in methods), "`anomaly` / `paper`"]]
    for name, source, to_ppm in (
        ("NOAA CO2, the paper's dates", data / NOAA, 1),
        ("OCO-2 over Kenya", data / records.KENYA, 1e6),
        ("synthetic", co2_opinf.synthetic_xco2(), 1),
    ):
        scores = co2_opinf.run_experiment(source, methods=methods, **PAPER_DATES).scores
        rmse = to_ppm * scores["rmse"][methods]
        rows.append([name, *each(rmse, ".3f"), f"{rmse['anomaly'] / rmse['paper']:.2f}"])
    table(*rows)


def windows(data, every):
    """Seven-year windows

    NOAA's CO2, with 5.6 years of training each: RMSE over that of the best reference.
    """
    starts = pd.period_range("1979-01", "2018-01", freq="M")[::every]
    cases = [Case(NOAA, WEEKLY, {"start": str(own), "end": str(own + 83)}) for own in starts]
    scores = _in_parallel(partial(_by_lead, data, "anomaly"), cases)
    ratios = pd.DataFrame([own["rmse"] for own in scores], starts)
    table(
        ["lead", *WEEKLY],
        ["geometric mean", *each(gmean(ratios))],
        ["worst", *each(ratios.max())],
        [f"windows above 1.3, of {len(cases)}", *(ratios > 1.3).sum()],
        ["90% band covers", *each(np.mean([own["coverage"] for own in scores], axis=0), ".1%")],
    )
    above = (f"{start} ({worst:.2f})" for start, worst in ratios.max(axis=1).items() if worst > 1.3)
    paragraph(f"Windows above 1.3 start in: {', '.join(above) or 'none'}.")


def coverage(data):
    """The 90% band on long records

    The default experiment, where it leaves ten years or more to test on.
    """
    rows = [["record", "leads", "90% band covers", "mean"]]
    scores = _in_parallel(partial(_by_lead, data, "anomaly"), records.LONG_CASES.values())
    for name, own in zip(records.LONG_CASES, scores, strict=True):
        shares = own["coverage"]
        rows.append([name, listed(own.index, "d"), listed(shares, ".0%"), f"{shares.mean():.0%}"])
    table(*rows)


def odds(data):
    """Tercile odds

    RPSS of next month's odds: 0 is that of a third each, and 1 is perfect. The first 70% of the
    years train, and their values set the thresholds. Cells count alike.
    """
    rows = [["record", "all cells and months", "the quarter with the lowest thresholds"]]
    for name in ("rain", "OISST"):
        field = records.seasonal_field(data, name).transpose("time", ...)
        train = 12 * (7 * len(field) // 120)
        model, errors, lowest = co2_opinf.fit(field[:train]), [], []
        for step in range(train, len(field)):
            chances = model.forecast(1, initial=field[:step], terciles=True)[:2, 0].values
            thirds = np.quantile(field[step % 12 : train : 12], [1 / 3, 2 / 3], axis=0)
            seen = np.isfinite(chances[0] + thirds[0] + field[step].values)
            happened = (field[step].values <= thirds)[:, seen]
            both = chances.cumsum(axis=0)[:, seen], np.array([[1 / 3], [2 / 3]])
            errors.append([((own - happened) ** 2).sum(axis=0) for own in both])
            lowest.append(thirds[0][seen])
        (ours, plain), lowest = np.hstack(errors), np.hstack(lowest)
        parts = slice(None), lowest < np.quantile(lowest, 0.25)
        rows.append([name, *(f"{1 - ours[own].sum() / plain[own].sum():.3f}" for own in parts)])
    table(*rows)


def predictor(data):
    """Heat content as a predictor

    RMSE of ORAS5's tropical SST, whose cells are each scaled to 0..1, by lead in months.
    """
    oras5, leads = xr.load_dataset(data / records.ORAS5), [1, 2, 3, 6, 9, 12]
    alone, helped = (
        co2_opinf.run_experiment(oras5["sst"], methods=["anomaly"], leads=leads, predictors=given)
        .skill["rmse"]
        .values[0]
        for given in (None, {"heat": oras5["heat"]})
    )
    table(
        ["lead", *leads],
        ["SST alone", *each(alone, ".4f")],
        ["with heat content", *each(helped, ".4f")],
        ["ratio", *each(helped / alone, ".3f")],
    )


def _is_called_skilful(kind, cells, seed):
    values = np.random.default_rng([seed, cells]).standard_normal((240, cells))
    values = values.cumsum(axis=0) if kind == "random walk" else values
    months = pd.date_range("2000", periods=len(values), freq="MS")
    field = xr.DataArray(values, {"time": months}, ("time", "cell"), "noise")
    result = co2_opinf.run_experiment(field, methods=["anomaly", *REFERENCES], leads=NOISE_LEADS)
    return [result.comparison(lead=lead).is_better for lead in (None, *NOISE_LEADS)]


def _false_claims(trial):
    return np.sum([_is_called_skilful(*trial, seed) for seed in range(NOISE_SEEDS)], axis=0)


def noise(data):
    """Skill claimed on noise

    How often the verdict has `anomaly` beat the references on 20 years of synthetic monthly noise.
    Every such claim is false, and the test's level allows 2.5% of them.
    """
    trials = list(product(("white noise", "random walk"), (1, 20)))
    counts = _in_parallel(_false_claims, trials)
    table(
        ["noise", "cells", "one long forecast", *(f"lead {lead}" for lead in NOISE_LEADS)],
        *(
            [*trial, *(f"{count} of {NOISE_SEEDS}" for count in own)]
            for trial, own in zip(trials, counts, strict=True)
        ),
        ["**all**", "", *each(np.mean(counts, axis=0) / NOISE_SEEDS, ".1%")],
    )


def _errors_and_hits(model, initial, observed):
    """Of a forecast from `initial` that ends with the steps of `observed`."""
    until = f"{observed.indexes['time'][-1]:%Y-%m}"
    last = {"time": slice(-len(observed), None)}
    mean = model.forecast(until=until, initial=initial).isel(last).values
    low, high = (
        model.forecast(until=until, initial=initial, quantiles=[0.05, 0.95]).isel(last).values
    )
    return mean - observed.values, (low <= observed.values) & (observed.values <= high)


def ageing(data):
    """A model that is not fitted again

    Mauna Loa, fitted to 1959-2004 and restarted each January of 2015-2025, in ppm.
    """
    co2 = records.mauna_loa(data).to_xarray()
    model = co2_opinf.fit(co2, end="2004-12")
    years = [
        _errors_and_hits(model, co2.sel(time=slice(str(year - 1))), co2.sel(time=str(year)))
        for year in range(2015, 2026)
    ]
    errors, hits = map(np.array, zip(*years, strict=True))
    rows = [["months ahead", "bias", "RMSE", "90% band covers"]]
    for name, leads in ({lead: lead - 1 for lead in MONTHLY} | {"1 to 12": slice(None)}).items():
        own = errors[:, leads]
        figures = f"{own.mean():+.2f}", f"{np.mean(own**2) ** 0.5:.2f}"
        rows.append([name, *figures, f"{hits[:, leads].mean():.0%}"])
    table(*rows)


def hole(data):
    """A hole in the newest step

    The tropical Pacific (20S-20N, 150E-80W) is missing from it. The scores are those inside the
    hole, one and three months later, from every test step.
    """
    rows = [["record", "newest step", "RMSE", "over that of dropping it", "90% band covers"]]
    for name, file in (("ERSST", records.ERSST), ("ORAS5 SST", records.ORAS5)):
        sst = xr.load_dataset(data / file)["sst"]
        train = round(0.8 * len(sst))
        model = co2_opinf.fit(sst[:train])
        is_hidden = (abs(sst["lat"]) <= 20) & (sst["lon"] >= 150) & (sst["lon"] <= 280)
        areas = (records.cell_areas(sst) * is_hidden).where(sst.notnull().all("time"), 0).values
        cells, scores = areas > 0, {"whole": [], "with the hole": [], "dropped": []}
        for start in range(train, len(sst) - 3):
            whole = sst[: start + 1]
            holed = whole.where(~is_hidden | (whole["time"] < whole["time"][-1]))
            for own, initial in zip(scores.values(), (whole, holed, whole[:-1]), strict=True):
                errors, hits = _errors_and_hits(model, initial, sst[start + 1 : start + 4])
                own.append(np.average(np.array([errors**2, hits])[:, ::2, cells], 2, areas[cells]))
        means = {state: np.mean(own, axis=0) for state, own in scores.items()}
        for state, (squares, hits) in means.items():
            ratios = np.sqrt(squares / means["dropped"][0])
            rows.append(
                [name, state, listed(squares**0.5, "#.3g"), listed(ratios), listed(hits, ".0%")]
            )
    table(*rows)
