"""What is learnt from a sample: its boilerplate, its copies and its languages."""

import json
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import topicscan
from tests.planted import THEMES
from tests.released.stored import FIXTURES
from topicscan.text.language import languages_of

NOTICE = (
    "This mail is private and meant for its addressee alone. If it has reached you by mistake, "
    "tell the sender, keep no copy of it, and do not act on what it says."
)
AGENT = "Mozilla/5.0 (X11; Linux x86_64; rv:{0}.0) Gecko/20100101 Firefox/{0}.0"
STOCK_WORDS = {"addressee", "sender", "mozilla", "gecko", "dear", "reproduce", "div", "nbsp"}


def bodies(count=240):
    random, themes = np.random.default_rng(0), [*THEMES.values()]
    return [" ".join(random.choice(themes[row % len(themes)], 9)) for row in range(count)]


def wrapped(texts):
    random = np.random.default_rng(1)
    starts = ["", "Dear helpdesk,\n", "Steps to reproduce: ", "<div>&nbsp;"]
    ends = ["", f" {NOTICE}", "\n" + NOTICE.replace(", ", ",\n").upper(), "\n" + AGENT]
    return [
        random.choice(starts) + text + random.choice(ends).format(random.integers(200))
        for text in texts
    ]


@pytest.mark.parametrize("learner", ["themes", "lda"])
def test_wrapped_texts_give_the_topics_of_their_bodies(learner):
    plain = topicscan.fit(bodies(), len(THEMES), learner=learner)
    model = topicscan.fit(wrapped(bodies()), len(THEMES), learner=learner)
    assert model.vocabulary == plain.vocabulary
    found = model.label(wrapped(bodies()))["top_topic"]
    assert pd.crosstab(found, np.arange(240) % len(THEMES)).max().sum() == 240
    anywhere = [f"{NOTICE} oven flour", f"oven {NOTICE} flour", "oven flour"]
    assert len(np.unique(model.infer(anywhere), axis=0)) == 1


def test_without_cleaning_the_wrapping_is_words():
    model = topicscan.fit(wrapped(bodies()), 4, settings={"text.clean": False})
    assert set(model.vocabulary) >= STOCK_WORDS


def test_what_many_people_really_say_stays():
    message, opening = "Where is my replacement parcel?", "The thermostat broke down. "
    texts = [opening * (row % 4 == 1) + text for row, text in enumerate(bodies())]
    model = topicscan.fit(wrapped([*texts, *[message] * 60]), 5)
    assert {"replacement", "parcel", "thermostat"} <= set(model.vocabulary)
    assert not STOCK_WORDS & set(model.vocabulary)


@pytest.mark.parametrize("sentences", [1, 2, 3])
def test_documents_made_only_of_stock_sentences_keep_their_words(sentences):
    random, stock = np.random.default_rng(0), [f"{body}." for body in bodies(8)]
    texts = wrapped([" ".join(random.choice(stock, sentences)) for _ in range(600)])
    model = topicscan.fit(texts, 4)
    assert model.label(texts)["top_topic"].isna().mean() <= 0.01
    assert "addressee" not in model.vocabulary


@pytest.mark.parametrize("learner", ["themes", "lda"])
@pytest.mark.parametrize("is_quoted", [False, True])
def test_copies_and_quotations_of_one_document_make_no_topic(learner, is_quoted):
    extra = [
        f"{text}\n> {NOTICE}" if is_quoted else f"{NOTICE} {n}" for n, text in enumerate(bodies(80))
    ]
    model = topicscan.fit([*bodies(), *extra], len(THEMES), learner=learner)
    tops = [{model.vocabulary[word] for word in row.argsort()[-5:]} for row in model.topic_word]
    assert sorted(name for name, own in THEMES.items() for top in tops if top <= {*own}) == sorted(
        THEMES
    )


