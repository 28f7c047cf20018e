"""What the benchmarks share: corpora in one vocabulary, a Spark session, and result tables."""

import io
import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from topicscan.cli.app import app
from topicscan.lda.model import LdaModel
from topicscan.registry import read_model
from topicscan.search.index import query_words
from topicscan.sections import TextSettings
from topicscan.spark.driver import usable_cores
from topicscan.spark.session import start_spark
from topicscan.text.rules import text_rules
from topicscan.text.vocabulary import Vocabulary
from topicscan.text.word_counts import build_vocabulary
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.runtime.locations import local_location
from topicscan_udfs.text.rules import TextRules

CORES = usable_cores()
TRAINING_ROWS = {"where": "split = 'train'"}
SPEED_CORPORA = {"20news": "20 Newsgroups", "nips": "NIPS"}


class Fit(NamedTuple):
    topic_word: np.ndarray  # K x V, in the split's word numbers
    alpha: np.ndarray
    seconds: float


class Split(NamedTuple):
    vocabulary: Vocabulary
    train: Documents
    test: Documents


def split_of(table: pa.Table, vocabulary: Vocabulary | None = None) -> Split:
    """A corpus's own train and test rows, by default in the training rows' vocabulary."""
    train, test = (table.filter(pc.field("split") == name)["text"] for name in ("train", "test"))
    if vocabulary is None:
        vocabulary, _ = build_vocabulary(train, text_rules(TextSettings(), False), TextSettings())
    tokenise = vocabulary.lexicon.tokeniser()
    return Split(vocabulary, *(tokenise(part.combine_chunks()).documents for part in (train, test)))


def terms_of(texts: Sequence[str], rules: TextRules) -> list[list[str]]:
    """Our own tokens, for a peer."""
    term_of = rules.term_maker()
    return [[*map(term_of, words)] for words in query_words(texts, rules)]


def as_lists(documents: Documents) -> list[np.ndarray]:
    return np.split(documents.words, documents.offsets[1:-1])


@dataclass
class Bench:
    scratch: Path
    runs: int  # timings are the median of this many
    peer_runs: int  # for the peers that take minutes
    figures: dict[str, dict[str, float]] = field(default_factory=dict)  # for the chart
    _splits: dict[str, Split] = field(default_factory=dict)

    def data(self, name: str) -> Path:
        return Path(os.environ["TOPICSCAN_DATA"], name).absolute()

    def table(self, name: str) -> pa.Table:
        """A corpus with no split of its own gets every fifth row as a test row."""
        table = pq.read_table(self.data(f"{name}.parquet"))
        if "split" in table.column_names:
            return table
        return table.append_column("split", [np.where(np.arange(len(table)) % 5, "train", "test")])

    def split(self, name: str) -> Split:
        if name not in self._splits:
            self._splits[name] = split_of(self.table(name))
        return self._splits[name]

    @cached_property
    def spark(self) -> SparkSession:
        return start_spark({})

    def command(self, name: str, *arguments: object, **sections: dict[str, object]) -> str:
        """Run a command in the warm session, with these settings, and return what it prints."""
        assignments = [
            f"--set={section}.{key}={value}"
            for section, values in sections.items()
            for key, value in values.items()
        ]
        _ = self.spark
        with redirect_stdout(io.StringIO()) as printed:
            app([name, *map(str, arguments), *assignments], standalone_mode=False)
        return printed.getvalue()

    def write(self, name: str, *arguments: object, out: object, **sections: dict) -> None:
        self.command(name, *arguments, "--out", out, "--overwrite", **sections)

    def learn(self, corpus: Path, out: object, *flags: object, **sections: dict) -> LdaModel:
        """LDA with no cleaning, as for the peers, unless the flags say otherwise."""
        usual = "--set=learn.learner=lda", "--set=text.clean=false"
        self.write("learn", corpus, *usual, *flags, out=out, **sections)
        return read_model(local_location(str(out)))

    def scan(self, corpus: Path, model: object, out: object, *flags: object) -> None:
        self.write("scan", corpus, "--model", model, *flags, out=out)

    def copies(self, name: str, copies: int, rows: int | None = None) -> Path:
        return self.copies_of(name, self.table(name), copies, rows)

    def copies_of(self, name: str, table: pa.Table, copies: int, rows: int | None = None) -> Path:
        if not (folder := self.scratch / f"{name.replace(' ', '-')}-{copies}-{rows}").exists():
            folder.mkdir()
            part = table.select(["id", "text"])[:rows]
            for copy in range(copies):
                pq.write_table(part, folder / f"{copy}.parquet", row_group_size=2000)
        return folder

    def compare_scans(
        self, title: str, name: str, copies: int, systems: dict[str, Callable[[Path], object]]
    ) -> dict[str, float]:
        """Each system's documents a second on copies of a corpus. One of them is named MLlib.

        They take turns, so that a slow spell of the machine hits them all. Each turn starts with a
        small run, since Spark stops Python workers that have been idle for a minute.
        """
        size = len(self.table(name))
        corpus, small = self.copies(name, copies), self.copies(name, CORES, size // 10)
        seconds: dict[str, list[float]] = {system: [] for system in systems}
        for run, (system, work) in product(range(self.runs), systems.items()):
            if system != "MLlib" or run < self.peer_runs:
                work(small)
                seconds[system].append(timed(work, corpus))
        medians = {system: statistics.median(times) for system, times in seconds.items()}
        rates = {system: copies * size / taken for system, taken in medians.items()}
        rows = [
            (system, f"{medians[system]:.2f}", f"{rate:,.0f}", f"{rate / rates['MLlib']:.1f}")
            for system, rate in rates.items()
        ]
        header = ["system", "seconds", "documents/s", "times MLlib's"]
        print_table(f"{title}: {copies * size:,} documents, Parquet to Parquet", header, rows)
        return rates


def timed(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started


def _cpu_seconds() -> float:
    """Of the driver, the JVM and the workers, with those that have ended."""
    total = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def cost_of(work: Callable[..., object], *arguments: object) -> tuple[float, float]:
    """The seconds that it takes, and its CPU seconds."""
    before = _cpu_seconds()
    return timed(work, *arguments), _cpu_seconds() - before


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
