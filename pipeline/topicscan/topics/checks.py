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
import pandas as pd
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
    DOCUMENT,
    GIVEN,
    MOST_ROWS,
    TEXT,
    NamedRows,
    document_marks,
    text_keys,
)
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import FREE
from topicscan_udfs.runtime.jobs import MOST_DOCUMENT_BYTES, byte_sizes, null_where, oversized, runs
from topicscan_udfs.text.jobs import ModelJob
from topicscan_udfs.topics.mentions import MentionsJob, give_reasons

USUAL_ROWS = 200

_TAIL = 0.025  # on each side of an interval
_PRIOR_ROWS = 2  # that each topic has besides its checked ones, with the usual errors of all topics
_SHUFFLES = 10_000  # The rows that were read are no random ones if no shuffle is as uneven.
# With fewer agreements than this, and so many rows passed over, only the wrong rows were marked.
_FEW_AGREEMENTS, _MANY_GAPS = 0.2, 1 / 3
_CONFUSIONS = 5
EVERY_ROW = -2  # in place of a topic


class Census(NamedTuple):
    """A corpus's rows by the model's topic. Then come the rows with no topic, and all rows."""

    open: np.ndarray  # those that a check may draw
    settled: np.ndarray  # the others: they taught the model, or have no text
    topics: Mapping[int, int]  # by key, for the sheet's rows that the corpus has


class Checked(NamedTuple):
    """The result of a check."""

    rows: int  # that judged the model
    accuracy: tuple[float, float, float]  # with its interval
    table: pa.Table  # a row for each topic, then each new class, and last for no topic
    confusions: list[tuple[str, str, int]]  # the model's name, the reader's, and how often
    documents: int  # of the corpus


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
    pool = np.flatnonzero(are_open(model, texts, text_keys(texts)))
    draws = draws_of(texts.take(pool).to_pylist(), ids.take(pool).to_pylist(), seed)
    return pool[np.argsort(draws, kind="stable")[:rows]]


def census_of(
    size: int, topics: np.ndarray, is_open: np.ndarray, keys: np.ndarray, counts: np.ndarray
) -> Census:
    """Count groups of rows, each with its key and a topic of `size`, FREE or EVERY_ROW."""
    places = np.where(topics < 0, size - 1 - topics, topics)
    in_open, settled = (
        np.bincount(places[each], counts[each], size + 2) for each in (is_open, ~is_open)
    )
    order = np.argsort(topics, kind="stable")  # Long texts may differ past the end of their key.
    return Census(
        in_open, settled, dict(zip(keys[order].tolist(), topics[order].tolist(), strict=True))
    )


def census_in_memory(model: Model, job: ModelJob, texts: pa.Array) -> Census:
    keys, state, pairs = text_keys(texts), job.prepare(), []
    for run in runs(texts):
        found = job.weigh(state, 1, null_where(oversized(texts[run]), texts[run])).counted().tocoo()
        pairs.append([run.start + found.row, found.col])
    (rows, topics), every = np.concatenate(pairs, axis=1), np.arange(len(texts))
    bare = np.setdiff1d(every, rows)
    topics = np.r_[topics, np.full(len(bare), FREE), np.full(len(texts), EVERY_ROW)]
    rows, is_open = np.r_[rows, bare, every], are_open(model, texts, keys)
    return census_of(model.size, topics, is_open[rows], keys[rows], np.ones(len(rows)))


def rows_to_read(
    model: Model, job: ModelJob, texts: pa.Array, *graphs: pa.Array
) -> tuple[np.ndarray, pa.Table]:
    """Return a check sheet's last columns for the drawn texts, and the text that each row is from.

    With a model by sentence, each of a text's clauses has a row for each of its themes.
    """
    names, rows = pa.array(model.shown_names(), pa.string()), np.arange(len(texts))
    if isinstance(job, MentionsJob):
        clauses, _, which, topics = job.labelled(job.prepare(), 1, texts)
        written = pa.concat_arrays([clauses.texts, texts.cast(clauses.texts.type)])
        bare = np.setdiff1d(np.arange(len(clauses.rows)), which)
        bare = np.r_[bare, len(clauses.rows) + np.setdiff1d(rows, clauses.rows)]
        which, topics = np.r_[which, bare], np.r_[topics, np.full(len(bare), FREE)]
        rows = np.r_[clauses.rows, rows][which]
        table = pd.DataFrame({"row": rows, "which": which, "topic": topics})
        table[TEXT] = written.take(which).to_pylist()
        table = table.sort_values(["row", "which"]).drop_duplicates(["row", TEXT, "topic"])
        rows, topics = table["row"].to_numpy(), table["topic"].to_numpy()
        columns = {DOCUMENT: document_marks(text_keys(texts)[rows]), TEXT: [*table[TEXT]]}
    else:
        found = job.weigh(job.prepare(), 1, texts, *graphs).counted().tocoo()
        topics = np.full(len(rows), FREE)
        topics[found.row], columns = found.col, {TEXT: texts}
    given = names.take(pa.array(topics, mask=topics == FREE))
    return rows, pa.table(columns | {GIVEN: given, CORRECT: pa.nulls(len(rows), pa.string())})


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
        if sheet.documents:  # The clauses of one document are alike, so one stands for it.
            _, firsts = np.unique(sheet.documents, return_index=True)
            topics, is_read = np.unique(topics[firsts], return_inverse=True)[1], is_read[firsts]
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
    if model.by_sentence != bool(sheet.documents):
        kind = "sentences, with the column 'document'" if model.by_sentence else "whole documents"
        raise InputError(f"This model needs a sheet of {kind}, as `check` draws it for this model.")
    if sheet.documents:
        return np.array(sheet.documents)
    return text_keys(sheet.array(model.vocabulary.lexicon.rules.ready_tokens))


