"""The command line. Each command imports what it needs, so that --help is quick."""

import json
import os
import re
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import co2_opinf
from co2_opinf.checks import printable
from co2_opinf.marks import REPORT, SAVED_MODELS, is_ours
from co2_opinf.reading.finding import find, format_of, is_address
from co2_opinf.reading.selection import Column
from co2_opinf.writing import (
    FORECAST_FORMATS,
    check_destination,
    check_figure_destination,
    check_model_destination,
    check_report_destination,
    format_of_output,
    save_figure,
)

if TYPE_CHECKING:
    from co2_opinf.experiment.result import Result

_DATE = "YYYY-MM[-DD]"


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # Being told to stop then removes a half-written file, as Ctrl-C does.
        earlier = signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
        try:
            return super().invoke(ctx)
        except (co2_opinf.Error, PermissionError) as error:
            raise click.ClickException(printable(str(error))) from None
        except MemoryError:
            raise click.ClickException(
                "Out of memory. Use a coarser grid or fewer modes."
            ) from None
        finally:
            signal.signal(signal.SIGTERM, earlier)


def _options(*options: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def decorate(command: Any) -> Any:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


def _number_or_text(text: str | None) -> Any:
    try:
        return text and json.loads(text.lower().replace(".", "0.", text.startswith(".")))
    except ValueError:
        return text


def _assignments(
    ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, Any]:
    if not all("=" in text for text in texts):
        raise click.BadParameter(f"write {option.metavar}.")
    return {name: _number_or_text(value) for name, value in (text.split("=", 1) for text in texts)}


def _columns(
    ctx: click.Context, option: click.Parameter, texts: tuple[str, ...]
) -> dict[str, Column] | None:
    columns = {}
    for name, _, source in (text.partition("=") for text in texts):
        if not (name and source) or name in columns:
            raise click.BadParameter(f"write {option.metavar}, with each name once.")
        path, _, variable = source.rpartition(":")
        # A colon may also follow a drive's letter, or be part of an address's port or query.
        if is_address(source):
            is_path = path.count("/") < 3 or ("?" in path and not variable[:1].isalpha())
        else:
            is_path = len(path) < 2 or "\\" in variable or Path(source).expanduser().exists()
        columns[name] = Column(source, None) if is_path else Column(path, variable)
    return columns or None


def _pair(ctx: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or text.lower() == "none":
        return text and (None, None)
    try:
        low, high = (
            None if end.strip().lower() in ("", "none") else float(end) for end in text.split(",")
        )
    except ValueError:
        raise click.BadParameter(
            "write LOW,HIGH such as 0,1; leave out a side that has no bound."
        ) from None
    return low, high


def _region(ctx: click.Context, option: click.Parameter, text: str | None) -> Any:
    if text is None or text == "all":
        return text
    if "=" not in text or Path(text).exists():
        return Column(text, None)
    ranges = (part.partition("=")[::2] for part in text.split(","))
    return {name.strip(): _extent(ends) for name, ends in ranges}


def _extent(text: str) -> Any:
    """A range, as in 30:60, or labels, as in MLO+SPO."""
    labels = [label.strip() for label in re.split(r":|(?<![\d.][eE])(?<=.)\+", text)]
    numbers = [_number_or_text(label) for label in labels]
    ends = numbers if all(type(each) in (int, float) for each in numbers) else labels
    return tuple(ends) if ":" in text else ends


def _one_or_list(ctx: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
    return list(values) if len(values) > 1 else next(iter(values), None)


_dates = _options(
    click.option("--start", metavar=_DATE, help="First month or day."),
    click.option("--end", metavar=_DATE, help="Last month or day, which is included."),
)
_reading = _options(
    click.option("--time", metavar="NAME", help="The time axis, if it cannot be found."),
    click.option(
        "--missing",
        type=float,
        multiple=True,
        callback=_one_or_list,
        help="A flag for missing values, such as -9999; repeatable.",
    ),
    click.option(
        "--predictor",
        "predictors",
        multiple=True,
        metavar="NAME=FILE[:VARIABLE]",
        callback=_columns,
        help="A field or series that is known up to the start; repeatable.",
    ),
    click.option(
        "--forcing",
        multiple=True,
        metavar="NAME=FILE[:VARIABLE]",
        callback=_columns,
        help="A series that is known for the future too; repeatable.",
    ),
)
_field = _options(
    click.option(
        "--variable",
        metavar="NAME",
        multiple=True,
        callback=_one_or_list,
        help="Needed if the files hold several; repeat it for one model of several.",
    ),
    click.option(
        "--label", metavar="TEXT", help="What to call the field in figures and summaries."
    ),
    click.option("--units", metavar="TEXT", help="Its units, if the source states none."),
    _dates,
    _reading,
    click.option("--runs", metavar="DIM", help="A dimension of independent runs."),
    click.option(
        "--bounds",
        metavar="LOW,HIGH",
        callback=_pair,
        help="What the variable can be, such as 0,1 or 0, or none. Default: found.",
    ),
    click.option(
        "--modes", type=int, help="POD modes. Default: 5 for paper, up to 16 for anomaly."
    ),
    click.option("--period", type=float, help="Steps in a cycle, for a time axis without dates."),
)
_results = click.option(
    "--out", metavar="DIR", help="Save the report, figures, scores and models in this folder."
)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(co2_opinf.__version__)
def main() -> None:
    """Operator Inference forecasts of global CO2 and other gridded climate fields.

    A SOURCE is a netCDF or GRIB file, a table, a folder of them, a glob, a Zarr store or an
    http(s) address.
    """


@main.command()
@_results
def demo(out: str | None) -> None:
    """Run the whole job offline, on synthetic CO2."""
    _check_results(out)
    result = co2_opinf.run_experiment(co2_opinf.synthetic_xco2())
    _present(replace(result, command="co2-opinf demo"), out)


@main.command()
@_dates
def download(start: str | None, end: str | None) -> None:
    """Fetch NASA's OCO-2 record into the cache.

    By default, the paper's days: 2015-01-01 to 2021-10-30, 8.4 GB. It needs an Earthdata login.
    """
    from co2_opinf.oco2.cache import fetch_granules
    from co2_opinf.reading.downloads import cache_folder

    paths = fetch_granules(start, end)
    _say(f"{len(paths):,} granules are in {cache_folder()}")


@main.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@_field
@click.option(
    "--train", metavar="T", help="Steps to train on: a count, a fraction, or the last date."
)
@click.option("--refit", type=int, metavar="N", help="Fit again every N steps after training ends.")
@click.option(
    "--method", "methods", multiple=True, metavar="NAME", help="Run only this one; repeatable."
)
@click.option(
    "--lead", "leads", multiple=True, type=int, help="A lead to judge, in steps; repeatable."
)
@click.option(
    "--set",
    "fixed",
    multiple=True,
    metavar="METHOD.NAME=VALUE",
    callback=_assignments,
    help="Fix a setting, such as anomaly.degree=1; repeatable.",
)
@_results
def run(
    sources: tuple[str, ...],
    train: str | None,
    methods: tuple[str, ...],
    leads: tuple[int, ...],
    fixed: dict[str, Any],
    out: str | None,
    **field: Any,
) -> None:
    """Train on the first part of a field; score on the rest.

    The methods are paper, anomaly, persistence, climatology, trend, damped, drift and, with
    forcing, scaling. Without a SOURCE, this is the paper's
    experiment on the OCO-2 record, which it downloads.
    """
    _check_results(out, methods)
    settings: dict[str, dict[str, Any]] = {}
    for name, value in fixed.items():
        method, _, setting = name.partition(".")
        settings.setdefault(method, {})[setting] = value
    with _cluster():
        result = co2_opinf.run_experiment(
            sources or None,
            train=_number_or_text(train),
            methods=methods or None,
            leads=leads or None,
            settings=settings or None,
            **field,
        )
    _present(result, out)


@main.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@_field
@click.option("--method", default="anomaly", show_default=True, help="Or paper, or a reference.")
@click.option(
    "--set",
    "fixed",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_assignments,
    help="Fix a setting, such as degree=1; repeatable.",
)
@click.option("--out", required=True, metavar="FILE", help="The model file to write.")
def fit(sources: tuple[str, ...], fixed: dict[str, Any], out: str, **options: Any) -> None:
    """Fit one method to all of a field, and save the model."""
    from co2_opinf.methods.catalogue import method_with

    drivers = [*(options["predictors"] or {}).values(), *(options["forcing"] or {}).values()]
    _check_output(out, (*sources, *(each.path for each in drivers)))
    check_model_destination(out)
    settings = {name.removeprefix(f"{options['method']}."): value for name, value in fixed.items()}
    method_with(options["method"], None, settings)
    with _cluster():
        model = co2_opinf.fit(sources, **(options | settings))
    model.save(out)
    _say(f"{model}\nSaved {out}")


@main.command()
@click.argument("model_file", metavar="MODEL")
@click.option("--steps", type=int, help="How many steps to forecast.")
@click.option("--until", metavar=_DATE, help="Or the last month or day to forecast.")
@click.option(
    "--initial", multiple=True, metavar="SOURCE", help="Start from the end of this newer field."
)
@click.option(
    "--quantile", "quantiles", multiple=True, type=float, help="Such as 0.05; repeatable."
)
@click.option("--members", type=int, help="Size of an ensemble.")
@click.option("--seed", default=0, show_default=True, help="Seed of the ensemble.")
@click.option("--terciles", is_flag=True, help="Odds of each third of the training climate.")
@click.option("--above", type=float, metavar="VALUE", help="The probability of a value above this.")
@click.option("--parts", is_flag=True, help="Cycle, trend, past and drivers, which add up to it.")
@click.option(
    "--region",
    metavar="REGION",
    callback=_region,
    help="Mean over 'all', ranges such as lat=30:60,lon=190:240, labels such as station=MLO+SPO, "
    "or a netCDF mask.",
)
@click.option(
    "--mean-over",
    metavar="PERIOD",
    help="Mean of each whole month, season or year, or of a run of months such as OND.",
)
@click.option("--since", metavar=_DATE, help="Put the observed steps from this date on first.")
@click.option("--rise", is_flag=True, help="Each value less the one a year earlier.")
@click.option("--anomalies", is_flag=True, help="Departures from the training climatology.")
@_reading
@click.option("--out", metavar="FILE", help="The file to write: .nc or .csv.")
@click.option("--plot", metavar="FILE", help="A figure to write: .png, .svg or .pdf.")
def forecast(
    model_file: str,
    initial: tuple[str, ...],
    quantiles: tuple[float, ...],
    out: str | None,
    plot: str | None,
    **options: Any,
) -> None:
    """Forecast with a saved model, and print a few values: of a field, its area mean."""
    from co2_opinf.forecasting.labelled import ABOUT
    from co2_opinf.forecasting.regions import Region
    from co2_opinf.presentation.announcement import MOST_PLACES, announcement

    model, inputs = co2_opinf.load_model(model_file), [model_file]
    if isinstance(options["region"], Column):
        inputs.append(options["region"].path)
        options["region"] = _mask(options["region"].path)
    inputs += model.sources
    if out:
        format_of_output(out, "a forecast", FORECAST_FORMATS)
        check_destination(out, inputs)
        _check_output(out, initial)
    if plot:
        check_figure_destination(plot, inputs)
    options |= {"initial": initial or None, "quantiles": sorted(set(quantiles)) or None}
    grids = [Region.of(own.frame, options["region"]).grid for own in model.variables.values()]
    are_few = max(grid.size for grid in grids) <= MOST_PLACES
    if not (out or plot or are_few) and options["region"] is None:
        options["region"] = "all"
    values = model.forecast(**options)
    if out:
        model.write_forecast(values, out)
    if plot:
        figure = co2_opinf.plot_forecast(model, **options)
        save_figure(figure, plot, [*inputs, *values.encoding[ABOUT].sources])
    files = [name for name in (out, plot) if name]
    _say(announcement(model, values, files, are_few or not files))


def _mask(path: str) -> Any:
    from co2_opinf.reading.netcdf import open_groups

    file = Path(path).expanduser()
    if not file.exists() or format_of(file) != "netcdf":
        raise click.BadParameter(
            f"{path} is not 'all', ranges such as lat=30:60, or a netCDF file.",
            param_hint="--region",
        )
    masks = open_groups(file)[""].data_vars
    if len(masks) != 1:
        raise click.BadParameter(f"{path} must hold one variable, the mask.", param_hint="--region")
    return next(iter(masks.values())).load()


def _check_output(out: str, sources: tuple[str, ...]) -> None:
    """Refuse `out` before the work. Whether a file of ours is an input shows only on reading."""
    local = [source for source in sources if not is_address(source)]
    if local and not is_ours(Path(out).expanduser()):
        check_destination(out, [*(files := find(local)).paths, *files.tables])
    else:
        check_destination(out)


def _check_results(out: str | None, methods: tuple[str, ...] = ()) -> None:
    """Refuse, before the work, a folder in which the files of every result cannot be saved."""
    if out is not None:
        models = [f"{name}.nc" for name in SAVED_MODELS if name in methods or not methods]
        for name in (REPORT, "scores.csv", "skill.nc", *models):
            check_report_destination(out, name)


def _present(result: "Result", out: str | None) -> None:
    # A console that fails must not cost the files, nor a disk that fails the scores.
    try:
        saved = None if out is None else result.save(out)
    finally:
        _say(result.summary())
    if saved:
        _say(f"\nSaved {saved}, with the scores, figures and models.")


def _say(text: str) -> None:
    """Print `text`, whatever the console's encoding, and whether or not anyone still reads."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    try:
        click.echo(text.encode(encoding, "backslashreplace").decode(encoding))
    except OSError as error:
        # Python would try to flush it once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            raise click.ClickException(
                f"The work is done, but standard output cannot be written ({error.strerror})."
            ) from None


@contextmanager
def _cluster() -> Iterator[None]:
    """Connect to the scheduler that Dask's own configuration names, if it names one."""
    import dask

    address = dask.config.get("scheduler-address", None)
    if not address:
        yield
        return
    from distributed import Client

    try:
        client = Client(address)
    except (OSError, ValueError) as error:
        raise click.ClickException(
            f"No Dask scheduler could be reached at {address} ({error}). Start it, or "
            "unset DASK_SCHEDULER_ADDRESS."
        ) from None
    with client:
        yield
