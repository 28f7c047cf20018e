import pyarrow.parquet as pq
import pytest

from tests.planted import planted_table
from tests.processes.running import background, has_written_a_part, process, wait_for

pytestmark = pytest.mark.slow


def test_a_second_run_is_refused_and_a_killed_driver_harms_nothing(
    cli, attempt, model_folder, corpus_file, tmp_path
):
    scanning, log = (
        ["--model", model_folder, "--out", tmp_path / "out", "--overwrite"],
        tmp_path / "log",
    )
    cli("scan", corpus_file, *scanning)
    earlier = pq.read_table(tmp_path / "out")
    (tmp_path / "in").mkdir()
    for shard in range(40):
        pq.write_table(planted_table(500, shard), tmp_path / f"in/{shard}.parquet")

    slowly = [
        "--master",
        "local[1]",
        "--set",
        "scan.sweeps=2000",
        "--set",
        "spark.sql.files.maxPartitionBytes=100k",
    ]
    with background(log, "topicscan", "scan", tmp_path / "in", *scanning, *slowly) as driver:
        wait_for(lambda: has_written_a_part(tmp_path), driver, log)
        assert "Another run is writing" in attempt("scan", corpus_file, *scanning).error
        assert driver.poll() is None
        driver.kill()
        assert pq.read_table(tmp_path / "out").equals(earlier)
        assert "Wrote 20,000 rows" in cli("scan", tmp_path / "in", *scanning).out
    # The killed driver's JVM may have written on for a while. Any later run clears that away.
    assert "already exists" in attempt("scan", corpus_file, *scanning[:-1]).error
    assert len(pq.read_table(tmp_path / "out")) == 20_000
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "log", "out"]


def test_a_full_disk_is_named(model_folder, tmp_path):
    def on_a_small_disk(*command):
        mounting = 'mount -t tmpfs -o size=64k small "$0" && "$@"; code=$?; ls -A "$0"; exit $code'
        return process(
            "unshare", "--map-root-user", "--mount", "sh", "-c", mounting, disk, *command
        )

    (disk := tmp_path / "disk").mkdir()
    if on_a_small_disk("true").code:
        pytest.skip("this system lets no process mount a disk of its own")
    pq.write_table(planted_table(20_000), tmp_path / "in.parquet")
    result = on_a_small_disk(
        "topicscan", "scan", tmp_path / "in.parquet", "--model", model_folder, "--out", disk / "out"
    )
    assert result.error == f"Error: Cannot write {disk}/out: No space left on device"
    assert result.out == ""
