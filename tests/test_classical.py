"""The 2010 systems as recipes, on real speech, and SRE08's and SRE10's lists."""

import itertools
import os
import shutil

import numpy as np
import pytest
import resources
import soundfile
from conftest import librispeech
from helpers import command, load

import sameone
from sameone import InputError
from sameone.calibration.calibrators import LeastEer
from sameone.calibration.scores import Scores
from sameone.corpus.data import read_data
from sameone.corpus.transcripts import read_ctm
from sameone.gmm.extractor import GmmExtractor
from sameone.runtime.work import Work
from sameone.system import recipe
from sameone.system.recipe import read_recipe

RECIPES = ("tul-jfa", "tul-gmm-ubm", "tul-ivector", "ccnt-lfa", "ccnt-svm", "ccnt-primary", "ivector-plda")
TINY = {"gaussians": 16, "eigenvoices": 10, "eigenchannels": 4, "factors": 20, "dimensions": 8, "rank": 4}


def leaves(system):
    return [leaf for child in system.children() for leaf in leaves(child)] or [system]


def test_the_recipes_have_the_papers_sizes():
    (jfa, _), (ubm, _), (ivector, _) = (leaves(read_recipe(name)) for name in RECIPES[:3])
    assert [each.extractor.gaussians for each in (jfa, ubm, ivector)] == [1024, 512, 1024]
    assert jfa.extractor.features.finished(jfa.extractor.features.statics(np.ones(4000))).shape[1] == 40
    assert (jfa.scorer.method, jfa.scorer.scorer.eigenvoices, jfa.scorer.scorer.eigenchannels) == ("zt", 200, 100)
    assert (ubm.scorer.method, ubm.scorer.scorer.relevance, ubm.scorer.scorer.eigenchannels) == ("zt", 16, 50)
    assert (ivector.transforms[0].factors, ivector.transforms[1].dimensions, ivector.scorer.method) == (300, 200, "s")
    lfa, svm = map(leaves, read_recipe("ccnt-primary").children())
    assert (len(lfa), len(svm)) == (8, 12)
    assert {
        (each.extractor.features.count, each.extractor.gaussians, each.extractor.iterations) for each in lfa + svm
    } == {(13, 512, 20), (18, 512, 20)}
    assert {(each.scorer.method, each.scorer.scorer.relevance, each.scorer.scorer.eigenchannels) for each in lfa} == {
        ("z", 14, 50)
    }
    assert {(each.scorer.method, each.transforms[1].rank, each.extractor.parts) for each in svm} == {("t", 50, 8)}
    for name in RECIPES:
        assert [each.extractor.gaussians < 512 for each in leaves(read_recipe(name, small=True))] == [True] * len(
            leaves(read_recipe(name))
        )


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """Without genders or sessions. The speakers of train have seven clips each; those of dev and eval four."""
    folder = tmp_path_factory.mktemp("classical")
    for split, count, people in (("train", 7, 36), ("dev", 4, 21), ("eval", 4, 12)):
        clips = [[row for session in sessions for row in session][:count] for sessions in librispeech(split)[:people]]
        kept = [{key: row[key] for key in ("segmentid", "subjectid", "path")} for each in clips for row in each]
        resources.write_table(folder / f"{split}.tsv", kept)
    lines = (
        f"{int(a['subjectid'] == b['subjectid'])} {a['segmentid']} {b['segmentid']}\n"
        for a, b in itertools.combinations(kept, 2)
    )
    (folder / "key").write_text("".join(lines))
    return folder, kept


def fitted(name, folder):
    text = (recipe.FOLDER / f"{name}.toml").read_text().partition("[small]")[0]
    sizes = "".join(f"{key} = {TINY[key]}\n" for key in recipe.load_recipe(name, small=True).small)
    (folder / "tiny.toml").write_text(f"{text}[small]\n{sizes}")
    sameone.fit(folder / "tiny.toml", folder / "train.tsv", folder / "dev.tsv", folder / name, small=True, jobs=1)
    return folder / name


@pytest.mark.parametrize("name", [name for name in RECIPES if name not in ("ccnt-lfa", "ccnt-svm")])
def test_each_recipe_fits_tells_speakers_apart_and_verifies(data, name):
    folder, rows = data
    llrs = sameone.score(fitted(name, folder), folder / "key", folder / "eval.tsv", folder / "scores", jobs=1).scores
    figures = sameone.evaluate(folder / "scores", folder / "key")
    assert (figures["eer"] < 0.25, figures["cllr"] < 0.8) == (True, True), figures
    answer = sameone.verify(rows[0]["path"], rows[1]["path"], system=folder / name)
    assert answer.llr == pytest.approx(llrs[0], abs=0.01)
    assert sameone.verify(rows[0]["path"], (np.zeros(9000), 8000), system=folder / name).llr is None


def test_too_little_data_is_said_before_training_with_the_sizes_that_fit(data, monkeypatch):
    monkeypatch.setattr(GmmExtractor, "fit", None)
    with pytest.raises(InputError, match=r"would fit: .*gaussians = \d{3} \(not 1024\).*eigenvoices = \d+ \(not 200\)"):
        sameone.fit("tul-jfa", data[0] / "dev.tsv", data[0] / "eval.tsv")


