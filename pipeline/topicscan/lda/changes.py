"""What became of each topic, between a model and the one that was learnt from it."""

from typing import Any, TypeVar

import numpy as np

from topicscan.lda.layer import Layer
from topicscan.lda.model import LdaModel
from topicscan.lda.seeds import SEED_WORDS

Later = TypeVar("Later", bound=LdaModel)

# The cosine of a topic's word counts with its earlier ones, and the ratio of its shares.
_KEPT_SIMILARITY, _KEPT_RATIO = 0.7, 2.0
_VANISHED_SIMILARITY, _VANISHED_RATIO = 0.3, 10.0
_SUBJECT_SHARE = 0.25  # of an average topic's. A smaller topic is only what a subject left behind.


def _change(similarity: float, before: float, after: float) -> str:
    if similarity < _VANISHED_SIMILARITY or after < before / _VANISHED_RATIO:
        return "vanished"
    is_kept = (
        similarity >= _KEPT_SIMILARITY and before / _KEPT_RATIO <= after <= before * _KEPT_RATIO
    )
    return "kept" if is_kept else "moved"


def topic_changes(earlier: LdaModel, later: LdaModel) -> list[dict[str, Any]]:
    old, counts = earlier.size, later.shown.counts
    known = earlier.layer.summed(earlier.counts_in(later.vocabulary))
    shared = known.multiply(counts[:, :old]).sum(axis=0)
    squares = earlier.shown.counts.power(2).sum(axis=0) * counts.power(2).sum(axis=0)[:old]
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


def with_numbers_kept(model: Later, earlier: LdaModel) -> Later:
    """Give a new number to each topic that has turned to another subject, and empty its old one.

    A number carries the user's name and edits, so it must never stand for two subjects.
    """
    before, after = earlier.counts_in(model.vocabulary), model.topics.counts
    own = after[:, : earlier.learnt_size]
    squares = before.power(2).sum(axis=0) * own.power(2).sum(axis=0)
    similarities = before.multiply(own).sum(axis=0) / np.sqrt(squares.clip(1e-9))
    is_large = own.sum(axis=0) >= _SUBJECT_SHARE * after.sum() / model.learnt_size
    steered = [*model.rare, *map(int, model.provenance.get(SEED_WORDS, ()))]
    turned = np.flatnonzero((similarities < _VANISHED_SIMILARITY) & is_large)
    if not len(turned := np.setdiff1d(turned, steered)):
        return model
    numbers, size = np.arange(model.learnt_size), model.learnt_size + len(turned)
    numbers[turned] = np.arange(model.learnt_size, size)
    return model.regrouped(Layer(tuple(numbers.tolist())), size)


def with_changes(model: Later, earlier: LdaModel) -> Later:
    before, after = (set(each.vocabulary.lexicon.terms) for each in (earlier, model))
    facts = {
        "learnt_from": earlier.model_id,
        "new_words": len(after - before),
        "dropped_words": len(before - after),
        "changes": topic_changes(earlier, model),
    }
    return model.noting(**facts)
