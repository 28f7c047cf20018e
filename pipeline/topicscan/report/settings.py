"""The settings for the report."""

import re

from pydantic import field_validator

from topicscan.engine.settings import Section


class ReportSettings(Section):
    time_column: str | None = None
    time_format: str | None = None  # found from the column
    by: str | None = None
    snippets: bool = True

    @field_validator("time_format")
    @classmethod
    def _for_strptime(cls, pattern: str | None) -> str | None:
        if pattern is not None:
            from topicscan_udfs.report.times import grain_of  # It brings in pandas.

            try:
                grain_of(pattern)
            except (ValueError, re.error):
                raise ValueError(
                    "give a strptime pattern that has a year, such as %d/%m/%Y or '%m/%d/%y %H:%M'"
                ) from None
        return pattern

    @property
    def columns(self) -> dict[str, str]:
        """The columns of INPUT that it names, by the setting's key."""
        named = {"report.time_column": self.time_column, "report.by": self.by}
        return {key: name for key, name in named.items() if name}
