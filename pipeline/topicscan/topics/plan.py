"""What every learner shares: its plan, its seed words, and the last steps to a model."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
from scipy.sparse import csr_array

from topicscan.input.small_files import SmallFiles, read_record
from topicscan.input.small_tables import read_codebook
from topicscan.sections import (
    TOPICS,
    EmbeddingSettings,
    JobSettings,
    LearnSettings,
    ScanSettings,
    TextSettings,
)
from topicscan.spark.driver import CorpusFacts, Sample
from topicscan.spark.progress import log
from topicscan.text.opinions import Opinions
from topicscan.text.rules import first_rules, settle_rules, with_more_stop_words, without_copies
from topicscan.text.vocabulary import Vocabulary
from topicscan.topics.base import Rounds, learn_scope, top_topics
from topicscan.topics.codebook import NamedRows, as_words
from topicscan.topics.edits import Changes, EditRequest, edit_model
from topicscan.topics.evidence import evidence_of
from topicscan.topics.model import SomeModel, TopicModel
from topicscan.topics.names import common_phrases, name_phrases, with_default_names
from topicscan.topics.provenance import Provenance, TopicChange
from topicscan.topics.word_topics import Layer, WordTopics
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import FREE, Documents
from topicscan_udfs.lda.compression import CorpusSummary
from topicscan_udfs.runtime.jobs import first_bytes, holds_tokens
from topicscan_udfs.text.boilerplate import Passage
from topicscan_udfs.text.encoder import Encoder
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.sentences import Splitter
from topicscan_udfs.topics.inference import TopicCounts
from topicscan_udfs.topics.rare import RareTheme
from topicscan_udfs.topics.scores import coherence, expected_perplexity

if TYPE_CHECKING:
    from topicscan.spark.jobs import Corpus

NEW_THEMES = "new_themes"  # in the record of an incremental scan

# The cosine of a topic's word counts with its earlier ones, and the ratio of its shares.
_KEPT_SIMILARITY, _KEPT_RATIO = 0.7, 2.0
_VANISHED_SIMILARITY, _VANISHED_RATIO = 0.3, 10.0
_SUBJECT_SHARE = 0.25  # of an average topic's. A smaller topic is only what a subject left behind.

# How much of the sample is searched for phrases.
_BYTES, _BYTES_PER_TOPIC, _MOST_BYTES = 4 << 20, 32 << 10, 32 << 20


class TopicPlan(NamedTuple):
    """All that a learner is given, besides its sample."""

    rules: TextRules
    text: TextSettings
    options: LearnSettings
    seed: int = 0
    seed_words: Mapping[str, str] | None = None
    earlier: TopicModel | None = None  # Its topics keep their numbers, names and edits.
    embedding: EmbeddingSettings = EmbeddingSettings()
    encoder: Encoder | None = None
    new_themes: Sequence[RareTheme] = ()  # that incremental scans have found
    messages: Sequence[Passage] = ()  # that many of the sample's documents paste
    learner: tuple[str, str] | None = None  # its name and the reason, unless the texts decide
    corpus: "Corpus | None" = None  # unless the texts are in memory
    rounds: Rounds | None = None  # where passes keep their progress
    examples: NamedRows | None = None

    @property
    def seed_lines(self) -> list[str]:
        """Return all that the user wrote of the named topics, here and for the earlier model."""
        before = self.earlier.provenance.codebook.items() if self.earlier else ()
        lines = {name: each.description for name, each in before} | {**(self.seed_words or {})}
        return [*lines.values(), *map(as_words, [*lines, *lines.values()])]

    def whole_corpus(self, setting: str) -> "Corpus":
        """Return the corpus for a setting that reads all of it, which needs Spark."""
        if not self.corpus:
            raise InputError(Setting(setting), " needs Spark. Raise learn.sample_docs instead.")
        return self.corpus

    def decisive(self) -> list[object]:
        """Return what decides a pass or a round. A run may go on with more, or more threads."""
        return [
            [
                self.rules.record(),
                self.text.model_dump(),
                self.seed,
                self.seed_words,
                self.examples,
            ],
            self.options.model_dump(exclude={"threads", "memory_gigabytes", "passes"}),
            [self.earlier and self.earlier.model_id, self.embedding.model_dump()],
        ]


Learn = Callable[[Sample, TopicPlan], TopicModel]


def _new_themes_in(path: str | None, files: SmallFiles) -> list[RareTheme]:
    record = read_record(files.locate(path)) if path else {}
    if record is None:
        raise InputError(Setting("learn.new_themes"), f" names {path}, which is no scan's output.")
    return [*map(RareTheme.of, record.get(NEW_THEMES, []))]


def seed_words_in(options: LearnSettings, files: SmallFiles) -> dict[str, str]:
    path = options.seed_words
    return read_codebook(files.locate(path), files.encoding) if path else {}


def _text_after(earlier: TopicModel, given: TextSettings, options: LearnSettings) -> TextSettings:
    """Return the earlier model's text settings, with those given now that may differ."""
    if (options.one_count("With --from") or earlier.size) < earlier.size:
        reason = f"The earlier model's {earlier.size} topics keep their numbers, so "
        raise InputError(reason, TOPICS, " cannot be fewer.")
    own = {"stop_words": [], "clean": earlier.vocabulary.lexicon.rules.clean}
    before = TextSettings(**earlier.settings["text"] | own)
    for name in given.model_fields_set & {"stem", "numbers", "min_length"}:
        if getattr(given, name) != getattr(before, name):
            raise InputError(f"With --from, text.{name} must stay {getattr(before, name)}.")
    return given.with_defaults(**before.model_dump())


