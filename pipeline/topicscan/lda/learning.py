"""Learn topics on the driver, from a sample or from a summary of the corpus."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from topicscan.engine.corpus import Corpus
from topicscan.engine.progress import log
from topicscan.engine.sampling import draw_sample
from topicscan.engine.tracking import spark_progress
from topicscan.lda.changes import counts_in, with_changes
from topicscan.lda.choosing import choose_topics
from topicscan.lda.compress import corpus_vocabulary, summarise
from topicscan.lda.diagnostics import COHERENCE
from topicscan.lda.fitting import Curve, learn_topics, learn_topics_from
from topicscan.lda.model import LdaModel
from topicscan.lda.seeds import SEED_WORDS, Seeds, seeds_of
from topicscan.models.drift import EXPECTED_PERPLEXITY
from topicscan.settings import Settings
from topicscan.text.choosing import build_vocabulary
from topicscan.text.phrases import with_phrases
from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.lda.baseline import expected_perplexity
from topicscan_udfs.lda.coherence import coherence
from topicscan_udfs.lda.compressing import CorpusSummary, weighted
from topicscan_udfs.lda.continuing import Start, novel_words
from topicscan_udfs.lda.learning import largest_first
from topicscan_udfs.lda.topics import TopicCounts
from topicscan_udfs.text.rules import TextRules


class Material(NamedTuple):
    vocabulary: Vocabulary
    sample: Documents
    drawn_from: int
    summary: CorpusSummary | None = None

    @property
    def documents(self) -> Documents:
        """What the sampler sees."""
        return self.summary.documents if self.summary else self.sample


def _material(corpus: Corpus, rules: TextRules, settings: Settings) -> Material:
    seed = settings.seed or 0
    with spark_progress(corpus.frame.sparkSession, "Drawing the sample"):
        sample = texts, drawn_from = draw_sample(corpus, settings.learn, seed)
    if not drawn_from:
        raise InputError(
            f"{corpus.name} has no text to learn from. Check --text-column and --where."
        )
    log.info("The sample has %s of %s documents with text.", f"{len(texts):,}", f"{drawn_from:,}")
    if not settings.learn.compress or len(texts) == drawn_from:
        return Material(*build_vocabulary(texts, rules, settings.text), drawn_from)
    vocabulary = corpus_vocabulary(corpus, sample, rules, settings.text)
    sizes = drawn_from, int(vocabulary.token_counts.sum())
    documents = vocabulary.lexicon.tokeniser().documents(texts)
    if settings.text.phrases:
        vocabulary, documents = with_phrases(vocabulary, texts, documents)
    summary = summarise(corpus, vocabulary.lexicon, sizes, len(texts) / drawn_from, seed)
    log.info("The summary has %s pseudo-documents.", f"{summary.documents.size:,}")
    return Material(vocabulary, documents, drawn_from, summary)


def _check_room_for(seeds: Seeds, settings: Settings) -> None:
    given = settings.learn.topics
    fewest = min(given) if isinstance(given, list) else given
    if isinstance(fewest, int) and fewest < len(seeds.names):
        raise InputError(f"{len(seeds.names)} topics have names, so --topics cannot be {fewest}.")


def _fit(
    corpus: Corpus, material: Material, seeds: Seeds, settings: Settings, earlier: LdaModel | None
) -> tuple[TopicCounts, dict[str, Any]]:
    options, seed, documents = settings.learn, settings.seed or 0, material.documents
    words, curve = len(material.vocabulary.words), Curve()
    facts: dict[str, Any] = {"convergence": curve}
    if earlier:
        known = earlier.topics._replace(counts=counts_in(material.vocabulary, earlier))
        start = Start(known, novel_words(documents, known, earlier.topics.counts.sum()), seeds.pins)
        return learn_topics_from(documents, start, options, seed, curve), facts
    if not isinstance(topics := options.required_topics(), int):
        topics, facts["candidates"] = choose_topics(
            corpus.frame.sparkSession, material.sample, words, options, seed, len(seeds.names) + 1
        )
    if topics > min(words, documents.size):
        log.warning("There are more topics than documents or words, so some will be nearly empty.")
    return learn_topics(documents, (words, topics), options, seed, seeds.pins, curve), facts


def learn(
    corpus: Corpus,
    rules: TextRules,
    settings: Settings,
    earlier: LdaModel | None = None,
    seed_words: Mapping[str, str] | None = None,
) -> LdaModel:
    """The topics of an `earlier` model keep their numbers and names."""
    material = vocabulary, sample, drawn_from, summary = _material(corpus, rules, settings)
    tokens = len(material.documents.words)
    log.info("It has %s tokens of %s words.", f"{tokens:,}", f"{len(vocabulary.words):,}")
    seeds = seeds_of(vocabulary, seed_words or {}, earlier)
    _check_room_for(seeds, settings)
    counts, facts = _fit(corpus, material, seeds, settings, earlier)
    if summary:
        fixed = len(counts.alpha) if earlier else len(seeds.names)
        counts = largest_first(weighted(counts, summary), fixed)

    record = {
        "text": settings.text.model_dump(),
        "learn": settings.learn.model_dump(exclude={"threads", "memory_gigabytes"}),
    }
    model = LdaModel(vocabulary, counts, settings.seed or 0, record, {}, given_names=seeds.names)
    provenance = {
        "input": corpus.name,
        "documents_read": drawn_from,
        "sample_documents": material.documents.size,
        "sample_tokens": tokens,
        "compressed": bool(summary),
        EXPECTED_PERPLEXITY: expected_perplexity(sample, vocabulary.is_common, counts),
        COHERENCE: np.round(coherence(sample, model.coherence_words()), 4).tolist(),
        SEED_WORDS: seeds.record(vocabulary),
    }
    model = replace(model, provenance=provenance | facts)
    return with_changes(model, earlier) if earlier else model
