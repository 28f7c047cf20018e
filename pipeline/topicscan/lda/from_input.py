"""Draw the sample for a plan, from a corpus or from an INPUT's files, and learn from it."""

import math
from dataclasses import replace

from topicscan.engine.corpus import Corpus
from topicscan.engine.executors import check_executors
from topicscan.engine.sample_rule import announced
from topicscan.engine.sampling import draw_sample
from topicscan.engine.tracking import spark_progress
from topicscan.input.source import Source
from topicscan.lda.model import LdaModel
from topicscan.lda.plan import Learn, TopicPlan
from topicscan.models.rounds import Rounds
from topicscan.output.claims import Draft
from topicscan.output.writing import set_rejects_aside


def learn_from_corpus(corpus: Corpus, plan: TopicPlan, learner: Learn) -> LdaModel:
    if plan.encoder:
        check_executors(corpus.spark, plan.encoder.lacking)
    with spark_progress(corpus.spark, "Drawing the sample"):
        sample = draw_sample(corpus, plan.options, plan.seed, plan.embedding.docs)
    return learner(announced(sample), plan)


def learn_from_input(source: Source, plan: TopicPlan, learner: Learn, draft: Draft) -> LdaModel:
    """It reads files up to the budget, and leaves their broken rows in the model's draft."""
    reads_all = plan.options.compress or plan.options.passes
    budget = math.inf if reads_all else plan.options.read_gigabytes * 1e9
    plan = plan._replace(rounds=Rounds(draft.target).reading(source))
    if plan.embedding.column:
        source = replace(source, embedding_column=plan.embedding.column)
    part, coverage = source.within_budget(budget, plan.seed)
    set_rejects_aside(part, draft)
    model = learn_from_corpus(part.corpus, plan, learner).noting(coverage=coverage)
    draft.rescue = model.write
    return model