def plan_topics(
    corpus: CorpusFacts,
    text: TextSettings,
    options: LearnSettings,
    seed: int | None,
    files: SmallFiles,
    earlier: TopicModel | None = None,
) -> TopicPlan:
    """Make a plan. After an `earlier` model, the words are its own, less any new stop words."""
    if earlier:
        given, text = text, _text_after(earlier, text, options)
        earlier.vocabulary.check_applies(corpus)
        rules = with_more_stop_words(earlier.vocabulary.lexicon.rules, given, files)
        clean = text.clean and not rules.ready_tokens
        rules = replace(rules, clean=clean, boilerplate=rules.boilerplate if clean else ())
        if "passes" not in options.model_fields_set:  # Without them it would lose its rarer words.
            options = options.but(passes=earlier.settings.get("learn", {}).get("passes", 0))
        options = options.but(sentences=options.sentences or earlier.by_sentence)
        if isinstance(options.topics, int):  # The user counts the topics that are shown.
            options = options.but(topics=options.topics + earlier.learnt_size - earlier.size)
    else:
        rules = first_rules(text, corpus.ready_tokens, files)
        options = options.but(topics=options.topics or "auto")
    if options.sentences and (options.passes or rules.ready_tokens):
        lack = (" cannot go with ", Setting("learn.passes"), ".") if options.passes else ()
        raise InputError(Setting("learn.sentences"), *lack or [" needs plain text, not tokens."])
    plan = TopicPlan(rules, text, options, seed or 0, seed_words_in(options, files), earlier)
    return plan._replace(new_themes=_new_themes_in(options.new_themes, files))


def with_text_rules(
    sample: Sample, plan: TopicPlan
) -> tuple[Sample, TopicPlan, dict[str, float] | None]:
    """Find the sample's languages and boilerplate. Also return what cleaning removes, by kind."""
    is_continued = bool(plan.earlier and plan.earlier.vocabulary.lexicon.rules.clean)
    settled = settle_rules(plan.rules, plan.text, sample.texts, is_continued)
    sample = sample._replace(texts=without_copies(sample.texts, settled))
    plan = plan._replace(rules=settled.rules, text=settled.text, messages=settled.messages)
    return sample, plan, settled.cleaned


