"""Make a rare theme of a message that many people paste, if the learner gave it no topic."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, diags_array

from topicscan.engine.facts import Sample
from topicscan.lda.model import LdaModel
from topicscan.lda.plan import TopicPlan
from topicscan.passes.rare_topics import admitted, found_in
from topicscan.text.cleaning import SEARCHED_BYTES, SEARCHED_DOCUMENTS, passages_in
from topicscan.themes.learning import _start_from as start_from
from topicscan_udfs.engine.texts import first_bytes
from topicscan_udfs.lda.rare import RareTheme, bags_of, log_odds

_OWN_TOPIC = 0.9  # the precision and recall from which a topic counts as the message's own
# Where more documents have such passages, they are how the corpus is written, and no exception.
_MOST_SHARE = 0.25
_KEY_SHARE, _LEAST_KEYS = 0.8, 5  # of the message's documents, which have each key word
_MOST_RATE = 0.5  # Any more, and a long text around the message would count too much against it.
_OF_MEDIAN = 0.4


def _has_own_topic(topics: np.ndarray, is_member: np.ndarray) -> bool:
    found, counts = np.unique(topics[is_member], return_counts=True)
    return counts.max() >= _OWN_TOPIC * max(
        is_member.sum(), (topics == found[counts.argmax()]).sum()
    )


def _theme(model: LdaModel, bags: csr_array, is_member: np.ndarray, total: int) -> RareTheme | None:
    """Return the theme whose key words are those that nearly all the members have."""
    own = bags[is_member]
    uses, lengths = own.sum(axis=0), np.diff(own.indptr)
    keys = np.flatnonzero(uses >= _KEY_SHARE * len(lengths))
    if len(keys) < _LEAST_KEYS:
        return None
    outside = (bags.sum(axis=0) - uses + 1)[keys] / bags.nnz
    keys, outside = keys[order := np.argsort(outside, kind="stable")], outside[order]
    rates = uses[keys] / max(lengths.sum(), uses[keys].sum() / _MOST_RATE)
    threshold = _OF_MEDIAN * np.median(log_odds(own[:, keys], lengths, rates, outside))
    share, vocabulary = float(is_member.mean()), model.vocabulary
    return RareTheme(
        terms=[vocabulary.lexicon.terms[key] for key in keys],
        words=[vocabulary.words[key] for key in keys],
        rates=[float(f"{each:.4g}") for each in rates],
        outside=[float(f"{each:.4g}") for each in outside],
        threshold=round(max(float(threshold), 1), 3),
        documents=round(share * total),
        share=float(f"{share:.4g}"),
    )


def _without(model: LdaModel, members_share: np.ndarray) -> LdaModel:
    """Take from the topics that share of each word's uses which the message's documents have."""
    counts = csr_array(diags_array(1 - members_share) @ model.topics.counts).sorted_indices()
    return replace(model, topics=model.topics._replace(counts=counts))


def with_messages(model: LdaModel, sample: Sample, plan: TopicPlan) -> LdaModel:
    """Admit a rare theme for each of the plan's messages that shares a topic, or is scattered."""
    if not plan.messages:
        return model
    texts = first_bytes(sample.texts[:SEARCHED_DOCUMENTS], SEARCHED_BYTES)
    members = (
        bags_of(passages_in(texts, plan.messages), len(plan.messages)).T.astype(bool).toarray()
    )
    if members.any(axis=0).mean() > _MOST_SHARE:
        return model
    topics = start_from(model, sample._replace(texts=texts)).themes
    documents = model.vocabulary.lexicon.tokeniser().documents(texts)
    bags = bags_of(documents, len(model.vocabulary.words))
    for is_member in members:
        if not is_member.any() or _has_own_topic(topics, is_member):
            continue
        if theme := _theme(model, bags, is_member, sample.drawn_from):
            others = _without(model, bags[is_member].sum(axis=0) / (bags.sum(axis=0) + 1))
            grown = admitted(others, [theme], plan)
            model = grown if len(found_in(grown)) > len(found_in(model)) else model
    return model
