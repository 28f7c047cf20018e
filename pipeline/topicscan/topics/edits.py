"""Merge, drop and name a model's topics, with no corpus and no JVM."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import count
from numbers import Integral
from typing import NamedTuple, TypeGuard

import pyarrow as pa

from topicscan.spark.progress import log
from topicscan.topics.base import MOST_NAME_CHARACTERS
from topicscan.topics.llm_names import USUAL_TIMEOUT, llm_names
from topicscan.topics.model import SomeModel, TopicModel
from topicscan.topics.names import nearest_groups, with_default_names
from topicscan.topics.storage import NAMES, names_in, read_model_folder
from topicscan.topics.word_topics import DROPPED, Edit, Layer, Names
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.runtime.locations import Location

# These are no settings, so they go by their flags.
_MERGE, _DROP, _NAME, _REDUCE = map(Setting, ("--merge", "--drop", "--name", "--reduce"))
_MOVES, _SPLIT = Setting("--moves"), Setting("--split")  # in a file of edits
_ANY_EDIT = Setting(
    "--merge", "--drop", "--name", "--reduce", "--edits", "--name-with", "--undo", joiner="or"
)

# The file of edits that a report saves.
_FORMAT, _FORMAT_VERSION = "topicscan-edits", 2
_KEYS = ("format", "format_version", "model_id", "merge", "drop", "names", "moves", "split")
_MOST_BYTES = 32 << 20
_NEWER_FILE = "If you have saved newer edits, look for a file such as 'edits (1).json'."

Groups = Sequence[Sequence[int]]  # the old topics of each new one
Kinds = Sequence[type[TopicModel]]


class Changes(NamedTuple):
    """What to do to a model's topics, by the numbers that it shows."""

    merge: Sequence[Sequence[int]] = ()
    drop: Sequence[int] = ()
    names: Mapping[int, str] = {}  # An empty one brings back the default.
    reduce: int | None = None


class SavedEdits(NamedTuple):
    """A file of edits. Moves and splits need the corpus, so only `learn` can apply them."""

    changes: Changes
    moves: Mapping[str, int]  # the topic that each row is to have, by the row's id
    splits: Sequence[int]


class EditRequest(NamedTuple):
    """One call of `topicscan edit`, or of `model.edit`."""

    changes: Changes
    file: Location | None = None  # of edits that a report saved
    llm: str | None = None  # the language model that names the topics
    undo: bool = False
    timeout: float = USUAL_TIMEOUT
    texts: pa.ChunkedArray | None = None  # of which the language model may see a few


def _is_whole(number: object) -> TypeGuard[int]:
    return isinstance(number, Integral) and not isinstance(number, bool)


def _listed(given: object, origin: Setting, example: str) -> list[object]:
    if isinstance(given, str | Mapping) or not isinstance(given, Iterable):
        raise InputError(origin, f" takes a list such as {example}, not {given!r}.")
    return [*given]


def _topic(number: object, size: int, origin: Setting) -> int:
    if not (_is_whole(number) and 0 <= number < size):
        raise InputError(
            origin, f" names the topic {number!r}, but the model's topics are 0 to {size - 1}."
        )
    return int(number)


def _name(name: object, topic: int) -> str:
    if not isinstance(name, str | None):
        raise InputError(_NAME, f" takes text, not {name!r}.")
    name = " ".join((name or "").split())
    if len(name) > MOST_NAME_CHARACTERS:
        raise InputError(f"The name of topic {topic} has over {MOST_NAME_CHARACTERS} characters.")
    if name.encode(errors="replace").decode() != name:
        raise InputError(f"The name of topic {topic} is not valid Unicode: {name!r}.")
    return name


def _merges(given: object, size: int) -> list[list[int]]:
    example = "[[1, 4, 7], [2, 3]]"
    groups = [
        sorted({_topic(number, size, _MERGE) for number in _listed(group, _MERGE, example)})
        for group in _listed(given, _MERGE, example)
    ]
    if lone := [group for group in groups if len(group) < 2]:
        raise InputError(_MERGE, f" needs two or more different topics, and was given {lone[0]}.")
    for topic, uses in Counter(topic for group in groups for topic in group).items():
        if uses > 1:
            raise InputError(f"Topic {topic} is in {uses} merges. To join them all, give just one.")
    return groups


def _checked(changes: Changes, size: int) -> Changes:
    """Return the changes with plain numbers and tidy names, if they fit `size` topics."""
    merge = _merges(changes.merge, size)
    drop = {_topic(number, size, _DROP) for number in _listed(changes.drop, _DROP, "[2, 5]")}
    if not isinstance(changes.names, Mapping):
        raise InputError(_NAME, f' takes a dict such as {{1: "Delays"}}, not {changes.names!r}.')
    names = {
        _topic(topic, size, _NAME): _name(name, topic) for topic, name in changes.names.items()
    }
    for verb, topics in (("merged", {t for group in merge for t in group}), ("named", {*names})):
        if both := drop & topics:
            raise InputError(f"Topic {min(both)} cannot be both dropped and {verb}.")
    if not (left := size - len(drop) - sum(len(group) - 1 for group in merge)):
        raise InputError("That would drop every topic. Keep at least one.")
    reduce = changes.reduce
    if reduce is not None and not (_is_whole(reduce) and 0 < reduce <= left):
        raise InputError(_REDUCE, f" takes a number of topics from 1 to {left}, not {reduce!r}.")
    return Changes(merge, sorted(drop), names, reduce)


