"""Learn a model of themes from a sample, on the driver."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from topicscan.engine.driver import check_fits, driver_threads
from topicscan.engine.facts import Sample
from topicscan.engine.progress import log, progress
from topicscan.lda.learning import Material, described, planned_seeds
from topicscan.lda.model import LdaModel
from topicscan.lda.plan import TopicPlan
from topicscan.lda.settings import LearnSettings
from topicscan.text.choosing import build_vocabulary
from topicscan.text.embedding import sample_embeddings
from topicscan.themes.model import ThemesModel
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.lda.inference import expected
from topicscan_udfs.lda.rare import ordinary_and_rare, with_chances
from topicscan_udfs.lda.topics import TopicCounts, from_counts
from topicscan_udfs.text.grouping import FREE
from topicscan_udfs.themes.head import Scorer
from topicscan_udfs.themes.learning import MOST_GROUPED, fit_themes
from topicscan_udfs.themes.steering import Start
from topicscan_udfs.themes.word_counts import theme_counts

# The graph's documents each have a score for every theme, in a few copies.
_BYTES_PER_SCORE, _BYTES_PER_TOKEN = 24, 100
_DOCUMENTS_AT_ONCE = 4096


def _start_from(earlier: LdaModel, sample: Sample) -> Start:
    """An LDA model has no confidence, so its largest weight stands in for one."""
    lexicon, head = earlier.vocabulary.lexicon, getattr(earlier, "head", None)
    if head:
        score = Scorer(lexicon, head)
        _, rare = ordinary_and_rare(earlier.topics, earlier.rare, lexicon.terms)
    else:
        tokenise, topics = lexicon.tokeniser(), from_counts(earlier.topics)
    themes, confidences = [], []
    for first in range(0, len(sample.texts), _DOCUMENTS_AT_ONCE):
        texts = sample.texts[first : first + _DOCUMENTS_AT_ONCE]
        if head:
            tokenised, weights, confidence = score(texts)
            if rare:
                chances = rare.chances(tokenised.documents)
                weights = with_chances(weights, [*earlier.rare], chances)
                confidence = np.maximum(confidence, chances.max(axis=1))
        else:
            weights = expected(tokenise.documents(texts), topics, 5)
            confidence = np.nan_to_num(weights.max(axis=1))
        themes.append(np.where(np.isnan(weights[:, 0]), FREE, weights.argmax(axis=1)))
        confidences.append(confidence)
    found = np.concatenate(themes), np.concatenate(confidences)
    return Start(earlier.learnt_size, *found, (lexicon, head) if head else None)


def _with_absent_themes(counts: TopicCounts, known: csr_array) -> TopicCounts:
    """A theme that the new sample lacks keeps its earlier words, at the weight of one."""
    is_absent = counts.counts.sum(axis=0)[: known.shape[1]] == 0
    kept = csr_array(known.multiply(is_absent / known.sum(axis=0).clip(1e-9)))
    kept.resize(counts.counts.shape)
    return counts._replace(counts=csr_array(counts.counts + kept).sorted_indices())


def _check_fits(documents: Documents, topics: object, options: LearnSettings) -> None:
    most = int(np.max(topics)) if isinstance(topics, int | list) else 0
    needed = _BYTES_PER_TOKEN * len(documents.words)
    needed += _BYTES_PER_SCORE * most * min(documents.size, MOST_GROUPED)
    shape = f"{most or 'the'} themes of {len(documents.words):,} tokens"
    check_fits(needed, shape, options, "learn.topics", "learn.sample_docs")
    if most > documents.size:
        log.warning("There are more topics than documents, so some will be empty.")


def sample_themes(sample: Sample, plan: TopicPlan) -> ThemesModel:
    options, earlier = plan.options, plan.earlier
    seed_lines = (plan.seed_words or {}).values()
    vocabulary, documents = build_vocabulary(sample.texts, plan.rules, plan.text, seed_lines)
    words = len(vocabulary.words)
    log.info("It has %s tokens of %s words.", f"{len(documents.words):,}", f"{words:,}")
    seeds = planned_seeds(vocabulary, plan)
    topics = options.topics if earlier else options.required_topics()
    _check_fits(documents, topics, options)
    embeddings = sample_embeddings(sample, plan.rules, plan.encoder, plan.embedding.docs)
    with progress("Learning themes", "steps") as report:
        head, themes, _ = fit_themes(
            sample.texts,
            vocabulary.lexicon,
            None if isinstance(topics, str) else topics,
            plan.seed,
            driver_threads(options),
            embeddings=embeddings,
            pins=seeds.pins,
            start=_start_from(earlier, sample) if earlier else None,
            progress=report,
        )
    if not isinstance(topics, int):
        log.info("The sample has %d themes.", head.topics)
    counts = theme_counts(documents, themes, (words, head.topics))
    if earlier:
        counts = _with_absent_themes(counts, earlier.counts_in(vocabulary))
    model = described(counts, sample, Material(vocabulary, documents), seeds, plan)
    # A column's name means nothing to a later sample, but an encoder's does.
    embedding = plan.embedding.model_dump(exclude={"column"}, exclude_none=True)
    own: dict[str, Any] = {"settings": model.settings | {"embedding": embedding}}
    model = ThemesModel(**model.topic_fields() | own, method="direct", head=head)
    embedded = 0 if embeddings is None else len(embeddings)
    return model.noting(embedded_documents=embedded)
