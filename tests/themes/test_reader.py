import pickle
from collections import Counter, defaultdict
from itertools import pairwise

import numpy as np
import pyarrow as pa
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.themes.planted import column
from topicscan.text.word_counts import choose_wording
from topicscan_udfs.text.rules import TextRules, fold
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.text.wording import Reader

RULES = TextRules(frozenset({"has", "not", "hasn't", "the"}))
LEXICONS = [
    Lexicon(RULES, ["card", "arrived", "arriving", "new", "new_card"], ["bank"], [(3, 0)]),
    Lexicon(TextRules(RULES.stop_words, "english"), ["card", "arriv", "café"]),
]
PIECES = "has not Hasn’t hasn't the card Card's arrived arriving new NEW bank café 12 x , -".split()  # noqa: SIM905
texts = st.lists(
    st.none() | st.lists(st.sampled_from(PIECES), max_size=9).map(" ".join), max_size=12
)


def plain_words(text):
    return [fold(form) for form in regex.findall(r"\w+(?:['’]\w+)*", text or "")]


def lists(documents):
    return [documents.words[start:end].tolist() for start, end in pairwise(documents.offsets)]


@given(texts, texts, st.sampled_from(LEXICONS))
@settings(deadline=None, max_examples=60, derandomize=True)
def test_reading_matches_the_tokeniser_and_a_plain_reference(sample, others, lexicon):
    wording = choose_wording(column(sample), lexicon)
    pairs = [(wording.words[first], wording.words[second]) for first, second in wording.pairs]
    bags = defaultdict(list)
    for words in map(plain_words, sample):
        bags[tuple(sorted(word for word in words if word != "12"))].append(words)
    # Copies count once, unless the corpus is mostly made of texts that are there three times.
    is_stock = 2 * sum(len(copies) >= 3 for copies in bags.values()) > len(bags)
    counted = [each if is_stock and len(each) >= 3 else each[:1] for each in bags.values()]
    held = Counter(
        feature
        for copies in counted
        for words in copies
        for feature in {*words, *pairwise(words)}
        if "12" not in feature
    )
    assert {*wording.words, *pairs} == {feature for feature, count in held.items() if count > 1}

    tokenised, features = Reader(lexicon, pickle.loads(pickle.dumps(wording)))(column(others))
    expected = lexicon.tokeniser()(pa.array(others, pa.string()))
    assert lists(tokenised.documents) == lists(expected.documents)
    np.testing.assert_array_equal(tokenised[1:], expected[1:])
    numbers = {name: n for n, name in enumerate([*wording.words, *pairs], wording.stem_count)}
    for text, terms, found in zip(others, lists(expected.documents), lists(features), strict=True):
        words = plain_words(text)
        named = [numbers[name] for name in [*words, *pairwise(words)] if name in numbers]
        assert sorted(found) == sorted([*wording.stems[terms], *named])


def test_an_unknown_word_may_have_the_stem_that_it_begins_with():
    lexicon = Lexicon(TextRules(), ["oven", "hibernate"])
    wording, new = choose_wording(column([]), lexicon), column(["hibernating zebra oven"])
    for stems_unknown_words, stems in [(False, [0]), (True, [1, 0])]:
        read = Reader(lexicon, wording._replace(stems_unknown_words=stems_unknown_words))
        (known, _, unknown), features = read(new)
        assert (lists(known), unknown.tolist(), lists(features)) == ([[0]], [2], [stems])


def test_ready_tokens_are_taken_as_they_are():
    lexicon = Lexicon(TextRules(frozenset({"not"}), ready_tokens=True), ["C++", "c++"])
    tokens = pa.chunked_array([[["not", "C++"], None], [["not", "C++", " "], ["c++"]]])
    wording = choose_wording(tokens, lexicon)
    assert (wording.words, wording.pairs.tolist()) == (["not", "C++"], [[0, 1]])
    assert lists(Reader(lexicon, wording)(tokens).features) == [[2, 0, 3, 4], [], [2, 0, 3, 4], [1]]


def test_terms_that_begin_alike_share_a_stem_but_a_phrase_has_its_own():
    lexicon = Lexicon(RULES, ["credit", "card", "credited", "credit_card"], [], [(0, 1)])
    assert choose_wording(column([]), lexicon).stems.tolist() == [0, 1, 0, 2]


def test_the_features_are_bounded():
    sample = column(["the new card has not arrived", "the new card has arrived"])
    wording = choose_wording(sample, LEXICONS[0], 6)
    assert wording.size <= 6
    assert Reader(LEXICONS[0], wording)(sample).features.words.max() < wording.size
