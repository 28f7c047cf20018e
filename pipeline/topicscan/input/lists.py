"""Read texts that are in Python's memory, and tell lists of passages from lists of tokens.

Spark's columns are judged by the same patterns, which mean the same to Java and to Arrow.
"""

import reprlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from numbers import Number
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast, get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan.sections import Lists
from topicscan.spark.progress import log
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.jobs import holds_tokens

if TYPE_CHECKING:
    from pyspark.sql import Column


Text = str | Sequence[str] | None
Texts = Iterable[Text] | Mapping[Any, Text]
Truths = TypeVar("Truths", "Column", np.ndarray)

LISTS = "input.lists"
_OPTION = f'settings={{{{"{LISTS}": "{{}}"}}}}'
_WANTED = "Give a list of texts, each a string, a list of strings or None"
_STRINGS, _LISTS = pa.large_string(), pa.large_list(pa.large_string())
_ARROW_ERRORS = (pa.ArrowException, TypeError, ValueError, OverflowError)

BETWEEN_PASSAGES = "\n\n"
PROBED_ROWS, PROBED_STRINGS, PROBED_CHARACTERS, QUOTED_CHARACTERS = 1_000, 200, 500, 80
# Of the characters. Between these shares in long strings, a guess could be wrong either way.
_MOST_IN_TOKENS, _LEAST_IN_PASSAGES = 0.2, 0.5

# Thai, kana and Han.
_UNSPACED = "[\u0e01-\u0e5b\u3005\u3041-\u30fa\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff]"
# No token is like this: ten words, or three and a full stop. "Acme Trading Ltd." is still a name.
_SENTENCE = (
    r"^\s*(?:\S+\s+){9}\S|^\s*(?:\S+\s+){2,8}\p{Ll}{2,}[.!?]+\s*$"
    rf"|{_UNSPACED}{{4}}[。！？]|{_UNSPACED}{{40}}"
)
_NAME = r"^\s*(?:\S+\s+){2,8}(?:inc|ltd|corp|co|jr|sr|al|etc)[.!?]+\s*$"
# A token is seldom like this.
_LONG = rf"^\s*(?:\S+\s+){{4}}\S|\s\p{{Ll}}{{4,}}[.!?]+\s*$|{_UNSPACED}{{20}}"
# No word of a model of plain text has a space, or ends as a clause does.
_NO_WORD = r"\S\s+\S|\pL[.,!?。，！？]$"


def are_sentences(match: Callable[[str], Truths]) -> Truths:
    """Tell which strings are sentences. `match` tells which of them have a pattern."""
    return match(_SENTENCE) & ~match(_NAME)


def are_long(match: Callable[[str], Truths]) -> Truths:
    return are_sentences(match) | match(_LONG)


class Probe(NamedTuple):
    """What the first lists hold."""

    characters: int
    in_long_strings: int
    has_spaces: bool
    longest: str

    def has_passages(self, lists: str, option: str) -> bool:
        """Tell whether the `lists` hold passages, or refuse. `option` lets the user decide."""
        share = self.in_long_strings / self.characters if self.characters else 0
        if share >= _LEAST_IN_PASSAGES:
            tokens = option.format("tokens")
            log.info("%s are read as passages of text. %s takes each as one word.", lists, tokens)
        elif share > _MOST_IN_TOKENS:
            raise InputError(
                f"{lists} hold short strings, and some like {self.longest!r}. {advice(option)}"
            )
        elif self.has_spaces:
            message = "%s are read as tokens, so %r is one word. %s reads them as text."
            log.info(message, lists, self.longest, option.format("passages"))
        return share >= _LEAST_IN_PASSAGES


def advice(option: str) -> str:
    passages, tokens = map(option.format, ("passages", "tokens"))
    return f"Give {passages} to read them as text, or {tokens} to take each as one word."


def _rows_of(texts: Texts) -> list[object]:
    if isinstance(texts, str | bytes):
        raise InputError(f"{_WANTED}. Put a single text in a list.")
    if hasattr(type(texts), "getField") or hasattr(type(texts), "sparkSession"):
        raise InputError(f"{_WANTED}. For a DataFrame of Spark's, use topicscan.ml.")
    if hasattr(type(texts), "columns"):  # Iterating over a DataFrame would give its columns' names.
        raise InputError(f"{_WANTED}. Of a DataFrame, give one column, such as frame['text'].")
    if isinstance(texts, pa.Array | pa.ChunkedArray):
        return texts.to_pylist()
    if hasattr(
        type(texts), "to_list"
    ):  # Iterating over polars' lists would give a Series for each.
        return cast(Any, texts).to_list()
    if isinstance(texts, Mapping):
        if "text" in texts:
            raise InputError(f"{_WANTED}. Of a dict of columns, give one, such as data['text'].")
        return list(texts.values())
    if isinstance(texts, set | frozenset):
        raise InputError(f"{_WANTED}. A set has no order, so give sorted(texts).")
    try:
        rows = iter(texts)
    except TypeError:
        raise InputError(f"{_WANTED}, not {reprlib.repr(texts)}.") from None
    return list(rows)


