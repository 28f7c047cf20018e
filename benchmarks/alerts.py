"""Whether a class that the history lacks raises an alert on its first night, and no other does."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

import topicscan
from benchmarks.bench import Bench, print_table
from benchmarks.short_texts import SHORT, parts
from topicscan.passes.alerts import alerts
from topicscan_udfs.alerts import SAMPLE_COLUMNS

_NIGHT, _NEW_ROWS, _QUIET_NIGHTS = 2_000, 25, 50
_MOST_CLASSES, _ROUNDS = 20, 4  # Each round leaves a part of these classes out of its history.


def _alerts_of(texts: np.ndarray, known: np.ndarray) -> Callable[..., list[dict]]:
    """Learn from the known rows. Return a function from a history and a night to its alerts."""
    model = topicscan.fit([*texts[known]])
    weights = model.infer([*texts])
    topics = [[] if np.isnan(own[0]) else [int(own.argmax())] for own in weights]
    numbers = np.arange(len(texts))
    table = pa.table([numbers, numbers, texts, topics], SAMPLE_COLUMNS.names).cast(SAMPLE_COLUMNS)

    def raised(history: np.ndarray, night: np.ndarray) -> list[dict]:
        record, past = alerts(model._model, table.take(history), len(history), {}, None)
        record, _ = alerts(model._model, table.take(night), len(night), record, past)
        return [each for each in record["new_themes"] if each["is_new"]] + record["spikes"]

    return raised


def trial(texts: np.ndarray, labels: np.ndarray, seed: int) -> tuple[int, int, int, int]:
    """Return the classes that were found, those tried, the false alerts, and the quiet nights."""
    random = np.random.default_rng(seed)
    classes, found, false = random.permutation(np.unique(labels))[:_MOST_CLASSES], 0, 0
    quiet_nights = np.array_split(np.arange(_QUIET_NIGHTS), _ROUNDS)
    for lacking, nights in zip(np.array_split(classes, _ROUNDS), quiet_nights, strict=True):
        usual = random.permutation(np.flatnonzero(~np.isin(labels, lacking)))
        raised = _alerts_of(texts, usual[_NIGHT:])
        for name in lacking:
            new = random.choice(np.flatnonzero(labels == name), _NEW_ROWS, replace=False)
            night = random.permutation(np.r_[usual[: _NIGHT - _NEW_ROWS], new])
            shown = (np.array(each["ids"], int) for each in raised(usual[_NIGHT:], night))
            found += any((labels[rows] == name).mean() > 0.5 for rows in shown)
        for _ in nights:  # The corpus is too small for fresh rows, so it is divided anew.
            night, history = np.split(random.permutation(usual), [_NIGHT])
            false += len(raised(history, night))
    return found, len(classes), false, _QUIET_NIGHTS


def new_subjects(bench: Bench) -> None:
    rows = {}
    for name in SHORT:
        train, test = parts(bench, name)
        texts = np.array(train.texts + test.texts, object)
        rows[name] = trial(texts, np.r_[train.labels, test.labels], seed=1)
    rows["all"] = np.sum([*rows.values()], axis=0)
    print_table(
        f"A new class as {_NEW_ROWS} of a night's {_NIGHT:,} rows",
        ["corpus", "classes found", "false alerts in quiet nights"],
        ((name, f"{a} of {b}", f"{c} in {d}") for name, (a, b, c, d) in rows.items()),
    )
