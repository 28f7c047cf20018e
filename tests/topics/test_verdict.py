"""Verdicts on models whose faults were planted, and the commands that they propose."""

import json
import shlex
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.sparse import csr_array

import topicscan
from benchmarks.planted_junk import OTHER, USUAL
from tests.planted import planted_table
from tests.topics.test_coherence import gensim_npmi
from topicscan.sections import EmbeddingSettings, InputSettings
from topicscan.topics.commands import learn_command, reading_of
from topicscan.topics.diagnostics import diagnose, judge
from topicscan.topics.evidence import evidence_of
from topicscan.topics.model import topic_rows, topics_content
from topicscan.topics.verdict import TOO_FEW, TOO_MANY, verdict_of

FIXTURES = Path(__file__).parents[1] / "fixtures"
SUBJECTS = ("ka", "lo", "mi", "nu", "pe")  # Each of a subject's words starts so.
ENDINGS = ["".join(each) for each in product("bdgrs", "aeiou", ("n", "lk"))]
EITHER_LEARNER = pytest.mark.parametrize("learner", ["themes", "lda"])


@cache
def prose(size=600):
    """Each text has one subject's words and some general ones, between stop words."""
    random, weights = np.random.default_rng(0), 1 / np.arange(3, len(ENDINGS) + 3)

    def text(subject):
        starts = random.choice([subject, "vo"], 14, p=[0.75, 0.25])
        endings = random.choice(ENDINGS, 14, p=weights / weights.sum())
        stops = random.choice(["the ", "of ", "and ", ""], 14)
        return " ".join(map("".join, zip(stops, starts, endings, strict=True)))

    return [text(SUBJECTS[row % len(SUBJECTS)]) for row in range(size)]


def fitted(texts, topics, learner="themes", **settings):
    return topicscan.fit(texts, topics, learner=learner, settings=settings)


def verdict(model):
    return verdict_of(model._model, "m")


def said(model):
    return " ".join(verdict(model).sentences)


def with_warning(model, kind):
    return [each.topic for each in diagnose(model._model) if kind in each.warnings]


def warnings_by_topic(texts, topics):
    """Judge six topics that have just these rows."""
    model, texts = fitted(texts, 6, "lda")._model, pa.chunked_array([texts], pa.large_string())
    documents = model.vocabulary.lexicon.tokeniser().documents(texts)
    cells = documents.words, np.repeat(topics, documents.lengths)
    counts = csr_array((np.ones(len(cells[0])), cells), model.topics.counts.shape)
    model = replace(model, topics=model.topics._replace(counts=counts))
    found = diagnose(model.noting(evidence=evidence_of(model, texts, topics)))
    return {each.topic: each.warnings for each in found if each.warnings}


def sample_npmi(model):
    known = {*model.vocabulary.words}
    tokens = [[word for word in text.split() if word in known] for text in prose()]
    return gensim_npmi(model.frequent_words(10), tokens)


def with_junk(kind):
    (make, is_added), random = (USUAL | OTHER)[kind], np.random.default_rng(1)
    return [*prose()[100:], *(f"{text * is_added}\n{make(random)}" for text in prose()[:100])]


@EITHER_LEARNER
def test_the_right_number_of_clear_topics_is_good(learner):
    model = fitted(prose(), 5, learner)
    assert verdict(model).grade == "good"
    assert verdict(model).command == "topicscan scan INPUT --model m --out m-labels.csv"


@EITHER_LEARNER
def test_two_topics_for_five_subjects_are_too_few(learner):
    model = fitted(prose(), 2, learner)
    assert (verdict(model).grade, TOO_FEW in said(model)) == ("poor", True)
    assert "--topics auto" in verdict(model).command
    for each in diagnose(model._model):
        for reason in each.reasons:
            one, other = ({w[:2] for w in g.split(", ")} for g in reason.split(": ")[1].split("; "))
            assert not one & other


