import ast
import re
import sys
import tomllib
from importlib import metadata, util
from types import SimpleNamespace

import pytest

from tests.processes.running import ROOT, process
from topicscan.spark import driver
from topicscan.spark.cluster import task_threads
from topicscan.spark.tasks import EXECUTORS_NEED, java_mismatch, python_probe


@pytest.mark.parametrize(
    ("spark", "java", "said"),
    [
        ("3.5.1", "1.8", "Java 8"),
        ("3.5.1", "21", "on Java 21"),
        ("3.5.1", "17", ""),
        ("4.0.0", "21", ""),
    ],
)
def test_a_java_that_does_not_fit_is_named(spark, java, said):
    fault = java_mismatch(spark, java)
    assert said in fault if said else fault is None


def test_old_libraries_and_a_missing_distutils_are_named(monkeypatch):
    assert python_probe("4.0.0")() is None
    version = metadata.version
    monkeypatch.setattr(
        metadata, "version", lambda name: "0.9.1" if name == "numba" else version(name)
    )
    monkeypatch.setattr(util, "find_spec", lambda _: None)
    assert python_probe("4.0.0")() == (
        "numba 0.9.1 is older than 0.61. Run `pip install 'numba>=0.61'` there."
    )
    assert "Spark 3.5.1 needs distutils" in python_probe("3.5.1")()


def imported_by_executors():
    for file in (ROOT / "udfs").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())):
            if isinstance(node, ast.Import):
                yield from (each.name.partition(".")[0] for each in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module.partition(".")[0]


def test_executors_are_checked_for_every_dependency_that_they_import():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    least = dict(re.match(r"(.*?)>=([\d.]+)", each).groups() for each in project["dependencies"])
    packages = metadata.packages_distributions()
    assert {
        module: (package, tuple(map(int, least[package].split("."))))
        for module in set(imported_by_executors()) - sys.stdlib_module_names
        for package in packages.get(module, ())
        if package in least
    } == EXECUTORS_NEED


@pytest.mark.parametrize("module", ["icu4py", "threadpoolctl", "xxhash"])
def test_a_missing_library_is_named(monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    assert f"Run `pip install {module}` there" in python_probe("4.0.0")()


def test_windows_is_refused_with_what_to_do():
    script = "import os, runpy, topicscan; os.name = 'nt'; runpy.run_path(topicscan.__file__)"
    said = process(sys.executable, "-c", script).err.splitlines()[-1]
    assert said.endswith("On Windows, use it in WSL or in Docker.")


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        (["250000 100000"], 3),
        (["max 100000"], 64),
        (["50000", "100000"], 1),
        (["-1", "100000"], 64),
    ],
)
def test_threads_keep_to_a_containers_quota(monkeypatch, tmp_path, files, cores):
    paths = [tmp_path / str(number) for number in range(len(files))]
    for path, text in zip(paths, files, strict=True):
        path.write_text(text + "\n")
    monkeypatch.setattr(driver, "_CONTAINER_QUOTAS", [[tmp_path / "absent"], paths])
    monkeypatch.setattr(driver.os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert driver.usable_cores() == cores


@pytest.mark.parametrize(("cpus", "threads"), [("0.5", 1), ("2.5", 2), ("4", 4)])
def test_a_task_may_have_part_of_a_core(cpus, threads):
    spark = SimpleNamespace(conf={"spark.task.cpus": cpus})
    assert task_threads(spark) == threads
