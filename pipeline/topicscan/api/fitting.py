"""`topicscan.fit`: learn from texts in memory, by the code that `topicscan learn` runs."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from topicscan.api.models import TopicModel, spelling_arguments
from topicscan.api.texts import LISTS, Texts, embedding_lists, id_strings, texts_to_learn
from topicscan.configuration import own_settings, resolve_settings
from topicscan.engine.facts import CorpusFacts
from topicscan.engine.in_memory import sample_in_memory
from topicscan.engine.sample_rule import announced
from topicscan.input.small_files import SmallFiles
from topicscan.learners import planned
from topicscan_udfs.engine.texts import holds_tokens
from topicscan_udfs.errors import InputError

_NAME = "the list of texts"


def fit_texts(
    texts: Texts, embeddings: Any, arguments: Mapping[str, Any], more: Mapping[str, Any]
) -> TopicModel:
    """`arguments` and `more` both go by the settings' keys. An argument that is None is not set."""
    flags = own_settings({key: more[key] for key in more if key != LISTS}) | {
        key: (key.rpartition(".")[2], value)
        for key, value in arguments.items()
        if value is not None
    }
    if embeddings is not None:
        flags["embedding.column"] = "embeddings", "embeddings"
    with spelling_arguments():
        settings, array = resolve_settings(flags=flags), texts_to_learn(texts, more.get(LISTS))
        settings.learn.required_topics()
        corpus = CorpusFacts(_NAME, holds_tokens(array.type))
        plan, learn = planned(corpus, settings, SmallFiles())
        if plan.encoder and (fault := plan.encoder.lacking()):
            raise InputError(fault)
        ids = id_strings(texts, len(array))
        sample, rows = sample_in_memory(array, ids, _NAME, plan.options, plan.seed)
        if embeddings is not None:
            vectors = embedding_lists(embeddings, len(array)).take(rows[: plan.embedding.docs])
            sample = sample._replace(vectors=pa.chunked_array([vectors]))
        return TopicModel(learn(announced(sample), plan))
