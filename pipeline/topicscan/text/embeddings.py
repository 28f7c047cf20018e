"""Documents as vectors: their embeddings, their nearest neighbours, and k-means over them."""

from functools import partial
from math import isqrt
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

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
    each,
    in_blocks,
    load,
    members_of,
    padded,
    parts_of,
    principal_rows,
    serial_blas,
    times,
    unit_rows,
)
from topicscan_udfs.runtime.jobs import holds_tokens, runs
from topicscan_udfs.text.encoder import Encoder
from topicscan_udfs.text.noise import without_blanks
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.wording import idf, topical_weights, weighted_rows

_TEXTS_PER_TASK = 500
_CHARACTERS_PER_TOKEN = 16  # No more of a text is sent to the encoder.


def encoder_of(settings: EmbeddingSettings, corpus: CorpusFacts) -> Encoder | None:
    name = corpus.model_path(settings.encoder)
    return Encoder(name, settings.max_tokens) if name else None


def readable(texts: pa.ChunkedArray, rules: TextRules) -> pa.ChunkedArray:
    """Without what cleaning removes, which would otherwise use up the encoder's budget."""
    if not rules.clean or holds_tokens(texts.type):
        return texts
    parts = (rules.cleaner.strings(chunk[run]) for chunk in texts.chunks for run in runs(chunk))
    return pa.chunked_array([[*map(without_blanks, part)] for part in parts], pa.large_string())


def encoded(texts: pa.ChunkedArray, encoder: Encoder, run_tasks: RunTasks) -> np.ndarray:
    """A row for each text. Copies are encoded once, and texts of one length together."""
    if holds_tokens(texts.type):
        lists = [" ".join(filter(None, tokens)) for tokens in texts.to_pylist()]
        texts = pa.chunked_array([lists], pa.large_string())
    starts = pc.utf8_slice_codeunits(texts, 0, _CHARACTERS_PER_TOKEN * encoder.max_tokens)
    distinct = sorted(pc.unique(starts).to_pylist(), key=len, reverse=True)
    tasks = [distinct[at : at + _TEXTS_PER_TASK] for at in range(0, len(distinct), _TEXTS_PER_TASK)]
    vectors = np.vstack(run_tasks(f"Encoding {len(distinct):,} texts", encoder.encode, tasks))
    return vectors[pc.index_in(starts, pa.array(distinct, starts.type)).to_numpy()]


def as_matrix(vectors: pa.ChunkedArray, name: str) -> np.ndarray:
    """The user's own embeddings, once they have been checked."""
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
    """The sample's order is as good as random, so its first documents stand for it."""
    if encoder or sample.vectors is not None:
        sizes = f"{min(most, len(sample.texts)):,}", f"{len(sample.texts):,}", most
        log.info("%s of the sample's %s documents get an embedding (embedding.docs = %d).", *sizes)
    if encoder:
        return encoded(readable(sample.texts[:most], rules), encoder, sample.run_tasks)
    return None if sample.vectors is None else as_matrix(sample.vectors[:most], sample.name)


# Link documents to their nearest neighbours, place them in a space, and group them by k-means.


# Of nearness, when there are embeddings too.
WORDS_SHARE = 0.3
_SEARCH_BLOCK = 128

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
        in_blocks(threads, size, _SEARCH_BLOCK, work)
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


# Give each document a place, such that the documents of one theme lie close together.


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


# Group unit vectors by spherical k-means, several times over, and take what the runs agree on.


_MOST_STEPS, _SETTLED_SHARE = 12, 0.002
_MOST_RUNS, _LEAST_RUNS = 10, 2
_RUN_CELLS = 20_000_000  # documents x groups x runs, which bounds the time
_AGREEING_STARTS, _AGREEING_STEPS = 3, 5
_TRIES = 6
_BLOCK = 2048


def centres_of(places: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    return unit_rows(times(members_of(groups, count), places))


def first_centres(
    places: np.ndarray, anchors: np.ndarray, count: int, random: np.random.Generator
) -> np.ndarray:
    """The anchors' centres, and for the other groups greedy k-means++ among free documents."""
    centres, held = centres_of(places, anchors, count), np.unique(anchors[anchors != FREE])
    pool = places[random.permutation(np.flatnonzero(anchors == FREE))[: max(2000, 10 * count)]]
    gaps = np.maximum(1 - (pool @ centres[held].T).max(axis=1, initial=-1), 0)
    for group in np.setdiff1d(np.arange(count), held):
        if gaps.max(initial=0) < 1e-5:  # Every document is a centre, so the rest stay empty.
            break
        running = np.cumsum(gaps, dtype=float)
        tried = np.searchsorted(running, random.random(_TRIES) * running[-1])
        left = np.clip(1 - pool[tried] @ pool.T, 0, gaps)
        best = left.sum(axis=1).argmin()
        centres[group], gaps = pool[tried[best]], left[best]
    return centres


def k_means(
    places: np.ndarray, anchors: np.ndarray, centres: np.ndarray, steps: int = _MOST_STEPS
) -> np.ndarray:
    groups, blocks = anchors, np.array_split(places, len(places) // _BLOCK + 1)
    for _ in range(steps):
        closest = np.concatenate([(block @ centres.T).argmax(axis=1) for block in blocks])
        before, groups = groups, np.where(anchors == FREE, closest, anchors)
        if np.mean(groups != before) <= _SETTLED_SHARE:
            break
        centres = centres_of(places, groups, len(centres))
    return groups


def _agree(votes: csr_array, anchors: np.ndarray, groups: np.ndarray) -> tuple[float, np.ndarray]:
    """k-means again, where a document is the set of the groups that the runs put it in."""
    count, ballots = int(groups.max()) + 1, csr_array(votes.T)
    for _ in range(_AGREEING_STEPS):
        centres = unit_rows((members_of(groups, count) @ ballots).toarray())
        cosines = times(ballots, centres.T)
        groups = np.where(anchors == FREE, cosines.argmax(axis=1), anchors)
    return float(cosines.max(axis=1).sum(dtype=float)), groups


def group(
    places: np.ndarray, anchors: np.ndarray, count: int, random: np.random.Generator, threads: int
) -> np.ndarray:
    """Each document's group, of `count`. Call it under `serial_blas`."""

    def run(stream: np.random.Generator) -> np.ndarray:
        return k_means(places, anchors, first_centres(places, anchors, count, stream))

    times_over = int(np.clip(_RUN_CELLS // (len(places) * count), _LEAST_RUNS, _MOST_RUNS))
    runs = each(threads, run, random.spawn(times_over))
    votes = csr_array(vstack([members_of(groups, count) for groups in runs]))
    agreed = each(threads, partial(_agree, votes, anchors), runs[:_AGREEING_STARTS])
    return max(agreed, key=lambda result: result[0])[1]


def group_repeated(
    places: np.ndarray,
    anchors: np.ndarray,
    repeats: np.ndarray,
    count: int,
    random: np.random.Generator,
    threads: int,
) -> np.ndarray:
    """As `group`, where each document counts `repeats` times over, and at least once."""
    rows = np.repeat(np.arange(len(repeats)), repeats)
    return group(places[rows], anchors[rows], count, random, threads)[np.cumsum(repeats) - 1]
