"""The demo's corpus: real text that every installation has, its packages' docstrings."""

import ast
import posixpath
import re
import warnings
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from topicscan.input.small_files import command_locator
from topicscan.output.drafts import check_early
from topicscan.settings import Settings
from topicscan.spark.progress import progress
from topicscan.steps import run_targets
from topicscan_udfs.errors import InputError
from topicscan_udfs.runtime.locations import Location

PACKAGES = (
    "numpy",
    "pandas",
    "pyarrow",
    "pydantic",
    "pyspark",
    "rich",
    "scipy",
    "asyncio",
    "email",
    "logging",
)

_TOPICS = 20
_LEAST_WORDS = 25
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
# Reference sections and examples look alike everywhere. What a thing is for is said above them.
_END_OF_PROSE = re.compile(
    r"^\s*(?:\w[\w ]*\n\s*-{3,}|>>>|Args:|Examples?:|\.\. \w+::)", re.MULTILINE
)
_MARKUP = re.compile(r":[\w:]+:`[^`]*`|``.*?``|https?://\S+")


def _docstrings(node: ast.AST, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, _DOCUMENTED):
        prose = _MARKUP.sub(" ", _END_OF_PROSE.split(ast.get_docstring(node) or "")[0]).strip()
        if len(prose.split()) >= _LEAST_WORDS:
            yield name, prose
        for child in node.body:
            yield from _docstrings(child, f"{name}.{getattr(child, 'name', '')}")


def _package_docstrings(package: str) -> Iterator[tuple[str, str]]:
    spec = find_spec(package)
    for root in map(Path, (spec and spec.submodule_search_locations) or []):
        for file in sorted(root.rglob("*.py")):
            parts = file.relative_to(root.parent).with_suffix("").parts
            if not {"tests", "examples", "proto"}.intersection(parts):
                with warnings.catch_warnings(action="ignore"):
                    yield from _docstrings(ast.parse(file.read_bytes()), ".".join(parts))


def docstring_corpus() -> pa.Table:
    rows: dict[str, dict[str, str]] = {}
    with progress("Collecting docstrings", "packages") as report:
        for done, package in enumerate(PACKAGES, 1):
            for name, text in _package_docstrings(package):
                rows.setdefault(text, {"id": name, "text": text, "package": package})
            report(done, len(PACKAGES))
    return pa.Table.from_pylist(list(rows.values()))


def write_docstrings(folder: Location) -> Location:
    file = folder / "docstrings.parquet"
    try:
        folder.make_folder()
        pq.write_table(docstring_corpus(), sink := pa.BufferOutputStream(), row_group_size=500)
        file.write(sink.getvalue().to_pybytes())
    except OSError as error:
        raise InputError(f"Cannot write {file}: {error}") from None
    return file


def prepare_demo(out: str, settings: Settings, overwrite: bool) -> tuple[str, Settings]:
    """Write the corpus beside the results, to try other commands on. Return it and its settings."""
    folder = command_locator("", settings.spark)(out)
    for target in run_targets(folder):
        check_early(target, overwrite)
    corpus = write_docstrings(folder)
    return posixpath.join(out, corpus.name), settings.but(
        learn=settings.learn.with_defaults(topics=_TOPICS),
        input=settings.input.with_defaults(keep=["package"]),
        report=settings.report.with_defaults(by=["package"]),
    )
