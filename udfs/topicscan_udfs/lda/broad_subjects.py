"""How many broad subjects a model's topics make up, judged by the documents' neighbours."""

import numpy as np

from topicscan_udfs.kernels.documents import Documents, take
from topicscan_udfs.lda.inference import expected
from topicscan_udfs.lda.topics import TopicCounts, from_counts
from topicscan_udfs.text.communities import merge_cells
from topicscan_udfs.text.neighbours import neighbour_graph
from topicscan_udfs.text.weighting import idf, weighted_rows

_MOST_DOCUMENTS, _LEAST_PER_TOPIC, _NEIGHBOURS, _PASSES = 6_000, 10, 10, 5


def broad_subjects(documents: Documents, topics: TopicCounts) -> int | None:
    """Topics are joined while their documents are neighbours more often than by chance.

    None if there are too few documents for each topic to tell.
    """
    words, size = topics.counts.shape
    documents = take(documents, np.flatnonzero(documents.lengths)[:_MOST_DOCUMENTS])
    if documents.size < _LEAST_PER_TOPIC * size:
        return None
    largest = expected(documents, from_counts(topics), _PASSES).argmax(axis=1)
    graph = neighbour_graph(weighted_rows(documents, np.sqrt(idf(documents, words))), _NEIGHBOURS)
    return int(merge_cells(graph, largest, 1.0).max()) + 1 or None
