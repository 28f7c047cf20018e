"""All that learning topics needs besides the texts, read and checked before the long work."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from topicscan.engine.facts import CorpusFacts, Sample
from topicscan.input.records import read_record
from topicscan.input.small_files import SmallFiles
from topicscan.input.word_lists import read_seed_words
from topicscan.lda.model import LdaModel
from topicscan.lda.settings import TOPICS, LearnSettings
from topicscan.text.cleaning import first_rules, settle_rules, without_copies
from topicscan.text.settings import EmbeddingSettings, TextSettings
from topicscan.text.stop_words import with_more_stop_words
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.lda.rare import RareTheme
from topicscan_udfs.text.cleaning.boilerplate import Passage
from topicscan_udfs.text.encoder import Encoder
from topicscan_udfs.text.rules import TextRules

if TYPE_CHECKING:
    from topicscan.models.rounds import Rounds

NEW_THEMES = "new_themes"  # in the record of an incremental scan


class TopicPlan(NamedTuple):
    rules: TextRules
    text: TextSettings
    options: LearnSettings
    seed: int = 0
    seed_words: Mapping[str, str] | None = None
    earlier: LdaModel | None = None  # Its topics keep their numbers, names and edits.
    embedding: EmbeddingSettings = EmbeddingSettings()
    encoder: Encoder | None = None
    new_themes: Sequence[RareTheme] = ()  # that incremental scans have found
    messages: Sequence[Passage] = ()  # that many of the sample's documents paste
    rounds: "Rounds | None" = None  # where passes keep their progress

    def decisive(self) -> list[Any]:
        """What decides a pass or a round. A run may go on with more, or on other threads."""
        return [
            [self.rules.record(), self.text.model_dump(), self.seed, self.seed_words],
            self.options.model_dump(exclude={"threads", "memory_gigabytes", "passes"}),
            [self.earlier and self.earlier.model_id, self.embedding.model_dump()],
        ]


def _new_themes_in(path: str | None, files: SmallFiles) -> list[RareTheme]:
    record = read_record(files.locate(path)) if path else {}
    if record is None:
        raise InputError(Setting("learn.new_themes"), f" names {path}, which is no scan's output.")
    return [*map(RareTheme.of, record.get(NEW_THEMES, []))]


def seed_words_in(options: LearnSettings, files: SmallFiles) -> dict[str, str]:
    path = options.seed_words
    return read_seed_words(files.locate(path), files.encoding) if path else {}


def _text_after(earlier: LdaModel, given: TextSettings, options: LearnSettings) -> TextSettings:
    if (options.one_count("With --from") or earlier.size) < earlier.size:
        raise InputError(
            f"The earlier model's {earlier.size} topics keep their numbers, so ",
            TOPICS,
            " cannot be fewer.",
        )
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
    earlier: LdaModel | None = None,
) -> TopicPlan:
    """After an `earlier` model, the words are its own, less the stop words that are given now."""
    if earlier:
        given, text = text, _text_after(earlier, text, options)
        earlier.vocabulary.check_applies(corpus)
        rules = with_more_stop_words(earlier.vocabulary.lexicon.rules, given, files)
        clean = text.clean and not rules.ready_tokens
        rules = replace(rules, clean=clean, boilerplate=rules.boilerplate if clean else ())
        if "passes" not in options.model_fields_set:  # Without them it would lose its rarer words.
            options = options.but(passes=earlier.settings.get("learn", {}).get("passes", 0))
        if isinstance(options.topics, int):  # The user counts the topics that are shown.
            options = options.but(topics=options.topics + earlier.learnt_size - earlier.size)
    else:
        rules = first_rules(text, corpus.ready_tokens, files)
    plan = TopicPlan(rules, text, options, seed or 0, seed_words_in(options, files), earlier)
    return plan._replace(new_themes=_new_themes_in(options.new_themes, files))


Learn = Callable[[Sample, TopicPlan], LdaModel]


def cleaning_first(learn: Learn) -> Learn:
    """The learner, once the sample has given the rules its languages and its boilerplate."""

    def cleaned(sample: Sample, plan: TopicPlan) -> LdaModel:
        is_continued = bool(plan.earlier and plan.earlier.vocabulary.lexicon.rules.clean)
        settled = settle_rules(plan.rules, plan.text, sample.texts, is_continued)
        sample = sample._replace(texts=without_copies(sample.texts, settled))
        model = learn(
            sample, plan._replace(rules=settled.rules, text=settled.text, messages=settled.messages)
        )
        return model.noting(**settled.facts)

    return cleaned
