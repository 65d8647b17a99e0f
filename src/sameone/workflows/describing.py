"""The facts that NIST asks for in a system description."""

import platform
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import sameone
from sameone.corpus.appearances import Appearances
from sameone.corpus.data import Data, Place, corpora_of, described, ids_of, subjects_of
from sameone.models.catalogue import CATALOGUE
from sameone.parts import part_name
from sameone.runtime.keys import versions
from sameone.runtime.work import Work
from sameone.system.base import System
from sameone.system.recipe import About
from sameone.voice.base import Extractor, NetworkExtractor

_LEARNED_DETECTORS = ("builtin", "silero")


def data_facts(role: str, place: Place, data: Data) -> dict[str, Any]:
    segments = {"segments": len(set(ids_of(data))), "people": len(set(subjects_of(data).values()))}
    voices = isinstance(data, Appearances) or any(each.modality != "face" for each in data)
    return {"role": role, "name": described([place]), "layout": corpora_of(place), "voices": voices} | segments


def _breaches(extractor: Extractor) -> Iterator[str]:
    detectors = [extractor.settings().get("vad")]
    if isinstance(extractor, NetworkExtractor) and extractor.trains:
        from sameone.workflows.trainees import Trainee

        assert isinstance(extractor, Trainee)
        plan = extractor.plan()
        detectors.append(plan.vad)
        yield from [f"training starts from {plan.start}"] if plan.start else ()
        for stage in plan.stage:
            speech = [*stage.data, *filter(None, [stage.augment.babble_files])]
            yield from (f"training reads speech from {described([place])}" for place in speech)
    elif isinstance(extractor, NetworkExtractor):
        yield f"{extractor.title() or 'the voice model'} is a pretrained speech model"
    elif ":" in (name := part_name(type(extractor))):
        yield f"nothing is known of how {name} was trained"
    yield from (f"the speech detector {each} is pretrained" for each in detectors if each in _LEARNED_DETECTORS)


def fixed_condition(
    about: About, systems: Sequence[System], data: Sequence[Mapping[str, Any]]
) -> dict[str, Any] | None:
    """Whether the audio side used no pretrained speech model, and only the corpora that the recipe lists."""
    if about.condition != "fixed":
        return None
    voices = [each for system in systems for each in system.extractors() if each.modality == "voice"]
    breaches = [breach for extractor in voices for breach in _breaches(extractor)]
    for each in (each for each in data if each["role"] != "eval" and each["voices"]):
        allowed = (any(f"{name}-".startswith(f"{listed}-") for listed in about.data) for name in each["layout"])
        if not (each["layout"] and all(allowed)):
            breaches.append(f"{each['name']} is not one of {', '.join(about.data) or 'the listed corpora'}")
    return {"kept": not breaches, "breaches": list(dict.fromkeys(breaches)), "allowed": list(about.data)}


def _models(systems: Sequence[System]) -> list[dict[str, Any]]:
    models = {}
    for extractor in (each for system in systems for each in system.extractors()):
        network = (
            extractor.model
            if isinstance(extractor, NetworkExtractor)
            else f"{extractor.title()}@{extractor.fingerprint()}"
        )
        trained = extractor.trains if isinstance(extractor, NetworkExtractor) else bool(extractor.state())
        for model in (network, *getattr(extractor, "finders_", ())):
            name, _, fingerprint = model.partition("@")
            entry = CATALOGUE.get(name) if not (here := trained and model == network) else None
            facts = {"name": name, "fingerprint": fingerprint, "modality": extractor.modality, "trained_here": here}
            models[model] = facts | ({"summary": entry.summary, "licence": entry.licence} if entry else {})
    return list(models.values())


def _with_factor(stage: Mapping[str, Any]) -> dict[str, Any]:
    seconds = stage.get("media_seconds")
    facts = {**stage, "real_time_factor": stage["core_seconds"] / seconds if seconds else None}
    return {name: float(f"{value:.4g}") if isinstance(value, float) else value for name, value in facts.items()}


def description(systems: Sequence[System], data: Sequence[Mapping[str, Any]], work: Work) -> dict[str, Any]:
    """A stage that came from the cache has the cost that it had when it was computed."""
    import psutil

    machine = {"system": platform.platform(), "cores": work.cores, "device": work.device, "precision": work.precision}
    machine["gigabytes"] = round(psutil.virtual_memory().total / 1e9, 1)
    machine["cluster"] = bool(work.cluster)
    stages = work.stages.log if work.stages else []
    # A stage without media of its own is set against all that its track extracted.
    totals = {
        each["track"]: sum(s.get("media_seconds", 0) for s in stages if s["track"] == each["track"]) for each in stages
    }
    return {
        "data": list(data),
        "models": _models(systems),
        "versions": {"sameone": sameone.__version__, "python": platform.python_version(), **versions()},
        "machine": machine,
        "stages": [
            _with_factor(each | {"media_seconds": float(each.get("media_seconds", totals[each["track"]]))})
            for each in stages
        ],
    }
