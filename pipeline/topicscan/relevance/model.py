"""A relevance model: the classes' topics, the background, and the classifier."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import islice
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from scipy.sparse import csr_array

from topicscan.output.records import DocumentCounts, Output, Sheet, fields_at_rank, parquet_file
from topicscan.sections import LABEL_COLUMN, LABELS_AND_ROWS, ClassifyMethod, JobSettings
from topicscan.spark.driver import CorpusFacts, Summary, summarise_totals
from topicscan.spark.progress import log
from topicscan.text.vocabulary import Vocabulary, fingerprint, ranked_words
from topicscan.topics.base import Model, Taught, WrongLabels, clipped
from topicscan.topics.provenance import Provenance
from topicscan.topics.storage import (
    Parts,
    matrix_from,
    matrix_table,
    scope_from,
    topics_from,
    topics_parts,
    vocabulary_from,
    wording_from,
    wording_parts,
)
from topicscan_udfs.errors import InputError
from topicscan_udfs.relevance.classifier import (
    BayesScorer,
    Calibration,
    Features,
    LinearScorer,
    Scorer,
)
from topicscan_udfs.relevance.jobs import ClassifyJob, MatchJob
from topicscan_udfs.runtime.jobs import STATUS, Job
from topicscan_udfs.runtime.locations import Location
from topicscan_udfs.topics.jobs import CONFIDENCE, Doubt
from topicscan_udfs.topics.rare import Scope

WRONG_LABELS = "_wrong_labels"
# Inside that table's folder, where its readers pass it over: its first rows, with TEXT_HASH.
SHOWN, TEXT_HASH = "_shown", "_text_hash"
MOST_SHOWN = 20_000  # With the openings of their texts, so many add 7 MB to a page in English.
ORIGIN = "origin"  # in a row, and never in the page
_DROP = "(remove the label)"

_MOST_LABELS_SEEN = 100_000  # With so many, the column can hardly be one of labels.
_SHEET_COLUMNS = ("predicted_label", "top_score", "second_label", "second_score")
_STEMS_UNKNOWN = "stems_unknown_words"
_OUTSIDE = "outside_offset"  # of a last column of weights, for rows that fit no class
_KEYWORDS, _BACKGROUND_WORDS = 12, 30  # in a report
_LEAST_COLOURED_SCORE = 0.001  # of a class's keyword scores, which sum to 1


class Origin(NamedTuple):
    """What it takes to find the document of a likely wrong label again."""

    text_hash: int | None  # Earlier releases stored none.
    input_name: str
    id_column: str


def last_path_part(path: str) -> str:
    """Return a path's last part. An input may have moved, or be named from another folder."""
    return path.rstrip("/").rpartition("/")[2]


def _wrong_label(found: Summary, input_path: str) -> Summary:
    id_column, identity = next(iter(found.items()))
    suggested = found["suggested_label"]
    return {
        "id": clipped(identity.hex().upper() if isinstance(identity, bytes) else identity),
        "label": clipped(found["label"]),
        "suggested": _DROP if suggested is None else clipped(suggested),
        "probability": found["label_probability"],
        ORIGIN: Origin(found.get(TEXT_HASH), last_path_part(input_path), id_column),
    }


def _parquet_files(folder: Location) -> Iterator[pq.ParquetFile]:
    for name in sorted(each.name for each in folder.children() if each.name[0] not in "._"):
        yield parquet_file((folder / name).read())


def _first_rows(folder: Location) -> Iterator[Summary]:
    """Yield the first MOST_SHOWN rows of a sorted table."""
    batches = (each for file in _parquet_files(folder) for each in file.iter_batches(MOST_SHOWN))
    return islice((row for batch in batches for row in batch.to_pylist()), MOST_SHOWN)


def _key_of(found: Summary) -> tuple[str, object, float]:
    return repr(next(iter(found.values()))), found["label"], found["label_probability"]


