import subprocess
import sys

import pytest


def warnings(result):
    return [line for line in result.err.splitlines() if line.startswith("Warning: ")]


def test_a_flag_that_keeps_only_its_last_value(attempt, tmp_path):
    twice = ["--topics", 2, "--topics=3", "--stem", "--no-stem", "--out", "a", "--out", tmp_path]
    twice += ["--set", "seed=1", "--set", "seed=2", "--set", "learn.sweeps=3"]
    repeatable = ["--keep", "a", "--keep", "b", "--text-column", "a", "--text-column", "b"]
    assert warnings(attempt("learn", tmp_path / "missing", *twice, *repeatable)) == [
        f"Warning: {flag} is given 2 times, and only the last counts."
        for flag in ("--topics", "--stem/--no-stem", "--out", "--set seed")
    ]


@pytest.mark.parametrize(
    ("command", "ignored"),
    [
        ("scan", "text.language, text.min_length"),
        ("classify", "text.language, text.min_length"),
        ("stem", "text.min_length"),
    ],
)
def test_text_settings_beside_a_model(attempt, model_folder, tmp_path, command, ignored):
    arguments = [command, tmp_path / "missing", "--model", model_folder, "--out", tmp_path / "out"]
    assert not warnings(attempt(*arguments))
    [warning] = warnings(
        attempt(*arguments, "--set", "text.min_length=5", "--set", "text.language=de")
    )
    assert f"{command} ignores {ignored}: " in warning


@pytest.mark.slow
def test_a_bad_condition_prints_its_message_alone(corpus_file, tmp_path):
    learning = ["learn", corpus_file, "--topics", "2", "--out", tmp_path / "model"]
    command = [sys.executable, "-m", "topicscan", *learning, "--where", "nosuch = 1"]
    [line] = subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    assert line.startswith("Error: --where 'nosuch = 1' cannot be used")
