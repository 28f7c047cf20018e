"""All that the page shows, as plain data. Its size depends on the model, and not on the corpus."""

import posixpath
from typing import Any

import numpy as np

from topicscan.models.base import Model
from topicscan.models.content import WrongLabels, clipped
from topicscan.report.commands import Invocation, next_commands
from topicscan.report.findings import Breakdown, Findings
from topicscan.report.searching import search_data
from topicscan.report.topic_map import topic_map
from topicscan.report.words import rounded, word_data
from topicscan.version import __version__

Data = dict[str, Any]


def _short_name(path: str) -> str:
    """A report is passed around, and the folders on its maker's disk are nobody's business."""
    return clipped(posixpath.basename(path.rstrip("/")) or path)


def _packed(counts: np.ndarray) -> list[list[int]]:
    """A list for each topic. Most counts of many topics are 0, so -n stands for n of those."""
    lists = []
    for own in counts.T:
        places = np.flatnonzero(own)
        pairs = np.column_stack([1 - np.diff(places, prepend=-1), own[places]]).ravel()
        lists.append(pairs[pairs != 0].tolist())
    return lists


def _counts(counts: np.ndarray) -> Data:
    return {"documents": counts.sum(axis=1).tolist(), "counts": _packed(counts)}


def _breakdown(breakdown: Breakdown) -> Data:
    return {
        "column": clipped(breakdown.column),
        "step": breakdown.step,
        "labels": breakdown.labels,
        **_counts(breakdown.counts),
        "leftOut": breakdown.left_out,
        "inTime": breakdown.in_time,
        "partial": breakdown.partial,
        "overlaps": breakdown.overlaps,
        "overTime": [{"at": at, **_counts(own)} for at, own in sorted(breakdown.over_time.items())],
    }


def _corpus(findings: Findings) -> Data:
    return {
        "name": _short_name(findings.input),
        "where": findings.where,
        **findings.tallies,
        "counts": findings.counts.tolist(),
        "shares": rounded(findings.shares),
        "examples": [
            [each._asdict() | {"weight": round(each.weight, 3)} for each in examples]
            for examples in findings.examples
        ],
        "periods": findings.periods and _breakdown(findings.periods),
        "categories": [*map(_breakdown, findings.categories)] or None,
    }


def _cleaning(model: Model, findings: Findings | None) -> Data | None:
    rules = model.vocabulary.lexicon.rules
    quoted = sorted(findings.boilerplate.items()) if findings else []
    shown = [(text, rules.boilerplate[number].share) for number, text in quoted]
    removed = [*model.provenance.get("cleaned", {}).items()]
    own = {"removed": removed, "passages": len(rules.boilerplate), "shown": shown}
    return own if rules.clean else None


def _documents_learnt_from(facts: Data) -> int | None:
    """A graph model counts its own. A refined model's counts are not from the sample."""
    if "refined_on" in facts:
        return None
    sample = facts.get("documents_read" if facts.get("compressed") else "sample_documents")
    return facts.get("documents", sample)


def content(
    model: Model,
    findings: Findings | None,
    wrong: WrongLabels | None,
    asked: Invocation | None = None,
) -> Data:
    own = model.report_content(wrong)
    shares = np.array([topic["share"] for topic in own["topics"]])
    source = model.provenance.get("refined_on") or model.provenance.get("input") or "a corpus"
    commands = next_commands(asked or Invocation(), findings.tallies["rows"] if findings else 0)
    words, listed = word_data(model)
    return own | {
        "version": __version__,
        "modelId": model.model_id,
        "learntFrom": _short_name(source),
        "learntWhere": model.provenance.get("where"),
        "commands": commands if model.SECTION == "scan" else None,
        "sampleDocuments": _documents_learnt_from(model.provenance),
        "vocabularySize": len(model.vocabulary.words),
        "expectedUnknownShare": model.vocabulary.unknown_share,
        "cleaning": _cleaning(model, findings),
        "words": words,
        "search": search_data(model, listed),
        "map": topic_map(model.word_counts()[0], shares),
        "corpus": findings and _corpus(findings),
    }
