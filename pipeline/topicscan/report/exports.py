"""The topic table as CSV, and a model as the arrays of `pyLDAvis.prepare`."""

import csv
import io
import math
import re
import zipfile
from typing import Any

import numpy as np

from topicscan.lda.diagnostics import diagnose
from topicscan.registry import AnyModel
from topicscan.relevance.model import RelevanceModel
from topicscan.report.files import ARCHIVE_COMMENT
from topicscan.report.findings import Findings, clipped
from topicscan.report.words import counts_of

_WORDS = 10
# Some spreadsheets start a cell at a semicolon, a tab or a line break, whatever the quotes say.
_BEFORE_FORMULA = re.compile(r'(?:^|(?<=[;\t\r\n]))(?=[\s"]*[=+\-@＝＋－＠])')


def _cell(value: Any) -> Any:
    """A spreadsheet would run a text that starts like a formula."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.6g}"
    return _BEFORE_FORMULA.sub("'", value) if isinstance(value, str) else value


def _model_rows(model: AnyModel) -> list[dict[str, Any]]:
    if isinstance(model, RelevanceModel):
        sizes = model.class_sizes
        return [
            {
                "class": number,
                "label": model.labels[number].as_py(),
                "share": sizes[number] / sizes.sum(),
                "keywords": ", ".join(word for word, _ in keywords),
                "labelled_documents": sizes[number],
            }
            for number, keywords in enumerate(model.keywords(_WORDS))
        ]
    return [
        {"topic": each.topic, "name": each.name, "share": each.share, "top_words": ", ".join(words)}
        | each._asdict()
        | {"warnings": " ".join(each.warnings)}
        for each, words in zip(diagnose(model), model.top_words(_WORDS), strict=True)
    ]


def topic_table(model: AnyModel, findings: Findings | None) -> bytes:
    rows = _model_rows(model)
    header, columns = [*rows[0]], []
    if findings:
        header.append("input_share")
        columns.append(findings.shares)
        for breakdown in filter(None, (findings.periods, findings.categories)):
            header += [f"{breakdown.column}: {label}" for label in breakdown.labels]
            columns += [*breakdown.shares]
    text = io.StringIO()
    csv.writer(text).writerow(map(_cell, header))
    csv.writer(text).writerows(
        map(_cell, [*row.values(), *(column[topic] for column in columns)])
        for topic, row in enumerate(rows)
    )
    return text.getvalue().encode("utf-8-sig", "replace")  # Excel needs the mark to know UTF-8.


def pyldavis_arrays(model: AnyModel) -> bytes:
    """pyLDAvis uses the documents only to weigh the topics, so one row stands for them all."""
    counts, beta = counts_of(model)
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
