"""All that the page shows, as plain data. Its size depends on the model, and not on the corpus."""

import math
import posixpath
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.cluster import hierarchy
from scipy.sparse import csr_array, hstack
from scipy.spatial.distance import squareform

from topicscan.report.findings import Breakdown, Counts, Findings, Scores
from topicscan.report.trends import last_days
from topicscan.topics.base import Model, WrongLabels, clipped
from topicscan.topics.checks import Checked
from topicscan.topics.commands import Invocation, next_commands
from topicscan.topics.names import topic_tree
from topicscan.topics.provenance import Provenance
from topicscan.topics.word_topics import DROPPED, WordTopics
from topicscan.version import __version__

_SLIDER_STOPS = np.linspace(0, 1, 11)  # the values of λ that the page offers
_MOST_WORD_CHARACTERS = 60
_MOST_SHOWN, _LEAST_SHOWN, _SHOWN_IN_ALL = 15, 5, 10_000  # words of one topic, and of all
_COMMON_WORDS = 10_000  # These can be searched for even if no topic shows them.
_MOST_TOPICS_OF_A_WORD, _LEAST_SHARE_OF_A_WORD = 5, 0.05
_MOST_TILES, _MOST_FAMILIES = 1_000, 8  # of the map

Data = dict[str, object]


def _rounded(values: np.ndarray) -> list[float | None]:
    """Round to four digits, which halves the page. NaN becomes None."""
    return [None if math.isnan(value) else float(f"{value:.4g}") for value in values.tolist()]


def _most_relevant(in_topic: np.ndarray, overall: np.ndarray, shown: int) -> np.ndarray:
    """Return the indices of the words that are among the most relevant at any stop of the slider.

    Relevance is log p(w | topic) - (1 - λ) log p(w), after Sievert and Shirley (2014).
    """
    if len(in_topic) <= shown:
        return np.arange(len(in_topic))
    relevance = np.log(in_topic) - np.outer(1 - _SLIDER_STOPS, np.log(overall))
    return np.unique(np.argpartition(-relevance, shown, axis=1)[:, :shown])


def _main_topics(by_word: csr_array, word: int) -> list[int]:
    """Return in one flat list a word's main topics, each with its percentage of the word's uses."""
    uses = slice(*by_word.indptr[word : word + 2])
    pairs = sorted(zip(by_word.data[uses].tolist(), by_word.indices[uses].tolist(), strict=True))
    total, largest = sum(count for count, _ in pairs), pairs[::-1][:_MOST_TOPICS_OF_A_WORD]
    return [
        number
        for count, topic in largest
        if count >= min(_LEAST_SHARE_OF_A_WORD * total, largest[0][0]) > 0
        for number in (topic, round(100 * count / total))
    ]


