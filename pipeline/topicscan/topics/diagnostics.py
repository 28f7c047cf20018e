"""The measures of each topic, and what is wrong with it. docs/topics.md explains both."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr

from topicscan.topics.evidence import LEAST_ROWS, likeness
from topicscan.topics.provenance import Evidence
from topicscan.topics.word_topics import WordTopics
from topicscan_udfs.topics.scores import TOP_WORDS

JUNK, VAGUE, MIXED, DUPLICATE, DEAD = "junk", "vague", "mixed", "near_duplicate", "dead"
_ADVICE = {
    JUNK: "Such a topic is often about no subject. Read a few of its rows, and drop it if so.",
    VAGUE: "Such a topic gathers rows that are more like those of other topics. Distrust its name.",
    MIXED: "Such a topic holds subjects that have little in common. Learn more topics.",
    DUPLICATE: "Another topic has much the same rows. Merge them, unless the difference matters.",
    DEAD: "Such a topic has next to no share. Drop it, or learn fewer topics.",
}
WARNING_KINDS = {
    kind: {"name": kind.replace("_", " "), "advice": advice} for kind, advice in _ADVICE.items()
}

# These were set on the tuning corpora of benchmarks/verdicts.py.
# Text is surely better than shuffled words above the first, and may be real up to the second.
_LEAST_STRUCTURE, _USUAL_STRUCTURE = 1.05, 1.5
_FILLER, _USUAL_FILLER = 0.7, 0.5  # In a corpus of forms or of keywords, every topic is like that.
_LEAST_COHESION = 0.15
_LEAST_LIKENESS = 0.2  # of the parts of one subject
# Likeness times mingling. Among more topics some other is nearer by luck, so it grows with log K.
_CLOSE, _CLOSE_PER_LOG = 0.15, 0.06
_SURELY_SAME = 0.35  # Under this, fine topics are often two subjects, and no merge is proposed.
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
    twin: int | None = None  # of a near duplicate
    is_sure: bool = True


class Judgement(NamedTuple):
    """What the evidence shows of the topics as they are shown."""

    faults: list[list[Fault]]
    rows: np.ndarray  # how many of each topic's were measured
    unjudged: list[int]  # the topics with too few of them
    is_noise: bool = False  # whether the text is no better than shuffled words


def _mixture(model: WordTopics, evidence: Evidence, parts: list[int]) -> Fault | None:
    """Find two subjects in a topic: the halves of its largest part, or a part and the others."""
    learnt = [evidence.topics[part] for part in parts]
    rows, sums = np.array([e.rows for e in learnt]), np.array([e.direction for e in learnt])
    largest = learnt[rows.argmax()]
    if largest.halves < _LEAST_LIKENESS and 2 * largest.rows >= rows.sum():
        one, other = (", ".join(model.vocabulary.words[w] for w in h) for h in largest.half_words)
        return Fault(MIXED, f"Its rows fall into two unlike groups: {one}; {other}.")
    for size, own in zip(rows, sums, strict=True):
        sizes = np.array([size, rows.sum() - size])
        is_cut = sizes.min() >= max(LEAST_ROWS, rows.sum() / 10)
        if is_cut and likeness(np.array([own, sums.sum(axis=0) - own]), sizes)[0, 1] < 0:
            return Fault(MIXED, "The topics that were merged into it have unlike rows.")
    return None


def _own_fault(model: WordTopics, evidence: Evidence, topic: int, cohesion: float) -> Fault | None:
    """Return the worst fault of a topic that has enough rows, or of any that is filler."""
    parts = model.layer.parts[topic]
    learnt = [evidence.topics[part] for part in parts]
    filler = np.average([e.filler for e in learnt], weights=[e.rows + 1 for e in learnt])
    if (
        filler >= _FILLER
        and np.quantile([e.filler for e in evidence.topics], 0.25) <= _USUAL_FILLER
    ):
        where = "in copied text, or among a few words of its own and not in sentences"
        return Fault(JUNK, f"{filler:.0%} of the uses of its top words are {where}.")
    if sum(each.rows for each in learnt) < LEAST_ROWS:
        return None
    if cohesion < _LEAST_COHESION:
        return Fault(VAGUE, "Nearly all of its rows' nearest neighbours are in other topics.")
    return _mixture(model, evidence, parts)


def _closeness(model: WordTopics, evidence: Evidence, rows: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each shown topic's cohesion, and how nearly each two are one subject.

    Cohesion is the share of a topic's links that stay in it, from 0 by chance to 1. Two topics'
    mingling is the links between them, over what they would have if their rows were shuffled.
    """
    sums, learnt = model.layer.matrix(model.size).T, evidence.topics
    between = np.zeros((len(learnt), len(learnt)))
    for topic, each in enumerate(learnt):
        for other, weight in each.links:
            between[topic, other] = between[other, topic] = weight
    links, totals = sums @ (sums @ between).T, sums @ np.array([e.all_links for e in learnt]) + 1e-9
    # Links to dropped topics count in the totals, so they must in chance too.
    by_chance = (totals / (sum(each.all_links for each in learnt) + 1e-9)).clip(max=1)
    cohesion = (links.diagonal() / totals - by_chance + 1e-6) / (1 - by_chance + 1e-6)
    cohesion[by_chance > 0.99] = 1  # There is nothing else for its links to lead to.
    ends = links.diagonal()[:, None] + links
    mingling = links * (ends + ends.T) / (ends * ends.T).clip(1e-9)
    sameness = mingling * likeness(sums @ np.array([e.direction for e in learnt]), rows)
    np.fill_diagonal(sameness, 0)
    return cohesion, sameness


