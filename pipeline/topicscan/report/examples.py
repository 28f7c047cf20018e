"""Choose each topic's examples from its candidates, passing over copies and near copies."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable
from typing import Any

from topicscan.report.findings import Example

_MOST_EXAMPLES, _MOST_EXAMPLES_OF_A_TOPIC = 2_000, 4
_CANDIDATES_FOR_AN_EXAMPLE = 5
_NEAR_COPY_OVERLAP = 0.25  # of the smaller set of shingles
_LEAST_SHARED_SHINGLES = 3  # Short texts that only open alike are no copies.
_PHRASE_WORDS = 5


def _examples_each(topics: int) -> int:
    return max(1, min(_MOST_EXAMPLES // topics, _MOST_EXAMPLES_OF_A_TOPIC))


def candidates_each(topics: int) -> int:
    return _CANDIDATES_FOR_AN_EXAMPLE * _examples_each(topics)


class _Seen:
    """Sets of shingles, indexed to find quickly whether a new one is much like any of them."""

    def __init__(self, least_shared: int = 1) -> None:
        self._least_shared = least_shared
        self._holders: dict[Hashable, list[int]] = defaultdict(list)
        self._sizes: list[int] = []

    def has_one_like(self, shingles: Collection[Hashable]) -> bool:
        shared = Counter(other for each in shingles for other in self._holders.get(each, ()))
        return any(
            count > _NEAR_COPY_OVERLAP * min(len(shingles), self._sizes[other])
            and count >= min(self._least_shared, max(len(shingles), self._sizes[other]))
            for other, count in shared.items()
        )

    def add(self, shingles: Collection[Hashable]) -> None:
        for each in shingles:
            self._holders[each].append(len(self._sizes))
        self._sizes.append(len(shingles))


def _phrases(passage: str | None) -> set[int]:
    words = re.findall(r"\w+", (passage or "").casefold())
    ends = range(_PHRASE_WORDS, len(words) + 1)
    return {hash(tuple(words[end - _PHRASE_WORDS : end])) for end in ends}


def _example(candidate: dict[str, Any]) -> Example:
    return Example(
        candidate["id"] or "", candidate["weight"], candidate["passage"], candidate["marks"]
    )


def distinct_examples(candidates: list[dict[str, Any]], topics: int) -> list[list[Example]]:
    """Passages must differ too, since two replies that share little else may quote one message."""
    examples: list[list[Example]] = [[] for _ in range(topics)]
    documents, passages = _Seen(_LEAST_SHARED_SHINGLES), _Seen()
    ranked = sorted(candidates, key=lambda each: (each["cost"], each["draw"]))
    for each in ranked:
        chosen = examples[each["topic"]]
        if len(chosen) == _examples_each(topics) or documents.has_one_like(each["sketch"]):
            continue
        if not passages.has_one_like(phrases := _phrases(each["passage"])):
            documents.add(each["sketch"])
            passages.add(phrases)
            chosen.append(_example(each))
    for each in ranked:  # A text much like another topic's example is better than none.
        if not examples[each["topic"]]:
            examples[each["topic"]].append(_example(each))
    return examples
