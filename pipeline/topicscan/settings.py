"""Every setting, with its default and limits. docs/settings.md explains them."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from topicscan_udfs.errors import InputError

MOST_TOPICS = 10_000
MOST_WORDS = 5_000_000
MOST_CLASSES = 2_000
MOST_REJECTS = 100_000
_MOST_CANDIDATES = 100

Format = Literal["parquet", "jsonl", "csv", "tsv", "txt", "conllu"]
Method = Literal["gibbs", "expected"]
ClassifyMethod = Literal["linear", "bayes"]
Mode = Literal["batch", "online"]
DocumentCount = Annotated[int, Field(ge=1, le=100_000_000)]
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
SweepCount = Annotated[int, Field(ge=0, le=100_000)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def with_defaults(self, **defaults: Any) -> Self:
        """With other defaults for the settings that the user did not give."""
        return self.model_copy(
            update={key: defaults[key] for key in defaults.keys() - self.model_fields_set}
        )


class InputSettings(Section):
    id_column: str | None = None  # "id" where there is one; otherwise ids are derived
    text_column: str = "text"
    where: str | None = None
    keep: Names = []
    format: Format | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    quoted: bool = True
    max_rejects: Annotated[int, Field(ge=0, le=MOST_REJECTS)] = 0

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, encoding: str) -> str:
        try:
            "a".encode(encoding)
        except LookupError:
            raise ValueError("no such encoding; try utf-8, utf-16 or windows-1252") from None
        return encoding

    @field_validator("separator")
    @classmethod
    def _one_character(cls, separator: str | None) -> str | None:
        separator = "\t" if separator in ("tab", r"\t") else separator
        if separator is not None and (len(separator) != 1 or separator in '"\r\n '):
            raise ValueError("give one character, other than a quote or a space, or 'tab'")
        return separator


class TextSettings(Section):
    language: Names | None = None  # "en" for plain text, and none for ready tokens
    stop_words: Names = []
    stem: bool = False
    phrases: bool = False
    numbers: bool = False
    min_length: PositiveInt = 2
    min_docs: PositiveInt | None = None  # by the size of the sample
    max_doc_share: Annotated[float, Field(gt=0, le=1)] | None = None  # by the size of the sample
    max_words: Annotated[int, Field(ge=1, le=MOST_WORDS)] = 100_000


class LearnSettings(Section):
    topics: int | list[int] | Literal["auto"] | None = None
    seed_words: str | None = None
    compress: bool = False
    sweeps: Annotated[SweepCount, Field(ge=1)] = 300
    sample_docs: DocumentCount = 200_000
    sample_megabytes: Annotated[float, Field(gt=0, le=8_000)] = 256
    read_gigabytes: PositiveFloat = 16
    alpha: Annotated[float, Field(ge=1e-4, le=50)] | None = None  # learnt
    beta: Annotated[float, Field(ge=1e-4, le=1)] | None = None  # learnt
    threads: PositiveInt | None = None  # the driver's cores
    memory_gigabytes: PositiveFloat | None = None  # what the driver has free

    @field_validator("topics", mode="before")
    @classmethod
    def _one_or_several(cls, topics: Any) -> Any:
        if topics is None or str(topics).lower() == "auto":
            return topics and "auto"
        values = topics if isinstance(topics, list | tuple) else str(topics).split(",")
        counts = [int(text) if (text := str(each).strip()).isdecimal() else 0 for each in values]
        if not 0 < len(counts) <= _MOST_CANDIDATES or not all(0 < k <= MOST_TOPICS for k in counts):
            raise ValueError(
                f"give a number from 1 to {MOST_TOPICS}, or up to {_MOST_CANDIDATES} of them such "
                "as 10,20,50, or auto"
            )
        return sorted(set(counts)) if len(set(counts)) > 1 else counts[0]

    def required_topics(self) -> int | list[int] | str:
        if self.topics is None:
            raise InputError("Give the number of topics, or auto, with --topics or learn.topics.")
        return self.topics

    def one_count(self, case: str) -> int | None:
        if isinstance(self.topics, list | str):
            raise InputError(f"{case}, learn.topics (--topics) takes one number.")
        return self.topics


class ScanSettings(Section):
    method: Method = "gibbs"
    passes: SweepCount | None = None  # by the method
    burn_in: SweepCount = 0
    sweeps: Annotated[SweepCount, Field(ge=1)] = 3
    top: PositiveInt | None = None
    token_topics: bool = False

    @model_validator(mode="after")
    def _expected_needs_a_pass(self) -> Self:
        if self.method == "expected" and self.passes == 0:
            raise ValueError("the expected method needs scan.passes of 1 or more")
        return self

    @property
    def schedule(self) -> tuple[int, int, int]:
        usual = 5 if self.method == "expected" else 3
        return usual if self.passes is None else self.passes, self.burn_in, self.sweeps


class RelevanceSettings(Section):
    mode: Mode = "batch"
    label_column: str | None = None
    labels: str | None = None
    class_words: str | None = None
    sweeps: Annotated[SweepCount, Field(ge=1)] = 200
    alpha: Annotated[float, Field(ge=1e-3, le=1000)] | None = None  # by the documents' length
    beta: Annotated[float, Field(ge=1e-4, le=1)] = 0.01
    class_docs: Annotated[DocumentCount, Field(ge=20)] = 20_000
    class_megabytes: Annotated[float, Field(gt=0, le=1_000)] = 64
    labelled_docs: DocumentCount = 100_000
    unlabelled_docs: DocumentCount = 50_000

    def check_one_source_of_labels(self) -> None:
        if bool(self.label_column) == bool(self.class_words) or (self.labels and self.class_words):
            raise InputError(
                "Give either --label-column, with --labels if the column is in another file, "
                "or --class-words."
            )


class ClassifySettings(Section):
    method: ClassifyMethod = "linear"
    top: PositiveInt = 5


class ExpandSettings(Section):
    mode: Mode = "online"
    feedback_docs: Annotated[int, Field(ge=1, le=1_000)] = 10
    judged_docs: Annotated[int, Field(ge=1, le=10_000)] = 100
    terms: Annotated[int, Field(ge=0, le=1_000)] = 50
    query_weight: Annotated[float, Field(gt=0, lt=1)] = 0.35
    depth: Annotated[int, Field(ge=1, le=10_000)] = 1_000


class StemSettings(Section):
    min_overlap: Annotated[float, Field(ge=0, le=1)] = 0.15


class ParseSettings(Section):
    parser: Literal["stanza", "spacy", "neighbours", "conllu"] | None = None
    model: str | None = None

    def required_parser(self) -> str:
        if self.parser is None:
            raise InputError("Choose with --parser stanza, spacy, neighbours or conllu.")
        return self.parser


class GtrfSettings(Section):
    coupling: Literal["edge", "global", "none"] = "edge"
    lambda2: Annotated[float, Field(ge=0.01, le=1)] = 0.2
    rounds: Annotated[SweepCount, Field(ge=1)] = 30
    tolerance: Annotated[float, Field(ge=0, lt=1)] = 5e-4


class ReportSettings(Section):
    time_column: str | None = None
    by: str | None = None
    snippets: bool = True

    @property
    def columns(self) -> list[str]:
        return [name for name in (self.time_column, self.by) if name]


class OutputSettings(Section):
    incremental: bool = False
    prune: bool = False

    @model_validator(mode="after")
    def _prune_needs_incremental(self) -> Self:
        if self.prune and not self.incremental:
            raise ValueError("--prune needs --incremental")
        return self


def _spark_properties(table: dict[str, Any], prefix: str = "") -> dict[str, str]:
    properties: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            properties |= _spark_properties(value, f"{prefix}{key}.")
        else:
            name = "spark." + f"{prefix}{key}".removeprefix("spark.")
            properties[name] = str(value).lower() if isinstance(value, bool) else str(value)
    return properties


class Settings(Section):
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None  # 0 to learn; the model's to apply it
    run_id: str | None = None
    input: InputSettings = InputSettings()
    output: OutputSettings = OutputSettings()
    text: TextSettings = TextSettings()
    learn: LearnSettings = LearnSettings()
    scan: ScanSettings = ScanSettings()
    relevance: RelevanceSettings = RelevanceSettings()
    classify: ClassifySettings = ClassifySettings()
    expand: ExpandSettings = ExpandSettings()
    stem: StemSettings = StemSettings()
    parse: ParseSettings = ParseSettings()
    gtrf: GtrfSettings = GtrfSettings()
    report: ReportSettings = ReportSettings()
    spark: dict[str, str] = {}

    def for_parser(self, name: str) -> Self:
        """The reader of CoNLL-U files has the plain text in `text`, and the parses in `conllu`."""
        defaults = {"text_column": "conllu"} if name == "conllu" else {}
        return self.model_copy(update={"input": self.input.with_defaults(**defaults)})

    @field_validator("spark", mode="before")
    @classmethod
    def _full_names(cls, table: Any) -> Any:
        return _spark_properties(table) if isinstance(table, dict) else table
