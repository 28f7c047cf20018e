"""The Python front: `topicscan.fit`, `topicscan.load`, and the models that they return."""

import html
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, reduce
from numbers import Integral
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from topicscan import workflows
from topicscan.input.lists import (
    LISTS,
    Texts,
    embedding_lists,
    id_strings,
    ids_of,
    texts_to_apply,
    texts_to_learn,
)
from topicscan.input.small_files import SmallFiles, program_location
from topicscan.input.small_tables import read_codebook
from topicscan.output.drafts import Target, publishing
from topicscan.registry import TOPIC_KINDS, WORD_TOPIC_KINDS, plan_learning, read_model
from topicscan.relevance.model import RelevanceModel
from topicscan.report.columns import ColumnInMemory
from topicscan.report.findings import Findings, Notes
from topicscan.report.formats import format_of, render, report_target, warn_of_losses
from topicscan.report.trends import Answers
from topicscan.sections import ClassifyMethod, Method
from topicscan.settings import own_settings, resolve_settings
from topicscan.spark.driver import CorpusFacts, announced, run_in_memory, sample_in_memory
from topicscan.text.rules import with_listed_stop_words
from topicscan.topics.base import clipped
from topicscan.topics.checks import (
    USUAL_ROWS,
    Checked,
    census_in_memory,
    drawn_in_memory,
    judge_by,
    nothing_to_draw,
    rows_to_read,
    sheet_keys,
)
from topicscan.topics.codebook import (
    CORRECT,
    DOCUMENT,
    GIVEN,
    TEXT,
    NamedRows,
    read_named_rows,
)
from topicscan.topics.edits import Changes, EditRequest, edit_model, keep_typed_names
from topicscan.topics.model import TopicModel as StoredTopics
from topicscan.topics.model import mention_rows, sheet_columns, sheet_names
from topicscan.topics.plan import TopicPlan
from topicscan.topics.storage import model_target
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.layout import find_column
from topicscan_udfs.runtime.jobs import ROW_ID, holds_tokens, null_where, oversized
from topicscan_udfs.runtime.jobs import TEXT as JOBS_TEXT
from topicscan_udfs.runtime.locations import Location
from topicscan_udfs.text.jobs import ModelJob
from topicscan_udfs.topics.jobs import CONFIDENCE

Kind = TypeVar("Kind", StoredTopics, RelevanceModel)
Rows: TypeAlias = pd.DataFrame | pa.Table | Mapping[str, Any] | str | os.PathLike[str]

Values: TypeAlias = Iterable[Any]
_TEXTS = "the texts"
_CHECK_COLUMNS = 5  # that `check` returns
_WORDS_SHOWN, _MOST_ROWS_SHOWN = 10, 300  # in a notebook

_ARGUMENT_OF: dict[str, str | None] = {
    "classify.min_confidence": "min_confidence",
    "embedding.column": "embeddings",
    "embedding.encoder": "encoder",
    "input.text_column": "texts",
    "input.where": None,
    "learn.examples": "examples",
    "learn.learner": "learner",
    "learn.split": "split",
    "learn.topics": "topics",
    "learn.sentences": "sentences",
    "report.by": "by",
    "report.score_column": "scores",
    "report.time_column": "times",
    "report.time_format": "time_format",
    "report.time_step": "time_step",
    "scan.method": "method",
    "scan.min_confidence": "min_confidence",
    "--from": "earlier",
    "--rows": "rows",
    "--overwrite": "overwrite=True",
    "--merge": "merge",
    "--drop": "drop",
    "--name": "names",
    "--reduce": "reduce",
    "--edits": "edits",
    "--name-with": "name_with",
    "--show-rows": "texts",
    "--undo": "undo",
}


@contextmanager
def spelling_arguments() -> Iterator[None]:
    """Raise the input's faults with the names of this front's arguments."""
    try:
        yield
    except InputError as error:
        message = error.spelt(lambda key: _ARGUMENT_OF.get(key, key))
        raise InputError(re.sub("^the ", "The ", message)) from None


@contextmanager
def _writing(target: Target, overwrite: bool) -> Iterator[Location]:
    with spelling_arguments(), publishing([target], [], overwrite) as [draft]:
        yield draft.folder


