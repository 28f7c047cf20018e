import json
import shutil
from datetime import UTC, date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import topicscan
from tests.planted import planted_table, short_table
from tests.released.stored import FIXTURES
from tests.released.test_stored_increments import COMMANDS, restore
from topicscan.registry import read_model
from topicscan.sections import JobSettings, ScanSettings
from topicscan.spark.driver import CorpusFacts, run_in_memory
from topicscan_udfs.runtime.locations import local_location

TEXTS = pd.read_json(FIXTURES / "rows-v1/texts.jsonl", lines=True).text.tolist()


def assert_labelled(sheet, model_folder, texts, **options):
    expected = topicscan.load(model_folder).label(texts, **options).drop(columns="id")
    assert [*sheet][-len(expected.columns) :] == [*expected]
    found = sheet[[*expected]].astype(expected.dtypes)
    pd.testing.assert_frame_equal(found.fillna(np.nan), expected.fillna(np.nan), check_exact=True)


def test_a_workbook_has_the_inputs_rows_and_the_topics(cli, model_folder, tmp_path):
    texts, noon = ["oven flour", None, "bank loan comet"], datetime(9999, 12, 31, 12, tzinfo=UTC)
    kept = {
        "a.b": ["=1+1", "007", None],
        "day": [date(2024, 3, 1)] * 3,
        "at": [noon] * 3,
        "tags": [["x", "y"], [], None],
        "raw": [b"\xff"] * 3,
    }
    pq.write_table(pa.table({"id": [2**60, 5, 1], "text": texts, **kept}), tmp_path / "in.parquet")
    keep = [f"--keep={name}" for name in kept]
    out = tmp_path / "Out.XLSX"
    cli("scan", tmp_path / "in.parquet", "--model", model_folder, *keep, "--out", out)
    book = openpyxl.load_workbook(out)
    page = book["documents"]
    assert [row[:6] for row in page.values][:3] == [
        ("id", *kept),
        (str(2**60), "=1+1", datetime(2024, 3, 1), noon.replace(tzinfo=None), '["x","y"]', "FF"),
        (5, "007", datetime(2024, 3, 1), noon.replace(tzinfo=None), "[]", "FF"),
    ]
    assert_labelled(sheet := pd.read_excel(out), model_folder, texts)
    assert (book.sheetnames, page.freeze_panes) == (["documents", "topics"], "A2")
    assert page.column_dimensions["A"].width > len(str(2**60))
    topics = pd.read_excel(out, "topics")
    assert sheet.text.fillna("").tolist() == [text or "" for text in texts]
    assert [*topics][:5] == ["topic", "topic_name", "documents", "share", "top_words"]
    assert [*topics.topic_name] == [*topicscan.load(model_folder).topic_names, "(no topic)"]
    assert [*topics.documents] == [*((sheet.top_topic == k).sum() for k in range(4)), 1]
    np.testing.assert_allclose(topics.share, topics.documents / 3)
    assert {each.name for each in tmp_path.iterdir()} == {"in.parquet", "Out.XLSX"}


