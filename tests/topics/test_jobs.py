from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from chispa import assert_approx_df_equality, assert_df_equality
from pyspark.sql import functions as F
from scipy.sparse import csr_array

from tests.planted import THEMES, planted_table
from topicscan import InputError
from topicscan.cli.flags import flag_of
from topicscan.lda.model import LdaModel, learn_lda
from topicscan.sections import JobSettings, LearnSettings, ScanSettings, TextSettings
from topicscan.spark.jobs import corpus_of, run_over
from topicscan.text.vocabulary import Vocabulary
from topicscan.topics.corpus import evaluate, refined_model, sample_corpus
from topicscan.topics.plan import TopicPlan
from topicscan.topics.provenance import Provenance
from topicscan_udfs.runtime.jobs import MOST_DOCUMENT_BYTES
from topicscan_udfs.text.rules import TextRules
from topicscan_udfs.text.tokeniser import Lexicon
from topicscan_udfs.topics.inference import TopicCounts

RULES = TextRules(frozenset({"the", "of"}))

# Each word has one topic, so that θ = (n + α) / (N + Σα) can be worked out by hand.
WORDS = ["cat", "dog", "tax"]
MODEL = LdaModel(
    Vocabulary(Lexicon(RULES, WORDS), WORDS, np.array([300, 100, 400]), np.ones(3, int), 0.0),
    TopicCounts(csr_array([[300.0, 0], [100, 0], [0, 400]]), np.array([0.5, 0.5]), 1e-9),
    seed=0,
    settings={},
    provenance=Provenance(),
)


def scanned(corpus, **options):
    return run_over(corpus, MODEL.job(corpus.facts, JobSettings(ScanSettings(**options)))).rows


def learnt(corpus, **options):
    plan = TopicPlan(RULES, TextSettings(), LearnSettings(**options))
    return learn_lda(sample_corpus(corpus, plan), plan._replace(corpus=corpus))


@pytest.mark.parametrize("method", ["gibbs", "expected"])
def test_scan_keeps_every_row(spark, method):
    texts = [
        "Cat, dog, the cat and zebra",
        "tax",
        None,
        "",
        " ?! ",
        "the of",
        "zebra",
        "x" * (MOST_DOCUMENT_BYTES + 1),
    ]
    ids = ["007", "7", None, "7", "a", "b", "c", "d"]
    frame = spark.createDataFrame(pa.table({"id": ids, "text": texts}))
    expected = spark.createDataFrame(
        [
            ("007", "ok", 0.875, 0.125, 0, 5, 2),
            ("7", "ok", 0.25, 0.75, 1, 1, 0),
            (None, "empty", None, None, None, 0, 0),
            ("7", "empty", None, None, None, 0, 0),
            ("a", "empty", None, None, None, 0, 0),
            ("b", "no_known_words", None, None, None, 0, 0),
            ("c", "no_known_words", None, None, None, 1, 1),
            ("d", "too_long", None, None, None, None, None),
        ],
        "id string, scan_status string, pets float, taxes float, "
        "top_topic int, token_count int, unknown_token_count int",
    )
    rows = scanned(corpus_of(frame), method=method)
    assert rows.columns == ["id", "scan_status", "topics", *expected.columns[-3:]]
    flat = rows.withColumns({"pets": rows.topics[0], "taxes": rows.topics[1]})
    assert_approx_df_equality(flat.select(expected.columns), expected, 1e-6)


def test_scan_carries_columns_untouched_and_gives_top_topics(spark):
    copied = "`my.id` decimal(20, 2), `Kept As Is` map<string, array<int>>"
    rows = [(Decimal("7.10"), {"a": [1]}, ["Tax", "tax", "cat"]), (None, None, None)]
    frame = spark.createDataFrame(rows, f"{copied}, tokens array<string>")
    found = scanned(corpus_of(frame, "tokens", frame.columns[:2]), top=5)
    expected = spark.createDataFrame(
        [
            (*rows[0][:2], "ok", [(1, 0.625), (0, 0.375)], 1, 3, 0),
            (None, None, "empty", None, None, 0, 0),
        ],
        f"{copied}, scan_status string, top_topics array<struct<topic: int, weight: float>>, "
        "top_topic int, token_count int, unknown_token_count int",
    )
    # The last bit of a weight depends on the processor.
    rounded = F.expr("transform(top_topics, x -> struct(x.topic, round(x.weight, 5) AS weight))")
    assert found.schema.simpleString() == expected.schema.simpleString()
    assert_df_equality(*(each.withColumn("top_topics", rounded) for each in (found, expected)))


def test_a_kept_column_may_not_take_one_of_our_names(spark):
    frame = spark.createDataFrame([(1, "cat", 2)], "id int, text string, Top_Topic int")
    with pytest.raises(InputError, match=r"'Top_Topic'.*cannot be kept"):
        scanned(corpus_of(frame, copied=["id", "Top_Topic"]))


def test_evaluate_scores_the_unseen_half(spark):
    frame = spark.createDataFrame(
        [(1, "cat dog cat tax"), (2, "tax"), (3, None)], "id int, text string"
    )
    result = evaluate(corpus_of(frame), MODEL, JobSettings(ScanSettings()))
    theta = np.array([2.5, 0.5]) / 3  # from "cat cat"
    assert result["perplexity"] == pytest.approx((theta[0] * 0.25 * theta[1]) ** -0.5, rel=1e-4)
    assert result["unigram_perplexity"] == pytest.approx((101 / 803 * 401 / 803) ** -0.5, rel=1e-4)
    assert result["scored_tokens"] == 2
    assert "every other word," in result["perplexity_protocol"]


def test_a_refined_model_sums_the_tasks_counts(spark):
    counts = spark.createDataFrame([(0, 1024), (5, 512), (0, 2048)], "cell long, count long")
    refined = refined_model(MODEL, counts, "tickets")
    assert refined.topics.counts.toarray().tolist() == [[3, 0], [0, 0], [0, 0.5]]
    assert refined.provenance.refined_from == MODEL.model_id != refined.model_id


def test_a_small_sample_of_a_sorted_corpus_finds_every_theme(spark):
    corpus = corpus_of(spark.createDataFrame(planted_table(2000)))
    model = learnt(corpus, topics=4, sample_docs=200)
    assert sorted(map(sorted, model.top_words(8))) == sorted(map(sorted, THEMES.values()))
    assert model.provenance.sample_documents == 200


@pytest.mark.parametrize(
    ("gigabytes", "advice"),
    [(1e-5, "--sample-docs or learn.sample_megabytes"), (1e-3, "--topics, text.max_words")],
)
def test_a_shape_that_cannot_fit_is_refused(spark, gigabytes, advice):
    corpus = corpus_of(spark.createDataFrame(planted_table(100)))
    with pytest.raises(InputError, match=r"needs about .* GB") as fault:
        learnt(corpus, topics=10_000, memory_gigabytes=gigabytes)
    assert f"Lower {advice}" in fault.value.spelt(flag_of)
