"""A model of themes, and how it is learnt on the driver."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self, cast

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.sections import JobSettings, LearnSettings
from topicscan.spark.driver import CorpusFacts, Sample, Summary, check_fits, driver_threads
from topicscan.spark.progress import log, progress
from topicscan.text.embeddings import encoded, sample_embeddings
from topicscan.text.vocabulary import Vocabulary, fingerprint
from topicscan.text.word_counts import build_vocabulary
from topicscan.themes.fit import MOST_GROUPED, fit_themes
from topicscan.themes.groups import Start
from topicscan.themes.head import EarlierHeads, in_terms, regrouped
from topicscan.themes.lessons import Lessons, borrowed_embeddings, fitted_to, scope_with
from topicscan.themes.supervision import Supervised, supervise, taught_rows
from topicscan.topics.base import Taught, WrongLabels
from topicscan.topics.codebook import as_words
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import Seeds, TopicPlan, TrainingData, new_model, with_scope
from topicscan.topics.storage import (
    Parts,
    matrix_from,
    matrix_table,
    scope_from,
    wording_from,
    wording_parts,
)
from topicscan.topics.word_topics import DROPPED, Layer
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import FREE, Documents, owners
from topicscan_udfs.lda.chain import counted_lists
from topicscan_udfs.lda.sampler import fit_beta, prior_limits
from topicscan_udfs.text.jobs import NO_TOPIC, ModelJob
from topicscan_udfs.text.wording import Reader
from topicscan_udfs.themes.head import Head, Scorer, Split, ThemesJob
from topicscan_udfs.topics.inference import TopicCounts, expected, from_counts
from topicscan_udfs.topics.jobs import Doubt, ScanJob
from topicscan_udfs.topics.mentions import Cues, MentionsJob
from topicscan_udfs.topics.rare import Scope, ordinary_and_rare, with_rare_weights

_CUES = "cues.json"  # Only a model by sentence has this file.
# A short text is nearly always about one theme, so its prior weighs less than a word does.
_ALPHA_TOTAL = 0.5
_FIRST_BETA = 0.05  # where its fit starts
# The graph's documents each have a score for every theme, in a few copies.
_BYTES_PER_SCORE, _BYTES_PER_TOKEN = 24, 100
_DOCUMENTS_AT_ONCE = 4096


def _head_parts(head: Head, prefix: str = "", **more: object) -> Parts:
    numbers = {"scale": head.scale, "usual_fit": head.usual_fit, "biases": head.biases.tolist()}
    parts = wording_parts(head.wording, head.weights) | {
        "head.parquet": matrix_table(head.table, "feature", "topic", "weight"),
        "head.json": numbers | more,
    }
    return {prefix + name: part for name, part in parts.items()}


def _head_from(parts: Parts, prefix: str = "") -> Head:
    parts = {name.removeprefix(prefix): parts[name] for name in parts if name.startswith(prefix)}
    (wording, weights), numbers = wording_from(parts), parts["head.json"]
    biases = np.array(numbers["biases"], np.float32)
    table = matrix_from(parts["head.parquet"], (wording.size, len(biases)))
    return Head(wording, weights, table, biases, numbers["scale"], numbers["usual_fit"])


@dataclass(frozen=True, eq=False)
class ThemesModel(TopicModel):
    """Word counts like any topic model's, and beside them the head that scans."""

    KIND: ClassVar[str] = "themes"
    HAS_HEAD: ClassVar[bool] = True

    head: Head
    scope: Scope | None = None
    splits: tuple[Split, ...] = ()
    taught: Taught | None = None
    cues: Mapping[str, int] | None = None  # of a model by sentence: a learnt theme for each term

    @property
    def by_sentence(self) -> bool:
        return self.cues is not None

    def family_of(self, theme: int) -> list[int]:
        """Return a learnt theme and all that have been split from it."""
        family = [theme]
        for split in self.splits:
            family += split.parts if {*split.sources} & {*family} else []
        return family

    @cached_property
    def learnt_id(self) -> str:
        (counts, alpha, beta), (wording, *arrays, scale, usual_fit) = self.topics, self.head
        facts = [self.seed, beta, self.method, wording.words, scale, usual_fit, *self.rare.items()]
        arrays = [counts, alpha, wording.stems, wording.pairs, *arrays]
        if self.scope:
            facts, arrays = [*facts, *self.scope[1:]], [*arrays, self.scope.table]
        for sources, parts, (wording, *own, scale, _) in self.splits:
            facts += [sources, parts, wording.words, scale]
            arrays += [wording.stems, wording.pairs, *own]
        if self.cues is not None:
            facts += [sorted(self.cues.items()), self.provenance.no_reason_topic]
        return fingerprint(self.vocabulary, facts, arrays)

    def in_words(self, vocabulary: Vocabulary) -> Self:
        head = in_terms(self.head, self.vocabulary.lexicon, vocabulary.lexicon)
        return replace(super().in_words(vocabulary), head=head)

    def regrouped(self, layer: Layer, size: int) -> Self:
        head = regrouped(self.head, layer.matrix(size))
        model = replace(super().regrouped(layer, size), head=head)
        if (topic := self.provenance.no_reason_topic) is None:
            return model
        is_whole = layer.numbers.count(layer.numbers[topic]) == 1 and layer.numbers[topic] >= 0
        return model.noting(no_reason_topic=layer.numbers[topic] if is_whole else None)

    def files(self) -> tuple[Summary, Parts]:
        facts, parts = super().files()
        parts = {**parts, **_head_parts(self.head)}
        for number, (sources, own, head) in enumerate(self.splits):
            parts |= _head_parts(head, f"split-{number}-", sources=sources, parts=own)
        return facts, parts if self.cues is None else parts | {_CUES: self.cues}

    @classmethod
    def from_files(cls, manifest: Summary, parts: Parts, **own: object) -> Self:
        splits: list[Split] = []
        while numbers := parts.get((prefix := f"split-{len(splits)}-") + "head.json"):
            splits.append(Split(numbers["sources"], numbers["parts"], _head_from(parts, prefix)))
        own = {"scope": scope_from(parts), "splits": tuple(splits), "taught": Taught.of(parts)}
        own["cues"] = parts.get(_CUES)
        return super().from_files(manifest, parts, head=_head_from(parts), **own)

    def _mentions_job(
        self, cues: Mapping[str, int], corpus: CorpusFacts, settings: JobSettings, refines: bool
    ) -> MentionsJob:
        if settings.own.token_topics:
            lack = " is not for a model by sentence, whose mentions have their own positions."
            raise InputError(Setting("scan.token_topics"), lack)
        if corpus.ready_tokens:
            raise InputError(f"{corpus.name} has lists of tokens, and this model needs sentences.")
        numbers, lexicon = np.array(self.layer.numbers), self.vocabulary.lexicon
        shown = {theme: numbers[self.family_of(theme)] for theme in sorted({*cues.values()})}
        shown = {theme: own[own != DROPPED] for theme, own in shown.items() if own.max() != DROPPED}
        index = {theme: number for number, theme in enumerate(shown)}
        classes = np.array([index.get(cues.get(term, FREE), -1) for term in lexicon.terms])
        no_reason = self.provenance.no_reason_topic
        # Merged with another theme, it gives a reason like any other.
        is_alone = no_reason is not None and (numbers == numbers[no_reason]).sum() == 1
        of_clauses = settings._replace(own=settings.own.but(top=1, names=False))
        return MentionsJob(
            self._job_by_text(corpus, of_clauses, refines),
            lexicon.rules,
            self.layout(settings.own),
            Cues(classes, [*shown.values()]),
            int(numbers[no_reason]) if is_alone else NO_TOPIC,
        )

    def job(self, corpus: CorpusFacts, settings: JobSettings, refines: bool = False) -> ModelJob:
        if self.cues is None:
            return self._job_by_text(corpus, settings, refines)
        return self._mentions_job(self.cues, corpus, settings, refines)

    def _job_by_text(self, corpus: CorpusFacts, settings: JobSettings, refines: bool) -> ModelJob:
        scan = cast(ScanJob, super().job(corpus, settings, refines))
        own = self.completed(settings.own)
        doubt = Doubt(self.scope, own.min_confidence)
        if own.method != "direct" and doubt.limit is None:
            return scan
        return ThemesJob(scan, self.head, self.splits, own.method == "direct", doubt)

    def decisive(self, settings: JobSettings) -> Summary:
        own = self.completed(settings.own)
        by_method = {"method": "direct"} if own.method == "direct" else super().decisive(settings)
        return by_method | {"--min-confidence": own.min_confidence}

    def report_content(self, wrong: WrongLabels | None) -> Summary:
        return super().report_content(wrong) | {"learner": self.KIND}


