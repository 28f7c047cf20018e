"""All the settings, as a front holds them. Each feature defines its own section."""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import (
    Field,
    field_validator,
)

from topicscan.engine.settings import Section
from topicscan.gtrf.settings import GtrfSettings, ParseSettings
from topicscan.input.settings import InputSettings
from topicscan.lda.settings import LearnSettings, ScanSettings
from topicscan.models.settings import JobSettings
from topicscan.output.settings import OutputSettings
from topicscan.relevance.settings import ClassifySettings, ExpandSettings, RelevanceSettings
from topicscan.report.settings import ReportSettings
from topicscan.stemming.settings import StemSettings
from topicscan.text.settings import EmbeddingSettings, TextSettings

if TYPE_CHECKING:
    from topicscan.models.base import Model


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

    def for_model(self, model: "Model") -> JobSettings:
        return JobSettings(
            model.completed(getattr(self, model.SECTION)), self.seed, self.parse.model
        )

    def record(self, *sections: str) -> dict[str, Any]:
        """For an output's record."""
        return {"run_id": self.run_id, "settings": self.model_dump(include={"input", *sections})}

    @field_validator("spark", mode="before")
    @classmethod
    def _full_names(cls, table: Any) -> Any:
        return _spark_properties(table) if isinstance(table, dict) else table
