import pickle

import numpy as np
import pytest
from sklearn.metrics import normalized_mutual_info_score as nmi
from sklearn.metrics import roc_auc_score

import topicscan
from tests.themes.planted import VAGUE, column, learn, lexicon_of, planted, word
from topicscan.text.opinions import Opinions
from topicscan.themes import fit
from topicscan.themes import head as distilling
from topicscan.themes.fit import fit_themes
from topicscan.themes.model import start_from
from topicscan_udfs.errors import InputError
from topicscan_udfs.themes.head import Scorer

TEXTS, LABELS = planted(5, 1500, shares=[0.1, 0.3, 0.2, 0.25, 0.15])


@pytest.fixture(scope="module")
def score():
    return Scorer(lexicon_of(TEXTS), pickle.loads(pickle.dumps(learn(TEXTS, 5).head)))


def test_planted_themes_come_out_largest_first(score):
    texts, labels = planted(5, 500, seed=1)
    _, probabilities, confidence = score(column(texts))
    assert np.mean(probabilities.argmax(axis=1) == np.array([4, 0, 2, 1, 3])[labels]) > 0.98
    assert probabilities.dtype == confidence.dtype == np.float32
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert np.mean(confidence > 0.5) > 0.98


@pytest.mark.parametrize(("themes", "size"), [(3, 60), (3, 3000), (5, 500), (20, 2000)])
def test_the_number_of_themes_is_found(themes, size):
    texts, labels = planted(themes, size)
    learnt = learn(texts, None)
    assert learnt.head.topics == themes
    assert nmi(labels, learnt.themes) > 0.95


def test_the_closest_candidate_is_chosen():
    assert learn(TEXTS[:500], [2, 6, 20]).head.topics == 6


@pytest.mark.parametrize("topics", [9, None])
@pytest.mark.parametrize("is_embedded", [False, True])
def test_threads_change_no_bit_of_a_model(topics, is_embedded):
    embeddings = np.random.default_rng(0).random((1200, 40)) if is_embedded else None
    one, three = (learn(TEXTS, topics, 3, threads, embeddings=embeddings) for threads in (1, 3))
    assert pickle.dumps(one) == pickle.dumps(three)


def test_batches_and_threads_change_no_bit_of_a_score(score):
    texts = column([*TEXTS, None, "nothing known"])
    _, *whole = score(texts, 2)
    parts = [score(texts[start:end])[1:] for start, end in [(0, 1), (1, 1), (1, 38), (38, 1502)]]
    for expected, found in zip(whole, zip(*parts, strict=True), strict=True):
        np.testing.assert_array_equal(expected, np.concatenate(found))


def test_a_text_with_no_known_word_gets_no_answer(score):
    _, probabilities, confidence = score(column([None, "", "the is my", "weather on mars"]))
    assert np.isnan(probabilities).all()
    assert not confidence.any()
    assert learn(["", *TEXTS[:50], None], 2).themes[[0, -1]].tolist() == [-1, -1]


def test_confidence_falls_with_unknown_words_and_away_from_the_themes(score):
    longer = [TEXTS[0] + " mars" * count for count in (0, 3, 30)]
    confidence = score(column([*longer, f"the {word(VAGUE, 0)} is {word(VAGUE, 1)}"])).confidence
    assert confidence[0] > confidence[1] > 0.5 > max(confidence[2:])
    texts, labels = planted(7, 300, seed=1)
    assert roc_auc_score(labels < 5, score(column(texts)).confidence) > 0.99


@pytest.mark.parametrize("seed", range(4))
def test_twenty_documents_are_enough(seed):
    texts, labels = planted(3, 20, seed)
    assert nmi(labels, learn(texts, 3, seed).themes) == pytest.approx(1)


@pytest.mark.parametrize("topics", [1, 30, None])
@pytest.mark.parametrize("texts", [TEXTS[:20], TEXTS[:1] * 20, ["aa", "bb", "cc"], ["aa"]])
def test_any_number_of_themes_suits_any_sample(texts, topics):
    head = learn(texts, topics).head
    _, probabilities, confidence = Scorer(lexicon_of(texts), head)(column(texts))
    assert head.topics == (topics or head.topics)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1, atol=1e-5)
    assert ((confidence >= 0) & (confidence <= 1)).all()


def test_copies_do_not_become_themes():
    assert nmi(np.tile(LABELS[:200], 40), learn(TEXTS[:200] * 40, None).themes) > 0.97


