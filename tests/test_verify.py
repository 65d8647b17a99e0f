import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import resources
import soundfile
import soxr
from conftest import librispeech
from helpers import command, cosines, encode, load

import sameone
from sameone import Input, InputError
from sameone.features import synthesis
from sameone.features.augment import Augmenter

RATE = 16_000


def in_turn(*paths):
    return np.concatenate([load(path) / synthesis.rms(load(path)) * 0.05 for path in paths])


def unbounded():
    system = sameone.System.load(f"{os.environ['SAMEONE_MODELS']}/campplus/system")
    system.calibrator.bounded = False
    return system


def call(near, far):
    near, far = load(near), load(far)
    return np.stack([np.pad(near, (0, len(far))), np.pad(far, (len(near), 0))]), RATE


def test_same_and_different_with_their_evidence(voices):
    same, different = sameone.verify(voices.ann, voices.ann_later), sameone.verify(voices.ann, voices.bea)
    assert (same.decision, same.reason, different.decision) == ("same", None, "different")
    assert (same.voice.model, same.voice.test.band, same.face) == ("campplus", "wide", None)
    assert 3 < same.voice.enroll.seconds < 12
    assert "times more likely if this is one person" in same.strength()
    with pytest.raises(TypeError, match="three outcomes"):
        bool(same)


def test_even_a_file_against_itself_is_bounded_and_a_high_threshold_is_said_to_be_out_of_reach(voices):
    answer = sameone.verify(voices.ann, voices.ann, same_above=12)
    assert 4.7 < answer.llr < np.log(51 * 50)
    assert "out of reach" in answer.reason


@pytest.mark.parametrize("kind", ["silence", "hiss", "hum", "ringing", "music", "a syllable", "one sample"])
def test_two_files_without_speech_are_inconclusive(voices, kind):
    speech = load(voices.ann)
    loudest = int(np.abs(speech).argmax())
    others = {
        "silence": np.zeros(5 * RATE),
        "a syllable": speech[loudest - 3000 : loudest + 3000],
        "one sample": np.ones(1),
    }
    sound = others[kind] if kind in others else 0.1 * getattr(synthesis, kind)(np.random.default_rng(3), 20 * RATE)
    for enroll in ((sound, RATE), voices.ann):
        answer = sameone.verify(enroll, (sound, RATE))
        assert (answer.decision, answer.llr, answer.voice) == ("inconclusive", None, None)
        assert "speech" in answer.reason


def test_ringing_and_music_around_a_call_do_not_count(voices):
    rng = np.random.default_rng(0)
    around = [0.05 * make(rng, 40 * RATE) for make in (synthesis.ringing, synthesis.music, synthesis.music)]
    answer = sameone.verify(voices.ann, (np.concatenate([*around[:2], in_turn(voices.ann_later), around[2]]), RATE))
    assert answer.decision == "same"
    assert 79.5 < answer.voice.test.start < answer.voice.test.end < 93


def test_short_clips_give_weaker_llrs(voices):
    def mean_llr(seconds):
        pairs = [
            [(load(session[0]["path"])[8000:][: seconds * RATE], RATE) for session in each[:2]]
            for each in librispeech("eval")[:8]
        ]
        return np.mean([llr for pair in pairs if (llr := sameone.verify(*pair).llr) is not None])

    assert 0 < mean_llr(1) < mean_llr(2) < mean_llr(12)


def test_a_call_is_searched_on_both_sides_and_as_an_enrollment_asks_which(voices):
    both = call(voices.bea_later, voices.ann_later)
    answer = sameone.verify(voices.ann, both)
    assert (answer.voice.test.channel, answer.voice.voices_in_test) == (2, 2)
    assert sameone.verify([voices.bea, voices.bea_later], both).decision == "same"
    # Looking at two sides costs a factor of two, and nothing else.
    alone = sameone.verify(voices.ann, Input(both, channel=2), system=unbounded()).llr
    assert sameone.verify(voices.ann, both, system=unbounded()).llr == pytest.approx(alone - np.log(2), abs=0.1)
    assert sameone.verify(voices.ann, Input(both, channel="A")).decision == "different"
    with pytest.raises(InputError, match=r"which is the person\?.*::channel=1.*") as refusal:
        sameone.verify(both, voices.ann)
    assert "::channel=2" in str(refusal.value)
    assert sameone.verify(Input(both, channel=2), voices.ann).decision == "same"
    with pytest.raises(InputError, match="no channel 3"):
        sameone.verify(Input(both, channel=3), voices.ann)


