"""What the models of Themes, OneScanLDA and GTRF share: MLlib's LDAModel, on our topics."""

from dataclasses import replace
from typing import Any, Self, TypeVar

import numpy as np
import pyarrow as pa
from pyspark.ml.linalg import DenseMatrix, DenseVector
from pyspark.ml.param import TypeConverters
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from topicscan.engine.corpus import Corpus
from topicscan.engine.versions import from_arrow
from topicscan.lda.model import LdaModel
from topicscan.lda.plan import TopicPlan, plan_topics
from topicscan.ml.evaluator import COMPLETION_FIELDS, completion_totals
from topicscan.ml.frames import FeaturesColumn, small_files, vector_column, with_outputs, working_on
from topicscan.ml.params import StageParams, param
from topicscan.ml.persistence import StoredModel
from topicscan.settings import Settings
from topicscan_udfs.engine.statuses import STATUS
from topicscan_udfs.errors import InputError
from topicscan_udfs.lda.completion import LOG_SCALE

Fitted = TypeVar("Fitted", bound=LdaModel)


def _to_topics(value: Any) -> int | list[int] | str:
    if isinstance(value, str):
        return value
    is_several = isinstance(value, list | tuple | range)
    return TypeConverters.toListInt(value) if is_several else TypeConverters.toInt(value)


def _only_of_em(name: str) -> InputError:
    return InputError(
        f"{name} belongs to MLlib's EM optimiser, which topicscan does not use. To compare "
        "models, use logLikelihood(dataset) or logPerplexity(dataset)."
    )


def plan_for(corpus: Corpus, settings: Settings) -> TopicPlan:
    """For an Estimator that is always LDA."""
    if key := settings.embedding.given or (settings.learn.learner == "themes" and "learn.learner"):
        raise InputError(f"The setting {key} asks for themes, so use the Estimator Themes.")
    own = settings.text, settings.learn, settings.seed
    return plan_topics(corpus.facts, *own, small_files(corpus.frame))


class TopicParams(StageParams):
    k, getK, setK = param(
        "k", 'The number of topics, a list of them to choose from, or "auto".', _to_topics
    )
    topicDistributionCol, getTopicDistributionCol, setTopicDistributionCol = param(
        "topicDistributionCol", "The mixture, as a vector. All zeros if no word is known."
    )
    completionCol, getCompletionCol, setCompletionCol = param(
        "completionCol", "If named, a column of held-out scores, for PerplexityEvaluator."
    )

    def _defaults(self) -> dict[str, Any]:
        own = {"k": 10, "topicDistributionCol": "topicDistribution", "completionCol": ""}
        return super()._defaults() | own


class TopicsModel(TopicParams, StoredModel[Fitted]):
    def _features(self, dataset: DataFrame) -> FeaturesColumn:
        return FeaturesColumn(dataset, self.getFeaturesCol())

    def _more_columns(self) -> dict[str, str]:
        """Other columns of the scan to give, by the names that they get."""
        return {}

    def _term_indices(self) -> np.ndarray:
        """Each of the model's words' index, as the user knows it."""
        return np.arange(self.vocabSize())

    def _defaults(self) -> dict[str, Any]:
        return super()._defaults() | {"k": self.getK(), "seed": self._fitted.seed}

    def getK(self) -> int:
        """The number of topics that the model has, however it was chosen."""
        return self._fitted.size

    def _completion(self, features: FeaturesColumn) -> Column:
        scores = self._model().scoring_job(features.facts, self._job_settings())
        if features.vectors:
            features = replace(features, vectors=features.vectors._replace(mix=True))
        names = ("log_likelihood", "scored_tokens", "token_count", "unknown_token_count")
        found = features.results(scores, *names)
        logs, scored, tokens, unknown = (F.coalesce(found[name], F.lit(0)) for name in names)
        fields = zip(COMPLETION_FIELDS, (logs / LOG_SCALE, scored, tokens - unknown), strict=True)
        return F.struct(*(value.alias(name) for name, value in fields))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        with working_on(dataset):
            features, topics = self._features(dataset), self.getK()
            scan, more = (
                self._model().job(features.facts, self._job_settings()),
                self._more_columns(),
            )
            found = features.results(scan, "topics", *more.values())
            weights = F.coalesce(found["topics"], F.array_repeat(F.lit(0.0), topics))
            outputs = [
                (self.getTopicDistributionCol(), *vector_column(weights, topics)),
                (self.getStatusCol(), found[STATUS], {}),
                *((name, found[result], {}) for name, result in more.items()),
            ]
            if name := self.getCompletionCol():
                outputs.append((name, self._completion(features), {}))
            return with_outputs(dataset, outputs)

    def _scores(self, dataset: DataFrame) -> tuple[float, int]:
        with working_on(dataset):
            return completion_totals(dataset, self._completion(self._features(dataset)))

    def logPerplexity(self, dataset: DataFrame) -> float:
        """The logarithm of the perplexity of `topicscan evaluate`. Lower is better."""
        return self._scores(dataset)[0]

    def logLikelihood(self, dataset: DataFrame) -> float:
        """Minus `logPerplexity`, times the number of known words."""
        log_perplexity, known_tokens = self._scores(dataset)
        return -log_perplexity * known_tokens

    def isDistributed(self) -> bool:
        return False

    def toLocal(self) -> Self:
        """It is local already."""
        return self

    def getCheckpointFiles(self) -> list[str]:
        """The sampler leaves none."""
        return []

    def trainingLogLikelihood(self) -> float:
        raise _only_of_em("trainingLogLikelihood")

    def logPrior(self) -> float:
        raise _only_of_em("logPrior")

    def vocabSize(self) -> int:
        return len(self._fitted.vocabulary.words)

    def estimatedDocConcentration(self) -> DenseVector:
        return DenseVector(self._fitted.shown.alpha.copy())

    def topicsMatrix(self) -> DenseMatrix:
        """vocabSize x k. A column is p(word | topic), and sums to 1."""
        by_topic = np.zeros((self.getK(), self.vocabSize()))
        by_topic[:, self._term_indices()] = self._fitted.topic_word()
        return DenseMatrix(self.vocabSize(), self.getK(), by_topic.ravel())

    def describeTopics(self, maxTermsPerTopic: int = 10) -> DataFrame:
        """topic, termIndices and termWeights, heaviest first; and terms, if the words are known."""
        if maxTermsPerTopic < 1:
            raise InputError(f"maxTermsPerTopic must be 1 or more, not {maxTermsPerTopic}.")
        model, indices = self._model(), self._term_indices()
        counts, beta = model.word_counts()
        rows = []
        for topic in range(self.getK()):  # One at a time, since K x V may not fit in memory.
            weights = counts[[topic]].toarray()[0] + beta
            best = np.argsort(-weights, kind="stable")[:maxTermsPerTopic]
            terms = [model.vocabulary.words[word] for word in best]
            rows.append((topic, indices[best], weights[best] / weights.sum(), terms))
        kinds = {
            "topic": pa.int32(),
            "termIndices": pa.list_(pa.int32()),
            "termWeights": pa.list_(pa.float64()),
            "terms": pa.list_(pa.string()),
        }
        table = pa.table([*map(list, zip(*rows, strict=True))], schema=pa.schema(kinds))
        return from_arrow(SparkSession.active(), table)