def _as_frame(table: pa.Table) -> "pd.DataFrame":
    return table.to_pandas(types_mapper={pa.int32(): pd.Int32Dtype()}.get)


def _as_html(table: "pd.DataFrame", caption: str) -> str:
    """Return a table for a notebook. No name or word becomes markup, nor a formula of MathJax's."""
    cells = table.astype(object).where(table.notna(), "")
    for name in table.select_dtypes("float"):
        cells[name] = table[name].map("{:.1%}".format)
    rows = cells.to_html(index=False, border=0, max_rows=_MOST_ROWS_SHOWN)
    return f'<div class="tex2jax_ignore mathjax_ignore">{rows}<p>{html.escape(caption)}</p></div>'


def _named_rows(rows: Rows, argument: str) -> NamedRows:
    if isinstance(rows, str | os.PathLike):
        return read_named_rows(os.fspath(rows), "sheet", SmallFiles())
    try:
        frame = rows.to_pandas() if hasattr(rows, "to_pandas") else pd.DataFrame(rows)
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument} must be a DataFrame or a file's path: {error}") from None
    frame, headings = frame.astype(object).where(frame.notna(), None), [*map(str, frame.columns)]
    found = {
        name: find_column(name, headings, argument) for name in (TEXT, GIVEN, CORRECT, DOCUMENT)
    }
    if found[TEXT] is None:
        raise InputError(f"{argument} needs the column {TEXT!r}. It has {headings}.")
    columns = {name: frame.iloc[:, at].tolist() for name, at in found.items() if at is not None}
    columns[TEXT] = [
        [*t] if pd.api.types.is_list_like(t) else None if t is None else str(t)
        for t in columns[TEXT]
    ]
    return NamedRows.of(columns, argument)


def _values(given: Values, argument: str, size: int) -> pa.Array:
    """Return a list or a column as an Arrow array. Values of mixed types are taken as text."""
    if not pd.api.types.is_list_like(given):
        raise InputError(f"{argument} takes a value for each text, such as a DataFrame's column.")
    if isinstance(given, pa.Array | pa.ChunkedArray):
        given = given.to_pandas()
    series = given if isinstance(given, pd.Series) else pd.Series(list(given))
    if len(series) != size:
        raise InputError(f"There are {size:,} texts, but {argument} has {len(series):,} values.")
    try:
        values = pa.array(series.astype(object) if series.dtype == "category" else series)
    except pa.ArrowException:
        values = None
    if values is None or pa.types.is_null(values.type) or hasattr(values.type, "storage_type"):
        values = pa.array(series.astype(str), pa.string(), mask=series.isna().to_numpy())
    return pa.chunked_array(
        values if isinstance(values, pa.ChunkedArray) else [values]
    ).combine_chunks()


def _planned(
    rows: pa.Table, times: Any, by: Any, scores: Any, **options: object
) -> tuple[pa.Table, Notes]:
    """Add a report's columns to the rows, and plan its notes. A Series gives a column its name."""
    columns: dict[str, pa.Array] = {}

    def added(given: Any, argument: str, name: object = None) -> str | None:
        if given is None:
            return None
        name = str(name or getattr(given, "name", None) or argument)
        values = _values(given, argument, len(rows))
        while not columns.setdefault(name, values).equals(values):
            name += f" ({argument})"
        return name

    several = by.items() if isinstance(by, Mapping | pd.DataFrame) else [(None, by)]
    options |= {"time_column": added(times, "times"), "score_column": added(scores, "scores")}
    options["by"] = [*filter(None, (added(each, "by", name) for name, each in several))]
    with spelling_arguments():
        report = resolve_settings(flags={f"report.{k}": (k, v) for k, v in options.items()}).report
        notes = Notes.plan(_TEXTS, lambda n: ColumnInMemory(n, _TEXTS, columns[n]), report, None)
    return pa.table(columns | dict(zip(rows.column_names, rows, strict=True))), notes


