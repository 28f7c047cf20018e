"""Many topics as a few named groups, for a report."""

from topicscan.engine.facts import Summary
from topicscan.lda.naming import group_names
from topicscan.lda.topics import WordTopics
from topicscan.lda.tree import nearest_groups

_MOST_UNGROUPED = 30


def overview(model: WordTopics) -> list[Summary]:
    """About as many groups as each has topics. `edit --reduce` makes the same ones."""
    if model.size <= _MOST_UNGROUPED:
        return []
    groups = nearest_groups(model.shown.counts.T.tocsr(), min(int(model.size**0.5) + 1, 30))
    return [
        {"name": name, "topics": topics}
        for name, topics in zip(group_names(model, groups), groups, strict=True)
    ]
