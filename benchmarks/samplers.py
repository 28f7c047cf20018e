"""The scan's kernels beside tomotopy's inference, and learning on one thread and on two."""

import time
from functools import partial
from itertools import product
from statistics import median

import tomotopy
from scipy.sparse import csr_array

from benchmarks.bench import SPEED_CORPORA, Bench, Fit, Split, print_table
from benchmarks.ours import our_fit
from benchmarks.peers import tomotopy_lda
from benchmarks.scorer import halves, score
from topicscan.sections import ScanSettings
from topicscan_udfs.kernels.documents import from_lists
from topicscan_udfs.topics.inference import (
    Inference,
    Sweeps,
    TopicCounts,
    from_counts,
    infer_mixtures,
)

_PEER_SWEEPS, _PEER_INFERENCE_SWEEPS = 200, 20


def _inference(split: Split, peer: tomotopy.LDAModel, fit: Fit, bench: Bench) -> list[str]:
    """The nanoseconds a token and the perplexity of tomotopy, gibbs and expected."""
    seen, scored = halves(split.test)
    documents = from_lists(seen)
    topics = from_counts(TopicCounts(csr_array(fit.topic_word.T), fit.alpha, 0))

    def ours(method: str) -> tuple:
        inference = Inference(method, Sweeps(*ScanSettings(method=method).schedule), 0)
        infer_mixtures(from_lists(seen[:1]), topics, inference)  # loads the kernel
        started = time.perf_counter()
        return infer_mixtures(documents, topics, inference), time.perf_counter() - started

    theirs, cells = partial(tomotopy_lda.infer, peer, seen, _PEER_INFERENCE_SWEEPS), []
    own = [(partial(ours, method), bench.runs) for method in ("gibbs", "expected")]
    for infer, runs in [(theirs, bench.peer_runs), *own]:
        mixtures, seconds = zip(*(infer() for _ in range(runs)), strict=True)
        nanoseconds = median(seconds) / len(documents.words) * 1e9
        cells.append(f"{nanoseconds:,.0f} ({score(fit.topic_word, mixtures[0], scored):.0f})")
    return cells


def inference_speed(bench: Bench) -> None:
    rows = []
    for name, topics in product(SPEED_CORPORA, (100, 1000)):
        split = bench.split(name)
        peer = tomotopy_lda.train(split, topics, _PEER_SWEEPS, 0)
        rows.append([f"{SPEED_CORPORA[name]}, K={topics:,}", *_inference(split, *peer, bench)])
    print_table(
        "Inference on tomotopy's topics, one thread: nanoseconds a token (perplexity)",
        ["corpus", "tomotopy", "gibbs", "expected"],
        rows,
    )


def thread_speed(bench: Bench) -> None:
    our_fit(bench.split("20news"), 10, 10, 0)
    rows = []
    for name, label in SPEED_CORPORA.items():
        runs = [
            [our_fit(bench.split(name), 100, 100, 0, threads).seconds for threads in (1, 2)]
            for _ in range(bench.runs)
        ]
        one, two = map(median, zip(*runs, strict=True))
        rows.append((label, f"{one:.1f}", f"{two:.1f}", f"{one / two:.2f}"))
    print_table("100 sweeps at K=100: seconds", ["corpus", "1 thread", "2 threads", "ratio"], rows)
