import pytest

import topicscan
from tests.planted import planted_table


@pytest.fixture(scope="session")
def planted():
    return planted_table(400)["text"].to_pylist()


@pytest.fixture(scope="session")
def four(planted):
    return topicscan.fit(planted, 4, settings={"learn.sweeps": 60})
