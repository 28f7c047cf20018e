"""All that follows a learner: passes, rare themes, and what makes a model readable."""

from topicscan.engine.facts import Sample
from topicscan.lda.changes import with_numbers_kept
from topicscan.lda.finishing import finished
from topicscan.lda.learning import fit_to_sample
from topicscan.lda.model import LdaModel
from topicscan.lda.plan import Learn, TopicPlan, cleaning_first
from topicscan.passes.messages import with_messages
from topicscan.passes.rare_topics import admitted, with_rare_topics
from topicscan_udfs.errors import InputError, Setting


def completing(learn: Learn) -> Learn:
    def complete(sample: Sample, plan: TopicPlan) -> LdaModel:
        if not plan.options.passes:
            model = learn(sample, plan)
            counts = model.topics.counts
        elif sample.corpus:
            from topicscan.passes.learning import learn_by_passes  # Only this needs Spark.

            model, counts = learn_by_passes(learn, sample, sample.corpus, plan), None
        else:
            raise InputError(
                Setting("learn.passes"), " needs Spark. Raise learn.sample_docs instead."
            )
        model = with_messages(model, sample, plan)
        model = with_rare_topics(admitted(model, plan.new_themes, plan), plan)
        model = with_numbers_kept(model, plan.earlier) if plan.earlier else model
        if model.topics.counts is not counts:
            documents = model.vocabulary.lexicon.tokeniser().documents(sample.texts)
            model = model.noting(**fit_to_sample(model, documents))
        return finished(model, sample, plan)

    return cleaning_first(complete)
