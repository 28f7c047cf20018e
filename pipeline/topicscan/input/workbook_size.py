"""Measure a workbook before it is opened, since a small one can unpack to any size."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator

import numpy as np

from topicscan_udfs.errors import InputError

MOST_BYTES = 1 << 30
_COMPOUND_FILE = bytes.fromhex("d0cf11e0")  # how an .xls file starts, which is not packed
_CHUNK_BYTES = 1 << 22
_END_OF_STRING = re.compile(rb"</(?:\w{1,20}:)?si>")
_USE_OF_STRING = re.compile(rb"""t=["']s["'][^<>]{0,200}>\s{0,200}<(?:\w{1,20}:)?v>(\d{1,9})<""")


def too_large(what: str) -> InputError:
    return InputError(
        f"{what} over {MOST_BYTES >> 20:,} MiB, which is the limit for workbooks. "
        "Save the rows as CSV, which has none."
    )


def _chunks(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Iterator[bytes]:
    part.file_size = 2 * MOST_BYTES  # Python would stop at the size that the part claims.
    with archive.open(part) as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            yield chunk


def _sizes(archive: zipfile.ZipFile) -> Iterator[int]:
    """A shared string is stored once, but takes memory in every cell that uses it."""
    lengths = np.zeros(1, np.int64)
    for part in sorted(archive.infolist(), key=lambda part: not _holds_strings(part)):
        ends, done = [0], 0
        for chunk in _chunks(archive, part):
            yield len(chunk)
            if _holds_strings(part):
                ends += (done + end.end() for end in _END_OF_STRING.finditer(chunk))
                done += len(chunk)
            else:
                uses = np.array([*map(int, _USE_OF_STRING.findall(chunk))], np.int64)
                yield int(lengths.take(uses, mode="clip").sum())
        if _holds_strings(part):
            lengths = np.diff([*ends, done])


def _holds_strings(part: zipfile.ZipInfo) -> bool:
    return part.filename.lower().endswith("sharedstrings.xml")


def check_size(data: bytes, file: str) -> None:
    if data.startswith(_COMPOUND_FILE):
        return
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MOST_BYTES:
                raise too_large(f"{file} unpacks to")
            total = 0
            for size in _sizes(archive):
                if (total := total + size) > MOST_BYTES:
                    raise too_large(f"{file} unpacks to")
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(
            f"Cannot read {file} as a workbook ({error}). It may be damaged, or of another format "
            "than its name says. Open it in a spreadsheet program, and save it as .xlsx."
        ) from None
