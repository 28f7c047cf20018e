"""Give each document a place, such that the documents of one theme lie close together."""

from math import isqrt
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.kernels.products import principal_rows, unit_rows
from topicscan_udfs.text.neighbours import centred, neighbour_graph, smooth
from topicscan_udfs.text.weighting import idf, topical_weights, weighted_rows

DIMENSIONS = 128
_NEIGHBOURS, _STEPS = 25, 4
# Embeddings find better neighbours, so fewer are needed, and they can be followed further.
_EMBEDDED_NEIGHBOURS, _EMBEDDED_STEPS = 15, 6
_OWN_SHARE = 0.1


class Layout(NamedTuple):
    graph: csr_array
    places: np.ndarray  # centred unit vectors
    embeddings: np.ndarray | None = None  # the same, but not smoothed


def lay_out(
    stems: Documents, size: int, embeddings: np.ndarray | None, topics: int | None, threads: int
) -> Layout:
    """Smooth the documents' vectors over the neighbour graph.

    A first layout shows which of the `size` stems keep to a subject, and the second trusts those.
    """
    # With more neighbours than a theme has documents, themes would run together.
    most = max(2, min(isqrt(stems.size), stems.size // (2 * (topics or 1))))

    def by_words(weights: np.ndarray) -> Layout:
        rows = weighted_rows(stems, weights)
        graph = neighbour_graph(rows, min(most, _NEIGHBOURS), None, threads)
        vectors = principal_rows(rows, DIMENSIONS, threads)
        return Layout(graph, centred(smooth(graph, vectors, _STEPS, _OWN_SHARE, threads)))

    first = by_words(np.sqrt(idf(stems, size)))
    weights = topical_weights(stems, size, first.places, threads)
    if embeddings is None:
        return by_words(weights)
    embeddings = centred(unit_rows(embeddings.astype(np.float32)))
    rows = weighted_rows(stems, weights)
    graph = neighbour_graph(rows, min(most, _EMBEDDED_NEIGHBOURS), embeddings, threads)
    vectors = principal_rows(embeddings, DIMENSIONS)
    places = centred(smooth(graph, vectors, _EMBEDDED_STEPS, _OWN_SHARE, threads))
    return Layout(graph, places, embeddings)