class Seeds(NamedTuple):
    """The words that are pinned to topics, and the names of those topics."""

    pins: np.ndarray  # each word's topic, or FREE
    names: dict[int, str]

    def record(self, vocabulary: Vocabulary) -> dict[str, list[str]]:
        terms = vocabulary.lexicon.terms
        return {
            str(topic): [terms[word] for word in np.flatnonzero(self.pins == topic).tolist()]
            for topic in np.unique(self.pins[self.pins != FREE]).tolist()
        }


def _known_words(vocabulary: Vocabulary, lines: Mapping[str, str]) -> dict[str, set[int]]:
    """Return each name's known seed words. Between commas, they join into the model's phrases."""
    tokenise, known = vocabulary.lexicon.tokeniser(), {}
    whole_terms = set(vocabulary.lexicon.terms)
    for name, line in lines.items():
        parts: Sequence[str | list[str]] = [part.strip(' \t"') for part in re.split("[,;]", line)]
        if vocabulary.lexicon.rules.ready_tokens:
            parts = [[part] if part in whole_terms else part.split() for part in map(str, parts)]
        data, _, spans, codes, _ = tokenise.forms(pa.array(parts))
        found = spans[codes >= 0]
        for start, end in spans[codes < 0]:
            if not ((found[:, 0] <= start) & (end <= found[:, 1])).any():
                seed = f"{data[start:end].tobytes().decode()!r} of {name!r}"
                log.warning("The seed word %s is not in the vocabulary, so it is left out.", seed)
        known[name] = set(codes[codes >= 0].tolist())
    return known


def pins_of(vocabulary: Vocabulary, earlier: WordTopics | None) -> np.ndarray:
    """Return the topic to which an earlier model pinned each word, or FREE."""
    pinned = earlier.provenance.seed_words if earlier else {}
    topic_of = {term: int(topic) for topic, terms in pinned.items() for term in terms}
    return np.array([topic_of.get(term, FREE) for term in vocabulary.lexicon.terms])


def _pin_phrases(pins: np.ndarray, phrases: Sequence[Sequence[int]]) -> None:
    """Pin phrases as their words are, since a seed word's tokens may all be inside phrases."""
    for phrase, parts in enumerate(phrases, len(pins) - len(phrases)):
        topics = {pins[part] for part in parts} - {FREE}
        if pins[phrase] == FREE and len(topics) == 1:
            pins[phrase] = topics.pop()


def seeds_of(vocabulary: Vocabulary, lines: Mapping[str, str], earlier: WordTopics | None) -> Seeds:
    """Pin each name's words to the `earlier` topic of that name, or else to the next number."""
    pins = pins_of(vocabulary, earlier)
    names = dict(enumerate(earlier.learnt_names() if earlier else []))
    known = _known_words(vocabulary, lines)
    uses = np.bincount([word for words in known.values() for word in words], minlength=len(pins))
    for word in np.flatnonzero(uses > 1):
        log.warning("%r seeds several topics, so it is pinned to none.", vocabulary.words[word])
    for name, words in known.items():
        if not (own := [word for word in words if uses[word] == 1]):
            log.warning("No seed word of %r is left, so no topic is pinned for it.", name)
            continue
        topic = next((topic for topic, each in names.items() if each == name), len(names))
        pins[pins == topic] = FREE
        pins[own], names[topic] = topic, name
    _pin_phrases(pins, vocabulary.lexicon.phrases)
    return Seeds(pins, names)


def check_room(names: int, options: LearnSettings) -> None:
    """Refuse a number of topics that is too small for so many names."""
    fewest = min(options.topics) if isinstance(options.topics, list) else options.topics
    if isinstance(fewest, int) and fewest < names:
        raise InputError(f"{names} topics have names, so ", TOPICS, f" cannot be {fewest}.")


def planned_seeds(vocabulary: Vocabulary, plan: TopicPlan) -> Seeds:
    seeds = seeds_of(vocabulary, plan.seed_words or {}, plan.earlier)
    check_room(len(seeds.names), plan.options)
    return seeds


class TrainingData(NamedTuple):
    """What a learner learns from."""

    vocabulary: Vocabulary
    sample: Documents
    summary: CorpusSummary | None = None

    @property
    def documents(self) -> Documents:
        """Return the documents that the learner sees: a summary of the corpus, or the sample."""
        return self.summary.documents if self.summary else self.sample


