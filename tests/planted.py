"""Corpora whose topics are known."""

import numpy as np
import pyarrow as pa
from scipy.optimize import linear_sum_assignment

from topicscan_udfs.kernels.documents import from_lists
from topicscan_udfs.kernels.lanes import aligned_zeros, padded
from topicscan_udfs.topics.inference import Topics

THEMES = {
    "sky": ["rocket", "orbit", "planet", "comet", "galaxy", "telescope", "lunar", "eclipse"],
    "food": ["butter", "flour", "oven", "garlic", "recipe", "simmer", "pepper", "dough"],
    "sport": ["goal", "referee", "league", "stadium", "coach", "penalty", "striker", "trophy"],
    "money": ["bank", "loan", "interest", "bond", "dividend", "mortgage", "credit", "audit"],
}


def planted_table(size, seed=0):
    """Sorted by theme. A fifth of each text's words come from a second theme."""
    random, themes = np.random.default_rng(seed), list(THEMES)
    rows = []
    for number in range(size):
        theme, other = themes[number * len(themes) // size], random.choice(themes)
        words = [*random.choice(THEMES[theme], 24), *random.choice(THEMES[other], 6), "the", "of"]
        text = " ".join(random.permutation(words)).capitalize() + "."
        rows.append({"id": f"{number:05}", "text": text, "theme": theme})
    return pa.Table.from_pylist(rows)


def sentence_table(size, seed=0):
    """Each sentence has one theme, and a word that all themes share. The last two have no words."""
    random, words = np.random.default_rng(seed), [*THEMES.values()]

    def sentence(theme):
        first, *rest = random.choice(words[theme], 6)
        return f"{first.capitalize()} shared the {' '.join(rest)}."

    themes = [random.choice(random.permutation(len(words))[:2], 8) for _ in range(size)]
    texts = [f"Once{row} " + " ".join(map(sentence, each)) for row, each in enumerate(themes)]
    texts += [None, "The."]
    return pa.table({"id": range(len(texts)), "text": texts})


def planted_documents(size, length, topic_word, alpha, seed=0):
    random = np.random.default_rng(seed)
    mixtures = random.dirichlet(alpha, size)
    return from_lists(
        [random.choice(topic_word.shape[1], length, p=theta @ topic_word) for theta in mixtures]
    )


def match_topics(planted, learnt):
    """For each planted topic, the learnt one and the total variation distance between them."""
    distances = np.abs(planted[:, None] - learnt[None]).sum(axis=2) / 2
    rows, columns = linear_sum_assignment(distances)
    return columns, distances[rows, columns]


def from_probabilities(topic_word, alpha):
    """The scan's topics, from a K x V array."""
    phi = aligned_zeros(topic_word.shape[1], padded(len(alpha)))
    phi[:, : len(alpha)] = topic_word.T
    return Topics(phi, np.float32(alpha))


def short_table(size, seed=0, themes=THEMES):
    """Each text is a few words of one theme. `vector` is near that theme's own axis."""
    random, names = np.random.default_rng(seed), list(themes)
    numbers = random.integers(len(names), size=size)
    texts = ["The {} of {} and {} {}".format(*random.choice(themes[names[n]], 4)) for n in numbers]
    vectors = np.eye(8)[numbers] + random.normal(0, 0.1, (size, 8))
    ids = [f"{seed}-{row:05}" for row in range(size)]
    labels = [names[number] for number in numbers]
    return pa.table({"id": ids, "text": texts, "theme": labels, "vector": vectors.tolist()})
