"""The topic table as CSV, and a model as the arrays of `pyLDAvis.prepare`."""

import csv
import io
import math
import zipfile
from typing import Any

import numpy as np

from topicscan.models.base import Model
from topicscan.models.content import clipped
from topicscan.output.files import ARCHIVE_COMMENT
from topicscan.output.sheets.delimited import guarded
from topicscan.report.findings import Findings

_WORDS = 10


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.6g}"
    return guarded(value) if isinstance(value, str) else value


def _input_columns(findings: Findings) -> list[tuple[str, Any]]:
    """Each has its heading, and a value for each topic. The shares come before all the counts."""
    shares, counts = [("input_share", findings.shares)], [("input_documents", findings.counts)]
    for each in filter(None, (findings.periods, *findings.categories)):
        headings = [f"{each.column}: {label}" for label in each.labels]
        shares += zip(headings, each.shares, strict=True)
        counts += zip(
            (f"documents with {heading}" for heading in headings), each.counts, strict=True
        )
    where = [("input_where", [findings.where] * len(findings.counts))] if findings.where else []
    return [*shares, *counts, *where]


def topic_table(model: Model, findings: Findings | None) -> bytes:
    rows = model.table_rows(_WORDS)
    added = _input_columns(findings) if findings else []
    header, columns = [*rows[0], *(name for name, _ in added)], [values for _, values in added]
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, header))
    csv.writer(text).writerows(
        map(_cell, [*row.values(), *(column[topic] for column in columns)])
        for topic, row in enumerate(rows)
    )
    return text.getvalue().encode("utf-8-sig", "replace")  # Excel needs the mark to know UTF-8.


def pyldavis_arrays(model: Model) -> bytes:
    """pyLDAvis uses the documents only to weigh the topics, so one row stands for them all."""
    counts, beta = model.word_counts()
    sizes = counts.sum(axis=1) + beta
    file = io.BytesIO()
    np.savez_compressed(
        file,
        topic_term_dists=model.topic_word(),
        doc_topic_dists=[sizes / sizes.sum()],
        doc_lengths=[math.ceil(counts.sum())],
        vocab=[*map(clipped, model.vocabulary.words)],
        term_frequency=model.vocabulary.token_counts,
    )
    with zipfile.ZipFile(file, "a") as archive:
        archive.comment = ARCHIVE_COMMENT
    return file.getvalue()
