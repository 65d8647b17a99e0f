import itertools
import json
import math
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import resources
import soundfile
import torch
from helpers import command, cosines
from hypothesis import given
from hypothesis import strategies as st
from test_nets import TINY

import sameone
from sameone import InputError, SameoneError
from sameone.corpus.data import read_data
from sameone.features import synthesis
from sameone.features.bandwidth import bandwidth_hz
from sameone.features.spectral import FrontEnd
from sameone.models import probes, store
from sameone.nets.presets import preset
from sameone.nets.pytorch import SpeakerNet
from sameone.training import config, faces, loop, networks
from sameone.training.config import Augment, Stage, read_config
from sameone.training.crops import Cropper
from sameone.training.losses import Classifier
from sameone.training.optimisers import Optimiser
from sameone.training.schedules import held, margin_at, rate_at
from sameone.training.stream import Stream, filled
from sameone.voice.listening import Listener

QUICK = """
vad = "none"
checkpoint_minutes = 0
[features]
bands = 24
mean = "level"
[augment]
speeds = [1.0]
snr = 20
[[stage]]
epochs = 2
epoch_steps = 5
batch = 12
seconds = 0.6
optimiser = "adamw"
rate = 0.004
"""
SMALL = ["network.name=tdnn", "network.layers=[[16, 3, 1], [24, 1, 1]]", "network.dimensions=8"]


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """Five made-up voices, in six recordings each."""
    folder = tmp_path_factory.mktemp("people")
    for person in range(5):
        (folder / f"p{person}").mkdir()
        rng = np.random.default_rng(person)
        voice = synthesis.coloured(synthesis.voice(rng, 12 * synthesis.RATE), rng, 12)
        for number, part in enumerate(np.split(voice / np.abs(voice).max(), 6)):
            soundfile.write(folder / f"p{person}" / f"{number}.wav", part, synthesis.RATE)
    return folder


@pytest.fixture
def quick(tmp_path):
    (tmp_path / "quick.toml").write_text(QUICK)
    return tmp_path / "quick.toml"


def weights(folder):
    return torch.load(folder / "weights.pt", weights_only=True)


def same_weights(one, other):
    return all(torch.equal(value, weights(other)[name]) for name, value in weights(one).items())


@pytest.mark.parametrize(
    ("name", "pooling", "loss"),
    list(
        zip(
            TINY,
            itertools.cycle(["xi-vector", "statistics", "attention"]),
            itertools.cycle(["aam", "aam", "cosface", "softmax"]),
        )
    ),
)
def test_every_network_learns_a_few_speakers(people, name, pooling, loss):
    stage = Stage(
        batch=15,
        seconds=0.5,
        loss=loss,
        scale=10,
        optimiser="muon",
        augment=Augment(speeds=[1], noise=0, music=0, babble=0, room=0),
    )
    stream = Stream(stage, read_data(people), (0,))
    cropper = Cropper(Listener(FrontEnd(bands=24, mean="level"), "none", as_samples=True), stage.augment)
    torch.manual_seed(0)
    net = SpeakerNet(preset(name, TINY[name] | {"pooling": pooling, "dimensions": 16}), 24)
    classifier = Classifier(stage, 5, 16)
    optimiser, right = Optimiser(stage, net, classifier, bf16=False), []
    for step in range(45):
        batch = cropper(stream.order(step))
        cost, accuracy = classifier(net(torch.tensor(batch.inputs)), torch.tensor(batch.labels), 0.1)
        cost.backward()
        optimiser.step(0.005)
        net.constrain()
        right.append(accuracy.item())
    assert np.mean(right[:2]) < 0.6 < 0.75 < np.mean(right[-6:])


