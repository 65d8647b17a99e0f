"""Writes one of each kind of stored file from the synthetic samples, with what they give: `make_stored_files.py OUT`.

Run it when a format changes, into a new folder. Later releases must open the earlier folders unchanged.
"""

import io
import json
import os
import shutil
import sqlite3
import sys
import tempfile
from pathlib import Path

import soundfile

import sameone
from sameone.features.augment import at_speed
from sameone.media.sound import Sound
from sameone.workflows.demo import SAMPLES

TINY = [
    "network.layers=[[24,5,1],[24,3,2],[32,1,1]]",
    "network.name=tdnn",
    "network.dimensions=12",
    "features.bands=24",
]
TINY += ["stage.epochs=1", "stage.average=1", "stage.epoch_steps=300", "stage.batch=32", "stage.optimiser=adamw"]
TINY += ["stage.rate=0.005", "held_out=0", "augment.speeds=[1.0]"]

out = Path(sys.argv[1]).absolute()
with tempfile.TemporaryDirectory() as scratch:
    os.chdir(scratch)
    os.environ |= {"SAMEONE_MODELS": f"{scratch}/models", "XDG_CACHE_HOME": f"{scratch}/cache"}
    for path in SAMPLES.glob("*/*.opus"):
        for speed in (1, 1.04):  # calibration needs ten people
            (folder := Path("synthetic/voices", f"{path.parent.name}-{speed}")).mkdir(parents=True, exist_ok=True)
            soundfile.write(folder / f"{path.stem}.wav", at_speed(Sound.of(path).read(16_000)[0], speed), 16_000)
    sameone.train("resnet34", "synthetic/voices", "tiny", settings=TINY)
    sameone.add_models("tiny", reference="synthetic/voices")
    shutil.copytree("models", out / "models")
    options = {"voice_model": "tiny", "precision": "float32"}
    sameone.calibrate("synthetic/voices", out / "calibration", matched=True, **options)
    sameone.fit("default", "synthetic/voices", output=out / "system", **options)
    sameone.embed(SAMPLES, out / "embeddings.npz", **options)
    known, questioned = SAMPLES / "synthetic-a1/1.opus", SAMPLES / "synthetic-a1/2.opus"
    gallery = {"gallery": out / "gallery.sqlite", "precision": "float32"}
    sameone.enroll("Synthetic A", io.BytesIO(known.read_bytes()), keep=True, voice_model="tiny", **gallery)
    sameone.index(shutil.copytree(SAMPLES / "synthetic-a1", "archive"), **gallery)
    with sqlite3.connect(out / "gallery.sqlite", isolation_level=None) as database:  # no path of this machine
        database.execute("UPDATE files SET path = substr(path, ?), disk = x'2f'", (len(os.getcwd()) + 1,))
        database.execute("VACUUM")
    llrs = {
        name: sameone.verify(known, questioned, system=out / name, precision="float32").llr
        for name in ("calibration", "system")
    }
    llrs["model"] = sameone.verify(known, questioned, **options).llr
    llrs["hits"] = {hit.path: hit.llr for hit in sameone.search("Synthetic A", least_llr=-99, **gallery).matches}
    (out / "expected.json").write_text(json.dumps(llrs, indent=2) + "\n")
