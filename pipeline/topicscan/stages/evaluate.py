"""Document-completion perplexity: infer θ from half of each document, and score the other half."""

import math
from typing import Any

from topicscan.corpus import Corpus
from topicscan.gtrf import GtrfModel
from topicscan.lda import LdaModel
from topicscan.settings import Settings
from topicscan.spark.tracking import spark_progress
from topicscan.spark.visit import account, visit
from topicscan.stages.drift import drift_of
from topicscan.stages.scan import check_applies, graphs_for
from topicscan_udfs.errors import InputError
from topicscan_udfs.gtrf.jobs import GraphCompletionJob
from topicscan_udfs.lda.completion import LOG_SCALE
from topicscan_udfs.lda.jobs import CompletionJob


def evaluate(corpus: Corpus, model: LdaModel, settings: Settings) -> dict[str, Any]:
    smoothed, corpus = model.topics.counts.sum(axis=1) + 1, corpus.carrying_nothing()
    unigram, inference = smoothed / smoothed.sum(), model.inference(settings.scan, settings.seed)
    job: CompletionJob | GraphCompletionJob
    if isinstance(model, GtrfModel):
        corpus, reader = graphs_for(corpus, model, settings)
        job = GraphCompletionJob(reader, model.topics, model.coupling, unigram)
        halved, method = "sentences with known words", model.coupling.name
    else:
        check_applies(model.vocabulary, corpus)
        job = CompletionJob(model.vocabulary.lexicon, model.topics, inference, unigram)
        halved, method = "known words", inference.method
    scores = visit(corpus, job, job.columns.names, corpus.stored_graphs)
    with spark_progress(corpus.frame.sparkSession, "Scoring"):
        [row] = scores.frame.agg(*scores.totals()).collect()
    totals = row.asDict()
    if not totals["scored_tokens"]:
        raise InputError(f"No document of {corpus.name} has two {halved}, so none can be scored.")

    def perplexity(key: str) -> float:
        return math.exp(-totals[key] / LOG_SCALE / totals["scored_tokens"])

    summary = account(totals)
    drift_of(model, summary, {})  # for its warning
    return {
        "perplexity": perplexity("log_likelihood"),
        "unigram_perplexity": perplexity("unigram_log_likelihood"),
        "scored_tokens": totals["scored_tokens"],
        "method": method,
        "model_id": model.model_id,
        **summary,
    }
