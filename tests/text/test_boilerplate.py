"""What is learnt from a sample: its boilerplate, its copies and its languages."""

import json
import logging
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import topicscan
from tests.planted import THEMES
from tests.released.stored import FIXTURES
from topicscan.input.small_files import SmallFiles
from topicscan.sections import TextSettings
from topicscan.spark.progress import log
from topicscan.text.rules import first_rules, languages_of, settle_rules
from topicscan.text.word_counts import discover_words

NOTICE = (
    "This mail is private and meant for its addressee alone. If it has reached you by mistake, "
    "tell the sender, keep no copy of it, and do not act on what it says."
)
OUTAGE = (
    "Error 5031: the gateway could not validate your session token because the upstream identity "
    "provider timed out. Contact your administrator and quote the correlation reference shown "
    "below this message."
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
    letter = " ".join(f"{word}{mark}" for mark in "abcd" for word in re.findall(r"\w+", NOTICE))
    extra = [
        f"{text}\n> {NOTICE}" if is_quoted else f"{letter} {n}" for n, text in enumerate(bodies(80))
    ]
    model = topicscan.fit([*bodies(), *extra], len(THEMES), learner=learner)
    tops = [{model.vocabulary[word] for word in row.argsort()[-5:]} for row in model.topic_word]
    assert sorted(name for name, own in THEMES.items() for top in tops if top <= {*own}) == sorted(
        THEMES
    )


def with_outage(form="{own} {message}", alone=10, message=OUTAGE):
    """Of 1,500 texts, the first 60 paste the message, and `alone` of those say nothing else."""
    texts = bodies(1500)
    pasted = [
        (form if row >= alone else "{message}").format(own=own, message=message.format(row))
        for row, own in enumerate(texts[:60])
    ]
    return [*pasted, *texts[60:]]


def assert_outage_has_a_topic(topics):
    is_found = np.asarray(topics.fillna(-1) == topics[:60].mode()[0])
    assert is_found[:60].sum() >= 0.8 * max(60, is_found.sum())


@pytest.mark.parametrize("learner", ["themes", "lda"])
@pytest.mark.parametrize("alone", [6, 60])
def test_a_pasted_message_gets_a_topic_and_footers_still_go(learner, alone):
    texts = wrapped(with_outage(alone=alone))
    model = topicscan.fit(texts, len(THEMES) + 1, learner=learner)
    assert_outage_has_a_topic(model.label(texts)["top_topic"])
    assert not STOCK_WORDS & set(model.vocabulary)


def settled(texts, earlier=None):
    text = TextSettings(language=["en"])
    rules, texts = (
        earlier or first_rules(text, False, SmallFiles()),
        pa.chunked_array([texts], pa.string()),
    )
    return settle_rules(rules, text, texts, bool(earlier)).rules


def words_left(rules, text):
    return set(discover_words(pa.chunked_array([[text]]), rules)[1])


@pytest.mark.parametrize(
    "texts",
    [
        with_outage("{message} {own}", 3),
        with_outage("{own} {message} {own}", 3),
        with_outage(message=OUTAGE.replace("because", "of user{0}x because")),
        with_outage(message=OUTAGE[: OUTAGE.index(" because")]),
        with_outage(alone=0)[:30] + with_outage("{message} {own}", 0)[30:],
        [f"{own} {OUTAGE} {own}" for own in bodies()[:: len(THEMES)]] + bodies(1500),
    ],
    ids=["first", "within", "varying", "short", "at either end", "one subject"],
)
def test_a_pasted_message_stays_wherever_it_stands(texts):
    rules = settled(wrapped(texts))
    assert words_left(rules, f"{texts[20]} {NOTICE}") == words_left(settled([]), texts[20])


@pytest.mark.parametrize("step", [1, 3])
def test_a_footer_goes_although_some_mails_are_blank(step):
    texts = ["" if row % 20 == 0 else text for row, text in enumerate(bodies(600))]
    rules = settled([text + f"\n{NOTICE}" * (row % step == 0) for row, text in enumerate(texts)])
    assert not words_left(rules, NOTICE)


def test_a_passage_that_has_just_appeared_stays_unless_most_documents_have_it():
    earlier, texts = settled(bodies()), with_outage(alone=0)
    assert not words_left(settled(texts), OUTAGE)
    rules = settled([f"{text}\n{NOTICE}" for text in texts], earlier)
    assert words_left(rules, f"{OUTAGE} {NOTICE}") == words_left(earlier, OUTAGE)


def test_each_skipped_passage_is_shown_with_its_count(caplog, monkeypatch):
    monkeypatch.setattr(log, "propagate", True)
    texts = wrapped(bodies())
    with caplog.at_level(logging.INFO, log.name):
        settled(texts)
    for start in ("This mail is private", "Dear helpdesk", "Steps to reproduce", "Mozilla"):
        count = sum(start.lower() in text.lower() for text in texts)
        assert re.search(f" {count}  '{start}", caplog.text, re.IGNORECASE)


@pytest.mark.slow
@pytest.mark.parametrize("learner", ["themes", "lda"])
def test_a_message_that_arrives_in_a_nightly_scan_gets_a_topic(cli, tmp_path, learner):
    texts, (corpus, out) = with_outage(alone=0), (tmp_path / "in", tmp_path / "out")
    rows = pd.DataFrame({"id": range(len(texts)), "text": texts})
    corpus.mkdir()
    rows[200:].to_parquet(corpus / "before.parquet")
    cli("learn", corpus, "--topics", 4, "--learner", learner, "--out", tmp_path / "earlier")
    rows[:200].to_parquet(corpus / "night.parquet")
    cli("scan", corpus, "--model", tmp_path / "earlier", "--incremental", "--out", out)
    after = "--from", tmp_path / "earlier", "--new-themes", out
    cli("learn", corpus, *after, "--out", tmp_path / "later")
    earlier, later = (topicscan.load(tmp_path / name).label(texts) for name in ("earlier", "later"))
    assert_outage_has_a_topic(later["top_topic"])
    assert (earlier["top_topic"] == later["top_topic"])[60:].mean() > 0.95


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
