import json

import bm25s
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyspark.sql import functions as F

import topicscan
from tests.planted import THEMES
from tests.topics.test_storage import STORED
from topicscan.search.index import Index
from topicscan.spark.jobs import corpus_of
from topicscan_udfs.text.rules import TextRules


def test_bm25_agrees_with_bm25s_at_any_partitioning(spark):
    random, words = np.random.default_rng(0), [f"w{n}" for n in range(60)]
    chances = 1 / np.arange(1, 61) / (1 / np.arange(1, 61)).sum()
    documents = [
        random.choice(words, random.integers(0, 30), p=chances).tolist() for _ in range(9000)
    ]
    queries = [["w0", "w7", "w7"], ["w59"], ["w3", "w20", "absent"]]
    frame = spark.createDataFrame(
        pa.table({"id": range(9000), "text": [*map(" ".join, documents)]})
    )

    def search(partitions):
        index = Index(corpus_of(frame.repartition(partitions)), TextRules(), ["absent", *words])
        return index.search(
            [{word: query.count(word) for word in query} for query in queries],
            F.col("id").cast("string"),
            25,
        )

    rankings, peer = search(1), bm25s.BM25(k1=1.2, b=0.75, method="lucene")
    assert [[*each.items()] for each in search(3)] == [[*each.items()] for each in rankings]
    peer.index(documents, show_progress=False)
    for query, ranking in zip(queries, rankings, strict=True):
        scores = peer.get_scores(query)
        assert [*ranking.values()] == pytest.approx(np.sort(scores)[::-1][:25], rel=1e-5)
        assert [*ranking.values()] == pytest.approx(scores[[*map(int, ranking)]], rel=1e-5)


@pytest.fixture
def expand(attempt, corpus_file, tmp_path):
    def run(queries, feedback=None, *options, corpus=corpus_file):
        (tmp_path / "queries.tsv").write_text(queries)
        (tmp_path / "feedback.txt").write_text(feedback or "")
        given = ["--feedback", tmp_path / "feedback.txt"] if feedback else []
        return attempt(
            "expand",
            corpus,
            "--queries",
            tmp_path / "queries.tsv",
            *given,
            *options,
            "--out",
            tmp_path / "out",
            "--overwrite",
        )

    return run


def expanded(folder):
    return {
        each["id"]: each
        for each in map(json.loads, (folder / "out/queries.jsonl").read_text().splitlines())
    }


def heaviest(query, count):
    return {term["word"] for term in query["terms"][:count]}


@pytest.mark.parametrize("mode", ["online", "batch"])
def test_bm25_feedback_adds_the_theme(expand, tmp_path, mode):
    result = expand(
        "a\tThe Comets of 1986\nb\tmortgage\nc\tzebra\n",
        None,
        "--mode",
        mode,
        "--set",
        "expand.depth=150",
    )
    assert "lacks 2 query word(s), which are kept: 1986, zebra" in result.err
    queries = expanded(tmp_path)
    assert heaviest(queries["a"], 9) == {"1986", "comets", *THEMES["sky"]} - {"comet"}
    assert queries["a"]["unknown_words"] == ["1986"]
    assert heaviest(queries["b"], 8) == set(THEMES["money"])
    assert sum(term["weight"] for term in queries["b"]["terms"]) == pytest.approx(1)
    assert queries["c"]["lucene"] == "zebra^1.000000"

    run = pd.read_csv(
        tmp_path / "out/run.trec",
        sep=" ",
        names=["query", "q0", "id", "rank", "score", "tag"],
        dtype={"id": str},
    )
    found = run[run["query"] == "b"]
    assert (found["id"] >= "00450").mean() > 0.95  # the last quarter is about money
    assert found["score"].is_monotonic_decreasing
    assert found["rank"].tolist() == [*range(1, 151)]


@pytest.mark.slow
def test_judgments_and_a_ranking_steer_the_query(expand, tmp_path):
    food, sport = [f"{n:05}" for n in range(160, 170)], [f"{n:05}" for n in range(310, 320)]
    qrels = [*(f"a 0 {key} 1" for key in food), *(f"a 0 {key} 0" for key in sport)]
    assert "such as 'b', have no feedback" in expand("a\tcomet\nb\tbank", "\n".join(qrels)).err
    assert heaviest(expanded(tmp_path)["a"], 9) == {"comet", *THEMES["food"]}
    assert expanded(tmp_path)["a"]["feedback_documents"] == food

    run = [f"a Q0 {key} {rank} {-rank} tag" for rank, key in enumerate([*sport, *food], 1)]
    assert expand("a\tcomet", "\n".join(run[::-1])).code == 0
    assert heaviest(expanded(tmp_path)["a"], 9) == {"comet", *THEMES["sport"]}


def test_faults_of_queries_and_feedback(expand):
    assert "document(s) that" in (message := expand("a\tcomet", "a 0 00007 1\na 0 7 1").error)
    assert "such as '7'" in message
    assert (
        "The query 'b' is empty once stop words are dropped" in expand("a\tcomet\nb\tof the").error
    )


@pytest.mark.slow
def test_stems_are_tokens_that_other_commands_read(cli, expand, tmp_path):
    random, rows = np.random.default_rng(0), []
    for number in range(200):
        pool = [
            ["operation", "operations", "surgeon", "surgeons", "ward"],
            ["operator", "matrix", "vectors", "vector"],
        ]
        rows.append({"id": f"doc {number}", "text": " ".join(random.choice(pool[number % 2], 20))})
    pd.DataFrame(rows).to_parquet(tmp_path / "in.parquet")
    cli(
        "learn", tmp_path / "in.parquet", "--topics", 2, "--sweeps", 50, "--out", tmp_path / "model"
    )
    cli("stem", tmp_path / "in.parquet", "--model", tmp_path / "model", "--out", tmp_path / "stems")

    classes = pd.read_parquet(tmp_path / "stems/_classes").set_index("word")
    assert len(set(classes.loc[["operation", "operations", "operator"], "stem"])) == 1
    subclass = classes["subclass"]
    assert subclass["operation"] == subclass["operations"] != subclass["operator"]
    stems = pd.read_parquet(tmp_path / "stems").set_index("id")["text"]
    assert all([*stems[row["id"]]] == [*subclass[row["text"].split()]] for row in rows)

    cli("learn", tmp_path / "stems", "--topics", 2, "--sweeps", 2, "--out", tmp_path / "again")
    assert set(topicscan.load(tmp_path / "again").vocabulary) == set(subclass)
    assert expand("a\toperator", corpus=tmp_path / "stems").code == 0
    assert (tmp_path / "out/run.trec").read_text().startswith("a Q0 doc%20")


def test_stem_refuses_a_stemmed_model(attempt, corpus_file, tmp_path):
    assert (
        "without --stem"
        in attempt("stem", corpus_file, "--model", STORED, "--out", tmp_path / "out").error
    )
