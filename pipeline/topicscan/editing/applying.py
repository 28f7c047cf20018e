"""Add an edit to a model's layer, or take the last one off."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from topicscan.editing.changes import Changes, checked
from topicscan.engine.progress import log
from topicscan.lda.layer import DROPPED, Edit, Layer, Names
from topicscan.lda.model import LdaModel
from topicscan.lda.naming import with_default_names
from topicscan.lda.tree import nearest_groups
from topicscan_udfs.errors import InputError

Groups = Sequence[Sequence[int]]  # the old topics of each new one
Namer = Callable[[LdaModel], Mapping[int, str]]


def _groups(model: LdaModel, changes: Changes) -> Groups:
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


def _given_names(model: LdaModel, groups: Groups, asked: Mapping[int, str]) -> dict[int, str]:
    """Unless it is named now, a merged topic takes the given name of its largest named part."""
    shares, names = model.shares(), {}
    for number, group in enumerate(groups):
        named = [topic for topic in group if topic in asked]
        if len({asked[topic] for topic in named}) > 1:
            raise InputError(
                f"The topics {', '.join(map(str, named))} become one, so give them just one name."
            )
        earlier = sorted((t for t in group if t in model.given_names), key=lambda t: -shares[t])
        choices = [*map(asked.get, named), *map(model.given_names.get, earlier)]
        if name := choices[0] if choices else None:
            names[number] = name
    return names


def _warn_of_shared_names(model: LdaModel) -> None:
    for name, uses in Counter(model.names).items():
        if uses > 1 and name in model.given_names.values():
            log.warning("%d topics are named %r. If they are one theme, merge them.", uses, name)


def edited(model: LdaModel, changes: Changes, namer: Namer | None = None) -> LdaModel:
    """Merges and drops come first, then the reduction, then the names."""
    changes = checked(changes, model.size)
    groups = _groups(model, changes)
    step = Layer.of_groups(groups, model.size)
    kept = {new: old for new, (old, *others) in enumerate(groups) if not others}
    defaults = with_default_names(model).default_names
    names = Names(
        {new: defaults[old] for new, old in kept.items()},
        _given_names(model, groups, changes.names),
    )
    edit = Edit(
        model.model_id,
        [None if number == DROPPED else number for number in step.numbers],
        model.layer.then(step),
        Names(defaults, model.given_names),
        names,
    )
    new = _with(model, (*model.edits, edit), names)
    names = Names(new.default_names | {**(namer(new) if namer else {})}, new.given_names)
    new = _with(model, (*model.edits, edit._replace(names_after=names)), names)
    _warn_of_shared_names(new)
    return new


def _with(model: LdaModel, edits: tuple[Edit, ...], names: Names) -> LdaModel:
    return with_default_names(
        replace(model, edits=edits, default_names=names.default, given_names=names.given)
    )


def undone(model: LdaModel) -> LdaModel:
    """Without its last edit. A name that was given since, to a topic that stays whole, is kept."""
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
    return _with(model, tuple(earlier), Names(default, given))


def sources(old: LdaModel, new: LdaModel) -> list[list[int]]:
    """For each new topic, the old topics that it comes from."""
    return [
        sorted({old.layer.numbers[learnt] for learnt in parts} - {DROPPED})
        for parts in new.layer.parts
    ]
