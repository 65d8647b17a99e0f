"""The recipes of the SRE21 and SRE24 papers: their settings against the papers, and runs at tiny sizes."""

import json
import math
import shutil

import numpy as np
import pytest
import resources
from helpers import command

import sameone
from sameone import InputError
from sameone.corpus.data import read_data
from sameone.corpus.trials import read_trials
from sameone.parts import part_name
from sameone.runtime.work import Work
from sameone.system.recipe import load_recipe, shipped
from sameone.workflows.describing import fixed_condition
from sameone.workflows.training import train_network


def kind(part):
    return part_name(type(part))


def test_cl_uzhs_settings():
    fixed, opened = load_recipe("uzh-fixed").tracks, load_recipe("uzh-open").tracks
    audio, plan = fixed["audio"], fixed["audio"].extractor.plan()
    assert (audio.extractor.vad, plan.vad, plan.network["name"]) == ("energy", "energy", "ftdnn")
    assert (kind(audio.scorer), kind(audio.calibrator), audio.average_first) == ("plda", "logistic", True)
    assert [each.model for each in fixed["audio-visual"].extractors()] == ["facenet"]
    audio, visual, both = opened.values()
    assert (audio.extractor.model, audio.extractor.vad, kind(audio.scorer)) == (
        "voxblink2-resnet293",
        "webrtc",
        "cosine",
    )
    assert (audio.calibrator.by, audio.calibrator.sides) == (("band",), "both")
    assert (visual.extractor.model, visual.extractor.detector, kind(visual.extractor.video)) == (
        "voxblink2-face",
        "mtcnn",
        "single-face",
    )
    assert (kind(both.calibrator), [each.calibrator for each in both.systems]) == ("concatenation", [None, None])
    assert load_recipe("uzh-open-facenet").tracks["audio-visual"].systems[1].extractor.model == "facenet"


def test_team_switzerlands_settings():
    recipes = [load_recipe(f"swiss-{name}") for name in ("fixed", "flow", "open", "contrastive")]
    fixed, flow, opened, contrastive = (each.tracks["audio"] for each in recipes)
    plan = fixed.extractor.plan()
    assert (plan.vad, plan.network) == ("energy", {"name": "resnet34", "pooling": "xi-vector"})
    assert (plan.stage[1].epochs, plan.stage[1].seconds, plan.stage[1].hold) == (10, (10, 10), True)
    assert (fixed.transforms[1].dimensions, kind(fixed.scorer)) == (100, "plda")
    for system, data in ((flow, "train"), (contrastive.systems[0], "dev")):
        scorer = system.scorer
        assert (scorer.blocks, scorer.rates, scorer.batches, scorer.fit_on) == (
            (2, 3, 4),
            (0.001, 0.005),
            (64, 128),
            data,
        )
        assert [*map(kind, system.calibrator.stages)] == ["logistic", "isotonic"]
        assert system.extractor.fingerprint() == fixed.extractor.fingerprint()
    assert (opened.calibrator.weights, contrastive.calibrator.weights) == ((0.5, 0.5), (0.4, 0.6))
    assert opened.systems[0].fingerprint() == fixed.fingerprint()
    assert all(
        each.systems[1].calibrated and each.systems[1].extractor.model == "voxblink2-resnet293"
        for each in (opened, contrastive)
    )
    for recipe in recipes:
        (face,) = recipe.tracks["audio-visual"].extractors()
        assert (face.model, face.detector, face.pose) == ("edgeface-base", "mtcnn", "hopenet")
        assert (face.video.every, face.video.most_turned, face.video.update) == (0, 45, 0.1)
        assert recipe.alternates["audio-visual"].systems[0].fingerprint() == recipe.tracks["audio"].fingerprint()


@pytest.mark.parametrize(
    ("name", "shifts"), [("sre21", ("band_match", "language_match", "seconds")), ("cts", ("seconds",))]
)
def test_veridass_settings(name, shifts):
    systems = load_recipe(f"veridas-{name}").tracks["audio"].systems
    plans = [each.extractor.plan() for each in systems]
    varied = np.array([(each.features["bands"], each.stage[1].seconds[0], each.stage[1].margin) for each in plans])
    assert (varied.min(0).tolist(), varied.max(0).tolist()) == ([30, 2, 0.2], [50, 12, 0.5])
    assert [len(set(column)) for column in varied.T] == [6] * 3
    for system, plan in zip(systems, plans, strict=True):
        first, second = plan.stage
        assert (plan.network["name"], plan.vad, first.loss, first.schedule, second.schedule) == (
            "resnet152",
            "energy",
            "aam",
            "cyclic",
            "cyclic",
        )
        assert (first.only, first.augment.telephone > 0, second.only) == (
            {"source_type": "afv"},
            True,
            {"source_type": "cts"},
        )
        scorer = system.scorer
        assert (kind(scorer.scorer), scorer.method, scorer.top, scorer.cohort) == (
            "euclidean",
            "adaptive-s",
            250,
            "speakers",
        )
        assert ({*map(kind, system.transforms)} <= {"estimate"}, system.calibrator.shifts) == (True, shifts)


