import functools
import hashlib
import http.server
import json
import os
import shutil
import tarfile
import threading
from dataclasses import replace

import numpy as np
import pytest
import requests
import resources
import torch
import torch_nets
from helpers import cosines, load
from hypothesis import given
from hypothesis import strategies as st
from published import golden, seeded, seeded_weights

import sameone
from sameone import InputError, SameoneError
from sameone.models import catalogue, compiling, store
from sameone.models.catalogue import Download
from sameone.models.downloads import fetch
from sameone.nets.blueprint import Blueprint
from sameone.nets.presets import preset
from sameone.storage.archives import read_archive, write_archive
from sameone.storage.checkpoint import read_checkpoint
from sameone.storage.files import sha256
from sameone.workflows import installing

LENGTHS = (237, 51, 2048, 199, 200, 201, 20, 777, 402)


def clips():
    return [np.random.default_rng(length).normal(0, 2, (length, 80)).astype(np.float32) for length in LENGTHS]


@given(st.lists(st.integers(20, 2048), max_size=60), st.sampled_from(["campplus", "resnet34", "redimnet2-b3"]))
def test_packing_places_each_clip_once_and_apart(lengths, architecture):
    layout = Blueprint(preset(architecture), 72).layout
    packs = layout.pack(lengths)
    assert sorted(slot.clip for slots in packs for slot in slots) == list(range(len(lengths)))
    for slots in packs:
        ends = [slot.at(layout.stride).stop * layout.stride for slot in slots]
        assert all(slot.start % layout.stride == 0 for slot in slots)
        assert all(slot.start >= end + layout.gap for slot, end in zip(slots[1:], ends, strict=False))
        assert ends[-1] <= layout.frames


def test_the_real_campplus_gives_the_publishers_embedding(campplus):
    model = store.find_model("campplus")
    features = model.front_end(seeded().waveform())
    ours = model.network("float32").embed([features - features.mean(axis=0)])
    assert seeded().error(ours, golden("real/campplus")) < seeded().REAL_TOLERANCE


def test_packed_clips_of_any_length_match_pytorch_one_at_a_time(campplus):
    oracle = torch_nets.CamPlusPlus(read_checkpoint(resources.weights("campplus_cn_en_common.pt"))[0])
    for clip, ours in zip(clips(), store.find_model("campplus").network("float32").embed(clips()), strict=True):
        assert seeded().error(ours, oracle.embed(clip)) < 1e-3, len(clip)


@pytest.mark.parametrize("precision", ["bf16", "int8", "auto"])
def test_reduced_precision_keeps_a_cosine_of_099_on_real_speech(campplus, tmp_path, precision):
    if precision != "auto" and not compiling.supported(precision):
        pytest.skip(f"this CPU has no {precision}")
    table = resources.write_table(tmp_path / "t.tsv", resources.speech()[:60])
    exact, fast = (sameone.embed(table, precision=each).vectors for each in ("float32", precision))
    assert cosines(exact, fast).min() >= 0.99


@pytest.mark.parametrize(
    ("layout", "network", "architecture"),
    [
        ("wespeaker_campplus", torch_nets.CamPlusPlus, "campplus-wespeaker"),
        ("wespeaker_resnet34", torch_nets.ResNet, "resnet"),
        ("wespeaker_resnet152", torch_nets.ResNet, "resnet"),
        ("wespeaker_ecapa_glob_c512", torch_nets.Ecapa, "ecapa"),
    ],
)
def test_wespeakers_onnx_files_run_packed_and_match_the_publishers_class(
    no_models, tmp_path, layout, network, architecture
):
    oracle = network(seeded_weights(layout))
    sameone.add_models(oracle.export(tmp_path / "net.onnx"), front_end="wespeaker")
    model = store.find_model("net")
    assert (model.name, model.architecture, model.front_end.window) == ("net", architecture, "hamming")
    inputs = [seeded().network_input("1x237x80")[0], *clips()[1:2], *clips()[3:6]]
    ours = model.network("float32", 0).embed(inputs)
    assert seeded().error(ours[:1], golden(f"{layout}/1x237x80")) < seeded().TOLERANCE
    assert seeded().error(ours, [oracle.embed(clip) for clip in inputs]) < 1e-3


