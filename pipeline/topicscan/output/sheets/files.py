"""The names of sheets, and how to know one of ours again.

A workbook is ours while it ends with our comment, which no program keeps when it saves. A CSV file
has no room for a mark, so its checksum lies in a hidden file beside it.
"""

import codecs
import hashlib
import re
from collections.abc import Iterable, Iterator

from topicscan.input.tables import is_table
from topicscan.output.claims import Draft
from topicscan.output.files import ARCHIVE_COMMENT
from topicscan.output.publishing import Target
from topicscan_udfs.engine.locations import Location
from topicscan_udfs.engine.trees import contents
from topicscan_udfs.errors import InputError
from topicscan_udfs.output.moving import checksum

_HEADER_BYTES = 1 << 16
_OWN_HEADER = re.compile(
    codecs.BOM_UTF8 + rb"(?:file,reason,content|"
    rb'query_id,query,rank,(?:[^\r\n"]|"[^"]*")*,score|'
    rb'(?:[^\r\n"]|"[^"]*")*,second_(?:weight(?:,confidence)?|score(?:,predicted_labels)?),'
    rb"scan_status)\r\n"
)


def is_workbook(name: str) -> bool:
    return name.lower().endswith(".xlsx")


def is_sheet(name: str) -> bool:
    return not is_table(name) and (is_workbook(name) or name.lower().endswith(".csv"))


def _checksum_file(file: Location) -> Location:
    return file.parent / f".{file.name}.topicscan"


def _checksums(file: Location) -> list[str]:
    """Return the checksums that topicscan has recorded for a CSV file."""
    [record] = file.there(contents, [_checksum_file(file)])
    return (record or b"").decode(errors="replace").split()


def _own_name(file: Location) -> set[str]:
    size = entry.size if (entry := file.entry()) else 0
    if file.read(max(0, size - len(ARCHIVE_COMMENT))) == ARCHIVE_COMMENT:
        return {file.name}
    if not _OWN_HEADER.match(file.head(_HEADER_BYTES)):
        return set()
    if (recorded := _checksums(file.real())) and file.there(checksum, file) not in recorded:
        raise InputError(
            f"{file} has been changed since topicscan wrote it. Not even --overwrite discards "
            "those changes: move it, or choose another name."
        )
    return {file.name}


def write_csv(draft: Draft, chunks: Iterable[bytes]) -> None:
    """Write a CSV file into its draft, and record its checksum."""
    file, digest = draft.target, hashlib.sha256()

    def hashed() -> Iterator[bytes]:
        for chunk in chunks:
            digest.update(chunk)
            yield chunk

    draft.folder.write_chunks(hashed())
    checksums = {digest.hexdigest()}
    if file.entry():
        if (present := file.there(checksum, file)) not in {*checksums, *_checksums(file)}:
            raise InputError(
                f"{file} differs from the new sheet, and has no checksum to show that nobody has "
                "changed it. Not even --overwrite discards changes: move it, or choose another "
                "name."
            )
        checksums.add(present)  # The run may stop before it publishes.
    _checksum_file(file).write("".join(f"{each}\n" for each in sorted(checksums)).encode())


def sheet_target(file: Location) -> Target:
    return Target(file, "sheet", _own_name, is_file=True)


def rejects_target(sheet: Location) -> Target:
    """A sheet has no folder to hold the broken rows, so they go beside it."""
    return sheet_target(sheet.parent / f"{sheet.name}.rejects.csv")
