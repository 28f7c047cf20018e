"""Make a document's text, embedding and labels from an input's columns, nested ones too."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from operator import getitem

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from topicscan.input.files import FROM_FOLDERS
from topicscan.input.lists import (
    BETWEEN_PASSAGES,
    PROBED_CHARACTERS,
    PROBED_ROWS,
    PROBED_STRINGS,
    QUOTED_CHARACTERS,
    Probe,
    advice,
    are_long,
    are_sentences,
)
from topicscan.sections import Lists
from topicscan.spark.cluster import refuse
from topicscan.spark.jobs import Corpus, column, text_in
from topicscan.spark.progress import log
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.readers.layout import find_column, plain_name, require_column
from topicscan_udfs.runtime.jobs import LABELS

MOST_LEVELS = 32  # Arrow stops at 64, and the results add a few.
_OPTION = "--lists {}"  # how the user says what lists hold

# In --where: a column that is ordered against a date in quotes, or the other way round.
_NAME = r"(?:`[^`]+`|\w+)(?:\.(?:`[^`]+`|\w+))*"
_DATE = r"""['"](?:\d{4}[-/]\d\d?\b|\d\d?[-/]\w+[-/]\d\d|\d\d?[. ]\w+[. ]\d{4})[^'"]*['"]"""
_ORDERED = re.compile(
    rf"(?i)(?P<name>{_NAME})(?=(?:\s*[<>]=?|(?:\s+not)?\s+between)\s*(?P<date>{_DATE}))"
    rf"|(?P<first>{_DATE})\s*[<>]=?\s*(?P<second>{_NAME})(?![\w.]|\s*\()"
)


def is_inside(name: str, outer: str) -> bool:
    """Tell whether a name such as a.b.c is that of a field inside `outer`."""
    return plain_name(name).startswith(plain_name(outer) + ".")


def named_in(keys: set[str], names: Sequence[str]) -> int:
    """Count the names that are among the keys, or inside one."""
    return sum(
        any(plain_name(name) == key or is_inside(name, key) for key in keys) for name in names
    )


def _paths(kind: T.DataType, is_in_list: bool = False) -> Iterator[tuple[str, ...]]:
    """Yield the path of each field that Spark can pick out: none in a list within a list."""
    if isinstance(kind, T.ArrayType) and not is_in_list:
        yield from _paths(kind.elementType, True)
    elif isinstance(kind, T.StructType):
        for each in kind:
            yield (each.name,)
            yield from ((each.name, *rest) for rest in _paths(each.dataType, is_in_list))


def require_field(wanted: str, names: Sequence[str], place: str) -> int:
    """Return a field's index, or refuse and list what lies in the deepest part that exists."""
    if (index := find_column(wanted, names, place)) is not None:
        return index
    outer = max((name for name in names if is_inside(wanted, name)), key=len)
    inner = [name for name in names if is_inside(name, outer)]
    return require_column(wanted, sorted(inner, key=lambda name: name.count(".")) or [outer], place)


def nested_columns(
    schema: T.StructType, wanted: Iterable[str], place: str, top: Callable[[str], Column] = column
) -> dict[str, Column]:
    """Return the wanted fields, named as the input spells them. A real column goes first."""
    found = {}
    for name in wanted:
        outer = [field for field in schema if is_inside(name, field.name)]
        if outer and find_column(name, schema.names, place) is None:
            paths = [*_paths(T.StructType(outer))]
            path = paths[require_field(name, [*map(".".join, paths)], place)]
            found[".".join(path)] = reduce(getitem, path[1:], top(path[0]))
    return found


def _levels_of(kind: T.DataType) -> int:
    if isinstance(kind, T.StructType):
        return 1 + max((_levels_of(field.dataType) for field in kind), default=0)
    if isinstance(kind, T.MapType):  # Arrow holds it as a list of pairs.
        return 2 + _levels_of(kind.valueType)
    return 1 + _levels_of(kind.elementType) if isinstance(kind, T.ArrayType) else 0


def too_deep(name: str, place: str) -> InputError:
    return InputError(
        f"The column {name!r} of {place} is nested more than {MOST_LEVELS} levels deep. "
        "Name a field inside it, as a.b.c."
    )


def check_depth(frame: DataFrame, names: Iterable[str], place: str) -> None:
    """Refuse any of these columns that is nested too deeply for Arrow."""
    for name in {*names}.intersection(frame.columns):
        if _levels_of(frame.schema[name].dataType) > MOST_LEVELS:
            raise too_deep(name, place)


