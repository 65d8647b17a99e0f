"""Diarization, indexing and search."""

import csv
import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import conversations
import numpy as np
import psutil
import pytest
import resources
import soundfile
from helpers import command, film, load, wait_until
from PIL import Image
from scipy.cluster.hierarchy import linkage
from synthetic import every_llr, fill_archive

import sameone
from sameone import InputError
from sameone.backend.transforms import unit_rows
from sameone.gallery import database
from sameone.media.sound import Sound
from sameone.runtime.work import Work
from sameone.voice import clustering
from sameone.workflows.galleries import open_gallery


@pytest.fixture(autouse=True)
def gallery(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEONE_GALLERY", str(tmp_path / "archive.db"))
    return tmp_path / "archive.db"


def test_merging_is_scipys_average_linkage():
    for seed in range(5):
        vectors = unit_rows(np.random.default_rng(seed).normal(size=(60, 5)))
        distances = [step[0] for step in clustering.merges(vectors, np.ones(60))]
        np.testing.assert_allclose(distances, linkage(vectors, "average", "cosine")[:, 2], atol=1e-9)


def test_diarization_is_accurate_and_its_speakers_can_be_enrolled(campplus, tmp_path):
    pairs = []
    for samples, truth in conversations.conversations("dev", 4, corpus="librispeech", most_turns=4):
        turns = sameone.diarize((samples, 16_000)).turns
        pairs.append((truth, [(turn.start, turn.end, turn.speaker) for turn in turns]))
    assert conversations.error_rate(pairs)[0] < 0.1
    soundfile.write(path := tmp_path / "a talk.flac", samples, 16_000)
    lines = [line.split() for line in command("diarize", path).stdout.splitlines()]
    assert {(len(line), *line[:3]) for line in lines} == {(10, "SPEAKER", "a_talk", "1")}
    _, _, _, start, length, _, _, label, _, _ = max(lines, key=lambda line: float(line[4]))
    (person,) = (name for begin, end, name in truth if begin < float(start) + float(length) / 2 < end)
    sameone.enroll("Them", f"{path}::speaker={label.removeprefix('speaker')}")
    assert sameone.verify(conversations.clips_by_person("dev")[person][0]["path"], name="Them").llr > 3
    assert sameone.diarize((np.zeros(9000), 8000)).notes == ("no speech was found",)


@pytest.fixture
def archive(voices, sface, tmp_path):
    """A call with two sides, a video in which a face comes and goes, a photo, and some trouble."""
    (folder := tmp_path / "archive/calls").mkdir(parents=True)
    ann, bea = load(voices.ann_later), load(voices.bea_later)
    soundfile.write(folder / "=1+<i>'é.wav", np.stack([np.append(bea, 0 * ann), np.append(0 * bea, ann)], 1), 16_000)
    rows = [row for row in resources.table("faces") if row["split"] == "eval"]
    photos = [row["path"] for row in rows if row["subjectid"] == rows[0]["subjectid"]]
    other = Image.open(next(row["path"] for row in rows if row["subjectid"] != rows[0]["subjectid"]))
    film(folder.parent / "clip.mp4", [other] * 8 + [Image.open(photos[1])] * 6 + [other] * 6, rate=2)
    shutil.copy(photos[2], folder.parent / "photo.jpg")
    (folder / "broken.mp3").write_text("not sound")
    (folder / "loop").symlink_to(folder.parent)
    os.mkfifo(folder / "pipe")
    return folder.parent, photos[0], len(bea) / 16_000


def test_search_says_where_a_person_is_heard_and_seen(archive, voices, tmp_path):
    folder, photo, changeover = archive
    done = json.loads(command("index", folder, "--json").stdout)
    assert sorted(Path(name).name for name in done["unreadable"]) == ["broken.mp3", "pipe"]
    sameone.enroll("<Ann>", [voices.ann, f"{photo}::face=1"])
    found = json.loads(
        command("search", "<Ann>", "--json", "--csv", tmp_path / "a.csv", "--report", tmp_path / "a.html").stdout
    )
    same = {Path(hit["path"]).suffix: hit for hit in found["matches"] if hit["decision"] == "same"}
    assert same.keys() == {".wav", ".mp4", ".jpg"}
    assert (same[".wav"]["channel"], same[".wav"]["start"]) == (2, pytest.approx(changeover, abs=1))
    assert (same[".mp4"]["start"], same[".mp4"]["end"]) == pytest.approx((4, 6.5), abs=0.6)
    direct = sameone.verify(voices.ann, f"{same['.wav']['path']}::channel=2")
    assert same[".wav"]["llr"] == pytest.approx(direct.llr, abs=0.01)
    assert [hit["llr"] for hit in found["matches"]] == sorted((hit["llr"] for hit in found["matches"]), reverse=True)
    assert 0 < same[".wav"]["chance_hits"] < found["chance_hits"] < 0.1
    page = (tmp_path / "a.html").read_text()
    assert ("<Ann>" in page, "<i>" in page, page.count("data:image/jpeg") >= 2) == (False, False, True)
    with (tmp_path / "a.csv").open(newline="") as file:
        assert [row["path"] for row in csv.DictReader(file)] == [hit["path"] for hit in found["matches"]]
    assert [hit.modality for hit in sameone.search(voices.ann).matches] == ["voice"]
    assert "By chance" in command("search", voices.ann).stdout
    with pytest.raises(InputError, match="no such file, and nobody is enrolled as 'Bob'"):
        sameone.search("Bob")


def test_indexing_again_decodes_only_what_changed(archive, voices, monkeypatch):
    folder, *_ = archive
    sameone.index(folder)

    def again(**options):
        done = sameone.index(folder, **options)
        return [done[kind] for kind in ("added", "changed", "moved", "deleted", "decoded")]

    def hits(query):
        return sorted(os.path.relpath(hit.path, folder) for hit in sameone.search(query).matches)

    with monkeypatch.context() as patch:
        patch.setattr("sameone.media.demuxing.opened", None)
        assert again() == [0] * 5
        call = next(folder.glob("calls/*.wav")).rename(folder / "moved.wav")
        shutil.copy(call, folder / "calls/copy.wav")
        assert again() == [1, 0, 1, 0, 0]
        assert len(sameone.index(folder)["unreadable"]) == 2
    assert hits(voices.ann) == ["calls/copy.wav", "moved.wav"]
    shutil.copy(voices.bea, call)
    (folder / "calls/copy.wav").unlink()
    assert (again(), hits(voices.ann), hits(voices.bea_later)) == ([0, 1, 0, 1, 1], [], ["moved.wav"])


def test_an_unplugged_disk_does_not_empty_the_index(voices, tmp_path):
    folder, disk = tmp_path / "archive", tmp_path / "disk"
    for place, file in ((folder, voices.bea), (disk, voices.ann)):
        place.mkdir()
        shutil.copy(file, place)
    (folder / "linked").symlink_to(disk)
    sameone.index(folder)
    disk.rename(tmp_path / "away")
    assert [Path(each).parent.name for each in sameone.index(folder)["offline"]] == ["linked"]
    folder.rename(tmp_path / "also away")
    for _ in ("gone", "an empty mount point"):
        with pytest.raises(InputError, match="2 files stay in the index"):
            sameone.index(folder)
        folder.mkdir(exist_ok=True)
    assert sameone.search(voices.ann_later).searched == {"voice": 2}
    assert (sameone.index(folder, prune=True)["deleted"], sameone.search(voices.ann).searched) == (2, {"voice": 0})


def test_an_index_that_is_killed_goes_on_where_it_was(gallery, tmp_path):
    (folder := tmp_path / "archive").mkdir()
    for row in resources.speech()[:450]:
        shutil.copy(row["path"], folder)
    victim = subprocess.Popen([sys.executable, "-m", "sameone", "index", folder, "--voice-model", "builtin"])

    def stored():
        with database.opened(gallery) as connection:
            return connection.execute(
                "SELECT count(DISTINCT content) FROM examined WHERE modality = 'voice'"
            ).fetchone()[0]

    wait_until(lambda: gallery.exists() and stored())
    workers = psutil.Process(victim.pid).children()
    victim.kill()
    victim.wait()
    assert workers or Work().cores == 1
    wait_until(lambda: not any(each.is_running() and each.status() != psutil.STATUS_ZOMBIE for each in workers))
    assert 0 < (before := stored()) < 450
    assert (sameone.index(folder)["decoded"], stored()) == (450 - before, 450)
    assert len(sameone.search(min(folder.iterdir()), least_llr=-99, top=9999).matches) >= 440


@pytest.mark.parametrize("model", ["campplus", "builtin"])
def test_search_is_exact_though_it_calibrates_few(voices, gallery, model):
    sameone.enroll("Ann", [voices.ann, voices.ann_later], voice_model=model)
    with open_gallery(gallery) as opened:
        fill_archive(opened, 20_000)
        llrs = every_llr(opened, opened.samples(1)["voice"])
    best = sorted(llrs, key=llrs.get, reverse=True)
    for top, least in ((1, -99), (50, -99), (5000, -1)):
        hits = sameone.search("Ann", top=top, least_llr=least).matches
        assert [hit.id for hit in hits] == [each for each in best[:top] if llrs[each] >= least] != []
        np.testing.assert_allclose([hit.llr for hit in hits], [llrs[hit.id] for hit in hits], atol=1e-4)


def test_a_recording_past_its_limit_is_refused():
    with pytest.raises(InputError, match="longer than the limit of 2 seconds"):
        Sound("long", (np.zeros(24_000), 8000), longest=2).read(8000)


def test_a_file_that_the_disk_failed_to_give_is_tried_again(voices, tmp_path, monkeypatch):
    def failing(*_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    (tmp_path / "archive").mkdir()
    shutil.copy(voices.ann, tmp_path / "archive")
    with monkeypatch.context() as patch:
        patch.setattr("sameone.media.demuxing._cut", failing)
        assert len(sameone.index(tmp_path / "archive")["unreadable"]) == 1
    assert (sameone.index(tmp_path / "archive")["voices"], sameone.index(tmp_path / "archive")["unreadable"]) == (1, {})
