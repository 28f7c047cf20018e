"""A user's program, written against release 0.1.0: `python tests/released/client.py`.

It uses every command, flag, setting and Python name in that release's manual, and must keep working
as it stands. It relies on columns, files, keys and planted themes, and on no new model's numbers.
"""

import csv
import json
import math
import os
import pickle
import random
import subprocess
import sys
import tempfile
import threading
import warnings
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.linalg import Vectors
from pyspark.sql import SparkSession

import topicscan
from topicscan.ml import (
    GTRF,
    GTRFModel,
    OneScanLDA,
    OneScanLDAModel,
    PerplexityEvaluator,
    RelevanceClassifier,
    RelevanceClassifierModel,
    Themes,
    ThemesModel,
)

THEMES = {
    "food": ["butter", "flour", "oven", "garlic", "recipe", "pepper"],
    "money": ["bank", "loan", "bond", "dividend", "mortgage", "audit"],
    "sky": ["rocket", "orbit", "planet", "comet", "galaxy", "telescope"],
}
WORDS = [word for words in THEMES.values() for word in words]
PROBES = [" ".join(words) for words in THEMES.values()]
SIZE = 90
COUNTED = {"key", "theme", "scan_status", "token_count", "unknown_token_count"}
CONLLU = """\
# newdoc id = first
# text = Rockets orbit planets
1\tRockets\trocket\tNOUN\t_\t_\t2\tnsubj\t_\t_
2\torbit\torbit\tVERB\t_\t_\t0\troot\t_\t_
3\tplanets\tplanet\tNOUN\t_\t_\t2\tobj\t_\t_

"""


def documents():
    """Each has three sentences on one theme. The sky's also have a phrase."""
    draw = random.Random(0).choices
    for number in range(SIZE):
        theme = [*THEMES][number % 3]
        text = " ".join(" ".join(draw(THEMES[theme], k=8)) + "." for _ in range(3))
        text += " The lunar eclipse." * (theme == "sky") + " Acme"
        yield f"é{number:02}", text, theme, f"2024-0{1 + number % 4}-15"


def rows_of(folder):
    return pq.read_table(folder).to_pylist()


def json_of(file):
    return json.loads(file.read_bytes())


def assert_finds_themes(model):
    assert len({*model.infer(PROBES).argmax(axis=1)}) == 3


def refusal_of(call, *arguments, **keywords):
    try:
        call(*arguments, **keywords)
    except topicscan.InputError as error:
        return str(error)
    raise AssertionError(f"{call} was not refused")


