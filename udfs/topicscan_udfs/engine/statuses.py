"""The columns that every job reads and writes, and what can become of a row."""

from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.rejects import ADVICE
from topicscan_udfs.engine.texts import byte_sizes
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import Documents

TEXT, SOURCE, STATUS = "_text", "_source", "scan_status"
LABELS = "_labels"  # a labelled corpus has this column too: a list, empty for a row with no label
EMBEDDING = "_embedding"  # the user's own vector for each text, where those are asked for
GRAPH = "_graph"  # In a corpus of stored graphs, TEXT is their words and this is the rest.

STATUSES = OK, EMPTY, NO_KNOWN_WORDS, TOO_LONG = "ok", "empty", "no_known_words", "too_long"
UNSURE = "unsure"  # Only a job with a least confidence gives it.
DROPPED = "dropped"  # Only a model that has dropped topics gives it.
MOST_DOCUMENT_BYTES = 16 << 20


def statuses_of(documents: Documents, form_counts: np.ndarray) -> pa.Array:
    """`form_counts` has each text's words, skipped and unknown ones too."""
    codes = np.where(documents.lengths > 0, 0, np.where(form_counts, 2, 1))
    return pa.array(STATUSES).take(codes)


def file_named(uri: str) -> str:
    """A file as the user would write it, from the escaped URI that Spark gives."""
    return unquote(uri).removeprefix("file://").removeprefix("file:")


def check_utf8(values: pa.Array, sources: pa.Array) -> None:
    """Parquet readers pass strings on unchecked."""
    try:
        values.validate(full=True)
    except pa.ArrowInvalid:
        if len(values) == 1:
            file = file_named(sources[0].as_py())
            raise InputError(f"{file}: a string is not valid UTF-8. {ADVICE}") from None
        for half in (slice(len(values) // 2), slice(len(values) // 2, None)):
            check_utf8(pa.concat_arrays([values[half]]), sources[half])


def oversized(texts: pa.Array) -> np.ndarray:
    return byte_sizes(texts) > MOST_DOCUMENT_BYTES