@pytest.mark.parametrize(
    ("name", "track"),
    [("uzh-fixed", "audio"), ("swiss-fixed", "audio"), ("veridas-sre21", "audio"), ("veridas-sre21", "visual")],
)
def test_a_full_size_network_takes_a_training_step(name, track, reference_rows, face_rows, tmp_path, monkeypatch):
    """On the longest crop, but on only two of them."""
    monkeypatch.setattr("sameone.training.networks.export", lambda *_: None)
    monkeypatch.setattr("sameone.models.store.find_model", lambda *_: type("Model", (), {"id": ""}))
    monkeypatch.setattr("sameone.training.checkpoints.State.write", lambda *_: None)
    plan = load_recipe(name).tracks[track].extractors()[0].plan()
    stage = plan.stage[-1].model_copy(
        update={"epochs": 1, "epoch_steps": 1, "batch": 2, "average": 1, "only": {}, "hold": False}
    )
    data = read_data(resources.write_table(tmp_path / "t.tsv", reference_rows[:8]))
    if track == "visual":
        from PIL import Image

        for number, row in enumerate(face_rows[:4]):
            (tmp_path / f"faces/{number}").mkdir(parents=True)
            Image.open(row["path"]).resize((112, 112)).save(tmp_path / f"faces/{number}/1.png")
        data = read_data(tmp_path / "faces")
        assert (plan.network["name"], stage.loss) == ("iresnet100", "cosface")
    trained = train_network(
        plan.model_copy(update={"stage": (stage,), "held_out": 0}), data, [], tmp_path / "net", Work()
    )
    assert 0 < trained.history[-1]["loss"] < math.inf


@pytest.mark.parametrize("name", shipped())
def test_a_printed_recipe_is_a_working_copy_and_small_drops_no_part(name, tmp_path):
    (listed,) = (each for each in sameone.recipes() if each["name"] == name)
    (tmp_path / "copy.toml").write_text(listed["text"])
    full, copy, small = load_recipe(name), load_recipe(tmp_path / "copy.toml"), load_recipe(name, small=True)
    assert listed["summary"]
    for track, system in full.tracks.items():
        assert system.fingerprint() == copy.tracks[track].fingerprint()
        assert [*map(kind, system.extractors())] == [*map(kind, small.tracks[track].extractors())]


def test_a_setting_is_changed_by_path_by_part_or_wherever_it_is_stated():
    def tracks(*settings):
        return load_recipe("default", settings=settings).tracks

    changed = tracks("audio.scorer.shrinkage=0.1", "audio.extractor.vad=energy", "plda.iterations=3", "dev_weight=0.9")
    for system in (changed["audio"], changed["audio-visual"].systems[0]):
        assert (system.scorer.shrinkage, system.scorer.dev_weight, system.extractor.vad) == (0.1, 0.9, "energy")
    assert (changed["visual"].scorer.shrinkage, changed["visual"].scorer.iterations) == (0.95, 3)
    assert kind(tracks("audio.scorer=cosine")["audio"].scorer) == "cosine"
    assert command("recipes", "Swiss-Open").stdout == shipped()["swiss-open"].read_text()


@pytest.mark.parametrize(
    ("recipe", "setting", "message"),
    [
        (
            "default",
            "audio.scorer.shrinkge=1",
            "audio: scorer: unknown 'plda' setting 'shrinkge'; did you mean 'shrinkage'",
        ),
        ("default", "adio.scorer=cosine", r"adio\.scorer: .* did you mean 'audio'"),
        ("default", 'audio.calibrator.by=["bnad"]', r"by-condition\.by: .* did you mean 'band'"),
        ("swiss-open", "audio.calibrator.weights=[1]", "1 weights were given for 2 systems"),
        ("swiss-fixed", "trained-voice.changes.stage.1.epoch=1", r"stage\.1: .* did you mean 'epochs'"),
        ("swiss-fixed", "trained-voice.changes.network.widht=1", "did you mean 'width'"),
        ("veridas-cts", "top=9", "fine-tune: training needs two or more speakers with telephone speech"),
        ("uzh-open", "vad=none", "voxblink2-resnet293 is not installed; get model_pt.pt from"),
    ],
)
def test_a_mistake_is_named_before_any_work(package, tmp_path, monkeypatch, recipe, setting, message):
    monkeypatch.setattr("sameone.workflows.running.job", None)
    with pytest.raises(InputError, match=message):
        sameone.run(
            recipe, package / "eval", tmp_path, dev=package / "dev", train=package / "train.tsv", settings=[setting]
        )


