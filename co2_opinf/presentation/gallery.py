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
from co2_opinf.methods.catalogue import REFERENCES
from co2_opinf.presentation import maps, series, skill
from co2_opinf.presentation.canvas import Canvas
from co2_opinf.presentation.summary import correlation_note
from co2_opinf.verification.outcome import Outcome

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


def exhibits(outcomes: list[Outcome]) -> dict[str, list[Exhibit]]:
    """By variable. Their names are distinct, and safe as those of files on any system."""
    found: dict[str, list[Exhibit]] = {own.variable: [] for own in outcomes}
    taken: set[str] = set()
    for outcome, (variable, own) in zip(outcomes, found.items(), strict=True):
        for exhibit in (*_of_forecasts(outcome), *_of_skill(outcome), *_of_modes(outcome)):
            wanted = exhibit.name + f"_{variable}" * (len(found) > 1)
            name = stem = re.sub(r"[^A-Za-z0-9_-]+", "_", wanted)[:_LONGEST_NAME]
            number = 1
            while name.lower() in taken:
                name = f"{stem}_{(number := number + 1)}"
            taken.add(name.lower())
            own.append(replace(exhibit, name=name))
    return found


def _of_forecasts(outcome: Outcome) -> Iterator[Exhibit]:
    what = "The mean over the whole area" if outcome.frame.cells.size > 1 else "The series"
    band = " The shaded band should hold the data nine times in ten." * (
        "anomaly" in outcome.contenders
    )
    caption = (
        f"{what}: the data in black, and in colour the forecasts that see none of the data "
        f"after the dotted line.{band}"
    )
    yield Exhibit("area_mean", "scores", caption, partial(series.draw_area_mean, outcome))
    if len(outcome.failures) == len(outcome.methods):
        return
    anomalies = "as anomalies, that is, less the mean and cycle of the training data"
    canvas = Canvas.of(outcome.frame)
    if canvas.is_few_series:
        each = ", for each place," * (outcome.frame.cells.size > 1)
        caption = f"The same forecasts{each} {anomalies}."
        draw = partial(series.draw_stations, outcome, outcome.leading, anomalies=True)
    else:
        caption = (
            f"The same forecasts place by place, {anomalies}. A good forecast looks like the data, "
            "and leaves small errors without a pattern. Far ahead, little but a trend can be "
            f"forecast.{' Grey places have no data.' * (canvas.y is not None)}"
        )
        steps = sorted({1, maps.usual_step(outcome)})
        draw = partial(maps.draw_maps, outcome, outcome.leading, steps, anomalies=True)
    yield Exhibit("maps", "scores", caption, draw)


def _of_skill(outcome: Outcome) -> Iterator[Exhibit]:
    clock = outcome.frame.clock
    if outcome.restarts.leads.size == 0:
        return
    caption = (
        "How the typical error grows with the lead. Lower is better: a model (solid) is of use "
        "where it lies below all references (dashed)."
    )
    yield Exhibit("skill", "skill", caption, partial(skill.draw_errors, outcome))
    method = next(iter(outcome.contenders), None)
    if method is None or outcome.restarts.origins.size == 0:
        return
    has_scores = outcome.has_telling_correlation or bool(outcome.models.keys() & REFERENCES)
    scores = (
        "Higher is better. Above 0, the RMSE is below that of the reference that is best overall "
        f"at that lead. {correlation_note(outcome) or 'A correlation of 1 is perfect.'} Scores "
        "from few forecasts are partly luck."
    )
    if has_scores and outcome.frame.cells.size > 1:
        caption = f"Where the restarted forecasts are good. {scores}"
        yield Exhibit("skill_map", "skill", caption, partial(skill.draw_by_place, outcome, method))
    has_seasons = clock.calendar and clock.step_length < clock.calendar.year / 2
    months = np.unique(clock.months(on_clock(outcome.restarts.origins))) if has_seasons else ()
    if has_scores and len(months) >= _FEWEST_MONTHS:
        caption = f"From which months the restarted forecasts are good. {scores}"
        draw = partial(skill.draw_by_month, outcome, method)
        yield Exhibit("skill_by_month", "skill", caption, draw)
    if outcome.restarts.reliability is not None:
        caption = (
            "Whether the probabilities can be taken at their word. Left: 30% of the data should "
            "fall below the forecast's 30% quantile, and so on, along the dotted line. A flatter "
            "curve means that the bands are too narrow, a steeper one too wide; a curve below the "
            "line, that the forecasts are too low. Right: how often the 90% band held the data."
        )
        yield Exhibit("reliability", "skill", caption, partial(skill.draw_reliability, outcome))


def _of_modes(outcome: Outcome) -> Iterator[Exhibit]:
    for name, own in outcome.fitted.items():
        if own.forecaster.pod[1].size == 0:
            continue
        if outcome.frame.cells.size > 1:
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
        draw = partial(series.draw_latent, outcome, name)
        yield Exhibit(f"latent_{name}", "settings", caption, draw)
