"""A corpus: a DataFrame of texts, with the columns that are copied to the results."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, NullType, StringType, StructType

from topicscan.engine.cluster import is_local
from topicscan.engine.facts import CorpusFacts
from topicscan_udfs.engine.statuses import GRAPH, LABELS, SOURCE, TEXT
from topicscan_udfs.errors import InputError, Setting

UNIT = "_unit"  # in an incremental pass: the hash of the row's unit
PLACE = "_place"  # for a sheet: sorting by it gives the input's order


def column(name: str) -> Column:
    """The column of exactly this name, dots and all."""
    return F.col("`" + name.replace("`", "``") + "`")


@dataclass(frozen=True)
class Corpus:
    frame: DataFrame  # the user's columns, then TEXT and SOURCE (the row's file, for messages)
    copied: Sequence[str]  # the id first, then the kept columns
    name: str
    size: int = 0  # of its files, if it is known
    most_rejects: int = 0  # It counts only where the frame has FAULT.
    parser: str | None = None  # if it is stored graphs, the one that made them

    @property
    def spark(self) -> SparkSession:
        return self.frame.sparkSession

    @property
    def facts(self) -> CorpusFacts:
        local = is_local(self.spark)
        return CorpusFacts(self.name, self.ready_tokens, self.size, self.parser, local)

    @property
    def ready_tokens(self) -> bool:
        return isinstance(self.frame.schema[TEXT].dataType, ArrayType)

    def with_places(self) -> "Corpus":
        """Before any shuffle. Spark takes large files first, but each file's pieces in order."""
        # Unescaped, so that files sort by their names. Only a URI has a slash.
        file = F.url_decode(F.replace(F.regexp_extract(SOURCE, "/.*", 0), F.lit("+"), F.lit("%2B")))
        place = F.struct(file.alias("file"), F.monotonically_increasing_id().alias("row"))
        return replace(self, frame=self.frame.withColumn(PLACE, place))

    def copying_nothing(self) -> "Corpus":
        return replace(self, copied=[])


def _is_text(kind: DataType) -> bool:
    return isinstance(kind, StringType | NullType)


def text_in(frame: DataFrame, text_column: str, name: str) -> Column:
    """As a string, or a list of strings. `name` is the frame's."""
    kind = frame.schema[text_column].dataType
    is_list = isinstance(kind, ArrayType) and _is_text(kind.elementType)
    if not (is_list or _is_text(kind)):
        inner = getattr(kind, "elementType", kind)
        has_fields = isinstance(inner, StructType) and inner.names
        raise InputError(
            f"The column {text_column!r} of {name} holds {kind.simpleString()}. ",
            Setting("input.text_column"),
            " must name a column of strings, or of lists of strings.",
            f" Name a field inside it as {text_column}.FIELD." if has_fields else "",
        )
    return column(text_column).cast("array<string>" if is_list else "string")


def corpus_of(
    frame: DataFrame,
    text_column: str | Column = "text",
    copied: Sequence[str] = ("id",),
    name: str = "the input",
    ours: Mapping[str, Column] | None = None,
    also: Sequence[str] = (),
) -> Corpus:
    """The frame keeps the columns named in `also`, but they are not copied."""
    text = text_in(frame, text_column, name) if isinstance(text_column, str) else text_column
    if clashes := {TEXT, SOURCE, LABELS, GRAPH, UNIT, *(ours or ())}.intersection([*copied, *also]):
        raise InputError(f"The column name {clashes.pop()!r} is reserved. Rename it in {name}.")
    source = F.col(SOURCE) if SOURCE in frame.columns else F.lit(name)
    named = (each.alias(key) for key, each in {TEXT: text, SOURCE: source, **(ours or {})}.items())
    return Corpus(frame.select(*map(column, dict.fromkeys([*copied, *also])), *named), copied, name)
