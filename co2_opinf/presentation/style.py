"""What all figures share."""

from collections.abc import Callable, Iterable
from functools import wraps
from math import ceil
from typing import Any, ParamSpec

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from co2_opinf.checks import printable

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

_LETTERS_PER_INCH = 12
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
    figure.suptitle(("SYNTHETIC DATA. " if is_synthetic else "") + printable(title))
    return figure


def style_of(name: str) -> dict[str, Any]:
    """The colour and the label of a method's line."""
    # Legends leave out a label that begins with an underscore.
    return {"color": colour_of(name), "label": " " * name.startswith("_") + printable(name)}


def colour_of(name: str) -> str:
    return COLOURS.get(name, OTHER_COLOUR)


def add_legend(figure: Figure | SubFigure, panels: Iterable[Axes]) -> None:
    """One legend below the figure, with each label of the `panels` once."""
    entries: dict[str, Any] = {}
    for axes in panels:
        handles, labels = axes.get_legend_handles_labels()
        entries |= dict(zip(labels, handles, strict=True))
    letters = sum(7 + len(label) for label in entries)
    rows = ceil(letters / (_LETTERS_PER_INCH * figure.bbox.width / figure.dpi))
    columns = ceil(len(entries) / rows)
    figure.legend([*entries.values()], [*entries], loc="outside lower center", ncols=columns)