def test_two_voices_in_one_channel_are_found_and_never_blended(voices):
    both = in_turn(voices.bea_later, voices.ann_later), RATE
    change = len(load(voices.bea_later)) / RATE
    answer = sameone.verify(voices.ann, both)
    assert (answer.voice.voices_in_test, answer.voice.test.speaker) == (2, 2)
    alone = sameone.verify(voices.ann, voices.ann_later)
    assert alone.decision == "same"
    assert answer.llr == pytest.approx(alone.llr - np.log(2), abs=0.2)  # either of two voices might have been hers
    assert answer.voice.test.start == pytest.approx(change, abs=1.2)
    with pytest.raises(InputError, match=r"::speaker=1 .* or ::speaker=2"):
        sameone.verify(both, voices.ann)
    assert sameone.verify(Input(both, speaker=2), voices.ann).decision == "same"
    assert sameone.verify(Input(both, times=[(0, change)]), voices.ann).decision == "different"


def test_a_long_conversation_is_still_two_voices(voices):
    answer = sameone.verify(voices.ann, (in_turn(*[voices.bea, voices.bea_later, voices.ann_later] * 7), RATE))
    assert (answer.decision, answer.voice.voices_in_test) == ("same", 2)


def test_different_needs_everyone_to_have_been_usable(voices):
    near, other = load(voices.bea), load(voices.ann_later)
    loudest = int(np.convolve(other**2, np.ones(6400), "valid").argmax())
    far = np.pad(other[loudest : loudest + 6400], (len(near) + RATE, RATE))
    answer = sameone.verify(voices.ann, (np.stack([np.pad(near, (0, len(far) - len(near))), far]), RATE))
    assert answer.llr < -4.7
    assert answer.decision == "inconclusive"
    assert "too briefly" in answer.reason


@pytest.mark.parametrize("second", ["dead", "hiss", "inverted", "copy"])
def test_a_dead_or_inverted_channel_gives_the_mono_answer(voices, second):
    mono = load(voices.ann_later)
    other = {
        "dead": 0 * mono,
        "hiss": np.random.default_rng(0).normal(0, 1e-4, len(mono)),
        "inverted": -mono,
        "copy": mono,
    }
    stereo = np.stack([other[second], mono], axis=1), RATE
    expected = sameone.verify(voices.ann, (mono, RATE)).llr
    assert sameone.verify(voices.ann, stereo).llr == pytest.approx(expected, abs=0.02)
    assert sameone.verify(stereo, voices.ann).decision == "same"


@pytest.mark.parametrize("narrow", [False, True])
def test_rate_level_and_format_do_not_change_the_answer(voices, tmp_path, narrow):
    speech = in_turn(voices.ann_later)
    speech = Augmenter().by_telephone(speech, np.random.default_rng(1)) if narrow else speech
    expected = sameone.verify(voices.ann, (speech, RATE))
    assert expected.voice.test.band == ("narrow" if narrow else "wide")
    for name, rate, gain in [
        ("a.wav", 44_100, 1),
        ("a.flac", 22_050, 0.1),
        ("b.wav", 48_000, 0.5),
        *[("a.nist", 8000, 1)] * narrow,
    ]:
        soundfile.write(tmp_path / name, gain * soxr.resample(speech, RATE, rate), rate)
        answer = sameone.verify(voices.ann, tmp_path / name)
        assert (answer.decision, answer.voice.test.band) == (expected.decision, expected.voice.test.band)
        assert answer.voice.score == pytest.approx(expected.voice.score, abs=0.015)
    video = encode(tmp_path / "a.mp4", soxr.resample(speech, RATE, 44_100), 44_100, "aac", video=True)
    assert sameone.verify(voices.ann, video).voice.test.band == expected.voice.test.band


def test_more_samples_help_and_samples_that_disagree_are_refused(voices):
    one = sameone.verify(voices.ann, voices.bea_later).voice.enroll.seconds
    more = sameone.verify([voices.ann, voices.ann_later, (np.zeros(RATE), RATE)], voices.bea_later)
    assert more.voice.enroll.seconds > one + 3
    assert more.notes == ("left out the array: no speech was found",)
    with pytest.raises(InputError, match="are of different people"):
        sameone.verify([voices.ann, voices.bea], voices.ann_later)


