"""What a topic model shows in a report, and in `evaluate`."""

import math
from collections.abc import Sequence

import numpy as np

from topicscan.engine.facts import Summary
from topicscan.engine.totals import account
from topicscan.lda.diagnostics import diagnose, diversity
from topicscan.lda.faults import WARNING_KINDS
from topicscan.lda.next_commands import without_folders
from topicscan.lda.overview import overview
from topicscan.lda.topics import WordTopics
from topicscan.lda.verdict import verdict_of
from topicscan.models.content import MOST_NAME_CHARACTERS, clipped
from topicscan.models.drift import drift_of
from topicscan_udfs.lda.coherence import TOP_WORDS, npmi
from topicscan_udfs.lda.completion import LOG_SCALE

_MODEL_PATH = "MODEL"  # A page may be moved away from its model, so its reader gives the path.
_MOST_CURVE_POINTS = 200


def curve(unit: str, points: Sequence[tuple[int, float]]) -> Summary:
    """Training perplexity, by sweep or by round."""
    kept = np.unique(np.linspace(0, len(points) - 1, min(len(points), _MOST_CURVE_POINTS)).round())
    return {"unit": unit, "points": [points[int(place)] for place in kept]}


def topics_content(model: WordTopics) -> Summary:
    verdict = verdict_of(model, _MODEL_PATH)
    history = model.provenance.get("convergence") or []
    return {
        "kind": "lda",
        "topics": [
            {
                key: float(f"{value:.4g}") if isinstance(value, float) else value
                for key, value in each._asdict().items()
            }
            | {"name": clipped(each.name, MOST_NAME_CHARACTERS)}
            for each in diagnose(model)
        ],
        "namedTopics": sorted(model.given_names),
        "verdict": verdict._asdict()
        | {"command": verdict.command and without_folders(verdict.command)},
        "warningKinds": WARNING_KINDS,
        "groups": overview(model),
        "diversity": diversity(model),
        "convergence": curve("sweep", [(each["sweep"], each["perplexity"]) for each in history]),
        "candidates": model.provenance.get("candidates") or [],
    }


def topic_rows(model: WordTopics, count: int) -> list[Summary]:
    return [
        {"topic": each.topic, "name": each.name, "share": each.share, "top_words": ", ".join(words)}
        | {key: value for key, value in each._asdict().items() if key != "reasons"}
        | {"warnings": " ".join(each.warnings)}
        for each, words in zip(diagnose(model), model.top_words(count), strict=True)
    ]


def topic_scores(model: WordTopics, totals: Summary, windows: np.ndarray, own: Summary) -> Summary:
    """`own` says how the model was scored."""

    def perplexity(key: str) -> float:
        return math.exp(-totals[key] / LOG_SCALE / totals["scored_tokens"])

    drift_of(totals, model.vocabulary.unknown_share, None)  # for its warning
    coherences = npmi(windows, model.coherence_words())
    topics = zip(diagnose(model, coherences), model.top_words(TOP_WORDS), strict=True)
    return {
        "perplexity": perplexity("log_likelihood"),
        "unigram_perplexity": perplexity("unigram_log_likelihood"),
        "npmi": float(coherences.mean()),
        "diversity": diversity(model),
        "scored_tokens": totals["scored_tokens"],
        **own,
        **account(totals),
        "topics": [diagnosis._asdict() | {"top_words": words} for diagnosis, words in topics],
    }
