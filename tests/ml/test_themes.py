import numpy as np
import pytest
from pyspark.ml.functions import array_to_vector

import topicscan
from tests.ml.estimators import matrix
from tests.planted import short_table
from tests.released.stored import FIXTURES
from topicscan import InputError
from topicscan.ml import (
    GTRF,
    GTRFModel,
    OneScanLDA,
    OneScanLDAModel,
    RelevanceClassifier,
    Themes,
    ThemesModel,
)
from topicscan.spark.cluster import from_arrow

TABLE = short_table(200)


def test_themes_is_fit_on_a_dataframe(spark, tmp_path):
    rows = from_arrow(spark, TABLE).withColumn("vector", array_to_vector("vector"))
    themes = Themes(k=4, embeddingCol="vector", statusCol="status", confidenceCol="confidence")
    themes.setTopicNameCol("theme_name")
    themes.fit(rows).save(tmp_path / "model")
    frame = TABLE.to_pandas().set_index("id")
    reference = topicscan.fit(frame.text, 4, embeddings=frame.vector)
    assert topicscan.load(tmp_path / "model").model_id == reference.model_id

    texts = ["The oven of flour and dough", "Where on earth is my umbrella, said the coach", None]
    new = spark.createDataFrame(zip(texts), "text string").coalesce(1)
    found = ThemesModel.load(tmp_path / "model").transform(new)
    sheet, (sure, unsure, empty) = reference.label(texts, min_confidence=0.5), found.collect()
    assert (sure.prediction, unsure.prediction) == (sheet.top_topic[0], None)
    assert [sure.confidence, unsure.confidence] == sheet.confidence[:2].tolist()
    assert [row.theme_name for row in (sure, unsure, empty)] == [sheet.topic_name[0], None, None]
    assert [sure.status, unsure.status, empty.status] == ["ok", "unsure", "empty"]
    every = ThemesModel.load(tmp_path / "model").setMinConfidence(0).transform(new).collect()
    assert [row.status for row in every] == ["ok", "ok", "empty"]

    # A program that loads what `topicscan learn` wrote goes on working, whatever the learner.
    reference.save(tmp_path / "learnt")
    weights = matrix(OneScanLDAModel.load(tmp_path / "learnt").transform(new))
    np.testing.assert_array_equal(weights, np.nan_to_num(reference.infer(texts)))


@pytest.mark.parametrize(("kind", "name"), [(OneScanLDAModel, "lda-v3"), (GTRFModel, "gtrf-v3")])
def test_any_topic_model_can_write_names(spark, kind, name):
    texts, model = ["A comet in orbit", "The bank's mortgage", ""], kind.load(FIXTURES / name)
    rows = spark.createDataFrame(zip(texts), "text string").coalesce(1)
    assert model.transform(rows).columns == ["text", "topicDistribution"]
    found = [row.name for row in model.setTopicNameCol("name").transform(rows).collect()]
    assert found == [*topicscan.load(FIXTURES / name).label(texts).topic_name[:2], None]


def test_only_themes_chooses_k_by_default():
    assert [each().getK() for each in (Themes, OneScanLDA, GTRF)] == ["auto", 10, 10]


@pytest.mark.parametrize("estimator", [Themes, OneScanLDA, GTRF, RelevanceClassifier])
def test_a_pandas_dataframe_is_sent_to_fit(spark, estimator):
    with pytest.raises(InputError, match=r"pandas DataFrame.*topicscan\.fit"):
        estimator().fit(TABLE.to_pandas())
