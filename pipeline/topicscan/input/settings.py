"""The settings for reading INPUT."""

from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, field_validator

from topicscan.engine.settings import Names, Section

MOST_REJECTS = 100_000
Format = Literal["parquet", "jsonl", "csv", "tsv", "xlsx", "txt", "conllu"]
Lists = Literal["passages", "tokens"]
FORMATS_IN_WORDS = " or ".join(", ".join(get_args(Format)).rsplit(", ", 1))


class InputSettings(Section):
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
        """The reader of CoNLL-U files has the plain text in `text`, and the parses in `conllu`."""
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
