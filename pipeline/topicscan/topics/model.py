"""TopicModel, the base of LDA, themes and GTRF: its stored form, its jobs and what it shows."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from topicscan.output.records import (
    MENTIONS_NOTE,
    WITH_NAMES,
    DocumentCounts,
    Output,
    Sheet,
    fields_at_rank,
)
from topicscan.sections import JobSettings, ScanSettings
from topicscan.spark.driver import CorpusFacts, Summary, summarise_totals
from topicscan.text.vocabulary import Vocabulary, fingerprint
from topicscan.topics.base import MOST_NAME_CHARACTERS, Model, WrongLabels, clipped, drift_of
from topicscan.topics.codebook import topics_by_name
from topicscan.topics.commands import without_folders
from topicscan.topics.diagnostics import WARNING_KINDS, diagnose, diversity
from topicscan.topics.names import overview
from topicscan.topics.provenance import Provenance
from topicscan.topics.storage import (
    NAMES,
    Parts,
    names_record,
    topics_from,
    topics_parts,
    vocabulary_from,
)
from topicscan.topics.verdict import verdict_of
from topicscan.topics.word_topics import DROPPED, Layer, WordTopics, edit_parts, with_stored_edits
from topicscan_udfs import SAMPLER_VERSION
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.lda.sampler import LEAST_ALPHA
from topicscan_udfs.runtime.jobs import STATUS, Job, lists_of
from topicscan_udfs.text.jobs import ModelJob
from topicscan_udfs.topics.inference import Inference, Sweeps, TopicCounts
from topicscan_udfs.topics.jobs import CONFIDENCE, CompletionJob, ScanJob
from topicscan_udfs.topics.mentions import MENTIONS, MentionsJob
from topicscan_udfs.topics.mixtures import MixtureLayout
from topicscan_udfs.topics.rare import RareTheme
from topicscan_udfs.topics.scores import LOG_SCALE, TOP_WORDS, npmi

_RARE = "rare_themes.json"
# The fit is measured on about this many bytes, but on at least one document in so many.
_FIT_BYTES, _MOST_FIT_STEP = 2 << 20, 64

_FIRST_COLUMNS = ["top_topic", "topic_name", "top_weight"]
_SECOND_COLUMNS = ["second_topic", "second_topic_name", "second_weight"]
_LEGEND_WORDS = 10

_MODEL_PATH = "MODEL"  # A page may be moved away from its model, so its reader gives the path.
_MOST_CURVE_POINTS = 200


def layout_of(settings: ScanSettings, names: Sequence[str] = ()) -> MixtureLayout:
    """Return the layout of a scan's columns, for topics with these names."""
    return MixtureLayout(settings.top, settings.token_topics, names if settings.names else None)


def sheet_settings(settings: ScanSettings) -> ScanSettings:
    """Return the settings of the scan that fills a sheet."""
    return settings.but(top=2, names=False, token_topics=False)


def sheet_names(has_confidence: bool, has_mentions: bool = False) -> list[str]:
    """Return the headings of the columns that a scan adds to a sheet."""
    confidence = [CONFIDENCE] if has_confidence else []
    mentioned = ["mentioned_topics"] if has_mentions else []
    return [*_FIRST_COLUMNS, *_SECOND_COLUMNS, *mentioned, *confidence, STATUS]


def mention_rows(rows: pa.Table, names: Sequence[str]) -> pa.Table:
    """Return a row for each mention of a scan's rows, after `row`, the index of its document."""
    lists = rows[MENTIONS].combine_chunks()
    found = pa.Table.from_struct_array(lists.flatten())
    found = found.add_column(3, "topic_name", pa.array(names, pa.string()).take(found["top_topic"]))
    return found.add_column(0, "row", pc.list_parent_indices(lists))


def _mentioned_names(rows: pa.Table, names: Sequence[str]) -> pa.Array:
    """Return the names of the themes that each row mentions, in one cell."""
    found = mention_rows(rows, names)
    row, topic = np.divmod(
        np.unique(found["row"].to_numpy() * len(names) + found["top_topic"].to_numpy()), len(names)
    )
    lists = lists_of(
        pa.array(names, pa.string()).take(topic), np.bincount(row, minlength=len(rows))
    )
    return pc.binary_join(lists, "; ")


