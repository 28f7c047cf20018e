import numpy as np
import pytest

from tests.planted import planted_documents
from topicscan_udfs.kernels.documents import owners
from topicscan_udfs.lda.compression import CorpusSummary, compress

TOPIC_WORD = np.kron(np.eye(5), np.full(20, 1 / 20))


def test_a_summary_keeps_the_weighted_counts_and_keeps_themes_apart():
    documents = planted_documents(1000, 40, TOPIC_WORD, np.array([8, 4, 2, 1, 0.5]) / 1000)
    summary, random = CorpusSummary(documents, np.ones(1000)), np.random.default_rng(0)
    for share in (0.5, 0.25):
        before, summary = summary.documents, compress(summary, share, random)
        assert summary.documents.size <= share * before.size + 1
        assert len(summary.documents.words) == pytest.approx(share * len(before.words), rel=0.05)
    owner, themes = owners(summary.documents), summary.documents.words // 20
    assert np.bincount(themes, summary.weights[owner]) == pytest.approx(
        np.bincount(documents.words // 20), rel=0.05
    )
    by_theme = np.zeros((summary.documents.size, 5))
    np.add.at(by_theme, (owner, themes), 1)
    assert by_theme.max(axis=1).sum() > 0.97 * len(themes)
