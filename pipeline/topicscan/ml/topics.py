"""The Estimators Themes and GTRF, and what all topic models share in pyspark.ml."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self, TypeVar, cast

import numpy as np
import pyarrow as pa
from pyspark.ml import Estimator
from pyspark.ml.evaluation import Evaluator
from pyspark.ml.linalg import DenseMatrix, DenseVector
from pyspark.ml.param import TypeConverters
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from topicscan.gtrf.fit import (
    chosen_parser,
    first_model,
    fit_gtrf,
    for_parser,
    graphs_of,
    settled_on,
)
from topicscan.gtrf.model import GtrfModel, check_no_phrases
from topicscan.lda.model import learn_lda
from topicscan.ml.stages import (
    EmbeddingParams,
    FeaturesColumn,
    Flags,
    KeywordParams,
    StageParams,
    StoredModel,
    column_or_field,
    param,
    small_files,
    vector_column,
    with_outputs,
    working_on,
)
from topicscan.registry import plan_learning
from topicscan.sections import GtrfSettings
from topicscan.settings import Settings
from topicscan.spark.cluster import from_arrow
from topicscan.spark.jobs import Corpus
from topicscan.themes.model import ThemesModel as StoredThemes
from topicscan.topics.corpus import sample_corpus
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import TopicPlan
from topicscan.workflows import fit
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.jobs import STATUS
from topicscan_udfs.topics.jobs import CONFIDENCE
from topicscan_udfs.topics.scores import LOG_SCALE

_COMPLETION_FIELDS = ("logLikelihood", "scoredTokens", "knownTokens")

_Fitted = TypeVar("_Fitted", bound=TopicModel)


def _completion_totals(dataset: DataFrame, completion: Column) -> tuple[float, int]:
    """Return the logarithm of the perplexity, and the number of known words."""
    logs, *tokens = (F.col("scores")[name] for name in _COMPLETION_FIELDS)
    # Summed as integers, so that the order of the rows changes no bit.
    sums = map(F.sum, [(logs * LOG_SCALE).cast("long"), *tokens])
    [(total, scored, known)] = dataset.select(completion.alias("scores")).agg(*sums).collect()
    if not scored:
        raise InputError(
            "No document can be scored. That takes two known words, or for GTRF two sentences."
        )
    return -total / LOG_SCALE / scored, known


class PerplexityEvaluator(KeywordParams, Evaluator, DefaultParamsReadable, DefaultParamsWritable):
    """Scores a `OneScanLDA` or a `GTRF` by its perplexity on held-out words.

    Give the Estimator the same `completionCol`, which here is `"completion"` by default.

    Examples:
        >>> lda = OneScanLDA(completionCol="completion")
        >>> CrossValidator(estimator=lda, estimatorParamMaps=grid, evaluator=PerplexityEvaluator())
    """

    completionCol, getCompletionCol, setCompletionCol = param(
        "completionCol", "The topic model's column of held-out scores."
    )

    def _defaults(self) -> dict[str, object]:
        return {"completionCol": "completion"}

    def isLargerBetter(self) -> bool:
        """Return `False`, since a lower perplexity is better."""
        return False

    def _evaluate(self, dataset: DataFrame) -> float:
        name = self.getCompletionCol()
        with working_on(dataset):
            if (completion := column_or_field(dataset, name)) is None:
                raise InputError(
                    f"There is no column {name!r}. Give the topic model completionCol={name!r}."
                )
            return math.exp(_completion_totals(dataset, completion)[0])


def _to_topics(value: object) -> int | list[int] | str:
    if isinstance(value, str):
        return value
    is_several = isinstance(value, list | tuple | range)
    return TypeConverters.toListInt(value) if is_several else TypeConverters.toInt(value)


def _only_of_em(name: str) -> InputError:
    return InputError(
        f"{name} belongs to MLlib's EM optimiser, which topicscan does not use. To compare "
        "models, use logLikelihood(dataset) or logPerplexity(dataset)."
    )


def _plan(corpus: Corpus, settings: Settings, learner: str) -> TopicPlan:
    settings = settings.but(learn=settings.learn.but(learner=learner))
    return plan_learning(corpus.facts, settings, small_files(corpus.frame))._replace(corpus=corpus)


def lda_plan(corpus: Corpus, settings: Settings) -> TopicPlan:
    """Plan the learning of an Estimator that is always LDA."""
    if key := settings.embedding.given or (settings.learn.learner == "themes" and "learn.learner"):
        raise InputError(f"The setting {key} asks for themes, so use the Estimator Themes.")
    return _plan(corpus, settings, "lda")


class TopicParams(StageParams):
    k, getK, setK = param(
        "k", 'The number of topics, a list of them to choose from, or "auto".', _to_topics
    )
    topicDistributionCol, getTopicDistributionCol, setTopicDistributionCol = param(
        "topicDistributionCol", "The mixture, as a vector. All zeros if no word is known."
    )
    topicNameCol, getTopicNameCol, setTopicNameCol = param(
        "topicNameCol", "If named, a column of the largest topic's name, or null if there is none."
    )
    completionCol, getCompletionCol, setCompletionCol = param(
        "completionCol", "If named, a column of held-out scores, for PerplexityEvaluator."
    )

    def _defaults(self) -> dict[str, object]:
        own = {"k": 10, "topicDistributionCol": "topicDistribution", "completionCol": ""}
        return super()._defaults() | own | {"topicNameCol": ""}

    def _flags(self, names: Mapping[str, str]) -> Flags:
        flags = super()._flags(names)
        return flags | {"scan.names": ("topicNameCol", bool(self.getTopicNameCol()))}


class TopicsModel(TopicParams, StoredModel[_Fitted]):
    """The methods of MLlib's LDAModel, for every kind of topic model."""

    def _more_columns(self) -> dict[str, str]:
        """Return the scan's other columns to give, by the names that they get."""
        return {}

    def _term_indices(self) -> np.ndarray:
        """Return the index of each of the model's words, as the user knows it."""
        return np.arange(self.vocabSize())

    def _defaults(self) -> dict[str, object]:
        return super()._defaults() | {"k": self.getK(), "seed": self._fitted.seed}

    def getK(self) -> int:
        """Return the number of topics that the model has, however it was chosen."""
        return self._fitted.size

    def _completion(self, features: FeaturesColumn) -> Column:
        scores = self._model().scoring_job(features.facts, self._job_settings())
        if features.vectors:
            features = replace(features, vectors=features.vectors._replace(mix=True))
        names = ("log_likelihood", "scored_tokens", "token_count", "unknown_token_count")
        found = features.results(scores, *names)
        logs, scored, tokens, unknown = (F.coalesce(found[name], F.lit(0)) for name in names)
        fields = zip(_COMPLETION_FIELDS, (logs / LOG_SCALE, scored, tokens - unknown), strict=True)
        return F.struct(*(value.alias(name) for name, value in fields))

    def _transform(self, dataset: DataFrame) -> DataFrame:
        with working_on(dataset):
            features, topics = self._features(dataset), self.getK()
            scan = self._model().job(features.facts, self._job_settings())
            named = self._more_columns() | {self.getTopicNameCol(): "topic_name"}
            more = {name: result for name, result in named.items() if name}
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
            return _completion_totals(dataset, self._completion(self._features(dataset)))

    def logPerplexity(self, dataset: DataFrame) -> float:
        """Return the logarithm of the perplexity on `dataset`. Lower is better.

        As in `topicscan evaluate`, half of each document is predicted from the other half. Do not
        compare it with MLlib's bound.
        """
        return self._scores(dataset)[0]

    def logLikelihood(self, dataset: DataFrame) -> float:
        """Return minus `logPerplexity`, times the number of known words in `dataset`."""
        log_perplexity, known_tokens = self._scores(dataset)
        return -log_perplexity * known_tokens

    def isDistributed(self) -> bool:
        """Return `False`, since the model is always on the driver."""
        return False

    def toLocal(self) -> Self:
        """Return this model, which is local already."""
        return self

    def getCheckpointFiles(self) -> list[str]:
        """Return an empty list, since fitting leaves no checkpoints."""
        return []

    def trainingLogLikelihood(self) -> float:
        """Raise `InputError`, since only MLlib's EM has this. Use `logLikelihood` instead."""
        raise _only_of_em("trainingLogLikelihood")

    def logPrior(self) -> float:
        """Raise `InputError`, since only MLlib's EM has this."""
        raise _only_of_em("logPrior")

    def vocabSize(self) -> int:
        """Return the number of words that the model knows."""
        return len(self._fitted.vocabulary.words)

    def estimatedDocConcentration(self) -> DenseVector:
        """Return α, the prior of a document's topics, with a value for each topic."""
        return DenseVector(self._fitted.shown.alpha.copy())

    def topicsMatrix(self) -> DenseMatrix:
        """Return a `vocabSize` × `k` matrix. A column is a topic's word probabilities."""
        by_topic = np.zeros((self.getK(), self.vocabSize()))
        by_topic[:, self._term_indices()] = self._fitted.topic_word()
        return DenseMatrix(self.vocabSize(), self.getK(), by_topic.ravel())

    def describeTopics(self, maxTermsPerTopic: int = 10) -> DataFrame:
        """Return each `topic` with its `termIndices`, `termWeights` and `terms`, heaviest first."""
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


