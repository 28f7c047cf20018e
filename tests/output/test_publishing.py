import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from threading import Barrier

import pandas as pd
import pytest

import topicscan
from topicscan import InputError
from topicscan.output import drafts as claims
from topicscan.output.drafts import Target, check_replaceable, publishing
from topicscan.output.records import output_target
from topicscan_udfs.runtime.locations import ArrowLocation, local_location


def publish(paths, text, inputs=(), overwrite=True):
    targets = [
        Target(local_location(str(path)), "output", lambda place: {"ours"}) for path in paths
    ]
    with publishing(targets, [local_location(str(path)) for path in inputs], overwrite) as drafts:
        for draft in drafts:
            draft.folder.make_folder()
            (draft.folder / "ours").write(text.encode())


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_text() for path in files}


def test_an_empty_folder_needs_no_overwrite(tmp_path):
    publish([tmp_path], "new", overwrite=False)
    assert contents(tmp_path) == {"ours": "new"}


def test_a_link_stays_a_link(tmp_path):
    publish([tmp_path / "real"], "old")
    (tmp_path / "link").symlink_to(tmp_path / "real")
    publish([tmp_path / "link"], "new")
    assert (tmp_path / "link").is_symlink()
    assert contents(tmp_path / "real") == {"ours": "new"}


def test_when_a_rename_fails_the_next_run_finishes_it_and_needs_no_overwrite(tmp_path, monkeypatch):
    paths = [tmp_path / "first", tmp_path / "second"]
    publish(paths, "old")
    rename = ArrowLocation.rename

    def failing(place, target):
        if target.name == "second":
            raise OSError("no space left")
        rename(place, target)

    with monkeypatch.context() as patch:
        patch.setattr(ArrowLocation, "rename", failing)
        with pytest.raises(
            InputError, match=r"Cannot write .*no space left. Run the command again"
        ):
            publish(paths, "new")
    with claims.claim(local_location(str(paths[0]))) as first:
        assert first.was_stopped
    assert contents(paths[0]) == {"ours": "new"}
    publish(paths[1:], "newer", overwrite=False)
    assert contents(tmp_path) == {"first/ours": "new", "second/ours": "newer"}


@pytest.mark.parametrize(
    ("targets", "inputs", "message"),
    [
        (["notes"], [], "holds 'mine.txt'"),
        (["notes/mine.txt"], [], "is a file"),
        (["notes/mine.txt/out"], [], "Cannot write"),
        (["out"], ["out"], "overlap"),
        (["out"], ["out/ours"], "overlap"),
        (["notes/out"], ["notes"], "overlap"),
        (["new", "new/model"], [], "overlap"),
    ],
)
def test_overwrite_deletes_only_what_was_published(tmp_path, targets, inputs, message):
    publish([tmp_path / "out", tmp_path / "notes"], "old")
    (tmp_path / "notes/mine.txt").write_text("mine")
    before = contents(tmp_path)
    with pytest.raises(InputError, match=message):
        publish([tmp_path / name for name in targets], "new", [tmp_path / name for name in inputs])
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_everything_works_through_another_hadoop_scheme(cli, spark, corpus_file, tmp_path):
    spark.sparkContext._jsc.hadoopConfiguration().set(
        "fs.viewfs.mounttable.test.link./work", tmp_path.as_uri()
    )
    pd.read_parquet(corpus_file).to_csv(tmp_path / "in.csv")
    root = "viewfs://test/work"
    cli("run", f"{root}/in.csv", "--topics", 4, "--sweeps", 10, "--out", f"{root}/out")
    options = ["--out", f"{root}/out/mixtures", "--refined-model", f"{root}/refined", "--overwrite"]
    cli("scan", f"{root}/*.csv", "--model", f"{root}/out/model", *options)
    assert len(pd.read_parquet(tmp_path / "out/mixtures")) == 600
    assert topicscan.load(tmp_path / "refined").topic_word.shape == (4, 32)

    growing = ["scan", f"{root}/days", "--model", f"{root}/refined", "--out", f"{root}/daily"]
    for day in (1, 2):
        (tmp_path / f"days/day={day}").mkdir(parents=True)
        pd.read_parquet(corpus_file)[:day].to_parquet(tmp_path / f"days/day={day}/a.parquet")
        assert f"Wrote {day} rows" in cli(*growing, "--incremental").out
    assert pd.read_parquet(tmp_path / "daily")["day"].tolist() == [1, 2, 2]


def test_a_target_that_another_run_holds_is_refused(tmp_path):
    with (
        claims.claim(local_location(str(tmp_path / "out"))),
        pytest.raises(InputError, match="Another run"),
    ):
        publish([tmp_path / "out"], "second")
    assert not [*tmp_path.iterdir()]


def test_of_runs_that_start_together_one_at_a_time_goes_ahead(tmp_path):
    start, inside, crowds = Barrier(4), set(), []

    def run(number):
        start.wait()
        with suppress(InputError), claims.claim(local_location(str(tmp_path / "out"))):
            inside.add(number)
            time.sleep(0.1)
            crowds.append(len(inside))
            inside.remove(number)

    for _ in range(5):
        crowds.clear()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(run, range(4)))
        assert set(crowds) == {1}


def test_what_a_killed_run_of_the_first_release_had_moved_away_comes_back(tmp_path):
    publish([tmp_path / ".out.topicscan-abc-1-abc/previous"], "old")
    with pytest.raises(InputError, match="Add --overwrite"):
        publish([tmp_path / "out"], "new", overwrite=False)
    assert contents(tmp_path) == {"out/ours": "old"}


def test_a_run_on_another_machine_takes_over_and_the_earlier_publishes_nothing(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(claims, "_locked", nullcontext)
    target = Target(local_location(str(tmp_path / "out")), "output", lambda place: {"ours"})

    def overtaken():
        with publishing([target], [], True) as [draft]:
            publish([tmp_path / "out"], "later")
            draft.folder.make_folder()
            (draft.folder / "ours").write(b"earlier")

    with pytest.raises(InputError, match="taken over"):
        overtaken()
    assert contents(tmp_path) == {"out/ours": "later"}


def test_a_folder_of_other_files_is_refused_before_it_is_all_listed(tmp_path, monkeypatch):
    for day in range(50):
        (tmp_path / f"lake/day={day}").mkdir(parents=True)
        (tmp_path / f"lake/day={day}/rows.csv").touch()
    (tmp_path / "empty").mkdir()
    listed, children = [], ArrowLocation.children
    monkeypatch.setattr(ArrowLocation, "children", lambda at: listed.append(at) or children(at))
    with pytest.raises(InputError, match="holds 'lake'"):
        check_replaceable(output_target(local_location(str(tmp_path))), overwrite=True)
    assert len(listed) == 4
