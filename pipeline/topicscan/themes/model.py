"""A model of themes, and how it is learnt on the driver."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self, cast

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.sections import JobSettings, LearnSettings
from topicscan.spark.driver import CorpusFacts, Sample, Summary, check_fits, driver_threads
from topicscan.spark.progress import log, progress
from topicscan.text.embeddings import sample_embeddings
from topicscan.text.vocabulary import Vocabulary, fingerprint
from topicscan.text.word_counts import build_vocabulary
from topicscan.themes.groups import Start
from topicscan.themes.head import MOST_GROUPED, fit_themes, in_terms, regrouped
from topicscan.topics.base import WrongLabels
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import TopicPlan, TrainingData, new_model, planned_seeds
from topicscan.topics.storage import (
    Parts,
    matrix_from,
    matrix_table,
    scope_from,
    wording_from,
    wording_parts,
)
from topicscan.topics.word_topics import Layer
from topicscan_udfs.kernels.documents import FREE, Documents, owners
from topicscan_udfs.lda.chain import counted_lists
from topicscan_udfs.lda.sampler import fit_beta, prior_limits
from topicscan_udfs.text.jobs import ModelJob
from topicscan_udfs.themes.head import Head, Scorer, ThemesJob
from topicscan_udfs.topics.inference import TopicCounts, expected, from_counts
from topicscan_udfs.topics.jobs import NOTHING, Asked, Doubt, ScanJob
from topicscan_udfs.topics.rare import Scope, ordinary_and_rare, with_rare_weights

# A short text is nearly always about one theme, so its prior weighs less than a word does.
_ALPHA_TOTAL = 0.5
_FIRST_BETA = 0.05  # where its fit starts
# The graph's documents each have a score for every theme, in a few copies.
_BYTES_PER_SCORE, _BYTES_PER_TOKEN = 24, 100
_DOCUMENTS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class ThemesModel(TopicModel):
    """Word counts like any topic model's, and beside them the head that scans."""

    KIND: ClassVar[str] = "themes"
    HAS_HEAD: ClassVar[bool] = True

    head: Head
    scope: Scope | None = None

    @cached_property
    def learnt_id(self) -> str:
        (counts, alpha, beta), (wording, *arrays, scale, usual_fit) = self.topics, self.head
        facts = [self.seed, beta, self.method, wording.words, scale, usual_fit, *self.rare.items()]
        arrays = [counts, alpha, wording.stems, wording.pairs, *arrays]
        if self.scope:
            facts, arrays = [*facts, *self.scope[1:]], [*arrays, self.scope.table]
        return fingerprint(self.vocabulary, facts, arrays)

    def in_words(self, vocabulary: Vocabulary) -> Self:
        head = in_terms(self.head, self.vocabulary.lexicon, vocabulary.lexicon)
        return replace(super().in_words(vocabulary), head=head)

    def regrouped(self, layer: Layer, size: int) -> Self:
        head = regrouped(self.head, layer.matrix(size))
        model = replace(super().regrouped(layer, size), head=head)
        if (topic := self.provenance.no_reason_topic) is None:
            return model
        is_whole = layer.numbers.count(layer.numbers[topic]) == 1 and layer.numbers[topic] >= 0
        return model.noting(no_reason_topic=layer.numbers[topic] if is_whole else None)

    def files(self) -> tuple[Summary, Parts]:
        (facts, parts), head = super().files(), self.head
        numbers = {"scale": head.scale, "usual_fit": head.usual_fit, "biases": head.biases.tolist()}
        return facts, {
            **parts,
            **wording_parts(head.wording, head.weights),
            "head.parquet": matrix_table(head.table, "feature", "topic", "weight"),
            "head.json": numbers,
        }

    @classmethod
    def from_files(cls, manifest: Summary, parts: Parts, **own: object) -> Self:
        (wording, weights), numbers = wording_from(parts), parts["head.json"]
        biases = np.array(numbers["biases"], np.float32)
        table = matrix_from(parts["head.parquet"], (wording.size, len(biases)))
        head = Head(wording, weights, table, biases, numbers["scale"], numbers["usual_fit"])
        return super().from_files(manifest, parts, head=head, scope=scope_from(parts))

    def job(self, corpus: CorpusFacts, settings: JobSettings, asked: Asked = NOTHING) -> ModelJob:
        scan = cast(ScanJob, super().job(corpus, settings, asked))
        own = self.completed(settings.own)
        doubt = Doubt(self.scope, own.min_confidence)
        if own.method != "direct" and doubt.limit is None:
            return scan
        return ThemesJob(scan, self.head, own.method == "direct", doubt)

    def decisive(self, settings: JobSettings) -> Summary:
        own = self.completed(settings.own)
        by_method = {"method": "direct"} if own.method == "direct" else super().decisive(settings)
        return by_method | {"--min-confidence": own.min_confidence}

    def report_content(self, wrong: WrongLabels | None) -> Summary:
        return super().report_content(wrong) | {"learner": self.KIND}


