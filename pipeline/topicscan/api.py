"""The Python front, with no JVM: `topicscan.load`, and the models that it returns."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, Generic, TypeVar

import numpy as np
import pyarrow as pa

from topicscan.configuration import resolve_settings
from topicscan.engine.facts import CorpusFacts
from topicscan.engine.locations import arrow_location
from topicscan.lda.model import LdaModel
from topicscan.lda.settings import Method
from topicscan.registry import read_model
from topicscan.relevance.model import RelevanceModel
from topicscan.relevance.settings import ClassifyMethod
from topicscan_udfs.engine.columns import null_where
from topicscan_udfs.engine.statuses import oversized
from topicscan_udfs.engine.texts import holds_tokens
from topicscan_udfs.errors import InputError

Texts = Iterable[str | Sequence[str] | None]
Kind = TypeVar("Kind", LdaModel, RelevanceModel)


def _as_arrow(texts: Texts) -> pa.Array:
    wanted = "infer takes a list of texts, each a string, a list of strings or None"
    if isinstance(texts, str | bytes):
        raise InputError(f"{wanted}. Put a single text in a list.")
    try:
        rows = list(texts)
        # Arrow would take a string among lists for a list of its characters.
        if any(isinstance(row, str) for row in rows):
            return pa.array(rows, pa.large_string(), from_pandas=True)
        array = pa.array(rows, from_pandas=True)
        if array.null_count == len(array) or holds_tokens(array.type):
            return pa.array(rows, pa.large_list(pa.large_string()), from_pandas=True)
    except (pa.ArrowException, TypeError, UnicodeError) as error:
        raise InputError(f"{wanted}, and all of one kind: {error}") from None
    raise InputError(f"{wanted}, not {array.type}.")


def _usable(texts: Texts) -> pa.Array:
    array = _as_arrow(texts)
    return null_where(oversized(array), array)


class _LoadedModel(Generic[Kind]):
    """A model that needs no JVM. Threads may share one."""

    def __init__(self, model: Kind) -> None:
        self._model: Kind = model
        self._prepared: dict[str, Any] = {}  # by the method

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.model_id}>"

    def __reduce__(self) -> tuple[type, tuple[Kind]]:
        return type(self), (self._model,)

    @property
    def model_id(self) -> str:
        """The id that outputs of this model record."""
        return self._model.model_id

    @cached_property
    def vocabulary(self) -> list[str]:
        """The words, in the order of `topic_word`'s columns."""
        return list(self._model.vocabulary.words)

    @cached_property
    def topic_word(self) -> np.ndarray:
        """p(word | topic), or p(word | class), with a row for each. Each row sums to 1."""
        return self._model.topic_word()

    def _weights(self, texts: Texts, method: str, seed: int | None = None) -> np.ndarray:
        model = self._model
        flags = {f"{model.SECTION}.method": ("method", method), "seed": ("seed", seed)}
        corpus = CorpusFacts("the texts", model.vocabulary.lexicon.rules.ready_tokens)
        job = model.job(corpus, resolve_settings(flags=flags).for_model(model))
        if method not in self._prepared:
            self._prepared[method] = job.prepare()
        return job.weigh(self._prepared[method], 1, _usable(texts)).weights


class TopicModel(_LoadedModel[LdaModel]):
    """What `topicscan learn` or `topicscan gtrf` wrote."""

    @cached_property
    def topic_names(self) -> list[str]:
        """As the model's names.json gives them."""
        return list(self._model.names)

    def infer(
        self, texts: Texts, *, method: Method = "gibbs", seed: int | None = None
    ) -> np.ndarray:
        """The n x K float32 mixtures that `topicscan scan` writes, with NaN where it writes null.

        `method` and `seed` are the scan's `--method` and `--seed`. A graph model uses neither: it
        parses the texts as its own were parsed.
        """
        return self._weights(texts, method, seed)


class ClassModel(_LoadedModel[RelevanceModel]):
    """What `topicscan relevance` wrote."""

    @cached_property
    def labels(self) -> list[str] | list[int]:
        """In the order of `topic_word`'s rows and of `infer`'s columns."""
        return self._model.labels.to_pylist()

    def infer(self, texts: Texts, *, method: ClassifyMethod = "linear") -> np.ndarray:
        """The n x C float32 scores of `topicscan classify`, with NaN where it writes null."""
        return self._weights(texts, method)


def load(path: str | os.PathLike[str]) -> TopicModel | ClassModel:
    model: Any = read_model(arrow_location(path))
    return TopicModel(model) if model.SECTION == "scan" else ClassModel(model)
