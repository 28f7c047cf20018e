"""Give rare themes their topics: the earlier model's, pasted messages, and those found since."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.sparse import csr_array, diags_array

from topicscan.spark.driver import Sample
from topicscan.spark.progress import log
from topicscan.text.rules import SEARCHED_BYTES, SEARCHED_DOCUMENTS, passages_in
from topicscan.text.vocabulary import widened
from topicscan.themes.model import start_from
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import TopicPlan
from topicscan.topics.word_topics import DROPPED, Layer
from topicscan_udfs.runtime.jobs import first_bytes
from topicscan_udfs.text.privacy import may_be_in_number
from topicscan_udfs.topics.rare import RareTheme, bags_of, log_odds

RARE_SHARE = 0.2  # A rare theme has less than this share of an average topic's documents.

_SAME = 0.5  # the cosine from which two themes are one
_ENOUGH_DOCUMENTS = 50  # of the sample, for a theme to be learnt like any other
_TOPICS_PER_RARE, _MOST_ADDED = 4, 10  # These limit the number of rare themes.
_LEAST_LEFT = 0.01  # of a key word's count in the other topics

_OWN_TOPIC = 0.9  # the precision and recall from which a topic counts as a message's own
# Where more documents have such passages, they are how the corpus is written, and no exception.
_MOST_SHARE = 0.25
_KEY_SHARE, _LEAST_KEYS = 0.8, 5  # of the message's documents, which have each key word
_MOST_RATE = 0.5  # Any more, and a long text around the message would count too much against it.
_OF_MEDIAN = 0.4  # the threshold, as a share of the median log odds of the message's documents


def found_in(model: TopicModel) -> list[RareTheme]:
    """Return the rare themes that have been admitted, and have no topic yet."""
    return [*model.provenance.rare_themes_found]


def four_digits(values: Iterable[float]) -> list[float]:
    return [float(f"{value:.4g}") for value in values]


def are_alike(first: RareTheme, second: RareTheme) -> bool:
    theirs = dict(zip(second.terms, second.rates, strict=True))
    own = zip(first.terms, first.rates, strict=True)
    shared = sum(rate * theirs.get(term, 0) for term, rate in own)
    return bool(shared >= _SAME * np.linalg.norm(first.rates) * np.linalg.norm(second.rates))


def _cosines(theme: RareTheme, model: TopicModel) -> np.ndarray:
    """Return the theme's cosine with each topic."""
    rates, counts = dict(zip(theme.terms, theme.rates, strict=True)), model.topics.counts
    own = np.array([rates.get(term, 0.0) for term in model.vocabulary.lexicon.terms])
    return own @ counts / np.sqrt(counts.power(2).sum(axis=0) * np.square(theme.rates).sum() + 1e-9)


def _closest_merged(model: TopicModel, fixed: int) -> TopicModel:
    """Merge the two closest topics after the first `fixed`.

    Distance counts by size, as in Ward's method, or one large topic would take in the rest.
    """
    counts = model.topics.counts[:, fixed:]
    sizes = counts.sum(axis=0).clip(1e-9)
    roots = csr_array(counts @ diags_array(1 / sizes)).sqrt()
    costs = (1 - (roots.T @ roots).toarray()) / np.add.outer(1 / sizes, 1 / sizes)
    if (apart := model.provenance.no_reason_topic) is not None and apart >= fixed:
        # It has few words, and would be the cheapest. It goes only if no other two can.
        costs[apart - fixed] = costs[:, apart - fixed] = costs.max() + 1
    costs[np.tril_indices(len(sizes))] = np.inf
    first, second = (fixed + int(each) for each in np.divmod(costs.argmin(), len(costs)))
    names = model.word_names()
    log.info("To make room, two topics become one: %s; and %s.", names[first], names[second])
    numbers = np.arange(model.learnt_size) - (np.arange(model.learnt_size) > second)
    numbers[second] = first
    return model.regrouped(Layer(tuple(numbers.tolist())), model.learnt_size - 1)


