"""Topic models for text collections of any size, on Spark.

    >>> model = topicscan.fit(texts)  # or topicscan.load("out/model")
    >>> model.topics()
    >>> model.label(["some text"])

What this module and `topicscan.ml` export is public. Every other module is internal.
"""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any

from topicscan.version import __version__ as __version__
from topicscan_udfs.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping, Sequence
    from os import PathLike

    from topicscan.api import ClassModel, Rows, TopicModel
    from topicscan.input.lists import Texts

__all__ = ["InputError", "fit", "load"]

if os.name == "nt":  # Its locks and private folders are POSIX's.
    raise ImportError("topicscan runs on Linux and macOS. On Windows, use it in WSL or in Docker.")

if _archive := getattr(__spec__.loader, "archive", None):
    from topicscan_udfs.kernel_cache import unpacked

    __path__ = [unpacked(_archive, __name__)]

# Each function imports its work, so that `topicscan --help` does not wait for Numba.


def load(path: str | PathLike[str]) -> TopicModel | ClassModel:
    """Open a stored model from a local path, an s3a:// URI or a `pyarrow.fs` URI.

    No JVM is needed. Raises InputError if the model is missing, damaged or of a newer format.
    """
    from topicscan.api import load

    return load(path)


def fit(
    texts: Texts,
    topics: int | Sequence[int] | str | None = None,
    *,
    seed_words: Mapping[str, str | Sequence[str] | None]
    | Sequence[str]
    | str
    | PathLike[str]
    | None = None,
    earlier: TopicModel | None = None,
    examples: Rows | None = None,
    split: Mapping[int, int | None] | None = None,
    sentences: bool | None = None,
    stop_words: Iterable[str] | None = None,
    learner: str | None = None,
    encoder: str | PathLike[str] | None = None,
    embeddings: Any = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
) -> TopicModel:
    """Learn the model that `topicscan learn` would, with no JVM.

    `texts` is a list, a DataFrame's column or an Arrow array. `topics` is a number, a list of them
    to choose from, or by default "auto". `stop_words` are left out, besides the language's own.
    `embeddings` has a vector for each text. `settings` takes any other setting by its key, as in
    {"text.stem": True}. With `sentences=True`, a document may mention several themes.

    `seed_words` is a codebook: names with their descriptions, a list of names, or a file's path.
    `examples` is a DataFrame or a file with `text`, and `topic_name` or `correct_topic`. The topics
    of an `earlier` model keep their numbers, names and edits. `split={0: 8}` opens its topic 0 into
    eight parts, and with None in place of 8 the number is chosen.
    """
    from topicscan.api import Teaching, fit_texts

    arguments = {
        "learn.topics": topics,
        "learn.learner": learner,
        "embedding.encoder": encoder and str(encoder),
        "learn.sentences": sentences,
        "seed": seed,
    }
    teaching = Teaching(seed_words, earlier, examples, split)
    return fit_texts(texts, embeddings, stop_words, teaching, arguments, settings or {})
