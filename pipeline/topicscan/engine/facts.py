"""What is known of a corpus, and of a sample of it. This module does not need Spark."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import pyarrow as pa

from topicscan_udfs.errors import Setting

if TYPE_CHECKING:
    from topicscan.engine.corpus import Corpus

TEXT_AND_ROWS = Setting("input.text_column", "input.where")  # what chooses the texts

Summary = dict[str, Any]
# (activity, function of an item and the threads that it may use, items) -> the results, in order
RunTasks = Callable[[str, Callable[[Any, int], Any], Sequence[Any]], list[Any]]


class CorpusFacts(NamedTuple):
    """All that a model needs to know of a corpus, to choose its job."""

    name: str
    ready_tokens: bool = False
    size: int = 0  # of its files, if it is known
    parser: str | None = None  # if it is stored graphs, the one that made them
    is_local: bool = True  # whether its jobs run on this machine

    def model_path(self, given: str | None) -> str | None:
        """Of a neural model. On a cluster, a relative path is where --archives are unpacked."""
        path = given and os.path.expanduser(given)
        return os.path.abspath(path) if path and self.is_local and os.path.isdir(path) else given


class Sample(NamedTuple):
    texts: pa.ChunkedArray  # in an order that depends on the texts and the seed alone
    drawn_from: int  # how many documents had text
    name: str  # of the corpus
    run_tasks: RunTasks  # on the machines that hold the corpus
    corpus: Corpus | None = None  # unless the texts were in memory
    vectors: pa.ChunkedArray | None = None  # the user's embeddings of the first texts