def _read_record(file: Location) -> dict:
    if not (entry := file.entry()) or entry.is_folder:
        raise InputError("there is no such file.")
    record = json.loads(file.read()) if entry.size <= _MOST_BYTES else None
    if not isinstance(record, dict) or record.get("format") != _FORMAT:
        raise InputError("it is not a file of edits that a report saved.")
    if record.get("format_version") not in range(1, _FORMAT_VERSION + 1):
        raise InputError(f"its format version is not 1 or {_FORMAT_VERSION}. Upgrade topicscan.")
    if unknown := sorted(record.keys() - {*_KEYS}):
        raise InputError(f"it has the key {unknown[0]!r}. The valid ones are {', '.join(_KEYS)}.")
    return record


def _check_owner(owner: object, model: TopicModel) -> None:
    if owner == model.model_id:
        return
    if owner in [edit.edited_from for edit in model.edits]:
        raise InputError(
            "it is for this model as it was before an edit changed the topics' numbers. Give "
            f"the model that the report was made from. {_NEWER_FILE}"
        )
    raise InputError(
        f"it is for the model {owner}, and this one is {model.model_id}. Their topics have "
        "other numbers. Give the model that the report was made from."
    )


def _moves(given: object, size: int) -> dict[str, int]:
    if not isinstance(given, dict):
        raise InputError(_MOVES, f' takes ids with their topics, as in {{"a7": 2}}, not {given!r}.')
    return {row: _topic(topic, size, _MOVES) for row, topic in given.items()}


def read_edits(file: Location, model: TopicModel) -> SavedEdits:
    """Read the file of edits that a report of this model saved."""
    try:
        record = _read_record(file)
        _check_owner(record.get("model_id"), model)
        names = names_in(record.get("names", {}), model.size)
        changes = Changes(record.get("merge", []), record.get("drop", []), names)
        changes = _checked(changes, model.size)
        moves = _moves(record.get("moves", {}), model.size)
        splits = [
            _topic(n, model.size, _SPLIT) for n in _listed(record.get("split", []), _SPLIT, "[3]")
        ]
        if both := {*splits} & {*changes.drop}:
            raise InputError(f"topic {min(both)} cannot be both dropped and split.")
        # Names leave the id as it was, so an earlier round's file of names alone has got this far.
        are_given = changes.names and changes.names.items() <= model.given_names.items()
        if model.edits and are_given and not (changes.merge or changes.drop or moves or splits):
            raise InputError(f"the model already has all of its edits. {_NEWER_FILE}")
        return SavedEdits(changes, moves, splits)
    except (json.JSONDecodeError, UnicodeError, RecursionError) as error:
        reason = f"it is not valid JSON ({error})."
    except InputError as error:
        reason = error.spelt(lambda flag: repr(flag.removeprefix("--")))
    except (OSError, ValueError) as error:
        reason = f"{error}."
    raise InputError(f"Cannot apply {file}: {reason}")


def _groups(model: TopicModel, changes: Changes) -> Groups:
    used = {topic for group in (*changes.merge, changes.drop) for topic in group}
    alone = ([topic] for topic in range(model.size) if topic not in used)
    groups = sorted([*map(list, changes.merge), *alone])
    if changes.reduce is None:
        return groups
    counts = Layer.of_groups(groups, model.size).summed(model.shown.counts)
    return [
        sorted(topic for each in joined for topic in groups[each])
        for joined in nearest_groups(counts.T.tocsr(), changes.reduce)
    ]


def _given_names(model: TopicModel, groups: Groups, asked: Mapping[int, str]) -> dict[int, str]:
    """Return the new topics' given names: one asked for now, or that of the largest named part."""
    shares, names = model.shares(), {}
    for number, group in enumerate(groups):
        named = [topic for topic in group if topic in asked]
        if len({asked[topic] for topic in named}) > 1:
            raise InputError(
                f"The topics {', '.join(map(str, named))} become one, so give them just one name."
            )
        earlier = sorted((t for t in group if t in model.given_names), key=lambda t: -shares[t])
        choices = [asked[t] for t in named] + [model.given_names[t] for t in earlier]
        if choices and choices[0]:
            names[number] = choices[0]
    return names


def _with_edits(model: TopicModel, edits: tuple[Edit, ...], names: Names) -> TopicModel:
    return with_default_names(
        replace(model, edits=edits, default_names=names.default, given_names=names.given)
    )


