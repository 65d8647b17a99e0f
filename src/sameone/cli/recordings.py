"""The commands that take recordings."""

import math
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

import sameone
from sameone.cli import options
from sameone.cli.output import answer_lines, list_files, progress_bar, show

if TYPE_CHECKING:
    from pathlib import Path

Channel = Annotated[str | None, Option(metavar="N", help="Only this channel: 1, 2, A, B, left or right.")]
Times = Annotated[str | None, Option(metavar="RANGES", help="Only these times, such as 5-20,1:30-1:45.")]
Speaker = Annotated[int | None, Option(min=1, help="Only this speaker, numbered in order of first speaking.")]


def verify(
    enrollment: Annotated[str, Argument(metavar="ENROLL", help="A recording of the person.")],
    test: Annotated[str, Argument(metavar="TEST", help="The recording in question.")],
    enroll: Annotated[
        list[str] | None, Option(metavar="FILE", help="Another sample of the person. Repeatable.")
    ] = None,
    enroll_channel: Channel = None,
    enroll_times: Times = None,
    enroll_speaker: Speaker = None,
    test_channel: Channel = None,
    test_times: Times = None,
    test_speaker: Speaker = None,
    same_above: Annotated[float, Option(metavar="LLR", show_default="ln 100", help="For `same`.")] = math.log(100),
    different_below: Annotated[
        float, Option(metavar="LLR", show_default="-ln 100", help="For `different`.")
    ] = -math.log(100),
    system: options.System = None,
    voice_model: options.VoiceModel = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Is the person in ENROLL to be heard in TEST?

    Any file can be narrowed after its name, as in call.wav::channel=2::times=5-20::speaker=1.
    """
    answer = sameone.verify(
        [sameone.Input(enrollment, enroll_channel, enroll_times, enroll_speaker), *(enroll or ())],
        sameone.Input(test, test_channel, test_times, test_speaker),
        system=system,
        voice_model=voice_model,
        same_above=same_above,
        different_below=different_below,
        precision=precision,
        device=device,
        jobs=jobs,
    )
    show(as_json, answer.to_dict(), *answer_lines(answer))


def embed(
    data: Annotated[str, Argument(metavar="DATA", help="A folder, a segment table, a NIST package or one file.")],
    output: options.Output,
    appearances: Annotated[bool, Option("--appearances", help="Also store each channel and each voice in it.")] = False,
    system: options.System = None,
    voice_model: options.VoiceModel = None,
    vad: options.Vad = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Write an embedding for each segment, as .npz or as Kaldi's .ark with .scp."""
    with progress_bar() as progress:
        found = sameone.embed(
            data,
            output,
            appearances=appearances,
            system=system,
            voice_model=voice_model,
            vad=vad,
            precision=precision,
            device=device,
            jobs=jobs,
            progress=progress,
        )
    count, size = len(found.starts()), found.vectors.shape[1]
    result = {"output": str(output), "segments": count, "dimensions": size, "model": found.model}
    failures = {"no_speech": found.empty, "unreadable": found.unreadable}
    show(as_json, result | failures, f"Wrote {count:,} embeddings of {size} dimensions to {output}")
    list_files("Files without enough speech", found.empty)
    list_files("Files that cannot be read", found.unreadable)
    if found.unreadable:
        raise Exit(2)


def show_system(system: "sameone.System", output: "Path", as_json: bool) -> None:
    bounds = [bound if math.isfinite(bound) else None for bound in system.bounds]
    result = {"output": str(output), "system": system.fingerprint(), "calibrated": system.calibrated}
    lines = [f"Wrote the system to {output}"]
    if system.calibrated:
        lines.append(
            f"Calibrated on {system.reference_}; its LLRs lie between {system.bounds[0]:.1f} and {system.bounds[1]:.1f}"
        )
    show(as_json, result | {"reference": system.reference_, "bounds": bounds, "left_out": system.left_out}, *lines)
    list_files("Files left out", system.left_out)


def calibrate(
    data: Annotated[list[str], Argument(metavar="DATA...", help="Recordings, labelled by person and session.")],
    output: options.Output,
    matched: Annotated[bool, Option("--matched", help="What you verify will come from this same population.")] = False,
    voice_model: options.VoiceModel = None,
    vad: options.Vad = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Make a system for `verify --system` from your own recordings."""
    with progress_bar() as progress:
        system = sameone.calibrate(
            data,
            output,
            matched=matched,
            voice_model=voice_model,
            vad=vad,
            precision=precision,
            device=device,
            jobs=jobs,
            progress=progress,
        )
    show_system(system, output, as_json)


COMMANDS = (verify, embed, calibrate)