def test_the_model_holds_no_passage_and_the_report_shows_them(tmp_path):
    texts = wrapped(bodies())
    topicscan.fit(texts, 4).save(tmp_path / "model")
    assert not any(b"addressee" in file.read_bytes() for file in (tmp_path / "model").iterdir())
    manifest = json.loads((tmp_path / "model/manifest.json").read_text())
    assert set(manifest["provenance"]["cleaned"]) == {"markup", "boilerplate"}

    def page(**options):
        topicscan.load(tmp_path / "model").report(
            tmp_path / "a.html", texts, overwrite=True, **options
        )
        return (tmp_path / "a.html").read_text("utf-8")

    shown = json.loads(re.search(r'id="data"[^>]*>(.*?)</script>', page(), re.DOTALL)[1])
    shares = {text.lower(): share for text, share in shown["cleaning"]["shown"]}
    assert shares[NOTICE.lower().rstrip(".")] == pytest.approx(
        np.mean(["addressee" in text.lower() for text in texts]), abs=1e-4
    )
    assert "addressee" not in page(snippets=False).lower()


SENTENCES = {
    "en": ["I have not been able to log in since the update", "Why is there a fee on my card"],
    "de": ["Ich kann mich seit dem Update nicht mehr anmelden", "Warum ist das auf meiner Karte"],
    "es": [
        "No puedo entrar en mi cuenta desde ayer",
        "Por qué hay una comisión para mí y los demás",
    ],
    "fr": ["Je ne peux pas me connecter depuis la mise à jour", "Pourquoi des frais sur ma carte"],
    "ja": [
        "私はこのカードでログインすることができません",
        "なぜ手数料がかかるのですか、それとも無料ですか",
    ],
    "zh": ["我的卡已经不能用了，你们可以帮我吗", "为什么这个账户还是没有收到钱呢"],
}


@pytest.mark.parametrize("code", SENTENCES)
def test_the_languages_are_found_also_as_a_tenth(code):
    assert languages_of(pa.chunked_array([SENTENCES[code] * 10])) == [code]
    mixed = pa.chunked_array([SENTENCES["en"] * 9 + SENTENCES[code]])
    assert languages_of(mixed) == [*dict.fromkeys(["en", code])]


def test_keywords_count_as_english_and_a_given_language_wins():
    assert languages_of(pa.chunked_array([bodies()])) == ["en"]
    texts = SENTENCES["de"] * 10
    assert "nicht" not in topicscan.fit(texts, 2).vocabulary
    assert "nicht" in topicscan.fit(texts, 2, settings={"text.language": "en"}).vocabulary


def test_a_stored_model_cleans_as_it_did():
    """Its rows were recorded when it was stored. Other cleaning must not change them."""
    model = topicscan.load(FIXTURES / "cleaned-v2")
    rows = json.loads((FIXTURES / "cleaned-v2.json").read_text("utf-8"))
    expected = np.array([row["topics"] or [np.nan] * 4 for row in rows])
    np.testing.assert_allclose(model.infer([row["text"] for row in rows]), expected, atol=1e-4)


@pytest.mark.slow
def test_every_kind_of_model_cleans_and_places_are_in_the_raw_text(cli, tmp_path):
    texts, corpus = wrapped(bodies()), tmp_path / "raw.parquet"
    pd.DataFrame({"id": range(240), "text": texts, "label": np.arange(240) % 4}).to_parquet(corpus)
    said = cli("learn", corpus, "--topics", 4, "--out", tmp_path / "themes").err
    assert re.search(r"markup \d.*boilerplate \d", said)
    cli("relevance", corpus, "--label-column", "label", "--out", tmp_path / "relevance")
    parse = "parse", corpus, "--parser", "neighbours", "--incremental", "--out", tmp_path / "graphs"
    cli(*parse)
    assert "1 skipped" in cli(*parse, "--seed", 1).out
    cli("gtrf", tmp_path / "graphs", "--topics", 4, "--rounds", 1, "--out", tmp_path / "gtrf")
    for kind in ("themes", "relevance", "gtrf"):
        model = topicscan.load(tmp_path / kind)
        assert not STOCK_WORDS & set(model.vocabulary)
        np.testing.assert_array_equal(*model.infer([f"<p>oven flour</p>{NOTICE}", "oven flour"]))

    cli("scan", corpus, "--model", tmp_path / "themes", "--token-topics", "--out", tmp_path / "out")
    tokens = pd.read_parquet(tmp_path / "out").sort_values("id")["token_topics"]
    graphs = pd.read_parquet(tmp_path / "graphs").sort_values("id").itertuples()
    for text, body, own, graph in zip(texts, bodies(), tokens, graphs, strict=True):
        assert [text[each["start"] : each["end"]] for each in own] == body.split()
        assert [text[a:b] for a, b in zip(graph.starts, graph.ends, strict=True)] == body.split()
