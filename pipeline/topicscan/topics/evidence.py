"""Measure the evidence for a verdict, on a bounded part of the sample.

The rows are placed by their words alone, whatever the model made of them: each gets a direction, by
latent semantic analysis, and links to its nearest neighbours. The topics are then laid over that.
Sums of directions and of links add up when topics are merged, so an edit needs no corpus.
"""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.sections import DriverSettings
from topicscan.text.boilerplate import run_hashes
from topicscan.text.embeddings import (
    centred,
    centres_of,
    k_means,
    members_of,
    nearest,
    principal_rows,
    smooth,
    unit_rows,
)
from topicscan.topics.provenance import Evidence, TopicEvidence
from topicscan.topics.word_topics import SomeTopics, WordTopics
from topicscan_udfs.kernels.documents import (
    FREE,
    Documents,
    document_frequencies,
    keep_tokens,
    owners,
    renumber,
    take,
)
from topicscan_udfs.kernels.lanes import serial_blas
from topicscan_udfs.runtime.jobs import first_bytes
from topicscan_udfs.text.tokeniser import Forms
from topicscan_udfs.text.wording import idf, weighted_rows
from topicscan_udfs.topics.inference import TopicCounts, ranked_columns
from topicscan_udfs.topics.scores import TOP_WORDS, coherence, top_words_of

# For a model that was not made from a sample, and so needs one of its own.
OWN_SAMPLE = DriverSettings(sample_docs=50_000, sample_megabytes=24)
LEAST_ROWS = 20  # of a topic. With fewer, its measures are mostly noise.

# How much is read. The search for neighbours grows with the square of it.
_USUAL_ROWS, _ROWS_PER_TOPIC, _MOST_ROWS, _MOST_BYTES = 6_000, 60, 20_000, 16 << 20
_DIMENSIONS = 32  # With more, the details of one subject part it as two subjects would.
_STEM_LETTERS = 5  # It is rough, but needs to know no language.
_NEIGHBOURS, _CHECKED_NEIGHBOURS, _SMOOTHING_STEPS = 25, 5, 3
_MOST_LINKED = 8  # other topics, so that the record does not grow with the square of their number
_SHOWN_WORDS = 3
_OWN_WORDS = 64  # A filler such as lorem ipsum has about so many.
_RUN = 4  # known words, which in prose span about twice as many
# Of the rows that have the word. In a large sample, many a turn of phrase recurs by chance.
_LEAST_COPIES, _LEAST_SHARE_OF_COPIES = 5, 0.05


