"""Name each topic, and each group of topics, by one to three phrases that its documents use.

    score = (n_pk − chance) × √(n_pk / n_p) × bonus for the phrase's length × centrality

n_p documents have the phrase p, and n_pk is the weight that topic k has in those. Chance is what
n_pk would be if the topic used the phrase as the others do, which keeps the product's own name out.
Centrality is the geometric mean of n_wk^0.8 / √n_w over the phrase's words, where n_wk is the
topic's count of one. Without it, a name would often be a headline that a few documents share.
"""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import replace
from itertools import chain, count, pairwise
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.cluster import hierarchy
from scipy.sparse import csr_array, hstack, vstack
from scipy.spatial.distance import squareform

from topicscan.spark.driver import Summary
from topicscan.text.boilerplate import run_hashes
from topicscan.text.opinions import opinion_words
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
from topicscan_udfs.text.sentences import Clauses
from topicscan_udfs.text.tokeniser import Forms, Lexicon
from topicscan_udfs.text.wording import Coder, plain_words
from topicscan_udfs.topics.inference import ranked_columns

# What fewer documents have could give their text away.
LEAST_DOCUMENTS = 5
_MOST_WORDS = 4
_PASSAGE_WORDS = 6
_SIGNATURE_WORDS = 4  # in each line or clause of one
_GREETINGS = ("dear", "hi", "hello", "hey", "hallo", "liebe", "lieber", "bonjour", "hola", "olá")
_SIGNING_SHARE = 0.8  # of a word's uses

# What may stand between two words of a phrase. Anything else is a break.
_JOINTS = ("", " ", "-", "/", "_")
_BREAK = -1
_JOINT_OF_BYTE = np.full(256, _BREAK, np.int8)
_JOINT_OF_BYTE[[*b" \n\t-/_"]] = 1, 1, 1, 2, 3, 4
# These stop words can end a phrase that often ends a clause: "log in", but not "money in".
_PARTICLES, _LEAST_AT_END = ("up", "down", "out", "off", "back", "in", "on", "use"), 0.1
# In English, German, Dutch, French, Spanish, Portuguese, Italian, Russian and Hindi.
_NEGATION = (
    r"n't$|^(not?|never|cannot|unable|without|(ca|do|does|did|is|was|wo|has|have|could)nt"
    r"|nicht|keine?[mnr]?|niet|geen|pas|aucune?|impossible|nunca|n[ãa]o|non|не|нет|nah?i)$"
)
# What may stand between a negation and its word, as in "not able to log in".
_FILLERS = ("able", "to", "be", "been", "being", "even", "yet", "get", "getting", "any", "a", "de")
_MOST_FILLERS = 3
_NOT = "¬"  # the stem of every negation

# By the number of words, where stop words count a half. A phrase says more than its words, so it
# is worth fitting fewer rows. The empty phrase, which counts each topic's documents, says nothing.
_BONUS_WORDS, _BONUSES = (0, 1, 1.5, 2, 3), (0, 1, 1.8, 4, 5)
_COUNT_POWER = 0.8  # At 0.5 a rare word of the topic's own would be as central as a common one.
_LEAST_WEIGHT = 0.1  # of a topic in a document
_LEAST_USES = 1.5
_SHORTLISTED = 80  # for each topic, before centrality is known
_KEPT = 30  # for each topic. Many of them share a word, and a name takes only one of those.
_KEPT_COMMON = 12  # more for each topic, which may name a merged one
_BATCH_ROWS = 2048

