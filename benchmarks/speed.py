"""The tables of docs/performance.md. Run it on a quiet machine.

    python benchmarks/speed.py [--only PART]... [--repeats N] [--scratch DIR] [--released DIR]

It writes up to 9 GB of synthetic data under the scratch folder, and deletes it at the end. The
peers need 10 GiB of memory. `--released` is a checkout of version 0.1.0, to time beside this one.
"""

import argparse
import os
import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import xarray as xr
from features import features, refits
from reporting import paragraph, table
from timing import best_time, command, experiment, measure

import co2_opinf

PEERS = Path(__file__).with_name("peers.py")
FULL_GRID, PAPER_DAYS = (361, 576), 2495


def cold_time(arguments, folder):
    """The time of one run, with the folder's files dropped from the page cache."""
    os.sync()
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return measure(arguments, 1)[0]


def paper_job(scratch, repeats, released=None):
    folder = scratch / "granules"
    co2_opinf.write_granules(folder, PAPER_DAYS)
    os.sync()
    jobs = {
        "stock opinf": [PEERS, "stock-opinf", folder],
        "hand-tuned script": [PEERS, "hand-tuned", folder],
        '`run_experiment(methods=["paper"])`': experiment(folder, ["paper"]),
        "`co2-opinf run --method paper`": command("run", folder, "--method", "paper"),
        "`run_experiment()`, all seven methods": experiment(folder),
        "`co2-opinf run --out`, with report": command("run", folder, "--out", scratch / "out"),
    }
    runs = {
        name: measure(arguments, 1 if name == "stock opinf" else repeats)
        for name, arguments in jobs.items()
    }
    if released:
        runs["version 0.1.0, `paper`"] = measure(experiment(folder, ["paper"]), repeats, released)
        runs["version 0.1.0, its six methods"] = measure(experiment(folder), repeats, released)
    stock, tuned = (seconds for seconds, _ in list(runs.values())[:2])
    rows = [["job", "seconds", "peak GiB", "speed against stock opinf", "against hand-tuned"]]
    for name, (seconds, memory) in runs.items():
        rows.append(
            [
                name,
                f"{seconds:.1f}",
                f"{memory:.2f}",
                *(f"{peer / seconds:.1f}x" for peer in (stock, tuned)),
            ]
        )
    table(*rows)
    if hasattr(os, "posix_fadvise"):
        ours, peer = (cold_time(jobs[name], folder) for name in list(jobs)[2:0:-1])
        paragraph(f"Cold page cache: {ours:.1f} s, {peer / ours:.1f}x the hand-tuned script")
    shutil.rmtree(folder)
    saved_model(scratch, scratch / "out" / "anomaly.nc", repeats)


def saved_model(scratch, path, repeats):
    model = co2_opinf.load_model(path)
    place = {"lat": 19.5, "lon": -155.625}
    actions = {
        "load the model": lambda: co2_opinf.load_model(path),
        "save it": lambda: model.save(scratch / "copy.nc"),
        "one place's year": lambda: model.forecast(365).sel(place).load(),
        "the same, 100 members": lambda: model.forecast(365, members=100).sel(place).load(),
        "a region's yearly band": lambda: model.forecast(
            730, region={"lat": (30, 60)}, mean_over="year", quantiles=[0.05, 0.95]
        ).load(),
        "a year of global fields": lambda: model.forecast(365).load(),
        "a month of global fields, 20 members": lambda: model.forecast(30, members=20).load(),
    }
    rows = [["from a saved full-size `anomaly` model", "seconds", "peak GiB"]]
    rows += [
        [name, f"{best_time(action, repeats + 1):.3f}", ""] for name, action in actions.items()
    ]
    for name, steps in (("a year", 365), ("ten years", 3650)):
        out = scratch / "forecast.nc"
        seconds, memory = measure(command("forecast", path, "--steps", steps, "--out", out), 1)
        rows.append([f"`co2-opinf forecast`, {name}", f"{seconds:.1f}", f"{memory:.2f}"])
        out.unlink()
    table(*rows)


