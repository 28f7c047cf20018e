"""Tell a folder of stored graphs from any other Parquet, by the record that `parse` left in it."""

from typing import Any, NamedTuple

from topicscan.engine.locations import Place
from topicscan.output.folders import read_record
from topicscan_udfs.gtrf.parsing.parsers import Parser
from topicscan_udfs.text.rules import TextRules

KIND = "graphs"


class Parsed(NamedTuple):
    """How a folder of graphs was made."""

    parser: Parser
    rules: TextRules
    id_column: str

    def record(self) -> dict[str, Any]:
        return self._asdict() | {"parser": self.parser._asdict(), "rules": self.rules.record()}


def how_parsed(root: Place) -> Parsed | None:
    while "=" in root.name and not read_record(root):  # one partition of the graphs
        root = root.parent
    if not (record := read_record(root)) or record["kind"] != KIND:
        return None
    return Parsed(Parser(**record["parser"]), TextRules.of(record["rules"]), record["id_column"])
