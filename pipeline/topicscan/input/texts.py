"""A document's text, from its columns: strings, lists of passages, or lists of ready tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from topicscan.engine.corpus import column, text_in
from topicscan.engine.faults import refuse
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
from topicscan.input.settings import Lists
from topicscan_udfs.errors import InputError

_OPTION = "--lists {}"


def _has_passages(frame: DataFrame, name: str, place: str) -> bool:
    """Judged by the first rows that have any strings."""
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


def without_sentences(tokens: Column, name: str, place: str, remedy: str) -> Column:
    """As a word, a sentence would be stored in the model, which must hold no document's text."""
    found = F.filter(tokens, lambda each: (F.octet_length(each) > 8) & are_sentences(each.rlike))
    example = F.regexp_replace(
        F.substring(F.get(found, 0), 1, QUOTED_CHARACTERS), r"\p{Cntrl}", " "
    )
    start = f"The lists in {name!r} of {place} hold tokens, but also sentences such as '"
    refusal = refuse(start, example, f"'. {remedy}")
    return F.when(F.size(found) > 0, refusal).otherwise(tokens)


@dataclass(frozen=True)
class TextColumns:
    """It remembers what each column's lists hold, so every part of an input is read alike."""

    _passages: dict[str, bool] = field(default_factory=dict)

    def _are_passages(self, frame: DataFrame, name: str, place: str) -> bool:
        if name not in self._passages:
            self._passages[name] = _has_passages(frame, name, place)
        return self._passages[name]

    def joined(
        self, frame: DataFrame, names: Sequence[str], lists: Lists | None, place: str
    ) -> Column:
        """A string, or a list of ready tokens."""
        parts = {name: text_in(frame, name, place) for name in names}
        plain = [name for name in parts if not isinstance(frame.schema[name].dataType, ArrayType)]
        if plain and len(parts) == 1:
            return parts[plain[0]]
        if lists == "tokens" and 0 < len(plain) < len(parts):
            raise InputError(
                f"The column {plain[0]!r} of {place} holds plain text, which cannot be joined to "
                "lists of tokens. Leave it out, or give --lists passages."
            )
        if not plain and lists is None:
            if not any(self._are_passages(frame, name, place) for name in parts):
                remedy = advice(_OPTION)
                return _end_to_end([without_sentences(parts[n], n, place, remedy) for n in parts])
        elif not plain and lists == "tokens":
            return _end_to_end([*parts.values()])
        pieces = [F.array(part) if name in plain else part for name, part in parts.items()]
        return F.concat_ws(BETWEEN_PASSAGES, *(F.array_remove(each, "") for each in pieces))


def _end_to_end(lists: Sequence[Column]) -> Column:
    return lists[0] if len(lists) == 1 else F.flatten(F.array_compact(F.array(*lists)))
