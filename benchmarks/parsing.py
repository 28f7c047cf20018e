"""The speed of parse beside the bare parser, and of the per-edge E-step beside LDA's."""

import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from typing import Any

import numpy as np
import pyarrow.parquet as pq

from benchmarks.bench import CORES, Bench, print_table
from benchmarks.graph_corpora import graph_split, parse, spacy_model, subset, unfitted, warm_start
from topicscan_udfs.gtrf.forests import lay_out
from topicscan_udfs.gtrf.jobs import infer, score
from topicscan_udfs.gtrf.parsers import UNUSED_COMPONENTS, ParseJob, Parser
from topicscan_udfs.text.tokeniser import Tokeniser
from topicscan_udfs.topics.inference import expected_mixtures, from_counts


def _seconds(work: Callable[[], object], runs: int) -> float:
    times = []
    for _ in range(runs):
        started = time.perf_counter()
        work()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


@cache
def _bare_pipeline() -> Any:
    import spacy

    return spacy.load(spacy_model(), exclude=UNUSED_COMPONENTS)


def _bare_parse(texts: list[str]) -> int:
    return sum(map(len, _bare_pipeline().pipe(texts)))


def parse_speed(bench: Bench) -> None:
    table, out = (
        pq.read_table(subset(bench, "reuters")),
        bench.scratch / "timed",
    )
    small, whole = bench.scratch / "few.parquet", bench.scratch / "many.parquet"
    pq.write_table(table[:100], small)
    pq.write_table(table, whole)
    shares = [table["text"].to_pylist()[first :: 4 * CORES] for first in range(4 * CORES)]
    os.environ["OMP_NUM_THREADS"] = "1"  # as Spark sets it for a task
    with ProcessPoolExecutor(CORES, get_context("spawn")) as pool:
        sum(pool.map(_bare_parse, [share[:20] for share in shares]))
        bare = _seconds(lambda: sum(pool.map(_bare_parse, shares)), bench.runs)
    parse(bench, small, "spacy", out)
    ours = _seconds(lambda: parse(bench, whole, "spacy", out), bench.runs)
    print_table(
        f"Parsing {len(table):,} Reuters stories, with the model loaded",
        ["system", "seconds", "times the bare parser's"],
        [
            ("parse, Parquet to Parquet", f"{ours:.1f}", f"{ours / bare:.2f}"),
            ("spaCy alone", f"{bare:.1f}", 1),
        ],
    )


def graph_kernels(bench: Bench) -> None:
    split = graph_split(bench, "reuters")
    counts, coupling = unfitted(split, warm_start(split, 50), "edge")
    forest, topics = lay_out(split.train), from_counts(counts)
    mixtures, texts = (
        infer(forest, topics, coupling).mixtures,
        bench.table("20news")["text"].combine_chunks(),
    )
    rules = split.vocabulary.lexicon.rules
    job, tokenise = ParseJob(Parser("neighbours"), rules), Tokeniser(rules, len)
    vocabulary, words = job.prepare(), int(tokenise(texts).form_counts.sum())
    timed = {
        "`edge`, one pass up and down": (
            len(forest.tokens),
            lambda: score(forest, topics, coupling, mixtures),
        ),
        "LDA, one dense pass": (
            len(forest.tokens),
            lambda: expected_mixtures(forest.documents, topics, 1, np.empty_like(mixtures)),
        ),
        "`neighbours`, text to Arrow graphs": (words, lambda: job.process(vocabulary, 1, texts)),
        "the tokeniser alone": (words, lambda: tokenise(texts)),
    }
    rows = [
        (name, f"{size / _seconds(work, 2 * bench.runs + 3) / 1e6:.1f}")
        for name, (size, work) in timed.items()
    ]
    print_table("Kernels on one core, K=50", ["kernel", "million tokens/s"], rows)
