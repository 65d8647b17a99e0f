"""One trial, from any recordings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Place
from sameone.corpus.evaluation import TRACK_OF, Track
from sameone.corpus.segments import Segment
from sameone.errors import InputError
from sameone.media.contents import Modality
from sameone.media.recording import Source
from sameone.runtime.work import Precision, Work
from sameone.storage.files import check_new_file
from sameone.system.base import System
from sameone.system.fitting import gather
from sameone.system.tracks import ByTrack, for_track
from sameone.workflows.answer import DECISIVE, Answer
from sameone.workflows.choosing import SystemChoice, choose_system, default_system
from sameone.workflows.comparison import HELD, TEST, Comparison, compared, held_by, trial
from sameone.workflows.deciding import check_thresholds, decided
from sameone.workflows.inputs import Input

_NEEDS = {
    "voice": "Each side needs half a second of speech, and ten seconds is much better",
    "face": "Each side needs a face, seen from the front or nearly",
}
_BUILTIN = "builtin is a small model; `sameone models get` installs one that makes far fewer errors, and compares faces"


@dataclass(frozen=True)
class Case:
    """An answer, with all that went into it."""

    answer: Answer
    segments: Sequence[Segment]
    comparisons: Sequence[Comparison[Any]]  # those with evidence on both sides
    fusion: System | None = None


def verify(
    enroll: Source | Input | list[Source | Input] | None = None,
    test: Source | Input | None = None,
    *,
    name: str | None = None,
    gallery: Place | None = None,
    allow_several: bool = False,
    system: SystemChoice | None = None,
    voice_model: str | None = None,
    face_model: str | None = None,
    same_above: float = DECISIVE,
    different_below: float = -DECISIVE,
    report: Place | None = None,
    precision: Precision = "auto",
    device: str = "cpu",
    jobs: int | None = None,
) -> Answer:
    """Is the person in `enroll` (a recording or a photo, or a list of them) to be heard or seen in `test`?

    Each is a path, an open file, `(samples, rate)`, RGB pixels, or an `Input` that narrows one of those.
    With a `name` from the `gallery`, give only the test, which must hold one person unless you `allow_several`.
    """
    samples = [] if enroll is None else list(enroll) if isinstance(enroll, list) else [enroll]
    if test is None and not (name is not None and len(samples) == 1):
        raise InputError("verify needs an enrollment and a test, or a name and a test")
    tested = Input.of(samples.pop() if test is None else test)
    given, thresholds = [Input.of(each) for each in samples], (same_above, different_below)
    if report is not None:
        if name is not None:
            raise InputError("a case report shows both sides' recordings; give the person's files in place of the name")
        check_new_file(Path(report), *(Path(each.source) for each in (*given, tested) if isinstance(each.source, str)))
    work = Work(jobs, "float32" if report else precision, device=device, exhibits=report is not None, memo={})
    case = examine(given, tested, work, thresholds, system, voice_model, face_model, name, gallery, allow_several)
    if report is not None:
        from sameone.workflows.casefile import write_case

        options = {"system": system, "voice-model": voice_model, "face-model": face_model}
        write_case(Path(report), case, _named(given, tested), options, thresholds)
    return case.answer


def _named(samples: Sequence[Input], test: Input) -> dict[str, Input]:
    return {f"enroll{number}": each for number, each in enumerate(samples)} | {TEST: test}


def examine(
    samples: Sequence[Input],
    test: Input,
    work: Work,
    thresholds: tuple[float, float],
    system: SystemChoice | None = None,
    voice_model: str | None = None,
    face_model: str | None = None,
    name: str | None = None,
    gallery: Place | None = None,
    allow_several: bool = False,
) -> Case:
    check_thresholds(*thresholds)
    if bool(samples) == (name is not None):
        raise InputError(
            "give recordings to enroll, or else an enrolled name" if samples else "there is no recording to enroll"
        )
    inputs, stored = _named(samples, test), {}
    segments = [each.segment(key) for key, each in inputs.items()]
    held = {segment.id: held_by(segment) for segment in segments}  # a bad file is named before any model is loaded
    models: dict[Modality, str | None] = {"voice": voice_model, "face": face_model}
    if name is not None:
        from sameone.gallery import people
        from sameone.workflows.galleries import open_gallery

        with open_gallery(gallery, system, voice_model, face_model) as opened:
            stored, system = opened.samples(people.require(opened.database, name)[0]), opened.whole
        models = dict.fromkeys(models)
    return _examined(
        inputs, segments, held, system, models, work, thresholds, stored, bool(stored) and not allow_several
    )


def _systems(
    given: SystemChoice | None, models: Mapping[Modality, str | None], shared: Sequence[Modality], notes: list[str]
) -> tuple[System | None, dict[Modality, System]]:
    """The user's own, if any, and one for each modality that can be compared."""
    chosen = None if given is None else choose_system(given, models["voice"], models["face"])
    systems, refusals = {}, {}
    for modality in shared:
        try:
            found = for_track(chosen, TRACK_OF[modality]) if chosen else default_system(models[modality], modality)
            for extractor in found.extractors():
                extractor.check_installed()
            systems[modality] = found
        except InputError as error:
            if models[modality] or (modality == "voice" and (not chosen or "voice" in chosen.modalities)):
                raise
            refusals[modality] = error
    for modality, refusal in refusals.items():
        if not systems:
            raise refusal
        notes.append(f"{modality}s were not compared, so the answer rests on the {next(iter(systems))}: {refusal}")
    return chosen, systems


