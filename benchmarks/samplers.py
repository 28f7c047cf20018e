"""Both samplers beside the single-machine peers: learning, and then inference on their topics."""

import sys
import time
from collections.abc import Callable
from functools import partial
from itertools import product
from statistics import median

import tomotopy
from scipy.sparse import csr_array

from benchmarks.bench import CORES, SPEED_CORPORA, Bench, Fit, Split, print_table
from benchmarks.ours import our_fit
from benchmarks.peers import mallet, tomotopy_lda
from benchmarks.scorer import halves, perplexity, score
from topicscan.lda.settings import ScanSettings
from topicscan_udfs.kernels.documents import from_lists
from topicscan_udfs.lda.gibbs import Sweeps
from topicscan_udfs.lda.inference import Inference, infer_mixtures
from topicscan_udfs.lda.topics import TopicCounts, from_counts

_PEER_SWEEPS, _PEER_INFERENCE_SWEEPS = 200, 20
_OUR_SWEEPS = (30, 40, 50, 60, 80, 100, 120, 150, 200, 300)


def _medians(split: Split, train: Callable[[int], Fit], runs: int) -> tuple[float, float]:
    """Of the seconds and the perplexity, over seeds."""
    results = [(fit.seconds, perplexity(fit, split.test)) for fit in map(train, range(runs))]
    return median(each[0] for each in results), median(each[1] for each in results)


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


def _compare(bench: Bench, name: str, topics: int) -> tuple[list[object], list[str]]:
    split, models = bench.split(name), {}

    def by_tomotopy(seed: int) -> Fit:
        models[0] = tomotopy_lda.train(split, topics, _PEER_SWEEPS, seed)
        return models[0][1]

    by_mallet = partial(mallet.train, split, topics, _PEER_SWEEPS, scratch=bench.scratch)
    # At K=1,000 tomotopy takes minutes, and is several times slower than MALLET.
    peers = [_medians(split, by_tomotopy, bench.peer_runs if topics < 1000 else 1)]
    peers.append(_medians(split, by_mallet, bench.peer_runs))
    their_seconds, goal = min(peers)
    for sweeps in _OUR_SWEEPS:
        train = partial(our_fit, split, topics, sweeps)
        if perplexity(train(0), split.test) <= goal or sweeps == _OUR_SWEEPS[-1]:
            seconds, reached = _medians(split, train, bench.runs)
            if reached <= goal:
                break
    label = f"{SPEED_CORPORA[name]}, K={topics:,}"
    bench.figures[f"Seconds to learn topics as good: {label}"] = {
        "topicscan": seconds,
        "tomotopy": peers[0][0],
        "MALLET": peers[1][0],
    }
    cells = [f"{taken:.1f} ({result:.0f})" for taken, result in (*peers, (seconds, reached))]
    learning = [label, *cells, sweeps, f"{their_seconds / seconds:.1f}"]
    inference = [label, *_inference(split, *models[0], bench)]
    print(*learning, *inference[1:], sep=" | ", file=sys.stderr)  # The tables are long in coming.
    return learning, inference


def sampler_speed(bench: Bench) -> None:
    our_fit(bench.split("20news"), 10, 10, 0)  # loads the kernels
    cases = [_compare(bench, *case) for case in product(SPEED_CORPORA, (100, 1000))]
    print_table(
        f"Learning on {CORES} threads: seconds (perplexity)",
        ["corpus", "tomotopy", "MALLET", "topicscan", "our sweeps", "times the faster peer"],
        [learning for learning, _ in cases],
    )
    print_table(
        "Inference on tomotopy's topics, one thread: nanoseconds a token (perplexity)",
        ["corpus", "tomotopy", "gibbs", "expected"],
        [inference for _, inference in cases],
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
