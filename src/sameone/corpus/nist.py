"""NIST's evaluation packages from SRE16 on."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from sameone.corpus import annotations
from sameone.corpus.annotations import stem
from sameone.corpus.editions import Edition, find_edition
from sameone.corpus.evaluation import Track, Trials
from sameone.corpus.segments import Segment, parse_channel
from sameone.corpus.sre10 import read_training_list
from sameone.corpus.tables import read_table, read_text, require
from sameone.corpus.trials import TrialTable, align, numbered, read_trials
from sameone.errors import InputError, examples
from sameone.media.sound import Sound


def _enrollment_table(path: Path) -> pl.DataFrame:
    table = read_table(path, ("modelid", "segmentid", "segment"), lambda cells: len(cells) == 2)
    table = table.rename({"0": "modelid", "1": "segmentid", "segment": "segmentid"}, strict=False)
    require(path, table, "modelid", "segmentid")
    return table


def read_enrollment(path: Path, sided: bool = False) -> dict[str, list[str]]:
    """The segments of each model, from NIST's model key, Kaldi's `spk2utt`, or from a `.trn` list."""
    if path.suffix.lower() == ".trn":
        return read_training_list(path)
    if path.name.lower().startswith("spk2utt"):
        return {model: rest for model, *rest in map(str.split, filter(str.strip, read_text(path).splitlines())) if rest}
    table, members = _enrollment_table(path), dict[str, list[str]]()
    if sided and "side" in table.columns:
        table = table.with_columns(
            segmentid=pl.concat_str("segmentid", pl.col("side").str.to_lowercase(), separator=":")
        )
    for model, segment in table.select("modelid", "segmentid").unique(maintain_order=True).rows():
        members.setdefault(model, []).append(segment)
    return members


def _trial_table(edition: Edition, track: Track) -> TrialTable:
    """The list, with the key's columns if there is a key. SRE16's and SRE19's keys can come without their lists."""
    listed, keyed = edition.document("trials", track), edition.document("trial_key", track)
    if not (first := listed or keyed) or track not in edition.tracks:
        raise InputError(
            f"{edition.home}: has no trials of the {track} track, such as docs/{edition.file_name('trials', track)}"
        )
    table = read_trials(first, "trials" if listed else "key")
    columns = {"visual": ["imageid"], "audio-visual": ["modelid", "imageid"]} if edition.has_tracks else {}
    require(first, table.rows, *columns.get(track, ["modelid"]))
    key = read_trials(keyed, "key") if listed and keyed else table
    rows = key.rows[align(key, table, "row in the key")]
    return TrialTable(key.path, rows.select(*table.id_columns, pl.exclude(table.id_columns)))


@dataclass(frozen=True)
class Package:
    """One track of a package. A blind one has no key."""

    protocol: str
    table: TrialTable
    enrollment: Mapping[str, list[str]]
    trials: Trials
    segments: list[Segment]

    @classmethod
    def read(cls, place: str | os.PathLike[str] | Edition, track: Track = "audio") -> "Package":
        edition = place if isinstance(place, Edition) else find_edition(place)
        table, labels = _trial_table(edition, track), annotations.read_labels(edition)
        enrollment: dict[str, list[str]] = {}
        has_sides, sided = "side" in table.id_columns, False
        if "modelid" in table.id_columns:
            sides = (
                rows["side"].unique() for rows in (table.rows, _enrollment_table(edition.model_key)) if "side" in rows
            )
            sided = has_sides and any(str(side).lower() != "a" for column in sides for side in column)
            enrollment = read_enrollment(edition.model_key, sided)
            if absent := sorted(set(table.rows["modelid"].unique()) - enrollment.keys()):
                lacking = f"lacks {len(absent):,} models that the trials name: {examples(absent)}"
                raise InputError(f"{edition.model_key}: {lacking}")
        if table.has_key and not edition.has_tracks:
            table = TrialTable(table.path, annotations.with_partitions(table.rows, enrollment, labels))
        trials = numbered(table, enrollment, sided)
        enrolled, tests = trials.enrollment_ids(), trials.tests.tolist()
        names, tested = list(dict.fromkeys(enrolled + tests)), set(tests) - set(enrolled)
        images = set(table.rows["imageid"].unique()) if "imageid" in table.id_columns else set()
        marks, boxes = annotations.read_marks(edition, names), annotations.read_boxes(edition)
        files = [name.partition(":")[0] for name in names] if sided else names
        filmed = edition.name == "sre19_av"  # its enrollments are videos too
        segments = [
            Segment(
                name,
                Sound.of(path),
                parse_channel(name.partition(":")[2] or "a") if has_sides else None,
                marks.get(stem(name), ()) if name not in images else (),
                labels.get(name) or labels.get(stem(name), {}),
                several_people=name in tested,
                modality="face" if name in images else None if name in tested or filmed else "voice",
                boxes=boxes.get(stem(name), ()),
            )
            for name, path in zip(names, edition.locator.find_all(files, edition.home), strict=True)
        ]
        return cls(edition.protocol(track), table, enrollment, trials, segments)
