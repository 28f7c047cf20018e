"""The five labelled corpora that themes are judged on, and their embeddings."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.bench import CORES, Bench
from topicscan.sections import EmbeddingSettings
from topicscan.spark.driver import run_here
from topicscan.text.embeddings import encoded
from topicscan_udfs.text.encoder import Encoder

SHORT = ("banking", "stackoverflow", "snippets", "agnews")
CORPORA = (*SHORT, "20news")
MINILM = Encoder("sentence-transformers/all-MiniLM-L6-v2", EmbeddingSettings().max_tokens)
QUALITY, RATES = "NMI", "documents a second"  # among the figures for the chart

_NEWS_DOCUMENTS, _NEWS_TRAINING = 6_000, 4_500


def short_table(bench: Bench, name: str) -> pa.Table:
    """Of 20 Newsgroups, a random part, since encoding all of it would take long."""
    if name in SHORT:
        return pq.read_table(bench.data(f"short/{name}.parquet"))
    table = bench.table(name)
    table = table.take(np.random.default_rng(0).permutation(len(table))[:_NEWS_DOCUMENTS])
    splits = np.where(np.arange(len(table)) < _NEWS_TRAINING, "train", "test")
    return table.drop_columns("split").append_column("split", pa.array(splits))


def pooled(bench: Bench) -> pa.Table:
    """The four short corpora as one."""
    table = pa.concat_tables(short_table(bench, name) for name in SHORT)
    return table.take(np.random.default_rng(0).permutation(len(table)))


def embedded(bench: Bench, name: str) -> np.ndarray:
    """MiniLM's vector for each row. They stay in the scratch folder, and every system gets them."""
    if not (file := bench.scratch / f"{name}.npy").exists():
        np.save(file, encoded(short_table(bench, name)["text"], MINILM, partial(run_here, CORES)))
    return np.load(file)


class Part(NamedTuple):
    texts: list[str]
    labels: np.ndarray
    rows: np.ndarray


def parts(bench: Bench, name: str) -> tuple[Part, Part]:
    """The training rows and the test rows."""
    table = short_table(bench, name)
    labels = np.array(pc.list_element(table["labels"], 0).to_pylist())
    train, test = (
        Part(table["text"].take(rows).to_pylist(), labels[rows], rows)
        for split in ("train", "test")
        for rows in [np.flatnonzero(np.array(table["split"]) == split)]
    )
    return train, test
