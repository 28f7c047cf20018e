import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.conftest import Result

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent


def environment(**variables):
    """A user's: with the virtual environment's bin on the PATH."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("PYSPARK")}
    ours = {"SPARK_LOCAL_IP": "127.0.0.1", "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    return inherited | ours | {key: str(value) for key, value in variables.items()}


def process(program, *arguments, cwd=None, **variables):
    command = [str(part) for part in (program, *arguments)]
    done = subprocess.run(
        command, capture_output=True, text=True, cwd=cwd, env=environment(**variables), timeout=900
    )
    return Result(done.returncode, done.stdout, done.stderr)


@contextmanager
def background(log, *command, **variables):
    """A process group of its own, which ends with the block."""
    with open(log, "w") as file:
        started = subprocess.Popen(
            [*map(str, command)],
            stdout=file,
            stderr=file,
            cwd=log.parent,
            env=environment(**variables),
            start_new_session=True,
        )
    try:
        yield started
    finally:
        with suppress(ProcessLookupError):
            os.killpg(started.pid, signal.SIGKILL)
        started.wait()


def wait_for(condition, running, log):
    deadline = time.monotonic() + 600
    while not (found := condition()):
        assert running.poll() is None, log.read_text()
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.05)
    return found


def has_written_a_part(folder):
    """Whether a task of a run that writes into this folder has written a file."""
    written = ("_temporary/0/task_*", "*/_temporary/0/task_*", "attempts/*.parquet")
    return any(any(folder.glob(f".*.topicscan-*/{each}")) for each in written)


def succeed(program, *arguments, **options):
    result = process(program, *arguments, **options)
    assert result.code == 0, result.out + result.err
    return result