def test_training_ends_in_a_model_that_commands_take_without_pytorch(no_models, people, quick, tmp_path):
    data = shutil.copytree(people, tmp_path / "data")
    (data / "p0/=broken.wav").write_text("not sound")
    soundfile.write(data / "p1/silent.wav", np.zeros(16_000), 16_000)
    changes = [*SMALL, "stage.epochs=4", "stage.epoch_steps=15", "stage.average=2", "features.rate=8000"]
    done = command("train", quick, data, "-o", tmp_path / "mine", "--json", *(f"--set={each}" for each in changes))
    result = json.loads(done.stdout)
    assert result["skipped"].keys() == {"p0/=broken.wav", "p1/silent.wav"}
    assert "silent.wav: no speech" in done.stderr
    assert result["history"][-1]["loss"] < result["history"][0]["loss"]
    assert result["eer"] < 0.25
    assert (tmp_path / "mine/training.html").read_text().count("<svg") == 5
    assert not (tmp_path / "mine").stat().st_mode & 0o077

    script = f"""
import sys; sys.modules["torch"] = None
import sameone
sameone.fit("own.toml", {str(people)!r}, output="system", voice_model="mine")
print(sameone.verify({str(people / "p0/0.wav")!r}, {str(people / "p0/1.wav")!r}, system="system").system)
try: sameone.train("resnet34", "data", "other")
except sameone.InputError as error: print(error)
"""
    (tmp_path / "own.toml").write_text('[audio]\nextractor = { part = "voice", vad = "none" }\ntransforms = ["centre"]')
    ran = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "sameone[train]" in ran.stdout, ran.stderr

    (row,) = sameone.add_models(tmp_path / "mine")
    model, clip = store.find_model(row["name"]), probes.pattern(24)
    net = SpeakerNet(model.blueprint().design, 24).eval()
    net.load_state_dict(weights(tmp_path / "mine"))
    assert (model.id, model.front_end.rate) == (result["model"], 8000)
    assert cosines(model.network().embed([clip]), net(torch.tensor(clip)[None]).detach().numpy()) > 0.99


TWO_STAGES = "[[stage]]\nhold = true\nseconds = 1\naverage = 2\n"


def test_a_killed_run_goes_on_to_the_same_weights(people, quick, tmp_path):
    quick.write_text(QUICK + TWO_STAGES)
    changes = [*SMALL, "stage.optimiser=muon", "network.layers=[[48, 3, 1]]", "stage.epoch_steps=12"]
    whole = sameone.train(quick, people, tmp_path / "whole", settings=changes, jobs=1)
    arguments = ["train", quick, people, "-o", tmp_path / "cut", "-j1", *(f"--set={each}" for each in changes)]
    process = subprocess.Popen([sys.executable, "-m", "sameone", *arguments])
    while not (tmp_path / "cut/history.tsv").exists() and process.poll() is None:
        time.sleep(0.005)
    process.send_signal(signal.SIGKILL)
    assert process.wait() == -signal.SIGKILL
    with pytest.raises(InputError, match="run it again"):
        store.find_model(str(tmp_path / "cut"))

    def stop_while_averaging(stage, done, _):
        if "stage 2" in stage and done == 15:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sameone.train(quick, people, tmp_path / "cut", settings=changes, jobs=1, progress=stop_while_averaging)
    with pytest.raises(InputError, match="another config"):
        sameone.train(quick, people, tmp_path / "cut", settings=[*changes, "seed=1"])
    resumed = sameone.train(quick, people, tmp_path / "cut", settings=changes, jobs=1)
    assert same_weights(tmp_path / "whole", tmp_path / "cut")
    assert [row["loss"] for row in resumed.history] == [row["loss"] for row in whole.history]
    assert [(row["rate"], row["margin"]) for row in whole.history[1:]] == [(pytest.approx(4e-6), 0.2)] * 3


OWN = """
import torch
from torch import nn

class Mine(nn.Module):
    def __init__(self, bands, width=16):
        super().__init__()
        self.first, self.last = nn.Conv1d(bands, width, 3), nn.Linear(width, 8)

    def forward(self, features):
        return self.last(self.first(features.transpose(1, 2)).tanh().mean(2))
"""
THREADS_AT_EXIT = """
import atexit, pathlib, sys
tasks = pathlib.Path("/proc/self/task")
atexit.register(lambda: print("threads:", [each.read_text() for each in tasks.glob("*/comm")], file=sys.stderr))
"""


