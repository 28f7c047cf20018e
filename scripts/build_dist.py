"""Usage: build_dist.py FOLDER. Gathers what a cluster and Airflow need."""

import shutil
import sys
import tomllib
from pathlib import Path

from topicscan.spark.tasks import write_zip

root, folder = Path(__file__).parents[1], Path(sys.argv[1])
for name in ("jobs", "dags", "conf"):
    shutil.copytree(
        root / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True
    )
write_zip(folder / "topicscan.zip")

# A cluster has a pyspark of its own, which must match its jars.
needed = tomllib.loads((root / "pyproject.toml").read_text())["project"]["dependencies"]
lines = (f"{requirement}\n" for requirement in needed if not requirement.startswith("pyspark"))
(folder / "requirements.txt").write_text("".join(lines))