def sheet_columns(rows: pa.Table, names: Sequence[str]) -> list[pa.ChunkedArray]:
    """Return those columns, from `rows` that have each text's two largest topics."""
    columns = []
    for rank in range(2):
        topics, weights = fields_at_rank(rows["top_topics"], rank)
        columns += [topics, pa.array(names, pa.string()).take(topics), weights]
    if MENTIONS in rows.column_names:
        columns.append(_mentioned_names(rows, names))
    return columns + [rows[name] for name in (CONFIDENCE, STATUS) if name in rows.column_names]


def curve(unit: str, points: Sequence[tuple[int, float]]) -> Summary:
    """Return training perplexity by sweep or by round, thinned for a chart."""
    kept = np.unique(np.linspace(0, len(points) - 1, min(len(points), _MOST_CURVE_POINTS)).round())
    return {"unit": unit, "points": [points[int(index)] for index in kept]}


def _four_digits(value: object) -> object:
    return float(f"{value:.4g}") if isinstance(value, float) else value


def topics_content(model: WordTopics) -> Summary:
    """Return what a report's page shows of a topic model."""
    verdict = verdict_of(model, _MODEL_PATH)
    command = verdict.command and without_folders(verdict.command)
    history = model.provenance.convergence
    return {
        "kind": "lda",  # the page's word for any topic model
        "topics": [
            {key: _four_digits(value) for key, value in each._asdict().items()}
            | {"name": clipped(each.name, MOST_NAME_CHARACTERS)}
            for each in diagnose(model)
        ],
        "namedTopics": sorted(model.given_names),
        "verdict": verdict._asdict() | {"command": command},
        "warningKinds": WARNING_KINDS,
        "groups": overview(model),
        "diversity": diversity(model),
        "convergence": curve("sweep", [(each.sweep, each.perplexity) for each in history]),
        "candidates": [each.model_dump() for each in model.provenance.candidates],
    }


def topic_rows(model: WordTopics, count: int) -> list[Summary]:
    """Return a row for each topic, with its measures and `count` of its top words."""
    return [
        {"topic": each.topic, "name": each.name, "share": each.share, "top_words": ", ".join(words)}
        | {key: value for key, value in each._asdict().items() if key != "reasons"}
        | {"warnings": " ".join(each.warnings)}
        for each, words in zip(diagnose(model), model.top_words(count), strict=True)
    ]


