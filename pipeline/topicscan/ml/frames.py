"""From a user's DataFrame to a corpus, and from a job back to columns."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType, StructField

from topicscan.engine.corpus import Corpus, column, corpus_of
from topicscan.engine.executors import prepare_executors
from topicscan.engine.facts import CorpusFacts
from topicscan.engine.faults import analysed, input_faults
from topicscan.engine.scalar import job_column
from topicscan.engine.session import kept_alive
from topicscan.engine.storage import storage_of
from topicscan.input.embeddings import embeddings_in
from topicscan.input.small_files import SmallFiles
from topicscan.input.texts import without_sentences
from topicscan_udfs.engine.jobs import Job
from topicscan_udfs.engine.statuses import EMBEDDING, LABELS, TEXT
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.vectors import VECTOR_FIELDS, CountVectors

NAME = "the DataFrame"
_ID = "id"
# Any other setting goes by its key, as in the param `settings`.
_PARAM_OF: dict[str, str | None] = {
    "embedding.column": "embeddingCol",
    "embedding.encoder": "encoder",
    "scan.min_confidence": "minConfidence",
    "input.text_column": "featuresCol",
    "input.where": None,
    "learn.topics": "k",
    "parse.parser": "parser",
    "relevance.label_column": "labelCol",
    "relevance.labels": None,
}


@contextmanager
def working_on(dataset: DataFrame) -> Iterator[None]:
    """Ready the executors, and raise the input's faults with the names of this API's params."""
    if not hasattr(dataset, "sparkSession"):
        raise InputError(
            "topicscan.ml takes a Spark DataFrame. For a pandas DataFrame, or other texts in "
            "memory, use topicscan.fit(frame['text'], topics=20) and its model's label method."
        )
    prepare_executors(dataset.sparkSession)
    try:
        with input_faults("A column of the DataFrame"), kept_alive(dataset.sparkSession):
            yield
    except InputError as error:
        message = error.spelt(lambda key: _PARAM_OF.get(key, key))
        raise InputError(message.replace("the", "The", message.startswith(NAME))) from None


def small_files(dataset: DataFrame) -> SmallFiles:
    return SmallFiles(storage_of(dataset.sparkSession).locate)


def column_or_field(dataset: DataFrame, name: str) -> Column | None:
    """The column of this name, or else the field of a struct."""
    starts = {name.casefold(), name.split(".")[0].strip("`").casefold(), name.strip("`").casefold()}
    if starts.isdisjoint(each.casefold() for each in dataset.columns):
        return None  # Spark would log an error for each try.
    for candidate in (column(name), name):
        try:
            analysed(dataset.select(candidate))
        except AnalysisException:
            continue
        return F.col(candidate) if isinstance(candidate, str) else candidate
    return None


def required_column(dataset: DataFrame, name: str, param_name: str) -> Column:
    if (found := column_or_field(dataset, name)) is None:
        raise InputError(
            f"{param_name} is {name!r}, but the DataFrame has no column of that name, or several. "
            f"It has: {', '.join(dataset.columns)}."
        )
    return found


@dataclass(frozen=True)
class FeaturesColumn:
    """The column of documents: texts, lists of tokens, or vectors."""

    dataset: DataFrame
    name: str
    vectors: CountVectors | None = None  # how to read them, once that is known

    @property
    def values(self) -> Column:
        return required_column(self.dataset, self.name, "featuresCol")

    @property
    def field(self) -> StructField:
        return self.dataset.select(self.values).schema[0]

    @property
    def holds_vectors(self) -> bool:
        return isinstance(self.field.dataType, VectorUDT) or self._holds_numbers

    @property
    def _holds_numbers(self) -> bool:
        """MLlib takes such a list for a dense vector."""
        return self.field.dataType.simpleString() in ("array<double>", "array<float>")

    def vector_size(self) -> int:
        if size := self.field.metadata.get("ml_attr", {}).get("num_attrs"):
            return size
        if not (row := self.dataset.select(self.values.alias(TEXT)).dropna().first()):
            raise InputError(f"The column {self.name!r} has no vector to learn from.")
        return len(row[0])

    def _vector_fields(self) -> list[Column]:
        if self._holds_numbers:
            size, indices = (F.lit(None).cast(kind) for kind in ("int", "array<int>"))
            fields = size, indices, self.values.cast("array<double>")
            return [each.alias(name) for each, name in zip(fields, VECTOR_FIELDS, strict=True)]
        return [F.unwrap_udt(self.values)[name].alias(name) for name in VECTOR_FIELDS]

    def _id(self) -> Column:
        """It only tells copies of a text apart in the sample, as it does for the commands."""
        kinds = [each.dataType for each in self.dataset.schema if each.name.lower() == _ID]
        has_id = len(kinds) == 1 and isinstance(kinds[0], AtomicType)
        return (column(_ID) if has_id else F.lit(None)).cast("string").alias(_ID)

    def corpus(self, labels: Column | None = None, embeddings: str | None = None) -> Corpus:
        if self.vectors:
            spell_out = self.vectors._replace(mix=True)
            frame = self.dataset.select(self._id(), *self._vector_fields()).mapInArrow(
                lambda batches: spell_out(batches), f"{_ID} string, {TEXT} array<string>"
            )
            return corpus_of(frame, TEXT, [_ID], NAME)
        # Once under its own name, which is the one that a refusal should give.
        corpus_of(self.dataset.select(self.values.alias(self.name)), self.name, [], NAME)
        more = {} if labels is None else {LABELS: labels}
        if embeddings:
            vectors = required_column(self.dataset, embeddings, "embeddingCol")
            kind = self.dataset.select(vectors).schema[0].dataType
            more[EMBEDDING] = embeddings_in(vectors, kind, f"The column {embeddings!r}")
        named = (values.alias(name) for name, values in more.items())
        texts = self.values
        if self.field.dataType.simpleString() == "array<string>":
            remedy = "Join each list into one text, with array_join."
            texts = without_sentences(texts, self.name, NAME, remedy)
        frame = self.dataset.select(self._id(), texts.alias(TEXT), *named)
        return corpus_of(frame, TEXT, [_ID], NAME, {name: F.col(name) for name in more})

    @property
    def facts(self) -> CorpusFacts:
        return self.corpus().facts

    def results(self, job: Job, *wanted: str) -> Column:
        """A struct of STATUS and these of the job's columns."""
        kind = "array<string>" if self.facts.ready_tokens else "string"
        values = self._vector_fields() if self.vectors else [self.values.cast(kind).alias(TEXT)]
        source = f"The column {self.name!r}"
        return job_column(
            self.dataset,
            values,
            job,
            wanted,
            source,
            self.vectors.__call__ if self.vectors else None,
        )


def vector_column(values: Column, size: int) -> tuple[Column, dict[str, Any]]:
    """With its size as metadata, which spares later stages a look at the rows."""
    return array_to_vector(values.cast("array<double>")), {"ml_attr": {"num_attrs": size}}


def with_outputs(
    dataset: DataFrame, outputs: Sequence[tuple[str, Column, Mapping[str, Any]]]
) -> DataFrame:
    """Add each (name, values, metadata). As in MLlib, an empty name leaves that one out."""
    taken, added = {name.casefold() for name in dataset.columns}, []
    for name, values, metadata in outputs:
        if name.casefold() in taken:
            raise InputError(f"The column {name!r} exists already. Name the output otherwise.")
        if name:
            taken.add(name.casefold())
            added.append(values.alias(name, metadata=dict(metadata)))
    return dataset.select("*", *added)
