"""From a learner's topics to a finished model, by way of the passes that were asked for."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from pyarrow import ChunkedArray
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from topicscan.engine.cluster import cluster_cores
from topicscan.engine.corpus import Corpus
from topicscan.engine.driver import check_fits
from topicscan.engine.facts import Sample
from topicscan.engine.jobs import run_over
from topicscan.engine.progress import log, progress
from topicscan.engine.resident import Resident
from topicscan.engine.tracking import spark_progress
from topicscan.lda.model import LdaModel
from topicscan.lda.plan import Learn, TopicPlan
from topicscan.passes.rare_topics import admitted, found_in
from topicscan.passes.searching import search
from topicscan.passes.updating import lda_pass, themes_pass
from topicscan.text.corpus_words import corpus_vocabulary
from topicscan.text.widening import with_phrases_of
from topicscan.themes.model import ThemesModel
from topicscan_udfs.engine.statuses import OK, STATUS
from topicscan_udfs.kernels.documents import Documents, take
from topicscan_udfs.passes.bags import FEATURES, PARTS, WORDS, BagJob, Bags, in_blocks

PASSES = "passes"  # in a model's provenance: what each one did

_KINDS: list[type[LdaModel]] = [LdaModel, ThemesModel]
_SETTLED = 0.005  # With no more of the words moved, another pass would change nothing.
_BYTES_PER_COUNT, _COUNTS_PER_TOKEN = 80, 10  # on the driver, in the few copies of an update
_RANKING_DOCUMENTS = 20_000


@contextmanager
def _bags_of(corpus: Corpus, model: LdaModel) -> Iterator[Resident[Bags]]:
    wording = model.head.wording if isinstance(model, ThemesModel) else None
    rows = run_over(corpus.copying_nothing(), BagJob(model.vocabulary.lexicon, wording)).rows
    draw = F.xxhash64(F.lit(model.seed).cast("long"), WORDS, FEATURES).alias("draw")
    cores, names = cluster_cores(corpus.spark), (WORDS, FEATURES, "draw")
    rows = rows.where(F.col(STATUS) == OK).select(WORDS, FEATURES, draw).repartition(cores, "draw")
    rows = rows.groupBy(*names).count().sortWithinPartitions(F.pmod("draw", F.lit(PARTS)))
    with Resident(rows, in_blocks, cores) as bags:
        yield bags


def _with_all_words(model: LdaModel, sample: Sample, corpus: Corpus, plan: TopicPlan) -> LdaModel:
    rules, seed_lines = model.vocabulary.lexicon.rules, (plan.seed_words or {}).values()
    own = corpus_vocabulary(corpus, sample, rules, plan.text, seed_lines)
    words, tokens = len(own.words), int(own.token_counts.sum())
    log.info("The whole corpus has %s tokens of %s words.", f"{tokens:,}", f"{words:,}")
    counts = min(words * model.learnt_size, _COUNTS_PER_TOKEN * tokens)
    shape = f"{model.learnt_size:,} topics of {words:,} words by passes"
    check_fits(_BYTES_PER_COUNT * counts, shape, plan.options, "learn.topics", "text.max_words")
    return model.in_words(with_phrases_of(model.vocabulary, own)).noting(**{PASSES: []})


def _moved_share(before: csr_array, after: csr_array) -> float:
    return round(float(abs(after / after.sum() - before / before.sum()).sum()) / 2, 4)


def _first_documents(model: LdaModel, texts: ChunkedArray) -> Documents:
    documents = model.vocabulary.lexicon.tokeniser().documents(texts[:_RANKING_DOCUMENTS])
    return take(documents, np.flatnonzero(documents.lengths))


def _one_pass(bags: Resident[Bags], model: LdaModel, sample: Sample, plan: TopicPlan) -> LdaModel:
    done, before = model.provenance[PASSES], model
    taught = model.provenance["distinct_documents" if done else "sample_documents"]
    with progress(f"Pass {len(done) + 1} of {plan.options.passes}", "parts") as report:
        if isinstance(model, ThemesModel):
            model = themes_pass(bags, model, sample.texts, taught, report)
        else:
            model = lda_pass(bags, model, plan, not done, report)
        moved = _moved_share(before.topics.counts, model.topics.counts)
        known = [*(plan.earlier.rare.values() if plan.earlier else ()), *found_in(model)]
        model = admitted(
            model, search(bags, model, _first_documents(model, sample.texts), known), plan
        )
    log.info("%.1f%% of the words changed their topic.", 100 * moved)
    facts = {"moved": moved, "rare_themes": len(found_in(model)) - len(found_in(before))}
    return model.noting(**{PASSES: [*done, facts]})


def _is_done(model: LdaModel, most: int) -> bool:
    done = model.provenance[PASSES]
    return len(done) >= most or any(
        each["moved"] <= _SETTLED and not each["rare_themes"] for each in done[-1:]
    )


def learn_by_passes(learn: Learn, sample: Sample, corpus: Corpus, plan: TopicPlan) -> LdaModel:
    """A run that was stopped goes on after its last whole pass, and gives the same model."""
    most = plan.options.passes
    rounds = plan.rounds and plan.rounds.depending_on(*plan.decisive(), sample.drawn_from)

    def kept(model: LdaModel) -> LdaModel:
        if rounds:
            rounds.save(model, len(model.provenance[PASSES]))
        return model

    model = rounds.last(_KINDS) if rounds else None
    if model and len(done := model.provenance[PASSES]) <= most:
        log.info("Going on after pass %d of an earlier run.", len(done))
        learnt = model.settings["learn"] | {"passes": most}
        model = replace(model, default_names={}, settings=model.settings | {"learn": learnt})
    else:
        model = kept(_with_all_words(learn(sample, plan), sample, corpus, plan))
    with _bags_of(corpus, model) as bags:
        with spark_progress(corpus.spark, "Numbering the words"):
            sizes = bags.collect(lambda blocks: [sum(len(each.draws) for each in blocks)])
        model = model.noting(distinct_documents=sum(sizes))
        while not _is_done(model, most):
            model = kept(_one_pass(bags, model, sample, plan))
    return model
