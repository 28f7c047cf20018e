"""The models that `topicscan.load` returns."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache, cached_property
from typing import Generic, TypeVar

import numpy as np
import pyarrow as pa

from topicscan.configuration import resolve_settings
from topicscan.gtrf.model import GtrfModel
from topicscan.lda.model import LdaModel
from topicscan.registry import AnyModel
from topicscan.relevance.model import RelevanceModel
from topicscan.settings import ClassifyMethod, Method
from topicscan_udfs.engine.jobs import null_where, oversized
from topicscan_udfs.engine.texts import holds_tokens
from topicscan_udfs.errors import InputError
from topicscan_udfs.gtrf.inference import infer
from topicscan_udfs.gtrf.layout import lay_out
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.lda.inference import infer_mixtures
from topicscan_udfs.lda.topics import Topics, from_counts
from topicscan_udfs.relevance.scoring import Score
from topicscan_udfs.text.tokeniser import Tokeniser

Texts = Iterable[str | Sequence[str] | None]
Model = TypeVar("Model", LdaModel, RelevanceModel)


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


class _LoadedModel(Generic[Model]):
    """A model that needs no JVM. Threads may share one."""

    def __init__(self, model: Model) -> None:
        self._model: Model = model
        self._tokenising = threading.Lock()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.model_id}>"

    def __reduce__(self) -> tuple[type, tuple[Model]]:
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

    @cached_property
    def _tokenise(self) -> Tokeniser:
        return self._model.vocabulary.lexicon.tokeniser()

    def _documents(self, texts: Texts) -> Documents:
        with self._tokenising:
            return self._tokenise(_usable(texts)).documents


class TopicModel(_LoadedModel[LdaModel]):
    """What `topicscan learn` or `topicscan gtrf` wrote."""

    @cached_property
    def topic_names(self) -> list[str]:
        """As the model's names.json gives them."""
        return list(self._model.names)

    @cached_property
    def _topics(self) -> Topics:
        return from_counts(self._model.topics)

    def infer(
        self, texts: Texts, *, method: Method = "gibbs", seed: int | None = None
    ) -> np.ndarray:
        """The n x K float32 mixtures that `topicscan scan` writes, with NaN where it writes null.

        `method` and `seed` are the scan's `--method` and `--seed`. A graph model uses neither: it
        parses the texts as its own were parsed.
        """
        settings = resolve_settings(
            flags={"scan.method": ("method", method), "seed": ("seed", seed)}
        )
        if isinstance(model := self._model, GtrfModel):
            with self._tokenising:
                graphs, _ = model.reader().read(self._tokenise, 1, _usable(texts))
            return infer(lay_out(graphs), self._topics, model.coupling).mixtures
        inference = self._model.inference(settings.scan, settings.seed)
        return infer_mixtures(self._documents(texts), self._topics, inference)


class ClassModel(_LoadedModel[RelevanceModel]):
    """What `topicscan relevance` wrote."""

    @cached_property
    def labels(self) -> list[str] | list[int]:
        """In the order of `topic_word`'s rows and of `infer`'s columns."""
        return self._model.labels.to_pylist()

    @cached_property
    def _scores(self) -> Callable[[ClassifyMethod], Score]:
        return cache(lambda method: self._model.scorer(method).prepare())

    def infer(self, texts: Texts, *, method: ClassifyMethod = "linear") -> np.ndarray:
        """The n x C float32 scores of `topicscan classify`, with NaN where it writes null."""
        settings = resolve_settings(flags={"classify.method": ("method", method)})
        documents = self._documents(texts)
        scores = self._scores(settings.classify.method)(documents, 1)
        scores[documents.lengths == 0] = np.nan
        return scores


def public_model(model: AnyModel) -> TopicModel | ClassModel:
    return TopicModel(model) if isinstance(model, LdaModel) else ClassModel(model)
