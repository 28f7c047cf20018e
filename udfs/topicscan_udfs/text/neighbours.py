"""Join each document to its nearest, and spread what is known of documents along those links."""

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.compiling import kernel, unsigned
from topicscan_udfs.kernels.lanes import LANES, LINE, count_at_most, load, padded
from topicscan_udfs.kernels.products import in_blocks, parts_of, serial_blas, times, unit_rows

# Of nearness, when there are embeddings too.
WORDS_SHARE = 0.3
_BLOCK = 128

Parts = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def _find_nearest(
    rows: Parts,
    holders: Parts,
    first: int,
    begun: np.ndarray,
    found: np.ndarray,
    nearness: np.ndarray,
) -> None:
    """For the rows from `first` on. `begun` has the embeddings' part of nearness, or no rows."""
    (offsets, features, values), (starts, documents, weights) = rows, holders
    sums, last = np.zeros(begun.shape[1], np.float32), found.shape[1] - 1
    for i in range(len(found)):
        row, best, whose = first + i, nearness[i], found[i]
        if len(begun):
            sums = begun[i]
        for entry in range(offsets[row], offsets[row + 1]):
            feature, value = features[entry], values[entry]
            for held in range(unsigned(starts[feature]), unsigned(starts[feature + 1])):
                sums[unsigned(documents[held])] += value * weights[held]
        sums[row] = 0
        # Each row starts its search beside itself, or the first documents would win every tie.
        at = unsigned(row - row % LANES)
        for _ in range(len(sums) // LANES):
            if count_at_most(load(sums, at), best[last]) < LINE:
                for other in range(at, at + LINE):
                    if sums[other] > best[last]:
                        place = last
                        while place and best[place - 1] < sums[other]:
                            best[place], whose[place] = best[place - 1], whose[place - 1]
                            place -= 1
                        best[place], whose[place] = sums[other], other
            at = at + LINE if at + LINE < unsigned(len(sums)) else unsigned(0)
        sums[:] = 0


def centred(vectors: np.ndarray) -> np.ndarray:
    """Unit vectors, less what they all have in common."""
    return unit_rows(vectors - vectors.mean(axis=0, dtype=float).astype(np.float32))


def nearest(
    rows: csr_array, count: int, embeddings: np.ndarray | None = None, threads: int = 1
) -> csr_array:
    """Each row's nearness to its `count` nearest others, exactly, where that is above 0.

    Nearness is x·x′, or with embeddings 0.3 x·x′ + 0.7 e·e′. Both are to have length 1.
    """
    size = rows.shape[0]
    found, nearness = np.zeros((size, count), np.int32), np.zeros((size, count), np.float32)
    share = 1.0 if embeddings is None else WORDS_SHARE
    own, holders = parts_of(rows), parts_of(csr_array(rows.T) * share)
    if embeddings is not None:
        others = np.zeros((padded(size), embeddings.shape[1]), np.float32)
        others[:size] = (1 - share) * embeddings

    def work(block: slice) -> None:
        begun = np.zeros((0, padded(size)), np.float32)
        if embeddings is not None:
            begun = embeddings[block].astype(np.float32) @ others.T
        _find_nearest(own, holders, block.start, begun, found[block], nearness[block])

    with serial_blas():
        in_blocks(threads, size, _BLOCK, work)
    links = csr_array((nearness.ravel(), found.ravel(), np.arange(size + 1) * count), (size, size))
    links.eliminate_zeros()
    return links


def neighbour_graph(
    rows: csr_array, count: int, embeddings: np.ndarray | None = None, threads: int = 1
) -> csr_array:
    """The links of `nearest`, made mutual."""
    links = nearest(rows, count, embeddings, threads)
    return csr_array(links.maximum(links.T))


def smooth(
    graph: csr_array, vectors: np.ndarray, steps: int, own: float = 0.0, threads: int = 1
) -> np.ndarray:
    """v ← own × v + (1 − own) × the neighbours' weighted mean. With no neighbour, v stays."""
    totals = graph.sum(axis=1)
    walk = graph.copy()
    walk.data *= np.repeat((1 - own) / np.maximum(totals, 1e-30), np.diff(graph.indptr))
    kept = np.where(totals > 0, own, 1).astype(np.float32)[:, None]
    for _ in range(steps):
        vectors = times(walk, vectors, threads) + kept * vectors
    return vectors
