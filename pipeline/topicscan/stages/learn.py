"""Learn topics on the driver, from a sample."""

import os
from dataclasses import replace

from topicscan.corpus import Corpus
from topicscan.lda import LdaModel, Vocabulary
from topicscan.progress import log, progress
from topicscan.settings import LearnSettings, Settings
from topicscan.spark.tracking import spark_progress
from topicscan.stages.changes import counts_in, topic_changes
from topicscan.stages.drift import EXPECTED_PERPLEXITY
from topicscan.stages.memory import check_learning_fits
from topicscan.stages.sample import draw_sample
from topicscan.stages.vocabulary import build_vocabulary
from topicscan_udfs.documents import Documents
from topicscan_udfs.errors import InputError
from topicscan_udfs.lda.baseline import expected_perplexity
from topicscan_udfs.lda.continuing import continue_topics, novel_words
from topicscan_udfs.lda.learning import Schedule, fit_topics
from topicscan_udfs.lda.topics import TopicCounts
from topicscan_udfs.text.rules import TextRules


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def driver_threads(options: LearnSettings) -> int:
    return options.threads or usable_cores()


def _schedule(options: LearnSettings) -> Schedule:
    return Schedule(options.sweeps, options.alpha, options.beta)


def learn_topics(
    documents: Documents, shape: tuple[int, int], options: LearnSettings, seed: int
) -> TopicCounts:
    words, topics = shape
    check_learning_fits(len(documents.words), words, topics, options)
    with progress(f"Learning {topics} topics", "sweeps") as report:
        threads = driver_threads(options)
        return fit_topics(documents, shape, _schedule(options), seed, threads, report)


def _go_on_from(
    earlier: LdaModel,
    vocabulary: Vocabulary,
    documents: Documents,
    options: LearnSettings,
    seed: int,
) -> TopicCounts:
    topics = options.topics or len(earlier.topics.alpha)
    check_learning_fits(len(documents.words), len(vocabulary.words), topics, options)
    start = earlier.topics._replace(counts=counts_in(vocabulary, earlier))
    is_novel = novel_words(documents, start, earlier.topics.counts.sum())
    with progress("Learning from the earlier topics", "sweeps") as report:
        rest = _schedule(options), seed, driver_threads(options), report
        return continue_topics(documents, start, is_novel, options.topics, *rest)


def _sample_of(
    corpus: Corpus, rules: TextRules, settings: Settings
) -> tuple[Vocabulary, Documents, int]:
    with spark_progress(corpus.frame.sparkSession, "Drawing the sample"):
        texts, drawn_from = draw_sample(corpus, settings.learn, settings.seed or 0)
    if not drawn_from:
        raise InputError(
            f"{corpus.name} has no text to learn from. Check --text-column and --where."
        )
    log.info("The sample has %s of %s documents with text.", f"{len(texts):,}", f"{drawn_from:,}")
    return *build_vocabulary(texts, rules, settings.text), drawn_from


def _with_changes(model: LdaModel, earlier: LdaModel) -> LdaModel:
    before, after = (set(each.vocabulary.lexicon.terms) for each in (earlier, model))
    facts = {
        "learnt_from": earlier.model_id,
        "new_words": len(after - before),
        "dropped_words": len(before - after),
        "changes": topic_changes(earlier, model),
    }
    return replace(
        model, given_names=dict(enumerate(earlier.names)), provenance=model.provenance | facts
    )


def learn(
    corpus: Corpus, rules: TextRules, settings: Settings, earlier: LdaModel | None = None
) -> LdaModel:
    """The topics of an `earlier` model keep their numbers and names."""
    options, seed = settings.learn, settings.seed or 0
    vocabulary, documents, drawn_from = _sample_of(corpus, rules, settings)
    words, tokens = len(vocabulary.words), len(documents.words)
    log.info("It has %s tokens of %s words.", f"{tokens:,}", f"{words:,}")
    if (options.topics or 0) > min(words, documents.size):
        log.warning("There are more topics than documents or words, so some will be nearly empty.")
    if earlier:
        counts = _go_on_from(earlier, vocabulary, documents, options, seed)
    else:
        counts = learn_topics(documents, (words, options.required_topics()), options, seed)

    provenance = {
        "input": corpus.name,
        "documents_read": drawn_from,
        "sample_documents": documents.size,
        "sample_tokens": tokens,
        EXPECTED_PERPLEXITY: expected_perplexity(documents, vocabulary.is_common, counts),
    }
    record = {
        "text": settings.text.model_dump(),
        "learn": options.model_dump(exclude={"threads", "memory_gigabytes"}),
    }
    model = LdaModel(vocabulary, counts, seed, record, provenance)
    return _with_changes(model, earlier) if earlier else model
