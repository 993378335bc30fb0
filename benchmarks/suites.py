"""The contests with rivals. Each takes the data folder and a forecaster, and gives its figures."""

import numpy as np
import pandas as pd
import records
import xarray as xr
from forecasters import DECILES
from scipy.stats import gmean

import co2_opinf

SCENARIOS = ("ssp119", "ssp126", "ssp245", "ssp370", "ssp585")
LIMITS = {"sea ice": (0, 1), "rain": (0, np.inf)}


def rms(errors, axis=None):
    return np.nanmean(np.asarray(errors) ** 2, axis) ** 0.5


def decile_crps(deciles, observed):
    """The CRPS as far as nine quantiles tell it. They lie along the second axis."""
    excess = np.moveaxis(deciles, 1, -1) - observed[..., None]
    return 2 * np.mean(excess * ((excess > 0) - DECILES), axis=-1)


def co2(data, forecast, series=None):
    """RMSE in ppm of 24 months from each December since 1994, with a new fit each time."""
    series = records.mauna_loa(data) if series is None else series
    errors = {}
    for year in range(1995, series.index[-1].year + 1):
        months = pd.date_range(str(year), periods=24, freq="MS")
        errors[year] = forecast(series[: str(year - 1)], data) - series.reindex(months).values
    errors = pd.DataFrame(errors, range(1, 25))
    by_lead = {f"{lead} mo": rms(errors.loc[lead]) for lead in (1, 3, 6, 12, 24)}
    # Last year's mean is known, so the error of next year's mean is that of the rise.
    rise = errors.loc[:12].mean()
    return {
        "all leads": gmean(list(by_lead.values())),
        **by_lead,
        "rise": rms(rise),
        "rise since 2016": rms(rise.loc[2016:]),
    }


def met_office_error(data):
    """RMSE in ppm of the yearly rise at Mauna Loa, as the Met Office forecast it each January."""
    issued = records.dated_table(data / "series/met_office_forecasts.csv")["rise"]
    return rms(issued - records.mauna_loa(data).resample("YS").mean().diff()[issued.index])


def enso(data, forecast):
    """Ten indices from every month since December 1999, with a new fit every five years."""
    indices = records.climate_indices(data)
    starts = np.arange(indices.indexes["time"].searchsorted("2000-01-01") - 1, len(indices) - 1)
    batches = np.split(starts, range(60, len(starts), 60))
    forecasts = np.concatenate([forecast(indices[: own[-1] + 1], own, 18) for own in batches])
    nino34, standardised, correlations = [], [], {}
    for lead in (1, 3, 6, 9, 12, 15, 18):
        observed = indices.values[starts[0] + lead :]
        predicted = forecasts[: len(observed), lead - 1]
        nino34.append(rms(predicted[:, 0] - observed[:, 0]))
        standardised.append(rms((predicted - observed) / indices.values.std(axis=0)))
        correlations[lead] = np.corrcoef(predicted[:, 0], observed[:, 0])[0, 1]
    return {
        "Nino3.4, K": gmean(nino34),
        "all ten, standardised": gmean(standardised),
        "correlation, 6 mo": correlations[6],
        "correlation, 12 mo": correlations[12],
    }


def _split(field):
    """(time, cell) values, the count that train, and the areas of cells that are whole and vary."""
    values, train = np.float64(field).reshape(len(field), -1), round(0.8 * len(field))
    is_live = ~np.isnan(values).any(axis=0) & (np.ptp(values[:train], axis=0) > 0)
    areas = np.where(is_live, records.cell_areas(field).values.ravel(), 0)
    return values, train, areas / areas.sum()


def fields(data, forecast, name):
    """RMSE and CRPS at 32 cells drawn by area, from 20 starts, as geometric means over 12 leads."""
    field = records.seasonal_field(data, name)
    values, train, areas = _split(field)
    cells = np.random.default_rng(0).choice(len(areas), size=32, replace=False, p=areas)
    starts = np.linspace(train - 1, len(field) - 13, 20, dtype=int)
    observed = np.array([values[start + 1 : start + 13, cells] for start in starts])
    means, deciles = forecast(field[: starts[-1] + 1], starts, 12, cells)
    return {
        "RMSE": gmean(rms(means - observed, axis=(0, 2))),
        "CRPS": gmean(decile_crps(deciles, observed).mean(axis=(0, 2))),
    }


