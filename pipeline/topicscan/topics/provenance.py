"""What a model records of how it was made, and of what was measured while text was at hand."""

from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator

from topicscan_udfs.topics.rare import RareTheme

_EVIDENCE_VERSION = 1


class TopicEvidence(NamedTuple):
    """What was measured of one topic. The shares are of the uses of its top words."""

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
    """The measurements behind a verdict. No threshold is applied to them yet."""

    documents: int
    tokens: int
    structure: float  # of the text itself, where that of shuffled words is 1
    topics: list[TopicEvidence]  # by learnt topic

    def record(self) -> dict[str, object]:
        """Return the stored form, which has one list for each measure."""
        by_measure = zip(TopicEvidence._fields, zip(*self.topics, strict=True), strict=True)
        topics = {measure: [*values] for measure, values in by_measure}
        return {"version": _EVIDENCE_VERSION} | self._asdict() | {"topics": topics}

    @classmethod
    def of(cls, record: dict[str, Any] | None) -> Self | None:
        """Read the stored form. Evidence of another version is as good as none."""
        if not record or record.get("version") != _EVIDENCE_VERSION:
            return None
        columns = (record["topics"][measure] for measure in TopicEvidence._fields)
        topics = [*map(TopicEvidence._make, zip(*columns, strict=True))]
        return cls(record["documents"], record["tokens"], record["structure"], topics)


class _Record(BaseModel):
    # Keys that this release does not know are kept, so a model that is saved again loses nothing.
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)


class Sweep(_Record):
    """A point on a Gibbs sampler's curve of convergence."""

    sweep: int
    perplexity: float


class TriedCount(_Record):
    """One number of topics that was tried on held-out documents."""

    topics: int
    perplexity: float
    median_npmi: float
    chosen: bool


class Pass(_Record):
    """What one pass over the corpus did."""

    moved: float  # the share of the words that changed their topic
    rare_themes: int


class TopicChange(_Record):
    """What became of a topic in `learn --from`."""

    topic: int
    change: str  # kept, moved, vanished or appeared
    similarity: float
    earlier_share: float
    share: float


_StoredEvidence = Annotated[
    Evidence | None,
    PlainValidator(Evidence.of),
    PlainSerializer(Evidence.record, when_used="unless-none"),
]
_StoredTheme = Annotated[
    RareTheme, PlainValidator(RareTheme.of), PlainSerializer(lambda theme: theme._asdict())
]


class Provenance(_Record):
    """How a model was made. Each kind of model notes only the facts that apply to it."""

    # What it was learnt from.
    input: str = ""
    where: str | None = None
    reading: dict[str, object] = {}  # the input settings that were given, by their keys
    run_id: str | None = None

    # How much of that it saw.
    coverage: float = 1.0  # the share of the input's bytes that was read
    documents_read: int = 0
    sample_documents: int = 0
    sample_tokens: int = 0
    labelled_documents: int = 0
    embedded_documents: int = 0
    distinct_documents: int = 0  # that passes went over
    documents: int = 0  # that a graph model's EM went over
    tokens: int = 0  # in those
    compressed: bool = False
    cleaned: dict[str, float] | None = None  # the share of the words removed, by kind of noise

    # How learning went.
    convergence: list[Sweep] = []
    candidates: list[TriedCount] = []
    passes: list[Pass] = []
    perplexities: list[float] = []  # by round of EM
    converged: bool = False
    rare_themes_found: list[_StoredTheme] = []  # until they are given their topics

    # What new text is measured against.
    expected_perplexity: float | None = None
    usual_fits: list[list[float]] = []

    # What its names and its verdict rest on.
    topic_documents: list[int] = []  # of the sample, by learnt topic
    documents_without_topic: int = 0  # the rest of the sample
    no_reason_topic: int | None = None  # the learnt topic of the rows that give only an opinion
    signing_words: list[int] = []  # the numbers of the words of signatures
    npmi: list[float] | None = None  # by learnt topic
    evidence: _StoredEvidence = None

    # What it started from.
    seed_words: dict[str, list[str]] = {}  # the pinned terms, by topic number
    seed_names: list[str] = []
    learnt_from: str | None = None
    new_words: int = 0
    dropped_words: int = 0
    changes: list[TopicChange] = []
    refined_from: str | None = None
    refined_on: str | None = None

    # What an Estimator was fitted on.
    vector_size: int | None = None
    words_are_indices: bool = False
    labels_were_lists: bool = False  # A fold of such a column may have one label in every row.

    def noting(self, **facts: object) -> Self:
        """Return a copy with these facts."""
        if unknown := facts.keys() - type(self).model_fields.keys():
            raise TypeError(f"A provenance has no {min(unknown)!r}.")
        return self.model_copy(update=facts)

    def without(self, *names: str) -> Self:
        """Return a copy in which these facts were never noted."""
        noted = self.model_fields_set.difference(names)
        return self.model_construct(**{name: getattr(self, name) for name in noted})

    def record(self) -> dict[str, object]:
        """Return the stored form, which has the facts that were noted."""
        return self.model_dump(exclude_unset=True)
