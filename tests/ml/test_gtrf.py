import numpy as np
import pyarrow.parquet as pq
import pytest
from pyspark.ml import Pipeline

import topicscan
from tests.ml.estimators import matrix, validated
from tests.planted import sentence_table
from topicscan.ml import GTRF, GTRFModel, PerplexityEvaluator


@pytest.mark.slow
def test_gtrf_is_the_clis_parse_and_gtrf(spark, cli, tmp_path):
    corpus, graphs, folder = tmp_path / "texts.parquet", tmp_path / "graphs", tmp_path / "cli"
    pq.write_table(sentence_table(60), corpus)
    rows, settings = spark.read.parquet(str(corpus)), {"learn.sweeps": 30, "text.stem": True}
    GTRF(k=4, maxIter=2, settings=settings).fit(rows).save(tmp_path / "ml")
    cli("parse", corpus, "--parser", "neighbours", "--out", graphs)
    cli("gtrf", graphs, "--topics", 4, "--rounds", 2, "--sweeps", 30, "--stem", "--out", folder)
    reference, model = topicscan.load(folder), GTRFModel.load(str(folder))
    assert topicscan.load(tmp_path / "ml").model_id == reference.model_id
    expected = reference.infer(pq.read_table(corpus)["text"].to_pylist())
    np.testing.assert_array_equal(matrix(model.transform(rows)), np.nan_to_num(expected))


@pytest.mark.slow
def test_gtrf_is_cross_validated_in_a_pipeline(spark, tmp_path):
    rows = spark.createDataFrame(sentence_table(80).to_pandas()).coalesce(1).localCheckpoint()
    gtrf = GTRF(k=4, maxIter=1, completionCol="completion", settings={"learn.sweeps": 30})
    pipeline, evaluator = Pipeline(stages=[gtrf]), PerplexityEvaluator()
    best, _ = validated(pipeline, gtrf.coupling, ["none", "edge"], evaluator, rows, tmp_path)
    assert best.stages[0].getCoupling() == "edge"  # Each planted sentence has one theme.
