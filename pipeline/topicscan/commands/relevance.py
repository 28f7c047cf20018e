"""relevance and classify."""

from pyspark.sql import functions as F

from topicscan.commands.outputs import publish_pass
from topicscan.commands.workspace import Summary, Workspace
from topicscan.engine.corpus import Corpus
from topicscan.engine.jobs import Visit
from topicscan.engine.tracking import spark_progress
from topicscan.input.word_lists import read_class_words
from topicscan.output.claims import Draft
from topicscan.output.folders import move_rows, write_rows
from topicscan.output.writing import Pass
from topicscan.relevance.files import read_relevance, write_relevance
from topicscan.relevance.learning import fit_relevance
from topicscan.relevance.model import RelevanceModel
from topicscan.relevance.retrieved_labels import retrieve_labels
from topicscan.relevance.wrong_labels import WRONG_LABELS
from topicscan.stages.classify import classify
from topicscan.storage.targets import model_target
from topicscan.text.stop_words import for_search

DOCUMENTS = "_documents"


def _found_by_class_words(work: Workspace, path: str) -> Corpus:
    corpus = work.source.corpus
    class_words = read_class_words(work.place(path), work.settings.input.encoding)
    rules = work.text_rules(for_search(work.settings.text, corpus.ready_tokens))
    return retrieve_labels(corpus, class_words, rules, work.settings.seed or 0)


def _write_review(work: Workspace, review: Visit, draft: Draft) -> int:
    """Returns the number of likely wrong labels."""
    documents, wrong = draft.folder / DOCUMENTS, draft.folder / WRONG_LABELS
    draft.folder.make_folder()
    with spark_progress(work.spark, "Reviewing the labels"):
        write_rows(review, draft.scratch)
        move_rows(review, draft.scratch, documents)
        doubted = work.spark.read.parquet(documents.literal_uri).where("likely_wrong")
        doubted.drop("likely_wrong").orderBy(F.col("label_probability")).write.parquet(wrong.uri)
        return work.spark.read.parquet(wrong.literal_uri).count()


def learn_relevance(work: Workspace, out: str) -> tuple[RelevanceModel, int]:
    options = work.settings.relevance
    if options.label_column:
        work, corpus = work.with_labels(options.label_column, options.labels)
    with work.publishing([model_target(work.place(out))]) as [draft]:
        work.set_rejects_aside(work.source, draft)
        if options.class_words:
            corpus = _found_by_class_words(work, options.class_words)
        model, review = fit_relevance(corpus, work.text_rules(work.settings.text), work.settings)
        doubted = _write_review(work, review, draft)
        write_relevance(work.stamped(model), draft.folder)
    return model, doubted


def classify_corpus(work: Workspace, model_path: str, out: str) -> Summary:
    model, options = read_relevance(work.place(model_path)), work.settings.classify
    job = Pass(
        "Classifying",
        "classes",
        lambda corpus: classify(corpus, model, work.settings),
        work.settings_record("classify"),
        {"method": options.method, "--top": options.top},
        model,
    )
    return publish_pass(work, job, out)
