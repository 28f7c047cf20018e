"""LDA: the model, and how it is learnt on the driver."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import ClassVar

import numpy as np

from topicscan.lda.warm_start import Start, continue_topics, novel_words
from topicscan.sections import TOPICS, LearnSettings
from topicscan.spark.driver import RunTasks, Sample, check_fits, driver_threads
from topicscan.spark.progress import log, progress
from topicscan.text.embeddings import group, lay_out
from topicscan.text.vocabulary import fingerprint
from topicscan.text.word_counts import build_vocabulary
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import Seeds, TopicPlan, TrainingData, finished, new_model, planned_seeds
from topicscan.topics.provenance import Sweep, TriedCount
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.compiler import kernel
from topicscan_udfs.kernels.documents import FREE, Documents, owners, take
from topicscan_udfs.kernels.lanes import serial_blas
from topicscan_udfs.lda.chain import COUNT, TOPIC, Chain, bounds
from topicscan_udfs.lda.compression import at_corpus_sizes
from topicscan_udfs.lda.sampler import Sampler, Schedule
from topicscan_udfs.lda.schedule import (
    Candidate,
    Trial,
    Watch,
    best_of,
    best_seed,
    fit_topics,
    hold_out,
    largest_first,
)
from topicscan_udfs.topics.inference import TopicCounts

# The curve of a chain's progress has so many points, each from the sample's first tokens.
_CURVE_POINTS, _SCORED_TOKENS, _SCORED_PER_DOCUMENT = 30, 20_000, 200
# Exact neighbours cost n². The other documents start at random, and soon follow.
_MOST_GROUPED, _MOST_GROUPED_TOKENS = 20_000, 1_500_000

# Word numbers, sort keys and temporaries, the assignment, two topic lists and the dense table.
_BYTES_PER_TOKEN = 64
_BYTES_PER_CELL = 8  # of the sum over the averaged sweeps
# A cell that is not zero, on its way to the stored model. Averaging leaves up to 3 for a token.
_BYTES_PER_COUNT, _COUNTS_PER_TOKEN = 48, 3

# `auto` tries these numbers of topics, and then closes in on the winner.
_COARSE, _REFINEMENTS = (2, 5, 10, 20, 50, 100, 200), 3
_CLOSE_ENOUGH = 1.18  # the ratio of two numbers with none to try between them
_DOCUMENTS_PER_TOPIC = 4  # the fewest that `auto` allows
_TRIAL_TOKENS, _TRIAL_DRAWS, _LEAST_TRIAL_SWEEPS = 2_000_000, 100_000_000, 100  # for one candidate


@dataclass(frozen=True, eq=False)
class LdaModel(TopicModel):
    """Topics that a scan infers from their word counts alone."""

    KIND: ClassVar[str] = "lda"

    @cached_property
    def learnt_id(self) -> str:
        counts, alpha, beta = self.topics
        # The ids of format version 1 were made before a model had a method, or cleaned its texts.
        is_like_first = self.method == "gibbs" and not self.vocabulary.lexicon.rules.clean
        method = [] if is_like_first else [self.method]
        facts = [self.seed, beta, *method, *self.rare.items()]
        return fingerprint(self.vocabulary, facts, [counts, alpha])


@kernel
def _training_perplexity(
    documents: Documents, chain: Chain, alpha: np.ndarray, beta: float
) -> float:
    """Return the perplexity of the first tokens, by p(w) = Σ_k θ_k (n_wk + β) / (n_k + Vβ)."""
    sizes = chain.totals + len(chain.words.spans) * beta
    log_likelihood, scored = 0.0, 0
    for document in range(len(documents.offsets) - 1):
        words = documents.words[documents.offsets[document] : documents.offsets[document + 1]]
        weights, (start, end) = alpha.copy(), bounds(chain.documents, document)
        for at in range(start, end):
            weights[chain.documents.entries[at, TOPIC]] += chain.documents.entries[at, COUNT]
        weights /= weights.sum() * sizes
        smoothing = beta * weights.sum()
        for word in words[:_SCORED_PER_DOCUMENT]:
            probability, (start, end) = smoothing, bounds(chain.words, word)
            for at in range(start, end):
                entry = chain.words.entries[at]
                probability += entry[COUNT] * weights[entry[TOPIC]]
            log_likelihood += np.log(probability)
            scored += 1
        if scored >= _SCORED_TOKENS:
            break
    return np.exp(-log_likelihood / scored)


def _start_at_groups(
    documents: Documents, words: int, topics: np.ndarray, choices: range, seed: int, threads: int
) -> None:
    """Start each group of similar documents in one of `choices`, for more coherent topics.

    It changes `topics`, which has each token's topic, in reading order.
    """
    size = min(_MOST_GROUPED, int(np.searchsorted(documents.offsets, _MOST_GROUPED_TOKENS)))
    rows = np.flatnonzero(documents.lengths[:size])
    grouped, count = take(documents, rows), len(choices)
    points = lay_out(grouped, words, None, count, threads).vectors
    anchors, random = np.full(len(rows), FREE), np.random.default_rng(seed)
    with serial_blas():
        groups = group(points, anchors, count, random, threads)
    topics[: len(grouped.words)] = choices.start + groups[owners(grouped)]


def _check_memory(tokens: int, words: int, topics: int, options: LearnSettings) -> None:
    counts = min(words * topics, _COUNTS_PER_TOKEN * tokens)
    size = _BYTES_PER_TOKEN * tokens + _BYTES_PER_CELL * words * topics + _BYTES_PER_COUNT * counts
    shape = f"{topics:,} topics of {words:,} words from {tokens:,} tokens"
    check_fits(size, shape, options, "learn.topics", "text.max_words", "learn.sample_docs")


def _schedule_of(options: LearnSettings) -> Schedule:
    return Schedule(options.sweeps, options.alpha, options.beta)


@contextmanager
def _watching(
    activity: str, documents: Documents, sweeps: int, curve: list[Sweep] | None
) -> Iterator[Watch]:
    """Yield a callback for each sweep, which shows the progress and adds to `curve`."""
    interval = math.ceil(sweeps / _CURVE_POINTS)

    def watch(done: int, sampler: Sampler) -> None:
        if curve is not None and (done in (1, sweeps) or done % interval == 0):
            perplexity = _training_perplexity(documents, sampler.chain, sampler.alpha, sampler.beta)
            curve.append(Sweep(sweep=done, perplexity=round(perplexity, 2)))
        report(done, sweeps)

    with progress(activity, "sweeps") as report:
        yield watch


def learn_topics(
    documents: Documents,
    shape: tuple[int, int],
    options: LearnSettings,
    seed: int,
    pins: np.ndarray | None = None,
    curve: list[Sweep] | None = None,
) -> TopicCounts:
    """Learn topics of `shape` (V, K) on the driver. The chain's progress is added to `curve`."""
    _check_memory(len(documents.words), *shape, options)
    with _watching(f"Learning {shape[1]} topics", documents, options.sweeps, curve) as watch:
        schedule, threads = _schedule_of(options), driver_threads(options)
        seed = best_seed(documents, shape, schedule, seed, pins)
        start = _start_at_groups if options.grouped_start else None
        return fit_topics(documents, shape, schedule, seed, threads, watch, pins, start)