def _read_wrong_labels(model_folder: Location, input_path: str) -> WrongLabels | None:
    """Read the likely wrong labels. Their table may have been deleted, for the ids it holds."""
    folder = model_folder / WRONG_LABELS
    try:
        if not folder.entry():
            return None
        total = sum(file.metadata.num_rows for file in _parquet_files(folder))
        # Release 0.1.0 kept only 100 rows there, so the rest come from the table, without a hash.
        hashed = _first_rows(folder / SHOWN) if (folder / SHOWN).entry() else ()
        shown = {_key_of(row): row for row in hashed}
        rows = [
            _wrong_label(shown.get(_key_of(row), row), input_path) for row in _first_rows(folder)
        ]
    except (OSError, KeyError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {folder}: {error}") from None
    rows.sort(key=lambda row: (row["probability"], row["id"]))
    return WrongLabels(total, rows)


def _for_page(wrong: WrongLabels) -> Summary:
    rows = [{key: value for key, value in row.items() if key != ORIGIN} for row in wrong.rows]
    return {"total": wrong.total, "rows": rows}


def _f1_scores(hits: int, true: int, predicted: int) -> dict[str, float]:
    return {
        "precision": hits / max(1, predicted),
        "recall": hits / max(1, true),
        "f1": 2 * hits / max(1, true + predicted),
        "support": true,
    }


def _class_scores(name: str, classes: pa.Array, totals: Summary, sums: pa.Table) -> Summary:
    """Return the accuracy and F1 from a `MatchJob`'s sums. A row with no prediction is wrong."""
    if not (documents := summarise_totals(totals)["rows_out"]):
        raise InputError(f"{name} has no labelled rows. Check ", LABELS_AND_ROWS, ".")
    if len(sums) >= _MOST_LABELS_SEEN:
        raise InputError(
            f"{name} has {_MOST_LABELS_SEEN:,} labels or more. Check ", LABEL_COLUMN, "."
        )
    counts = {label: rest for label, *rest in zip(*sums.to_pydict().values(), strict=True)}
    if unknown := sorted(counts.keys() - set(map(str, classes.to_pylist()))):
        log.warning("The model has no class for %d label(s), such as %r.", len(unknown), unknown[0])
    per_class = {label: _f1_scores(*numbers) for label, numbers in counts.items()}
    return {
        "accuracy": totals["exact"] / documents,
        "micro_f1": _f1_scores(*np.sum([*counts.values()], axis=0).tolist())["f1"],
        "macro_f1": float(np.mean([scores["f1"] for scores in per_class.values()])),
        "documents": documents,
        "per_class": per_class,
    }


def _sheet_columns(rows: pa.Table, is_multi_label: bool) -> list[pa.ChunkedArray]:
    columns = [*fields_at_rank(rows["label_scores"], 0), *fields_at_rank(rows["label_scores"], 1)]
    if is_multi_label:
        columns.append(pc.binary_join(rows["predicted_labels"].cast(pa.list_(pa.string())), " | "))
    return columns + [rows[name] for name in (CONFIDENCE, STATUS) if name in rows.column_names]


@dataclass(frozen=True, eq=False)
class RelevanceModel(Model):
    KIND: ClassVar[str] = "relevance"
    MADE_BY: ClassVar[str] = "relevance"
    SECTION: ClassVar[str] = "classify"

    vocabulary: Vocabulary
    labels: pa.Array  # sorted strings or longs; a class's number is its index here
    class_sizes: np.ndarray  # in labelled documents
    relevant: csr_array  # C x V: the tokens that were relevant to each class
    keyword_scores: csr_array  # C x V
    background: np.ndarray  # per word: the tokens that were background
    beta: float
    linear: LinearScorer
    settings: dict[str, Any]
    provenance: Provenance
    scope: Scope | None = None
    taught: Taught | None = None

    @property
    def size(self) -> int:
        return len(self.labels)

    @property
    def is_multi_label(self) -> bool:
        return self.linear.calibration.is_multi_label

    @property
    def labels_were_given(self) -> bool:
        """Whether people gave the labels, and not a codebook."""
        return not self.settings["relevance"].get("class_words")

    @cached_property
    def model_id(self) -> str:
        (idf, topics, *options, wording), weights, (scale, offsets, is_multi_label) = self.linear
        numbers = [self.labels.to_pylist(), self.beta, topics.beta, *options, scale, is_multi_label]
        arrays = [self.class_sizes, self.relevant, self.keyword_scores, self.background]
        arrays += [idf, topics.counts, topics.alpha, weights, offsets]
        if wording:
            numbers.append(wording.words)
            arrays += [wording.stems, wording.pairs]
            if wording.stems_unknown_words:
                numbers.append(_STEMS_UNKNOWN)
        if self.scope:
            numbers, arrays = [*numbers, *self.scope[1:]], [*arrays, self.scope.table]
        return fingerprint(self.vocabulary, numbers, arrays)

    def scorer(self, method: ClassifyMethod) -> Scorer:
        if method == "linear":
            return self.linear
        return BayesScorer(self.relevant, self.beta, self.class_sizes)

    def word_counts(self) -> tuple[csr_array, float]:
        return self.relevant, self.beta

    def files(self) -> tuple[Summary, Parts]:
        features, weights, calibration = self.linear
        classes = {
            "label": self.labels,
            "document_count": self.class_sizes,
            "offset": calibration.offsets[: self.size],
        }
        numbers = {
            "beta": self.beta,
            "multi_label": calibration.is_multi_label,
            "scale": calibration.scale,
            "topic_weight": features.topic_weight,
            "least_share": features.least_share,
            "passes": features.passes,
        }
        if len(calibration.offsets) > self.size:
            numbers[_OUTSIDE] = calibration.offsets[-1]
        words, worded = {"background_count": self.background}, {}
        if features.wording:
            worded = wording_parts(features.wording, features.idf)
            numbers[_STEMS_UNKNOWN] = features.wording.stems_unknown_words
        else:
            words["idf"] = features.idf
        parts = {
            **worded,
            **topics_parts(features.topics),
            "classes.parquet": pa.table(classes),
            "words.parquet": pa.table(words),
            "relevant.parquet": matrix_table(self.relevant, "class", "word", "count"),
            "keywords.parquet": matrix_table(self.keyword_scores, "class", "word", "score"),
            "weights.parquet": matrix_table(weights, "feature", "class", "weight"),
            "classifier.json": numbers,
        }
        return {"classes": len(self.labels)}, parts

    @classmethod
    def from_files(cls, manifest: Summary, parts: Parts) -> Self:
        vocabulary, numbers = vocabulary_from(parts), parts["classifier.json"]
        classes, words = parts["classes.parquet"], parts["words.parquet"]
        is_worded = "idf" not in words.column_names
        wording, idf = wording_from(parts) if is_worded else (None, np.array(words["idf"]))
        if wording:
            wording = wording._replace(stems_unknown_words=numbers.get(_STEMS_UNKNOWN, False))
        options = {name: numbers[name] for name in ("topic_weight", "least_share", "passes")}
        features = Features(idf, topics_from(parts, len(words)), wording=wording, **options)
        offsets = np.r_[classes["offset"].to_numpy(), numbers.get(_OUTSIDE, [])]
        weights = matrix_from(parts["weights.parquet"], (features.size, len(offsets)))
        calibration = Calibration(numbers["scale"], offsets, numbers["multi_label"])
        return cls(
            vocabulary,
            classes["label"].combine_chunks(),
            classes["document_count"].to_numpy(),
            matrix_from(parts["relevant.parquet"], (len(classes), len(words))),
            matrix_from(parts["keywords.parquet"], (len(classes), len(words))),
            words["background_count"].to_numpy(),
            numbers["beta"],
            LinearScorer(features, weights, calibration),
            manifest["settings"],
            Provenance.model_validate(manifest["provenance"]),
            scope_from(parts),
            Taught.of(parts),
        )

    def job(self, corpus: CorpusFacts, settings: JobSettings) -> ClassifyJob:
        self.vocabulary.check_applies(corpus)
        return ClassifyJob(
            self.vocabulary.lexicon,
            self.scorer(settings.own.method),
            self.labels,
            self.is_multi_label,
            settings.own.top,
            self.keyword_scores >= _LEAST_COLOURED_SCORE,
            Doubt(self.scope, settings.own.min_confidence),
        )

    def output(self, settings: JobSettings) -> Output:
        own = settings.own
        decisive = {"method": own.method, "--top": own.top, "--min-confidence": own.min_confidence}
        job = partial(self.job, settings=settings)
        return self.output_of("classes", "Classifying", job, decisive)

    def sheet(self, settings: JobSettings) -> Sheet:
        output = self.output(settings._replace(own=settings.own.but(top=2)))
        columns = partial(_sheet_columns, is_multi_label=self.is_multi_label)
        rows = pa.Table.from_pylist(self.table_rows(_KEYWORDS))
        legend = rows.select(["label", "labelled_documents", "keywords"])
        names = [*_SHEET_COLUMNS, "predicted_labels"] if self.is_multi_label else _SHEET_COLUMNS
        confidence = [] if settings.own.min_confidence is None else [CONFIDENCE]
        return Sheet(
            output, [*names, *confidence, STATUS], columns, "classes", legend, "(no label)"
        )

    def shown_names(self) -> list[str]:
        return [*map(str, self.labels.to_pylist())]

    def known_names(self) -> dict[str, list[int]]:
        return {name: [number] for number, name in enumerate(self.shown_names())}

    def sample_counts(self) -> DocumentCounts | None:
        """Return the classes of a codebook's sample. Labels that were given may be no fair one."""
        if len(self.linear.calibration.offsets) == self.size:
            return None
        return DocumentCounts.one_each(self.class_sizes, self.provenance.documents_without_topic)

    def label_column(self, given: str | None) -> str:
        """Return the column of true labels: the one given, or the one that was learnt from."""
        if name := given or self.settings["relevance"]["label_column"]:
            return name
        raise InputError("Name the column of the true labels with ", LABEL_COLUMN, ".")

    def scoring_job(self, corpus: CorpusFacts, settings: JobSettings) -> Job:
        """Return the job that scores it with every row given its class, however unsure."""
        return MatchJob(replace(self.job(corpus, settings), doubt=Doubt(None, None)))

    def scores(
        self, corpus: CorpusFacts, settings: JobSettings, totals: Summary, sums: pa.Table
    ) -> Summary:
        own = {"method": settings.own.method, "model_id": self.model_id}
        return own | _class_scores(corpus.name, self.labels, totals, sums)

    def wrong_labels(self, folder: Location) -> WrongLabels | None:
        if not self.labels_were_given:  # Earlier releases doubted a search's guesses too.
            return WrongLabels(0, [])
        return _read_wrong_labels(folder, self.provenance.input)

    def report_content(self, wrong: WrongLabels | None) -> Summary:
        sizes = self.class_sizes.tolist()
        return {
            "kind": "relevance",
            "topics": [
                {
                    "topic": number,
                    "name": clipped(self.labels[number].as_py()),
                    "share": sizes[number] / sum(sizes),
                    "documents": sizes[number],
                    "keywords": [clipped(word) for word, _ in keywords],
                    "warnings": [],
                }
                for number, keywords in enumerate(self.keywords(_KEYWORDS))
            ],
            "background": [clipped(word) for word, _ in self.background_words(_BACKGROUND_WORDS)],
            "wrongLabels": wrong and _for_page(wrong),
            "labelsWereGiven": self.labels_were_given,
        }

    def table_rows(self, words: int) -> list[Summary]:
        sizes = self.class_sizes
        return [
            {
                "class": number,
                "label": self.labels[number].as_py(),
                "share": sizes[number] / sizes.sum(),
                "keywords": ", ".join(word for word, _ in keywords),
                "labelled_documents": sizes[number],
            }
            for number, keywords in enumerate(self.keywords(words))
        ]

    def keywords(self, count: int, as_paper: bool = False) -> list[list[tuple[str, float]]]:
        """Return each class's best words by their scores, or as the paper does, by p(w | t)."""
        if not as_paper:
            return ranked_words(self.vocabulary, self.keyword_scores, count)
        totals = self.relevant.sum(axis=1) + self.beta * len(self.vocabulary.words)
        commonest = ranked_words(self.vocabulary, self.relevant, count)
        return [
            [(word, (tokens + self.beta) / total) for word, tokens in words]
            for words, total in zip(commonest, totals.tolist(), strict=True)
        ]

    def background_words(self, count: int) -> list[tuple[str, float]]:
        """Return the background's commonest words, less those that also serve a class."""
        serves_a_class = self.relevant.max(axis=0).toarray().ravel() > self.background / 2
        counts = csr_array([self.background * ~serves_a_class])
        [words] = ranked_words(self.vocabulary, counts, count)

        return [(word, float(tokens / self.background.sum())) for word, tokens in words]
