"""names.json, the one file of a model that is the user's to edit."""

import json
from collections.abc import Sequence
from typing import Any

from topicscan_udfs.engine.locations import Location
from topicscan_udfs.errors import InputError

NAMES = "names.json"
_OWNER = "model_id"


def names_record(names: Sequence[str], model_id: str) -> dict[Any, str]:
    return {**dict(enumerate(names)), _OWNER: model_id}


def names_in(record: Any, topics: int) -> dict[int, str]:
    """From an object of names by topic. A null is as an empty name. Raises ValueError."""
    if not isinstance(record, dict):
        raise ValueError("the names are not in an object")
    for topic, name in record.items():
        if not (str(topic).strip().isdecimal() and int(topic) < topics):
            raise ValueError(f"there is no topic {topic}")
        if not isinstance(name, str | None):
            raise ValueError(f"the name of topic {topic} is not text in quotes")
        (name or "").encode()  # JSON can spell half of a character, which no file can hold.
    return {int(topic): (name or "").strip() for topic, name in record.items()}


def read_names(file: Location, data: bytes | None, model_id: str, topics: int) -> dict[int, str]:
    """It may have been deleted, or written by hand with only a few names and no id."""
    if data is None:
        return {}
    try:
        record = json.loads(data)
        owner = record.pop(_OWNER, model_id) if isinstance(record, dict) else model_id
        if owner == model_id:
            return names_in(record, topics)
    except ValueError as error:
        raise InputError(
            f'{file} must be JSON like {{"0": "A name", "1": "Another"}}: {error}'
        ) from None
    raise InputError(
        f"{file} has the names of another model, {owner}, and this one is {model_id}. Their "
        "topics have other numbers. Put this model's own file back, or delete this one."
    )
