"""A user's extractor that costs nearly nothing: a file is text, and holds its vector."""

import os
import time
from pathlib import Path

import numpy as np

from sameone.corpus.appearances import Appearances
from sameone.voice.base import Extractor


class Written(Extractor):
    """Notes each file that it reads in the file `CHEAP_LOG`, and cannot read those that `CHEAP_FAILS` lists."""

    pause: float = 0

    def extract(self, segments, work):
        rows, unreadable = [], {}
        for segment in segments:
            time.sleep(self.pause)
            if segment.id in os.environ.get("CHEAP_FAILS", "").split():
                unreadable[segment.id] = "input/output error"
            else:
                vector = np.array(Path(segment.sound.content).read_text().split(), float)
                rows.append({"id": segment.id, "vector": vector, "start": 0.0, "end": 10.0})
        if log := os.environ.get("CHEAP_LOG"):
            with open(log, "a") as file:
                file.write("".join(f"{os.getpid()} {segment.id}\n" for segment in segments))
        return Appearances.of_rows(rows, "written", {}, unreadable, segments)


RECIPE = """
[about]
condition = "fixed"
data = ["cts-superset", "sre24-dev"]
[audio]
extractor = "cheap:Written"
transforms = ["centre", { part = "lda", dimensions = 6 }]
scorer = "plda"
calibrator = "logistic"
"""


def write_files(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def table(header, rows):
    return "\n".join(["\t".join(header.split()), *("\t".join(map(str, row)) for row in rows)]) + "\n"


def as_text(vector):
    return " ".join(f"{value:.4f}" for value in vector)


def write_package(root, split, data):
    """In SRE24's layout. Each person's first segment enrolls them, against every other's remaining ones."""
    people = data.text("subject").tolist()
    names = [f"{name}.sph" for name in data.ids]
    models = dict(reversed(list(zip(people, names, strict=True))))
    tests = [(name, person) for name, person in zip(names, people, strict=True) if name != models[person]]
    key = [
        (m, name, "target" if m == person else "nontarget", "male", "Y", "Y") for m in models for name, person in tests
    ]
    columns = "modelid segmentid targettype gender source_type_match language_match"
    files = {
        f"docs/sre24_audio_{split}_trials.tsv": table("modelid segmentid", (row[:2] for row in key)),
        f"docs/sre24_audio_{split}_trial_key.tsv": table(columns, key),
        f"docs/sre24_enrollment_{split}_model_key.tsv": table("modelid segmentid", models.items()),
    }
    return write_files(
        root, files | {f"data/{name}": as_text(each) for name, each in zip(names, data.vectors, strict=True)}
    )


def write_superset(root, data):
    rows = [(f"{name}.sph", name, person) for name, person in zip(data.ids, data.text("subject"), strict=True)]
    files = {f"data/{name}.sph": as_text(vector) for name, vector in zip(data.ids, data.vectors, strict=True)}
    return write_files(root, files | {"docs/cts_superset_segment_key.tsv": table("filename segmentid subjectid", rows)})
