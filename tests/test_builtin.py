"""What a fresh install can do, with no other model."""

import json
import shlex
import subprocess

import numpy as np
import pytest
import resources
from conftest import librispeech
from helpers import command, film, load
from PIL import Image

import sameone
from sameone import InputError
from sameone.features import synthesis
from sameone.models import store
from sameone.workflows.demo import SAMPLES

pytestmark = pytest.mark.usefixtures("no_models")
ONE, AGAIN = (SAMPLES / "synthetic-c1" / name for name in ("1.opus", "2.opus"))


def megabytes(folder):
    return sum(path.stat().st_size for path in folder.rglob("*")) / 1e6


def test_it_is_small_calibrated_and_the_default():
    row = sameone.list_models()[0]
    assert (row["name"], row["state"], row["default"], row["licence"]) == ("builtin", "calibrated", True, "Apache-2.0")
    assert megabytes(store.BUILTIN) < 10
    assert megabytes(SAMPLES) < 2
    assert store.find_model("").architecture == "compact"


def test_the_demo_computes_its_answers_and_ends_with_a_command_that_works(tmp_path):
    done = command("demo", cwd=tmp_path)
    lines = done.stdout.splitlines()
    assert [lines[at + 1] for at, line in enumerate(lines) if "synthetic voice" in line] == ["same", "different"]
    assert "<svg" in (tmp_path / "sameone-demo/demo-report.html").read_text()
    measured = sameone.evaluate(*(tmp_path / "sameone-demo" / name for name in ("demo-scores.tsv", "demo-key.tsv")))
    assert f"{measured['cllr']:.3f}" in done.stdout
    assert measured["eer"] < 0.1
    mine = subprocess.run([*shlex.split(lines[-1])[:-2], ONE, AGAIN, "--json"], cwd=tmp_path, capture_output=True)
    assert "sameone models get" in json.loads(mine.stdout)["notes"][-1]
    (tmp_path / "sameone-demo/mine.txt").touch()
    with pytest.raises(InputError, match="holds other work"):
        sameone.demo(tmp_path / "sameone-demo")


def test_without_a_face_model_a_video_is_judged_by_its_voice_and_photos_get_advice(tmp_path):
    picture = Image.new("RGB", (64, 64))
    videos = [film(tmp_path / f"{each.stem}.mp4", [picture] * 3, speech=load(each)) for each in (ONE, AGAIN)]
    answer = sameone.verify(*videos)
    assert (answer.decision, answer.face) == ("same", None)
    assert "the answer rests on the voice" in answer.notes[0]
    picture.save(photo := tmp_path / "a.jpg")
    done = command("verify", photo, photo)
    assert (done.returncode, "sameone models get" in done.stderr) == (2, True)


@pytest.mark.parametrize("kind", ["hiss", "ringing", "music"])
def test_sounds_that_are_not_voices_are_not_compared(kind):
    sound = 0.1 * getattr(synthesis, kind)(np.random.default_rng(5), 160_000), 16_000
    assert sameone.verify(sound, sound).llr is None


def test_real_speakers_across_sessions(tmp_path):
    rows = [row for sessions in librispeech("eval") for session in sessions for row in session[:2]]
    pairs = [(a, b) for a in rows for b in rows if a["session"] < b["session"] and a["gender"] == b["gender"]]
    lines = (f"{int(a['subjectid'] == b['subjectid'])} {a['segmentid']} {b['segmentid']}\n" for a, b in pairs)
    (tmp_path / "key").write_text("".join(lines))
    table = resources.write_table(tmp_path / "t.tsv", rows)
    llrs = sameone.score(store.BUILTIN / store.SYSTEM, tmp_path / "key", table, tmp_path / "scores").scores
    figures = sameone.evaluate(tmp_path / "scores", tmp_path / "key")
    assert figures["eer"] < 0.1
    assert figures["cllr"] < 0.4
    assert np.mean(llrs[[a["subjectid"] != b["subjectid"] for a, b in pairs]] >= np.log(100)) < 0.01
