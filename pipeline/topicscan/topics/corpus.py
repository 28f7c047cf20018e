"""A model's work over a whole corpus: count its words, sample it, refine the model, score it."""

import math
import time
from collections.abc import Iterable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from topicscan.input.source import Source, choose_shards
from topicscan.output.drafts import Draft
from topicscan.output.records import mark_complete
from topicscan.output.rows import set_rejects_aside, side_table, write_output
from topicscan.sections import JobSettings, TextSettings
from topicscan.spark.cluster import spark_progress, to_arrow
from topicscan.spark.driver import Sample, Summary, announced, sample_in_memory
from topicscan.spark.jobs import Corpus, draw_sample, run_over
from topicscan.spark.tasks import check_executors
from topicscan.text.vocabulary import Vocabulary
from topicscan.text.word_counts import TermCounts, choose_vocabulary, count_terms
from topicscan.topics.base import Model
from topicscan.topics.evidence import OWN_SAMPLE, measured_anew
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import TopicPlan, counted_anew
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.jobs import LABELS, ROW_ID, TEXT
from topicscan_udfs.text.jobs import WordCountJob
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.topics.jobs import COUNTS_TABLE
from topicscan_udfs.topics.mixtures import COUNT_COLUMNS, COUNT_SCALE

_TERMS_PER_KEPT = 3  # fetched, since the cut-offs drop some
_MEASURED_BYTES = 256e6  # of files, from which the sample for a refined model's verdict is drawn
_MOST_SUMS = 1_000_000  # rows that scoring may bring to the driver


def corpus_vocabulary(
    corpus: Corpus,
    sample: Sample,
    rules: TextRules,
    settings: TextSettings,
    seed_lines: Iterable[str] = (),
) -> Vocabulary:
    """Choose a vocabulary from the word counts of the whole corpus."""
    rows = run_over(corpus.copying_nothing(), WordCountJob(rules)).rows.select(F.inline("counts"))
    totals = [F.sum(name).alias(name) for name in ("tokens", "documents")]
    totals += [F.min("least_hash").alias("least_hash"), F.max("most_hash").alias("most_hash")]
    is_shared = F.col("least_hash") < F.col("most_hash")
    order = F.struct(-F.col("tokens"), "word")
    by_word = rows.groupBy("term", "word").agg(*totals)
    by_term = by_word.groupBy("term").agg(
        F.min_by("word", order).alias("commonest"),
        F.min_by("word", F.when(is_shared, order)).alias("shown"),
        *totals,
    )
    # A stem stands for itself if each of its words is one document's.
    shown = F.when(is_shared, F.coalesce("shown", "term"))
    by_term = by_term.select("term", "commonest", shown, "tokens", "documents")
    by_term = by_term.orderBy(F.desc("tokens"), "term").limit(_TERMS_PER_KEPT * settings.max_words)
    with spark_progress(corpus.spark, "Counting words"):
        *names, tokens, documents = to_arrow(by_term).columns
    terms, commonest, words = (each.to_pylist() for each in names)
    # The sample adds the seed words, and the words of its stock texts.
    *_, own, seeds = count_terms(sample.texts, rules, seed_lines)[0]
    shareable = dict(own)
    shareable |= {term: word for term, word in zip(terms, words, strict=True) if word}
    counts = TermCounts(terms, commonest, tokens.to_numpy(), documents.to_numpy(), shareable, seeds)
    vocabulary, _ = choose_vocabulary(counts, sample.drawn_from, rules, settings)
    tokenise = vocabulary.lexicon.tokeniser()
    parts = [tokenise(chunk) for chunk in sample.texts.chunks]
    unknown = sum(part.unknown_counts.sum() for part in parts)
    total = sum(part.lengths.sum() for part in parts)
    return replace(vocabulary, unknown_share=float(unknown / max(total, 1)))


def sample_corpus(corpus: Corpus, plan: TopicPlan) -> Sample:
    """Draw the sample that the plan asks for."""
    if plan.encoder:
        check_executors(corpus.spark, plan.encoder.lacking)
    with spark_progress(corpus.spark, "Drawing the sample"):
        return announced(draw_sample(corpus, plan.options, plan.seed, plan.embedding.docs))


