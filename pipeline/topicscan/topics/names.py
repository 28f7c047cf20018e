"""Name each topic, and each group of topics, by a phrase that its documents use.

    score = n_pk × (n_pk / n_p) × bonus for the phrase's length × centrality

n_p documents have the phrase p, and n_pk is the weight that topic k has in those. Centrality is the
geometric mean of the topic's counts of the phrase's words. Without it, a name would often be a
signature or a headline that a few documents share.
"""

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import replace
from itertools import chain, count, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.cluster import hierarchy
from scipy.sparse import csr_array, vstack
from scipy.spatial.distance import squareform

from topicscan.spark.driver import Summary
from topicscan.text.boilerplate import run_hashes
from topicscan.topics.word_topics import Layer, NamePhrases, SomeTopics, WordTopics
from topicscan_udfs.kernels.documents import (
    Documents,
    concatenate,
    document_frequencies,
    owners,
    take,
)
from topicscan_udfs.runtime.jobs import runs
from topicscan_udfs.text.privacy import NumberFinder, bag_hashes
from topicscan_udfs.text.rules import TextRules, fold
from topicscan_udfs.text.tokeniser import Forms, Lexicon
from topicscan_udfs.text.wording import Coder, plain_words
from topicscan_udfs.topics.inference import ranked_columns

# What fewer documents have could give their text away.
LEAST_DOCUMENTS = 5
_MOST_WORDS = 4
_PASSAGE_WORDS = 6
_SIGNATURE_WORDS = 4  # in each line or clause of one
_SIGNING_SHARE = 0.8  # of a word's uses

# What may stand between two words of a phrase. Anything else is a break.
_JOINTS = ("", " ", "-", "/", "_")
_BREAK = -1
_JOINT_OF_BYTE = np.full(256, _BREAK, np.int8)
_JOINT_OF_BYTE[[*b" \n\t-/_"]] = 1, 1, 1, 2, 3, 4
# These stop words can end a phrase, as in "top up" and "log out".
_PARTICLES = frozenset({"up", "down", "out", "off", "back"})

# By the number of words, where stop words count a half. One word alone seldom says enough.
_BONUS_WORDS, _BONUSES = (1, 1.5, 2, 2.5, 3, 4), (1, 1.3, 10, 11, 16, 16)
_LEAST_WEIGHT = 0.1  # of a topic in a document
_LEAST_USES = 1.5
_SHORTLISTED = 60  # for each topic, before centrality is known
_KEPT = 12  # for each topic, and as many of its commonest, which may name a merged topic
_BATCH_ROWS = 2048

_CANDIDATES = 12
_STEM_LETTERS = 5  # Names whose words begin alike read as the same name.

_MOST_DENSE_CELLS = 20_000_000  # topics x words, for the distances between topics
_MOST_UNGROUPED = 30  # topics in a report


class CommonPhrases(NamedTuple):
    uses: csr_array  # documents x phrases, 0 or 1. What repeats an earlier text is no use.
    sizes: np.ndarray  # each phrase's number of words, where its stop words count a half in all
    spelt: Callable[[int], str]
    signing_words: list[str]  # that are seldom used but in signatures


class _Text(NamedTuple):
    spellings: Documents
    joints: np.ndarray  # before each word
    starts_line: np.ndarray
    is_in_number: np.ndarray
    spelling_list: pa.Array


def _joints(forms: Forms, rules: TextRules) -> np.ndarray:
    ends = np.r_[0, forms.spans[:-1, 1]][: len(forms.spans)]
    gaps = forms.spans[:, 0] - ends
    if rules.ready_tokens:
        joints = np.full(len(gaps), _JOINTS.index(" "), np.int8)
    else:
        joints = np.where(gaps == 1, _JOINT_OF_BYTE[forms.data[ends]], np.where(gaps, _BREAK, 0))
    joints[forms.offsets[:-1][np.diff(forms.offsets) > 0]] = _BREAK
    return joints


def _split(texts: pa.ChunkedArray, rules: TextRules) -> _Text:
    numbers: dict[str, int] = {}

    def codes_of(forms: pa.Array) -> np.ndarray:
        return np.array([numbers.setdefault(each, len(numbers)) for each in forms.to_pylist()])

    split = Coder(rules, codes_of).forms
    parts = [split(chunk[run]) for chunk in texts.chunks for run in runs(chunk)]
    spellings = concatenate(Documents(part.codes, part.offsets) for part in parts)
    joints = np.concatenate([_joints(part, rules) for part in parts])
    starts_line = np.concatenate([part.data[part.spans[:, 0] - 1] == ord("\n") for part in parts])
    is_in_number = np.concatenate([*map(NumberFinder(rules), parts)])
    return _Text(spellings, joints, starts_line, is_in_number, pa.array(numbers, pa.large_string()))


