"""What a run leaves behind when it is killed, or fails after it has learnt."""

import os
import re
import stat
import sys
from contextlib import ExitStack

import pytest

import topicscan
from tests.processes.running import background, succeed, wait_for
from topicscan.output import drafts as claims
from topicscan.spark.driver import scratch_folder
from topicscan.spark.storage import Hadoop, HadoopLocation
from topicscan_udfs.runtime.locations import local_location

WRITING = """
import sys, time
import pyarrow as pa
from topicscan.output.drafts import claim
from topicscan.output.sheet_formats import Page, pages_chunks
from topicscan_udfs.runtime.locations import local_location

def pages():
    yield Page("rows", ["text"], [pa.table({"text": [f"secret of {sys.argv[1]}"] * 2000})])
    print("ready", flush=True)
    time.sleep(int(sys.argv[2]))

with claim(local_location(sys.argv[1])) as draft:
    draft.folder.write(f"secret of {sys.argv[1]}".encode())
    [*pages_chunks(pages())]
"""


def files_with(text, folder):
    files = (file for file in folder.rglob("*") if file.is_file())
    return [file for file in files if text.encode() in file.read_bytes()]


def is_private(file, below):
    folders = (each for each in file.parents if below in each.parents)
    return any(stat.S_IMODE(each.stat().st_mode) == 0o700 for each in folders)


@pytest.fixture
def umask():
    before = os.umask(0o022)
    yield os.umask
    os.umask(before)


def test_the_next_run_clears_a_killed_runs_text_and_leaves_a_live_runs(tmp_path, umask):
    (temporary := tmp_path / "tmp").mkdir()
    with ExitStack() as stack:
        runs = {}
        for name in ("live", "killed"):
            log, command = tmp_path / f"{name}.log", (sys.executable, "-c", WRITING, name, 600)
            runs[name] = stack.enter_context(background(log, *command, TMPDIR=temporary))
            wait_for(lambda log=log: "ready" in log.read_text(), runs[name], log)
        runs["killed"].kill()
        runs["killed"].wait()
        left = files_with("secret of killed", tmp_path)
        assert len(left) == 2  # the draft, and the workbook's rows
        assert all(is_private(file, tmp_path) for file in left)

        succeed(sys.executable, "-c", WRITING, "next", 0, cwd=tmp_path, TMPDIR=temporary)
        assert not files_with("secret of killed", tmp_path)
        assert not files_with("secret of next", tmp_path)
        assert len(files_with("secret of live", tmp_path)) == 2


@pytest.mark.parametrize(("mask", "mode"), [(0o022, 0o700), (0o002, 0o770)])
def test_a_draft_is_for_its_writers_and_the_result_for_the_usual_readers(
    tmp_path, umask, mask, mode
):
    umask(mask)
    with claims.claim(local_location(str(tmp_path / "out"))) as draft:
        assert stat.S_IMODE(os.stat(draft.work.path).st_mode) == mode
        draft.folder.make_folder()
        claims.publish([(draft, draft.replacement())])
    assert stat.S_IMODE((tmp_path / "out").stat().st_mode) == 0o777 & ~mask


def test_hadoops_file_systems_restrict_a_draft_too(spark, tmp_path):
    tmp_path.chmod(0o755)
    HadoopLocation("file://", str(tmp_path), Hadoop(spark)).restrict_to_writers()
    assert stat.S_IMODE(tmp_path.stat().st_mode) == 0o700


def test_sparks_own_scratch_is_in_the_runs_folder(spark):
    assert [*scratch_folder().glob("blockmgr-*")]
    assert stat.S_IMODE(scratch_folder().stat().st_mode) == 0o700


def test_a_model_that_cannot_be_saved_is_kept_on_this_machine(
    attempt, corpus_file, model_folder, tmp_path, monkeypatch
):
    def refuse(*_):
        raise OSError("Disk quota exceeded")

    monkeypatch.setattr(claims, "decide_and_move", refuse)
    result = attempt("learn", corpus_file, "--topics", 4, "--sweeps", 60, "--out", tmp_path / "m")
    assert "Disk quota exceeded" in result.error
    [folder] = re.findall(r"It is saved in (\S+) on this machine", result.err)
    assert topicscan.load(folder).model_id == topicscan.load(model_folder).model_id
    local_location(folder).delete()
