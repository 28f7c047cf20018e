"""OneScanLDA: `learn` as an Estimator and `scan` as its Model, with the params of MLlib's LDA."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import ClassVar
from unicodedata import normalize

import numpy as np
import pyarrow as pa
from pyspark.ml import Estimator
from pyspark.ml.param import TypeConverters
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from topicscan.ml.stages import FeaturesColumn, Flags, param, working_on
from topicscan.ml.topics import TopicParams, TopicsModel, lda_plan
from topicscan.registry import WORD_TOPIC_KINDS
from topicscan.sections import MOST_WORDS, LearnSettings
from topicscan.settings import Settings
from topicscan.topics.corpus import sample_corpus
from topicscan.topics.model import TopicModel
from topicscan.workflows import fit
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.vectors import CountVectors

_FEW_SWEEPS = 50  # A smaller maxIter was probably meant for MLlib.
_UNUSED = "MLlib's. It is accepted with a warning, and not used."
_MLLIB_ONLY = {  # with MLlib's defaults
    "optimizer": "online",
    "learningOffset": 1024.0,
    "learningDecay": 0.51,
    "subsamplingRate": 0.05,
    "checkpointInterval": 10,
    "keepLastCheckpoint": True,
}


def _as_tokens(vocabulary: Sequence[str], size: int) -> list[str]:
    """Return one distinct token for each index, spelt as the tokeniser would leave it.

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


def _with_words(model: TopicModel, tokens: Sequence[str]) -> TopicModel:
    """Return the model with words in place of its indices. No vector's mixture changes."""

    def named(indices: Sequence[str]) -> list[str]:
        return [tokens[int(index)] for index in indices]

    old = model.vocabulary
    lexicon = old.lexicon._replace(
        terms=named(old.lexicon.terms), common_terms=named(old.lexicon.common_terms)
    )
    return replace(
        model,
        vocabulary=replace(old, lexicon=lexicon, words=named(old.words)),
        provenance=model.provenance.noting(words_are_indices=False),
        default_names={},  # These are made of indices.
        name_phrases=None,
    )


def _indices_in(tokens: Sequence[str], model: TopicModel) -> np.ndarray:
    """Return the index in the vectors of each of the model's words."""
    index_of = {token: index for index, token in enumerate(tokens)}
    try:
        return np.array([index_of[word] for word in model.vocabulary.words])
    except KeyError as word:
        raise InputError(
            f"The model has the word {word}, and the vocabulary does not. Give the vocabulary "
            "that it was fitted with."
        ) from None


def _for_vectors(settings: Settings, has_words: bool) -> Settings:
    """Adapt the settings. The vectorizer chose the words, so none is cut unless the user asks."""
    text = settings.text
    if text.phrases:
        raise InputError("text.phrases needs the order of the words, which vectors do not have.")
    needs_words = text.language or text.stop_words or text.stem or settings.learn.seed_words
    if needs_words and not has_words:
        raise InputError("Stop words, seed words and stemming need words. Give vocabulary.")
    text = text.with_defaults(
        min_docs=1, max_doc_share=1.0, max_words=MOST_WORDS, private_words=True
    )
    return settings.but(text=text)


def _to_floats(value: object) -> list[float]:
    return TypeConverters.toListFloat([value] if isinstance(value, Real) else value)


class _LdaParams(TopicParams):
    maxIter, getMaxIter, setMaxIter = param(
        "maxIter", "Gibbs sweeps over the sample.", TypeConverters.toInt
    )
    docConcentration, getDocConcentration, setDocConcentration = param(
        "docConcentration", "Fixes α, at one value for all topics. Else it is learnt.", _to_floats
    )
    topicConcentration, getTopicConcentration, setTopicConcentration = param(
        "topicConcentration", "Fixes β. Else it is learnt.", TypeConverters.toFloat
    )
    optimizeDocConcentration, getOptimizeDocConcentration, setOptimizeDocConcentration = param(
        "optimizeDocConcentration",
        "True learns α in spite of docConcentration. False fixes it, by default at 1 / k.",
        TypeConverters.toBoolean,
    )
    vocabulary, getVocabulary, setVocabulary = param(
        "vocabulary", "For vectors, the word of each index.", TypeConverters.toListString
    )
    optimizer, getOptimizer, setOptimizer = param(
        "optimizer",
        "The sampler is always Gibbs. With 'em', the priors are read as MLlib's: plus 1.",
    )
    learningOffset, getLearningOffset, setLearningOffset = param("learningOffset", _UNUSED, float)
    learningDecay, getLearningDecay, setLearningDecay = param("learningDecay", _UNUSED, float)
    subsamplingRate, getSubsamplingRate, setSubsamplingRate = param(
        "subsamplingRate", _UNUSED, float
    )
    checkpointInterval, getCheckpointInterval, setCheckpointInterval = param(
        "checkpointInterval", _UNUSED, int
    )
    keepLastCheckpoint, getKeepLastCheckpoint, setKeepLastCheckpoint = param(
        "keepLastCheckpoint", _UNUSED, bool
    )

    def _defaults(self) -> dict[str, object]:
        own = {"featuresCol": "features", "maxIter": LearnSettings().sweeps}
        return super()._defaults() | own | _MLLIB_ONLY | {"optimizeDocConcentration": True}

    def _tokens(self, size: int) -> list[str] | None:
        return None if self.getVocabulary() is None else _as_tokens(self.getVocabulary(), size)

    def _reading_vectors(self, features: FeaturesColumn, size: int) -> FeaturesColumn:
        tokens = self._tokens(size)
        words = tokens and pa.array(tokens, pa.string())
        return replace(features, vectors=CountVectors(features.name, size, words))


