"""What a front gives a model, to get its job."""

from typing import Any, NamedTuple


class JobSettings(NamedTuple):
    own: Any  # the section of the settings that the model's SECTION names
    seed: int | None = None
    parser_model: str | None = None
