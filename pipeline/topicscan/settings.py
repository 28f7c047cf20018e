"""All the settings, from their sources: flags beat `--set`, which beats the file."""

import os
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, ValidationError, field_validator

from topicscan.sections import (
    ClassifySettings,
    EmbeddingSettings,
    ExpandSettings,
    GtrfSettings,
    InputSettings,
    JobSettings,
    LearnSettings,
    OutputSettings,
    ParseSettings,
    RelevanceSettings,
    ReportSettings,
    ScanSettings,
    Section,
    StemSettings,
    TextSettings,
)
from topicscan.topics.base import Model, shown_path
from topicscan.topics.commands import Invocation
from topicscan_udfs.errors import InputError


def _spark_properties(table: dict[str, Any], prefix: str = "") -> dict[str, str]:
    properties: dict[str, str] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            properties |= _spark_properties(value, f"{prefix}{key}.")
        else:
            name = "spark." + f"{prefix}{key}".removeprefix("spark.")
            properties[name] = str(value).lower() if isinstance(value, bool) else str(value)
    return properties


class Settings(Section):
    """All the settings of one command, call or Estimator."""

    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None  # 0 to learn; the model's to apply it
    run_id: str | None = None
    input: InputSettings = InputSettings()
    output: OutputSettings = OutputSettings()
    text: TextSettings = TextSettings()
    embedding: EmbeddingSettings = EmbeddingSettings()
    learn: LearnSettings = LearnSettings()
    scan: ScanSettings = ScanSettings()
    relevance: RelevanceSettings = RelevanceSettings()
    classify: ClassifySettings = ClassifySettings()
    expand: ExpandSettings = ExpandSettings()
    stem: StemSettings = StemSettings()
    parse: ParseSettings = ParseSettings()
    gtrf: GtrfSettings = GtrfSettings()
    report: ReportSettings = ReportSettings()
    spark: dict[str, str] = Field(default_factory=dict)

    def for_model(self, model: Model) -> JobSettings:
        """Return the settings that apply a model, with the defaults that depend on it."""
        return JobSettings(
            model.completed(getattr(self, model.SECTION)), self.seed, self.parse.model
        )

    def invocation(self, path: str | None, model: str) -> Invocation:
        """Return what a report's commands repeat. Settings from a file are spelt out too."""

        def given(section: str, names: set[str] | None = None) -> dict[str, object]:
            values = getattr(self, section).model_dump(include=names, exclude_unset=True)
            return {f"{section}.{name}": value for name, value in values.items()}

        weighing = given("scan", {"method", "min_confidence", "passes", "burn_in", "sweeps"})
        parser = self.parse.model and shown_path(self.parse.model, "PARSER_MODEL")
        scanning = given("input") | weighing | {"seed": self.seed, "parse.model": parser}
        return Invocation(model, path, scanning, given("report"))

    def record(self, *sections: str) -> dict[str, Any]:
        """Return what an output records of the input's section, and of these."""
        return {"run_id": self.run_id, "settings": self.model_dump(include={"input", *sections})}

    @field_validator("spark", mode="before")
    @classmethod
    def _full_names(cls, table: Any) -> Any:
        return _spark_properties(table) if isinstance(table, dict) else table


# In Python the texts have been read already, and the results' columns are fixed.
_FOR_COMMANDS_ONLY = (
    *("input.", "output.", "spark.", "scan.top", "scan.token_topics", "scan.names", "run_id"),
    *("classify.top", "relevance.label_column", "relevance.labels", "learn.read_gigabytes"),
    "embedding.column",
)


def _read_file(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(Path(path).read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"The settings file {path} is not valid TOML in UTF-8: {error}.") from None


def _parse_assignment(assignment: str) -> tuple[str, Any]:
    key, equals, value = assignment.partition("=")
    if not equals:
        raise InputError(f"--set takes section.key=value, not {assignment!r}.")
    try:
        return key.strip(), tomllib.loads(f"list = {value}")["list"] if value[:1] == "[" else value
    except tomllib.TOMLDecodeError:
        raise InputError(f'--set {key}: write a list as ["a", "b"], not {value}.') from None


def _explain(error: Mapping[str, Any], origins: Mapping[str, str], file: str | None) -> str:
    path = [part for part in error["loc"] if isinstance(part, str)]
    key = ".".join(path)
    origin = origins.get(key, file)
    where = f" (from {origin})" if origin else ""
    if error["type"] == "extra_forbidden":
        section: Any = Settings.model_fields[path[0]].annotation if len(path) > 1 else Settings
        valid = ", ".join(".".join([*path[:-1], name]) for name in section.model_fields)
        return f"Unknown setting {key}{where}. The valid ones are: {valid}."
    reason = error["msg"].removeprefix("Value error, ")
    return f"Bad value {error['input']!r} for {key}{where}: {reason[0].lower()}{reason[1:]}."


def _validate(
    tree: dict[str, Any], origins: Mapping[str, str], file: str | None = None
) -> Settings:
    try:
        return Settings.model_validate(tree)
    except ValidationError as error:
        raise InputError(_explain(error.errors()[0], origins, file)) from None


def with_flag(settings: Settings, key: str, flag: str, value: Any) -> Settings:
    """Apply a flag whose setting is known only once the model has been opened."""
    if value is None:
        return settings
    section, name = key.split(".")
    tree = settings.model_dump(exclude_unset=True)
    tree.setdefault(section, {})[name] = value
    return _validate(tree, {key: flag})


def resolve_settings(
    file: str | None = None,
    assignments: Sequence[str] = (),
    *,
    flags: Mapping[str, tuple[str, Any]],
) -> Settings:
    """Read and check the settings.

    `flags` maps a key, such as "learn.topics", to the flag that set it and its value.
    """
    tree = _read_file(file) if file else {}
    overrides = {key: ("--set", value) for key, value in map(_parse_assignment, assignments)}
    origins = {}
    for key, (origin, value) in {**overrides, **flags}.items():
        section, dot, name = key.partition(".")
        if dot and isinstance(tree.get(section, {}), dict):
            # Moved to the end, since a Spark property may also stand earlier in a longer spelling.
            tree.setdefault(section, {}).pop(name, None)
            tree[section][name] = value
        else:
            tree[key] = value
        origins[key] = origin
    return _validate(tree, origins, file)


def own_settings(given: Mapping[str, Any]) -> dict[str, tuple[str, Any]]:
    """Turn the dict of settings that a Python program gave into `flags`."""
    for key in given:
        if key.startswith(_FOR_COMMANDS_ONLY):
            raise InputError(f"The setting {key} is for the command line, not for Python.")
    return {
        key: ("settings", os.fspath(value) if isinstance(value, os.PathLike) else value)
        for key, value in given.items()
    }
