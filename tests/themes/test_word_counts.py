import numpy as np

from topicscan.themes.model import theme_counts
from topicscan_udfs.kernels.documents import FREE, from_lists


def test_a_word_that_one_document_repeats_does_not_lead_its_theme():
    documents = from_lists([[0] * 50 + [1], *[[1, 2]] * 6, [], [3, 3]])
    counts = theme_counts(documents, np.array([0] * 7 + [FREE, 1]), (4, 3)).counts.toarray()
    damped = np.array([1 + np.log(50), 7, 6, 0])
    np.testing.assert_allclose(counts[:, 0], damped * 63 / damped.sum())
    np.testing.assert_allclose(counts[:, 1:], [[0, 0], [0, 0], [0, 0], [2, 0]])
