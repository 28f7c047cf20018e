"""The files that several kinds of model have. docs/formats.md describes them."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.models.folder import Parts
from topicscan.text.libraries import check_libraries, library_versions
from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.lda.topics import TopicCounts
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.text.wording import Wording


def vocabulary_parts(vocabulary: Vocabulary) -> dict[str, Any]:
    table = {
        "word": vocabulary.words,
        "term": vocabulary.lexicon.terms,
        "token_count": vocabulary.token_counts,
        "document_count": vocabulary.document_counts,
    }
    facts = {
        "unknown_word_share": vocabulary.unknown_share,
        "libraries": library_versions(vocabulary),
    }
    return {"vocabulary.parquet": pa.table(table), "text.json": vocabulary.text_settings() | facts}


def vocabulary_from(parts: Parts) -> Vocabulary:
    table, text = parts["vocabulary.parquet"], dict(parts["text.json"])
    common_terms, unknown_share = text.pop("common_terms"), text.pop("unknown_word_share")
    phrases = [(first, second) for first, second in text.pop("phrases", [])]
    libraries = text.pop("libraries", {})
    vocabulary = Vocabulary(
        Lexicon(TextRules.of(text), table["term"].to_pylist(), common_terms, phrases),
        table["word"].to_pylist(),
        table["token_count"].to_numpy(),
        table["document_count"].to_numpy(),
        unknown_share,
    )
    check_libraries(vocabulary, libraries)
    return vocabulary


def matrix_table(matrix: csr_array, *names: str) -> pa.Table:
    """A row for each stored cell: its row, its column and its value, under these three names."""
    cells = matrix.tocoo()
    return pa.table(
        [cells.row.astype(np.int32), cells.col.astype(np.int32), cells.data], names=names
    )


def matrix_from(table: pa.Table, shape: tuple[int, int]) -> csr_array:
    rows, columns, values = (part.to_numpy() for part in table.columns)
    return csr_array((values, (rows, columns)), shape)


def topics_parts(topics: TopicCounts) -> dict[str, Any]:
    return {
        "counts.parquet": matrix_table(topics.counts, "word", "topic", "count"),
        "priors.json": {"alpha": topics.alpha.tolist(), "beta": topics.beta},
    }


def topics_from(parts: Parts, words: int) -> TopicCounts:
    alpha, beta = np.array(parts["priors.json"]["alpha"]), parts["priors.json"]["beta"]
    return TopicCounts(matrix_from(parts["counts.parquet"], (words, len(alpha))), alpha, beta)


def wording_parts(wording: Wording, weights: np.ndarray) -> dict[str, Any]:
    """`weights` has one for each feature: the stems, then the words, then the pairs."""
    return {
        "stems.parquet": pa.table({"stem": wording.stems}),
        "plain_words.parquet": pa.table({"word": pa.array(wording.words, pa.string())}),
        "pairs.parquet": pa.table({"first": wording.pairs[:, 0], "second": wording.pairs[:, 1]}),
        "features.parquet": pa.table({"weight": weights}),
    }


def wording_from(parts: Parts) -> tuple[Wording, np.ndarray]:
    wording = Wording(
        np.array(parts["stems.parquet"]["stem"]),
        parts["plain_words.parquet"]["word"].to_pylist(),
        np.column_stack([np.array(part) for part in parts["pairs.parquet"].columns]),
    )
    return wording, np.array(parts["features.parquet"]["weight"])
