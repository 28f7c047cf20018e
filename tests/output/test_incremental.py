import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from chispa import assert_df_equality

import topicscan
from tests.input.test_reading import write
from tests.planted import THEMES, planted_table
from tests.released.stored import assert_same_rows
from tests.released.test_stored_increments import COMMANDS, restore
from topicscan.output import increments as choices

TABLE = planted_table(60, seed=5)


class Growing:
    def __init__(self, root, model, attempt):
        self.input, self.out, self.model, self.attempt = (
            root / "in [1]",
            root / "out",
            model,
            attempt,
        )

    def add(self, name, rows):
        (self.input / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(TABLE.take(list(rows)), self.input / name)

    def attempt_scan(self, *flags):
        return self.attempt(
            "scan", self.input, "--model", self.model, "--out", self.out, "--incremental", *flags
        )

    def scan(self, *flags):
        result = self.attempt_scan(*flags)
        assert result.code == 0, result.err
        return json.loads((self.out / "_run.json").read_text())

    def ids(self):
        return sorted(map(int, pd.read_parquet(self.out)["id"]))

    def files(self):
        parts = (path for path in self.out.rglob("part-*") if path.parent.name != "_state")
        return {path: path.stat().st_mtime_ns for path in parts}


@pytest.fixture
def growing(tmp_path, model_folder, attempt):
    return Growing(tmp_path, model_folder, attempt)


@pytest.mark.parametrize(
    "names", [["a", "b", "c"], ["day=1/x", "day=2/x", "day=a%20b/x"]], ids=["flat", "days"]
)
def test_it_reads_what_changed_and_ends_equal_to_a_full_scan(growing, spark, cli, tmp_path, names):
    first, second, third = (f"{name}.parquet" for name in names)
    keeping = ["--keep", "theme", *["--keep", "day"] * ("=" in first)]
    growing.add(first, range(10))
    growing.add(second, range(10, 20))
    assert growing.scan(*keeping)["rows_out"] == 20
    before = growing.files()
    assert growing.scan(*keeping)["rows_in"] == 0
    assert growing.files() == before

    growing.add(second, range(15, 30))
    growing.add(third, range(30, 35))
    record = growing.scan(*keeping)
    assert (record["rows_in"], record["incremental"]["files_skipped"]) == (20, 1)
    assert len(before.items() & growing.files().items()) == 1
    assert growing.ids() == [*range(10), *range(15, 35)]
    assert {path.parent.relative_to(growing.out) for path in growing.files()} == {
        Path(name).parent for name in names
    }

    cli("scan", growing.input, "--model", growing.model, "--out", tmp_path / "full", *keeping)
    frames = (spark.read.parquet(str(folder)) for folder in (growing.out, tmp_path / "full"))
    assert_df_equality(*frames, ignore_row_order=True, ignore_column_order=True)

    (growing.input / first).unlink()
    assert growing.scan(*keeping)["incremental"]["files_vanished"] == 1
    assert growing.ids()[0] == 0
    growing.scan(*keeping, "--prune")
    assert growing.ids() == [*range(15, 35)]
    cli("scan", growing.input, "--model", growing.model, "--out", growing.out, "--overwrite")


@pytest.mark.slow
def test_a_rewritten_partition_neither_loses_nor_doubles_a_row(growing):
    growing.add("day=1/a.parquet", range(5))
    growing.add("day=1/b.parquet", range(5, 10))
    growing.scan()
    shutil.rmtree(growing.input)
    growing.add("day=1/compacted.parquet", range(3, 12))
    growing.scan()
    assert growing.ids() == [*range(12)]
    growing.scan("--prune")
    assert growing.ids() == [*range(3, 12)]


@pytest.mark.slow
def test_partitions_outside_where_are_left_alone(growing):
    for day in range(3):
        growing.add(f"day={day}/a.parquet", [day])
    growing.scan("--where", "day < 2")
    growing.add("day=0/a.parquet", [7])
    shutil.rmtree(growing.input / "day=1")
    growing.scan("--where", "day = 2", "--prune")
    assert growing.ids() == [0, 1, 2]
    growing.scan("--where", "day = 1", "--prune")
    assert growing.ids() == [0, 2]


@pytest.mark.slow
def test_rows_outside_where_are_left_alone(growing):
    growing.add("a.parquet", [0, 1, 20, 40])
    growing.add("b.parquet", [2, 41])
    growing.scan("--where", "theme = 'sky'")
    assert growing.scan("--where", "theme = 'food'")["incremental"]["files_read"] == 1
    assert growing.ids() == [0, 1, 2, 20]
    growing.add("a.parquet", [0, 21, 40])
    growing.scan("--where", "theme = 'food'")
    assert growing.ids() == [0, 2, 21]
    growing.scan()
    assert growing.ids() == [0, 2, 21, 40, 41]

    pq.write_table(
        TABLE.take([0, 20]).set_column(0, "id", pa.array(["00000"] * 2)),
        growing.input / "a.parquet",
    )
    assert "share the id 00000" in growing.attempt_scan("--where", "theme = 'food'").error


@pytest.mark.slow
def test_a_nights_files_do_not_decide_the_columns(growing):
    write(growing.input / "day=1/a.csv", "id,text,day\n1,bank,1\n2,loan,late\n")
    growing.scan("--where", "day = '1'")
    write(growing.input / "day=2/a.csv", "")
    growing.scan()
    write(growing.input / "day=3/a.csv", "Day;Text;ID\n3;comet;3\n")
    growing.scan()
    assert growing.ids() == [1, 2, 3]
    write(growing.input / "day=4/a.csv", "key,text\n4,comet\n")
    assert "day=4/a.csv has no column 'id'" in growing.attempt_scan().error


@pytest.mark.slow
def test_ids_that_start_again_in_each_file_lose_no_row(growing):
    def add(name, rows):
        rows = TABLE.take(rows)
        numbers = pa.array(range(len(rows)))
        pq.write_table(rows.set_column(0, "id", numbers), growing.input / name)

    growing.input.mkdir()
    add("a.parquet", [0, 1, 2, 3])
    growing.scan()
    (growing.input / "a.parquet").unlink()
    add("b.parquet", [4, 5, 6, 7])
    growing.scan()
    assert growing.ids() == sorted([0, 1, 2, 3] * 2)
    (growing.input / "b.parquet").rename(growing.input / "c.parquet")
    growing.scan()
    assert growing.ids() == sorted([0, 1, 2, 3] * 2)


@pytest.mark.slow
def test_rows_that_share_an_id_in_a_partition_are_told_apart(growing):
    def add(name, rows, ids, id_name="id"):
        pq.write_table(TABLE.take(rows).set_column(0, id_name, [ids]), growing.input / name)

    (growing.input / "day=1").mkdir(parents=True)
    add("day=1/a.parquet", [0], [0])
    add("day=1/b.parquet", [20], [0])
    growing.scan()
    (growing.input / "day=1/a.parquet").unlink()
    add("day=1/b.parquet", [20, 1], [0, 1], "ID")
    growing.scan()
    assert growing.ids() == [0, 0, 1]
    assert pd.read_parquet(growing.out).query("id == 0").top_topic.nunique() == 2


def check_that_moved_rows_are_there_once(folder, scan, partition, has_ids):
    """`scan(*flags)` updates an output, and returns its rows' `number`s and its vanished files."""

    def add(name, numbers):
        # From 50 on, the rows are the same short answer.
        texts = ["comet" if n >= 50 else TABLE["text"][n].as_py() for n in numbers]
        rows = pa.table({"id": numbers, "text": texts, "number": [min(n, 50) for n in numbers]})
        (folder / partition).mkdir(parents=True, exist_ok=True)
        pq.write_table(rows if has_ids else rows.drop_columns("id"), folder / partition / name)

    def remove(*names):
        for name in names:
            (folder / partition / name).unlink()

    add("archived.parquet", [0, 1, 2, 50])
    add("a.parquet", [3, 4, 5, 6, 7])
    add("b.parquet", [8, 9, 51])
    add("c.parquet", [10, 11])
    scan()

    remove("archived.parquet", "a.parquet", "b.parquet")
    add("compacted.parquet", [9, 8, 51, 7, 6, 12])  # The rows 3 to 5 have been deleted.
    (folder / partition / "c.parquet").rename(folder / partition / "renamed.parquet")
    add("new.parquet", [13, 14, 15, 16])
    numbers, vanished = scan()
    assert numbers == [*range(17), 50, 50]
    assert vanished == (4 if partition and has_ids else 2)  # Such ids do not name their files.

    add("one-answer.parquet", [52])
    assert scan()[0] == [*range(17), 50, 50, 50]
    assert scan("--prune") == ([*range(6, 17), 50, 50], 0)


@pytest.mark.parametrize(
    ("partition", "has_ids"),
    [
        ("", False),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [("", True), ("day=1", False), ("day=1", True)]
        ),
    ],
)
def test_compacted_and_renamed_files_double_no_row(growing, partition, has_ids):
    def scan(*flags):
        record = growing.scan("--keep", "number", *flags)
        return sorted(pd.read_parquet(growing.out).number), record["incremental"]["files_vanished"]

    check_that_moved_rows_are_there_once(growing.input, scan, partition, has_ids)


