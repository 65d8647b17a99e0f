"""Segments from a folder of media, or from a table that lists them."""

import os
import unicodedata
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from sameone.corpus.segments import Segment, checked_spans, parse_channel
from sameone.errors import InputError, examples
from sameone.media.contents import Modality
from sameone.media.sound import Sound

if TYPE_CHECKING:
    import polars as pl

# Any other file in a folder is tried as media, and listed if it is not, so that nothing is left out unsaid.
_NOT_MEDIA = (
    *(".txt", ".tsv", ".csv", ".json", ".xml", ".md", ".pdf", ".html", ".log", ".db", ".ini", ".rttm", ".textgrid"),
    *(".docx", ".xlsx", ".npz", ".ark", ".scp", ".sqlite"),
)
_PHOTOS = (".jpg", ".jpeg", ".png", ".webp", ".heic", ".heif", ".avif", ".gif", ".bmp", ".tif", ".tiff")
_PATHS = ("path", "filename", "file", "file_name", "file_path", "filepath", "wav")
_IDS = ("segmentid", "id", "segment", "utterance")
_LABELS = {
    "subject": ("subjectid", "subject", "speakerid", "speaker", "person"),
    "session": ("sessionid", "session"),
    "gender": ("gender", "sex"),
    "language": ("language",),
    "source_type": ("source_type",),
    "split": ("split",),
}
KNOWN_COLUMNS = (*_PATHS[:1], *_IDS[:1], *_LABELS["subject"], *_PATHS[1:], *_IDS[1:], "gender", "session")


def is_media_name(path: Path) -> bool:
    return path.suffix.lower() not in _NOT_MEDIA


def walk(root: Path, unlisted: dict[str, str] | None = None) -> Iterator[Path]:
    """Every visible file below a folder, in a fixed order. Links are followed, but never in a circle.

    A folder that cannot be listed is an error, unless there is an `unlisted` to note it in.
    """

    def refuse(error: OSError) -> None:
        if unlisted is None:
            raise InputError(f"{error.filename}: {str(error.strerror).lower()}")
        unlisted[error.filename] = str(error.strerror).lower()

    seen = set()
    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not name.startswith((".", "__MACOSX")))
        yield from (Path(folder, name) for name in sorted(names) if not name.startswith("."))


def read_folder(root: Path) -> list[Segment]:
    """A file's id is its path below the folder. The first subfolder names the person, the second the session."""
    found = [(path.relative_to(root), path) for path in walk(root) if is_media_name(path)]
    if not found:
        raise InputError(f"{root}: holds no sound, picture or video files")
    return [
        Segment(
            name.as_posix(),
            Sound.of(path),
            labels=dict(zip(("subject", "session"), name.parts[:-1], strict=False)),
            modality=_by_suffix(path),
        )
        for name, path in found
    ]


def folded(name: str) -> str:
    """A name without the differences that file systems make: letter case, and how accents are spelled."""
    return unicodedata.normalize("NFC", name).lower()


def check_present(missing: Sequence[str], total: int, listed_in: Path, fault: str) -> None:
    if len(missing) > total / 100:
        raise InputError(
            f"{listed_in}: {len(missing):,} of the {total:,} files that it lists are {fault}: {examples(missing)}"
        )


def _by_suffix(path: Path) -> Modality | None:
    return "face" if path.suffix.lower() in _PHOTOS else None


class Locator:
    """Finds the files that a list names, below `root`."""

    def __init__(self, root: Path) -> None:
        self._root = root

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        index: dict[str, list[Path]] = {}
        for path in walk(self._root):
            for name in {folded(path.name), folded(path.stem)}:
                index.setdefault(name, []).append(path)
        return index

    def find(self, name: str) -> Path | None:
        """The file at that path or else the only one that ends with it, in any letter case or without extension."""
        name = name.replace("\\", "/")
        if os.path.isfile(self._root / name):
            return self._root / name
        folder, _, last = f"/{folded(name)}".rpartition("/")
        matches = [path for path in self._by_name.get(last, []) if folded(path.parent.as_posix()).endswith(folder)]
        if len(matches) > 1:
            raise InputError(f"'{name}' could be any of {examples(matches)}")
        return matches[0] if matches else None

    def find_all(self, names: Sequence[str], listed_in: Path) -> list[Path]:
        """A file that is missing keeps its place, to be listed as unreadable, unless over 1 % are."""
        paths = [self.find(name) for name in names]
        missing = [name for name, path in zip(names, paths, strict=True) if path is None]
        check_present(missing, len(names), listed_in, f"not under {self._root}")
        return [path or self._root / name for name, path in zip(names, paths, strict=True)]


def first_column(table: "pl.DataFrame", names: Sequence[str]) -> str | None:
    return next((name for name in names if name in table.columns), None)


def labels_of(table: "pl.DataFrame") -> list[dict[str, str]]:
    """Each row's labels under our names, with genders as `male` and `female`."""
    rows: list[dict[str, str]] = [{} for _ in range(len(table))]
    for label, names in _LABELS.items():
        if column := first_column(table, names):
            values = table[column] if label in ("subject", "session") else table[column].str.to_lowercase()
            if label == "gender":
                values = values.replace({"m": "male", "f": "female", "u": ""})
            for row, value in zip(rows, values.fill_null("").to_list(), strict=True):
                row[label] = value
    return rows


def read_segment_table(path: Path, locator: Locator | None = None, modality: Modality | None = None) -> list[Segment]:
    """One segment for each row. Paths count from the table's folder, unless a `locator` is given."""
    from sameone.corpus.tables import numbers, read_table, require

    table = read_table(path, KNOWN_COLUMNS)
    files = first_column(table, _PATHS) or "path"
    names = first_column(table, _IDS) or files
    require(path, table, files, names)
    if table.is_empty():
        raise InputError(f"{path}: lists no segments")
    if repeated := table[names].filter(table[names].is_duplicated()).unique(maintain_order=True).to_list():
        raise InputError(f"{path}: these ids are in more than one row: {examples(repeated)}")
    paths = (locator or Locator(path.parent)).find_all(table[files].to_list(), path)
    blank = [None] * len(table)
    channels = table[column].to_list() if (column := first_column(table, ("channel", "side"))) else blank
    times = []
    for name in ("start", "end"):
        times.append(numbers(table[name]).to_list() if name in table.columns else blank)
        if name in table.columns and times[-1].count(None) > table[name].null_count():
            raise InputError(f"{path}: the column {name} must hold seconds, such as 12.5")
    segments = []
    for name, file, labels, channel, start, end in zip(
        table[names].to_list(), paths, labels_of(table), channels, *times, strict=True
    ):
        try:
            whole = start is None and end is None
            spans = () if whole else checked_spans([(start or 0, float("inf") if end is None else end)])
            number = parse_channel(channel) if channel else None
            segments.append(Segment(name, Sound.of(file), number, spans, labels, modality=modality or _by_suffix(file)))
        except InputError as error:
            raise InputError(f"{path}: {name}: {error}") from None
    return segments
