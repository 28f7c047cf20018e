"""What every kind of model has, classifiers too. Importing a model needs no Spark."""

import hashlib
import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, cast

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.output.records import DocumentCounts, Output, Sheet
from topicscan.sections import JobSettings
from topicscan.spark.driver import CorpusFacts, Summary, summarise_totals
from topicscan.spark.progress import log
from topicscan.text.vocabulary import Vocabulary, smoothed_rows
from topicscan.topics.provenance import Provenance
from topicscan.topics.storage import (
    Kind,
    Parts,
    read_model_folder,
    vocabulary_parts,
    write_model_folder,
)
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.jobs import Job
from topicscan_udfs.runtime.locations import Location
from topicscan_udfs.text.jobs import ModelJob
from topicscan_udfs.topics.jobs import FIT_COLUMNS
from topicscan_udfs.topics.scores import LOG_SCALE

if TYPE_CHECKING:
    from topicscan.input.source import Source


MOST_LABEL_CHARACTERS = 120
MOST_NAME_CHARACTERS = 500  # Names come back in edits.json, so a page clips none that `edit` takes.

_ABSOLUTE = re.compile(r"[/\\~]|[A-Za-z][\w+.-]*:[/\\]")  # a path, or a URI

_LEAST_SCORED_TOKENS = 2_000  # With fewer, perplexity is mostly chance.
_WARNING_RATIO = 1.5  # of the perplexity to the expected one
_DRIFT_ADVICE = "This text may be in another language or on other subjects: consider a new model."