class _ThemesParams(TopicParams, EmbeddingParams):
    predictionCol, getPredictionCol, setPredictionCol = param(
        "predictionCol", "The most probable theme's number, or null if the row has none."
    )
    confidenceCol, getConfidenceCol, setConfidenceCol = param(
        "confidenceCol", "If named, a column of how surely the row is about any of the themes."
    )
    minConfidence, getMinConfidence, setMinConfidence = param(
        "minConfidence",
        "A row below it gets no theme. By default, the model's own limit.",
        TypeConverters.toFloat,
    )

    _SETTING_OF: ClassVar[Mapping[str, str]] = {"minConfidence": "scan.min_confidence"}

    def _defaults(self) -> dict[str, object]:
        return super()._defaults() | {"predictionCol": "prediction", "confidenceCol": ""}


class ThemesModel(_ThemesParams, TopicsModel[StoredThemes]):
    """A model that `Themes` fitted, or that `topicscan learn --learner themes` wrote.

    `transform` adds `prediction`, which is the theme's number or null, and `topicDistribution`.
    """

    _KINDS = (StoredThemes,)

    def _flags(self, names: Mapping[str, str]) -> Flags:
        flags, scope = super()._flags(names), self._fitted.scope
        if self.getConfidenceCol():  # A limit asks for the column, so the model's own is given.
            flags.setdefault("scan.min_confidence", ("confidenceCol", scope.limit if scope else 0))
        return flags

    def _more_columns(self) -> dict[str, str]:
        return {self.getPredictionCol(): "top_topic", self.getConfidenceCol(): CONFIDENCE}


