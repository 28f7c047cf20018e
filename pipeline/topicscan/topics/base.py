"""What every kind of model has, classifiers too. Importing a model needs no Spark."""

import hashlib
import json
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import resources
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self, cast

import numpy as np
import pyarrow as pa
import Stemmer
from scipy.sparse import csr_array

from topicscan.output.records import DocumentCounts, Output, Sheet
from topicscan.sections import ClassifySettings, JobSettings, ScanSettings
from topicscan.spark.driver import CorpusFacts, Summary, summarise_totals
from topicscan.spark.progress import log
from topicscan.text.vocabulary import Vocabulary, smoothed_rows
from topicscan.text.word_counts import usual_min_docs
from topicscan.topics.provenance import Provenance
from topicscan.topics.storage import (
    Kind,
    Parts,
    read_model_folder,
    scope_parts,
    vocabulary_parts,
    write_model_folder,
)
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import FREE
from topicscan_udfs.runtime.jobs import (
    MOST_LABEL_CHARACTERS,
    Job,
    holds_tokens,
    null_where,
    oversized,
)
from topicscan_udfs.runtime.locations import Location
from topicscan_udfs.text.jobs import ModelJob
from topicscan_udfs.text.privacy import LEAST_DOCUMENTS
from topicscan_udfs.text.tokeniser import Tokenised
from topicscan_udfs.topics.jobs import FIT_COLUMNS
from topicscan_udfs.topics.rare import Scope, confidence_of, damped_bags
from topicscan_udfs.topics.scores import LOG_SCALE

if TYPE_CHECKING:
    from topicscan.input.source import Source


MOST_NAME_CHARACTERS = 500  # Names come back in edits.json, so a page clips none that `edit` takes.

_CELLS_AT_ONCE = 1 << 22  # documents x topics
_TAUGHT = "taught.parquet"
_ABSOLUTE = re.compile(r"[/\\~]|[A-Za-z][\w+.-]*:[/\\]")  # a path, or a URI

_LEAST_SCORED_TOKENS = 2_000  # With fewer, perplexity is mostly chance.
_WARNING_RATIO = 1.5  # of the perplexity to the expected one
_DRIFT_ADVICE = "This text may be in another language or on other subjects: consider a new model."

_UNSURE_SHARE = 0.03  # of new texts like the sample, at most
# A text with this share of the median fit has a confidence of 0.5, and no limit is set above that.
# So where all of a sample fits well, no good row is made unsure just to fill the share.
_HALFWAY = 0.5
_JUDGED_DOCUMENTS = 5_000  # enough to find that share to a quarter of a point
# Zipf's law gives a word's probability on any subject, from its rank among the everyday words. It
# is set a few times too high, so that a word counts only where a group uses it far more than that.
_ZIPF_SCALE, _ZIPF_SHIFT, _UNLISTED_RATE = 0.7, 100, 1e-4
_PRIOR_WORDS = 50  # that each group has besides its own, so that a tiny one vouches for little


def clipped(value: object, most: int = MOST_LABEL_CHARACTERS) -> str:
    """Return a value as text of at most so many characters."""
    text = "" if value is None else str(value)
    return text if len(text) <= most else text[: most - 1] + "…"


def shown_path(path: str | None, stand_in: str) -> str:
    """Return `path` for a report, or `stand_in` if it would show its maker's folders."""
    if not path or _ABSOLUTE.match(path):
        return stand_in
    return f"./{path}" if path.startswith("-") else path


class WrongLabels(NamedTuple):
    """The training labels that a classifier doubts."""

    total: int
    rows: list[dict[str, Any]]  # the least probable first


class Taught(NamedTuple):
    """The rows whose names taught a model, by the keys of their texts."""

    keys: np.ndarray
    topics: np.ndarray  # learnt ones, or -1 where that is not known

    def part(self) -> Parts:
        return {_TAUGHT: pa.table({"key": self.keys, "topic": self.topics})}

    @classmethod
    def of(cls, parts: Parts) -> "Taught | None":
        return cls(*(c.to_numpy() for c in parts[_TAUGHT].columns)) if _TAUGHT in parts else None


