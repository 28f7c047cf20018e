import gc
import json
import os
import socket
from contextvars import copy_context

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import stanza
import torch

import topicscan
from tests.gtrf.test_parsing import named_edges, parsed
from tests.parsers import tiny_stanza
from topicscan_udfs.gtrf import parsers
from topicscan_udfs.gtrf import parsers as spacy_parser
from topicscan_udfs.gtrf.parsers import ParseJob, Parser
from topicscan_udfs.runtime.jobs import Resources, run_on_worker
from topicscan_udfs.text.rules import TextRules


@pytest.fixture(scope="module")
def stanza_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stanza")
    torch.set_num_threads(1)
    tiny_stanza.train(folder, tmp_path_factory.mktemp("training"))
    return folder


@pytest.fixture(params=["stanza", "spacy"])
def parser(request, stanza_folder):
    folders = {"stanza": str(stanza_folder), "spacy": os.environ["TOPICSCAN_SPACY_MODEL"]}
    return Parser(request.param, folders[request.param])


def test_a_sentence_is_parsed_without_the_network(parser, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("it went to the network"))
    parsers._loaded.cache_clear()
    [row] = parsed(parser, "\n The nurses\r\n  visit the wards.")
    assert (row["words"], row["starts"]) == (["nurses", "visit", "wards"], [6, 16, 26])
    assert named_edges(row) == {
        ("visit", "nurses", "nsubj", "direct"),
        ("visit", "wards", "obj" if parser.name == "stanza" else "dobj", "direct"),
        ("nurses", "wards", "subject-object", "subject-object"),
    }
    parsed(parser, "Again.")
    assert parsers._loaded.cache_info().misses == 1


def test_hard_texts_cost_no_other_document_its_result(cli, parser, tmp_path):
    endless, huge = "miners dig " * 2500, ("The pilots launch the rockets." + " " * 4970) * 400
    texts = [tiny_stanza.TEXTS[3], endless, None, huge, "…", tiny_stanza.TEXTS[3]]
    pq.write_table(pa.table({"id": range(6), "text": texts}), tmp_path / "in.parquet")
    parsing = ["--parser", parser.name, "--parser-model", parser.model]
    cli("parse", tmp_path / "in.parquet", *parsing, "--out", tmp_path / "graphs")

    rows = pq.read_table(tmp_path / "graphs").sort_by("id").to_pylist()
    assert [row["scan_status"] for row in rows] == ["ok", "ok", "empty", "ok", "empty", "ok"]
    assert rows[0]["edges"] == rows[5]["edges"] == parsed(parser, texts[0])[0]["edges"]
    assert "".join(rows[1]["words"]) == endless.replace(" ", "")
    assert huge[rows[3]["starts"][-1] : rows[3]["ends"][-1]] == "rockets"
    assert rows[3]["starts"][-1] > 1_995_000


def test_raw_text_is_parsed_as_the_models_was(cli, parser, tmp_path):
    texts = [" ".join(np.random.default_rng(row).choice(tiny_stanza.TEXTS, 4)) for row in range(30)]
    pq.write_table(pa.table({"id": range(30), "text": texts}), tmp_path / "in.parquet")
    parsing = ["--parser", parser.name, "--parser-model", parser.model]
    cli("parse", tmp_path / "in.parquet", *parsing, "--out", tmp_path / "graphs")
    fitted = cli(
        "gtrf", tmp_path / "graphs", "--topics", 4, "--rounds", 2, "--out", tmp_path / "model"
    )
    assert "nsubj" in fitted.out
    cli("scan", tmp_path / "graphs", "--model", tmp_path / "model", "--out", tmp_path / "out")
    mixtures = np.stack(pd.read_parquet(tmp_path / "out").sort_values("id")["topics"])
    assert (topicscan.load(tmp_path / "model").infer(texts) == mixtures).all()
    scores = [
        cli("evaluate", tmp_path / name, "--model", tmp_path / "model").out
        for name in ("graphs", "in.parquet")
    ]
    assert json.loads(scores[0])["perplexity"] == json.loads(scores[1])["perplexity"]


def test_memory_levels_off_though_new_words_keep_coming(parser, monkeypatch):
    monkeypatch.setattr(spacy_parser, "_MOST_LEXEMES", 1000)
    job, sizes = ParseJob(parser, TextRules()), []
    prepared = job.prepare()
    for batch in range(10):
        texts = [f"The nurses visit the wards{batch}x{row}." for row in range(300)]
        job.process(prepared, 1, pa.array(texts))
        gc.collect()
        sizes.append((psutil.Process().memory_info().rss, len(gc.get_objects())))
    memory, objects = np.subtract(sizes[-1], np.max(sizes[:4], axis=0))
    assert memory < 20e6
    assert objects < 300
    if parser.name == "spacy":
        assert "wards9x1" not in parsers._loaded(parser, None, 1)._pipeline.vocab.strings


@pytest.mark.parametrize(("gpu", "device"), [(None, "cpu"), (1, "cuda:1")])
def test_stanza_takes_the_tasks_threads_and_only_its_gpu(stanza_folder, monkeypatch, gpu, device):
    real, devices = stanza.Pipeline, []

    def on_the_processor(*arguments, **options):
        devices.append(options["device"])
        return real(*arguments, **options | {"device": "cpu"})

    monkeypatch.setattr(stanza, "Pipeline", on_the_processor)
    job = ParseJob(Parser("stanza", str(stanza_folder)), TextRules())
    batch = pa.record_batch({"_source": ["a"], "_text": ["The miners dig."]})
    copy_context().run(list, run_on_worker(job, [batch], Resources(threads=2, gpu=gpu)))
    assert (devices, torch.get_num_threads()) == ([device], 2)


def test_the_download_fetches_what_the_parser_needs(cli, stanza_folder, tmp_path, monkeypatch):
    def from_our_folder(url, path, *_, **__):
        *_, processor, name = url.split("/")
        source = stanza_folder / (
            "resources.json" if name.endswith(".json") else f"en/{processor}/{name}"
        )
        os.makedirs(os.path.dirname(path), exist_ok=True)
        data = source.read_bytes()
        if name.endswith(".json"):
            resources = json.loads(data) | {"url": "file:///{resources_version}/{lang}/{filename}"}
            for each in ("tokenize", "pos", "lemma", "depparse"):
                resources["en"][each]["few"]["md5"] = "unchecked"
            data = json.dumps(resources).encode()
        with open(path, "wb") as file:
            file.write(data)

    monkeypatch.setattr(stanza.resources.common, "request_file", from_our_folder)
    downloaded = Parser("stanza", str(tmp_path))
    assert f"topicscan download-stanza --language en --out {tmp_path}" in downloaded.lacking()
    cli("download-stanza", "--out", tmp_path)
    assert parsed(downloaded, tiny_stanza.TEXTS[2])[0]["words"] == ["miners", "dig", "tunnels"]


def test_models_are_found_where_stanza_itself_puts_them(stanza_folder, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(stanza.resources.common, "DEFAULT_MODEL_DIR", str(stanza_folder))
    assert parsed(Parser("stanza"), tiny_stanza.TEXTS[2])[0]["words"] == [
        "miners",
        "dig",
        "tunnels",
    ]
    assert Parser("stanza", str(tmp_path)).lacking()


def test_spacys_norwegian_model_has_its_own_code():
    assert "spacy download nb_core_news_sm" in Parser("spacy", None, "no").lacking()