@pytest.mark.slow
def test_a_row_is_there_once_if_it_was_edited_or_copied_on_its_way(growing):
    growing.add("a.parquet", range(5))
    growing.add("b.parquet", range(5, 10))
    growing.add("copy-of-b.parquet", range(5, 10))
    growing.scan()
    (growing.input / "b.parquet").unlink()
    assert growing.scan()["incremental"]["files_vanished"] == 0
    assert growing.ids() == [*range(10)]

    (growing.input / "a.parquet").unlink()
    texts = ["oven flour", *TABLE["text"][1:5].to_pylist()]
    pq.write_table(pa.table({"id": TABLE["id"][:5], "text": texts}), growing.input / "c.parquet")
    growing.scan()
    assert growing.ids() == [*range(10)]
    assert pd.read_parquet(growing.out).set_index("id").token_count["00000"] == 2


@pytest.mark.slow
def test_a_renamed_text_file_is_there_once_and_another_days_is_another_row(growing):
    write(growing.input / "day=1/a.txt", "comet orbit")
    write(growing.input / "day=2/b.txt", "bank loan")
    growing.scan()
    (growing.input / "day=1").rename(growing.input / "day=01")
    shutil.rmtree(growing.input / "day=2")
    write(growing.input / "day=3/b.txt", "bank loan")
    growing.scan()
    assert sorted(pd.read_parquet(growing.out).id) == ["day=01/a.txt", "day=2/b.txt", "day=3/b.txt"]


