"""The files that hold a topic model's names and edits. docs/formats.md describes them."""

from dataclasses import replace
from typing import Any, TypeVar

import pyarrow as pa

from topicscan.lda.layer import Edit, Names
from topicscan.lda.topics import WordTopics
from topicscan.models.folder import Parts
from topicscan.models.names_file import NAMES
from topicscan.models.parts import matrix_from, matrix_table
from topicscan_udfs.lda.name_phrases import NamePhrases

_NAMING, _EDITS = "naming.json", "edit_history.json"
_PHRASES, _PHRASE_COUNTS = "name_phrases.parquet", "name_counts.parquet"

Topics = TypeVar("Topics", bound=WordTopics)


def edit_parts(model: WordTopics) -> dict[str, Any]:
    parts: dict[str, Any] = {_NAMING: Names(model.default_names, model.given_names)._asdict()}
    if phrases := model.name_phrases:
        texts = pa.array(phrases.texts, pa.string())
        columns = {"phrase": texts, "words": phrases.sizes, "document_count": phrases.totals}
        parts[_PHRASES] = pa.table(columns)
        parts[_PHRASE_COUNTS] = matrix_table(phrases.counts, "phrase", "topic", "count")
    if model.edits:
        parts[_EDITS] = [edit.record() for edit in model.edits]
    return parts


def _phrases_from(parts: Parts, topics: int) -> NamePhrases | None:
    if (table := parts.get(_PHRASES)) is None:
        return None
    counts = matrix_from(parts[_PHRASE_COUNTS], (len(table), topics))
    numbers = table["words"].to_numpy(), table["document_count"].to_numpy()
    return NamePhrases(table["phrase"].to_pylist(), numbers[0], numbers[1], counts)


def with_stored_edits(model: Topics, parts: Parts) -> Topics:
    """What the user wrote in names.json goes before the names that the model was saved with."""
    edits = tuple(map(Edit.of, parts.get(_EDITS, ())))
    model = replace(model, edits=edits, name_phrases=_phrases_from(parts, model.learnt_size))
    default, given = Names.of(parts[_NAMING]) if _NAMING in parts else Names({}, {})
    default = default if len(default) == model.size else model.word_names() | default
    typed = {
        topic: name
        for topic, name in (given | parts[NAMES]).items()
        if name and (name != default[topic] or name == given.get(topic))
    }
    return replace(model, default_names=default, given_names=typed)