def scaling(scratch, repeats):
    sizes = {
        "1,000 days of 20,748 cells": (1000, (114, 182)),
        "ten times the days": (10_000, (114, 182)),
        "ten times the cells": (1000, FULL_GRID),
    }
    rows = [["record", "`paper`: seconds", "peak GiB", "all seven: seconds", "peak GiB"]]
    for name, (days, shape) in sizes.items():
        co2_opinf.write_granules(folder := scratch / "scaled", days, shape)
        runs = [measure(experiment(folder, methods), repeats) for methods in (["paper"], None)]
        rows.append([name, *(text for s, m in runs for text in (f"{s:.1f}", f"{m:.2f}"))])
        shutil.rmtree(folder)
    table(*rows)


def storage(scratch, repeats):
    field = co2_opinf.synthetic_xco2(2190, (181, 360), seed=1).astype("float32")
    rng = np.random.default_rng(0)
    ocean = field.where(np.sin(field["lon"] / 30) + np.cos(field["lat"] / 20) < 0.6)
    ocean = ocean.where(rng.random(ocean.shape, np.float32) > 0.05)
    zipped = {"XCO2": {"zlib": True, "complevel": 1}}

    def by_year(folder):
        folder.mkdir()
        for year, part in field.groupby("time.year"):
            part.to_netcdf(folder / f"{year}.nc", encoding=zipped)

    def zarr(**chunks):
        return lambda path: field.chunk(chunks).to_zarr(path, consolidated=False)

    writers = {
        "one plain file": ("plain.nc", field.to_netcdf),
        "one compressed file": ("zipped.nc", lambda path: field.to_netcdf(path, encoding=zipped)),
        "a compressed file per year": ("years", by_year),
        "Zarr chunked by time": ("time.zarr", zarr(time=30)),
        "Zarr chunked by space": ("space.zarr", zarr(lat=20, lon=20)),
        "land mask and 5% gaps": ("ocean.nc", ocean.to_netcdf),
        "a tiny file (120 x 7 x 12)": ("tiny.nc", field[:120, ::30, ::30].to_netcdf),
    }
    rows = [
        [
            "input",
            "`paper`: seconds",
            "peak GiB",
            "against hand-tuned",
            "its GiB",
            "all seven: seconds",
        ]
    ]
    for name, (file, write) in writers.items():
        write(path := scratch / file)
        ours, memory = measure(experiment(path, ["paper"]), repeats)
        peer, peer_memory = measure([PEERS, "hand-tuned", path], repeats)
        everything, _ = measure(experiment(path), 1)
        rows.append(
            [
                name,
                f"{ours:.1f}",
                f"{memory:.2f}",
                f"{peer / ours:.1f}x",
                f"{peer_memory:.2f}",
                f"{everything:.1f}",
            ]
        )
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    times = [
        best_time(lambda m=m: co2_opinf.run_experiment(field, methods=m), repeats)
        for m in (["paper"], None)
    ]
    table(
        *rows,
        ["an array in memory, without imports", f"{times[0]:.1f}", "", "", "", f"{times[1]:.1f}"],
    )


def commands(scratch, repeats):
    daily = co2_opinf.synthetic_xco2(360, (91, 180), seed=2)
    months = xr.date_range("1991-01-01", periods=360, freq="MS")
    daily.assign_coords(time=months).to_netcdf(scratch / "monthly.nc")
    jobs = {
        "`co2-opinf --help`": command("--help"),
        "`co2-opinf demo`": command("demo"),
        "`co2-opinf demo --out`": command("demo", "--out", scratch / "demo"),
        "`co2-opinf run`, 30 years of monthly 2-degree fields": command(
            "run", scratch / "monthly.nc"
        ),
    }
    table(
        ["command", "seconds"],
        *([name, f"{measure(job, repeats)[0]:.2f}"] for name, job in jobs.items()),
    )


PARTS = {part.__name__: part for part in (paper_job, scaling, storage, commands, refits, features)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--scratch", type=Path)
    parser.add_argument("--released", type=Path)
    options = parser.parse_args()
    PARTS["paper_job"] = partial(paper_job, released=options.released)
    print("All data is synthetic.\n", flush=True)
    for part in options.only or PARTS:
        with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
            PARTS[part](Path(folder), options.repeats)
        sys.stdout.flush()
