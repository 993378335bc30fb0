"""The report page, the CSV of scores, and the figures as PNG."""

import re
from base64 import b64encode
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader

from co2_opinf.checks import printable
from co2_opinf.presentation import summary
from co2_opinf.presentation.subject import Subject
from co2_opinf.presentation.wording import listed, method_line
from co2_opinf.training import library_versions
from co2_opinf.verification.outcome import Experiment

# A spreadsheet runs a cell that begins like this.
_FORMULA = re.compile(r"^(?=\s*[=+\-@]|[\t\r])")


def figure_images(experiment: Experiment) -> dict[str, bytes]:
    """Every figure that this result has, as PNG, by name."""
    # Printing a result should not wait for matplotlib.
    from co2_opinf.presentation.gallery import exhibits

    return {each.name: each.png() for own in exhibits(experiment).values() for each in own}


def report_page(experiment: Experiment, images: dict[str, bytes]) -> str:
    """One HTML page that needs no other file."""
    from co2_opinf.presentation.gallery import exhibits

    labels = [outcome.frame.grid.label for outcome in experiment.outcomes.values()]
    return _render(
        "report.html",
        experiment,
        title=f"Forecasts of {listed(labels, 4)}",
        methods={name: method_line(name) for name in experiment.outcome().methods},
        exhibits=exhibits(experiment),
        images={name: b64encode(png).decode() for name, png in images.items()},
        command=experiment.command,
        versions=", ".join(f"{name} {number}" for name, number in library_versions().items()),
    )


def notebook_view(experiment: Experiment) -> str:
    return _render("notebook.html", experiment)


def scores_csv(experiment: Experiment) -> str:
    subjects = Subject.all_of(experiment)
    table = pd.concat(
        own.outcome.scores.reset_index().assign(
            variable=printable(own.frame.grid.name or ""), units=own.frame.grid.units
        )
        for own in subjects
    )
    if subjects[0].is_synthetic:
        table["data"] = "synthetic"
    inert = table.map(lambda cell: _FORMULA.sub("'", cell) if isinstance(cell, str) else cell)
    return inert.to_csv(index=False, lineterminator="\n")


def _render(template: str, experiment: Experiment, **more: Any) -> str:
    subjects = Subject.all_of(experiment)
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    return pages.get_template(template).render(
        warning=subjects[0].is_synthetic and summary.SYNTHETIC_WARNING,
        verdicts=summary.verdicts(experiment),
        design=summary.design(experiment),
        variables=[
            (own.outcome.variable, own.frame.grid, summary.sections(own)) for own in subjects
        ],
        **more,
    )