@EITHER_LEARNER
def test_eight_topics_for_two_subjects_are_near_duplicates_within_subjects(learner):
    model = fitted([text for row, text in enumerate(prose(1500)) if row % 5 < 2], 8, learner)
    assert (verdict(model).grade, TOO_MANY in said(model)) == ("mixed", True)
    starts = [words[0][:2] if words else "" for words in model._model.top_words(1)]
    pairs = [(k, each.twin) for k, own in enumerate(judge(model._model).faults) for each in own]
    assert all({starts[k], starts[twin]} != {"ka", "lo"} for k, twin in pairs if twin is not None)


def test_a_word_and_its_plural_are_one_subject():
    texts = [f"{text} kagon" if row % 2 else f"{text} kagons" for row, text in enumerate(prose())]
    texts = [own if row % 5 == 0 else prose()[row] for row, own in enumerate(texts)]
    topics = np.array([5 if row % 10 == 0 else row % 5 for row in range(600)])
    assert warnings_by_topic(texts, topics) == {0: ["near_duplicate"], 5: ["near_duplicate"]}


def test_a_topic_of_rows_from_everywhere_is_vague():
    topics = np.array([5 if row % 13 == 0 else row % 5 for row in range(600)])
    assert {k: own[0] for k, own in warnings_by_topic(prose(), topics).items()} == {5: "vague"}


def test_merging_two_subjects_makes_a_mixed_topic():
    merged = fitted(prose(), 5).edit(merge=[[1, 3]])
    assert (with_warning(merged, "mixed"), verdict(merged).grade) == ([1], "mixed")


def test_the_topic_of_rows_that_give_no_reason_has_no_warning():
    model = fitted(with_junk("test messages"), 6)
    [junk] = with_warning(model, "junk")
    assert verdict_of(model._model.noting(no_reason_topic=junk), "m").grade == "good"


def test_surplus_topics_are_merged_within_subjects_and_then_the_model_is_good():
    model = fitted(prose(), 12, "lda")
    assert TOO_MANY in said(model)
    words = shlex.split(verdict(model).command)
    merges = [[*map(int, words[at + 1].split(","))] for at, w in enumerate(words) if w == "--merge"]
    tops = model._model.top_words(1)
    assert all(len({tops[topic][0][:2] for topic in group}) == 1 for group in merges)
    merged = model.edit(merge=merges, drop=with_warning(model, "dead"))
    # A sliver of a subject is neither dead nor comparable, and the verdict says so of it.
    slivers, tops = judge(merged._model).unjudged, merged._model.top_words(1)
    judged = sorted(top[0][:2] for topic, top in enumerate(tops) if topic not in slivers)
    assert (judged, verdict(merged).grade) == ([*SUBJECTS], "good")
    assert merged._model.shares()[slivers].sum() < 0.03
    assert ("too few rows to judge" in said(merged)) == bool(slivers)
    assert None in [each.npmi for each in diagnose(merged._model)]


@EITHER_LEARNER
def test_shuffled_words_are_poor(learner):
    words = np.random.default_rng(0).permutation(" ".join(prose()).split())
    model = fitted([" ".join(each) for each in np.array_split(words, 600)], 5, learner)
    assert (verdict(model).grade, verdict(model).command) == ("poor", None)
    assert "shuffled" in said(model)


def test_two_sweeps_call_for_more():
    model = fitted(prose(), 10, "lda", **{"learn.sweeps": 2, "text.stem": True})
    assert verdict(model).grade != "good"
    assert "at sweep 2," in said(model)
    expected = "topicscan learn INPUT --topics 10 --stem --learner lda --out m-2"
    assert verdict(model).command == expected


@pytest.mark.parametrize("kind", [*USUAL, *OTHER])
def test_planted_junk_is_found_and_nothing_else(kind):
    model = fitted(with_junk(kind), 6, "lda", **{"text.clean": False})
    is_planted = [words[0][2:] not in ENDINGS for words in model._model.top_words(1)]
    assert with_warning(model, "junk") == np.flatnonzero(is_planted).tolist() != []
    assert verdict(model).grade == "mixed"


