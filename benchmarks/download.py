"""Download throughput against a plain pooch loop, on a loopback server with added latency.

    python benchmarks/download.py [--days 100] [--latency 0.05]

Both fetch the same full-size synthetic granules into an empty cache. With a password, pooch logs
in again for each file; with a token it does not, which is the harder comparison.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit

import pooch

from co2_opinf.oco2.cache import fetch_granules
from co2_opinf.oco2.granules import scan_granule
from co2_opinf.oco2.synthetic import write_granules

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from earthdata_server import EarthdataServer

TARGET = 3


def plain_pooch(granules: list[Path]) -> list[Path]:
    token = os.environ["EARTHDATA_TOKEN"]
    downloader = pooch.HTTPDownloader(headers={"Authorization": f"Bearer {token}"} if token else {})
    # NASA's names hold the year at this place.
    registry = {f"{path.name[20:24]}/{path.name}": None for path in granules}
    url = os.environ["CO2_OPINF_DATA_URL"] + "/"
    cache = pooch.create(os.environ["CO2_OPINF_CACHE"], url, registry=registry)
    return [Path(cache.fetch(name, downloader=downloader)) for name in registry]


def ours(granules: list[Path]) -> list[Path]:
    start, end = (scan_granule(granules[index]).time for index in (0, -1))
    return fetch_granules(start, end, progress=False)


def megabytes_per_second(fetch: Callable[[list[Path]], list[Path]], granules: list[Path]) -> float:
    with TemporaryDirectory() as cache:
        os.environ["CO2_OPINF_CACHE"] = cache
        began = time.perf_counter()
        fetched = fetch(granules)
        seconds = time.perf_counter() - began
        for copy, original in zip(fetched, granules, strict=True):
            assert copy.read_bytes() == original.read_bytes(), f"{copy.name} differs"
        return sum(path.stat().st_size for path in fetched) / 1e6 / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=int, default=100, help="number of granules")
    parser.add_argument("--latency", type=float, default=0.05, help="seconds added per request")
    options = parser.parse_args()
    pooch.get_logger().setLevel("WARNING")

    with (
        TemporaryDirectory() as folder,
        EarthdataServer(folder, latency=options.latency) as server,
    ):
        granules = write_granules(folder, options.days)
        # requests can send no password beyond Latin-1, and finds it after a redirect only in netrc.
        server.password = "plain"
        netrc = Path(folder) / "netrc"
        host = urlsplit(server.origins["login"]).hostname
        netrc.write_text(f"machine {host} login {server.username} password {server.password}")
        os.environ.update(server.environment, NETRC=str(netrc), no_proxy="*")

        print(f"{options.days} granules, {options.latency * 1000:.0f} ms added to each request")
        for login, token in (("password", ""), ("token", server.token)):
            os.environ["EARTHDATA_TOKEN"] = token
            plain, fast = (megabytes_per_second(fetch, granules) for fetch in (plain_pooch, ours))
            print(
                f"{login:8}  pooch loop {plain:5.1f} MB/s  co2_opinf {fast:5.1f} MB/s  "
                f"ratio {fast / plain:.1f}x (target {TARGET}x)"
            )


if __name__ == "__main__":
    main()