def bands(data, forecast, name):
    """Deciles three months ahead, against those of the same month in the training years."""
    field = records.seasonal_field(data, name)
    values, train, areas = _split(field)
    cells, targets = np.flatnonzero(areas), np.arange(train + 2, len(field))
    deciles = forecast(field[:-3], targets - 3, 3, cells)[1][:, :, -1]
    values, areas = values[:, cells], areas[cells]
    observed = values[targets]
    climate = np.stack([np.quantile(values[month:train:12], DECILES, 0) for month in range(12)])
    crps = [np.mean(decile_crps(q, observed) @ areas) for q in (deciles, climate[targets % 12])]
    # Zero where the value is on an edge of the band, as no rain often is: neither hit nor miss.
    side = np.sign(observed - deciles[:, 0]) * np.sign(deciles[:, -1] - observed)
    shares = pd.DataFrame({"hits": (side > 0) @ areas, "misses": (side < 0) @ areas})
    worst = shares.groupby(targets % 12 // 3).mean().max()
    return {
        "CRPS / climatology's": crps[0] / crps[1],
        "80% band: most misses in a season": worst["misses"],
        "most hits": worst["hits"],
        "impossible deciles": np.mean(deciles != deciles.clip(*LIMITS[name])),
    }


def scenario(data, forecast):
    """RMSE in K of IPSL's SSP1-2.6 run since 2015, learnt from two runs of history and SSP5-8.5."""
    runs = xr.concat([records.ipsl_run(data, "ssp585", member) for member in (1, 2)], "run")
    unseen = records.ipsl_run(data, "ssp126", 1)
    high, low = (records.pathway(data, name)["forcing"] for name in ("ssp585", "ssp126"))
    [predicted] = forecast(runs, high, unseen.sel(time=slice("2014")), [low])
    errors, areas = predicted - unseen.sel(time=slice("2015", None)), records.cell_areas(unseen)
    late = errors.sel(time=slice("2080", None)).mean("time")
    return {
        "map of 2080-2100": float((late**2).weighted(areas).mean()) ** 0.5,
        "yearly maps": float((errors**2).weighted(areas).mean()) ** 0.5,
        "global mean": rms(errors.weighted(areas).mean(areas.dims)),
    }


def pathways(data, forecast):
    """RMSE in ppm of CO2 since 2015 under two scenarios' emissions, learnt from three others."""
    tables = {name: records.pathway(data, name) for name in SCENARIOS}
    unseen = {"SSP1-2.6": tables.pop("ssp126"), "SSP3-7.0": tables.pop("ssp370")}
    runs = xr.concat([table.to_xarray() for table in tables.values()], "run")
    # The scenarios share their history.
    history = unseen["SSP1-2.6"]["co2"][:"2014"]
    emissions = [table["emissions"] for table in unseen.values()]
    paths = forecast(runs["co2"], runs["emissions"], history, emissions)
    return {
        name: rms(path - table["co2"]["2015":])
        for (name, table), path in zip(unseen.items(), paths, strict=True)
    }


def rises_from_observations(data):
    """CO2's rise from 2014 to 2050 in each scenario: its own, and ours from Mauna Loa alone."""
    past = records.mauna_loa(data)[:"2014"]
    emitted = records.dated_table(data / "series/emissions.csv")["emissions"][:"2014"]
    model, rises = co2_opinf.fit(past, forcing={"emissions": emitted}), {}
    for name in SCENARIOS:
        table = records.pathway(data, name)
        change = table["2015":] - table.loc["2014-01-01"]
        # The inventories differ, so a scenario's changes are added to the last observed year.
        forcing = {"emissions": pd.concat([emitted, emitted.iloc[-1] + change["emissions"]])}
        band = model.forecast(until="2050-12", forcing=forcing, quantiles=[0.05, 0.5, 0.95])
        ours = band.sel(time="2050").mean("time").values - past["2014":].mean()
        rises[name] = [change.loc["2050-01-01", "co2"], *ours]
    return pd.DataFrame(rises, ["scenario's own", "5%", "median", "95%"]).T
