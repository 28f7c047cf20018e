import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.planted import THEMES, planted_table, short_table
from topicscan.lda import compression as compress
from topicscan.sections import TextSettings
from topicscan.text.word_counts import build_vocabulary
from topicscan.topics.plan import seeds_of
from topicscan_udfs.text.rules import TextRules


def top_words(model, topic, count=8):
    return {model.vocabulary[word] for word in np.argsort(-model.topic_word[topic])[:count]}


@pytest.mark.slow
def test_seed_words_pin_named_topics_also_when_learning_again(cli, corpus_file, tmp_path):
    seeds, options = tmp_path / "seeds.txt", ["--sweeps", 60, "--seed-words"]
    seeds.write_text("Banking: Loan, hedgehog\nNothing: zebra\nSpace: orbit comet\n")
    learning = ["learn", corpus_file, *options, seeds, "--out"]
    result = cli(*learning, tmp_path / "first", "--topics", 4)
    assert "Warning: The seed word 'hedgehog' of 'Banking' is not in the vocabulary" in result.err
    assert "No seed word of 'Nothing' is left" in result.err
    model = topicscan.load(tmp_path / "first")
    assert model.topic_names[:2] == ["Banking", "Space"]
    assert [top_words(model, 0), top_words(model, 1)] == [{*THEMES["money"]}, {*THEMES["sky"]}]

    seeds.write_text("Ovens: oven\n")
    cli(*learning, tmp_path / "second", "--from", tmp_path / "first")
    later = topicscan.load(tmp_path / "second")
    assert later.topic_names == [*model.topic_names, "Ovens"]
    for word, topic in (("loan", 0), ("comet", 1), ("oven", 4)):
        chances = later.topic_word[:, later.vocabulary.index(word)]
        assert chances[topic] > 100 * np.delete(chances, topic).max()


def test_seeds_need_room(attempt, corpus_file, tmp_path):
    (seeds := tmp_path / "seeds.csv").write_text("Topic;Words\r\na;loan\r\nb;goal\r\n")
    learning = ["learn", corpus_file, "--seed-words", seeds, "--out", tmp_path / "model"]
    assert "2 topics have names, so --topics cannot be 1" in attempt(*learning, "--topics", 1).error


@pytest.mark.slow
def test_phrases_are_learnt_stored_and_scanned(cli, attempt, tmp_path):
    endings = {"money": " Prime lending rate.", "sky": " Black hole, big. Bang"}
    rows = planted_table(400).to_pylist()
    rows = [row | {"text": row["text"] + endings.get(row["theme"], "")} for row in rows]
    pq.write_table(pa.Table.from_pylist(rows), corpus := tmp_path / "in.parquet")
    (seeds := tmp_path / "seeds.txt").write_text("Space: black holes")
    options = ["--topics", 4, "--sweeps", 60, "--phrases", "--stem", "--seed-words", seeds]
    assert "Warning" not in cli("learn", corpus, *options, "--out", tmp_path / "model").err
    model = topicscan.load(tmp_path / "model")
    phrases = {word for word in model.vocabulary if " " in word}
    assert phrases - {"lending rate"} == {"black hole", "prime lending", "prime lending rate"}
    assert "black hole" in top_words(model, 0, 11)

    scanning = ["--model", tmp_path / "model", "--out", tmp_path / "out"]
    cli("scan", corpus, *scanning, "--token-topics")
    first = pq.read_table(tmp_path / "out").sort_by("id").to_pylist()[0]
    words = [rows[0]["text"][each["start"] : each["end"]] for each in first["token_topics"]]
    assert "Black hole" in words
    assert first["topics"] == model.infer([rows[0]["text"]])[0].tolist()
    assert "without --" in attempt("stem", corpus, *scanning, "--overwrite").error


def test_a_phrase_is_pinned_with_its_seed_words():
    texts = pa.chunked_array([["black hole, white dwarf", "red dwarf, blue sky"] * 5])
    vocabulary, _ = build_vocabulary(texts, TextRules(), TextSettings(phrases=True))
    seeds = seeds_of(vocabulary, {"Space": "black, white", "Stars": "dwarf"}, None)
    assert "white dwarf" in vocabulary.words
    assert {topic: sorted(terms) for topic, terms in seeds.record(vocabulary).items()} == {
        "0": ["black", "black hole", "white"],
        "1": ["dwarf", "red dwarf"],
    }


@pytest.mark.slow
def test_compressing_counts_a_stems_documents_once(cli, tmp_path):
    rows = planted_table(300).to_pylist()
    rows += [
        {"id": f"more{row}", "text": "digging digs digs dig" + " comet" * row} for row in range(3)
    ]
    pq.write_table(pa.Table.from_pylist(rows), corpus := tmp_path / "in.parquet")
    options = ["--topics", 4, "--sweeps", 10, "--stem", "--sample-docs", 50, "--compress"]
    cli("learn", corpus, *options, "--out", tmp_path / "model")
    words = pq.read_table(tmp_path / "model/vocabulary.parquet").to_pylist()
    assert {"word": "digs", "term": "dig", "token_count": 12, "document_count": 3} in words


@pytest.mark.slow
def test_compressing_sees_every_document_in_any_layout(cli, monkeypatch, tmp_path):
    monkeypatch.setattr(compress, "_CHUNK_DOCUMENTS", 700)
    monkeypatch.setattr(compress, "_LEAST_SHARE", 0.2)
    rows = planted_table(2000).to_pylist()[:1600]  # The last theme has a fifth of the others' rows.
    rows += [
        {"id": f"rare{row}", "text": "quokka numbat" + " quokka" * row, "theme": "rare"}
        for row in range(3)
    ]
    table = pa.Table.from_pylist(rows)
    pq.write_table(table, tmp_path / "one.parquet")
    pq.write_to_dataset(table[::-1], tmp_path / "many", ["theme"])
    options = ["--topics", 4, "--sweeps", 60, "--sample-docs", 100, "--compress", "--out"]
    for name in ("one.parquet", "many"):
        printed = cli("learn", tmp_path / name, *options, tmp_path / f"{name}-model").out
    model, other = (topicscan.load(tmp_path / f"{name}-model") for name in ("one.parquet", "many"))
    assert model.model_id == other.model_id
    assert "quokka" in model.vocabulary
    assert sorted(sorted(top_words(model, k)) for k in range(4)) == sorted(
        map(sorted, THEMES.values())
    )
    assert model._model.shares() == pytest.approx([0.3, 0.3, 0.3, 0.1], abs=0.02)
    assert "the model's sample, 100 documents" in printed
    facts = json.loads((tmp_path / "many-model/manifest.json").read_text())["provenance"]
    assert facts["sample_tokens"] == pytest.approx(100 * 30, rel=0.1)


def test_a_grouped_start_has_the_planted_themes_before_a_random_one_does():
    texts = short_table(1200)["text"].to_pylist()

    def recovered(is_grouped):
        settings = {"learn.sweeps": 1, "learn.grouped_start": is_grouped}
        model = topicscan.fit(texts, 4, settings=settings)
        return sum(top_words(model, k) in [*map(set, THEMES.values())] for k in range(4))

    assert recovered(False) < recovered(True) == 4