def test_the_fixed_condition_is_broken_by_pretrained_models_and_by_other_data():
    def breaches(layout, *settings):
        recipe = load_recipe("swiss-fixed", settings=settings)
        data = [{"role": "train", "name": "mine", "layout": layout, "voices": True}]
        return fixed_condition(recipe.about, list(recipe.tracks.values()), data)["breaches"]

    assert breaches(["cts-superset"]) == breaches(["sre21-eval"]) == []
    assert all(breaches(layout)[0].startswith("mine is not one of") for layout in ([], ["sre24-eval"], ["sre18-dev"]))
    assert breaches(["sre16-eval"], "vad=silero") == ["the speech detector silero is pretrained"]
    assert breaches(["sre16-eval"], "trained-voice.changes.start=campplus") == ["training starts from campplus"]
    assert "campplus is a pretrained" in breaches(["sre16-eval"], 'audio.extractor={part="voice", model="campplus"}')[0]


TINY = [
    f"trained-voice.changes.{each}"
    for each in (
        "network.width=4",
        "stage.epochs=1",
        "stage.epoch_steps=3",
        "stage.average=1",
        "stage.batch=8",
        "held_out=0",
    )
]


def run(package, recipe, output, train, *settings, **options):
    options |= {"small": True, "voice_model": "campplus", "face_model": "sface", "settings": settings}
    result = sameone.run(recipe, package / "eval", output, dev=package / "dev", train=train, **options)
    for track in result["tracks"]:
        assert sameone.validate(output / f"{track}.tsv", package / f"eval/docs/sre24_{track}_eval_trials.tsv") == []
    return result


def test_a_swiss_run_trains_its_network_names_its_stand_ins_and_writes_both_systems(package, tmp_path, monkeypatch):
    quick = "flow.epochs=1", "blocks=[2]", "rates=[0.001]", "detector=yunet", "every=2"
    result = run(package, "swiss-contrastive", out := tmp_path / "out", package / "train.tsv", *TINY, *quick)
    assert result["stand_ins"] == [
        "campplus stood in for voxblink2-resnet293",
        "sface stood in for edgeface-base",
        "landmarks stood in for hopenet, which is not installed",
    ]
    assert result["small"]["trained-voice.changes.network.depths"] == [1, 1, 1, 1]
    assert result["metrics"]["audio"]["eer"] < 0.25
    assert result["metrics"]["audio-visual"]["eer"] < result["alternate"]["metrics"]["audio-visual"]["eer"]
    facts = json.loads((out / "description.json").read_text())
    assert {each["name"]: each["trained_here"] for each in facts["models"]} == {
        "swiss": True,
        "campplus": False,
        "sface": False,
        "yunet": False,
    }
    assert [each["layout"] for each in facts["data"]] == [[], ["sre24-dev"], ["sre24-eval"]]
    # The output carries the network, so it works elsewhere, and with another cache.
    moved = shutil.move(out, tmp_path / "moved")
    sameone.cache(clear=True, kinds=["networks"])
    header, *lines = (package / "eval/docs/sre24_audio_eval_trials.tsv").read_text().splitlines()
    (tmp_path / "few.tsv").write_text("\n".join([header, *lines[:3]]))
    again = sameone.score(moved, tmp_path / "few.tsv", package / "eval").scores
    np.testing.assert_allclose(again, read_trials(moved / "audio.tsv", "scores").scores()[:3], atol=0.02)


def test_a_veridas_run_pretrains_on_wideband_speech_and_fine_tunes_on_calls(package, tmp_path):
    calls = [
        {"path": path, "subjectid": f"caller {number % 4}"}
        for number, path in enumerate(sorted(package.glob("dev/data/test/*.sph"))[:12])
    ]
    train = [package / "train.tsv", resources.write_table(tmp_path / "calls.tsv", calls)]
    result = run(package, "veridas-sre21", tmp_path / "out", train, *TINY, "variants=[{ bands = 30, seconds = 1 }]")
    assert result["tracks"].keys() == {"audio", "visual", "audio-visual"}
    assert "campplus was not used: the recipe trains its own voice network" in result["stand_ins"]
    assert "the face network veridas-face was not trained, since --train holds no photos" in result["stand_ins"]
    (history,) = (tmp_path / "out/system/models").glob("*/veridas/history.tsv")
    assert [line.split("\t")[0] for line in history.read_text().splitlines()[1:]] == ["pretrain", "fine-tune"]
