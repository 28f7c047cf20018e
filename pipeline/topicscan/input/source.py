"""Open an INPUT: choose its reader, apply --where, and pick out the id, text and kept columns."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
from pyspark.errors import AnalysisException, SparkRuntimeException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from topicscan.input.columns import (
    TextColumns,
    check_depth,
    embeddings_in,
    join_labels,
    label_lists,
    nested_columns,
    with_checked_dates,
)
from topicscan.input.direct import DirectInput, direct_input
from topicscan.input.files import (
    DERIVED_ID,
    FROM_FOLDERS,
    RESERVED,
    Files,
    Table,
    invalid_strings,
    is_table,
    mentions,
    read_conllu,
    read_delimited,
    read_texts,
)
from topicscan.input.json_files import has_lines, read_json_lines
from topicscan.input.parquet import footers, read_parquet
from topicscan.input.shards import (
    Listing,
    Shard,
    is_compressed,
    list_shards,
    partition_of,
    read_table_folder,
    total_size,
)
from topicscan.input.small_files import SmallFiles, read_record
from topicscan.input.workbooks import read_workbooks
from topicscan.sections import InputSettings
from topicscan.spark.cluster import analysed, cluster_cores, first_sentence, from_arrow, is_local
from topicscan.spark.driver import CorpusFacts, Summary
from topicscan.spark.jobs import Corpus, column, corpus_of
from topicscan.spark.progress import log
from topicscan.spark.storage import LocalFiles, Storage, storage_of
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.readers.graphs import GRAPH_COLUMNS, WORDS
from topicscan_udfs.readers.layout import find_column, require_column
from topicscan_udfs.readers.text_files import is_utf8
from topicscan_udfs.runtime.jobs import EMBEDDING, FAULT, GRAPH, LABELS, SOURCE, STATUS
from topicscan_udfs.runtime.locations import Location, tree, visible_trees

GRAPHS = "graphs"  # the kind of output that `parse` writes
MATCHES = "_matches"  # the column of whether a row meets --where

_READERS = {
    "parquet": read_parquet,
    "jsonl": read_json_lines,
    "csv": read_delimited,
    "tsv": read_delimited,
    "xlsx": read_workbooks,
    "txt": read_texts,
    "conllu": read_conllu,
}
_LEAST_FAIR_SHARDS = 20  # A sample from fewer may not stand for the input.
# Below these sizes a shuffle costs more than it gains. Parquet is far quicker to read.
_LEAST_TEXT_BYTES, _LEAST_PARQUET_BYTES = 1 << 20, 16 << 20
_BYTES_PER_TASK = 64 << 20
_SMALL_BYTES = 16 << 20  # The driver labels so much in less time than Spark takes to start.


def is_small_file(path: str) -> bool:
    """Tell whether a path is that of a small file on this machine, which is not compressed."""
    is_plain = os.path.isfile(path) and not (is_table(path) or is_compressed(path))
    return is_plain and os.path.getsize(path) <= _SMALL_BYTES


def _graphs_record(root: Location) -> Summary | None:
    """Return the input's record, if it is a folder of graphs or a partition of one."""
    while "=" in root.name and not read_record(root):
        root = root.parent
    record = read_record(root)
    return record if record and record["kind"] == GRAPHS else None


def graph_column() -> Column:
    """Return GRAPH, from the columns that `parse` gives."""
    return F.struct(STATUS, *GRAPH_COLUMNS.names[1:])


def choose_shards(shards: Sequence[Shard], budget: float, seed: int) -> list[Shard]:
    """Draw about `budget` bytes of shards, so that every document has the same probability.

    Shards are taken at even steps through a list ordered by folder and size. Each folder thus gives
    its share, and a corpus that is sorted by theme is covered from end to end.
    """
    total = total_size(shards)
    if total <= budget:
        return list(shards)

    def order(shard: Shard) -> tuple[str, int, str]:
        return shard.location.parent.path, shard.size.bit_length(), shard.relative

    ordered = sorted((shard for shard in shards if shard.size), key=order)
    step = min(total / budget, len(ordered))
    positions = np.arange(np.random.default_rng(seed).uniform(0, step), len(ordered), step)
    return [ordered[int(position)] for position in positions]


def _report_choice(chosen: Sequence[Shard], shards: Sequence[Shard], budget: float) -> float:
    """Log which part of the input a sample is from, and return its share of the bytes."""
    size = total_size(chosen)
    coverage = size / max(1, total_size(shards))
    part = f"{len(chosen):,} of {len(shards):,} files ({100 * coverage:.1f}% of the bytes)"
    log.info("The input is over learn.read_gigabytes, so the sample is drawn from %s.", part)
    if len(chosen) < _LEAST_FAIR_SHARDS or size < budget / 2:
        log.warning("Those files may not stand for the rest. Raise learn.read_gigabytes.")
    return coverage


