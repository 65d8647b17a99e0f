"""Each feature that takes recordings, through the library, the command and the server, at three sizes."""

import shutil
import timeit
from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import resources
import soundfile
from archives import fresh
from common import SAMEONE, WORK, install, install_faces, timed
from helpers import film, load
from PIL import Image
from serving import served
from synthetic import fill_archive, strangers

import sameone
from sameone.gallery import database, people
from sameone.workflows.galleries import open_gallery


def _inputs(size):
    """For a size of 1: 6 s of speech, 2 s of video, 10 files, 100 people, 1,000 voices in the archive."""
    shutil.rmtree(root := WORK / f"interfaces-{size}", ignore_errors=True)
    (root / "folder").mkdir(parents=True)
    rows = [row for row in resources.speech() if row["corpus"] == "speechocean762"]
    own = [row["path"] for row in rows if row["subjectid"] == rows[-1]["subjectid"]]
    soundfile.write(root / "speech.mp3", np.resize(np.concatenate([*map(load, own)]), size * 96_000), 16_000)
    photo = Image.open(resources.table("faces")[-1]["path"])
    photo.save(root / "photo.jpg")
    film(
        root / "video.mp4",
        [photo.resize((720, 720)).crop((-n % 200 - 400, 0, -n % 200 + 880, 720)) for n in range(20)] * size,
    )
    for number in range(10 * size):
        shutil.copy(resources.speech()[-number]["path"], root / "folder")
    sameone.enroll("known", own[0], gallery=root / "gallery")
    with open_gallery(root / "gallery") as opened:
        fill_archive(opened, 1000 * size)
        with database.writing(opened.database, "people"):
            for number, sample in enumerate(strangers(opened, 100 * size)):
                people.add(opened.database, str(number), [people.Source(None, "", {}, None, {"voice": sample})])
    return root, own[0]


def _features(root, known, client):
    speech, video, photo, gallery, names = (
        root / "speech.mp3",
        root / "video.mp4",
        root / "photo.jpg",
        root / "gallery",
        count(),
    )

    def run(*words):
        return lambda: timed(*SAMEONE, *(word() if callable(word) else word for word in words))

    def post(route, data=dict, **files):
        uploads = {field: Path(path).read_bytes() for field, path in files.items()}
        return lambda: client.post(route, files=uploads, data=data()).raise_for_status()

    def name():
        return f"new {next(names)}"

    there, empty = ("--gallery", gallery), partial(fresh, "interfaces.db")
    return {
        "verify, voice": (
            partial(sameone.verify, known, speech),
            run("verify", known, speech),
            post("/verify", enroll=known, test=speech),
        ),
        "verify, face": (
            partial(sameone.verify, photo, video),
            run("verify", photo, video),
            post("/verify", enroll=photo, test=video),
        ),
        "embed": (partial(sameone.embed, speech), run("embed", speech, "-o", "one.npz"), post("/embed", file=speech)),
        "enroll": (
            lambda: sameone.enroll(name(), sameone.Input(speech, speaker=1), gallery=gallery),
            run("enroll", name, f"{speech}::speaker=1", *there),
            post("/enroll", lambda: {"name": name(), "speaker": 1}, file=speech),
        ),
        "identify": (
            partial(sameone.identify, known, gallery=gallery),
            run("identify", known, *there),
            post("/identify", file=known),
        ),
        "search": (
            partial(sameone.search, "known", gallery=gallery),
            run("search", "known", *there),
            post("/search", lambda: {"name": "known"}),
        ),
        "diarize": (partial(sameone.diarize, speech), run("diarize", speech)),
        "index": (
            lambda: sameone.index(root / "folder", gallery=empty()),
            run("index", root / "folder", "--gallery", empty),
        ),
    }


def interfaces():
    """Seconds: the library and the server warm, and the command as a whole process."""
    install()
    install_faces()
    table = {}
    for size in (1, 10, 100):
        root, known = _inputs(size)
        with served("--gallery", root / "gallery") as server:
            for title, ways in _features(root, known, server.client).items():
                seconds = (min(timeit.repeat(way, number=1, repeat=2)) for way in ways)
                table.setdefault(title, []).append(", ".join(f"{each:.2g}" for each in seconds))
    print(*(" | ".join(["", title, *cells, ""]).strip() for title, cells in table.items()), sep="\n")