class _LoadedModel(Generic[Kind]):
    """A model that needs no JVM. Threads may share one."""

    def __init__(self, model: Kind) -> None:
        self._model: Kind = model
        self._prepared: dict[tuple[type, str | None], Any] = {}  # by the job and the method

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.model_id}>"

    def __reduce__(self) -> tuple[type, tuple[Kind]]:
        return type(self), (self._model,)

    @property
    def model_id(self) -> str:
        """The id that outputs of this model record."""
        return self._model.model_id

    @cached_property
    def vocabulary(self) -> list[str]:
        """The words, in the order of `topic_word`'s columns."""
        return list(self._model.vocabulary.words)

    @cached_property
    def topic_word(self) -> np.ndarray:
        """p(word | topic), or p(word | class), with a row for each. Each row sums to 1."""
        return self._model.topic_word()

    def _job(self, **arguments: Any) -> tuple[ModelJob, Any]:
        """Return the job for a method's arguments, and what it has prepared."""
        model = self._model
        flags = {
            name if name == "seed" else f"{model.SECTION}.{name}": (name, value)
            for name, value in arguments.items()
        }
        corpus = CorpusFacts("the texts", model.vocabulary.lexicon.rules.ready_tokens)
        with spelling_arguments():
            job = model.job(corpus, resolve_settings(flags=flags).for_model(model))
        if (key := (type(job), arguments.get("method"))) not in self._prepared:
            self._prepared[key] = job.prepare()
        return job, self._prepared[key]

    def _array(self, texts: Texts) -> pa.Array:
        return texts_to_apply(texts, self._model.vocabulary.lexicon.rules.ready_tokens)

    def _weights(self, texts: Texts, **arguments: Any) -> np.ndarray:
        (job, prepared), array = self._job(**arguments), self._array(texts)
        return job.weigh(prepared, 1, null_where(oversized(array), array)).weights

    def rows_to_check(
        self, texts: Texts, rows: int = USUAL_ROWS, *, seed: int = 0
    ) -> "pd.DataFrame":
        """Draw random texts that did not teach the model, as `topicscan check` does.

        The columns are `id`, `text`, `topic_name` and an empty `correct_topic`. Fill that in with
        "ok", the right name, or "none". Then give the frame to `check`, or to `fit` as `examples`.
        With a model by sentence, the rows are the texts' clauses, and have a column `document`.
        """
        array: pa.Array = self._array(texts)
        with spelling_arguments():
            drawn = drawn_in_memory(self._model, array, id_strings(texts, len(array)), rows, seed)
        if not len(drawn):
            raise nothing_to_draw("The list")
        which, sheet = rows_to_read(self._model, self._job()[0], array.take(drawn))
        ids = [*ids_of(texts, len(array))]
        return pd.DataFrame({"id": [ids[row] for row in drawn[which]]} | sheet.to_pydict())

    def _checked(self, texts: pa.Array, checked: Rows) -> Checked:
        model, sheet, (job, _) = self._model, _named_rows(checked, "checked"), self._job()
        keys = sheet_keys(model, sheet)
        return judge_by(model, job, sheet, keys, census_in_memory(model, job, texts))

    def check(self, texts: Texts, checked: Rows) -> "pd.DataFrame":
        """Correct the model's counts of the texts, by a random sample of them that was checked.

        `checked` is a DataFrame or a file with `text` and `correct_topic`. The result has each
        `topic_name` with the model's `documents`, the `corrected_share`, and its 95% interval from
        `low` to `high`. Its `attrs` have the `accuracy`, and by name the `precision` and `recall`.
        """
        found = self._checked(self._array(texts), checked)
        frame, columns = _as_frame(found.table).iloc[:, :_CHECK_COLUMNS], found.table.to_pydict()
        frame.attrs = {
            "rows": found.rows,
            "accuracy": found.accuracy[0],
            "confusions": found.confusions,
        }
        for name in ("precision", "recall"):
            frame.attrs[name] = dict(zip(columns[GIVEN], columns[name], strict=True))
        return frame


