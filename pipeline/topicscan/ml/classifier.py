"""RelevanceClassifier: `relevance` as an Estimator, and `classify` as its Model."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import pyarrow as pa
from pyspark.ml import Estimator
from pyspark.ml.param import TypeConverters
from pyspark.ml.util import DefaultParamsReadable, DefaultParamsWritable
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, DataType, NumericType

from topicscan.input.columns import labels_in
from topicscan.ml.stages import (
    EmbeddingParams,
    StoredModel,
    column_or_field,
    param,
    required_column,
    small_files,
    vector_column,
    with_outputs,
    working_on,
)
from topicscan.relevance.estimation import learn_relevance
from topicscan.relevance.model import RelevanceModel
from topicscan.sections import MOST_CLASSES, JobSettings, RelevanceSettings
from topicscan_udfs.runtime.jobs import STATUS

_COLUMNS = ("label", "prediction", "probability", "rawPrediction", "predictedLabel", "labelIndex")


def _array(values: Sequence[object], element: str) -> Column:
    """Return a literal array in one call to the JVM, where F.lit makes one for each element."""
    return F.from_json(F.lit(json.dumps(values)), f"array<{element}>")


class _ClassifierParams(EmbeddingParams):
    labelCol, getLabelCol, setLabelCol = param(
        "labelCol", "Whole numbers, strings, or lists of either. Null is unlabelled."
    )
    predictionCol, getPredictionCol, setPredictionCol = param(
        "predictionCol",
        "The label as a double, or a string's index in labels. Lists give lists. A row that is "
        "unsure, or has no known word, gets -1, or a number below every label.",
    )
    probabilityCol, getProbabilityCol, setProbabilityCol = param(
        "probabilityCol", "A vector with the probability of each of labels."
    )
    rawPredictionCol, getRawPredictionCol, setRawPredictionCol = param(
        "rawPredictionCol", "The same vector, where BinaryClassificationEvaluator looks for it."
    )
    predictedLabelCol, getPredictedLabelCol, setPredictedLabelCol = param(
        "predictedLabelCol", "For labels that are strings, the prediction as one."
    )
    labelIndexCol, getLabelIndexCol, setLabelIndexCol = param(
        "labelIndexCol", "For labels that are strings or lists, labelCol as evaluators take it."
    )
    maxIter, getMaxIter, setMaxIter = param("maxIter", "Gibbs sweeps.", TypeConverters.toInt)
    minConfidence, getMinConfidence, setMinConfidence = param(
        "minConfidence",
        "A row below it gets no class. By default, the model's own limit.",
        TypeConverters.toFloat,
    )

    _SETTING_OF: ClassVar[Mapping[str, str]] = {"minConfidence": "classify.min_confidence"}

    def _defaults(self) -> dict[str, object]:
        own = {f"{name}Col": name for name in _COLUMNS}
        return super()._defaults() | own | {"maxIter": RelevanceSettings().sweeps}

    def _true_labels(self, dataset: DataFrame) -> tuple[Column, DataType]:
        """Return the labels as lists, and the column's own type."""
        name = self.getLabelCol()
        values = required_column(dataset, name, "labelCol")
        kind = dataset.select(values).schema[0].dataType
        return labels_in(values, kind, f"The column {name!r}"), kind


