import json
import re
import shutil
from itertools import pairwise

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.conftest import exit_code
from tests.gtrf.test_parsing import conllu
from tests.planted import sentence_table
from topicscan.gtrf import fit as gtrf

FITTING = ["--topics", 4, "--sweeps", 40, "--rounds", 3]


@pytest.fixture(scope="module")
def folder(spark, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graphs")
    table = sentence_table(150).rename_columns({"id": "key"})
    pq.write_table(table, folder / "texts.parquet")
    parsing = ["--parser", "neighbours", "--id-column", "key"]
    assert exit_code("parse", folder / "texts.parquet", *parsing, "--out", folder / "graphs") == 0
    assert exit_code("gtrf", folder / "graphs", *FITTING, "--out", folder / "model") == 0
    return folder


def test_graphs_texts_and_python_give_one_result(cli, folder, tmp_path):
    scanning = ["--model", folder / "model", "--token-topics", "--out"]
    cli("scan", folder / "graphs", *scanning, tmp_path / "a")
    cli("scan", folder / "texts.parquet", "--id-column", "key", *scanning, tmp_path / "b")
    a, b = (pq.read_table(tmp_path / name).sort_by("key") for name in "ab")
    assert a.equals(b)
    assert a["scan_status"].to_pylist()[-2:] == ["empty", "no_known_words"]

    assert sum(a["unknown_token_count"].to_pylist()) == 150

    texts = pq.read_table(folder / "texts.parquet")["text"].to_pylist()
    model = topicscan.load(folder / "model")
    assert model.infer(texts)[:-2].tolist() == a["topics"].to_pylist()[:-2]
    counts = np.bincount(a["top_topic"].drop_null()).tolist()
    assert model.topics().documents.tolist() == [*counts, 2]
    for text, tokens in zip(texts[:20], a["token_topics"].to_pylist(), strict=False):
        assert {text[each["start"] : each["end"]].lower() for each in tokens} <= {*model.vocabulary}
    # A sentence has one theme, so only its context tells the topic of "shared".
    agreeing = [
        token["topic"] == before["topic"]
        for text, tokens in zip(texts[:-2], a["token_topics"].to_pylist(), strict=False)
        for before, token in pairwise(tokens)
        if text[token["start"] : token["end"]] == "shared"
    ]
    assert np.mean(agreeing) > 0.95


def test_the_pulls_of_words_are_stored_in_a_version_that_older_releases_refuse(folder):
    pulls = pq.read_table(folder / "model" / "pulls.parquet")["pull"].to_numpy()
    assert len(pulls) == len(topicscan.load(folder / "model").vocabulary)
    assert pulls.std() > 0
    assert (folder / "model" / "pulls.parquet").exists()


@pytest.mark.slow
def test_edges_lower_perplexity_and_the_other_couplings_run(cli, folder, tmp_path):
    def perplexity(model):
        return json.loads(cli("evaluate", folder / "graphs", "--model", model).out)["perplexity"]

    found = {"edge": perplexity(folder / "model")}
    for coupling in ("none", "global"):
        starting = ["--from", folder / "model", "--rounds", 1, "--out", tmp_path / coupling]
        cli("gtrf", folder / "graphs", "--coupling", coupling, *starting)
        found[coupling] = perplexity(tmp_path / coupling)
    assert found["edge"] < 0.7 * found["none"]
    assert found["edge"] < found["global"]


@pytest.mark.slow
def test_a_stopped_run_goes_on_to_the_same_model_at_another_partitioning(
    cli, attempt, folder, tmp_path, monkeypatch
):
    graphs = shutil.copytree(
        folder / "graphs", tmp_path / "graphs", ignore=shutil.ignore_patterns("*part*")
    )
    table = pq.read_table(folder / "graphs")
    for shard in range(5):
        pq.write_table(
            table.take([*range(shard, len(table), 5)][::-1]), graphs / f"{shard}.parquet"
        )
    expect, calls = gtrf._expect, []

    def failing(*arguments):
        calls.append(None)
        if len(calls) == 3:
            raise OSError("stopped")
        return expect(*arguments)

    monkeypatch.setattr(gtrf, "_expect", failing)
    assert "stopped" in attempt("gtrf", graphs, *FITTING, "--out", tmp_path / "model").error
    assert "after round 2" in cli("gtrf", graphs, *FITTING, "--out", tmp_path / "model").err
    assert len(calls) == 4
    assert topicscan.load(tmp_path / "model").model_id == topicscan.load(folder / "model").model_id
    assert sorted(path.name for path in tmp_path.iterdir()) == ["graphs", "model"]


@pytest.mark.slow
def test_lda_gives_token_topics_too(cli, model_folder, tmp_path):
    text = "Ünknown comet, the ORBIT and garlic"
    pq.write_table(pa.table({"id": [1], "text": [text]}), tmp_path / "in.parquet")
    cli(
        "scan",
        tmp_path / "in.parquet",
        "--model",
        model_folder,
        "--token-topics",
        "--out",
        tmp_path / "out",
    )
    [tokens] = pq.read_table(tmp_path / "out")["token_topics"].to_pylist()
    assert [text[token["start"] : token["end"]] for token in tokens] == ["comet", "ORBIT", "garlic"]
    assert tokens[0]["topic"] == tokens[1]["topic"] != tokens[2]["topic"]


@pytest.mark.slow
def test_conllu_files_are_cut_into_documents(cli, attempt, folder, tmp_path):
    sentence = ["1 Rocket 2 nsubj", "2 orbits 0 root", ""]
    lines = conllu(*sentence, "# newdoc id = a b", *sentence, *sentence, "# newdoc", "1 x 5 dep")
    (tmp_path / "in.conllu").write_text(lines.replace("\n", "\r\n"), "utf-8-sig", newline="")
    parsing = ["parse", tmp_path / "in.conllu", "--parser", "conllu", "--out", tmp_path / "graphs"]
    assert "in.conllu, line 12 is not CoNLL-U" in attempt(*parsing).error
    cli(*parsing, "--max-rejects", 1, "--keep", "text")
    assert pd.read_parquet(tmp_path / "graphs")[["id", "text"]].values.tolist() == [
        ["in.conllu#0", "Rocket orbits"],
        ["a b", "Rocket orbits Rocket orbits"],
    ]
    refused = attempt(
        "scan", tmp_path / "graphs", "--model", folder / "model", "--out", tmp_path / "out"
    )
    assert "parsed by conllu, and the model's graphs by neighbours" in refused.error


@pytest.mark.slow
def test_a_treebank_is_read_whole(cli, public_data, tmp_path):
    file = public_data / "ud-ewt" / "en_ewt-ud-dev.conllu"
    cli("parse", file, "--parser", "conllu", "--keep", "text", "--out", tmp_path / "graphs")
    graphs = pd.read_parquet(tmp_path / "graphs")
    assert graphs["id"].nunique() == file.read_text().count("# newdoc") == 318
    for row in graphs.dropna().itertuples():
        for word, start, end in zip(row.words, row.starts, row.ends, strict=True):
            assert word in row.text[start:end].lower()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["gtrf", "--topics", 2], "not a folder of graphs"),
        (["parse"], "Choose with --parser"),
        (
            ["parse", "--parser", "stanza", "--parser-model", "nowhere"],
            r"pip install|download-stanza",
        ),
        (
            ["parse", "--parser", "spacy", "--parser-model", "no/where"],
            r"pip install|spacy download",
        ),
    ],
)
def test_what_is_missing_is_named_with_its_cure(attempt, corpus_file, tmp_path, arguments, message):
    assert re.search(message, attempt(*arguments, corpus_file, "--out", tmp_path / "out").error)
