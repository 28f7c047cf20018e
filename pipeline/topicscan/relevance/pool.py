"""Choose the rows that a few labels are spread over, and lay them out."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents, renumber, take
from topicscan_udfs.relevance.teaching import Pool
from topicscan_udfs.text.placing import lay_out

_FEW_LABELS = 1.5  # from this many rows for each label on, they are spread
# Exact neighbours cost n², and more for long documents.
MOST_UNLABELLED, _MOST_LABELLED = 20_000, 10_000
_MOST_TERMS, _LEAST_ROWS = 1_500_000, 2_000
_MOST_GUESSES = 10_000_000  # rows times classes

Embed = Callable[[np.ndarray], np.ndarray]  # from rows of the training sample to their vectors


def _affordable(rows: np.ndarray, documents: Documents, most: int) -> np.ndarray:
    fitting = int(np.searchsorted(np.cumsum(documents.lengths[rows]), _MOST_TERMS))
    return rows[: min(most, max(fitting, _LEAST_ROWS))]


def pool_rows(
    documents: Documents, labels: csr_array, trusted: int, most: int | None
) -> np.ndarray | None:
    """None if labels are not few. The labelled documents are first, and have one label each."""
    labelled, classes = labels.shape
    if documents.size < _FEW_LABELS * trusted:
        return None
    # The classes take turns, so that a cut leaves the small ones whole.
    by_class = np.argsort(labels.indices, kind="stable")
    turns = np.arange(labelled) - np.searchsorted(*[labels.indices[by_class]] * 2)
    room = min(_MOST_LABELLED, _MOST_GUESSES // classes, (most or 2 * _MOST_LABELLED) // 2)
    given = _affordable(by_class[np.argsort(turns, kind="stable")], documents, room)
    room = min(MOST_UNLABELLED, _MOST_GUESSES // classes, most - len(given) if most else np.inf)
    free = _affordable(np.arange(labelled, documents.size), documents, int(room))
    return np.r_[np.sort(given), free]


def pool_of(
    rows: np.ndarray,
    documents: Documents,
    stems: np.ndarray,
    embeddings: np.ndarray | None,
    classes: int,
    threads: int,
) -> Pool:
    """`stems` has each term's stem."""
    stemmed = renumber(take(documents, rows), stems)
    layout = lay_out(stemmed, int(stems.max()) + 1, embeddings, classes, threads)
    return Pool(rows, layout, embeddings)
