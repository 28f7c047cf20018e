import pyarrow as pa
import pytest

from topicscan import InputError
from topicscan.sections import TextSettings
from topicscan.text import word_counts as stage
from topicscan.text.rules import text_rules


def build(texts, stop_files=(), **options):
    settings = TextSettings(stop_words=[*map(str, stop_files)], private_words=True, **options)
    rules = text_rules(settings, isinstance(texts[0], list))
    return stage.build_vocabulary(pa.chunked_array([texts]), rules, settings)[0]


def test_stop_lists_join_and_keep_content_words():
    texts = ["The computer interest und der Vertrag für über"]
    assert build(texts, language=["en", "DE"]).words == ["computer", "interest", "vertrag"]
    assert "the" in build(texts, language="none").words


@pytest.mark.parametrize(
    "content",
    ["acme\ncafé\n", "\ufeff# ours\r\n ACME \r\n\r\nCafe\u0301", '"acme", "café"', "acme;café"],
)
def test_a_users_stop_words(tmp_path, content):
    (tmp_path / "stop.txt").write_bytes(content.encode())
    assert build(["Acme café ours the invoice"], [str(tmp_path / "stop.txt")]).words == ["invoice"]


def test_stems_are_shown_as_their_commonest_word():
    vocabulary = build(["policies policy policies", "studying"], stem=True)
    assert vocabulary.words == ["policies", "studying"]
    assert vocabulary.lexicon.terms == ["polici", "studi"]
    assert vocabulary.token_counts.tolist() == [3, 1]


def test_cut_offs():
    texts = ["everywhere often often often twice", "everywhere often twice", "everywhere single"]
    vocabulary = build(texts, language="none", min_docs=2, max_doc_share=0.9)
    assert (vocabulary.words, vocabulary.lexicon.common_terms) == (
        ["often", "twice"],
        ["everywhere"],
    )
    assert build(texts, language="none", max_words=1).words == ["often"]


def test_the_upper_cut_off_waits_for_a_large_vocabulary():
    assert "ticket" in build([f"ticket word{n % 20}" for n in range(3000)]).words
    assert "ticket" not in build([f"ticket word{n % 1000}" for n in range(4000)]).words


def test_ready_tokens_lose_only_the_stop_words_that_were_asked_for():
    tokens = [["New York", "the", "C++", "7"]]
    assert build(tokens).words == ["7", "C++", "New York", "the"]
    assert build(tokens, language="en").words == ["7", "C++", "New York"]


@pytest.mark.parametrize(
    ("text", "warns"),
    [
        ("今天天气很好，我们去公园散步。", True),
        ("วันนี้อากาศดีมาก", True),
        ("今天 天气 公园", False),
        ("plain text", False),
    ],
)
def test_a_script_without_spaces_draws_a_warning(monkeypatch, text, warns):
    warnings = []
    monkeypatch.setattr(stage.log, "warning", warnings.append)
    build([text])
    assert ["text.clean" in warning for warning in warnings] == [True] * warns


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"language": "klingon"}, "no stop list for text.language 'klingon'.* de "),
        ({"language": "ja", "stem": True}, "no stemmer for 'ja'"),
        ({"stop_files": ["missing.txt"]}, "missing.txt: it does not exist"),
        ({"min_docs": 2}, "No word is left.*text.min_docs = 2"),
    ],
)
def test_faults(options, message):
    with pytest.raises(InputError, match=message):
        build(["single document"], **options)
