"""The measures of each topic, and what is wrong with it. docs/topics.md explains both."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr

from topicscan.topics.provenance import Evidence, TopicEvidence
from topicscan.topics.word_topics import WordTopics
from topicscan_udfs.topics.scores import TOP_WORDS

JUNK, NOISY, VAGUE, MIXED = "junk", "noisy", "vague", "mixed"
DUPLICATE, DEAD = "near_duplicate", "dead"
_ADVICE = {
    JUNK: "Such a topic is about no subject. Drop it, or clean the text and learn again.",
    NOISY: "Such a topic has markup or boilerplate in its top words. Learn with --clean.",
    VAGUE: "Such a topic gathers words that go with any subject. One or two do no harm. "
    "To be rid of them, add their words with --stop-words.",
    MIXED: "Such a topic holds subjects that have nothing in common. Learn more topics.",
    DUPLICATE: "Another topic is about the same subject. Merge the two, or learn fewer topics.",
    DEAD: "Such a topic has next to no share. Drop it, or learn fewer topics.",
}
WARNING_KINDS = {
    kind: {"name": kind.replace("_", " "), "advice": advice} for kind, advice in _ADVICE.items()
}
# The causes that call for something other than dropping the topic.
UNCLEANED, CHANCE = "uncleaned", "chance"

_LEAST_USES = 20  # of a topic's top words. With fewer, its measures are mostly noise.
_LEAST_TOKENS = 2_000  # With fewer, real text too may show no structure.
_LEAST_STRUCTURE, _STRUCTURE_MARGIN = 1.03, 22  # The margin falls with the root of the tokens.
# A topic with a share s can have a lift of 1 / s at most, so less is asked of a large one.
_LEAST_LIFT, _PART_OF_MOST_LIFT = 1.5, 0.15
_LEAST_SURPRISE, _LEAST_TELLING_LIFT = 4.0, 1.35  # Either of these makes junk merely vague.
_LARGE_SHARE = 0.2  # From here on, a low lift may come of holding several subjects.
_REMOVED, _PARTLY_REMOVED = 0.5, 0.2
# Each with the most that is usual. In a corpus made of templates, every topic is like that.
_COPIED, _USUALLY_COPIED = 0.62, 0.2
_CLOSED, _USUALLY_CLOSED = 0.75, 0.5
# Relatedness times overlap. A learner may also deal one subject's words out to two topics, which
# then have no overlap, so a relatedness of nearly 1 is enough by itself.
_SAME_SUBJECT, _SURELY_SAME_SUBJECT = 0.5, 0.95
_FRAGMENT_SHARE = 0.7  # of a topic's top words
_SAME_WORDS = 0.85  # a cosine
_DEAD_SHARE = 0.05  # of an average topic's

_DIVERSITY_WORDS = 25
_TOPICS_AT_ONCE = 256
# A report asks three times, and with many topics the answer takes seconds.
_nearest: WeakKeyDictionary[WordTopics, tuple[np.ndarray, np.ndarray]] = WeakKeyDictionary()


def _nearest_by_cosine(model: WordTopics) -> tuple[np.ndarray, np.ndarray]:
    """Return each topic's nearest other, and the cosine between the two."""
    if model in _nearest:
        return _nearest[model]
    by_topic = model.shown.counts.T.tocsr()
    lengths = np.sqrt(by_topic.power(2).sum(axis=1)).clip(1e-9)
    units = csr_array(by_topic.multiply(1 / lengths[:, None]))
    by_word, nearest, cosines = units.T.tocsr(), [], []
    for first in range(0, len(lengths), _TOPICS_AT_ONCE):
        block = (units[first : first + _TOPICS_AT_ONCE] @ by_word).toarray()
        np.fill_diagonal(block[:, first:], -1)
        nearest.append(block.argmax(axis=1))
        cosines.append(block.max(axis=1).clip(0, 1))
    return _nearest.setdefault(model, (np.concatenate(nearest), np.concatenate(cosines)))


def _overlaps(model: WordTopics, pairs: list[tuple[int, int]]) -> list[float]:
    """Return Σ_w √(Φ_aw Φ_bw) for each pair. Unlike a cosine, no one word rules it."""
    by_topic = model.shown.counts.T.tocsr()
    roots = csr_array(by_topic.multiply(1 / by_topic.sum(axis=1).clip(1e-9)[:, None])).sqrt()
    return [float(roots[[first]].multiply(roots[[second]]).sum()) for first, second in pairs]


def diversity(model: WordTopics) -> float:
    """Return the share of distinct words among all the topics' top words."""
    words = np.concatenate(model.top_numbers(_DIVERSITY_WORDS))
    return len(np.unique(words)) / len(words)


def _distances_from_corpus(by_topic: csr_array) -> np.ndarray:
    """Return KL(topic ‖ corpus) for each topic, in nats."""
    cells, sizes = by_topic.tocoo(), by_topic.sum(axis=1)
    corpus = by_topic.sum(axis=0) / sizes.sum()
    terms = rel_entr(cells.data / sizes[cells.row], corpus[cells.col])
    return np.bincount(cells.row, terms, len(sizes))


