"""A classifier's accuracy, from the counts of how its labels matched the true ones."""

import numpy as np
import pyarrow as pa

from topicscan.engine.facts import Summary
from topicscan.engine.progress import log
from topicscan.engine.totals import account
from topicscan.relevance.settings import LABEL_COLUMN, LABELS_AND_ROWS
from topicscan_udfs.errors import InputError

_MOST_LABELS_SEEN = 100_000


def _scores(hits: int, true: int, predicted: int) -> dict[str, float]:
    return {
        "precision": hits / max(1, predicted),
        "recall": hits / max(1, true),
        "f1": 2 * hits / max(1, true + predicted),
        "support": true,
    }


def class_scores(name: str, classes: pa.Array, totals: Summary, sums: pa.Table) -> Summary:
    """A row that gets no prediction, for want of known words, is wrong."""
    if not (documents := account(totals)["rows_out"]):
        raise InputError(f"{name} has no labelled rows. Check ", LABELS_AND_ROWS, ".")
    if len(sums) >= _MOST_LABELS_SEEN:
        raise InputError(
            f"{name} has {_MOST_LABELS_SEEN:,} labels or more. Check ", LABEL_COLUMN, "."
        )
    counts = {label: rest for label, *rest in zip(*sums.to_pydict().values(), strict=True)}
    if unknown := sorted(counts.keys() - set(map(str, classes.to_pylist()))):
        log.warning("The model has no class for %d label(s), such as %r.", len(unknown), unknown[0])
    per_class = {label: _scores(*numbers) for label, numbers in counts.items()}
    return {
        "accuracy": totals["exact"] / documents,
        "micro_f1": _scores(*np.sum([*counts.values()], axis=0).tolist())["f1"],
        "macro_f1": float(np.mean([scores["f1"] for scores in per_class.values()])),
        "documents": documents,
        "per_class": per_class,
    }
