"""Keep the names and edits of a model that is about to be overwritten."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from typing import TypeVar

from topicscan.engine.progress import log
from topicscan.lda.model import LdaModel
from topicscan.lda.seeds import SEED_NAMES
from topicscan.models.folder import read_model_folder
from topicscan.models.names_file import NAMES
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.errors import InputError

New = TypeVar("New", bound=LdaModel)
Kinds = Sequence[type[LdaModel]]


def copy_folder(folder: Location, copy: Location) -> None:
    copy.make_folder()
    for child in folder.children():
        if child.is_folder:
            copy_folder(folder / child.name, copy / child.name)
        elif not child.name.startswith("."):
            (copy / child.name).write((folder / child.name).read())


def _set_aside(target: Location, reason: str) -> None:
    copies = (target.parent / f"{target.name}-kept-{number}" for number in count(1))
    copy = next(each for each in copies if not each.entry())
    copy_folder(target, copy)
    log.warning("%s %s, so it is kept as %s.", target, reason, copy)


def _earlier(target: Location, kinds: Kinds) -> LdaModel | None:
    try:
        return read_model_folder(target, kinds) if target.entry() else None
    except InputError:
        if (target / NAMES).entry():
            _set_aside(target, "cannot be opened, and may hold names of yours")
        return None


def _users_names(model: LdaModel) -> dict[int, str]:
    seeded = model.provenance.get(SEED_NAMES, [])
    return {topic: name for topic, name in model.given_names.items() if name not in seeded}


def _all_names(model: LdaModel) -> set[str]:
    earlier = (name for edit in model.edits for name in edit.names_before.given.values())
    return {*model.names, *earlier}


def keeping_edits(model: New, target: Location, kinds: Kinds) -> New:
    """A newly learnt model takes over the edits of the one at `target`, if they are the same."""
    if not (old := _earlier(target, kinds)):
        return model
    has_edits = old.edits != model.edits[: len(old.edits)]
    if not (has_edits or {*_users_names(old).values()} - _all_names(model)):
        return model
    if old.learnt_id != model.learnt_id or model.edits:
        _set_aside(target, "has your names or edits, which do not fit the new model's topics")
        return model
    log.info("The model came out as before, so it keeps your names and edits.")
    given = old.given_names if old.edits else model.given_names | _users_names(old)
    return replace(model, edits=old.edits, given_names=given, default_names=old.default_names)


def keep_typed_names(
    model: LdaModel, target: Location, kinds: Kinds, replaces_last_edit: bool = True
) -> None:
    """Copy the model at `target` aside, if it has names of the user's that `model` lacks.

    With `replaces_last_edit`, the names that its last edit gave are meant to go.
    """
    if old := _earlier(target, kinds):
        by_edit = (
            old.edits[-1].names_after.given.values() if old.edits and replaces_last_edit else []
        )
        if {*_users_names(old).values()} - {*by_edit} - _all_names(model):
            _set_aside(target, "has names of yours that the new model lacks")
