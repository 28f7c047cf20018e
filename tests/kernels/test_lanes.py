import numba
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from topicscan_udfs.kernels.lanes import LANES, load, padded, spread, store, total, without
from topicscan_udfs.kernels.randomness import empty_sums, sum_across, topic_at


@numba.njit
def every_draw(masses, left_out, sums):
    """The topic at the middle of each unit of mass."""
    lanes = spread(0)
    for k in range(0, len(masses), LANES):
        lanes = lanes + without(load(masses, k), left_out - k)
        store(sums, k, lanes)
    across = sum_across(sums, lanes)
    return [topic_at(sums, across, np.float32(unit + 0.5)) for unit in range(int(total(lanes)))]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=150), st.integers(0, 150))
def test_each_topic_is_drawn_in_proportion_to_its_mass(given_masses, left_out):
    masses = np.zeros(padded(len(given_masses)), np.uint16)
    masses[: len(given_masses)] = given_masses
    drawn = np.array(every_draw(masses, left_out, empty_sums(len(masses))), int)
    masses[left_out : left_out + 1] = 0
    assert np.bincount(drawn, minlength=len(masses)).tolist() == masses.tolist()
