"""A program that was written against the release keeps working. Its steps hold the assertions."""

import pytest

from tests.released.client import STEPS, Client


@pytest.mark.slow
@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.__name__)
def test_the_client_of_the_release_works(step, attempt, tmp_path):
    step(Client(attempt, tmp_path))
