"""Turns each request's form into a call of the library, and its result into plain values."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from fastapi import UploadFile

import sameone
from sameone.corpus.evaluation import TRACK_OF, Track
from sameone.errors import InputError, MediaError
from sameone.gallery.database import gallery_path
from sameone.report.pages import picture_address
from sameone.runtime.work import Work
from sameone.server import forms
from sameone.server.guard import ticket
from sameone.server.settings import Settings
from sameone.system.base import System
from sameone.system.tracks import ByTrack, for_track
from sameone.workflows.casefile import exhibits
from sameone.workflows.choosing import choose_system, default_system
from sameone.workflows.comparison import held_by
from sameone.workflows.demo import SAMPLES
from sameone.workflows.galleries import open_gallery
from sameone.workflows.inputs import Input
from sameone.workflows.verifying import examine


class Service:
    def __init__(self, settings: Settings) -> None:
        self._settings, self.gallery = settings, gallery_path(settings.gallery)
        models = {"voice": settings.voice_model, "face": settings.face_model}
        self._given = (
            None if settings.system is None else choose_system(settings.system, models["voice"], models["face"])
        )
        self._choice: dict[str, Any] = {
            "system": self._given,
            "voice_model": models["voice"],
            "face_model": models["face"],
        }
        with open_gallery(self.gallery, **self._choice, growing=True):
            pass
        tracks: dict[Track, System] = dict(self._given.tracks()) if self._given else {}
        for modality, track in () if self._given else TRACK_OF.items():
            with suppress(InputError):  # the gallery has refused any model that was named and is missing
                tracks[track] = default_system(models[modality], modality)
        self._system = ByTrack.of(tracks)
        self.models = {each.modality: each.title() for each in self._system.extractors()}
        self._warm_up()

    def _warm_up(self) -> None:
        """So that the first request finds the networks compiled."""
        samples: dict[str, Any] = {"voice": next(SAMPLES.glob("*/*.opus")), "face": np.zeros((64, 64, 3), np.uint8)}
        for extractor in self._system.extractors():
            extractor.extract([Input(samples[extractor.modality]).segment("")], Work(**self._settings.compute))

    def _input(self, form: forms.Narrowed, upload: UploadFile, prefix: str = "") -> Input:
        return form.input(upload, self._settings.max_seconds, prefix)

    def verify(self, form: forms.Verify) -> dict[str, Any]:
        case = examine(
            [self._input(form, each, "enroll_") for each in form.enroll],
            self._input(form, form.test),
            Work(**self._settings.compute, exhibits=form.exhibits, memo={}),
            (form.same_above, form.different_below),
            **({"system": self._given} if form.name is not None else self._choice),
            name=form.name,
            gallery=self.gallery,
            allow_several=form.allow_several,
        )
        result: dict[str, Any] = case.answer.to_dict() | {"strength": case.answer.strength()}
        for comparison in case.comparisons if form.exhibits else ():
            for each in exhibits(comparison, getattr(case.answer, comparison.modality)):
                chip, place = each.pop("chip"), each.pop("place")
                shown = {"where": place.where(), "picture": None if chip is None else picture_address(chip)}
                result.setdefault("exhibits", []).append(each | shown | {"modality": comparison.modality})
        return result

    def embed(self, form: forms.Embed) -> dict[str, Any]:
        segment = replace(self._input(form, form.file).segment("upload"), several_people=form.appearances)
        if form.speaker or form.face:
            raise InputError("ask for `appearances`, and take the speaker or the face from among those")
        modality = max(held_by(segment))  # the voice, if there is one
        system = (
            for_track(self._system, TRACK_OF[modality]) if modality in self.models else default_system(None, modality)
        )
        found = system.extractors()[0].extract([segment], Work(**self._settings.compute))
        if not len(found):
            raise MediaError(segment.sound.name, {**found.empty, **found.unreadable}[segment.id])
        found = found if form.appearances else found.main()
        conditions = [{name: values[row].item() for name, values in found.columns.items()} for row in range(len(found))]
        return {
            "model": found.model,
            "modality": modality,
            "embeddings": found.vectors.tolist(),
            "conditions": conditions,
        }

    def enroll(self, form: forms.Enroll) -> dict[str, Any]:
        options = {"add": form.add, "force": form.force, "keep": form.keep, **self._choice, **self._settings.compute}
        return sameone.enroll(
            form.name, [self._input(form, each) for each in form.file], gallery=self.gallery, **options
        )

    def identify(self, form: forms.Identify) -> dict[str, Any]:
        options = {"top": form.top, **form.thresholds, **self._settings.compute}
        return sameone.identify(self._input(form, form.file), gallery=self.gallery, **options).to_dict()

    def search(self, form: forms.Search) -> dict[str, Any]:
        options = {"top": form.top, "least_llr": form.least_llr, **form.thresholds, **self._settings.compute}
        query: Any = [self._input(form, each) for each in form.file] or None
        found = sameone.search(query, name=form.name, gallery=self.gallery, modality=form.modality, **options)
        result = found.to_dict()
        for match, hit in zip(result["matches"], found.matches, strict=True):
            match["ticket"] = ticket(self._settings.token, str(hit.id))
            if form.thumbnails:
                match["thumbnail"] = hit.thumbnail and picture_address(hit.thumbnail)
        return result

    def forget(self, form: forms.Forget) -> dict[str, Any]:
        return sameone.forget(form.name, gallery=self.gallery, purge=form.purge, dry_run=form.dry_run)