def test_markup_calls_for_cleaning():
    model = fitted(with_junk("HTML"), 6, **{"text.clean": False})
    assert verdict(model).command == "topicscan learn INPUT --topics 6 --learner themes --out m-2"


def test_the_verdict_follows_a_drop_and_survives_saving(tmp_path):
    fitted(with_junk("made-up words"), 6).save(tmp_path / "model")
    model = topicscan.load(tmp_path / "model")
    [junk] = with_warning(model, "junk")
    assert verdict_of(model._model, "my model/").command == (
        f"topicscan edit --model 'my model/' --drop {junk} --out 'my model-edited'"
    )
    assert verdict(model.edit(drop=[junk])).grade == "good"
    # A warning goes with its topic, whose number changes.
    assert with_warning(model.edit(drop=[0 if junk else 1]), "junk") == [max(junk - 1, 0)]


@pytest.mark.parametrize(
    "texts",
    [["cat"] * 200, ["cat dog", "dog cat", "", None] * 60, [text.split() for text in prose(200)]],
    ids=["one word", "two words", "tokens"],
)
@pytest.mark.parametrize("topics", [1, 3])
def test_odd_samples_get_a_verdict_that_is_not_good(texts, topics):
    model = fitted(texts, topics)
    assert verdict(model).grade != "good"
    json.dumps(model._model.provenance.record(), allow_nan=False)


def test_a_corpus_of_templates_has_no_junk():
    assert not with_warning(fitted(prose()[:15] * 40, 5), "junk")


@pytest.mark.parametrize("texts", [["cat", "cat dog"], ["cat dog", "", "tax law", "dog bone"]])
def test_too_little_text_is_never_good(texts):
    assert verdict(fitted(texts, 2)).grade == "unknown"


@pytest.mark.parametrize("name", ["lda-v1", "themes-v2", "gtrf-v1", "refined-v1"])
def test_a_released_model_says_what_was_not_measured(name):
    model = topicscan.load(FIXTURES / name)
    assert verdict(model).grade == "unknown"
    assert "stored without the measures" in said(model)


@pytest.mark.parametrize("name", ["lda", "themes", "gtrf", "edited"])
def test_evidence_of_an_earlier_release_is_kept_and_not_judged(name, tmp_path):
    folder = FIXTURES / "release-0.1.0/models" / name
    model = topicscan.load(folder)
    assert (verdict(model).grade, "without the measures" in said(model)) == ("unknown", True)
    model.save(tmp_path / "again")
    before, after = (
        json.loads((each / "manifest.json").read_text())["provenance"]["evidence"]
        for each in (folder, tmp_path / "again")
    )
    assert before == after
    assert before["version"] == 1


def test_evidence_is_numbers_and_the_same_on_any_threads():
    one, two = (fitted(prose(), 2, **{"learn.threads": n})._model.provenance for n in (1, 2))
    assert one.evidence == two.evidence
    assert '"' not in json.dumps([[*e.values()] for e in one.record()["evidence"]["topics"]])


def test_a_bounded_part_of_a_large_sample_is_read():
    model, huge = fitted(prose(), 5)._model, " ".join(prose()) * 20
    texts = pa.chunked_array([[huge, None, *prose() * 100]], pa.large_string())
    evidence = evidence_of(model, texts, None)
    assert [each.rows for each in evidence.topics] == pytest.approx([1200] * 5, abs=2)


def test_the_page_gets_the_verdict_and_a_reason_for_each_warning():
    model = fitted(with_junk("keyboard mash"), 6)._model
    content = json.loads(json.dumps(topics_content(model)))
    [junk] = [each for each in content["topics"] if each["warnings"]]
    assert (junk["warnings"], "top words" in junk["reasons"][0]) == (["junk"], True)
    assert f"--model MODEL --drop {junk['topic']} " in content["verdict"]["command"]
    assert content["warningKinds"].keys() >= {"junk", "near_duplicate", "dead"}
    assert topic_rows(model, 3)[junk["topic"]]["warnings"] == "junk"


