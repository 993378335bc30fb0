"""An experiment in words and small tables, for the terminal and for the report."""

from dataclasses import dataclass, field
from textwrap import fill

import numpy as np

from co2_opinf.checks import printable
from co2_opinf.methods.anomaly.forecaster import Anomaly
from co2_opinf.model import settings_text
from co2_opinf.oco2 import published
from co2_opinf.verification.comparison import CONFIDENCE, Comparison
from co2_opinf.verification.outcome import Experiment, Outcome

SYNTHETIC_WARNING = "SYNTHETIC DATA: these results say nothing about the real world."

_WIDTH = 100
_DECAY_TIMES_SHOWN = 8


@dataclass(frozen=True)
class Section:
    """A title, a table whose first row is its header, and sentences to go below it."""

    title: str
    table: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def sections(outcome: Outcome) -> list[Section]:
    makers = (_scores, _published, _skill, _area_mean, _models, _data)
    return [section for make in makers if (section := make(outcome))]


def as_text(experiment: Experiment) -> str:
    """The whole summary, for a terminal."""
    outcome = experiment.outcome()
    blocks = [[SYNTHETIC_WARNING]] if outcome.frame.grid.is_synthetic else []
    for section in sections(outcome):
        widths = [max(map(len, column)) for column in zip(*section.table, strict=True)]
        rows = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
            for row in section.table
        ]
        blocks.append(
            [section.title, *(f"  {row}" for row in rows), *map(_indented, section.notes)]
        )
    blocks.append([fill(verdict(outcome), _WIDTH)])
    return printable("\n\n".join("\n".join(block) for block in blocks))


def verdict(outcome: Outcome) -> str:
    """How the leading model compares with the best reference."""
    name = next(iter(outcome.contenders), "")
    overall = outcome.comparison(name)
    if overall is None:
        rmse = outcome.scores["rmse"].dropna()
        if rmse.empty:
            return "No method gave a forecast of the test interval."
        lowest = f"{_number(rmse.min())} {outcome.frame.grid.units}".rstrip()
        reason = "a model that does not diverge" if outcome.failures else "a model"
        return (
            f"The lowest test RMSE is that of '{rmse.idxmin()}', {lowest}. "
            f"A verdict needs both a reference and {reason}."
        )
    rival = f"the best reference, '{overall.reference}'"
    if overall.is_better:
        standing = f"better than {rival}"
    elif overall.is_worse:
        standing = f"no better than {rival}, and in fact worse"
    elif overall.beats_reference:
        standing = f"no better than each cell's plain mean, and only fits less noise than {rival}"
    else:
        standing = f"no better than {rival}, as far as this test can tell"
    interval = (
        "too few test steps for an interval"
        if np.isnan(overall.low)
        else f"{CONFIDENCE:.0%} block-bootstrap interval {overall.low:.2f} to {overall.high:.2f}"
    )
    text = (
        f"Over the test interval '{name}' is {standing}: "
        f"its RMSE is {overall.ratio:.2f} times as large ({interval})."
    )
    wins = [str(lead) for lead, c in _by_lead(outcome, name).items() if c and c.is_better]
    if wins:
        leads = f"lead{'s' * (len(wins) > 1)} {', '.join(wins)}"
        text += f" Restarted from observed states, it wins at {leads}."
    return text


def _scores(outcome: Outcome) -> Section:
    steps = len(outcome.verification.steps)
    table = [["method", "RMSE", "bias", "NRMSE"]]
    for name, row in outcome.scores.iterrows():
        figures = [_number(row["rmse"]), _number(row["bias"]), _percent(row["nrmse"], 2)]
        table.append(
            [str(name), *(["diverged", "-", "-"] if name in outcome.failures else figures)]
        )
    notes = [f"{name}: {reason}" for name, reason in outcome.failures.items()]
    return Section(
        f"One forecast of {outcome.frame.grid.label} over {steps:,} test steps", table, notes
    )


def _published(outcome: Outcome) -> Section | None:
    model = outcome.fitted.get("paper")
    if not model or not published.is_paper_setup(outcome.matrix.record, outcome.train_count):
        return None
    ours = [
        model.forecaster.pod[1].sum(),
        model.forecaster.pod[1][0],
        outcome.scores["nrmse"]["paper"],
    ]
    theirs = [
        f"{published.ENERGY:.1%}",
        f"{published.FIRST_MODE_ENERGY:.1%}",
        f"about {published.NRMSE:.0%}",
    ]
    return Section(
        f"Beside the figures published by {published.CITATION}",
        [
            ["", "modes", "energy kept", "in the first mode", "NRMSE"],
            ["published", str(published.MODES), *theirs],
            [
                "this run",
                str(len(model.forecaster.pod[1])),
                *(_percent(value, 1) for value in ours),
            ],
        ],
    )


