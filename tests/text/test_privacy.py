"""No stored byte or cell points to one person, whatever made the model."""

import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.planted import THEMES, short_table
from topicscan import InputError
from topicscan.ml import GTRF, OneScanLDA, RelevanceClassifier, Themes
from topicscan.sections import TextSettings
from topicscan.text.word_counts import build_vocabulary
from topicscan_udfs.text.rules import TextRules

NUMBERS = [
    "DE89370400440532013000",
    "GB29 NWBK 6016 1331 9268 19",
    "card-4111-1111-1111-1111",
    "5500 0055 5555 5559",
    "+44 (20) 7946-0958",
    "acct00731942",
]
CODES = ["cve-2021-44228", "0x80070005", "kb5034441", "xr-200"]
# Not inside a longer number, a fraction or a checksum.
DIGITS = r"(?<![\w.])(6016|1331|9268|4111|5500|5555|7946|0958)(?![\w.])"
SECRET = re.compile(
    rf"zylberstajn|quimbleton|okonkwo|nwbk|gb29|0532013000|00731942|8005550199|{DIGITS}", re.I
)


def corpus(size=120):
    rows = short_table(size).select(["text", "theme"]).to_pylist()
    for number, row in enumerate(rows):
        if number < 60:
            row["text"] += f" {[*NUMBERS, *CODES][number % 10]} {row['text'].split()[0]}"
        row["text"] = row["text"].replace(" ", " 8005550199 ", 1)
    rows += [{"text": "Zylberstajn lost a rocket, said Zylberstajn", "theme": "sky"}]
    copies = ["Mrs Quimbleton burnt the dough", "MRS QUIMBLETON burnt the dough!"] * 6
    rows += [{"text": text, "theme": "food"} for text in copies]
    rows += [{"text": "Okonkwo wants a loan", "theme": "money"}] * 2
    return pa.Table.from_pylist(rows).append_column("id", pa.array(range(len(rows))))


TABLE = corpus()
TEXTS = TABLE["text"].to_pylist()
EVERY_WORD = {"text.numbers": True, "text.phrases": True, "text.min_docs": 1}


def contents(path):
    if path.suffix == ".parquet":
        return str(pq.read_table(path).to_pydict())
    return path.read_bytes().decode(errors="replace")


def secrets_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and path.suffix != ".crc"]
    assert files
    return {(path.name, found[0]) for path in files for found in SECRET.finditer(contents(path))}


@pytest.mark.parametrize("learner", ["lda", "themes"])
@pytest.mark.parametrize(
    "settings",
    [{}, EVERY_WORD, {"text.clean": False, "text.stem": True, "text.max_doc_share": 0.5}],
    ids=["defaults", "every word", "uncleaned stems"],
)
def test_a_fitted_model_and_its_report_hold_no_secret(tmp_path, learner, settings):
    model = topicscan.fit(TEXTS, 4, learner=learner, settings=settings)
    model.save(tmp_path / "model")
    model.edit(merge=[[0, 1]]).save(tmp_path / "edited")
    model.report(tmp_path / "report.html", TEXTS, snippets=False)
    assert not secrets_in(tmp_path)
    assert {*THEMES["sky"], *(CODES if "text.clean" not in settings else ())} <= {*model.vocabulary}


@pytest.mark.parametrize(
    "texts", [TEXTS[-35:], [text.split() for text in TEXTS[:-14]]], ids=["tiny", "ready tokens"]
)
def test_nor_do_those_of_other_texts(tmp_path, texts):
    topicscan.fit(texts, 4).save(tmp_path / "model")
    assert not secrets_in(tmp_path)


def test_the_user_may_ask_for_them(tmp_path):
    topicscan.fit(TEXTS, 4, settings=EVERY_WORD | {"text.private_words": True}).save(tmp_path / "m")
    assert {"zylberstajn", "quimbleton", "4111"} <= {found for _, found in secrets_in(tmp_path)}


def words_of(texts, seed_lines=(), **rules):
    column = pa.chunked_array([texts])
    return {*build_vocabulary(column, TextRules(**rules), TextSettings(), seed_lines)[0].words}


def test_a_stem_is_never_shown_as_one_documents_word():
    texts = ["refunds refunds refunds policies", "refund studying", "refund policy"]
    assert words_of(texts, stemmer="en") == {"refund", "polici"}