NO_REASON = "no reason given"
_MOST_PARTS, _MOST_NAME_WORDS = 3, 6  # Longer names are not read at a glance.
_CORNER, _MOST = 0.1, 0.75  # of a topic's documents
_OWN = 0.8  # of a phrase's documents. With less, it needs another part to tell its topic.
_LEAST_TELLING = 0.4  # coverage plus precision, of a further part. "need" and "today" have less.
_LEAST_COMPLETED = 0.35  # "extra fee" stands for "fee" if it has so many of that word's documents.
_STEM_LETTERS = 5  # Words that begin alike read as the same word.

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
    documents: Documents,
    starts_clause: np.ndarray,
    is_capital: np.ndarray,
    is_counted: np.ndarray,
    is_greeting: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Return which tokens are in signatures, and the words that sign.

    A document's closing is its last few short lines or clauses. A word signs if it nearly always
    stands there as a name does: with a capital, in a clause whose last word has one too. The
    signature runs from that clause to the document's end. A short greeting is treated alike.
    """
    (words, offsets), owner = documents, owners(documents)
    firsts, clause = np.flatnonzero(starts_clause), np.cumsum(starts_clause) - 1
    is_body = np.bincount(clause, is_counted) > _SIGNATURE_WORDS
    is_greeted = (is_greeting[firsts] & ~is_body)[clause] & is_capital
    is_body |= firsts == offsets[owner[firsts]]
    last_of_body = np.zeros(documents.size, np.int64)
    np.maximum.at(last_of_body, owner[firsts[is_body]], np.flatnonzero(is_body))
    ends_in_capital = is_capital[np.r_[firsts[1:], len(words)] - 1]
    is_name = (clause > last_of_body[owner]) & is_capital & ends_in_capital[clause]
    signs = np.bincount(words, is_name | is_greeted) >= _SIGNING_SHARE * np.bincount(words).clip(1)
    signing, first_signed = is_name & signs[words], np.full(documents.size, len(firsts))
    np.minimum.at(first_signed, owner[signing], clause[signing])
    return is_greeted | (clause >= first_signed[owner]), np.flatnonzero(signs)


def _common_keys(
    starts: np.ndarray, keys: np.ndarray, offsets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the `starts` whose key enough documents have, and a small number for each key."""
    found = pc.dictionary_encode(pa.array(keys))
    numbers = np.array(found.indices)
    uses = Documents(numbers, np.searchsorted(starts, offsets))
    is_common = document_frequencies(uses, len(found.dictionary))[numbers] >= LEAST_DOCUMENTS
    return starts[is_common], numbers[is_common].astype(np.int64)


def _negations(is_negation: np.ndarray, is_filler: np.ndarray, goes_on: np.ndarray) -> np.ndarray:
    """Return how many tokens before each one its negation stands, or 0 if it has none."""
    distances, at = np.zeros(len(goes_on), np.int64), np.flatnonzero(is_negation)
    for distance in range(1, _MOST_FILLERS + 2):
        at = at[goes_on[at + 1]] + 1
        distances[at], at = distance, at[is_filler[at]]
    return distances


