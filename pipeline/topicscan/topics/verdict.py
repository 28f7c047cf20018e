"""A few plain sentences on a model: is it good, is its number of topics right, and what is next."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from topicscan.sections import MOST_TOPICS, LearnSettings
from topicscan.topics.commands import edit_command, learn_command, scan_command
from topicscan.topics.diagnostics import (
    CHANCE,
    DEAD,
    DUPLICATE,
    JUNK,
    MIXED,
    NOISY,
    UNCLEANED,
    VAGUE,
    faults_of,
    is_noise,
    is_too_little,
    unjudged,
)
from topicscan.topics.word_topics import WordTopics

GOOD, PARTLY_GOOD, POOR, UNKNOWN = "good", "mixed", "poor", "unknown"
TOO_FEW, TOO_MANY = "There are too few topics", "There are too many topics"

_POOR_SHARE = 0.5  # of the topics, or of the words, that have a warning
_FEW_FAULTS = 0.1
_MIXED_SHARE = 0.15  # of the words
_SURPLUS_SHARE = 0.2  # of the topics
_STILL_FALLING = 1.05  # the training perplexity half way through, over that at the end
_COMMON_WORD_SHARE = 0.1  # of the documents
_MOST_LISTED = 6
_CHECK_THE_TEXT = "Check the text column and the language, and give it more text if you can."
_VERBS = {  # for one topic, and for several
    JUNK: ("looks like junk", "look like junk"),
    NOISY: ("has noise in its top words", "have noise in their top words"),
    VAGUE: ("is vague", "are vague"),
    MIXED: ("mixes unrelated subjects", "mix unrelated subjects"),
    DUPLICATE: ("repeats another", "are near duplicates"),
    DEAD: ("is next to empty", "are next to empty"),
}


class Verdict(NamedTuple):
    grade: str  # "good", "mixed", "poor" or "unknown"
    sentences: list[str]
    command: str | None  # The last sentence says what it is for.


def _listed(topics: Sequence[int]) -> str:
    if len(topics) > _MOST_LISTED:
        return f"{len(topics):,} topics"
    *first, last = map(str, topics)
    return f"topics {', '.join(first)} and {last}" if first else f"topic {last}"


def _said(topics: Sequence[int], of_one: str, of_several: str) -> str:
    return f"{_listed(topics)} {of_one if len(topics) == 1 else of_several}"


class _Findings:
    """A model's faults, and the questions that a verdict asks about them."""

    def __init__(self, model: WordTopics) -> None:
        faults = faults_of(model)
        self.model, self.evidence = model, model.provenance.evidence
        self.faults = [(topic, fault) for topic, own in enumerate(faults) for fault in own]
        self.warned = [topic for topic, own in enumerate(faults) if own]
        unseen = unjudged(model, self.evidence) if self.evidence else range(model.size)
        self.unjudged = [topic for topic in unseen if not faults[topic]]

    def having(self, *marks: str) -> list[int]:
        """Return the topics that have a fault of one of these kinds, or causes."""
        return sorted({k for k, each in self.faults if each.kind in marks or each.cause in marks})

    def share(self, topics: list[int]) -> float:
        shares = self.model.shares()
        return float(shares[topics].sum() / max(shares.sum(), 1e-9))

    def are_most(self, topics: list[int]) -> bool:
        return max(len(topics) / self.model.size, self.share(topics)) >= _POOR_SHARE

    @property
    def stopped_early(self) -> bool:
        """Say whether the sampler had fewer sweeps than usual, and it shows."""
        facts, settings = self.model.provenance, self.model.settings
        curve = facts.convergence
        if not curve or curve[-1].sweep >= LearnSettings().sweeps:
            return False
        half_way = curve[(len(curve) - 1) // 2]
        is_falling = half_way.perplexity >= _STILL_FALLING * curve[-1].perplexity
        has_moved_on = "gtrf" in settings or bool(facts.refined_on)
        return (is_falling and not has_moved_on) or self.are_most(self.having(CHANCE))

    @property
    def has_too_few(self) -> bool:
        return self.share(self.having(MIXED)) >= _MIXED_SHARE

    @property
    def has_too_many(self) -> bool:
        surplus = self.having(DUPLICATE, DEAD)
        if self.evidence and is_too_little(self.evidence):
            return False
        return len(surplus) >= max(_SURPLUS_SHARE * self.model.size, 2)

    def merges(self) -> list[list[int]]:
        """Return the groups of topics that are near duplicates of each other."""
        pairs = [(topic, fault.twin) for topic, fault in self.faults if fault.twin is not None]
        if not pairs:
            return []
        links = coo_array((np.ones(len(pairs)), np.transpose(pairs)), (self.model.size,) * 2)
        groups = connected_components(links, directed=False)[1]
        several = np.flatnonzero(np.bincount(groups) > 1)
        return [np.flatnonzero(groups == group).tolist() for group in several]


def _grade(found: _Findings) -> str:
    # Merging mends duplicates and loses nothing, so they do not make a model poor.
    if found.are_most(found.having(JUNK, VAGUE, MIXED)):
        return POOR
    if not found.evidence or found.are_most(found.unjudged):
        return UNKNOWN
    return PARTLY_GOOD if found.warned or found.stopped_early else GOOD


def _opening(found: _Findings, grade: str) -> str:
    size, warned = found.model.size, len(found.warned)
    counted = f"{warned:,} of its {size:,} topics {'has' if warned == 1 else 'have'} a warning"
    counted = "its one topic has a warning" if size == 1 else counted
    if grade == POOR:
        held = f", for {found.share(found.warned):.0%} of the words" if warned < size else ""
        return f"This model is poor: {counted}{held}."
    not_known = "It is not known whether this model is good"
    if not found.evidence:
        return (
            f"{not_known}. It was stored without the measures that find boilerplate, mixed topics "
            "and topics that are no better than chance."
        )
    if grade == UNKNOWN:
        return f"{not_known}: there is too little text for each topic."
    if grade == GOOD and size > 1:
        return (
            "This model looks good: its topics' words occur together well above chance, and no "
            "topic has a warning."
        )
    if grade == GOOD:
        return "This model's one topic has no warning."
    if not warned:
        return "This model may be usable, since no topic has a warning."
    is_little = max(warned / size, found.share(found.warned)) <= _FEW_FAULTS
    return f"This model is {'mostly' if is_little else 'partly'} good: {counted}."


def _details(found: _Findings, grade: str) -> list[str]:
    clauses = [_said(topics, *_VERBS[kind]) for kind in _VERBS if (topics := found.having(kind))]
    sentences = [f"{'; '.join(clauses).capitalize()}."] if clauses else []
    if found.unjudged and found.evidence and grade != UNKNOWN:
        said = _said(found.unjudged, "has", "have").capitalize()
        sentences.append(f"{said} too little text to be judged.")
    if not found.evidence and grade == POOR:
        sentences.append("It was stored without the measures that find other faults.")
    return sentences


def _number_of_topics(found: _Findings, grade: str) -> str:
    if found.has_too_few:
        share = found.share(found.having(MIXED))
        return f"{TOO_FEW}: {share:.0%} of the words are in topics that hold several subjects."
    if found.has_too_many:
        lost = len(found.having(DEAD)) + sum(len(group) - 1 for group in found.merges())
        return f"{TOO_MANY}: {found.model.size - lost:,} would say as much."
    if not found.evidence or grade in (UNKNOWN, POOR):
        return "Whether the number of topics is right cannot be told."
    if found.having(MIXED):
        return "A few more topics may part what is mixed."
    if any(len(parts) > 1 for parts in found.model.layer.parts):
        return (
            "Nothing suggests that there are too many topics. Merged topics are judged by their "
            "parts, and not by whether those belong together."
        )
    return "Nothing suggests that there are too few topics, or too many."


def _next_step(found: _Findings, grade: str, path: str) -> tuple[str, str | None]:
    """Return the sentence that says what to do next, and its command if there is one."""
    model, drops, merges = found.model, found.having(JUNK, DEAD), found.merges()
    learn_with = partial(learn_command, model, path)
    if found.having(UNCLEANED):
        return "Next, learn it again with cleaning.", learn_with({"text.clean": None})
    if found.has_too_few:
        was_auto = model.settings.get("learn", {}).get("topics") == "auto"
        more = min(2 * model.learnt_size, MOST_TOPICS) if was_auto else "auto"
        return "Next, learn more topics.", learn_with({"learn.topics": more})
    if not found.evidence:
        return "Next, learn it again to have it measured.", learn_with({})
    is_hopeless = len(drops) == model.size or found.are_most(found.having(CHANCE))
    has_usual_words = not model.settings.get("text", {}).get("max_doc_share")
    if is_hopeless and found.having(VAGUE) and has_usual_words:
        # Most likely the language has no stop list, or the wrong one was used.
        rarer = {"text.max_doc_share": _COMMON_WORD_SHARE}
        return "Next, learn it again without the commonest words.", learn_with(rarer)
    if is_hopeless or grade == UNKNOWN:
        if is_too_little(found.evidence):
            return "Read the topics yourself, or give it more text.", None
        if model.learnt_size <= 2 or len(found.having(CHANCE)) < len(drops) == model.size:
            return _CHECK_THE_TEXT, None
        fewer = {"learn.topics": max(model.learnt_size // 2, 2)}
        return "Next, give it more text, or learn fewer topics.", learn_with(fewer)
    if drops or merges:
        steps = [f"drop {_listed(drops)}"] if drops else []
        steps += ["merge the duplicates"] if merges else []
        return f"Next, {', and '.join(steps)}.", edit_command(path, drops, merges)
    return "Next, use it to label every document.", scan_command(model, path)


def verdict_of(model: WordTopics, model_path: str) -> Verdict:
    """Judge a model's topics as they are shown, so that the verdict follows their edits."""
    found = _Findings(model)
    grade = _grade(found)
    if found.evidence and is_noise(found.evidence) and not found.having(UNCLEANED):
        sentences = [
            "This model is poor: the words of its sample occur together no more than shuffled "
            "words do, so its topics are accidents.",
            "No number of topics would help.",
            _CHECK_THE_TEXT,
        ]
        return Verdict(POOR, sentences, None)
    sentences = [_opening(found, grade), *_details(found, grade)]
    if found.stopped_early:
        sweeps = model.provenance.convergence[-1].sweep
        sentences += [
            f"Learning stopped after {sweeps} {'sweeps' if sweeps > 1 else 'sweep'}, before the "
            "topics had settled, so it is too early to judge their number.",
            "Next, learn it again with the usual number of sweeps.",
        ]
        return Verdict(grade, sentences, learn_command(model, model_path, {"learn.sweeps": None}))
    step, command = _next_step(found, grade, model_path)
    return Verdict(grade, [*sentences, _number_of_topics(found, grade), step], command)
