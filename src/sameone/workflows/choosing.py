"""Finds the system that a user means."""

import os
from functools import lru_cache
from pathlib import Path

from sameone.corpus.appearances import check_same_model
from sameone.errors import InputError
from sameone.system.base import SYSTEM_FILE, System
from sameone.system.recipe import read_recipe

SystemChoice = System | str | os.PathLike[str]


@lru_cache(maxsize=4)
def _installed_system(file: Path, changed: int) -> System:
    return System.load(file.parent)


def default_system(voice_model: str | None = None) -> System:
    """The model's own calibration or, if it has none, raw cosine scores."""
    from sameone.models.store import SYSTEM, find_model

    model = find_model(voice_model or "")
    file = model.folder / SYSTEM / SYSTEM_FILE
    if model.calibrated:
        return _installed_system(file, file.stat().st_mtime_ns)
    return configured(read_recipe("cosine"), model.id)


def choose_system(system: SystemChoice | None, voice_model: str | None = None) -> System:
    """A system as it is, `cosine`, a system's or a run's folder, Kaldi's back end, or the default."""
    if system is None:
        return default_system(voice_model)
    if not isinstance(system, System):
        path = Path(system)
        if str(system) == "cosine" and not (path / SYSTEM_FILE).exists():
            return configured(read_recipe("cosine"), voice_model)
        if path.is_file() or (path / "plda").is_file():
            from sameone.system.kaldi import read_back_end

            return configured(read_back_end(path), voice_model)
        system = System.load(path)
    if voice_model:
        from sameone.models.store import find_model

        for extractor in system.extractors():
            check_same_model(getattr(extractor, "model", ""), find_model(voice_model).id)
    return system


def configured(system: System, voice_model: str | None = None, vad: str | None = None) -> System:
    """An unfitted system, with the command's choices in place of the recipe's."""
    for name, value in {"model": voice_model, "vad": vad}.items():
        extractors = [extractor for extractor in system.extractors() if name in extractor.settings()]
        if value and not extractors:
            raise InputError(f"no extractor in this recipe has a {name} to set")
        for extractor in extractors if value else ():
            setattr(extractor, name, value)
            extractor.__post_init__()
    return system
