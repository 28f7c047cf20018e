import json
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest

import topicscan
from tests.planted import THEMES
from topicscan import InputError

STORED = Path(__file__).parents[1] / "fixtures" / "lda-v1"


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(STORED, tmp_path / "model"))


def test_a_stored_model_of_version_1_opens_whole():
    model = topicscan.load(STORED.as_uri())
    assert model.model_id == "867238b7714457a9b68d9c31e70a35ce"
    assert model.topic_word.shape == (4, len(model.vocabulary)) == (4, 32)
    assert model.topic_word.sum(axis=1) == pytest.approx(1)
    # The stored rules stem, and drop "acme".
    space, same, nothing = model.infer(["Orbiting the comets", "orbit comet", "acme"])
    assert (space == same).all()
    assert model.topic_word[space.argmax(), model.vocabulary.index("galaxy")] > 0.1
    assert np.isnan(nothing).all()


def test_a_stored_relevance_model_of_version_1_opens_whole():
    model = topicscan.load(STORED.with_name("relevance-v1"))
    assert model.model_id == "e311138e1c30a61c4bd6940247735b23"
    assert model.labels == ["food", "money", "sky", "sport"]
    assert model.vocabulary[model.topic_word[2].argmax()] in THEMES["sky"]
    for method in ("linear", "bayes"):
        assert model.infer(["comet orbit", "oven"], method=method).argmax(axis=1).tolist() == [2, 0]


def test_a_stored_graph_model_of_version_1_opens_whole():
    model = topicscan.load(STORED.with_name("gtrf-v1"))
    assert model.model_id == "61d80d2b8d9a1c9c4cb90275861f372d"
    [topic] = model.infer(["Comet shared the orbit."]).argmax(axis=1)
    assert set(model.topic_names[topic].split(", ")) <= {*THEMES["sky"], "shared"}


def test_stored_graphs_of_version_1_are_scanned(cli, tmp_path):
    stored = [STORED.with_name("graphs-v1"), "--model", STORED.with_name("gtrf-v1")]
    assert "20 ok, 1 empty, 1 no_known_words" in cli("scan", *stored, "--out", tmp_path).out


@pytest.mark.parametrize("names", ["[]", '{"9": "Far"}', '{"0": 1}', '{"0": "Cut'])
def test_names_that_were_edited_badly_are_refused(folder, names):
    (folder / "names.json").write_text(names)
    with pytest.raises(InputError, match=r"names\.json must be JSON like"):
        topicscan.load(folder)


def test_a_used_model_can_be_sent_to_another_process():
    model = topicscan.load(STORED)
    mixtures = model.infer(["bank loan"])
    assert (pickle.loads(pickle.dumps(model)).infer(["bank loan"]) == mixtures).all()


@pytest.mark.parametrize("texts", [[], [None], [float("nan"), ""], [[]]])
def test_infer_without_words(texts):
    mixtures = topicscan.load(STORED).infer(texts)
    assert mixtures.shape == (len(texts), 4)
    assert np.isnan(mixtures).all()


@pytest.mark.parametrize(
    "texts", ["bank", [1], [b"bank"], ["bank", ["loan"]], [["loan"], "bank"], [[1]], None]
)
def test_infer_refuses_what_is_not_a_list_of_texts(texts):
    with pytest.raises(InputError, match="list of texts"):
        topicscan.load(STORED).infer(texts)


DAMAGES = {(path.name, fault) for path in STORED.glob("*") for fault in ("cut", "deleted")}


@pytest.mark.parametrize(("name", "fault"), sorted(DAMAGES - {("names.json", "deleted")}))
def test_a_damaged_file_is_named(folder, name, fault):
    if fault == "cut":
        (folder / name).write_bytes((folder / name).read_bytes()[:-9])
    else:
        (folder / name).unlink()
    with pytest.raises(InputError, match=f"{folder}.*{name}"):
        topicscan.load(folder)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 99}, "format version 99.*Upgrade"),
        ({"kind": "other"}, "of kind 'other'"),
        ({"format": "other"}, "not a topicscan model"),
        ({"seed": 1}, "damaged.*model_id"),
        ({"checksums": {}}, "damaged"),
    ],
)
def test_a_manifest_that_does_not_fit_is_refused(folder, change, message):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    with pytest.raises(InputError, match=message):
        topicscan.load(folder)


def test_the_folder_of_a_run_points_to_its_model(folder):
    with pytest.raises(InputError, match=f"Did you mean {folder}"):
        topicscan.load(folder.parent)


@pytest.mark.parametrize(
    "name", ["lda-v1", "gtrf-v1", "cleaned-v2", "edited-v2", "themes-v3", "gtrf-v3"]
)
def test_a_stored_model_is_saved_as_version_4_with_the_same_id_and_results(name, tmp_path):
    stored = topicscan.load(STORED.with_name(name))
    stored.save(tmp_path / "model")
    assert json.loads((tmp_path / "model/manifest.json").read_text())["format_version"] == 4
    saved, texts = topicscan.load(tmp_path / "model"), ["Comet shared the orbit.", "bank loan"]
    assert saved.model_id == stored.model_id
    assert saved.topic_names == stored.topic_names
    np.testing.assert_array_equal(saved.infer(texts), stored.infer(texts))
