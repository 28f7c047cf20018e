"""GTRF: `parse` and `gtrf` as one Estimator, and `scan` as its Model."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

from pyspark import StorageLevel
from pyspark.ml import Estimator
from pyspark.ml.param import TypeConverters
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from topicscan.engine.corpus import GRAPH, Corpus, corpus_of, graph_column
from topicscan.engine.locations import Place
from topicscan.gtrf.learning import first_model, fit_gtrf
from topicscan.gtrf.model import GtrfModel, check_no_phrases
from topicscan.gtrf.parsing import chosen_parser, parse
from topicscan.ml.frames import FeaturesColumn, rules_for, working_on
from topicscan.ml.params import param
from topicscan.ml.topics import TopicParams, TopicsModel, learn_from
from topicscan.models.folder import read_model_folder
from topicscan.settings import GtrfSettings
from topicscan.storage.gtrf import KIND, gtrf_from, write_gtrf
from topicscan_udfs.gtrf.parsing.parsers import Parser
from topicscan_udfs.input.graph_columns import WORDS
from topicscan_udfs.text.rules import TextRules


class _GtrfParams(TopicParams):
    maxIter, getMaxIter, setMaxIter = param(
        "maxIter", "The most rounds of EM.", TypeConverters.toInt
    )
    coupling, getCoupling, setCoupling = param("coupling", "edge, global or none.")
    parser, getParser, setParser = param("parser", "neighbours, spacy, stanza or conllu.")

    def _defaults(self) -> dict[str, Any]:
        usual = GtrfSettings()
        own = {"maxIter": usual.rounds, "coupling": usual.coupling, "parser": "neighbours"}
        return super()._defaults() | own


class GTRFModel(_GtrfParams, TopicsModel[GtrfModel]):
    """What GTRF fits, or `topicscan gtrf` wrote. It parses texts as its own were parsed."""

    @staticmethod
    def _read_folder(folder: Place) -> GtrfModel:
        return read_model_folder(folder, {KIND: gtrf_from})

    def _write_folder(self, folder: Place) -> None:
        write_gtrf(self._fitted, folder)

    def _defaults(self) -> dict[str, Any]:
        own = {"coupling": self._fitted.coupling.name, "parser": self._fitted.parser.name}
        return super()._defaults() | own


@contextmanager
def _graphs_of(texts: Corpus, parser: Parser, rules: TextRules) -> Iterator[Corpus]:
    """Fitting reads them four times. Only a neural parser costs more than keeping them would."""
    rows = parse(texts, parser, replace(rules, stemmer=None)).rows
    if parser.is_neural:
        rows.persist(StorageLevel.DISK_ONLY)
    try:
        rest = {GRAPH: graph_column()}
        yield replace(corpus_of(rows, WORDS, texts.carried, texts.name, rest), parser=parser)
    finally:
        rows.unpersist()


class GTRF(_GtrfParams, Estimator[GTRFModel], DefaultParamsReadable, DefaultParamsWritable):
    """Topics over the links between words, from texts.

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
            texts = FeaturesColumn(dataset, self.getFeaturesCol()).corpus()
            parser = chosen_parser(dataset.sparkSession, settings)
            rules = rules_for(texts, settings.text)
            with _graphs_of(texts, parser, rules) as graphs:
                warm_start = learn_from(graphs, rules, settings)
                start = first_model(graphs, warm_start, parser, settings.gtrf)
                model = fit_gtrf(graphs, start, settings.gtrf, lambda _: None)
        return GTRFModel(model)._made_by(self)
