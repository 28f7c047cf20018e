"""Spell a run's settings as flags again, for the commands that its report shows."""

from collections.abc import Mapping, Sequence
from typing import Any

from topicscan.cli import flags
from topicscan.cli.flags import Flag, Settings
from topicscan.models.content import shown_path
from topicscan.report.commands import Invocation

_WEIGHING = {"method", "min_confidence", "passes", "burn_in", "sweeps"}  # of the section scan


def _as_arguments(values: Mapping[str, Any], flags: Sequence[Flag]) -> list[str]:
    """Settings, by their keys, as words for a command that has these flags."""
    names, words = {flag.key: flag.name for flag in flags}, []
    for key, value in values.items():
        if value is None:
            continue
        if key not in names:
            words += ["--set", f"{key}={str(value).lower() if isinstance(value, bool) else value}"]
        elif isinstance(value, bool):
            on, _, off = names[key].partition("/")
            words += [on] if value else off.split()
        else:
            for each in value if isinstance(value, list) else [value]:
                words += [names[key], str(each)]
    return words


def invocation(path: str | None, model: str, settings: Settings) -> Invocation:
    """Settings from a file are spelt out too, so that the page's commands do not need the file."""

    def given(section: str, names: set[str] | None = None) -> dict[str, Any]:
        values = getattr(settings, section).model_dump(include=names, exclude_unset=True)
        return {f"{section}.{name}": value for name, value in values.items()}

    scanning = given("input") | given("scan", _WEIGHING) | {"seed": settings.seed}
    if settings.input.separator == "\t":  # A tab would not survive being pasted into a shell.
        scanning["input.separator"] = "tab"
    if settings.parse.model:
        scanning["parse.model"] = shown_path(settings.parse.model, "PARSER_MODEL")
    shared = (*flags.INPUT, *flags.PARSER_MODEL, *flags.RUN)
    reporting = _as_arguments(given("report"), flags.REPORT)
    return Invocation(model, path, _as_arguments(scanning, shared), reporting)