def common_phrases(
    texts: pa.ChunkedArray,
    rules: TextRules,
    opinions: Collection[str] = (),
    clauses: Clauses | None = None,
) -> CommonPhrases:
    """Find the phrases that several documents use, outside signatures and long numbers.

    A phrase has no stop word at either end, no opinion word, no word twice, and no punctuation
    inside. After a negation it is another phrase: "can't log in" and "unable to log in" are one,
    and neither is a use of "log in". If the texts' `clauses` are given, the uses are of those.
    """
    (codes, offsets), joints, starts_line, is_in_number, spellings = _split(texts, rules)
    if not len(codes):
        return CommonPhrases(csr_array((len(texts), 0)), np.zeros(0), str, [])
    plain = pa.array(plain_words(spellings, rules), pa.string())
    distinct, shown = pc.dictionary_encode(plain), rules.spellings_of(spellings)

    def is_among(listed: Collection[str]) -> np.ndarray:
        return np.array(pc.is_in(plain, pa.array(listed, pa.string())))[codes]

    words = np.array(distinct.indices)[codes]
    documents = Documents(words, offsets)
    owner = owners(documents)
    is_word = ~is_among([""]) & ~is_in_number & ~_is_repeated(documents)
    is_capital = np.array(pc.match_substring_regex(shown, r"^\p{Lu}"))[codes]
    starts_clause = np.r_[starts_line | (joints == _BREAK), True]
    is_signed, signing = _signatures(
        documents, starts_clause[:-1], is_capital, is_word, is_among(_GREETINGS)
    )
    is_word &= _is_first_of_its_kind(documents)[owner] & ~is_signed & ~is_among(opinions)
    is_negation = np.array(pc.match_substring_regex(plain, _NEGATION))[codes]
    is_filler, is_particle = is_among(_FILLERS), is_among(_PARTICLES) | is_negation
    is_full = np.array(rules.words_of(spellings).is_valid())[codes] & ~is_negation & ~is_filler
    goes_on = np.r_[is_word, False] & ~starts_clause
    negations = _negations(is_negation, is_filler, np.r_[joints != _BREAK, False])
    full_before = np.r_[0, np.cumsum(is_full)]

    found, starts = [], np.flatnonzero(is_word & is_full)
    keys = 2 * words[starts].astype(np.int64) + (negations[starts] > 0)
    for length in range(1, _MOST_WORDS + 1):
        starts, numbers = _common_keys(starts, keys, offsets)
        at_end = np.bincount(numbers, starts_clause[starts + length])[numbers]
        is_complete = at_end >= _LEAST_AT_END * np.bincount(numbers)[numbers]
        ends = is_full[starts + length - 1] | (is_particle[starts + length - 1] & is_complete)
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
        """Return the commonest spelling among a phrase's first uses, with its negation."""
        some = positions.data[positions.indptr[phrase] : positions.indptr[phrase + 1]][:200]
        before = np.bincount(negations[some]).argmax()
        at = some[negations[some] == before, None] + np.arange(-before, lengths[phrase])
        ways = Counter(map(tuple, np.hstack([codes[at], joints[at[:, 1:]]]).tolist()))
        way = min(ways, key=lambda each: (-ways[each], each))
        own, between = (shown[code] for code in way[: at.shape[1]]), way[at.shape[1] :]
        parts = zip(["", *(_JOINTS[each] for each in between)], own, strict=True)
        return "".join(joint + word.as_py() for joint, word in parts)

    cells, first = (owner[starts], phrases), starts[firsts]
    rows = len(texts)
    if clauses:
        edges, rows = offsets[clauses.rows] + clauses.first_words, len(clauses.rows)
        cells = (np.searchsorted(edges, starts, "right") - 1).clip(0), phrases
    uses = csr_array((np.ones(len(starts), bool), cells), (rows, len(kinds)))
    full = full_before[first + lengths] - full_before[first]
    sizes = full + 0.5 * (lengths + negations[first] > full)
    signing_words = distinct.dictionary.take(signing).to_pylist()
    return CommonPhrases(uses.astype(np.float32), sizes, spelt, signing_words)


def _plain_scores(counts: csr_array, totals: np.ndarray, sizes: np.ndarray) -> csr_array:
    """Return the scores as topics x phrases, without centrality."""
    cells = counts.tocoo()
    bonuses = np.interp(sizes, _BONUS_WORDS, _BONUSES)[cells.row]
    documents = np.zeros(counts.shape[1])
    np.maximum.at(documents, cells.col, cells.data)  # The largest is that of the empty phrase.
    odds = documents / (documents.sum() - documents).clip(1)
    excess = cells.data - (totals[cells.row] - cells.data) * odds[cells.col]
    scores = excess * np.sqrt(cells.data / totals[cells.row]) * bonuses
    used = (cells.data >= _LEAST_USES) & (scores > 0)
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
        cells, totals = owners(words), word_counts.sum(axis=1)[words.words]
        own = word_counts[words.words, topics[cells]]
        logs = np.bincount(cells, _COUNT_POWER * np.log1p(own) - np.log1p(totals) / 2, words.size)
        scores.data *= np.exp(logs / words.lengths.clip(1))
    return scores


