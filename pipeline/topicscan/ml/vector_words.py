"""The words of a model that was fitted on vectors: their indices, or a given vocabulary."""

from collections.abc import Sequence
from dataclasses import replace
from unicodedata import normalize

import numpy as np

from topicscan.lda.model import LdaModel
from topicscan_udfs.errors import InputError

# In a model's provenance.
VECTOR_SIZE, WORDS_ARE_INDICES = "vector_size", "words_are_indices"


def as_tokens(vocabulary: Sequence[str], size: int) -> list[str]:
    """One distinct token for each index, spelt as the tokeniser would leave it.

    Spark's Tokenizer makes empty words, which would be skipped where MLlib counts them.
    """
    if len(vocabulary) != size:
        raise InputError(
            f"The vocabulary has {len(vocabulary):,} words, but the vectors' size is {size:,}. "
            "Give that of the CountVectorizerModel that made them."
        )
    tokens: dict[str, None] = {}
    for index, word in enumerate(vocabulary):
        token = normalize("NFC", word)
        while token in tokens or not token.strip():
            token += f"<{index}>"
        tokens[token] = None
    return [*tokens]


def with_words(model: LdaModel, tokens: Sequence[str]) -> LdaModel:
    """The model with words in place of its indices. It gives every vector the same mixture."""

    def named(indices: Sequence[str]) -> list[str]:
        return [tokens[int(index)] for index in indices]

    old = model.vocabulary
    lexicon = old.lexicon._replace(
        terms=named(old.lexicon.terms), common_terms=named(old.lexicon.common_terms)
    )
    return replace(
        model,
        vocabulary=replace(old, lexicon=lexicon, words=named(old.words)),
        provenance=model.provenance | {WORDS_ARE_INDICES: False},
        default_names={},  # These are made of indices.
        name_phrases=None,
    )


def indices_in(tokens: Sequence[str], model: LdaModel) -> np.ndarray:
    """Where each of the model's words stands in the vectors."""
    places = {token: index for index, token in enumerate(tokens)}
    try:
        return np.array([places[word] for word in model.vocabulary.words])
    except KeyError as word:
        raise InputError(
            f"The model has the word {word}, and the vocabulary does not. Give the vocabulary "
            "that it was fitted with."
        ) from None
