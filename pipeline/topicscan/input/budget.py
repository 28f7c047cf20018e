"""Choose which shards a sample reads, when there are too many bytes to read them all."""

from collections.abc import Sequence

import numpy as np

from topicscan.engine.progress import log
from topicscan.input.shards import Shard

_LEAST_FAIR_SHARDS = 20


def choose_shards(shards: Sequence[Shard], budget: float, seed: int) -> list[Shard]:
    """About `budget` bytes of shards, each with the same chance, so every document has it too.

    Shards are taken at even steps through a list ordered by folder and size. Each folder thus gives
    its share, and a corpus that is sorted by theme is covered from end to end.
    """
    total = sum(shard.size for shard in shards)
    if total <= budget:
        return list(shards)

    def order(shard: Shard) -> tuple[str, int, str]:
        return shard.location.parent.path, shard.size.bit_length(), shard.relative

    ordered = sorted((shard for shard in shards if shard.size), key=order)
    step = min(total / budget, len(ordered))
    places = np.arange(np.random.default_rng(seed).uniform(0, step), len(ordered), step)
    return [ordered[int(location)] for location in places]


def report_choice(chosen: Sequence[Shard], shards: Sequence[Shard], budget: float) -> float:
    """Returns the chosen shards' share of the bytes."""
    size = sum(shard.size for shard in chosen)
    coverage = size / max(1, sum(shard.size for shard in shards))
    log.info(
        "The input is over learn.read_gigabytes, so the sample is drawn from %s of %s files "
        "(%.1f%% of the bytes).",
        *(f"{len(chosen):,}", f"{len(shards):,}", 100 * coverage),
    )
    if len(chosen) < _LEAST_FAIR_SHARDS or size < budget / 2:
        log.warning("Those files may not stand for the rest. Raise learn.read_gigabytes.")
    return coverage
