"""Estimate what learning needs, and refuse what cannot fit before the long work starts."""

from contextlib import suppress
from pathlib import Path

import psutil

from topicscan.settings import LearnSettings
from topicscan_udfs.errors import InputError

# The text as fetched, its reordered copy, and its word numbers before and after the cut-offs.
_BYTES_PER_TEXT_BYTE = 6
# Word numbers, sort keys and temporaries, the assignment, two topic lists and the dense table.
_BYTES_PER_TOKEN = 64
# The sum over the averaged sweeps. A scan's Φ takes half of this in each worker.
_BYTES_PER_CELL = 8
# A cell that is not zero, on its way to the stored model. Averaging leaves up to 3 for a token.
_BYTES_PER_COUNT, _COUNTS_PER_TOKEN = 48, 3

# The features and a fold's copy; a few sets of weights; held-out margins and their probabilities.
_BYTES_PER_FEATURE, _BYTES_PER_WEIGHT, _BYTES_PER_MARGIN = 32, 20, 20

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def free_bytes() -> float:
    limits = [psutil.virtual_memory().available]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def learning_bytes(tokens: int, words: int, topics: int) -> int:
    cells = words * topics
    counts = min(cells, _COUNTS_PER_TOKEN * tokens)
    return _BYTES_PER_TOKEN * tokens + _BYTES_PER_CELL * cells + _BYTES_PER_COUNT * counts


def _check(needed: int, shape: str, to_lower: str, settings: LearnSettings) -> None:
    given = settings.memory_gigabytes
    limit = given * 1e9 if given else free_bytes()
    if needed > limit:
        whose = "learn.memory_gigabytes allows" if given else "the driver has"
        raise InputError(
            f"Learning {shape} needs about {needed / 1e9:.3g} GB of memory, and {whose} "
            f"{limit / 1e9:.3g} GB. Lower {to_lower}."
        )


def check_sample_fits(text_bytes: int, settings: LearnSettings) -> None:
    shape = f"from {text_bytes / 1e6:,.1f} MB of text"
    _check(
        _BYTES_PER_TEXT_BYTE * text_bytes,
        shape,
        "--sample-docs or learn.sample_megabytes",
        settings,
    )


def check_learning_fits(tokens: int, words: int, topics: int, settings: LearnSettings) -> None:
    shape = f"{topics:,} topics of {words:,} words from {tokens:,} tokens"
    to_lower = "--topics, text.max_words or --sample-docs"
    _check(learning_bytes(tokens, words, topics), shape, to_lower, settings)


def check_classifier_fits(
    tokens: int, words: int, labels: tuple[int, int], settings: LearnSettings
) -> None:
    documents, classes = labels
    needed = _BYTES_PER_FEATURE * tokens + classes * (
        _BYTES_PER_WEIGHT * words + _BYTES_PER_MARGIN * documents
    )
    shape = f"{classes:,} classes of {words:,} words from {documents:,} documents"
    _check(needed, shape, "text.max_words or relevance.labelled_docs", settings)
