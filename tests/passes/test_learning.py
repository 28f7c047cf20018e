"""`learn --passes`, on a corpus whose sample lacks most words and a whole theme."""

import json
import shutil

import numpy as np
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.conftest import exit_code
from tests.passes.planted import NOISE, ORDINARY, RARE, table, topic_of, write
from topicscan.passes import updates as learning

pytestmark = pytest.mark.slow

ROWS = table(20_000, {RARE: 40, NOISE: 300})
SAMPLED = "--topics", ORDINARY + 1, "--sample-docs", 400, "--learner"


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    return write(ROWS, tmp_path_factory.mktemp("passes") / "corpus")


@pytest.fixture(scope="module", params=["lda", "themes"])
def learnt(request, spark, corpus):
    """A model's folder, which is named for its learner."""
    folder = corpus.with_name(request.param)
    assert exit_code("learn", corpus, *SAMPLED, folder.name, "--passes", 2, "--out", folder) == 0
    return folder


def found(folder, theme=RARE):
    return topic_of(theme, ROWS, topicscan.load(folder).infer(ROWS["text"].to_pylist()))


def rare_topics(folder):
    return [each["topic"] for each in json.loads((folder / "rare_themes.json").read_bytes())]


def test_passes_give_the_words_of_the_whole_corpus_and_a_better_fit(cli, corpus, learnt, tmp_path):
    cli("learn", corpus, *SAMPLED, learnt.name, "--out", tmp_path / "sampled")
    sampled, passed = topicscan.load(tmp_path / "sampled"), topicscan.load(learnt)
    whole = topicscan.fit(ROWS["text"].to_pylist(), topics=2, learner="themes")
    assert set(passed.vocabulary) == set(whole.vocabulary)
    assert len(sampled.vocabulary) < len(whole.vocabulary) / 3

    def accuracy(model):
        rows = table(4_000, seed=1)
        mixtures = model.infer(rows["text"].to_pylist(), min_confidence=0)
        return np.mean([min(topic_of(theme, rows, mixtures)[1:]) for theme in range(ORDINARY)])

    assert accuracy(passed) > max(0.995, accuracy(sampled))


def test_seeded_themes_keep_their_numbers(cli, corpus, tmp_path):
    seeds, out = tmp_path / "seeds.txt", tmp_path / "model"
    seeds.write_text("sixth: faaxo\nthird: caaxo\n")
    cli("learn", corpus, *SAMPLED, "themes", "--seed-words", seeds, "--passes", 1, "--out", out)
    assert [found(out, theme)[0] for theme in (5, 2)] == [0, 1]


def test_a_theme_that_the_sample_lacks_gets_a_topic_and_noise_gets_none(learnt):
    topic, precision, recall = found(learnt)
    assert min(precision, recall) > 0.9
    assert rare_topics(learnt) == [topic] == [ORDINARY]
    assert len(topicscan.load(learnt).topic_names) == ORDINARY + 1


def test_a_stopped_run_goes_on_to_the_same_model_from_other_files(
    cli, attempt, learnt, tmp_path, monkeypatch
):
    corpus, one_pass, calls = write(ROWS[::-1], tmp_path / "corpus", 5), learning._one_pass, []

    def failing(*arguments):
        calls.append(None)
        if len(calls) == 2:
            raise OSError("stopped")
        return one_pass(*arguments)

    monkeypatch.setattr(learning, "_one_pass", failing)
    monkeypatch.setattr(learning, "cluster_cores", lambda _: 5)  # So many are summed by a shuffle.
    command = "learn", corpus, *SAMPLED, learnt.name, "--passes", 2, "--out", tmp_path / "model"
    assert "stopped" in attempt(*command).error
    assert "after pass 1" in cli(*command).err
    assert len(calls) == 3
    assert topicscan.load(tmp_path / "model").model_id == topicscan.load(learnt).model_id
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corpus", "model"]


def test_a_rare_topic_is_not_lost_again(cli, corpus, learnt, tmp_path):
    refined, again, passed = (tmp_path / name for name in ("refined", "again", "passed"))
    out = "--out", tmp_path / "mixtures", "--keep", "theme", "--token-topics"
    cli("scan", corpus, "--model", learnt, *out, "--refined-model", refined)
    cli("learn", corpus, "--from", learnt, "--sample-docs", 400, "--passes", 0, "--out", again)
    cli("learn", corpus, "--from", again, "--sample-docs", 400, "--passes", 1, "--out", passed)
    for folder in (refined, again, passed):
        topic, precision, recall = found(folder)
        assert (topic, rare_topics(folder)) == (ORDINARY, [ORDINARY])
        assert min(precision, recall) > 0.9

    rows = pq.read_table(tmp_path / "mixtures")
    mixtures = [each or [0] * (ORDINARY + 1) for each in rows["topics"].to_pylist()]
    assert topic_of(RARE, rows, np.array(mixtures)) == found(learnt)
    own = [row["token_topics"] for row in rows.to_pylist() if row["theme"] == RARE]
    assert np.mean([token["topic"] == ORDINARY for tokens in own for token in tokens]) > 0.6


def test_a_rare_topic_can_be_edited_and_reported(cli, corpus, learnt, tmp_path):
    edited = tmp_path / "edited"
    cli("edit", "--model", learnt, "--merge", "0,1", "--out", edited)
    assert found(edited) == (ORDINARY - 1, *found(learnt)[1:])
    cli("report", corpus, "--model", edited, "--out", tmp_path / "report.html")
    assert "uaaxo" in (tmp_path / "report.html").read_text()


def test_a_model_is_whole_in_its_folder(learnt, tmp_path):
    copy = shutil.copytree(learnt, tmp_path / "copy")
    (copy / "rare_themes.json").unlink()
    with pytest.raises(topicscan.InputError, match="rare_themes"):
        topicscan.load(copy)
