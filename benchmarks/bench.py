"""What the benchmarks share: corpora in one vocabulary, a Spark session, and result tables."""

import os
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from topicscan.commands.workspace import Workspace
from topicscan.lda import Vocabulary
from topicscan.reading.stop_words import text_rules
from topicscan.settings import Settings, TextSettings
from topicscan.spark.session import start_spark
from topicscan.stages.fitting import usable_cores
from topicscan.stages.search import query_words
from topicscan.stages.vocabulary import build_vocabulary
from topicscan_udfs.documents import Documents
from topicscan_udfs.text.rules import TextRules

CORES = usable_cores()
TRAINING_ROWS = {"where": "split = 'train'"}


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

    def data(self, name: str) -> Path:
        return Path(os.environ["TOPICSCAN_DATA"], name).absolute()

    @cached_property
    def news(self) -> pa.Table:
        return pq.read_table(self.data("20news.parquet"))

    @cached_property
    def news_split(self) -> Split:
        return split_of(self.news)

    @cached_property
    def spark(self) -> SparkSession:
        return start_spark({})

    def workspace(self, location: Path, overwrite: bool = True, **settings: object) -> Workspace:
        """What a command would work with, in the warm session."""
        return Workspace(self.spark, Settings.model_validate(settings), str(location), overwrite)

    def news_copies(self, name: str, copies: int, rows: int | None = None) -> Path:
        (self.scratch / name).mkdir(exist_ok=True)
        for copy in range(copies):
            table = self.news.select(["id", "text"])[:rows]
            pq.write_table(table, self.scratch / name / f"{copy}.parquet", row_group_size=2000)
        return self.scratch / name

    def compare_scans(
        self, title: str, copies: int, systems: dict[str, Callable[[Path], object]]
    ) -> None:
        """Time each system on copies of 20 Newsgroups, against the one named MLlib.

        They take turns, so that a slow spell of the machine hits them all. Each turn starts with a
        small run, since Spark stops Python workers that have been idle for a minute.
        """
        corpus, small = (
            self.news_copies(f"{copies} copies", copies),
            self.news_copies("small", CORES, 2000),
        )
        seconds: dict[str, list[float]] = {name: [] for name in systems}
        for _ in range(self.runs):
            for name, work in systems.items():
                work(small)
                started = time.perf_counter()
                work(corpus)
                seconds[name].append(time.perf_counter() - started)
        medians = {name: statistics.median(times) for name, times in seconds.items()}
        documents = copies * len(self.news)
        rows = [
            (name, f"{taken:.1f}", f"{documents / taken:,.0f}", f"{medians['MLlib'] / taken:.1f}")
            for name, taken in medians.items()
        ]
        header = ["system", "seconds", "documents/s", "times MLlib's"]
        print_table(f"{title}: {documents:,} documents, Parquet to Parquet", header, rows)


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
