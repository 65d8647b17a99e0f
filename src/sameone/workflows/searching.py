"""Where in the archive does this person appear?"""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Place
from sameone.corpus.evaluation import Trials
from sameone.corpus.segments import split_options
from sameone.errors import InputError
from sameone.gallery import archive, database, people, ranking, rows
from sameone.media.contents import Modality, checked_modality
from sameone.media.recording import Source
from sameone.runtime.work import Precision, Work
from sameone.storage.files import check_new_file
from sameone.storage.tables import write_rows
from sameone.workflows.answer import DECISIVE, Decision
from sameone.workflows.deciding import chance_rate, check_thresholds
from sameone.workflows.galleries import Gallery, open_gallery
from sameone.workflows.inputs import Input

_COLUMNS = ("path", "channel", "start", "end", "modality", "llr", "decision", "chance_hits", "speaker", "face")


@dataclass(frozen=True)
class Hit:
    id: int
    path: str
    modality: Modality
    channel: int | None
    speaker: int | None  # its number, as in `::speaker=`, if the channel holds several voices
    face: int | None  # likewise
    start: float
    end: float
    spans: list[list[float]]  # when it is heard or seen, between those
    llr: float
    decision: Decision
    score: float
    chance_hits: float  # how many strangers in an archive of this size would reach this LLR
    thumbnail: bytes | None = field(repr=False)  # a face, as JPEG


@dataclass(frozen=True)
class Search:
    matches: list[Hit]  # the best first
    more: bool  # whether `top` cut the list short
    searched: dict[Modality, int]  # appearances
    chance_hits: float  # how many `same` hits to expect of strangers
    system: str
    notes: tuple[str, ...] = ()

    def to_dict(self) -> dict[str, Any]:
        matches = [{name: value for name, value in vars(hit).items() if name != "thumbnail"} for hit in self.matches]
        return vars(self) | {"matches": matches}


def _hits(
    gallery: Gallery,
    modality: Modality,
    samples: Appearances,
    shelf: ranking.Shelf,
    count: int,
    least: float,
    thresholds: tuple[float, float],
) -> Iterator[Hit]:
    system = shelf.system
    if not len(found := archive.fetched(gallery.database, shelf.best(samples, count, least), system.model_)):
        return
    trials = Trials([samples.ids.tolist()], found.ids, np.zeros(len(found), int), np.arange(len(found)))
    joined = Appearances.join([samples, found])
    outcome = system.score({system.extractor.fingerprint(): joined.with_columns(mixed=np.zeros(len(joined)))}, trials)
    best = np.lexsort((-outcome.raw, -outcome.values))[:count]
    best = best[outcome.values[best] >= least]
    llrs, ids = outcome.values[best], found.ids[best].astype(int).tolist()
    figures = np.column_stack([llrs, outcome.raw[best], len(shelf) * chance_rate(system, llrs)]).tolist()
    weighed = dict(zip(ids, figures, strict=True))
    for place in archive.places(gallery.database, ids):
        llr, score, chance = weighed[place.id]
        decision: Decision = "same" if llr >= thresholds[0] else "different" if llr <= thresholds[1] else "inconclusive"
        which = place.id, place.path, modality, place.channel, place.speaker or None, place.face
        when = round(place.start, 2), round(place.end, 2), place.spans
        yield Hit(*which, *when, llr, decision, score, chance, place.thumbnail)


def search_for(
    gallery: Gallery,
    samples: Mapping[Modality, Appearances],
    top: int,
    least: float,
    thresholds: tuple[float, float],
    notes: list[str],
) -> Search:
    hits, searched, chance = list[Hit](), {}, 0.0
    with database.reading(gallery.database):
        for modality, found in samples.items():
            system = gallery.systems[modality]
            shelf = gallery.remembered(
                "archive", modality, partial(ranking.Shelf.read, gallery.database, system, modality)
            )
            hits += _hits(gallery, modality, found, shelf, top + 1, least, thresholds)
            searched[modality] = len(shelf)
            chance += len(shelf) * float(chance_rate(system, thresholds[0]))
    notes += [
        f"the archive holds no {modality}s; `sameone index` adds files"
        for modality, count in searched.items()
        if not count
    ]
    hits.sort(key=lambda hit: (-hit.llr, -hit.score))
    return Search(hits[:top], len(hits) > top, searched, chance, gallery.fingerprint, tuple(notes))


def samples_in(
    gallery: Gallery, query: Source | Input | list[Source | Input], work: Work, notes: list[str]
) -> dict[Modality, Appearances]:
    """The one person in each recording, as `enroll` would find them."""
    from sameone.workflows.enrolling import examine

    sources = examine(gallery, query if isinstance(query, list) else [query], work, notes)
    kept = {
        modality: [
            (f"query{number}", *each.samples[modality])
            for number, each in enumerate(sources)
            if modality in each.samples
        ]
        for modality in gallery.systems
    }
    return {modality: rows.restored(each, gallery.systems[modality].model_) for modality, each in kept.items() if each}


def _named(gallery: Gallery, query: Any) -> str | None:
    """A bare word is an enrolled name, unless it is a file."""
    if not isinstance(query, str):
        return None
    is_file = os.path.isfile(split_options(query)[0])
    try:
        known = people.find(gallery.database, query)
    except InputError:
        return None
    if known and is_file:
        raise InputError(f"'{query}' is both a file and an enrolled name; write ./{query} for the file, or use --name")
    if not (known or is_file or Path(split_options(query)[0]).suffix):
        try:
            people.require(gallery.database, query)
        except InputError as error:
            raise InputError(f"there is no such file, and {error}") from None
    return known and query


def search(
    query: Source | Input | list[Source | Input] | None = None,
    *,
    name: str | None = None,
    gallery: Place | None = None,
    modality: str | None = None,
    top: int = 200,
    least_llr: float = 0.0,
    same_above: float = DECISIVE,
    different_below: float = -DECISIVE,
    csv: Place | None = None,
    report: Place | None = None,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
) -> Search:
    """The `top` appearances with an LLR of `least_llr` or more. The query is recordings, or an enrolled name."""
    thresholds, notes = check_thresholds(same_above, different_below, top), list[str]()
    if (query is None) == (name is None):
        raise InputError("search takes either a recording or a name")
    for output in filter(None, (csv, report)):
        check_new_file(
            Path(output),
            database.gallery_path(gallery),
            *([Path(query)] if isinstance(query, str | os.PathLike) else []),
        )
    with open_gallery(gallery) as opened:
        if (name := name or _named(opened, query)) is not None:
            person, name = people.require(opened.database, name)
            samples = opened.samples(person)
        else:
            assert query is not None
            samples = samples_in(opened, query, Work(jobs, precision, device=device, memo={}), notes)
        if modality and not (
            samples := {key: each for key, each in samples.items() if key == checked_modality(modality)}
        ):
            raise InputError(f"the query has no {modality}")
        found = search_for(opened, samples, top, least_llr, thresholds, notes)
    if csv:
        write_rows(
            Path(csv),
            _COLUMNS,
            ([getattr(hit, each) for each in _COLUMNS] for hit in found.matches),
            "excel",
            private=True,
        )
    if report:
        from sameone.report.pages import write_page

        asked = name or (os.fspath(query) if isinstance(query, str | os.PathLike) else "the recording given")
        write_page(Path(report), "search.html", private=True, found=found, query=asked)
    return found