@dataclass(frozen=True, eq=False)
class TopicModel(WordTopics, Model):
    """The base of LDA, themes and GTRF: topics as word counts, with their names and edits.

    A subclass gives its KIND and its `learnt_id`, and adds what it learns beyond the counts.
    """

    MADE_BY: ClassVar[str] = "learn"
    SECTION: ClassVar[str] = "scan"
    HALVED_BY: ClassVar[str] = "word"  # what a document is split by, to be scored
    HAS_HEAD: ClassVar[bool] = False  # The method `direct`, and a confidence, need one.

    method: str = field(default="gibbs", kw_only=True)  # a scan's default
    rare: dict[int, RareTheme] = field(default_factory=dict, kw_only=True)  # by learnt topic

    @cached_property
    def model_id(self) -> str:
        """Return the learnt id, changed by any merges and drops but not by names."""
        if self.layer.is_plain:
            return self.learnt_id
        return fingerprint(self.vocabulary, [self.learnt_id, self.layer.numbers], [])

    @property
    @abstractmethod
    def learnt_id(self) -> str:
        """Return its id before any edit."""

    @property
    def rare_topics(self) -> list[int]:
        return [topic for topic, parts in enumerate(self.layer.parts) if {*parts} <= {*self.rare}]

    def in_words(self, vocabulary: Vocabulary) -> Self:
        """Return the model over another vocabulary."""
        topics = self.topics._replace(counts=self.counts_in(vocabulary))
        return replace(self, vocabulary=vocabulary, topics=topics)

    def regrouped(self, layer: Layer, size: int) -> Self:
        """Return the model with its learnt topics summed into `size`. Names do not follow."""
        (counts, alpha, beta), sums = self.topics, layer.matrix(size)
        counts = csr_array(counts @ sums).sorted_indices()
        return replace(self, topics=TopicCounts(counts, (alpha @ sums).clip(LEAST_ALPHA), beta))

    def topic_fields(self) -> dict[str, Any]:
        """Return the fields from which to build another kind of model on these topics."""
        return {each.name: getattr(self, each.name) for each in fields(WordTopics)}

    def word_counts(self) -> tuple[csr_array, float]:
        return self.shown.counts.T.tocsr(), self.topics.beta

    def files(self) -> tuple[Summary, Parts]:
        parts = topics_parts(self.topics) | {NAMES: names_record(self.names, self.model_id)}
        if self.rare:
            parts[_RARE] = [{"topic": k} | each._asdict() for k, each in self.rare.items()]
        facts = {"topics": self.size, "seed": self.seed, "method": self.method}
        return facts, parts | edit_parts(self)

    @classmethod
    def from_files(cls, manifest: dict[str, Any], parts: Parts, **own: Any) -> Self:
        vocabulary = vocabulary_from(parts)
        topics = topics_from(parts, len(vocabulary.words))
        seed, settings = manifest["seed"], manifest["settings"]
        provenance = Provenance.model_validate(manifest["provenance"])
        own["method"] = manifest.get("method", "gibbs")
        own["rare"] = {each["topic"]: RareTheme.of(each) for each in parts.get(_RARE, ())}
        return with_stored_edits(cls(vocabulary, topics, seed, settings, provenance, **own), parts)

    def completed(self, own: ScanSettings) -> ScanSettings:
        if not self.HAS_HEAD and own.min_confidence == 0:  # It gives every row its topics anyway.
            own = own.but(min_confidence=None)
        if not self.HAS_HEAD and (key := own.needing_a_head()):
            value = " direct" if key == "scan.method" else ""
            lack = f" needs a model of themes, and this one is of kind {self.KIND!r}."
            raise InputError(Setting(key), value, lack)
        return own.or_method(self.method)

    def inference(self, settings: JobSettings) -> Inference:
        """Return how to infer from the word counts, where `expected` stands in for `direct`."""
        own, seed = self.completed(settings.own), settings.seed
        method = "gibbs" if own.method == "gibbs" else "expected"
        return Inference(method, Sweeps(*own.schedule), self.seed if seed is None else seed)

    def layout(self, own: ScanSettings) -> MixtureLayout:
        return layout_of(own, self.names)._replace(groups=self.layer.regrouping())

    def job(self, corpus: CorpusFacts, settings: JobSettings, refines: bool = False) -> ModelJob:
        self.vocabulary.check_applies(corpus)
        size = corpus.size
        step = min(size // _FIT_BYTES + 1, _MOST_FIT_STEP) if size else _MOST_FIT_STEP // 4
        return ScanJob(
            self.vocabulary.lexicon,
            self.topics,
            self.inference(settings),
            self.layout(settings.own),
            step,
            self.vocabulary.is_common,
            self.rare,
            refines,
        )

    def decisive(self, settings: JobSettings) -> Summary:
        """Return what decides its mixtures, besides the model itself."""
        method, sweeps, seed = self.inference(settings)
        return {"seed": seed, "method": method, "number of passes and sweeps": sweeps}

    def output(self, settings: JobSettings) -> Output:
        layout = [settings.own.top, settings.own.token_topics]
        decisive = {"choice of --top and --token-topics": layout} | self.decisive(settings)
        decisive[WITH_NAMES] = settings.own.names
        if settings.own.names:  # They can be edited, and are no part of the model's id.
            decisive["set of topic names"] = self.names
        job = partial(self.job, settings=settings)
        record = {"seed": self.inference(settings).seed, "sampler_version": SAMPLER_VERSION}
        return self.output_of("mixtures", "Scanning", job, decisive).recording(record)

    def sheet(self, settings: JobSettings) -> Sheet:
        output = self.output(settings._replace(own=sheet_settings(settings.own)))
        names = sheet_names(settings.own.min_confidence is not None, self.by_sentence)
        sheet = Sheet(
            output, names, partial(sheet_columns, names=self.names), "topics", self.legend()
        )
        if not self.by_sentence:
            return sheet
        quoting = output._replace(
            job=lambda corpus: replace(cast(MentionsJob, output.job(corpus)), quotes=True)
        )
        return sheet._replace(output=quoting, mentions=partial(mention_rows, names=self.names))

    def shown_names(self) -> list[str]:
        return self.names

    def known_names(self) -> dict[str, list[int]]:
        numbers, names = self.layer.numbers, topics_by_name(self).items()
        return {name: sorted({numbers[k] for k in parts} - {DROPPED}) for name, parts in names}

    def legend(self) -> pa.Table:
        """Return each topic's number, name and top words, and its share of the model's words."""
        return pa.table(
            {
                "topic": pa.array(range(self.size), pa.int32()),
                "topic_name": self.names,
                "top_words": [", ".join(words) for words in self.top_words(_LEGEND_WORDS)],
                "share_of_words": pa.array(self.shares(), pa.float32()),
            }
        )

    def sample_counts(self) -> DocumentCounts | None:
        """Return the sample's documents by shown topic. A dropped topic's have none."""
        facts = self.provenance
        if self.by_sentence:
            if len(facts.mention_counts) != self.learnt_size + 2:
                return None
            *mentioning, rest, rows = facts.mention_counts
            sums = [
                min(sum(mentioning[k] for k in parts), rows - rest) for parts in self.layer.parts
            ]
            return DocumentCounts(np.array(sums), rest, rows)
        if len(facts.topic_documents) != self.learnt_size:
            return None
        learnt = np.array(facts.topic_documents)
        shown = np.array([learnt[parts].sum() for parts in self.layer.parts])
        dropped = int(learnt.sum() - shown.sum())
        return DocumentCounts.one_each(shown, facts.documents_without_topic + dropped)

    def counts_note(self) -> str:
        """Say what `sample_counts` are of, for those who are shown them."""
        if not (counts := self.sample_counts()):
            return "The model has no counts of documents, so the shares are of its words."
        note = f"The counts are of the model's sample, {counts.rows:,} documents."
        moves = " They are summed from before the edits, so a scan may move some."
        note += f" {MENTIONS_NOTE}" if self.by_sentence else ""
        return note if self.layer.is_plain else note + moves

    def unigram(self) -> np.ndarray:
        """Return each word's probability regardless of topic: the baseline for perplexity."""
        smoothed = self.topics.counts.sum(axis=1) + 1
        return smoothed / smoothed.sum()

    def scoring_job(self, corpus: CorpusFacts, settings: JobSettings) -> Job:
        self.vocabulary.check_applies(corpus)
        top, inference = self.coherence_words(), self.inference(settings)
        return CompletionJob(self.unigram(), top, self.vocabulary.lexicon, self.topics, inference)

    def scoring_method(self, settings: JobSettings) -> str:
        return self.inference(settings).method

    def scores(
        self, corpus: CorpusFacts, settings: JobSettings, totals: Summary, sums: pa.Table
    ) -> Summary:
        unit, scored = self.HALVED_BY, totals["scored_tokens"]
        if not scored:
            two = "known words" if unit == "word" else f"{unit}s with known words"
            raise InputError(f"No document of {corpus.name} has two {two}, so none can be scored.")
        drift_of(totals, self.vocabulary.unknown_share, None)  # for its warning
        coherences = npmi(sums["windows"].to_numpy(), self.coherence_words())
        topics = zip(diagnose(self, coherences), self.top_words(TOP_WORDS), strict=True)
        return {
            "perplexity": math.exp(-totals["log_likelihood"] / LOG_SCALE / scored),
            "unigram_perplexity": math.exp(-totals["unigram_log_likelihood"] / LOG_SCALE / scored),
            "npmi": float(coherences.mean()),
            "diversity": diversity(self),
            "scored_tokens": scored,
            "perplexity_protocol": (
                f"The mixture is inferred from every other {unit}, and the rest are scored. Plain "
                "models split by word and graph models by sentence, so do not compare the two."
            ),
            "method": self.scoring_method(settings),
            "model_id": self.model_id,
            **summarise_totals(totals),
            "topics": [diagnosis._asdict() | {"top_words": words} for diagnosis, words in topics],
        }

    def report_content(self, wrong: WrongLabels | None) -> Summary:
        return topics_content(self)

    def table_rows(self, words: int) -> list[Summary]:
        return topic_rows(self, words)


SomeModel = TypeVar("SomeModel", bound=TopicModel)