def set_all(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


class Client:
    """`attempt` runs a command, and gives its exit code, stdout and stderr."""

    def __init__(self, attempt, folder):
        self.attempt, self.folder = attempt, folder
        lines = ["key:body:theme:day", *map(":".join, documents()), "old:bank:money:1999-01-01"]
        self.export = self.write("export.dat", "\n".join(lines) + "\n", "windows-1252")
        self.stop_words = self.write("stop.txt", "acme\n")
        self.seeds = self.write("seeds.txt", "Space: rocket, comet\n")
        config = self.write("config.toml", "seed = 9\n[learn]\nsweeps = 60\nthreads = 1\n")
        self.where = ["--where", "key != 'old'"]
        self.run_flags = [
            *("--config", config, "--set", "spark.ui.enabled=false", "--master", "local[2]"),
            *("--seed", 1, "--run-id", "night-1"),
        ]
        self.input_flags = [
            *("--id-column", "key", "--text-column", "body", "--keep", "theme", *self.where),
            *("--format", "csv", "--encoding", "windows-1252", "--separator", ":"),
            *("--max-rejects", 1),
        ]
        self.stop_flags = ["--language", "en", "--stop-words", self.stop_words]
        self.learn_flags = [
            *("--topics", 3, "--seed-words", self.seeds, "--compress", "--sample-docs", 5000),
            *("--sweeps", 60),
        ]

    def write(self, name, text, encoding="utf-8"):
        (self.folder / name).write_text(text, encoding)
        return self.folder / name

    def run(self, *arguments):
        code, out, err = self.attempt(*arguments, *self.run_flags)
        assert code == 0, err
        return out

    def make(self, name, *arguments):
        self.run(*arguments, "--out", self.folder / name, "--overwrite")
        return self.folder / name

    def from_export(self, name, command, *arguments):
        return self.make(name, command, self.export, *self.input_flags, *arguments)

    def refusal(self, *arguments):
        code, _, err = self.attempt(*arguments)
        assert code == 2, err
        return err


def check_output(folder, kind, columns):
    rows, record = rows_of(folder), json_of(folder / "_run.json")
    assert sorted(row["key"] for row in rows) == [key for key, *_ in documents()]
    assert {row["scan_status"] for row in rows} == {"ok"}
    assert rows[0].keys() >= columns
    assert (record["format"], record["kind"]) == ("topicscan-output", kind)
    assert (record["rows_out"], record["rows_by_status"]["ok"]) == (SIZE, SIZE)
    assert (record["run_id"], record["rows_rejected"]) == ("night-1", 0)
    return sorted(rows, key=lambda row: row["key"])


def learn_and_scan(client):
    settings = {
        "text.numbers": "true",
        "text.min_length": 3,
        "text.min_docs": 2,
        "text.max_doc_share": 0.9,
        "text.max_words": 1000,
        "learn.sample_megabytes": 8,
        "learn.read_gigabytes": 1,
        "learn.alpha": 0.1,
        "learn.beta": 0.02,
        "learn.memory_gigabytes": 2,
        "input.quoted": "false",
    }
    flags = [*client.learn_flags, *client.stop_flags, "--phrases", "--stem", *set_all(settings)]
    folder = client.from_export("model", "learn", *flags)
    model, manifest = topicscan.load(folder), json_of(folder / "manifest.json")
    assert (manifest["model_id"], manifest["kind"], manifest["seed"]) == (model.model_id, "lda", 1)
    assert np.allclose(json_of(folder / "priors.json")["alpha"], 0.1)
    assert {*model.vocabulary} >= {*WORDS, "lunar eclipse"}
    assert not {*model.vocabulary} & {"acme", "the"}
    assert model.topic_word.shape == (3, len(model.vocabulary))
    assert np.allclose(model.topic_word.sum(axis=1), 1)
    assert model.topic_names[0] == "Space"
    assert_finds_themes(model)
    space, tokens, nothing = *model.infer(["rockets"]), *model.infer([["comet"], None])
    assert (space.argmax(), tokens.argmax(), space.dtype) == (0, 0, np.float32)
    assert np.isnan(nothing).all()
    assert pickle.loads(pickle.dumps(model)).model_id == model.model_id
    assert "list of texts" in refusal_of(model.infer, "one text")

    texts, refined = [text for _, text, *_ in documents()], client.folder / "refined"
    flags = ["--model", folder, "--method", "gibbs", "--token-topics", "--refined-model", refined]
    out = client.from_export("mixtures", "scan", *flags)
    rows = check_output(out, "mixtures", COUNTED | {"topics", "top_topic", "token_topics"})
    mixtures = model.infer(texts=texts, method="gibbs", seed=1)
    assert np.array_equal([row["topics"] for row in rows], mixtures)
    word = rows[0]["token_topics"][0]
    assert texts[0][word["start"] : word["end"]] == texts[0].split()[0]
    assert json_of(refined / "manifest.json")["provenance"]["refined_from"] == model.model_id
    assert_finds_themes(topicscan.load(path=str(refined)))

    flags = ["--model", folder, "--method", "expected", "--top", 2, "--incremental", "--prune"]
    flags += set_all({"scan.passes": 4, "scan.burn_in": 1, "scan.sweeps": 2})
    out = client.from_export("top", "scan", *flags)
    rows = check_output(out, "mixtures", COUNTED | {"top_topics", "top_topic"})
    assert [each.keys() for each in rows[0]["top_topics"]] == [{"topic", "weight"}] * 2
    assert [row["top_topic"] for row in rows] == [*model.infer(texts, method="expected").argmax(1)]
    assert json_of(out / "_run.json")["incremental"]["files_read"] == 1

    flags = ["--model", folder, "--method", "expected", *client.input_flags]
    scores = json.loads(client.run("evaluate", client.export, *flags))
    assert 1 < scores["perplexity"] < scores["unigram_perplexity"]
    assert (scores["method"], scores["model_id"]) == ("expected", model.model_id)
    assert scores.keys() >= {"npmi", "diversity", "scored_tokens"}
    assert scores["topics"][0].keys() >= {
        *("name", "share", "top_words", "npmi", "exclusivity", "distance_from_corpus"),
        *("nearest_topic", "nearest_similarity", "warnings"),
    }

    again = topicscan.load(client.from_export("again", "learn", "--from", folder))
    assert again.topic_names[:3] == model.topic_names

    plain = client.from_export("plain", "learn", "--topics", "2,3", "--no-stem")
    tried = json_of(plain / "manifest.json")["provenance"]["candidates"]
    assert [each["topics"] for each in tried] == [2, 3]
    flags = ["--model", plain, "--language", "en", "--set", "stem.min_overlap=0.2"]
    out = client.from_export("stems", "stem", *flags)
    assert {*check_output(out, "stems", COUNTED | {"text"})[0]["text"]} <= {*THEMES["food"], "acme"}
    assert rows_of(out / "_classes")[0].keys() >= {"stem", "subclass", "word", "token_count"}


def run_and_report(client):
    trends = ["--time-column", "day", "--by", "theme"]
    flags = [*client.learn_flags, *client.stop_flags, "--phrases", "--stem", "--snippets", *trends]
    out = client.from_export("run", "run", *flags, "--method", "expected", "--top", 1)
    rows = check_output(out / "mixtures", "mixtures", COUNTED | {"top_topics"})
    assert len({(row["theme"], row["top_topic"]) for row in rows}) == 3
    assert "Space" in (out / "report.html").read_text("utf-8")
    model = ["--model", out / "model"]

    page = client.from_export("private.html", "report", *model, "--no-snippets")
    assert "<html" in page.read_text("utf-8")
    table = client.from_export("topics.csv", "report", *model, *trends, "--snippets")
    space, *others = csv.DictReader(table.read_text("utf-8-sig").splitlines())
    assert (space["topic"], space["name"], len(others)) == ("0", "Space", 2)
    assert space.keys() >= {"share", "top_words", "npmi", "input_share", "theme: sky"}
    with np.load(client.make("topics.npz", "report", *model)) as arrays:
        assert arrays["topic_term_dists"].shape == (3, len(arrays["vocab"]))
        assert {*arrays} >= {"doc_topic_dists", "doc_lengths", "term_frequency"}
    assert "--overwrite" in client.refusal("report", *model, "--out", page)

    # What flags gave above, as settings, and with whatever learner is the default.
    config = client.write(
        "whole.toml",
        f"""
        seed = 2
        run_id = "night-1"
        [input]
        id_column = "key"
        text_column = "body"
        where = "key != 'old'"
        keep = ["theme"]
        format = "csv"
        encoding = "windows-1252"
        separator = ":"
        quoted = true
        max_rejects = 0
        [output]
        incremental = false
        prune = false
        [text]
        language = ["en", "de"]
        stop_words = [{json.dumps(str(client.stop_words))}]
        stem = false
        phrases = false
        [learn]
        topics = 3
        [scan]
        top = 2
        token_topics = true
        [report]
        time_column = "day"
        by = "theme"
        snippets = false
        [spark]
        master = "local[2]"
        """,
    )
    out = client.folder / "configured"
    flags = ["--config", config, "--out", out, "--no-stem", "--no-snippets"]
    code, _, err = client.attempt("run", client.export, *flags)
    assert code == 0, err
    check_output(out / "mixtures", "mixtures", COUNTED | {"top_topics", "token_topics"})
    assert len(topicscan.load(out / "model").topic_names) == 3
    assert "acme" not in topicscan.load(out / "model").vocabulary


def demo(client):
    seeds = client.write("maths.txt", "Maths: matrix, eigenvalues\n")
    flags = ["--topics", 4, "--seed-words", seeds, "--sample-docs", 300, "--sweeps", 20]
    out = client.make("demo", "demo", *flags, "--phrases", "--compress")
    names = topicscan.load(out / "model").topic_names
    assert (names[0], len(names)) == ("Maths", 4)
    assert len(rows_of(out / "mixtures")) == len(rows_of(out / "docstrings.parquet")) > 1000
    assert "Maths" in (out / "report.html").read_text("utf-8")


def classify(client):
    pairs = "".join(f"{key},{theme}\n" for key, _, theme, _ in documents())
    file = client.write("labels.csv", "key,team\n" + pairs, "windows-1252")
    labels = ["--labels", file, "--label-column", "team"]
    settings = {
        "relevance.sweeps": 40,
        "relevance.alpha": 2,
        "relevance.beta": 0.02,
        "relevance.class_docs": 100,
        "relevance.class_megabytes": 1,
        "relevance.labelled_docs": 1000,
        "relevance.unlabelled_docs": 1000,
    }
    flags = [*labels, "--mode", "batch", *client.stop_flags, "--stem", *set_all(settings)]
    folder = client.from_export("teams", "relevance", *flags)
    model = topicscan.load(folder)
    assert model.labels == [*THEMES]
    assert model.topic_word.shape == (3, len(model.vocabulary))
    assert model.model_id == json_of(folder / "manifest.json")["model_id"]
    for method in ("linear", "bayes"):
        assert model.infer(texts=PROBES, method=method).argmax(axis=1).tolist() == [0, 1, 2]
    assert rows_of(folder / "_documents")[0].keys() >= {
        *("key", "label", "background_share", "relevant_share", "other_share"),
        *("label_probability", "suggested_label", "likely_wrong"),
    }
    assert rows_of(folder / "_wrong_labels") == []

    found = json.loads(client.run("keywords", "--model", folder, "--top", 2, "--json"))
    assert found.keys() >= {"keywords", "background"}
    assert [each["word"] in THEMES["food"] for each in found["keywords"]["food"]] == [True, True]
    background = client.run("keywords", "--model", folder, "--background").split()
    assert {*background} <= {*model.vocabulary}
    assert client.run("keywords", "--model", folder).startswith("food")

    flags = ["--model", folder, "--method", "bayes", "--top", 2, "--incremental", "--prune"]
    out = client.from_export("classes", "classify", *flags)
    for row in check_output(out, "classes", COUNTED):
        assert [row["predicted_label"]] == row["predicted_labels"] == [row["theme"]]
        assert [each.keys() for each in row["label_scores"]] == [{"label", "score"}] * 2

    flags = ["--model", folder, *labels, "--method", "linear", *client.input_flags]
    scores = json.loads(client.run("evaluate", client.export, *flags))
    assert scores["accuracy"] == scores["micro_f1"] == scores["macro_f1"] == 1
    assert len(scores["per_class"]) == 3

    words = client.write("classes.txt", "food: oven flour\nmoney: bank loan\nsky: comet orbit\n")
    flags = ["--class-words", words, "--mode", "online", "--no-stem"]
    guessed = topicscan.load(client.from_export("guessed", "relevance", *flags))
    assert [guessed.labels[best] for best in guessed.infer(PROBES).argmax(axis=1)] == [*THEMES]


def expand(client):
    def expanded(*flags):
        queries = client.write("queries.tsv", "1\tcomet zebra\n")
        out = client.from_export("expanded", "expand", "--queries", queries, *flags)
        query = json_of(out / "queries.jsonl")
        assert (query["id"], query["query"]) == ("1", "comet zebra")
        assert query["unknown_words"] == ["zebra"]
        assert math.isclose(sum(term["weight"] for term in query["terms"]), 1, abs_tol=1e-3)
        assert len({term["word"] for term in query["terms"]} & {*THEMES["sky"]}) > 1
        assert "comet^" in query["lucene"]
        return query, [line.split() for line in (out / "run.trec").read_text("utf-8").splitlines()]

    settings = {
        "expand.feedback_docs": 4,
        "expand.terms": 6,
        "expand.query_weight": 0.5,
        "expand.depth": 7,
    }
    query, ranking = expanded("--mode", "online", *client.stop_flags, "--stem", *set_all(settings))
    assert (len(query["feedback_documents"]), len(ranking)) == (4, 7)
    assert {line[2] for line in ranking} <= {key for key, _, t, _ in documents() if t == "sky"}

    qrels = client.write("qrels.txt", "1 0 é02 3\n1 0 é05 2\n1 0 é08 1\n", "windows-1252")
    flags = ["--feedback", qrels, "--mode", "batch", "--no-stem", "--set", "expand.judged_docs=2"]
    assert sorted(expanded(*flags)[0]["feedback_documents"]) == ["é02", "é05"]


def graphs(client):
    flags = ["--parser", "neighbours", *client.stop_flags, "--incremental", "--prune"]
    parsed = client.from_export("graphs", "parse", *flags)
    first, *_ = check_output(parsed, "graphs", {"words", "starts", "ends", "sentences", "edges"})
    assert len(first["words"]) == 24
    assert first["edges"][0] == {"head": 0, "child": 1, "relation": "next", "kind": "direct"}

    trees = client.write("trees.conllu", CONLLU)
    [tree] = rows_of(client.make("trees", "parse", trees, "--parser", "conllu"))
    assert tree["words"] == ["rockets", "orbit", "planets"]
    assert {edge["kind"] for edge in tree["edges"]} == {"direct", "subject-object"}

    flags = [*client.learn_flags, *client.where, *client.stop_flags, "--stem", "--rounds", 2]
    edge = client.make("edge", "gtrf", parsed, *flags, "--coupling", "edge")
    assert topicscan.load(edge).topic_names[0] == "Space"
    assert_finds_themes(topicscan.load(edge))
    assert "next" in [row["relation"] for row in rows_of(edge / "relations.parquet")]

    flags = ["--from", edge, "--coupling", "global", "--lambda2", 0.5, "--rounds", 1]
    other = client.make("global", "gtrf", parsed, *flags, "--set", "gtrf.tolerance=0.01")
    graph = json_of(other / "graph.json")
    assert (graph["coupling"], graph["lambda2"]) == ("global", 0.5)

    # `neighbours` has no files, so it does not matter where they lie.
    model = ["--model", edge, "--parser-model", client.folder]
    out = client.from_export("by-graph", "scan", *model)
    rows = check_output(out, "mixtures", COUNTED | {"topics"})
    assert len({(row["theme"], row["top_topic"]) for row in rows}) == 3
    assert 1 < json.loads(client.run("evaluate", parsed, *model))["perplexity"] < len(WORDS)
    assert "Space" in client.make("graphs.html", "report", *model).read_text("utf-8")

    for parser in ("spacy", "stanza"):
        flags = ["--parser", parser, "--parser-model", client.folder / "absent"]
        flags += ["--out", client.folder / parser, *client.input_flags]
        said = client.refusal("parse", client.export, *flags)
        assert ("absent" if find_spec(parser) else f"{parser} is not installed") in said


def ask_and_be_refused(client):
    assert client.attempt("--version")[:2] == (0, f"topicscan {topicscan.__version__}\n")
    assert issubclass(topicscan.InputError, ValueError)
    assert "absent" in refusal_of(topicscan.load, client.folder / "absent")

    download = ["download-stanza", "--language", "de", "--out", client.folder / "stanza"]
    assert client.attempt(*download, "--help")[0] == 0
    if not find_spec("stanza"):  # Otherwise it would go to the network.
        assert "stanza is not installed" in client.refusal(*download)

    # The other steps give these by their flags. As settings, each is known and has its limits.
    for key in (
        *("learn.seed_words", "learn.compress", "learn.sample_docs", "scan.method"),
        *("relevance.mode", "relevance.label_column", "relevance.labels", "relevance.class_words"),
        *("classify.method", "classify.top", "expand.mode", "parse.parser", "parse.model"),
        *("gtrf.coupling", "gtrf.lambda2", "gtrf.rounds"),
    ):
        said = client.refusal("keywords", "--model", client.folder, "--set", f"{key}=[1]")
        assert f"Bad value [1] for {key}" in said
    assert "learn.tpoics" in client.refusal("demo", "--set", "learn.tpoics=3")
    flags = ["--topics", "auto", "--no-stem", "--out", client.folder / "never"]
    for command in ("learn", "gtrf"):
        assert "absent" in client.refusal(command, client.folder / "absent", *flags)


STAGE_PARAMS = {"featuresCol": "body", "statusCol": "status", "seed": 5, "maxIter": 60}
STAGE_PARAMS |= {"settings": {"text.stem": True}}
TOPIC_PARAMS = STAGE_PARAMS | {"k": 3, "topicDistributionCol": "mixture", "completionCol": "held"}
GTRF_PARAMS = TOPIC_PARAMS | {"maxIter": 1, "coupling": "none", "parser": "neighbours"}
LDA_PARAMS = TOPIC_PARAMS | {
    "featuresCol": "counts",
    "settings": {"learn.threads": 1},
    "docConcentration": [0.25],
    "topicConcentration": 0.05,
    "optimizeDocConcentration": False,
    "vocabulary": WORDS,
    "optimizer": "online",
    "learningOffset": 10.0,
    "learningDecay": 0.6,
    "subsamplingRate": 0.5,
    "checkpointInterval": 5,
    "keepLastCheckpoint": False,
}
CLASSIFIER_PARAMS = STAGE_PARAMS | {
    "labelCol": "theme",
    "predictionCol": "guess",
    "probabilityCol": "chances",
    "rawPredictionCol": "raw",
    "predictedLabelCol": "guessed",
    "labelIndexCol": "truth",
}


def check_params(stage, params):
    """Each has a Param, a getter and a setter."""
    for name, value in params.items():
        get, put = (getattr(stage, verb + name[0].upper() + name[1:]) for verb in ("get", "set"))
        assert get() == stage.getOrDefault(getattr(stage, name)) == value, name
        assert put(value) is stage
        assert f"{name}: " in stage.explainParams()
    assert stage.setParams(**params) is stage
    return stage


def check_topic_model(model, rows):
    size = model.vocabSize()
    assert (model.getK(), model.isDistributed()) == (3, False)
    assert model.topicsMatrix().toArray().shape == (size, 3)
    assert np.allclose(model.topicsMatrix().toArray().sum(axis=0), 1)
    assert len(model.estimatedDocConcentration()) == 3
    topics = model.describeTopics(maxTermsPerTopic=2)
    assert topics.columns[:4] == ["topic", "termIndices", "termWeights", "terms"]
    assert [len(row.terms) for row in topics.collect()] == [2, 2, 2]
    found = model.transform(rows)
    results = found.select("theme", "status", "mixture").collect()
    assert len({(row.theme, row.status, row.mixture.toArray().argmax()) for row in results}) == 3
    evaluator = check_params(PerplexityEvaluator(completionCol="held"), {"completionCol": "held"})
    assert not evaluator.isLargerBetter()
    perplexity = evaluator.evaluate(found)
    assert 1 < perplexity < size
    assert math.isclose(model.logPerplexity(dataset=rows), math.log(perplexity))
    assert model.logLikelihood(dataset=rows) < 0


def estimators(client):
    spark = SparkSession.getActiveSession() or SparkSession.builder.master("local[2]").getOrCreate()
    rows = [
        (text, theme, Vectors.dense([text.count(word) for word in WORDS]))
        for _, text, theme, _ in documents()
    ]
    rows = spark.createDataFrame(rows, ["body", "theme", "counts"]).coalesce(1).localCheckpoint()

    def fitted(estimator, kind, params):
        folder = str(client.folder / kind.__name__)
        model = check_params(estimator(**params), params).fit(rows)
        assert isinstance(model, kind)
        model.save(folder)
        assert "overwrite" in refusal_of(model.save, folder)
        model.write().overwrite().save(folder)
        assert kind.read().load(folder).uid == model.uid
        assert len(topicscan.load(folder).topic_word) == 3
        return check_params(kind.load(path=folder), params)

    with warnings.catch_warnings(record=True, action="always") as said:
        lda = fitted(OneScanLDA, OneScanLDAModel, LDA_PARAMS)
    assert any("learningDecay" in str(each.message) for each in said)
    assert lda.vocabSize() == len(WORDS)
    assert np.allclose(lda.estimatedDocConcentration(), 0.25)
    check_topic_model(lda, rows)
    check_topic_model(fitted(GTRF, GTRFModel, GTRF_PARAMS), rows)

    classifier = fitted(RelevanceClassifier, RelevanceClassifierModel, CLASSIFIER_PARAMS)
    assert (classifier.labels, classifier.numClasses) == ([*THEMES], 3)
    for row in classifier.transform(rows).collect():
        assert (row.guessed, row.status, row.raw) == (row.theme, "ok", row.chances)
        assert row.guess == row.truth == row.chances.toArray().argmax()

    folder = str(client.folder / "pipeline")
    Pipeline(stages=[OneScanLDA(k=3, featuresCol="body")]).fit(rows).save(folder)
    assert len(PipelineModel.load(folder).transform(rows).first().topicDistribution) == 3
    assert "tpoics" in refusal_of(OneScanLDA, tpoics=3)


LABELS = [
    *("top_topic", "topic_name", "top_weight"),
    *("second_topic", "second_topic_name", "second_weight"),
]


def frame_of_documents():
    """With an embedding that points to each document's theme."""
    frame = pd.DataFrame(documents(), columns=["key", "body", "theme", "day"])
    noise = np.random.default_rng(0).normal(0, 0.05, (SIZE, 3))
    return frame.assign(vector=(np.eye(3)[np.arange(SIZE) % 3] + noise).tolist())


def sheets_of(workbook):
    return pd.read_excel(workbook, sheet_name=None)


def in_memory(client):
    frame = frame_of_documents().set_index("key")
    texts, settings = frame["body"], {"text.stem": True}
    model = topicscan.fit(texts, topics=3, learner="themes", seed=1, settings=settings)
    assert_finds_themes(model)
    assert model.model_id == topicscan.fit(texts, 3, seed=1, settings=settings).model_id
    assert_finds_themes(topicscan.fit(texts=[*texts], topics=[2, 3], embeddings=[*frame["vector"]]))
    assert_finds_themes(topicscan.fit(texts, 3, learner="lda", encoder=None))
    assert len(topicscan.fit(texts, "auto").topic_names) > 1
    assert "Spark" in refusal_of(topicscan.fit, texts, 3, settings={"learn.passes": 1})

    labelled = model.label(texts=texts, method="direct")
    assert {*labelled.columns} >= {"id", *LABELS, "scan_status"}
    assert [*labelled["id"]] == [*texts.index]
    assert [*labelled["top_topic"]] == [*model.infer(texts, method="direct").argmax(axis=1)]
    doubted = model.label([PROBES[0], "zebra quagmire " * 20 + "oven", None], min_confidence=0.5)
    assert [*doubted["scan_status"]] == ["ok", "unsure", "empty"]
    assert doubted["confidence"][0] > doubted["confidence"][1]

    edited = model.edit(merge=[[0, 1]], drop=[2], names={1: "Both"}, name_with=None)
    assert edited.topic_names == ["Both"]
    assert {*edited.label(PROBES)["scan_status"]} == {"ok", "dropped"}
    assert edited.edit(undo=True).model_id == model.model_id
    assert len(model.edit(reduce=2).topic_names) == 2
    edits = {"format": "topicscan-edits", "format_version": 1, "model_id": model.model_id}
    file = client.write("edits.json", json.dumps(edits | {"names": {"2": "Last"}}))
    assert model.edit(edits=file).topic_names[2] == "Last"

    folder, page = client.folder / "fitted", client.folder / "fitted.html"
    model.save(folder)
    assert "overwrite" in refusal_of(edited.save, folder)
    edited.save(path=folder, overwrite=True)
    assert topicscan.load(folder).topic_names == ["Both"]
    edited.report(page, texts)
    edited.report(path=page, texts=None, snippets=False, overwrite=True)
    assert "Both" in page.read_text("utf-8")


class LanguageModel(BaseHTTPRequestHandler):
    """Answers as OpenAI's chat API does, with a new name each time."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        message = {"role": "assistant", "content": self.server.names.pop()}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        body = json.dumps({"choices": [choice]}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def edit(client):
    model, folder = topicscan.fit(frame_of_documents()["body"], 3), client.folder / "model"
    model.save(folder)

    def edited(source, *flags):
        out = client.folder / "edited"
        code, _, err = client.attempt(
            "edit", "--model", source, *flags, "--out", out, "--overwrite"
        )
        assert code == 0, err
        return out

    out = edited(folder, "--merge", "0,2", "--drop", 1, "--name", "2=Ends")
    assert json_of(out / "names.json")["model_id"] == topicscan.load(out).model_id
    assert topicscan.load(out).topic_names == ["Ends"]
    assert "old_to_new" in (out / "edit_history.json").read_text("utf-8")
    assert topicscan.load(edited(out, "--undo")).model_id == model.model_id
    assert len(topicscan.load(edited(folder, "--reduce", 2)).topic_names) == 2
    edits = {"format": "topicscan-edits", "format_version": 1, "model_id": model.model_id}
    edits |= {"merge": [[0, 1]], "drop": [2], "names": {"0": "Two"}}
    file = client.write("edits.json", json.dumps(edits))
    assert topicscan.load(edited(folder, "--edits", file)).topic_names == ["Two"]

    if find_spec("openai"):
        with HTTPServer(("127.0.0.1", 0), LanguageModel) as server:
            server.names = ["Alpha", "Beta", "Gamma"]
            threading.Thread(target=server.serve_forever, daemon=True).start()
            address = {"OPENAI_BASE_URL": f"http://127.0.0.1:{server.server_port}/v1"}
            with mock.patch.dict(os.environ, address, no_proxy="127.0.0.1"):
                out = edited(folder, "--name-with", "small", "--timeout", 30)
            server.shutdown()
        assert sorted(topicscan.load(out).topic_names) == ["Alpha", "Beta", "Gamma"]

    names = (folder / "names.json").read_text("utf-8")
    typed = names.replace(json.dumps(model.topic_names[0]), '"Typed"')
    (folder / "names.json").write_text(typed, "utf-8")
    assert topicscan.load(folder).topic_names[0] == "Typed"


def themes_and_sheets(client):
    frame, corpus = frame_of_documents(), client.folder / "corpus.parquet"
    frame["day"] = pd.to_datetime(frame["day"]).dt.strftime("%d/%m/%Y")
    frame["comments"] = [[{"body": part} for part in body.split(". ")] for body in frame["body"]]
    frame.to_parquet(corpus)
    reading = ["--id-column", "key", "--text-column", "body", "--keep", "theme"]

    export = client.folder / "export.xlsx"
    flags = [
        *("--topics", 3, "--learner", "themes", "--embedding-column", "vector", "--clean"),
        *("--text-column", "comments.body", "--lists", "passages", "--export", export),
        *("--names", "--min-confidence", 0, "--by", "theme", "--by", "key"),
        *("--time-column", "day", "--time-format", "%d/%m/%Y", "--time-step", "month"),
        *set_all({"embedding.docs": 1000}),
    ]
    out = client.make("run", "run", corpus, *reading, *flags)
    model = out / "model"
    assert json_of(model / "manifest.json")["kind"] == "themes"
    columns = COUNTED | {"topics", "topic_name", "top_weight", "confidence"}
    rows = check_output(out / "mixtures", "mixtures", columns)
    assert len({(row["theme"], row["topic_name"]) for row in rows}) == 3
    workbook = sheets_of(export)
    assert [*workbook["documents"]["topic_name"]] == [row["topic_name"] for row in rows]
    assert [*workbook["topics"]["documents"]] == [SIZE // 3] * 3

    # Later releases put the text in a sheet. This is their upgrade step, which 0.1.0 also takes.
    flags = ["--model", model, "--method", "direct", *set_all({"report.snippets": "false"})]
    sheet = pd.read_csv(client.make("sheet.csv", "scan", corpus, *reading, *flags))
    assert [*sheet.columns] == ["key", "theme", *LABELS, "scan_status"]
    assert [*sheet["key"]] == [*frame["key"]]

    book = client.folder / "book.xlsx"
    with pd.ExcelWriter(book, engine="xlsxwriter") as writer:
        frame[["key", "body", "theme"]][:3].to_excel(writer, sheet_name="few", index=False)
        frame[["key", "body", "theme"]].to_excel(writer, sheet_name="all", index=False)
    flags = ["--sheet", "all", "--label-column", "theme", "--no-clean"]
    flags += set_all({"relevance.keywords": "roles", "relevance.sweeps": 40})
    classifier = client.make("classifier", "relevance", book, *reading[:4], *flags)
    assert client.run("keywords", "--model", classifier, "--paper").startswith("food")
    quoted = client.write("quoted.csv", 'id,text\n1,"the \\"oven\\", and flour"\n')
    flags = ["--model", classifier, "--escape", "backslash", "--keep", "text"]
    workbook = sheets_of(client.make("classes.xlsx", "classify", quoted, *flags))
    [row] = workbook["documents"].to_dict("records")
    assert (row["text"], row["predicted_label"]) == ('the "oven", and flour', "food")
    assert row.keys() >= {"top_score", "second_label", "second_score", "scan_status"}
    assert len(workbook["classes"]) == 3

    flags = ["--queries", client.write("queries.tsv", "1\tcomet\n"), "--model", model]
    flags += ["--depth", 5, "--set", "expand.topic_weight=1"]
    out = client.make("found", "expand", corpus, *reading, *flags)
    assert [(row["rank"], row["theme"]) for row in rows_of(out / "results")] == [
        (rank, "sky") for rank in range(1, 6)
    ]
    assert json_of(out / "queries.jsonl")["topics"][0].keys() >= {"topic", "name", "weight"}
    workbook = sheets_of(client.make("found.xlsx", "expand", corpus, *reading, *flags))
    assert [*workbook["results"]] == ["query_id", "query", "rank", "key", "theme", "score"]
    assert len(workbook["queries"]) == 1

    record = client.folder / "record"
    flags = ["--model", model, "--out", "table:released_client", "--record", record]
    client.run("scan", corpus, *reading, *flags, "--overwrite")
    assert json_of(record / "_run.json")["rows_out"] == SIZE


def passes_and_new_themes(client):
    flags = ["--topics", 3, "--learner", "lda", "--sample-docs", 45, "--passes", 2]
    model = client.from_export("model", "learn", *flags, "--set", "learn.grouped_start=true")
    provenance = json_of(model / "manifest.json")["provenance"]
    assert provenance["passes"][0].keys() >= {"moved", "rare_themes"}
    assert_finds_themes(topicscan.load(model))

    out = client.from_export("nightly", "scan", "--model", model, "--incremental")
    assert json_of(out / "_run.json")["new_themes"] == []
    flags = ["--from", model, "--new-themes", out, "--passes", 0]
    again = client.from_export("again", "learn", *flags)
    provenance = json_of(again / "manifest.json")["provenance"]
    assert provenance["learnt_from"] == topicscan.load(model).model_id
    assert_finds_themes(topicscan.load(again))


def other_names(client):
    """Those that need a server or a download, and the settings that other steps give by flags."""
    for command in ("learn", "run", "relevance"):
        flags = ["--encoder", "sentence-transformers/all-MiniLM-L6-v2", "--remote", "URL"]
        assert client.attempt(command, *flags, "--help")[0] == 0
    for key in (
        *("input.lists", "input.escape", "input.sheet", "output.record", "text.clean"),
        *("learn.learner", "learn.passes", "learn.new_themes", "scan.min_confidence", "scan.names"),
        *("embedding.encoder", "embedding.column", "embedding.max_tokens"),
        *("report.time_format", "report.time_step"),
    ):
        said = client.refusal("keywords", "--model", client.folder, "--set", f"{key}=[1]")
        assert "Bad value" in said
        assert key in said


def themes_estimator(client):
    spark = SparkSession.getActiveSession() or SparkSession.builder.master("local[2]").getOrCreate()
    rows = frame_of_documents()[["body", "theme", "vector"]].to_dict("records")
    rows = spark.createDataFrame(rows).coalesce(1).localCheckpoint()
    params = {key: value for key, value in TOPIC_PARAMS.items() if key != "maxIter"}
    params |= {"predictionCol": "guess", "confidenceCol": "sure", "minConfidence": 0.01}
    params |= {"embeddingCol": "vector"}
    assert Themes().setEncoder("folder").getEncoder() == "folder"
    folder = str(client.folder / "themes")
    check_params(Themes(**params), params).fit(rows).save(folder)
    model = check_params(ThemesModel.load(folder), params)
    check_topic_model(model, rows)
    for row in model.transform(rows).collect():
        assert row.guess == row.mixture.toArray().argmax()
        assert 0.01 <= row.sure <= 1

    lda = OneScanLDA(k=[2, 3], featuresCol="body", maxIter=60).fit(rows)
    assert (lda.toLocal(), lda.getCheckpointFiles()) == (lda, [])
    assert lda.getK() in (2, 3)


STEPS = [
    *(ask_and_be_refused, learn_and_scan, run_and_report, demo),
    *(classify, expand, graphs, estimators),
    *(in_memory, edit, themes_and_sheets, passes_and_new_themes, other_names, themes_estimator),
]


def in_a_process(*arguments):
    command = [sys.executable, "-m", "topicscan", *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr


if __name__ == "__main__":
    for step in STEPS:
        with tempfile.TemporaryDirectory() as scratch:
            step(Client(in_a_process, Path(scratch)))
        print(f"{step.__name__}: ok")