def new_model(
    kind: type[SomeModel],
    counts: TopicCounts,
    sample: Sample,
    material: TrainingData,
    seeds: Seeds,
    plan: TopicPlan,
    **own: Any,
) -> SomeModel:
    """Make a model of these topics, which records what they were learnt from."""
    settings = {
        "text": plan.text.model_dump(),
        "learn": plan.options.model_dump(exclude={"threads", "memory_gigabytes", "split"}),
    }
    provenance = Provenance(
        input=sample.name,
        coverage=sample.coverage,
        documents_read=sample.drawn_from,
        sample_documents=material.documents.size,
        sample_tokens=len(material.documents.words),
        compressed=bool(material.summary),
        seed_words=seeds.record(material.vocabulary),
        seed_names=[*(plan.seed_words or ())],
    )
    return kind(
        material.vocabulary, counts, plan.seed, settings, provenance, given_names=seeds.names, **own
    )


def _change(similarity: float, before: float, after: float) -> str:
    if similarity < _VANISHED_SIMILARITY or after < before / _VANISHED_RATIO:
        return "vanished"
    is_as_large = before / _KEPT_RATIO <= after <= before * _KEPT_RATIO
    return "kept" if is_as_large and similarity >= _KEPT_SIMILARITY else "moved"


def _topic_changes(earlier: TopicModel, later: TopicModel) -> list[TopicChange]:
    """Return what became of each topic, between a model and one that was learnt from it."""
    old, counts = earlier.size, later.shown.counts
    known = earlier.layer.summed(earlier.counts_in(later.vocabulary))
    shared = known.multiply(counts[:, :old]).sum(axis=0)
    squares = earlier.shown.counts.power(2).sum(axis=0) * counts.power(2).sum(axis=0)[:old]
    similarities = (shared / np.sqrt(np.maximum(squares, 1e-9))).tolist()
    earlier_shares, changes = earlier.shares().tolist(), []
    for topic, share in enumerate(later.shares().tolist()):
        change, cosine, before = "appeared", 0.0, 0.0
        if topic < old:
            cosine, before = similarities[topic], earlier_shares[topic]
            change = _change(cosine, before, share)
        measures = {"similarity": cosine, "earlier_share": before, "share": share}
        changes.append(TopicChange(topic=topic, change=change, **measures))
    return changes


def with_numbers_kept(model: SomeModel, earlier: TopicModel) -> SomeModel:
    """Give a new number to each topic that has turned to another subject, and empty its old one.

    A number carries the user's name and edits, so it must never stand for two subjects.
    """
    before, after = earlier.counts_in(model.vocabulary), model.topics.counts
    own = after[:, : earlier.learnt_size]
    squares = before.power(2).sum(axis=0) * own.power(2).sum(axis=0)
    similarities = before.multiply(own).sum(axis=0) / np.sqrt(squares.clip(1e-9))
    is_large = own.sum(axis=0) >= _SUBJECT_SHARE * after.sum() / model.learnt_size
    steered = [*model.rare, *map(int, model.provenance.seed_words), *model.provenance.own_topics]
    steered += [] if model.taught is None else model.taught.topics.tolist()
    turned = np.flatnonzero((similarities < _VANISHED_SIMILARITY) & is_large)
    turned = np.setdiff1d(turned, steered)
    if not len(turned):
        return model
    numbers, size = np.arange(model.learnt_size), model.learnt_size + len(turned)
    numbers[turned] = np.arange(model.learnt_size, size)
    return model.regrouped(Layer(tuple(numbers.tolist())), size)


