"""The subjects within a topic: groups of its words that meet each other, and avoid the others."""

import numpy as np

from topicscan_udfs.kernels.compiling import kernel
from topicscan_udfs.lda.company import Company

# Between subjects: a little under chance, so that a near thing splits nothing. The subjects of a
# very large topic are broad, and share more of their words.
_MOST_LIFT, _MOST_LIFT_IF_LARGE, _LARGE_SHARE = 0.85, 1.1, 0.3
_LEAST_WORDS, _LEAST_SHARE = 3, 0.15
_LEAST_LIFT, _LEAST_SURPRISE = 1.5, 6.0


@kernel
def _grouped(found: np.ndarray, by_chance: np.ndarray, most_lift: float) -> np.ndarray:
    """Merge the two groups of the highest lift, again and again. This overwrites the arrays."""
    size = len(found)
    groups = np.arange(size)
    while True:
        best, kept, gone = most_lift, -1, -1
        for a in range(size):
            for b in range(a + 1, size):
                if groups[a] == a and groups[b] == b and found[a, b] > best * by_chance[a, b]:
                    best, kept, gone = found[a, b] / by_chance[a, b], a, b
        if kept < 0:
            return groups
        for other in range(size):
            found[kept, other] = found[other, kept] = found[kept, other] + found[gone, other]
            together = by_chance[kept, other] + by_chance[gone, other]
            by_chance[kept, other] = by_chance[other, kept] = together
            if groups[other] == gone:
                groups[other] = kept


def subjects_of(
    company: Company, words: np.ndarray, parts: np.ndarray, share: float
) -> list[np.ndarray]:
    """The words of each subject that is large, and is no accident. `share` is the topic's."""
    meetings, sizes = company.meetings(words, parts), company.counts[words] * parts
    most_lift = _MOST_LIFT_IF_LARGE if share >= _LARGE_SHARE else _MOST_LIFT
    groups, subjects = _grouped(meetings.found.copy(), meetings.by_chance.copy(), most_lift), []
    for group in np.flatnonzero(np.bincount(groups) >= _LEAST_WORDS):
        is_member = groups == group
        own = meetings.among(is_member)
        if (
            sizes[is_member].sum() >= _LEAST_SHARE * sizes.sum()
            and own.lift() >= _LEAST_LIFT
            and company.surprise(own) >= _LEAST_SURPRISE
        ):
            subjects.append(words[is_member])
    return subjects