@pytest.mark.parametrize("name", [*COMMANDS])
@pytest.mark.slow
def test_the_rows_of_a_released_output_are_not_doubled(name, cli, tmp_path):
    source, out = restore(name, tmp_path)
    before, files = pq.read_table(out).to_pylist(), sorted(source.rglob("*.jsonl"))
    for file in files:
        with (file.parent / "compacted.jsonl").open("ab") as compacted:
            compacted.write(file.read_bytes())
        file.unlink()
    printed = cli(*COMMANDS[name], source, "--incremental", "--out", out).out
    assert_same_rows(pq.read_table(out).to_pylist(), before)
    assert "0 vanished" in printed


def test_another_folders_files_are_not_touched(growing):
    growing.add("a.parquet", [0])
    mine = write(growing.out / "_pending/mine.txt", "mine")
    assert "_pending" in growing.attempt_scan().error
    assert mine.exists()


def test_it_remembers_how_the_files_are_read(growing):
    def add(name, strings):
        write(growing.input / f"{name}.json", json.dumps({"rows": [{"id": name, "text": strings}]}))

    words, records = THEMES["sky"][:12], ("--set", "input.records=rows")
    add(0, [" ".join(words)])
    growing.scan()
    add(1, [" ".join(words[:2])])  # Alone, this would be taken for one unknown token.
    growing.scan(*records)
    assert pd.read_parquet(growing.out)["scan_status"].tolist() == ["ok", "ok"]
    add(2, words)
    assert "input.records: rows, not None" in growing.attempt_scan().error
    assert "passages, not tokens" in growing.attempt_scan(*records, "--lists", "tokens").error


def test_it_refuses_to_mix_results(growing, attempt, monkeypatch, tmp_path):
    growing.add("day=1/a.parquet", range(5))
    growing.scan()
    before = growing.files()
    for flags, what in [
        (["--seed", 1], "seed: 0, not 1"),
        (["--method", "gibbs"], "method"),
        (["--top", 2], "--top"),
        (["--keep", "theme"], "set of columns"),
        (["--set", "scan.passes=9"], "passes"),
        (["--escape", "backslash"], "way to read the files"),
        (["--text-column", "text", "--text-column", "theme"], "text column"),
        (["--model", Path(__file__).parents[1] / "fixtures/lda-v1"], "another model"),
        (["--refined-model", tmp_path / "refined"], "no --incremental"),
    ]:
        assert what in growing.attempt_scan(*flags).error
    with monkeypatch.context() as patch:
        patch.setattr(choices, "SAMPLER_VERSION", 0)
        assert "sampler version" in growing.attempt_scan().error

    pq.write_table(pa.table({"id": [1], "text": ["bank"]}), growing.input / "day=1/a.parquet")
    assert "column types" in growing.attempt_scan().error
    (growing.out / "day=1/notes.txt").write_text("mine")
    assert "notes.txt" in growing.attempt_scan().error
    assert "notes.txt" in growing.attempt_scan("--overwrite").error
    growing.input = shutil.copytree(growing.input, tmp_path / "other")
    assert "another input" in growing.attempt_scan().error
    assert growing.files() == before


