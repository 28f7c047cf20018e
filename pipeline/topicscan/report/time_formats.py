"""Settle one format for a column of times, from all the spellings of its dates."""

import re
from collections.abc import Mapping
from itertools import product
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from topicscan_udfs.errors import InputError, Setting
from topicscan_udfs.report.times import SINCE_1970, read_dates

TIME_FORMAT = Setting("report.time_format")

_ORDERS = (
    *("%d %m %Y", "%m %d %Y", "%Y %m %d", "%d %b %Y", "%b %d %Y", "%Y %b %d"),
    *("%d %m %y", "%m %d %y", "%y %m %d", "%d %b %y", "%b %d %y"),
    *("%b %Y", "%m %Y", "%Y %m", "%Y %b"),
)
# Of two that read as many rows, the earlier goes first.
_PATTERNS = (
    *(order.replace(" ", mark) for order, mark in product(_ORDERS, ["/", "-", ".", " ", ". "])),
    *("%Y%m%d", "%Y%m", "%d%b%Y", "%d%b%y", "%Y. %m. %d.", "%Y年%m月%d日", "%Y년 %m월 %d일"),
)
_TRIAL_SPELLINGS = 500  # A pattern that fits none of the commonest is not tried on the rest.
# Rows that fit only the other order are slips of the pen, if they are outnumbered by this much.
_CLEAR_MAJORITY = 50


class Reading(NamedTuple):
    pattern: str
    minutes: np.ndarray  # of each spelling, or NaN

    @property
    def fits(self) -> np.ndarray:
        return ~np.isnan(self.minutes)

    @property
    def years(self) -> int:
        return len(np.unique(self.minutes[self.fits].astype("M8[m]").astype("M8[Y]")))


def _readings(dates: pa.Array) -> list[Reading]:
    trial = dates[:_TRIAL_SPELLINGS]
    marks = {" ", *"".join(trial.to_pylist())}
    possible = (each for each in _PATTERNS if marks.issuperset(re.sub("%.", "", each)))
    patterns = [each for each in possible if not np.isnan(read_dates(trial, each)).all()]
    written = dates.to_numpy(zero_copy_only=False)
    return [
        *(Reading(pattern, read_dates(dates, pattern)) for pattern in patterns),
        *(Reading(unit, np.where(written == unit, 0, np.nan)) for unit in SINCE_1970),
    ]


def _check_no_doubt(
    best: Reading, rival: Reading, dates: pa.Array, rows: np.ndarray, where: str
) -> None:
    differ = best.fits & rival.fits & (best.minutes != rival.minutes)
    only_best, only_rival = best.fits & ~rival.fits, rival.fits & ~best.fits
    if not differ.any() or rows[only_best].sum() > _CLEAR_MAJORITY * rows[only_rival].sum():
        return
    # Nearly every 25/01/24 could have its year first. That is rare, so it needs a sign.
    if rival.pattern.startswith("%y") and rival.years >= best.years:
        return

    def example(among: np.ndarray) -> str:
        return repr(dates[among.argmax()].as_py())

    parts = "year" if "%y" in (best.pattern[:2], rival.pattern[:2]) else "month"
    doubt = f"{example(differ)} fits both {best.pattern} and {rival.pattern}"
    if only_rival.any():
        doubt += f", {example(only_best)} only the first, and {example(only_rival)} only the second"
    raise InputError(
        f"Day and {parts} cannot be told apart in {where}: {doubt}. Give the right one with ",
        TIME_FORMAT,
        ".",
    )


def settle(spellings: Mapping[str, int], least_rows: float, where: str) -> str | None:
    """The pattern that reads the most rows, if that is enough. `spellings` is commonest first."""
    dates, rows = pa.array(spellings, pa.string()), np.array([*spellings.values()])
    best, *rivals = sorted(_readings(dates), key=lambda each: -rows[each.fits].sum())
    if rows[best.fits].sum() < least_rows:
        return None
    for rival in rivals:
        _check_no_doubt(best, rival, dates, rows, where)
    return best.pattern
