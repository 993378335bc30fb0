"""What all figures share."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, ParamSpec

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from co2_opinf.errors import SettingError
from co2_opinf.verification.outcome import Outcome

# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = {
    "data": "#000000",
    "anomaly": "#0072B2",
    "paper": "#D55E00",
    "persistence": "#999999",
    "climatology": "#E69F00",
    "trend": "#009E73",
    "damped": "#CC79A7",
    "drift": "#882255",
    "scaling": "#999933",
}
OTHER_COLOUR = "#56B4E9"
RUN_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")

_SETTINGS = {
    # Names and units come from users' files: a $ in them is not mathematics.
    "text.parse_math": False,
    "text.usetex": False,
    "axes.formatter.use_mathtext": False,
    "axes.formatter.useoffset": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": "medium",
    "legend.frameon": False,
}

P = ParamSpec("P")


def styled(draw: Callable[P, Figure]) -> Callable[P, Figure]:
    """Draw with our settings, and leave the user's as they were."""

    @wraps(draw)
    def styled_draw(*args: P.args, **kwargs: P.kwargs) -> Figure:
        with mpl.rc_context(_SETTINGS):  # type: ignore[arg-type]
            return draw(*args, **kwargs)

    return styled_draw


def new_figure(title: str, is_synthetic: bool, width: float, height: float) -> Figure:
    figure = Figure((width, height), layout="constrained")
    figure.suptitle(("SYNTHETIC DATA. " if is_synthetic else "") + title)
    return figure


def colour_of(name: str) -> str:
    return COLOURS.get(name, OTHER_COLOUR)


def add_legend(figure: Figure | SubFigure, panels: Iterable[Axes]) -> None:
    """One legend below the figure, with each label of the `panels` once."""
    entries = {}
    for axes in panels:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    columns = max(1, min(len(entries), 100 // (8 + max(map(len, entries), default=0))))
    figure.legend(entries.values(), entries.keys(), loc="outside lower center", ncols=columns)


def outcome_of(result: Any) -> Outcome:
    return result if isinstance(result, Outcome) else result._experiment.outcome()


def chosen_model(outcome: Outcome, method: str | None) -> str:
    """`method`; by default the leading one that has a forecast."""
    scored = [name for name in outcome.models if name not in outcome.failures]
    name = method or next(iter([*outcome.contenders, *scored]), None)
    if name not in outcome.models:
        raise SettingError(
            f"This result has no fitted method {name!r}. It has: {', '.join(outcome.models)}."
        )
    return str(name)
