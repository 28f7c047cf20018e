"""Versions of Spark, Java, Python and the libraries that do not work together."""

from collections.abc import Callable

# By module: its package, and the oldest version that pyproject.toml allows. A test derives the
# same from the executors' imports. A zip of the code has no metadata to read it from.
EXECUTORS_NEED = {
    "icu4py": ("icu4py", (1, 2)),
    "numba": ("numba", (0, 61)),
    "numpy": ("numpy", (1, 26)),
    "pandas": ("pandas", (2, 2)),
    "pyarrow": ("pyarrow", (18,)),
    "scipy": ("scipy", (1, 13, 1)),
    "Stemmer": ("PyStemmer", (3,)),
    "threadpoolctl": ("threadpoolctl", (3, 1)),
    "xxhash": ("xxhash", (3,)),
}


def java_mismatch(spark_version: str, java_version: str) -> str | None:
    """`java_version` is that of its specification, such as "1.8" or "17"."""
    java = int(java_version.removeprefix("1."))
    if java < 11:
        return f"Spark runs on Java {java}, and topicscan needs Java 11 or later. Use Java 17."
    if spark_version.startswith("3.") and java >= 21:
        return (
            f"Spark {spark_version} cannot pass Arrow data on Java {java}. Use Java 17, or Spark 4."
        )
    return None


def python_probe(spark_version: str) -> Callable[[], str | None]:
    """It is nested, so that it travels by value and needs nothing of ours."""
    needed = EXECUTORS_NEED

    def lacking() -> str | None:
        import re
        import sys
        from contextlib import suppress
        from importlib import import_module, metadata, util

        faults = {}
        for module, (package, least) in needed.items():
            try:
                import_module(module)
            except ImportError as error:
                faults[package] = str(error)
                continue
            with suppress(metadata.PackageNotFoundError):
                found, wanted = metadata.version(package), ".".join(map(str, least))
                if tuple(map(int, re.findall(r"\d+", found))) < least:
                    faults[f"'{package}>={wanted}'"] = f"{package} {found} is older than {wanted}"
        if spark_version.startswith("3.") and not util.find_spec("distutils"):
            python = ".".join(map(str, sys.version_info[:2]))
            faults["setuptools"] = (
                f"Spark {spark_version} needs distutils, which Python {python} lacks"
            )
        if faults:
            return f"{'; '.join(faults.values())}. Run `pip install {' '.join(faults)}` there."
        try:
            import_module("topicscan_udfs")
        except ImportError:
            return "topicscan is missing. Give spark-submit `--py-files topicscan.zip`."
        return None

    return lacking
