"""Warn of a flag that is given twice and keeps only its last value."""

from collections import Counter
from typing import Any

from typer.core import TyperGroup

from topicscan.engine.progress import log


class WarningOfRepeats(TyperGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        name, command, arguments = super().resolve_command(ctx, args)
        if command:
            # Resilient, since the real parse comes next and reports any mistake.
            trial = command.context_class(command, resilient_parsing=True)
            *_, given = command.make_parser(trial).parse_args([*arguments])
            for option, count in Counter(given).items():
                if count > 1 and not option.multiple:
                    flag = "/".join([*option.opts, *option.secondary_opts])
                    log.warning("%s is given %d times, and only the last counts.", flag, count)
        return name, command, arguments


def warn_of_repeated_keys(assignments: list[str]) -> None:
    for key, count in Counter(each.partition("=")[0].strip() for each in assignments).items():
        if count > 1:
            log.warning("--set %s is given %d times, and only the last counts.", key, count)
