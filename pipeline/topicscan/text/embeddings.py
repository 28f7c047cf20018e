"""Documents as vectors: their embeddings, their nearest neighbours, and k-means over them."""

from collections.abc import Callable, Sequence
from functools import partial
from math import isqrt
from typing import NamedTuple, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, diags_array, vstack

from topicscan.sections import EmbeddingSettings
from topicscan.spark.driver import CorpusFacts, RunTasks, Sample
from topicscan.spark.progress import log
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.compiler import kernel, unsigned
from topicscan_udfs.kernels.documents import FREE, Documents
from topicscan_udfs.kernels.lanes import (
    LANES,
    LINE,
    count_at_most,
    csr_arrays,
    in_blocks,
    load,
    padded,
    serial_blas,
    times,
)
from topicscan_udfs.runtime.jobs import holds_tokens
from topicscan_udfs.text.encoder import Encoder
from topicscan_udfs.text.noise import without_blanks
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.wording import agreement_weights, idf, weighted_rows
from topicscan_udfs.text.words import in_runs

_TEXTS_PER_TASK = 500
_CHARACTERS_PER_TOKEN = 16  # No more of a text is sent to the encoder.


def encoder_of(settings: EmbeddingSettings, corpus: CorpusFacts) -> Encoder | None:
    name = corpus.model_path(settings.encoder)
    return Encoder(name, settings.max_tokens) if name else None


def readable(texts: pa.ChunkedArray, rules: TextRules) -> pa.ChunkedArray:
    """Return the texts without what cleaning removes, which would use up the encoder's budget."""
    if not rules.clean or holds_tokens(texts.type):
        return texts
    parts = map(rules.cleaner.strings, in_runs(texts))
    return pa.chunked_array([[*map(without_blanks, part)] for part in parts], pa.large_string())


def encoded(texts: pa.ChunkedArray, encoder: Encoder, run_tasks: RunTasks) -> np.ndarray:
    """Return each text's embedding. Copies are encoded once, and texts of one length together."""
    if holds_tokens(texts.type):
        lists = [" ".join(filter(None, tokens)) for tokens in texts.to_pylist()]
        texts = pa.chunked_array([lists], pa.large_string())
    starts = pc.utf8_slice_codeunits(texts, 0, _CHARACTERS_PER_TOKEN * encoder.max_tokens)
    distinct = sorted(pc.unique(starts).to_pylist(), key=len, reverse=True)
    tasks = [distinct[at : at + _TEXTS_PER_TASK] for at in range(0, len(distinct), _TEXTS_PER_TASK)]
    vectors = np.vstack(run_tasks(f"Encoding {len(distinct):,} texts", encoder.encode, tasks))
    return vectors[pc.index_in(starts, pa.array(distinct, starts.type)).to_numpy()]


def as_matrix(vectors: pa.ChunkedArray, name: str) -> np.ndarray:
    """Check the user's own embeddings, and return them as a matrix."""
    sizes = pc.list_value_length(vectors).fill_null(0).to_numpy()
    values = pc.list_flatten(vectors).to_numpy().astype(np.float32)
    if not sizes.all():
        fault = f"are missing, or no lists of numbers, for {(sizes == 0).sum():,} sampled row(s)"
    elif sizes.min() < sizes.max():
        fault = f"differ in size, from {sizes.min():,} to {sizes.max():,}"
    elif not np.isfinite(values).all():
        fault = "hold a null, NaN or infinity"
    else:
        return values.reshape(len(sizes), -1)
    raise InputError(f"The embeddings of {name} {fault}. Check ", Setting("embedding.column"), ".")


def sample_embeddings(
    sample: Sample, rules: TextRules, encoder: Encoder | None, most: int
) -> np.ndarray | None:
    """Return any embeddings of the first `most` documents, whose order is as good as random."""
    if encoder or sample.vectors is not None:
        size = len(sample.texts)
        message = "%s of the sample's %s documents get an embedding (embedding.docs = %d)."
        log.info(message, f"{min(most, size):,}", f"{size:,}", most)
    if encoder:
        return encoded(readable(sample.texts[:most], rules), encoder, sample.run_tasks)
    return None if sample.vectors is None else as_matrix(sample.vectors[:most], sample.name)


