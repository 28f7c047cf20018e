"""Name each topic by a phrase that its documents use and the others do not."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import pyarrow as pa

from topicscan.lda.topics import WordTopics

Named = TypeVar("Named", bound=WordTopics)


def named_from_sample(model: Named, texts: pa.ChunkedArray) -> Named:
    return model


def group_names(model: WordTopics, groups: Sequence[Sequence[int]]) -> list[str]:
    return [model.names[group[0]] for group in groups]


def with_default_names(model: Named) -> Named:
    return replace(model, default_names=model.word_names() | model.default_names)
