"""Queries and feedback as they are read, and expansions and results as they are written."""

import json
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from topicscan.input.small_files import PairNames, check_distinct, read_lines, read_pairs
from topicscan.output.drafts import Draft
from topicscan.output.sheet_formats import CSV_ADVICE, MOST_ROWS
from topicscan.output.sheets import is_workbook, write_table
from topicscan.search.index import document_key
from topicscan.spark.cluster import from_arrow, spark_progress
from topicscan.spark.jobs import POSITION, Corpus, column
from topicscan.spark.progress import log
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.runtime.locations import Location

_MOST_QUERIES = 5_000  # Every batch of documents is scored against all of them.

_QUERY_COLUMNS = PairNames(("id", "qid", "query_id", "_id"), ("text", "query", "title"))
_QRELS_FIELDS, _RUN_FIELDS = 4, 6  # in a line of each kind of TREC file
_LUCENE_SPECIAL = re.compile(r'[-+&|!(){}\[\]^"~*?:\\/=\s]|^(?=(?:AND|OR|NOT)$)')

RESULTS = "results"
# The id and the kept columns go between these. A CSV file is known again by both its ends.
_FIRST, _LAST = ("query_id", "query", "rank"), "score"
_LEGEND_WORDS = 20


class Feedback(NamedTuple):
    name: str
    is_ranking: bool  # a search engine's scores; otherwise judgments, where above 0 is relevant
    scores: dict[str, dict[str, float]]  # by query, then by document


def read_queries(location: Location, encoding: str) -> dict[str, str]:
    """Read each query's text, by its id."""
    pairs = read_pairs(location, "query file", encoding, _QUERY_COLUMNS)
    if not 0 < len(pairs) <= _MOST_QUERIES:
        raise InputError(
            f"{location} has {len(pairs):,} queries. Give 1 to {_MOST_QUERIES:,} at a time."
        )
    for line, key, text in pairs:
        if not re.fullmatch(r"\S+", key):
            raise InputError(
                f"{location}, line {line}: a query is an id without spaces, a tab, and its text."
            )
        if not text:
            raise InputError(
                f"{location}, line {line}: the query {key!r} is empty. Its text follows a tab."
            )
    check_distinct(pairs, "query", location)
    return {key: text or "" for _, key, text in pairs}


def read_feedback(location: Location, encoding: str, queries: Collection[str]) -> Feedback:
    """Read TREC qrels or a TREC run, and keep what is about these queries."""
    lines = read_lines(location, "feedback file", encoding)
    width = len(lines[0][1].split()) if lines else 0
    scores: dict[str, dict[str, float]] = defaultdict(dict)
    for number, line in lines:
        fields = line.split()
        try:
            score = float(fields[{_QRELS_FIELDS: 3, _RUN_FIELDS: 4}[width]])
        except (LookupError, ValueError):
            score = math.nan
        if len(fields) != width or not math.isfinite(score):
            raise InputError(
                f"{location}, line {number}: {line[:80]!r} is not like the lines of TREC qrels "
                "(query 0 document grade) or of a TREC run (query Q0 document rank score tag)."
            )
        scores[fields[0]][fields[2]] = score
    wanted = {query: documents for query, documents in scores.items() if query in queries}
    if not wanted:
        raise InputError(
            f"{location} has feedback on none of the queries, such as {next(iter(queries))!r}."
        )
    if others := [query for query in scores if query not in wanted]:
        log.warning("%s also has %d other queries, such as %r.", location, len(others), others[0])
    return Feedback(str(location), width == _RUN_FIELDS, wanted)


class WeightedWord(NamedTuple):
    word: str
    term: str  # the word as it is matched: its stem, if any
    weight: float


class WeightedTopic(NamedTuple):
    topic: int
    name: str
    weight: float


class Expansion(NamedTuple):
    id: str
    query: str
    words: list[WeightedWord]  # heaviest first; the weights sum to 1
    unknown_words: list[str]  # the query's words that the corpus lacks
    feedback_documents: list[str]
    ranking: dict[str, float]  # by the documents' names
    keys: list[str]  # of the ranking's rows, since several may have one name
    topics: list[WeightedTopic] | None  # the leading ones, if there is a model


def _lucene_term(word: str) -> str:
    if "<" in word or ">" in word:  # Elasticsearch cannot escape these, but takes them in quotes.
        return '"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"'
    return _LUCENE_SPECIAL.sub(r"\\\g<0>", word)


def lucene_query(words: Iterable[WeightedWord]) -> str:
    return " ".join(f"{_lucene_term(word.word)}^{word.weight:.6f}" for word in words)


