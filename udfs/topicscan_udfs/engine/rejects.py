"""Broken rows: they stop the run, unless some are tolerated. Then they travel as FAULT."""

from typing import NamedTuple

import pyarrow as pa

from topicscan_udfs.errors import InputError

FAULT = "_fault"
FAULT_TYPE = pa.struct([("reason", pa.string()), ("content", pa.string())])
MOST_CONTENT = 10_000  # characters

REJECTS_TABLE = "rejects"
REJECT_COLUMNS = pa.schema([("file", pa.string()), *FAULT_TYPE])

ADVICE = "--max-rejects N sets up to N such rows aside."


class Fault(NamedTuple):
    reason: str
    content: str


def fault(file: str, reason: str, content: str, is_tolerated: bool) -> Fault:
    if not is_tolerated:
        raise InputError(f"{file}, {reason} {ADVICE}")
    return Fault(reason, content[:MOST_CONTENT].rstrip("\r\n"))


def too_many(most: int, file: str, reason: str) -> InputError:
    return InputError(f"More than --max-rejects {most:,} rows are broken, such as {file}, {reason}")
