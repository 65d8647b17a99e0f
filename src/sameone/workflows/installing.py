"""Lists, downloads and installs models, and calibrates each as it is installed."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from sameone.corpus.data import Place, as_list
from sameone.corpus.evaluation import TRACK_OF
from sameone.corpus.listing import read_folder
from sameone.errors import InputError, unknown_name
from sameone.media.contents import Modality
from sameone.models import store, vision
from sameone.models.catalogue import CATALOGUE, REFERENCE_FACES, REFERENCE_SPEECH
from sameone.models.installing import install
from sameone.models.store import SYSTEM, Model
from sameone.runtime.work import Progress, Work
from sameone.workflows.calibrating import Reference, calibrated, read_references
from sameone.workflows.reference import simulated

_BUILTIN = {"summary": "Sameone's own small voice model", "licence": "Apache-2.0"}


def list_models() -> list[dict[str, Any]]:
    """The catalogue and whatever else is installed, with each model's licence, size and state."""
    installed, defaults, rows = store.installed(), [], []
    for modality in TRACK_OF:
        with suppress(InputError):
            defaults.append(store.find_model("", modality).name)
    for name in {**{name: None for name in installed if name == store.BUILTIN.name}, **CATALOGUE, **installed}:
        entry, model = CATALOGUE.get(name), installed.get(name)
        row: dict[str, Any] = {"name": name}
        if entry:
            row |= {key: getattr(entry, key) for key in ("kind", "summary", "licence", "megabytes")}
        elif model:
            row |= {"kind": model.kind, "summary": "added from a file", "licence": "unknown"}
            row |= _BUILTIN if model.folder == store.BUILTIN else {}
            row["megabytes"] = round(sum(file.stat().st_size for file in model.folder.glob("*.*")) / 1e6)
        row["state"] = "not installed" if not model else "calibrated" if model.calibrated else "installed"
        rows.append(row | {"recommended": bool(entry and entry.recommended), "default": name in defaults})
    return rows


def _finish(
    models: Sequence[Model],
    references: Mapping[Modality, Reference],
    faults: dict[str, str],
    work: Work,
    public: Mapping[Modality, Reference],
) -> list[dict[str, Any]]:
    """The user's `references` calibrate a model anew, and the `public` ones only one that has no calibration."""
    left_out = {}
    for model, modality in ((model, modality) for modality in TRACK_OF for model in models if model.kind == modality):
        if modality == "voice":  # so that the first `verify` finds it compiled
            model.network(threads=work.cores)
        else:
            vision.picture_network(model, vision.resolve(model, "auto"), work.cores)
        left_out[model.name] = {what: why for what, why in faults.items() if modality in what}
        if reference := references.get(modality) or (not model.calibrated and public.get(modality)):
            system = calibrated(reference, modality, work, model.name)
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
    """Installs from disk. Each model is calibrated, or calibrated anew, if `reference` holds its modality."""
    paths, work = [Path(file) for file in as_list(files)], Work(jobs, progress=progress)
    if name and len(paths) > 1:
        raise InputError("--name is for one file at a time")
    references = read_references(as_list(reference), list(TRACK_OF))
    return _finish([install(path, name, front_end) for path in paths], *references, work, {})


def _wanted(names: Sequence[Place], non_commercial: bool) -> list[str]:
    """`mtcnn` stands for its three networks, and a face model brings the usual detector."""
    asked = [str(name).lower() for name in names] or [name for name, entry in CATALOGUE.items() if entry.recommended]
    wanted = [
        each
        for name in asked
        for each in ([key for key in CATALOGUE if key.startswith("mtcnn-")] if name == "mtcnn" else [name])
    ]
    for name in set(wanted) - CATALOGUE.keys() - {store.BUILTIN.name}:
        raise unknown_name("model", name, CATALOGUE)
    wanted += ["yunet"] if any(CATALOGUE[name].kind == "face" for name in wanted if name in CATALOGUE) else []
    for entry in (CATALOGUE[name] for name in wanted if name not in store.installed()):
        if entry.non_commercial and not non_commercial:
            raise InputError(f"{entry.name} is not for commercial use ({entry.licence}); agree with --non-commercial")
        if not entry.download.sha256:
            raise InputError(f"no checksum of {entry.name} is on record, so it is not downloaded; {entry.by_hand}")
    return [name for name in dict.fromkeys(wanted) if name in CATALOGUE]


def get_models(
    names: str | Sequence[str] = (),
    *,
    reference: Place | Sequence[Place] = (),
    non_commercial: bool = False,
    research_data: bool = False,
    jobs: int | None = None,
    progress: Progress | None = None,
) -> list[dict[str, Any]]:
    """Downloads models (the recommended ones by default), and public data to calibrate on unless given some.

    The public faces are for research only, and are fetched only with `research_data`.
    """
    from sameone.models.downloads import fetch

    wanted, places, work = _wanted(as_list(names), non_commercial), as_list(reference), Work(jobs, progress=progress)
    given, faults = read_references(places, list(TRACK_OF))
    models = [store.installed().get(name) or install(fetch(CATALOGUE[name].download, progress)) for name in wanted]
    lacking = {model.kind for model in models if not model.calibrated} - given.keys()
    if "voice" in lacking and "every voice" in faults:  # rather than calibrate on other people than were asked for
        raise InputError(faults["every voice"])
    public: dict[Modality, Reference] = {}
    if "voice" in lacking:
        subsets = [folder for each in REFERENCE_SPEECH for folder in fetch(each, progress).glob("LibriSpeech/dev-*")]
        found = [replace(each, id=f"{folder.name}/{each.id}") for folder in subsets for each in read_folder(folder)]
        public["voice"] = Reference(simulated(found, "voice"), "LibriSpeech dev-clean and dev-other")
    if "face" in lacking and research_data:
        photos = read_folder(fetch(REFERENCE_FACES, progress) / "lfw")
        photos = [replace(each, labels={**each.labels, "session": each.id}) for each in photos]
        public["face"] = Reference(simulated(photos, "face"), "Labeled Faces in the Wild")
    return _finish(models, given, faults, work, public)
