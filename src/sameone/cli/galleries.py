"""The commands that use a gallery: its people and its archive."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option, confirm

import sameone
from sameone.cli import options
from sameone.cli.output import list_files, list_remarks, printable, progress_bar, remark, show, table
from sameone.report.wording import chance_text, clock_text
from sameone.workflows.answer import DECISIVE

Name = Annotated[str, Argument(metavar="NAME", help="Letter case does not tell two people apart.")]
Top = Annotated[int, Option(min=1, help="The most matches to list.")]


def _samples(person: dict[str, object]) -> str:
    voices = f"{person['voice_samples']} voice ({person['seconds']:.0f} s)"
    return f"{voices} and {person['face_samples']} face samples"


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
    show(as_json, person, f"{person['name']} has {_samples(person)}", *(f"Note: {note}" for note in person["notes"]))


def identify(
    file: Annotated[str, Argument(metavar="FILE", help="A recording or a photo, narrowed as for verify.")],
    gallery: options.Gallery = None,
    top: Top = 10,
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
    lines = [f"Forgot {done['name']}" + (f", and purged {done['purged']:,} appearances" if done["purged"] else "")]
    if done["appearances"]:
        lines.append(
            f"The index still has {done['appearances']:,} appearances of theirs; `sameone purge FILE` deletes them"
        )
    show(as_json, done, *lines)


def purge(
    files: Annotated[list[str], Argument(metavar="FILE...", help="Recordings or photos of one person.")],
    gallery: options.Gallery = None,
    as_json: options.Json = False,
) -> None:
    """Delete a person's appearances from the index. Their files are left alone."""
    done = sameone.purge([*files], gallery=gallery)
    show(as_json, done, f"Purged {done['purged']:,} appearances")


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
        f"Wrote {done['people']:,} people to {output}",
        *(["Sources that are gone:", *lines] if lines else []),
    )
    list_files("Indexed files that are gone", dict.fromkeys(done["files_gone"], "index its folder once it is back"))


def index(
    folder: Annotated[Path, Argument(metavar="FOLDER", help="Calls, videos and photos, at any depth.")],
    gallery: options.Gallery = None,
    prune: Annotated[bool, Option("--prune", help="Drop missing files even if their disk seems unplugged.")] = False,
    system: options.System = None,
    voice_model: options.VoiceModel = None,
    face_model: options.FaceModel = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
) -> None:
    """Store each voice and face in a folder, or bring that up to date."""
    with progress_bar() as progress:
        done = sameone.index(
            folder,
            gallery=gallery,
            prune=prune,
            system=system,
            voice_model=voice_model,
            face_model=face_model,
            precision=precision,
            device=device,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    counts = ", ".join(f"{done[kind]:,} {kind}" for kind in ("added", "changed", "moved", "deleted", "unchanged"))
    show(
        as_json,
        done,
        f"Files: {counts}",
        f"Decoded {done['decoded']:,}, and found {done['voices']:,} voices and {done['faces']:,} faces",
    )
    list_files("Files that cannot be read", done["unreadable"])
    list_files("Files that were read only in part", done["partial"])
    list_files("Missing files that were kept", dict.fromkeys(done["offline"], "its disk may be unplugged; see --prune"))
    list_remarks("Notes", done["notes"])


def search(
    query: Annotated[str | None, Argument(metavar="QUERY", help="A recording, a photo or an enrolled name.")] = None,
    name: Annotated[str | None, Option(help="An enrolled name, in place of QUERY.")] = None,
    gallery: options.Gallery = None,
    modality: options.Modality = None,
    top: Top = 200,
    least_llr: Annotated[float, Option(metavar="LLR", help="The weakest evidence to list.")] = 0.0,
    same_above: options.SameAbove = DECISIVE,
    different_below: options.DifferentBelow = -DECISIVE,
    csv: Annotated[Path | None, Option(metavar="FILE.csv", help="Also write the hits for a spreadsheet.")] = None,
    report: Annotated[Path | None, Option(metavar="FILE.html", help="Also write a page with thumbnails.")] = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
    as_json: options.Json = False,
) -> None:
    """Where in the archive does this person appear?"""
    found = sameone.search(
        query,
        name=name,
        gallery=gallery,
        modality=modality,
        top=top,
        least_llr=least_llr,
        same_above=same_above,
        different_below=different_below,
        csv=csv,
        report=report,
        precision=precision,
        device=device,
        jobs=jobs,
    )
    rows = [
        [
            hit.path,
            str(hit.channel or ""),
            f"{clock_text(hit.start)}-{clock_text(hit.end)}" if hit.end else "",
            hit.modality,
            f"{hit.llr:.2f}",
            hit.decision,
            chance_text(hit.chance_hits),
        ]
        for hit in found.matches
    ]
    lines = (
        table([["File", "Channel", "Time", "Modality", "LLR", "Decision", "By chance"], *rows]) if rows else ["No hits"]
    )
    sizes = " and ".join(f"{count:,} {modality}s" for modality, count in found.searched.items())
    lines.append(f"Among {sizes}, expect {chance_text(found.chance_hits)} `same` hits by chance")
    show(as_json, found.to_dict(), *lines, *(f"Note: {note}" for note in found.notes))
    remark("There are more hits; raise --top to list them" if found.more else None)


def serve(
    gallery: options.Gallery = None,
    host: Annotated[str, Option(help="The address to bind to.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any that is free.")] = 8000,
    token: Annotated[str | None, Option(envvar="SAMEONE_TOKEN", help="One is made if none is given.")] = None,
    allow_host: Annotated[list[str] | None, Option(metavar="NAME", help="A name that clients use. Repeatable.")] = None,
    max_megabytes: Annotated[float, Option(min=0.001, help="The largest request.")] = 200,
    max_seconds: Annotated[float, Option(min=1, help="The longest upload.")] = 1800,
    queue: Annotated[int, Option(min=0, help="Requests that may wait; further ones get 503.")] = 32,
    system: options.System = None,
    voice_model: options.VoiceModel = None,
    face_model: options.FaceModel = None,
    precision: options.Precision = "auto",
    device: options.Device = "cpu",
    jobs: options.Jobs = None,
) -> None:
    """Serve the same through HTTP, with a web page."""
    from importlib.util import find_spec

    if not all(map(find_spec, ("fastapi", "uvicorn", "python_multipart", "prometheus_client"))):
        raise sameone.InputError("`serve` needs FastAPI; install Sameone with its `server` extra")
    from sameone.server.running import run_server
    from sameone.server.settings import Settings

    settings = Settings(
        gallery,
        token or "",
        (host, *(allow_host or ())),
        max_megabytes,
        max_seconds,
        queue,
        system,
        voice_model,
        face_model,
        precision,
        device,
        jobs,
    )
    run_server(settings, host, port, lambda link: print(f"Sameone is at {link}", flush=True))


COMMANDS = (enroll, identify, people, forget, purge, rebuild, index, search, serve)
