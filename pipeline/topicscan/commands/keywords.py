"""keywords, which starts Spark only if the model is out of Python's own reach."""

import os

from topicscan.engine.locations import arrow_place
from topicscan.relevance.files import read_relevance
from topicscan.relevance.model import RelevanceModel
from topicscan.settings import Settings


def open_relevance(location: str, settings: Settings) -> RelevanceModel:
    if os.path.isdir(location) or location.startswith("file:"):
        return read_relevance(arrow_place(location))
    from topicscan.engine.hadoop import Hadoop
    from topicscan.engine.session import start_spark

    return read_relevance(Hadoop(start_spark(settings.spark)).place(location))