def _damped_counts(documents: Documents, themes: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """Count each theme's words, and scale the theme back to its number of tokens.

    A word that a document has n times counts 1 + ln n, or one pasted log would fill a theme.
    """
    rows, (words, topics) = owners(documents), shape
    own = csr_array((np.ones(len(rows)), (rows, documents.words)), (documents.size, words)).tocoo()
    theme, weights = themes[own.row], 1 + np.log(own.data)
    tokens, damped = (np.bincount(theme, each, topics) for each in (own.data, weights))
    return csr_array((weights * (tokens / damped.clip(1))[theme], (own.col, theme)), shape)


def theme_counts(documents: Documents, themes: np.ndarray, shape: tuple[int, int]) -> TopicCounts:
    """Return counts of `shape` (V, K) and priors, from each document's theme or FREE."""
    words, topics = shape
    by_token = np.repeat(themes, documents.lengths).astype(np.uint16)
    counts = _damped_counts(documents, themes, shape)
    sizes = np.bincount(themes[themes != FREE], minlength=topics) + 1
    frequencies = np.bincount(documents.words, minlength=words)
    lists = counted_lists(frequencies, documents.words.astype(np.uint32), by_token, topics)
    beta = fit_beta(_FIRST_BETA, lists, np.bincount(by_token, minlength=topics))
    alpha = _ALPHA_TOTAL * sizes / sizes.sum()
    return TopicCounts(counts, alpha, min(beta, prior_limits(documents.lengths)[1]))


def start_from(earlier: TopicModel, texts: pa.ChunkedArray) -> Start:
    """Label the texts by a model. LDA has no confidence, so its largest weight stands in."""
    lexicon = earlier.vocabulary.lexicon
    head = earlier.head if isinstance(earlier, ThemesModel) else None
    if head:
        score = Scorer(lexicon, head)
        _, rare = ordinary_and_rare(earlier.topics, earlier.rare, lexicon.terms)
    else:
        tokenise, topics = lexicon.tokeniser(), from_counts(earlier.topics)
    themes, confidences = [], []
    for first in range(0, len(texts), _DOCUMENTS_AT_ONCE):
        batch = texts[first : first + _DOCUMENTS_AT_ONCE]
        if head:
            tokenised, weights, confidence = score(batch)
            if rare:
                probabilities = rare.probabilities(tokenised.documents)
                weights = with_rare_weights(weights, [*earlier.rare], probabilities)
                confidence = np.maximum(confidence, probabilities.max(axis=1))
        else:
            weights = expected(tokenise.documents(batch), topics, 5)
            confidence = np.nan_to_num(weights.max(axis=1))
        themes.append(np.where(np.isnan(weights[:, 0]), FREE, weights.argmax(axis=1)))
        confidences.append(confidence)
    model = (lexicon, head) if head else None
    found = np.concatenate(themes), np.concatenate(confidences)
    return Start(earlier.learnt_size, *found, model, earlier.provenance.no_reason_topic)


def _with_absent_themes(counts: TopicCounts, known: csr_array) -> TopicCounts:
    """Give a theme that the new sample lacks its earlier words, which weigh one token in all."""
    is_absent = counts.counts.sum(axis=0)[: known.shape[1]] == 0
    kept = csr_array(known.multiply(is_absent / known.sum(axis=0).clip(1e-9)))
    kept.resize(counts.counts.shape)
    return counts._replace(counts=csr_array(counts.counts + kept).sorted_indices())


def _check_memory(documents: Documents, topics: object, options: LearnSettings) -> None:
    most = int(np.max(topics)) if isinstance(topics, int | list) else 0
    needed = _BYTES_PER_TOKEN * len(documents.words)
    needed += _BYTES_PER_SCORE * most * min(documents.size, MOST_GROUPED)
    shape = f"{most or 'the'} themes of {len(documents.words):,} tokens"
    check_fits(needed, shape, options, "learn.topics", "learn.sample_docs")
    if most > documents.size:
        log.warning("There are more topics than documents, so some will be empty.")


def sample_themes(sample: Sample, plan: TopicPlan) -> ThemesModel:
    """Learn a model's themes, and leave them unmeasured and unnamed."""
    options, earlier = plan.options, plan.earlier
    vocabulary, documents = build_vocabulary(sample.texts, plan.rules, plan.text, plan.seed_lines)
    words = len(vocabulary.words)
    log.info("It has %s tokens of %s words.", f"{len(documents.words):,}", f"{words:,}")
    seeds = planned_seeds(vocabulary, plan)
    topics = options.topics
    _check_memory(documents, topics, options)
    embeddings = sample_embeddings(sample, plan.rules, plan.encoder, plan.embedding.docs)
    with progress("Learning themes", "steps") as report:
        head, themes, _, no_reason = fit_themes(
            sample.texts,
            vocabulary.lexicon,
            None if isinstance(topics, str) else topics,
            plan.seed,
            driver_threads(options),
            embeddings=embeddings,
            pins=seeds.pins,
            start=start_from(earlier, sample.texts) if earlier else None,
            languages=plan.text.language,
            progress=report,
        )
    if not isinstance(topics, int):
        log.info("The sample has %d themes.", head.topics)
    counts = theme_counts(documents, themes, (words, head.topics))
    if earlier:
        counts = _with_absent_themes(counts, earlier.counts_in(vocabulary))
    material = TrainingData(vocabulary, documents)
    model = new_model(
        ThemesModel, counts, sample, material, seeds, plan, method="direct", head=head
    )
    # A column's name means nothing to a later sample, but an encoder's does.
    embedding = plan.embedding.model_dump(exclude={"column"}, exclude_none=True)
    model = replace(model, settings=model.settings | {"embedding": embedding})
    embedded = 0 if embeddings is None else len(embeddings)
    return model.noting(embedded_documents=embedded, no_reason_topic=no_reason)