def _skill(outcome: Outcome) -> Section | None:
    skill = outcome.skill
    if skill.sizes["lead"] == 0:
        return None
    table = [["lead", *map(str, skill["lead"].values)]]
    for name, rmse in zip(outcome.methods, skill["rmse"].values, strict=True):
        table.append([name, *map(_number, rmse)])
    notes = []
    if skill["rmse"].sel(model=[*outcome.models]).isnull().any():
        notes.append("A dash: some restart diverged by that lead.")
    name = next(iter(outcome.contenders), "")
    comparisons = list(_by_lead(outcome, name).values())
    if any(comparisons):
        table.append(
            [f"{name} / best ref.", *(f"{c.ratio:.2f}" if c else "-" for c in comparisons)]
        )
        table.append([f"  {CONFIDENCE:.0%} interval", *map(_interval, comparisons)])
    if "anomaly" in outcome.models:
        own = skill.sel(model="anomaly")
        table.append(["anomaly CRPS", *map(_number, own["crps"].values)])
        table.append(["  90% band covers", *map(_percent, own["coverage"].values)])
    table.append(["forecasts", *map(str, skill["origins"].values)])
    if cells := outcome.restarts.sampled_cells:
        notes.append(f"CRPS and coverage are from a seeded sample of {cells:,} cells.")
    step = outcome.frame.clock.step_label
    return Section(
        f"RMSE by lead, in steps of {step}, restarted from observed test states", table, notes
    )


def _area_mean(outcome: Outcome) -> Section | None:
    figures, clock = outcome.area_mean, outcome.frame.clock
    if figures.isna().all(axis=None):
        return Section(
            "Area mean", notes=["The test interval is too short to tell growth from season."]
        )
    per = "cycle" if clock.period else "year" if clock.calendar else "step"
    table = [["", f"growth per {per}", "seasonal amplitude, peak to trough"]]
    table += [[str(name), *map(_number, row)] for name, row in figures.iterrows()]
    return Section(f"Area mean of {outcome.frame.grid.label} in the test interval", table)


def _models(outcome: Outcome) -> Section | None:
    notes = []
    for name, model in outcome.fitted.items():
        facts = [f"{name}: {settings_text(model.settings)}."]
        if model.forecaster.pod[1].size:
            of = "the anomalies' variance" if name == "anomaly" else "the variance"
            facts.append(
                f"Energy kept: {model.forecaster.pod[1].sum():.2%} of {of}, {model.forecaster.pod[1][0]:.2%} in mode 1."
            )
        if name in outcome.projection_error:
            facts.append(
                f"Test RMSE of projection alone: {_number(outcome.projection_error[name])}."
            )
        if isinstance(model.forecaster, Anomaly):
            times = model.forecaster.correlation_times()[:_DECAY_TIMES_SHOWN]
            listed = ", ".join(f"{time:.3g}" for time in times)
            facts.append(f"Decay times of the leading modes, in steps: {listed}.")
        if model.settings:
            notes.append(" ".join(facts))
    return Section("Settings", notes=notes) if notes else None


def _data(outcome: Outcome) -> Section:
    record, frame, count = outcome.matrix.record, outcome.frame, outcome.train_count
    grid, _steps = frame.grid, outcome.matrix.steps
    shape = " x ".join(f"{size} {dim}" for dim, size in grid.sizes.items()) or "one series"
    notes = [
        f"{grid.label} on {shape}, from {record.origin}.",
        f"Steps of {frame.clock.step_label}. Trained on {count:,} ({record.label(0)} to "
        f"{record.label(count - 1)}), tested on {len(record) - count:,} (to {record.label(-1)}).",
        f"Area weights from {grid.areas[1]}.",
    ]
    notes += [n for own in [*outcome.fitted.values()][:1] for n in own.provenance["notes"]]
    return Section("Data", notes=notes)


def _by_lead(outcome: Outcome, name: str) -> dict[int, Comparison | None]:
    return {lead: outcome.comparison(name, lead) for lead in outcome.restarts.leads.tolist()}


def _interval(comparison: Comparison | None) -> str:
    known = comparison is not None and not np.isnan(comparison.low)
    return f"{comparison.low:.2f}-{comparison.high:.2f}" if comparison and known else "-"


def _number(value: float) -> str:
    return (
        "-"
        if np.isnan(value)
        else f"{value:.0f}"
        if 1000 <= abs(value) < 1e6
        else f"{value:#.3g}".rstrip(".")
    )


def _percent(value: float, digits: int = 0) -> str:
    return "-" if np.isnan(value) else f"{value:.{digits}%}"


def _indented(note: str) -> str:
    return fill(
        note,
        _WIDTH,
        initial_indent="  ",
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