def test_an_embedding_does_not_depend_on_its_neighbours_the_jobs_or_the_interface(campplus, tmp_path):
    rows = resources.speech()[:100]
    table, few = (
        resources.write_table(tmp_path / "all.tsv", rows),
        resources.write_table(tmp_path / "few.tsv", rows[:40:-7]),
    )
    assert command("embed", table, "-o", tmp_path / "all.npz", "--jobs", 2).returncode == 0
    stored = np.load(tmp_path / "all.npz")
    assert stored["ids"].tolist() == [row["segmentid"] for row in rows]
    assert str(stored["model"]).startswith("campplus@")
    assert (tmp_path / "all.npz").stat().st_mode & 0o077 == 0
    np.testing.assert_array_equal(sameone.embed(table, jobs=1).vectors, stored["embeddings"])
    assert cosines(sameone.embed(few, jobs=1).vectors, stored["embeddings"][:40:-7]).min() > 0.9995
    exact = [sameone.embed(each, precision="float32").vectors for each in (few, rows[-1]["path"])]
    np.testing.assert_allclose(exact[0][0], exact[1][0], atol=1e-4)


@pytest.mark.parametrize("vad", ["energy", "webrtc", "none"])
def test_the_other_detectors_give_the_same_voice(voices, vad):
    assert cosines(sameone.embed(voices.ann, vad=vad).vectors, sameone.embed(voices.ann).vectors) > 0.95


def test_a_batch_goes_on_and_lists_its_failures(voices, tmp_path):
    (folder := tmp_path / "in").mkdir()
    shutil.copy(voices.ann, folder / "-é a.opus")
    (folder / "empty.wav").touch()
    soundfile.write(folder / "silent.wav", np.zeros(RATE), RATE)
    done = command("embed", folder, "-o", tmp_path / "e.npz")
    assert done.returncode == 2
    assert "empty.wav: the file is empty" in done.stderr
    assert "silent.wav: no speech" in done.stderr
    assert np.load(tmp_path / "e.npz")["ids"].tolist() == ["-é a.opus"]


def test_the_command_the_library_and_score_give_one_llr(voices, tmp_path):
    shutil.copy(voices.ann, tmp_path / "-é a.opus")
    soundfile.write(tmp_path / "two.wav", in_turn(voices.bea, voices.ann_later), RATE)
    printed = json.loads(command("verify", "-é a.opus", "two.wav", "--json", cwd=tmp_path).stdout)
    assert printed.keys() >= {"decision", "llr", "reason", "voice", "face", "system"}
    assert printed["llr"] == pytest.approx(sameone.verify(voices.ann, tmp_path / "two.wav").llr, abs=0.01)
    (tmp_path / "trials.txt").write_text("modelid\tsegmentid\n-é a.opus\ttwo.wav\n")
    sameone.embed(tmp_path, tmp_path / "e.npz", appearances=True)
    for data in (tmp_path, tmp_path / "e.npz"):
        scored = sameone.score(f"{os.environ['SAMEONE_MODELS']}/campplus/system", tmp_path / "trials.txt", data)
        assert scored.scores[0] == pytest.approx(printed["llr"], abs=0.02)
    assert command("verify", "-é a.opus", "two.wav::speaker=1", cwd=tmp_path).stdout.startswith("different\n")


@pytest.mark.parametrize("name", ["absent.wav", "notes.wav", "http://127.0.0.1:9/a.wav", "new\nline.wav"])
def test_bad_input_is_one_line_and_exit_2(tmp_path, name):
    (tmp_path / "notes.wav").write_text("not sound " * 99)
    done = command("verify", name, name, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert name[-5:] in done.stderr


def test_calibrate_makes_a_system_and_changes_no_default(voices, reference_rows, tmp_path):
    before = sameone.verify(voices.ann, voices.ann_later)
    with pytest.raises(InputError, match="at least 10 people"):
        sameone.calibrate(resources.write_table(tmp_path / "few.tsv", reference_rows[:30]))
    table = resources.write_table(tmp_path / "mine.tsv", reference_rows[:50])
    assert command("calibrate", table, "-o", tmp_path / "system", "--matched").returncode == 0
    answer = sameone.verify(voices.ann, voices.ann_later, system=tmp_path / "system")
    assert "mine.tsv" in answer.voice.reference
    assert 2 < answer.llr < np.log(14 * 13)
    assert answer.system != before.system
    assert sameone.verify(voices.ann, voices.ann_later) == before


def test_a_cpu_without_bf16_or_vnni_gives_the_same_answer(voices):
    done = command("verify", voices.ann, voices.ann_later, "--json", env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert json.loads(done.stdout)["llr"] == pytest.approx(sameone.verify(voices.ann, voices.ann_later).llr, abs=0.3)


def test_help_imports_no_engine():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "sameone", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "verify" in done.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "openvino", "onnxruntime", "torch", "polars", "av"}
