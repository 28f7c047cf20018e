"""What the readers of CSV and of workbooks share on the driver."""

from collections.abc import Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F

from topicscan.engine.progress import log
from topicscan.input.files import Files
from topicscan_udfs.input.layout import BETWEEN_VALUES, Header, Request, Skipped
from topicscan_udfs.input.names import plain_name


def request_of(files: Files) -> Request:
    return Request(files.settings.text_columns, files.asked_for, files.settings.header_rows)


def list_columns(files: Files, header: Header, wanted: Sequence[str], file: str) -> list[str]:
    """Return the wanted names that stand over several columns, but for the id and the texts."""
    single = {*map(plain_name, [files.settings.id_column or "id", *files.settings.text_columns])}
    others = (name for name in wanted if plain_name(name) not in single)
    return [name for name in others if len(header.places(name, file)) > 1]


def as_list(joined: Column) -> Column:
    """Return the cells of the columns that share a name, which a reader has joined."""
    return F.split(joined, BETWEEN_VALUES)


class SkippedRows:
    """Notes of the rows that are no records. A file that is read again is not noted again."""

    def __init__(self) -> None:
        self._noted: set[Skipped] = set()

    def note(self, skipped: Sequence[Skipped]) -> None:
        new = [each for each in skipped if each not in self._noted]
        self._noted.update(new)
        for kind in dict.fromkeys(kind for _, kind, _ in new):
            counts = {file: count for file, its_kind, count in new if its_kind == kind}
            file, *others = counts
            more = f" and {len(others):,} more" if others else ""
            log.info("Skipped %s %s row(s) of %s%s.", f"{sum(counts.values()):,}", kind, file, more)
