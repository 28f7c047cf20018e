"""Where compiled kernels are kept, also when the package is in a zip or the home is read-only."""

import hashlib
import logging
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

_PACKAGE = __name__.partition(".")[0]
_IMPORT = re.compile(r"^from (topicscan\w*\.[\w.]+) import", re.MULTILINE)


def private_folder() -> Path:
    """Code is loaded from it, so it must be nobody else's."""
    folder = Path(tempfile.gettempdir(), f"topicscan-{os.getuid()}")
    with suppress(OSError):
        folder.mkdir(0o700, exist_ok=True)
        if folder.lstat().st_uid == os.getuid() and not folder.lstat().st_mode & 0o077:
            return folder
    return Path(tempfile.mkdtemp(prefix="topicscan-"))


def unpacked(archive: str, package: str) -> str:
    """Return a package's folder, out of the zip that was shipped. Numba caches only real files."""
    with zipfile.ZipFile(archive) as zipped:
        names = [name for name in zipped.namelist() if name.startswith(f"{package}/")]
        code = b"".join(name.encode() + zipped.read(name) for name in names)
        home = private_folder() / hashlib.sha256(code).hexdigest()[:32]
        # File by file, since workers start side by side, and old temporary files get deleted.
        for name in (name for name in names if not (name.endswith("/") or (home / name).exists())):
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=home, delete=False) as draft:
                shutil.copyfileobj(zipped.open(name), draft)
            os.replace(draft.name, home / name)
    return str(home / package)


def _folder(package: str = _PACKAGE) -> Path:
    return Path(sys.modules[package].__path__[0])


def _candidates() -> Iterator[Path]:
    if given := os.environ.get("NUMBA_CACHE_DIR"):
        yield Path(given)
    yield _folder() / "__pycache__"
    yield Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "topicscan")


@cache
def _home() -> Path:
    for folder in _candidates():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    return private_folder()


@cache
def _source_hash(module: str) -> str:
    package, *parts = module.split(".")
    source = _folder(package).joinpath(*parts).with_suffix(".py").read_bytes()
    imported = map(_source_hash, _IMPORT.findall(source.decode()))
    return hashlib.sha256(source + "".join(imported).encode()).hexdigest()[:16]


def cache_folder(module: str) -> str:
    """Numba notices a change to a kernel's own file only, not to the helpers compiled into it."""
    return str(_home() / f"kernels-{_source_hash(module)}")


def is_first_run() -> bool:
    """Whether the kernel that splits words, which nearly every job needs, is still to compile."""
    return not any(Path(cache_folder(f"{_PACKAGE}.text.words")).rglob("*.nbc"))


@cache
def announce_compiling() -> None:
    logging.getLogger("topicscan").info(
        "Compiling inner loops, which can take half a minute. Later runs will not need to."
    )