# Scale and reduce the rows of a matrix.


def divided(rows: csr_array, divisors: np.ndarray) -> csr_array:
    """Divide each row by its divisor. An empty row stays empty."""
    return csr_array(diags_array(1 / np.where(divisors > 0, divisors, 1)) @ rows)


def as_shares(rows: csr_array) -> csr_array:
    return divided(rows, rows.sum(axis=1))


def of_unit_length(rows: csr_array) -> csr_array:
    return divided(rows, np.sqrt((rows * rows).sum(axis=1)))


def unit_rows(vectors: np.ndarray) -> np.ndarray:
    """Scale each row to length 1. One that is next to nothing has no direction, and stays so."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors))
    return vectors / np.maximum(lengths, 1e-5)[:, None]


def centred(vectors: np.ndarray) -> np.ndarray:
    """Subtract the vectors' mean, and scale them to length 1."""
    return unit_rows(vectors - vectors.mean(axis=0, dtype=float).astype(np.float32))


def principal_rows(matrix: csr_array | np.ndarray, size: int, threads: int = 1) -> np.ndarray:
    """Return the rows in their `size` main directions: UΣ of the SVD, by subspace iteration.

    It starts from the columns' own random numbers, so the order of the rows hardly matters.
    """
    if isinstance(matrix, np.ndarray):
        with serial_blas():
            return matrix @ np.linalg.eigh(matrix.T @ matrix)[1][:, -size:]
    across = csr_array(matrix.T)
    basis = np.random.default_rng(0).standard_normal((matrix.shape[1], size), np.float32)
    with serial_blas():
        for _ in range(2):
            basis = times(across, times(matrix, basis, threads), threads)
            squares, axes = np.linalg.eigh((basis.T @ basis).astype(float))
            is_real = squares > 1e-6 * squares[-1]
            basis = basis @ (axes[:, is_real] / np.sqrt(squares[is_real])).astype(np.float32)
    return times(matrix, basis, threads)


# Link documents to their nearest neighbours.

_WORDS_SHARE = 0.3  # of nearness, when there are embeddings too
_SEARCH_BLOCK = 128

_CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray]


