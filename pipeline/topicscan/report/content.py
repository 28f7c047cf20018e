"""All that the page shows, as plain data. Its size depends on the model, and not on the corpus."""

import posixpath
from typing import Any

import numpy as np

from topicscan import __version__
from topicscan.gtrf.model import GtrfModel
from topicscan.lda.diagnostics import diagnose, diversity
from topicscan.lda.model import LdaModel
from topicscan.registry import AnyModel
from topicscan.relevance.model import RelevanceModel
from topicscan.relevance.wrong_labels import WrongLabels
from topicscan.report.findings import Breakdown, Findings, clipped
from topicscan.report.topic_map import topic_map
from topicscan.report.words import counts_of, rounded, word_data

Data = dict[str, Any]

_KEYWORDS, _BACKGROUND_WORDS = 12, 30
_MOST_RELATIONS, _MOST_CURVE_POINTS = 40, 200
_MOST_NAME_CHARACTERS = 500  # Names go back into names.json, so a sane one is never clipped.


def _short_name(location: str) -> str:
    """A report is passed around, and the folders on its maker's disk are nobody's business."""
    return clipped(posixpath.basename(location.rstrip("/")) or location)


def _convergence(model: LdaModel) -> Data:
    if isinstance(model, GtrfModel):
        unit, points = "round", [*enumerate(model.provenance.get("perplexities") or [], 1)]
    else:
        history = model.provenance.get("convergence") or []
        unit, points = "sweep", [(each["sweep"], each["perplexity"]) for each in history]
    kept = np.unique(np.linspace(0, len(points) - 1, min(len(points), _MOST_CURVE_POINTS)).round())
    return {"unit": unit, "points": [points[int(place)] for place in kept]}


def _topics(model: LdaModel) -> Data:
    return {
        "kind": "lda",
        "topics": [
            {
                key: float(f"{value:.4g}") if isinstance(value, float) else value
                for key, value in each._asdict().items()
            }
            | {"name": clipped(each.name, _MOST_NAME_CHARACTERS)}
            for each in diagnose(model)
        ],
        "diversity": diversity(model),
        "convergence": _convergence(model),
        "candidates": model.provenance.get("candidates") or [],
    }


def _graphs(model: GtrfModel) -> Data:
    relations = model.relation_weights()[:_MOST_RELATIONS]
    return {
        "kind": "gtrf",
        "coupling": model.coupling.name,
        "lambda2": model.coupling.lambda2,
        "parser": model.parser.name,
        "relations": [[clipped(name), *rest] for name, *rest in relations],
    }


def _classes(model: RelevanceModel, wrong: WrongLabels | None) -> Data:
    sizes = model.class_sizes.tolist()
    return {
        "kind": "relevance",
        "topics": [
            {
                "topic": number,
                "name": clipped(model.labels[number].as_py()),
                "share": sizes[number] / sum(sizes),
                "documents": sizes[number],
                "keywords": [clipped(word) for word, _ in keywords],
                "warnings": [],
            }
            for number, keywords in enumerate(model.keywords(_KEYWORDS))
        ],
        "background": [clipped(word) for word, _ in model.background_words(_BACKGROUND_WORDS)],
        "wrongLabels": wrong and wrong._asdict(),
    }


def _breakdown(breakdown: Breakdown | None) -> Data | None:
    return breakdown and {
        "column": clipped(breakdown.column),
        "step": breakdown.step,
        "labels": breakdown.labels,
        "documents": breakdown.documents.tolist(),
        "byTopic": [*map(rounded, breakdown.shares.T.round(5))],
        "leftOut": breakdown.left_out,
    }


def _corpus(findings: Findings) -> Data:
    return {
        "name": _short_name(findings.input),
        **findings.tallies,
        "shares": rounded(findings.shares),
        "examples": [
            [each._asdict() | {"weight": round(each.weight, 3)} for each in examples]
            for examples in findings.examples
        ],
        "periods": _breakdown(findings.periods),
        "categories": _breakdown(findings.categories),
    }


def _documents_learnt_from(facts: Data) -> int | None:
    """A graph model counts its own. A refined model's counts are not from the sample."""
    if "refined_on" in facts:
        return None
    sample = facts.get("documents_read" if facts.get("compressed") else "sample_documents")
    return facts.get("documents", sample)


def content(model: AnyModel, findings: Findings | None, wrong: WrongLabels | None) -> Data:
    own = _classes(model, wrong) if isinstance(model, RelevanceModel) else _topics(model)
    shares = np.array([topic["share"] for topic in own["topics"]])
    source = model.provenance.get("refined_on") or model.provenance.get("input") or "a corpus"
    return (own | (_graphs(model) if isinstance(model, GtrfModel) else {})) | {
        "version": __version__,
        "modelId": model.model_id,
        "learntFrom": _short_name(source),
        "sampleDocuments": _documents_learnt_from(model.provenance),
        "vocabularySize": len(model.vocabulary.words),
        "expectedUnknownShare": model.vocabulary.unknown_share,
        "words": word_data(model),
        "map": topic_map(counts_of(model)[0], shares),
        "corpus": findings and _corpus(findings),
    }