class OneScanLDAModel(_LdaParams, TopicsModel[TopicModel]):
    """A model that `OneScanLDA` fitted, or that `topicscan learn` wrote.

    It has the methods of MLlib's `LDAModel`, and `transform` adds `topicDistribution`.
    """

    _KINDS = WORD_TOPIC_KINDS

    def _defaults(self) -> dict[str, object]:
        is_of_vectors = self._fitted.provenance.vector_size is not None
        return super()._defaults() | {"featuresCol": "features" if is_of_vectors else "text"}

    def _vector_size(self) -> int | None:
        """Return the vectors' size, or None unless the model can tell which index is which word."""
        facts = self._fitted.provenance
        can_tell = facts.words_are_indices or self.getVocabulary() is not None
        return facts.vector_size if can_tell else None

    def _lacks_words(self) -> bool:
        return self._fitted.provenance.words_are_indices and not self.getVocabulary()

    def _model(self) -> TopicModel:
        if self._fitted.provenance.words_are_indices and (tokens := self._tokens(self.vocabSize())):
            return _with_words(self._fitted, tokens)
        return self._fitted

    def _features(self, dataset: DataFrame) -> FeaturesColumn:
        features = super()._features(dataset)
        if not features.holds_vectors:
            if self._lacks_words():
                raise InputError(
                    f"The model was fitted on vectors, and {features.name!r} holds none. For "
                    "lists of tokens, first give it its words with setVocabulary."
                )
            return features
        if size := self._vector_size():
            return self._reading_vectors(features, size)
        has_size = self._fitted.provenance.vector_size is not None
        raise InputError(
            f"The model cannot tell which words the vectors of {features.name!r} count. "
            + ("Use setVocabulary." if has_size else "It was fitted on text, so give it that.")
        )

    def _term_indices(self) -> np.ndarray:
        if not (size := self._vector_size()):
            return super()._term_indices()
        if tokens := self._tokens(size):
            return _indices_in(tokens, self._model())
        return np.array(self._fitted.vocabulary.words, np.int64)

    def vocabSize(self) -> int:
        """Return the size of the vectors, or for a model of texts the number of its words."""
        return self._vector_size() or super().vocabSize()

    def describeTopics(self, maxTermsPerTopic: int = 10) -> DataFrame:
        """Return each `topic` with its `termIndices`, `termWeights` and `terms`, heaviest first.

        A model that was fitted on vectors has `terms` only if `vocabulary` is set.
        """
        topics = super().describeTopics(maxTermsPerTopic)
        return topics.drop("terms") if self._lacks_words() else topics


class OneScanLDA(
    _LdaParams, Estimator[OneScanLDAModel], DefaultParamsReadable, DefaultParamsWritable
):
    """Finds `k` topics by LDA in vectors of counts, texts or lists of tokens.

    It takes the params of MLlib's `LDA`, but `maxIter` counts Gibbs sweeps, and the priors are
    learnt unless you set them. For vectors, `vocabulary` gives the word of each index.

    Examples:
        >>> model = OneScanLDA(k=20, seed=1).fit(vectors)
        >>> model.describeTopics(5).show()
    """

    _SETTING_OF: ClassVar = {"k": "learn.topics", "maxIter": "learn.sweeps"}

    def _flags(self, names: Mapping[str, str]) -> Flags:
        flags = super()._flags(names)
        shift = 1.0 if self.getOptimizer().lower() == "em" else 0.0  # EM takes each prior plus 1.
        alphas, is_said = self.getDocConcentration(), self.isSet("optimizeDocConcentration")
        learns_alpha = self.getOptimizeDocConcentration() if is_said else None
        if alphas and not learns_alpha:
            if len(set(alphas)) > 1:
                raise InputError(
                    "docConcentration must be the same for all topics. Leave it out, and each "
                    "topic's own is learnt."
                )
            flags["learn.alpha"] = "docConcentration", alphas[0] - shift
        elif learns_alpha is False:
            _, k = flags.get("learn.topics", ("k", self.getK()))
            if not isinstance(k, int):
                raise InputError("optimizeDocConcentration=False needs one k, or docConcentration.")
            flags.setdefault("learn.alpha", ("k", 1 / max(1, k)))
        if (beta := self.getTopicConcentration()) is not None:
            flags["learn.beta"] = "topicConcentration", beta - shift
        return flags

    def _warn_of_mllib_habits(self, sweeps: int) -> None:
        if unused := [name for name in _MLLIB_ONLY if self.isSet(name)]:
            message = f"OneScanLDA is a Gibbs sampler, and has no use for {', '.join(unused)}."
            warnings.warn(message, stacklevel=4)
        if sweeps < _FEW_SWEEPS:
            message = (
                f"maxIter counts Gibbs sweeps, and {sweeps} are few. Leave it out for "
                f"{LearnSettings().sweeps}, which give better topics."
            )
            warnings.warn(message, stacklevel=4)

    def _fit(self, dataset: DataFrame) -> OneScanLDAModel:
        settings, facts = self._settings(), {}
        self._warn_of_mllib_habits(settings.learn.sweeps)
        with working_on(dataset):
            features = self._features(dataset)
            if features.holds_vectors:
                size = features.vector_size()
                features = self._reading_vectors(features, size)
                facts = {"vector_size": size, "words_are_indices": self.getVocabulary() is None}
                settings = _for_vectors(settings, has_words=self.getVocabulary() is not None)
            elif self.getVocabulary() is not None:
                raise InputError(f"A vocabulary is for vectors, and {features.name!r} holds none.")
            corpus = features.corpus()
            plan = lda_plan(corpus, settings)
            model = fit(sample_corpus(corpus, plan), plan)
        fitted = OneScanLDAModel(model.noting(**facts))
        return fitted._made_by(self)._setDefault(featuresCol=self.getFeaturesCol())