def drift_of(totals: Summary, unknown_share: float, perplexity: float | None) -> Summary | None:
    """Compare a job's totals with what the model expects, and warn if they are far apart.

    Return None if there was no word. Not every job scores the fit.
    """
    summary = summarise_totals(totals)
    if not summary["tokens"]:
        return None
    share = summary["unknown_word_share"]
    scored, log_likelihood = (totals.get(name, 0) for name in FIT_COLUMNS.names)
    found = math.exp(-log_likelihood / LOG_SCALE / scored) if scored else math.nan
    # Twice the expected share, or where that is high already, half way from it to all words.
    if share > min(2 * unknown_share + 0.05, (1 + unknown_share) / 2):
        log.warning(
            f"{share:.0%} of the words are unknown to the model, against {unknown_share:.0%} in "
            f"its sample. {_DRIFT_ADVICE}"
        )
    elif scored >= _LEAST_SCORED_TOKENS and perplexity and found > _WARNING_RATIO * perplexity:
        log.warning(
            f"Perplexity is {found:.0f}, against {perplexity:.0f} for text like the model's "
            f"sample. {_DRIFT_ADVICE}"
        )
    return {
        "tokens": summary["tokens"],
        "unknown_word_share": share,
        "expected_unknown_word_share": unknown_share,
        "scored_tokens": scored,
        "perplexity": found if scored else None,
        "expected_perplexity": perplexity,
    }


def _everyday_rates(words: Sequence[str]) -> np.ndarray:
    """Return each word's probability in text on any subject. Only English words differ in it."""
    text = (resources.files("topicscan.text") / "everyday-words-en.txt").read_text("utf-8")
    stems = Stemmer.Stemmer("english").stemWords
    rank_of = {stem: rank for rank, stem in enumerate(stems(re.sub("#.*", "", text).split()))}
    ranks = np.array([rank_of.get(stem, np.inf) for stem in stems(words)])
    return _ZIPF_SCALE / (ranks + _ZIPF_SHIFT) + _UNLISTED_RATE


