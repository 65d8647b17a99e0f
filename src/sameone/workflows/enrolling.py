"""Adds people to a gallery, and lists them."""

from collections.abc import Mapping, Sequence
from typing import Any

from sameone.corpus.data import Place
from sameone.corpus.segments import Segment
from sameone.errors import InputError
from sameone.gallery import database, rows
from sameone.gallery import people as stored
from sameone.media.recording import Source
from sameone.runtime.work import Precision, Work
from sameone.workflows.choosing import SystemChoice
from sameone.workflows.comparison import Comparison, appearance_ids, compared, held_by
from sameone.workflows.galleries import Gallery, open_gallery
from sameone.workflows.inputs import Input


def _sources(
    inputs: Mapping[str, Input], segments: Sequence[Segment], every: Sequence[Comparison[Any]], keep: bool
) -> list[stored.Source]:
    sources = []
    for segment in segments:
        samples = {
            each.modality: rows.stored(each.found, appearance_ids(each.found).index(each.enrolled[segment.id]))
            for each in every
            if segment.id in each.enrolled
        }
        if not samples:
            causes = (cause for each in every for cause in each.lacking() if cause.startswith(segment.sound.name))
            raise InputError(f"nothing was enrolled: {'; '.join(causes) or f'{segment.sound.name} cannot be used'}")
        content, given = segment.sound.content, inputs[segment.id]
        narrowing: dict[str, Any] = {"channel": segment.channel, "times": segment.spans, "modality": segment.modality}
        narrowing |= {"speaker": given.speaker, "face": given.face}
        for each in (each for each in every if given.speaker and each.modality == "voice" and "voice" in samples):
            # Another network would number the voices in its own way, so `rebuild` needs the times of this one.
            row = appearance_ids(each.found).index(each.enrolled[segment.id])
            narrowing["turns"] = int(each.found.columns["channel"][row]), str(each.found.text("spans")[row])
        path, copy = (
            content if isinstance(content, str) else None,
            content if keep and isinstance(content, bytes) else None,
        )
        sources.append(stored.Source(path, segment.sound.digest(), narrowing, copy, samples))
    return sources


def _check_name(gallery: Gallery, name: str, add: bool) -> tuple[int, str] | None:
    known = stored.require(gallery.database, name) if add else stored.find(gallery.database, name)
    if known and not add:
        raise InputError(f"'{known[1]}' is enrolled already; to give that person more samples, use --add")
    return known


def examine(
    gallery: Gallery,
    samples: Sequence[Source | Input],
    work: Work,
    notes: list[str],
    person: int | None = None,
    force: bool = False,
    keep: bool = False,
    undo: str = "",
) -> list[stored.Source]:
    """Finds the one person in each recording, who must not plainly be someone other than `person`."""
    inputs = {f"enroll{number}": Input.of(each) for number, each in enumerate(samples)}
    if not inputs:
        raise InputError("there is no recording to enroll")
    segments = [each.segment(name) for name, each in inputs.items()]
    held = {segment.id: held_by(segment) for segment in segments}
    systems = gallery.usable(set().union(*held.values()), notes)
    every = compared(systems, inputs, segments, held, work, {} if person is None else gallery.samples(person), force)
    sources = _sources(inputs, segments, every, keep)
    notes += [note for each in every for note in (*each.notes, *(f"left out {cause}" for cause in each.lacking()))]
    for source, segment in zip(sources, segments, strict=True):
        if len(source.samples) > 1:
            remedy = f"if the voice is the filmer's, {undo}put ::modality=face after the file's name"
            notes.append(f"in {segment.sound.name}, the voice and the face were taken for one person; {remedy}")
    return sources


def enroll(
    name: str,
    samples: Source | Input | list[Source | Input],
    *,
    gallery: Place | None = None,
    add: bool = False,
    force: bool = False,
    keep: bool = False,
    system: SystemChoice | None = None,
    voice_model: str | None = None,
    face_model: str | None = None,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
) -> dict[str, Any]:
    """Enrolls a new person or, with `add`, gives a known one more samples.

    `force` takes a sample that is plainly someone else. `keep` stores open files' bytes, for `rebuild`.
    """
    name, notes = stored.checked_name(name), list[str]()
    work = Work(jobs, precision, device=device, exhibits=True, memo={})
    with open_gallery(gallery, system, voice_model, face_model, growing=True) as opened:
        known = _check_name(opened, name, add)
        listed = samples if isinstance(samples, list) else [samples]
        sources = examine(opened, listed, work, notes, known and known[0], force, keep, undo="forget them, and ")
        with database.writing(opened.database, "people"):
            _check_name(opened, name, add)  # another writer may have come first
            opened.pin({modality for source in sources for modality in source.samples})
            stored.add(opened.database, name, sources)
            (person,) = stored.listed(opened.database, stored.require(opened.database, name)[0])
    return person | {"notes": notes}


def people(*, gallery: Place | None = None) -> list[dict[str, Any]]:
    """Each person's name, their numbers of samples, and their seconds of speech."""
    if gallery is None and not database.gallery_path(None).exists():
        return []
    with database.opened(database.gallery_path(gallery)) as connection:
        return stored.listed(connection)
