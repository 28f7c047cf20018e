"""GTRF: `parse` and `gtrf` as one Estimator, and `scan` as its Model."""

from typing import Any, ClassVar

from pyspark.ml import Estimator
from pyspark.ml.param import TypeConverters
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import DataFrame

from topicscan.gtrf.learning import first_model, fit_gtrf
from topicscan.gtrf.model import GtrfModel, check_no_phrases
from topicscan.gtrf.parsing import chosen_parser, for_parser, graphs_of, settled_on
from topicscan.gtrf.settings import GtrfSettings
from topicscan.lda.from_input import learn_from_corpus
from topicscan.lda.learning import learn_lda
from topicscan.ml.frames import FeaturesColumn, working_on
from topicscan.ml.params import param
from topicscan.ml.topics import TopicParams, TopicsModel, plan_for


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

    _KINDS = (GtrfModel,)

    def _defaults(self) -> dict[str, Any]:
        own = {"coupling": self._fitted.coupling.name, "parser": self._fitted.parser.name}
        return super()._defaults() | own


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
            parser = chosen_parser(texts.facts, settings.parse, settings.text)
            plan = plan_for(texts, settings.but(text=for_parser(settings.text, parser)))
            rules, text, *_ = settled_on(texts, plan.rules, plan.text, plan.seed)
            plan = plan._replace(rules=rules, text=text)
            with graphs_of(texts, parser, plan.rules) as graphs:
                start = learn_from_corpus(graphs, plan, learn_lda)
                model = first_model(graphs, start, parser, settings.gtrf)
                return GTRFModel(fit_gtrf(graphs, model, settings.gtrf))._made_by(self)