@pytest.mark.parametrize("step", ["gathered", "decided", "copied", "moved"])
@pytest.mark.parametrize("names", [["a", "b"], ["day=1/x", "day=2/x"]], ids=["flat", "days"])
@pytest.mark.slow
def test_an_update_that_the_first_release_was_stopped_in_is_finished(
    growing, tmp_path, names, step
):
    """On an object store it lost rows if it stopped when a partition was "copied"."""
    growing.add(f"{names[0]}.parquet", range(5))
    growing.scan()
    before = shutil.copytree(growing.out, tmp_path / "before")
    growing.add(f"{names[0]}.parquet", range(2, 6))
    growing.add(f"{names[1]}.parquet", range(6, 9))
    record = growing.scan()
    after = growing.out.rename(tmp_path / "after")
    pending = shutil.copytree(before, growing.out) / "_pending"

    state, files = json.loads((after / "_state/state.json").read_text()), [*after.rglob("part-*")]
    for file in files:
        (staged := pending / file.name.split("-")[1]).mkdir(parents=True)
        shutil.copy(file, staged)
    if step != "gathered":
        run = {"run": files[0].name.split("-")[2], "replaced": [*state["units"]], "removed": []}
        (pending / "journal.json").write_text(json.dumps(run | {"state": state, "record": record}))
        (growing.out / "_run.json").unlink()
    if step in ("copied", "moved"):
        shutil.copytree(after, growing.out, ignore=shutil.ignore_patterns("_*"), dirs_exist_ok=True)
        for file in [*pending.rglob("part-*")][: 1 if step == "copied" else None]:
            file.unlink()

    assert growing.scan()["rows_in"] == (7 if step == "gathered" else 0)
    assert growing.ids() == [*range(2, 9)]
    assert not pending.exists()


def test_drift_shows_new_words_and_new_mixtures_of_old_ones(growing):
    def drift(name, texts):
        pq.write_table(pa.table({"id": texts, "text": texts}), growing.input / name)
        return growing.scan()["drift"]

    growing.input.mkdir()
    usual = drift("a.parquet", planted_table(200, seed=9)["text"])
    assert usual["perplexity"] == pytest.approx(usual["expected_perplexity"], rel=0.05)
    assert usual["unknown_word_share"] == usual["expected_unknown_word_share"] == 0
    jumbled = drift("b.parquet", [" ".join(word for words in THEMES.values() for word in words)])
    assert jumbled["perplexity"] > 2 * usual["perplexity"]
    assert drift("c.parquet", ["bank violin cello piano"])["unknown_word_share"] == 0.75
    assert growing.scan()["incremental"]["last_drift"]["unknown_word_share"] == 0.75


@pytest.mark.slow
def test_learning_again_keeps_numbers_and_names_and_reports_changes(
    cli, attempt, model_folder, tmp_path
):
    earlier = shutil.copytree(model_folder, tmp_path / "earlier")
    old = topicscan.load(earlier)
    sky, food, sport, money = old.infer([" ".join(words) for words in THEMES.values()]).argmax(
        axis=1
    )
    (earlier / "names.json").write_text(json.dumps({str(sky): "Space"}), "utf-8-sig")
    music = ["violin", "cello", "piano", "sonata", "tempo", "chord", "opera", "choir"]
    texts = planted_table(600, seed=1)["text"].to_pylist()
    for word, replacement in zip(THEMES["sport"], music, strict=True):
        texts = [text.lower().replace(word, replacement) for text in texts]
    pq.write_table(pa.table({"text": texts}), tmp_path / "new.parquet")

    learning = [
        "learn",
        tmp_path / "new.parquet",
        "--from",
        earlier,
        "--sweeps",
        60,
        "--out",
        tmp_path / "later",
    ]
    assert "cannot be fewer" in attempt(*learning, "--topics", 3).error
    assert "text.stem must stay" in attempt(*learning, "--stem").error
    printed = cli(*learning).out
    new = topicscan.load(tmp_path / "later")
    assert new.infer(["comet orbit", "garlic oven", "bank loan", "violin opera"]).argmax(
        axis=1
    ).tolist() == [sky, food, money, 4]
    assert new.topic_names[sky] == "Space"
    assert new.topic_names[food] == old.topic_names[food]
    changes = json.loads((tmp_path / "later/manifest.json").read_text())["provenance"]["changes"]
    expected = {sky: "kept", food: "kept", money: "kept", sport: "vanished", 4: "appeared"}
    assert {each["topic"]: each["change"] for each in changes} == expected
    assert "gained 8 words and lost 8" in printed