class TopicModel(_LoadedModel[StoredTopics]):
    """A topic model that `topicscan.fit` returns, or that `learn` or `gtrf` wrote."""

    @cached_property
    def topic_names(self) -> list[str]:
        """The topics' names, as the model's names.json gives them."""
        return list(self._model.names)

    def topics(self) -> "pd.DataFrame":
        """Return each `topic` with its `topic_name`, `documents`, their `share`, and its `words`.

        The documents are the sample's. If some got no topic, a last row counts them. A model of
        release 0.1 has no counts, so those are missing, and there is a `share_of_words`.
        """
        legend = self._model.legend().rename_columns({"top_words": "words"})
        if counts := self._model.sample_counts():
            return _as_frame(counts.added_to(legend).drop_columns("share_of_words"))
        unknown = [pa.nulls(len(legend), pa.float64())]
        return _as_frame(legend.add_column(2, "documents", unknown).add_column(3, "share", unknown))

    def _repr_html_(self) -> str:
        table = self.topics().dropna(axis="columns", how="all")
        return _as_html(table, f"{self!r} {self._model.counts_note()}")

    def infer(
        self,
        texts: Texts,
        *,
        method: Method | None = None,
        seed: int | None = None,
        min_confidence: float | None = None,
    ) -> np.ndarray:
        """Return the n x K float32 mixtures of `topicscan scan`, with NaN where it writes null.

        `method` and `seed` are the scan's `--method` and `--seed`. A graph model uses neither: it
        parses the texts as its own were parsed. With `min_confidence=0`, no text is left unsure.
        """
        return self._weights(texts, method=method, seed=seed, min_confidence=min_confidence)

    def label(
        self, texts: Texts, *, method: Method | None = None, min_confidence: float | None = None
    ) -> "pd.DataFrame":
        """Return a row for each text, with its two largest topics. A Series keeps its index.

        A text that fits no theme is `unsure`. `min_confidence` replaces the model's own limit, and
        adds the column `confidence`. At 0, every text with a known word gets its topics.
        """
        array = self._array(texts)
        job, prepared = self._job(method=method, min_confidence=min_confidence, top=2)
        rows = run_in_memory(job, prepared, array)
        names = sheet_names(CONFIDENCE in rows.column_names, self._model.by_sentence)
        sheet = _as_frame(pa.table(sheet_columns(rows, self.topic_names), names))
        ids = ids_of(texts, len(array))
        sheet.insert(0, "id", list(ids))
        return sheet.set_axis(ids)

    def mentions(self, texts: Texts, *, min_confidence: float | None = None) -> "pd.DataFrame":
        """Return a row for each mention, for a model that was learnt with `sentences=True`.

        The columns are `id`, `start`, `end`, `top_topic`, `topic_name` and `top_weight`. The
        mention is `text[start:end]`.
        """
        if not self._model.by_sentence:
            raise InputError("mentions needs a model that was learnt with sentences=True.")
        array = self._array(texts)
        rows = run_in_memory(*self._job(min_confidence=min_confidence, top=1), array)
        found, ids = _as_frame(mention_rows(rows, self.topic_names)), [*ids_of(texts, len(array))]
        return found.assign(row=[ids[row] for row in found["row"]]).rename(columns={"row": "id"})

    def _rows(self, texts: Texts) -> pa.Table:
        array = self._array(texts)
        return pa.table({JOBS_TEXT: array, ROW_ID: id_strings(texts, len(array))})

    def _findings(self, rows: pa.Table, notes: Notes) -> Findings:
        return notes.findings_in_memory(*self._job(), self._model.size, rows)

    def quotes(self, texts: Texts, n: int = 3) -> "pd.DataFrame":
        """Return up to `n` typical and varied texts of each topic, as a report shows them.

        The columns are `topic`, `topic_name`, `id`, `quote` and `weight`. A long text is cut to the
        passage that shows most of its topic.
        """
        if not isinstance(n, Integral) or n < 1:
            raise InputError(f"n must be a whole number of 1 or more, not {n!r}.")
        rows = self._rows(texts)
        ids = map(clipped, rows[ROW_ID].to_pylist())
        id_of = dict(zip(ids, ids_of(texts, len(rows)), strict=True))
        found = self._findings(rows, Notes(_TEXTS, least_examples=int(n)))
        quoted = [
            (topic, self.topic_names[topic], id_of[each.id], each.passage, each.weight)
            for topic, examples in enumerate(found.examples)
            for each in examples[:n]
        ]
        return pd.DataFrame(quoted, columns=["topic", "topic_name", "id", "quote", "weight"])

    def trends(
        self,
        texts: Texts,
        times: Values | None,
        by: Values | Mapping[str, Values] | None = None,
        scores: Values | None = None,
        *,
        time_format: str | None = None,
        time_step: str | None = None,
    ) -> "pd.DataFrame":
        """Return a row for each topic that says whether it grew, as a report's Trends tab does.

        `times`, `by` and `scores` have a value for each text. Several columns for `by` go in a
        DataFrame or a dict. With `scores`, each row also has the topic's mean score, and `times`
        may be None. The `verdict` is rising, falling, due to the mix, due to copies, or no clear
        change.
        """
        rows = self._rows(texts)
        planned = _planned(rows, times, by, scores, time_format=time_format, time_step=time_step)
        tables = Answers.of(self._findings(*planned), self.topic_names).tables()
        if times is not None and "trends" not in tables:
            raise InputError("The times are all in one period, so there is nothing to compare.")
        if not tables:
            raise InputError("trends needs times, or scores.")
        return reduce(pd.merge, map(_as_frame, tables.values()))

    def edit(
        self,
        *,
        merge: Sequence[Sequence[int]] = (),
        drop: Sequence[int] = (),
        names: Mapping[int, str] | None = None,
        reduce: int | None = None,
        edits: str | os.PathLike[str] | None = None,
        name_with: str | None = None,
        texts: Texts | None = None,
        undo: bool = False,
    ) -> "TopicModel":
        """Return the model that `topicscan edit` would write. This one stays as it is.

        The numbers are this model's. The topics that are left are numbered from 0, in their order.
        With `texts`, the language model `name_with` is also sent a few of them for each topic.
        """
        changes = Changes(merge, drop, {} if names is None else names, reduce)
        with spelling_arguments():
            file = program_location(edits) if edits else None
            shown = None if texts is None else pa.chunked_array([self._array(texts)])
            request = EditRequest(changes, file, name_with, undo, texts=shown)
            return TopicModel(edit_model(self._model, request))

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the folder that the commands and `topicscan.load` read."""
        target = model_target(program_location(path))
        with _writing(target, overwrite) as location:
            keep_typed_names(self._model, target.location, TOPIC_KINDS)
            self._model.write(location)

    def report(
        self,
        path: str | os.PathLike[str],
        texts: Texts | None = None,
        times: Values | None = None,
        by: Values | Mapping[str, Values] | None = None,
        scores: Values | None = None,
        *,
        time_format: str | None = None,
        time_step: str | None = None,
        checked: Rows | None = None,
        snippets: bool = True,
        overwrite: bool = False,
    ) -> None:
        """Write what `topicscan report` does. The texts give it shares and examples.

        `times`, `by` and `scores` are as for `trends`. With rows of the texts that were `checked`,
        it also shows the corrected counts.
        """
        kind, findings = format_of(os.fspath(path)), None
        has_trends = any(each is not None for each in (times, by, scores))
        if (checked is not None or has_trends) and texts is None:
            raise InputError("checked, times, by and scores need the texts that they are of.")
        with _writing(report_target(program_location(path)), overwrite) as location:
            if texts is not None:
                options = {"time_format": time_format, "time_step": time_step, "snippets": snippets}
                rows, notes = _planned(self._rows(texts), times, by, scores, **options)
                findings, array = self._findings(rows, notes), rows[JOBS_TEXT].combine_chunks()
                if checked is not None:
                    findings = findings._replace(checked=self._checked(array, checked))
            location.write(render(kind, self._model, findings, None))
            warn_of_losses(program_location(path), texts is not None, has_trends)


class ClassModel(_LoadedModel[RelevanceModel]):
    """A classifier that `topicscan relevance` wrote."""

    @cached_property
    def labels(self) -> list[str] | list[int]:
        """The classes' labels, in the order of `topic_word`'s rows and of `infer`'s columns."""
        return self._model.labels.to_pylist()

    def _repr_html_(self) -> str:
        table = pd.DataFrame(self._model.table_rows(_WORDS_SHOWN))
        return _as_html(table, f"{self!r} The shares are of the labelled documents.")

    def infer(
        self,
        texts: Texts,
        *,
        method: ClassifyMethod = "linear",
        min_confidence: float | None = None,
    ) -> np.ndarray:
        """Return the n x C float32 scores of `topicscan classify`, with NaN for its nulls.

        With `min_confidence=0`, no text is left unsure.
        """
        return self._weights(texts, method=method, min_confidence=min_confidence)


