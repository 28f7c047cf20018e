"""What became of each topic, between a model and the one that was learnt from it."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from topicscan.lda.model import LdaModel
from topicscan.text.vocabulary import Vocabulary

# The cosine of a topic's word counts with its earlier ones, and the ratio of its shares.
_KEPT_SIMILARITY, _KEPT_RATIO = 0.7, 2.0
_VANISHED_SIMILARITY, _VANISHED_RATIO = 0.3, 10.0


def counts_in(vocabulary: Vocabulary, model: LdaModel) -> csr_array:
    """The model's counts, in the word numbers of another vocabulary."""
    numbers = {term: number for number, term in enumerate(vocabulary.lexicon.terms)}
    cells = model.topics.counts.tocoo()
    rows = np.array([numbers.get(term, -1) for term in model.vocabulary.lexicon.terms])[cells.row]
    shape = len(numbers), cells.shape[1]
    return csr_array((cells.data[rows >= 0], (rows[rows >= 0], cells.col[rows >= 0])), shape)


def _change(similarity: float, before: float, after: float) -> str:
    if similarity < _VANISHED_SIMILARITY or after < before / _VANISHED_RATIO:
        return "vanished"
    is_kept = (
        similarity >= _KEPT_SIMILARITY and before / _KEPT_RATIO <= after <= before * _KEPT_RATIO
    )
    return "kept" if is_kept else "moved"


def topic_changes(earlier: LdaModel, later: LdaModel) -> list[dict[str, Any]]:
    old, counts = len(earlier.topics.alpha), later.topics.counts
    shared = counts_in(later.vocabulary, earlier).multiply(counts[:, :old]).sum(axis=0)
    squares = earlier.topics.counts.power(2).sum(axis=0) * counts.power(2).sum(axis=0)[:old]
    similarities, shares = shared / np.sqrt(np.maximum(squares, 1e-9)), later.shares().tolist()
    rows = [
        (_change(similarity, before, after), similarity, before)
        for similarity, before, after in zip(
            similarities.tolist(), earlier.shares().tolist(), shares, strict=False
        )
    ]
    rows += [("appeared", 0.0, 0.0)] * (len(shares) - old)
    return [
        {
            "topic": topic,
            "change": change,
            "similarity": similarity,
            "earlier_share": before,
            "share": shares[topic],
        }
        for topic, (change, similarity, before) in enumerate(rows)
    ]


def with_changes(model: LdaModel, earlier: LdaModel) -> LdaModel:
    before, after = (set(each.vocabulary.lexicon.terms) for each in (earlier, model))
    facts = {
        "learnt_from": earlier.model_id,
        "new_words": len(after - before),
        "dropped_words": len(before - after),
        "changes": topic_changes(earlier, model),
    }
    return model.noting(**facts)
