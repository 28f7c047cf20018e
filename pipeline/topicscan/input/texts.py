"""A document's text, from its columns: strings, lists of passages, or lists of ready tokens."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType

from topicscan.engine.corpus import column, text_in
from topicscan.engine.faults import refuse
from topicscan.engine.progress import log
from topicscan.input.settings import Lists
from topicscan_udfs.errors import InputError

_BETWEEN = "\n\n"
_PROBED_ROWS, _PROBED_STRINGS, _PROBED_CHARACTERS = 1_000, 200, 500
# Of the characters. Between these shares in long strings, a guess could be wrong either way.
_MOST_IN_TOKENS, _LEAST_IN_PASSAGES = 0.2, 0.5

_UNSPACED = r"[\p{IsHan}\p{IsHiragana}\p{IsKatakana}\p{IsThai}]"
# No token is like this: ten words, or three and a full stop. "Acme Trading Ltd." is still a name.
_SENTENCE = (
    r"^\s*+(?:\S++\s++){9}\S"
    r"|^\s*+(?:\S++\s++){2,}+\p{Ll}{2,}+(?<!\binc|\bltd|\bcorp|\bco|\bjr|\bsr|\bal|\betc)[.!?]+\s*$"
    rf"|{_UNSPACED}{{4}}[。！？]|{_UNSPACED}{{40}}"
)
# A token is seldom like this.
_LONG = rf"{_SENTENCE}|^\s*+(?:\S++\s++){{4}}\S|\s\p{{Ll}}{{4,}}+[.!?]+\s*$|{_UNSPACED}{{20}}"
_ADVICE = "Give --lists passages to read them as text, or --lists tokens to take each as one word."


def _has_passages(frame: DataFrame, name: str, place: str) -> bool:
    """Judged by the first rows that have any strings."""
    first = F.slice(text_in(frame, name, place), 1, _PROBED_STRINGS)
    cut = F.transform(first, lambda each: F.substring(each, 1, _PROBED_CHARACTERS))
    rows = frame.where(F.size(column(name)) > 0).select(cut.alias("cut")).limit(_PROBED_ROWS)
    string, size = F.col("string"), F.length("string")
    [(total, in_long, spaced, example)] = (
        rows.select(F.explode("cut").alias("string"))
        .agg(
            F.sum(size),
            F.sum(F.when(string.rlike(_LONG), size).otherwise(0)),
            F.count_if(string.contains(" ")),
            F.max_by(F.encode(F.substring(string, 1, 80), "UTF-8").cast("string"), size),
        )
        .collect()
    )
    share, lists = in_long / total if total else 0, f"The lists in {name!r} of {place}"
    if share >= _LEAST_IN_PASSAGES:
        log.info("%s are read as passages of text. --lists tokens takes each as one word.", lists)
    elif share > _MOST_IN_TOKENS:
        raise InputError(f"{lists} hold short strings, and some like {example!r}. {_ADVICE}")
    elif spaced:
        log.info(
            "%s are read as tokens, so %r is one word. --lists passages reads them as text.",
            *(lists, example),
        )
    return share >= _LEAST_IN_PASSAGES


def _without_sentences(tokens: Column, name: str, place: str) -> Column:
    """As a word, a sentence would be stored in the model, which must hold no document's text."""
    found = F.filter(tokens, lambda each: (F.octet_length(each) > 8) & each.rlike(_SENTENCE))
    example = F.regexp_replace(F.substring(F.get(found, 0), 1, 80), r"\p{Cntrl}", " ")
    start = f"The lists in {name!r} of {place} hold tokens, but also sentences such as '"
    return F.when(F.size(found) > 0, refuse(start, example, f"'. {_ADVICE}")).otherwise(tokens)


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
                return _end_to_end([_without_sentences(parts[n], n, place) for n in parts])
        elif not plain and lists == "tokens":
            return _end_to_end([*parts.values()])
        pieces = [F.array(part) if name in plain else part for name, part in parts.items()]
        return F.concat_ws(_BETWEEN, *(F.array_remove(each, "") for each in pieces))


def _end_to_end(lists: Sequence[Column]) -> Column:
    return lists[0] if len(lists) == 1 else F.flatten(F.array_compact(F.array(*lists)))
