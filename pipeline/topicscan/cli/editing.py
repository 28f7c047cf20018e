"""The command edit."""

from __future__ import annotations

import os
import re
from typing import TYPE_CHECKING, Annotated

import typer

from topicscan.cli.flags import REMOTE_HELP, Model, ModelOut, Overwrite
from topicscan.cli.printing import printable
from topicscan_udfs.errors import InputError

if TYPE_CHECKING:
    from topicscan.lda.model import LdaModel

app = typer.Typer()

Repeated = list[str] | None
_NUMBER = r"\s*[0-9]{1,9}\s*"


def _numbers(flag: str, text: str) -> list[int]:
    if not re.fullmatch(rf"{_NUMBER}(,{_NUMBER})*", text):
        raise InputError(f"{flag} takes topics' numbers, such as 1,4,7, not {text!r}.")
    return [*map(int, text.split(","))]


def _names(assignments: list[str]) -> dict[int, str]:
    names: dict[int, str] = {}
    for assignment in assignments:
        number, equals, name = assignment.partition("=")
        if not (equals and re.fullmatch(_NUMBER, number)):
            raise InputError(
                f"--name takes a number and a name, as in 1=Delays, not {assignment!r}."
            )
        if names.setdefault(int(number), name) != name:
            raise InputError(f"--name gives topic {int(number)} two names.")
    return names


def _print_map(old: LdaModel, new: LdaModel) -> None:
    from topicscan.editing.applying import sources

    origins = sources(old, new)
    was = [",".join(map(str, topics)) or "dropped" for topics in origins]
    width = min(max(map(len, [*was, "was"])), 24)
    print(f"topic   share  {'was':{width}}  name")
    for topic, (share, name) in enumerate(zip(new.shares(), new.names, strict=True)):
        print(f"{topic:5}  {share:6.1%}  {was[topic]:{width}}  {printable(name)}")
    for topic in sorted({*range(old.size)}.difference(*origins)):
        print(f"Dropped: {topic} {printable(old.names[topic])}")


@app.command()
def edit(
    model: Model,
    out: ModelOut,
    merge: Annotated[
        Repeated, typer.Option(metavar="1,4,7", help="Make these topics one. Repeatable.")
    ] = None,
    drop: Annotated[
        Repeated, typer.Option(metavar="N", help="Leave this topic out. Repeatable.")
    ] = None,
    name: Annotated[
        Repeated, typer.Option(metavar="N=NAME", help="Name a topic. Repeatable.")
    ] = None,
    reduce: Annotated[
        int | None, typer.Option(metavar="K", help="Merge the nearest topics until K are left.")
    ] = None,
    edits: Annotated[
        str | None, typer.Option(metavar="FILE", help="Apply the edits that a report saved.")
    ] = None,
    name_with: Annotated[
        str | None,
        typer.Option(
            metavar="LLM", help="Send each topic's words to this model at OPENAI_BASE_URL, to name."
        ),
    ] = None,
    timeout: Annotated[
        float, typer.Option(metavar="SECONDS", min=0.1, max=3600, help="For each LLM's answer.")
    ] = 60,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the model's last edit.")] = False,
    overwrite: Overwrite = False,
    remote: Annotated[str | None, typer.Option(metavar="URL", help=REMOTE_HELP)] = None,
) -> None:
    """Merge, drop and name topics. The numbers are those of the model that you give."""
    from topicscan.editing.changes import Changes
    from topicscan.editing.keeping import copy_folder, keep_typed_names
    from topicscan.editing.request import edit_model
    from topicscan.engine.reach import command_locator
    from topicscan.models.folder import model_target, read_model_folder
    from topicscan.output.publishing import publishing
    from topicscan.registry import TOPIC_KINDS
    from topicscan_udfs.engine.locations import local_location

    merges = [_numbers("--merge", each) for each in merge or ()]
    drops = [topic for each in drop or () for topic in _numbers("--drop", each)]
    changes = Changes(merges, drops, _names(name or []), reduce)
    locate = command_locator(model, {"spark.remote": remote} if remote else {})
    folder, target = locate(model), locate(out)
    old = read_model_folder(folder, TOPIC_KINDS)
    if folder.holds(target) and not target.holds(folder):
        raise InputError(f"{target} would lie inside the model {folder}. Choose another place.")
    with publishing([model_target(target)], [], overwrite) as [draft]:
        # The browser saved it, so it may be on this machine when the model is not.
        file = (local_location if os.path.isfile(edits) else locate)(edits) if edits else None
        new = edit_model(old, changes, file, name_with, undo, timeout)
        # A report's command always overwrites, so there the flag is no consent to lose names.
        keep_typed_names(new, target, TOPIC_KINDS, replaces_last_edit=not file)
        for side_table in (child.name for child in folder.children() if child.is_folder):
            copy_folder(folder / side_table, draft.folder / side_table)
        new.write(draft.folder)
    _print_map(old, new)
    print(f"Wrote {out}")