def _record(expansion: Expansion) -> str:
    record = {
        "id": expansion.id,
        "query": expansion.query,
        "terms": [word._asdict() for word in expansion.words],
        "lucene": lucene_query(expansion.words),
        "unknown_words": expansion.unknown_words,
        "feedback_documents": expansion.feedback_documents,
    }
    if expansion.topics is not None:
        record["topics"] = [topic._asdict() for topic in expansion.topics]
    return json.dumps(record, ensure_ascii=False) + "\n"


def write_expansions(expansions: Sequence[Expansion], folder: Location) -> None:
    """Write the expanded queries as JSON Lines, and their rankings as a TREC run."""
    hits = (
        f"{each.id} Q0 {document} {rank} {score!r} topicscan\n"
        for each in expansions
        for rank, (document, score) in enumerate(each.ranking.items(), 1)
    )
    folder.make_folder()
    (folder / "queries.jsonl").write("".join(map(_record, expansions)).encode())
    (folder / "run.trec").write("".join(hits).encode())


def _free_names(copied: Sequence[str]) -> list[str]:
    """Rename the kept columns that clash with ours: `score` becomes `document_score`."""
    ours, names = {*_FIRST, _LAST, POSITION}, []
    taken = ours | {name.casefold() for name in copied}
    for name in copied:
        if name.casefold() in ours:
            while name.casefold() in taken:
                name = f"document_{name}"
        names.append(name)
    return names


def _results(corpus: Corpus, expansions: Sequence[Expansion]) -> DataFrame:
    """Return each query's documents with their kept columns, unsorted but with PLACE."""
    spark, sizes = corpus.spark, [len(each.keys) for each in expansions]
    hits = {
        "number": np.repeat(np.arange(len(sizes)), sizes),
        "rank": np.concatenate([np.arange(1, size + 1, dtype=np.int32) for size in sizes]),
        "key": pa.array([key for each in expansions for key in each.keys], pa.string()),
        _LAST: np.array([score for each in expansions for score in each.ranking.values()]),
    }
    ids, texts = [each.id for each in expansions], [each.query for each in expansions]
    queries = {"number": np.arange(len(sizes)), "query_id": ids, "query": texts}
    copied = [column(name).alias(f"c{at}") for at, name in enumerate(corpus.copied)]
    found = F.broadcast(from_arrow(spark, pa.table({"key": hits["key"].unique()})))
    rows = (
        corpus.frame.select(document_key(corpus).alias("key"), *copied)
        .join(found, "key")  # first, so that the corpus is never shuffled
        .join(from_arrow(spark, pa.table(hits)), "key")
        .join(F.broadcast(from_arrow(spark, pa.table(queries))), "number")
    )
    named = (F.col(f"c{at}").alias(name) for at, name in enumerate(_free_names(corpus.copied)))
    return rows.select(*_FIRST, *named, _LAST, F.struct("number", "rank").alias(POSITION))


def write_results(corpus: Corpus, expansions: Sequence[Expansion], draft: Draft) -> None:
    """Write each query's documents, with their kept columns, as a Parquet table."""
    rows, scratch = _results(corpus, expansions), draft.work / "unsorted"
    with spark_progress(corpus.spark, "Writing the results"):
        rows.write.parquet(scratch.uri)  # A sort would read the corpus twice.
        written = corpus.spark.read.schema(rows.schema).parquet(scratch.literal_uri)
        written.sort(POSITION).drop(POSITION).write.parquet((draft.folder / RESULTS).uri)


def _legend(expansions: Sequence[Expansion]) -> pa.Table:
    columns = {
        "query_id": [each.id for each in expansions],
        "query": [each.query for each in expansions],
        "documents": [len(each.ranking) for each in expansions],
        "words": [
            ", ".join(word.word for word in each.words[:_LEGEND_WORDS]) for each in expansions
        ],
    }
    if expansions[0].topics is not None:
        columns["topics"] = [
            " | ".join(topic.name for topic in each.topics or []) for each in expansions
        ]
    return pa.table(columns)


def write_results_sheet(
    corpus: Corpus, expansions: Sequence[Expansion], file: Location, draft: Draft
) -> None:
    """Write each query's documents as a sheet, with a legend of the queries."""
    if is_workbook(file.name) and (rows := sum(len(each.keys) for each in expansions)) > MOST_ROWS:
        raise InputError(
            f"{file} cannot hold {rows:,} results: Excel takes at most {MOST_ROWS:,} rows below "
            f"the header. {CSV_ADVICE} Or lower ",
            Setting("expand.depth"),
            ".",
        )
    with spark_progress(corpus.spark, f"Writing {file.name}"):
        legend = "queries", _legend(expansions)
        write_table(_results(corpus, expansions), RESULTS, legend, file, draft)
