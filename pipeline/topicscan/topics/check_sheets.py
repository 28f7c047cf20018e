"""A check over a whole corpus: draw its rows into a sheet, and count the corpus to judge by one."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import Column
from pyspark.sql import functions as F

from topicscan.input.source import Source
from topicscan.output.drafts import Draft
from topicscan.output.rows import set_rejects_aside
from topicscan.output.sheet_formats import Page
from topicscan.output.sheets import as_cells, cut_cells, write_pages
from topicscan.sections import JobSettings
from topicscan.spark.cluster import from_arrow, spark_progress, to_arrow
from topicscan.spark.jobs import (
    Corpus,
    check_no_collision,
    column,
    draw_of,
    fetch,
    is_usable,
    run_over,
)
from topicscan.topics import codebook
from topicscan.topics.base import Model
from topicscan.topics.checks import (
    EVERY_ROW,
    Census,
    Checked,
    census_in_memory,
    census_of,
    drawn_in_memory,
    judge_by,
    nothing_to_draw,
    rows_to_read,
    settled_keys,
    sheet_keys,
)
from topicscan.topics.codebook import AGREES, NONE, NamedRows, read_named_rows
from topicscan_udfs.kernels.documents import FREE
from topicscan_udfs.readers.layout import plain_name
from topicscan_udfs.runtime.jobs import GRAPH, ROW_ID, SOURCE, TEXT, holds_tokens
from topicscan_udfs.topics.mentions import MENTIONS

_KEY, _IS_OPEN, _DRAW = "_key", "_is_open", "_draw"
_CHOICES = {AGREES: "The row's topic_name is right.", NONE: "The row has no topic."}


class _Kept(NamedTuple):
    name: str
    copied: Sequence[str]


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


def _drawn_in_spark(corpus: Corpus, model: Model, size: int, seed: int) -> pa.Table:
    rows = _marked(corpus, model, np.zeros(0, np.int64)).frame.where(_IS_OPEN)
    rows = rows.withColumn(_DRAW, draw_of(corpus, seed)).orderBy(_DRAW).limit(size)
    also = [TEXT, SOURCE, _DRAW, *([GRAPH] if corpus.parser else [])]
    cells = as_cells(replace(corpus, frame=rows)).frame.select(*map(column, corpus.copied), *also)
    with spark_progress(corpus.spark, "Drawing the rows to check"):
        return fetch(cells).sort_by(_DRAW)


def write_check_sheet(
    source: Source, model: Model, settings: JobSettings, size: int, name: str, draft: Draft
) -> int:
    """Draw a random sample that did not teach the model, and return how many rows it has."""
    set_rejects_aside(source)
    texts, seed = {*map(plain_name, [codebook.TEXT, *source.text_names])}, settings.seed or 0
    kept = [source.copied[0], *(n for n in source.copied[1:] if plain_name(n) not in texts)]
    if table := source.table:
        rows = table[TEXT].combine_chunks(), table[ROW_ID].combine_chunks().cast(pa.string())
        found = table.take(drawn_in_memory(model, *rows, size, seed))
    else:
        found = _drawn_in_spark(replace(source.corpus, copied=kept), model, size, seed)
    if not len(found):
        raise nothing_to_draw(source.path)
    read = (found[each].combine_chunks() for each in (TEXT, GRAPH) if each in found.column_names)
    which, sheet = rows_to_read(model, model.job(source.facts, settings), *read)
    check_no_collision(_Kept(source.path, kept), sheet.column_names)
    if holds_tokens((cells := sheet[codebook.TEXT]).type):
        cells = pa.chunked_array([[" ".join(filter(None, each)) for each in cells.to_pylist()]])
    sheet = sheet.set_column(sheet.num_columns - 3, codebook.TEXT, cut_cells(cells))
    headings = [*kept, *sheet.column_names]
    sheet = pa.table([*found.select(kept).take(which), *sheet], headings)
    legend = model.sheet(settings).legend
    words = next(each for each in reversed(legend.columns) if each.type == pa.string())
    meanings = [*_CHOICES.values(), *words.to_pylist()]
    choices = pa.table({"choice": [*_CHOICES, *model.shown_names()], "meaning": meanings})
    pages = [
        Page("check", headings, [sheet], choices=("choices", len(choices))),
        Page("choices", choices.column_names, [choices]),
    ]
    write_pages(pages, name, draft)
    return len(sheet)


def read_check_sheet(source: Source, path: str) -> NamedRows:
    return read_named_rows(path, "check sheet", source.small_files, source.settings.text_columns)


def _census_in_spark(
    source: Source, model: Model, settings: JobSettings, keys: np.ndarray
) -> Census:
    corpus = replace(_marked(source.corpus, model, keys), copied=[_KEY, _IS_OPEN])
    answers = model.sheet(settings)
    rows, best = run_over(corpus, answers.output.job(corpus.facts)).rows, F.array(answers.names[0])
    if model.by_sentence:
        best = F.coalesce(F.array_distinct(f"{MENTIONS}.top_topic"), best)
    rows = rows.select(F.posexplode(best), _IS_OPEN, _KEY)
    with spark_progress(source.spark, "Counting each topic's documents"):
        groups = to_arrow(
            rows.groupBy("col", _IS_OPEN, _KEY).agg(F.count("*"), F.count_if(F.col("pos") == 0))
        )
    topics = pc.index_in(groups[0], answers.legend[0].combine_chunks()).fill_null(FREE)
    is_open, own_keys = (
        np.tile(each, 2) for each in (groups[_IS_OPEN], groups[_KEY].fill_null(-1))
    )
    topics, counts = np.r_[topics, [EVERY_ROW] * len(groups)], np.r_[groups[3], groups[4]]
    return census_of(model.size, topics, is_open, own_keys, counts)


def check_corpus(source: Source, model: Model, settings: JobSettings, path: str) -> Checked:
    """Judge a model by a filled-in sheet, and correct its counts of INPUT. That takes one pass."""
    sheet, job = read_check_sheet(source, path), model.job(source.facts, settings)
    keys = sheet_keys(model, sheet)
    if table := source.table:
        census = census_in_memory(model, job, table[TEXT].combine_chunks())
    else:
        census = _census_in_spark(source, model, settings, keys)
    return judge_by(model, job, sheet, keys, census)


def write_counts(checked: Checked, name: str, draft: Draft) -> None:
    write_pages([Page("counts", checked.table.column_names, [checked.table], "0.0%")], name, draft)
