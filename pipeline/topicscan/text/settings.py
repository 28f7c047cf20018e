"""The settings for words."""

from typing import Annotated

from pydantic import Field, PositiveInt

from topicscan.engine.settings import Names, Section

MOST_WORDS = 5_000_000


class TextSettings(Section):
    language: Names | None = None  # "en" for plain text, and none for ready tokens
    stop_words: Names = Field(default_factory=list)
    stem: bool = False
    phrases: bool = False
    numbers: bool = False
    min_length: PositiveInt = 2
    min_docs: PositiveInt | None = None  # by the size of the sample
    max_doc_share: Annotated[float, Field(gt=0, le=1)] | None = None  # by the size of the sample
    max_words: Annotated[int, Field(ge=1, le=MOST_WORDS)] = 100_000
