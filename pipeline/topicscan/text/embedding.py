"""The embeddings of a sample's first documents: from an encoder, or from the user's own column."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topicscan.engine.facts import CorpusFacts, RunTasks, Sample
from topicscan.engine.progress import log
from topicscan.text.settings import EmbeddingSettings
from topicscan_udfs.engine.texts import holds_tokens, runs
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.text.cleaning.blanks import without_blanks
from topicscan_udfs.text.encoder import Encoder
from topicscan_udfs.text.rules import TextRules

_TEXTS_PER_TASK = 500
_CHARACTERS_PER_TOKEN = 16  # No more of a text is sent to the encoder.


def encoder_of(settings: EmbeddingSettings, corpus: CorpusFacts) -> Encoder | None:
    name = corpus.model_path(settings.encoder)
    return Encoder(name, settings.max_tokens) if name else None


def readable(texts: pa.ChunkedArray, rules: TextRules) -> pa.ChunkedArray:
    """Without what cleaning removes, which would otherwise use up the encoder's budget."""
    if not rules.clean or holds_tokens(texts.type):
        return texts
    parts = (rules.cleaner.strings(chunk[run]) for chunk in texts.chunks for run in runs(chunk))
    return pa.chunked_array([[*map(without_blanks, part)] for part in parts], pa.large_string())


def encoded(texts: pa.ChunkedArray, encoder: Encoder, run_tasks: RunTasks) -> np.ndarray:
    """A row for each text. Copies are encoded once, and texts of one length together."""
    if holds_tokens(texts.type):
        lists = [" ".join(filter(None, tokens)) for tokens in texts.to_pylist()]
        texts = pa.chunked_array([lists], pa.large_string())
    starts = pc.utf8_slice_codeunits(texts, 0, _CHARACTERS_PER_TOKEN * encoder.max_tokens)
    distinct = sorted(pc.unique(starts).to_pylist(), key=len, reverse=True)
    tasks = [distinct[at : at + _TEXTS_PER_TASK] for at in range(0, len(distinct), _TEXTS_PER_TASK)]
    vectors = np.vstack(run_tasks(f"Encoding {len(distinct):,} texts", encoder.encode, tasks))
    return vectors[pc.index_in(starts, pa.array(distinct, starts.type)).to_numpy()]


def as_matrix(vectors: pa.ChunkedArray, name: str) -> np.ndarray:
    """The user's own embeddings, once they have been checked."""
    sizes = pc.list_value_length(vectors).fill_null(0).to_numpy()
    values = pc.list_flatten(vectors).to_numpy().astype(np.float32)
    if not sizes.all():
        fault = f"are missing, or no lists of numbers, for {(sizes == 0).sum():,} sampled row(s)"
    elif sizes.min() < sizes.max():
        fault = f"differ in size, from {sizes.min():,} to {sizes.max():,}"
    elif not np.isfinite(values).all():
        fault = "hold a null, NaN or infinity"
    else:
        return values.reshape(len(sizes), -1)
    raise InputError(f"The embeddings of {name} {fault}. Check ", Setting("embedding.column"), ".")


def sample_embeddings(
    sample: Sample, rules: TextRules, encoder: Encoder | None, most: int
) -> np.ndarray | None:
    """The sample's order is as good as random, so its first documents stand for it."""
    if encoder or sample.vectors is not None:
        sizes = f"{min(most, len(sample.texts)):,}", f"{len(sample.texts):,}", most
        log.info("%s of the sample's %s documents get an embedding (embedding.docs = %d).", *sizes)
    if encoder:
        return encoded(readable(sample.texts[:most], rules), encoder, sample.run_tasks)
    return None if sample.vectors is None else as_matrix(sample.vectors[:most], sample.name)
