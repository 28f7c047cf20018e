"""From a user's DataFrame to what the stages take, and from a visit back to columns."""

import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakSet

import pandas as pd  # type: ignore[import-untyped]
import pyarrow as pa
from pyspark import SparkContext
from pyspark.errors import AnalysisException
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import VectorUDT
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema, to_arrow_schema
from pyspark.sql.types import AtomicType, StructField

from topicscan.engine.corpus import LABELS, Corpus, column, corpus_of
from topicscan.engine.executors import prepare_executors
from topicscan.engine.faults import input_faults
from topicscan.engine.hadoop import Hadoop
from topicscan.engine.jobs import Visit
from topicscan.settings import TextSettings
from topicscan.text.stop_words import text_rules
from topicscan_udfs.engine.jobs import STATUS, TEXT
from topicscan_udfs.engine.scalar import ScalarVisit
from topicscan_udfs.errors import InputError
from topicscan_udfs.input.vectors import VECTOR_FIELDS, CountVectors
from topicscan_udfs.text.rules import TextRules

NAME = "The DataFrame"
_ID = "id"
# The stages word their advice for the command line.
_PARAM_OF_FLAG = {
    r"--text-column( and --where)?": "featuresCol",
    r"--label-column( and --where.*(?=\.$))?": "labelCol",
    r"--parser\b(?!-)": "parser",
    r"--topics": "k",
    r"--language": "text.language",
    rf"(?<=.){NAME}": "the DataFrame",
}

_preparing = threading.Lock()  # A CrossValidator fits in several threads.
_prepared: WeakSet[SparkContext] = WeakSet()


@contextmanager
def working_on(dataset: DataFrame) -> Iterator[None]:
    """Ready the executors, and raise the input's faults in this API's own words."""
    if not hasattr(dataset.sparkSession, "_jsparkSession"):
        raise InputError("topicscan.ml needs a classic SparkSession, and this is Spark Connect.")
    with _preparing:
        if (context := dataset.sparkSession.sparkContext) not in _prepared:
            prepare_executors(dataset.sparkSession)
            _prepared.add(context)
    try:
        with input_faults():
            yield
    except InputError as error:
        message = str(error)
        for flag, name in _PARAM_OF_FLAG.items():
            message = re.sub(flag, name, message)
        raise InputError(message) from None


def column_or_field(dataset: DataFrame, name: str) -> Column | None:
    """The column of this name, or else the field of a struct."""
    for candidate in (column(name), name):
        try:
            dataset.select(candidate)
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


def rules_for(corpus: Corpus, text: TextSettings) -> TextRules:
    stop_files = map(Hadoop(corpus.frame.sparkSession).place, text.stop_words)
    return text_rules(text, corpus.ready_tokens, stop_files)


def _scalar_function(visit: ScalarVisit, results: pa.Schema) -> Any:
    """Spark tells the kind of function by its annotations."""

    def on_arrow(structs: Iterator[pa.Array]) -> Iterator[pa.Array]:
        return visit.on_arrow(structs)

    def on_pandas(frames: Iterator[pd.DataFrame]) -> Iterator[pd.DataFrame]:
        return visit.on_pandas(frames)

    functions: Any = F
    if hasattr(functions, "arrow_udf"):  # from Spark 4.1 on
        return functions.arrow_udf(on_arrow, from_arrow_schema(results))
    return functions.pandas_udf(on_pandas, from_arrow_schema(results))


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
        return isinstance(self.field.dataType, VectorUDT)

    def vector_size(self) -> int:
        if size := self.field.metadata.get("ml_attr", {}).get("num_attrs"):
            return size
        if not (row := self.dataset.select(self.values.alias(TEXT)).dropna().first()):
            raise InputError(f"The column {self.name!r} has no vector to learn from.")
        return row[0].size

    def _vector_fields(self) -> list[Column]:
        return [F.unwrap_udt(self.values)[name].alias(name) for name in VECTOR_FIELDS]

    def _id(self) -> Column:
        """It only tells copies of a text apart in the sample, as it does for the commands."""
        kinds = [each.dataType for each in self.dataset.schema if each.name.lower() == _ID]
        has_id = len(kinds) == 1 and isinstance(kinds[0], AtomicType)
        return (column(_ID) if has_id else F.lit(None)).cast("string").alias(_ID)

    def corpus(self, labels: Column | None = None) -> Corpus:
        if self.vectors:
            spell_out = self.vectors._replace(mix=True)
            frame = self.dataset.select(self._id(), *self._vector_fields()).mapInArrow(
                lambda batches: spell_out(batches), f"{_ID} string, {TEXT} array<string>"
            )
            return corpus_of(frame, TEXT, [_ID], NAME)
        # Once under its own name, which is the one that a refusal should give.
        corpus_of(self.dataset.select(self.values.alias(self.name)), self.name, [], NAME)
        more = [] if labels is None else [labels.alias(LABELS)]
        frame = self.dataset.select(self._id(), self.values.alias(TEXT), *more)
        return corpus_of(frame, TEXT, [_ID], NAME, {LABELS: F.col(LABELS)} if more else None)

    def outline(self) -> Corpus:
        """A corpus of this kind with no rows, for a stage to check and to plan its visit on."""
        kind = self.corpus().frame.schema[TEXT].dataType
        nothing = self.dataset.sparkSession.range(0).select(F.lit(None).cast(kind).alias(TEXT))
        return corpus_of(nothing, TEXT, [], NAME)

    def results(self, visit: Visit, *wanted: str) -> Column:
        """A struct of STATUS and these of the visit's columns.

        Being a scalar function, it leaves the other columns in the JVM, so they keep their types
        and metadata, and Spark still prunes and filters them early.
        """
        inputs = (
            self._vector_fields()
            if self.vectors
            else [self.values.cast(visit.inputs.schema[TEXT].dataType).alias(TEXT)]
        )
        names, schema = [STATUS, *wanted], to_arrow_schema(self.dataset.select(*inputs).schema)
        source = f"The column {self.name!r}"
        scalar = ScalarVisit(schema, self.vectors, visit.on_partition, names, source)
        results = pa.schema(map(visit.results.field, names))
        return _scalar_function(scalar, results)(F.struct(*inputs))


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
