"""Puts a trained model into the package as `builtin`, and calibrates it.

python tools/package_builtin.py MODEL_FOLDER SPEECH_FOLDER
"""

import csv
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from sameone.corpus.data import read_data
from sameone.models import store
from sameone.runtime.work import Work
from sameone.system.fitting import fit_system
from sameone.system.recipe import read_recipe
from sameone.workflows.choosing import configured
from sameone.workflows.reference import simulated

POPULATION = "LibriSpeech, speechocean762, AN4 and the Berlin emotions"


def recordings(speech: Path, split: str, without: str = "") -> list:
    """Simulated copies of a split, labelled so that every corpus gives true pairs, and its own strangers."""
    with (speech / "subjects.tsv").open(newline="") as file:
        people = {row["subjectid"]: row for row in csv.DictReader(file, delimiter="\t")}
    segments = []
    for segment in read_data(f"{speech / 'segments.tsv'}::split={split}"):
        person = people[segment.labels["subject"]]
        labels = {"gender": f"{person['corpus']} {person['gender']}"}
        labels |= {"session": segment.id} if person["sessions"] == "1" else {}
        if person["corpus"] != without:
            segments.append(replace(segment, labels={**segment.labels, **labels}))
    return simulated(segments, "voice")


WORK = Work(memo={})


def calibrated(speech: Path, without: str = ""):
    system = configured(read_recipe("builtin"), "builtin")
    fit_system(system, recordings(speech, "train"), recordings(speech, "dev", without), None, WORK, POPULATION)
    return system


def main(model: Path, speech: Path) -> None:
    shutil.rmtree(store.BUILTIN, ignore_errors=True)
    store.BUILTIN.mkdir()
    for name in (store.CARD, store.LAYERS):
        shutil.copyfile(model / name, store.BUILTIN / name)
    calibrated(speech).save(store.BUILTIN / store.SYSTEM)
    for path in store.BUILTIN.rglob("*"):  # a package's files are for every user of the machine
        path.chmod(0o755 if path.is_dir() else 0o644)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