def _shortlist(scores: csr_array, counts: csr_array, most: int) -> np.ndarray:
    rows = [*ranked_columns(scores, most), *ranked_columns(counts.T.tocsr(), _KEPT_COMMON)]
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
    has_any = csr_array(uses.sum(axis=1)[:, None] > 0)
    uses, sizes = hstack([uses, has_any], "csr"), np.r_[sizes, 0]  # with the empty phrase
    batches = (
        weigh(texts[first : first + _BATCH_ROWS].combine_chunks())
        for first in range(0, len(texts), _BATCH_ROWS)
    )
    mixtures = vstack([csr_array(np.where(each >= _LEAST_WEIGHT, each, 0)) for each in batches])
    counts = csr_array(uses.T @ mixtures.astype(np.float64)).sorted_indices()
    counts.data, totals = counts.data.round(2), uses.sum(axis=0).astype(np.int32)
    listed = _shortlist(_plain_scores(counts, totals, sizes), counts, _SHORTLISTED)
    spellings = [spelt(phrase) if sizes[phrase] else "" for phrase in listed]
    found = NamePhrases(spellings, sizes[listed], totals[listed], counts[listed])
    return found.only(_shortlist(_phrase_scores(found, lexicon, word_counts), found.counts, _KEPT))


def _stems(name: str, stop_words: Collection[str]) -> frozenset[str]:
    """Return what names that read alike have in common."""
    words = re.findall(r"[\w+#']+", fold(name))
    marked = (_NOT if re.search(_NEGATION, word) else word for word in words)
    full = [word for word in marked if word not in stop_words and word not in _FILLERS]
    return frozenset(word.removesuffix("s")[:_STEM_LETTERS] or word for word in full or words)


class _Part(NamedTuple):
    """A phrase, as a part of one topic's name."""

    score: float
    text: str
    size: float
    stems: frozenset[str]
    coverage: float  # the share of the topic's documents that have it
    precision: float  # the topic's share of the documents that have it

    def repeats(self, other: "_Part") -> bool:
        own = self.stems - {_NOT}
        return any(one in two or two in one for one in own for two in other.stems)

    def completes(self, other: "_Part") -> bool:
        """Tell whether this is a usual longer way to say what the other says."""
        is_usual = self.coverage >= _LEAST_COMPLETED * other.coverage
        return is_usual and self.stems > other.stems and _NOT not in self.stems - other.stems


def _candidates(model: WordTopics, layer: Layer) -> list[list[_Part]]:
    """Return the phrases for each topic of a layer, the best first."""
    if not (phrases := model.name_phrases):
        return [[] for _ in layer.parts]
    phrases = phrases._replace(counts=layer.summed(phrases.counts))
    lexicon, by_topic = model.vocabulary.lexicon, phrases.counts.T.tocsr()
    scores = _phrase_scores(phrases, lexicon, layer.summed(model.topics.counts))
    stems = [_stems(text, lexicon.rules.stop_words) for text in phrases.texts]
    rows = []
    for topic, (start, end) in enumerate(pairwise(scores.indptr)):
        best = start + np.argsort(-scores.data[start:end], kind="stable")[:_KEPT]
        counts = by_topic[[topic]].toarray()[0]
        coverage, precision = counts / counts.max(initial=1), counts / phrases.totals.clip(1)
        rows.append(
            [
                _Part(
                    score, phrases.texts[p], phrases.sizes[p], stems[p], coverage[p], precision[p]
                )
                for score, p in zip(scores.data[best], scores.indices[best], strict=True)
            ]
        )
    return rows


def best_phrases(model: WordTopics, most: int) -> list[list[str]]:
    return [[part.text for part in row[:most]] for row in _candidates(model, model.layer)]


