"""One trial, from any recordings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sameone.corpus.data import Place
from sameone.corpus.evaluation import TRACK_OF, Track
from sameone.corpus.segments import Segment
from sameone.errors import InputError, MediaError
from sameone.media.contents import Modality, modalities
from sameone.media.recording import Source
from sameone.runtime.work import Precision, Work
from sameone.storage.files import check_new_file
from sameone.system.base import System
from sameone.system.fitting import gather
from sameone.system.tracks import ByTrack, for_track
from sameone.workflows.answer import DECISIVE, Answer
from sameone.workflows.choosing import SystemChoice, choose_system, default_system
from sameone.workflows.comparison import TEST, Comparison, Faces, Voices, trial
from sameone.workflows.deciding import decided
from sameone.workflows.inputs import Input

_COMPARISONS: dict[Modality, type[Voices] | type[Faces]] = {"voice": Voices, "face": Faces}
_HELD = {"voice": "sound", "face": "pictures"}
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
    enroll: Source | Input | list[Source | Input],
    test: Source | Input,
    *,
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
    """
    if not different_below < same_above:
        raise InputError("the LLR for `different` must be below the LLR for `same`")
    inputs = {f"enroll{n}": Input.of(each) for n, each in enumerate(enroll if isinstance(enroll, list) else [enroll])}
    if not inputs:
        raise InputError("there is no recording to enroll")
    inputs[TEST] = Input.of(test)
    segments = [each.segment(name) for name, each in inputs.items()]
    if report is not None:
        check_new_file(
            Path(report), *(Path(each.sound.content) for each in segments if isinstance(each.sound.content, str))
        )
    held = {segment.id: _held(segment) for segment in segments}  # a bad file is named before any model is loaded
    work = Work(jobs, "float32" if report else precision, device=device, exhibits=report is not None, memo={})
    models: dict[Modality, str | None] = {"voice": voice_model, "face": face_model}
    case = _examined(inputs, segments, held, system, models, work, (same_above, different_below))
    if report is not None:
        from sameone.workflows.casefile import write_case

        options = {"system": system, "voice-model": voice_model, "face-model": face_model}
        write_case(Path(report), case, inputs, options, (same_above, different_below))
    return case.answer


def _held(segment: Segment) -> set[Modality]:
    found = modalities(segment.sound)
    if segment.modality and segment.modality not in found:
        raise MediaError(segment.sound.name, f"it has no {_HELD[segment.modality]}")
    return {segment.modality} if segment.modality else found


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
) -> Case:
    enrolled: set[Modality] = set().union(*(held[name] for name in held if name != TEST))
    shared, notes = [modality for modality in _COMPARISONS if modality in enrolled & held[TEST]], list[str]()
    chosen, systems = _systems(system, models, shared, notes)
    if not shared:
        sides = f"the enrollment has only {_HELD[min(enrolled)]}, and the test only {_HELD[min(held[TEST])]}"
        reason = f"there is nothing in common to compare: {sides}. Add a sample of the same kind with --enroll"
        return Case(Answer("inconclusive", None, reason, (chosen or default_system()).fingerprint()), segments, ())
    for modality in (enrolled | held[TEST]).difference(shared):
        side = "test" if modality in enrolled else "enrollment"
        notes.append(f"no {modality} was given in the {side}, so the answer rests on the {shared[0]}")
    every = [
        _COMPARISONS[modality](each, inputs, [s for s in segments if modality in held[s.id]], work)
        for modality, each in systems.items()
    ]
    _check_read(every)
    for comparison in every:
        comparison.settle()
    tracks: dict[Track, System] = {TRACK_OF[modality]: each for modality, each in systems.items()}
    fingerprint = (chosen or ByTrack.of(tracks)).fingerprint()
    usable = [each for each in every if each.enrolled and each.tests]
    notes += dict.fromkeys(
        f"{each.sound.name} was read only in part: {why}" for each in segments for why in each.sound.faults
    )
    if not usable:
        reason = ". ".join(f"{'; '.join(_lacking(each))}. {_NEEDS[each.modality]}" for each in every)
        return Case(Answer("inconclusive", None, reason, fingerprint, notes=tuple(notes)), segments, ())
    evidence: dict[str, Any] = {each.modality: each.weigh() for each in usable}
    counted = [each for each in usable if each.system.calibrated]
    llr, fusion, bounds = None, None, (0.0, 0.0)
    if len(counted) == 2:
        fusion = for_track(chosen or ByTrack.of(tracks), "audio-visual")
        ids = (
            [name for each in counted for name in each.enrolled.values()],
            [name for each in counted for name in each.tests],
        )
        llr, bounds = float(trial(fusion, gather(fusion, list(segments), work), *ids).values[0]), fusion.bounds
    elif counted:
        llr, bounds = evidence[counted[0].modality].llr, counted[0].system.bounds
    notes += _remarks(every, usable, counted)
    answer = Answer("inconclusive", llr, None, fingerprint, **evidence, notes=tuple(notes))
    incomplete: list[str] = [each.modality for each in usable if not each.everyone_usable]
    return Case(decided(answer, incomplete, bounds, *thresholds), segments, usable, fusion)


def _check_read(comparisons: Sequence[Comparison[Any]]) -> None:
    """A file is refused if nothing that is wanted from it can be read."""
    for comparison in comparisons:
        for name, cause in comparison.found.unreadable.items():
            if all(name in each.found.unreadable or name not in each.names for each in comparisons):
                raise MediaError(comparison.names[name], cause)


def _lacking(comparison: Comparison[Any]) -> list[str]:
    causes = {**comparison.found.empty, **comparison.found.unreadable}
    return [f"{comparison.names[name]}: {why}" for name, why in causes.items()]


def _remarks(
    every: Sequence[Comparison[Any]], usable: Sequence[Comparison[Any]], counted: Sequence[Comparison[Any]]
) -> Iterator[str]:
    for each in every:
        yield from each.notes
        if each in usable:
            yield from (f"left out {cause}" for cause in _lacking(each))
        else:
            yield f"{'; '.join(_lacking(each))}, so the answer rests on the {usable[0].modality}"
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
