"""Themes: `learn --learner themes` as an Estimator, and `scan` as its Model."""

from collections.abc import Mapping
from typing import Any, ClassVar, cast

from pyspark.ml import Estimator
from pyspark.ml.param import TypeConverters
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from topicscan.lda.from_input import learn_from_corpus
from topicscan.learners import planned
from topicscan.ml.frames import FeaturesColumn, small_files, working_on
from topicscan.ml.params import EmbeddingParams, Flags, param
from topicscan.ml.topics import TopicParams, TopicsModel
from topicscan.themes import model as themes
from topicscan_udfs.themes.jobs import CONFIDENCE


class _ThemesParams(TopicParams, EmbeddingParams):
    predictionCol, getPredictionCol, setPredictionCol = param(
        "predictionCol", "The most probable theme's number, or null if the row has none."
    )
    confidenceCol, getConfidenceCol, setConfidenceCol = param(
        "confidenceCol", "If named, a column of how surely the row is about any of the themes."
    )
    minConfidence, getMinConfidence, setMinConfidence = param(
        "minConfidence", "A row below it is unsure, and gets no theme.", TypeConverters.toFloat
    )

    _SETTING_OF: ClassVar[Mapping[str, str]] = {"minConfidence": "scan.min_confidence"}

    def _defaults(self) -> dict[str, Any]:
        return super()._defaults() | {"predictionCol": "prediction", "confidenceCol": ""}

    def _flags(self, names: Mapping[str, str]) -> Flags:
        flags = super()._flags(names)
        if self.getConfidenceCol():
            flags.setdefault("scan.min_confidence", ("confidenceCol", 0))
        return flags


class ThemesModel(_ThemesParams, TopicsModel[themes.ThemesModel]):
    """What Themes fits, or `topicscan learn --learner themes` wrote."""

    _KINDS = (themes.ThemesModel,)

    def _more_columns(self) -> dict[str, str]:
        named = {self.getPredictionCol(): "top_topic", self.getConfidenceCol(): CONFIDENCE}
        return {name: result for name, result in named.items() if name}


class Themes(_ThemesParams, Estimator[ThemesModel], DefaultParamsReadable, DefaultParamsWritable):
    """One theme for each short text, or list of tokens.

    >>> model = Themes(k=20, featuresCol="text").fit(tickets)
    >>> model.transform(tickets).select("text", "prediction")
    """

    _SETTING_OF: ClassVar = {"k": "learn.topics", **_ThemesParams._SETTING_OF}

    def _fit(self, dataset: DataFrame) -> ThemesModel:
        settings = self._settings()
        settings = settings.but(learn=settings.learn.but(learner="themes"))
        with working_on(dataset):
            features = FeaturesColumn(dataset, self.getFeaturesCol())
            corpus = features.corpus(embeddings=settings.embedding.column)
            plan, learn = planned(corpus.facts, settings, small_files(dataset))
            model = learn_from_corpus(corpus, plan, learn)
        return ThemesModel(cast(themes.ThemesModel, model))._made_by(self)