def _is_lumpy(files: Files, fair_share: float, derives_ids: bool) -> bool:
    """Tell whether one task would have to read far more than its share, from one large file."""
    largest, kind = max(files.shards, key=lambda shard: shard.size), files.listing.format
    if largest.size <= max(1.5 * fair_share, _LEAST_TEXT_BYTES):
        return False
    if kind == "parquet":
        group_bytes = largest.size / max(1, footers(files, [largest])[0].row_groups)
        return group_bytes > max(1.5 * fair_share, _LEAST_PARQUET_BYTES)
    if kind == "jsonl":
        is_plain = is_utf8(files.settings.encoding) and not is_compressed(largest.relative)
        return derives_ids or not (is_plain and has_lines(files, largest))
    return kind != "txt"


@dataclass(frozen=True)
class Source:
    """An INPUT that has been found. Nothing of it is read until it is needed."""

    session: Callable[[], SparkSession]  # It may start Spark.
    storage: Storage
    path: str
    settings: InputSettings
    origin: Table | Files
    graphs: Summary | None = None  # its record, if it is a folder of graphs
    label_column: str | None = None
    embedding_column: str | None = None
    more_columns: Mapping[str, str] = field(default_factory=dict)  # to read, by the setting's key
    text_columns: TextColumns = field(default_factory=TextColumns)
    is_small: bool = False  # one small file on this machine, for which no Spark has been started

    @classmethod
    def open(cls, spark: SparkSession, path: str, settings: InputSettings) -> Self:
        session, storage = (lambda: spark), storage_of(spark)
        if is_table(path):
            return cls(session, storage, path, settings, Table.open(spark, path))
        given = storage.locate(path)
        try:
            [found] = given.there(visible_trees, [given])
        except OSError as error:
            raise InputError(f"Cannot list {path}: {error}") from None
        if (rows := read_table_folder(spark, given, found)) is not None:
            return cls(session, storage, path, settings, Table(path, rows, [given]))
        listing = list_shards(storage, path, given, found, settings.format)
        files = Files(session, storage, listing, settings, listing.shards)
        return cls(session, storage, path, settings, files, _graphs_record(listing.root))

    @classmethod
    def open_small(
        cls, session: Callable[[], SparkSession], path: str, settings: InputSettings
    ) -> Self:
        """Open a file that `is_small_file`. Spark is started only if some step needs it."""
        storage = LocalFiles(session)
        given = storage.locate(path)
        listing = list_shards(storage, path, given, tree(given), settings.format)
        files, graphs = (
            Files(session, storage, listing, settings, listing.shards),
            _graphs_record(listing.root),
        )
        return cls(session, storage, path, settings, files, graphs, is_small=True)

    @property
    def spark(self) -> SparkSession:
        return self.session()

    @cached_property
    def direct(self) -> DirectInput | None:
        """The input as pyarrow reads it, unless it needs Spark's readers or its SQL."""
        files, settings = self.origin, self.settings
        is_special = self.graphs or self.label_column or self.embedding_column
        if isinstance(files, Table) or is_special or settings.max_rejects:
            return None
        if settings.where:
            if not (matching := self.matching_folders([shard.relative for shard in files.shards])):
                return None
            files = files.only([shard for shard in files.shards if shard.relative in matching])
        needed = settings.but(keep=[*settings.keep, *self.more_columns.values()])
        return direct_input(replace(files, settings=needed), settings.keep, self.is_small)

    @property
    def table(self) -> pa.Table | None:
        """The rows of a small file, if the driver can do all the work by itself."""
        return self.direct.rows if self.is_small and self.direct else None

    @property
    def name(self) -> str:
        return self.path

    @property
    def copied(self) -> Sequence[str]:
        """The columns that an output copies: the id, and then the kept ones."""
        return self.direct.selection.copied if self.direct else self.corpus.copied

    @property
    def facts(self) -> CorpusFacts:
        if not self.direct:
            return self.corpus.facts
        local = self.is_small or is_local(self.spark)
        return CorpusFacts(self.path, size=total_size(self.shards), is_local=local)

    @property
    def reading(self) -> InputSettings:
        """The settings, but for those that a folder of graphs decides for itself."""
        if not self.graphs:
            return self.settings
        settings = self.settings.with_defaults(id_column=self.graphs["id_column"])
        return settings.but(text_column=WORDS, lists="tokens", max_rejects=0)

    @cached_property
    def small_files(self) -> SmallFiles:
        return SmallFiles(self.storage.locate, self.settings.encoding)

    def locate(self, path: str) -> Location:
        if is_table(path):
            raise InputError(
                f"{path} must be a path here. A table can be INPUT, or the --out of scan and "
                "classify without --refined-model."
            )
        return self.small_files.locate(path)

    @property
    def shards(self) -> Sequence[Shard]:
        return self.origin.shards

    @property
    def _files(self) -> Files:
        if isinstance(self.origin, Table):
            raise InputError(f"{self.path} is a table, so --incremental needs --out table:NAME.")
        return self.origin

    @property
    def listing(self) -> Listing:
        return self._files.listing

    @property
    def locations(self) -> Sequence[Location]:
        """Where the input lies, and so where nothing may be written."""
        return self.listing.named if isinstance(self.origin, Files) else self.origin.locations

    @property
    def has_files(self) -> bool:
        return isinstance(self.origin, Files)

    def relative_path(self) -> Column:
        return self._files.relative_path()

    def only(self, shards: Sequence[Shard]) -> Self:
        """Return the input narrowed to some shards. With none, it stays whole."""
        is_part = 0 < len(shards) < len(self.shards)
        return replace(self, origin=self.origin.only(shards)) if is_part else self

    def within_budget(self, budget: float, seed: int) -> tuple[Self, float]:
        """Return the input, or about `budget` bytes of it, and that part's share of its bytes."""
        shards = self.shards
        if total_size(shards) <= budget:
            return self, 1.0
        if matching := self.matching_folders([shard.relative for shard in shards]):
            shards = [shard for shard in shards if shard.relative in matching]
        chosen = choose_shards(shards, budget, seed)
        return self.only(chosen), _report_choice(chosen, shards, budget)

    def is_from_folders(self, name: str) -> bool:
        """Tell whether a column may come from key=value folders, and not from the files."""
        return not self.has_files or self._whole.schema[name].metadata == FROM_FOLDERS

    def matching_folders(self, paths: Sequence[str]) -> set[str] | None:
        """Return the paths that --where matches, or None unless it speaks of folders alone."""
        if not (where := self.settings.where):
            return None
        partitions = [*map(partition_of, paths)]
        fields = [
            each
            for each in self._whole.schema
            if mentions(where, each.name)
            and self.is_from_folders(each.name)
            and all(each.name in values for values in partitions)
        ]
        if not fields:
            return None
        values = {f.name: pa.array([p[f.name] for p in partitions], pa.string()) for f in fields}
        folders = from_arrow(self.spark, pa.table({SOURCE: paths, **values}))
        typed = folders.select(SOURCE, *(column(f.name).cast(f.dataType) for f in fields))
        try:
            return {row[SOURCE] for row in typed.where(where).select(SOURCE).collect()}
        except AnalysisException:
            return None

    @cached_property
    def derives_ids(self) -> bool:
        if self.reading.id_column or find_column("id", self._names, self.path) is not None:
            return False
        log.info(
            "%s has no column 'id', so ids are derived: %s. --id-column names another column.",
            self.path,
            "FILE#ROW, with rows counted from 0" if self.has_files else "a hash of the row",
        )
        return True

    @property
    def corpus(self) -> Corpus:
        """The corpus, without its broken rows."""
        corpus = self._with_faults
        if FAULT not in corpus.frame.columns:
            return corpus
        return replace(corpus, frame=corpus.frame.where(F.col(FAULT).isNull()).drop(FAULT))

    def for_one_pass(self, with_positions: bool = False) -> Corpus:
        """Return the corpus with work for every core, and with broken rows to set aside."""
        corpus = self._with_faults.with_positions() if with_positions else self._with_faults
        if isinstance(self.origin, Table):
            return corpus
        cores, size = cluster_cores(self.spark), total_size(self.shards)
        if not _is_lumpy(self.origin, size / cores, self.derives_ids):
            return corpus
        return replace(corpus, frame=corpus.frame.repartition(max(cores, size // _BYTES_PER_TASK)))

    def rejects(self) -> DataFrame:
        """Return the SOURCE, reason and content of each broken row."""
        return self._with_faults.frame.where(F.col(FAULT).isNotNull()).select(SOURCE, f"{FAULT}.*")

    def labels(self) -> DataFrame:
        """Return the id and LABELS, of an input that has no text."""
        return self._whole.select(self._id, self._labels().alias(LABELS))

    def ids(self) -> DataFrame:
        """Return every row's id and SOURCE, and whether it MATCHES --where."""
        matches = F.coalesce(F.expr(self.settings.where or "true"), F.lit(False))
        return self._whole.select(self._id, SOURCE, matches.alias(MATCHES))

    @cached_property
    def _whole(self) -> DataFrame:
        """All the rows as the reader gives them, before --where."""
        special = filter(None, [self.label_column, self.embedding_column])
        needed = [*self.settings.keep, *self.more_columns.values(), *special]
        settings = self.reading.but(keep=needed)
        try:
            if isinstance(self.origin, Table):
                frame = self.origin.read()
            else:
                frame = _READERS[self.listing.format](replace(self.origin, settings=settings))
            wanted = [*settings.text_columns, *filter(None, [settings.id_column]), *needed]
            fields = nested_columns(frame.schema, wanted, self.path)
            return analysed(frame.withColumns(fields) if fields else frame)
        except (AnalysisException, SparkRuntimeException) as error:
            raise InputError(f"Cannot read {self.path}. {first_sentence(error)}") from None

    @property
    def _names(self) -> list[str]:
        names = self.direct.names if self.direct else self._whole.columns
        return [name for name in names if name not in RESERVED]

    def named(self, wanted: str, key: str) -> str:
        """Return the column that a setting names, as the input spells it."""
        names = self._names
        return names[require_column(wanted, names, self.path, " Check ", Setting(key), ".")]

    @property
    def text_names(self) -> list[str]:
        """The columns that hold the text that a person would read, as the input spells them."""
        wanted = self.reading.text_columns
        if wanted == ["conllu"] and self.has_files and self.listing.format == "conllu":
            wanted = ["text"]
        return [*dict.fromkeys(self.named(name, "input.text_column") for name in wanted)]

    @property
    def _id_name(self) -> str:
        if self.derives_ids:
            return "id"
        return self.named(self.reading.id_column or "id", "input.id_column")

    @property
    def _id(self) -> Column:
        return column(DERIVED_ID if self.derives_ids else self._id_name).alias(self._id_name)

    def _labels(self) -> Column:
        name = self.named(self.label_column or "", "relevance.label_column")
        return label_lists(self._whole, name, self.path)

    def _matching(self, frame: DataFrame, where: str) -> DataFrame:
        try:
            if not self.has_files:  # A table skips partitions only by the condition as it is.
                frame = frame.where(where)
            frame, checked = with_checked_dates(frame, where)
            if FAULT not in frame.columns:
                return analysed(frame.where(checked))
            return analysed(frame.where(F.col(FAULT).isNotNull() | F.expr(checked)))
        except AnalysisException as error:
            reason = first_sentence(error).partition(" Did you mean")[0]
            raise InputError(
                f"--where {where!r} cannot be used on {self.path}. {reason} "
                f"The columns are {', '.join(self._names)}."
            ) from None

    @cached_property
    def _with_faults(self) -> Corpus:
        settings, frame = self.reading, self._whole
        texts = [self.named(name, "input.text_column") for name in settings.text_columns]
        kept = (self.named(name, "input.keep") for name in settings.keep)
        copied = [*dict.fromkeys([self._id_name, *kept])]
        also = [self.named(name, key) for key, name in self.more_columns.items()]
        check_depth(frame, [*copied, *also], self.path)
        if settings.where:
            frame = self._matching(frame, settings.where)
        text = self.text_columns.joined(frame, texts, settings.lists, self.path)
        if self.derives_ids:
            frame = frame.withColumn("id", F.col(DERIVED_ID))
        ours = {LABELS: self._labels()} if self.label_column else {}
        if settings.max_rejects and FAULT in frame.columns:
            ours[FAULT] = F.col(FAULT)
        elif settings.max_rejects:
            is_numbered = DERIVED_ID in frame.columns
            row = F.substring_index(DERIVED_ID, "#", -1) if is_numbered else F.lit("0")
            ours[FAULT] = invalid_strings(frame, [*texts, *copied, *also], row)
        if self.embedding_column:
            name = self.named(self.embedding_column, "embedding.column")
            where = f"The column {name!r} of {self.path}"
            ours[EMBEDDING] = embeddings_in(column(name), frame.schema[name].dataType, where)
        if self.graphs:
            ours[GRAPH] = graph_column()
        return replace(
            corpus_of(frame, text, copied, self.path, ours, also),
            size=total_size(self.shards) if self.has_files else 0,
            most_rejects=settings.max_rejects,
            parser=self.graphs["parser"]["name"] if self.graphs else None,
        )


def with_labels(source: Source, label_column: str, path: str | None) -> tuple[Source, Corpus]:
    """Return the source to use from now on, and its corpus with LABELS: its own, or `path`'s."""
    if not path:
        source = replace(source, label_column=label_column)
        return source, source.corpus
    is_workbook = source.has_files and source.listing.format == "xlsx"
    # The label column is the one that a CSV header must name.
    settings = InputSettings(
        id_column=source.corpus.copied[0],
        text_column=label_column,
        encoding=source.settings.encoding,
        escape=source.settings.escape,
        sheet=None if is_workbook else source.settings.sheet,
    )
    labelled = replace(Source.open(source.spark, path, settings), label_column=label_column)
    return source, join_labels(source.corpus, labelled.labels(), path)
