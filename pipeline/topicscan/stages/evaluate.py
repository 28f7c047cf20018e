"""Judge a topic model on a corpus, in one pass: perplexity by completion, and coherence."""

import math
from typing import Any

import numpy as np
import pyarrow.compute as pc
from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus
from topicscan.engine.jobs import Visit, account, visit
from topicscan.engine.tracking import spark_progress
from topicscan.engine.versions import to_arrow
from topicscan.gtrf.model import GtrfModel
from topicscan.lda.diagnostics import diagnose, diversity
from topicscan.lda.model import LdaModel
from topicscan.models.drift import drift_of
from topicscan.settings import Settings
from topicscan.stages.scan import check_applies, graphs_for
from topicscan_udfs.errors import InputError
from topicscan_udfs.gtrf.jobs import GraphCompletionJob
from topicscan_udfs.lda.coherence import TOP_WORDS, WINDOW_COUNTS, npmi
from topicscan_udfs.lda.completion import LOG_SCALE
from topicscan_udfs.lda.jobs import CompletionJob


def _sums(scores: Visit) -> tuple[dict[str, int], np.ndarray]:
    """The visit's totals, and its window counts added place by place."""
    cells = scores.frame.select("*", F.posexplode_outer(WINDOW_COUNTS.name))
    sums = to_arrow(cells.groupBy("pos").agg(F.sum("col").alias("col"), *scores.totals()))
    each_row_once = sums.filter(pc.field("pos").is_null() | (pc.field("pos") == 0))
    totals = {name: sum(each_row_once[name].to_pylist()) for name in sums.column_names[2:]}
    return totals, sums.drop_null().sort_by("pos")["col"].to_numpy()


def completion(corpus: Corpus, model: LdaModel, settings: Settings) -> Visit:
    """Each document's held-out scores."""
    smoothed, corpus = model.topics.counts.sum(axis=1) + 1, corpus.carrying_nothing()
    unigram, inference = smoothed / smoothed.sum(), model.inference(settings.scan, settings.seed)
    top = model.coherence_words()
    job: CompletionJob | GraphCompletionJob
    if isinstance(model, GtrfModel):
        corpus, reader = graphs_for(corpus, model, settings)
        job = GraphCompletionJob(reader, model.topics, model.coupling, unigram, top)
    else:
        check_applies(model.vocabulary, corpus)
        job = CompletionJob(model.vocabulary.lexicon, model.topics, inference, unigram, top)
    return visit(corpus, job, job.columns.names[:-1], corpus.stored_graphs)


def evaluate(corpus: Corpus, model: LdaModel, settings: Settings) -> dict[str, Any]:
    scores, top = completion(corpus, model, settings), model.coherence_words()
    if isinstance(model, GtrfModel):
        halved, method = "sentences with known words", model.coupling.name
    else:
        halved, method = "known words", settings.scan.method
    with spark_progress(corpus.frame.sparkSession, "Scoring"):
        totals, windows = _sums(scores)
    if not totals["scored_tokens"]:
        raise InputError(f"No document of {corpus.name} has two {halved}, so none can be scored.")

    def perplexity(key: str) -> float:
        return math.exp(-totals[key] / LOG_SCALE / totals["scored_tokens"])

    summary = account(totals)
    drift_of(model, summary, {})  # for its warning
    coherences = npmi(windows, top)
    topics = zip(diagnose(model, coherences), model.top_words(TOP_WORDS), strict=True)
    return {
        "perplexity": perplexity("log_likelihood"),
        "unigram_perplexity": perplexity("unigram_log_likelihood"),
        "npmi": float(coherences.mean()),
        "diversity": diversity(model),
        "scored_tokens": totals["scored_tokens"],
        "method": method,
        "model_id": model.model_id,
        **summary,
        "topics": [diagnosis._asdict() | {"top_words": words} for diagnosis, words in topics],
    }
