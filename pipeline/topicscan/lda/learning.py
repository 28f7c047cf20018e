"""Learn topics on the driver, from a sample or from a summary of the corpus."""

from typing import Any, NamedTuple

import numpy as np

from topicscan.engine.facts import RunTasks, Sample
from topicscan.engine.progress import log
from topicscan.lda.choosing import choose_topics
from topicscan.lda.diagnostics import COHERENCE
from topicscan.lda.finishing import finished
from topicscan.lda.fitting import Curve, learn_topics, learn_topics_from
from topicscan.lda.model import LdaModel
from topicscan.lda.plan import TopicPlan
from topicscan.lda.seeds import SEED_NAMES, SEED_WORDS, Seeds, seeds_of
from topicscan.lda.settings import TOPICS
from topicscan.models.drift import EXPECTED_PERPLEXITY
from topicscan.text.choosing import build_vocabulary
from topicscan.text.vocabulary import Vocabulary
from topicscan_udfs.errors import InputError
from topicscan_udfs.kernels.documents import Documents
from topicscan_udfs.lda.baseline import expected_perplexity
from topicscan_udfs.lda.coherence import coherence
from topicscan_udfs.lda.compressing import CorpusSummary, weighted
from topicscan_udfs.lda.continuing import Start, novel_words
from topicscan_udfs.lda.learning import largest_first
from topicscan_udfs.lda.topics import TopicCounts


class Material(NamedTuple):
    vocabulary: Vocabulary
    sample: Documents
    summary: CorpusSummary | None = None

    @property
    def documents(self) -> Documents:
        """What the sampler sees."""
        return self.summary.documents if self.summary else self.sample


def _material(sample: Sample, plan: TopicPlan) -> Material:
    seed_lines = (plan.seed_words or {}).values()
    if not plan.options.compress or len(sample.texts) == sample.drawn_from:
        return Material(*build_vocabulary(sample.texts, plan.rules, plan.text, seed_lines))
    from topicscan.lda.compress import compressed  # Only this needs Spark.

    return Material(*compressed(sample, plan.rules, plan.text, plan.seed, seed_lines))


def planned_seeds(vocabulary: Vocabulary, plan: TopicPlan) -> Seeds:
    seeds, given = seeds_of(vocabulary, plan.seed_words or {}, plan.earlier), plan.options.topics
    fewest = min(given) if isinstance(given, list) else given
    if isinstance(fewest, int) and fewest < len(seeds.names):
        raise InputError(
            f"{len(seeds.names)} topics have names, so ", TOPICS, f" cannot be {fewest}."
        )
    return seeds


def _fit(
    run_tasks: RunTasks, material: Material, seeds: Seeds, plan: TopicPlan
) -> tuple[TopicCounts, dict[str, Any]]:
    options, seed, documents = plan.options, plan.seed, material.documents
    words, curve = len(material.vocabulary.words), Curve()
    facts: dict[str, Any] = {"convergence": curve}
    if earlier := plan.earlier:
        known = earlier.topics._replace(counts=earlier.counts_in(material.vocabulary))
        start = Start(known, novel_words(documents, known, earlier.topics.counts.sum()), seeds.pins)
        return learn_topics_from(documents, start, options, seed, curve), facts
    if not isinstance(topics := options.required_topics(), int):
        topics, facts["candidates"] = choose_topics(
            run_tasks, material.sample, words, options, seed, len(seeds.names) + 1
        )
    if topics > min(words, documents.size):
        log.warning("There are more topics than documents or words, so some will be nearly empty.")
    return learn_topics(documents, (words, topics), options, seed, seeds.pins, curve), facts


def fit_to_sample(model: LdaModel, documents: Documents) -> dict[str, Any]:
    """For its provenance."""
    is_common = model.vocabulary.is_common
    return {
        EXPECTED_PERPLEXITY: expected_perplexity(documents, is_common, model.topics),
        COHERENCE: np.round(coherence(documents, model.coherence_words()), 4).tolist(),
    }


def described(
    counts: TopicCounts, sample: Sample, material: Material, seeds: Seeds, plan: TopicPlan
) -> LdaModel:
    """The topics as a model, which records what it was learnt from and how well it fits that."""
    vocabulary, documents, summary = material
    record = {
        "text": plan.text.model_dump(),
        "learn": plan.options.model_dump(exclude={"threads", "memory_gigabytes"}),
    }
    model = LdaModel(
        vocabulary, counts, plan.seed, record, {}, given_names=seeds.names, method="expected"
    )
    provenance = {
        "input": sample.name,
        "documents_read": sample.drawn_from,
        "sample_documents": material.documents.size,
        "sample_tokens": len(material.documents.words),
        "compressed": bool(summary),
        **fit_to_sample(model, documents),
        SEED_WORDS: seeds.record(vocabulary),
        SEED_NAMES: [*(plan.seed_words or ())],
    }
    return model.noting(**provenance)


def lda_topics(sample: Sample, plan: TopicPlan) -> LdaModel:
    material = _material(sample, plan)
    tokens, words = len(material.documents.words), len(material.vocabulary.words)
    log.info("It has %s tokens of %s words.", f"{tokens:,}", f"{words:,}")
    seeds = planned_seeds(material.vocabulary, plan)
    counts, facts = _fit(sample.run_tasks, material, seeds, plan)
    if material.summary:
        fixed = len(counts.alpha) if plan.earlier else len(seeds.names)
        counts = largest_first(weighted(counts, material.summary), fixed)
    return described(counts, sample, material, seeds, plan).noting(**facts)


def learn_lda(sample: Sample, plan: TopicPlan) -> LdaModel:
    """From the sample alone."""
    return finished(lda_topics(sample, plan), sample, plan)
