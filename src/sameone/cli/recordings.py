"""The commands that take recordings."""

import math
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

import sameone
from sameone.cli import options
from sameone.cli.output import answer_lines, list_files, list_remarks, progress_bar, remark, show
from sameone.workflows.answer import DECISIVE

Channel = Annotated[str | None, Option(metavar="N", help="Only this channel: 1, 2, A, B, left or right.")]
Times = Annotated[str | None, Option(metavar="RANGES", help="Only these times, such as 5-20,1:30-1:45.")]
Speaker = Annotated[int | None, Option(min=1, help="Only this speaker, numbered in order of first speaking.")]
Face = Annotated[int | None, Option(min=1, help="Only this face, numbered from the largest and most central.")]


def verify(
    enrollment: Annotated[str, Argument(metavar="ENROLL", help="A recording or a photo of the person.")],
    test: Annotated[str | None, Argument(metavar="TEST", help="The recording or photo in question.")] = None,
    name: Annotated[str | None, Option(help="An enrolled person, in place of ENROLL.")] = None,
    gallery: options.Gallery = None,
    allow_several: Annotated[
        bool, Option("--allow-several", help="With --name: accept a test of several people.")
    ] = False,
    enroll: Annotated[
        list[str] | None, Option(metavar="FILE", help="Another sample of the person. Repeatable.")
    ] = None,
    enroll_channel: Channel = None,
    enroll_times: Times = None,
    enroll_speaker: Speaker = None,
    enroll_face: Face = None,
    enroll_modality: options.Modality = None,
    test_channel: Channel = None,
    test_times: Times = None,
    test_speaker: Speaker = None,
    test_face: Face = None,
    test_modality: options.Modality = None,
    same_above: options.SameAbove = DECISIVE,
    different_below: options.DifferentBelow = -DECISIVE,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a case report, in float32.")] = None,
    system: options.System = None,
    voice_model: options.VoiceModel = None,
    face_model: options.FaceModel = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Is the person in ENROLL to be heard or seen in TEST?

    Any file can be narrowed after its name, as in call.wav::channel=2::times=5-20::speaker=1,
    group.jpg::face=2 or clip.mp4::modality=face.
    """
    if test is None and name is None:
        raise BadParameter("give ENROLL and TEST, or --name NAME and TEST", param_hint="TEST")
    first = sameone.Input(enrollment, enroll_channel, enroll_times, enroll_speaker, enroll_face, enroll_modality)
    answer = sameone.verify(
        [*([first] if test is not None else []), *(enroll or ())],
        sameone.Input(
            enrollment if test is None else test, test_channel, test_times, test_speaker, test_face, test_modality
        ),
        name=name,
        gallery=gallery,
        allow_several=allow_several,
        system=system,
        voice_model=voice_model,
        face_model=face_model,
        same_above=same_above,
        different_below=different_below,
        report=report,
        precision=precision,
        device=device,
        jobs=jobs,
    )
    show(as_json, answer.to_dict(), *answer_lines(answer))
    remark(f"Wrote the case report to {report}" if report else None)


def embed(
    data: Annotated[str, Argument(metavar="DATA", help="A folder, a segment table, a NIST package or one file.")],
    output: options.Output,
    appearances: Annotated[bool, Option("--appearances", help="Also store each channel, voice or face.")] = False,
    modality: options.Modality = None,
    system: options.System = None,
    voice_model: options.VoiceModel = None,
    face_model: options.FaceModel = None,
    vad: options.Vad = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Write an embedding for each segment, as .npz or as Kaldi's .ark with .scp."""
    with progress_bar() as progress:
        found = sameone.embed(
            data,
            output,
            appearances=appearances,
            modality=modality,
            system=system,
            voice_model=voice_model,
            face_model=face_model,
            vad=vad,
            precision=precision,
            device=device,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    count, size = len(found.starts()), found.vectors.shape[1]
    result = {"output": str(output), "segments": count, "dimensions": size, "model": found.model}
    failures = {"no_speech": found.empty, "unreadable": found.unreadable, "partial": found.partial}
    show(as_json, result | failures, f"Wrote {count:,} embeddings of {size} dimensions to {output}")
    list_files(f"Files without {'a usable face' if 'face' in found.columns else 'enough speech'}", found.empty)
    list_files("Files that were read only in part", found.partial)
    list_files("Files that cannot be read", found.unreadable)
    if found.unreadable:
        raise Exit(2)


def diarize(
    file: Annotated[str, Argument(metavar="FILE", help="A recording or a video.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Where to write; standard output by default.")] = None,
    system: options.System = None,
    voice_model: options.VoiceModel = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Who speaks when? Writes RTTM."""
    found = sameone.diarize(
        file, output, system=system, voice_model=voice_model, precision=precision, device=device, jobs=jobs
    )
    if as_json or (found.turns and not output):
        show(as_json, found.to_dict(), *found.rttm().splitlines())
    choices = [
        f"{each['label']}, {each['seconds']:.0f} s: {file}::channel={each['channel']}::speaker={each['speaker']}"
        for each in found.speakers
    ]
    list_remarks("To enroll or verify one of them", choices)
    list_remarks("Notes", found.notes)


def show_system(system: "sameone.System", output: Path, as_json: bool) -> None:
    bounds = [bound if math.isfinite(bound) else None for bound in system.bounds]
    result = {"output": str(output), "system": system.fingerprint(), "calibrated": system.calibrated}
    lines = [f"Wrote the system to {output}"]
    for track, each in system.tracks().items() if system.calibrated else ():
        span = f"LLRs lie between {each.bounds[0]:.1f} and {each.bounds[1]:.1f}"
        lines.append(f"Calibrated on {each.reference_}; its {track} {span}")
    show(as_json, result | {"reference": system.reference_, "bounds": bounds, "left_out": system.left_out}, *lines)
    list_files("Files left out", system.left_out)
    list_remarks("Departures from the recipe", system.stand_ins)


def calibrate(
    data: Annotated[list[str], Argument(metavar="DATA...", help="Recordings or photos, labelled by person.")],
    output: options.Output,
    matched: Annotated[bool, Option("--matched", help="What you verify will come from this same population.")] = False,
    modality: options.Modality = None,
    voice_model: options.VoiceModel = None,
    face_model: options.FaceModel = None,
    vad: options.Vad = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Make a system for `verify --system` from your own recordings or photos."""
    with progress_bar() as progress:
        system = sameone.calibrate(
            data,
            output,
            matched=matched,
            modality=modality,
            voice_model=voice_model,
            face_model=face_model,
            vad=vad,
            precision=precision,
            device=device,
            jobs=jobs,
            progress=progress,
        )
    show_system(system, output, as_json)


COMMANDS = (verify, embed, diarize, calibrate)