def judge(model: WordTopics) -> Judgement:
    """Find each shown topic's faults: at most one of its own, and being a near duplicate."""
    shares, facts = model.shares(), model.provenance
    if len(facts.topic_documents) == model.learnt_size and any(facts.topic_documents):
        # A topic of very short texts has few of the words, and is not dead for that.
        documents = np.array(facts.topic_documents) / sum(facts.topic_documents)
        shares = np.maximum(shares, [documents[parts].sum() for parts in model.layer.parts])
    # Rare themes were not learnt from the sample, and rows that give no reason have no subject.
    exempt = {*model.rare_topics}
    exempt |= {k for k, parts in enumerate(model.layer.parts) if parts == [facts.no_reason_topic]}
    topics = [topic for topic in range(model.size) if topic not in exempt]
    dead = Fault(DEAD, f"Its share is under {_DEAD_SHARE:.0%} of an average topic's.")
    own = {k: dead for k in topics if shares[k] <= _DEAD_SHARE * shares.mean()}
    evidence = facts.evidence if isinstance(facts.evidence, Evidence) else None
    low, high = (evidence and evidence.structure) or (0, np.inf)
    is_noise = low < _LEAST_STRUCTURE and high < _USUAL_STRUCTURE
    twins, rows = {}, np.zeros(model.size)
    if evidence and (is_noise or low >= _LEAST_STRUCTURE):
        rows = model.layer.matrix(model.size).T @ np.array([e.rows for e in evidence.topics])
        cohesion, sameness = _closeness(model, evidence, rows)
        chance = Fault(JUNK, "The words of the sample go together no more than shuffled words do.")
        for k in topics:
            if fault := chance if is_noise else _own_fault(model, evidence, k, cohesion[k]):
                own.setdefault(k, fault)
        is_sound = rows >= LEAST_ROWS
        is_sound[[*exempt, *(k for k in own if own[k].kind in (JUNK, DEAD))]] = False
        sameness *= np.outer(is_sound, is_sound)
        is_vague = cohesion < _LEAST_COHESION  # Such a topic has some of every other's rows.
        sameness[np.ix_(~is_vague, is_vague)] = 0
        least = max(_CLOSE, _CLOSE_PER_LOG * np.log(model.size))
        for k in np.flatnonzero(sameness.max(axis=1) >= least).tolist():
            twin = int(sameness[k].argmax())
            reason = f"Its rows are much like those of topic {twin}."
            twins[k] = Fault(DUPLICATE, reason, twin, sameness[k, twin] >= _SURELY_SAME)
    faults = [[*filter(None, (own.get(k), twins.get(k)))] for k in range(model.size)]
    unjudged = [k for k in topics if rows[k] < LEAST_ROWS and not faults[k]]
    return Judgement(faults, rows, unjudged, is_noise)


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
    shares, faults = model.shares(), judge(model).faults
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
