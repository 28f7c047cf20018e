import unicodedata

import numpy as np
import pyarrow as pa
import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from topicscan.text.word_counts import discover_words
from topicscan_udfs.errors import InputError
from topicscan_udfs.text.rules import TextRules, fold
from topicscan_udfs.text.tokeniser import Lexicon, Tokeniser

START, FOLLOW = r"[\p{L}\p{Nl}\p{Nd}]", r"[\p{L}\p{Nl}\p{Nd}\p{M}\u00ad\u200c\u200d\u2060]"
WORD = regex.compile(rf"{START}(?:{FOLLOW}|['’](?=[\p{{L}}\p{{Nl}}]))*")
RULES = TextRules(frozenset({"the", "don't", "l"}))

# The regex package may know a later Unicode than Python does, so unassigned ones are left out.
characters = st.characters(exclude_categories=["Cs", "Cn"]) | st.sampled_from(
    "ab Z9'’\u0301\u200d\0é_-"
)
texts = st.none() | st.text(characters, max_size=60) | st.text("ab ", max_size=80)


def plain_word(rules, form):
    word = fold(form)
    if word in rules.stop_words:
        return None
    parts = [part for part in word.split("'") if part not in rules.stop_words]
    word = max(parts, key=len, default="")
    is_wanted = rules.numbers or not word.isdecimal()
    return word if is_wanted and rules.min_length <= len(word) <= rules.max_length else None


def plain_words(text, rules=RULES):
    words = (plain_word(rules, form) for form in WORD.findall(text or ""))
    return [word for word in words if word is not None]


def kernel_words(column, rules=RULES, **options):
    numbers = {}
    tokenise = Tokeniser(rules, lambda word: numbers.setdefault(word, len(numbers)), **options)
    documents, words = tokenise(column).documents, list(numbers)
    parts = np.split(documents.words, documents.offsets[1:-1])[: documents.size]
    return [[words[number] for number in part] for part in parts]


@settings(max_examples=400)
@given(st.lists(texts, max_size=6), st.integers(0, 2), st.sampled_from([2, 1024]))
def test_kernel_agrees_with_a_plain_tokeniser(rows, skipped, most_forms):
    rules = TextRules(RULES.stop_words, min_length=1)
    column = pa.array(rows, pa.string())[skipped:]
    expected = [plain_words(text, rules) for text in rows[skipped:]]
    assert kernel_words(column, rules, most_forms=most_forms) == expected


@given(st.text(characters, max_size=40))
def test_composed_and_decomposed_spellings_are_one_word(text):
    composed, decomposed = kernel_words(
        pa.array([unicodedata.normalize(form, text) for form in ("NFC", "NFD")])
    )
    assert composed == decomposed


@given(
    st.lists(
        st.none() | st.lists(st.none() | st.text("aB \0", max_size=20), max_size=5), max_size=5
    )
)
def test_ready_tokens_are_taken_as_they_are(rows):
    column = pa.array([["skipped"], *rows], pa.list_(pa.string()))[1:]
    expected = [[token for token in row or [] if token and token.strip()] for row in rows]
    assert kernel_words(column, TextRules(ready_tokens=True)) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The Café, CAFE\u0301!", ["café", "café"]),
        ("हिन्दी भाषा", ["हिन्दी", "भाषा"]),
        ("Straße STRASSE İstanbul", ["strasse", "strasse", "istanbul"]),
        ("don’t John's l'homme 'quoted'", ["john", "homme", "quoted"]),
        ("mp3 1987 x snake_case well-known", ["mp3", "snake", "case", "well", "known"]),
        ("ﬁnance ＷＩＤＥ hy\u00adphen", ["finance", "wide", "hyphen"]),
        ("one😀two\u00a0three—four", ["one", "two", "three", "four"]),
        ("a" * 61 + " kept", ["kept"]),
    ],
)
def test_words(text, words):
    assert kernel_words(pa.array([text])) == [words]


def test_many_forms_over_many_runs_outgrow_the_first_table():
    rows = [
        " ".join(f"internationalisation{n}x w{n}" for n in range(first, first + 500))
        for first in range(0, 60_000, 500)
    ]
    assert kernel_words(pa.array(rows * 2)) == [row.split() for row in rows * 2]


def test_a_lexicon_tells_unknown_words_from_skipped_ones():
    lexicon = Lexicon(TextRules(frozenset({"the"}), stemmer="en"), ["run", "cat"], ["dog"])
    tokenised = lexicon.tokeniser()(pa.array(["The cats running dogs zebra", "the", None]))
    assert tokenised.documents.words.tolist() == [1, 0]
    assert tokenised.unknown_counts.tolist() == [1, 0, 0]
    assert tokenised.form_counts.tolist() == [5, 1, 0]


def test_discovery_keeps_numbers_across_chunks():
    documents, words = discover_words(pa.chunked_array([["bb aa"], ["AA cc"]]), RULES)
    assert (words, documents.words.tolist()) == (["bb", "aa", "cc"], [0, 1, 1, 2])


def test_rules_for_ready_tokens_refuse_plain_text():
    with pytest.raises(InputError, match="lists of tokens"):
        kernel_words(pa.array(["plain text"]), TextRules(ready_tokens=True))
