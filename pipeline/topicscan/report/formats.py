"""A report as a file: the page, the topic table, or pyLDAvis's arrays."""

import csv
import fnmatch
import hashlib
import html
import io
import json
import math
import posixpath
import re
import zipfile
from base64 import b64encode
from collections.abc import Mapping
from importlib.resources import files
from string import Template
from typing import Literal, cast, get_args

import numpy as np

from topicscan.output.drafts import Target
from topicscan.output.records import ARCHIVE_COMMENT
from topicscan.output.sheet_formats import guarded
from topicscan.report.content import content
from topicscan.report.findings import Findings
from topicscan.report.trends import Answers
from topicscan.spark.progress import log
from topicscan.topics.base import Model, WrongLabels, clipped
from topicscan.topics.commands import Invocation
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.locations import Location

Format = Literal["html", "csv", "npz"]

# A report of ours is known by its start, and only such a file may be overwritten.
_PAGE_START = b'<!doctype html>\n<html lang="en" data-made-by="topicscan">'
_TABLE_STARTS = (
    *("topic,name,documents,document_share,", "class,label,documents,document_share,"),
    *("topic,name,share,top_words,", "class,label,share,keywords,"),  # as release 0.1 wrote them
)
_MOST_BYTES_TO_READ = 256 << 20
_PAGE_DATA = re.compile(rb'id="data">(.*?)</script>', re.DOTALL)
_CORRECTED = ("corrected_share", "low", "high")
_TABLE_WORDS = 10  # for each topic

_ASSETS = files("topicscan.report") / "assets"
# In the order in which they run. The files that match one pattern run in the order of their names.
_SCRIPTS = (
    *("basics.js", "keyboard.js", "address.js", "charts.js"),
    *("edits.js", "edits-file.js", "journal.js", "editing.js", "edits-view.js", "merging.js"),
    "teaching.js",
    *("reading.js", "search.js"),
    *("words.js", "groups.js", "list.js", "map.js", "examples.js", "topics.js"),
    *(
        "trends-*.js",
        "trends.js",
        "scores.js",
        "counts.js",
        "quality.js",
        "classes.js",
        "relations.js",
    ),
    "main.js",
)
_STYLES = ("report.css", "*.css")


def format_of(path: str) -> Format:
    ending = posixpath.splitext(path)[1][1:].lower()
    if ending not in get_args(Format):
        raise InputError(
            f"{path} must end in .html for the report, .csv for the topic table, or "
            ".npz for pyLDAvis."
        )
    return cast(Format, ending)


def check_outside(model_folder: Location, file: Location) -> None:
    """Refuse a report that would lie inside the model's folder."""
    if model_folder.holds(file):
        raise InputError(f"{file} would lie inside the model {model_folder}. Choose another place.")


def _own_name(file: Location) -> set[str]:
    """Return the file's name if it is a report of ours, and otherwise nothing."""
    size = entry.size if (entry := file.entry()) else 0
    starts = (_PAGE_START, *(start.encode("utf-8-sig") for start in _TABLE_STARTS))
    is_ours = file.read(max(0, size - len(ARCHIVE_COMMENT))) == ARCHIVE_COMMENT or (
        size < _MOST_BYTES_TO_READ and file.read().startswith(starts)
    )
    return {file.name} if is_ours else set()


def report_target(file: Location) -> Target:
    return Target(file, "report", _own_name, is_file=True)


def _joined(*patterns: str) -> str:
    """Return the text of the assets that match, each one once."""
    names = sorted(asset.name for asset in _ASSETS.iterdir())
    matching = dict.fromkeys(name for each in patterns for name in fnmatch.filter(names, each))
    return "\n".join((_ASSETS / name).read_text("utf-8") for name in matching)


def _digest(source: str) -> str:
    return "sha256-" + b64encode(hashlib.sha256(source.encode()).digest()).decode()


def page(content: Mapping[str, object]) -> bytes:
    """Return one HTML file that holds the content, the style and the scripts.

    Users' text enters only as JSON, which the scripts turn into text nodes and never markup.
    """
    style = _joined(*_STYLES)
    script = '"use strict";\n' + _joined(*_SCRIPTS)
    # With no "<" in it, nothing in the JSON can end its element or open a comment.
    data = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    digests = {"style_digest": _digest(style), "script_digest": _digest(script)}
    template = Template(_joined("page.html"))
    return template.substitute(digests, style=style, script=script, data=data).encode()


def apology(reason: str) -> bytes:
    """Return a page to take a failed report's place, so that an earlier model's does not stay."""
    return _PAGE_START + f'<meta charset="utf-8"><p>{html.escape(reason)}</p></html>\n'.encode()


