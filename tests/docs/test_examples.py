"""Run each page's examples in order, in a folder that holds only what `topicscan demo` leaves
and stand-ins for the user's own files.
"""

import json
import re
import shlex
import subprocess
import tomllib
from contextlib import chdir, contextmanager, nullcontext, redirect_stdout
from pathlib import Path

import pandas as pd
import pytest
import typer

import topicscan
from tests.conftest import exit_code
from tests.docs.pages import PAGES, ROOT, blocks_in, blocks_of
from topicscan.cli.app import app
from topicscan.settings import Settings
from topicscan.spark.storage import Hadoop

DEMO = "topicscan-demo"

# The commands that are not run, and why.
EXEMPT = {
    r"make ": "It installs, tests or measures. Its target must exist.",
    r"spark-submit ": "It needs a cluster, as tests/cluster has. Its job must take its arguments.",
    r"pip install ": "It would change this environment. test_install.py installs in a new one.",
    r"python -m venv |env/bin/": "It packs an environment, as `make test-platforms` does.",
    r"source \.venv/bin/activate": "The tests run in that environment already.",
}
SHELL_PROGRAMS = ("cat", "echo", "mv", "printf")
STAND_IN_ROWS = 600  # The guides' output is from real corpora. Here they only have to run.


def supply_users_files(folder):
    """The files that the README and the guides start from, made of the demo's docstrings."""
    docstrings = pd.read_parquet(folder / DEMO / "docstrings.parquet")
    rows = docstrings.drop_duplicates("id").sample(STAND_IN_ROWS, random_state=0)
    rows = rows.rename(columns={"text": "body", "package": "category"})

    bug_columns = {"id": "Issue id", "body": "Summary", "category": "Priority"}
    days = pd.date_range("2024-01-01", periods=len(rows)).strftime("%d/%b/%y %H:%M")
    bugs = rows.rename(columns=bug_columns).assign(Description=rows["id"], Created=days)
    bugs.to_csv(folder / "bugs.csv", index=False)

    ratings = {"stars": [1, 2, 5], "date": ["2026-02-23", "2026-03-02", "2026-03-09"]}
    ratings = {name: values * (len(rows) // 3) for name, values in ratings.items()}
    rows[["body"]].assign(**ratings).to_csv(folder / "reviews.csv", index=False)

    checked, known = rows[:100], rows[100:]
    checked.to_csv(folder / "checked.csv", index=False)
    known[["id", "body"]].to_csv(folder / "tickets.csv", index=False)
    labels = known.groupby("category").head(10)[["id", "category"]]
    labels.to_csv(folder / "labels.csv", index=False)

    tickets = rows[["id", "body"]]
    tickets.to_parquet(folder / "tickets.parquet", index=False)
    for day, parent in enumerate(["inbox", "later", "later"]):
        partition = folder / parent / f"date=2024-05-0{day + 1}"
        partition.mkdir(parents=True)
        tickets[day::3].to_json(partition / "tickets.jsonl", orient="records", lines=True)


def check_unrun(program, arguments):
    if program == "make":
        assert re.search(rf"^{arguments[0]}:", (ROOT / "Makefile").read_text(), re.MULTILINE)
    if program == "spark-submit":
        [at] = [at for at, word in enumerate(arguments) if word.endswith(".py")]
        job = Path(arguments[at])
        assert (ROOT / "jobs" / job.name).exists()
        typer.main.get_command(app).commands[job.stem].make_context(job.stem, arguments[at + 1 :])


def supply_edits(arguments):
    """The file that a reader saves from the report. tests/browser saves real ones."""
    model, file = (arguments[arguments.index(flag) + 1] for flag in ("--model", "--edits"))
    edits = {"format": "topicscan-edits", "format_version": 1, "merge": [[1, 2]], "drop": [3]}
    Path(file).write_text(json.dumps(edits | {"model_id": topicscan.load(model).model_id}))


def read_some_rows(file):
    """What a reader does with a check sheet."""
    pd.read_excel(file).assign(correct_topic=pd.Series(["ok"] * 50)).to_excel(file, index=False)


def run_topicscan(arguments):
    if "--edits" in arguments:
        supply_edits(arguments)
    target = None
    if arguments[-2:-1] == [">"]:
        *arguments, _, target = arguments
    assert not {"|", ">", ">>", "<", "&&", "||", ";"} & set(arguments), "only `> FILE` is known"
    with (
        open(target, "w") if target else nullcontext() as file,
        redirect_stdout(file) if target else nullcontext(),
    ):
        assert exit_code(*arguments) == 0
    if arguments[0] == "check" and "--checked" not in arguments:
        read_some_rows(arguments[arguments.index("--out") + 1])


def step_of_command(command):
    program, *arguments = shlex.split(re.sub(r"\s+# .*", "", command.splitlines()[0]))
    if any(re.match(pattern, command) for pattern in EXEMPT):
        return check_unrun(program, arguments)
    if program == "topicscan":
        return lambda _: run_topicscan(arguments)
    assert program in SHELL_PROGRAMS, f"{command!r} is neither run nor in EXEMPT"
    return lambda _: subprocess.run(["sh", "-c", command], check=True)


def steps_of(block):
    """Functions of the page's Python names. What cannot be run is only checked."""
    if block.language == "sh":
        return [*filter(None, map(step_of_command, block.commands()))]
    if block.language == "python":
        # Moved down, so that a traceback shows the page's own lines.
        code = compile("\n" * (block.line - 1) + block.text, ROOT / block.page, "exec")
        return [lambda names: exec(code, names)]
    if block.language == "json":
        json.loads(block.text)
    elif block.language == "toml":
        Settings.model_validate(tomllib.loads(block.text))
    else:
        assert block.language in ("", "text"), f"{block} is in an unknown language"
        is_code = re.search(r"^(\$ |>>> |topicscan [a-z]|import )", block.text, re.MULTILINE)
        assert not is_code, f"{block} is no diagram or output: mark it as sh or python"
    return []


@contextmanager
def working_in(spark, folder):
    """The shared JVM has a working directory of its own."""
    with Hadoop(spark).at(str(folder)) as (files, path):
        before = files.getWorkingDirectory()
        files.setWorkingDirectory(path)
    try:
        with chdir(folder):
            yield
    finally:
        files.setWorkingDirectory(before)


@pytest.fixture(scope="module")
def run_page(spark, tmp_path_factory):
    home = tmp_path_factory.mktemp("demo")
    with working_in(spark, home):
        assert exit_code("demo") == 0

    def run(page):
        folder = tmp_path_factory.mktemp(Path(page).stem)
        (folder / DEMO).symlink_to(home / DEMO)
        supply_users_files(folder)
        names = {}
        with working_in(spark, folder):
            for block in blocks_of(page):
                print(f"Running {block}")
                for step in steps_of(block):
                    step(names)
        return folder

    return run


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if blocks_of(page)])
def test_the_examples_run_and_write_what_they_name(run_page, page):
    folder = run_page(page)
    typed = [block for block in blocks_of(page) if block.language == "sh"]
    for command in (line for block in typed for line in block.commands()):
        if command.startswith("topicscan "):
            for out in re.findall(
                r"(?:--out|--export|>) ([^\s\"]+)", re.sub(r'".*?"', "", command)
            ):
                assert (folder / out).stat().st_size


def test_every_block_is_of_a_known_kind_and_every_exemption_is_used():
    blocks = [block for page in PAGES for block in blocks_of(page)]
    assert [step for block in blocks for step in steps_of(block)]
    commands = [line for block in blocks if block.language == "sh" for line in block.commands()]
    for pattern in EXEMPT:
        assert any(re.match(pattern, command) for command in commands), pattern


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("```sh\ncurl somewhere\n```", "neither run nor in EXEMPT"),
        ("- item\n  ```bash\n  topicscan demo\n  ```", "page:3 is in an unknown language"),
        ("```\ntopicscan demo\n```", "mark it as sh"),
        ("```sh\nspark-submit jobs/run.py in --out o --topcis 3\n```", "--topcis"),
        ("```sh\ntopicscan demo", "never closed"),
    ],
)
def test_no_block_slips_through(text, message):
    with pytest.raises(Exception, match=message):
        [steps_of(block) for block in blocks_in("page", text)]
