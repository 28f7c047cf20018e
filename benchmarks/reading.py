"""What the form of the input costs a scan: CSV beside Parquet, and small files beside large."""

from pathlib import Path
from statistics import median

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import csv

from benchmarks.bench import Bench, cost_of, print_table
from benchmarks.short_texts import pooled

_DOCUMENTS, _LARGE_FILES, _SMALL_FILES = 1_000_000, 5, 5_000


def _written(bench: Bench, rows: pa.Table, kind: str, files: int) -> Path:
    if not (folder := bench.scratch / f"{kind}-{files}").exists():
        folder.mkdir()
        write, size = csv.write_csv if kind == "csv" else pq.write_table, len(rows) // files
        for number in range(files):
            write(rows.slice(number * size, size), folder / f"{number}.{kind}")
    return folder


def input_forms(bench: Bench) -> None:
    texts, numbers = pooled(bench)["text"], np.arange(_DOCUMENTS)
    # The number keeps Parquet from storing each repeated text once.
    texts = [
        f"{text} {row}" for row, text in enumerate(texts.take(numbers % len(texts)).to_pylist())
    ]
    rows = pa.table({"id": numbers, "text": texts})
    forms = {
        (kind, files): _written(bench, rows, kind, files)
        for kind in ("parquet", "csv")
        for files in (_LARGE_FILES, _SMALL_FILES)
    }
    model, out = bench.scratch / "forms-model", bench.scratch / "out"
    bench.write(
        "learn",
        forms["parquet", _LARGE_FILES],
        out=model,
        learn={"topics": 50, "sample_docs": 20_000},
    )

    _, *runs = (
        [cost_of(bench.scan, folder, model, out) for folder in forms.values()]
        for _ in range(1 + bench.runs)
    )
    costs = [[*map(median, zip(*each, strict=True))] for each in zip(*runs, strict=True)]
    print_table(
        f"Scanning {_DOCUMENTS:,} short documents",
        ["format", "files", "seconds", "CPU seconds"],
        (
            (kind, f"{files:,}", f"{seconds:.1f}", f"{cpu:.1f}")
            for (kind, files), (seconds, cpu) in zip(forms, costs, strict=True)
        ),
    )
