"""Reads DATA in any of its forms: media to extract from, or embeddings that are already there."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from sameone.corpus import voxceleb
from sameone.corpus.appearances import Appearances
from sameone.corpus.editions import OPTIONS, child, editions_in, tables_under
from sameone.corpus.embeddings import SUFFIXES, read_embeddings
from sameone.corpus.evaluation import Track
from sameone.corpus.listing import KNOWN_COLUMNS, Locator, first_column, labels_of, read_folder, read_segment_table
from sameone.corpus.segments import Segment, split_options
from sameone.errors import InputError, MediaError
from sameone.media.contents import Modality, modalities
from sameone.media.sound import Sound

Data = list[Segment] | Appearances
Place = str | os.PathLike[str]

_SAMPLED = 200  # files that are opened to see what a set holds
_TABLES = (".tsv", ".csv", ".txt", ".tab", ".lst", ".gz")
_KALDI_VECTORS = ("xvector.scp", "ivector.scp", "embedding.scp", "embeddings.scp")


def as_list(places: Place | Sequence[Place]) -> list[Place]:
    return [places] if isinstance(places, str | os.PathLike) else list(places)


def described(places: Sequence[Place]) -> str:
    """Their last two folders or names: enough to know them by, without telling where a user keeps things."""
    names = []
    for name, options in (split_options(os.fspath(place)) for place in places):
        kept = "".join(f"::{key}={value}" for key, value in options.items() if key != "docs")
        names.append("/".join(Path(name).absolute().parts[1:][-2:]) + kept)
    return ", ".join(names)


def read_data(place: Place, track: Track = "audio") -> Data:
    """`place` may end in `::label=value`, to keep only the segments with that label. `track` is for a package."""
    name, wanted = split_options(os.fspath(place))
    commands = wanted.pop("commands", "").lower() in ("yes", "true")
    if editions := editions_in(place):
        from sameone.corpus.nist import Package

        wanted = {label: value for label, value in wanted.items() if label not in OPTIONS}
        data = joined([Package.read(each, track).segments for each in editions], keep_apart=True)
    else:
        data = _read(Path(name), commands, wanted.pop("docs", None))
    for label, value in wanted.items():
        if isinstance(data, Appearances):
            data = data[np.char.lower(data.text(label)) == value.lower()]
        else:
            data = [segment for segment in data if segment.labels.get(label, "").lower() == value.lower()]
        if not len(data):
            raise InputError(f"{name}: no segment has the {label} '{value}'")
    return data


def _superset_key(root: Path, docs: str | None = None) -> Path | None:
    folder = Path(docs) if docs else child(root, "docs") or child(root.parent, f"{root.name}_docs")
    return tables_under(folder).get("cts_superset_segment_key.tsv")


def corpora_of(place: Place) -> list[str]:
    """The NIST corpora that it is laid out as."""
    name, options = split_options(os.fspath(place))
    superset = Path(name).is_dir() and _superset_key(Path(name).absolute(), options.get("docs"))
    return ["cts-superset"] if superset else [each.corpus for each in editions_in(place, around=True)]


def _read(path: Path, commands: bool = False, docs: str | None = None) -> Data:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.is_dir():
        if vectors := [path / name for name in _KALDI_VECTORS if (path / name).is_file()]:
            return _read(vectors[0])
        if scp := child(path, "wav.scp"):
            return _read(scp, commands)
        if key := _superset_key(path.absolute(), docs):
            return read_segment_table(key, Locator(child(path, "data") or path), "voice")
        return voxceleb.labelled(path, found) if voxceleb.is_voxceleb(found := read_folder(path)) else found
    if path.name.lower() == "wav.scp":
        from sameone.corpus.kaldi_data import read_directory

        return read_directory(path.parent, commands)
    if path.suffix.lower() in SUFFIXES:
        return read_embeddings(path)
    return read_segment_table(path) if path.suffix.lower() in _TABLES else [Segment(path.name, Sound.of(path))]


def open_to(segments: Iterable[Segment], modality: Modality) -> list[Segment]:
    """Those that are not narrowed to the other modality."""
    return [segment for segment in segments if segment.modality in (None, modality)]


def holding(segments: Iterable[Segment], modality: Modality) -> Iterator[Segment]:
    """Those whose content has the modality, or cannot be read and so must be listed."""
    for segment in open_to(segments, modality):
        with suppress(MediaError):
            if not segment.modality and modality not in modalities(segment.sound):
                continue
        yield segment


def modality_of(data: Data) -> Modality:
    """Faces only where there are no voices."""
    if isinstance(data, Appearances):
        return "face" if "face" in data.columns else "voice"
    found: set[Modality] = set()
    for segment in open_to(data, "voice")[:_SAMPLED]:
        with suppress(MediaError):
            found |= modalities(segment.sound)
        if "voice" in found:
            return "voice"
    return "face" if found or not open_to(data, "voice") else "voice"


def with_labels(found: Appearances, labels: Mapping[str, Mapping[str, str]]) -> Appearances:
    """The rows with their segments' labels as columns. A segment that `labels` lacks keeps what it had."""
    rows = [labels.get(name, {}) for name in found.ids.tolist()]
    columns = {}
    for name in sorted({name for row in rows for name in row}):
        pairs = zip(rows, found.text(name).tolist(), strict=True)
        columns[name] = np.array([row.get(name) or old for row, old in pairs], str)
    return found.with_columns(**columns)