def _edited(model: TopicModel, changes: Changes, request: EditRequest) -> TopicModel:
    """Return the model with one more edit: merges and drops, then the reduction, then names."""
    changes = _checked(changes, model.size)
    groups = _groups(model, changes)
    step = Layer.of_groups(groups, model.size)
    before = Names(with_default_names(model).default_names, model.given_names)
    kept = {new: before.default[old] for new, (old, *others) in enumerate(groups) if not others}
    names = Names(kept, _given_names(model, groups, changes.names))
    parts = model.layer.then(step).parts
    for split in model.provenance.splits:  # Parts that are merged again get their topic's name.
        if (
            family := sorted(split.sources + split.parts)
        ) in parts and family not in model.layer.parts:
            (names.given if split.was_named else names.default).setdefault(
                parts.index(family), split.name
            )
    edit = Edit(model.model_id, step.record(), model.layer.then(step), before, names)
    new = _with_edits(model, (*model.edits, edit), names)
    suggested = llm_names(new, request.llm, request.timeout, request.texts) if request.llm else {}
    names = Names(new.default_names | suggested, new.given_names)
    new = _with_edits(model, (*model.edits, edit._replace(names_after=names)), names)
    for name, uses in Counter(new.names).items():
        if uses > 1 and name in new.given_names.values():
            log.warning("%d topics are named %r. If they are one theme, merge them.", uses, name)
    return new


def _undone(model: TopicModel) -> TopicModel:
    """Take the last edit off. A name given since, to a topic that stays whole, is kept."""
    if not model.edits:
        raise InputError("The model has no edit to undo.")
    *earlier, last = model.edits
    before = replace(model, edits=tuple(earlier)).layer
    default, given = map(dict, last.names_before)
    for topic, parts in enumerate(model.layer.parts):
        old = before.numbers[parts[0]]
        if topic >= last.layer.size:  # It was learnt after the edit.
            default[old] = model.default_names[topic]
        name = model.given_names.get(topic)
        if name and name != last.names_after.given.get(topic) and before.parts[old] == parts:
            given[old] = name
    return _with_edits(model, tuple(earlier), Names(default, given))


def sources(old: TopicModel, new: TopicModel) -> list[list[int]]:
    """Return, for each new topic, the old topics that it comes from."""
    return [
        sorted({old.layer.numbers[learnt] for learnt in parts} - {DROPPED})
        for parts in new.layer.parts
    ]


def check_shows_rows(request: EditRequest) -> None:
    if not request.llm:
        raise InputError(Setting("--show-rows"), " is only for ", Setting("--name-with"), ".")


def edit_model(model: TopicModel, request: EditRequest) -> TopicModel:
    """Return the model with the edit that is asked for, or without its last one."""
    changes, file, llm, undo, *_ = request
    if request.texts is not None:
        check_shows_rows(request)
    own = _checked(changes._replace(reduce=None), model.size)._replace(reduce=changes.reduce)
    is_asked = own.merge or own.drop or own.names or own.reduce is not None or file or llm
    if undo and is_asked:
        advice = " changes the topics' numbers, so make other edits after it."
        raise InputError(Setting("--undo"), advice)
    if undo:
        return _undone(model)
    if not is_asked:
        raise InputError("Say what to change, with ", _ANY_EDIT, ".")
    if file:
        saved, moves, splits = read_edits(file, model)
        if moves or splits:
            raise InputError(
                f"{file} moves rows or splits topics, which needs the corpus. Apply it with "
                "`topicscan learn INPUT --from MODEL --edits FILE`."
            )
        merge, drop = [*saved.merge, *own.merge], [*saved.drop, *own.drop]
        own = Changes(merge, drop, {**saved.names, **own.names}, own.reduce)
    return _edited(model, own, request)


# Keep the names and edits of a model that is about to be overwritten.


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


def _earlier(target: Location, kinds: Kinds) -> TopicModel | None:
    try:
        return read_model_folder(target, kinds) if target.entry() else None
    except InputError:
        if (target / NAMES).entry():
            _set_aside(target, "cannot be opened, and may hold names of yours")
        return None


def _users_names(model: TopicModel) -> dict[int, str]:
    seeded = model.provenance.seed_names
    return {topic: name for topic, name in model.given_names.items() if name not in seeded}


def _all_names(model: TopicModel) -> set[str]:
    earlier = (name for edit in model.edits for name in edit.names_before.given.values())
    return {*model.names, *earlier}


def keeping_edits(model: SomeModel, target: Location, kinds: Kinds) -> SomeModel:
    """Give a newly learnt model the edits of the one at `target`, if their topics are the same."""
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
    model: TopicModel, target: Location, kinds: Kinds, replaces_last_edit: bool = True
) -> None:
    """Copy the model at `target` aside, if it has names of the user's that `model` lacks.

    With `replaces_last_edit`, the names that its last edit gave are meant to go.
    """
    if old := _earlier(target, kinds):
        replaced = old.edits[-1].names_after.given if old.edits and replaces_last_edit else {}
        if {*_users_names(old).values()} - {*replaced.values()} - _all_names(model):
            _set_aside(target, "has names of yours that the new model lacks")
