"""What every kind of model has, classifiers too. No model needs Spark to be imported."""

import hashlib
import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, TypeVar, cast

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.output.records import Output, Sheet
from topicscan.sections import JobSettings
from topicscan.spark.driver import CorpusFacts, Summary, account
from topicscan.spark.progress import log
from topicscan.text.vocabulary import Vocabulary, smoothed_rows
from topicscan.topics.provenance import Provenance
from topicscan.topics.storage import Parts, read_model_folder, vocabulary_parts, write_model_folder
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.jobs import Job
from topicscan_udfs.runtime.locations import Location
from topicscan_udfs.text.jobs import ModelJob
from topicscan_udfs.topics.jobs import FIT_COLUMNS
from topicscan_udfs.topics.scores import LOG_SCALE

if TYPE_CHECKING:
    from topicscan.input.source import Source


# What a model hands to a report.


MOST_LABEL_CHARACTERS = 120
MOST_NAME_CHARACTERS = 500  # Names come back in edits.json, so a page clips none that `edit` takes.

_ABSOLUTE = re.compile(r"[/\\~]|[A-Za-z][\w+.-]*:[/\\]")  # a path, or a URI


def clipped(value: object, most: int = MOST_LABEL_CHARACTERS) -> str:
    text = "" if value is None else str(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def shown_path(path: str | None, stand_in: str) -> str:
    """A report is passed around, and the folders on its maker's disk are nobody's business."""
    if not path or _ABSOLUTE.match(path):
        return stand_in
    return f"./{path}" if path.startswith("-") else path


class WrongLabels(NamedTuple):
    total: int
    rows: list[dict[str, Any]]  # the least probable first


# How far a corpus has moved from what the model learnt.


_LEAST_SCORED_TOKENS = 2_000  # With fewer, perplexity is mostly chance.
_WARNING_RATIO = 1.5


def _warn(drift: dict[str, Any]) -> None:
    share, expected = drift["unknown_word_share"], drift["expected_unknown_word_share"]
    advice = "This text may be in another language or on other subjects: consider a new model."
    # Twice the expected share, or where that is high already, half way from it to all words.
    if share > min(2 * expected + 0.05, (1 + expected) / 2):
        log.warning(
            "%.0f%% of the words are unknown to the model, against %.0f%% in its sample. %s",
            *(100 * share, 100 * expected, advice),
        )
    elif drift["scored_tokens"] >= _LEAST_SCORED_TOKENS and (
        drift["perplexity"] > _WARNING_RATIO * (drift["expected_perplexity"] or math.inf)
    ):
        log.warning(
            "Perplexity is %.0f, against %.0f for text like the model's sample. %s",
            *(drift["perplexity"], drift["expected_perplexity"], advice),
        )


def drift_of(totals: Summary, unknown_share: float, perplexity: float | None) -> Summary | None:
    """Against what the model expects. None if there was no word. Not every job scores the fit."""
    if not (summary := account(totals))["tokens"]:
        return None
    scored, log_likelihood = (totals.get(name, 0) for name in FIT_COLUMNS.names)
    drift = {
        "tokens": summary["tokens"],
        "unknown_word_share": summary["unknown_word_share"],
        "expected_unknown_word_share": unknown_share,
        "scored_tokens": scored,
        "perplexity": math.exp(-log_likelihood / LOG_SCALE / scored) if scored else None,
        "expected_perplexity": perplexity,
    }
    _warn(drift)
    return drift


# What every kind of model can say for itself. No model needs Spark to be imported.


class Model(ABC):
    """A subclass is a frozen dataclass with these three fields, and a line in registry.py."""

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
        """A hash of what decides the results. Stored models are checked against it."""

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of its topics, or of its classes."""

    @property
    def parser_name(self) -> str | None:
        return None

    @abstractmethod
    def word_counts(self) -> tuple[csr_array, float]:
        """Topics x words, or classes x words; and β."""

    def topic_word(self) -> np.ndarray:
        return smoothed_rows(*self.word_counts())

    def noting(self, **facts: object) -> Self:
        """Return the model with more facts in its provenance."""
        return replace(cast(Any, self), provenance=self.provenance.noting(**facts))

    # Its stored form.

    @abstractmethod
    def files(self) -> tuple[Summary, Parts]:
        """Its own entries in the manifest, and its other files."""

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
        parts = vocabulary_parts(self.vocabulary) | {**parts}
        write_model_folder(folder, self.KIND, facts, parts)

    @classmethod
    def read(cls, folder: Location) -> Self:
        return read_model_folder(folder, [cls])

    # Its jobs.

    def completed(self, own: Any) -> Any:
        """Its section of the settings, with the defaults that depend on the model."""
        return own

    @abstractmethod
    def job(self, corpus: CorpusFacts, settings: JobSettings) -> ModelJob:
        """The job that applies it."""

    @abstractmethod
    def output(self, settings: JobSettings) -> Output:
        """That job, as an output to write."""

    @abstractmethod
    def sheet(self, settings: JobSettings) -> Sheet:
        """That job, as the rows of a CSV file or a workbook."""

    def output_of(
        self, kind: str, activity: str, job: Callable[[CorpusFacts], Job], decisive: Summary
    ) -> Output:
        """An output that records this model, and how far the texts have drifted from it."""

        def findings(totals: Summary) -> Summary:
            expected = self.vocabulary.unknown_share
            drift = drift_of(totals, expected, self.provenance.expected_perplexity)
            return {"expected_unknown_word_share": expected, "drift": drift}

        record, decisive = {"model_id": self.model_id}, {"model": self.model_id} | decisive
        return Output(kind, activity, job, record, decisive, findings)

    def label_column(self, given: str | None) -> str | None:
        """The column of true labels that scoring it takes, if it takes any."""
        return None

    @abstractmethod
    def scoring_job(self, corpus: CorpusFacts, settings: JobSettings) -> Job:
        """The job that scores it. It leaves SUMS_TABLE."""

    @abstractmethod
    def scores(
        self, corpus: CorpusFacts, settings: JobSettings, totals: Summary, sums: pa.Table
    ) -> Summary:
        """What `evaluate` prints, from that job's totals and sums."""

    # What it shows in a report.

    def wrong_labels(self, folder: Location) -> WrongLabels | None:
        """The labels that it doubts, from its folder."""
        return None

    @abstractmethod
    def report_content(self, wrong: WrongLabels | None) -> Summary:
        """For the page: its `kind`, its `topics` with their `share`, and whatever else it has."""

    @abstractmethod
    def table_rows(self, words: int) -> list[Summary]:
        """For the table of topics: a row for each, with so many of its words."""


# Keep the last round's model beside its target, so that a stopped run can go on from there.


Kind = TypeVar("Kind", bound=Model)


class Rounds(NamedTuple):
    target: Location
    key: str = ""  # a hash of the input and the settings; rounds with another are of no use

    def depending_on(self, *facts: Any) -> Self:
        digest = hashlib.sha256(json.dumps([self.key, *facts]).encode())
        return self._replace(key=digest.hexdigest()[:16])

    def reading(self, source: "Source") -> Self:
        shards = [(shard.relative, shard.size, shard.modified) for shard in source.shards]
        return self.depending_on(source.settings.model_dump(), shards)

    @property
    def _folder(self) -> Location:
        return self.target.parent / f".{self.target.name}.rounds"

    def _names(self) -> list[str]:
        return (
            sorted(entry.name for entry in self._folder.children()) if self._folder.entry() else []
        )

    def last(self, kinds: Sequence[type[Kind]]) -> Kind | None:
        for name in reversed(self._names()):
            if name.startswith(self.key):
                with suppress(InputError):  # The run stopped while writing this one.
                    return read_model_folder(self._folder / name, kinds)
        return None

    def save(self, model: Model, done: int) -> None:
        model.write(self._folder / (name := f"{self.key}-{done:06}"))
        for other in set(self._names()) - {name}:
            (self._folder / other).delete()

    def clear(self) -> None:
        if self._folder.entry():
            self._folder.delete()