def _exclusivities(model: WordTopics) -> list[float]:
    """Return the mean, over each topic's top words, of its part of Σ_k Φ_kw."""
    counts, _, beta = model.shown
    inverse = 1 / (counts.sum(axis=0) + counts.shape[0] * beta)
    # Nearly empty topics are all smoothing, and would otherwise seem to hold every word.
    word_sums, by_topic = counts @ inverse, counts.T.tocsr()
    return [
        float(np.mean(by_topic[[k]].toarray()[0, words] * inverse[k] / word_sums[words]))
        if len(words)
        else 0.0
        for k, words in enumerate(model.top_numbers(TOP_WORDS))
    ]


class Fault(NamedTuple):
    kind: str
    reason: str
    cause: str | None = None
    twin: int | None = None  # of a near duplicate


def _has_structure(evidence: Evidence) -> bool:
    margin = _STRUCTURE_MARGIN / max(evidence.tokens, 1) ** 0.5
    return evidence.structure >= _LEAST_STRUCTURE + margin


def is_too_little(evidence: Evidence) -> bool:
    """Say whether there is so little text that it cannot be told from shuffled words."""
    return evidence.tokens < _LEAST_TOKENS and not _has_structure(evidence)


def is_noise(evidence: Evidence) -> bool:
    """Say whether there is enough text to call it no better than shuffled words."""
    return evidence.tokens >= _LEAST_TOKENS and not _has_structure(evidence)


def unjudged(model: WordTopics, evidence: Evidence) -> list[int]:
    """Return the shown topics of which too little text was seen."""
    rare = model.rare_topics
    return [
        topic
        for topic, parts in enumerate(model.layer.parts)
        if is_too_little(evidence)
        or (topic not in rare and all(evidence.topics[part].uses < _LEAST_USES for part in parts))
    ]


def _learnt_faults(model: WordTopics, evidence: Evidence, shares: np.ndarray) -> list[Fault | None]:
    """Return the worst fault that the evidence shows in each learnt topic, if any."""
    seen = [each for each in evidence.topics if each.uses >= _LEAST_USES] or evidence.topics
    usually_copied = np.quantile([each.copied for each in seen], 0.25, method="lower")
    usually_closed = np.quantile([each.closed for each in seen], 0.5, method="lower")

    def fault(own: TopicEvidence, share: float) -> Fault | None:
        uncleaned = (
            f"{own.removed:.0%} of the uses of its top words are in markup, links or boilerplate, "
            "which cleaning would remove."
        )
        if own.removed >= _REMOVED:
            return Fault(JUNK, uncleaned, UNCLEANED)
        noisy = Fault(NOISY, uncleaned, UNCLEANED) if own.removed >= _PARTLY_REMOVED else None
        if is_noise(evidence):
            reason = "The words of the sample occur together no more than shuffled words do."
            return noisy or Fault(JUNK, reason, CHANCE)
        if own.uses < _LEAST_USES or is_too_little(evidence):
            return noisy
        if own.copied >= _COPIED and usually_copied <= _USUALLY_COPIED:
            where = "in passages that many documents repeat word for word"
            return Fault(JUNK, f"{own.copied:.0%} of the uses of its top words are {where}.")
        if own.closed >= _CLOSED and usually_closed <= _USUALLY_CLOSED:
            whose = "its own, as in code or filler and not in sentences"
            return Fault(JUNK, f"{own.closed:.0%} of the words beside its top words are {whose}.")
        if noisy:
            return noisy
        least = min(_LEAST_LIFT, 1 + _PART_OF_MOST_LIFT * (1 / max(share, 1e-9) - 1))
        is_lone = share > 1 - 1e-9
        if own.lift < least and not (is_lone or (own.subjects and share >= _LARGE_SHARE)):
            if own.surprise < _LEAST_SURPRISE and own.telling_lift < _LEAST_TELLING_LIFT:
                return Fault(JUNK, "Its top words occur together no more than by chance.", CHANCE)
            often = f"just {own.lift:.1f} times as often as by chance"
            return Fault(VAGUE, f"Its top words occur together {often}.", CHANCE)
        if own.subjects:
            words = model.vocabulary.words
            groups = [", ".join(words[word] for word in each) for each in own.subjects]
            reason = f"Its words fall into {len(groups)} groups that seldom meet"
            return Fault(MIXED, f"{reason}: {'; '.join(groups)}.")
        return None

    return [*map(fault, evidence.topics, shares)]


def _merged_fault(faults: list[Fault | None], parts: list[int], shares: np.ndarray) -> Fault | None:
    """Return the fault that most of a merged topic's weight has, if any."""
    for kind in (JUNK, NOISY, VAGUE, MIXED):
        having = [part for part in parts if (fault := faults[part]) and fault.kind == kind]
        if having and 2 * shares[having].sum() >= shares[parts].sum():
            return faults[max(having, key=shares.__getitem__)]
    return None


