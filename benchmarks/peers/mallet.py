"""MALLET, with our starting priors and its own learning of α and β."""

import gzip
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pyarrow import csv

from benchmarks.bench import CORES, Fit, Split, as_lists
from topicscan_udfs.lda.sampler import LEAST_SAMPLING_BETA

_LIKE_OURS = {
    "alpha": 5,
    "beta": LEAST_SAMPLING_BETA,
    "optimize_interval": 10,
    "optimize_burn_in": 10,
}


def _java(name: str, **options: object) -> float:
    """Called directly, since MALLET's launcher fixes the heap at 1 GB and turns assertions on."""
    home = Path(os.environ["MALLET_HOME"])
    command = [
        "java",
        "-Xmx6g",
        "-cp",
        f"{home}/class:{home}/lib/mallet-deps.jar",
        f"cc.mallet.{name}",
    ]
    for option, value in options.items():
        command += [f"--{option.replace('_', '-')}", str(value)]
    started = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - started


def _imported(split: Split, scratch: Path) -> Path:
    text, corpus = scratch / "docs.txt", scratch / "docs.mallet"
    lines = (
        f"d x {' '.join(words.astype(str))}\n" for words in as_lists(split.train) if len(words)
    )
    text.write_text("".join(lines))
    options = {"keep_sequence": "true", "token_regex": r"\d+"}
    _java("classify.tui.Csv2Vectors", input=text, output=corpus, **options)
    return corpus


def _run(corpus: Path, topics: int, sweeps: int, seed: int, **options: object) -> float:
    return _java(
        "topics.tui.TopicTrainer",
        input=corpus,
        num_topics=topics,
        num_iterations=sweeps,
        num_threads=CORES,
        random_seed=seed + 1,  # 0 would mean the clock
        show_topics_interval=sweeps + 1,
        output_state=corpus.with_name("state.gz"),
        **options,
    )


def _fit_in(state: Path, shape: tuple[int, int], seconds: float = 0) -> Fit:
    """A state has a line for each token, whose last two fields are its word and its topic."""
    with gzip.open(state, "rt") as file:
        _, alpha, beta = (next(file).partition(":")[2].split() for _ in range(3))
    options = csv.ReadOptions(skip_rows=3, autogenerate_column_names=True)
    *_, words, topics = csv.read_csv(state, options, csv.ParseOptions(delimiter=" ")).columns
    topic_word = np.full(shape, float(beta[0]))
    np.add.at(topic_word, (topics.to_numpy(), words.to_numpy()), 1)
    return Fit(topic_word / topic_word.sum(axis=1, keepdims=True), np.array(alpha, float), seconds)


def train(
    split: Split, topics: int, sweeps: int, seed: int, scratch: Path, options: dict = _LIKE_OURS
) -> Fit:
    corpus = _imported(split, scratch)
    overhead = _run(corpus, topics, 0, seed, **options)  # starting the JVM, reading and writing
    seconds = _run(corpus, topics, sweeps, seed, **options) - overhead
    return _fit_in(scratch / "state.gz", (topics, len(split.vocabulary.words)), seconds)


def import_and_train(split: Split, topics: int, sweeps: int, scratch: Path) -> None:
    _run(_imported(split, scratch), topics, sweeps, 0, **_LIKE_OURS)


def states(split: Split, topics: int, sweeps: int, step: int, scratch: Path) -> Iterator[Fit]:
    """The topics after every `step` sweeps of one chain. Writing them is slow, so none is timed."""
    _run(_imported(split, scratch), topics, sweeps, 0, output_state_interval=step, **_LIKE_OURS)
    for done in range(step, sweeps + 1, step):
        yield _fit_in(
            (scratch / f"state.gz.{done}").rename(scratch / "state.gz"),
            (topics, len(split.vocabulary.words)),
        )
