"""Run the collapsed sampler over a sample: sweeps, priors, merges, and the final average."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.lda.grouped_start import start_at_groups
from topicscan_udfs.lda.merging import cheapest_merges, spare_topics
from topicscan_udfs.lda.priors import prior_limits
from topicscan_udfs.lda.sampler import LEAST_SAMPLING_BETA, Sampler, Schedule
from topicscan_udfs.lda.seeding import FREE, start_at_seeds
from topicscan_udfs.lda.topics import TopicCounts

_PRIOR_INTERVAL = 10
# As shares of the sweeps.
_MERGE_ROUNDS = (0.15, 0.2, 0.25, 0.3, 0.35)
_AVERAGED_FROM = 0.5
# A small α keeps the topic lists short from the first sweeps on.
_FIRST_ALPHA_TOTAL = 5.0


Watch = Callable[[int, Sampler], None]  # called after each sweep, with the number done


def run_chain(
    sampler: Sampler,
    schedule: Schedule,
    merge: Callable[[int], None],
    watch: Watch,
) -> TopicCounts:
    """`merge` is called in a few early sweeps, with the number of its calls still to come."""
    sweeps = schedule.sweeps
    merge_rounds = [int(share * sweeps) for share in _MERGE_ROUNDS]
    first_averaged = int(_AVERAGED_FROM * sweeps)
    for sweep in range(sweeps):
        sampler.sweep()
        if (sweep + 1) % _PRIOR_INTERVAL == 0:
            sampler.fit_priors(schedule)
        while merge_rounds[:1] == [sweep]:
            merge(len(merge_rounds))
            del merge_rounds[0]
        if sweep == first_averaged:
            sums = np.zeros((len(sampler.is_pinned), len(sampler.alpha)), np.int64)
        if sweep >= first_averaged:
            sampler.add_word_counts(sums)
        watch(sweep + 1, sampler)
    counts = csr_array(sums) / (sweeps - first_averaged)
    return TopicCounts(counts, sampler.alpha, schedule.beta or sampler.fitted_beta())


def fit_topics(
    documents: Documents,
    shape: tuple[int, int],
    schedule: Schedule,
    seed: int,
    threads: int = 1,
    watch: Watch = lambda done, sampler: None,
    pins: np.ndarray | None = None,
    grouped_start: bool = False,
) -> TopicCounts:
    """Fit LDA of `shape` (V, K). Pinned topics come first, and then the others by size."""
    vocabulary_size, topics = shape
    pinned = 0 if pins is None else int(pins.max()) + 1
    at_first = topics + spare_topics(topics - pinned)
    alpha_total = min(_FIRST_ALPHA_TOTAL, prior_limits(documents.lengths)[0])
    alpha = np.full(at_first, schedule.alpha or alpha_total / at_first)
    beta = schedule.beta or LEAST_SAMPLING_BETA
    sampler = Sampler(documents, vocabulary_size, alpha, beta, seed, threads)
    if pinned or grouped_start:
        pins = np.full(vocabulary_size, FREE) if pins is None else pins
        random = np.random.default_rng(seed)
        first_free = pinned if pinned < topics else 0
        start = random.integers(first_free, at_first, len(documents.words), np.uint16)
        if grouped_start:
            start_at_groups(
                documents, vocabulary_size, start, range(first_free, at_first), seed, threads
            )
        start_at_seeds(documents, pins, start, random)
        sampler.start_at(documents, start, pins)

    def merge(rounds_left: int) -> None:
        if merges := (len(sampler.alpha) - topics) // rounds_left:
            numbers = cheapest_merges(sampler.chain, merges, pinned, threads)
            sampler.renumber_topics(numbers, schedule)

    return largest_first(run_chain(sampler, schedule, merge, watch), pinned)


def largest_first(model: TopicCounts, fixed: int) -> TopicCounts:
    """The first `fixed` topics stay where they are."""
    counts, alpha, beta = model
    order = np.r_[:fixed, fixed + np.argsort(-counts.sum(axis=0)[fixed:], kind="stable")]
    return TopicCounts(counts[:, order].sorted_indices(), alpha[order], beta)