def _as_text(row: object, kind: pa.DataType, index: int) -> Text:
    """Convert one row. A number is read as its digits, as it is in a spreadsheet's column."""
    if isinstance(row, Number) and not isinstance(row, bool) and kind == _STRINGS:
        return str(row) if row == row else None  # NaN is no text.
    try:
        return pa.array([row], kind, from_pandas=True)[0].as_py()
    except _ARROW_ERRORS:
        raise InputError(
            f"{_WANTED}, and all of one kind. The one at position {index} is {reprlib.repr(row)}."
        ) from None


def _array_of(texts: Texts) -> pa.Array:
    """Return strings, or lists of strings. None, NaN and pandas' NA become null."""
    rows = [row.as_py() if isinstance(row, pa.Scalar) else row for row in _rows_of(texts)]
    # Arrow would take a string among lists for a list of its characters.
    kind = _STRINGS if any(isinstance(row, str) for row in rows) else _LISTS
    try:
        return pa.array(rows, kind, from_pandas=True)
    except _ARROW_ERRORS:
        return pa.array([_as_text(row, kind, index) for index, row in enumerate(rows)], kind)


def _joined(lists: pa.Array) -> pa.Array:
    rows = lists.to_pylist()
    return pa.array([BETWEEN_PASSAGES.join(filter(None, row or ())) for row in rows], _STRINGS)


def _matching(strings: pa.Array, pattern: str) -> np.ndarray:
    return np.asarray(pc.match_substring_regex(strings, pattern))


def _probe(lists: pa.Array) -> Probe:
    first = lists.filter(pc.greater(pc.list_value_length(lists), 0))[:PROBED_ROWS]
    strings = pc.list_slice(first, 0, PROBED_STRINGS).flatten().drop_null()
    strings = pc.utf8_slice_codeunits(strings, 0, PROBED_CHARACTERS)
    sizes = np.asarray(pc.utf8_length(strings))
    in_long = sizes[are_long(partial(_matching, strings))].sum()
    longest = strings[sizes.argmax()].as_py()[:QUOTED_CHARACTERS] if len(strings) else ""
    return Probe(sizes.sum(), in_long, bool(_matching(strings, " ").any()), longest)


def _check_no_sentences(lists: pa.Array) -> None:
    """Refuse a sentence among tokens, since a model must hold no document's text."""
    tokens = lists.flatten().unique().drop_null()
    if len(found := tokens.filter(are_sentences(partial(_matching, tokens)))):
        example = found[0].as_py()[:QUOTED_CHARACTERS]
        raise InputError(
            f"The lists hold tokens, but also sentences such as {example!r}. {advice(_OPTION)}"
        )


def texts_to_learn(texts: Texts, lists: object = None) -> pa.Array:
    """Return strings, or lists of ready tokens. `lists` says what lists hold, if the user did."""
    if lists not in (None, *get_args(Lists)):
        raise InputError(f"Bad value {lists!r} for {LISTS}. {advice(_OPTION)}")
    array = _array_of(texts)
    if not holds_tokens(array.type) or lists == "tokens":
        return array
    if lists == "passages" or _probe(array).has_passages("The lists", _OPTION):
        return _joined(array)
    _check_no_sentences(array)
    return array


def texts_to_apply(texts: Texts, ready_tokens: bool) -> pa.Array:
    """Return the texts for a model. One of plain text reads lists as passages, unless of words."""
    array = _array_of(texts)
    if ready_tokens or not holds_tokens(array.type):
        return array
    strings = array.flatten().unique().drop_null()
    match = partial(_matching, strings)
    return _joined(array) if (match(_NO_WORD) | are_long(match)).any() else array


def ids_of(texts: Texts, count: int) -> Iterable[object]:
    """Return a Series' index, a dict's keys, or else the positions."""
    if isinstance(texts, Mapping):
        return list(texts)
    return texts.index if hasattr(texts, "iloc") and hasattr(texts, "index") else range(count)


def id_strings(texts: Texts, count: int) -> pa.Array:
    return pa.array(map(str, ids_of(texts, count)), pa.string())


def embedding_lists(embeddings: Iterable[object], count: int) -> pa.Array:
    """Return a list of floats for each text, from a matrix, or a list or Series of vectors."""
    try:
        vectors = pa.array(list(embeddings), from_pandas=True).cast(pa.large_list(pa.float32()))
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"embeddings must have a row of numbers for each text: {error}") from None
    if len(vectors) != count:
        raise InputError(f"There are {count:,} texts, but embeddings has {len(vectors):,} rows.")
    return vectors