def likeness(sums: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the cosines between the centres of groups, from the sums of their unit vectors.

    A centre's length comes from pairs of different rows, so a small group is not made to seem far.
    """
    products = np.einsum("ik,jk->ij", sums, sums) - np.diag(sizes)
    means = products / (np.outer(sizes, sizes) - np.diag(sizes)).clip(1)
    lengths = np.sqrt(means.diagonal().clip(1e-3))
    return (means / np.outer(lengths, lengths)).clip(-1, 1)


def structure(rows: csr_array) -> tuple[float, float] | None:
    """Return how alike rows are in half of the words, if they are neighbours by the other half.

    It is a ratio to chance, as an interval of three standard errors each way. It owes nothing to
    the topics, which can always be fitted to the accidents of a sample.
    """
    links, checking = nearest(rows[:, ::2], _CHECKED_NEIGHBOURS) > 0, rows[:, 1::2]
    usual = checking @ checking.mean(axis=0)  # Long rows are like any other.
    by_chance = usual * (links @ usual) / max(usual.mean(), 1e-9)
    if np.count_nonzero(by_chance) < 2 * LEAST_ROWS:
        return None
    found = (checking * (links @ checking)).sum(axis=1)
    error = 3 * (found - by_chance).std() / np.sqrt(len(found))
    low, high = ((found.mean() + np.array([-error, error])) / by_chance.mean()).round(3).tolist()
    return low, high


def halves(vectors: np.ndarray, smoothed: np.ndarray) -> tuple[float, np.ndarray]:
    """Cut a topic's rows in two. Return the likeness of the two halves, and each row's half.

    Any rows can be cut, so a cut must come back: it is found in every other row and measured in the
    rest, both ways round, and the weaker of the two counts.
    """
    found = []
    for first in (0, 1):
        seen = smoothed[first::2]
        spread = seen - seen.mean(axis=0)
        sides = (spread @ np.linalg.eigh(spread.T @ spread)[1][:, -1] > 0).astype(int)
        sides = k_means(seen, np.full(len(seen), FREE), centres_of(seen, sides, 2))
        sides = (smoothed @ centres_of(seen, sides, 2).T).argmax(axis=1)
        members = members_of(sides[1 - first :: 2], 2)
        sizes = members.sum(axis=1)
        is_cut = sizes.min() >= max(LEAST_ROWS / 4, sizes.sum() / 10)  # and not a corner cut off
        found.append(likeness(members @ vectors[1 - first :: 2], sizes)[0, 1] if is_cut else 1)
    return round(float(max(found)), 3), sides


def _telling_words(documents: Documents, sides: np.ndarray, size: int) -> list[list[int]]:
    """Return the words that each half has in more of its rows than the other."""
    parts = [take(documents, np.flatnonzero(sides == side)) for side in (0, 1)]
    one, other = (document_frequencies(part, size) / max(part.size, 1) for part in parts)
    gaps = other - one, one - other
    return [np.argsort(gap, kind="stable")[:_SHOWN_WORDS].tolist() for gap in gaps]


def are_copied(documents: Documents, size: int) -> np.ndarray:
    """Say of each token whether it is in a run of words that many documents have."""
    words, (starts, hashes) = documents.words, run_hashes(documents, _RUN)
    distinct, runs = np.unique(hashes, return_inverse=True)
    by_document = Documents(runs.astype(np.int32), np.searchsorted(starts, documents.offsets))
    copies, most = document_frequencies(by_document, len(distinct))[runs], np.zeros(len(words))
    for step in range(_RUN):
        most[starts + step] = np.maximum(most[starts + step], copies)
    least = (_LEAST_SHARE_OF_COPIES * document_frequencies(documents, size)).clip(_LEAST_COPIES)
    return most >= least[words]


def enclosure(forms: Forms, topic_of_word: np.ndarray) -> np.ndarray:
    """Return the share of each known token's two sides that have no word but its own topic's.

    In a sentence, a word stands beside stop words and words of all kinds. Numbers are passed over.
    """
    codes, (starts, ends) = forms.codes, forms.spans.T
    is_in_phrase = starts < np.r_[0, np.maximum.accumulate(ends)[:-1]]
    is_number = np.isin(forms.data.take(starts, mode="clip"), [*b"0123456789"])
    tokens = keep_tokens(
        Documents(codes, forms.offsets), (codes >= 0) | ~(is_in_phrase | is_number)
    )
    topics = np.where(tokens.words >= 0, topic_of_word[tokens.words], FREE)
    is_closed = (np.diff(owners(tokens)) > 0) | ((np.diff(topics) == 0) & (topics[1:] != FREE))
    return (np.r_[1, is_closed] + np.r_[is_closed, 1])[tokens.words >= 0] / 2


def _filler(counts: csr_array, texts: pa.Array, forms: Forms, documents: Documents) -> list[float]:
    """Return the share of the uses of each topic's top words that are in copies or in filler."""
    size, by_topic = counts.shape[0], counts.T.tocsr()
    ranked, chief = ranked_columns(by_topic, _OWN_WORDS), counts.argmax(axis=1)
    topic_of_word = np.full(size, FREE)
    for topic, words in enumerate(ranked):
        topic_of_word[words[chief[words] == topic]] = topic
    spellings = [str(text).lower() for text in texts.to_pylist()]
    copies = Counter(spellings)
    is_copy = np.array([copies[text] >= _LEAST_COPIES for text in spellings])[owners(documents)]
    is_filler = np.maximum(is_copy | are_copied(documents, size), enclosure(forms, topic_of_word))
    uses = np.bincount(documents.words, minlength=size)
    shares = np.bincount(documents.words, is_filler, size) / uses.clip(1)
    weights = (by_topic[[k]].toarray()[0, words[:TOP_WORDS]] for k, words in enumerate(ranked))
    return [
        round(float((shares[words[:TOP_WORDS]] * own).sum() / max(own.sum(), 1e-9)), 3)
        for words, own in zip(ranked, weights, strict=True)
    ]


def _likeliest(topics: TopicCounts, documents: Documents) -> np.ndarray:
    """Return the topic under which each document's words are likeliest."""
    (counts, _, beta), (words, offsets) = topics, documents
    rows = csr_array((np.ones(len(words)), words, offsets), (documents.size, counts.shape[0]))
    sizes = np.log(counts.sum(axis=0) / beta + counts.shape[0])
    logs = (rows @ (counts / beta).log1p()).toarray() - np.outer(documents.lengths, sizes)
    return logs.argmax(axis=1)


def evidence_of(model: WordTopics, texts: pa.ChunkedArray, topics: np.ndarray | None) -> Evidence:
    """Measure the learnt topics in `texts`, which are in random order.

    `topics` has each text's top one, or FREE. Without it, the topics' word counts decide.
    """
    count, counts, lexicon = model.learnt_size, model.topics.counts, model.vocabulary.lexicon
    most = min(max(_ROWS_PER_TOPIC * count, _USUAL_ROWS), _MOST_ROWS)
    no_reason = model.provenance.no_reason_topic
    if topics is not None and no_reason is not None:  # Its rows must not use up the room.
        texts, topics = texts.filter(topics != no_reason), topics[topics != no_reason]
    read = first_bytes(texts[:most], _MOST_BYTES).combine_chunks()
    forms = lexicon.tokeniser().forms(read)
    documents = keep_tokens(Documents(forms.codes, forms.offsets), forms.codes >= 0)
    topics = _likeliest(model.topics, documents) if topics is None else topics[: len(read)]
    # The rows that give no reason may be most of them, and would be the centre of everything.
    kept = np.flatnonzero((documents.lengths > 0) & (topics != no_reason))
    if len(kept) < LEAST_ROWS:
        return Evidence(version=2, structure=None, topics=[TopicEvidence()] * count)
    filler = _filler(counts, read, forms, documents)
    documents, topics = take(documents, kept), topics[kept]
    # A learner may part "rate" from "rates", and this must not.
    starts = [term[:_STEM_LETTERS].removesuffix("s") for term in lexicon.terms]
    numbers = np.asarray(pa.array(starts).dictionary_encode().indices)
    stems = renumber(documents, numbers)
    rows = weighted_rows(stems, np.sqrt(idf(stems, int(numbers.max()) + 1)))
    # With more neighbours than a topic has rows, its links would have to leave it.
    graph = nearest(rows, int(np.clip(len(kept) // (2 * count), 2, _NEIGHBOURS)))
    graph, members = csr_array(graph + graph.T), members_of(topics, count)
    vectors = centred(unit_rows(principal_rows(rows, _DIMENSIONS)))
    smoothed = unit_rows(smooth(graph, vectors, _SMOOTHING_STEPS))
    links, measured = (members @ graph @ members.T).toarray().astype(float).round(1), []
    for topic in range(count):
        own = np.flatnonzero(topics == topic)
        cut, words = 1.0, []
        if len(own) >= LEAST_ROWS:
            with serial_blas():
                cut, sides = halves(vectors[own], smoothed[own])
            words = _telling_words(take(documents, own), sides, counts.shape[0])
        linked = {topic, *np.argsort(-links[topic], kind="stable")[: _MOST_LINKED + 1].tolist()}
        measures = TopicEvidence(
            rows=len(own),
            filler=filler[topic],
            direction=vectors[own].sum(axis=0, dtype=float).round(2).tolist(),
            halves=cut,
            half_words=words,
            all_links=round(links[topic].sum(), 1),
            links=[(other, links[topic, other]) for other in sorted(linked)],
        )
        measured.append(measures)
    return Evidence(version=2, structure=structure(rows), topics=measured)


def measured_anew(model: SomeTopics, texts: pa.ChunkedArray) -> SomeTopics:
    """Note the coherence and the evidence of the model's learnt topics, in these texts."""
    counts, tokenise = model.topics.counts, model.vocabulary.lexicon.tokeniser()
    top = top_words_of(ranked_columns(counts.T.tocsr(), TOP_WORDS), counts.shape[0])
    npmi = np.round(coherence(tokenise.documents(texts), top), 4).tolist()
    facts = model.provenance.noting(npmi=npmi, evidence=evidence_of(model, texts, None))
    return replace(model, provenance=facts)
