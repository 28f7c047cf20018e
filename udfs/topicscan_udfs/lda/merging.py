"""Choose which topics to merge.

A chain that starts with exactly K topics often spends two on one large theme and one on two small
ones, and single-token moves never undo that. So it starts with spare topics, and merges them away.

With f(x) = x log x and J(x, y) = f(x + y) − f(x) − f(y), merging topics a and b costs the sample's
assignments this much log-likelihood:

    J(n_a, n_b) − Σ_w J(n_wa, n_wb) − Σ_d J(n_da, n_db)
"""

from functools import partial

import numpy as np
from scipy.special import xlogy

from topicscan_udfs.kernels.compiling import inlined, kernel
from topicscan_udfs.kernels.threads import side_by_side
from topicscan_udfs.lda.chain import Chain
from topicscan_udfs.lda.topic_lists import COUNT, TOPIC, TopicLists, bounds

_TABULATED = 4096
_MOST_SPARE = 100
# Beyond this, the table of costs grows large, and one topic more or less matters little.
_MOST_TOPICS_WITH_SPARE = 1000


def spare_topics(topics: int) -> int:
    return min(topics // 2 + 1, _MOST_SPARE) if 1 < topics <= _MOST_TOPICS_WITH_SPARE else 0


@inlined
def _x_log_x(count: int, table: np.ndarray) -> float:
    return table[count] if count < len(table) else count * np.log(count)


@kernel
def _overlaps(lists: TopicLists, table: np.ndarray, topics: int) -> np.ndarray:
    entries, overlaps = lists.entries, np.zeros((topics, topics))
    for row in range(len(lists.spans)):
        start, end = bounds(lists, row)
        for first in range(start, end):
            a, x = entries[first, TOPIC], entries[first, COUNT]
            for second in range(start, first):
                b, y = entries[second, TOPIC], entries[second, COUNT]
                joined = _x_log_x(x + y, table) - _x_log_x(x, table) - _x_log_x(y, table)
                overlaps[a, b] += joined
    return overlaps + overlaps.T


def merge_costs(chain: Chain, threads: int = 1) -> np.ndarray:
    """[a, b] for each a > b; infinite elsewhere."""
    sizes, counts = chain.totals.astype(float), np.arange(_TABULATED, dtype=float)
    joined, own = sizes[:, None] + sizes, xlogy(sizes, sizes)
    costs = xlogy(joined, joined) - own[:, None] - own
    table = xlogy(counts, counts)
    jobs = [
        partial(_overlaps, lists, table, len(sizes)) for lists in (chain.words, chain.documents)
    ]
    costs -= sum(side_by_side(threads, jobs))
    costs[np.triu_indices(len(sizes))] = np.inf
    return costs


def cheapest_merges(chain: Chain, merges: int, fixed: int, threads: int) -> np.ndarray:
    """Each topic's new number, after merging the cheapest pairs that share no topic.

    The first `fixed` topics take no part.
    """
    costs = merge_costs(chain, threads)
    costs[:, :fixed] = np.inf
    kept_topic = np.arange(len(costs))
    for _ in range(merges):
        pair = [*np.unravel_index(costs.argmin(), costs.shape)]
        kept_topic[pair] = min(pair)
        costs[pair] = costs[:, pair] = np.inf
    return np.unique(kept_topic, return_inverse=True)[1]
