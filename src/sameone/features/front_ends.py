"""The publishers' front ends by name, and those that users state."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from sameone.errors import InputError, unknown_name
from sameone.features.spectral import FrontEnd
from sameone.storage.settings import read_toml

FRONT_ENDS = {
    "wespeaker": FrontEnd(window="hamming"),
    "3d-speaker": FrontEnd(scale=1.0),
    "voxblink2": FrontEnd(style="voxblink2", low_hz=0.0),
    "redimnet2": FrontEnd(style="redimnet2", window="hamming", bands=72, high_hz=7600.0),
    "kaldi-sre16": FrontEnd(rate=8000, snip_edges=False, bands=23, high_hz=3700.0, cepstra=23, mean="sliding"),
}


def changed(front_end: FrontEnd, settings: dict[str, Any]) -> FrontEnd:
    for key in settings.keys() - (known := {field.name for field in fields(FrontEnd)}):
        raise unknown_name("front end setting", key, known)
    try:
        checked = TypeAdapter(FrontEnd).validate_python(settings)
    except ValidationError as error:
        raise InputError(f"{error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}") from error
    result = replace(front_end, **{key: getattr(checked, key) for key in settings})
    if result.shift_ms != 10 or not 4_000 <= result.rate <= 48_000 or not 0 < result.bands <= 512:
        raise InputError("a front end needs a shift of 10 ms, a rate of 4 to 48 kHz, and 1 to 512 bands")
    if (
        not 0 <= result.low_hz < result.edges_hz[-1] <= result.rate / 2 + 1e-6
        or not 0 <= result.cepstra <= result.bands
    ):
        raise InputError("a front end's bands must lie below half its rate, and be at least as many as its cepstra")
    return result


def read_front_end(name: str) -> FrontEnd:
    """A known front end, or a TOML file of `FrontEnd`'s settings."""
    if name.lower() in FRONT_ENDS:
        return FRONT_ENDS[name.lower()]
    if not Path(name).is_file():
        raise unknown_name("front end", name, FRONT_ENDS)
    with read_toml(Path(name)) as settings:
        return changed(FrontEnd(), settings)