def _is_own_string(schema: T.StructType, name: str) -> bool:
    """Tell whether a name in SQL is that of a string column or field, and not of folders' keys."""
    kind: T.DataType | None = schema
    for part in re.findall(r"`[^`]+`|\w+", name):
        fields = kind if isinstance(kind, T.StructType) else ()
        own = {plain_name(f.name): f.dataType for f in fields if f.metadata != FROM_FOLDERS}
        kind = own.get(plain_name(part.strip("`")))
    return isinstance(kind, T.StringType)


def with_checked_dates(frame: DataFrame, where: str) -> tuple[DataFrame, str]:
    """Return a frame and a condition that refuse to order dates as text, unless that is right.

    It is right if both sides start with the year, and have the same separator and padding.
    """
    checks: dict[str, Column] = {}

    def checked(match: re.Match[str]) -> str:
        name, date = match["name"] or match["second"], match["date"] or match["first"]
        if not _is_own_string(frame.schema, name):
            return match[0]
        value, mark = F.expr(name), "/" if "/" in date[:6] else "-"
        sortable = rf"^(?:\d{{4}}{mark}\d\d(?:{mark}\d\d|$)|$)"
        is_right = value.rlike(sortable if re.match(sortable, date[1:-1]) else "^$")
        refusal = refuse(
            "--where would compare '",
            quotable(value),
            f"' with {date} as text, and not as dates. Give the column's format and an ISO date, "
            f"as in to_timestamp({name}, 'd/MMM/yy H:mm') >= '2024-01-31'.",
        )
        checks[key := f"_date{len(checks)}"] = F.when(~is_right, refusal).otherwise(value)
        return match[0].removesuffix(name) + key

    condition = _ORDERED.sub(checked, where)
    return frame.withColumns(checks) if checks else frame, condition


def _has_passages(frame: DataFrame, name: str, place: str) -> bool:
    """Tell whether a column's lists hold passages, by the first rows that have any strings."""
    first = F.slice(text_in(frame, name, place), 1, PROBED_STRINGS)
    cut = F.transform(first, lambda each: F.substring(each, 1, PROBED_CHARACTERS))
    rows = frame.where(F.size(column(name)) > 0).select(cut.alias("cut")).limit(PROBED_ROWS)
    string, size = F.col("string"), F.length("string")
    start = F.substring(string, 1, QUOTED_CHARACTERS)
    [(total, in_long, spaced, example)] = (
        rows.select(F.explode("cut").alias("string"))
        .agg(
            F.sum(size),
            F.sum(F.when(are_long(string.rlike), size).otherwise(0)),
            F.count_if(string.contains(" ")),
            F.max_by(F.encode(start, "UTF-8").cast("string"), size),
        )
        .collect()
    )
    probe = Probe(total, in_long, spaced > 0, example)
    return probe.has_passages(f"The lists in {name!r} of {place}", _OPTION)


def quotable(text: Column) -> Column:
    """Return the start of a text, on one line, for a message."""
    return F.regexp_replace(F.substring(text, 1, QUOTED_CHARACTERS), r"\p{Cntrl}", " ")


def without_sentences(tokens: Column, name: str, place: str, remedy: str) -> Column:
    """Return the tokens, but refuse a sentence: a model must hold no document's text."""
    found = F.filter(tokens, lambda each: (F.octet_length(each) > 8) & are_sentences(each.rlike))
    example = quotable(F.get(found, 0))
    start = f"The lists in {name!r} of {place} hold tokens, but also sentences such as '"
    refusal = refuse(start, example, f"'. {remedy}")
    return F.when(F.size(found) > 0, refusal).otherwise(tokens)


def _end_to_end(lists: Sequence[Column]) -> Column:
    return lists[0] if len(lists) == 1 else F.flatten(F.array_compact(F.array(*lists)))


@dataclass(frozen=True)
class TextColumns:
    """A joiner of text columns. It remembers what lists hold, to read all of an input alike."""

    _passages: dict[str, bool] = field(default_factory=dict)

    def _are_passages(self, frame: DataFrame, name: str, place: str) -> bool:
        if name not in self._passages:
            self._passages[name] = _has_passages(frame, name, place)
        return self._passages[name]

    def joined(
        self, frame: DataFrame, names: Sequence[str], lists: Lists | None, place: str
    ) -> Column:
        """Return the columns as one string, or as one list of ready tokens."""
        parts = {name: text_in(frame, name, place) for name in names}
        plain = [name for name in parts if not isinstance(frame.schema[name].dataType, T.ArrayType)]
        if plain and len(parts) == 1:
            return parts[plain[0]]
        if lists == "tokens" and 0 < len(plain) < len(parts):
            raise InputError(
                f"The column {plain[0]!r} of {place} holds plain text, which cannot be joined to "
                "lists of tokens. Leave it out, or give --lists passages."
            )
        if not plain and lists == "tokens":
            return _end_to_end([*parts.values()])
        if not (plain or lists or any(self._are_passages(frame, name, place) for name in parts)):
            remedy = advice(_OPTION)
            return _end_to_end([without_sentences(parts[n], n, place, remedy) for n in parts])
        pieces = [F.array(part) if name in plain else part for name, part in parts.items()]
        return F.concat_ws(BETWEEN_PASSAGES, *(F.array_remove(each, "") for each in pieces))


