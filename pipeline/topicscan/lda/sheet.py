"""A scan's rows as the columns of a sheet."""

from collections.abc import Sequence

import pyarrow as pa

from topicscan.lda.settings import ScanSettings
from topicscan.lda.topics import WordTopics
from topicscan.output.sheets.layout import ranked
from topicscan_udfs.engine.statuses import STATUS
from topicscan_udfs.themes.jobs import CONFIDENCE

_RANKED = (
    *("top_topic", "topic_name", "top_weight"),
    *("second_topic", "second_topic_name", "second_weight"),
)
_LEGEND_WORDS = 10


def for_sheet(settings: ScanSettings) -> ScanSettings:
    return settings.but(top=2, names=False, token_topics=False)


def sheet_names(has_confidence: bool) -> list[str]:
    return [*_RANKED, *[CONFIDENCE] * has_confidence, STATUS]


def sheet_columns(rows: pa.Table, names: Sequence[str]) -> list[pa.ChunkedArray]:
    """`rows` has each text's two largest topics."""
    columns = []
    for rank in range(2):
        topics, weights = ranked(rows["top_topics"], rank)
        columns += [topics, pa.array(names, pa.string()).take(topics), weights]
    return columns + [rows[name] for name in (CONFIDENCE, STATUS) if name in rows.column_names]


def topic_legend(model: WordTopics) -> pa.Table:
    return pa.table(
        {
            "topic": range(model.size),
            "topic_name": model.names,
            "share": pa.array(model.shares(), pa.float32()),
            "top_words": [*map(", ".join, model.top_words(_LEGEND_WORDS))],
        }
    )
