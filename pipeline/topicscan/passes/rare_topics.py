"""Give rare themes their topics: the earlier model's, and those that were found since."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import compress

import numpy as np
from scipy.sparse import csr_array, diags_array

from topicscan.engine.progress import log
from topicscan.lda.layer import DROPPED, Layer
from topicscan.lda.model import LdaModel
from topicscan.lda.plan import TopicPlan
from topicscan.text.widening import widened
from topicscan_udfs.lda.rare import RareTheme
from topicscan_udfs.text.privacy import may_be_in_number

FOUND = "rare_themes_found"  # in the provenance of a model that is not finished

RARE_SHARE = 0.2  # of an average topic's

_SAME = 0.5  # a cosine
_ENOUGH_DOCUMENTS = 50  # of the sample, for a theme to be learnt like any other
_TOPICS_PER_RARE, _MOST_ADDED = 4, 10
_LEAST_LEFT = 0.01  # of a key word's count in the other topics


def found_in(model: LdaModel) -> list[RareTheme]:
    return [*map(RareTheme.of, model.provenance.get(FOUND, []))]


def are_alike(first: RareTheme, second: RareTheme) -> bool:
    theirs = dict(zip(second.terms, second.rates, strict=True))
    shared = sum(rate * theirs.get(term, 0) for term, rate in zip(*first[0:3:2], strict=True))
    return bool(shared >= _SAME * np.linalg.norm(first.rates) * np.linalg.norm(second.rates))


def likeness(theme: RareTheme, model: LdaModel) -> np.ndarray:
    """Its cosine with each topic."""
    rates, counts = dict(zip(theme.terms, theme.rates, strict=True)), model.topics.counts
    own = np.array([rates.get(term, 0.0) for term in model.vocabulary.lexicon.terms])
    return own @ counts / np.sqrt(counts.power(2).sum(axis=0) * np.square(theme.rates).sum() + 1e-9)


def _named_count(model: LdaModel) -> int:
    """How many of the first topics must keep their numbers, and so take no part in a merge."""
    return max(model.given_names, default=-1) + 1


def _closest_merged(model: LdaModel, fixed: int) -> LdaModel:
    """Distance counts by size, as in Ward's method, or one large topic would take in the rest."""
    counts = model.topics.counts[:, fixed:]
    sizes = counts.sum(axis=0).clip(1e-9)
    roots = csr_array(counts @ diags_array(1 / sizes)).sqrt()
    costs = (1 - (roots.T @ roots).toarray()) / np.add.outer(1 / sizes, 1 / sizes)
    costs[np.tril_indices(len(sizes))] = np.inf
    first, second = (fixed + int(each) for each in np.divmod(costs.argmin(), len(costs)))
    log.info(
        "To make room, two topics become one: %s; and %s.",
        *(model.word_names()[each] for each in (first, second)),
    )
    numbers = np.arange(model.learnt_size) - (np.arange(model.learnt_size) > second)
    numbers[second] = first
    return model.regrouped(Layer(tuple(numbers.tolist())), model.learnt_size - 1)


def admitted(model: LdaModel, themes: Sequence[RareTheme], plan: TopicPlan) -> LdaModel:
    """Note the new ones, while there is room. With a fixed number of topics, merges make it."""
    found, earlier = found_in(model), plan.earlier.rare.values() if plan.earlier else ()
    is_fixed, size = plan.options.topics not in (None, "auto"), model.learnt_size + len(found)
    most = max(size // _TOPICS_PER_RARE, 1 if is_fixed else _MOST_ADDED)
    fixed, left_out = _named_count(model), 0
    for theme in themes:
        if any(are_alike(theme, other) for other in (*earlier, *found)):
            continue
        if likeness(theme, model).max() >= _SAME and theme.share * size >= RARE_SHARE:
            continue  # An ordinary topic has it.
        can_merge = is_fixed and model.learnt_size - fixed >= 2 + (not fixed)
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
    return model.noting(**{FOUND: [theme._asdict() for theme in found]})


def _still_rare(model: LdaModel, earlier: LdaModel | None) -> dict[int, RareTheme]:
    shares = model.topics.counts.sum(axis=0) / model.topics.counts.sum()
    least = max(RARE_SHARE / len(shares), _ENOUGH_DOCUMENTS / model.provenance["sample_documents"])
    return {
        topic: theme
        for topic, theme in (earlier.rare if earlier else {}).items()
        if shares[topic] < least or likeness(theme, model)[topic] < _SAME / 2
    }


def with_rare_counts(model: LdaModel, rare: Mapping[int, RareTheme]) -> LdaModel:
    """Each of these topics gets its theme's key words, and loses any others."""
    entries = [
        (term, word, count, count)
        for theme in rare.values()
        for term, word, rate in zip(*theme[:3], strict=True)
        for count in [round(theme.documents * rate / theme.rates[0])]
    ]
    size = max(model.learnt_size, max(rare) + 1)
    kept = tuple(DROPPED if topic in rare else topic for topic in range(model.learnt_size))
    model = model.in_words(widened(model.vocabulary, entries)).regrouped(Layer(kept), size)
    numbers = {term: number for number, term in enumerate(model.vocabulary.lexicon.terms)}
    counts = model.topics.counts
    words, topics, own = (
        np.array(
            [
                (numbers[term], topic, rate * theme.share * counts_total)
                for counts_total in [counts.sum()]
                for topic, theme in rare.items()
                for term, rate in zip(theme.terms, theme.rates, strict=True)
                if term in numbers
            ]
        )
        .reshape(-1, 3)
        .T
    )
    added = csr_array((own, (words.astype(int), topics.astype(int))), counts.shape)
    left = (1 - added.sum(axis=1) / counts.sum(axis=1).clip(1e-9)).clip(_LEAST_LEFT)
    # Key words stand for the whole of their documents, so that a topic's share is right.
    whole = np.array([1 / sum(rare[k].rates) if k in rare else 0 for k in range(size)])
    counts = csr_array(diags_array(left) @ counts + added @ diags_array(whole)).sorted_indices()
    return replace(model, topics=model.topics._replace(counts=counts), rare=dict(rare))


def _without_numbers(theme: RareTheme, known: set[str]) -> RareTheme:
    """Drop key words that may be account, card or phone numbers, as an earlier release's may."""
    is_kept = ~may_be_in_number(theme.terms) | np.isin(theme.terms, [*known & {*theme.terms}])
    terms, words, rates, outside = theme[:4]
    return theme._replace(
        terms=[*compress(terms, is_kept)],
        words=[*compress(words, is_kept)],
        rates=[*compress(rates, is_kept)],
        outside=[*compress(outside, is_kept)],
    )


def with_rare_topics(model: LdaModel, plan: TopicPlan) -> LdaModel:
    """The earlier model's keep their numbers, and new ones come last."""
    rare = _still_rare(model, plan.earlier) | dict(enumerate(found_in(model), model.learnt_size))
    known = set(model.vocabulary.lexicon.terms)
    rare = {topic: _without_numbers(theme, known) for topic, theme in rare.items()}
    model = replace(model, provenance={k: v for k, v in model.provenance.items() if k != FOUND})
    return with_rare_counts(model, rare) if rare else model
