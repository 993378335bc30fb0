"""An experiment in words and small tables, for the terminal and for the report."""

from collections.abc import Callable
from dataclasses import dataclass, field
from textwrap import fill
from typing import Any

import numpy as np

from co2_opinf.arrays import Flags, Ints
from co2_opinf.checks import printable
from co2_opinf.field.steps import on_clock, run_of
from co2_opinf.methods.catalogue import REFERENCES
from co2_opinf.model import settings_text
from co2_opinf.oco2 import published
from co2_opinf.presentation.wording import counted, duration, listed, number, percent
from co2_opinf.training import gap_notes
from co2_opinf.verification.comparison import CONFIDENCE, Comparison
from co2_opinf.verification.outcome import Outcome

SYNTHETIC_WARNING = "SYNTHETIC DATA: these results say nothing about the real world."

_WIDTH = 100
_DECAY_TIMES_SHOWN = 8


@dataclass(frozen=True)
class Section:
    """A title, a table whose first row is its header, and sentences to go below it."""

    title: str
    table: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def sections(outcome: Outcome) -> dict[str, Section]:
    """Those that one variable has, by topic."""
    made = {
        "scores": _scores(outcome),
        "published": _published(outcome),
        "skill": _skill(outcome),
        "area_mean": _area_mean(outcome),
        "settings": _settings(outcome),
        "data": _data(outcome),
    }
    return {topic: section for topic, section in made.items() if section}


def design(outcomes: list[Outcome]) -> Section | None:
    """What holds for all variables: runs, predictors, forcing and refits."""
    inputs, outcome, notes = outcomes[0].inputs, outcomes[0], []
    if len(inputs.fields) > 1 and "anomaly" in outcome.models:
        notes.append(
            f"'anomaly' forecasts each of {listed([*inputs.fields])} from the past of all."
        )
    if inputs.runs:
        labels = [str(label) for label in inputs.first.labels]
        notes.append(
            f"{counted(len(labels), 'run')} along {inputs.runs}: {listed(labels)}. Each method is "
            "fitted to all of them at once, and steps and scores are of all together."
        )
    if inputs.predictors:
        notes.append(
            f"Predictors: {', '.join(inputs.predictors)}. Only 'anomaly' uses them, and only as "
            "far as they are known at the start of a forecast."
        )
    if inputs.forcing:
        users = [f"'{name}'" for name, own in outcome.models.items() if own.forcing]
        notes.append(
            f"Forcing: {', '.join(inputs.forcing)}. Its values in the test interval were given "
            f"to {', '.join(users) or 'no method'}."
        )
    if outcome.refit and (refits := len(outcome.stages) - 1):
        every = duration(outcome.frame.clock, outcome.refit)
        notes.append(
            f"Refits: {refits:,}, one every {every}, each chosen and fitted on the past alone. "
            "A restarted forecast uses the latest; the one long forecast and the settings are "
            "those of the first fit."
        )
    return Section("Experiment", notes=notes) if notes else None


def verdicts(outcomes: list[Outcome]) -> list[str]:
    """For each variable, how the leading model compares with the best reference."""
    found = [f"{own.variable}: " * (len(outcomes) > 1) + _verdict(own) for own in outcomes]
    if any(own.forcing for own in outcomes[0].models.values()):
        found.append(
            "These scores are conditional on the true forcing: a real forecast, which has to "
            "assume the forcing, has that error too."
        )
    return found


def correlation_note(outcome: Outcome) -> str | None:
    """Why the anomaly correlation is left out, if it is."""
    if outcome.has_telling_correlation:
        return None
    return (
        "The anomaly correlation is left out: the trend alone would give "
        f"{outcome.verification.trend_correlation:.2f}, so it says nothing of a forecast's skill."
    )


