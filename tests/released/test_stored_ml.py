"""What topicscan.ml saved with the release loads with its params, and transforms as it did."""

import pytest
from pyspark.ml import Pipeline, PipelineModel

from tests.released.stored import FIXTURES, assert_same_rows, ml_frame, ml_rows, recorded
from topicscan.ml import (
    GTRF,
    GTRFModel,
    OneScanLDA,
    OneScanLDAModel,
    PerplexityEvaluator,
    RelevanceClassifier,
    RelevanceClassifierModel,
)

KINDS = {
    "ml-lda-v1": OneScanLDAModel,
    "ml-vectors-v1": OneScanLDAModel,
    "ml-gtrf-v1": GTRFModel,
    "ml-classifier-v1": RelevanceClassifierModel,
    "ml-multilabel-v1": RelevanceClassifierModel,
    "ml-pipeline-model-v1": PipelineModel,
    "lda-v1": OneScanLDAModel,
    "gtrf-v1": GTRFModel,
    "relevance-v1": RelevanceClassifierModel,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", KINDS)
def test_a_saved_model_transforms_as_it_did(name, spark):
    model = KINDS[name].load(str(FIXTURES / name))
    rows = recorded("transformed")["rows"][name]
    # A row with no known word was given the commonest class, and now gets none.
    guessed = [
        isinstance(row.get("prediction"), float) and row.get("predictedLabel", "") is None
        for row in rows
    ]
    rows = [
        row | {"prediction": -1.0} if was else row for row, was in zip(rows, guessed, strict=True)
    ]
    assert_same_rows(ml_rows(model, ml_frame(spark)), rows)


@pytest.mark.usefixtures("spark")
def test_a_saved_model_keeps_its_params():
    model = OneScanLDAModel.load(str(FIXTURES / "ml-lda-v1"))
    assert (model.getK(), model.getSeed(), model.getTopicDistributionCol()) == (4, 3, "mixture")
    assert model.getSettings() == {"text.numbers": True, "text.min_length": 1}


@pytest.mark.usefixtures("spark")
def test_saved_estimators_keep_their_params():
    lda, gtrf, classifier = stages = Pipeline.load(str(FIXTURES / "ml-pipeline-v1")).getStages()
    assert [*map(type, stages)] == [OneScanLDA, GTRF, RelevanceClassifier]
    assert [stage.getMaxIter() for stage in stages] == [60, 2, 40]
    assert (lda.getK(), lda.getSeed(), lda.getDocConcentration()) == (4, 3, [0.2])
    assert lda.getSettings() == {"text.stem": True}
    assert (gtrf.getK(), gtrf.getCoupling(), gtrf.getParser()) == (3, "none", "neighbours")
    assert (classifier.getLabelCol(), classifier.getPredictionCol()) == ("theme", "guess")


@pytest.mark.usefixtures("spark")
def test_a_saved_evaluator_keeps_its_param():
    evaluator = PerplexityEvaluator.load(str(FIXTURES / "ml-evaluator-v1"))
    assert evaluator.isSet("completionCol")
    assert evaluator.getCompletionCol() == "completion"