@pytest.mark.slow
def test_the_proposed_learn_command_runs_and_keeps_the_settings(cli, tmp_path):
    file = tmp_path / "my texts.parquet"
    pq.write_table(pa.table({"body": prose(), "n": range(600)}), file)
    flags = ["--text-column", "body", "--where", "n < 500", "--stem", "--seed", 3]
    flags += ["--set", "text.min_docs=2", "--set", "learn.alpha=0.1", "--language", "de"]
    cli("learn", file, "--topics", 5, "--sweeps", 2, *flags, "--out", tmp_path / "m")
    first = topicscan.load(tmp_path / "m")._model
    reading = reading_of(InputSettings(text_column="body"), EmbeddingSettings())
    command = learn_command(first.noting(reading=reading), f"{tmp_path}/m", {"learn.sweeps": 9})
    cli(*shlex.split(command)[1:])
    second = topicscan.load(tmp_path / "m-2")._model
    assert second.settings["text"] == first.settings["text"]
    assert second.settings["learn"] == first.settings["learn"] | {"sweeps": 9, "learner": "lda"}
    assert (second.seed, second.provenance.documents_read) == (3, 500)


def test_a_refined_model_is_measured_anew(cli, tmp_path):
    pq.write_table(pa.table({"text": prose()}), file := tmp_path / "in.parquet")
    fitted(prose()[:150], 5, "lda").save(tmp_path / "m")
    outputs = ["--refined-model", tmp_path / "refined", "--out", tmp_path / "rows"]
    cli("scan", file, "--model", tmp_path / "m", *outputs)
    model = topicscan.load(tmp_path / "refined")
    expected = sample_npmi(model._model)
    assert [each.npmi for each in diagnose(model._model)] == pytest.approx(expected, abs=1e-4)
    assert (judge(model._model).rows.tolist(), verdict(model).grade) == ([120] * 5, "good")


@pytest.mark.slow
def test_a_graph_model_is_measured_and_its_next_command_runs(cli, tmp_path):
    pq.write_table(pa.table({"text": prose()}), tmp_path / "in.parquet")
    graphs, folder = tmp_path / "graphs", tmp_path / "m"
    cli("parse", tmp_path / "in.parquet", "--parser", "neighbours", "--out", graphs)
    cli("gtrf", graphs, "--topics", 2, "--rounds", 2, "--out", folder)
    model = topicscan.load(folder)._model
    expected = sample_npmi(model)
    assert [each.npmi for each in diagnose(model)] == pytest.approx(expected, abs=1e-4)
    _, sentences, command = verdict_of(model, str(folder))
    assert TOO_FEW in " ".join(sentences)
    cli(*shlex.split(command.replace("auto", "5"))[1:], "--rounds", 2)
    better = verdict_of(topicscan.load(f"{folder}-2")._model, f"{folder}-2")
    assert better.grade == "good"
    cli(*shlex.split(better.command)[1:])


def test_a_pages_command_has_no_folder_of_its_maker():
    model = fitted(prose(), 2)._model
    learn = model.settings["learn"] | {"seed_words": "/home/me/seeds.txt"}
    model = replace(model, settings=model.settings | {"learn": learn})
    for path, shown in {
        "file:///home/me/a.csv": "INPUT",
        "the DataFrame": "INPUT",
        "a.csv": "a.csv",
    }.items():
        command = topics_content(model.noting(input=path))["verdict"]["command"]
        assert command.startswith(f"topicscan learn {shown} ")
        assert "--seed-words FILE" in command


def test_dropping_a_topic_makes_no_other_vague():
    model = topicscan.fit(planted_table(400)["text"].to_pylist(), 4, learner="themes")
    assert verdict(model.edit(drop=[1, 2, 3])).grade == verdict(model).grade == "good"
