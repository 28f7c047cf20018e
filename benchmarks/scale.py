"""Time and memory as the corpus grows. Each measurement has a process, and so a JVM, of its own."""

import os
import shutil
import sys
import threading
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.bench import Bench, cost_of, print_table, timed
from benchmarks.short_texts import pooled

_SHARD_DOCUMENTS, _WORDS_EACH, _THEMES = 20_000, 100, 100
_SMALL, _LARGE = 10, 500  # shards
_PROCESSES = ("driver", "JVM", "worker")
# The JVM takes what heap it is allowed before it collects, so its peak means little without a cap.
_HEAP = "1g"


class Cost(NamedTuple):
    seconds: list[float]
    peaks: dict[str, int]  # resident bytes

    def cells(self) -> list[str]:
        return [
            f"{self.seconds[0]:.1f}",
            *(f"{self.peaks.get(name, 0) / 1e6:,.0f}" for name in _PROCESSES),
        ]


def _write_shard(folder: Path, number: int) -> None:
    """Words follow Zipf's law within a theme, with no last word, so new ones keep coming."""
    random, shape = np.random.default_rng(number), (_SHARD_DOCUMENTS, _WORDS_EACH)
    themes = random.integers(_THEMES, size=(shape[0], 3))
    chosen = np.take_along_axis(themes, random.integers(3, size=shape), axis=1)
    numbers = random.zipf(1.3, shape) % 10**12 * _THEMES + chosen
    words = pc.binary_join_element_wise("w", pa.array(numbers.ravel()).cast(pa.string()), "")
    texts = pc.binary_join(
        pa.FixedSizeListArray.from_arrays(words, _WORDS_EACH).cast(pa.list_(pa.string())), " "
    )
    ids = number * _SHARD_DOCUMENTS + np.arange(_SHARD_DOCUMENTS)
    (folder / f"day={number}").mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"id": ids, "text": texts}), folder / f"day={number}/part.parquet")


def synthetic_corpus(folder: Path, shards: int) -> Path:
    for number in range(shards):
        _write_shard(folder, number)
    return folder


def _watch(peaks: Counter[str], ended: threading.Event) -> None:
    while not ended.wait(0.2):
        for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
            with suppress(psutil.Error):
                kind = (
                    "driver"
                    if process.pid == os.getpid()
                    else "JVM"
                    if process.name() == "java"
                    else "worker"
                )
                peaks[kind] = max(peaks[kind], process.memory_info().rss)


def _measured(scratch: Path, steps: Callable[..., list[float]], *arguments: Any) -> Cost:
    os.environ["SPARK_DRIVER_MEMORY"] = _HEAP
    peaks, ended = Counter[str](), threading.Event()
    threading.Thread(target=_watch, args=(peaks, ended)).start()
    try:
        cost = Cost(steps(Bench(scratch, 1, 1), *arguments), peaks)
        print(steps.__name__, arguments[0].name, *cost.cells(), file=sys.stderr)
        return cost
    finally:
        ended.set()


def _learn(
    bench: Bench, corpus: Path, model: str, learn: dict[str, int], words: int
) -> list[float]:
    text, _ = {"max_words": words, "min_docs": 2}, bench.spark
    return [
        timed(
            lambda: bench.write(
                "learn", corpus, out=model, learn={"learner": "lda"} | learn, text=text
            )
        )
    ]


def _scan(bench: Bench, corpus: Path, model: str) -> list[float]:
    out = str(bench.scratch / "mixtures")
    bench.scan(bench.scratch / "warm-up", model, out)
    return [timed(bench.scan, corpus, model, out)]


def _scan_twice(bench: Bench, corpus: Path, model: str) -> list[float]:
    def update(location: Path, out: str) -> float:
        flags = "--model", model, "--incremental", "--out", bench.scratch / out
        return timed(bench.command, "scan", location, *flags)

    for earlier in ("warmed", "increments"):
        shutil.rmtree(bench.scratch / earlier, ignore_errors=True)
    update(bench.scratch / "warm-up", "warmed")
    first = update(corpus, "increments")
    _write_shard(corpus, _LARGE)
    return [first, update(corpus, "increments")]


def _scan_cost(bench: Bench, corpus: Path, model: Path, warm_up: Path) -> list[float]:
    bench.scan(warm_up, model, out := bench.scratch / "mixtures")
    return [*cost_of(bench.scan, corpus, model, out)]


def _in_new_process(bench: Bench, *arguments: Any) -> Cost:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_measured, bench.scratch, *arguments).result()


def short_scale(bench: Bench) -> None:
    """The default scan of about a million short texts, and of ten times as many."""
    table, model = pooled(bench), bench.scratch / "short-model"
    warm_up, small, large = (bench.copies_of("short texts", table, n) for n in (2, 22, 220))
    _in_new_process(bench, _learn, warm_up, model, {"topics": 100, "learner": "themes"}, 100_000)
    costs = [_in_new_process(bench, _scan_cost, each, model, warm_up) for each in (small, large)]
    print_table(
        "Scanning short texts, in a warm session",
        ["documents", "CPU seconds", "seconds", *(f"{name}, MB" for name in _PROCESSES)],
        (
            (f"{copies * len(table):,}", f"{cost.seconds[1]:.1f}", *cost.cells())
            for copies, cost in zip((22, 220), costs, strict=True)
        ),
    )


def scale(bench: Bench) -> None:
    measure = partial(_in_new_process, bench)
    small, large, model = (
        bench.scratch / "small",
        bench.scratch / "large",
        str(bench.scratch / "model"),
    )
    shutil.rmtree(large / f"day={_LARGE}", ignore_errors=True)
    for folder, shards in ((small, _SMALL), (large, _LARGE), (bench.scratch / "warm-up", 2)):
        synthetic_corpus(folder, shards)
    sample = {"topics": 100, "sample_docs": 50_000, "sweeps": 30}
    costs = {}
    for command, steps in (("learn", (_learn, model, sample, 100_000)), ("scan", (_scan, model))):
        for corpus, shards in ((small, _SMALL), (large, _LARGE)):
            costs[f"{command}, {shards * _SHARD_DOCUMENTS:,}"] = measure(
                steps[0], corpus, *steps[1:]
            )
    twice = measure(_scan_twice, large, model)
    costs["scan --incremental, the first"] = twice
    costs[f"scan --incremental, after {_SHARD_DOCUMENTS:,} more"] = Cost(twice.seconds[1:], {})
    measure(_learn, small, model, {"topics": 1000, "sample_docs": 100_000, "sweeps": 20}, 200_000)
    costs["scan, 200,000, K=1,000, 200,000 words"] = measure(_scan, small, model)
    header = ["command and documents", "seconds", *(f"{name}, MB" for name in _PROCESSES)]
    print_table(
        "Scale, in a warm session", header, [(name, *cost.cells()) for name, cost in costs.items()]
    )