def _is_first_of_its_kind(documents: Documents) -> np.ndarray:
    is_first = np.zeros(documents.size, bool)
    is_first[np.unique(bag_hashes(documents), return_index=True)[1]] = True
    return is_first


def _is_repeated(documents: Documents) -> np.ndarray:
    """Mark the words of passages that came before, such as quotations and subject lines."""
    starts, hashes = run_hashes(documents, _PASSAGE_WORDS)
    again = np.delete(starts, np.unique(hashes, return_index=True)[1])
    is_repeated = np.zeros(len(documents.words), bool)
    for at in range(_PASSAGE_WORDS):
        is_repeated[again + at] = True
    return is_repeated


def _signatures(
    documents: Documents, starts_clause: np.ndarray, is_capital: np.ndarray, is_counted: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return which tokens are in signatures, and the words that sign.

    A document's closing is its last few short lines or clauses. A word signs if it nearly always
    stands there as a name does: with a capital, in a clause whose last word has one too. The
    signature runs from that clause to the document's end.
    """
    (words, offsets), owner = documents, owners(documents)
    firsts, clause = np.flatnonzero(starts_clause), np.cumsum(starts_clause) - 1
    is_body = np.bincount(clause, is_counted) > _SIGNATURE_WORDS
    is_body |= firsts == offsets[owner[firsts]]
    last_of_body = np.zeros(documents.size, np.int64)
    np.maximum.at(last_of_body, owner[firsts[is_body]], np.flatnonzero(is_body))
    ends_in_capital = is_capital[np.r_[firsts[1:], len(words)] - 1]
    is_name = (clause > last_of_body[owner]) & is_capital & ends_in_capital[clause]
    signs = np.bincount(words, is_name) >= _SIGNING_SHARE * np.bincount(words).clip(1)
    signing, first_signed = is_name & signs[words], np.full(documents.size, len(firsts))
    np.minimum.at(first_signed, owner[signing], clause[signing])
    return clause >= first_signed[owner], np.flatnonzero(signs)


def _common_keys(
    starts: np.ndarray, keys: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `starts` whose key enough documents have, and a small number for each key."""
    found = pc.dictionary_encode(pa.array(keys))
    numbers = np.array(found.indices)
    uses = Documents(numbers, np.searchsorted(starts, offsets))
    is_common = document_frequencies(uses, len(found.dictionary))[numbers] >= LEAST_DOCUMENTS
    return starts[is_common], numbers[is_common].astype(np.int64)


def common_phrases(texts: pa.ChunkedArray, rules: TextRules) -> CommonPhrases:
    """Find the phrases that several documents use, outside signatures and long numbers.

    A phrase has no stop word at either end, no word twice, and no punctuation inside.
    """
    (codes, offsets), joints, starts_line, is_in_number, spellings = _split(texts, rules)
    if not len(codes):
        return CommonPhrases(csr_array((len(texts), 0)), np.zeros(0), str, [])
    plain = pa.array(plain_words(spellings, rules), pa.string())
    distinct, shown = pc.dictionary_encode(plain), rules.spellings_of(spellings)
    words = np.array(distinct.indices)[codes]
    documents = Documents(words, offsets)
    owner = owners(documents)
    is_word = np.array(pc.not_equal(plain, ""))[codes] & ~is_in_number
    is_word &= ~_is_repeated(documents)
    is_capital = np.array(pc.match_substring_regex(shown, r"^\p{Lu}"))[codes]
    starts_clause = starts_line | (joints == _BREAK)
    is_signed, signing = _signatures(documents, starts_clause, is_capital, is_word)
    is_word &= _is_first_of_its_kind(documents)[owner] & ~is_signed
    is_full = np.array(rules.words_of(spellings).is_valid())[codes]
    can_end = is_full | np.array(pc.is_in(plain, pa.array(_PARTICLES)))[codes]
    goes_on = np.r_[is_word & (joints != _BREAK), False]
    full_before = np.r_[0, np.cumsum(is_full)]

    found, starts = [], np.flatnonzero(is_word & is_full)
    keys = words[starts].astype(np.int64)
    for length in range(1, _MOST_WORDS + 1):
        starts, numbers = _common_keys(starts, keys, offsets)
        ends = can_end[starts + length - 1]
        found.append((starts[ends], numbers[ends] * _MOST_WORDS + length - 1))
        starts, numbers = (part[goes_on[starts + length]] for part in (starts, numbers))
        repeats = [words[starts + length] == words[starts + at] for at in range(length)]
        starts, numbers = (part[~np.any(repeats, axis=0)] for part in (starts, numbers))
        keys = numbers << 32 | words[starts + length]
    starts, keys = map(np.concatenate, zip(*found, strict=True))
    kinds, firsts, phrases = np.unique(keys, return_index=True, return_inverse=True)
    lengths = kinds % _MOST_WORDS + 1
    positions = csr_array((starts, (phrases, np.arange(len(starts)))), (len(kinds), len(starts)))

    def spelt(phrase: int) -> str:
        """Return the commonest spelling among a phrase's first uses."""
        some = positions.data[positions.indptr[phrase] : positions.indptr[phrase + 1]][:200]
        at = some[:, None] + np.arange(lengths[phrase])
        ways, counts = np.unique(np.c_[codes[at], joints[at[:, 1:]]], return_counts=True, axis=0)
        own, between = np.split(ways[counts.argmax()], [lengths[phrase]])
        parts = zip(["", *(_JOINTS[each] for each in between)], shown.take(own), strict=True)
        return "".join(joint + word.as_py() for joint, word in parts)

    cells = owner[starts], phrases
    uses = csr_array((np.ones(len(starts), bool), cells), (len(texts), len(kinds)))
    full = full_before[starts[firsts] + lengths] - full_before[starts[firsts]]
    sizes, signing_words = full + 0.5 * (lengths > full), distinct.dictionary.take(signing)
    return CommonPhrases(uses.astype(np.float32), sizes, spelt, signing_words.to_pylist())


def _plain_scores(counts: csr_array, totals: np.ndarray, sizes: np.ndarray) -> csr_array:
    """Return the scores as topics x phrases, without centrality."""
    cells = counts.tocoo()
    bonuses = np.interp(sizes, _BONUS_WORDS, _BONUSES)[cells.row]
    scores = cells.data**2 / totals[cells.row] * bonuses
    used = cells.data >= _LEAST_USES
    return csr_array((scores[used], (cells.col[used], cells.row[used])), counts.shape[::-1])


def _phrase_scores(phrases: NamePhrases, lexicon: Lexicon, word_counts: csr_array) -> csr_array:
    """Return the scores as topics x phrases. `word_counts` is words x topics."""
    scores = _plain_scores(phrases.counts, phrases.totals, phrases.sizes)
    if not scores.nnz:
        return scores
    texts = [*map(str.split, phrases.texts)] if lexicon.rules.ready_tokens else phrases.texts
    topics = np.repeat(np.arange(scores.shape[0]), np.diff(scores.indptr))
    words = take(lexicon.tokeniser()(pa.array(texts)).documents, scores.indices)
    if len(words.words):
        cells = owners(words)
        logs = np.bincount(cells, np.log1p(word_counts[words.words, topics[cells]]), words.size)
        scores.data *= np.exp(logs / words.lengths.clip(1))
    return scores


def _shortlist(scores: csr_array, counts: csr_array, most: int) -> np.ndarray:
    rows = [*ranked_columns(scores, most), *ranked_columns(counts.T.tocsr(), _KEPT)]
    return np.unique(np.concatenate(rows))


def name_phrases(
    texts: pa.ChunkedArray,
    phrases: CommonPhrases,
    lexicon: Lexicon,
    word_counts: csr_array,
    weigh: Callable[[pa.Array], np.ndarray],
) -> NamePhrases:
    """Choose those of the texts' `phrases` that could name a topic. `weigh` gives mixtures."""
    uses, sizes, spelt, _ = phrases
    batches = (
        weigh(texts[first : first + _BATCH_ROWS].combine_chunks())
        for first in range(0, len(texts), _BATCH_ROWS)
    )
    mixtures = vstack([csr_array(np.where(each >= _LEAST_WEIGHT, each, 0)) for each in batches])
    counts = csr_array(uses.T @ mixtures.astype(np.float64)).sorted_indices()
    counts.data, totals = counts.data.round(2), uses.sum(axis=0).astype(np.int32)
    listed = _shortlist(_plain_scores(counts, totals, sizes), counts, _SHORTLISTED)
    found = NamePhrases([*map(spelt, listed)], sizes[listed], totals[listed], counts[listed])
    return found.only(_shortlist(_phrase_scores(found, lexicon, word_counts), found.counts, _KEPT))


def _key(name: str, stop_words: Collection[str]) -> frozenset[str]:
    """Return what names that read alike have in common."""
    words = re.findall(r"[\w+#]+", fold(name))
    full = [word for word in words if word not in stop_words] or words
    return frozenset(word.removesuffix("s")[:_STEM_LETTERS] for word in full)


def _candidates(model: WordTopics, layer: Layer, most: int) -> list[list[tuple[float, str]]]:
    """Return the best phrases for each topic of a layer, each after its score."""
    if not (phrases := model.name_phrases):
        return [[] for _ in layer.parts]
    phrases = phrases._replace(counts=layer.summed(phrases.counts))
    scores = _phrase_scores(phrases, model.vocabulary.lexicon, layer.summed(model.topics.counts))
    rows = []
    for start, end in pairwise(scores.indptr):
        best = start + np.argsort(-scores.data[start:end], kind="stable")[:most]
        rows.append([(float(scores.data[at]), phrases.texts[scores.indices[at]]) for at in best])
    return rows


def best_phrases(model: WordTopics, most: int) -> list[list[str]]:
    return [[text for _, text in row] for row in _candidates(model, model.layer, most)]


def _word_name(model: WordTopics, counts: csr_array, taken: Collection[str]) -> str:
    """Name a topic by its first three words that sign nothing, or by more if that is taken."""
    signing = set(model.provenance.signing_words)
    ranked = ranked_columns(counts, _CANDIDATES + len(signing))[0]
    words = [model.vocabulary.words[word] for word in ranked if word not in signing]
    names = [", ".join(words[:size]) or "empty topic" for size in range(3, _CANDIDATES)]
    numbered = (f"{names[0]} ({number})" for number in count(2))
    return next(name for name in chain(names, numbered) if name not in taken)


def _names_for(
    model: WordTopics, layer: Layer, known: Mapping[int, str], taken: Collection[str] = ()
) -> dict[int, str]:
    """Name the layer's topics that are not `known`. A phrase goes to the topic it suits best."""
    names = dict(known)
    if len(names) == layer.size:
        return names
    stop_words = model.vocabulary.lexicon.rules.stop_words
    keys = {_key(name, stop_words) for name in (*names.values(), *taken)}
    offers = (
        (-score, topic, text)
        for topic, row in enumerate(_candidates(model, layer, _CANDIDATES))
        for score, text in row
    )
    for _, topic, text in sorted(offers):
        if topic not in names and (key := _key(text, stop_words)) not in keys:
            names[topic] = text
            keys.add(key)
    used = {*names.values(), *taken}
    if unnamed := [topic for topic in range(layer.size) if topic not in names]:
        by_topic = layer.summed(model.topics.counts).T.tocsr()
        for topic in unnamed:
            names[topic] = _word_name(model, by_topic[[topic]], used)
            used.add(names[topic])
    return dict(sorted(names.items()))


def with_default_names(model: SomeTopics) -> SomeTopics:
    """Give a default name to each of the model's topics that lacks one."""
    names = _names_for(model, model.layer, model.default_names, model.given_names.values())
    return replace(model, default_names=names)


def _distances(counts: csr_array) -> np.ndarray:
    """Return the distances between the directions in which topics' √Φ depart from the corpus's.

    Between the √Φ themselves, large topics would all be neighbours for their everyday words.
    """
    # Rare words add little to an overlap.
    common = np.argsort(-counts.sum(axis=0), kind="stable")[: _MOST_DENSE_CELLS // counts.shape[0]]
    dense = counts[:, common].astype(np.float32).toarray()
    corpus = np.sqrt(dense.sum(axis=0) / dense.sum())
    roots = np.sqrt(dense / dense.sum(axis=1, keepdims=True).clip(1e-9))
    roots -= np.outer(roots @ corpus, corpus)
    roots /= np.linalg.norm(roots, axis=1, keepdims=True).clip(1e-9)
    return squareform(np.sqrt(np.clip(1 - roots @ roots.T, 0, 2)), checks=False)


def topic_tree(counts: csr_array) -> np.ndarray:
    """Return SciPy's linkage matrix, from the counts of two or more topics x words."""
    return hierarchy.linkage(_distances(counts), "ward")


def nearest_groups(counts: csr_array, wanted: int) -> list[list[int]]:
    """Join the nearest topics into `wanted` groups, in order of their smallest numbers."""
    size = counts.shape[0]
    groups = {topic: [topic] for topic in range(size)}
    if wanted < size:
        joins = topic_tree(counts)[: size - wanted, :2].astype(int).tolist()
        for joined, (first, second) in enumerate(joins, size):
            groups[joined] = groups.pop(first) + groups.pop(second)
    return sorted(map(sorted, groups.values()))


def overview(model: WordTopics) -> list[Summary]:
    """Return many topics as about √K named groups, the same that `edit --reduce` makes."""
    if model.size <= _MOST_UNGROUPED:
        return []
    groups = nearest_groups(model.shown.counts.T.tocsr(), min(int(model.size**0.5) + 1, 30))
    known = {new: model.names[old] for new, (old, *others) in enumerate(groups) if not others}
    names = _names_for(model, model.layer.then(Layer.of_groups(groups, model.size)), known)
    return [{"name": names[number], "topics": topics} for number, topics in enumerate(groups)]
