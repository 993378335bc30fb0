"""The arguments of an experiment, and the command that repeats it."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from typing import Any


@dataclass(frozen=True)
class Request:
    """As for `run_experiment`; None is the default."""

    source: Any
    variable: str | None
    start: object
    end: object
    train: object
    modes: int | None
    methods: list[str] | None
    leads: list[int] | None
    period: float | None
    settings: Mapping[str, Mapping[str, Any]] | None
    roms: Mapping[str, Any] | None

    @property
    def command(self) -> str:
        """A command line or, where that cannot say it, a Python call."""
        options = {name: value for name, value in vars(self).items() if value is not None}
        source = options.pop("source", [])
        paths = [source] if isinstance(source, str | PathLike) else source
        if not isinstance(paths, list | tuple) or "roms" in options:
            shown = [f"{k}={'{...}' if k == 'roms' else repr(v)}" for k, v in options.items()]
            return f"co2_opinf.run_experiment({', '.join(['field', *shown])})"
        words = ["co2-opinf", "run", *map(str, paths)]
        for method, own in options.pop("settings", {}).items():
            for name, value in own.items():
                words += ["--set", f"{method}.{name}={value}"] if value is not None else []
        for name, value in options.items():
            option = "--" + (name.removesuffix("s") if isinstance(value, list) else name)
            for each in value if isinstance(value, list) else [value]:
                words += [option, str(each)]
        return shlex.join(words)
