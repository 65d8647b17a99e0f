"""Removes a person, or their appearances, so that nothing of them can be read back from the file."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Place
from sameone.gallery import archive, database, people, ranking
from sameone.media.contents import Modality
from sameone.media.recording import Source
from sameone.runtime.work import Work
from sameone.storage.files import cache_folder
from sameone.system.extraction import forget_files
from sameone.workflows.answer import DECISIVE
from sameone.workflows.galleries import Gallery, drop_memory, open_gallery
from sameone.workflows.inputs import Input
from sameone.workflows.searching import Hit, samples_in, search_for

_EVERY = 10**9


def _appearances(gallery: Gallery, samples: Mapping[Modality, Appearances]) -> list[Hit]:
    return search_for(gallery, samples, _EVERY, DECISIVE, (DECISIVE, -DECISIVE), []).matches


def _copies(gallery: Gallery, sources: list[people.Source]) -> list[int]:
    """Where an enrollment file was indexed too, the appearances that are the enrolled vectors themselves."""
    query = "SELECT id FROM appearances WHERE content = (SELECT id FROM contents WHERE digest = ?) AND modality = ?"
    copies = []
    for source in sources:
        for modality, (_, vector) in source.samples.items():
            found = archive.fetched(
                gallery.database, [each for (each,) in gallery.database.execute(query, (source.digest, modality))], ""
            )
            enrolled = np.frombuffer(vector, "<f4")
            near = (np.linalg.norm(each - enrolled) < 0.1 * np.linalg.norm(enrolled) for each in found.vectors)
            copies += [int(name) for name, same in zip(found.ids, near, strict=True) if same]
    return copies


def _erase(gallery: Gallery, person: int | None, appearances: set[int], paths: list[str]) -> None:
    connection = gallery.database
    forget_files(cache_folder(), paths)
    with database.writing(connection, "people"):
        connection.execute("DELETE FROM people WHERE id = ?", (person,))
        connection.execute(
            "DELETE FROM appearances WHERE id IN (SELECT value FROM json_each(?))", (json.dumps(list(appearances)),)
        )
        connection.execute("UPDATE state SET scrub = 1, archive_revision = randomblob(8)")
    drop_memory()
    for modality, system in gallery.systems.items():
        ranking.pack(connection, system, modality)
    database.scrub(connection)


def forget(name: str, *, gallery: Place | None = None, purge: bool = False, dry_run: bool = False) -> dict[str, Any]:
    """Deletes a person's name, vectors and kept files. `purge` also deletes their `same` hits from the archive.

    Returns how many `appearances` of theirs the archive has left, and how many were `purged`.
    """
    with open_gallery(gallery) as opened:
        database.scrub(opened.database)  # if an earlier `forget` was cut short
        person, name = people.require(opened.database, name)
        sources, hits = people.sources_of(opened.database, person), _appearances(opened, opened.samples(person))
        theirs = {hit.id for hit in hits}
        purged = set(_copies(opened, sources)) | (theirs if purge else set())
        if not dry_run:
            paths = [each.path for each in sources if each.path] + [hit.path for hit in hits if hit.id in purged]
            _erase(opened, person, purged, paths)
    return {"name": name, "appearances": len(theirs - purged), "purged": len(purged)}


def purge(query: Source | Input | list[Source | Input], *, gallery: Place | None = None) -> dict[str, Any]:
    """Deletes from the archive the `same` hits of the person in a recording. Their files are left alone."""
    with open_gallery(gallery) as opened:
        hits = _appearances(opened, samples_in(opened, query, Work(memo={}), []))
        _erase(opened, None, {hit.id for hit in hits}, [hit.path for hit in hits])
    return {"purged": len({hit.id for hit in hits})}
