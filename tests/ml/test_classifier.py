import json

import numpy as np
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality
from pyspark.ml.evaluation import (
    BinaryClassificationEvaluator,
    MulticlassClassificationEvaluator,
    MultilabelClassificationEvaluator,
)
from pyspark.sql import functions as F

import topicscan
from tests.ml.estimators import QUICK, matrix, validated
from tests.planted import THEMES
from topicscan.ml import RelevanceClassifier, RelevanceClassifierModel
from topicscan.spark.cluster import to_arrow


@pytest.fixture(scope="module")
def classifier(texts):
    fewer_skies = texts.where("id > '00050' and id < '00550' and id not like '002_0'")
    return RelevanceClassifier(labelCol="theme", **QUICK).fit(fewer_skies)


@pytest.mark.slow
def test_the_classifier_gives_the_clis_scores_in_sparks_columns(spark, classifier, tmp_path):
    rows = [("bank loan", "money"), ("rocket goal comet", "poetry"), ("zzz", "sky"), (None, None)]
    classifier.save(tmp_path / "model")
    loaded = RelevanceClassifierModel.load(tmp_path / "model")
    found = loaded.transform(spark.createDataFrame(rows, "text string, theme string").coalesce(1))
    expected = [(1.0, "money", 1.0), (2.0, "sky", 4.0), (-1.0, None, 2.0), (-1.0, None, None)]
    assert_df_equality(
        found.select("prediction", "predictedLabel", "labelIndex"),
        spark.createDataFrame(
            expected, "prediction double, predictedLabel string, labelIndex double"
        ),
        ignore_nullable=True,
    )
    scores = topicscan.load(tmp_path / "model").infer([text for text, _ in rows])
    scores[2:] = np.array([140, 100, 99, 150]) / 489
    np.testing.assert_allclose(matrix(found, "probability"), scores, rtol=1e-6)
    assert loaded.labels == sorted(THEMES)
    # Each output column draws on the one function, which must not run once for each.
    assert found._jdf.queryExecution().sparkPlan().toString().count("ArrowEvalPython") == 1


@pytest.mark.slow
def test_the_classifier_is_cross_validated_on_strings(texts, tmp_path):
    estimator = RelevanceClassifier(labelCol="theme", **QUICK)
    evaluator = MulticlassClassificationEvaluator(labelCol="labelIndex")
    best, [f1] = validated(estimator, estimator.maxIter, [10], evaluator, texts, tmp_path)
    assert f1 > 0.99
    assert best.getMaxIter() == 10


@pytest.mark.slow
def test_doubles_and_lists_suit_sparks_evaluators(cli, texts, tmp_path):
    rows = texts.withColumn("label", F.expr("if(theme = 'sky', 2.0d, 0.0d)"))
    model = RelevanceClassifier(**QUICK).fit(rows)
    found = model.transform(rows)
    assert model.labels == [0, 1, 2]
    assert MulticlassClassificationEvaluator(metricName="logLoss").evaluate(found) < 0.1
    assert found.where("prediction != label").isEmpty()

    rows = rows.withColumn("label", F.col("label") / 2)
    found = RelevanceClassifier(**QUICK).fit(rows).transform(rows)
    assert BinaryClassificationEvaluator().evaluate(found) > 0.99

    rows = texts.withColumn("label", F.expr("array(theme, if(id < '00300', 'early', null))"))
    model = RelevanceClassifier(**QUICK).fit(rows)
    model.save(tmp_path / "model")
    pq.write_table(to_arrow(rows), tmp_path / "rows.parquet")
    scores = json.loads(
        cli("evaluate", tmp_path / "rows.parquet", "--model", tmp_path / "model").out
    )
    found = model.transform(rows)
    exact = MultilabelClassificationEvaluator(labelCol="labelIndex", metricName="subsetAccuracy")
    assert exact.evaluate(found) == scores["accuracy"] > 0.95
    assert sorted(found.orderBy("id").first().predictedLabel) == ["early", "sky"]


@pytest.mark.parametrize(
    ("sky", "other", "no_class"), [(1, 0, -1), pytest.param(1, -1, -2, marks=pytest.mark.slow)]
)
def test_a_row_with_no_known_word_gets_no_class_and_counts_as_wrong(
    spark, texts, sky, other, no_class
):
    rows = texts.withColumn("label", F.expr(f"double(if(theme = 'sky', {sky}, {other}))"))
    new = [("rocket comet", float(sky)), ("zzz", float(other))]
    model = RelevanceClassifier(**QUICK).fit(rows)
    found = model.transform(spark.createDataFrame(new, "text string, label double"))
    assert [row.prediction for row in found.collect()] == [sky, no_class]
    assert MulticlassClassificationEvaluator(metricName="accuracy").evaluate(found) == 0.5


@pytest.mark.slow
def test_class_words_stand_in_for_labels(texts, tmp_path):
    words = tmp_path / "classes.txt"
    words.write_text("".join(f"{name}: {' '.join(each[:3])}\n" for name, each in THEMES.items()))
    settings = QUICK["settings"] | {"relevance.class_words": words}
    found = RelevanceClassifier(maxIter=20, settings=settings).fit(texts).transform(texts)
    assert found.where("predictedLabel = theme").count() > 590
