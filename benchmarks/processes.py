"""Whole processes, as a user waits for them. Only `small_run` includes compiling."""

import compileall
import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from statistics import median

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pyarrow.parquet as pq

import topicscan
import topicscan_udfs
from benchmarks.bench import Bench, Fit, print_table, timed
from benchmarks.ours import fit_of, our_model
from benchmarks.scorer import perplexity
from topicscan.lda.model import LdaModel
from topicscan_udfs.runtime.locations import local_location

_OURS = ("-m", "topicscan")


def _python(*arguments: object, **more: str) -> None:
    # A JVM that another benchmark started must not be joined.
    variables = {key: value for key, value in os.environ.items() if "GATEWAY" not in key}
    variables["PYSPARK_PYTHON"] = sys.executable
    command = [sys.executable, *map(str, arguments)]
    subprocess.run(command, check=True, capture_output=True, env=variables | more)


def _in_turns(bench: Bench, commands: dict[str, tuple]) -> dict[str, float]:
    for package in (topicscan, topicscan_udfs):  # as pip does when it installs them
        compileall.compile_dir(package.__path__[0], quiet=1)
    runs = [[timed(_python, *each) for each in commands.values()] for _ in range(bench.runs)]
    return dict(zip(commands, map(median, zip(*runs, strict=True)), strict=True))


def start_up(bench: Bench) -> None:
    model, ten = bench.scratch / "start-up-model", bench.copies("20news", 1, 10)
    our_model(bench.split("20news"), 100, 50, 0).write(local_location(str(model)))
    scanning = ("--model", model, "--out", bench.scratch / "ten", "--overwrite")
    commands = {
        "`topicscan scan`, ten documents": (*_OURS, "scan", ten, *scanning),
        "a bare Spark job": ("-m", "benchmarks.peers.floor", ten, bench.scratch / "bare"),
        "`topicscan --help`": (*_OURS, "--help"),
        "`load` and `infer`": (
            "-c",
            f"import topicscan as t; t.load({str(model)!r}).infer(['car'])",
        ),
    }
    _python(*commands["`topicscan scan`, ten documents"])
    rows = [(name, f"{seconds:.2f}") for name, seconds in _in_turns(bench, commands).items()]
    print_table("Start-up", ["process", "seconds"], rows)


def small_run(bench: Bench) -> None:
    """`run --export` on 7,000 reviews: with no compiled kernels, and then again."""
    reviews, out = bench.scratch / "reviews.csv", bench.scratch / "run"
    pd.read_csv(bench.data("reviews/app.csv"))[:7_000].to_csv(reviews, index=False)
    outputs = "--out", out, "--export", out / "rows.xlsx", "--overwrite"
    run = *_OURS, "run", reviews, "--text-column", "body", *outputs
    bare = "-m", "benchmarks.peers.floor", bench.copies("20news", 1, 10), bench.scratch / "bare"
    _python(*run)
    commands = {"`run --export`": run, "the same with Spark": (*run, "--master", "local[*]")}
    seconds = _in_turns(bench, commands | {"a bare Spark job": bare})
    with tempfile.TemporaryDirectory() as kernels:
        seconds["the first `run --export`"] = timed(partial(_python, *run, NUMBA_CACHE_DIR=kernels))
    rows = [(k, f"{v:.1f}", f"{v / seconds['a bare Spark job']:.2f}") for k, v in seconds.items()]
    print_table("A small run", ["process", "seconds", "over the bare job"], rows)


def whole_run(bench: Bench) -> None:
    split, table = bench.split("20news"), bench.table("20news")
    source, words, ours, theirs = (
        bench.scratch / name for name in ("train.parquet", "words.json", "run", "mllib-run")
    )
    pq.write_table(table.filter(pc.field("split") == "train"), source, row_group_size=2000)
    words.write_text(json.dumps(split.vocabulary.words))
    same_as_mllib = ("--learner", "lda", "--no-clean", "--topics", 100)
    commands = {
        "topicscan": (*_OURS, "run", source, *same_as_mllib, "--out", ours, "--overwrite"),
        "MLlib": ("-m", "benchmarks.peers.mllib_run", source, words, theirs),
    }
    seconds = _in_turns(bench, commands)
    model, (weights, alpha) = (
        LdaModel.read(local_location(str(ours / "model"))),
        np.load(f"{theirs}.npz").values(),
    )
    assert model.vocabulary.words == split.vocabulary.words
    fits = fit_of(model), Fit(weights / weights.sum(axis=1, keepdims=True), alpha, 0)
    rows = [
        (name, f"{taken:.1f}", f"{perplexity(fit, split.test):.0f}")
        for (name, taken), fit in zip(seconds.items(), fits, strict=True)
    ]
    print_table("Learn and label, K=100", ["system", "seconds", "perplexity"], rows)
