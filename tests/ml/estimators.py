"""What the tests of topicscan.ml share."""

import numpy as np
import pyarrow.parquet as pq
from pyspark.ml.tuning import CrossValidator, CrossValidatorModel, ParamGridBuilder

QUICK = {"maxIter": 20, "settings": {"learn.sweeps": 20}}


def matrix(frame, name="topicDistribution"):
    return np.array([row[0].toArray() for row in frame.select(name).collect()])


def written(folder, name="topics"):
    return pq.read_table(folder).sort_by("id")[name].to_pylist()


def validated(estimator, param, values, evaluator, rows, folder):
    """The best model of a CrossValidator, which has been saved and loaded both before and after."""
    grid = ParamGridBuilder().addGrid(param, values).build()
    CrossValidator(
        estimator=estimator,
        estimatorParamMaps=grid,
        evaluator=evaluator,
        numFolds=2,
        parallelism=2,
        seed=0,
    ).save(str(folder / "before"))
    CrossValidator.load(str(folder / "before")).fit(rows).save(str(folder / "after"))
    loaded = CrossValidatorModel.load(str(folder / "after"))
    return loaded.bestModel, loaded.avgMetrics
