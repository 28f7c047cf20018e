"""Find and read the files that the driver reads whole: word lists, queries and outputs' records.

Spark is imported only for a path that needs it.
"""

import csv
import gzip
import io
import json
import os
import re
import sys
import zlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from topicscan.sections import REMOTE, remote_url
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.layout import plain_name
from topicscan_udfs.readers.text_files import decode
from topicscan_udfs.runtime.locations import Location, arrow_location, has_scheme

Locate = Callable[[str], Location]
Line = tuple[int, str]  # its number and its text

RUN_RECORD = "_run.json"  # It marks an output as complete.
OUTPUT_FORMAT, OUTPUT_VERSION = "topicscan-output", 1

_ARROWS_OWN = ("file:", "s3:", "gs:", "gcs:", "abfs:", "abfss:")  # Other schemes need Hadoop.
_MOST_BYTES = 512 << 20
_MOST_TITLE_LINES = 50  # above a header


def _is_hadoops(path: str) -> bool:
    return has_scheme(path) and not path.startswith(_ARROWS_OWN)


def through_spark(path: str, properties: Mapping[str, str]) -> Location:
    """Locate a path by way of a Spark session, which is started for it."""
    from topicscan.spark.session import start_spark
    from topicscan.spark.storage import storage_of

    try:
        return storage_of(start_spark(properties)).locate(path)
    except InputError:
        if path.startswith("s3a:") and not remote_url(properties):  # No Java, or no S3A jars.
            return arrow_location(path)
        raise


def command_locator(model: str, properties: Mapping[str, str]) -> Locate:
    """Return a function that locates a command's paths.

    With Connect they are all the server's, unless only SPARK_REMOTE says so and the model is here.
    """
    is_remote = REMOTE in properties or (remote_url(properties) and not os.path.isdir(model))

    def locate(path: str) -> Location:
        if is_remote or _is_hadoops(path):
            return through_spark(path, properties)
        return arrow_location(path)

    return locate


def program_location(path: str | os.PathLike[str]) -> Location:
    """Locate a program's path. Its Spark session, if any, has the settings for Hadoop's schemes."""
    if _is_hadoops(given := os.fspath(path)) and "pyspark.sql" in sys.modules:
        from pyspark.sql import SparkSession

        from topicscan.spark.storage import storage_of

        if spark := SparkSession.getActiveSession():
            with suppress(InputError):
                return storage_of(spark).locate(given)
    return arrow_location(given)


class SmallFiles(NamedTuple):
    """How to find and decode the files that settings name."""

    locate: Locate = program_location
    encoding: str = "utf-8"


def numbered_lines(text: str) -> list[Line]:
    """Return the lines that are neither blank nor # comments."""
    lines = enumerate(re.split(r"\r\n|\r|\n", text), 1)
    return [(number, line) for number, line in lines if line.strip(" \t,;")[:1] not in ("", "#")]


def read_bytes(location: Location, what: str) -> bytes:
    """Return the contents of a file, which may be gzipped. `what` names it in messages."""
    try:
        if not (entry := location.entry()) or entry.is_folder or entry.size > _MOST_BYTES:
            reason = "it is not a file of at most 512 MB" if entry else "it does not exist"
            raise InputError(f"Cannot read the {what} {location}: {reason}.")
        data = location.read()
        if location.name.endswith(".gz"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(_MOST_BYTES + 1)
        if len(data) > _MOST_BYTES:
            raise OSError("it holds more than 512 MB")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"Cannot read the {what} {location}: {error}.") from None
    return data


def read_lines(location: Location, what: str, encoding: str) -> list[Line]:
    return numbered_lines(decode(read_bytes(location, what), str(location), encoding))


class Pair(NamedTuple):
    line: int
    key: str
    value: str | None  # None if the line has no separator


class PairNames(NamedTuple):
    """What a header, or a JSON object, may call the two columns."""

    keys: Sequence[str]
    values: Sequence[str]

    def indices(self, fields: Sequence[str]) -> tuple[int, int] | None:
        """Return where the key and the value are among the fields, if both are there."""
        names = [plain_name(field) for field in fields]
        keys, values = ([names.index(name) for name in wanted if name in names] for wanted in self)
        return (keys[0], values[0]) if keys and values else None