def as_text(outcomes: list[Outcome]) -> str:
    """The whole summary, for a terminal."""
    blocks = [[SYNTHETIC_WARNING]] if outcomes[0].is_synthetic else []
    for outcome in outcomes:
        if len(outcomes) > 1:
            blocks.append([label := outcome.frame.grid.label, "=" * len(label)])
        blocks += map(_lines, sections(outcome).values())
    if shared := design(outcomes):
        blocks.append(_lines(shared))
    blocks += [[fill(verdict, _WIDTH)] for verdict in verdicts(outcomes)]
    return printable("\n\n".join("\n".join(block) for block in blocks))


def _lines(section: Section) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*section.table, strict=True)]
    rows = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in section.table
    ]
    return [section.title, *(f"  {row}" for row in rows), *map(_indented, section.notes)]


def _verdict(outcome: Outcome) -> str:
    """How the leading model compares with the best reference."""
    name = next(iter(outcome.contenders), "")
    overall = outcome.comparison(name)
    if overall is None:
        rmse = outcome.scores["rmse"].dropna()
        if rmse.empty:
            return "No method gave a forecast of the test interval."
        lowest = f"{number(rmse.min())} {outcome.frame.grid.units}".rstrip()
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
    clock, by_lead = outcome.frame.clock, _by_lead(outcome, name)
    if wins := [duration(clock, lead) for lead, c in by_lead.items() if c and c.is_better]:
        leads = f"{'leads' if len(wins) > 1 else 'a lead'} of {listed(wins)}"
        text += f" Restarted from observed states, it wins at {leads}."
    return text


def _scores(outcome: Outcome) -> Section:
    table = [["method", "RMSE", "bias", "NRMSE"]]
    for name, row in outcome.scores.iterrows():
        figures = [number(row["rmse"]), number(row["bias"]), percent(row["nrmse"], 2)]
        table.append(
            [str(name), *(["diverged", "-", "-"] if name in outcome.failures else figures)]
        )
    notes = [f"{name}: {reason}" for name, reason in outcome.failures.items()]
    steps = counted(len(outcome.verification.steps), "test step")
    runs = f" of {len(outcome.runs):,} runs" * (len(outcome.runs) > 1)
    title = (
        f"One forecast{' per run' * bool(runs)} of {outcome.frame.grid.label} over {steps}{runs}"
    )
    return Section(title, table, notes)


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
                *(percent(value, 1) for value in ours),
            ],
        ],
    )


def _skill(outcome: Outcome) -> Section | None:
    skill, clock = outcome.skill, outcome.frame.clock
    if skill.sizes["lead"] == 0:
        return None
    table = [["lead", *(duration(clock, lead) for lead in skill["lead"].values)]]
    for name, rmse in zip(outcome.methods, skill["rmse"].values, strict=True):
        table.append([name, *map(number, rmse)])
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
    if name and (note := correlation_note(outcome)):
        notes.append(note)
    elif name:
        correlations = skill["acc"].sel(model=name).values
        table.append([f"{name} ACC", *("-" if np.isnan(c) else f"{c:z.2f}" for c in correlations)])
    if "anomaly" in outcome.models:
        own = skill.sel(model="anomaly")
        table.append(["anomaly CRPS", *map(number, own["crps"].values)])
        if references := [other for other in outcome.methods if other in REFERENCES]:
            best = np.fmin.reduce(skill["crps"].sel(model=references).values)
            table.append(["  best ref. CRPS", *map(number, best)])
        table.append(["  90% band covers", *map(percent, own["coverage"].values)])
        if outcome.has_telling_correlation:
            table.append(
                [
                    "  tercile RPSS",
                    *("-" if np.isnan(v) else f"{v:z.2f}" for v in own["rpss"].values),
                ]
            )
        if cells := outcome.restarts.sampled_cells:
            notes.append(
                f"The scores of probabilities are from a seeded sample of {cells:,} cells."
            )
    table.append(["forecasts", *map(str, skill["origins"].values)])
    return Section("RMSE by lead, restarted from observed test states", table, notes)


