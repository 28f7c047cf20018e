"""Choose the number of topics, by fitting candidates side by side."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from topicscan.engine.facts import RunTasks
from topicscan.lda.fitting import check_learning_fits, schedule_of
from topicscan.lda.settings import TOPICS, LearnSettings
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.lda.candidates import Candidate, Trial, best_of, hold_out

# `auto` tries these, and then closes in on the winner.
_COARSE, _REFINEMENTS = (2, 5, 10, 20, 50, 100, 200), 3
_CLOSE_ENOUGH = 1.18  # the ratio of two counts
_DOCUMENTS_PER_TOPIC = 4
# What one candidate gets.
_MOST_TOKENS, _DRAWS, _LEAST_SWEEPS = 2_000_000, 100_000_000, 100


def _judged(run_tasks: RunTasks, trial: Trial, counts: Sequence[int]) -> list[Candidate]:
    slowest_first = sorted(counts, reverse=True)
    return run_tasks(f"Trying {', '.join(map(str, counts))} topics", trial.judge, slowest_first)


def _around(best: int, tried: list[int]) -> list[int]:
    """The counts half way to each neighbour."""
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
) -> tuple[int, list[dict[str, Any]]]:
    """The chosen number, which is `least` or more, and the curve."""
    training, held_out = hold_out(documents, _MOST_TOKENS)
    if not held_out.size:
        raise InputError("The sample is too small to compare on. Give ", TOPICS, " one number.")
    sweeps = min(options.sweeps, max(_DRAWS // len(training.words), _LEAST_SWEEPS))
    schedule = schedule_of(options)._replace(sweeps=sweeps)
    trial = Trial(training, held_out, vocabulary_size, schedule, seed)
    unigram = trial._replace(schedule=schedule._replace(sweeps=1)).judge(1).perplexity
    if isinstance(options.topics, list):
        check_learning_fits(len(documents.words), vocabulary_size, max(options.topics), options)
        candidates = _judged(run_tasks, trial, options.topics)
    else:
        most = max(min(training.size // _DOCUMENTS_PER_TOPIC, vocabulary_size), least, 2)
        coarse = sorted({min(max(count, least), most) for count in _COARSE})
        candidates = _judged(run_tasks, trial, coarse)
        for _ in range(_REFINEMENTS):
            tried, best = sorted(each.topics for each in candidates), best_of(candidates, unigram)
            candidates += _judged(run_tasks, trial, _around(best.topics, tried))
    best = best_of(candidates, unigram)
    return best.topics, [each._asdict() | {"chosen": each == best} for each in sorted(candidates)]