def fields_of(line: str, separator: str) -> list[str]:
    csv.field_size_limit(max(csv.field_size_limit(), len(line)))
    fields = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [field.strip() for field in fields]


def _from_json(lines: list[Line], names: PairNames, location: Location) -> list[Pair]:
    pairs = []
    for number, line in lines:
        try:
            record = json.loads(line)
            key, value = ([*record.values()][at] for at in names.indices([*record]) or ())
            text = " ".join(value) if isinstance(value, list) else value or ""
            pairs.append(Pair(number, str(key), text))
        except (ValueError, TypeError, AttributeError):
            wanted = f"a JSON object with {names.keys[0]!r} and {names.values[0]!r}"
            raise InputError(f"{location}, line {number} is not {wanted}.") from None
    return pairs


def _under_header(lines: list[Line], names: PairNames, location: Location) -> list[Pair] | None:
    """Return the pairs of a table, or None if no header names their two columns."""
    for row, (_, line) in enumerate(lines[:_MOST_TITLE_LINES]):
        for separator in "\t,;|":
            header = fields_of(line, separator)
            # A line such as "coding: python, class, query" is data.
            if ":" in line or not (indices := names.indices(header)):
                continue
            records = [(number, fields_of(text, separator)) for number, text in lines[row + 1 :]]
            for number, fields in records:
                if len(fields) != len(header):
                    raise InputError(
                        f"{location}, line {number} has {len(fields)} field(s), and the header has "
                        f"{len(header)}. Keep a row on one line; quote a text with {separator!r}."
                    )
            key, value = indices
            return [Pair(number, fields[key], fields[value]) for number, fields in records]
    return None


def read_pairs(location: Location, what: str, encoding: str, names: PairNames) -> list[Pair]:
    """Read each line's key and value: from JSON Lines, CSV with a header, or around a tab.

    With no header and no tab, the separator is the first colon, or in a .csv file the first comma.
    """
    if not (lines := read_lines(location, what, encoding)):
        raise InputError(f"The {what} {location} is empty.")
    if lines[0][1].lstrip().startswith("{"):
        return _from_json(lines, names, location)
    if (pairs := _under_header(lines, names, location)) is not None:
        return pairs
    is_csv = location.name.lower().endswith((".csv", ".csv.gz"))
    lone_header = plain_name(lines[0][1].strip(' "')) if is_csv else ""
    if lone_header in names.values:
        raise InputError(f"{location} has only the column {lone_header!r}. Add {names.keys[0]!r}.")
    if lone_header in names.keys:
        return [Pair(number, fields_of(line, "\t")[0], None) for number, line in lines[1:]]
    if len(lines) > 1 and all(line.strip().count("\t") > 1 for _, line in lines):
        raise InputError(
            f"{location} has more than two columns. Name two of them {names.keys[0]!r} and "
            f"{names.values[0]!r} in a header."
        )
    has_tabs = any("\t" in line for _, line in lines)
    separator = "\t" if has_tabs else "[,;]" if is_csv else ":"
    pairs = []
    for number, line in lines:
        key, *rest = re.split(separator, line, maxsplit=1)
        pairs.append(Pair(number, key.strip(' "'), rest[0].strip() if rest else None))
    return pairs


def check_distinct(pairs: Sequence[Pair], what: str, location: Location) -> None:
    first_lines: dict[str, int] = {}
    for line, key, _ in pairs:
        if first_lines.setdefault(key, line) != line:
            raise InputError(
                f"{location} has the {what} {key!r} twice: in lines {first_lines[key]} and {line}."
            )


def read_record(folder: Location) -> dict[str, Any] | None:
    """Return the record that marks a folder as a complete output, if it has one."""
    try:
        found = json.loads((folder / RUN_RECORD).read())
        if found["format"] != OUTPUT_FORMAT:
            return None
        if found["format_version"] <= OUTPUT_VERSION:
            return found
    except (OSError, KeyError, TypeError, ValueError):
        return None
    raise InputError(
        f"{folder} has the newer format version {found['format_version']}. Upgrade topicscan."
    )