def _learn_from_earlier(
    documents: Documents, start: Start, options: LearnSettings, seed: int, curve: list[Sweep]
) -> TopicCounts:
    wanted, (words, topics) = options.one_count("With --from"), start.topics.counts.shape
    _check_memory(len(documents.words), words, wanted or topics, options)
    with _watching("Learning from the earlier topics", documents, options.sweeps, curve) as watch:
        schedule, threads = _schedule_of(options), driver_threads(options)
        return continue_topics(documents, start, wanted, schedule, seed, threads, watch)


def _judge_all(run_tasks: RunTasks, trial: Trial, counts: Sequence[int]) -> list[Candidate]:
    slowest_first = sorted(counts, reverse=True)
    return run_tasks(f"Trying {', '.join(map(str, counts))} topics", trial.judge, slowest_first)


def _halfway_counts(best: int, tried: list[int]) -> list[int]:
    """Return the untried numbers of topics that lie half way from `best` to its neighbours."""
    near = tried[max(tried.index(best) - 1, 0) : tried.index(best) + 2]
    halves = {round((a * b) ** 0.5) for a, b in pairwise(near) if b / a > _CLOSE_ENOUGH}
    return sorted(halves.difference(tried))


def choose_topics(
    run_tasks: RunTasks,
    documents: Documents,
    vocabulary_size: int,
    options: LearnSettings,
    seed: int,
    least: int = 1,
) -> tuple[int, list[TriedCount]]:
    """Return the best number of topics that is `least` or more, and the score of each one tried."""
    training, held_out = hold_out(documents, _TRIAL_TOKENS)
    if not held_out.size:
        raise InputError("The sample is too small to compare on. Give ", TOPICS, " one number.")
    sweeps = min(options.sweeps, max(_TRIAL_DRAWS // len(training.words), _LEAST_TRIAL_SWEEPS))
    schedule = _schedule_of(options)._replace(sweeps=sweeps)
    trial = Trial(training, held_out, vocabulary_size, schedule, seed)
    unigram = trial._replace(schedule=schedule._replace(sweeps=1)).judge(1).perplexity
    if isinstance(options.topics, list):
        _check_memory(len(documents.words), vocabulary_size, max(options.topics), options)
        candidates = _judge_all(run_tasks, trial, options.topics)
    else:
        most = max(min(training.size // _DOCUMENTS_PER_TOPIC, vocabulary_size), least, 2)
        coarse = sorted({min(max(count, least), most) for count in _COARSE})
        candidates = _judge_all(run_tasks, trial, coarse)
        for _ in range(_REFINEMENTS):
            tried, best = sorted(each.topics for each in candidates), best_of(candidates, unigram)
            candidates += _judge_all(run_tasks, trial, _halfway_counts(best.topics, tried))
    best = best_of(candidates, unigram)
    curve = [TriedCount(**each._asdict(), chosen=each == best) for each in sorted(candidates)]
    return best.topics, curve


def _material(sample: Sample, plan: TopicPlan) -> TrainingData:
    """Return the words to learn from: the sample's, or those of a summary of the whole corpus."""
    if not plan.options.compress or len(sample.texts) == sample.drawn_from:
        return TrainingData(*build_vocabulary(sample.texts, plan.rules, plan.text, plan.seed_lines))
    corpus = plan.whole_corpus("learn.compress")
    from topicscan.lda.compression import compressed  # Only this needs Spark.

    return compressed(corpus, sample, plan)


def _fit(
    run_tasks: RunTasks, material: TrainingData, seeds: Seeds, plan: TopicPlan
) -> tuple[TopicCounts, dict[str, object]]:
    """Return the topics, and the facts about their learning that the model records."""
    options, seed, documents = plan.options, plan.seed, material.documents
    words, curve = len(material.vocabulary.words), list[Sweep]()
    facts: dict[str, object] = {"convergence": curve}
    if earlier := plan.earlier:
        known = earlier.topics._replace(counts=earlier.counts_in(material.vocabulary))
        start = Start(known, novel_words(documents, known, earlier.topics.counts.sum()), seeds.pins)
        return _learn_from_earlier(documents, start, options, seed, curve), facts
    if not isinstance(topics := options.topics, int):
        topics, facts["candidates"] = choose_topics(
            run_tasks, material.sample, words, options, seed, len(seeds.names) + 1
        )
    if topics > min(words, documents.size):
        log.warning("There are more topics than documents or words, so some will be nearly empty.")
    return learn_topics(documents, (words, topics), options, seed, seeds.pins, curve), facts


def lda_topics(sample: Sample, plan: TopicPlan) -> LdaModel:
    """Learn a model's topics, and leave them unmeasured and unnamed."""
    material = _material(sample, plan)
    tokens, words = len(material.documents.words), len(material.vocabulary.words)
    log.info("It has %s tokens of %s words.", f"{tokens:,}", f"{words:,}")
    seeds = planned_seeds(material.vocabulary, plan)
    counts, facts = _fit(sample.run_tasks, material, seeds, plan)
    if material.summary:
        fixed = len(counts.alpha) if plan.earlier else len(seeds.names)
        counts = largest_first(at_corpus_sizes(counts, material.summary), fixed)
    model = new_model(LdaModel, counts, sample, material, seeds, plan, method="expected")
    return model.noting(**facts)


def learn_lda(sample: Sample, plan: TopicPlan) -> LdaModel:
    """Learn a finished model from the sample alone, with no passes."""
    return finished(lda_topics(sample, plan), sample, plan)
