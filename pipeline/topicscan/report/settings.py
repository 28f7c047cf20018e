"""The settings for the report."""

from topicscan.engine.settings import Section


class ReportSettings(Section):
    time_column: str | None = None
    by: str | None = None
    snippets: bool = True

    @property
    def columns(self) -> dict[str, str]:
        """The columns of INPUT that it names, by the setting's key."""
        named = {"report.time_column": self.time_column, "report.by": self.by}
        return {key: name for key, name in named.items() if name}
