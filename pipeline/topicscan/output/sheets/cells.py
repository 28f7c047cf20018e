"""Values as a sheet shows them, whatever its format."""

import pyarrow as pa
import pyarrow.compute as pc


def as_text(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """A float has its shortest spelling, and a time no more digits than it needs."""
    text = values.cast(pa.string())
    if pa.types.is_timestamp(values.type):
        return pc.replace_substring_regex(text, r"(?:\.0+|(\.\d*[1-9])0*)Z?$", r"\1")
    return text


def is_text(values: pa.ChunkedArray) -> bool:
    return pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
