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
from typing import Any, Literal, cast, get_args

import numpy as np

from topicscan.output.drafts import Target
from topicscan.output.records import ARCHIVE_COMMENT
from topicscan.output.sheet_formats import guarded
from topicscan.report.content import content
from topicscan.report.findings import Findings
from topicscan.spark.progress import log
from topicscan.topics.base import Model, WrongLabels, clipped
from topicscan.topics.commands import Invocation
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.locations import Location

Format = Literal["html", "csv", "npz"]

PAGE_START = b'<!doctype html>\n<html lang="en" data-made-by="topicscan">'
TABLE_STARTS = ("topic,name,share,top_words,", "class,label,share,keywords,")

_MOST_BYTES_TO_READ = 256 << 20


def format_of(path: str) -> Format:
    ending = posixpath.splitext(path)[1][1:].lower()
    if ending not in get_args(Format):
        raise InputError(
            f"{path} must end in .html for the report, .csv for the topic table, or "
            ".npz for pyLDAvis."
        )
    return cast(Format, ending)


def _own_name(file: Location) -> set[str]:
    size = entry.size if (entry := file.entry()) else 0
    starts = (PAGE_START, *(start.encode("utf-8-sig") for start in TABLE_STARTS))
    is_ours = file.read(max(0, size - len(ARCHIVE_COMMENT))) == ARCHIVE_COMMENT or (
        size < _MOST_BYTES_TO_READ and file.read().startswith(starts)
    )
    return {file.name} if is_ours else set()


def report_target(file: Location) -> Target:
    return Target(file, "report", _own_name, is_file=True)


# Put the content, the style and the scripts into one HTML file.


_ASSETS = files("topicscan.report") / "assets"

# In the order in which they run. The files that match one pattern run in the order of their names.
_SCRIPTS = (
    *("basics.js", "keyboard.js", "address.js", "charts.js"),
    *("edits.js", "edits-file.js", "journal.js", "editing.js", "edits-view.js", "merging.js"),
    *("reading.js", "search.js"),
    *("words.js", "groups.js", "list.js", "map.js", "examples.js", "topics.js"),
    *("trends-*.js", "trends.js", "quality.js", "classes.js", "relations.js"),
    "main.js",
)
_STYLES = ("report.css", "*.css")


def _joined(*patterns: str) -> str:
    """The text of the assets that match, each one once."""
    names = sorted(asset.name for asset in _ASSETS.iterdir())
    matching = dict.fromkeys(name for each in patterns for name in fnmatch.filter(names, each))
    return "\n".join((_ASSETS / name).read_text("utf-8") for name in matching)


def _digest(source: str) -> str:
    return "sha256-" + b64encode(hashlib.sha256(source.encode()).digest()).decode()


def page(content: Mapping[str, Any]) -> bytes:
    """Users' text enters only as JSON, which the scripts turn into text nodes and never markup."""
    style = _joined(*_STYLES)
    script = '"use strict";\n' + _joined(*_SCRIPTS)
    # With no "<" in it, nothing in the JSON can end its element or open a comment.
    data = json.dumps(content, separators=(",", ":"), allow_nan=False).replace("<", r"\u003c")
    filled = Template(_joined("page.html")).substitute(
        style=style,
        script=script,
        style_digest=_digest(style),
        script_digest=_digest(script),
        data=data,
    )
    return filled.encode()


def apology(reason: str) -> bytes:
    """It takes the report's place, so that an earlier model's report does not stay there."""
    return PAGE_START + f'<meta charset="utf-8"><p>{html.escape(reason)}</p></html>\n'.encode()


# The topic table as CSV, and a model as the arrays of `pyLDAvis.prepare`.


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


# A report's bytes, in any of its formats. With no findings, this needs no Spark.


def check_outside(model_folder: Location, file: Location) -> None:
    if model_folder.holds(file):
        raise InputError(f"{file} would lie inside the model {model_folder}. Choose another place.")


def render(
    kind: Format,
    model: Model,
    findings: Findings | None,
    wrong: WrongLabels | None,
    asked: Invocation | None = None,
) -> bytes:
    if kind == "html":
        return page(content(model, findings, wrong, asked))
    return topic_table(model, findings) if kind == "csv" else pyldavis_arrays(model)


# Warn when a report is about to replace one that showed more.


_DATA = re.compile(rb'id="data">(.*?)</script>', re.DOTALL)


def _shown_in_page(page: bytes) -> tuple[bool, bool]:
    found = _DATA.search(page)
    try:
        corpus = json.loads(found[1])["corpus"] if found else None
        if not corpus:
            return False, False
        return any(corpus["examples"]), bool(corpus["periods"] or corpus["categories"])
    except (ValueError, LookupError, TypeError):  # A damaged page showed nothing.
        return False, False


def warn_of_losses(file: Location, has_input: bool, has_trends: bool) -> None:
    """Call it once `file` is known to be a report of ours, or not to be there."""
    if has_trends or not file.entry():
        return
    if (earlier := file.read()).startswith(PAGE_START):
        from_input, (had_input, had_trends) = "examples", _shown_in_page(earlier)
    else:
        _, column, rest = earlier.partition(b"\n")[0].partition(b",input_share")
        from_input, had_input, had_trends = "shares of INPUT", bool(column), b": " in rest
    lost = [from_input] * (had_input and not has_input) + ["trends"] * had_trends
    needed = ["INPUT, the corpus"] * (not has_input) + ["--time-column or --by"] * had_trends
    if lost:
        log.warning(
            "%s had %s, and the report that replaces it has none. To get them back, make it "
            "again with %s.",
            *(file, " and ".join(lost), ", and ".join(needed)),
        )
