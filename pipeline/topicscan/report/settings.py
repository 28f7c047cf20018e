"""The settings for the report."""

import re
from typing import Literal

from pydantic import Field, field_validator

from topicscan.engine.settings import Names, Section

_MOST_BY_COLUMNS = 10


class ReportSettings(Section):
    time_column: str | None = None
    time_format: str | None = None  # found from the column
    time_step: Literal["day", "week", "month", "quarter", "year"] | None = None  # by the times
    by: Names = Field(default_factory=list)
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

    @field_validator("by")
    @classmethod
    def _few_columns(cls, names: list[str]) -> list[str]:
        if len(names) > _MOST_BY_COLUMNS:
            raise ValueError(f"give at most {_MOST_BY_COLUMNS} columns")
        return [*filter(None, names)]  # `--set report.by=` takes back a file's.

    @property
    def columns(self) -> dict[str, str]:
        """The columns of INPUT that it names, by the setting's key."""
        times = {"report.time_column": self.time_column} if self.time_column else {}
        return times | {f"report.by[{at}]": name for at, name in enumerate(self.by)}
