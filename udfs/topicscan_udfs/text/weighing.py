"""What the jobs of all models share: they weigh each text by topic, or by class."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.columns import Columns
from topicscan_udfs.engine.jobs import Job
from topicscan_udfs.engine.texts import holds_tokens
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.text.columns import TOKEN_COLUMNS
from topicscan_udfs.text.locating import places
from topicscan_udfs.text.tokeniser import Tokeniser

NO_TOPIC = -1


class Coloured(NamedTuple):
    text: str | list[str | None]
    spans: np.ndarray  # of its known words: in characters, or in ready tokens
    topics: np.ndarray  # of those words


class Weighed(NamedTuple):
    """A batch as a model sees it. All but the weights is worked out on demand."""

    weights: np.ndarray  # documents x topics, with NaN for a document that has none
    columns: Callable[[], Columns]
    texts: Callable[[np.ndarray], pa.Array]  # of these rows, as people read them
    colour: Callable[[np.ndarray], list[Coloured]]


class ModelJob(Job):
    """The job that applies a model. Its state has the model's tokeniser as `tokenise`."""

    @property
    def summed(self) -> Sequence[str]:
        return TOKEN_COLUMNS.names

    @abstractmethod
    def weigh(self, state: Any, threads: int, texts: pa.Array, *stored: pa.Array) -> Weighed:
        """`stored` is the rows' graphs, if the corpus is of stored graphs."""

    def process(self, state: Any, threads: int, texts: pa.Array, *stored: pa.Array) -> Columns:
        return self.weigh(state, threads, texts, *stored).columns()


def known_words(tokenise: Tokeniser, texts: pa.Array) -> tuple[Documents, np.ndarray]:
    """The known words of the texts, and their spans."""
    forms = tokenise.forms(texts)
    spans = places(forms, holds_tokens(texts.type))[forms.codes >= 0]
    return tokenise(texts).documents, spans


def coloured(
    texts: pa.Array, offsets: np.ndarray, spans: np.ndarray, topics: np.ndarray
) -> list[Coloured]:
    return [
        Coloured(text, spans[first:end], topics[first:end])
        for text, (first, end) in zip(texts.to_pylist(), pairwise(offsets), strict=True)
    ]
