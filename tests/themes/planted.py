"""Short texts with known themes."""

from string import ascii_lowercase

import numpy as np
import pyarrow as pa

from topicscan.text.word_counts import discover_words
from topicscan.themes.fit import fit_themes
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon

SMALL_WORDS = ["the", "is", "my", "has", "not", "on", "of"]
RULES = TextRules(frozenset(SMALL_WORDS))
VAGUE = 25  # the theme whose words all the others use too


def word(theme, rank):
    return ascii_lowercase[theme] + ascii_lowercase[rank // 26] + ascii_lowercase[rank % 26] + "o"


def planted(themes, size, seed=0, shares=None):
    """Texts and their themes. Each has five words of its theme, two vague ones and two small."""
    random, zipf = np.random.default_rng(seed), 1 / np.arange(2, 42)
    labels = random.choice(themes, size, p=shares)
    ranks = random.choice(len(zipf), (size, 7), p=zipf / zipf.sum())
    texts = [
        [*map(word, [label] * 5 + [VAGUE] * 2, own), *random.choice(SMALL_WORDS, 2)]
        for label, own in zip(labels, ranks, strict=True)
    ]
    return [" ".join(random.permutation(text)) for text in texts], labels


def column(texts):
    return pa.chunked_array([pa.array(texts, pa.string())])


def lexicon_of(texts):
    return Lexicon(RULES, sorted(discover_words(column(texts), RULES)[1]))


def learn(texts, topics, seed=0, threads=1, **options):
    return fit_themes(column(texts), lexicon_of(texts), topics, seed, threads, **options)
