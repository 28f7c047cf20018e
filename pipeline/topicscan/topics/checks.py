"""What a checked sample says of a model: its accuracy, and its counts corrected, with intervals.

A topic's true share is q × precision + (1 − q) × miss. The model gives the topic to a share q of
all rows, which is known exactly. The check tells how many of those really have it, and how many of
the others do. This is prediction-powered inference (Angelopoulos and others, 2023), with the model
weighed by how well it agrees with the check. A useless model leaves the check's own shares.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy.special import betaincinv

from topicscan.output.records import NO_TOPIC_NAME
from topicscan.spark.driver import draws_of
from topicscan.spark.progress import log
from topicscan.topics.base import Model
from topicscan.topics.codebook import (
    AGREED,
    AGREES,
    BLANK_KEY,
    CORRECT,
    MOST_ROWS,
    NamedRows,
    text_keys,
)
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import FREE
from topicscan_udfs.runtime.jobs import MOST_DOCUMENT_BYTES, byte_sizes

USUAL_ROWS = 200

_TAIL = 0.025  # on each side of an interval
_PRIOR_ROWS = 2  # that each topic has besides its checked ones, with the usual errors of all topics
_SHUFFLES = 10_000  # The rows that were read are no random ones if no shuffle is as uneven.
# With fewer agreements than this, and so many rows passed over, only the wrong rows were marked.
_FEW_AGREEMENTS, _MANY_GAPS = 0.2, 1 / 3
_CONFUSIONS = 5


class Census(NamedTuple):
    """A corpus's rows by the model's topic. The last count is of the rows with no topic."""

    open: np.ndarray  # those that a check may draw
    settled: np.ndarray  # the others: they taught the model, or have no text
    topics: Mapping[int, int]  # by key, for the sheet's rows that the corpus has


class Checked(NamedTuple):
    """The result of a check."""

    rows: int  # that judged the model
    accuracy: tuple[float, float, float]  # with its interval
    table: pa.Table  # a row for each topic, then each new class, and last for no topic
    confusions: list[tuple[str, str, int]]  # the model's name, the reader's, and how often

    @property
    def documents(self) -> int:
        return sum(self.table["documents"].to_pylist())


def check_row_count(rows: object) -> None:
    if not isinstance(rows, int | np.integer) or not 0 < rows <= MOST_ROWS:
        raise InputError(
            Setting("--rows"), f" takes a number from 1 to {MOST_ROWS:,}, not {rows!r}."
        )


def nothing_to_draw(name: str) -> InputError:
    return InputError(f"{name} has no text to check, but for any that taught the model.")


def settled_keys(model: Model) -> np.ndarray:
    """Return the keys of the texts that are never drawn: those that taught, and blank ones."""
    return np.append(model.taught_keys, BLANK_KEY)


def are_open(model: Model, texts: pa.Array, keys: np.ndarray) -> np.ndarray:
    """Tell which rows a check may draw."""
    return (byte_sizes(texts) <= MOST_DOCUMENT_BYTES) & ~np.isin(keys, settled_keys(model))


def drawn_in_memory(
    model: Model, texts: pa.Array, ids: pa.Array, rows: int, seed: int
) -> np.ndarray:
    """Return the indices of the rows that `check` would draw from these, in its order."""
    check_row_count(rows)
    if not len(pool := np.flatnonzero(are_open(model, texts, text_keys(texts)))):
        raise nothing_to_draw("The list")
    draws = draws_of(texts.take(pool).to_pylist(), ids.take(pool).to_pylist(), seed)
    return pool[np.argsort(draws, kind="stable")[:rows]]


def census_of(
    size: int, topics: np.ndarray, is_open: np.ndarray, keys: np.ndarray, counts: np.ndarray
) -> Census:
    """Count groups of rows, each with its topic of `size`, or FREE, and its key."""
    in_open, settled = (
        np.bincount(topics[each] % (size + 1), counts[each], size + 1)
        for each in (is_open, ~is_open)
    )
    order = np.argsort(topics, kind="stable")  # Long texts may differ past the end of their key.
    return Census(
        in_open, settled, dict(zip(keys[order].tolist(), topics[order].tolist(), strict=True))
    )


def _limits(hits: np.ndarray, trials: np.ndarray) -> np.ndarray:
    """Return the shares of hits with Clopper and Pearson's limits, which hold for few hits too."""
    low = np.where(hits > 0, betaincinv(hits.clip(1), trials - hits + 1, _TAIL), 0)
    high = np.where(hits < trials, betaincinv(hits + 1, (trials - hits).clip(1), 1 - _TAIL), 1)
    return np.array([np.where(trials > 0, hits / trials.clip(1), 0.5), low, high])


