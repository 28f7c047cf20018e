"""Open a topic into parts, and leave every other row where it is."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, diags_array, hstack

from topicscan.sections import LearnSettings
from topicscan.spark.driver import Sample, driver_threads
from topicscan.spark.progress import log
from topicscan.text.embeddings import sample_embeddings
from topicscan.themes.fit import fit_themes
from topicscan.themes.model import ThemesModel, theme_counts
from topicscan.topics.base import Taught, top_topics
from topicscan.topics.codebook import text_keys
from topicscan.topics.model import TopicModel
from topicscan.topics.plan import TopicPlan, finished
from topicscan.topics.provenance import SplitTopic
from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.kernels.documents import FREE
from topicscan_udfs.lda.sampler import LEAST_ALPHA
from topicscan_udfs.themes.head import Split
from topicscan_udfs.topics.inference import TopicCounts

_SPLIT = Setting("learn.split")
_USUAL_PARTS = range(2, 9)  # from which one is chosen, if the user gives no number
_LEAST_DOCUMENTS = 3  # for each part
# A split leaves the model's words and its other topics as they are, so these could have no effect.
_RELEARNING = ("topics", "passes", "new_themes")


def check_splits(model: TopicModel | None, options: LearnSettings) -> None:
    """Refuse splits that cannot be made, before the long work starts."""
    if not model:
        raise InputError(_SPLIT, " needs ", Setting("--from"), ", the model whose topic to split.")
    if not isinstance(model, ThemesModel):
        raise InputError(
            _SPLIT, f" needs a model of themes, and this one is of kind {model.KIND!r}."
        )
    if given := [name for name in _RELEARNING if getattr(options, name)]:
        raise InputError(
            _SPLIT, " changes no other topic, so leave out ", Setting(f"learn.{given[0]}"), "."
        )
    for topic in options.splits:
        if topic >= model.size:
            known = f"the model's topics are 0 to {model.size - 1}"
            raise InputError(_SPLIT, f" names the topic {topic}, but {known}.")
        if topic in model.rare_topics:
            raise InputError(f"Topic {topic} is a rare theme, which cannot be split.")


def _divided(whole: TopicCounts, sources: list[int], parts: TopicCounts) -> TopicCounts:
    """Share out the sources' counts of each word as the parts use it, so that they still add up."""
    (counts, alpha, beta), is_source = whole, np.isin(np.arange(len(whole.alpha)), sources)
    shares = diags_array(1 / parts.counts.sum(axis=1).clip(1e-30)) @ parts.counts[:, 1:]
    left, own = (1 - shares.sum(axis=1)).round(12), csr_array(counts.multiply(is_source))
    kept = counts.multiply(~is_source) + diags_array(left) @ own
    counts = csr_array(hstack([kept, diags_array(own.sum(axis=1)) @ shares])).sorted_indices()
    counts.eliminate_zeros()
    sizes = parts.alpha / parts.alpha.sum()
    alpha = np.r_[np.where(is_source, sizes[0] * alpha, alpha), alpha[sources].sum() * sizes[1:]]
    return TopicCounts(counts, alpha.clip(LEAST_ALPHA), beta)


def _taught_after(taught: Taught, split: Split, keys: np.ndarray, parts: np.ndarray) -> Taught:
    """Move the topic's examples to their parts. `keys` and `parts` are of the topic's rows."""
    part_of = dict(zip(keys.tolist(), parts.tolist(), strict=True))
    topics = taught.topics.copy()
    for row in np.flatnonzero(np.isin(topics, split.sources)):
        part = part_of.get(int(taught.keys[row]), FREE)
        topics[row] = FREE if part == FREE else [topics[row], *split.parts][part]
    return Taught(taught.keys, topics)


def _with_split(
    model: ThemesModel, topic: int, count: int | None, sample: Sample, plan: TopicPlan
) -> ThemesModel:
    """Learn a head for the topic's parts from the sample's rows of it."""
    rows = np.flatnonzero(top_topics(model, sample.texts) == topic)
    texts, lexicon = sample.texts.take(rows), model.vocabulary.lexicon
    keys = text_keys(texts)
    if (most := len(np.unique(keys)) // _LEAST_DOCUMENTS) < (count or 2):
        raise InputError(
            f"Topic {topic} has {len(np.unique(keys)):,} different texts in the sample of "
            f"{sample.name}, which is too few for {count or 2} parts."
        )
    vectors = sample.vectors and sample.vectors.take(rows[rows < len(sample.vectors)])
    own = sample._replace(texts=texts, vectors=vectors)
    head, parts, *_ = fit_themes(
        texts,
        lexicon,
        count or [each for each in _USUAL_PARTS if each <= most],
        plan.seed,
        driver_threads(plan.options),
        embeddings=sample_embeddings(own, lexicon.rules, plan.encoder, plan.embedding.docs),
        languages=model.settings.get("text", {}).get("language"),
        whole=sample.whole,
    )
    sources = [learnt for learnt in model.layer.parts[topic] if learnt not in model.rare]
    split = Split(sources, [*range(model.learnt_size, model.learnt_size + head.topics - 1)], head)
    shape = len(lexicon.terms), head.topics
    counts = theme_counts(lexicon.tokeniser().documents(texts), parts, shape)
    name, was_named = model.names[topic], topic in model.given_names
    numbers = ", ".join(map(str, [topic, *range(model.size, model.size + len(split.parts))]))
    log.info("Topic %d, %r, becomes the topics %s.", topic, name, numbers)
    record = SplitTopic(name=name, was_named=was_named, sources=sources, parts=split.parts)
    return replace(
        model.noting(splits=[*model.provenance.splits, record]),
        topics=_divided(model.topics, sources, counts),
        splits=(*model.splits, split),
        taught=model.taught and _taught_after(model.taught, split, keys, parts),
    )


def split_topics(model: TopicModel, sample: Sample, plan: TopicPlan) -> TopicModel:
    """Split the plan's topics. The largest part keeps its number, and the others come last."""
    assert isinstance(model, ThemesModel)
    model = whole = replace(model, cues=None)  # Its sample is of the texts that its head labels.
    splits = plan.options.splits
    for topic, count in splits.items():
        model = _with_split(model, topic, count, sample, plan)
    if any(whole.provenance.no_reason_topic in whole.layer.parts[topic] for topic in splits):
        model = model.noting(no_reason_topic=None)
    default, given = (
        {topic: name for topic, name in names.items() if topic not in splits}
        for names in (whole.default_names, whole.given_names)
    )
    earlier = replace(whole, default_names=default, given_names=given)
    plain = replace(model, edits=(), default_names={}, given_names={})
    named = finished(plain, sample, plan._replace(earlier=earlier))
    # A part of a topic that the user named still says whose part it is.
    default = dict(named.default_names)
    for split in named.provenance.splits[-len(splits) :]:
        for part in (split.sources[0], *split.parts) if split.was_named else ():
            shown = named.layer.numbers[part]
            default[shown] = f"{split.name}: {default[shown]}"
    return replace(named, default_names=default).noting(learnt_from=whole.model_id, changes=[])
