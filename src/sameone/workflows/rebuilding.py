"""Makes a gallery again with another model or calibration."""

import io
import json
import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sameone.corpus.data import Place
from sameone.errors import InputError
from sameone.gallery import database, people
from sameone.media.contents import Modality
from sameone.media.sound import Sound
from sameone.runtime.work import Precision, Progress, Work
from sameone.storage.files import new_file
from sameone.system.pipeline import Pipeline
from sameone.workflows.choosing import SystemChoice
from sameone.workflows.enrolling import examine
from sameone.workflows.galleries import Gallery, open_gallery
from sameone.workflows.indexing import examine_files
from sameone.workflows.inputs import Input

_EVERY_PATH = (b"", b"\xff\xff", b"")


def _again(source: people.Source, new: Gallery, alike: Sequence[Modality], work: Work) -> people.Source:
    """A vector is copied if its network is the same, and otherwise found again in its recording."""
    samples = {modality: sample for modality, sample in source.samples.items() if modality in alike}
    if wanted := source.samples.keys() - set(alike):
        if not source.content and not (source.path and Sound.of(source.path).digest() == source.digest):
            raise InputError(f"{source.path} has changed" if source.path else "an upload or an array was not kept")
        for modality in wanted:
            narrowing = {**source.narrowing, "modality": modality}
            if (turns := narrowing.pop("turns", None)) and modality == "voice":
                narrowing |= {"channel": turns[0], "times": turns[1], "speaker": None}
            given = Input(io.BytesIO(source.content) if source.content else Path(str(source.path)), **narrowing)
            samples |= examine(new, [given], work, [])[0].samples
    return replace(source, samples=samples)


def _basis(system: Pipeline) -> object:
    """Equal for systems that find the same vectors in a recording."""
    settings = system.extractor.settings()
    return system.model_.rpartition("@")[2], settings.get("vad"), settings.get("detector")


def _copy_archive(old: Gallery, new: Gallery, alike: Sequence[Modality]) -> None:
    kept = json.dumps([*alike, "header"])
    with database.writing(new.database, "archive"):
        new.pin(alike)
        for table, only in (("contents", ""), ("files", ""), ("examined", kept), ("appearances", kept)):
            where = "WHERE modality IN (SELECT value FROM json_each(?))" if only else ""
            found = old.database.execute(f"SELECT * FROM {table} {where}", [only] if only else [])
            new.database.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(found.description))})", found)


def rebuild(
    output: Place,
    *,
    gallery: Place | None = None,
    system: SystemChoice | None = None,
    voice_model: str | None = None,
    face_model: str | None = None,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
    progress: Progress | None = None,
) -> dict[str, Any]:
    """Writes a new gallery with the system or the models named, or else today's defaults. The old one is not changed.

    `sources_gone` lists the people who lost samples, and `people_lost` those who lost them all.
    """
    if Path(output).exists():
        raise InputError(f"{output}: exists already; name a new file")
    work, gone, lost = Work(jobs, precision, progress, device), dict[str, str](), []
    with (
        open_gallery(gallery) as old,
        new_file(Path(output), private=True) as draft,
        open_gallery(draft, system, voice_model, face_model, growing=True) as new,
    ):
        for modality in old.systems.keys() - new.systems.keys():
            raise new.refusals[modality]
        alike = [name for name, each in old.systems.items() if _basis(each) == _basis(new.systems[name])]
        everyone = old.database.execute("SELECT id, name FROM people").fetchall()
        with database.writing(new.database, "people"):
            new.pin(old.systems)
            for done, (person, name) in enumerate(everyone, 1):
                sources = []
                for source in people.sources_of(old.database, person):
                    try:
                        sources.append(_again(source, new, alike, replace(work, progress=None, memo={})))
                    except InputError as error:
                        gone[name] = "; ".join(filter(None, (gone.get(name), str(error))))
                        if kept := {key: each for key, each in source.samples.items() if key in alike}:
                            sources.append(replace(source, samples=kept))
                if sources:
                    people.add(new.database, name, sources)
                else:
                    lost.append(name)
                if progress:
                    progress("Enrolling", done, len(everyone))
        _copy_archive(old, new, alike)
        examine_files(new, _EVERY_PATH, work)
        unexamined = new.database.execute(
            "SELECT path FROM files WHERE (SELECT count(*) FROM examined WHERE examined.content = files.content AND "
            "modality IN (SELECT value FROM json_each(?))) < ?",
            (json.dumps(list(old.systems)), len(old.systems)),
        )
        offline = [os.fsdecode(path) for (path,) in unexamined]
    return {
        "output": str(output),
        "people": len(everyone) - len(lost),
        "sources_gone": gone,
        "people_lost": lost,
        "files_gone": offline,
    }
