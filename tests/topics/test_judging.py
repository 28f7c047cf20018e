import json
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.sparse import csr_array
from scipy.spatial.distance import cosine
from scipy.stats import entropy

import topicscan
from tests.planted import planted_documents, planted_table
from tests.topics.test_coherence import gensim_npmi
from topicscan.lda.model import LdaModel, choose_topics
from topicscan.sections import LearnSettings
from topicscan.spark.tasks import run_tasks
from topicscan.text.vocabulary import Vocabulary
from topicscan.topics.diagnostics import diagnose, diversity
from topicscan.topics.provenance import Provenance
from topicscan_udfs.lda.schedule import Candidate, best_of
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.topics.inference import TopicCounts


def test_evaluate_gives_gensims_npmi_whatever_the_layout(cli, model_folder, tmp_path):
    texts = [None, "x" * (17 << 20), *planted_table(200, seed=5)["text"].to_pylist(), "The."]
    (tmp_path / "in").mkdir()
    for shard, first in enumerate(range(0, len(texts), 101)):
        pq.write_table(
            pa.table({"text": texts[first : first + 101]}), tmp_path / f"in/{shard}.parquet"
        )
    result = json.loads(cli("evaluate", tmp_path / "in", "--model", model_folder).out)
    known = topicscan.load(model_folder).vocabulary
    tokens = [[w for w in text.lower().strip(".").split() if w in known] for text in texts[2:-1]]
    tops = topicscan.load(model_folder)._model.frequent_words(10)
    assert [topic["npmi"] for topic in result["topics"]] == pytest.approx(gensim_npmi(tops, tokens))
    assert result["npmi"] == pytest.approx(np.mean(gensim_npmi(tops, tokens)))
    assert (result["rows_out"], result["scored_tokens"]) == (203, 200 * 15)
    assert not any(topic["warnings"] for topic in result["topics"])


def test_the_measures_need_no_evidence_and_only_a_dead_topic_is_found_without_it():
    words = [f"{letter}word" for letter in "abcdefghijkl"] + ["x1", "q", "zz"]
    counts = np.zeros((7, len(words)))
    counts[0, :3], counts[1, :3], counts[2, 2:6] = [90, 50, 10], [80, 60, 10], 40
    counts[3, 6:9], counts[4, 12:], counts[5, :3], counts[6, 9:12] = 50, 50, 0.1, 50
    vocabulary = Vocabulary(Lexicon(TextRules(), words), words, *[np.ones(len(words))] * 2, 0.0)
    topics = TopicCounts(csr_array(counts.T), np.ones(7), 0.01)
    model = LdaModel(vocabulary, topics, 0, {}, Provenance(npmi=[0.2] * 6 + [-0.3]))
    found = diagnose(model)
    assert [each.warnings for each in found] == [[], [], [], [], [], ["dead"], []]
    assert found[6].npmi == -0.3  # Real topics of short texts score as low, so it is no fault.
    assert found[0].nearest_topic == 1
    assert found[0].nearest_similarity == pytest.approx(1 - cosine(counts[0], counts[1]))
    assert found[2].distance_from_corpus == pytest.approx(entropy(counts[2], counts.sum(axis=0)))
    assert found[3].exclusivity == pytest.approx(1)
    assert diversity(model) == 15 / 22
    assert diagnose(replace(model, provenance=Provenance()))[0].npmi is None


@pytest.mark.parametrize("planted", [5, pytest.param(20, marks=pytest.mark.slow)])
def test_auto_finds_the_planted_number(spark, planted):
    topic_word = np.random.default_rng(1).dirichlet(np.full(600, 0.03), planted)
    documents = planted_documents(50 * planted, 60, topic_word, np.full(planted, 0.1))
    chosen, curve = choose_topics(
        partial(run_tasks, spark), documents, 600, LearnSettings(topics="auto"), 0
    )
    assert chosen == pytest.approx(planted, rel=0.2)
    assert [each.topics for each in curve if each.chosen] == [chosen]
    assert curve[0].topics < planted / 2 < 2 * planted < curve[-1].topics


def test_where_perplexity_keeps_falling_coherence_decides():
    curve = [(10, 800, 0.10), (20, 700, 0.12), (40, 610, 0.115), (80, 540, 0.09)]
    assert best_of([Candidate(*each) for each in curve], 1200).topics == 40


def test_a_list_of_values_is_shown_and_one_is_learnt(cli, attempt, corpus_file, tmp_path):
    options = ["--sweeps", 60, "--out", tmp_path / "model"]
    lines = cli("learn", corpus_file, "--topics", "2,4,9", *options).out.splitlines()
    assert [(line.split()[0], "chosen" in line) for line in lines[1:4]] == [
        ("2", False), ("4", True), ("9", False),
    ]  # fmt: skip
    assert len(topicscan.load(tmp_path / "model").topic_word) == 4
    again = ["learn", corpus_file, "--from", tmp_path / "model", "--out", tmp_path / "next"]
    assert "takes one number" in attempt(*again, "--topics", "auto").error
    assert "10,20,50" in attempt(*again, "--topics", "4,many").error
