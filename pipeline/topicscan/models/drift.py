"""How far a corpus has moved from what the model learnt."""

import math
from typing import Any

from topicscan.engine.facts import Summary
from topicscan.engine.progress import log
from topicscan.engine.totals import account
from topicscan_udfs.lda.completion import LOG_SCALE
from topicscan_udfs.lda.jobs import FIT_COLUMNS

EXPECTED_PERPLEXITY = "expected_perplexity"  # in a model's provenance

_LEAST_SCORED_TOKENS = 2_000  # With fewer, perplexity is mostly chance.
_WARNING_RATIO = 1.5


def _warn(drift: dict[str, Any]) -> None:
    share, expected = drift["unknown_word_share"], drift["expected_unknown_word_share"]
    advice = "This text may be in another language or on other subjects: consider a new model."
    # Twice the expected share, or where that is high already, half way from it to all words.
    if share > min(2 * expected + 0.05, (1 + expected) / 2):
        log.warning(
            "%.0f%% of the words are unknown to the model, against %.0f%% in its sample. %s",
            *(100 * share, 100 * expected, advice),
        )
    elif drift["scored_tokens"] >= _LEAST_SCORED_TOKENS and (
        drift["perplexity"] > _WARNING_RATIO * (drift[EXPECTED_PERPLEXITY] or math.inf)
    ):
        log.warning(
            "Perplexity is %.0f, against %.0f for text like the model's sample. %s",
            *(drift["perplexity"], drift[EXPECTED_PERPLEXITY], advice),
        )


def drift_of(totals: Summary, unknown_share: float, perplexity: float | None) -> Summary | None:
    """Against what the model expects. None if there was no word. Not every job scores the fit."""
    if not (summary := account(totals))["tokens"]:
        return None
    scored, log_likelihood = (totals.get(name, 0) for name in FIT_COLUMNS.names)
    drift = {
        "tokens": summary["tokens"],
        "unknown_word_share": summary["unknown_word_share"],
        "expected_unknown_word_share": unknown_share,
        "scored_tokens": scored,
        "perplexity": math.exp(-log_likelihood / LOG_SCALE / scored) if scored else None,
        EXPECTED_PERPLEXITY: perplexity,
    }
    _warn(drift)
    return drift
