"""The protocol of the paper's Table 3: keywords from a few documents of each class.

The paper's judged keywords are not public. Its judges picked about 10 of a class's top 50 words by
tf-idf over all its documents. The stand-in picks the 10 of those with the highest χ².
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.sparse import csr_array, diags_array
from scipy.stats import ttest_rel
from sklearn.preprocessing import MultiLabelBinarizer, normalize

from benchmarks.bench import CORES, Bench, print_table
from topicscan.relevance.estimation import contrast_scores
from topicscan.sections import RelevanceSettings, TextSettings
from topicscan.text.rules import text_rules
from topicscan.text.word_counts import all_terms
from topicscan_udfs.kernels.documents import Documents, count_words, take
from topicscan_udfs.relevance.roles import (
    Plan,
    RolePriors,
    fit_in_process,
    keyword_scores,
    relevant_set,
    usual_alpha,
)
from topicscan_udfs.text.rules import TextRules

SIZES, _DRAWS = (10, 25, 50, 100), 50
_ROCCHIO_BETAS = (0.05, 0.1, 0.25, 0.5, 1.0)
_RANKINGS = ("contrast", "labelled only", "batch roles", "by p(w)", "online roles", "by p(w)")


class Dataset(NamedTuple):
    documents: Documents
    labels: np.ndarray  # documents x classes
    frequencies: np.ndarray
    document_counts: np.ndarray
    tf_idf: csr_array
    keywords: list[np.ndarray]


def _stand_in(counts: csr_array, idf: np.ndarray, is_member: np.ndarray) -> np.ndarray:
    top = np.argsort(-counts[is_member].sum(axis=0) * idf)[:50]
    presence = counts[:, top].toarray() > 0
    # χ² is N times the square of this correlation, whose sign rules out words that avoid the class.
    correlations = np.corrcoef(is_member, presence, rowvar=False)[0, 1:]
    return top[np.argsort(-correlations)[:10]]


def dataset(table: pa.Table, classes: list[str]) -> Dataset:
    rows = [
        row
        for row in table.to_pylist()
        if set(row["labels"]) & set(classes) and len(row["text"].split()) >= 100
    ]
    rules = TextRules(text_rules(TextSettings(), False).stop_words, "porter")
    documents, terms, _ = all_terms(pa.chunked_array([[row["text"] for row in rows]]), rules)
    labels = (
        MultiLabelBinarizer(classes=classes).fit_transform(
            set(row["labels"]) & set(classes) for row in rows
        )
        > 0
    )
    bags, repeats = count_words(documents, len(terms))
    counts = csr_array((repeats.astype(float), *bags), (documents.size, len(terms)))
    document_counts = (counts > 0).sum(axis=0)
    idf = np.log(documents.size / document_counts)
    keywords = [_stand_in(counts, idf, is_member) for is_member in labels.T]
    return Dataset(
        documents,
        labels,
        counts.sum(axis=0),
        document_counts,
        normalize(counts @ diags_array(idf)),
        keywords,
    )


def _commonest_labels(table: pa.Table, count: int, prefix: str = "") -> list[str]:
    tally = table["labels"].combine_chunks().flatten().value_counts().to_pylist()
    names = [each["values"] for each in sorted(tally, key=lambda each: -each["counts"])]
    return [name for name in names if name.startswith(prefix)][:count]


def _mean_average_precision(scores: np.ndarray, keywords: list[np.ndarray]) -> float:
    # A keyword ranks behind the words that it ties with.
    ranks = [
        np.sort((row >= row[words, None]).sum(axis=1))
        for row, words in zip(scores, keywords, strict=True)
    ]
    return float(np.mean([(np.arange(len(found)) + 1) / found for found in ranks]))


def _contrasts(data: Dataset, drawn: list[np.ndarray]) -> Iterator[csr_array]:
    """The default ranking, with the rest of the corpus as unlabelled rows, and then without it."""
    labels = np.zeros_like(data.labels)
    for number, rows in enumerate(drawn):
        labels[rows, number] = True
    for rows in (np.arange(len(labels)), np.unique(drawn)):
        documents = take(data.documents, rows)
        yield contrast_scores(documents, csr_array(labels[rows]), len(data.frequencies))


def one_draw(data: Dataset, size: int, seed: int) -> Iterator[float]:
    """The MAP of each of _RANKINGS, and of Rocchio at this draw's best β."""
    random, options = np.random.default_rng([size, seed]), RelevanceSettings()
    drawn = [
        random.choice(np.flatnonzero(is_member), size, replace=False) for is_member in data.labels.T
    ]
    for scores in _contrasts(data, drawn):
        yield _mean_average_precision(scores.toarray(), data.keywords)

    sets = [
        relevant_set(number, take(data.documents, rows), seed) for number, rows in enumerate(drawn)
    ]
    priors = RolePriors(
        usual_alpha(data.documents.lengths.mean()),
        options.beta,
        options.beta * len(data.frequencies),
    )
    for is_batch in (True, False):
        plan = Plan(is_batch, options.sweeps, priors, seed)
        counts = fit_in_process(plan, sets, data.frequencies, data.frequencies.sum(), CORES)
        ranking = keyword_scores(counts, data.document_counts, data.documents.size)
        for scores in (ranking, counts.relevant):
            yield _mean_average_precision(scores.toarray(), data.keywords)

    own = np.array([data.tf_idf[rows].mean(axis=0) for rows in drawn]).reshape(len(drawn), -1)
    others = (own.sum(axis=0) - own) / (len(own) - 1)
    yield max(
        _mean_average_precision(own - beta * others, data.keywords) for beta in _ROCCHIO_BETAS
    )


def keywords(bench: Bench) -> None:
    rows, wins = [], np.zeros(len(_RANKINGS), int)
    for name, count, prefix in (("cora", 7, ""), ("20news", 5, "comp."), ("reuters", 5, "")):
        table = pq.read_table(bench.data(f"{name}.parquet"))
        data = dataset(table, _commonest_labels(table, count, prefix))
        for size in SIZES:
            *ours, rocchio = np.transpose([[*one_draw(data, size, seed)] for seed in range(_DRAWS)])
            tests = [ttest_rel(scores, rocchio) for scores in ours]
            wins += [test.statistic > 0 and test.pvalue < 0.05 for test in tests]
            cells = [
                f"{scores.mean():.3f}" + "*" * int(test.pvalue < 0.05)
                for scores, test in zip(ours, tests, strict=True)
            ]
            rows.append((name, size, *cells, f"{rocchio.mean():.3f}"))
    rows.append(("cells above Rocchio, p < 0.05", "", *wins, ""))
    print_table(
        "Keywords: MAP (* differs from Rocchio)",
        ["corpus", "documents", *_RANKINGS, "Rocchio"],
        rows,
    )
