import numpy as np
import pytest
from scipy.sparse import csr_array, random_array
from scipy.special import expit, softmax
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from topicscan_udfs.kernels.documents import from_lists
from topicscan_udfs.lda.topics import TopicCounts
from topicscan_udfs.relevance import svm
from topicscan_udfs.relevance.calibrating import calibrate
from topicscan_udfs.relevance.features import FeatureMaker, Features
from topicscan_udfs.relevance.scoring import BayesScorer
from topicscan_udfs.relevance.training import Trainer

LISTS = [[0, 0, 0, 3], [1, 2, 2], [3], [4, 0, 1, 1]]
COUNTS = np.array([np.bincount(words, minlength=5) for words in LISTS])


def test_the_svms_are_liblinears(monkeypatch):
    monkeypatch.setattr(svm, "_TOLERANCE", 1e-4)
    random = np.random.default_rng(0)
    features = csr_array(random_array((300, 80), density=0.05, rng=random, dtype=np.float32))
    classes, costs = np.arange(300) % 20, random.choice([0, 0.2, 1], 300)
    labels = csr_array(np.eye(20, dtype=bool)[classes])
    ours = svm.fit_svms(features, labels, costs, threads=2)
    assert ours.tobytes() == svm.fit_svms(features, labels, costs, threads=1).tobytes()
    for number in (0, 15, 19):
        peer = LinearSVC(fit_intercept=False, tol=1e-8).fit(features, classes == number, costs)
        assert ours[:, number] == pytest.approx(peer.coef_[0], abs=1e-3)


def test_features_are_tf_idf_and_the_root_of_the_mixture():
    peer = TfidfTransformer(sublinear_tf=True).fit(COUNTS)
    topics = TopicCounts(
        csr_array([[9.0, 0], [0, 9], [0, 0], [0, 0], [0, 0]]), np.full(2, 0.5), 1e-9
    )
    features = Features(peer.idf_.astype(np.float32), topics, 0.5, 0.2, 3)
    rows = FeatureMaker(features)(from_lists([*LISTS, []])).toarray()
    assert rows[:4, :5] == pytest.approx(peer.transform(COUNTS).toarray(), abs=1e-6)
    mixtures = [[0.875, 0], [0.25, 0.75], [0, 0], [0.375, 0.625], [0, 0]]
    assert rows[:, 5:7] == pytest.approx(0.5 * np.sqrt(mixtures), abs=1e-6)
    assert (rows[:, 7] == 1).all()


def test_bayes_rule_is_multinomial_naive_bayes_on_the_relevant_counts():
    classes = np.array([0, 1, 0, 0])
    relevant = csr_array(np.eye(2)[classes].T @ COUNTS)
    ours = BayesScorer(relevant, 0.3, np.bincount(classes)).prepare()(from_lists(LISTS), 1)
    assert ours == pytest.approx(
        MultinomialNB(alpha=0.3).fit(COUNTS, classes).predict_proba(COUNTS)
    )


def test_calibration_recovers_a_planted_one():
    random = np.random.default_rng(0)
    margins = random.normal(size=(5000, 4))
    single = random.multinomial(1, softmax(2 * margins, axis=1)) > 0
    assert calibrate(margins, single, False)[0].scale == pytest.approx(2, rel=0.05)
    several = calibrate(margins, random.random(margins.shape) < expit(3 * margins - 1), True)[0]
    assert (several.scale, several.offsets[0]) == pytest.approx((3, -1), rel=0.08)


def test_unlabelled_rows_teach_words_that_no_labelled_row_has():
    random, classes = np.random.default_rng(0), np.arange(2000) % 2
    rows = np.zeros((2000, 201), np.float32)
    for row, number in zip(rows, classes, strict=True):
        row[100 * number + random.choice(100, 4, replace=False)] = 0.5
    rows[:, 200] = 1
    labels = csr_array(np.eye(2, dtype=bool)[classes[:12]])

    def accuracy(seen):
        trained = Trainer(csr_array(rows[:seen]), 200, labels, np.ones(12, bool), False).train()
        return ((rows[1500:] @ trained.weights).argmax(axis=1) == classes[1500:]).mean()

    assert accuracy(12) < 0.88
    assert accuracy(1500) > 0.98
