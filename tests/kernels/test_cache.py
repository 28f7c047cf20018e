import os
import subprocess
import sys

PROGRAM = """
import logging, sys
from topicscan_udfs.kernel_cache import is_first_run
from topicscan.search.index import query_words
from topicscan.sections import TextSettings
from topicscan.text.rules import text_rules

logging.basicConfig(level=logging.INFO, stream=sys.stdout)
print(is_first_run())
print(*query_words(["Two comets"], text_rules(TextSettings(clean=False), False)))
"""


def test_only_the_first_run_compiles_and_it_says_so(tmp_path):
    def run():
        variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
        command = [sys.executable, "-c", PROGRAM]
        return subprocess.check_output(command, env=variables, text=True).splitlines()

    is_first, note, words = run()
    assert is_first == "True"
    assert "Compiling inner loops" in note
    assert run() == ["False", words]
    assert "comets" in words
