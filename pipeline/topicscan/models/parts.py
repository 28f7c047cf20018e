"""An LDA model's files. docs/formats.md describes them."""

from typing import Any

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.engine.locations import Place
from topicscan.lda.model import LdaModel
from topicscan.models.folder import NAMES, Parts, read_model_folder, write_model_folder
from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.lda.topics import TopicCounts
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon

KIND = "lda"


def vocabulary_parts(vocabulary: Vocabulary) -> dict[str, Any]:
    table = {
        "word": vocabulary.words,
        "term": vocabulary.lexicon.terms,
        "token_count": vocabulary.token_counts,
        "document_count": vocabulary.document_counts,
    }
    return {
        "vocabulary.parquet": pa.table(table),
        "text.json": vocabulary.text_settings() | {"unknown_word_share": vocabulary.unknown_share},
    }


def vocabulary_from(parts: Parts) -> Vocabulary:
    table, text = parts["vocabulary.parquet"], dict(parts["text.json"])
    common_terms, unknown_share = text.pop("common_terms"), text.pop("unknown_word_share")
    phrases = [(first, second) for first, second in text.pop("phrases", [])]
    return Vocabulary(
        Lexicon(TextRules.of(text), table["term"].to_pylist(), common_terms, phrases),
        table["word"].to_pylist(),
        table["token_count"].to_numpy(),
        table["document_count"].to_numpy(),
        unknown_share,
    )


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


def write_lda(model: LdaModel, folder: Place, kind: str = KIND, more: Parts | None = None) -> None:
    facts = {
        "model_id": model.model_id,
        "topics": len(model.topics.alpha),
        "words": len(model.vocabulary.words),
        "seed": model.seed,
        "settings": model.settings,
        "provenance": model.provenance,
    }
    names = {NAMES: dict(enumerate(model.names))}
    parts = {
        **vocabulary_parts(model.vocabulary),
        **topics_parts(model.topics),
        **names,
        **(more or {}),
    }
    write_model_folder(folder, kind, facts, parts)


def lda_from(manifest: dict[str, Any], parts: Parts) -> LdaModel:
    vocabulary = vocabulary_from(parts)
    topics = topics_from(parts, len(vocabulary.words))
    facts = manifest["seed"], manifest["settings"], manifest["provenance"]
    return LdaModel(vocabulary, topics, *facts, given_names=parts[NAMES])


def read_lda(folder: Place) -> LdaModel:
    return read_model_folder(folder, {KIND: lda_from})