def _damped_counts(documents: Documents, themes: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """Count each theme's words, and scale the theme back to its number of tokens.

    A word that a document has n times counts 1 + ln n, or one pasted log would fill a theme.
    """
    rows, (words, topics) = owners(documents), shape
    own = csr_array((np.ones(len(rows)), (rows, documents.words)), (documents.size, words)).tocoo()
    theme, weights = themes[own.row], 1 + np.log(own.data)
    tokens, damped = (np.bincount(theme, each, topics) for each in (own.data, weights))
    return csr_array((weights * (tokens / damped.clip(1))[theme], (own.col, theme)), shape)


def theme_counts(documents: Documents, themes: np.ndarray, shape: tuple[int, int]) -> TopicCounts:
    """Return counts of `shape` (V, K) and priors, from each document's theme or FREE."""
    words, topics = shape
    by_token = np.repeat(themes, documents.lengths).astype(np.uint16)
    counts = _damped_counts(documents, themes, shape)
    sizes = np.bincount(themes[themes != FREE], minlength=topics) + 1
    frequencies = np.bincount(documents.words, minlength=words)
    lists = counted_lists(frequencies, documents.words.astype(np.uint32), by_token, topics)
    beta = fit_beta(_FIRST_BETA, lists, np.bincount(by_token, minlength=topics))
    alpha = _ALPHA_TOTAL * sizes / sizes.sum()
    return TopicCounts(counts, alpha, min(beta, prior_limits(documents.lengths)[1]))


def start_from(earlier: TopicModel, texts: pa.ChunkedArray) -> Start:
    """Label the texts by a model. LDA has no confidence, so its largest weight stands in."""
    lexicon = earlier.vocabulary.lexicon
    heads = None
    if isinstance(earlier, ThemesModel):
        heads = EarlierHeads(lexicon, earlier.head, earlier.splits)
        score = Scorer(*heads)
        _, rare = ordinary_and_rare(earlier.topics, earlier.rare, lexicon.terms)
    else:
        tokenise, topics = lexicon.tokeniser(), from_counts(earlier.topics)
    themes, confidences = [], []
    for first in range(0, len(texts), _DOCUMENTS_AT_ONCE):
        batch = texts[first : first + _DOCUMENTS_AT_ONCE]
        if heads:
            tokenised, weights, confidence = score(batch)
            if rare:
                probabilities = rare.probabilities(tokenised.documents)
                weights = with_rare_weights(weights, [*earlier.rare], probabilities)
                confidence = np.maximum(confidence, probabilities.max(axis=1))
        else:
            weights = expected(tokenise.documents(batch), topics, 5)
            confidence = np.nan_to_num(weights.max(axis=1))
        themes.append(np.where(np.isnan(weights[:, 0]), FREE, weights.argmax(axis=1)))
        confidences.append(confidence)
    found = np.concatenate(themes), np.concatenate(confidences)
    return Start(earlier.learnt_size, *found, heads, earlier.provenance.no_reason_topic)


def _with_absent_themes(counts: TopicCounts, known: csr_array) -> TopicCounts:
    """Give a theme that the new sample lacks its earlier words, which weigh one token in all."""
    is_absent = counts.counts.sum(axis=0)[: known.shape[1]] == 0
    kept = csr_array(known.multiply(is_absent / known.sum(axis=0).clip(1e-9)))
    kept.resize(counts.counts.shape)
    return counts._replace(counts=csr_array(counts.counts + kept).sorted_indices())


def _check_memory(documents: Documents, topics: object, options: LearnSettings) -> None:
    most = int(np.max(topics)) if isinstance(topics, int | list) else 0
    needed = _BYTES_PER_TOKEN * len(documents.words)
    needed += _BYTES_PER_SCORE * most * min(documents.size, MOST_GROUPED)
    shape = f"{most or 'the'} themes of {len(documents.words):,} tokens"
    check_fits(needed, shape, options, "learn.topics", "learn.sample_docs")
    if most > documents.size:
        log.warning("There are more topics than documents, so some will be empty.")


def _embedded(
    sample: Sample, supervised: Supervised, documents: Documents, words: int, plan: TopicPlan
) -> tuple[np.ndarray | None, Lessons | None]:
    """Return the embeddings of the first texts, and the lessons with their meanings."""
    lessons, most = supervised.lessons, plan.embedding.docs
    if plan.encoder:
        sample = sample._replace(texts=supervised.texts)
    embeddings = sample_embeddings(sample, plan.rules, plan.encoder, most)
    if lessons and lessons.descriptions and plan.encoder:
        said = ([lessons.names[k], text] for k, text in lessons.descriptions.items())
        lines = pa.chunked_array([[as_words(": ".join(dict.fromkeys(each))) for each in said]])
        lessons = lessons._replace(meanings=encoded(lines, plan.encoder, sample.run_tasks))
    elif lessons and len(lessons.examples) and embeddings is not None and not plan.encoder:
        # The user's vectors came with the sample's first rows, and not with the examples.
        rows = np.flatnonzero((supervised.sources >= 0) & (supervised.sources < len(embeddings)))
        known, size = embeddings[supervised.sources[rows]], len(lessons.examples)
        first = borrowed_embeddings(documents, words, rows, known, size)
        embeddings = np.r_[first, known[rows >= size]]
    return embeddings, lessons


def sample_themes(sample: Sample, plan: TopicPlan) -> ThemesModel:
    """Learn a model's themes, and leave them unmeasured and unnamed."""
    options, earlier, supervised = plan.options, plan.earlier, supervise(sample, plan)
    vocabulary, documents = build_vocabulary(
        sample.documents, plan.rules, plan.text, plan.seed_lines
    )
    if supervised.texts is not sample.documents:
        documents = vocabulary.lexicon.tokeniser().documents(supervised.texts)
    words = len(vocabulary.words)
    log.info("It has %s tokens of %s words.", f"{len(documents.words):,}", f"{words:,}")
    _check_memory(documents, supervised.topics, options)
    embeddings, lessons = _embedded(sample, supervised, documents, words, plan)
    with progress("Learning themes", "steps") as report:
        head, themes, _, no_reason = fit_themes(
            supervised.texts,
            vocabulary.lexicon,
            supervised.topics,
            plan.seed,
            driver_threads(options),
            embeddings=embeddings,
            lessons=lessons,
            start=start_from(earlier, supervised.texts) if earlier else None,
            languages=plan.text.language,
            whole=sample.whole,
            progress=report,
        )
    if not isinstance(supervised.topics, int):
        has_none = lessons is not None and lessons.none_topic is not None
        log.info("The sample has %d themes.", head.topics - has_none)
    for theme in lessons.descriptions if lessons else ():
        if theme not in themes and supervised.names[theme] in (plan.seed_words or ()):
            log.warning("No document of the sample matches %r.", supervised.names[theme])
    counts = theme_counts(documents, themes, (words, head.topics))
    if earlier:
        counts = _with_absent_themes(counts, earlier.counts_in(vocabulary))
    material, seeds = (
        TrainingData(vocabulary, documents),
        Seeds(np.full(words, FREE), supervised.names),
    )
    own = {"method": "direct", "head": head, "taught": supervised.taught}
    model = new_model(ThemesModel, counts, sample, material, seeds, plan, **own)
    # A column's name means nothing to a later sample, but an encoder's does.
    embedding = plan.embedding.model_dump(exclude={"column"}, exclude_none=True)
    model = replace(model, settings=model.settings | {"embedding": embedding})
    embedded = 0 if embeddings is None else len(embeddings)
    return model.noting(embedded_documents=embedded, no_reason_topic=no_reason, **supervised.facts)


def with_limits(model: TopicModel, sample: Sample, plan: TopicPlan) -> TopicModel:
    """Teach a model of themes to know other subjects, and to give its examples their names."""
    if not isinstance(model, ThemesModel):
        return model
    if not model.taught:
        return with_scope(model, sample.texts, plan.earlier)
    texts, themes = taught_rows(model.taught, sample, plan)
    lexicon, rows = model.vocabulary.lexicon, np.flatnonzero(~np.isin(themes, [*model.rare]))
    texts, themes = texts.take(rows).combine_chunks(), themes[rows]
    words, features = Reader(lexicon, model.head.wording)(texts)
    fitted = replace(model, head=fitted_to(model.head, features, themes))
    fitted = with_scope(fitted, sample.texts, plan.earlier)
    scope = scope_with(cast(Scope, fitted.scope), words, themes)
    return replace(fitted, scope=scope)
