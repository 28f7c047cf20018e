"""What every Estimator and Model shares: params, columns and saving."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Self, TypeVar

from pyspark.errors import AnalysisException
from pyspark.ml import Model
from pyspark.ml.functions import array_to_vector
from pyspark.ml.linalg import VectorUDT
from pyspark.ml.param import Param, Params, TypeConverters
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql.types import AtomicType, StructField

from topicscan.input.columns import embeddings_in, without_sentences
from topicscan.input.small_files import SmallFiles
from topicscan.output.drafts import publishing
from topicscan.sections import JobSettings
from topicscan.settings import Settings, own_settings, resolve_settings
from topicscan.spark.cluster import analysed, input_faults, params_context, write_faults
from topicscan.spark.driver import CorpusFacts
from topicscan.spark.jobs import Corpus, column, corpus_of, job_column
from topicscan.spark.session import kept_alive
from topicscan.spark.storage import storage_of
from topicscan.spark.tasks import prepare_executors
from topicscan.topics.base import Model as StoredKind
from topicscan.topics.storage import model_target, read_model_folder
from topicscan_udfs.errors import InputError
from topicscan_udfs.readers.vectors import VECTOR_FIELDS, CountVectors
from topicscan_udfs.runtime.jobs import EMBEDDING, LABELS, TEXT, Job

Flags = dict[str, tuple[str, object]]  # a setting's key -> the param that gave it, and its value


def param(
    name: str, doc: str, convert: Callable[[Any], object] = TypeConverters.toString
) -> tuple[Param, Callable[..., Any], Callable[..., Any]]:
    """Return a param, its getter and its setter."""

    def get_value(self: Params) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None

    def set_value(self: "KeywordParams", value: object) -> "KeywordParams":
        return self.setParams(**{name: value})

    get_value.__doc__ = set_value.__doc__ = doc
    return Param(Params._dummy(), name, doc, convert), get_value, set_value


def _to_settings(value: object) -> dict[str, object]:
    if not isinstance(value, Mapping) or any(isinstance(v, Mapping) for v in value.values()):
        raise TypeError('Give a flat dict, such as {"text.stem": True}.')
    return json.loads(json.dumps(dict(value), default=str))  # as it will be once saved and loaded


class KeywordParams(Params):
    def __init__(self, **params: object) -> None:
        super().__init__()
        self._setDefault(**self._defaults())
        self.setParams(**params)

    def _defaults(self) -> dict[str, object]:
        return {}

    def setParams(self, **params: object) -> Self:
        """Set params by name, and return this stage. A value of `None` clears its param."""
        for name, value in params.items():
            if not self.hasParam(name):
                valid = ", ".join(each.name for each in self.params)
                raise InputError(
                    f"{type(self).__name__} has no param {name!r}. The valid ones are: {valid}."
                )
            if value is None:
                self.clear(self.getParam(name))
            else:
                self._set(**{name: value})
        return self


class StageParams(KeywordParams):
    featuresCol, getFeaturesCol, setFeaturesCol = param("featuresCol", "The documents.")
    statusCol, getStatusCol, setStatusCol = param(
        "statusCol", "If named, a column that says ok, or why a row has no answer."
    )
    seed, getSeed, setSeed = param("seed", "The random seed.", TypeConverters.toInt)
    settings, getSettings, setSettings = param(
        "settings", 'Any other settings, such as {"text.stem": True}.', _to_settings
    )

    _SETTING_OF: ClassVar[Mapping[str, str]] = {}  # by param

    def _defaults(self) -> dict[str, object]:
        return {"featuresCol": "text", "statusCol": "", "settings": {}, "seed": 0}

    def _flags(self, names: Mapping[str, str]) -> Flags:
        """Return the settings. A param that was set beats `settings`, which beats a default."""
        flags = own_settings(self.getSettings())
        for name, key in names.items():
            if self.isSet(name) or (self.hasDefault(name) and key not in flags):
                flags[key] = name, self.getOrDefault(name)
        if self.isSet("seed"):  # MLlib's seeds may be negative.
            flags["seed"] = "seed", self.getSeed() % 2**63
        return flags

    def _settings(self) -> Settings:
        return resolve_settings(flags=self._flags(self._SETTING_OF))

    def _features(self, dataset: DataFrame) -> "FeaturesColumn":
        return FeaturesColumn(dataset, self.getFeaturesCol())


class EmbeddingParams(StageParams):
    encoder, getEncoder, setEncoder = param(
        "encoder", "A sentence-transformers model or its folder, to run on the sample."
    )
    embeddingCol, getEmbeddingCol, setEmbeddingCol = param(
        "embeddingCol", "In place of an encoder: vectors, or lists of numbers. Only fit reads them."
    )

    def _flags(self, names: Mapping[str, str]) -> Flags:
        own = {"encoder": "embedding.encoder", "embeddingCol": "embedding.column"}
        return super()._flags({**names, **own})


# From a user's DataFrame to a corpus, and from a job back to columns.

_NAME = "the DataFrame"
_ID = "id"
# Any other setting goes by its key, as in the param `settings`.
_PARAM_OF: dict[str, str | None] = {
    "embedding.column": "embeddingCol",
    "embedding.encoder": "encoder",
    "classify.min_confidence": "minConfidence",
    "scan.min_confidence": "minConfidence",
    "input.text_column": "featuresCol",
    "input.where": None,
    "learn.topics": "k",
    "parse.parser": "parser",
    "relevance.label_column": "labelCol",
    "relevance.labels": None,
}


@contextmanager
def working_on(dataset: DataFrame) -> Iterator[None]:
    """Ready the executors, and raise the input's faults with the names of this API's params."""
    if not hasattr(dataset, "sparkSession"):
        raise InputError(
            "topicscan.ml takes a Spark DataFrame. For a pandas DataFrame, or other texts in "
            "memory, use topicscan.fit(frame['text'], topics=20) and its model's label method."
        )
    prepare_executors(dataset.sparkSession)
    try:
        with input_faults("A column of the DataFrame"), kept_alive(dataset.sparkSession):
            yield
    except InputError as error:
        message = error.spelt(lambda key: _PARAM_OF.get(key, key))
        if message.startswith(_NAME):
            message = message.replace("the", "The", 1)
        raise InputError(message) from None


def small_files(dataset: DataFrame) -> SmallFiles:
    return SmallFiles(storage_of(dataset.sparkSession).locate)


def column_or_field(dataset: DataFrame, name: str) -> Column | None:
    """Return the column of this name, or else the field of a struct, or else None."""
    starts = {name.casefold(), name.split(".")[0].strip("`").casefold(), name.strip("`").casefold()}
    if starts.isdisjoint(each.casefold() for each in dataset.columns):
        return None  # Spark would log an error for each try.
    for candidate in (column(name), name):
        try:
            analysed(dataset.select(candidate))
        except AnalysisException:
            continue
        return F.col(candidate) if isinstance(candidate, str) else candidate
    return None


def required_column(dataset: DataFrame, name: str, param_name: str) -> Column:
    if (found := column_or_field(dataset, name)) is None:
        raise InputError(
            f"{param_name} is {name!r}, but the DataFrame has no column of that name, or several. "
            f"It has: {', '.join(dataset.columns)}."
        )
    return found


@dataclass(frozen=True)
class FeaturesColumn:
    """The column of documents: texts, lists of tokens, or vectors."""

    dataset: DataFrame
    name: str
    vectors: CountVectors | None = None  # how to read them, once that is known

    @property
    def values(self) -> Column:
        return required_column(self.dataset, self.name, "featuresCol")

    @property
    def field(self) -> StructField:
        return self.dataset.select(self.values).schema[0]

    @property
    def holds_vectors(self) -> bool:
        return isinstance(self.field.dataType, VectorUDT) or self._holds_numbers

    @property
    def _holds_numbers(self) -> bool:
        """Whether it holds lists of numbers, which MLlib takes for dense vectors."""
        return self.field.dataType.simpleString() in ("array<double>", "array<float>")

    def vector_size(self) -> int:
        if size := self.field.metadata.get("ml_attr", {}).get("num_attrs"):
            return size
        if not (row := self.dataset.select(self.values.alias(TEXT)).dropna().first()):
            raise InputError(f"The column {self.name!r} has no vector to learn from.")
        return len(row[0])

    def _vector_fields(self) -> list[Column]:
        if self._holds_numbers:
            size, indices = (F.lit(None).cast(kind) for kind in ("int", "array<int>"))
            fields = size, indices, self.values.cast("array<double>")
            return [each.alias(name) for each, name in zip(fields, VECTOR_FIELDS, strict=True)]
        return [F.unwrap_udt(self.values)[name].alias(name) for name in VECTOR_FIELDS]

    def _id(self) -> Column:
        """Return the id, if there is one. It only tells copies of a text apart in the sample."""
        kinds = [each.dataType for each in self.dataset.schema if each.name.lower() == _ID]
        has_id = len(kinds) == 1 and isinstance(kinds[0], AtomicType)
        return (column(_ID) if has_id else F.lit(None)).cast("string").alias(_ID)

    def corpus(self, labels: Column | None = None, embeddings: str | None = None) -> Corpus:
        """Return the documents as a corpus, with any labels and the column of `embeddings`."""
        if self.vectors:
            spell_out = self.vectors._replace(mix=True)
            frame = self.dataset.select(self._id(), *self._vector_fields()).mapInArrow(
                lambda batches: spell_out(batches), f"{_ID} string, {TEXT} array<string>"
            )
            return corpus_of(frame, TEXT, [_ID], _NAME)
        # Once under its own name, which is the one that a refusal should give.
        corpus_of(self.dataset.select(self.values.alias(self.name)), self.name, [], _NAME)
        more = {} if labels is None else {LABELS: labels}
        if embeddings:
            vectors = required_column(self.dataset, embeddings, "embeddingCol")
            kind = self.dataset.select(vectors).schema[0].dataType
            more[EMBEDDING] = embeddings_in(vectors, kind, f"The column {embeddings!r}")
        named = (values.alias(name) for name, values in more.items())
        texts = self.values
        if self.field.dataType.simpleString() == "array<string>":
            remedy = "Join each list into one text, with array_join."
            texts = without_sentences(texts, self.name, _NAME, remedy)
        frame = self.dataset.select(self._id(), texts.alias(TEXT), *named)
        return corpus_of(frame, TEXT, [_ID], _NAME, {name: F.col(name) for name in more})

    @property
    def facts(self) -> CorpusFacts:
        return self.corpus().facts

    def results(self, job: Job, *wanted: str) -> Column:
        """Run the job, and return a struct of STATUS and the `wanted` columns."""
        kind = "array<string>" if self.facts.ready_tokens else "string"
        values = self._vector_fields() if self.vectors else [self.values.cast(kind).alias(TEXT)]
        spell_out = self.vectors.__call__ if self.vectors else None
        return job_column(self.dataset, values, job, wanted, f"The column {self.name!r}", spell_out)


def vector_column(values: Column, size: int) -> tuple[Column, dict[str, object]]:
    """Return lists as vectors, and their size as metadata, which spares later stages a look."""
    return array_to_vector(values.cast("array<double>")), {"ml_attr": {"num_attrs": size}}


def with_outputs(
    dataset: DataFrame, outputs: Sequence[tuple[str, Column, Mapping[str, object]]]
) -> DataFrame:
    """Add each (name, values, metadata). As in MLlib, an empty name leaves that one out."""
    taken, added = {name.casefold() for name in dataset.columns}, []
    for name, values, metadata in outputs:
        if name.casefold() in taken:
            raise InputError(f"The column {name!r} exists already. Name the output otherwise.")
        if name:
            taken.add(name.casefold())
            added.append(values.alias(name, metadata=dict(metadata)))
    return dataset.select("*", *added)


# A saved model is the command line's model folder, with Spark's `metadata` folder in it.


_METADATA = "metadata"

_Fitted = TypeVar("_Fitted", bound=StoredKind)


class StoredModel(StageParams, Model, MLReadable, MLWritable, Generic[_Fitted]):
    _KINDS: Sequence[type[_Fitted]]  # those that it loads

    def __init__(self, fitted: _Fitted) -> None:
        self._fitted = fitted
        super().__init__()

    def _model(self) -> _Fitted:
        """Return the model as it is applied and saved."""
        return self._fitted

    def _job_settings(self) -> JobSettings:
        return self._settings().for_model(self._fitted)

    def _made_by(self, estimator: StageParams) -> Self:
        """Take the estimator's params, and as in MLlib its uid, so that its param maps apply."""
        given = {each.name: value for each, value in estimator._paramMap.items()}
        return self._resetUid(estimator.uid).setParams(**given)

    def write(self) -> MLWriter:
        """Return a writer. It saves an ordinary model folder, which the commands can also use."""
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        """Return a reader of model folders. `load` is the short way to use it."""
        return _Reader(cls)

    @classmethod
    def load(cls, path: str) -> Self:
        """Open a model that `save` or a command wrote."""
        return cls.read().load(path)


class _Writer(MLWriter):
    def __init__(self, model: StoredModel[Any]) -> None:
        super().__init__()
        self._model = model

    def save(self, path: str) -> None:
        """Replace the folder whole. Spark's own deletes the old model before it has the new."""
        location = storage_of(self.sparkSession).locate(str(path))
        if location.entry() and not self.shouldOverwrite:
            raise InputError(f"{location} already exists. Use write().overwrite() to replace it.")
        with publishing([model_target(location)], [], True) as [draft], write_faults():
            DefaultParamsWriter.saveMetadata(
                self._model, draft.folder.uri, params_context(self.sparkSession)
            )
            self._model._model().write(draft.folder)


class _Reader(MLReader):
    def __init__(self, kind: type[StoredModel[Any]]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> StoredModel[Any]:
        location = storage_of(self.sparkSession).locate(str(path))
        model = self._kind(read_model_folder(location, self._kind._KINDS))
        if (location / _METADATA).entry():
            metadata = DefaultParamsReader.loadMetadata(
                location.literal_uri, params_context(self.sparkSession)
            )
            DefaultParamsReader.getAndSetParams(model._resetUid(metadata["uid"]), metadata)
        return model
