"""The commands that index and search an archive."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import sameone
from sameone.cli import options
from sameone.cli.output import list_files, list_remarks, progress_bar, remark, show, table
from sameone.report.wording import chance_text, clock_text
from sameone.workflows.answer import DECISIVE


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
    top: options.Top = 200,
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


COMMANDS = (index, search)