class Unknown(torch_nets.Functional):
    def forward(self, features):
        return self.conv(features.transpose(1, 2), "first").tanh().amax(-1)


def unknown_network(path, bands=80):
    return Unknown(
        {"first.weight": np.random.default_rng(0).normal(0, 0.02, (16, bands, 3)).astype(np.float32)}
    ).export(path, bands)


def test_any_other_onnx_file_runs_as_it_is_with_its_stated_front_end(no_models, tmp_path):
    path, speech = unknown_network(tmp_path / "mine.onnx", 23), resources.speech()[0]["path"]
    (tmp_path / "front.toml").write_text("rate = 8000\nbands = 23\ncepstra = 23\nsnip_edges = false\n")
    for front_end, message in [(None, "give its --front-end"), ("wespeaker", r"from \[1, frames, 80\]")]:
        with pytest.raises(InputError, match=message):
            sameone.add_models(path, front_end=front_end)
    (row,) = sameone.add_models(path, front_end=str(tmp_path / "front.toml"))
    answer = sameone.verify(speech, speech, voice_model="mine")
    assert (row["state"], row["default"]) == ("installed", False)
    assert (answer.decision, answer.llr, answer.voice.score) == ("inconclusive", None, pytest.approx(1))
    assert "no calibration" in answer.reason
    with pytest.raises(InputError, match="another file is installed as mine"):
        sameone.add_models(unknown_network(tmp_path / "mine.onnx"), front_end="wespeaker")


def test_a_nan_never_becomes_a_vector(campplus):
    with pytest.raises(SameoneError, match="not finite"):
        store.find_model("campplus").network().embed([np.full((100, 80), np.nan, np.float32)])


class Payload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_a_checkpoint_is_read_strictly_and_runs_no_code(no_models, tmp_path):
    tensors = {name: torch.tensor(value) for name, value in seeded_weights("wespeaker_campplus").items()}
    contents = {
        "holds code": {"x": Payload(tmp_path / "ran")},
        "does not use: extra": {"state_dict": tensors | {"extra": torch.ones(1), "projection.weight": torch.ones(1)}},
        "head.conv2.weight": {name: value for name, value in tensors.items() if name != "head.conv2.weight"},
    }
    for message, content in contents.items():
        torch.save(content, tmp_path / "net.pt")
        with pytest.raises(InputError, match=message):
            sameone.add_models(tmp_path / "net.pt", front_end="wespeaker")
    assert not (tmp_path / "ran").exists()
    assert store.installed().keys() == {"builtin"}


def test_a_copied_models_folder_works_even_with_a_damaged_cache(voices, tmp_path, monkeypatch):
    expected = sameone.verify(voices.ann, voices.ann_later)
    monkeypatch.setenv("SAMEONE_MODELS", str(shutil.copytree(os.environ["SAMEONE_MODELS"], tmp_path / "copy")))
    for blob in compiling.machine_cache(store.find_model("").fingerprint).glob("*.blob"):
        blob.write_bytes(blob.read_bytes()[:5000])
    assert sameone.verify(voices.ann, voices.ann_later) == expected


def test_a_model_in_format_1_opens_and_keeps_its_fingerprint(no_models, tmp_path):
    """Format 1's card gave neither a network's sizes nor a front end's style and mean."""
    oracle = torch_nets.ResNet(seeded_weights("wespeaker_resnet34"))
    sameone.add_models(path := oracle.export(tmp_path / "old.onnx"), front_end="wespeaker")
    card, arrays = read_archive(no_models / "old/model.npz", "model")
    del card["sizes"], card["front_end"]["style"], card["front_end"]["mean"]
    write_archive(no_models / "old/model.npz", "model", card, arrays)
    model, clip = store.Model.open(no_models / "old"), clips()[0]
    assert model.fingerprint == hashlib.sha256(f"{sha256(path)}{card['front_end']}".encode()).hexdigest()[:12]
    assert seeded().error(model.network("float32").embed([clip])[0], oracle.embed(clip)) < 1e-3