@pytest.mark.parametrize(
    "kind", ["jsonl", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("parquet", "csv"))]
)
@pytest.mark.parametrize("is_spread", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_rows_are_in_the_inputs_order(
    cli, spark, model_folder, tmp_path, monkeypatch, kind, is_spread
):
    """Files of unequal sizes, each cut into pieces, and a sheet that is read from many files."""
    frame = planted_table(600).to_pandas().sample(frac=1, random_state=0)
    (folder := tmp_path / "in").mkdir()
    for name, rows in {"a 1": frame[:40], "a!": frame[40:500], "b+%": frame[500:]}.items():
        file = folder / f"{name}.{kind}"
        if kind == "jsonl":
            rows.to_json(file, orient="records", lines=True)
        elif kind == "csv":
            rows.to_csv(file, index=False)
        else:
            rows.to_parquet(file, index=False, row_group_size=30)
    monkeypatch.setattr("topicscan.input.source._is_lumpy", lambda *_: is_spread)
    monkeypatch.setattr("topicscan.output.sheets._FILE_ROWS", 70)
    properties = {
        "spark.sql.files.maxPartitionBytes": (folder / f"a!.{kind}").stat().st_size // 3,
        "spark.sql.shuffle.partitions": 3,
        "spark.sql.adaptive.coalescePartitions.enabled": False,
    }
    earlier = {key: spark.conf.get(key) for key in properties}
    try:
        for key, value in properties.items():
            spark.conf.set(key, value)
        cli("scan", folder, "--model", model_folder, "--out", tmp_path / "out.csv")
    finally:
        for key, value in earlier.items():
            spark.conf.set(key, value)
    sheet = pd.read_csv(tmp_path / "out.csv", dtype={"id": str})
    assert sheet.id.tolist() == frame.id.tolist()
    assert_labelled(sheet, model_folder, frame.text.tolist())


@pytest.mark.parametrize(
    "name", ["ml-multilabel-v1", pytest.param("relevance-v1", marks=pytest.mark.slow)]
)
def test_a_classifiers_sheet(cli, tmp_path, name):
    out, model = tmp_path / "out.xlsx", topicscan.load(FIXTURES / name)
    pd.DataFrame({"text": TEXTS}).to_parquet(tmp_path / "in.parquet")
    cli("classify", tmp_path / "in.parquet", "--model", FIXTURES / name, "--out", out)
    sheet, scores = pd.read_excel(out), model.infer(TEXTS)
    ok = (sheet.scan_status == "ok").to_numpy()
    assert ok.tolist() == np.isfinite(scores[:, 0]).tolist()
    order = np.argsort(-scores[ok], axis=1, kind="stable")
    labels = np.array(model.labels)[order]
    assert sheet[ok][["predicted_label", "second_label"]].values.tolist() == labels[:, :2].tolist()
    best = np.take_along_axis(scores[ok], order, axis=1)
    np.testing.assert_array_equal(np.float32(sheet[ok][["top_score", "second_score"]]), best[:, :2])
    if "multi" in name:
        chosen = [row[: max(1, n)] for row, n in zip(labels, (best >= 0.5).sum(1), strict=True)]
        assert [*sheet.predicted_labels[ok]] == [" | ".join(map(str, row)) for row in chosen]
    legend = pd.read_excel(out, "classes")
    assert legend.label[:-1].tolist() == model.labels
    assert "(no label)" in legend.iloc[-1].tolist()
    pivot = [(sheet.predicted_label == label).sum() for label in model.labels]
    assert legend.documents.tolist() == [*pivot, (~ok).sum()]
    assert (legend.share.sum(), [*sheet][1]) == (pytest.approx(1), "text")


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_a_text_is_cut_only_if_no_cell_can_hold_it(cli, model_folder, tmp_path, name):
    texts = ["=1+1 oven", "é" * 32_767, "oven " * 7_000, "😀" * 16_384, "😀 bank" * 9_000]
    pd.DataFrame({"Body": texts}).to_parquet(tmp_path / "in.parquet")
    flags = "--model", model_folder, "--text-column=body", "--out", tmp_path / name
    cli("scan", tmp_path / "in.parquet", *flags)
    sheet = (pd.read_csv if name == "out.csv" else pd.read_excel)(tmp_path / name)
    assert [*sheet.Body[:2]] == ["'" * (name == "out.csv") + texts[0], texts[1]]
    for text, cell in zip(texts[2:], sheet.Body[2:], strict=True):
        assert cell.endswith(" … [cut]")
        assert text.startswith(cell.removesuffix(" … [cut]"))
        assert 30_000 < len(cell.encode("utf-16-le")) / 2 <= 32_767


LONG = "comet " * 6_000
ROW = {"id": 1, "title": "Oven", "Topic_Name": "bank", "words": ["oven", "flour"], "long": LONG}
ROW |= {"post": {"replies": ["The comet is in its orbit again.", "So is the planet, they say."]}}


@pytest.mark.parametrize(
    ("flags", "cells"),
    [
        ("--text-column=title --no-snippets", {}),
        ("--text-column=words", {"words": "oven flour"}),
        ("--text-column=topic_name", {"Topic_Name (text)": "bank"}),
        ("--text-column=long --keep=long", {"long": f"{LONG[:32_000]} … [cut]"}),
        (
            "--text-column=post.replies --text-column=title --keep=title",
            {"title": "Oven", "post.replies": "\n\n".join(ROW["post"]["replies"])},
        ),
    ],
    ids=["none", "tokens", "named like a result", "kept", "several"],
)
def test_each_text_column_is_in_the_sheet_once(cli, model_folder, tmp_path, flags, cells):
    pq.write_table(pa.Table.from_pylist([ROW]), file := tmp_path / "in.parquet")
    cli("scan", file, "--model", model_folder, *flags.split(), "--out", tmp_path / "out.xlsx")
    [row] = pd.read_excel(tmp_path / "out.xlsx").to_dict("records")
    assert [*row.items()][1:-7] == [*cells.items()]


def test_a_bare_run_prints_the_sheets_pivot(cli, tmp_path):
    texts = [*short_table(300)["text"].to_pylist(), None, "", "zebra"]
    pd.DataFrame({"text": texts}).to_parquet(file := tmp_path / "in.parquet")
    flags = "--sample-docs=200", "--out", tmp_path / "out", "--export", tmp_path / "rows.csv"
    result = cli("run", file, *flags)
    sheet = pd.read_csv(tmp_path / "rows.csv")
    pivot = sheet.top_topic.value_counts()
    header, *lines, rest = (line.split() for line in result.out.split("\n\n")[0].splitlines())
    assert header[:3] == ["topic", "documents", "share"]
    assert {int(line[0]): int(line[1]) for line in lines} == pivot.to_dict()
    assert [line[2] for line in lines] == [f"{count / 303:.1%}" for count in pivot]
    assert (int(rest[0]), rest[2:]) == (sheet.top_topic.isna().sum(), ["(no", "topic)"])
    assert "text" in sheet
    assert "text" not in pd.read_parquet(tmp_path / "out/mixtures")


@pytest.mark.slow
def test_run_exports_what_it_scanned_and_keeps_the_rest_if_that_fails(
    cli, attempt, corpus_file, tmp_path, monkeypatch
):
    command = ["run", corpus_file, "--topics=4", "--learner=themes", "--min-confidence=0.5"]
    cli(*command, "--names", "--out", tmp_path, "--export", tmp_path / "rows.csv")
    sheet = pd.read_csv(tmp_path / "rows.csv", dtype={"id": str})
    texts = pd.read_parquet(corpus_file).text.tolist()
    assert_labelled(sheet, tmp_path / "model", texts, min_confidence=0.5)
    mixtures = pd.read_parquet(tmp_path / "mixtures").set_index("id").loc[sheet.id]
    assert mixtures.topic_name.fillna("").tolist() == sheet.topic_name.fillna("").tolist()

    def fill_the_disk(*_):
        yield b"half"
        raise OSError("No space left on device")

    monkeypatch.setattr("topicscan.output.sheets.csv_chunks", fill_the_disk)
    earlier, again = (tmp_path / "rows.csv").read_bytes(), tmp_path / "again"
    flags = "--out", again, "--export", tmp_path / "rows.csv", "--overwrite"
    assert "rows.csv: No space left" in attempt(*command, *flags).error
    assert (tmp_path / "rows.csv").read_bytes() == earlier
    assert {each.name for each in again.iterdir()} == {"model", "mixtures", "report.html"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_only_our_own_sheet_is_replaced_and_broken_rows_go_beside_it(
    cli, attempt, spark, model_folder, tmp_path, name
):
    hadoop = spark.sparkContext._jsc.hadoopConfiguration()
    hadoop.set(f"fs.viewfs.mounttable.{name}.link./work", tmp_path.as_uri())
    (tmp_path / "in.csv").write_text("id,text\n1,comet\n2,oven,flour\n3,bank\n")
    command = ["scan", tmp_path / "in.csv", "--model", model_folder, "--max-rejects=1"]
    command += ["--out", f"viewfs://{name}/work/{name}"]
    read = pd.read_csv if name == "out.csv" else pd.read_excel
    assert f"{name}.rejects.csv" in cli(*command).out
    assert read(tmp_path / name).id.tolist() == [1, 3]
    assert pd.read_csv(tmp_path / f"{name}.rejects.csv").content[0].strip() == "2,oven,flour"
    assert "Add --overwrite" in attempt(*command).error
    cli(*command, "--overwrite", "--where", "id = '9'")
    assert read(tmp_path / name).shape == (0, 9)

    edited = read(tmp_path / name).assign(notes=None)
    (edited.to_csv if name == "out.csv" else edited.to_excel)(tmp_path / name, index=False)
    (tmp_path / f".{name}.crc").unlink(missing_ok=True)
    assert "is no topicscan sheet" in attempt(*command, "--overwrite").error


def test_a_changed_csv_sheet_is_never_replaced(cli, attempt, model_folder, tmp_path):
    (tmp_path / "in.csv").write_text("id,text\n1,comet\n3,bank\n")
    out = tmp_path / "out.csv"
    command = ["scan", tmp_path / "in.csv", "--model", model_folder, "--out", out, "--overwrite"]
    cli(*command)
    written = out.read_bytes()
    out.write_bytes(corrected := written.replace(b"\n3,", b"\n4,"))
    assert "out.csv has been changed" in attempt(*command).error

    (tmp_path / ".out.csv.topicscan").unlink()  # Release 0.1 wrote none.
    assert "out.csv differs from the new sheet" in attempt(*command).error
    assert out.read_bytes() == corrected
    out.write_bytes(written)
    cli(*command)
    cli(*command, "--where", "id = '1'")
    assert pd.read_csv(out).id.tolist() == [1]


def test_faults_are_named_before_the_long_work(attempt, model_folder, tmp_path, monkeypatch):
    rows = {"id": [1, 2, 3], "text": ["comet"] * 3, "topic_name": ["😀" * 16_384] * 3}
    pq.write_table(pa.table(rows | {"long": rows["topic_name"]}), file := tmp_path / "in.parquet")
    (tmp_path / "mine.csv").write_text("id,text\n1,comet\n")

    def refusal(*arguments):
        result = attempt(*arguments)
        assert "Scanning" not in result.err
        assert "ampl" not in result.err
        return result.error

    def of_scan(*flags, out="out.xlsx", path=file):
        return refusal("scan", path, "--model", model_folder, *flags, "--out", tmp_path / out)

    def of_run(export, *flags):
        return refusal("run", file, "--topics=2", *flags, "--out", tmp_path, "--export", export)

    for flag in ("--incremental", "--token-topics", f"--refined-model={tmp_path}/refined"):
        assert f"{flag.partition('=')[0]} needs a Parquet output" in of_scan(flag)
    assert "'topic_name' of" in of_scan("--keep=topic_name")
    assert "'topic_name' of" in of_run(tmp_path / "a.csv", "--keep=topic_name")
    assert "no topicscan sheet" in of_scan("--overwrite", out="mine.csv")
    assert "overlap" in of_scan("--overwrite", out="mine.csv", path=tmp_path / "mine.csv")
    assert "overlap" in of_run(tmp_path / "model/a.csv")
    assert "ends in .csv or .xlsx" in of_run("a.xls")
    assert "3 row(s) have more, such as in the column 'long'" in of_scan("--keep=long")
    monkeypatch.setattr("topicscan.output.sheets.MOST_ROWS", 2)
    assert "2 rows below the header. Give a name that ends in .csv" in of_run(tmp_path / "a.xlsx")
    assert {each.name for each in tmp_path.iterdir()} == {"in.parquet", "mine.csv"}


def test_a_released_output_named_like_a_sheet_carries_on_once_renamed(cli, attempt, tmp_path):
    source, out = restore("scan-flat", tmp_path)
    out = out.rename(tmp_path / "out.csv")
    command = [*COMMANDS["scan-flat"], source, "--out"]
    assert "is a folder" in attempt(*command, out, "--overwrite").error
    command += [out.rename(tmp_path / "rows"), "--incremental"]
    assert "another choice of --names: False, not True" in attempt(*command, "--names").error
    assert "Files: 0 read, 2 skipped" in cli(*command).out


@pytest.mark.parametrize(
    ("name", "options"),
    [("lda-v1", {"top": 1}), ("gtrf-v1", {}), ("themes-v2", {"min_confidence": 0.5})],
)
def test_names_and_weights_are_those_of_the_largest_topic(name, options):
    model = read_model(local_location(str(FIXTURES / name)))

    def rows_with(**more):
        job = model.job(CorpusFacts("texts"), JobSettings(ScanSettings(**options | more)))
        return run_in_memory(job, job.prepare(), pa.array(TEXTS))

    plain, named = rows_with(), rows_with(names=True)
    assert named.drop_columns(["topic_name", "top_weight"]).equals(plain)
    expected = [
        (model.names[np.argmax(mixture)], max(mixture)) if mixture else (None, None)
        for mixture in rows_with(top=None)["topics"].to_pylist()
    ]
    found = named.select(["topic_name", "top_weight"]).to_pydict().values()
    assert [*zip(*found, strict=True)] == expected
    assert len({name for name, _ in expected}) > 2


@pytest.mark.slow
def test_an_incremental_output_never_mixes_names(cli, attempt, corpus_file, model_folder, tmp_path):
    model, out = shutil.copytree(model_folder, tmp_path / "model"), tmp_path / "out"
    (inbox := tmp_path / "in").mkdir()
    command = ["scan", inbox, "--model", model, "--incremental", "--top=1", "--out", out]
    for name in "ab":
        shutil.copy(corpus_file, inbox / f"{name}.parquet")
        assert "Files: 1 read" in cli(*command, "--names").out
    rows, names = pd.read_parquet(out), topicscan.load(model).topic_names
    assert (len(rows), [*rows.topic_name]) == (1_200, [names[k] for k in rows.top_topic])
    assert "choice of --names" in attempt(*command).error
    (model / "names.json").write_text(json.dumps({"0": "Renamed"}))
    assert "another set of topic names" in attempt(*command, "--names").error
