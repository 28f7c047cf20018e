import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import topicscan
from tests.planted import THEMES, sentence_table, short_table
from topicscan import InputError
from topicscan.sections import JobSettings, ScanSettings
from topicscan.spark.driver import CorpusFacts, run_in_memory
from topicscan.topics.names import overview
from topicscan_udfs.gtrf.forests import lay_out
from topicscan_udfs.gtrf.jobs import findings_for, infer_into

FIXTURES = Path(__file__).parents[1] / "fixtures"
STORED = ["lda-v1", "lda-v2", "themes-v2", "gtrf-v1"]


def topic_of(model, theme):
    return int(model.infer([" ".join(THEMES[theme])]).argmax())


def mixed_texts(model):
    random = np.random.default_rng(0)
    return [None, "", *(" ".join(random.choice(model.vocabulary, 12)) for _ in range(200))]


def scanned(model, texts, **options):
    job = model._model.job(CorpusFacts("texts"), JobSettings(ScanSettings(**options)))
    return run_in_memory(job, job.prepare(), pa.array(texts, pa.large_string()))


def test_a_stored_edited_model_opens_whole():
    model = topicscan.load(FIXTURES / "edited-v2")
    assert model.model_id == "59c5ac38edbd7464320e76942f618b68"
    assert model.topic_names == ["dividend", "Named by a user"]
    found = model.infer([" ".join(words[:3]) for words in THEMES.values()])
    wanted = [[0.99349, 0.0034], [np.nan, np.nan], [0.00671, 0.99049], [0.99549, 0.00236]]
    np.testing.assert_allclose(found, wanted, atol=1e-4)
    assert model.edit(names={1: ""}).topic_names == ["dividend", "trophy"]
    assert model.edit(undo=True).topic_names == ["dividend", "Named by a user", "flour"]
    assert model.edit(undo=True).edit(undo=True).model_id == "36a9920ca023acfa6ce8b25d9e2115bf"


@pytest.mark.parametrize("name", STORED)
def test_a_merged_weight_is_the_sum_of_its_parts(name, tmp_path):
    model = topicscan.load(FIXTURES / name)
    model.edit(merge=[[0, 1]]).save(tmp_path / "merged")
    merged, texts = topicscan.load(tmp_path / "merged"), mixed_texts(model)
    before = model.infer(texts)
    wanted = np.column_stack([before[:, 0] + before[:, 1], before[:, 2:]])
    np.testing.assert_array_equal(merged.infer(texts), wanted)
    assert merged.model_id != model.model_id
    assert merged.topic_names[1:] == model.topic_names[2:]
    back = merged.edit(undo=True)
    assert (back.model_id, back.topic_names) == (model.model_id, model.topic_names)
    np.testing.assert_array_equal(back.infer(texts), before)


@pytest.mark.parametrize("name", STORED)
def test_a_row_that_is_mostly_of_a_dropped_topic_gets_no_answer(name):
    model = topicscan.load(FIXTURES / name)
    texts, dropped = mixed_texts(model), model.edit(drop=[0])
    before, rows = model.infer(texts), dropped.label(texts)
    is_dropped = before[:, 0] > 0.5
    assert 0 < is_dropped.sum() < len(texts) - 2
    statuses = np.where(is_dropped, "dropped", model.label(texts).scan_status)
    assert rows.scan_status.tolist() == statuses.tolist()
    assert rows[is_dropped].drop(columns=["id", "scan_status"]).isna().all(axis=None)
    wanted = np.where(is_dropped[:, None], np.nan, before[:, 1:])
    np.testing.assert_array_equal(dropped.infer(texts), wanted)
    by_token = scanned(dropped, texts, token_topics=True)["token_topics"]
    assert by_token.is_valid().to_pylist() == (statuses == "ok").tolist()


def test_a_tokens_topic_is_the_group_with_the_largest_sum(four):
    texts = mixed_texts(four)[2:]
    phi, mixtures = four.topic_word, four.infer(texts)
    rows = scanned(four.edit(merge=[[1, 3]], drop=[2]), texts, token_topics=True)
    seen = set()
    for text, theta, tokens in zip(texts, mixtures, rows["token_topics"].to_pylist(), strict=True):
        for token in tokens or ():
            masses = phi[:, four.vocabulary.index(text[token["start"] : token["end"]])] * theta
            sums = np.array([masses[0], masses[1] + masses[3], masses[2]]) / masses.sum()
            assert token["topic"] == [0, 1, None][sums.argmax()]
            assert token["weight"] == (None if sums.argmax() == 2 else pytest.approx(sums.max()))
            seen.add(token["topic"])
    assert seen == {0, 1, None}