def _with_name_phrases(model: SomeModel, sample: Sample) -> SomeModel:
    """Give a model the phrases that its names will be chosen from. It must have no edits yet."""
    corpus = CorpusFacts("the sample", holds_tokens(sample.texts.type))
    job = model.job(corpus, JobSettings(ScanSettings()))
    state = job.prepare()
    size = min(_BYTES + _BYTES_PER_TOPIC * model.size, _MOST_BYTES)
    texts = first_bytes(sample.documents, size)
    lexicon = model.vocabulary.lexicon
    languages = model.settings.get("text", {}).get("language")
    opinions = Opinions.find(lexicon.tokeniser().documents(texts), lexicon, languages)
    clauses = None if sample.whole is None else Splitter(lexicon.rules)(texts.combine_chunks())
    common = common_phrases(texts, lexicon.rules, opinions.words, clauses)
    texts = pa.chunked_array([clauses.texts]) if clauses else texts
    phrases = name_phrases(
        texts, common, lexicon, model.topics.counts, lambda some: job.weigh(state, 1, some).weights
    )
    signing = set(common.signing_words)
    numbers = [n for n, word in enumerate(model.vocabulary.words) if signing & {*word.split()}]
    return replace(model, name_phrases=phrases).noting(signing_words=numbers)


def _as_successor(model: SomeModel, earlier: TopicModel) -> SomeModel:
    """Give a model an earlier one's edits and names, and note how the words have changed."""
    numbers = earlier.layer.covering(model.learnt_size).numbers
    # Of the model's own names, only those that seeds gave to new topics are new.
    seeded = {
        numbers[topic]: name
        for topic, name in model.given_names.items()
        if topic >= earlier.learnt_size
    }
    given = earlier.given_names | seeded
    model = replace(
        model, edits=earlier.edits, given_names=given, default_names=earlier.default_names
    )
    before, after = (set(each.vocabulary.lexicon.terms) for each in (earlier, model))
    return model.noting(
        learnt_from=earlier.model_id,
        new_words=len(after - before),
        dropped_words=len(before - after),
    )


def _with_counts(model: SomeModel, topics: np.ndarray) -> SomeModel:
    counts = np.bincount(topics[topics != FREE], minlength=model.learnt_size).tolist()
    return model.noting(topic_documents=counts, documents_without_topic=len(topics) - sum(counts))


def counted_anew(model: SomeModel, texts: pa.ChunkedArray) -> SomeModel:
    """Note how many of these texts each learnt topic has, in place of the sample's counts."""
    return _with_counts(model, top_topics(replace(model, edits=()), texts))


def with_scope(model: SomeModel, texts: pa.ChunkedArray, earlier: TopicModel | None) -> SomeModel:
    """Teach a model of themes, which has no edits yet, to know texts on other subjects."""
    vocabulary, topics = model.vocabulary, top_topics(model, texts)
    rows = np.flatnonzero(topics != FREE)
    members = csr_array((np.ones(len(rows)), (rows, topics[rows])), (len(texts), model.size))
    before = earlier.counts_in(vocabulary) if earlier else None
    scope = learn_scope(vocabulary, texts, members, rows, before)
    return replace(cast(Any, model), scope=scope)


def _without_none_topic(model: SomeModel, first_new: int) -> SomeModel:
    """Drop the topic of the rows that are to get none, if it is a new one."""
    if (topic := model.provenance.none_topic) is None or topic < first_new or model.size == 1:
        return model
    drop = Changes(drop=[model.layer.numbers[topic]])
    return cast(SomeModel, edit_model(model, EditRequest(drop)))


def finished(model: SomeModel, sample: Sample, plan: TopicPlan) -> SomeModel:
    """Measure and name a learner's topics, and give them an earlier model's edits."""
    vocabulary = model.vocabulary
    documents = vocabulary.lexicon.tokeniser().documents(sample.texts)
    topics = top_topics(model, sample.texts)
    model = _with_counts(model, topics).noting(
        expected_perplexity=expected_perplexity(documents, vocabulary.is_common, model.topics),
        npmi=np.round(coherence(documents, model.coherence_words()), 4).tolist(),
        evidence=evidence_of(model, sample.texts, topics),
    )
    model = _with_name_phrases(model, sample)
    if not (earlier := plan.earlier):
        return _without_none_topic(with_default_names(model), 0)
    model = _without_none_topic(
        with_default_names(_as_successor(model, earlier)), earlier.learnt_size
    )
    return model.noting(changes=_topic_changes(earlier, model))
