"""The commands for a gallery's people."""

import sys
from typing import Annotated

from typer import Argument, Option, confirm

import sameone
from sameone.cli import options
from sameone.cli.output import list_files, printable, progress_bar, show, table
from sameone.report.wording import chance_text
from sameone.workflows.answer import DECISIVE

Name = Annotated[str, Argument(metavar="NAME", help="Letter case does not tell two people apart.")]


def _samples(person: dict[str, object]) -> str:
    return f"samples: {person['voice_samples']} voice ({person['seconds']:.0f} s), {person['face_samples']} face"


def enroll(
    name: Name,
    files: Annotated[list[str], Argument(metavar="FILE...", help="Recordings or photos, narrowed as for verify.")],
    gallery: options.Gallery = None,
    add: Annotated[bool, Option("--add", help="Give more samples to someone who is enrolled.")] = False,
    force: Annotated[bool, Option("--force", help="Take a sample that is plainly someone else.")] = False,
    system: options.System = None,
    voice_model: options.VoiceModel = None,
    face_model: options.FaceModel = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Add a person to the gallery."""
    person = sameone.enroll(
        name,
        [*files],
        gallery=gallery,
        add=add,
        force=force,
        system=system,
        voice_model=voice_model,
        face_model=face_model,
        precision=precision,
        device=device,
        jobs=jobs,
    )
    show(
        as_json,
        person,
        f"Enrolled {person['name']}; {_samples(person)}",
        *(f"Note: {note}" for note in person["notes"]),
    )


def identify(
    file: Annotated[str, Argument(metavar="FILE", help="A recording or a photo, narrowed as for verify.")],
    gallery: options.Gallery = None,
    top: options.Top = 10,
    same_above: options.SameAbove = DECISIVE,
    different_below: options.DifferentBelow = -DECISIVE,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Who in the gallery, if anyone, is this?"""
    found = sameone.identify(
        file,
        gallery=gallery,
        top=top,
        same_above=same_above,
        different_below=different_below,
        precision=precision,
        device=device,
        jobs=jobs,
    )
    headline = {"same": f"same: {found.name}", "different": "nobody here"}.get(
        found.decision, f"inconclusive: {found.reason}"
    )
    rows = [[each.name, f"{each.llr:.2f}", each.decision, chance_text(each.chance_hits)] for each in found.matches]
    lines = table([["Name", "LLR", "Decision", "By chance"], *rows]) if rows else []
    show(as_json, found.to_dict(), headline, *lines, *(f"Note: {note}" for note in found.notes))


def people(gallery: options.Gallery = None, as_json: options.Json = False) -> None:
    """List the people in the gallery."""
    listed = sameone.people(gallery=gallery)
    lines = table([[each["name"], _samples(each)] for each in listed], numeric=False)
    show(as_json, {"people": listed}, *(lines or ["Nobody is enrolled"]))


def forget(
    name: Name,
    gallery: options.Gallery = None,
    purge: Annotated[
        bool | None, Option("--purge/--no-purge", help="Also delete their appearances from the index.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Delete a person, and leave no trace of their name or vectors."""
    if (
        purge is None
        and sys.stdin.isatty()
        and (count := sameone.forget(name, gallery=gallery, dry_run=True)["appearances"])
    ):
        purge = confirm(
            f"{printable(name)} appears {count:,} times in the archive. Purge those from the index too?", err=True
        )
    done = sameone.forget(name, gallery=gallery, purge=bool(purge))
    lines = [f"Forgot {done['name']}"]
    if done["purged"]:
        why = "" if purge else ", as copies of their enrolled samples"
        lines.append(f"Appearances purged from the index{why}: {done['purged']:,}")
    if done["appearances"]:
        lines.append(
            f"Appearances of theirs still in the index: {done['appearances']:,}; `sameone purge FILE` deletes them"
        )
    show(as_json, done, *lines)


def purge(
    files: Annotated[list[str], Argument(metavar="FILE...", help="Recordings or photos of one person.")],
    gallery: options.Gallery = None,
    as_json: options.Json = False,
) -> None:
    """Delete a person's appearances from the index. Their files are left alone."""
    done = sameone.purge([*files], gallery=gallery)
    show(as_json, done, f"Appearances purged from the index: {done['purged']:,}")


def rebuild(
    output: options.Output,
    gallery: options.Gallery = None,
    system: options.System = None,
    voice_model: options.VoiceModel = None,
    face_model: options.FaceModel = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Make the gallery again with another model or calibration, in a new file."""
    with progress_bar() as progress:
        done = sameone.rebuild(
            output,
            gallery=gallery,
            system=system,
            voice_model=voice_model,
            face_model=face_model,
            precision=precision,
            device=device,
            jobs=jobs,
            progress=progress,
        )
    lines = [
        f"{name}{', who is left out' * (name in done['people_lost'])}: {why}"
        for name, why in done["sources_gone"].items()
    ]
    show(
        as_json,
        done,
        f"Wrote {output}; people: {done['people']:,}",
        *(["Sources that are gone:", *lines] if lines else []),
    )
    list_files("Indexed files that are gone", dict.fromkeys(done["files_gone"], "index its folder once it is back"))


COMMANDS = (enroll, identify, people, forget, purge, rebuild)
