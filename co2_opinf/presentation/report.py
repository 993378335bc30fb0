"""The report page, the CSV of scores, and the figures as PNG."""

import re
import warnings
from base64 import b64encode
from io import BytesIO
from typing import Any

from jinja2 import Environment, PackageLoader

from co2_opinf.presentation import summary
from co2_opinf.training import library_versions
from co2_opinf.verification.outcome import Experiment

_DOTS_PER_INCH = 110
# A spreadsheet runs a cell that begins like this.
_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")


def figure_images(experiment: Experiment) -> dict[str, bytes]:
    """Every figure that this result has, as PNG, by name."""
    from co2_opinf.presentation.maps import plot_maps, plot_modes
    from co2_opinf.presentation.series import plot_area_mean, plot_latent, plot_skill

    outcome = experiment.outcome()
    figures = {"area_mean": plot_area_mean(outcome)}
    if outcome.restarts.leads.size:
        figures["skill"] = plot_skill(outcome)
    if len(outcome.failures) < len(outcome.methods):
        figures["maps"] = plot_maps(outcome)
    for name, model in outcome.fitted.items():
        if model.forecaster.pod[1].size:
            figures[f"latent_{name}"] = plot_latent(outcome, name)
            figures[f"modes_{name}"] = plot_modes(outcome, name)
    images = {}
    for name, figure in figures.items():
        with warnings.catch_warnings():
            # A letter that the font lacks shows as a box, and the tables spell it out.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure.savefig(
                png := BytesIO(), format="png", dpi=_DOTS_PER_INCH, pil_kwargs={"compress_level": 3}
            )
        images[name] = png.getvalue()
    return images


def report_page(experiment: Experiment, images: dict[str, bytes]) -> str:
    """One HTML page that needs no other file."""
    return _render(
        "report.html",
        experiment,
        title=f"Forecasts of {experiment.outcome().frame.grid.label}",
        figures={name: b64encode(png).decode() for name, png in images.items()},
        command=experiment.command,
        versions=", ".join(f"{name} {number}" for name, number in library_versions().items()),
    )


def notebook_view(experiment: Experiment) -> str:
    return _render("tables.html", experiment)


def scores_csv(experiment: Experiment) -> str:
    outcome = experiment.outcome()
    grid = outcome.frame.grid
    table = outcome.scores.reset_index().assign(variable=grid.name or "", units=grid.units)
    if grid.is_synthetic:
        table["data"] = "synthetic"
    inert = table.map(lambda cell: _FORMULA.sub("'", cell) if isinstance(cell, str) else cell)
    return inert.to_csv(index=False, lineterminator="\n")


def _render(template: str, experiment: Experiment, **more: Any) -> str:
    outcome = experiment.outcome()
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    return pages.get_template(template).render(
        warning=outcome.frame.grid.is_synthetic and summary.SYNTHETIC_WARNING,
        verdict=summary.verdict(outcome),
        sections=summary.sections(outcome),
        **more,
    )