def _clause_topics(job: MentionsJob, sheet: NamedRows, rows: list[int]) -> list[list[int]]:
    """Return the themes that the model now gives to each of these rows' clauses, its own last."""
    clauses, _, which, topics = job.labelled(job.prepare(), 1, sheet.array(False).take(rows))
    found: list[list[int]] = [[] for _ in rows]
    for row, topic in zip(clauses.rows[which].tolist(), topics.tolist(), strict=True):
        found[row].append(topic)
    return [each or [FREE] for each in found]


def _whole_documents(sheet: NamedRows, rows: list[int]) -> tuple[list[int], np.ndarray]:
    """Return those of the rows whose documents were read to the end, and number those."""
    table = pd.DataFrame({"key": sheet.documents, "text": sheet.texts, "given": sheet.given})
    table["copy"] = table.groupby([*table], dropna=False).cumcount()  # A text may be drawn twice.
    numbers = table.groupby(["key", "copy"]).ngroup().to_numpy()
    unread = {*np.delete(numbers, rows).tolist()}
    if not (rows := [row for row in rows if numbers[row] not in unread]):
        raise InputError(f"{sheet.place} has no document of which every row was read.")
    return rows, np.unique(numbers[rows], return_inverse=True)[1]


def _mentioned(documents: np.ndarray, topics: np.ndarray, size: int, no_reason: int) -> np.ndarray:
    """Return documents x classes: whether each mentions it. The last class is to mention none."""
    named, found = topics != FREE, np.zeros((documents.max() + 1, size), bool)
    counts = give_reasons(documents[named], topics[named], no_reason)
    found[documents[named][counts], topics[named][counts]] = True
    found[:, -1] = ~found.any(axis=1)
    return found


def _table(
    names: list[str], census: Census, shares: np.ndarray, given: np.ndarray, true: np.ndarray
) -> pa.Table:
    """Return a check's table. `shares` are of the open rows, and the rest are rows x classes."""
    in_open, settled = census.open, census.settled
    shares = (in_open[-1] * shares + settled[:-1]) / (in_open + settled)[-1]
    hits, drawn, found = (each.sum(axis=0) for each in (given & true, given, true))
    table = {
        "topic_name": names,
        "documents": (in_open + settled)[:-1].astype(np.int64),
        **dict(zip(("corrected_share", "low", "high"), shares, strict=True)),
        "precision": pa.array(hits / drawn.clip(1), mask=drawn == 0),
        "recall": pa.array(hits / found.clip(1), mask=found == 0),
        "checked_rows": found,
    }
    return pa.table(table)


def judge_by(
    model: Model, job: ModelJob, sheet: NamedRows, keys: np.ndarray, census: Census
) -> Checked:
    """Judge a model by a filled-in sheet, which an earlier state of it may have drawn."""
    known, names = model.known_names(), model.shown_names()
    answers, rows = sheet.answers(known), _judging_rows(model, sheet, keys, census)
    if isinstance(job, MentionsJob):
        rows, documents = _whole_documents(sheet, rows)
        present = _clause_topics(job, sheet, rows)
    else:
        present = [[census.topics[keys[row]]] for row in rows]
    new = sorted({name for row in rows if (name := answers[row])} - {*known, AGREED})
    if new:
        log.warning("The model has no topic for %d name(s): %s.", len(new), str(new)[1:-1])
    numbers = known | {name: [number] for number, name in enumerate(new, len(names))}
    names, drawn_as = [*names, *new, NO_TOPIC_NAME], sheet.given or [""] * len(sheet.texts)

    def compared(row: int, topics: list[int]) -> tuple[int, int]:
        """Return the model's topic for a row, and the right one."""
        name = answers[row]
        choices = topics[-1:] if name == AGREED else (numbers[name] if name else []) or [FREE]
        if right := [each for each in topics if each in choices]:
            return right[0], right[0]
        meant = [each for each in topics if each in known.get(drawn_as[row], ())]
        return (meant or topics)[-1], choices[0]

    given, true = np.transpose([*map(compared, rows, present)])
    agrees = [answers[row] == (drawn_as[row] or None) for row in rows] if sheet.given else []
    _refuse_unfair(
        sheet, agrees or (given == true).tolist(), any(answers[r] in known for r in rows)
    )
    size = len(names)
    in_open, settled = (np.insert(each, -2, [0] * len(new)) for each in census[:2])
    census = Census(in_open, settled, census.topics)
    by_model = census.open[:-1] / max(census.open[-1], 1)
    if isinstance(job, MentionsJob):  # Each theme is then a question of its own: mentioned, or not?
        owners = np.repeat(documents, [*map(len, present)])
        has = _mentioned(owners, np.concatenate(present), size, job.no_reason)
        should = _mentioned(documents, true, size, job.no_reason)
        answered = zip(by_model, has.T.astype(int), should.T.astype(int), strict=True)
        shares = np.array([corrected_shares(np.r_[1 - q, q], *own)[:, 1] for q, *own in answered]).T
    else:
        has, should = (each[:, None] % size == np.arange(size) for each in (given, true))
        shares = corrected_shares(by_model, given % size, true % size)
    pairs = Counter((names[a], names[b]) for a, b in zip(given, true, strict=True) if a != b)
    accuracy, low, high = _limits((given == true).sum(), np.array(len(rows))).tolist()
    confusions = [(*pair, count) for pair, count in pairs.most_common(_CONFUSIONS)]
    table, total = _table(names, census, shares, has, should), census.open[-1] + census.settled[-1]
    return Checked(len(rows), (accuracy, low, high), table, confusions, int(total))