def admit_themes(model: TopicModel, themes: Sequence[RareTheme], plan: TopicPlan) -> TopicModel:
    """Note the new themes, while there is room. With a fixed number of topics, merges make it."""
    found, earlier = found_in(model), plan.earlier.rare.values() if plan.earlier else ()
    is_fixed, size = plan.options.topics not in (None, "auto"), model.learnt_size + len(found)
    most = max(size // _TOPICS_PER_RARE, 1 if is_fixed else _MOST_ADDED)
    # The topics up to the last named one keep their numbers, and so take no part in a merge.
    fixed, left_out = max(model.given_names, default=-1) + 1, 0
    for theme in themes:
        if any(are_alike(theme, other) for other in (*earlier, *found)):
            continue
        if _cosines(theme, model).max() >= _SAME and theme.share * size >= RARE_SHARE:
            continue  # An ordinary topic has it.
        can_merge = is_fixed and model.learnt_size - fixed >= (2 if fixed else 3)
        if len(found) >= most or (is_fixed and not can_merge and not plan.earlier):
            left_out += 1
            continue
        words = ", ".join(theme.words[:5])
        log.info("A rare theme, of about %s documents: %s", f"{theme.documents:,}", words)
        found.append(theme)
        model = _closest_merged(model, fixed) if can_merge else model
    if left_out:
        log.info(
            "There is no room for %d more rare theme(s). More topics would make some.", left_out
        )
    return model.noting(rare_themes_found=found)


def _still_rare(model: TopicModel, earlier: TopicModel | None) -> dict[int, RareTheme]:
    """Return the earlier rare themes that the new sample has not made ordinary topics of."""
    shares = model.topics.counts.sum(axis=0) / model.topics.counts.sum()
    least = max(RARE_SHARE / len(shares), _ENOUGH_DOCUMENTS / model.provenance.sample_documents)
    return {
        topic: theme
        for topic, theme in (earlier.rare if earlier else {}).items()
        if shares[topic] < least or _cosines(theme, model)[topic] < _SAME / 2
    }


def _with_rare_counts(model: TopicModel, rare: Mapping[int, RareTheme]) -> TopicModel:
    """Give each of these topics its theme's key words, in place of the words that it has."""
    entries = []
    for theme in rare.values():
        for term, word, rate in zip(theme.terms, theme.words, theme.rates, strict=True):
            count = round(theme.documents * rate / theme.rates[0])
            entries.append((term, word, count, count))
    size = max(model.learnt_size, max(rare) + 1)
    kept = tuple(DROPPED if topic in rare else topic for topic in range(model.learnt_size))
    model = model.in_words(widened(model.vocabulary, entries)).regrouped(Layer(kept), size)
    numbers = {term: number for number, term in enumerate(model.vocabulary.lexicon.terms)}
    counts, total = model.topics.counts, model.topics.counts.sum()
    cells = [
        (numbers[term], topic, rate * theme.share * total)
        for topic, theme in rare.items()
        for term, rate in zip(theme.terms, theme.rates, strict=True)
        if term in numbers
    ]
    words, topics, own = np.array(cells).reshape(-1, 3).T
    added = csr_array((own, (words.astype(int), topics.astype(int))), counts.shape)
    left = (1 - added.sum(axis=1) / counts.sum(axis=1).clip(1e-9)).clip(_LEAST_LEFT)
    # Key words stand for the whole of their documents, so that a topic's share is right.
    whole = np.array([1 / sum(rare[k].rates) if k in rare else 0 for k in range(size)])
    counts = csr_array(diags_array(left) @ counts + added @ diags_array(whole)).sorted_indices()
    return replace(model, topics=model.topics._replace(counts=counts), rare=dict(rare))


def _without_numbers(theme: RareTheme, known: set[str]) -> RareTheme:
    """Drop key words that may be account, card or phone numbers, as an earlier release's may."""
    is_kept = ~may_be_in_number(theme.terms) | np.isin(theme.terms, [*known & {*theme.terms}])
    return theme._replace(
        terms=[*compress(theme.terms, is_kept)],
        words=[*compress(theme.words, is_kept)],
        rates=[*compress(theme.rates, is_kept)],
        outside=[*compress(theme.outside, is_kept)],
    )


def with_rare_topics(model: TopicModel, plan: TopicPlan) -> TopicModel:
    """Give each rare theme a topic. The earlier model's keep their numbers, and new ones follow."""
    rare = _still_rare(model, plan.earlier) | dict(enumerate(found_in(model), model.learnt_size))
    known = set(model.vocabulary.lexicon.terms)
    rare = {topic: _without_numbers(theme, known) for topic, theme in rare.items()}
    model = replace(model, provenance=model.provenance.without("rare_themes_found"))
    return _with_rare_counts(model, rare) if rare else model


def _has_own_topic(topics: np.ndarray, is_member: np.ndarray) -> bool:
    found, counts = np.unique(topics[is_member], return_counts=True)
    topic_size = (topics == found[counts.argmax()]).sum()
    return counts.max() >= _OWN_TOPIC * max(is_member.sum(), topic_size)


def _message_theme(
    model: TopicModel, bags: csr_array, is_member: np.ndarray, total: int
) -> RareTheme | None:
    """Return the theme whose key words are those that nearly all the members have."""
    own = bags[is_member]
    uses, lengths = own.sum(axis=0), np.diff(own.indptr)
    keys = np.flatnonzero(uses >= _KEY_SHARE * len(lengths))
    if len(keys) < _LEAST_KEYS:
        return None
    outside = (bags.sum(axis=0) - uses + 1)[keys] / bags.nnz
    order = np.argsort(outside, kind="stable")
    keys, outside = keys[order], outside[order]
    rates = uses[keys] / max(lengths.sum(), uses[keys].sum() / _MOST_RATE)
    threshold = _OF_MEDIAN * np.median(log_odds(own[:, keys], lengths, rates, outside))
    share, vocabulary = float(is_member.mean()), model.vocabulary
    return RareTheme(
        terms=[vocabulary.lexicon.terms[key] for key in keys.tolist()],
        words=[vocabulary.words[key] for key in keys],
        rates=four_digits(rates),
        outside=four_digits(outside),
        threshold=round(max(float(threshold), 1), 3),
        documents=round(share * total),
        share=float(f"{share:.4g}"),
    )


def with_messages(model: TopicModel, sample: Sample, plan: TopicPlan) -> TopicModel:
    """Admit a rare theme for each message that many people paste, unless it has its own topic."""
    if not plan.messages:
        return model
    texts = first_bytes(sample.texts[:SEARCHED_DOCUMENTS], SEARCHED_BYTES)
    pasted = bags_of(passages_in(texts, plan.messages), len(plan.messages))
    members = pasted.T.astype(bool).toarray()
    if members.any(axis=0).mean() > _MOST_SHARE:
        return model
    topics = start_from(model, texts).themes
    documents = model.vocabulary.lexicon.tokeniser().documents(texts)
    bags = bags_of(documents, len(model.vocabulary.words))
    for is_member in members:
        if not is_member.any() or _has_own_topic(topics, is_member):
            continue
        if theme := _message_theme(model, bags, is_member, sample.drawn_from):
            # The topics lose that share of each word's uses which the message's documents have.
            left = 1 - bags[is_member].sum(axis=0) / (bags.sum(axis=0) + 1)
            counts = csr_array(diags_array(left) @ model.topics.counts).sorted_indices()
            others = replace(model, topics=model.topics._replace(counts=counts))
            grown = admit_themes(others, [theme], plan)
            model = grown if len(found_in(grown)) > len(found_in(model)) else model
    return model
