"""Find the phrases that could name a model's topics, and rank them for a topic.

    score = n_pk × (n_pk / n_p) × bonus for the phrase's length × centrality

n_p documents have the phrase p, and n_pk is the weight that topic k has in those. Centrality is the
geometric mean of the topic's counts of the phrase's words. Without it, a name would often be a
signature or a headline that a few documents share.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array, vstack

from topicscan_udfs.kernels.documents import owners, take
from topicscan_udfs.lda.topics import ranked_columns
from topicscan_udfs.text.common_phrases import CommonPhrases
from topicscan_udfs.text.tokeniser import Lexicon

# By the number of words, where stop words count a half. One word alone seldom says enough.
_BONUS_WORDS, _BONUSES = (1, 1.5, 2, 2.5, 3, 4), (1, 1.3, 10, 11, 16, 16)
_LEAST_WEIGHT = 0.1  # of a topic in a document
_LEAST_USES = 1.5
_SHORTLISTED = 60  # for each topic, before centrality is known
_KEPT = 12  # for each topic, and as many of its commonest, which may name a merged topic
_BATCH_ROWS = 2048


class NamePhrases(NamedTuple):
    texts: list[str]
    sizes: np.ndarray  # in words
    totals: np.ndarray  # n_p
    counts: csr_array  # n_pk: phrases x topics

    def only(self, kept: np.ndarray) -> "NamePhrases":
        texts = [self.texts[phrase] for phrase in kept]
        return NamePhrases(texts, self.sizes[kept], self.totals[kept], self.counts[kept])


def _first_scores(counts: csr_array, totals: np.ndarray, sizes: np.ndarray) -> csr_array:
    """Topics x phrases, but for centrality."""
    cells = counts.tocoo()
    bonuses = np.interp(sizes, _BONUS_WORDS, _BONUSES)[cells.row]
    scores = cells.data**2 / totals[cells.row] * bonuses
    is_used = cells.data >= _LEAST_USES
    places = cells.col[is_used], cells.row[is_used]
    return csr_array((scores[is_used], places), counts.shape[::-1])


def phrase_scores(phrases: NamePhrases, lexicon: Lexicon, word_counts: csr_array) -> csr_array:
    """Topics x phrases. `word_counts` is words x topics."""
    scores = _first_scores(phrases.counts, phrases.totals, phrases.sizes)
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


def _best(scores: csr_array, counts: csr_array, most: int) -> np.ndarray:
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
    listed = _best(_first_scores(counts, totals, sizes), counts, _SHORTLISTED)
    found = NamePhrases([*map(spelt, listed)], sizes[listed], totals[listed], counts[listed])
    return found.only(_best(phrase_scores(found, lexicon, word_counts), found.counts, _KEPT))
