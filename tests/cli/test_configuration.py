import re
from pathlib import Path

import pytest

from topicscan import InputError
from topicscan.sections import Section
from topicscan.settings import Settings, resolve_settings

ROOT = Path(__file__).parents[2]


def test_flags_beat_set_which_beats_the_file(tmp_path):
    file = tmp_path / "settings.toml"
    file.write_text(
        "\ufeffseed = 1\n[learn]\ntopics = 2\nsweeps = 3\nsample_docs = 4\n"
        '[spark]\nexecutor.cores = 2\n"spark.master" = "yarn"\nui.enabled = true\n'
    )
    assignments = [
        "learn.topics=20",
        "learn.sweeps=30",
        'text.language=["en", "de"]',
        "input.where=a=1",
        "spark.executor.cores=4",
    ]
    flags = {"learn.topics": ("--topics", 200), "spark.master": ("--master", "local")}
    settings = resolve_settings(str(file), assignments, flags=flags)
    assert (
        settings.seed,
        settings.learn.topics,
        settings.learn.sweeps,
        settings.learn.sample_docs,
    ) == (1, 200, 30, 4)
    assert (settings.text.language, settings.input.where) == (["en", "de"], "a=1")
    assert settings.spark == {
        "spark.executor.cores": "4",
        "spark.master": "local",
        "spark.ui.enabled": "true",
    }


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        (
            "learn.topcs=5",
            r"Unknown setting learn.topcs \(from --set\).*learn.topics, .*learn.sweeps",
        ),
        ("lern.topics=5", "Unknown setting lern.*seed, run_id, input"),
        ("learn.topics=0", "learn.topics.*from 1 to"),
        ("learn.topics=10001", "learn.topics.*10000"),
        ("learn.alpha=nan", "learn.alpha"),
        ("scan.method=fast", "'gibbs' or 'expected'"),
        ("input.encoding=utf-9", "no such encoding"),
        ("input.separator=;;", "one character"),
        ("learn=5", "Bad value '5' for learn"),
        ("topics", "section.key=value"),
    ],
)
def test_faults_name_the_setting(assignment, message):
    with pytest.raises(InputError, match=message):
        resolve_settings(assignments=[assignment], flags={})


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "No such file"), ("a = ", "not valid TOML"), ("a = 1", "Unknown")],
)
def test_faults_name_the_file(tmp_path, content, message):
    if content:
        (tmp_path / "mine.toml").write_text(content)
    with pytest.raises(InputError, match=message) as fault:
        resolve_settings(str(tmp_path / "mine.toml"), flags={})
    assert "mine.toml" in str(fault.value)


@pytest.mark.parametrize("name", ["local.toml", "cluster.toml"])
def test_the_example_files_are_valid_with_every_line_switched_on(tmp_path, name):
    text = (ROOT / "conf" / name).read_text()
    (tmp_path / name).write_text(re.sub(r"^# (\S+ = )", r"\1", text, flags=re.MULTILINE))
    assert resolve_settings(str(tmp_path / name), flags={}).learn.topics


def test_every_setting_is_documented():
    documented = set(
        re.findall(r"^\| `(\w+\.\w+)`", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    )
    sections = {name: value for name, value in Settings() if isinstance(value, Section)}
    assert documented == {
        f"{name}.{key}" for name, section in sections.items() for key, _ in section
    }