def test_a_graph_models_tokens_sum_their_marginals_too():
    model, texts = topicscan.load(FIXTURES / "gtrf-v1"), sentence_table(20)["text"][:20]
    job = model._model.job(CorpusFacts("texts"), JobSettings(ScanSettings()))
    tokenise, topics, *_ = job.prepare()
    forest = lay_out(job.reader.read(tokenise, 1, texts.combine_chunks())[0])
    marginals = np.zeros((len(forest.tokens), len(topics.alpha)), np.float32)
    infer_into(
        forest, topics, job.coupling, [findings_for(forest, topics)._replace(marginals=marginals)]
    )
    sums = np.column_stack([marginals[:, :2].sum(axis=1), marginals[:, 2:]])
    rows = scanned(model.edit(merge=[[0, 1]]), texts.to_pylist(), token_topics=True)
    tokens = [token for row in rows["token_topics"].to_pylist() for token in row]
    assert [token["topic"] for token in tokens] == sums.argmax(axis=1).tolist()
    assert [token["weight"] for token in tokens] == pytest.approx(sums.max(axis=1), rel=1e-5)


@pytest.fixture(scope="module")
def twelve(planted):
    return topicscan.fit(planted, 12, learner="themes")


@settings(max_examples=15)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 99), st.integers(0, 99)), max_size=5))
def test_edits_add_up_and_come_off_in_turn(twelve, planted, steps):
    models, columns = [twelve], [[topic] for topic in range(12)]
    for merges, first, second in steps:
        first, second = sorted((first % len(columns), second % len(columns)))
        if merges and first != second:
            models.append(models[-1].edit(merge=[[second, first]], names={second: f"N{first}"}))
            columns[first] += columns.pop(second)
        else:
            models.append(models[-1].edit(drop=[first]))
            del columns[first]
    before = twelve.infer(planted[::10])
    wanted = np.column_stack([before[:, parts].sum(axis=1) for parts in columns])
    wanted[wanted.sum(axis=1) < 0.5] = np.nan
    last = pickle.loads(pickle.dumps(models.pop()))
    np.testing.assert_allclose(last.infer(planted[::10]), wanted, atol=1e-6)
    for earlier in models[::-1]:
        last = last.edit(undo=True)
        assert (last.model_id, last.topic_names) == (earlier.model_id, earlier.topic_names)


def test_reducing_joins_the_parts_of_each_planted_theme():
    table = short_table(1200)
    texts, themes = table["text"].to_pylist(), table["theme"].to_pylist()
    many = topicscan.fit(texts, 36)
    reduced = many.edit(reduce=4)
    assert len({*zip(reduced.label(texts).top_topic, themes, strict=True)}) == 4
    assert len({*reduced.topic_names}) == 4

    groups = overview(many._model)
    same = many.edit(reduce=len(groups))
    assert same._model.layer.parts == [group["topics"] for group in groups]
    assert same.topic_names == [group["name"] for group in groups]