def load(path: str | os.PathLike[str]) -> TopicModel | ClassModel:
    model: Any = read_model(program_location(path))
    return TopicModel(model) if model.SECTION == "scan" else ClassModel(model)


_NAME = "the list of texts"


def _codebook(given: Any) -> dict[str, str]:
    if isinstance(given, str | os.PathLike):
        return read_codebook(program_location(given), "utf-8")
    if hasattr(given, "columns"):
        raise InputError(
            "seed_words takes a dict. Of a DataFrame, give dict(zip(names, descriptions))."
        )
    is_keyed = isinstance(given, Mapping) or (
        isinstance(given, pd.Series) and pd.api.types.is_string_dtype(given.index.dtype)
    )
    codebook = {}
    for name, words in (given if is_keyed else dict.fromkeys(given)).items():
        parts: list[Any] = (
            [*cast(Any, words)]
            if pd.api.types.is_list_like(words)
            else []
            if pd.isna(words)
            else [words]
        )
        if not (isinstance(name, str) and name.strip() and all(isinstance(p, str) for p in parts)):
            raise InputError(
                f"seed_words takes names with their descriptions, not {name!r}: {words!r}."
            )
        codebook[name.strip()] = ", ".join(parts).strip() or name.strip()
    return codebook


class Teaching(NamedTuple):
    """The arguments of `fit` that bring the user's own categories."""

    seed_words: Any
    earlier: TopicModel | None
    examples: Rows | None
    split: Mapping[int, int | None] | None

    def plan(self, corpus: CorpusFacts, flags: Mapping[str, tuple[str, Any]]) -> TopicPlan:
        earlier = self.earlier._model if isinstance(self.earlier, TopicModel) else None
        if self.earlier is not None and type(earlier) not in WORD_TOPIC_KINDS:
            raise InputError(
                "earlier must be a model from `fit` or `learn`. `load` opens a stored one."
            )
        if earlier:  # It may have been learnt by passes, which need Spark.
            flags = {"learn.passes": ("earlier", 0), **flags}
        if self.split is not None:
            if not isinstance(self.split, Mapping):
                raise InputError(f"split takes a dict such as {{0: 8}}, not {self.split!r}.")
            splits = [
                f"{k}" if parts is None else f"{k}={parts}" for k, parts in self.split.items()
            ]
            flags = {**flags, "learn.split": ("split", splits)}
        examples = None if self.examples is None else _named_rows(self.examples, "examples")
        plan = plan_learning(corpus, resolve_settings(flags=flags), SmallFiles(), earlier, examples)
        return (
            plan
            if self.seed_words is None
            else plan._replace(seed_words=_codebook(self.seed_words))
        )