def _examined(
    inputs: Mapping[str, Input],
    segments: Sequence[Segment],
    held: Mapping[str, set[Modality]],
    system: SystemChoice | None,
    models: Mapping[Modality, str | None],
    work: Work,
    thresholds: tuple[float, float],
    stored: Mapping[Modality, Appearances],
    alone: bool,
) -> Case:
    enrolled = set(stored).union(*(held[name] for name in held if name != TEST))
    shared, notes = [modality for modality in TRACK_OF if modality in enrolled & held[TEST]], list[str]()
    chosen, systems = _systems(system, models, shared, notes)
    if not shared:
        sides = f"the enrollment has only {HELD[min(enrolled)]}, and the test only {HELD[min(held[TEST])]}"
        reason = f"there is nothing in common to compare: {sides}. Add a sample of the same kind with --enroll"
        return Case(Answer("inconclusive", None, reason, (chosen or default_system()).fingerprint()), segments, ())
    for modality in (enrolled | held[TEST]).difference(shared):
        side = "test" if modality in enrolled else "enrollment"
        notes.append(f"no {modality} was given in the {side}, so the answer rests on the {shared[0]}")
    every = compared(systems, inputs, segments, held, work, stored)
    for comparison in every if alone else ():
        comparison.check_alone()
    tracks: dict[Track, System] = {TRACK_OF[modality]: each for modality, each in systems.items()}
    fingerprint = (chosen or ByTrack.of(tracks)).fingerprint()
    usable = [each for each in every if each.model and each.tests]
    notes += dict.fromkeys(
        f"{each.sound.name} was read only in part: {why}" for each in segments for why in each.sound.faults
    )
    if not usable:
        reason = ". ".join(f"{'; '.join(each.lacking())}. {_NEEDS[each.modality]}" for each in every)
        return Case(Answer("inconclusive", None, reason, fingerprint, notes=tuple(notes)), segments, ())
    evidence: dict[str, Any] = {each.modality: each.weigh() for each in usable}
    counted = [each for each in usable if each.system.calibrated]
    llr, fusion, bounds = None, None, (0.0, 0.0)
    if len(counted) == 2:
        fusion = for_track(chosen or ByTrack.of(tracks), "audio-visual")
        ids = (
            [name for each in counted for name in each.model],
            [name for each in counted for name in each.tests],
        )
        found = {key: rows for each in counted for key, rows in each.evidence.items()}
        found = found if stored else dict(gather(fusion, list(segments), work))
        llr, bounds = float(trial(fusion, found, *ids).values[0]), fusion.bounds
    elif counted:
        llr, bounds = evidence[counted[0].modality].llr, counted[0].system.bounds
    notes += _remarks(every, usable, counted)
    answer = Answer("inconclusive", llr, None, fingerprint, **evidence, notes=tuple(notes))
    incomplete: list[str] = [each.modality for each in usable if not each.everyone_usable]
    return Case(decided(answer, incomplete, bounds, *thresholds), segments, usable, fusion)


def _remarks(
    every: Sequence[Comparison[Any]], usable: Sequence[Comparison[Any]], counted: Sequence[Comparison[Any]]
) -> Iterator[str]:
    for each in every:
        yield from each.notes
        if each in usable:
            yield from (f"left out {cause}" for cause in each.lacking())
        else:
            yield f"{'; '.join(each.lacking())}, so the answer rests on the {usable[0].modality}"
        if counted and each in usable and each not in counted:
            remedy = f"so the LLR rests on the {counted[0].modality}; `sameone models` says how to calibrate it"
            yield f"the {each.modality} model has no calibration, {remedy}"
    for name in sorted(usable[0].enrolled.keys() & usable[1].enrolled.keys()) if len(usable) == 2 else ():
        voice, face = (each.people(name).get(each.enrolled[name]) for each in usable)
        heard = f" ({voice.where()})" if voice else ""
        yield (
            f"in {usable[0].names[name]}, the voice{heard} and the face ({face and face.where()}) were taken for one "
            "person; if the voice is the filmer's, put ::modality=face after the file's name"
        )
    if usable[0].found.model.startswith("builtin@"):
        yield _BUILTIN