def test_a_long_enrollment_is_cut_into_parts_and_a_transcript_narrows_the_speech(data, tmp_path):
    soundfile.write(tmp_path / "long.wav", np.concatenate([load(row["path"]) for row in data[1][:8]]), 16_000)
    segments, work = read_data(tmp_path / "long.wav"), Work(1, memo={})
    found = GmmExtractor(gaussians=4, parts=8).fit(segments, work).extract(segments, work)
    frames = found.vectors[:, :4].sum(axis=1)
    assert 2 < len(found) < 9
    assert frames[1:] == pytest.approx(frames[0] / (0.8 * (len(found) - 2) + 1), abs=1)
    assert found.enrolling(np.zeros(1, int))[0].tolist() == list(range(1, len(found)))
    assert len(found.searched()) == 1
    (tmp_path / "LONG.CTM").write_text(
        ";; words\nlong A 2.0 3.0 HELLO 0.9\n\nlong a 9 20 [noise]\nlong 1 5,0 1 there\n"
    )
    assert read_ctm(tmp_path / "LONG.CTM") == {1: ((2, 5), (5, 6))}
    rows = GmmExtractor(transcripts=str(tmp_path)).survey(segments, work).columns
    assert (rows["start"] > 1.98, rows["end"] < 6.02, 2 < rows["seconds"] <= 4) == (True, True, True)
    (tmp_path / "LONG.CTM").write_text("long A two seconds")
    with pytest.raises(InputError, match="line 1 is not"):
        GmmExtractor(transcripts=str(tmp_path)).survey(segments, Work())


def test_the_least_eer_fusion_weighs_by_what_each_system_knows():
    rng, targets = np.random.default_rng(0), np.arange(40_000) % 2 == 0
    values = targets[:, None] * 2 + rng.normal(size=(40_000, 2)) * [1, 3**0.5]
    assert LeastEer().fit(Scores.of(values), targets).weights_.weights == pytest.approx((0.75, 0.25), abs=0.11)


@pytest.mark.parametrize("year", ["sre08", "sre10"])
def test_two_channel_calls_go_from_nists_lists_to_a_submission_and_its_costs(campplus, voices, tmp_path, year):
    for name, sides in {"aaaaa": (voices.ann, voices.bea), "bbbbb": (voices.bea_later, voices.ann_later)}.items():
        near, far = map(load, sides)
        (tmp_path / "data/tel").mkdir(parents=True, exist_ok=True)
        call = np.stack([np.pad(near, (0, len(far))), np.pad(far, (len(near), 0))], axis=1)
        soundfile.write(tmp_path / f"data/tel/{name}.sph", call, 16_000, format="NIST")
    within, index = ("tel/", "core-core.ndx") if year == "sre10" else ("", "short2-short3.ndx")
    for model, side, gender in (("1", "A", "female"), ("2", "B", "male")):
        (tmp_path / "train" / gender).mkdir(parents=True)
        line = f"{model} {'f ' * (year == 'sre10')}{within}aaaaa.sph:{side}\n"
        (tmp_path / "train" / gender / f"{index.partition('-')[0]}.trn").write_text(line)
    trials = list(itertools.product("12", "AB"))
    (tmp_path / index).write_text("".join(f"{model} f {within}bbbbb.sph:{side}\n" for model, side in trials))
    system = sameone.System.load(f"{os.environ['SAMEONE_MODELS']}/campplus/system")
    system.calibrator.bounded = False
    system.save(tmp_path / "system")
    done = command("score", "system", index, "data", "--enrollment", "train", "-o", "submission", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    records = [line.split() for line in (tmp_path / "submission").read_text().splitlines()]
    conditions, threshold = (
        (["core", "core"], np.log(999)) if year == "sre10" else (["short2", "n", "short3"], np.log(9.9))
    )
    assert [record[:-2] for record in records] == [
        [*conditions, "f", model, "bbbbb", side.lower()] for model, side in trials
    ]
    assert [record[-2] for record in records] == ["ft"[bool(float(record[-1]) >= threshold)] for record in records]
    assert [float(record[-1]) > 0 for record in records] == [False, True, True, False]
    flags = "Y,N,N,N,N,Y,N,N,N,N" if year == "sre10" else "N,N,N,N,Y,N,N,N"
    labels = ("nontarget", "target", "target", "nontarget")
    (tmp_path / "key").write_text(
        "".join(f"{m},bbbbb,{s.lower()},{label},{flags}\n" for (m, s), label in zip(trials, labels, strict=True))
    )
    (condition,) = sameone.evaluate(tmp_path / "submission", tmp_path / "key", protocol=year)["conditions"]
    assert (condition["protocol"], condition["min_c"]) == ("condition_5", 0)
    shutil.move(tmp_path / index, tmp_path / "trials.ndx")
    with pytest.raises(InputError, match="must give the two conditions"):
        sameone.score(system, tmp_path / "trials.ndx", tmp_path / "data", enrollment=tmp_path / "train")
