"""Every setting with its default, in one section for each subject."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal, NamedTuple, Self, get_args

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

from topicscan_udfs.errors import InputError, Setting

REMOTE = "spark.remote"

DocumentCount = Annotated[int, Field(ge=1, le=100_000_000)]
Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
SweepCount = Annotated[int, Field(ge=0, le=100_000)]


def remote_url(properties: Mapping[str, str]) -> str | None:
    """Return the address of the Spark Connect server."""
    return properties.get(REMOTE) or os.environ.get("SPARK_REMOTE")


class Section(BaseModel):
    """A frozen group of settings, which refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def but(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def with_defaults(self, **defaults: Any) -> Self:
        """Return a copy with other defaults for the settings that the user did not give."""
        return self.model_copy(
            update={key: defaults[key] for key in defaults.keys() - self.model_fields_set}
        )


class DriverSettings(Section):
    """The limits on the driver's work, which are a part of the section `learn`."""

    sample_docs: DocumentCount = 200_000
    sample_megabytes: Annotated[float, Field(gt=0, le=8_000)] = 256
    read_gigabytes: PositiveFloat = 16
    threads: PositiveInt | None = None  # the driver's cores
    memory_gigabytes: PositiveFloat | None = None  # what the driver has free


MOST_REJECTS = 100_000
Format = Literal["parquet", "jsonl", "csv", "tsv", "xlsx", "txt", "conllu"]
Lists = Literal["passages", "tokens"]
FORMATS_IN_WORDS = " or ".join(", ".join(get_args(Format)).rsplit(", ", 1))


class InputSettings(Section):
    """How INPUT is read."""

    id_column: str | None = None  # "id" where there is one; otherwise ids are derived
    text_column: str | list[str] = "text"  # a list only if there are several
    lists: Lists | None = None  # by the first rows
    where: str | None = None
    keep: Names = Field(default_factory=list)
    format: Format | None = None
    encoding: str = "utf-8"
    separator: str | None = None
    quoted: bool = True
    escape: Literal["backslash"] | None = None
    header_rows: Annotated[int, Field(ge=0, le=20)] | None = None  # by the first rows
    sheet: str | list[str] | None = None  # a list only if there are several
    records: str | None = None  # the key of the list that holds them, in a JSON object
    max_rejects: Annotated[int, Field(ge=0, le=MOST_REJECTS)] = 0

    @property
    def text_columns(self) -> list[str]:
        return [self.text_column] if isinstance(self.text_column, str) else self.text_column

    @property
    def sheets(self) -> list[str]:
        return [self.sheet] if isinstance(self.sheet, str) else self.sheet or []

    def for_parser(self, name: str | None) -> Self:
        """Read the column that this parser needs. CoNLL-U files have their parses in `conllu`."""
        return self.with_defaults(text_column="conllu") if name == "conllu" else self

    @field_validator("text_column", mode="before")
    @classmethod
    def _one_or_several(cls, given: Any) -> Any:
        names = given if isinstance(given, list) else [given]
        if not (names and all(isinstance(name, str) for name in names)):
            raise ValueError("give a column's name, or a list of names")
        return names if len(names) > 1 else names[0]

    @field_validator("sheet")
    @classmethod
    def _one_sheet_or_several(cls, given: str | list[str] | None) -> str | list[str] | None:
        return given[0] if isinstance(given, list) and len(given) == 1 else given or None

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


class OutputSettings(Section):
    """How results are written."""

    incremental: bool = False
    prune: bool = False
    record: str | None = None  # a folder for the record of a run that writes a table

    @model_validator(mode="after")
    def _prune_needs_incremental(self) -> Self:
        if self.prune and not self.incremental:
            raise ValueError("--prune needs --incremental")
        return self


MOST_WORDS = 5_000_000


class TextSettings(Section):
    """How texts become words."""

    language: Names | None = None  # "en" for plain text, and none for ready tokens
    stop_words: Names = Field(default_factory=list)
    clean: bool = True
    stem: bool = False
    phrases: bool = False
    numbers: bool = False
    private_words: bool = False  # those of one document, and account, card and phone numbers
    min_length: PositiveInt = 2
    min_docs: PositiveInt | None = None  # by the size of the sample
    max_doc_share: Annotated[float, Field(gt=0, le=1)] | None = None  # by the size of the sample
    max_words: Annotated[int, Field(ge=1, le=MOST_WORDS)] = 100_000


class EmbeddingSettings(Section):
    """Where a sample's embeddings come from."""

    encoder: str | None = None
    column: str | None = None
    docs: Annotated[DocumentCount, Field(ge=20)] = 20_000  # the most that get one
    max_tokens: Annotated[int, Field(ge=8, le=8192)] = 128  # that the encoder reads of each

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.encoder and self.column:
            raise ValueError("give an encoder or a column of embeddings, not both")
        return self

    @property
    def given(self) -> str | None:
        """Return the key of the setting that asks for embeddings."""
        return "embedding.encoder" if self.encoder else self.column and "embedding.column"


TOPICS = Setting("learn.topics")
MOST_TOPICS = 10_000
_MOST_CANDIDATES, _MOST_PARTS = 100, 200
_SPLIT = re.compile(r"\s*([0-9]{1,9})\s*(?:=\s*([0-9]{1,9})\s*)?")
Method = Literal["direct", "gibbs", "expected"]
Learner = Literal["auto", "lda", "themes"]


class LearnSettings(DriverSettings):
    """How topics are learnt."""

    topics: int | list[int] | Literal["auto"] | None = None  # auto, or an earlier model's
    learner: Learner = "auto"
    seed_words: str | None = None
    examples: str | None = None
    split: Names = Field(default_factory=list)  # such as 3, or 3=8 for eight parts
    compress: bool = False
    passes: Annotated[int, Field(ge=0, le=100)] = 0
    new_themes: str | None = None
    grouped_start: bool = False
    sentences: bool = False
    sweeps: Annotated[SweepCount, Field(ge=1)] = 300
    alpha: Annotated[float, Field(ge=1e-4, le=50)] | None = None  # learnt
    beta: Annotated[float, Field(ge=1e-4, le=1)] | None = None  # learnt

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

    @field_validator("split")
    @classmethod
    def _topics_and_parts(cls, splits: list[str]) -> list[str]:
        found = [*map(_SPLIT.fullmatch, splits)]
        if not all(each and 2 <= int(each[2] or 2) <= _MOST_PARTS for each in found):
            raise ValueError(f"give a topic's number, as in 3, or 3=8 for 2 to {_MOST_PARTS} parts")
        if len({int(each[1]) for each in found if each}) < len(splits):
            raise ValueError("give each topic once")
        return splits

    @property
    def splits(self) -> dict[int, int | None]:
        """Return the topics to split, each with its number of parts if that is given."""
        found = filter(None, map(_SPLIT.fullmatch, self.split))
        return {int(each[1]): int(each[2]) if each[2] else None for each in found}

    def one_count(self, case: str) -> int | None:
        if isinstance(self.topics, list | str):
            raise InputError(f"{case}, ", TOPICS, " takes one number.")
        return self.topics


class ScanSettings(Section):
    """How a topic model is applied."""

    method: Method | None = None  # the model's own
    min_confidence: Annotated[float, Field(ge=0, le=1)] | None = None
    passes: SweepCount | None = None  # by the method
    burn_in: SweepCount = 0
    sweeps: Annotated[SweepCount, Field(ge=1)] = 3
    top: PositiveInt | None = None
    token_topics: bool = False
    names: bool = False

    @model_validator(mode="after")
    def _expected_needs_a_pass(self) -> Self:
        if self.method == "expected" and self.passes == 0:
            raise ValueError("the expected method needs scan.passes of 1 or more")
        return self

    def needing_a_head(self) -> str | None:
        """Return the key of a setting that only a model of themes can follow."""
        if self.min_confidence is not None:
            return "scan.min_confidence"
        return "scan.method" if self.method == "direct" else None

    def or_method(self, usual: str) -> Self:
        """Fill in the method. Settings that only the Gibbs sampler has imply that one."""
        is_gibbs = self.passes == 0 or self.model_fields_set & {"burn_in", "sweeps"}
        return self if self.method else self.but(method="gibbs" if is_gibbs else usual)

    @property
    def schedule(self) -> tuple[int, int, int]:
        usual = 3 if self.method == "gibbs" else 5
        return usual if self.passes is None else self.passes, self.burn_in, self.sweeps


LABEL_COLUMN = Setting("relevance.label_column")
LABELS_AND_ROWS = Setting("relevance.label_column", "input.where")  # what chooses the labels
MOST_CLASSES = 2_000
ClassifyMethod = Literal["linear", "bayes"]
Mode = Literal["batch", "online"]


class RelevanceSettings(Section):
    """How a relevance model and its classifier are learnt."""

    mode: Mode = "batch"
    label_column: str | None = None
    labels: str | None = None
    class_words: str | None = None
    keywords: Literal["contrast", "roles"] = "contrast"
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
    """How a classifier is applied."""

    method: ClassifyMethod = "linear"
    min_confidence: Annotated[float, Field(ge=0, le=1)] | None = None  # the model's own
    top: PositiveInt = 5


class ExpandSettings(Section):
    """How queries are expanded and searched for."""

    mode: Mode = "online"
    feedback_docs: Annotated[int, Field(ge=1, le=1_000)] = 10
    judged_docs: Annotated[int, Field(ge=1, le=10_000)] = 100
    terms: Annotated[int, Field(ge=0, le=1_000)] = 50
    query_weight: Annotated[float, Field(gt=0, lt=1)] = 0.35
    topic_weight: Annotated[float, Field(ge=0, le=100)] = 1.5
    depth: Annotated[int, Field(ge=1, le=1_000_000)] = 1_000


class StemSettings(Section):
    """How a stemmer's classes are split."""

    min_overlap: Annotated[float, Field(ge=0, le=1)] = 0.15


class ParseSettings(Section):
    """How texts become graphs."""

    parser: Literal["stanza", "spacy", "neighbours", "conllu"] | None = None
    model: str | None = None

    def required_parser(self) -> str:
        if self.parser is None:
            raise InputError("Choose with --parser stanza, spacy, neighbours or conllu.")
        return self.parser


class GtrfSettings(Section):
    """How a graph model is learnt."""

    coupling: Literal["edge", "global", "none"] = "edge"
    lambda2: Annotated[float, Field(ge=0.01, le=1)] = 0.2
    rounds: Annotated[SweepCount, Field(ge=1)] = 30
    tolerance: Annotated[float, Field(ge=0, lt=1)] = 5e-4


_MOST_BY_COLUMNS = 10
_ZONE = re.compile(r"([A-Za-z]{2,6})=([+-]?)([01]?[0-9](?:\.[0-9]+)?)(?::?([0-5][0-9]))?")


class ReportSettings(Section):
    """What a report shows of INPUT."""

    time_column: str | None = None
    time_format: str | None = None  # found from the column
    time_step: Literal["day", "week", "month", "quarter", "year"] | None = None  # by the times
    time_zones: Names = Field(default_factory=list)  # such as CST=-6 or IST=+05:30
    by: Names = Field(default_factory=list)
    score_column: str | None = None
    snippets: bool = True
    checked: str | None = None  # a filled-in check sheet

    @field_validator("time_format")
    @classmethod
    def _for_strptime(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            from topicscan_udfs.report.times import grain_of  # It brings in pandas.

            try:
                grain_of(pattern)
            except (ValueError, re.error):
                raise ValueError(
                    "give a strptime pattern that has a year, such as %d/%m/%Y or '%m/%d/%y %H:%M'"
                ) from None
        return pattern

    @field_validator("time_zones")
    @classmethod
    def _names_with_offsets(cls, zones: list[str]) -> list[str]:
        if not all(map(_ZONE.fullmatch, zones)):
            raise ValueError("give a name and its hours from UTC, such as CST=-6 or IST=+05:30")
        return zones

    @field_validator("by")
    @classmethod
    def _few_columns(cls, names: list[str]) -> list[str]:
        if len(names) > _MOST_BY_COLUMNS:
            raise ValueError(f"give at most {_MOST_BY_COLUMNS} columns")
        return [*filter(None, names)]  # `--set report.by=` takes back a file's.

    @property
    def zone_offsets(self) -> dict[str, float]:
        """Return the hours from UTC of each of `time_zones`, by its name in capitals."""
        parts = (found.groups("0") for found in map(_ZONE.fullmatch, self.time_zones) if found)
        return {
            name.upper(): (-1 if sign == "-" else 1) * (float(hours) + int(minutes) / 60)
            for name, sign, hours, minutes in parts
        }

    @property
    def columns(self) -> dict[str, str]:
        """Return the columns of INPUT that it names, by the setting's key."""
        single = {"report.time_column": self.time_column, "report.score_column": self.score_column}
        given = {key: name for key, name in single.items() if name}
        return given | {f"report.by[{at}]": name for at, name in enumerate(self.by)}


class JobSettings(NamedTuple):
    """What a front gives a model, to get its job."""

    own: Any  # the section of the settings that the model's SECTION names
    seed: int | None = None
    parser_model: str | None = None