@kernel
def _find_nearest(
    rows: _CsrArrays,
    postings: _CsrArrays,
    first: int,
    dense_part: np.ndarray,
    found: np.ndarray,
    nearness: np.ndarray,
) -> None:
    """Search for the rows from `first` on. `dense_part` is the embeddings' nearness, or empty."""
    (offsets, features, values), (starts, documents, weights) = rows, postings
    sums, last = np.zeros(dense_part.shape[1], np.float32), found.shape[1] - 1
    for i in range(len(found)):
        row, best, others = first + i, nearness[i], found[i]
        if len(dense_part):
            sums = dense_part[i]
        for entry in range(offsets[row], offsets[row + 1]):
            feature, value = features[entry], values[entry]
            for posting in range(unsigned(starts[feature]), unsigned(starts[feature + 1])):
                sums[unsigned(documents[posting])] += value * weights[posting]
        sums[row] = 0
        # Each row starts its search beside itself, or the first documents would win every tie.
        at = unsigned(row - row % LANES)
        for _ in range(len(sums) // LANES):
            if count_at_most(load(sums, at), best[last]) < LINE:
                for other in range(at, at + LINE):
                    if sums[other] > best[last]:
                        rank = last
                        while rank and best[rank - 1] < sums[other]:
                            best[rank], others[rank] = best[rank - 1], others[rank - 1]
                            rank -= 1
                        best[rank], others[rank] = sums[other], other
            at = at + LINE if at + LINE < unsigned(len(sums)) else unsigned(0)
        sums[:] = 0


def nearest(
    rows: csr_array, count: int, embeddings: np.ndarray | None = None, threads: int = 1
) -> csr_array:
    """Return each row's nearness to its `count` nearest others, exactly, where that is above 0.

    Nearness is x·x′, or with embeddings 0.3 x·x′ + 0.7 e·e′. Both are to have length 1.
    """
    size = rows.shape[0]
    found, nearness = np.zeros((size, count), np.int32), np.zeros((size, count), np.float32)
    share = 1.0 if embeddings is None else _WORDS_SHARE
    queries, postings = csr_arrays(rows), csr_arrays(csr_array(rows.T) * share)
    if embeddings is not None:
        others = np.zeros((padded(size), embeddings.shape[1]), np.float32)
        others[:size] = (1 - share) * embeddings

    def work(block: slice) -> None:
        dense_part = np.zeros((0, padded(size)), np.float32)
        if embeddings is not None:
            dense_part = embeddings[block].astype(np.float32) @ others.T
        _find_nearest(queries, postings, block.start, dense_part, found[block], nearness[block])

    with serial_blas():
        in_blocks(threads, size, _SEARCH_BLOCK, work)
    links = csr_array((nearness.ravel(), found.ravel(), np.arange(size + 1) * count), (size, size))
    links.eliminate_zeros()
    return links


def neighbour_graph(
    rows: csr_array, count: int, embeddings: np.ndarray | None = None, threads: int = 1
) -> csr_array:
    """Return the links of `nearest`, made mutual."""
    links = nearest(rows, count, embeddings, threads)
    return csr_array(links.maximum(links.T))


def smooth(
    graph: csr_array, vectors: np.ndarray, steps: int, own: float = 0.0, threads: int = 1
) -> np.ndarray:
    """Repeat v ← own × v + (1 − own) × the neighbours' weighted mean. A lone v stays as it is."""
    totals = graph.sum(axis=1)
    walk = graph.copy()
    walk.data *= np.repeat((1 - own) / np.maximum(totals, 1e-30), np.diff(graph.indptr))
    kept = np.where(totals > 0, own, 1).astype(np.float32)[:, None]
    for _ in range(steps):
        vectors = times(walk, vectors, threads) + kept * vectors
    return vectors


# Lay documents out, so that those of one theme lie close together.

DIMENSIONS = 128
_NEIGHBOURS, _STEPS = 25, 4
# Embeddings find better neighbours, so fewer are needed, and they can be followed further.
_EMBEDDED_NEIGHBOURS, _EMBEDDED_STEPS = 15, 6
_OWN_SHARE = 0.1


class Layout(NamedTuple):
    graph: csr_array
    vectors: np.ndarray  # centred unit vectors
    embeddings: np.ndarray | None = None  # the same, but not smoothed

    def of(self, rows: np.ndarray) -> "Layout":
        """Return the layout of only these documents."""
        embeddings = None if self.embeddings is None else self.embeddings[rows]
        return Layout(self.graph[rows][:, rows], self.vectors[rows], embeddings)

    def among(self, rows: np.ndarray, size: int) -> "Layout":
        """Return the layout of `size` documents, of which these `rows` are laid out already."""
        ones = np.ones(len(rows), np.float32)
        spread = csr_array((ones, (rows, np.arange(len(rows)))), (size, len(rows)))
        embeddings = None if self.embeddings is None else spread @ self.embeddings
        return Layout(csr_array(spread @ self.graph @ spread.T), spread @ self.vectors, embeddings)


def topical_weights(
    documents: Documents,
    size: int,
    vectors: np.ndarray,
    threads: int = 1,
    is_vague: np.ndarray | bool = False,
) -> np.ndarray:
    """Return √(idf × agreement), where agreement is the mean cosine of a feature's documents.

    `vectors` are the documents' centred unit vectors. Idf alone favours what is rare, and in a
    short text that is mostly noise. This favours what keeps to one subject. The features that are
    known to be vague get no agreement.
    """
    postings = csr_array(weighted_rows(documents, np.ones(size, np.float32)).T)
    postings.data[:] = 1
    counts, sums = np.diff(postings.indptr).astype(float), times(postings, vectors, threads)
    cosines = (np.einsum("ij,ij->i", sums, sums) - counts) / np.maximum(counts * (counts - 1), 1)
    return agreement_weights(idf(documents, size), np.where(is_vague, 0, cosines), counts)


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
    second = by_words(topical_weights(stems, size, first.vectors, threads))
    if embeddings is None:
        return second
    weights = topical_weights(stems, size, second.vectors, threads)
    embeddings = centred(unit_rows(embeddings.astype(np.float32)))
    rows = weighted_rows(stems, weights)
    graph = neighbour_graph(rows, min(most, _EMBEDDED_NEIGHBOURS), embeddings, threads)
    vectors = principal_rows(embeddings, DIMENSIONS)
    vectors = centred(smooth(graph, vectors, _EMBEDDED_STEPS, _OWN_SHARE, threads))
    return Layout(graph, vectors, embeddings)


# Group unit vectors by spherical k-means, several times over, and take what the runs agree on.

_MOST_STEPS, _SETTLED_SHARE = 12, 0.002
_PARTS_PER_GROUP, _DOCUMENTS_PER_PART, _LEAST_PARTS, _MOST_PARTS = 4, 10, 60, 600
_MOST_RUNS, _LEAST_RUNS = 5, 2
_RUN_CELLS = 10_000_000  # documents x groups x runs, which bounds the time
_AGREEING_STARTS, _AGREEING_STEPS = 3, 5
_TRIES = 6  # candidates for each first centre
_BLOCK = 2048  # rows at once

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_in_threads(
    threads: int, work: Callable[[Item], Result], items: Sequence[Item]
) -> list[Result]:
    """Return the result of `work` for each item, in order, worked out on several threads."""
    results: dict[int, Result] = {}

    def one(index: slice) -> None:
        results[index.start] = work(items[index.start])

    in_blocks(threads, len(items), 1, one)
    return [results[index] for index in range(len(items))]


def members_of(groups: np.ndarray, count: int) -> csr_array:
    """Return groups x items, with a 1 for each member. An item of a negative group is in none."""
    items = np.flatnonzero(groups >= 0)
    order = items[np.argsort(groups[items], kind="stable")]
    offsets = np.searchsorted(groups[order], np.arange(count + 1))
    return csr_array((np.ones(len(order), np.float32), order, offsets), (count, len(groups)))


def centres_of(vectors: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    return unit_rows(times(members_of(groups, count), vectors))


def first_centres(
    vectors: np.ndarray, anchors: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """Return the anchors' centres, and for other groups greedy k-means++ among free documents."""
    centres, anchored = centres_of(vectors, anchors, count), np.unique(anchors[anchors != FREE])
    pool = vectors[random.permutation(np.flatnonzero(anchors == FREE))[: max(2000, 10 * count)]]
    gaps = np.maximum(1 - (pool @ centres[anchored].T).max(axis=1, initial=-1), 0)
    for group in np.setdiff1d(np.arange(count), anchored):
        if gaps.max(initial=0) < 1e-5:  # Every document is a centre, so the rest stay empty.
            break
        running = np.cumsum(gaps, dtype=float)
        tried = np.searchsorted(running, random.random(_TRIES) * running[-1])
        left = np.clip(1 - pool[tried] @ pool.T, 0, gaps)
        best = left.sum(axis=1).argmin()
        centres[group], gaps = pool[tried[best]], left[best]
    return centres


def k_means(
    vectors: np.ndarray, anchors: np.ndarray, centres: np.ndarray, steps: int = _MOST_STEPS
) -> np.ndarray:
    """Return each vector's group, by spherical k-means from `centres`. Anchored ones stay put."""
    groups, blocks = anchors, np.array_split(vectors, len(vectors) // _BLOCK + 1)
    for _ in range(steps):
        closest = np.concatenate([(block @ centres.T).argmax(axis=1) for block in blocks])
        before, groups = groups, np.where(anchors == FREE, closest, anchors)
        if np.mean(groups != before) <= _SETTLED_SHARE:
            break
        centres = centres_of(vectors, groups, len(centres))
    return groups


def _agree(votes: csr_array, anchors: np.ndarray, groups: np.ndarray) -> tuple[float, np.ndarray]:
    """Run k-means on the sets of groups that the runs gave. Return its fit, and its groups."""
    count, memberships = int(groups.max()) + 1, csr_array(votes.T)
    for _ in range(_AGREEING_STEPS):
        centres = unit_rows((members_of(groups, count) @ memberships).toarray())
        cosines = times(memberships, centres.T)
        groups = np.where(anchors == FREE, cosines.argmax(axis=1), anchors)
    return float(cosines.max(axis=1).sum(dtype=float)), groups


def _ward_merges(sums: np.ndarray, count: int, held: np.ndarray) -> np.ndarray:
    """Merge groups until `count` are left, and return the number that each then has.

    `sums` are of each group's vectors. The pair that loses least, ‖a‖ + ‖b‖ − ‖a + b‖, goes first.
    The `held` groups keep their numbers, and so are never merged with each other.
    """
    size, products = len(sums), sums @ sums.T
    merged, is_held, is_left = np.arange(size), np.isin(np.arange(size), held), np.ones(size, bool)

    def losses(group: int) -> np.ndarray:
        squares = products.diagonal()
        together = np.sqrt((squares[group] + squares + 2 * products[group]).clip(0))
        is_allowed = is_left & (merged != group) & ~(is_held & is_held[group])
        return np.where(is_allowed, np.sqrt(squares[group]) + np.sqrt(squares) - together, np.inf)

    costs = np.array([losses(group) for group in range(size)])
    for _ in range(size - count):
        kept, gone = sorted(divmod(int(costs.argmin()), size), key=lambda each: not is_held[each])
        products[kept] += products[gone]
        products[:, kept] += products[:, gone]
        merged[merged == gone], is_left[gone] = kept, False
        costs[gone] = costs[:, gone] = np.inf
        costs[kept] = costs[:, kept] = losses(kept)
    numbers = np.arange(size)
    numbers[is_left & ~is_held] = np.setdiff1d(np.arange(count), held)
    return numbers[merged]


def group(
    vectors: np.ndarray, anchors: np.ndarray, count: int, random: np.random.Generator, threads: int
) -> np.ndarray:
    """Return each document's group, of `count`. Call it under `serial_blas`.

    Plain k-means often spends two groups on one subject and one on two, differently in each run.
    So each run starts with more groups, and merges them.
    """
    wanted = min(max(_PARTS_PER_GROUP * count, _LEAST_PARTS), _MOST_PARTS)
    parts = max(count, min(wanted, len(vectors) // _DOCUMENTS_PER_PART))
    held = np.unique(anchors[anchors != FREE])

    def run(stream: np.random.Generator) -> np.ndarray:
        centres = first_centres(vectors, anchors, parts, stream)
        if parts > count:
            groups = k_means(vectors, anchors, centres, _MOST_STEPS // 2)
            sums = times(members_of(groups, parts), vectors).astype(float)
            centres = centres_of(vectors, _ward_merges(sums, count, held)[groups], count)
        return k_means(vectors, anchors, centres)

    run_count = int(np.clip(_RUN_CELLS // (len(vectors) * parts), _LEAST_RUNS, _MOST_RUNS))
    runs = map_in_threads(threads, run, random.spawn(run_count))
    votes = csr_array(vstack([members_of(groups, count) for groups in runs]))
    agreed = map_in_threads(threads, partial(_agree, votes, anchors), runs[:_AGREEING_STARTS])
    return max(agreed, key=lambda result: result[0])[1]


def group_repeated(
    vectors: np.ndarray,
    anchors: np.ndarray,
    repeats: np.ndarray,
    count: int,
    random: np.random.Generator,
    threads: int,
) -> np.ndarray:
    """Group as `group` does, with each document counted `repeats` times, and at least once."""
    rows = np.repeat(np.arange(len(repeats)), repeats)
    return group(vectors[rows], anchors[rows], count, random, threads)[np.cumsum(repeats) - 1]
