"""From a user's list or Series to Arrow."""

from collections.abc import Iterable, Sequence
from typing import Any

import pyarrow as pa

from topicscan_udfs.engine.texts import holds_tokens
from topicscan_udfs.errors import InputError

Texts = Iterable[str | Sequence[str] | None]


def as_arrow(texts: Texts) -> pa.Array:
    wanted = "Give a list of texts, each a string, a list of strings or None"
    if isinstance(texts, str | bytes):
        raise InputError(f"{wanted}. Put a single text in a list.")
    if hasattr(texts, "columns"):  # Iterating over a DataFrame would give its columns' names.
        raise InputError(f"{wanted}. Of a DataFrame, give one column, such as frame['text'].")
    try:
        rows = list(texts)
        # Arrow would take a string among lists for a list of its characters.
        if any(isinstance(row, str) for row in rows):
            return pa.array(rows, pa.large_string(), from_pandas=True)
        array = pa.array(rows, from_pandas=True)
        if array.null_count == len(array) or holds_tokens(array.type):
            return pa.array(rows, pa.large_list(pa.large_string()), from_pandas=True)
    except (pa.ArrowException, TypeError, UnicodeError) as error:
        raise InputError(f"{wanted}, and all of one kind: {error}") from None
    raise InputError(f"{wanted}, not {array.type}.")


def ids_of(texts: Texts, count: int) -> Any:
    """A Series' index, or else the positions."""
    return texts.index if hasattr(texts, "iloc") else range(count)  # type: ignore[attr-defined]


def id_strings(texts: Texts, count: int) -> pa.Array:
    return pa.array(map(str, ids_of(texts, count)), pa.string())


def embedding_lists(embeddings: Any, count: int) -> pa.Array:
    """From a matrix, or from a list or Series of vectors."""
    try:
        vectors = pa.array(list(embeddings), from_pandas=True).cast(pa.large_list(pa.float32()))
    except (pa.ArrowException, TypeError) as error:
        raise InputError(f"embeddings must have a row of numbers for each text: {error}") from None
    if len(vectors) != count:
        raise InputError(f"There are {count:,} texts, but embeddings has {len(vectors):,} rows.")
    return vectors
