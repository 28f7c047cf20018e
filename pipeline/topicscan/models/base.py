"""What every kind of model can say for itself. No model needs Spark to be imported."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from typing import Any, ClassVar, Self, cast

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.engine.facts import CorpusFacts, Summary
from topicscan.models.content import WrongLabels
from topicscan.models.drift import EXPECTED_PERPLEXITY, drift_of
from topicscan.models.folder import Parts, read_model_folder, write_model_folder
from topicscan.models.parts import vocabulary_parts
from topicscan.models.settings import JobSettings
from topicscan.output.outputs import Output
from topicscan.output.sheets.layout import Sheet
from topicscan.text.vocabulary import Vocabulary, smoothed_rows
from topicscan_udfs.engine.jobs import Job
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.text.weighing import ModelJob


class Model(ABC):
    """A subclass is a frozen dataclass with these three fields, and a line in registry.py."""

    vocabulary: Vocabulary
    settings: dict[str, Any]  # those it was learnt with, for the record
    provenance: dict[str, Any]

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

    def noting(self, **facts: Any) -> Self:
        """With more in its provenance."""
        return replace(cast(Any, self), provenance=self.provenance | facts)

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
            "provenance": self.provenance,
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
            drift = drift_of(totals, expected, self.provenance.get(EXPECTED_PERPLEXITY))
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