def embeddings_in(values: Column, kind: T.DataType, where: str) -> Column:
    """Return embeddings as lists of floats. A CSV file has them as text, such as "[0.1, -0.2]"."""
    if isinstance(kind, T.ArrayType) and isinstance(kind.elementType, T.NumericType):
        return values.cast("array<float>")
    if isinstance(kind, T.StringType):
        return F.from_json(values, "array<float>")
    if isinstance(kind, T.UserDefinedType) and kind.simpleString() == "vector":
        from pyspark.ml.functions import vector_to_array  # slow to import

        return vector_to_array(values, "float32")
    raise InputError(
        f"{where} holds {kind.simpleString()}. ",
        Setting("embedding.column"),
        " must name a column of lists of numbers, or of vectors.",
    )


def _one_label(value: Column, kind: T.DataType, where: str) -> Column:
    if isinstance(kind, T.StringType | T.BooleanType | T.NullType):
        text = F.trim(value.cast("string"))
        return F.when(text != "", text)
    if isinstance(kind, T.IntegralType):
        return value.cast("long")
    if isinstance(kind, T.NumericType):  # pandas turns integers with gaps into floats and NaN.
        whole = F.when(value == F.round(value), value.cast("long"))
        fault = refuse(f"{where} holds ", value.cast("string"), ", which is no whole number.")
        return F.when(value.isNotNull() & ~F.isnan(value), F.coalesce(whole, fault))
    raise InputError(
        f"{where} holds {kind.simpleString()}. A label is a string, an integer or a list of them."
    )


def _tidy(labels: Column) -> Column:
    return F.array_sort(F.array_distinct(F.array_compact(labels)))


def labels_in(values: Column, kind: T.DataType, where: str) -> Column:
    """Return each row's labels, sorted, as strings or longs. A row with none has an empty list."""
    if not isinstance(kind, T.ArrayType):
        return _tidy(F.array(_one_label(values, kind, where)))
    labels = F.transform(values, lambda value: _one_label(value, kind.elementType, where))
    return F.coalesce(_tidy(labels), F.array())


def label_lists(frame: DataFrame, name: str, place: str) -> Column:
    return labels_in(column(name), frame.schema[name].dataType, f"The column {name!r} of {place}")


def _as_number(ids: Column) -> Column:
    """Return ids without what spreadsheets and pandas take from a number, or add: 007 and 7.0."""
    return F.regexp_replace(ids, r"^0*(\d+)(?:\.0)?$", "$1")


def join_labels(corpus: Corpus, labels: DataFrame, place: str) -> Corpus:
    """Give the corpus the LABELS of its ids in `labels`. Ids match as text, and rows add up."""
    key = "_labelled_id"
    by_id = labels.groupBy(column(labels.columns[0]).cast("string").alias(key)).agg(
        _tidy(F.flatten(F.collect_list(LABELS))).alias(LABELS)
    )
    ids = column(corpus.copied[0]).cast("string")
    strays = by_id.join(corpus.frame, F.col(key) == ids, "left_anti")
    [(count, example)] = strays.agg(F.count("*"), F.min(key)).collect()
    if count:
        unlabelled = corpus.frame.join(by_id, ids == F.col(key), "left_anti")
        alike = strays.join(unlabelled, _as_number(F.col(key)) == _as_number(ids))
        for given, meant in alike.select(key, ids).take(1):
            raise InputError(
                f"{place} has the id {given!r} where {corpus.name} has {meant!r}, so its label "
                "would be lost. Spell the ids alike: a spreadsheet keeps them only as text."
            )
        message = "%s id(s) of %s, such as %r, are not in %s."
        log.warning(message, f"{count:,}", place, example, corpus.name)
    joined = corpus.frame.join(by_id, ids == F.col(key), "left").drop(key)
    return replace(corpus, frame=joined.withColumn(LABELS, F.coalesce(LABELS, F.array())))
