import re
import subprocess
import sys
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.processes.running import ROOT, background, succeed, wait_for


def python_with(folder, packages):
    """An interpreter that finds these folders, but not the links of an editable install."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    [site] = folder.glob("lib/*/site-packages")
    (site / "packages.pth").write_text("\n".join(map(str, packages)))
    return folder / "bin/python"


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """It has our dependencies, but not our package."""
    python = python_with(tmp_path_factory.mktemp("python"), [sysconfig.get_path("purelib")])
    assert subprocess.run([python, "-c", "import topicscan_udfs"], capture_output=True).returncode
    return python


@pytest.fixture(scope="session")
def node(tmp_path_factory):
    """The variables of a machine with a home that nobody can write to."""
    home = Path("/dev/null/home")
    return {"HOME": home, "XDG_CACHE_HOME": home, "TMPDIR": tmp_path_factory.mktemp("tmp")}


@pytest.fixture(scope="session")
def dist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    succeed("make", "dist", f"DIST={folder}", cwd=ROOT)
    return folder


@pytest.fixture(scope="module")
def standalone(tmp_path_factory, node):
    """A master's URL, and its two workers' processes."""
    folder = tmp_path_factory.mktemp("standalone")
    local = ["--port", 0, "--webui-port", 0]
    options = "-Dspark.master.rest.enabled=false"
    with ExitStack() as stack:

        def start(name, role, host, *arguments):
            command = [
                "spark-class",
                f"org.apache.spark.deploy.{role.lower()}.{role}",
                *["--host", host, *local],
                *arguments,
            ]
            return stack.enter_context(
                background(folder / name, *command, SPARK_MASTER_OPTS=options, **node)
            )

        master, log = start("master.log", "Master", "127.0.0.1"), folder / "master.log"
        url = wait_for(
            lambda: re.search(r"spark://127\.0\.0\.1:[1-9]\d*", log.read_text()), master, log
        )[0]
        workers = [
            start(
                f"{n}.log",
                "Worker",
                host,
                "--cores",
                1,
                "--memory",
                "1g",
                "--work-dir",
                folder / str(n),
                url,
            )
            # Spark makes a speculative attempt only on a host of another name.
            for n, host in enumerate(["127.0.0.1", "localhost"])
        ]
        wait_for(lambda: log.read_text().count("Registering worker") == 2, master, log)
        yield url, workers
