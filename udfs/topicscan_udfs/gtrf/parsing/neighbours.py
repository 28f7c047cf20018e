"""The graph that needs no parser: each word of a sentence hangs on the word before it."""

import numpy as np
import pyarrow as pa

from topicscan_udfs.engine.texts import holds_tokens
from topicscan_udfs.input.graphs import ROOT, Graphs
from topicscan_udfs.kernels.documents import Documents, keep_tokens
from topicscan_udfs.text.locating import places, sentence_numbers
from topicscan_udfs.text.tokeniser import SKIPPED, Tokeniser

NEXT = "next"


def chain_graphs(texts: pa.Array, tokenise: Tokeniser) -> tuple[Graphs, np.ndarray]:
    """The graphs, and how many words each text had before any was dropped."""
    forms, are_tokens = tokenise.forms(texts), holds_tokens(texts.type)
    is_kept = forms.codes != SKIPPED
    kept, documents = (
        np.flatnonzero(is_kept),
        keep_tokens(Documents(forms.codes, forms.offsets), is_kept),
    )
    sentences = sentence_numbers(forms, are_tokens)[kept]
    heads = np.arange(-1, len(kept) - 1, dtype=np.int32)
    heads[np.diff(sentences, prepend=0) != 0] = ROOT
    heads[documents.offsets[:-1][documents.lengths > 0]] = ROOT
    graphs = Graphs(
        documents,
        places(forms, are_tokens).take(kept, axis=0),
        sentences,
        heads,
        np.zeros(len(kept), np.int32),
        np.diff(kept, prepend=0) > 1,
        np.zeros((0, 2), np.int32),
    )
    return graphs, np.diff(forms.offsets)
