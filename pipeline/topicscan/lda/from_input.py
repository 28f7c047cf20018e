"""Draw the sample for a plan, from a corpus or from an INPUT's files, and learn from it."""

import math
from collections.abc import Callable

from topicscan.engine.corpus import Corpus
from topicscan.engine.facts import Sample
from topicscan.engine.sampling import sample_to_learn_from
from topicscan.input.source import Source
from topicscan.lda.model import LdaModel
from topicscan.lda.plan import TopicPlan
from topicscan.output.claims import Draft
from topicscan.output.writing import set_rejects_aside

Learner = Callable[[Sample, TopicPlan], LdaModel]


def learn_from_corpus(corpus: Corpus, plan: TopicPlan, learner: Learner) -> LdaModel:
    return learner(sample_to_learn_from(corpus, plan.options, plan.seed), plan)


def learn_from_input(source: Source, plan: TopicPlan, learner: Learner, draft: Draft) -> LdaModel:
    """It reads files up to the budget, and leaves their broken rows in the model's draft."""
    budget = math.inf if plan.options.compress else plan.options.read_gigabytes * 1e9
    part, coverage = source.within_budget(budget, plan.seed)
    set_rejects_aside(part, draft)
    return learn_from_corpus(part.corpus, plan, learner).noting(coverage=coverage)
