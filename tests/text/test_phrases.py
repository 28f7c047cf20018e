import re

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon, original_spans

TERMS = ["new", "york", "cité", "rate", "new york", "york rate", "new york cité"]
LEXICON = Lexicon(TextRules(frozenset({"the"})), TERMS, phrases=[(0, 1), (1, 3), (4, 2)])
GAP = r"(?:-|[ ]+|[ ]*(?:\r\n|\n)[ ]*)"
# Longest first, from left to right.
REFERENCE = re.compile("|".join(term.replace(" ", GAP) for term in TERMS[::-1]), re.IGNORECASE)


def found(texts, are_tokens=False):
    forms = LEXICON.tokeniser().forms(pa.array(texts))
    known = forms.codes >= 0
    spans = original_spans(forms, are_tokens)[known].tolist()
    return [(TERMS[code], *span) for code, span in zip(forms.codes[known], spans, strict=True)]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["new", "New", "york", "cité", "rate", "the", "other"]),
            st.sampled_from([" ", " ", "  ", "-", " - ", "\r\n", "\n\n", ". ", ", ", " é "]),
        ),
        max_size=12,
    )
)
def test_phrases_are_those_that_a_regular_expression_finds(parts):
    text = "".join(word + gap for word, gap in parts)
    assert found([text]) == [
        (" ".join(re.findall(r"\w+", each[0].lower())), *each.span())
        for each in REFERENCE.finditer(text)
    ]


def test_a_phrase_does_not_cross_documents():
    assert found(["new", "york"]) == [("new", 0, 3), ("york", 0, 4)]


def test_ready_tokens_join_too():
    assert found([["rate"], ["", "new", "york", "cité", "", "york"]], are_tokens=True) == [
        ("rate", 0, 1),
        ("new york cité", 1, 4),
        ("york", 5, 6),
    ]
