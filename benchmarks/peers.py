"""The paper's job without this project, with one fixed penalty and no search.

    python benchmarks/peers.py {hand-tuned|stock-opinf} SOURCE

SOURCE is a folder of granules or other netCDF files, one such file, or a Zarr store.
"""

import sys
from pathlib import Path

import numpy as np

MODES, TRAINING_SHARE = 5, 2000 / 2495


def read_lazily(source):
    """(time, cell) values by way of xarray, told to skip all that it need not compare."""
    import xarray as xr

    if source.suffix:
        zarr = {"engine": "zarr", "consolidated": False}
        dataset = xr.open_dataset(source, **(zarr if source.is_dir() else {}))
    else:
        dataset = xr.open_mfdataset(
            sorted(source.iterdir()),
            combine="nested",
            concat_dim="time",
            compat="override",
            coords="minimal",
            data_vars="minimal",
            drop_variables="XCO2PREC",
        )
    values = dataset["XCO2"].to_numpy()
    values = values.reshape(len(values), -1)
    if np.isnan(values[0]).any():
        values = values[:, np.isnan(values[:100]).mean(axis=0) < 0.5]
        np.copyto(values, np.nanmean(values, axis=0), where=np.isnan(values))
    return values


def read_granules(paths):
    """(time, cell) float32 departures from the first day, straight from netCDF4."""
    import netCDF4

    def ppm(path):
        with netCDF4.Dataset(path) as file:
            file.set_auto_mask(False)
            return file["XCO2"][0].reshape(-1) * 1e6

    first = ppm(paths[0])
    values = np.empty((len(paths), first.size), np.float32)
    for row, path in zip(values, paths, strict=True):
        row[:] = ppm(path) - first
    return values


def latent_forecast(latent, steps):
    """(r, steps) states from (r, k) training states; the last is repeated if the run breaks off."""
    import opinf

    years, size = np.arange(steps) / 365.25, np.abs(latent).max()
    estimator = opinf.ddt.UniformFiniteDifferencer(years[: latent.shape[1]], "ord2")
    model = opinf.models.ContinuousModel("cAH", solver=opinf.lstsq.L2Solver(1.0))
    run = model.fit(*estimator.estimate(latent / size)).predict(latent[:, 0] / size, years)
    return size * run[:, np.minimum(np.arange(steps), run.shape[1] - 1)]


def hand_tuned(source):
    from sklearn.decomposition import PCA

    granules = sorted(source.glob("*.nc4"))
    values = read_granules(granules) if granules else read_lazily(source)
    count = round(TRAINING_SHARE * len(values))
    # One common scale changes neither the modes nor the error, so it is skipped.
    pca = PCA(MODES, copy=False, random_state=0)
    latent = pca.fit_transform(values[:count]).T
    run = latent_forecast(latent, len(values))[:, count:].astype(values.dtype)
    return pca.inverse_transform(run.T), values[count:]


def stock_opinf(source):
    import opinf

    values = read_lazily(source).T
    count = round(TRAINING_SHARE * values.shape[1])
    scaler = opinf.pre.ShiftScaleTransformer(centering=True, scaling="minmaxsym")
    scaled = scaler.fit_transform(values[:, :count], inplace=True)
    basis = opinf.basis.PODBasis(MODES, max_vectors=MODES, svdsolver="randomized").fit(scaled)
    run = latent_forecast(basis.compress(scaled), values.shape[1])[:, count:]
    return scaler.inverse_transform(basis.decompress(run), inplace=True), values[:, count:]


if __name__ == "__main__":
    peer = {"hand-tuned": hand_tuned, "stock-opinf": stock_opinf}[sys.argv[1]]
    forecast, truth = peer(Path(sys.argv[2]))
    forecast -= truth
    print("RMSE", np.linalg.norm(forecast) / np.sqrt(forecast.size))
