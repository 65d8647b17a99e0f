"""What a server is started with."""

import os
import re
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from sameone.errors import InputError
from sameone.runtime.work import Precision, Work


@dataclass
class Settings:
    gallery: str | os.PathLike[str] | None = None
    token: str = field(default="", repr=False)  # one is made if it is empty
    hosts: Sequence[str] = ()  # the names that clients may use, beside `localhost` and bare addresses
    max_megabytes: float = 200
    max_seconds: float = 1800
    queue: int = 32
    system: str | os.PathLike[str] | None = None
    voice_model: str | None = None
    face_model: str | None = None
    precision: Precision = "auto"
    device: str = "cpu"
    jobs: int | None = None

    def __post_init__(self) -> None:
        self.made_token = not self.token
        self.token = self.token or secrets.token_urlsafe(24)
        if not re.fullmatch(r"[!-~]+", self.token):
            raise InputError("a token needs ASCII letters, digits or punctuation, and no spaces")
        self.workers = Work(self.jobs, self.precision, device=self.device).cores

    @property
    def compute(self) -> dict[str, Any]:
        """Each request has one core."""
        return {"precision": self.precision, "device": self.device, "jobs": 1}
