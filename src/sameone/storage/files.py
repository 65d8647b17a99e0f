"""Writes that appear whole or not at all, and the folders that Sameone owns."""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from sameone.errors import InputError

_DRAFT = ".sameone-"  # a process that is killed can leave such a folder behind


def models_folder() -> Path:
    return Path(os.environ.get("SAMEONE_MODELS") or platformdirs.user_data_path("sameone") / "models")


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or platformdirs.user_cache_dir()) / "sameone"


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def _staging(target: Path) -> Iterator[Path]:
    """A private folder beside `target`, on the same disk so that a rename is atomic."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_DRAFT, dir=target.parent) as folder:
        yield Path(folder)


def check_new_file(target: Path, *inputs: Path) -> None:
    """Refuses, before any work, an output that is a folder or one of the inputs."""
    if target.is_dir():
        raise InputError(f"{target}: is a folder; name a file to write")
    if target.exists() and any(source.exists() and target.samefile(source) for source in inputs):
        raise InputError(f"{target}: is also an input; name another file to write")


@contextmanager
def new_file(target: Path, private: bool = False) -> Iterator[Path]:
    """A path to write, which becomes `target` on success. Only its owner can read a `private` file."""
    check_new_file(target)
    target = target.resolve()
    with _staging(target) as folder:
        draft = folder / target.name
        yield draft
        if private:
            draft.chmod(0o600)
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(target)


def check_new_folder(target: Path, ours: tuple[str, ...]) -> None:
    """Refuses a folder that holds anything but the names in `ours`, since it would be replaced."""
    if target.exists() and not target.is_dir():
        raise InputError(f"{target}: is a file; name a folder to write")
    foreign = sorted(
        entry.name for entry in target.glob("*") if entry.name not in ours and not entry.name.startswith(_DRAFT)
    )
    if foreign:
        raise InputError(f"{target}: holds other work ({foreign[0]}); name a new or empty folder")


@contextmanager
def new_folder(target: Path, ours: tuple[str, ...]) -> Iterator[Path]:
    """A private folder to fill, which replaces `target` on success. `ours` names what it may replace."""
    check_new_folder(target, ours)
    target = target.resolve()
    with _staging(target) as folder:
        draft = folder / "new"
        draft.mkdir(mode=0o700)
        yield draft
        check_new_folder(target, ours)
        if target.exists():
            shutil.move(target, folder / "old")
        draft.rename(target)