def clipped(value: object, most: int = MOST_LABEL_CHARACTERS) -> str:
    """Return a value as text of at most so many characters."""
    text = "" if value is None else str(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def shown_path(path: str | None, stand_in: str) -> str:
    """Return `path` for a report, or `stand_in` if it would show its maker's folders."""
    if not path or _ABSOLUTE.match(path):
        return stand_in
    return f"./{path}" if path.startswith("-") else path


class WrongLabels(NamedTuple):
    """The training labels that a classifier doubts."""

    total: int
    rows: list[dict[str, Any]]  # the least probable first


def drift_of(totals: Summary, unknown_share: float, perplexity: float | None) -> Summary | None:
    """Compare a job's totals with what the model expects, and warn if they are far apart.

    Return None if there was no word. Not every job scores the fit.
    """
    summary = summarise_totals(totals)
    if not summary["tokens"]:
        return None
    share = summary["unknown_word_share"]
    scored, log_likelihood = (totals.get(name, 0) for name in FIT_COLUMNS.names)
    found = math.exp(-log_likelihood / LOG_SCALE / scored) if scored else math.nan
    # Twice the expected share, or where that is high already, half way from it to all words.
    if share > min(2 * unknown_share + 0.05, (1 + unknown_share) / 2):
        log.warning(
            f"{share:.0%} of the words are unknown to the model, against {unknown_share:.0%} in "
            f"its sample. {_DRIFT_ADVICE}"
        )
    elif scored >= _LEAST_SCORED_TOKENS and perplexity and found > _WARNING_RATIO * perplexity:
        log.warning(
            f"Perplexity is {found:.0f}, against {perplexity:.0f} for text like the model's "
            f"sample. {_DRIFT_ADVICE}"
        )
    return {
        "tokens": summary["tokens"],
        "unknown_word_share": share,
        "expected_unknown_word_share": unknown_share,
        "scored_tokens": scored,
        "perplexity": found if scored else None,
        "expected_perplexity": perplexity,
    }


class Model(ABC):
    """The base of all models. A subclass is a frozen dataclass, with a line in registry.py."""

    vocabulary: Vocabulary
    settings: dict[str, Any]  # those it was learnt with, for the record
    provenance: Provenance

    KIND: ClassVar[str]  # as its manifest gives it
    MADE_BY: ClassVar[str]  # the command
    SECTION: ClassVar[str]  # of the settings that apply it, which is also named for the command
    READS_GRAPHS: ClassVar[bool] = False

    @property
    @abstractmethod
    def model_id(self) -> str:
        """Return a hash of what decides the results. Stored models are checked against it."""

    @property
    @abstractmethod
    def size(self) -> int:
        """Return the number of its topics, or of its classes."""

    @property
    def parser_name(self) -> str | None:
        return None

    @abstractmethod
    def word_counts(self) -> tuple[csr_array, float]:
        """Return its counts, as topics x words or classes x words, and β."""

    def topic_word(self) -> np.ndarray:
        return smoothed_rows(*self.word_counts())

    def noting(self, **facts: object) -> Self:
        """Return the model with more facts in its provenance."""
        return replace(cast(Any, self), provenance=self.provenance.noting(**facts))

    # Its stored form.

    @abstractmethod
    def files(self) -> tuple[Summary, Parts]:
        """Return its own entries in the manifest, and its other files."""

    @classmethod
    @abstractmethod
    def from_files(cls, manifest: dict[str, Any], parts: Parts) -> Self: ...

    def write(self, folder: Location) -> None:
        own, parts = self.files()
        facts = {
            "model_id": self.model_id,
            "words": len(self.vocabulary.words),
            **own,
            "settings": self.settings,
            "provenance": self.provenance.record(),
        }
        write_model_folder(folder, self.KIND, facts, {**vocabulary_parts(self.vocabulary), **parts})

    @classmethod
    def read(cls, folder: Location) -> Self:
        return read_model_folder(folder, [cls])

    # Its jobs.

    def completed(self, own: Any) -> Any:
        """Return its section of the settings, with the defaults that depend on the model."""
        return own

    @abstractmethod
    def job(self, corpus: CorpusFacts, settings: JobSettings) -> ModelJob:
        """Return the job that applies it."""

    @abstractmethod
    def output(self, settings: JobSettings) -> Output:
        """Return that job as an output to write."""

    @abstractmethod
    def sheet(self, settings: JobSettings) -> Sheet:
        """Return that job as the rows of a CSV file or a workbook."""

    def output_of(
        self, kind: str, activity: str, job: Callable[[CorpusFacts], Job], decisive: Summary
    ) -> Output:
        """Return an output that records this model, and how far the texts drift from it."""

        def findings(totals: Summary) -> Summary:
            expected = self.vocabulary.unknown_share
            drift = drift_of(totals, expected, self.provenance.expected_perplexity)
            return {"expected_unknown_word_share": expected, "drift": drift}

        record, decisive = {"model_id": self.model_id}, {"model": self.model_id} | decisive
        return Output(kind, activity, job, record, decisive, findings)

    def label_column(self, given: str | None) -> str | None:
        """Return the column of true labels that scoring it takes, if it takes any."""
        return None

    @abstractmethod
    def scoring_job(self, corpus: CorpusFacts, settings: JobSettings) -> Job:
        """Return the job that scores it, which leaves SUMS_TABLE."""

    @abstractmethod
    def scores(
        self, corpus: CorpusFacts, settings: JobSettings, totals: Summary, sums: pa.Table
    ) -> Summary:
        """Return what `evaluate` prints, from that job's totals and sums."""

    # What it shows in a report.

    def sample_counts(self) -> DocumentCounts | None:
        """Return its sample's documents by topic, if it has counted them."""
        return None

    def wrong_labels(self, folder: Location) -> WrongLabels | None:
        """Read the labels that it doubts from its folder."""
        return None

    @abstractmethod
    def report_content(self, wrong: WrongLabels | None) -> Summary:
        """Return the page's data: its `kind`, its `topics` with their `share`, and any more."""

    @abstractmethod
    def table_rows(self, words: int) -> list[Summary]:
        """Return the table of topics: a row for each, with so many of its words."""


class Rounds(NamedTuple):
    """The last round's model, kept beside its target so that a stopped run can go on."""

    target: Location
    key: str = ""  # a hash of the input and the settings; rounds with another are of no use

    def depending_on(self, *facts: object) -> Self:
        digest = hashlib.sha256(json.dumps([self.key, *facts]).encode())
        return self._replace(key=digest.hexdigest()[:16])

    def reading(self, source: "Source") -> Self:
        shards = [(shard.relative, shard.size, shard.modified) for shard in source.shards]
        return self.depending_on(source.settings.model_dump(), shards)

    @property
    def _folder(self) -> Location:
        return self.target.parent / f".{self.target.name}.rounds"

    def _names(self) -> list[str]:
        entries = self._folder.children() if self._folder.entry() else []
        return sorted(entry.name for entry in entries)

    def last(self, kinds: Sequence[type[Kind]]) -> Kind | None:
        for name in reversed(self._names()):
            if name.startswith(self.key):
                with suppress(InputError):  # The run stopped while writing this one.
                    return read_model_folder(self._folder / name, kinds)
        return None

    def save(self, model: Model, done: int) -> None:
        name = f"{self.key}-{done:06}"
        model.write(self._folder / name)
        for other in set(self._names()) - {name}:
            (self._folder / other).delete()

    def clear(self) -> None:
        if self._folder.entry():
            self._folder.delete()