def _is_fragment(word: str) -> bool:
    return word.isascii() and (len(word) <= 2 or any(map(str.isdigit, word)))


def _spelling_faults(model: WordTopics) -> list[Fault | None]:
    """Find the topics of fragments and codes, unless most topics are like that."""
    found = [
        sum(map(_is_fragment, words)) >= _FRAGMENT_SHARE * max(len(words), 1)
        for words in model.top_words(TOP_WORDS)
    ]
    fault = Fault(JUNK, "Its top words are mostly fragments and codes.")
    return [fault if each and 2 * sum(found) < len(found) else None for each in found]


def _relatives(model: WordTopics, evidence: Evidence, shares: np.ndarray) -> list[dict[int, float]]:
    """Return how related shown topics are: the mean over their parts, with 0 if unrecorded."""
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
    """Return a fault for each sound topic that has a sound near duplicate."""
    found: dict[int, Fault] = {}

    def note(topic: int, other: int, reason: str) -> None:
        if is_sound[topic] and is_sound[other]:
            for one, twin in ((topic, other), (other, topic)):
                found.setdefault(one, Fault(DUPLICATE, reason.format(twin), twin=twin))

    pairs = [(v, a, b) for a, own in enumerate(relatives or []) for b, v in own.items()]
    pairs.sort(reverse=True)
    overlaps = _overlaps(model, [(a, b) for _, a, b in pairs])
    for (value, topic, other), overlap in zip(pairs, overlaps, strict=True):
        if value * overlap >= _SAME_SUBJECT or value >= _SURELY_SAME_SUBJECT:
            note(topic, other, "Its words turn up with those of topic {} as if the two were one.")
    for topic, (other, cosine) in enumerate(zip(*_nearest_by_cosine(model), strict=True)):
        # One very common word can make the cosine high, so it counts only for want of evidence.
        is_merged = len(model.layer.parts[topic] + model.layer.parts[other]) > 2
        if cosine >= _SAME_WORDS and (relatives is None or is_merged):
            note(topic, int(other), "It has nearly the same words as topic {}.")
    return found


def faults_of(model: WordTopics) -> list[list[Fault]]:
    """Return each shown topic's faults: at most one of its own, and being a duplicate."""
    shares, evidence = model.shares(), model.provenance.evidence
    spelling = _spelling_faults(model)
    own, relatives = spelling.copy(), None
    if evidence:
        sizes = model.topics.counts.sum(axis=0)
        learnt_shares = sizes / sizes.sum()
        learnt = _learnt_faults(model, evidence, learnt_shares)
        for topic, parts in enumerate(model.layer.parts):
            measured = _merged_fault(learnt, parts, learnt_shares)
            is_markup = measured and measured.kind == JUNK and measured.cause == UNCLEANED
            if is_markup or not own[topic]:
                own[topic] = measured
        if not is_too_little(evidence):
            relatives = _relatives(model, evidence, learnt_shares)
    for topic in np.flatnonzero(shares <= _DEAD_SHARE * shares.mean()).tolist():
        own[topic] = Fault(DEAD, f"Its share is under {_DEAD_SHARE:.0%} of an average topic's.")
    for topic in model.rare_topics:  # The sample has too little of them to judge by.
        own[topic] = spelling[topic]
    twins = _duplicates(model, relatives, [not each or each.kind in (NOISY, MIXED) for each in own])
    return [[*filter(None, (each, twins.get(topic)))] for topic, each in enumerate(own)]


class Diagnosis(NamedTuple):
    topic: int
    name: str
    share: float
    npmi: float | None
    exclusivity: float
    distance_from_corpus: float
    nearest_topic: int | None
    nearest_similarity: float
    warnings: list[str]  # of WARNING_KINDS
    reasons: list[str]  # a sentence for each warning


def diagnose(model: WordTopics, npmi: np.ndarray | None = None) -> list[Diagnosis]:
    """Describe each shown topic. `npmi` is from other documents, and decides no warning."""
    shares, faults = model.shares(), faults_of(model)
    learnt = model.provenance.npmi
    # A merged topic has other top words than its parts, so their coherence is not its own.
    noted = [learnt[each[0]] if learnt and len(each) == 1 else None for each in model.layer.parts]
    coherences = noted if npmi is None else npmi.tolist()
    nearest, similarities = _nearest_by_cosine(model)
    exclusivities = _exclusivities(model)
    distances = _distances_from_corpus(model.shown.counts.T.tocsr())
    return [
        Diagnosis(
            k,
            name,
            float(shares[k]),
            coherences[k],
            exclusivities[k],
            float(distances[k]),
            int(nearest[k]) if len(shares) > 1 else None,
            float(similarities[k]),
            [fault.kind for fault in faults[k]],
            [fault.reason for fault in faults[k]],
        )
        for k, name in enumerate(model.names)
    ]
