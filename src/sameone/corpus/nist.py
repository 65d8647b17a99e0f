"""NIST's evaluation packages, and the CTS Superset."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from sameone.corpus.evaluation import TRACKS, Track, Trials
from sameone.corpus.listing import Locator, labels_of, read_segment_table
from sameone.corpus.segments import Segment, Spans, checked_spans
from sameone.corpus.sre10 import read_training_list
from sameone.corpus.tables import numbers, read_table, read_text, require
from sameone.corpus.trials import TrialTable, align, numbered, read_trials
from sameone.errors import InputError, examples
from sameone.media.sound import Sound

_TRIALS = re.compile(r"(?P<year>sre\d\d)_(audio|visual|audio-visual)_(?P<split>[a-z]+)_trials\.tsv")


def _documents(root: Path) -> dict[str, Path]:
    """The tables under the package's `docs`, by their names in lower case."""
    folders = [folder for folder in root.iterdir() if folder.name.lower() == "docs"] if root.is_dir() else []
    files = (path for folder in folders for path in sorted(folder.rglob("*")) if not path.name.startswith("."))
    return {path.name.lower().removesuffix(".gz"): path for path in files if path.is_file()}


def read_superset(root: Path) -> list[Segment] | None:
    """The segments of a folder laid out as the CTS Superset, if it is one."""
    table = _documents(root).get("cts_superset_segment_key.tsv")
    return read_segment_table(table, Locator(root, "data")) if table else None


def is_package(root: Path) -> bool:
    return any(_TRIALS.fullmatch(name) for name in _documents(root))


def _edition(root: Path, documents: Mapping[str, Path]) -> tuple[str, str]:
    """Such as `sre24` and `dev`."""
    found = {(match["year"], match["split"]) for name in documents if (match := _TRIALS.fullmatch(name))}
    if len(found) != 1:
        count = "more than one" if found else "no"
        cause = f"not a NIST package; it has {count} docs/sre24_audio_<set>_trials.tsv"
        raise InputError(f"{root}: {cause if root.exists() else 'no such folder'}")
    return found.pop()


def tracks_of(root: Path) -> list[Track]:
    documents = _documents(root)
    year, split = _edition(root, documents)
    return [track for track in TRACKS if f"{year}_{track}_{split}_trials.tsv" in documents]


def model_key_of(root: Path) -> Path:
    documents = _documents(root)
    year, split = _edition(root, documents)
    names = (f"{year}_enrollment_{split}_model_key.tsv", f"{year}_audio_{split}_enrollment.tsv")
    if not (found := [documents[name] for name in names if name in documents]):
        raise InputError(f"{root}: has no docs/{names[0]}")
    return found[0]


def read_enrollment(path: Path) -> dict[str, list[str]]:
    """The segments of each model, from NIST's model key, Kaldi's `spk2utt`, or from a `.trn` list."""
    if path.suffix.lower() == ".trn":
        return read_training_list(path)
    if path.name.lower().startswith("spk2utt"):
        return {model: rest for model, *rest in map(str.split, filter(str.strip, read_text(path).splitlines())) if rest}
    table = read_table(path, ("modelid", "segmentid", "segment"), lambda cells: len(cells) == 2)
    table = table.rename({"0": "modelid", "1": "segmentid", "segment": "segmentid"}, strict=False)
    require(path, table, "modelid", "segmentid")
    members: dict[str, list[str]] = {}
    for model, segment in table.select("modelid", "segmentid").unique(maintain_order=True).rows():
        members.setdefault(model, []).append(segment)
    return members


def _read_marks(path: Path) -> Spans:
    table = read_table(path, ("start", "end"))
    require(path, table, "start", "end")
    starts, ends = numbers(table["start"]), numbers(table["end"])
    if starts.has_nulls() or ends.has_nulls() or table.is_empty():
        raise InputError(f"{path}: needs rows with `start` and `end` in seconds")
    try:
        return checked_spans([(start, end) for start, end in zip(starts, ends, strict=True) if start != end])
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


@dataclass(frozen=True)
class Package:
    """One track of an SRE24 or SRE21 package. A blind one has no key."""

    protocol: str
    table: TrialTable  # the trial list, with the key's columns if there is a key
    enrollment: Mapping[str, list[str]]
    trials: Trials
    segments: list[Segment]

    @classmethod
    def read(cls, root: Path, track: Track = "audio") -> "Package":
        documents = _documents(root)
        year, split = _edition(root, documents)
        if not (listed := documents.get(f"{year}_{track}_{split}_trials.tsv")):
            raise InputError(f"{root}: has no docs/{year}_{track}_{split}_trials.tsv")
        table, enrollment = read_trials(listed), {} if track == "visual" else read_enrollment(model_key_of(root))
        require(listed, table.rows, *{"audio": ["modelid"], "visual": ["imageid"]}.get(track, ["modelid", "imageid"]))
        key = read_trials(path, "key") if (path := documents.get(f"{year}_{track}_{split}_trial_key.tsv")) else table
        rows = key.rows[align(key, table, "row in the key")]
        table = TrialTable(key.path, rows.select(*table.id_columns, pl.exclude(table.id_columns)))
        if track != "visual" and (absent := sorted(set(table.rows["modelid"].unique()) - enrollment.keys())):
            raise InputError(
                f"{model_key_of(root)}: lacks {len(absent):,} models that the trials name: {examples(absent)}"
            )
        trials = numbered(table, enrollment)
        enrolled, tests = trials.enrollment_ids(), trials.tests.tolist()
        labels = _read_labels(path for name, path in documents.items() if name.endswith(f"{split}_segment_key.tsv"))
        names, tested = list(dict.fromkeys(enrolled + tests)), set(tests) - set(enrolled)
        images = set(table.rows["imageid"].unique()) if track != "audio" else set()
        segments = [
            Segment(
                name,
                Sound.of(path),
                spans=_read_marks(marks) if (marks := documents.get(f"{Path(name).stem.lower()}.tsv")) else (),
                labels=labels.get(name, {}),
                several_people=name in tested,
                modality=None if name in tested else "face" if name in images else "voice",
            )
            for name, path in zip(names, Locator(root, "data").find_all(names, root), strict=True)
        ]
        return cls(f"{year}-{track}", table, enrollment, trials, segments)


def _read_labels(paths: Iterable[Path]) -> dict[str, dict[str, str]]:
    labels: dict[str, dict[str, str]] = {}
    for path in paths:
        table = read_table(path, ("segmentid", "subjectid"))
        require(path, table, "segmentid")
        # A blind run has no source types, so a run with keys must not lean on them either.
        labels |= dict(zip(table["segmentid"], labels_of(table.select(pl.exclude("source_type"))), strict=True))
    return labels
