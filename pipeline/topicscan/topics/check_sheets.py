"""A check over a whole corpus: draw its rows into a sheet, and count the corpus to judge by one."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column
from pyspark.sql import functions as F

from topicscan.input.lists import BETWEEN_PASSAGES
from topicscan.input.source import Source
from topicscan.output.drafts import Draft
from topicscan.output.rows import set_rejects_aside
from topicscan.output.sheet_formats import Page
from topicscan.output.sheets import as_cells, cut_to_fit, write_pages
from topicscan.sections import JobSettings
from topicscan.spark.cluster import from_arrow, spark_progress, to_arrow
from topicscan.spark.jobs import Corpus, check_no_collision, draw_of, is_usable, run_over
from topicscan.topics import codebook
from topicscan.topics.base import Model
from topicscan.topics.checks import (
    Checked,
    census_of,
    judge_by,
    nothing_to_draw,
    settled_keys,
    sheet_keys,
)
from topicscan.topics.codebook import AGREES, CORRECT, GIVEN, NONE, NamedRows, read_named_rows
from topicscan_udfs.kernels.documents import FREE
from topicscan_udfs.readers.layout import plain_name
from topicscan_udfs.runtime.jobs import TEXT

_KEY, _IS_OPEN, _DRAW, _CELL = "_key", "_is_open", "_draw", "_cell"
_CHOICES = {AGREES: "The row's topic_name is right.", NONE: "The row has no topic."}


def key_column() -> Column:
    """Return the key of each row's text, as `text_keys` does."""
    start = F.substring(F.concat_ws("", TEXT), 1, 2 * codebook.KEY_CHARACTERS)
    kept = F.substring(
        F.regexp_replace(start, codebook.KEY_IGNORES, ""), 1, codebook.KEY_CHARACTERS
    )
    return F.xxhash64(kept).bitwiseAND(codebook.KEY_MASK)


def _marked(corpus: Corpus, model: Model, wanted: np.ndarray) -> Corpus:
    """Add _IS_OPEN, and _KEY where the key is a `wanted` one."""
    keys = np.union1d(settled_keys(model), wanted).astype(np.int64)
    marks = pa.table({_KEY: keys, _IS_OPEN: ~np.isin(keys, settled_keys(model))})
    marks = F.broadcast(from_arrow(corpus.spark, marks))
    frame = corpus.frame.join(marks, key_column() == F.col(_KEY), "left")
    is_open = F.coalesce(_IS_OPEN, F.lit(True)) & F.coalesce(is_usable(corpus), F.lit(False))
    return replace(corpus, frame=frame.withColumn(_IS_OPEN, is_open))


def write_check_sheet(
    source: Source, model: Model, settings: JobSettings, size: int, name: str, draft: Draft
) -> int:
    """Draw a random sample that did not teach the model, and return how many rows it has."""
    set_rejects_aside(source)
    corpus, sheet = source.corpus, model.sheet(settings)
    texts = {*map(plain_name, [codebook.TEXT, *source.text_names])}
    kept = [corpus.copied[0], *(n for n in corpus.copied[1:] if plain_name(n) not in texts)]
    check_no_collision(replace(corpus, copied=kept), [codebook.TEXT, GIVEN, CORRECT])
    rows = _marked(corpus, model, np.zeros(0, np.int64)).frame.where(_IS_OPEN)
    rows = rows.withColumn(_DRAW, draw_of(corpus, settings.seed or 0)).orderBy(_DRAW).limit(size)
    text = cut_to_fit(F.concat_ws(" " if corpus.ready_tokens else BETWEEN_PASSAGES, TEXT))
    drawn = as_cells(
        replace(corpus, frame=rows.withColumn(_CELL, text), copied=[*kept, _CELL, _DRAW])
    )
    with spark_progress(source.spark, "Drawing the rows to check"):
        found = to_arrow(run_over(drawn, sheet.output.job(corpus.facts)).rows).sort_by(_DRAW)
    if not len(found):
        raise nothing_to_draw(corpus.name)
    names = model.shown_names()
    given = pa.array(names).take(
        pc.index_in(found[sheet.names[0]], sheet.legend[0].combine_chunks())
    )
    headings = [*kept, codebook.TEXT, GIVEN, CORRECT]
    table = pa.table(
        [*found.columns[: len(kept) + 1], given, pa.nulls(len(found), pa.string())], headings
    )
    words = next(column for column in reversed(sheet.legend.columns) if column.type == pa.string())
    choices = pa.table(
        {"choice": [*_CHOICES, *names], "meaning": [*_CHOICES.values(), *words.to_pylist()]}
    )
    pages = [
        Page("check", headings, [table], choices=("choices", len(choices))),
        Page("choices", choices.column_names, [choices]),
    ]
    write_pages(pages, name, draft)
    return len(found)


def read_check_sheet(source: Source, path: str) -> NamedRows:
    return read_named_rows(path, "check sheet", source.small_files, source.settings.text_columns)


def check_corpus(source: Source, model: Model, settings: JobSettings, path: str) -> Checked:
    """Judge a model by a filled-in sheet, and correct its counts of INPUT. That takes one pass."""
    sheet, answers = read_check_sheet(source, path), model.sheet(settings)
    keys = sheet_keys(model, sheet)
    corpus = replace(_marked(source.corpus, model, keys), copied=[_KEY, _IS_OPEN])
    rows = run_over(corpus, answers.output.job(corpus.facts)).rows
    with spark_progress(source.spark, "Counting each topic's documents"):
        groups = to_arrow(rows.groupBy(answers.names[0], _IS_OPEN, _KEY).count())
    topics = pc.index_in(groups[0], answers.legend[0].combine_chunks()).fill_null(FREE)
    columns = topics, groups[_IS_OPEN], groups[_KEY].fill_null(-1), groups["count"]
    return judge_by(model, sheet, keys, census_of(model.size, *map(np.asarray, columns)))


def write_counts(checked: Checked, name: str, draft: Draft) -> None:
    write_pages([Page("counts", checked.table.column_names, [checked.table], "0.0%")], name, draft)