def test_a_sample_with_no_known_word_is_refused():
    with pytest.raises(InputError, match="No document"):
        fit_themes(column(["the", ""]), lexicon_of(TEXTS), 2, 0)


def test_the_head_learns_from_documents_past_those_that_are_grouped(monkeypatch):
    monkeypatch.setattr(fit, "MOST_GROUPED", 200)
    texts = [*TEXTS, *[f"{text} latecomer" for text in np.array(TEXTS)[LABELS == 1][:20]]]
    head = learn(texts, 5).head
    assert Scorer(lexicon_of(texts), head)(column(["latecomer"])).probabilities[0, 0] > 0.5


def test_the_table_is_bounded(monkeypatch):
    monkeypatch.setattr(distilling, "MOST_CELLS", 400)
    learnt = learn(TEXTS, 5)
    assert learnt.head.table.nnz == 400
    assert nmi(LABELS, learnt.themes) > 0.9


def test_embeddings_of_the_first_documents_join_what_words_do_not():
    texts, labels = planted(6, 900)
    embeddings = np.eye(8)[labels[:400] // 2] + np.random.default_rng(0).normal(0, 0.1, (400, 8))
    assert nmi(labels // 2, learn(texts, 3, embeddings=embeddings).themes) > 0.97


def test_small_words_tell_themes_apart():
    texts = [text + (" has not come", " has come")[n % 2] for n, text in enumerate(TEXTS[:300])]
    head = learn(texts, 2, embeddings=np.eye(2)[np.arange(300) % 2]).head
    _, probabilities, _ = Scorer(lexicon_of(texts), head)(column(["has not come", "has come"]))
    assert sorted(probabilities.argmax(axis=1)) == [0, 1]


def test_progress_runs_to_its_end():
    calls = []
    learn(TEXTS[:50], 2, progress=lambda *call: calls.append(call))
    assert calls == sorted(calls)
    assert calls[-1][0] == calls[-1][1]


def reviews(size=600):
    """Each has a mood, whatever its subject. A third have nothing else."""
    texts, labels = planted(3, size)
    moods = ["great super excellent", "worst terrible awful", "good nice", "bad poor"]
    random = np.random.default_rng(0)
    labels[::3] = 3
    subjects = ["app" if label == 3 else text for text, label in zip(texts, labels, strict=True)]
    texts = [f"{random.choice(moods)} {subject}" for subject in subjects]
    texts[0:60:6], texts[3:60:6] = ["supar app"] * 10, ["is supar"] * 10
    return texts, labels


@pytest.mark.parametrize("topics", [4, None])
def test_moods_make_no_themes_and_bare_opinions_make_one(topics):
    texts, labels = reviews()
    learnt = learn(texts, topics)
    assert learnt.head.topics == 4
    assert [*(learnt.themes == learnt.no_reason)] == [*(labels == 3)]
    assert len({*zip(labels, learnt.themes, strict=True)}) == 4


def test_the_theme_with_no_reason_keeps_its_number():
    texts, labels = reviews()
    model = topicscan.fit(texts, 4)
    [topic] = model.label(np.array(texts)[labels == 3])["top_topic"].unique()
    assert model.topic_names[topic].endswith(" (no reason given)")
    start = start_from(model._model, column(texts))
    later = fit_themes(column(texts), model._model.vocabulary.lexicon, None, 1, start=start)
    assert (later.no_reason, later.head.topics) == (topic, 4)


def test_a_corpus_of_nothing_but_opinions_is_grouped_by_them():
    themes = learn(["great good", "good nice", "bad awful", "awful poor"] * 9, 2).themes
    assert themes[0] == themes[1] != themes[2] == themes[3]


@pytest.mark.parametrize("themes", [2, 3])
def test_a_few_large_themes_are_not_split(themes):
    assert learn(planted(themes, 3000)[0], None).head.topics == themes


def test_a_complaint_that_is_spelt_like_an_opinion_is_a_reason():
    texts = [*["stupid app", "great app", "liked app"] * 20, *["app stopped", "leaked"] * 5]
    lexicon = lexicon_of(texts)
    documents = lexicon.tokeniser().documents(column(texts))
    bare = Opinions.find(documents, lexicon, None).give_no_reason(documents)
    assert bare.tolist() == [True] * 60 + [False] * 10
