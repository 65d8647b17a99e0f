"""The fields of each request. A recording is always an upload, never a path or an address."""

import io
from typing import Annotated, Any, Literal

from fastapi import UploadFile
from pydantic import BaseModel, ConfigDict, Field

from sameone.workflows.answer import DECISIVE
from sameone.workflows.inputs import Input

_MOST_FILES = 20
_Files = Annotated[list[UploadFile], Field(max_length=_MOST_FILES)]
_Top = Annotated[int, Field(ge=1, le=1000, description="The most matches to list")]


class Fields(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


class Narrowed(Fields):
    """These narrow the test, or the only recordings."""

    channel: str | None = Field(None, description="From 1; or A, B, left or right")
    times: str | None = Field(None, description="Such as 5-20,1:30-1:45")
    speaker: int | None = Field(None, ge=1, description="In order of first speaking")
    face: int | None = Field(None, ge=1, description="From the largest and most central")
    modality: Literal["voice", "face"] | None = None

    def input(self, upload: UploadFile, longest: float, prefix: str = "") -> Input:
        file = io.BytesIO(upload.file.read())
        file.name = (upload.filename or "the upload")[:200]
        narrowing: dict[str, Any] = {name: getattr(self, prefix + name) for name in Narrowed.model_fields}
        return Input(file, **narrowing, longest=longest)


class Deciding(Narrowed):
    same_above: float = Field(DECISIVE, description="The LLR for `same`")
    different_below: float = Field(-DECISIVE, description="The LLR for `different`")

    @property
    def thresholds(self) -> dict[str, Any]:
        return {"same_above": self.same_above, "different_below": self.different_below}


class Verify(Deciding):
    test: UploadFile = Field(description="The recording or photo in question")
    enroll: _Files = Field([], description="Samples of the person; or else give `name`")
    name: str | None = Field(None, description="An enrolled person")
    allow_several: bool = Field(False, description="With `name`: accept a test that holds several people")
    exhibits: bool = Field(False, description="Also return each face and the stretches of speech")
    enroll_channel: str | None = None
    enroll_times: str | None = None
    enroll_speaker: int | None = Field(None, ge=1)
    enroll_face: int | None = Field(None, ge=1)
    enroll_modality: Literal["voice", "face"] | None = None


class Embed(Narrowed):
    file: UploadFile
    appearances: bool = Field(False, description="A row for each channel, voice or face")


class Enroll(Narrowed):
    name: str
    file: _Files
    add: bool = Field(False, description="Give more samples to someone who is enrolled")
    force: bool = Field(False, description="Take a sample that is plainly someone else")
    keep: bool = Field(False, description="Store the upload in the gallery, so that it can be rebuilt")


class Identify(Deciding):
    file: UploadFile
    top: _Top = 10


class Search(Deciding):
    file: _Files = Field([], description="Samples of the person; or else give `name`")
    name: str | None = Field(None, description="An enrolled person")
    top: _Top = 200
    least_llr: float = Field(0, description="The weakest evidence to list")
    thumbnails: bool = False


class Forget(Fields):
    name: str
    purge: bool = Field(False, description="Also delete their appearances from the index")
    dry_run: bool = Field(False, description="Only count those")