def _phrase_names(candidates: list[_Part]) -> Iterator[str]:
    """Yield a topic's name, and then others in case that one is taken.

    Parts are added until they fit most of its documents and set it apart. Counts do not tell which
    documents two phrases share, so they are taken to be independent.
    """
    widest = sorted((part.coverage for part in candidates), reverse=True)[:_MOST_PARTS]
    candidates = [part for part in candidates if part.coverage >= min(_CORNER, widest[-1])]
    for first, best in enumerate(candidates):
        parts: list[_Part] = []
        later = candidates[first + 1 :]
        left = [best, *(part for part in later if part.coverage + part.precision >= _LEAST_TELLING)]
        while left and len(parts) < _MOST_PARTS:
            parts.append(next((part for part in left if part.completes(left[0])), left[0]))
            fits = 1 - np.prod([1 - part.coverage for part in parts]) >= _MOST
            is_phrase = sum(part.size for part in parts) > 1  # "high" alone says too little.
            if fits and is_phrase and max(part.precision for part in parts) >= _OWN:
                yield ", ".join(part.text for part in parts)
            room = _MOST_NAME_WORDS - sum(part.size for part in parts)
            left = [part for part in left[1:] if part.size <= room and not part.repeats(parts[-1])]
        yield ", ".join(part.text for part in parts)


def _word_name(model: WordTopics, counts: csr_array, taken: Collection[str]) -> str:
    """Name a topic by its first three words, or by more if that is taken. Opinions come last."""
    signing = set(model.provenance.signing_words)
    opinions = opinion_words(model.settings.get("text", {}).get("language"))
    ranked = ranked_columns(counts, _KEPT + len(signing))[0]
    words = [model.vocabulary.words[word] for word in ranked if word not in signing]
    words.sort(key=lambda word: not opinions.isdisjoint(word.split()))
    names = [", ".join(words[:size]) or "empty topic" for size in range(3, _MOST_NAME_WORDS + 1)]
    numbered = (f"{names[0]} ({number})" for number in count(2))
    return next(name for name in chain(names, numbered) if name not in taken)


def _names_for(
    model: WordTopics, layer: Layer, known: Mapping[int, str], taken: Collection[str] = ()
) -> dict[int, str]:
    """Name the layer's topics that are not `known`. That with the best phrase chooses first."""
    names, bare = dict(known), model.provenance.no_reason_topic
    if bare is not None and [bare] in layer.parts:
        commonest = ranked_columns(model.topics.counts[:, [bare]].T.tocsr(), 2)[0]
        said = ", ".join(model.vocabulary.words[word] for word in commonest)
        names.setdefault(layer.numbers[bare], f"{said} ({NO_REASON})")
    if len(names) == layer.size:
        return names
    stop_words = model.vocabulary.lexicon.rules.stop_words
    keys = {_stems(name, stop_words) for name in (*names.values(), *taken)}
    rows = {k: row for k, row in enumerate(_candidates(model, layer)) if row and k not in names}
    for topic in sorted(rows, key=lambda topic: -rows[topic][0].score):
        for name in _phrase_names(rows[topic]):
            if (key := _stems(name, stop_words)) not in keys:
                names[topic] = name
                keys.add(key)
                break
    used = {*names.values(), *taken}
    if unnamed := [topic for topic in range(layer.size) if topic not in names]:
        by_topic = layer.summed(model.topics.counts).T.tocsr()
        for topic in unnamed:
            names[topic] = _word_name(model, by_topic[[topic]], used)
            used.add(names[topic])
    return dict(sorted(names.items()))


def with_default_names(model: SomeTopics) -> SomeTopics:
    """Give a default name to each of the model's topics that lacks one."""
    # The name of a topic that was split still stands for all its parts, in sheets drawn before.
    taken = [*model.given_names.values(), *(each.name for each in model.provenance.splits)]
    names = _names_for(model, model.layer, model.default_names, taken)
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
