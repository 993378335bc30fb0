"""The report page, the CSV of scores, and the figures as PNG."""

import csv
from base64 import b64encode
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader

from co2_opinf.checks import printable
from co2_opinf.field.output import csv_text
from co2_opinf.presentation import summary
from co2_opinf.presentation.wording import listed, method_line
from co2_opinf.training import library_versions
from co2_opinf.verification.outcome import Outcome


def figure_images(outcomes: list[Outcome]) -> dict[str, bytes]:
    """Every figure that this result has, as PNG, by name."""
    # Printing a result should not wait for matplotlib.
    from co2_opinf.presentation.gallery import exhibits

    return {each.name: each.png() for own in exhibits(outcomes).values() for each in own}


def report_page(outcomes: list[Outcome], command: str, images: dict[str, bytes]) -> str:
    """One HTML page that needs no other file."""
    from co2_opinf.presentation.gallery import exhibits

    labels = [outcome.frame.grid.label for outcome in outcomes]
    return _render(
        "report.html",
        outcomes,
        title=f"Forecasts of {listed(labels, 4)}",
        methods={name: method_line(name) for name in outcomes[0].methods},
        exhibits=exhibits(outcomes),
        images={name: b64encode(png).decode() for name, png in images.items()},
        has_correlation=any(own.has_telling_correlation for own in outcomes),
        command=command,
        versions=", ".join(f"{name} {number}" for name, number in library_versions().items()),
    )


def notebook_view(outcomes: list[Outcome]) -> str:
    return _render("notebook.html", outcomes)


def scores_csv(outcomes: list[Outcome]) -> str:
    table = pd.concat(
        own.scores.reset_index().assign(
            variable=printable(own.frame.grid.name or ""), units=own.frame.grid.units
        )
        for own in outcomes
    )
    if outcomes[0].is_synthetic:
        table["data"] = "synthetic"
    return csv_text(table, quoting=csv.QUOTE_MINIMAL)


def _render(template: str, outcomes: list[Outcome], **more: Any) -> str:
    pages = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    return pages.get_template(template).render(
        warning=outcomes[0].is_synthetic and summary.SYNTHETIC_WARNING,
        verdicts=summary.verdicts(outcomes),
        design=summary.design(outcomes),
        variables=[(own.variable, own.frame.grid, summary.sections(own)) for own in outcomes],
        **more,
    )
