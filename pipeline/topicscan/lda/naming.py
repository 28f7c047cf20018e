"""Name each topic by a phrase that its documents use and the others do not."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count, pairwise
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.engine.facts import CorpusFacts
from topicscan.lda.layer import Layer
from topicscan.lda.settings import ScanSettings
from topicscan.lda.topics import WordTopics
from topicscan.models.settings import JobSettings
from topicscan_udfs.engine.texts import first_bytes, holds_tokens
from topicscan_udfs.lda.name_phrases import name_phrases, phrase_scores
from topicscan_udfs.lda.topics import ranked_columns
from topicscan_udfs.text.common_phrases import common_phrases
from topicscan_udfs.text.rules import fold

if TYPE_CHECKING:
    from topicscan.lda.model import LdaModel

Named = TypeVar("Named", bound=WordTopics)
Learnt = TypeVar("Learnt", bound="LdaModel")

SIGNING_WORDS = "signing_words"  # in a model's provenance: the numbers of signatures' words

# How much of the sample is searched for phrases.
_BYTES, _BYTES_PER_TOPIC, _MOST_BYTES = 4 << 20, 32 << 10, 32 << 20
_CANDIDATES = 12
_STEM_LETTERS = 5  # Names whose words begin alike read as the same name.


def named_from_sample(model: Learnt, texts: pa.ChunkedArray) -> Learnt:
    """With the phrases that its names will be chosen from. It must have no edits yet."""
    corpus = CorpusFacts("the sample", holds_tokens(texts.type))
    job = model.job(corpus, JobSettings(ScanSettings()))
    state = job.prepare()
    texts = first_bytes(texts, min(_BYTES + _BYTES_PER_TOPIC * model.size, _MOST_BYTES))
    lexicon = model.vocabulary.lexicon
    common = common_phrases(texts, lexicon.rules)
    phrases = name_phrases(
        texts, common, lexicon, model.topics.counts, lambda some: job.weigh(state, 1, some).weights
    )
    signing = set(common.signing_words)
    numbers = [n for n, word in enumerate(model.vocabulary.words) if signing & {*word.split()}]
    return replace(model, name_phrases=phrases).noting(**{SIGNING_WORDS: numbers})


def _key(name: str, stop_words: Collection[str]) -> frozenset[str]:
    words = re.findall(r"[\w+#]+", fold(name))
    full = [word for word in words if word not in stop_words] or words
    return frozenset(word.removesuffix("s")[:_STEM_LETTERS] for word in full)


def _candidates(model: WordTopics, layer: Layer, most: int) -> list[list[tuple[float, str]]]:
    if not (phrases := model.name_phrases):
        return [[] for _ in layer.parts]
    phrases = phrases._replace(counts=layer.summed(phrases.counts))
    scores = phrase_scores(phrases, model.vocabulary.lexicon, layer.summed(model.topics.counts))
    return [
        [(float(scores.data[at]), phrases.texts[scores.indices[at]]) for at in best]
        for start, end in pairwise(scores.indptr)
        for best in [start + np.argsort(-scores.data[start:end], kind="stable")[:most]]
    ]


def best_phrases(model: WordTopics, most: int) -> list[list[str]]:
    return [[text for _, text in row] for row in _candidates(model, model.layer, most)]


def _word_name(model: WordTopics, counts: csr_array, taken: Collection[str]) -> str:
    """Its first three words that sign nothing, or as many more as make it unlike the others."""
    signing = set(model.provenance.get(SIGNING_WORDS, ()))
    ranked = ranked_columns(counts, _CANDIDATES + len(signing))[0]
    words = [model.vocabulary.words[word] for word in ranked if word not in signing]
    names = [", ".join(words[:size]) or "empty topic" for size in range(3, _CANDIDATES)]
    numbered = (f"{names[0]} ({number})" for number in count(2))
    return next((name for name in names if name not in taken), None) or next(
        name for name in numbered if name not in taken
    )


def _names_for(
    model: WordTopics, layer: Layer, known: Mapping[int, str], taken: Collection[str] = ()
) -> dict[int, str]:
    """For the layer's topics that are not `known`. The topic that a phrase suits best gets it."""
    if len(names := dict(known)) == layer.size:
        return names
    stop_words = model.vocabulary.lexicon.rules.stop_words
    keys = {_key(name, stop_words) for name in (*names.values(), *taken)}
    offers = (
        (-score, topic, text)
        for topic, row in enumerate(_candidates(model, layer, _CANDIDATES))
        for score, text in row
    )
    for _, topic, text in sorted(offers):
        if topic not in names and (key := _key(text, stop_words)) not in keys:
            names[topic] = text
            keys.add(key)
    used = {*names.values(), *taken}
    if unnamed := [topic for topic in range(layer.size) if topic not in names]:
        by_topic = layer.summed(model.topics.counts).T.tocsr()
        for topic in unnamed:
            used.add(names.setdefault(topic, _word_name(model, by_topic[[topic]], used)))
    return dict(sorted(names.items()))


def with_default_names(model: Named) -> Named:
    """The default names that it has already stay as they are."""
    names = _names_for(model, model.layer, model.default_names, model.given_names.values())
    return replace(model, default_names=names)


def group_names(model: WordTopics, groups: Sequence[Sequence[int]]) -> list[str]:
    """The default names that these groups of its topics would have, if each were merged."""
    known = {new: model.names[old] for new, (old, *others) in enumerate(groups) if not others}
    layer = model.layer.then(Layer.of_groups(groups, model.size))
    return [*_names_for(model, layer, known).values()]
