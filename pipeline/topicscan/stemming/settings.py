"""The settings for stemming."""

from typing import Annotated

from pydantic import Field

from topicscan.engine.settings import Section


class StemSettings(Section):
    min_overlap: Annotated[float, Field(ge=0, le=1)] = 0.15
