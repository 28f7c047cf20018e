"""Every kind of model, and every way to learn topics."""

from collections.abc import Sequence

import numpy as np

from topicscan.gtrf.model import GtrfModel
from topicscan.input.small_files import SmallFiles
from topicscan.lda.model import LdaModel, lda_topics
from topicscan.relevance.model import RelevanceModel
from topicscan.sections import LearnSettings
from topicscan.settings import Settings
from topicscan.spark.driver import CorpusFacts, Sample
from topicscan.spark.progress import log
from topicscan.text.embeddings import encoder_of
from topicscan.themes.model import ThemesModel, sample_themes
from topicscan.themes.splits import check_splits
from topicscan.topics.base import Model
from topicscan.topics.codebook import NamedRows, read_named_rows
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import Learn, TopicPlan, plan_topics
from topicscan.topics.storage import read_model_folder
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.runtime.locations import Location
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon

KINDS: Sequence[type[Model]] = (
    LdaModel,
    ThemesModel,
    GtrfModel,
    RelevanceModel,
)
TOPIC_KINDS: Sequence[type[TopicModel]] = [kind for kind in KINDS if issubclass(kind, TopicModel)]
WORD_TOPIC_KINDS = [kind for kind in TOPIC_KINDS if not kind.READS_GRAPHS]


def read_model(folder: Location) -> Model:
    """Open a stored model of any kind."""
    return read_model_folder(folder, KINDS)


# A new learner goes here, and its name in `sections.Learner`.
LEARNERS: dict[str, Learn] = {
    "lda": lda_topics,
    "themes": sample_themes,
}

_LDA_ONLY = ("sweeps", "compress", "grouped_start", "alpha", "beta")
# Tickets, reviews, posts and news are about one thing, and themes agree better with their labels.
# Papers and books are longer than this, and mix subjects.
_MOST_WORDS_OF_SHORT = 800  # in the median document, stop words included
_DOCUMENTS_MEASURED = 2_000


def _lda_setting(options: LearnSettings) -> str | None:
    given = (name for name in _LDA_ONLY if name in options.model_fields_set)
    return next((f"learn.{name}" for name in given if getattr(options, name)), None)


def _by_settings(
    settings: Settings, earlier: TopicModel | None, has_examples: bool
) -> tuple[str, str] | None:
    """Return the learner and the reason, unless they depend on the texts."""
    learner, of_lda = settings.learn.learner, _lda_setting(settings.learn)
    of_themes = settings.embedding.given or settings.scan.needing_a_head()
    if settings.learn.sentences or (earlier and earlier.by_sentence):
        of_themes = "learn.sentences"
        if settings.embedding.column:
            lack = " has vectors of whole documents. For sentences, give "
            raise InputError(Setting("embedding.column"), lack, Setting("embedding.encoder"), ".")
    if has_examples or settings.learn.split:
        of_themes = "learn.examples" if has_examples else "learn.split"
    if of_themes and (learner == "lda" or (of_lda and learner == "auto")):
        against = Setting(of_lda if of_lda and learner == "auto" else "learn.learner")
        raise InputError(
            Setting(of_themes), " is for themes, but ", against, " asks for LDA. Leave one out."
        )
    if learner == "themes" and of_lda:
        log.warning("%s is for LDA, so it has no effect on themes.", of_lda)
    if learner != "auto":
        return learner, "as asked"
    if key := of_lda or of_themes:
        return "lda" if of_lda else "themes", f"since {key} is set"
    return (earlier.KIND, "as for the earlier model") if earlier else None


def _by_length(sample: Sample, rules: TextRules) -> tuple[str, str]:
    count = Lexicon(rules, []).tokeniser()
    chunks = sample.texts[:_DOCUMENTS_MEASURED].chunks
    lengths = np.concatenate([count(chunk).form_counts for chunk in chunks])
    words = np.median(lengths[lengths > 0]) if lengths.any() else 0
    learner, length = ("themes", "short") if words <= _MOST_WORDS_OF_SHORT else ("lda", "long")
    return learner, f"since the documents are {length}: the median has {words:,.0f} words"


def plan_learning(
    corpus: CorpusFacts,
    settings: Settings,
    files: SmallFiles,
    earlier: TopicModel | None = None,
    examples: NamedRows | None = None,
) -> TopicPlan:
    """Read and check all that learning needs besides the texts, before the long work starts."""
    if path := settings.learn.examples:
        own = read_named_rows(path, "file of examples", files, settings.input.text_columns)
        examples = own.followed_by(examples) if examples else own
    if settings.learn.split:
        check_splits(earlier, settings.learn)
    learner, embedding = _by_settings(settings, earlier, bool(examples)), settings.embedding
    if earlier and learner and learner[0] == earlier.KIND and not embedding.given:
        embedding = embedding.with_defaults(**earlier.settings.get("embedding", {}))
    plan = plan_topics(corpus, settings.text, settings.learn, settings.seed, files, earlier)
    return plan._replace(
        learner=learner,
        embedding=embedding,
        encoder=encoder_of(embedding, corpus),
        examples=examples,
    )


def choose_learner(sample: Sample, plan: TopicPlan) -> Learn:
    """Return the learner that the settings ask for, or else the one that suits the texts."""
    name, reason = plan.learner or _by_length(sample, plan.rules)
    if plan.options.learner == "auto":
        log.info("The learner is %s, %s.", name, reason)
    return LEARNERS[name]