def test_a_number_is_a_word_where_it_stands_alone():
    texts = ["error 404 at 555 0199", "page 404, call 555 0199", "555", "0199 x1", "555 to"]
    assert words_of(texts, numbers=True) == {"404", "555"}


@pytest.mark.parametrize(
    "number", ["ACCT-2021-7654321", "gb29 nwbk 6016 1331 9268 19", "Nl91 Abna 0417 1643 00"]
)
def test_an_account_goes_in_any_case_or_form_and_the_words_beside_it_stay(number):
    texts = [f"lost card {number} last week RUSTSEC-2021-0145 {end}" for end in ("oven", "bank")]
    texts += ["oven bank"]
    staying = {"lost", "card", "last", "week", "rustsec-2021-0145", "oven", "bank"}
    assert words_of(texts, clean=True) == staying


def test_seed_words_stay():
    texts = ["oven flour", "oven chargeback", "oven flour zebra"]
    assert words_of(texts, ["Chargeback, absent"]) == {"oven", "flour", "chargeback"}


def test_stock_texts_keep_their_words():
    assert words_of(["password reset", "parcel late"] * 5) == {
        "password",
        "reset",
        "parcel",
        "late",
    }
    others = ["oven flour", "oven dough", "flour dough"]
    assert "outage" in words_of([*others, *["outage"] * 50])
    assert "outage" not in words_of([*others, *["outage"] * 49])


def test_a_corpus_with_no_shared_word_is_refused():
    with pytest.raises(InputError, match=r"only one of them.*text\.private_words"):
        topicscan.fit(["oven flour", "oven flour", "bank loan"], 2)


@pytest.mark.parametrize("learner", ["lda", "themes"])
@pytest.mark.parametrize("size", [24, 400])
@pytest.mark.parametrize(
    "signature",
    [". Thanks, {}", "\n\n{}\nhead of support", ". Kind regards {}", " - {}", "Dear {},\n"],
)
def test_a_signature_names_no_topic(learner, size, signature):
    people = ["Firstone Lastone", "Firsttwo Lasttwo", "Givena Familya", "Givenb Familyb"]
    signed = dict(zip(THEMES, map(signature.format, people), strict=True))
    pairs = [(row["text"], signed[row["theme"]]) for row in short_table(size).to_pylist()]
    texts = [name + text if "Dear" in name else text + name for text, name in pairs]
    names = " ".join(topicscan.fit(texts, 4, learner=learner).topic_names).lower()
    assert not {*re.findall(r"\w+", names)} & {*" ".join(people).lower().split()}


@pytest.mark.slow
def test_no_command_stores_a_secret(cli, tmp_path):
    pq.write_table(TABLE, texts := tmp_path / "texts.parquet")
    (out := tmp_path / "stored").mkdir()
    words, few = ("--set", "text.min_docs=1", "--set", "text.numbers=true"), ("--sample-docs", 60)
    cli("learn", texts, "--topics", 4, *words, *few, "--passes", 1, "--out", out / "passes")
    cli("learn", texts, "--topics", 4, *words, *few, "--compress", "--out", out / "compressed")
    cli("learn", texts, "--from", out / "passes", "--passes", 0, "--out", out / "later")
    refined = "--refined-model", out / "refined", "--out", tmp_path / "rows"
    cli("scan", texts, "--model", out / "compressed", *refined)
    cli("relevance", texts, "--label-column", "theme", *words, "--out", out / "classes")
    for name in ("passes", "classes"):
        cli("report", texts, "--model", out / name, "--no-snippets", "--out", out / f"{name}.html")
        assert {*CODES} <= {*topicscan.load(out / name).vocabulary}
    assert not secrets_in(out)


@pytest.mark.slow
def test_no_estimator_stores_a_secret(spark, tmp_path):
    rows = spark.createDataFrame(TABLE)
    for estimator in (
        OneScanLDA(k=4, featuresCol="text"),
        Themes(k=4),
        GTRF(k=4, maxIter=1),
        RelevanceClassifier(labelCol="theme"),
    ):
        fitted = estimator.setSettings({"text.min_docs": 1}).fit(rows)
        fitted.save(str(tmp_path / type(estimator).__name__))
    assert not secrets_in(tmp_path)


def test_an_estimator_takes_no_sentence_for_a_word(spark):
    rows = spark.createDataFrame(pa.table({"text": [[f"{text} today."] for text in TEXTS]}))
    with pytest.raises(InputError, match=r"also sentences such as.*array_join"):
        Themes(k=4).fit(rows)
