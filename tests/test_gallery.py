"""Enrolling, checking a name, identifying, forgetting and rebuilding."""

import io
import json
import resource
import shutil
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
from helpers import command, load, wait_until
from PIL import Image
from synthetic import strangers

import sameone
from sameone import InputError, SameoneError
from sameone.gallery import database, people
from sameone.workflows.galleries import open_gallery

ODD = '=Zoë "O\'Neil"); DROP TABLE people;-- <b>名</b>'


@pytest.fixture
def gallery(voices, tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEONE_GALLERY", str(path := tmp_path / "people.db"))
    sameone.enroll("Ann", voices.ann)
    sameone.enroll(ODD, voices.bea)
    return path


def test_a_name_gives_the_llr_of_its_files_and_more_samples_count(gallery, voices):
    assert gallery.stat().st_mode & 0o077 == 0
    by_file = sameone.verify(voices.ann, voices.ann_later)
    by_name = json.loads(command("verify", "--name", " ANN ", voices.ann_later, "--gallery", gallery, "--json").stdout)
    assert (by_name["decision"], by_name["llr"]) == ("same", pytest.approx(by_file.llr, abs=1e-4))
    assert sameone.verify(voices.bea_later, name="Ann").decision == "different"
    with pytest.raises(InputError, match=r"enrolled already; .* --add"):
        sameone.enroll("ann", voices.ann_later)
    with pytest.raises(InputError, match="did you mean 'Ann'"):
        sameone.enroll("Anne", voices.ann_later, add=True)
    assert [sameone.enroll("Ann", voices.ann_later, add=True)["voice_samples"] for _ in range(2)] == [2, 2]
    both = sameone.verify([voices.ann, voices.ann_later], voices.bea)
    assert sameone.verify(voices.bea, name="Ann").llr == pytest.approx(both.llr, abs=1e-4)
    assert [each["name"] for each in sameone.people()] == [ODD, "Ann"]


def test_someone_else_or_silence_is_refused_and_nothing_is_stored(gallery, voices):
    with pytest.raises(InputError, match="plainly not the person enrolled"):
        sameone.enroll("Ann", voices.bea_later, add=True)
    with pytest.raises(InputError, match="of different people"):
        sameone.enroll("Cy", [voices.ann_later, voices.bea_later])
    with pytest.raises(InputError, match="nothing was enrolled: the array: no speech"):
        sameone.enroll("Cy", [voices.ann, (np.zeros(16_000), 16_000)])
    assert [each["voice_samples"] for each in sameone.people()] == [1, 1]
    assert sameone.enroll("Ann", voices.bea_later, add=True, force=True)["voice_samples"] == 2
    assert sameone.verify(voices.ann_later, name="Ann").llr is not None  # what was forced is not refused again


def test_a_claimed_name_is_not_checked_against_several_people(gallery, voices, sface, face_rows):
    two = np.concatenate([load(voices.bea_later), load(voices.ann_later)]), 16_000
    with pytest.raises(InputError, match=r"holds several people.*::speaker=2"):
        sameone.verify(two, name="Ann")
    assert sameone.verify(two, name="Ann", allow_several=True).llr > 3
    assert {each.name for each in sameone.identify(two).matches if each.llr > 3} == {"Ann", ODD}
    photos = [np.asarray(Image.open(row["path"])) for row in (face_rows[0], face_rows[-1])]
    assert sameone.enroll("Ann", sameone.Input(photos[0], face=1), add=True)["face_samples"] == 1
    with pytest.raises(InputError, match=r"holds several people.*::face=2"):
        sameone.verify(np.hstack(photos), name="Ann")
    found = sameone.identify(sameone.Input(photos[0], face=1))
    assert (found.name, found.people, found.matches[0].voice_llr) == ("Ann", 1, None)


def test_identify_names_a_person_or_nobody(gallery, voices):
    found = json.loads(command("identify", voices.bea_later, "--json").stdout)
    assert (found["name"], [each["decision"] for each in found["matches"]]) == (ODD, ["same", "different"])
    assert found["matches"][0]["llr"] == pytest.approx(sameone.verify(voices.bea_later, name=ODD).llr, abs=1e-4)
    sameone.enroll("Twin", voices.bea)
    assert "enrolled twice" in sameone.identify(voices.bea_later).reason
    for name in (ODD, "Twin"):
        sameone.forget(name)
    assert command("identify", voices.bea_later).stdout.startswith("nobody here")


def test_identify_allows_for_ten_thousand_people_and_ranks_ties_by_raw_score(gallery, voices, monkeypatch):
    before = sameone.identify(voices.ann_later)
    with open_gallery(gallery) as opened, database.writing(opened.database, "people"):
        for number, sample in enumerate(strangers(opened, 9998)):
            people.add(opened.database, f"Stranger {number}", [people.Source(None, "", {}, None, {"voice": sample})])
    after = sameone.identify(voices.ann_later)
    assert (after.people, after.matches[0].name, after.matches[0].llr) == (
        10_000,
        "Ann",
        pytest.approx(before.matches[0].llr),
    )
    assert after.matches[0].chance_hits == pytest.approx(5000 * before.matches[0].chance_hits)
    assert (before.decision, after.decision, after.name) == ("same", "inconclusive", None)
    assert "among 10,000 people" in after.reason
    monkeypatch.setattr("sameone.calibration.base.Calibrator.bound", lambda self, llrs: np.minimum(llrs, -50))
    tied = sameone.identify(voices.ann_later).matches
    assert (tied[0].name, [each.score for each in tied]) == ("Ann", sorted((each.score for each in tied), reverse=True))


def test_forget_leaves_no_trace(gallery, voices, tmp_path):
    (folder := tmp_path / "archive").mkdir()
    files = [shutil.copy(each, folder) for each in (voices.ann, voices.ann_later, voices.bea)]
    sameone.index(folder)
    sameone.enroll("Secret Name", [files[0], io.BytesIO(Path(voices.ann_later).read_bytes())], keep=True)
    with open_gallery(gallery) as opened:
        sources = people.sources_of(opened.database, people.require(opened.database, "secret name")[0])
        with database.writing(opened.database, "people"):  # enough to move rows between pages
            for number, sample in enumerate(strangers(opened, 300)):
                people.add(opened.database, f"S{number}", [people.Source(None, "", {}, None, {"voice": sample})])
    secrets = [
        b"Secret Name",
        b"secret name",
        sources[1].content[900:990],
        *(each.samples["voice"][1][:40] for each in sources),
    ]
    assert all(each in gallery.read_bytes() for each in secrets)
    sameone.forget("Ann")
    assert sameone.forget("Secret Name")["name"] == "Secret Name"
    assert not [each for each in secrets if each in gallery.read_bytes()]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["archive", "people.db"]
    assert [Path(hit.path).name for hit in sameone.search(ODD).matches] == [Path(voices.bea).name]


def test_forget_reaches_the_cache_and_offers_to_purge(gallery, voices, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "raw.toml").write_text(
        '[audio]\nextractor = { part = "voice", model = "builtin", split_voices = false }'
    )
    sameone.fit(tmp_path / "raw.toml", voices.ann)
    assert sameone.cache()["kinds"]["embeddings"]["files"] == 1
    (tmp_path / "archive").mkdir()
    for each in (voices.ann_later, voices.bea_later):
        shutil.copy(each, tmp_path / "archive")
    sameone.index(tmp_path / "archive")
    assert "still in the index: 1;" in command("forget", "ann", stdin=subprocess.DEVNULL).stdout
    assert sameone.cache()["kinds"]["embeddings"]["files"] == 0
    assert (sameone.purge(voices.ann), sameone.forget(ODD, purge=True)["purged"]) == ({"purged": 1}, 1)
    assert sameone.index(tmp_path / "archive")["decoded"] == 0
    assert sameone.search(voices.ann).searched == {"voice": 0}


def test_a_gallery_keeps_its_model_until_it_is_rebuilt(campplus, voices, tmp_path):
    old, new = tmp_path / "old.db", tmp_path / "new.db"
    (tmp_path / "archive").mkdir()
    two = tmp_path / "archive/two.wav"
    soundfile.write(two, np.concatenate([load(voices.bea), load(voices.ann)]), 16_000)
    sameone.enroll("Ann", f"{two}::speaker=2", gallery=old, voice_model="builtin")
    sameone.enroll("Gone", gone := shutil.copy(voices.bea, tmp_path), gallery=old)
    sameone.enroll("Kept", io.BytesIO(Path(voices.bea).read_bytes()), gallery=old, keep=True)
    sameone.index(tmp_path / "archive", gallery=old)
    Path(gone).unlink()
    assert sameone.verify(voices.ann_later, name="Ann", gallery=old).voice.model == "builtin"
    with pytest.raises(InputError, match="sameone rebuild"):
        sameone.enroll("Cy", voices.ann, gallery=old, voice_model="campplus")
    before, done = old.read_bytes(), json.loads(command("rebuild", "--gallery", old, "-o", new, "--json").stdout)
    assert (done["people"], done["people_lost"], list(done["sources_gone"]), old.read_bytes()) == (
        2,
        ["Gone"],
        ["Gone"],
        before,
    )
    answer = sameone.verify(voices.ann_later, name="Ann", gallery=new)
    assert (answer.decision, answer.voice.model, new.stat().st_mode & 0o077) == ("same", "campplus", 0)
    assert [(hit.speaker, hit.decision) for hit in sameone.search(voices.ann_later, gallery=new).matches] == [
        (2, "same")
    ]
    assert sameone.rebuild(tmp_path / "copy.db", gallery=old, voice_model="builtin")["sources_gone"] == {}
    with pytest.raises(InputError, match="exists already"):
        sameone.rebuild(new, gallery=old)


def test_a_newer_or_foreign_file_is_refused_untouched(gallery, voices, tmp_path):
    for path, change in ((gallery, "PRAGMA user_version = 2"), (tmp_path / "other.db", "CREATE TABLE mine (x)")):
        sqlite3.connect(path).executescript(change).connection.close()
    shutil.copy(voices.ann, tmp_path / "sound.db")
    for name, message in (
        ("people.db", "newer Sameone"),
        ("other.db", "not a Sameone gallery"),
        ("sound.db", "not a database"),
    ):
        before = (tmp_path / name).read_bytes()
        with pytest.raises(InputError, match=message):
            sameone.enroll("Cy", voices.ann, gallery=tmp_path / name)
        assert (tmp_path / name).read_bytes() == before


WRITER = """
import itertools, sys, sameone
for number in itertools.count():
    sameone.enroll(f"{sys.argv[1]}{number}", sys.argv[2] + "::times=0-3", voice_model="builtin", jobs=1)
    print(f"{sys.argv[1]}{number}", flush=True)
"""


def test_two_writers_that_are_killed_lose_nothing_acknowledged(voices, tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEONE_GALLERY", str(tmp_path / "shared.db"))
    logs = [tmp_path / name for name in "ab"]
    writers = [
        subprocess.Popen([sys.executable, "-c", WRITER, log.name, voices.ann], stdout=log.open("w")) for log in logs
    ]
    wait_until(lambda: all(len(log.read_text().split()) > 8 for log in logs))
    for writer in writers:
        writer.kill()
        writer.wait()
    assert {name for log in logs for name in log.read_text().split()} <= {each["name"] for each in sameone.people()}
    with ThreadPoolExecutor(4) as pool:
        tries = [pool.submit(sameone.enroll, "One name", voices.ann, jobs=1) for _ in range(4)]
    assert sorted(type(each.exception()).__name__ for each in tries) == ["InputError"] * 3 + ["NoneType"]


def test_a_full_disk_is_named_and_the_gallery_stays_whole(gallery, voices):
    soundfile.write(large := io.BytesIO(), load(voices.ann_later), 16_000, format="WAV")
    large.seek(0)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (gallery.stat().st_size, limits[1]))
    try:
        with pytest.raises(SameoneError, match="holds all that was acknowledged"):
            sameone.enroll("Cy", large, keep=True)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (len(sameone.people()), sameone.identify(voices.ann_later).name) == (2, "Ann")
