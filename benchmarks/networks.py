"""The papers' networks: extraction beside onnxruntime, and training beside a plain PyTorch loop."""

import shutil
import time
from functools import cache

import numpy as np
import resources
import torch
import torch_nets
from accuracy import package
from common import CORES, SAMEONE, WORK, fastest, install, peak_gigabytes, peer
from helpers import cosines

import sameone
from sameone.backend.transforms import unit_rows
from sameone.features.front_ends import FRONT_ENDS
from sameone.metrics.detection import Ranking
from sameone.nets.presets import preset
from sameone.nets.pytorch import SpeakerNet
from sameone.training.networks import export

# Files, so that each peer takes some tens of seconds; and the publisher's way of writing the network, if we have it.
NETWORKS = {
    "resnet34": (800, torch_nets.ResNet),
    "resnet293": (120, torch_nets.ResNet),
    "ecapa512": (1800, torch_nets.Ecapa),
    "tdnn": (2500, None),
    "ftdnn": (1000, None),
    "redimnet2-b3": (600, None),
}
AUGMENT = [
    f"augment.{kind}_files={resources.shared('data/augment/train', name)}"
    for kind, name in [("noise", "noise"), ("room", "rir")]
]


def speech(split):
    return f"{resources.shared('data/speech/segments.tsv')}::split={split}"


@cache
def untrained(name):
    """A model folder and an ONNX file of the same random weights, which take as long as trained ones."""
    front_end, folder = FRONT_ENDS["redimnet2" if "redimnet" in name else "wespeaker"], WORK / "untrained" / name
    if not (folder / "peer.onnx").exists():
        torch.manual_seed(0)
        net, published = SpeakerNet(preset(name), front_end.width).eval(), NETWORKS[name][1]
        export(net, front_end, folder.mkdir(parents=True, exist_ok=True) or folder)
        net = published({key: value.numpy() for key, value in net.state_dict().items()}) if published else net
        torch_nets.Functional.export(net, folder / "peer.onnx", front_end.width)
    return folder, front_end.width


def extraction(names=NETWORKS):
    for name in names:
        folder, bands = untrained(name)
        table = resources.write_table(WORK / "embed.tsv", resources.speech()[: NETWORKS[name][0]])
        ours = [*SAMEONE, "embed", table, "-o", "embedded.npz", "--voice-model", folder, "--vad", "none", "--precision"]
        for precision in ("int8", "bf16"):  # compiles
            sameone.embed(resources.speech()[0]["path"], voice_model=str(folder), precision=precision)
        theirs = [*peer("plain_onnxruntime.py"), folder / "peer.onnx", table, bands, CORES, 1]
        int8, bf16, plain = fastest([[*ours, "int8"], [*ours, "bf16"], theirs], rounds=1)
        ratios = f"int8 {int8:.1f} s, ratio {plain / int8:.2f}; bf16 {bf16:.1f} s, ratio {plain / bf16:.2f}"
        print(f"{name}, {NETWORKS[name][0]} clips: onnxruntime {plain:.1f} s; {ratios}")


def fresh(name):
    shutil.rmtree(WORK / name, ignore_errors=True)
    return WORK / name


def training(batch=32):
    """The plain loop is given its features ready made; ours decodes and augments as it goes."""
    changes = [*AUGMENT, "augment.telephone=0.25", "held_out=0", f"stage.batch={batch}", "stage.epochs=2"]
    changes += ["stage.epoch_steps=6", "stage.average=1"]
    last = sameone.train("resnet34", speech("train"), fresh("resnet34"), settings=changes).history[-1]
    net = torch_nets.trainable_resnet34()
    head, times = torch.nn.Linear(256, 1272), []
    optimiser = torch.optim.SGD([*net.parameters(), *head.parameters()], 0.01, momentum=0.9)
    for _ in range(5):
        start = time.perf_counter()
        torch.nn.functional.cross_entropy(
            head(net(torch.randn(batch, 200, 80))), torch.randint(1272, (batch,))
        ).backward()
        optimiser.step()
        optimiser.zero_grad()
        times.append(time.perf_counter() - start)
    ours, plain = last["crops_a_second"], batch / np.mean(times[1:])
    print(
        f"{ours:.1f} crops a second, {100 * last['waiting']:.1f} % waiting; plain {plain:.1f}; ratio {ours / plain:.2f}"
    )


def cosine_eer(model, precision="auto"):
    root = package() / "eval"
    sameone.score(
        "cosine",
        root / "docs/sre24_audio_eval_trials.tsv",
        root,
        WORK / "cosine.tsv",
        voice_model=model,
        precision=precision,
    )
    return 100 * sameone.evaluate(WORK / "cosine.tsv", root / "docs/sre24_audio_eval_trial_key.tsv")["eer"]


def fine_tuning():
    install()
    start = time.perf_counter()
    tuned = sameone.train("finetune", package() / "train", fresh("tuned"), settings=["stage.epochs=2"])
    print(f"fine-tuned in {time.perf_counter() - start:.0f} s")
    print(f"cosine EER on eval: {cosine_eer('campplus'):.2f} % before, {cosine_eer(str(tuned.folder)):.2f} % after")


def trained_int8():
    """Trains a ResNet34 of half the width, briefly, and compares its precisions on unseen speakers."""
    changes = [*AUGMENT, "network.width=16", "held_out=0", "stage.epochs=1", "stage.epoch_steps=300", "stage.batch=32"]
    changes += [
        "stage.seconds=1",
        "stage.optimiser=muon",
        "stage.rate=0.004",
        "stage.schedule=cosine",
        "stage.average=1",
    ]
    model = str(sameone.train("resnet34", speech("train"), WORK / "half-resnet34", settings=changes).folder)
    exact, *others = (
        sameone.embed(speech("eval"), voice_model=model, precision=each) for each in ("float32", "bf16", "int8")
    )
    same = exact.text("subject")[:, None] == exact.text("subject")
    pairs = np.triu(exact.text("gender")[:, None] == exact.text("gender"), 1)
    for name, found in zip(("float32", "bf16", "int8"), (exact, *others), strict=True):
        unit = unit_rows(found.vectors - exact.vectors.mean(axis=0))
        print(f"{name}: EER {100 * Ranking((unit @ unit.T)[pairs], same[pairs]).curve().eer():.2f} %")
        alike = cosines(found.vectors - exact.vectors.mean(axis=0), exact.vectors - exact.vectors.mean(axis=0))
        print(f"{name}, {len(found)} clips: least centred cosine {alike.min():.4f}; mean {alike.mean():.4f}")


def streaming():
    for count in (60_000, 600_000):
        clips = resources.speech()
        rows = [
            {"segmentid": n, "subjectid": n % (count // 88), "path": clips[n % len(clips)]["path"]}
            for n in range(count)
        ]
        changes = [
            "network.name=compact",
            "held_out=0",
            "stage.epochs=1",
            "stage.epoch_steps=10",
            "stage.average=1",
            "stage.batch=32",
        ]
        arguments = [
            resources.write_table(WORK / "many.tsv", rows),
            "-o",
            fresh("many"),
            *(f"--set={each}" for each in changes),
        ]
        seconds, gigabytes = peak_gigabytes(*SAMEONE, "train", "resnet34", *arguments)
        print(f"ten steps on {count:,} segments: {seconds:.0f} s, {gigabytes:.2f} GB")
