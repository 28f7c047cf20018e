import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import csr_array

import topicscan
from tests.planted import THEMES, sentence_table
from topicscan.spark.driver import run_in_memory
from topicscan_udfs.relevance.search import (
    SEARCH_TABLE,
    MixtureJob,
    SearchJob,
    TopicSearchJob,
    WordScorer,
)
from topicscan_udfs.runtime.jobs import side_column
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon

BAGGAGE = ["carousel", "claim", "missing", "tag"]


@pytest.fixture(scope="module")
def tweets(tmp_path_factory):
    """No text has both "luggage" and "bag". Most have neither, nor "lost"."""
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("tweets")
    rows = [
        (f"{word} {' '.join(random.choice(BAGGAGE, 3))}", "baggage")
        for word in ["lost luggage"] * 45 + ["bag"] * 80
    ]
    for theme, words in THEMES.items():
        rows += [(" ".join(random.choice(words, 4)), theme) for _ in range(125)]
    table = pd.DataFrame(rows, columns=["text", "theme"]).rename_axis("id").reset_index()
    table.to_parquet(folder / "in.parquet")
    model = topicscan.fit(table["text"], topics=5, learner="themes")
    model.save(folder / "model")
    return folder, table, model


@pytest.fixture
def search(cli, tmp_path):
    def run(corpus, query, *flags):
        (tmp_path / "q.tsv").write_text(f"1\t{query}\n")
        out = ["--queries", tmp_path / "q.tsv", "--out", tmp_path / "out", "--overwrite"]
        cli("expand", corpus, *flags, *out)
        expanded = json.loads((tmp_path / "out/queries.jsonl").read_text())
        return expanded, pd.read_parquet(tmp_path / "out/results")

    return run


def words_of(expanded):
    return [term["word"] for term in expanded["terms"]]


def test_topics_reach_a_word_that_no_feedback_document_has(search, tweets):
    folder, table, model = tweets
    flags = ["--model", folder / "model", "--keep", "theme"]
    expanded, results = search(folder / "in.parquet", "lost luggage", *flags)
    assert (
        not table["text"][[*map(int, expanded["feedback_documents"])]].str.contains(r"\bbag").any()
    )
    assert "bag" in words_of(expanded)[:8]
    assert sum(term["weight"] for term in expanded["terms"]) == pytest.approx(1)
    topic = int(model.infer(["bag claim"]).argmax())
    assert [*expanded["topics"][0].values()][:2] == [topic, model.topic_names[topic]]
    assert set(results["id"][:45]) == set(range(45))
    assert set(results["theme"][:125]) == {"baggage"}


@pytest.mark.slow
def test_topics_alone_find_documents_and_leave_out_the_rest(search, tweets, tmp_path):
    folder, table, _ = tweets
    flags = ["--keep", "theme", "--set", "expand.terms=0"]
    assert len(search(folder / "in.parquet", "luggage", *flags)[1]) == 45
    flags += ["--model", folder / "model"]
    results = search(folder / "in.parquet", "luggage", *flags)[1]
    assert results["theme"].tolist() == ["baggage"] * 125
    assert (
        len(search(folder / "in.parquet", "luggage", *flags, "--set=expand.topic_weight=0")[1])
        == 45
    )

    (shards := tmp_path / "shards").mkdir()
    for shard in range(3):
        table[shard::3][::-1].to_parquet(shards / f"{shard}.parquet")
    assert search(shards, "luggage", *flags)[1].equals(results)

    table[45:].to_parquet(tmp_path / "later.parquet")  # Only the model knows the word now.
    expanded, results = search(tmp_path / "later.parquet", "luggage", *flags)
    assert expanded["unknown_words"] == ["luggage"]
    assert results["theme"].tolist() == ["baggage"] * 80


