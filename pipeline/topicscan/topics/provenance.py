"""What a model records of how it was made, and of what was measured while text was at hand."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, PlainValidator

from topicscan_udfs.topics.rare import RareTheme


class _Record(BaseModel):
    # Keys that this release does not know are kept, so a model that is saved again loses nothing.
    model_config = ConfigDict(frozen=True, extra="allow", defer_build=True)


class TopicEvidence(_Record):
    """What was measured of one topic's rows. evidence.py says how."""

    rows: int = 0
    filler: float = 0.0  # the share of the uses of its top words that are in copies or in filler
    direction: list[float] = []  # the sum of the rows' unit vectors
    halves: float = 1.0  # how alike the two sides of its best cut are, from -1 to 1
    half_words: list[list[int]] = []  # the numbers of the words that tell the two sides apart
    all_links: float = 0.0  # the weight of the links between the rows and their neighbours
    links: list[tuple[int, float]] = []  # that weight by topic, for itself and the most linked


class Evidence(_Record):
    """The measurements behind a verdict. No threshold is applied to them yet."""

    version: Literal[2]
    structure: tuple[float, float] | None  # an interval, where that of shuffled words is 1
    topics: list[TopicEvidence]  # by learnt topic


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


class Described(_Record):
    """A line of a codebook."""

    topic: int  # as it was learnt
    description: str


class SplitTopic(_Record):
    """A topic that was opened into parts. The numbers are those of learnt topics."""

    name: str
    was_named: bool  # by the user
    sources: list[int]  # They stay, as its first part.
    parts: list[int]  # the others


# Evidence of another version is kept as it was stored, and is as good as none.
_StoredEvidence = Annotated[Evidence | dict[str, Any] | None, Field(union_mode="left_to_right")]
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

    # What its names and its verdict rest on.
    topic_documents: list[int] = []  # of the sample, by learnt topic
    documents_without_topic: int = 0  # the rest of the sample
    # By sentence: the documents that mention each learnt topic, those with no mention, and all.
    mention_counts: list[int] = []
    several_subjects: float = 0.0  # the share of the sample's documents that seem to have them
    no_reason_topic: int | None = None  # the learnt topic of the rows that give only an opinion
    signing_words: list[int] = []  # the numbers of the words of signatures
    npmi: list[float] | None = None  # by learnt topic
    evidence: _StoredEvidence = None

    # What it started from.
    seed_words: dict[str, list[str]] = {}  # the pinned terms, by topic number
    seed_names: list[str] = []
    codebook: dict[str, Described] = {}  # by name
    own_topics: list[int] = []  # the learnt topics that a codebook or examples made
    none_topic: int | None = (
        None  # the learnt topic, which is dropped, of rows that are to get none
    )
    refuted_cues: list[str] = []  # the codebook's terms that examples have spoken against
    splits: list[SplitTopic] = []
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
