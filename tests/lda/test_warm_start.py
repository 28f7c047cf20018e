"""`learn --from`: a topic's number, name and edits stay with its subject."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.planted import THEMES, short_table
from topicscan.topics.plan import with_numbers_kept

MUSIC = ["violin", "cello", "piano", "sonata", "opera", "choir", "tenor", "flute"]
LATER = {name: words for name, words in THEMES.items() if name != "sport"} | {"music": MUSIC}


def fitted(themes, learner):
    return topicscan.fit(short_table(600, 0, themes)["text"].to_pylist(), 4, learner=learner)


def topics_of(model, themes):
    return model.label([" ".join(words) for words in themes.values()]).set_axis([*themes])


@pytest.mark.parametrize("learner", ["lda", "themes"])
@pytest.mark.parametrize("is_dropped", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_new_subject_gets_a_new_number_even_if_the_count_leaves_no_room(
    cli, tmp_path, learner, is_dropped
):
    first = fitted(THEMES, learner)
    numbers = topics_of(first, THEMES).top_topic
    first = first.edit(names={int(number): name for name, number in numbers.items()})
    first = first.edit(drop=[int(numbers["sport"])]) if is_dropped else first
    first.save(tmp_path / "first")
    pq.write_table(pa.table({"text": short_table(600, 1, LATER)["text"]}), tmp_path / "in.parquet")

    size = len(first.topic_names)
    again = "--from", tmp_path / "first", "--topics", size, "--out", tmp_path / "later"
    cli("learn", tmp_path / "in.parquet", *again)
    found = topics_of(topicscan.load(tmp_path / "later"), LATER)
    assert found.topic_name.tolist()[:3] == ["sky", "food", "money"]
    assert found.top_topic["music"] >= size
    assert found.topic_name["music"] not in THEMES


@pytest.mark.parametrize("learner", ["lda", "themes"])
def test_a_topic_that_has_turned_to_another_subject_moves_to_a_new_number(learner):
    later = fitted(LATER, learner)
    music, model = int(topics_of(later, LATER).top_topic["music"]), later._model
    counts = model.topics.counts.toarray()
    counts[:, music] = np.roll(counts, 1, axis=1)[:, music]  # It had another topic's words.
    earlier = replace(model, topics=model.topics._replace(counts=type(model.topics.counts)(counts)))

    kept = with_numbers_kept(model, earlier).topics.counts.toarray()
    assert kept[:, 4].tolist() == model.topics.counts.toarray()[:, music].tolist()
    assert not kept[:, music].any()
    assert with_numbers_kept(model, model) is model
