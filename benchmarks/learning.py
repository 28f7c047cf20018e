"""Learning beside tomotopy and MALLET: at equal quality after one search, and at their defaults.

Every system gets the same ladder of sweeps, and its topics averaged over the second half of them.
Each takes the first rung at which it fits the validation rows as well as the weakest system ever
does. The test rows choose nothing.
"""

import sys
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

import topicscan
from benchmarks.bench import CORES, Bench, Fit, Split, print_table, timed
from benchmarks.ours import our_fit
from benchmarks.peers import mallet, tomotopy_lda
from benchmarks.scorer import perplexity
from topicscan.sections import LearnSettings
from topicscan_udfs.kernels.documents import Documents, take

_LADDER, _STEP = (20, 30, 40, 60, 80, 120, 160), 10
_MALLETS_OWN_SWEEPS = 1000
_CASES = ("20news", 100), ("20news", 1000)


class Rung(NamedTuple):
    sweeps: int
    validation: float  # perplexity
    test: float
    seconds: float


def _for_validation(split: Split) -> tuple[Split, Documents]:
    """Every fifth training row is held out."""
    is_held = np.arange(split.train.size) % 5 == 0
    rest, held = (take(split.train, np.flatnonzero(rows)) for rows in (~is_held, is_held))
    return split._replace(train=rest), held


def _averaged(states: Iterable[Fit]) -> Iterator[tuple[int, Fit]]:
    chain = [each._replace(topic_word=each.topic_word.astype(np.float32)) for each in states]
    for sweeps in _LADDER:
        done = chain[: sweeps // _STEP]
        later = [each.topic_word for each in done[(len(done) - 1) // 2 :]]
        seconds = sum(each.seconds for each in done)
        yield sweeps, Fit(sum(later) / len(later), done[-1].alpha, seconds)


def _whole_seconds(
    bench: Bench, name: str, split: Split, topics: int, sweeps: list[int]
) -> list[float]:
    """From texts to a model with names and evidence, and for the peers from tokens to topics."""
    texts = bench.table(name).filter(pc.field("split") == "train")["text"].to_pylist()
    texts = [text for row, text in enumerate(texts) if row % 5]
    settings = {"learn.sweeps": sweeps[0], "text.clean": False}
    topicscan.fit(texts[:500], 10, settings=settings)  # loads the kernels
    return [
        timed(partial(topicscan.fit, texts, topics, settings=settings)),
        timed(tomotopy_lda.train, split, topics, sweeps[1], 0),
        timed(mallet.import_and_train, split, topics, sweeps[2], bench.scratch),
    ]


def _at_equal_quality(bench: Bench, name: str, topics: int) -> list[list[object]]:
    split, validation = _for_validation(bench.split(name))

    def rungs(fits: Iterable[tuple[int, Fit]]) -> Iterator[Rung]:
        for sweeps, fit in fits:
            scores = perplexity(fit, validation), perplexity(fit, split.test)
            yield Rung(sweeps, *scores, fit.seconds)

    chain = split, topics, _LADDER[-1], _STEP
    ladders = {
        "topicscan": [*rungs((n, our_fit(split, topics, n, 0)) for n in _LADDER)],
        "tomotopy": [*rungs(_averaged(tomotopy_lda.states(*chain)))],
        "MALLET": [*rungs(_averaged(mallet.states(*chain, bench.scratch)))],
    }
    print(ladders, file=sys.stderr)  # The tables are long in coming.
    goal = max(min(rung.validation for rung in ladder) for ladder in ladders.values())
    chosen = {
        system: next(rung for rung in ladder if rung.validation <= goal)
        for system, ladder in ladders.items()
    }
    timed_alone = mallet.train(split, topics, chosen["MALLET"].sweeps, 0, bench.scratch)
    chosen["MALLET"] = chosen["MALLET"]._replace(seconds=timed_alone.seconds)
    ours, *peers = (rung.seconds for rung in chosen.values())
    cells = [f"{rung.seconds:.1f} ({rung.sweeps}; {rung.test:.0f})" for rung in chosen.values()]
    whole = _whole_seconds(bench, name, split, topics, [rung.sweeps for rung in chosen.values()])
    return [
        [f"{topics:,}", "the sampler", *cells, f"{min(peers) / ours:.1f}"],
        [f"{topics:,}", "all", *(f"{s:.1f}" for s in whole), f"{min(whole[1:]) / whole[0]:.1f}"],
    ]


def learn_speed(bench: Bench) -> None:
    our_fit(bench.split("20news"), 10, 10, 0)  # loads the kernels
    print_table(
        f"Learning to equal quality on {CORES} threads: seconds (sweeps; test perplexity)",
        ["K", "timed", "topicscan", "tomotopy", "MALLET", "times the faster peer"],
        (row for case in _CASES for row in _at_equal_quality(bench, *case)),
    )


def learn_defaults(bench: Bench) -> None:
    """The peers get the cores, and are otherwise as they come."""
    split, topics = bench.split("20news"), 100
    our_fit(split, 10, 10, 0)
    fits = {
        "topicscan": our_fit(split, topics, LearnSettings().sweeps, 0),
        "tomotopy": tomotopy_lda.at_defaults(split, topics),
        "MALLET": mallet.train(split, topics, _MALLETS_OWN_SWEEPS, 0, bench.scratch, {}),
    }
    ours = fits["topicscan"].seconds
    print_table(
        f"Learning {topics} topics of 20 Newsgroups at each system's defaults",
        ["system", "seconds", "test perplexity", "times our time"],
        (
            (
                name,
                f"{fit.seconds:.1f}",
                f"{perplexity(fit, split.test):.0f}",
                f"{fit.seconds / ours:.2f}",
            )
            for name, fit in fits.items()
        ),
    )
