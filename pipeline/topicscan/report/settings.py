"""The settings for the report."""

import re
from typing import Literal

from pydantic import Field, field_validator

from topicscan.engine.settings import Names, Section

_MOST_BY_COLUMNS = 10
_ZONE = re.compile(r"([A-Za-z]{2,6})=([+-]?)([01]?[0-9](?:\.[0-9]+)?)(?::?([0-5][0-9]))?")


class ReportSettings(Section):
    time_column: str | None = None
    time_format: str | None = None  # found from the column
    time_step: Literal["day", "week", "month", "quarter", "year"] | None = None  # by the times
    time_zones: Names = Field(default_factory=list)  # such as CST=-6 or IST=+05:30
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

    @field_validator("time_zones")
    @classmethod
    def _names_with_offsets(cls, zones: list[str]) -> list[str]:
        if not all(map(_ZONE.fullmatch, zones)):
            raise ValueError("give a name and its hours from UTC, such as CST=-6 or IST=+05:30")
        return zones

    @field_validator("by")
    @classmethod
    def _few_columns(cls, names: list[str]) -> list[str]:
        if len(names) > _MOST_BY_COLUMNS:
            raise ValueError(f"give at most {_MOST_BY_COLUMNS} columns")
        return [*filter(None, names)]  # `--set report.by=` takes back a file's.

    @property
    def zone_offsets(self) -> dict[str, float]:
        """The hours from UTC of each of `time_zones`, by its name in capitals."""
        parts = (found.groups("0") for found in map(_ZONE.fullmatch, self.time_zones) if found)
        return {
            name.upper(): (-1 if sign == "-" else 1) * (float(hours) + int(minutes) / 60)
            for name, sign, hours, minutes in parts
        }

    @property
    def columns(self) -> dict[str, str]:
        """The columns of INPUT that it names, by the setting's key."""
        times = {"report.time_column": self.time_column} if self.time_column else {}
        return times | {f"report.by[{at}]": name for at, name in enumerate(self.by)}