def sample_input(source: Source, plan: TopicPlan, draft: Draft) -> Sample:
    """Sample as many of INPUT's files as the budget allows. Broken rows go to the model's draft."""
    reads_all = plan.options.compress or plan.options.passes
    if table := not (reads_all or plan.embedding.column) and source.table:
        if plan.encoder and (fault := plan.encoder.lacking()):
            raise InputError(fault)
        texts, ids = table[TEXT].combine_chunks(), table[ROW_ID].combine_chunks().cast(pa.string())
        return announced(sample_in_memory(texts, ids, source.path, plan.options, plan.seed)[0])
    budget = math.inf if reads_all else plan.options.read_gigabytes * 1e9
    if plan.embedding.column:
        source = replace(source, embedding_column=plan.embedding.column)
    part, coverage = source.within_budget(budget, plan.seed)
    set_rejects_aside(part, draft)
    return sample_corpus(part.corpus, plan)._replace(coverage=coverage)


def refined_model(model: TopicModel, task_counts: DataFrame, corpus_name: str) -> TopicModel:
    """Return the model with a scan's counts for its own. Spark sums them, not the driver."""
    summed = to_arrow(task_counts.groupBy("cell").agg(F.sum("count").alias("count")))
    if not len(summed):
        raise InputError(f"{corpus_name} has no word that the model knows, so it cannot refine it.")
    shape = model.topics.counts.shape
    cells = np.divmod(summed["cell"].to_numpy(), shape[1])
    counts = csr_array((summed["count"].to_numpy() / COUNT_SCALE, cells), shape).sorted_indices()
    before = model.topics.counts
    is_kept = np.isin(np.arange(shape[1]), [*model.rare])
    if is_kept.any():  # They keep their words, at the weight that they have in so many tokens.
        kept = before.multiply(is_kept * counts.sum() / before.sum())
        counts = csr_array(counts.multiply(~is_kept) + kept).sorted_indices()
    refined = replace(model, topics=model.topics._replace(counts=counts))
    # The measures were those of other top words.
    return refined.noting(
        refined_from=model.model_id,
        refined_on=corpus_name,
        npmi=None,
        evidence=None,
        topic_documents=[],
        mention_counts=[],
    )


def _measured(model: TopicModel, source: Source) -> TopicModel:
    """Measure a refined model's new top words, for which a few of the files are read again."""
    if sum(shard.size for shard in source.shards) > _MEASURED_BYTES:
        matching = source.matching_folders([shard.relative for shard in source.shards])
        shards = [shard for shard in source.shards if not matching or shard.relative in matching]
        source = source.only(choose_shards(shards, _MEASURED_BYTES, model.seed))
    if not 0 < sum(shard.size for shard in source.shards) <= 2 * _MEASURED_BYTES:
        return model  # A table, or one huge file, would be read whole again.
    with spark_progress(source.spark, "Measuring the refined model"):
        texts = draw_sample(source.corpus, OWN_SAMPLE, model.seed).texts
    return counted_anew(measured_anew(model, texts), texts)


def scan_and_refine(
    source: Source, model: TopicModel, settings: JobSettings, record: Summary, draft: Draft
) -> tuple[TopicModel, Summary]:
    """Scan into the output's draft. Return the model that this refines, and the record."""
    output = model.output(settings).recording(record)
    output = output._replace(job=partial(model.job, settings=settings, refines=True))
    summary, started = write_output(source, output, draft), time.monotonic()
    with (
        spark_progress(source.spark, "Summing the refined model"),
        side_table(source.spark, draft.work, COUNTS_TABLE, COUNT_COLUMNS) as counts,
    ):
        refined = refined_model(model, counts, source.path)
    refined = _measured(refined, source)
    summary["timings"]["refine_seconds"] = round(time.monotonic() - started, 3)
    mark_complete(draft.folder, output.kind, summary)
    return refined, summary


def evaluate(corpus: Corpus, model: Model, settings: JobSettings) -> Summary:
    """Score a model of any kind, in one pass. In a labelled corpus, only labelled rows count."""
    facts, extras = corpus.facts, []
    if LABELS in corpus.frame.columns:
        corpus = replace(corpus, frame=corpus.frame.where(F.size(LABELS) > 0))
        extras = [F.col(LABELS)]
    results = run_over(corpus.copying_nothing(), model.scoring_job(facts, settings), extras)
    with spark_progress(corpus.spark, "Scoring"):
        totals, sums = results.sums(_MOST_SUMS)
    return model.scores(facts, settings, totals, sums)
