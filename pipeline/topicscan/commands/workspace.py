"""What a command works with: Spark, the settings, and places."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self, TypeVar

from pyspark.sql import SparkSession

from topicscan.engine.corpus import Corpus
from topicscan.engine.executors import prepare_executors
from topicscan.engine.faults import input_faults, write_faults
from topicscan.engine.hadoop import Hadoop
from topicscan.engine.locations import Place
from topicscan.engine.progress import log
from topicscan.engine.session import start_spark
from topicscan.gtrf.model import GtrfModel
from topicscan.input.labels import join_labels
from topicscan.input.rejects import collect_rejects
from topicscan.input.source import Source
from topicscan.input.tables import TABLE_PREFIX
from topicscan.output.claims import Draft
from topicscan.output.folders import REJECTS, write_small_table
from topicscan.output.publishing import Target, claiming, publishing
from topicscan.registry import AnyModel
from topicscan.settings import InputSettings, Settings, TextSettings
from topicscan.text.stop_words import text_rules
from topicscan_udfs.text.rules import TextRules

Summary = dict[str, Any]
Model = TypeVar("Model", bound=AnyModel)


@dataclass(frozen=True)
class Workspace:
    spark: SparkSession
    settings: Settings
    location: str  # INPUT
    overwrite: bool
    label_column: str | None = None  # of INPUT itself

    @cached_property
    def source(self) -> Source:
        return Source.open(self.spark, self.location, self.settings.input, self.label_column)

    def place(self, location: str) -> Place:
        return Hadoop(self.spark).place(location)

    def reading_for(self, model: GtrfModel) -> Self:
        return replace(self, settings=self.settings.for_parser(model.parser.name))

    def with_labels(self, label_column: str, labels_path: str | None) -> tuple[Self, Corpus]:
        if not labels_path:
            work = replace(self, label_column=label_column)
            return work, work.source.corpus
        corpus = self.source.corpus
        # The label column is the one that a CSV header must name.
        own = InputSettings(
            id_column=corpus.carried[0],
            text_column=label_column,
            encoding=self.settings.input.encoding,
        )
        labels = Source.open(self.spark, labels_path, own, label_column).labels()
        return self, join_labels(corpus, labels, labels_path)

    def text_rules(self, text: TextSettings) -> TextRules:
        stop_files = map(self.place, text.stop_words)
        return text_rules(
            text, self.source.corpus.ready_tokens, stop_files, self.settings.input.encoding
        )

    def more_stop_words(self, rules: TextRules) -> TextRules:
        """Earlier rules, with the stop words that the settings name."""
        text = self.settings.text.with_defaults(language=[]).model_copy(update={"stem": False})
        return replace(rules, stop_words=rules.stop_words | self.text_rules(text).stop_words)

    def set_rejects_aside(self, source: Source, draft: Draft | None = None) -> None:
        """For a command that reads its input more than once. A model holds no document's text."""
        if most := source.settings.max_rejects:
            rejects = collect_rejects(source.rejects(), most)
            if draft:
                write_small_table(rejects.drop_columns("content"), draft.folder / REJECTS)

    @contextmanager
    def _writing(self, drafting: AbstractContextManager[list[Draft]]) -> Iterator[list[Draft]]:
        with drafting as drafts, write_faults():
            yield drafts

    def publishing(self, targets: Sequence[Target]) -> AbstractContextManager[list[Draft]]:
        return self._writing(publishing(targets, self.source.places, self.overwrite))

    def claiming(self, target: Target) -> AbstractContextManager[list[Draft]]:
        return self._writing(claiming([target], self.source.places))

    def warn_if_incremental(self, command: str) -> None:
        """No error, since one file of settings may serve several commands."""
        if self.settings.output.incremental:
            log.warning(
                "%s takes no notice of output.incremental, and reads all of INPUT.", command
            )

    def origin(self) -> Summary:
        return {"input": self.location, "run_id": self.settings.run_id}

    def stamped(self, model: Model) -> Model:
        facts = {"where": self.settings.input.where, "run_id": self.settings.run_id}
        return replace(model, provenance=model.provenance | facts)

    def settings_record(self, *sections: str) -> Summary:
        return {"settings": self.settings.model_dump(include={"input", *sections})}


@contextmanager
def workspace(location: str, settings: Settings, overwrite: bool = False) -> Iterator[Workspace]:
    spark = start_spark(settings.spark, needs_catalog=location.startswith(TABLE_PREFIX))
    prepare_executors(spark)
    with input_faults():
        yield Workspace(spark, settings, location, overwrite)
