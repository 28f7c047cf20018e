"""Open a model of whichever kind it is."""

from topicscan.engine.locations import Place
from topicscan.lda.model import LdaModel
from topicscan.models.folder import Builder, read_model_folder
from topicscan.models.parts import lda_from
from topicscan.relevance.files import relevance_from
from topicscan.relevance.model import RelevanceModel
from topicscan.storage.gtrf import gtrf_from

AnyModel = LdaModel | RelevanceModel

_TOPIC_BUILDERS: dict[str, Builder[LdaModel]] = {"lda": lda_from, "gtrf": gtrf_from}
_BUILDERS: dict[str, Builder[AnyModel]] = {
    **_TOPIC_BUILDERS,
    "relevance": relevance_from,
}


def read_topic_model(folder: Place) -> LdaModel:
    return read_model_folder(folder, _TOPIC_BUILDERS)


def read_any_model(folder: Place) -> AnyModel:
    return read_model_folder(folder, _BUILDERS)
