"""The params that every estimator and model has, and the settings that they stand for."""

import json
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from pyspark.ml.param import Param, Params, TypeConverters

from topicscan.configuration import own_settings, resolve_settings
from topicscan.settings import Settings
from topicscan_udfs.errors import InputError

Flags = dict[str, tuple[str, Any]]  # a setting's key -> the param that gave it, and its value


def param(
    name: str, doc: str, convert: Callable[[Any], Any] = TypeConverters.toString
) -> tuple[Param, Callable[..., Any], Callable[..., Any]]:
    """A param with its getter and its setter."""

    def get_value(self: Params) -> Any:
        return self.getOrDefault(name) if self.isDefined(name) else None

    def set_value(self: "KeywordParams", value: Any) -> "KeywordParams":
        return self.setParams(**{name: value})

    get_value.__doc__ = set_value.__doc__ = doc
    return Param(Params._dummy(), name, doc, convert), get_value, set_value


def _to_settings(value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping) or any(isinstance(v, Mapping) for v in value.values()):
        raise TypeError('Give a flat dict, such as {"text.stem": True}.')
    return json.loads(json.dumps(dict(value), default=str))  # as it will be once saved and loaded


class KeywordParams(Params):
    def __init__(self, **params: Any) -> None:
        super().__init__()
        self._setDefault(**self._defaults())
        self.setParams(**params)

    def _defaults(self) -> dict[str, Any]:
        return {}

    def setParams(self, **params: Any) -> Self:
        """Set params by name. None clears one."""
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

    def _defaults(self) -> dict[str, Any]:
        return {"featuresCol": "text", "statusCol": "", "settings": {}, "seed": 0}

    def _flags(self, names: Mapping[str, str]) -> Flags:
        """A param that was set beats `settings`, which beats a param's default."""
        flags = own_settings(self.getSettings())
        for name, key in names.items():
            if self.isSet(name) or (self.hasDefault(name) and key not in flags):
                flags[key] = name, self.getOrDefault(name)
        if self.isSet("seed"):  # MLlib's seeds may be negative.
            flags["seed"] = "seed", self.getSeed() % 2**63
        return flags

    def _settings(self) -> Settings:
        return resolve_settings(flags=self._flags(self._SETTING_OF))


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