def fit_texts(
    texts: Texts,
    embeddings: Any,
    stop_words: Iterable[str] | None,
    teaching: Teaching,
    arguments: Mapping[str, Any],
    more: Mapping[str, Any],
) -> TopicModel:
    """Learn a model in memory. Both mappings go by the settings' keys, and None means not set."""
    flags = own_settings({key: more[key] for key in more if key != LISTS}) | {
        key: (key.rpartition(".")[2], value)
        for key, value in arguments.items()
        if value is not None
    }
    if embeddings is not None:
        flags["embedding.column"] = "embeddings", "embeddings"
    with spelling_arguments():
        array = texts_to_learn(texts, more.get(LISTS))
        plan = teaching.plan(CorpusFacts(_NAME, holds_tokens(array.type)), flags)
        if stop_words is not None:
            plan = plan._replace(rules=with_listed_stop_words(plan.rules, stop_words))
        if plan.encoder and (fault := plan.encoder.lacking()):
            raise InputError(fault)
        ids = id_strings(texts, len(array))
        sample, rows = sample_in_memory(array, ids, _NAME, plan.options, plan.seed)
        if embeddings is not None:
            vectors = embedding_lists(embeddings, len(array)).take(rows[: plan.embedding.docs])
            sample = sample._replace(vectors=pa.chunked_array([vectors]))
        return TopicModel(workflows.fit(announced(sample), plan))
