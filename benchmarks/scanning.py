"""The default scan beside MLlib, Spark's floor and pyarrow alone, with the fixed costs apart."""

import shutil
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from benchmarks.bench import CORES, SPEED_CORPORA, Bench, cost_of, print_table, split_of
from benchmarks.peers import floor, mllib
from benchmarks.short_texts import pooled

_TOPICS = 100
_COPIES = {"short texts": 60, "20 Newsgroups": 24, "NIPS": 32}


class Timing(NamedTuple):
    documents: int
    seconds: float
    cpu_seconds: float
    fixed: float  # the seconds for ten documents a core
    megabytes: float  # written

    @property
    def rate(self) -> float:
        return self.documents / (self.seconds - self.fixed)


def _physical_limit(location: Path, out: Path) -> None:
    """Read the texts, and write K floats for each, with pyarrow alone."""
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()

    def copy(file: Path) -> None:
        ids = pq.read_table(file, columns=["id", "text"], use_threads=False)["id"]
        floats = np.random.default_rng().random(len(ids) * _TOPICS, np.float32)
        lists = pa.ListArray.from_arrays(np.arange(len(ids) + 1) * _TOPICS, floats)
        rows = pa.table({"id": ids, "topics": lists})
        pq.write_table(rows, out / file.name, use_dictionary=False, write_statistics=False)

    with ThreadPoolExecutor(CORES) as pool:
        [*pool.map(copy, location.iterdir())]


def _systems(bench: Bench, table: pa.Table) -> dict[str, Callable[[Path], object]]:
    split, training, out = split_of(table), bench.scratch / "train.parquet", bench.scratch / "out"
    pq.write_table(table.filter(pc.field("split") == "train"), training)
    bench.write("learn", training, "--topics", _TOPICS, out=(model := bench.scratch / "model"))
    topics, _ = mllib.train(bench.spark, split, _TOPICS)
    pipeline = mllib.text_pipeline(topics, split.vocabulary.words)

    def peer(location: Path) -> None:
        mixtures = pipeline.transform(bench.spark.read.parquet(str(location)))
        mixtures.select("id", "topicDistribution").write.parquet(str(out), mode="overwrite")

    return {
        "topicscan": partial(bench.scan, model=model, out=out),
        "topicscan, through Spark": lambda rows: bench.scan(rows, model, out, "--where", "true"),
        "floor": lambda location: floor.write_floats(bench.spark, str(location), str(out)),
        "pyarrow": partial(_physical_limit, out=out),
        "MLlib": peer,
    }


def _timings(bench: Bench, name: str, table: pa.Table) -> dict[str, Timing]:
    """They take turns. Each turn starts with small runs, since Spark stops idle workers."""
    systems, found = _systems(bench, table), {}
    ten, small = (bench.copies_of(name, table, CORES, rows) for rows in (10, len(table) // 10))
    for run in range(bench.runs):
        for system, work in systems.items():
            if system == "MLlib" and run >= bench.peer_runs:
                continue
            copies, out = CORES if system == "MLlib" else _COPIES[name], bench.scratch / "out"
            shutil.rmtree(out, ignore_errors=True)
            corpus, _ = bench.copies_of(name, table, copies), work(small)
            fixed, cost = min(cost_of(work, ten) for _ in range(2))[0], cost_of(work, corpus)
            size = sum(file.stat().st_size for file in out.glob("*.parquet")) / 1e6
            found.setdefault(system, []).append((copies * len(table), *cost, fixed, size))
    return {system: Timing(*map(median, zip(*runs, strict=True))) for system, runs in found.items()}


def _cells(own: Timing, ours: Timing) -> list[str]:
    cpu, our_cpu = (1e6 * each.cpu_seconds / each.documents for each in (own, ours))
    figures = own.seconds, own.fixed, cpu, our_cpu / cpu, ours.rate / own.rate
    sizes = own.documents, own.megabytes, own.rate
    return [*(f"{size:,.0f}" for size in sizes), *(f"{figure:.2f}" for figure in figures)]


def scan_speed(bench: Bench) -> None:
    tables = {"short texts": pooled(bench)} | {
        label: bench.table(name) for name, label in SPEED_CORPORA.items()
    }
    for name, table in tables.items():
        timings = _timings(bench, name, table)
        header = ["system", "documents", "MB written", "documents/s", "seconds", "fixed"]
        print_table(
            f"Scanning {name} at K={_TOPICS}. The rates are without the fixed cost",
            [*header, "CPU seconds a million", "our CPU over this", "our rate over this"],
            ((system, *_cells(own, timings["topicscan"])) for system, own in timings.items()),
        )
