"""What is wrong with each shown topic, and why. docs/judging.md gives the rules."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from topicscan.lda.evidence import Evidence, TopicEvidence
from topicscan.lda.nearness import nearest_by_cosine
from topicscan.lda.spelling import are_fragments, is_keyboard_mash, is_placeholder
from topicscan.lda.topics import WordTopics
from topicscan_udfs.lda.coherence import TOP_WORDS

JUNK, VAGUE, MIXED, DUPLICATE, DEAD = "junk", "vague", "mixed", "near_duplicate", "dead"
WARNING_KINDS = {
    JUNK: {
        "name": "junk",
        "advice": "Such a topic is about no subject. Drop it, or clean the text and learn again.",
    },
    VAGUE: {
        "name": "vague",
        "advice": "Such a topic gathers words that go with any subject. One or two do no harm. "
        "To be rid of them, add their words with --stop-words.",
    },
    MIXED: {
        "name": "mixed",
        "advice": "Such a topic holds subjects that have nothing in common. Learn more topics.",
    },
    DUPLICATE: {
        "name": "near duplicate",
        "advice": "Another topic is about the same subject. Merge the two, or learn fewer topics.",
    },
    DEAD: {
        "name": "dead",
        "advice": "Such a topic has next to no share. Drop it, or learn fewer topics.",
    },
}
# The causes that call for something other than dropping the topic.
UNCLEANED, CHANCE = "uncleaned", "chance"

_LEAST_USES = 20  # of a topic's top words. With fewer, its measures are mostly noise.
_LEAST_TOKENS, _LEAST_STRUCTURE = 2_000, 1.05
# A topic with a share s can have a lift of 1 / s at most, so less is asked of a large one.
_LEAST_LIFT, _PART_OF_MOST_LIFT = 1.5, 0.15
_LEAST_SURPRISE = 4.0
_LARGE_SHARE = 0.2  # From here on, a low lift may come of holding several subjects.
_REMOVED = 0.5
# Each with the most that is usual. In a corpus made of templates, every topic is like that.
_COPIED, _USUALLY_COPIED = 0.5, 0.2
_CLOSED, _USUALLY_CLOSED = 0.75, 0.5
_SAME_SUBJECT, _SAME_WORDS, _RELATED = 0.7, 0.85, 0.6
_DEAD_SHARE = 0.05  # of an average topic's


class Fault(NamedTuple):
    kind: str
    reason: str
    cause: str | None = None
    twin: int | None = None  # of a near duplicate


def is_noise(evidence: Evidence) -> bool:
    """Whether there is enough text to say that it is no better than shuffled words."""
    return evidence.tokens >= _LEAST_TOKENS and evidence.structure < _LEAST_STRUCTURE


def unjudged(model: WordTopics, evidence: Evidence) -> list[int]:
    """The shown topics of which too little text was seen."""
    is_unclear = evidence.tokens < _LEAST_TOKENS and evidence.structure < _LEAST_STRUCTURE
    return [
        topic
        for topic, parts in enumerate(model.layer.parts)
        if is_unclear or all(evidence.topics[part].uses < _LEAST_USES for part in parts)
    ]


def _learnt_faults(model: WordTopics, evidence: Evidence, shares: np.ndarray) -> list[Fault | None]:
    seen = [each for each in evidence.topics if each.uses >= _LEAST_USES] or evidence.topics
    is_copying_rare = np.quantile([each.copied for each in seen], 0.25, method="lower") <= (
        _USUALLY_COPIED
    )
    is_closing_rare = np.quantile([each.closed for each in seen], 0.5, method="lower") <= (
        _USUALLY_CLOSED
    )

    def fault(own: TopicEvidence, share: float) -> Fault | None:
        if own.removed >= _REMOVED:
            return Fault(
                JUNK,
                f"{own.removed:.0%} of the uses of its top words are in markup, links or "
                "boilerplate, which cleaning would remove.",
                UNCLEANED,
            )
        if is_noise(evidence):
            reason = "The words of the sample occur together no more than shuffled words do."
            return Fault(JUNK, reason, CHANCE)
        if own.uses < _LEAST_USES:
            return None
        if own.copied >= _COPIED and is_copying_rare:
            return Fault(
                JUNK,
                f"{own.copied:.0%} of the uses of its top words are in passages that many "
                "documents repeat word for word.",
            )
        if own.closed >= _CLOSED and is_closing_rare:
            return Fault(
                JUNK,
                f"{own.closed:.0%} of the words beside its top words are its own, as in code or "
                "filler and not in sentences.",
            )
        least = min(_LEAST_LIFT, 1 + _PART_OF_MOST_LIFT * (1 / max(share, 1e-9) - 1))
        is_lone = share > 1 - 1e-9
        if own.lift < least and not (is_lone or (own.subjects and share >= _LARGE_SHARE)):
            if own.surprise < _LEAST_SURPRISE:
                return Fault(JUNK, "Its top words occur together no more than by chance.", CHANCE)
            reason = f"Its top words occur together only {own.lift - 1:.0%} more than by chance."
            return Fault(VAGUE, reason, CHANCE)
        if own.subjects:
            groups = "; ".join(
                ", ".join(model.vocabulary.words[word] for word in each) for each in own.subjects
            )
            return Fault(
                MIXED, f"Its words fall into {len(own.subjects)} groups that seldom meet: {groups}."
            )
        return None

    return [*map(fault, evidence.topics, shares)]


def _of_parts(faults: list[Fault | None], parts: list[int], shares: np.ndarray) -> Fault | None:
    """A merged topic has the fault that most of its weight has."""
    for kind in (JUNK, VAGUE, MIXED):
        having = [part for part in parts if (fault := faults[part]) and fault.kind == kind]
        if having and 2 * shares[having].sum() >= shares[parts].sum():
            return faults[max(having, key=shares.__getitem__)]
    return None


def _spelling_faults(model: WordTopics) -> list[Fault | None]:
    rules: dict[str, Callable[[list[str]], bool]] = {
        "Its top words are those of the placeholder text lorem ipsum.": is_placeholder,
        "Its top words are runs of keys from one row of the keyboard.": is_keyboard_mash,
    }
    tops = model.top_words(TOP_WORDS)
    if 2 * sum(map(are_fragments, tops)) < len(tops):  # Otherwise the corpus is about codes.
        rules["Its top words are mostly fragments and codes."] = are_fragments
    return [
        next((Fault(JUNK, reason) for reason, holds in rules.items() if holds(words)), None)
        for words in tops
    ]


def _relatives(model: WordTopics, evidence: Evidence, shares: np.ndarray) -> list[dict[int, float]]:
    """Between shown topics: the mean over their parts, where an unrecorded pair counts as 0."""
    numbers, totals = model.layer.numbers, model.shares().clip(1e-9)
    found: list[dict[int, float]] = [{} for _ in totals]
    for topic, parts in enumerate(model.layer.parts):
        for part in parts:
            for relative, value in evidence.topics[part].relatives:
                if (other := numbers[relative]) >= 0 and other != topic:
                    weight = shares[part] / totals[topic] * shares[relative] / totals[other]
                    found[topic][other] = found[topic].get(other, 0) + value * weight
    return found


def _duplicates(
    model: WordTopics, relatives: list[dict[int, float]] | None, is_sound: list[bool]
) -> dict[int, Fault]:
    found: dict[int, Fault] = {}

    def note(topic: int, other: int, reason: str) -> None:
        if is_sound[topic] and is_sound[other]:
            for one, twin in ((topic, other), (other, topic)):
                found.setdefault(one, Fault(DUPLICATE, reason.format(twin), twin=twin))

    pairs = [(v, a, b) for a, own in enumerate(relatives or []) for b, v in own.items()]
    for value, topic, other in sorted(pairs, reverse=True):
        if value >= _SAME_SUBJECT:
            note(topic, other, "Its words meet those of topic {} nearly as often as each other.")
    for topic, (other, cosine) in enumerate(zip(*nearest_by_cosine(model), strict=True)):
        # One very common word can make the cosine high between different subjects.
        is_merged = len(model.layer.parts[topic] + model.layer.parts[other]) > 2
        is_related = relatives is None or is_merged or relatives[topic].get(other, 0) >= _RELATED
        if cosine >= _SAME_WORDS and is_related:
            note(topic, int(other), "It has nearly the same words as topic {}.")
    return found


def faults_of(model: WordTopics) -> list[list[Fault]]:
    """Junk and dead topics are to be dropped, so nothing else is said of them."""
    shares, evidence = model.shares(), Evidence.of(model.provenance)
    own, relatives = _spelling_faults(model), None
    if evidence:
        sizes = model.topics.counts.sum(axis=0)
        learnt_shares = sizes / sizes.sum()
        learnt = _learnt_faults(model, evidence, learnt_shares)
        for topic, parts in enumerate(model.layer.parts):
            measured = _of_parts(learnt, parts, learnt_shares)
            if not own[topic] or (measured and measured.cause == UNCLEANED):
                own[topic] = measured
        relatives = _relatives(model, evidence, learnt_shares)
    for topic in np.flatnonzero(shares <= _DEAD_SHARE * shares.mean()).tolist():
        own[topic] = Fault(DEAD, f"Its share is under {_DEAD_SHARE:.0%} of an average topic's.")
    twins = _duplicates(model, relatives, [not each or each.kind == MIXED for each in own])
    return [[*filter(None, (each, twins.get(topic)))] for topic, each in enumerate(own)]
