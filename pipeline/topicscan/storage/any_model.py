"""Open a model of whichever kind it is."""

from topicscan.lda import LdaModel
from topicscan.relevance import RelevanceModel
from topicscan.storage import gtrf, lda, relevance
from topicscan.storage.model_folder import Builder, read_model_folder
from topicscan.storage.places import Place

AnyModel = LdaModel | RelevanceModel

_TOPIC_BUILDERS: dict[str, Builder[LdaModel]] = {lda.KIND: lda.lda_from, gtrf.KIND: gtrf.gtrf_from}
_BUILDERS: dict[str, Builder[AnyModel]] = {
    **_TOPIC_BUILDERS,
    relevance.KIND: relevance.relevance_from,
}


def read_topic_model(folder: Place) -> LdaModel:
    return read_model_folder(folder, _TOPIC_BUILDERS)


def read_any_model(folder: Place) -> AnyModel:
    return read_model_folder(folder, _BUILDERS)