def _cell(value: object) -> object:
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.6g}"
    return guarded(value) if isinstance(value, str) else value


def _input_columns(findings: Findings) -> list[tuple[str, np.ndarray | list[str]]]:
    """Return each column's heading and its value for each topic. Shares come before counts."""
    shares, counts = [("input_share", findings.shares)], [("input_documents", findings.counts)]
    for each in filter(None, (findings.periods, *findings.categories)):
        headings = [f"{each.grouping.column}: {label}" for label in each.grouping.labels]
        shares += zip(headings, each.shares, strict=True)
        documents = each.counts.documents[:, :-1]
        counts += zip((f"documents with {name}" for name in headings), documents, strict=True)
    where = [("input_where", [findings.where] * len(findings.counts))] if findings.where else []
    table = findings.checked.table[: len(findings.counts)] if findings.checked else None
    checked = [(name, table[name].to_numpy()) for name in _CORRECTED] if table else []
    _, growth, effects = Answers.of(findings, ())
    answers = [
        (f"{prefix}{name}", values.to_pylist())
        for prefix, each in (("trend_", growth), ("", effects))
        if each
        for name, values in zip(each.table.column_names, each.table, strict=True)
    ]
    stretches = {"trend_before": growth.before, "trend_after": growth.after} if growth else {}
    answers += [(name, [stretch] * len(findings.counts)) for name, stretch in stretches.items()]
    return [*shares, *counts, *checked, *where, *answers]


def _counted_rows(model: Model, findings: Findings | None) -> list[dict[str, object]]:
    """Return the model's table, with the documents of INPUT, or else of the sample, or blanks."""
    counts, place = model.sample_counts(), "sample"
    if findings:
        counts, place = findings.document_counts, "input"
    blanks = [None] * model.size
    documents, shares = (counts.by_topic, counts.shares()) if counts else (blanks, blanks)
    last = {"documents_without_topic": counts and counts.rest, "counted_in": counts and place}
    return [
        dict([*row.items()][:2]) | {"documents": count, "document_share": share} | row | last
        for row, count, share in zip(
            model.table_rows(_TABLE_WORDS), documents, shares, strict=False
        )
    ]


def _topic_table(model: Model, findings: Findings | None) -> bytes:
    rows = _counted_rows(model, findings)
    added = _input_columns(findings) if findings else []
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, [*rows[0], *(name for name, _ in added)]))
    for topic, row in enumerate(rows):
        writer.writerow(map(_cell, [*row.values(), *(values[topic] for _, values in added)]))
    return text.getvalue().encode("utf-8-sig", "replace")  # Excel needs the mark to know UTF-8.


def _pyldavis_arrays(model: Model) -> bytes:
    """Return the arguments of `pyLDAvis.prepare`. Documents only weigh topics, so one will do."""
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


def render(
    kind: Format,
    model: Model,
    findings: Findings | None,
    wrong: WrongLabels | None,
    asked: Invocation | None = None,
) -> bytes:
    """Return a report's bytes, in any of its formats."""
    if kind == "html":
        return page(content(model, findings, wrong, asked))
    return _topic_table(model, findings) if kind == "csv" else _pyldavis_arrays(model)


def _shown_in_page(page: bytes) -> tuple[bool, bool]:
    """Return whether a page has examples, and whether it has trends."""
    found = _PAGE_DATA.search(page)
    try:
        corpus = json.loads(found[1])["corpus"] if found else None
        if not corpus:
            return False, False
        return any(corpus["examples"]), bool(corpus["periods"] or corpus["categories"])
    except (ValueError, LookupError, TypeError):  # A damaged page showed nothing.
        return False, False


def warn_of_losses(file: Location, has_input: bool, has_trends: bool) -> None:
    """Warn if the new report shows less than the one that it is about to replace.

    Call it once `file` is known to be a report of ours, or not to be there.
    """
    if has_trends or not file.entry():
        return
    if (earlier := file.read()).startswith(_PAGE_START):
        from_input, (had_input, had_trends) = "examples", _shown_in_page(earlier)
    else:
        _, column, rest = earlier.partition(b"\n")[0].partition(b",input_share")
        from_input, had_input, had_trends = "shares of INPUT", bool(column), b": " in rest
    lost = [from_input] if had_input and not has_input else []
    needed = [] if has_input else ["INPUT, the corpus"]
    if had_trends:
        lost.append("trends")
        needed.append("--time-column or --by")
    if lost:
        log.warning(
            f"{file} had {' and '.join(lost)}, and the report that replaces it has none. "
            f"To get them back, make it again with {', and '.join(needed)}."
        )