def word_data(model: Model) -> tuple[Data, list[int]]:
    """Return what the page knows of words, and the model's number for each word that it lists."""
    counts, beta = model.word_counts()
    topics, words = counts.shape
    sizes = counts.sum(axis=1)
    smoothed_sizes = sizes + words * beta
    weights = sizes / sizes.sum() / smoothed_sizes
    overall = counts.T @ weights + beta * weights.sum()
    shown = max(_LEAST_SHOWN, min(_SHOWN_IN_ALL // topics, _MOST_SHOWN))

    chosen = []
    for topic, (start, end) in enumerate(pairwise(counts.indptr)):
        own = counts.indices[start:end]
        in_topic = (counts.data[start:end] + beta) / smoothed_sizes[topic]
        best = _most_relevant(in_topic, overall[own], shown)
        chosen.append((own[best], in_topic[best]))
    by_word = counts.T.tocsr()
    if isinstance(model, WordTopics):  # A word's uses in dropped topics count as one more topic's.
        is_dropped = np.array(model.layer.numbers) == DROPPED
        by_word = hstack([by_word, csr_array(model.topics.counts @ is_dropped[:, None])], "csr")
    common = np.argsort(-by_word.sum(axis=1), kind="stable")[:_COMMON_WORDS]
    listed = np.unique(np.concatenate([common, *(own for own, _ in chosen)]))
    return {
        "shown": shown,
        "sizes": _rounded(sizes / sizes.sum()),
        "texts": [clipped(model.vocabulary.words[word], _MOST_WORD_CHARACTERS) for word in listed],
        "overall": _rounded(overall[listed]),
        "mainTopics": [_main_topics(by_word, word) for word in listed],
        "byTopic": [
            [listed.searchsorted(own).tolist(), _rounded(shares)] for own, shares in chosen
        ],
    }, listed.tolist()


def _topic_map(counts: csr_array, shares: np.ndarray) -> Data:
    """Order the largest topics by likeness, with each one's family and its distance to the next."""
    topics = np.sort(np.argsort(-shares, kind="stable")[:_MOST_TILES])
    if len(topics) == 1:
        return {"order": [0], "families": [0], "gaps": []}
    tree = topic_tree(counts[topics])
    order = hierarchy.leaves_list(tree)
    count = min(_MOST_FAMILIES, max(2, round(len(topics) / 2.5)))
    return {
        "order": topics[order].tolist(),
        "families": (hierarchy.fcluster(tree, count, "maxclust")[order] - 1).tolist(),
        "gaps": _rounded(squareform(hierarchy.cophenet(tree))[order[:-1], order[1:]]),
    }


def search_data(model: Model, listed: Sequence[int]) -> Data:
    """Return what the page needs to read a query as the model reads a text.

    Terms are numbered thus: the page's words, other parts of phrases, and the common terms.
    """
    rules, terms, common_terms, phrases = model.vocabulary.lexicon
    words = model.vocabulary.words
    parts = dict(enumerate(phrases, len(terms) - len(phrases)))
    wanted = [*listed]
    numbers = {word: number for number, word in enumerate(wanted)}
    for word in wanted:  # It grows meanwhile, since a part may be a phrase itself.
        for part in parts.get(word, ()):
            if part not in numbers:
                numbers[part] = len(wanted)
                wanted.append(part)
    own_terms = [*(terms[word] for word in wanted), *common_terms]
    return {
        "stopWords": sorted(rules.stop_words),
        "minLength": rules.min_length,
        "maxLength": rules.max_length,
        "numbers": rules.numbers,
        "readyTokens": rules.ready_tokens,
        "clean": rules.clean,
        "moreWords": [*(words[word] for word in wanted[len(listed) :]), *common_terms],
        "firstCommon": len(wanted),
        "phrases": [
            [*(numbers[part] for part in parts[word]), numbers[word]]
            for word in wanted
            if word in parts
        ],
        "stems": own_terms if rules.stemmer else None,
    }


def _short_name(path: str) -> str:
    """Return a path's last name. A report is passed around, and its maker's folders are private."""
    return clipped(posixpath.basename(path.rstrip("/")) or path)


def _packed(counts: np.ndarray) -> list[list[int]]:
    """Return a list of counts for each topic. Most are 0, so -n stands for n zeros."""
    lists = []
    for own in counts.T:
        indices = np.flatnonzero(own)
        pairs = np.column_stack([1 - np.diff(indices, prepend=-1), own[indices]]).ravel()
        lists.append(pairs[pairs != 0].tolist())
    return lists


def _documents(counts: np.ndarray) -> Data:
    return {"documents": counts[:, -1].tolist(), "counts": _packed(counts[:, :-1])}


def _counts(counts: Counts) -> Data:
    copies = _documents(counts.copies) if counts.copies.any() else None
    return _documents(counts.documents) | {"copies": copies}


def _breakdown(breakdown: Breakdown) -> Data:
    grouping = breakdown.grouping
    return {
        "column": clipped(grouping.column),
        "step": grouping.step,
        "labels": grouping.labels,
        "lastDays": last_days(grouping),
        **_counts(breakdown.counts),
        "leftOut": breakdown.left_out,
        "withoutTopic": breakdown.without_topic,
        "inTime": grouping.in_time,
        "isCycle": grouping.is_cycle,
        "partial": grouping.partial,
        "overlaps": grouping.overlaps,
        "overTime": [{"at": at, **_counts(own)} for at, own in sorted(breakdown.over_time.items())],
    }


def _scores(scores: Scores) -> Data:
    """Return the sums by topic, and last for all rows: the corpus's, and then each period's."""
    column, *sums = scores
    lists = ([[float(f"{value:.10g}") for value in own] for own in each.T] for each in sums)
    return {"column": clipped(column), **dict(zip(scores._fields[1:], lists, strict=True))}


def _checked(checked: Checked) -> Data:
    rows = [row | {"topic_name": clipped(row["topic_name"])} for row in checked.table.to_pylist()]
    return checked._asdict() | {"table": rows}


def _corpus(findings: Findings) -> Data:
    return {
        "name": _short_name(findings.input),
        "where": findings.where,
        **findings.tallies,
        "counts": findings.counts.tolist(),
        "shares": _rounded(findings.shares),
        "examples": [
            [each._asdict() | {"weight": round(each.weight, 3)} for each in examples]
            for examples in findings.examples
        ],
        "periods": findings.periods and _breakdown(findings.periods),
        "categories": [*map(_breakdown, findings.categories)] or None,
        "scores": findings.scores and _scores(findings.scores),
        "checked": findings.checked and _checked(findings.checked),
    }


def _cleaning(model: Model, findings: Findings | None) -> Data | None:
    rules = model.vocabulary.lexicon.rules
    quoted = sorted(findings.boilerplate.items()) if findings else []
    shown = [(text, rules.boilerplate[number].share) for number, text in quoted]
    removed = [*(model.provenance.cleaned or {}).items()]
    own: Data = {"removed": removed, "passages": len(rules.boilerplate), "shown": shown}
    return own if rules.clean else None


def _documents_learnt_from(facts: Provenance) -> int | None:
    """Return how many documents made the counts. For a refined model that is not recorded."""
    if facts.refined_on:
        return None
    sample = facts.documents_read if facts.compressed else facts.sample_documents
    return facts.documents or sample or None


def content(
    model: Model,
    findings: Findings | None,
    wrong: WrongLabels | None,
    asked: Invocation | None = None,
) -> Data:
    """Return the page's data. Without `findings`, it tells of the model alone."""
    own = model.report_content(wrong)
    sizes = findings.counts if findings else np.array([topic["share"] for topic in own["topics"]])
    source = model.provenance.refined_on or model.provenance.input or "a corpus"
    commands = next_commands(asked or Invocation(), findings.tallies["rows"] if findings else 0)
    words, listed = word_data(model)
    sample = model.sample_counts()
    return own | {
        "version": __version__,
        "modelId": model.model_id,
        "learntFrom": _short_name(source),
        "learntWhere": model.provenance.where,
        "commands": commands if model.SECTION == "scan" else None,
        "idsAreOfInput": bool(asked and asked.input),  # and not places in a program's list
        "sampleDocuments": _documents_learnt_from(model.provenance),
        "vocabularySize": len(model.vocabulary.words),
        "expectedUnknownShare": model.vocabulary.unknown_share,
        "cleaning": _cleaning(model, findings),
        "words": words,
        "search": search_data(model, listed),
        "map": _topic_map(model.word_counts()[0], sizes),
        "sample": sample
        and {
            "rows": sample.rows,
            "documents": sample.rows - sample.rest,
            "counts": sample.by_topic.tolist(),
        },
        "hasMentions": model.by_sentence,
        "corpus": findings and _corpus(findings),
    }
