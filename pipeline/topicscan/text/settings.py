"""The settings for words, and for the embeddings of a sample."""

from typing import Annotated, Self

from pydantic import Field, PositiveInt, model_validator

from topicscan.engine.settings import DocumentCount, Names, Section

MOST_WORDS = 5_000_000


class TextSettings(Section):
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
        """The key of the setting that asks for embeddings."""
        return "embedding.encoder" if self.encoder else self.column and "embedding.column"