def test_two_processes_under_torchrun_train_a_users_own_network(people, quick, tmp_path):
    (tmp_path / "own.py").write_text(OWN + THREADS_AT_EXIT)
    quick.write_text(QUICK + '[network]\nname = "own.py:Mine"\nwidth = 12\n')
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launcher += ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    changes = ["--set=stage.epochs=3", "--set=stage.epoch_steps=12", "--set=stage.rate=0.02"]
    arguments = ["-m", "sameone", "train", quick, people, "-o", tmp_path / "two", "--json", *changes]
    done = subprocess.run([*launcher, *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "threads:" in done.stderr
    assert "gloo" not in done.stderr  # one that outlives Python can abort the process
    history = json.loads(done.stdout)["history"]
    assert history[-1]["accuracy"] > history[0]["accuracy"] + 0.2
    scope = {}
    exec(OWN, scope)
    net, clip = scope["Mine"](24, 12), probes.pattern(24)
    net.load_state_dict(weights(tmp_path / "two"))
    for precision in ("auto", "float32"):
        ours = store.find_model(str(tmp_path / "two")).network(precision).embed([clip])
        assert cosines(ours, net(torch.tensor(clip)[None]).detach().numpy()) > 0.999


def test_processes_share_out_each_step_and_a_worker_fills_the_same_batches(people):
    stream = Stream(Stage(batch=6, seconds=(0.5, 1)), read_data(people), (0,))
    ids = [
        [each.id for each in order.segments[: order.size]] for order in (stream.order(3, rank, 2) for rank in (0, 1))
    ]
    assert sorted(ids[0] + ids[1]) == sorted(each.id for each in stream.order(3).segments[:6])
    assert len({each.id for step in range(5) for each in stream.order(step).segments[:6]}) == 30
    cropper = Cropper(Listener(FrontEnd(), "none", as_samples=True), Augment(telephone=0.5, masks=0.5))
    here, there = (list(filled(cropper, map(stream.order, range(4)), workers)) for workers in (0, 1))
    assert all(np.allclose(one.inputs, other.inputs, atol=1e-3) for one, other in zip(here, there, strict=True))


def test_a_nan_stops_the_run_and_keeps_the_last_good_checkpoint(people, quick, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "margin_at", lambda _, done: math.nan if done > 0.7 else 0.0)
    with pytest.raises(SameoneError, match=r"NaN at step 8 .* last good checkpoint"):
        sameone.train(quick, people, tmp_path / "out", settings=SMALL)
    kept = torch.load(tmp_path / "out/checkpoint.pt", weights_only=True)
    assert kept["step"] == 7
    assert all(each.isfinite().all() for each in kept["weights"].values())


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (["stage.epoch=3"], "stage.1: unknown key 'epoch'; did you mean 'epochs'"),
        (["augment.nosie=1"], "did you mean 'noise'"),
        (["stage.seconds=[3, 2]"], "lower end first"),
        (["stage.loss=arcface"], "stage.1.loss"),
        (["stage.3.rate=1"], "no such place"),
        (["stage.hold=true"], "no earlier stage"),
        (["network.name=resnet43"], "did you mean 'resnet34'"),
        (["network.widht=3"], "did you mean 'width'|choose from"),
        (["features.band=3"], "did you mean 'bands'"),
        (["network.name=absent:Net"], "cannot be built"),
        (["start=wrong.pt"], "does not fit the network: it lacks tdnn1"),
        (["augment.noise_files=nowhere"], "nowhere"),
        (["stage.only.gender=f"], "two or more speakers"),
    ],
)
def test_a_mistake_is_named_before_any_work(people, quick, tmp_path, monkeypatch, changes, message):
    monkeypatch.chdir(tmp_path)
    torch.save({"other.weight": torch.ones(2)}, "wrong.pt")
    with pytest.raises(InputError, match=message):
        sameone.train(quick, people, "out", settings=["network.name=tdnn", *changes])
    assert not (tmp_path / "out").exists()


def test_an_output_that_holds_other_work_or_a_hostile_checkpoint_is_refused(people, quick, tmp_path):
    with pytest.raises(InputError, match="holds other work"):
        sameone.train(quick, people, people, settings=SMALL)
    (tmp_path / "out").mkdir()
    torch.save({"run": Exception("an object")}, tmp_path / "out/checkpoint.pt", pickle_protocol=2)
    with pytest.raises(InputError, match="read safely"):
        sameone.train(quick, people, tmp_path / "out", settings=SMALL)


@pytest.mark.parametrize("name", sorted(path.stem for path in config.FOLDER.glob("*.toml")))
def test_every_shipped_config_builds_its_network(name):
    plan = read_config(name)
    assert plan.start or (faces if faces.is_for_faces(plan) else networks).starting_point(plan).dimensions > 100


def test_fine_tuning_starts_from_the_published_embeddings(campplus):
    start, model = networks.starting_point(read_config("finetune")), store.find_model("campplus")
    clips = np.stack([clip[:150] for clip in probes.voices(model.front_end, 10, 0) if len(clip) > 150])
    with torch.no_grad():
        start.network.eval()(torch.tensor(clips), rebalance=True)
        assert cosines(start.network(torch.tensor(clips)).numpy(), model.network("float32").embed(clips)).min() > 0.9999
        assert not torch.equal(start.network.state_dict()["head.bn1.running_mean"], torch.zeros(32))