def _area_mean(outcome: Outcome) -> Section:
    figures, frame = outcome.area_mean, outcome.frame
    what = "Area mean" if frame.cells.size > 1 else "Growth and cycle"
    if figures.isna().all(axis=None):
        return Section(what, notes=["The test interval is too short to tell growth from season."])
    per = "cycle" if frame.clock.period else "year" if frame.clock.year else "step"
    table = [["", f"growth per {per}", "seasonal amplitude, peak to trough"]]
    # A flat forecast's growth is 0, not its rounding error.
    figures = figures.mask(figures.abs() < 1e-4 * figures.abs().loc["data"], 0)
    table += [[str(name), *map(number, row)] for name, row in figures.iterrows()]
    if figures["amplitude"].isna().all():
        table = [row[:2] for row in table]
    return Section(f"{what} of {frame.grid.label} in the test interval", table)


def _settings(outcome: Outcome) -> Section | None:
    notes = []
    for name, own in outcome.fitted.items():
        facts, energy = [f"{name}: {settings_text(own.settings)}."], own.forecaster.pod[1]
        is_reduced = outcome.frame.cells.size > 1
        if energy.size and is_reduced:
            of = "the anomalies' variance" if name == "anomaly" else "the variance"
            facts.append(f"Energy kept: {energy.sum():.2%} of {of}, {energy[0]:.2%} in mode 1.")
        if name in outcome.projection_error and is_reduced:
            facts.append(
                f"Test RMSE of projection alone: {number(outcome.projection_error[name])}."
            )
        if (times := own.forecaster.correlation_times()[:_DECAY_TIMES_SHOWN]).size:
            facts.append(
                "Decay times of the leading modes, in steps until a mode's autocorrelation falls "
                f"to 1/e: {', '.join(map(number, times))}."
            )
        if own.settings:
            notes.append(" ".join(facts))
    return Section("Settings", notes=notes) if notes else None


def _data(outcome: Outcome) -> Section:
    record, steps, count = outcome.matrix.record, outcome.matrix.steps, outcome.train_count
    grid, clock, dates = outcome.frame.grid, outcome.frame.clock, on_clock(steps)
    trained = dates <= outcome.stages[0].cut
    tested = ~trained & np.isin(run_of(steps), run_of(outcome.training_mean.steps))

    def date(rows: Flags, pick: Callable[[Ints], Any]) -> str:
        return record.label(np.flatnonzero(rows)[pick(dates[rows])])

    shape = " x ".join(f"{size} {dim}" for dim, size in grid.sizes.items())
    notes = [
        f"{grid.label} {f'on {shape}' if shape else 'as one series'}, from {record.origin}.",
        f"Steps of {clock.step_label}. Trained on {count:,} ({date(trained, np.argmin)} to "
        f"{date(trained, np.argmax)}), tested on {tested.sum():,} (to {date(tested, np.argmax)}).",
    ]
    if grid.size > 1:
        notes.append(f"Area weights from {grid.areas[1]}.")
    # The models' notes on masked values and gaps are of training; these are of the whole record.
    empty = count - len(outcome.training_mean.steps)
    outdated = {
        *record.select(np.flatnonzero(trained)).notes,
        *gap_notes(clock, steps[trained], empty),
    }
    empty += int(tested.sum()) - len(outcome.verification.steps)
    notes += [*record.notes, *gap_notes(clock, steps, empty)]
    for own in outcome.fitted.values():
        notes += [note for note in own.provenance["notes"] if note not in outdated]
    return Section("Data", notes=[*dict.fromkeys(notes)])


def _by_lead(outcome: Outcome, name: str) -> dict[int, Comparison | None]:
    return {lead: outcome.comparison(name, lead) for lead in outcome.restarts.leads.tolist()}


def _interval(comparison: Comparison | None) -> str:
    known = comparison is not None and not np.isnan(comparison.low)
    return f"{comparison.low:.2f}-{comparison.high:.2f}" if comparison and known else "-"


def _indented(note: str) -> str:
    return fill(
        note,
        _WIDTH,
        initial_indent="  ",
        subsequent_indent="    ",
        break_long_words=False,
        break_on_hyphens=False,
    )
