import numpy as np
import pytest
from scipy.sparse import csr_array, random_array
from scipy.special import expit, softmax
from sklearn.covariance import ShrunkCovariance
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.naive_bayes import MultinomialNB
from sklearn.svm import LinearSVC

from topicscan.relevance import linear_models as svm
from topicscan.relevance.classifier import Trainer, pool_of, pool_rows
from topicscan.relevance.linear_models import bayes_left_out, bayes_weights, discriminant_scores
from topicscan_udfs.kernels.documents import from_lists
from topicscan_udfs.relevance.classifier import (
    BayesScorer,
    FeatureMaker,
    Features,
    calibrate,
    doubting_odds,
)
from topicscan_udfs.topics.inference import TopicCounts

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
    rows = FeatureMaker(features)(*[from_lists([*LISTS, []])] * 2).toarray()
    assert rows[:4, :5] == pytest.approx(peer.transform(COUNTS).toarray(), abs=1e-6)
    mixtures = [[0.875, 0], [0.25, 0.75], [0, 0], [0.375, 0.625], [0, 0]]
    assert rows[:, 5:7] == pytest.approx(0.5 * np.sqrt(mixtures), abs=1e-6)
    assert (rows[:, 7] == 1).all()


def test_bayes_rule_is_multinomial_naive_bayes_on_the_relevant_counts():
    classes = np.array([0, 1, 0, 0])
    relevant = csr_array(np.eye(2)[classes].T @ COUNTS)
    ours = BayesScorer(relevant, 0.3, np.bincount(classes)).prepare()(*[from_lists(LISTS)] * 2, 1)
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


def test_bayes_left_out_is_bayes_taught_without_the_row():
    random = np.random.default_rng(0)
    rows = csr_array(random_array((30, 12), density=0.4, rng=random, dtype=np.float32))
    chances = random.dirichlet([1, 1], 30).astype(np.float32)
    counts = rows.toarray().T @ chances
    gains = counts.sum(axis=0).mean() / counts.sum(axis=0) / 0.05
    assert bayes_weights(rows, chances) == pytest.approx(np.log1p(counts * gains), abs=1e-5)
    for row, scores in enumerate(bayes_left_out(rows, chances)):
        others = np.delete(rows.toarray(), row, 0).T @ np.delete(chances, row, 0)
        assert scores == pytest.approx(rows.toarray()[row] @ np.log1p(others * gains), abs=1e-4)


def test_the_discriminant_is_scikit_learns():
    random, classes = np.random.default_rng(0), np.arange(90) % 3
    vectors = (random.normal(size=(90, 5)) + np.eye(3, 5)[classes]).astype(np.float32)
    shrunk = ShrunkCovariance(shrinkage=0.5)
    peer = LinearDiscriminantAnalysis("lsqr", covariance_estimator=shrunk).fit(vectors, classes)
    ours = discriminant_scores(vectors, np.eye(3, dtype=np.float32)[classes])
    assert softmax(ours, axis=1) == pytest.approx(peer.predict_proba(vectors), abs=1e-4)


@pytest.mark.parametrize("wrong_share", [0, 0.3])
def test_a_weak_classifier_doubts_wrong_labels_and_few_right_ones(wrong_share):
    random = np.random.default_rng(0)
    margins = random.normal(size=(2000, 50))
    truth = random.multinomial(1, softmax(4 * margins, axis=1)).argmax(axis=1)
    given = np.where(random.random(2000) < wrong_share, random.integers(50, size=2000), truth)
    labels = np.eye(50, dtype=bool)[given]
    calibration = calibrate(margins, labels, False)[0]
    chances = calibration.probabilities(margins)
    odds, is_right = chances.max(axis=1) / chances[labels], given == truth
    is_doubted = odds > doubting_odds(margins, labels, calibration)
    assert is_doubted[is_right].mean() < (0.06 if wrong_share else 0.01)
    assert is_doubted[~is_right].sum() >= 0.75 * (~is_right).sum()


def test_the_pool_keeps_to_its_budget_and_to_every_class():
    documents, labels = from_lists([[0]] * 200), svm.one_label_each(np.r_[[0] * 58, 1, 2], 3)
    rows = pool_rows(documents, labels, 20)
    assert rows.tolist() == [*range(8), *range(58, 70)]
    assert pool_rows(from_lists([[0]] * 80), labels, None) is None


def test_unlabelled_rows_teach_words_that_no_labelled_row_has():
    random, classes = np.random.default_rng(0), np.arange(2000) % 2
    words = [100 * number + random.choice(100, 4, replace=False) for number in classes]
    rows = np.zeros((2000, 201), np.float32)
    np.put_along_axis(rows, np.array(words), 0.5, axis=1)
    rows[:, 200] = 1
    labels = svm.one_label_each(classes[:12], 2)

    def weights(is_pooled, threads=1):
        pool = pool_of(np.arange(1500), from_lists(words), np.arange(200), None, 2, threads)
        trainer = Trainer(csr_array(rows[:1500]), 200, labels, False, threads)
        return trainer.train(pool if is_pooled else None).weights

    alone, taught = (
        ((rows[1500:] @ weights(is_pooled)).argmax(axis=1) == classes[1500:]).mean()
        for is_pooled in (False, True)
    )
    assert alone < 0.88
    assert taught > 0.98
    assert weights(True, 3).tobytes() == weights(True).tobytes()