def test_the_default_fine_tuning_moves_the_model_and_keeps_what_it_knew(campplus, reference_rows, tmp_path):
    table = resources.write_table(tmp_path / "t.tsv", reference_rows[:40])
    changes = ["stage.epochs=2", "stage.batch=8", "stage.seconds=1", "held_out=0"]
    history = sameone.train("finetune", table, tmp_path / "tuned", settings=changes).history
    others = resources.write_table(tmp_path / "others.tsv", reference_rows[-10:])
    before, after = (
        sameone.embed(others, voice_model=str(name), precision="float32") for name in ("campplus", tmp_path / "tuned")
    )
    assert history[-1]["accuracy"] > 0.6
    assert 0.85 < cosines(before.vectors, after.vectors).mean() < 0.9999


def test_fine_tuning_a_trained_model_on_new_people_starts_with_them_placed(people, quick, tmp_path):
    sameone.train(quick, people, tmp_path / "first", settings=[*SMALL, "stage.epoch_steps=25"])
    renamed = [{"path": each.sound.content, "subjectid": f"new {each.labels['subject']}"} for each in read_data(people)]
    table = resources.write_table(tmp_path / "new.tsv", renamed)
    tuned = sameone.train(quick, table, tmp_path / "second", start=tmp_path / "first", settings=["stage.rate=1e-5"])
    assert [row["epoch"] for row in tuned.history] == [0, 1, 2]
    assert tuned.history[1]["accuracy"] > 0.5


@pytest.mark.parametrize("loss", ["aam", "cosface"])
def test_the_margin_losses_follow_their_definitions(loss):
    torch.manual_seed(0)
    classifier, embeddings, labels = Classifier(Stage(loss=loss), 7, 5), torch.randn(9, 5), torch.randint(7, (9,))
    cosine = torch.cosine_similarity(embeddings[:, None], classifier.weight[None], dim=2)
    own = torch.nn.functional.one_hot(labels, 7) * 0.2
    logits = 32 * (torch.cos(torch.acos(cosine) + own) if loss == "aam" else cosine - own)
    expected = torch.nn.functional.cross_entropy(logits, labels)
    assert classifier(embeddings, labels, 0.2)[0].item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("schedule", ["cosine", "exponential", "cyclic"])
def test_rates_follow_pytorchs_schedulers(schedule):
    optimiser, schedulers = torch.optim.SGD([torch.zeros(1)], 0.1), torch.optim.lr_scheduler
    theirs = {
        "cosine": lambda: schedulers.CosineAnnealingLR(optimiser, 80, 0.001),
        "exponential": lambda: schedulers.ExponentialLR(optimiser, 0.01 ** (1 / 80)),
        "cyclic": lambda: schedulers.CyclicLR(optimiser, 0.001, 0.1, 10, mode="triangular2", cycle_momentum=False),
    }[schedule]()
    stage = Stage(schedule=schedule, final_rate=0.001, warmup=0)
    for step in range(80):
        assert rate_at(stage, step / 80) == pytest.approx(theirs.get_last_lr()[0])
        optimiser.step()
        theirs.step()


@given(st.lists(st.floats(0, 1), min_size=4, max_size=4).map(sorted))
def test_a_margin_only_rises_and_is_held_where_it_ended(points):
    stage = Stage(margin=0.3, margin_ramp=(points[0], points[2]))
    assert 0 <= margin_at(stage, points[1]) <= margin_at(stage, points[3]) == 0.3
    assert margin_at(held(Stage(margin=0.1), stage), points[0]) == 0.3


def test_each_augmentation_changes_the_crop_as_it_should(tmp_path):
    rows = sorted(resources.speech()[:60], key=lambda row: -float(row["duration"]))[:4]
    table, plain = (
        resources.write_table(tmp_path / "t.tsv", rows),
        dict.fromkeys(("noise", "music", "babble", "room"), 0),
    )
    files = {
        f"{kind}_files": str(resources.shared("data/augment/train", name))
        for kind, name in [("noise", "noise"), ("room", "rir")]
    }

    def crops(**changes):
        stage = Stage(batch=4, seconds=4, augment=Augment(**plain | files | {"speeds": [1], "snr": 0} | changes))
        listener = Listener(FrontEnd(mean="level"), "builtin", as_samples=True)
        return Cropper(listener, stage.augment)(Stream(stage, read_data(table), (0,)).order(0)).inputs

    clean = crops()
    for kind in ("noise", "music", "babble", "room"):  # each fills the quiet moments
        assert crops(**{kind: 1}).mean(axis=2).std(axis=1).mean() < 0.9 * clean.mean(axis=2).std(axis=1).mean(), kind
    assert all(bandwidth_hz(np.exp(crop)) < 4300 for crop in crops(telephone=1))
    assert all(bandwidth_hz(np.exp(crop)) > 6000 for crop in clean)
    assert all(4800 < bandwidth_hz(np.exp(crop)) < 6300 for crop in crops(speeds=[0.7]))
