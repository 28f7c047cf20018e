"""Estimators for `pyspark.ml`, which run the same code as the command line.

Each takes its params by keyword, and has a getter and a setter for each, such as `getK` and `setK`.
What this module exports is public. The modules below it are internal.

Examples:
    >>> from topicscan.ml import OneScanLDA
    >>> model = OneScanLDA(k=20, featuresCol="text").fit(documents)
    >>> model.transform(documents).select("topicDistribution")
"""

from topicscan.ml.classifier import RelevanceClassifier, RelevanceClassifierModel
from topicscan.ml.lda import OneScanLDA, OneScanLDAModel
from topicscan.ml.topics import GTRF, GTRFModel, PerplexityEvaluator, Themes, ThemesModel

__all__ = [
    "GTRF",
    "GTRFModel",
    "OneScanLDA",
    "OneScanLDAModel",
    "PerplexityEvaluator",
    "RelevanceClassifier",
    "RelevanceClassifierModel",
    "Themes",
    "ThemesModel",
]

# Spark saves a stage under its class's module, so that must be the name that is here to stay.
for _name in __all__:
    globals()[_name].__module__ = __name__
