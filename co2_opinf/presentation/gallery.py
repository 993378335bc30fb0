"""Which figures a report has, with their file names and captions."""

import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from io import BytesIO

import numpy as np
from matplotlib.figure import Figure

from co2_opinf.field.steps import on_clock
from co2_opinf.presentation import maps, series, skill
from co2_opinf.presentation.canvas import Canvas
from co2_opinf.presentation.subject import Subject
from co2_opinf.verification.outcome import Experiment

_DOTS_PER_INCH = 110
_LONGEST_NAME = 80
_FEWEST_MONTHS = 3


@dataclass(frozen=True)
class Exhibit:
    """A figure that is yet to be drawn, and the `topic` of the summary that it goes with."""

    name: str
    topic: str
    caption: str
    draw: Callable[[], Figure]

    def png(self) -> bytes:
        with warnings.catch_warnings():
            # A letter that the font lacks shows as a box, and the tables spell it out.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            self.draw().savefig(
                png := BytesIO(), format="png", dpi=_DOTS_PER_INCH, pil_kwargs={"compress_level": 3}
            )
        return png.getvalue()


def exhibits(experiment: Experiment) -> dict[str, list[Exhibit]]:
    """By variable. Their names are distinct, and safe as those of files on any system."""
    found: dict[str, list[Exhibit]] = {name: [] for name in experiment.outcomes}
    taken: set[str] = set()
    for subject, (variable, own) in zip(Subject.all_of(experiment), found.items(), strict=True):
        for exhibit in (*_of_forecasts(subject), *_of_skill(subject), *_of_modes(subject)):
            wanted = exhibit.name + f"_{variable}" * (len(found) > 1)
            name = stem = re.sub(r"[^A-Za-z0-9_-]+", "_", wanted)[:_LONGEST_NAME]
            number = 1
            while name.lower() in taken:
                name = f"{stem}_{(number := number + 1)}"
            taken.add(name.lower())
            own.append(replace(exhibit, name=name))
    return found


def _of_forecasts(subject: Subject) -> Iterator[Exhibit]:
    outcome = subject.outcome
    what = "The mean over the whole area" if subject.frame.cells.size > 1 else "The series"
    band = " The shaded band should hold the data nine times in ten." * (
        "anomaly" in outcome.contenders
    )
    caption = (
        f"{what}: the data in black, and in colour the forecasts that see none of the data "
        f"after the dotted line.{band}"
    )
    yield Exhibit("area_mean", "scores", caption, partial(series.draw_area_mean, subject))
    if len(outcome.failures) == len(outcome.methods):
        return
    anomalies = "as anomalies, that is, less the mean and cycle of the training data"
    canvas = Canvas.of(subject.frame)
    if canvas.is_few_series:
        each = ", for each place," * (subject.frame.cells.size > 1)
        caption = f"The same forecasts{each} {anomalies}."
        draw = partial(series.draw_stations, subject, subject.leading, anomalies=True)
    else:
        caption = (
            f"The same forecasts place by place, {anomalies}. A good forecast looks like the data, "
            "and leaves small errors without a pattern. Far ahead, little but a trend can be "
            f"forecast.{' Grey places have no data.' * (canvas.y is not None)}"
        )
        steps = sorted({1, maps.usual_step(subject)})
        draw = partial(maps.draw_maps, subject, subject.leading, steps, anomalies=True)
    yield Exhibit("maps", "scores", caption, draw)


def _of_skill(subject: Subject) -> Iterator[Exhibit]:
    outcome, clock = subject.outcome, subject.frame.clock
    if outcome.restarts.leads.size == 0:
        return
    caption = (
        "How the typical error grows with the lead. Lower is better: a model (solid) is of use "
        "where it lies below all references (dashed)."
    )
    yield Exhibit("skill", "skill", caption, partial(skill.draw_errors, subject))
    method = next(iter(outcome.contenders), None)
    if method is None or outcome.restarts.origins.size == 0:
        return
    scores = (
        "Higher is better. Above 0, the RMSE is below that of the reference that is best overall "
        "at that lead. A correlation of 1 is perfect, and a trend alone can make it high. Scores "
        "from few forecasts are partly luck."
    )
    if subject.frame.cells.size > 1:
        caption = f"Where the restarted forecasts are good. {scores}"
        yield Exhibit("skill_map", "skill", caption, partial(skill.draw_by_place, subject, method))
    if clock.calendar and clock.step_length < clock.calendar.year / 2:
        months = clock.calendar.month_numbers(clock.stamps(on_clock(outcome.restarts.origins)))
        if np.unique(months % 12).size >= _FEWEST_MONTHS:
            caption = f"From which months the restarted forecasts are good. {scores}"
            draw = partial(skill.draw_by_month, subject, method)
            yield Exhibit("skill_by_month", "skill", caption, draw)
    if outcome.restarts.reliability is not None:
        caption = (
            "Whether the probabilities can be taken at their word. Left: 30% of the data should "
            "fall below the forecast's 30% quantile, and so on, along the dotted line. A flatter "
            "curve means that the bands are too narrow, a steeper one too wide; a curve below the "
            "line, that the forecasts are too low. Right: how often the 90% band held the data."
        )
        yield Exhibit("reliability", "skill", caption, partial(skill.draw_reliability, subject))


def _of_modes(subject: Subject) -> Iterator[Exhibit]:
    outcome = subject.outcome
    for name, own in outcome.fitted.items():
        if own.forecaster.pod[1].size == 0:
            continue
        if subject.frame.cells.size > 1:
            caption = (
                f"The leading patterns (modes) by which '{name}' describes the "
                f"{'departures from trend and cycle' if name == 'anomaly' else 'field'}, and the "
                "share of the variance (energy) that each holds. A mode's sign means nothing."
            )
            draw = partial(maps.draw_modes, outcome.models[name], outcome.variable)
            yield Exhibit(f"modes_{name}", "settings", caption, draw)
        caption = (
            f"What '{name}' forecasts inside: the strength of a mode along time, in the data "
            "(black) and in the model (colour)."
        )
        draw = partial(series.draw_latent, subject, name)
        yield Exhibit(f"latent_{name}", "settings", caption, draw)
