"""What every stage takes: a DataFrame of texts, with the columns to carry along."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, NullType, StringType

from topicscan_udfs.engine.jobs import SOURCE, STATUS, TEXT
from topicscan_udfs.errors import InputError
from topicscan_udfs.gtrf.parsing.parsers import Parser
from topicscan_udfs.input.graph_columns import GRAPH_COLUMNS

LABELS = "_labels"  # a labelled corpus has this column too: a list, empty for a row with no label
GRAPH = "_graph"
UNIT = "_unit"  # in an incremental pass: the hash of the row's unit


def column(name: str) -> Column:
    """The column of exactly this name, dots and all."""
    return F.col("`" + name.replace("`", "``") + "`")


@dataclass(frozen=True)
class Corpus:
    frame: DataFrame  # the carried columns, then TEXT and SOURCE (the row's file, for messages)
    carried: Sequence[str]  # the id first, then the kept columns
    name: str
    size: int = 0  # of its files, if it is known
    most_rejects: int = 0  # It counts only where the frame has FAULT.
    parser: Parser | None = None  # If it is graphs, TEXT is their words, and GRAPH the rest.

    @property
    def stored_graphs(self) -> list[Column]:
        """As a visit's extras."""
        return [F.col(GRAPH)] if self.parser else []

    @property
    def ready_tokens(self) -> bool:
        return isinstance(self.frame.schema[TEXT].dataType, ArrayType)

    def carrying_nothing(self) -> "Corpus":
        return replace(self, carried=[])


def graph_column() -> Column:
    """GRAPH, from the columns that `parse` gives."""
    return F.struct(STATUS, *GRAPH_COLUMNS.names[1:])


def _is_text(kind: DataType) -> bool:
    return isinstance(kind, StringType | NullType)


def corpus_of(
    frame: DataFrame,
    text_column: str = "text",
    carried: Sequence[str] = ("id",),
    name: str = "the input",
    ours: Mapping[str, Column] | None = None,
) -> Corpus:
    kind = frame.schema[text_column].dataType
    is_list = isinstance(kind, ArrayType) and _is_text(kind.elementType)
    if not (is_list or _is_text(kind)):
        raise InputError(
            f"The column {text_column!r} of {name} holds {kind.simpleString()}. "
            "--text-column must name a column of strings, or of lists of strings."
        )
    if clashes := {TEXT, SOURCE, LABELS, GRAPH, UNIT}.intersection(carried):
        raise InputError(f"The column name {clashes.pop()!r} is reserved. Rename it in {name}.")
    text = column(text_column).cast("array<string>" if is_list else "string")
    source = F.col(SOURCE) if SOURCE in frame.columns else F.lit(name)
    named = (each.alias(key) for key, each in {TEXT: text, SOURCE: source, **(ours or {})}.items())
    return Corpus(frame.select(*map(column, carried), *named), carried, name)