class Themes(_ThemesParams, Estimator[ThemesModel], DefaultParamsReadable, DefaultParamsWritable):
    """Finds `k` themes in short texts or lists of tokens, and gives each row one of them.

    `k` is `"auto"` by default, as it is for the commands.

    A row below `minConfidence` gets no theme. To learn from embeddings, name a
    sentence-transformers model as `encoder`, or a column of vectors as `embeddingCol`.

    Examples:
        >>> model = Themes(k=20, featuresCol="text").fit(tickets)
        >>> model.transform(tickets).select("text", "prediction")
    """

    _SETTING_OF: ClassVar = {"k": "learn.topics", **_ThemesParams._SETTING_OF}

    def _defaults(self) -> dict[str, object]:
        return super()._defaults() | {"k": "auto"}

    def _fit(self, dataset: DataFrame) -> ThemesModel:
        settings = self._settings()
        with working_on(dataset):
            corpus = self._features(dataset).corpus(embeddings=settings.embedding.column)
            plan = _plan(corpus, settings, "themes")
            model = fit(sample_corpus(corpus, plan), plan)
        return ThemesModel(cast(StoredThemes, model))._made_by(self)


class _GtrfParams(TopicParams):
    maxIter, getMaxIter, setMaxIter = param(
        "maxIter", "The most rounds of EM.", TypeConverters.toInt
    )
    coupling, getCoupling, setCoupling = param("coupling", "edge, global or none.")
    parser, getParser, setParser = param("parser", "neighbours, spacy, stanza or conllu.")

    def _defaults(self) -> dict[str, object]:
        usual = GtrfSettings()
        own = {"maxIter": usual.rounds, "coupling": usual.coupling, "parser": "neighbours"}
        return super()._defaults() | own


class GTRFModel(_GtrfParams, TopicsModel[GtrfModel]):
    """A model that `GTRF` fitted, or that `topicscan gtrf` wrote.

    `transform` parses texts as the model's own were parsed, and adds `topicDistribution`.
    """

    _KINDS = (GtrfModel,)

    def _defaults(self) -> dict[str, object]:
        own = {"coupling": self._fitted.coupling.name, "parser": self._fitted.parser.name}
        return super()._defaults() | own


class GTRF(_GtrfParams, Estimator[GTRFModel], DefaultParamsReadable, DefaultParamsWritable):
    """Finds `k` topics in texts, such that linked words tend to share a topic.

    `parser` makes the links: `"neighbours"`, `"spacy"`, `"stanza"` or `"conllu"`. `coupling` is
    `"edge"`, `"global"` or `"none"`, and `maxIter` is the most rounds of EM.

    Examples:
        >>> model = GTRF(k=20, parser="neighbours").fit(documents)
    """

    _SETTING_OF: ClassVar = {
        "k": "learn.topics",
        "maxIter": "gtrf.rounds",
        "coupling": "gtrf.coupling",
        "parser": "parse.parser",
    }

    def _fit(self, dataset: DataFrame) -> GTRFModel:
        settings = self._settings()
        check_no_phrases(settings.text.phrases)
        with working_on(dataset):
            texts = self._features(dataset).corpus()
            parser = chosen_parser(texts.facts, settings.parse, settings.text)
            plan = lda_plan(texts, settings.but(text=for_parser(settings.text, parser)))
            rules, text, *_ = settled_on(texts, plan.rules, plan.text, plan.seed)
            plan = plan._replace(rules=rules, text=text)
            with graphs_of(texts, parser, plan.rules) as graphs:
                start = learn_lda(sample_corpus(graphs, plan), plan._replace(corpus=graphs))
                model = first_model(graphs, start, parser, settings.gtrf)
                return GTRFModel(fit_gtrf(graphs, model, settings.gtrf))._made_by(self)
