"""A saved model is the command line's model folder, with Spark's `metadata` folder in it."""

from abc import abstractmethod
from typing import Any, Generic, Self, TypeVar

from pyspark.ml import Model
from pyspark.ml.util import (
    DefaultParamsReader,
    DefaultParamsWriter,
    MLReadable,
    MLReader,
    MLWritable,
    MLWriter,
)

from topicscan.engine.faults import write_faults
from topicscan.engine.hadoop import Hadoop
from topicscan.engine.locations import Place
from topicscan.lda.model import LdaModel
from topicscan.ml.params import StageParams
from topicscan.output.publishing import publishing
from topicscan.relevance.model import RelevanceModel
from topicscan.storage.targets import model_target
from topicscan_udfs.errors import InputError

_METADATA = "metadata"

Fitted = TypeVar("Fitted", bound=LdaModel | RelevanceModel)


class StoredModel(StageParams, Model, MLReadable, MLWritable, Generic[Fitted]):
    def __init__(self, fitted: Fitted) -> None:
        self._fitted = fitted
        super().__init__()

    @staticmethod
    @abstractmethod
    def _read_folder(folder: Place) -> Fitted: ...

    @abstractmethod
    def _write_folder(self, folder: Place) -> None: ...

    def _made_by(self, estimator: StageParams) -> Self:
        """With the estimator's uid, as in MLlib, so that its param maps apply here too."""
        given = {each.name: value for each, value in estimator._paramMap.items()}
        return self._resetUid(estimator.uid).setParams(**given)

    def write(self) -> MLWriter:
        return _Writer(self)

    @classmethod
    def read(cls) -> MLReader[Self]:
        return _Reader(cls)

    @classmethod
    def load(cls, path: str) -> Self:
        """Open what `save` wrote, or a model from the command line."""
        return cls.read().load(path)


class _Writer(MLWriter):
    def __init__(self, model: StoredModel[Any]) -> None:
        super().__init__()
        self._model = model

    def save(self, path: str) -> None:
        """Spark's own would delete the earlier model before it had the new one."""
        place = Hadoop(self.sparkSession).place(str(path))
        if place.entry() and not self.shouldOverwrite:
            raise InputError(f"{place} already exists. Use write().overwrite() to replace it.")
        with publishing([model_target(place)], [], True) as [draft], write_faults():
            DefaultParamsWriter.saveMetadata(self._model, draft.folder.uri, self.sc)
            self._model._write_folder(draft.folder)


class _Reader(MLReader):
    def __init__(self, kind: type[StoredModel[Any]]) -> None:
        super().__init__()
        self._kind = kind

    def load(self, path: str) -> StoredModel[Any]:
        place = Hadoop(self.sparkSession).place(str(path))
        model = self._kind(self._kind._read_folder(place))
        if (place / _METADATA).entry():
            metadata = DefaultParamsReader.loadMetadata(place.literal_uri, self.sc)
            DefaultParamsReader.getAndSetParams(model._resetUid(metadata["uid"]), metadata)
        return model
