"""Finds the system that a user means."""

import os
from functools import lru_cache
from pathlib import Path

from sameone.corpus.appearances import check_same_model
from sameone.corpus.data import Data, modality_of
from sameone.corpus.evaluation import MODALITIES, TRACK_OF, Track
from sameone.errors import InputError
from sameone.media.contents import Modality
from sameone.system.base import System, system_files
from sameone.system.recipe import load_recipe, read_recipe
from sameone.system.tracks import ByTrack, for_track

SystemChoice = System | str | os.PathLike[str]


@lru_cache(maxsize=4)
def _installed_system(folder: Path, changed: int) -> System:
    return System.load(folder)


def default_system(name: str | None = None, modality: Modality = "voice") -> System:
    """The model's own calibration or, if it has none, raw cosine scores."""
    from sameone.models.store import SYSTEM, find_model

    model = find_model(name or "", modality)
    if model.calibrated:
        return _installed_system(model.folder / SYSTEM, (model.folder / SYSTEM).stat().st_mtime_ns)
    return configured(read_recipe("cosine", TRACK_OF[modality]), model.id, face_model=model.id, strict=False)


def choose_system(
    system: SystemChoice | None,
    voice_model: str | None = None,
    face_model: str | None = None,
    track: Track | None = None,
) -> System:
    """A system as it is, `cosine`, a system's or a run's folder, Kaldi's back end, or the default.

    With a `track`, it is the system for that track alone.
    """
    models = {"voice": voice_model, "face": face_model}
    if system is None:
        defaults = {TRACK_OF[each]: default_system(models[each], each) for each in MODALITIES[track or "audio"]}
        system = ByTrack.of(defaults)
    elif not isinstance(system, System):
        system = _from_place(Path(system), voice_model, face_model)
    else:
        _check_models(system, voice_model, face_model)
    return for_track(system, track) if track else system


def system_for(
    data: Data, system: SystemChoice | None, voice_model: str | None, face_model: str | None, track: Track | None
) -> System:
    """Where no track is named, the system's only one, or else the one that suits the data."""
    if system is not None and not track:
        system = choose_system(system, voice_model, face_model)
        if len(system.tracks()) == 1:
            return next(iter(system.tracks().values()))
    track = track or ("visual" if face_model and not voice_model else TRACK_OF[modality_of(data)])
    return choose_system(system, voice_model, face_model, track)


def _from_place(path: Path, voice_model: str | None, face_model: str | None) -> System:
    if str(path) == "cosine" and not system_files(path):
        return configured(ByTrack.of(load_recipe("cosine").tracks), voice_model, face_model=face_model)
    if path.is_file() or (path / "plda").is_file():
        from sameone.system.kaldi import read_back_end

        return configured(read_back_end(path), voice_model)
    return _check_models(System.load(path), voice_model, face_model)


def _check_models(system: System, voice_model: str | None, face_model: str | None) -> System:
    for extractor in system.extractors():
        if name := voice_model if extractor.modality == "voice" else face_model:
            from sameone.models.store import find_model

            check_same_model(getattr(extractor, "model", ""), find_model(name, extractor.modality).id)
    return system


def configured(
    system: System,
    voice_model: str | None = None,
    vad: str | None = None,
    face_model: str | None = None,
    strict: bool = True,
) -> System:
    """An unfitted system, with the command's choices in place of the recipe's. Unless `strict`, some may not apply."""
    for modality, name, value in (
        ("voice", "model", voice_model),
        ("voice", "vad", vad),
        ("face", "model", face_model),
    ):
        extractors = [each for each in system.extractors() if each.modality == modality and name in each.settings()]
        if value and strict and not extractors:
            raise InputError(f"no {modality} extractor in this recipe has a {name} to set")
        for extractor in extractors if value else ():
            setattr(extractor, name, value)
            extractor.__post_init__()
    return system
