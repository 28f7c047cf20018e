"""Which rows make a sample, and in which order: one rule for a corpus and for texts in memory."""

import numpy as np

from topicscan.engine.facts import TEXT_AND_ROWS, Sample
from topicscan.engine.progress import log
from topicscan.engine.settings import DriverSettings
from topicscan_udfs.errors import InputError


def fitting(counts: np.ndarray, sizes: np.ndarray, settings: DriverSettings) -> int:
    """How many leading items stay within both limits."""
    most_bytes = settings.sample_megabytes * 1e6
    return int(((counts.cumsum() <= settings.sample_docs) & (sizes.cumsum() <= most_bytes)).sum())


def sampled_rows(
    draws: np.ndarray, orders: np.ndarray, sizes: np.ndarray, total: int, settings: DriverSettings
) -> np.ndarray:
    """The rows of the smallest draws, sorted by `orders`. They are among `total` usable rows."""
    by_draw = np.argsort(draws, kind="stable")
    size = max(1, fitting(np.ones(len(draws)), sizes[by_draw], settings))
    if size < min(total, settings.sample_docs):
        log.info("The sample stops at learn.sample_megabytes = %g.", settings.sample_megabytes)
    return by_draw[:size][np.argsort(orders[by_draw[:size]], kind="stable")]


def announced(sample: Sample) -> Sample:
    """A sample to learn from."""
    if not sample.drawn_from:
        raise InputError(f"{sample.name} has no text to learn from. Check ", TEXT_AND_ROWS, ".")
    sizes = f"{len(sample.texts):,}", f"{sample.drawn_from:,}"
    log.info("The sample has %s of %s documents with text.", *sizes)
    return sample