class RelevanceClassifierModel(_ClassifierParams, StoredModel[RelevanceModel]):
    """A classifier that `RelevanceClassifier` fitted, or that `topicscan relevance` wrote.

    `transform` adds `prediction`, `probability` and `rawPrediction`, and for labels that are
    strings, `predictedLabel`. True labels that are strings or lists also give `labelIndex`.
    """

    _KINDS = (RelevanceModel,)

    @property
    def labels(self) -> list[Any]:
        """The labels, in the order of the probability vector.

        Small whole numbers stand at their own index, as MLlib expects, even if some never occurred.
        """
        seen = self._fitted.labels.to_pylist()
        are_indices = not self._has_strings() and seen[0] >= 0 and seen[-1] < MOST_CLASSES
        return [*range(seen[-1] + 1)] if are_indices else seen

    @property
    def numClasses(self) -> int:
        """The number of labels, which is the size of the probability vector."""
        return len(self.labels)

    def _has_strings(self) -> bool:
        return not pa.types.is_integer(self._fitted.labels.type)

    def _gives_lists(self) -> bool:
        return self._fitted.is_multi_label or self._fitted.provenance.labels_were_lists

    def _as_doubles(self, labels: Column) -> Column:
        """Return lists of labels as doubles. An unknown string gets the index after the last."""
        if not self._has_strings():
            return labels.cast("array<double>")
        known = _array(self.labels, "string")

        def index_of(label: Column) -> Column:
            position = F.call_function("array_position", known, label.cast("string"))
            return F.when(position > 0, position - 1).otherwise(self.numClasses).cast("double")

        return F.transform(labels, index_of)

    def _probabilities(self, scores: Column) -> Column:
        """Return the scores in label order. A row with no class gets the classes' shares."""
        model, seen = self._fitted, self._fitted.labels.to_pylist()
        if unseen := sorted(set(self.labels).difference(seen)):
            zeros = [{"label": label, "score": 0} for label in unseen]
            scores = F.concat(scores, _array(zeros, "struct<label: long, score: float>"))
        shares = model.class_sizes / model.provenance.labelled_documents
        share_of = dict(zip(seen, shares.tolist(), strict=True))
        priors = _array([share_of.get(label, 0) for label in self.labels], "double")
        return F.coalesce(F.sort_array(scores)["score"], priors)

    def _predictions(self, chosen: Column) -> tuple[Column, Column]:
        """Return the predictions as doubles, which evaluators need never null, and as labels."""
        if self._gives_lists():
            # Sorted like the true labels, since subsetAccuracy compares them in order.
            return F.coalesce(F.sort_array(self._as_doubles(chosen)), F.array()), chosen
        # Not numClasses, which stands for a true label that the model has no class for.
        no_class = -1 if self._has_strings() else min(-1, self.labels[0] - 1)
        return F.coalesce(self._as_doubles(chosen)[0], F.lit(float(no_class))), chosen[0]

    def _label_indices(self, dataset: DataFrame) -> Column | None:
        if column_or_field(dataset, self.getLabelCol()) is None:
            return None
        labels, kind = self._true_labels(dataset)
        if isinstance(kind, NumericType) and not self._has_strings():
            return None
        indices = self._as_doubles(labels)
        return indices if self._gives_lists() else F.get(indices, 0)

    def _transform(self, dataset: DataFrame) -> DataFrame:
        every_score = JobSettings(self._job_settings().own.but(top=MOST_CLASSES))
        with working_on(dataset):
            features = self._features(dataset)
            classes = self._fitted.job(features.facts, every_score)
            found = features.results(classes, "predicted_labels", "label_scores")
            prediction, predicted_label = self._predictions(found["predicted_labels"])
            scores = vector_column(self._probabilities(found["label_scores"]), self.numClasses)
            outputs = [
                (self.getRawPredictionCol(), *scores),
                (self.getProbabilityCol(), *scores),
                (self.getPredictionCol(), prediction, {}),
                (self.getStatusCol(), found[STATUS], {}),
            ]
            if self._has_strings():
                outputs.append((self.getPredictedLabelCol(), predicted_label, {}))
            if (indices := self._label_indices(dataset)) is not None:
                outputs.append((self.getLabelIndexCol(), indices, {}))
            return with_outputs(dataset, outputs)


class RelevanceClassifier(
    _ClassifierParams,
    Estimator[RelevanceClassifierModel],
    DefaultParamsReadable,
    DefaultParamsWritable,
):
    """Learns to classify texts or lists of tokens, from labelled and unlabelled rows.

    `labelCol` holds whole numbers, strings, or lists of either. A null marks an unlabelled row.

    Examples:
        >>> model = RelevanceClassifier(featuresCol="text", labelCol="team").fit(tickets)
        >>> model.transform(new_tickets).select("predictedLabel", "probability")
    """

    _SETTING_OF: ClassVar = {"maxIter": "relevance.sweeps", **_ClassifierParams._SETTING_OF}

    def _fit(self, dataset: DataFrame) -> RelevanceClassifierModel:
        settings, labels, facts = self._settings(), None, {}
        with working_on(dataset):
            if not (options := settings.relevance).class_words:
                labels, kind = self._true_labels(dataset)
                facts = {"labels_were_lists": True} if isinstance(kind, ArrayType) else {}
                # So that `topicscan evaluate` knows where the true labels are.
                options = options.but(label_column=self.getLabelCol())
            corpus = self._features(dataset).corpus(labels, settings.embedding.column)
            seed, files = settings.seed or 0, small_files(dataset)
            model, _ = learn_relevance(
                corpus, options, settings.text, settings.learn, seed, files, settings.embedding
            )
        return RelevanceClassifierModel(model.noting(**facts))._made_by(self)
