"""The driver's cores and memory. What cannot fit is refused before the long work starts."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

from topicscan.engine.settings import DriverSettings
from topicscan_udfs.errors import InputError, Setting

# The text as fetched, its reordered copy, and its word numbers before and after the cut-offs.
_BYTES_PER_TEXT_BYTE = 6


_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_CONTAINER_QUOTAS = (
    ("/sys/fs/cgroup/cpu.max",),
    ("/sys/fs/cgroup/cpu/cpu.cfs_quota_us", "/sys/fs/cgroup/cpu/cpu.cfs_period_us"),
)


def free_bytes() -> float:
    limits = [psutil.virtual_memory().available]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def check_fits(needed: int, shape: str, settings: DriverSettings, *to_lower: str) -> None:
    """`to_lower` are the keys of the settings that would make it fit."""
    given = settings.memory_gigabytes
    limit = given * 1e9 if given else free_bytes()
    if needed > limit:
        whose = "learn.memory_gigabytes allows" if given else "the driver has"
        raise InputError(
            f"Learning {shape} needs about {needed / 1e9:.3g} GB of memory, and {whose} "
            f"{limit / 1e9:.3g} GB. Lower ",
            Setting(*to_lower, joiner="or"),
            ".",
        )


def check_sample_fits(text_bytes: int, settings: DriverSettings) -> None:
    needed, shape = _BYTES_PER_TEXT_BYTE * text_bytes, f"from {text_bytes / 1e6:,.1f} MB of text"
    check_fits(needed, shape, settings, "learn.sample_docs", "learn.sample_megabytes")


def _container_cores() -> Iterator[int]:
    for paths in _CONTAINER_QUOTAS:
        with suppress(OSError, ValueError):  # With no quota, it is "max" or -1.
            quota, period = (int(part) for path in paths for part in Path(path).read_text().split())
            if quota > 0:
                yield math.ceil(quota / period)


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *_container_cores()])


def driver_threads(options: DriverSettings) -> int:
    return options.threads or usable_cores()
