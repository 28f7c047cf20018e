import pytest

from topicscan.input.source import Source
from topicscan.sections import InputSettings
from topicscan.spark.cluster import input_faults


@pytest.fixture
def read(spark):
    def frame(location, **settings):
        source = Source.open(spark, str(location), InputSettings(**settings))
        return source.corpus.frame.drop("_source")

    return frame


@pytest.fixture
def rows(read):
    def collect(location, **settings):
        with input_faults("--where"):
            return sorted(map(tuple, read(location, **settings).collect()), key=repr)

    return collect
