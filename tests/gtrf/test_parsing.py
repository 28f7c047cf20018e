import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.gtrf.test_kernels import graphs_of
from topicscan_udfs.errors import InputError
from topicscan_udfs.gtrf.parsers import MOST_PIECE_CHARACTERS, ParseJob, Parser, parse_in_pieces
from topicscan_udfs.readers.graphs import ROOT, Token, keep_words, read_graphs
from topicscan_udfs.text.rules import TextRules, fold

RULES = TextRules(frozenset({"the", "of", "we", "won't", "le"}))


def parsed(parser, *texts, rules=RULES):
    job = ParseJob(parser if isinstance(parser, Parser) else Parser(parser), rules)
    return pa.table(job.process(job.prepare(), 1, pa.array(texts))).to_pylist()


def named_edges(row):
    words = row["words"]
    return {(words[e["head"]], words[e["child"]], e["relation"], e["kind"]) for e in row["edges"]}


def conllu(*lines):
    """From lines of id, form, head and relation."""
    rows = (line.split(" ") if line[:1].isdigit() else line for line in lines)
    return "\n".join(
        row
        if isinstance(row, str)
        else "\t".join([*row[:2], *"____", *row[2:4], "_", "".join(row[4:]) or "_"])
        for row in rows
    )


def test_the_papers_sentence():
    text = conllu(
        "1 The 2 det",
        "2 sales 6 nsubj",
        "3 of 2 prep",
        "4 new 5 amod",
        "5 iPhone5 3 pobj",
        "6 disappoint 0 root",
        "7 oil-rich 8 amod",
        "8 investors 6 obj SpaceAfter=No",
        "9 . 6 punct",
    )
    [row] = parsed("conllu", text)
    spelt = "The sales of new iPhone5 disappoint oil-rich investors."
    assert [spelt[a:b].lower() for a, b in zip(row["starts"], row["ends"], strict=True)] == row[
        "words"
    ]
    assert named_edges(row) == {
        ("disappoint", "sales", "nsubj", "direct"),
        ("sales", "iphone5", "pobj", "indirect"),
        ("iphone5", "new", "amod", "direct"),
        ("rich", "oil", "part", "direct"),
        ("investors", "rich", "amod", "direct"),
        ("disappoint", "investors", "obj", "direct"),
        ("sales", "investors", "subject-object", "subject-object"),
    }


def test_multiword_tokens_and_empty_nodes():
    text = conllu(
        "# text = Prix  du café",
        "1 Prix 0 root",
        "2-3 du _ _",
        "2 de 4 case",
        "3 le 4 det",
        "3.1 vendu _ _",
        "4 café 1 nmod",
        "",
        "1 We 4 nsubj",
        "2-3 won't _ _",
        "2 wo 4 aux",
        "3 n't 4 advmod",
        "4 pay 0 root",
    )
    [row] = parsed("conllu", text)
    assert row["words"] == ["prix", "de", "café", "pay"]
    assert [*zip(row["starts"], row["ends"], strict=True)] == [(0, 4), (6, 8), (9, 13), (23, 26)]
    assert row["sentences"] == [0, 0, 0, 1]
    assert named_edges(row) == {
        ("café", "de", "case", "direct"),
        ("prix", "café", "nmod", "direct"),
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Plain text.", "line 1 is not CoNLL-U: it has 1 field"),
        (conllu("1 a 2 x", "2 b 1 x"), "circle"),
        (conllu("1 a 0 x", "2 b 7 x"), "line 2 .* past the sentence's end"),
        (conllu("1 a _ _"), "not parsed"),
        (conllu("1 a 0 x", "1 b 0 x"), "line 2 .* where 2 is due"),
    ],
)
def test_broken_conllu_is_named(text, message):
    with pytest.raises(InputError, match=message):
        parsed("conllu", text)


def test_neighbours_link_within_sentences():
    text = "Price of oil fell 3.5 points. U.S. banks (wary!) sold\nshares\n\nnaïve 名前。終り"
    [row, null, bare] = parsed("neighbours", text, None, "The of")
    sentences = [
        [w for w, s in zip(row["words"], row["sentences"], strict=True) if s == n] for n in range(5)
    ]
    assert sentences == [
        ["price", "oil", "fell", "points"],
        ["banks", "wary"],
        ["sold", "shares"],
        ["naïve", "名前"],
        ["終り"],
    ]
    assert ("price", "oil", "next", "indirect") in named_edges(row)
    assert ("oil", "fell", "next", "direct") in named_edges(row)
    assert len(row["edges"]) == 6
    assert [null["scan_status"], bare["scan_status"], bare["edges"]] == [
        "empty",
        "no_known_words",
        None,
    ]


def test_neighbours_of_ready_tokens_and_of_an_endless_sentence():
    [row] = parsed("neighbours", ["名前", "は", "。", "終り"], rules=TextRules(ready_tokens=True))
    assert (row["starts"], row["sentences"]) == ([0, 1, 2, 3], [0, 0, 0, 1])
    [row] = parsed("neighbours", "word " * 5000)
    assert np.bincount(row["sentences"]).tolist() == [200] * 25


texts = st.text(st.sampled_from("ab cÉ語😀.\n\r\t\0'"), max_size=60)


@settings(max_examples=100)
@given(st.lists(texts, min_size=1, max_size=3))
def test_offsets_point_at_the_words(texts):
    for text, row in zip(texts, parsed("neighbours", *texts), strict=True):
        for word, start, end in zip(
            *(row[name] or [] for name in ("words", "starts", "ends")), strict=True
        ):
            assert word in fold(text[start:end]).split("'")


@settings(max_examples=100)
@given(texts, st.sampled_from([1, 400]))
def test_pieces_are_bounded_and_lose_no_letter(text, copies):
    def by_character(pieces):
        assert max(map(len, pieces)) <= MOST_PIECE_CHARACTERS
        return [
            [[Token(c, n, n + 1, ROOT, "") for n, c in enumerate(piece) if c.isalpha()]]
            for piece in pieces
        ]

    [sentences] = parse_in_pieces(by_character, [text * copies])
    found = [(token.start, token.form) for sentence in sentences for token in sentence]
    assert found == [(n, c) for n, c in enumerate(text * copies) if c.isalpha()]


@settings(max_examples=100)
@given(st.integers(0, 10_000))
def test_a_kept_word_hangs_on_its_nearest_kept_ancestor(seed):
    random = np.random.default_rng(seed)
    order, kept = random.permutation(20), random.random(20) < 0.4
    heads = np.full(20, ROOT)
    heads[order[1:]] = [order[random.integers(max(0, n - 2), n)] for n in range(1, 20)]
    found = keep_words(graphs_of(range(20), heads), kept)
    for token, head, is_indirect in zip(
        found.documents.words, found.heads, found.is_indirect, strict=True
    ):
        ancestor = heads[token]
        while ancestor != ROOT and not kept[ancestor]:
            ancestor = heads[ancestor]
        assert (found.documents.words[head] if head != ROOT else ROOT) == ancestor
        assert is_indirect == (ancestor != heads[token])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"starts": [0]}, "starts do not match"),
        ({"edges": [{"head": 2, "child": 1, "relation": "x", "kind": "direct"}]}, "has no word"),
        ({"edges": [{"head": 1, "child": 1, "relation": "x", "kind": "direct"}]}, "circle"),
    ],
)
def test_an_edited_graph_is_refused_before_any_kernel_reads_it(change, message):
    stored = pa.array([parsed("neighbours", "oil price")[0] | change])
    with pytest.raises(InputError, match=message):
        read_graphs(np.zeros(2, np.int32), stored.field("words"), stored, [])
