"""Scan, and sum the scan's expected counts into a model that the whole corpus has informed."""

import time
from dataclasses import replace
from functools import partial

import numpy as np
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from topicscan.engine.facts import Summary
from topicscan.engine.sampling import draw_sample
from topicscan.engine.tracking import spark_progress
from topicscan.engine.versions import to_arrow
from topicscan.input.budget import choose_shards
from topicscan.input.source import Source
from topicscan.lda.evidence import COHERENCE, EVIDENCE
from topicscan.lda.measuring import OWN_SAMPLE, measured_anew
from topicscan.lda.model import LdaModel
from topicscan.models.settings import JobSettings
from topicscan.output.claims import Draft
from topicscan.output.folders import mark_complete
from topicscan.output.rows import side_table
from topicscan.output.writing import write_output
from topicscan_udfs.errors import InputError
from topicscan_udfs.lda.jobs import COUNTS_TABLE, Asked
from topicscan_udfs.lda.refining import COUNT_COLUMNS, COUNT_SCALE

_MEASURED_BYTES = 256e6  # of files, from which the sample for the verdict is drawn


def refined_model(model: LdaModel, task_counts: DataFrame, corpus_name: str) -> LdaModel:
    """The model with a scan's counts in place of its own. Spark sums them, not the driver."""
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
    provenance = model.provenance | {"refined_from": model.model_id, "refined_on": corpus_name}
    provenance |= {COHERENCE: None, EVIDENCE: None}  # They were those of other top words.
    return replace(model, topics=model.topics._replace(counts=counts), provenance=provenance)


def _measured(model: LdaModel, source: Source) -> LdaModel:
    """Its top words are known only after the scan, so a few of the files are read again."""
    if sum(shard.size for shard in source.shards) > _MEASURED_BYTES:
        matching = source.matching_folders([shard.relative for shard in source.shards])
        shards = [shard for shard in source.shards if not matching or shard.relative in matching]
        source = source.only(choose_shards(shards, _MEASURED_BYTES, model.seed))
    if not 0 < sum(shard.size for shard in source.shards) <= 2 * _MEASURED_BYTES:
        return model  # A table, or one huge file, would be read whole again.
    with spark_progress(source.spark, "Measuring the refined model"):
        texts = draw_sample(source.corpus, OWN_SAMPLE, model.seed).texts
    return model.noting(**measured_anew(model, texts))


def scan_and_refine(
    source: Source, model: LdaModel, settings: JobSettings, record: Summary, draft: Draft
) -> tuple[LdaModel, Summary]:
    """Fill the output's draft. Returns the refined model, and the output's record."""
    output = model.output(settings).recording(record)
    output = output._replace(job=partial(model.job, settings=settings, asked=Asked(counts=True)))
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