def test_names_follow_their_topics(four, tmp_path):
    named = four.edit(names={1: "  Big\nnews ", 3: "Last"})
    assert named.model_id == four.model_id
    assert named.edit(drop=[0]).topic_names == ["Big news", four.topic_names[2], "Last"]
    assert named.edit(merge=[[0, 3]]).topic_names[:2] == ["Last", "Big news"]
    assert named.edit(names={1: ""}).topic_names[1] == four.topic_names[1]

    named.edit(merge=[[0, 1]], names={2: "Third"}).save(tmp_path / "m")
    (tmp_path / "m/names.json").write_text('{"2": "Typed later"}')
    back = topicscan.load(tmp_path / "m").edit(undo=True)
    assert back.topic_names == [*named.topic_names[:3], "Typed later"]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "Say what to change, with merge, drop, names"),
        ({"merge": [1, 2]}, r"merge takes a list such as \[\[1, 4, 7\]"),
        ({"merge": [[1, 1]]}, "two or more different topics"),
        ({"merge": [[0, 1], [1, 2]]}, "Topic 1 is in 2 merges"),
        ({"merge": [[0, 4]]}, "the topic 4, but the model's topics are 0 to 3"),
        ({"drop": [-1]}, "the topic -1"),
        ({"drop": [True]}, "the topic True"),
        ({"drop": 2}, "drop takes a list"),
        ({"drop": [1], "merge": [[0, 1]]}, "both dropped and merged"),
        ({"drop": [1], "names": {1: "A"}}, "both dropped and named"),
        ({"drop": range(4)}, "drop every topic"),
        ({"names": ["A"]}, "names takes a dict"),
        ({"names": {0: 7}}, "names takes text"),
        ({"names": {0: "x" * 501}}, "over 500 characters"),
        ({"names": {0: "\ud800"}}, "not valid Unicode"),
        ({"merge": [[0, 1]], "names": {0: "A", 1: "B"}}, "0, 1 become one"),
        ({"reduce": 0}, "from 1 to 4"),
        ({"reduce": 4, "drop": [0]}, "from 1 to 3"),
        ({"undo": True}, "no edit to undo"),
        ({"undo": True, "drop": [0]}, "make other edits after it"),
    ],
)
def test_a_mistake_is_named(four, changes, message):
    with pytest.raises(InputError, match=message):
        four.edit(**changes)


def edits_of(model, **more):
    return {"format": "topicscan-edits", "format_version": 1, "model_id": model.model_id} | more


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_of_edits_does_what_the_arguments_do(four, tmp_path, encoding):
    record = edits_of(four, merge=[[0, 2]], drop=[1], names={"0": "Café", "3": "Old"})
    (file := tmp_path / "edits.json").write_text(json.dumps(record, ensure_ascii=False), encoding)
    applied = four.edit(edits=file, names={3: "New"})
    assert applied.model_id == four.edit(merge=[[0, 2]], drop=[1]).model_id
    assert applied.topic_names == ["Café", "New"]
    with pytest.raises(InputError, match="as it was before an edit"):
        applied.edit(edits=file)


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"model_id": "other"}, "it is for the model other"),
        ({"format": None}, "not a file of edits"),
        ({"format_version": 3}, "Upgrade"),
        ({"merges": []}, "the key 'merges'"),
        ({"drop": [9]}, "'drop' names the topic 9"),
        ({"merge": None}, "'merge' takes a list"),
        ({"names": {"x": "A"}}, "there is no topic x"),
    ],
)
def test_a_bad_file_of_edits_is_named(four, tmp_path, more, message):
    (file := tmp_path / "edits.json").write_text(json.dumps(edits_of(four, **more)))
    with pytest.raises(InputError, match=rf"Cannot apply .*edits\.json: .*{message}"):
        four.edit(edits=file)


def test_names_json_may_be_deleted_or_hold_nulls_but_not_be_another_models(four, tmp_path):
    named = four.edit(names={0: "Mine"})
    named.save(folder := tmp_path / "model")
    (folder / "names.json").unlink()
    assert topicscan.load(folder).topic_names == named.topic_names
    (folder / "names.json").write_text('{"0": null, "1": "Typed"}')
    assert topicscan.load(folder).topic_names[:2] == [four.topic_names[0], "Typed"]

    four.edit(drop=[0]).save(tmp_path / "other")
    shutil.copy(tmp_path / "other/names.json", folder)
    with pytest.raises(InputError, match=r"names\.json has the names of another model"):
        topicscan.load(folder)

    shutil.copytree(FIXTURES / "lda-v1", old := tmp_path / "old")
    (old / "names.json").unlink()
    assert topicscan.load(old).topic_names == topicscan.load(FIXTURES / "lda-v1").topic_names


def test_saving_over_typed_names_keeps_the_model_that_has_them(four, tmp_path):
    four.edit(names={0: "First try"}).save(folder := tmp_path / "model")
    four.edit(names={0: "Second try"}).save(folder, overwrite=True)
    assert [each.name for each in tmp_path.iterdir()] == ["model"]
    (folder / "names.json").write_text('{"1": "Typed"}')
    four.save(folder, overwrite=True)
    assert topicscan.load(tmp_path / "model-kept-1").topic_names[:2] == ["Second try", "Typed"]
