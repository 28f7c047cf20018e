"""gensim's online LDA, with more passes than its default and its own learning of α."""

import time

import numpy as np
from gensim.models import LdaModel

from benchmarks.bench import Fit, Split, as_lists


def train(split: Split, topics: int, passes: int, seed: int) -> Fit:
    bags = [
        [*zip(*(part.tolist() for part in np.unique(words, return_counts=True)), strict=True)]
        for words in as_lists(split.train)
    ]
    started = time.perf_counter()
    model = LdaModel(
        bags,
        topics,
        dict(enumerate(split.vocabulary.words)),
        passes=passes,
        alpha="auto",
        eval_every=None,
        random_state=seed,
    )
    return Fit(model.get_topics().astype(float), model.alpha, time.perf_counter() - started)
