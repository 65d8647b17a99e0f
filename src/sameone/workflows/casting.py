"""Fills a recipe's places with the models at hand, and names each departure from it."""

from collections.abc import Iterator, Sequence

from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Data, open_to
from sameone.errors import InputError
from sameone.media.contents import Modality
from sameone.system.base import System
from sameone.voice.base import Extractor, NetworkExtractor

_FINDERS = {"detector": ("mtcnn", "mtcnn-onet", "yunet"), "pose": ("hopenet", "hopenet", "landmarks")}


def _recast(extractor: Extractor, model: str | None, training: Data | None) -> Iterator[str]:
    settings, media = extractor.settings(), [] if training is None or isinstance(training, Appearances) else training
    if isinstance(extractor, NetworkExtractor) and extractor.trains:
        if extractor.modality == "voice" or any(each.modality == "face" for each in media):
            return
        yield f"the face network {extractor.title()} was not trained, since --train holds no photos"
        vars(extractor)["config"] = ""
    if model and "model" in settings:
        if settings["model"] and settings["model"] != model:
            yield f"{model} stood in for {settings['model']}"
        vars(extractor)["model"] = model
        from sameone.models import store

        for name, (wanted, file, usual) in _FINDERS.items():
            if settings.get(name) == wanted and file not in store.installed():
                yield f"{usual} stood in for {wanted}, which is not installed"
                vars(extractor)[name] = usual


def cast(systems: Sequence[System], voice: str | None, face: str | None, training: Data | None) -> list[str]:
    """A model stands in only for pretrained weights, never for a network that the recipe can train."""
    models: dict[Modality, str | None] = {"voice": voice, "face": face}
    extractors = [each for system in systems for each in system.extractors()]
    changes = [change for each in extractors for change in _recast(each, models[each.modality], training)]
    for modality, model in models.items():
        own = [each for each in extractors if each.modality == modality and isinstance(each, NetworkExtractor)]
        if model and own and all(each.trains for each in own):
            changes.append(f"{model} was not used: the recipe trains its own {modality} network")
        elif model and not any("model" in each.settings() for each in extractors if each.modality == modality):
            if not any(isinstance(each, NetworkExtractor) and each.trains for each in extractors):
                raise InputError(f"no {modality} extractor in this recipe has a model to set")
            changes.append(f"{model} was not used: the recipe has no {modality} extractor")
    return list(dict.fromkeys(changes))


def check_training(system: System, training: Data | None) -> None:
    for extractor in system.extractors():
        if isinstance(extractor, NetworkExtractor) and extractor.trains:
            if training is None or isinstance(training, Appearances):
                raise InputError("this recipe trains a network; give it labelled recordings with --train")
            extractor.check_training(open_to(training, extractor.modality))
