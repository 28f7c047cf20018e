import pytest

from topicscan.engine.faults import input_faults
from topicscan.input.settings import InputSettings
from topicscan.input.source import Source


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
