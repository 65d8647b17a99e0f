"""Lists, downloads and installs models, and calibrates each as it is installed."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from sameone.corpus.data import Place, as_list, described
from sameone.corpus.listing import read_folder
from sameone.corpus.segments import Segment
from sameone.errors import InputError, unknown_name
from sameone.models import store
from sameone.models.catalogue import CATALOGUE, REFERENCE_SPEECH
from sameone.models.installing import install
from sameone.models.store import SYSTEM, Model
from sameone.runtime.work import Progress, Work
from sameone.workflows.calibrating import calibrated, read_reference
from sameone.workflows.reference import simulated


def list_models() -> list[dict[str, Any]]:
    """The catalogue and whatever else is installed, with each model's licence, size and state."""
    installed = store.installed()
    default = store.find_model("").name if any(model.kind == "voice" for model in installed.values()) else None
    rows = []
    for name in {**CATALOGUE, **installed}:
        entry, model = CATALOGUE.get(name), installed.get(name)
        stored = round(sum(file.stat().st_size for file in model.folder.glob("*.*")) / 1e6) if model else 0
        rows.append(
            {
                "name": name,
                "kind": entry.kind if entry else "voice",
                "summary": entry.summary if entry else "added from a file",
                "licence": entry.licence if entry else "unknown",
                "megabytes": entry.megabytes if entry else stored,
                "state": "not installed" if not model else "calibrated" if model.calibrated else "installed",
                "recommended": bool(entry and entry.recommended),
                "default": name == default,
            }
        )
    return rows


def _finish(models: list[Model], reference: list[Segment], name: str, work: Work, redo: bool) -> list[dict[str, Any]]:
    left_out = {}
    for model in models:
        if model.kind == "voice":
            model.network(threads=work.cores)  # so that the first `verify` finds it compiled
            if reference and (redo or not model.calibrated):
                system = calibrated(reference, name, work, model.name)
                system.save(model.folder / SYSTEM)
                left_out[model.name] = system.left_out
    names = {model.name for model in models}
    return [row | {"left_out": left_out.get(row["name"], {})} for row in list_models() if row["name"] in names]


def add_models(
    files: Place | Sequence[Place],
    *,
    reference: Place | Sequence[Place] = (),
    name: str | None = None,
    front_end: str | None = None,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> list[dict[str, Any]]:
    """Installs from disk. Voice models are calibrated, or calibrated anew, if there is a `reference`."""
    paths, places, work = [Path(file) for file in as_list(files)], as_list(reference), Work(jobs, progress=progress)
    if name and len(paths) > 1:
        raise InputError("--name is for one file at a time")
    recordings = read_reference(places) if places else []
    return _finish([install(path, name, front_end) for path in paths], recordings, described(places), work, redo=True)


def get_models(
    names: str | Sequence[str] = (),
    *,
    reference: Place | Sequence[Place] = (),
    non_commercial: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> list[dict[str, Any]]:
    """Downloads models (the recommended ones by default), and public speech to calibrate on unless given some."""
    from sameone.models.downloads import fetch

    wanted = [str(name).lower() for name in as_list(names)] or [k for k, e in CATALOGUE.items() if e.recommended]
    for name in set(wanted) - CATALOGUE.keys():
        raise unknown_name("model", name, CATALOGUE)
    for entry in (CATALOGUE[name] for name in wanted if name not in store.installed()):
        if entry.non_commercial and not non_commercial:
            raise InputError(f"{entry.name} is not for commercial use ({entry.licence}); agree with --non-commercial")
        if not entry.download.sha256:
            raise InputError(
                f"no checksum of {entry.name} is on record, so it is not downloaded; get {entry.download.file} from "
                f"{entry.download.page}, and run `sameone models add FILE --name {entry.name}`"
            )
    places, work = as_list(reference), Work(jobs, progress=progress)
    recordings, population = read_reference(places) if places else [], described(places)
    models = [store.installed().get(name) or install(fetch(CATALOGUE[name].download, progress)) for name in wanted]
    if not places and any(model.kind == "voice" and not model.calibrated for model in models):
        subsets = [folder for each in REFERENCE_SPEECH for folder in fetch(each, progress).glob("LibriSpeech/dev-*")]
        found = [replace(each, id=f"{folder.name}/{each.id}") for folder in subsets for each in read_folder(folder)]
        recordings, population = simulated(found), "LibriSpeech dev-clean and dev-other"
    return _finish(models, recordings, population, work, redo=bool(places))
