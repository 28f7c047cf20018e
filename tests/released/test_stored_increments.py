"""An incremental output of the release carries on where it stopped."""

import json
import os
import shutil

import pyarrow.parquet as pq
import pytest

from tests.released.stored import FIXTURES, assert_same_rows

STORED = FIXTURES / "incremental-v1"
CHANGED_AT = 1714521600  # Git keeps no file's time, and the states have this one.
COMMANDS = {
    "scan-flat": ["scan", "--model", FIXTURES / "refined-v1", "--keep", "theme"],
    "scan-partitioned": ["scan", "--model", FIXTURES / "lda-v1", "--method=expected", "--top=2"],
    "classify-flat": ["classify", "--model", FIXTURES / "relevance-v1"],
    "parse-partitioned": ["parse", "--parser", "neighbours"],
}


def restore(name, folder):
    """The input and the output, as if the release had run in this folder."""
    inputs = shutil.copytree(STORED / "input", folder.resolve() / "input")
    for file in inputs.rglob("*.jsonl"):
        os.utime(file, (CHANGED_AT, CHANGED_AT))
    out = shutil.copytree(STORED / name, folder / "out")
    for file in out.rglob("*.json"):
        file.write_bytes(
            file.read_bytes().replace(b"@INPUT@", json.dumps(str(inputs))[1:-1].encode())
        )
    return inputs / name.partition("-")[2], out


def rows_of(folder):
    return pq.read_table(folder).to_pylist()


@pytest.mark.parametrize(
    "name", ["scan-flat", *(pytest.param(n, marks=pytest.mark.slow) for n in [*COMMANDS][1:])]
)
def test_a_stored_output_carries_on(name, cli, tmp_path):
    source, out = restore(name, tmp_path)
    old_rows, old_files = rows_of(out), {f: f.read_bytes() for f in out.rglob("part-*")}

    def update(*flags):
        cli(*COMMANDS[name], source, "--incremental", *flags, "--out", out)
        counts = json.loads((out / "_run.json").read_bytes())["incremental"]
        return [counts[f"files_{what}"] for what in ("read", "skipped", "pruned")]

    assert update() == [0, 2, 0]

    # The new file has an old one's texts under new ids, so its rows are known too.
    first = min(source.rglob("*.jsonl"))
    is_flat = first.parent == source
    new = source / ("c.jsonl" if is_flat else "day=2024-05-03/a.jsonl")
    new.parent.mkdir(exist_ok=True)
    texts = [*map(json.loads, first.read_bytes().splitlines())]
    new.write_text("".join(json.dumps(text | {"id": text["id"] + 100}) + "\n" for text in texts))
    copied = [row for row in old_rows if row["id"] in {text["id"] for text in texts}]
    day = {} if is_flat else {"day": "2024-05-03"}
    new_rows = [row | {"id": row["id"] + 100} | day for row in copied]
    assert update() == [1, 2, 0]
    assert (len(old_rows), len(new_rows)) == (6, 3)
    assert_same_rows(rows_of(out), old_rows + new_rows)
    assert {file: file.read_bytes() for file in old_files} == old_files

    first.unlink()
    assert update("--prune") == [0, 2, 1]
    assert_same_rows(rows_of(out), [row for row in old_rows if row not in copied] + new_rows)
