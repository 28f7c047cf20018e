import gzip

import pytest

from topicscan import InputError
from topicscan.input.small_tables import read_codebook
from topicscan.search.queries import WeightedWord, lucene_query, read_feedback, read_queries
from topicscan.sections import TextSettings
from topicscan.text.rules import text_rules
from topicscan_udfs.runtime.locations import local_location


@pytest.fixture
def file(tmp_path):
    def write(content, name="file.txt"):
        (tmp_path / name).write_bytes(content.encode())
        return local_location(str(tmp_path / name))

    return write


@pytest.mark.parametrize(
    "content",
    [
        "007\tbank, loan\n7\tcomet",
        "\ufeff# ours\r\n007\tbank, loan \r\n\r\n\t\r\n7\tcomet\r\n",
        'My queries\nText; ID;note\n"bank, loan";007;\ncomet;7;x\n',
        'qid,query\n007,"bank, loan"\n7,comet\n',
        '{"id": "007", "text": "bank, loan"}\n{"query": "comet", "id": 7}\n',
    ],
)
def test_queries_as_people_save_them(file, content):
    assert read_queries(file(content), "utf-8") == {"007": "bank, loan", "7": "comet"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("1\tbank\n2\t \n", "line 2: the query '2' is empty"),
        ("1\tbank\n1\tloan\n", "the query '1' twice: in lines 1 and 2"),
        ("bank loan\n", "line 1: a query is an id without spaces, a tab"),
        ("id,text\n1,bank, loan\n", "line 2 has 3 field"),
        ('{"id": 1}', "line 1 is not a JSON object with 'id' and 'text'"),
    ],
)
def test_faults_of_queries(file, content, message):
    with pytest.raises(InputError, match=f"file.txt.*{message}"):
        read_queries(file(content), "utf-8")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "money: bank loan\nouter space\n"),
        ("a.tsv", "money\tbank loan\nouter space\n"),
        ("a.csv", "money,bank loan\nouter space,\n"),
        ("a.txt", "Label;Words\nmoney;bank loan\nouter space;\n"),
        (
            "a.jsonl",
            '{"label": "money", "words": ["bank", "loan"]}\n'
            '{"label": "outer space", "words": null}',
        ),
    ],
)
def test_class_words(file, name, content):
    assert read_codebook(file(content, name), "utf-8") == {
        "money": "bank loan",
        "outer space": "outer space",
    }


def test_class_words_are_not_taken_for_a_header(file):
    words = read_codebook(file("coding: python, class, query\nsport: ball, team, goal"), "utf-8")
    assert [*words] == ["coding", "sport"]


def test_feedback_is_qrels_or_a_run(file):
    qrels = read_feedback(file("1 0 a 2\n1\t0\tb\t0\n9 0 a 1\n"), "utf-8", ["1"])
    assert (qrels.is_ranking, qrels.scores) == (False, {"1": {"a": 2, "b": 0}})
    run = read_feedback(file("1 Q0 a 1 -3.5 tag\n"), "utf-8", ["1"])
    assert (run.is_ranking, run.scores) == (True, {"1": {"a": -3.5}})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1 a\n", "line 1"),
        ("1 0 a 1\n1 Q0 a 1 2 tag", "line 2"),
        ("1 0 a nan", "line 1"),
        ("2 0 a 1", "none of the queries"),
    ],
)
def test_faults_of_feedback(file, content, message):
    with pytest.raises(InputError, match=f"file.txt.*{message}"):
        read_feedback(file(content), "utf-8", ["1"])


def test_lucene_syntax_keeps_words_as_words():
    words = ["c++", "title:*", "New York", "OR", 'a<"b', "a\\", "café"]
    query = lucene_query(WeightedWord(word, word, 0.5) for word in words)
    assert query.split("^0.500000") == [
        r"c\+\+",
        r" title\:\*",
        r" New\ York",
        r" \OR",
        r' "a<\"b"',
        r" a\\",
        " café",
        "",
    ]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.txt", b"Our ticket list\r\n\r\nStop Words\r\nacme\r\nword\r\n", {"acme", "word"}),
        ("a.txt", b"word\nacme\n", {"acme", "word"}),
        ("a.csv", b"Our ticket list;\nCount; Word \n7;acme\n;\n2;term\n", {"acme", "term"}),
        ("a.csv.gz", gzip.compress(b"word\nacme\n"), {"acme"}),
    ],
    ids=["title", "plain", "columns", "gzip"],
)
def test_a_stop_word_file_may_have_a_header(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    settings = TextSettings(language=["none"], stop_words=[str(tmp_path / name)])
    assert text_rules(settings, False).stop_words == words


def test_a_third_column_is_not_taken_for_part_of_the_query(tmp_path):
    (tmp_path / "a.tsv.gz").write_bytes(gzip.compress(b"1\tbank\tchecked\n2\tloan\tnew\n"))
    with pytest.raises(InputError, match="more than two columns"):
        read_queries(local_location(str(tmp_path / "a.tsv.gz")), "utf-8")


def test_a_table_of_one_column_does_not_turn_its_header_into_a_class(file):
    names = read_codebook(file('Label\nspace\n"cars, used"\n', "a.csv"), "utf-8")
    assert names == {"space": "space", "cars, used": "cars, used"}
    with pytest.raises(InputError, match="has only the column 'words'"):
        read_codebook(file("words\norbit comet\nloan\n", "a.csv"), "utf-8")
    with pytest.raises(InputError, match="line 2: the description has no name"):
        read_codebook(file("name,words\n,orbit\n,loan\n", "a.csv"), "utf-8")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'Reason,Description\n"Delays, strikes",late\nFood\n'),
        ("a.csv", "Our codes\n\nID;Issue;Description\n1;Delays, strikes;late\n2;Food;\n"),
        ("a.csv", 'Category Name,Description,Keywords\n"Delays, strikes",late,\nFood,,\n'),
        ("a.csv", '"Delays, strikes","late\n"\nFood\n'),
        ("a.tsv", "Name\tNotes\nDelays, strikes\tlate\nFood\n"),
        ("a.jsonl", '{"name": "Delays, strikes", "words": ["late"]}\n{"name": "Food"}\n'),
    ],
)
def test_codebooks_as_people_keep_them(file, name, content):
    assert read_codebook(file(content, name), "utf-8") == {
        "Delays, strikes": "late",
        "Food": "Food",
    }