def corrected_shares(shares: np.ndarray, given: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Return the corrected shares, and the two ends of their 95% intervals.

    `shares` are the model's, of all rows. `given` and `true` are the checked rows' classes.
    """
    size, rows, is_right = len(shares), len(given), given == true
    drawn, hits = (np.bincount(each, minlength=size) for each in (given, given[is_right]))
    missed = np.bincount(true[~is_right], minlength=size)
    # A topic with few checked rows is taken to err as the others do.
    accuracy, errors = is_right.mean(), missed + 1e-9
    weights = shares / (drawn + _PRIOR_ROWS)
    spilt = _PRIOR_ROWS * (1 - accuracy) * weights / (errors.sum() - errors).clip(1e-12)
    estimate = np.bincount(true, weights[given], size) + _PRIOR_ROWS * accuracy * weights
    estimate += errors * (spilt.sum() - spilt)

    # Zou and Donner's (2008) way to join the intervals of two independent shares.
    parts = np.array([shares * _limits(hits, drawn), (1 - shares) * _limits(missed, rows - drawn)])
    below, above = np.sqrt(np.square(parts[:, 1:] - parts[:, :1]).sum(axis=0))
    middle = parts[:, 0].sum(axis=0)
    low, high = np.minimum(middle - below, estimate), np.maximum(middle + above, estimate)
    return np.array([estimate, low, high]).clip(0, 1)


def _refuse_unfair(sheet: NamedRows, agrees: Sequence[bool], has_known_names: bool) -> None:
    """Refuse a sheet whose read rows are no random sample, since its counts would be wrong."""
    is_read = np.array(sheet.is_read)
    gaps = 1 - is_read[: np.flatnonzero(is_read)[-1] + 1].mean()
    has_none = not any(agrees) and (has_known_names or not is_read.all())
    if has_none or (np.mean(agrees) < _FEW_AGREEMENTS and gaps > _MANY_GAPS):
        raise InputError(
            f"{sheet.place} marks only wrong rows. Write {AGREES!r} in {CORRECT} for the others "
            "that you have read, since an empty cell counts as a row that nobody read."
        )
    if sheet.given and not is_read.all():
        _, topics = np.unique(sheet.given, return_inverse=True)
        sizes, random = np.bincount(topics), np.random.default_rng(0)
        by_chance = random.multivariate_hypergeometric(sizes, is_read.sum(), _SHUFFLES)
        read = np.vstack([np.bincount(topics, is_read), by_chance])
        unevenness = (np.square(read - sizes * is_read.mean()) / sizes).sum(axis=1)
        if unevenness[0] > unevenness[1:].max() + 1e-9:
            raise InputError(
                f"{sheet.place} was read in some topics far more than in others, so its rows are "
                "no random sample. Read them in the order that they were drawn in, or read all."
            )


def _judging_rows(model: Model, sheet: NamedRows, keys: np.ndarray, census: Census) -> list[int]:
    """Return the read rows that the corpus has, but for those that taught the model."""
    read = np.flatnonzero(sheet.is_read)
    fresh = read[~np.isin(keys[read], model.taught_keys)].tolist()
    if not fresh:
        raise InputError(
            f"The rows of {sheet.place} taught this model, so they cannot judge it. Draw fresh "
            "rows to check."
        )
    if not (found := [row for row in fresh if keys[row] in census.topics]):
        raise InputError(
            f"The input has none of the texts of {sheet.place}. Give the one it is from."
        )
    for count, reason in (
        (len(read) - len(fresh), "taught the model"),
        (len(fresh) - len(found), "have a text that the input lacks"),
    ):
        if count:
            log.warning("%d row(s) of %s %s, and are left out.", count, sheet.place, reason)
    return found


def sheet_keys(model: Model, sheet: NamedRows) -> np.ndarray:
    """Return the keys of a check sheet's rows, if it is one and its names can be understood."""
    if sheet.corrections is None:
        raise InputError(f"{sheet.place} has no column {CORRECT!r}, so it is no check sheet.")
    sheet.answers(model.known_names())
    return text_keys(sheet.array(model.vocabulary.lexicon.rules.ready_tokens))


def judge_by(model: Model, sheet: NamedRows, keys: np.ndarray, census: Census) -> Checked:
    """Judge a model by a filled-in sheet, which an earlier state of it may have drawn."""
    known, names = model.known_names(), model.shown_names()
    answers, rows = sheet.answers(known), _judging_rows(model, sheet, keys, census)
    new = sorted({name for row in rows if (name := answers[row])} - {*known, AGREED})
    if new:
        log.warning("The model has no topic for %d name(s): %s.", len(new), str(new)[1:-1])
    numbers = known | {name: [number] for number, name in enumerate(new, len(names))}
    names = [*names, *new, NO_TOPIC_NAME]
    given = np.array([census.topics[keys[row]] for row in rows])
    true = given.copy()
    for at, row in enumerate(rows):
        if (name := answers[row]) != AGREED:
            choices = (numbers[name] if name else []) or [FREE]
            true[at] = given[at] if given[at] in choices else choices[0]
    drawn_as = [sheet.given[row] or None for row in rows] if sheet.given else []
    agrees = [answers[row] == name for row, name in zip(rows, drawn_as, strict=False)]
    _refuse_unfair(
        sheet, agrees or (given == true).tolist(), any(answers[r] in known for r in rows)
    )

    given, true = given % len(names), true % len(names)
    in_open, settled = (np.insert(each, -1, [0] * len(new)) for each in census[:2])
    shares = corrected_shares(in_open / in_open.sum().clip(1), given, true)
    shares = (in_open.sum() * shares + settled) / (in_open + settled).sum()
    hits, drawn, found = (
        np.bincount(each, minlength=len(names)) for each in (given[given == true], given, true)
    )
    table = {
        "topic_name": names,
        "documents": (in_open + settled).astype(np.int64),
        **dict(zip(("corrected_share", "low", "high"), shares, strict=True)),
        "precision": pa.array(hits / drawn.clip(1), mask=drawn == 0),
        "recall": pa.array(hits / found.clip(1), mask=found == 0),
        "checked_rows": found,
    }
    pairs = Counter((names[a], names[b]) for a, b in zip(given, true, strict=True) if a != b)
    accuracy, low, high = _limits(hits.sum(), drawn.sum()).tolist()
    confusions = [(*pair, count) for pair, count in pairs.most_common(_CONFUSIONS)]
    return Checked(len(rows), (accuracy, low, high), pa.table(table), confusions)