@pytest.mark.parametrize(
    ("name", "message"), [("edgeface-s", "--non-commercial"), ("hopenet", "no checksum"), ("sfase", "did you mean")]
)
def test_what_needs_a_yes_or_has_no_pin_is_not_downloaded(no_models, mirror, name, message):
    with pytest.raises(InputError, match=message):
        sameone.get_models(name)


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """A folder served on loopback, in place of every publisher."""
    (folder := tmp_path / "mirror").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("SAMEONE_MIRROR", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        yield folder
        server.shutdown()


def test_models_get_downloads_installs_and_calibrates(no_models, mirror, monkeypatch, reference_rows, face_rows):
    """The publisher's ONNX file cannot be reached from every machine, so the same weights are exported in its place."""
    entry = catalogue.CATALOGUE["campplus"]
    oracle = torch_nets.CamPlusPlus(read_checkpoint(resources.weights("campplus_cn_en_common.pt"))[0])
    pinned = replace(entry.download, sha256=sha256(oracle.export(mirror / entry.download.file)))
    monkeypatch.setitem(catalogue.CATALOGUE, "campplus", replace(entry, download=pinned))
    shutil.copy(resources.weights("silero_vad.onnx"), mirror)
    with tarfile.open(mirror / "dev-clean.tar.gz", "w:gz") as archive:
        for row in reference_rows[:80]:
            archive.add(
                row["path"], f"LibriSpeech/dev-clean/{row['subjectid']}/{row['session']}/{row['segmentid']}.flac"
            )
    monkeypatch.setattr(
        installing, "REFERENCE_SPEECH", [Download("dev-clean.tar.gz", sha256(mirror / "dev-clean.tar.gz"), "")]
    )
    for name, file in {"sface": resources.SFACE, "yunet": resources.YUNET}.items():
        entry = catalogue.CATALOGUE[name]
        pinned = replace(
            entry.download, sha256=sha256(shutil.copy(resources.weights(file), mirror / entry.download.file))
        )
        monkeypatch.setitem(catalogue.CATALOGUE, name, replace(entry, download=pinned))
    with tarfile.open(mirror / "lfw.tgz", "w:gz") as archive:
        for row in face_rows[:60]:
            archive.add(row["path"], f"lfw/{row['subjectid']}/{row['segmentid']}.jpg")
    monkeypatch.setattr(installing, "REFERENCE_FACES", Download("lfw.tgz", sha256(mirror / "lfw.tgz"), ""))
    stages = set()
    rows = sameone.get_models(progress=lambda stage, *_: stages.add(stage))
    states = {"campplus": "calibrated"} | dict.fromkeys(("silero", "sface", "yunet"), "installed")
    assert {row["name"]: row["state"] for row in rows} == states
    assert "Downloading lfw.tgz (MB)" not in stages
    assert sameone.get_models("sface", research_data=True)[0]["state"] == "calibrated"
    assert sameone.verify(*(row["path"] for row in face_rows[-2:])).face.reference.startswith("Labeled Faces")
    assert "Downloading dev-clean.tar.gz (MB)" in stages
    assert store.find_model("").architecture == "campplus"
    speech = reference_rows[-1]["path"]
    answer = sameone.verify(speech, (load(speech)[16_000:], 16_000))
    assert answer.llr > 4
    assert answer.voice.reference.startswith("LibriSpeech")
    assert cosines(*(sameone.embed(speech, vad=vad).vectors for vad in ("silero", "builtin"))) > 0.97


def test_a_missing_or_altered_download_installs_nothing(no_models, mirror):
    with pytest.raises(SameoneError, match="status 404"):
        sameone.get_models("silero")
    (mirror / "silero_vad.onnx").write_text("something else")
    with pytest.raises(SameoneError, match="sha256 differs"):
        sameone.get_models("silero")
    assert store.installed().keys() == {"builtin"}


def test_a_file_comes_from_the_hub_by_its_repository():
    resources.shared()  # a bare clone's tests stay off the hub
    download = Download("config.json", "", "openai/whisper-tiny@main")
    try:
        content = requests.get(download.url, timeout=60)
        content.raise_for_status()
    except requests.RequestException as error:
        pytest.skip(f"the hub cannot be reached: {error}")
    path = fetch(replace(download, sha256=hashlib.sha256(content.content).hexdigest()))
    assert json.loads(path.read_text())["model_type"] == "whisper"
