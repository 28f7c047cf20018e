"""The labelled and unlabelled documents that the driver fits the classifier on."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from topicscan.engine.corpus import Corpus
from topicscan.engine.driver import check_sample_fits
from topicscan.engine.progress import log
from topicscan.engine.sampling import candidates, draw_sample, fetch, large_texts
from topicscan.engine.settings import DriverSettings
from topicscan.relevance.classes import Classes
from topicscan.relevance.settings import RelevanceSettings
from topicscan_udfs.engine.statuses import LABELS
from topicscan_udfs.kernels.documents import offsets_of


class TrainingSample(NamedTuple):
    texts: pa.ChunkedArray  # the labelled ones first
    labels: csr_array  # labelled documents x classes
    hashes: np.ndarray  # of the labelled documents
    weights: np.ndarray  # how many of the corpus's documents each one stands for
    vectors: pa.ChunkedArray | None  # the user's own, of the first unlabelled documents


def draw_training_sample(
    corpus: Corpus,
    classes: Classes,
    options: RelevanceSettings,
    limits: DriverSettings,
    seed: int,
    most_vectors: int,
) -> TrainingSample:
    rates = classes.rates_together(options.labelled_docs, limits.sample_megabytes * 1e6)
    check_sample_fits(int(classes.text_bytes @ rates), limits)
    is_drawn = F.exists(LABELS, lambda label: classes.is_drawn(label, F.col("draw"), rates))
    named = F.to_json(LABELS).alias("named")
    rows = fetch(candidates(corpus, seed, LABELS).where(is_drawn).select("*", named))
    rows = rows.sort_by([("order", "ascending"), ("named", "ascending"), ("draw", "ascending")])

    lists = rows[LABELS].combine_chunks()
    numbers = pc.index_in(lists.flatten(), classes.labels).to_numpy()
    offsets = offsets_of(pc.list_value_length(lists).to_numpy())
    labels = csr_array((np.ones(len(numbers), bool), numbers, offsets), (len(rows), len(rates)))
    chances = np.maximum.reduceat(rates[numbers], offsets[:-1])

    rest = replace(corpus, frame=corpus.frame.where(F.size(LABELS) == 0))
    drawn = draw_sample(rest, limits.but(sample_docs=options.unlabelled_docs), seed, most_vectors)
    texts, total = drawn.texts, drawn.drawn_from
    log.info(
        "The classifier's sample has %s of %s labelled documents, and %s of %s unlabelled ones.",
        *(f"{count:,}" for count in (len(rows), classes.labelled_documents, len(texts), total)),
    )
    weights = np.concatenate([1 / chances, np.full(len(texts), total / max(1, len(texts)))])
    together = pa.chunked_array([*large_texts(rows).chunks, *texts.chunks])
    return TrainingSample(together, labels, rows["draw"].to_numpy(), weights, drawn.vectors)
