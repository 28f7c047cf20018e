"""What is measured of the learnt topics while there is text at hand, and kept as numbers."""

from typing import Any, NamedTuple, Self

EVIDENCE = "evidence"  # in a model's provenance
COHERENCE = "npmi"  # there too: each learnt topic's NPMI in the sample

_VERSION = 1  # Evidence of another version is as good as none.


class TopicEvidence(NamedTuple):
    """The shares are of the uses of the topic's top words."""

    uses: int  # of its top words, in the text that was measured
    lift: float  # how many times as often as by chance they share a passage
    surprise: float  # how far that is above chance, in standard deviations
    telling_lift: float  # the lift of the words that set it apart from the other topics
    removed: float  # the share that cleaning would have removed
    copied: float  # the share in passages that many documents have word for word
    closed: float  # the share of their neighbours that are the topic's own words
    subjects: list[list[int]]  # if it has several, the numbers of the first words of each
    relatives: list[tuple[int, float]]  # the topics that are most related to it, and how far


class Evidence(NamedTuple):
    documents: int
    tokens: int
    structure: float  # of the text itself, where that of shuffled words is 1
    topics: list[TopicEvidence]

    def record(self) -> dict[str, Any]:
        by_measure = zip(TopicEvidence._fields, zip(*self.topics, strict=True), strict=True)
        topics = {measure: [*values] for measure, values in by_measure}
        topics["relatives"] = [[*map(list, each)] for each in topics["relatives"]]  # as JSON has it
        return {"version": _VERSION} | self._asdict() | {"topics": topics}

    @classmethod
    def of(cls, provenance: dict[str, Any]) -> Self | None:
        record = provenance.get(EVIDENCE)
        if not record or record.get("version") != _VERSION:
            return None
        columns = (record["topics"][measure] for measure in TopicEvidence._fields)
        topics = [*map(TopicEvidence._make, zip(*columns, strict=True))]
        whole = record["documents"], record["tokens"], record["structure"]
        return cls(*whole, topics)
