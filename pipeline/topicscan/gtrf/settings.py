"""The settings for parsing, and for graph models."""

from typing import Annotated, Literal

from pydantic import Field

from topicscan.engine.settings import Section, SweepCount
from topicscan_udfs.errors import InputError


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