def learn_scope(
    vocabulary: Vocabulary,
    texts: pa.ChunkedArray,
    members: csr_array,
    judged: np.ndarray,
    earlier: csr_array | None = None,
) -> Scope:
    """Learn what a sample is about, and set the limit by the `judged` rows, each left out in turn.

    `members` is documents x groups, with at most one 1 in a row, and just one in a judged row.
    `earlier` has counts, as words x groups, which keep a subject that this sample lacks.
    """
    words = Tokenised.joined(map(vocabulary.lexicon.tokeniser(), texts.chunks))
    bags = damped_bags(words.documents, len(vocabulary.words))
    everyday = _everyday_rates(vocabulary.words)
    counts = csr_array(bags.T @ members, dtype=float)
    totals = counts.sum(axis=0) + _PRIOR_WORDS
    if earlier is not None:
        earlier = csr_array(earlier.multiply(_PRIOR_WORDS / earlier.sum(axis=0).clip(1e-9)))
        earlier.resize(counts.shape)
        counts = counts + earlier
    ratios = counts.multiply(1 / totals).multiply(1 / everyday[:, None])
    table = csr_array(ratios.log1p(), dtype=np.float32).sorted_indices()
    kept_share = words.lengths[judged].sum() / max(words.form_counts[judged].sum(), 1)
    scope = Scope(table, float(kept_share), 1.0, 0.0)

    judged = judged[words.documents.lengths[judged] > 0]
    judged = judged[:: len(judged) // _JUDGED_DOCUMENTS + 1]
    # To its own documents, a word that only just made the vocabulary would be unknown.
    least = max(usual_min_docs(bags.shape[0]), LEAST_DOCUMENTS)
    is_known = vocabulary.document_counts > min(least, vocabulary.document_counts.min())
    known, groups = bags[judged].multiply(is_known).tocoo(), members[judged].indices
    if not known.sum():
        return scope
    sums, own = (known @ table).toarray(), groups[known.row]
    rest = totals[groups] - bags[judged].sum(axis=1)
    rates = (counts[known.col, own] - known.data).clip(0) / rest[known.row]
    left_out = known.data * np.log1p(rates / everyday[known.col])
    sums[np.arange(len(judged)), groups] = np.bincount(known.row, left_out, len(judged))
    fits = sums.max(axis=1) / scope.lengths(bags, words)[judged]
    if not fits.any():
        return scope
    # However long the sample's texts are, one leading word of a group must be well enough.
    leading = table.max(axis=0).data / 2
    halfway = float(f"{_HALFWAY * min(np.median(fits[fits > 0]), np.median(leading)):.4g}")
    # The 0 stands for a new text, which may well fit worse than all of a small sample.
    lowest = np.minimum(np.quantile(np.r_[0, fits], _UNSURE_SHARE), halfway)
    return scope._replace(halfway=halfway, limit=round(float(confidence_of(lowest, halfway)), 4))


class Model(ABC):
    """The base of all models. A subclass is a frozen dataclass, with a line in registry.py."""

    vocabulary: Vocabulary
    settings: dict[str, Any]  # those it was learnt with, for the record
    provenance: Provenance
    scope: Scope | None = None  # LDA, graph models and all models of 0.1.0 have none.
    taught: Taught | None = None

    KIND: ClassVar[str]  # as its manifest gives it
    MADE_BY: ClassVar[str]  # the command
    SECTION: ClassVar[str]  # of the settings that apply it, which is also named for the command
    READS_GRAPHS: ClassVar[bool] = False

    @property
    @abstractmethod
    def model_id(self) -> str:
        """Return a hash of what decides the results. Stored models are checked against it."""

    @property
    @abstractmethod
    def size(self) -> int:
        """Return the number of its topics, or of its classes."""

    @property
    def by_sentence(self) -> bool:
        """Tell whether it labels clauses, so that a document may mention several themes."""
        return False

    @property
    def parser_name(self) -> str | None:
        return None

    @abstractmethod
    def word_counts(self) -> tuple[csr_array, float]:
        """Return its counts, as topics x words or classes x words, and β."""

    def topic_word(self) -> np.ndarray:
        return smoothed_rows(*self.word_counts())

    @property
    def taught_keys(self) -> np.ndarray:
        """Return the keys of the texts whose names taught it, which cannot also judge it."""
        return self.taught.keys if self.taught else np.zeros(0, np.int64)

    def noting(self, **facts: object) -> Self:
        """Return the model with more facts in its provenance."""
        return replace(cast(Any, self), provenance=self.provenance.noting(**facts))

    # Its stored form.

    @abstractmethod
    def files(self) -> tuple[Summary, Parts]:
        """Return its own entries in the manifest, and its other files."""

    @classmethod
    @abstractmethod
    def from_files(cls, manifest: dict[str, Any], parts: Parts) -> Self: ...

    def write(self, folder: Location) -> None:
        own, parts = self.files()
        facts = {
            "model_id": self.model_id,
            "words": len(self.vocabulary.words),
            **own,
            "settings": self.settings,
            "provenance": self.provenance.record(),
        }
        parts = {**parts, **scope_parts(self.scope), **(self.taught.part() if self.taught else {})}
        write_model_folder(folder, self.KIND, facts, {**vocabulary_parts(self.vocabulary), **parts})

    @classmethod
    def read(cls, folder: Location) -> Self:
        return read_model_folder(folder, [cls])

    # Its jobs.

    def completed(self, own: Any) -> Any:
        """Return its section of the settings, with the defaults that depend on the model."""
        return own

    @abstractmethod
    def job(self, corpus: CorpusFacts, settings: JobSettings) -> ModelJob:
        """Return the job that applies it."""

    @abstractmethod
    def output(self, settings: JobSettings) -> Output:
        """Return that job as an output to write."""

    @abstractmethod
    def sheet(self, settings: JobSettings) -> Sheet:
        """Return that job as the rows of a CSV file or a workbook."""

    def output_of(
        self, kind: str, activity: str, job: Callable[[CorpusFacts], Job], decisive: Summary
    ) -> Output:
        """Return an output that records this model, and how far the texts drift from it."""

        def findings(totals: Summary) -> Summary:
            expected = self.vocabulary.unknown_share
            drift = drift_of(totals, expected, self.provenance.expected_perplexity)
            return {"expected_unknown_word_share": expected, "drift": drift}

        record, decisive = {"model_id": self.model_id}, {"model": self.model_id} | decisive
        return Output(kind, activity, job, record, decisive, findings)

    @abstractmethod
    def shown_names(self) -> list[str]:
        """Return the name of each of its topics, or classes."""

    @abstractmethod
    def known_names(self) -> dict[str, list[int]]:
        """Return the topics or classes that each name stands for. It is none for a dropped one."""

    def label_column(self, given: str | None) -> str | None:
        """Return the column of true labels that scoring it takes, if it takes any."""
        return None

    @abstractmethod
    def scoring_job(self, corpus: CorpusFacts, settings: JobSettings) -> Job:
        """Return the job that scores it, which leaves SUMS_TABLE."""

    @abstractmethod
    def scores(
        self, corpus: CorpusFacts, settings: JobSettings, totals: Summary, sums: pa.Table
    ) -> Summary:
        """Return what `evaluate` prints, from that job's totals and sums."""

    # What it shows in a report.

    def sample_counts(self) -> DocumentCounts | None:
        """Return its sample's documents by topic, if it has counted them."""
        return None

    def wrong_labels(self, folder: Location) -> WrongLabels | None:
        """Read the labels that it doubts from its folder."""
        return None

    @abstractmethod
    def report_content(self, wrong: WrongLabels | None) -> Summary:
        """Return the page's data: its `kind`, its `topics` with their `share`, and any more."""

    @abstractmethod
    def table_rows(self, words: int) -> list[Summary]:
        """Return the table of topics: a row for each, with so many of its words."""


def top_topics(model: Model, texts: pa.ChunkedArray) -> np.ndarray:
    """Return each text's largest topic or best class by the default scan, or FREE for none."""
    own = ScanSettings() if model.SECTION == "scan" else ClassifySettings()
    job = model.job(CorpusFacts("the texts", holds_tokens(texts.type)), JobSettings(own))
    state, step = job.prepare(), _CELLS_AT_ONCE // max(model.size, 128)
    found = np.full(len(texts), FREE)
    for first in range(0, len(texts), step):
        some = texts[first : first + step].combine_chunks()
        weights = job.weigh(state, 1, null_where(oversized(some), some)).weights
        found[first : first + step] = np.where(
            np.isnan(weights[:, 0]), FREE, weights.argmax(axis=1)
        )
    return found


class Rounds(NamedTuple):
    """The last round's model, kept beside its target so that a stopped run can go on."""

    target: Location
    key: str = ""  # a hash of the input and the settings; rounds with another are of no use

    def depending_on(self, *facts: object) -> Self:
        digest = hashlib.sha256(json.dumps([self.key, *facts]).encode())
        return self._replace(key=digest.hexdigest()[:16])

    def reading(self, source: "Source") -> Self:
        shards = [(shard.relative, shard.size, shard.modified) for shard in source.shards]
        return self.depending_on(source.settings.model_dump(), shards)

    @property
    def _folder(self) -> Location:
        return self.target.parent / f".{self.target.name}.rounds"

    def _names(self) -> list[str]:
        entries = self._folder.children() if self._folder.entry() else []
        return sorted(entry.name for entry in entries)

    def last(self, kinds: Sequence[type[Kind]]) -> Kind | None:
        for name in reversed(self._names()):
            if name.startswith(self.key):
                with suppress(InputError):  # The run stopped while writing this one.
                    return read_model_folder(self._folder / name, kinds)
        return None

    def save(self, model: Model, done: int) -> None:
        name = f"{self.key}-{done:06}"
        model.write(self._folder / name)
        for other in set(self._names()) - {name}:
            (self._folder / other).delete()

    def clear(self) -> None:
        if self._folder.entry():
            self._folder.delete()