def read_labels(path: Path) -> dict[str, dict[str, str]]:
    """From Kaldi's `utt2spk`, or from a table of segment ids with a subject column."""
    from sameone.corpus.tables import read_table, require

    table = read_table(path, KNOWN_COLUMNS, lambda cells: len(cells) == 2)
    table = table.rename({"0": "segmentid", "1": "subject"}, strict=False)
    ids = first_column(table, ("segmentid", "id", "segment", "utterance", "path")) or "segmentid"
    require(path, table, ids)
    return dict(zip(table[ids].to_list(), labels_of(table), strict=True))


def read_labelled(place: Place, labels: Sequence[Place] = (), track: Track = "audio") -> Data:
    """DATA for fitting. Embeddings without speakers take them from `labels`, from an `utt2spk` beside them, or from
    ids of the form `person/session/clip`."""
    data, path = read_data(place, track), Path(split_options(os.fspath(place))[0])
    beside = (path if path.is_dir() else path.parent) / "utt2spk"
    if isinstance(data, Appearances) and "subject" not in data.columns and not labels:
        if not beside.is_file():
            folders = {name: name.split("/")[:-1] for name in data.ids.tolist()}
            return with_labels(
                data, {k: dict(zip(("subject", "session"), v, strict=False)) for k, v in folders.items()}
            )
        labels = [beside]
    for known in (read_labels(Path(file)) for file in labels):
        if isinstance(data, Appearances):
            data = with_labels(data, known)
        else:
            data = [replace(segment, labels={**segment.labels, **known.get(segment.id, {})}) for segment in data]
    return data


def joined(groups: Iterable[Data], keep_apart: bool = False) -> Data:
    """Several sets as one. With `keep_apart`, an id that an earlier set has gets the number of its own set."""
    sets = list(groups)
    embedded = [each for each in sets if isinstance(each, Appearances)]
    if 0 < len(embedded) < len(sets):
        raise InputError("media and embeddings cannot be mixed; `sameone embed` the media first")
    if len(sets) == 1:
        return sets[0]
    seen: set[str] = set()
    segments: list[Segment] = []
    for number, data in enumerate(sets):
        ids = ids_of(data)
        if (repeated := seen.intersection(ids)) and not keep_apart:
            raise InputError(f"the id '{min(repeated)}' is in more than one of the sets given")
        seen.update(ids)
        ids = [f"{name}#{number + 1}" if name in repeated else name for name in ids]
        if isinstance(data, Appearances):
            embedded[number] = replace(data, ids=np.array(ids))
        else:
            segments += [replace(segment, id=name) for segment, name in zip(data, ids, strict=True)]
    return Appearances.join(embedded) if embedded else segments


def ids_of(data: Data) -> list[str]:
    return data.ids.tolist() if isinstance(data, Appearances) else [segment.id for segment in data]


def subjects_of(data: Data) -> dict[str, str]:
    """The subject of each segment that has one."""
    subjects = (
        data.text("subject").tolist() if isinstance(data, Appearances) else [s.labels.get("subject") for s in data]
    )
    return {name: subject for name, subject in zip(ids_of(data), subjects, strict=True) if subject}
