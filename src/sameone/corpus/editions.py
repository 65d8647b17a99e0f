"""Finds the tables and the media of a NIST package, however LDC or the user has laid them out."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from sameone.corpus.evaluation import TRACKS, Track
from sameone.corpus.listing import Locator
from sameone.corpus.segments import split_options
from sameone.errors import InputError, unknown_name

_LIST = re.compile(
    r"(?P<name>sre\d\d(_av|_cts_challenge)?|2020_cts_challenge)(_(audio|visual|audio-visual))?(_(?P<split>[a-z]+))?"
    r"_(trials|trial_key)\.tsv"
)
_PROTOCOLS = {
    "sre19_av": "sre19-audio-visual",
    "sre19_cts_challenge": "sre19-cts",
    "2020_cts_challenge": "cts-challenge",
}
_APART = re.compile(r"[_-]docs$", re.IGNORECASE)
OPTIONS = ("docs", "set")


def child(folder: Path, name: str) -> Path | None:
    """In any letter case."""
    entries = os.listdir(folder) if folder.is_dir() and os.access(folder, os.R_OK) else ()
    return next((folder / entry for entry in entries if entry.lower() == name.lower()), None)


def tables_under(folder: Path | None) -> dict[str, Path]:
    """By their names in lower case."""
    files = (path for path in sorted(folder.rglob("*")) if not path.name.startswith(".")) if folder else ()
    return {path.name.lower().removesuffix(".gz"): path for path in files if path.is_file()}


@dataclass(frozen=True)
class Edition:
    """One set of one evaluation, such as `sre24` and `dev`."""

    name: str
    split: str
    home: Path  # holds `data`
    documents: dict[str, Path] = field(repr=False)

    @cached_property
    def locator(self) -> Locator:
        data = child(self.home, "data")
        return Locator((data and child(data, self.split)) or data or self.home)

    def file_name(self, kind: str, track: str = "") -> str:
        return "_".join(filter(None, (self.name, track * self.has_tracks, self.split, f"{kind}.tsv")))

    def document(self, kind: str, track: str = "") -> Path | None:
        return self.documents.get(self.file_name(kind, track))

    @property
    def has_tracks(self) -> bool:
        """Whether each track has a list of its own."""
        return self.name.startswith("sre2")

    @property
    def tracks(self) -> list[Track]:
        if not self.has_tracks:
            return list(TRACKS) if self.name == "sre19_av" else ["audio"]
        return [track for track in TRACKS if self.document("trials", track) or self.document("trial_key", track)]

    @property
    def corpus(self) -> str:
        return "-".join(filter(None, (self.name.replace("2020_", "").replace("_", "-"), self.split)))

    def protocol(self, track: Track) -> str:
        return f"{self.name}-{track}" if self.has_tracks else _PROTOCOLS.get(self.name, self.name)

    @property
    def model_key(self) -> Path:
        usual = (
            f"{self.name}_enrollment_{self.split}_model_key.tsv" if self.has_tracks else self.file_name("enrollment")
        )
        if not (found := self.documents.get(usual) or self.document("enrollment", "audio")):
            raise InputError(f"{self.home}: has no docs/{usual}")
        return found


def _homes(root: Path, around: bool) -> Iterator[Path]:
    yield root
    data = child(root, "data")
    for split in filter(None, (child(data, name) for name in ("dev", "eval") if data)):
        yield from (each for each in sorted(split.glob("[Rr][0-9]*")) if each.is_dir())  # LDC's SRE16
    if around:
        yield from (each for each in sorted(root.iterdir()) if each.is_dir() and not _APART.search(each.name))


def editions_in(place: str | os.PathLike[str], around: bool = False) -> list[Edition]:
    """The place may end in `::docs=FOLDER` or `::set=dev`. With `around`, it may be the folder above a package."""
    name, options = split_options(os.fspath(place))
    root, found = Path(name).absolute(), list[Edition]()
    if not root.is_dir():
        return []
    if "docs" in options and not Path(options["docs"]).is_dir():
        raise InputError(f"{options['docs']}: no such folder of docs")
    if _APART.search(root.name) and not child(root, "data"):
        root = child(root.parent, _APART.sub("", root.name)) or root
    for home in _homes(root, around):
        apart = [child(home.parent, f"{home.name}{mark}docs") for mark in "_-"] if child(home, "data") else []
        folders = [
            child(home, "docs"),
            *apart,
            *([Path(options["docs"])] if "docs" in options and home == root else []),
        ]
        documents = {key: path for folder in folders for key, path in tables_under(folder).items()}
        sets = {(match["name"], match["split"] or "") for key in documents if (match := _LIST.fullmatch(key))}
        found += [Edition(name, split, home, documents) for name, split in sorted(sets)]
        if found and home == root:
            break
    if "set" in options and found and options["set"].lower() not in {each.split for each in found}:
        raise unknown_name(f"set in {root}", options["set"], {each.split for each in found})
    return [each for each in found if each.split == options.get("set", each.split).lower()]


def find_edition(place: str | os.PathLike[str], role: str = "eval") -> Edition:
    """Of a package that holds several sets, the one named, or else the one for the `role`."""
    found, (name, options) = editions_in(place, around=True), split_options(os.fspath(place))
    for key in options.keys() - set(OPTIONS):
        raise unknown_name("option for a package", key, OPTIONS)
    found = found if len(found) < 2 else [each for each in found if each.split == role] or found
    if len(found) > 1:
        raise InputError(
            f"{name}: holds {' and '.join(each.corpus for each in found)}; name one's folder, or add ::set="
        )
    if not found:
        cause = "not a NIST package; it has no docs/sre24_audio_<set>_trials.tsv or the like"
        hint = "If its docs lie elsewhere, add ::docs=FOLDER to its name"
        raise InputError(f"{name}: {f'{cause}. {hint}' if Path(name).exists() else 'no such folder'}")
    return found[0]
