"""A few plain sentences on a model: what was found wrong with it, and what to do next."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from scipy.cluster.hierarchy import DisjointSet

from topicscan.sections import MOST_TOPICS, LearnSettings
from topicscan.topics.commands import check_command, edit_command, learn_command, scan_command
from topicscan.topics.diagnostics import DEAD, DUPLICATE, JUNK, MIXED, VAGUE, Judgement, judge
from topicscan.topics.provenance import Evidence
from topicscan.topics.word_topics import WordTopics

GOOD, PARTLY_GOOD, POOR, UNKNOWN = "good", "mixed", "poor", "unknown"
TOO_FEW, TOO_MANY = "There may be too few topics", "There may be too many topics"

# Shares of the model. Under the first, warnings are no reason to learn it again.
_SOME, _MOST = 0.3, 0.5
_STILL_FALLING = 1.05  # the training perplexity half way through, over that at the end
_MOST_LISTED = 6
_VERBS = {  # for one topic, and for several
    JUNK: ("looks like junk", "look like junk"),
    VAGUE: ("is vague", "are vague"),
    MIXED: ("mixes unlike subjects", "mix unlike subjects"),
    DUPLICATE: ("is close to another", "are each close to another"),
    DEAD: ("is next to empty", "are next to empty"),
}
_NOT_KNOWN = "It is not known whether this model is good"


class Verdict(NamedTuple):
    grade: str  # "good", "mixed", "poor" or "unknown"
    sentences: list[str]
    command: str | None  # The last sentence says what it is for.


def _listed(topics: Sequence[int]) -> str:
    if len(topics) > _MOST_LISTED:
        return f"{len(topics):,} topics"
    *first, last = map(str, topics)
    return f"topics {', '.join(first)} and {last}" if first else f"topic {last}"


def _having(found: Judgement, *kinds: str) -> list[int]:
    return [k for k, own in enumerate(found.faults) if any(each.kind in kinds for each in own)]


def _share(found: Judgement, topics: list[int]) -> float:
    return float(found.rows[topics].sum() / max(found.rows.sum(), 1))


def _merges(found: Judgement) -> list[list[int]]:
    """Return the groups that come of joining each sure duplicate to its twin."""
    groups = DisjointSet(range(len(found.faults)))
    for topic in _having(found, DUPLICATE):
        if (fault := found.faults[topic][-1]).is_sure:
            groups.merge(topic, fault.twin)
    return sorted(sorted(map(int, group)) for group in groups.subsets() if len(group) > 1)


def _stopped_early(model: WordTopics, grade: str) -> bool:
    """Say whether the sampler had fewer sweeps than usual, and it shows."""
    curve = model.provenance.convergence
    has_moved_on = "gtrf" in model.settings or model.provenance.refined_on
    if not curve or curve[-1].sweep >= LearnSettings().sweeps or has_moved_on:
        return False
    half_way = curve[(len(curve) - 1) // 2]
    return grade == POOR or half_way.perplexity >= _STILL_FALLING * curve[-1].perplexity


def _findings(found: Judgement) -> tuple[str, list[str]]:
    """Return the grade, and the sentences that say why."""
    size, warned = len(found.faults), _having(found, *_VERBS)
    counted = f"{len(warned):,} of its {size:,} topics {'has' if len(warned) == 1 else 'have'}"
    counted = f"{'its one topic has' if size == 1 else counted} a warning"
    # Merging mends duplicates and loses nothing, so they do not make a model poor.
    if _share(found, _having(found, JUNK, VAGUE, MIXED)) > _MOST:
        grade, opening = POOR, f"This model is poor: {counted}."
    elif warned:
        how = "mostly" if len(warned) <= _SOME * size else "partly"
        grade, opening = PARTLY_GOOD, f"This model is {how} good: {counted}."
    else:
        grade, opening = GOOD, "This model looks good: no topic was found to be junk, vague, "
        opening += "mixed or close to another."
    said = [(_having(found, kind), verbs) for kind, verbs in _VERBS.items()]
    said.append((found.unjudged, ("has too few rows to judge", "have too few rows to judge")))
    clauses = [f"{_listed(topics)} {verbs[len(topics) > 1]}" for topics, verbs in said if topics]
    return grade, [opening, *([f"{'; '.join(clauses).capitalize()}."] if clauses else [])]


def _next_step(model: WordTopics, found: Judgement, path: str) -> tuple[list[str], str | None]:
    """Return the sentences that say what to do next, and the command."""
    learn_with, rules = partial(learn_command, model, path), model.vocabulary.lexicon.rules
    # The user's own categories stay, however small or alike they are.
    own = {model.layer.numbers[topic] for topic in model.provenance.own_topics}
    drops = [topic for topic in _having(found, JUNK, DEAD) if topic not in own]
    merges = [group for group in _merges(found) if own.isdisjoint(group)]
    if own and not (drops or merges):
        return ["Next, check some of its rows."], check_command(model, path)
    if _having(found, JUNK) and not (rules.clean or rules.ready_tokens or "gtrf" in model.settings):
        return ["Next, learn it again with cleaning."], learn_with({"text.clean": None})
    mixed = [topic for topic in _having(found, MIXED) if len(model.layer.parts[topic]) == 1]
    if (share := _share(found, mixed)) >= _SOME:
        was_auto = model.settings.get("learn", {}).get("topics") == "auto"
        more = min(2 * model.learnt_size, MOST_TOPICS) if was_auto else "auto"
        why = f"{TOO_FEW}: {share:.0%} of the rows are in mixed ones."
        return [why, "Next, learn more topics."], learn_with({"learn.topics": more})
    is_surplus = len(_having(found, DUPLICATE, DEAD)) >= max(_MOST * model.size, 2)
    remarks = [f"{TOO_MANY}."] if is_surplus else []
    if len(drops) == model.size:
        return ["Check the text column and the language."], None
    steps = [f"drop {_listed(drops)}"] if drops else []
    steps += ["merge the closest"] if merges else []
    if steps:
        step = f"Next, {' and '.join(steps)}, if a few of their rows bear that out."
        return [*remarks, step], edit_command(path, drops, merges)
    if is_surplus or _share(found, _having(found, VAGUE)) > _MOST:
        fewer = {"learn.topics": max(model.size // 2, 1)}
        return [*remarks, "Next, learn fewer topics."], learn_with(fewer)
    return ["Next, use it to label every document."], scan_command(model, path)


def verdict_of(model: WordTopics, model_path: str) -> Verdict:
    """Judge a model's topics as they are shown, so that the verdict follows their edits."""
    found = judge(model)
    if not isinstance(model.provenance.evidence, Evidence):
        why = f"{_NOT_KNOWN}: it was stored without the measures that this release judges by."
        step = "Next, learn it again to have it measured."
        return Verdict(UNKNOWN, [why, step], learn_command(model, model_path, {}))
    if found.is_noise:
        why = "This model is poor: its sample's words go together no more than shuffled words do."
        step = "Check the text column and the language, and give it more text if you can."
        return Verdict(POOR, [why, step], None)
    if not found.rows.any() or _share(found, found.unjudged) > _MOST:
        why = f"{_NOT_KNOWN}: there is too little text for each topic."
        return Verdict(UNKNOWN, [why, "Read the topics yourself, or give it more text."], None)
    grade, sentences = _findings(found)
    if _stopped_early(model, grade):
        sweeps = model.provenance.convergence[-1].sweep
        why = f"Learning stopped at sweep {sweeps}, before the topics had settled."
        sentences = [*(sentences if grade != GOOD else ["No topic has a warning."]), why]
        step = "Next, learn it again with the usual number of sweeps."
        command = learn_command(model, model_path, {"learn.sweeps": None})
        return Verdict(PARTLY_GOOD if grade == GOOD else grade, [*sentences, step], command)
    steps, next_command = _next_step(model, found, model_path)
    return Verdict(grade, [*sentences, *steps], next_command)