@pytest.mark.slow
def test_an_edited_model_is_searched_by_its_topics_as_they_are_now(search, tweets, tmp_path):
    folder, _, model = tweets
    bags, sky = map(int, model.infer(["bag claim", "comet orbit"]).argmax(axis=1))
    flags = ["--keep", "theme", "--set", "expand.terms=0", "--model"]
    model.edit(merge=[[bags, sky]]).save(tmp_path / "merged")
    results = search(folder / "in.parquet", "luggage", *flags, tmp_path / "merged")[1]
    assert sorted(results["theme"]) == ["baggage"] * 125 + ["sky"] * 125
    model.edit(drop=[bags]).save(tmp_path / "dropped")
    expanded, results = search(folder / "in.parquet", "luggage", *flags, tmp_path / "dropped")
    assert (sorted(results["id"]), expanded["topics"]) == ([*range(45)], [])


def test_scores_follow_the_formula(tweets):
    texts, model = ["bag tag", "lost bag bag", "claim missing", "comet", None], tweets[2]
    shares = np.nan_to_num(model.infer(texts))
    weights, coverage = csr_array([[2.0], [1.0]]), csr_array([[0.75], [0.25]])
    words = SearchJob(Lexicon(TextRules(), ["lost", "bag"]), WordScorer(weights, 2, coverage), 9)
    roots = np.sqrt(shares[:1], dtype=float)
    job = TopicSearchJob(words, MixtureJob(model._job()[0], False), csr_array(roots), np.array([3]))
    rows = run_in_memory(job, job.prepare(), pa.array(texts), pa.array([*"abcde"]))
    hits = rows[side_column(SEARCH_TABLE)].drop_null()[0].as_py()

    likeness = np.sqrt(shares * shares[0]).sum(axis=1)
    long = 1.2 * (0.25 + 0.75 * 3 / 2)
    assert {hit["document"]: hit["score"] for hit in hits} == pytest.approx(
        {
            "a": 1 / 2.2 * (1 + 0.25**3) + 3 * likeness[0],
            "b": (2 / (1 + long) + 2 / (2 + long)) * 2 + 3 * likeness[1],
            "c": 3 * likeness[2],
        }
    )


def _as_conllu(number, text):
    lines = [f"# newdoc id = {number}"]
    for sentence in text.rstrip(".").split(". "):
        lines.append(f"# text = {sentence}")
        for place, word in enumerate(sentence.split()):
            relation = "conj" if place else "root"
            lines.append(f"{place + 1}\t{word}\t_\tNOUN\t_\t_\t{place}\t{relation}\t_\t_")
        lines.append("")
    return "\n".join(lines) + "\n"


@pytest.mark.slow
@pytest.mark.parametrize("form", ["texts", "graphs", "conllu"])
def test_a_graph_model(cli, search, tmp_path, form):
    table, corpus = sentence_table(80).to_pandas(), tmp_path / "in.parquet"
    table.to_parquet(corpus)
    if form == "conllu":
        corpus = tmp_path / "in.conllu"
        corpus.write_text("".join(_as_conllu(*row) for row in table[:80].to_numpy()))
    parser, graphs = "conllu" if form == "conllu" else "neighbours", tmp_path / "graphs"
    cli("parse", corpus, "--parser", parser, "--out", graphs)
    corpus = graphs if form == "graphs" else corpus
    quick = ["--topics", 4, "--sweeps", 60, "--rounds", 2]
    cli("gtrf", graphs, *quick, "--out", tmp_path / "model")
    expanded, results = search(corpus, "comet", "--model", tmp_path / "model")
    top_word = topicscan.load(tmp_path / "model").topic_word[expanded["topics"][0]["topic"]]
    vocabulary = topicscan.load(tmp_path / "model").vocabulary
    assert vocabulary[top_word.argsort()[-2]] in THEMES["sky"]
    assert not {"noun", "conj"} & {*words_of(expanded)}
    assert all("comet" in table["text"][int(key)].lower() for key in results["id"][:10])


def test_a_model_without_topics_is_refused(attempt, corpus_file, tmp_path):
    flags = [
        "--queries",
        "q.tsv",
        "--model",
        "tests/fixtures/relevance-v2",
        "--out",
        tmp_path / "o",
    ]
    assert "of kind 'relevance'" in attempt("expand", corpus_file, *flags).error
