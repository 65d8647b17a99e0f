"""A whole evaluation, on a small package of real speech."""

import json
import shutil

import numpy as np
import pytest
import soundfile
from helpers import command

import sameone
from sameone import InputError
from sameone.corpus.trials import read_trials

TRIALS = "docs/sre24_audio_eval_trials.tsv"
KEY = "docs/sre24_audio_eval_trial_key.tsv"


@pytest.fixture(scope="module")
def out(package):
    arguments = ["--train", "train.tsv", "--dev", "dev", "--eval", "eval", "-o", "out"]
    done = command("run", "default", *arguments, cwd=package)
    assert done.returncode == 0, done.stderr
    assert "act_C" in done.stdout
    return package / "out"


def test_a_run_writes_a_valid_and_accurate_submission(package, out):
    assert sameone.validate(out / "audio.tsv", package / "eval" / TRIALS) == []
    assert sameone.validate(out / "dev/audio.tsv", package / "dev" / TRIALS.replace("eval", "dev")) == []
    metrics = json.loads((out / "metrics.json").read_text())["audio"]
    again = sameone.evaluate(out / "audio.tsv", package / "eval" / KEY, protocol="sre24-audio")
    assert all(metrics[name] == pytest.approx(again[name]) for name in ("eer", "min_c", "act_c", "cllr", "min_cllr"))
    assert metrics["eer"] < 0.05
    assert metrics["cllr"] < 0.25
    assert metrics["warning"] is None
    assert "female/N/Y" in (out / "report.html").read_text()


def test_verify_and_score_give_the_runs_llrs(package, out):
    submitted = read_trials(out / "audio.tsv", "scores")
    scored = sameone.score(out / "system", package / "eval" / TRIALS, package / "eval")
    np.testing.assert_allclose(scored.scores, submitted.scores(), atol=1e-3)
    members = dict(
        read_trials(package / "eval/docs/sre24_enrollment_eval_model_key.tsv")
        .rows.unique("modelid", keep="none")
        .rows()
    )
    row = next(row for row in submitted.rows.rows() if members.get(row[0], "").endswith(".sph"))
    data = package / "eval/data"
    answer = sameone.verify(data / "enrollment" / members[row[0]], data / "test" / row[1], system=out)
    assert answer.llr == pytest.approx(float(row[2]), abs=0.1)


def test_a_run_writes_the_two_tracks_with_pictures(package, out):
    metrics = json.loads((out / "metrics.json").read_text())
    for track in ("visual", "audio-visual"):
        trials = package / "eval" / TRIALS.replace("audio", track)
        assert sameone.validate(out / f"{track}.tsv", trials) == []
        assert (metrics[track]["protocol"], metrics[track]["cllr"] < 0.2) == (f"sre24-{track}", True)
        assert f"Evaluation report: {track}" in (out / "report.html").read_text()
    assert metrics["audio-visual"]["eer"] <= metrics["visual"]["eer"]
    submitted = read_trials(out / "audio-visual.tsv", "scores")
    np.testing.assert_allclose(sameone.score(out, trials, package / "eval").scores, submitted.scores(), atol=0.05)


def test_verify_gives_the_audio_visual_tracks_llr(package, out):
    members = dict(
        read_trials(package / "eval/docs/sre24_enrollment_eval_model_key.tsv")
        .rows.unique("modelid", keep="none")
        .rows()
    )
    rows = read_trials(out / "audio-visual.tsv", "scores").rows.rows()
    model, image, test, llr = min(
        (row for row in rows if members.get(row[0], "").endswith(".sph")), key=lambda row: abs(float(row[3]))
    )
    data = package / "eval/data"
    answer = sameone.verify(
        [data / "enrollment" / members[model], sameone.Input(data / "enrollment" / image, face=1)],
        data / "test" / test,
        system=out,
    )
    assert answer.llr == pytest.approx(float(llr), abs=0.15)
    assert None not in (answer.voice.llr, answer.face.llr)


def test_a_blind_package_with_a_silent_and_an_unreadable_file(package, tmp_path):
    blind = shutil.copytree(
        package / "eval", tmp_path / "blind", ignore=shutil.ignore_patterns("*trial_key*", "*segment_key*")
    )
    silent, *broken = sorted((blind / "data/test").glob("*.flac"))[:6]
    soundfile.write(silent, np.zeros(16_000), 16_000)
    broken[0].write_text("oops")
    for video in (blind / "data/test").glob("*.mp4"):
        video.unlink()
    result = sameone.run("default", blind, tmp_path / "out")
    assert result["skipped_tracks"].keys() == {"visual", "audio-visual"}
    with pytest.raises(InputError, match="are not under"):
        sameone.run("default", blind, tmp_path / "out", tracks="visual")
    submitted = read_trials(tmp_path / "out/audio.tsv", "scores")
    lacking = submitted.rows["segmentid"].is_in(list(result["no_evidence"])).to_numpy()
    assert result["no_evidence"].keys() >= {silent.name, broken[0].name}
    assert ((submitted.scores() == 0) == lacking).all()
    assert not (tmp_path / "out/metrics.json").exists()
    before = (tmp_path / "out/audio.tsv").read_bytes()
    for path in broken:
        path.write_text("oops")
    with pytest.raises(InputError, match=r"5 of the \d+ files to score cannot be read"):
        sameone.run("default", blind, tmp_path / "out")
    assert (tmp_path / "out/audio.tsv").read_bytes() == before
    assert sorted(path.name for path in tmp_path.iterdir()) == ["blind", "out"]


def test_runs_fuse_and_reporting_on_dev_speakers_is_flagged(package, out, tmp_path):
    (tmp_path / "r.toml").write_text('[audio]\ncalibrator = { part = "by-condition" }')
    plain = sameone.run(tmp_path / "r.toml", package / "eval", tmp_path / "plain", dev=package / "dev")
    fused = sameone.fuse([out, tmp_path / "plain"], tmp_path / "fused")
    assert fused["protocol"] == "sre24-audio"
    assert fused["metrics"]["audio"]["cllr"] < plain["metrics"]["audio"]["cllr"]
    flagged = sameone.run(tmp_path / "r.toml", package / "dev", tmp_path / "plain", dev=package / "dev")
    assert "also used in fitting" in flagged["metrics"]["audio"]["warning"]
    assert "also used in fitting" in (tmp_path / "plain/report.html").read_text()


def test_a_run_refuses_raw_scores_and_other_peoples_folders(package, tmp_path):
    with pytest.raises(InputError, match="a submission holds LLRs"):
        sameone.run("cosine", package / "eval", tmp_path / "out", dev=package / "dev")
    with pytest.raises(InputError, match="holds other work"):
        sameone.run("default", package / "eval", package)
