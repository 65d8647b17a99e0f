import numpy as np
import pytest
import resources
import torch
from helpers import cosines
from published import cases, layout, seeded, seeded_weights

import sameone
from sameone import InputError
from sameone.features.front_ends import FRONT_ENDS
from sameone.models import compiling, conversion, networks, probes, store
from sameone.models.accelerated import BatchedNetwork
from sameone.nets.presets import preset
from sameone.nets.pytorch import SpeakerNet

PUBLISHED = {
    "3dspeaker_campplus_zh_en": ("campplus", {}),
    "wespeaker_campplus": ("campplus", {"part": "campplus-wespeaker"}),
    "wespeaker_resnet34": ("resnet34", {}),
    "wespeaker_resnet152": ("resnet152", {}),
    "wespeaker_resnet221": ("resnet221", {}),
    "wespeaker_resnet293": ("resnet293", {}),
    "wespeaker_simam_resnet34": ("simam-resnet34", {}),
    "wespeaker_simam_resnet100": ("simam-resnet100", {}),
    "voxblink2_resnet293_simam": ("simam-resnet293", {}),
    "wespeaker_ecapa_glob_c512": ("ecapa512", {}),
    "wespeaker_ecapa_glob_c1024": ("ecapa1024", {}),
    "wespeaker_xi_ecapa_c512": ("ecapa512", {"pooling": "xi-vector"}),
    "wespeaker_redimnet2_b6": ("redimnet2-b6", {}),
    "redimnet2_b6_vox2": ("redimnet2-b6", {}),
    "redimnet2_b6_vb2": ("redimnet2-b6", {"group_norm": True}),
}
TINY = {
    "resnet34": {"width": 8, "depths": (1, 1, 1, 1)},
    "resnet152": {"width": 4, "depths": (1, 2, 1, 1)},
    "simam-resnet34": {"width": 8, "depths": (1, 1, 1)},
    "tdnn": {"layers": ((48, 5, 1), (48, 3, 2), (96, 1, 1))},
    "ftdnn": {"width": 48, "inner": 16},
    "ecapa512": {"width": 48, "pooled_width": 96},
    "compact": {"channels": (4, 8), "width": 24, "dilations": (2,)},
    "campplus": {"depths": (1, 2, 1), "growth": 8},
    "redimnet2-b3": {"channels": 4, "stages": ((2, 1, 1, 2, 8), (1, 2, 1, 1, 8), (2, 2, 1, 1, 8)), "group_norm": True},
}


def features_of(name, given):
    if "redimnet2" in name:
        return FRONT_ENDS["redimnet2"].centred(FRONT_ENDS["redimnet2"](given[0]))[None]
    return given.swapaxes(1, 2) if "voxblink2" in name else given


@pytest.mark.parametrize("name", PUBLISHED)
def test_each_published_layout_loads_strictly_and_gives_the_publishers_output(name):
    with torch.device("meta"):
        net = SpeakerNet(preset(*PUBLISHED[name]), 72 if "redimnet2" in name else 80)
    net.load_state_dict({key: torch.from_numpy(value) for key, value in seeded_weights(name).items()}, assign=True)
    for given, expected in cases(name)[: 1 if "293" in name else 2]:
        with torch.no_grad():
            ours = net.eval()(torch.tensor(features_of(name, given))).numpy()
        assert seeded().error(ours, expected) < seeded().TOLERANCE


@pytest.mark.parametrize("name", PUBLISHED)
def test_a_checkpoint_is_recognised_by_its_tensors(name, monkeypatch):
    described = layout(name)
    prefix = "module." if "voxblink2" in name else ""
    tensors = {prefix + key: np.broadcast_to(np.float32(1), shape) for key, shape in described["tensors"].items()}
    monkeypatch.setattr(conversion, "read_checkpoint", lambda _: (tensors, described.get("config", {})))
    monkeypatch.setattr(conversion.Blueprint, "folded", lambda self, tensors: self.differences(self.shapes, tensors))
    blueprint, faults = conversion.from_checkpoint("file", 72 if "redimnet2" in name else 80)
    assert not faults
    assert blueprint.design.settings() == preset(*PUBLISHED[name]).settings()


def shaken(design, bands):
    """A network whose every tensor matters."""
    torch.manual_seed(0)
    net = SpeakerNet(design, bands).eval()
    with torch.no_grad():
        for name, tensor in net.state_dict().items():
            if tensor.ndim > 1 and name.endswith("weight"):
                tensor *= 2
            else:
                tensor += torch.rand_like(tensor) * 0.4 - 0.2
    return net, net.blueprint.folded({name: value.numpy() for name, value in net.state_dict().items()})


@pytest.mark.parametrize("pooling", ["statistics", "attention", "xi-vector"])
@pytest.mark.parametrize("name", TINY)
def test_packed_and_batched_clips_match_pytorch_one_at_a_time(name, pooling):
    net, layers = shaken(preset(name, TINY[name] | {"pooling": pooling}), 24)
    clips = [np.random.default_rng(n).normal(0, 2, (n, 24)).astype(np.float32) for n in (237, 51, 1790, 199, 200, 20)]
    with torch.no_grad():
        expected = np.concatenate([net(torch.tensor(clip)[None]).numpy() for clip in clips])
    batched = BatchedNetwork(net.blueprint, layers, torch.device("cpu"), bf16=False)
    for network in (networks.packed(net.blueprint, layers), batched):
        errors = np.linalg.norm(network.embed(clips) - expected, axis=1) / np.linalg.norm(expected, axis=1)
        assert errors.max() < 1e-4, type(network)


@pytest.mark.parametrize("name", TINY)
def test_int8_keeps_close_to_float32(name):
    if not compiling.supported("int8"):
        pytest.skip("this CPU has no int8")
    front_end = FRONT_ENDS["redimnet2"]
    net, layers = shaken(preset(name, TINY[name]), front_end.width)
    layers, clips = (
        networks.observe(net.blueprint, layers, probes.voices(front_end, 8, 0)),
        probes.voices(front_end, 5, 3),
    )
    trunk = networks.compile_trunk(net.blueprint, layers, "int8", 1)
    rounded = networks.PackedNetwork(net.blueprint, trunk, networks.Tail.of(net.blueprint, layers)).embed(clips)
    assert 0.99 < cosines(rounded, networks.packed(net.blueprint, layers).embed(clips)).min() < 1


def test_the_factors_of_the_ftdnn_become_semi_orthogonal():
    net = SpeakerNet(preset("ftdnn", TINY["ftdnn"]), 24)

    def spreads():
        factors = [value for name, value in net.state_dict().items() if name.endswith(".linear.weight")]
        return [float(torch.linalg.cond(factor.flatten(1))) for factor in factors]

    assert len(spreads()) == 8
    assert min(spreads()) > 1.5
    for _ in range(12):
        net.constrain()
    assert max(spreads()) < 1.01


def test_voxblink2s_front_end_is_torchs_mel_spectrogram():
    samples = torch.tensor(seeded().waveform(), dtype=torch.float64)
    samples = samples / (samples.abs().max() + 1e-4)
    samples = samples - 0.97 * torch.cat([samples[1:2], samples[:-1]])
    window = torch.hann_window(400, dtype=torch.float64)
    power = torch.stft(samples, 512, 160, 400, window, return_complex=True).abs().square().numpy().T
    corners = 700 * (10 ** (np.linspace(0, 2595 * np.log10(1 + 8000 / 700), 82) / 2595) - 1)
    filters = [np.interp(np.linspace(0, 8000, 257), corners[band : band + 3], [0, 1, 0]) for band in range(80)]
    expected = np.log(power @ np.transpose(filters) + 1e-6)
    assert np.abs(FRONT_ENDS["voxblink2"](seeded().waveform()) - expected).max() < 5e-3


def test_redimnet2s_checkpoint_installs_from_its_own_config(no_models, tmp_path):
    config = {"C": 4, "F": 72, "out_channels": 8, "stages_setup": [[[2, 1], 1, 2, [[3, 3]], 8], [[1, 2], 1, 1, [], 8]]}
    net, _ = shaken(
        preset("redimnet2-b3", {"channels": 4, "outputs": 8, "stages": ((2, 1, 1, 2, 8), (1, 2, 1, 1, 8))}), 72
    )
    torch.save({"model_config": config | {"dual_agg": True}, "state_dict": net.state_dict()}, tmp_path / "b.pt")
    with pytest.raises(InputError, match="dual_agg"):
        sameone.add_models(tmp_path / "b.pt", front_end="redimnet2")
    torch.save({"model_config": config, "state_dict": net.state_dict()}, tmp_path / "b.pt")
    sameone.add_models(tmp_path / "b.pt", front_end="redimnet2")
    clip = probes.pattern(72)
    with torch.no_grad():
        assert np.allclose(
            store.find_model("b").network("float32").embed([clip]), net(torch.tensor(clip)[None]), atol=1e-4
        )


def kaldi_network(
    folder, binary=True, second="Append(Offset(tdnn1.batchnorm, -3), tdnn1.batchnorm, Offset(tdnn1.batchnorm, 3))"
):
    """Kaldi's own random x-vector network, with statistics in its batch norms and a layer beyond the embedding."""
    lines = ["input-node name=input dim=23"]

    def add(name, kind, source):
        lines.extend(
            [f"component name={name} type={kind}", f"component-node name={name} component={name} input={source}"]
        )

    first = "Append(Offset(input, -2), Offset(input, -1), input, Offset(input, 1), Offset(input, 2))"
    for name, inputs, source in [("tdnn1", 115, first), ("tdnn2", 96, second), ("tdnn3", 32, "tdnn2.batchnorm")]:
        add(f"{name}.affine", f"NaturalGradientAffineComponent input-dim={inputs} output-dim=32", source)
        add(f"{name}.relu", "RectifiedLinearComponent dim=32", f"{name}.affine")
        add(f"{name}.batchnorm", "BatchNormComponent dim=32 target-rms=0.7", f"{name}.relu")
    add("stats", "StatisticsExtractionComponent input-dim=32 include-variance=true", "tdnn3.batchnorm")
    add("pool", "StatisticsPoolingComponent input-dim=65 right-context=10000 output-stddevs=true", "stats")
    add("tdnn6.affine", "NaturalGradientAffineComponent input-dim=64 output-dim=16", "Round(pool, 1)")
    add("tdnn6.relu", "RectifiedLinearComponent dim=16", "tdnn6.affine")
    (folder / "net.config").write_text("\n".join([*lines, "output-node name=output input=tdnn6.relu\n"]))
    text, rng = resources.kaldi("nnet3-init", "--binary=false", folder / "net.config", "-"), np.random.default_rng(0)
    blank = f"<Count> 0 <StatsMean>  [ {'0 ' * 32}]\n<StatsVar>  [ {'0 ' * 32}]"
    assert text.count(blank) == 3
    for _ in range(3):
        mean, variance = (" ".join(map(str, rng.uniform(0.5, 2, 32))) for _ in range(2))
        text = text.replace(blank, f"<Count> 9 <StatsMean>  [ {mean} ]\n<StatsVar>  [ {variance} ]", 1)
    (folder / "text.raw").write_text(text)
    resources.kaldi("nnet3-copy", f"--binary={str(binary).lower()}", folder / "text.raw", folder / "final.raw")
    return folder / "final.raw"


@pytest.mark.parametrize("binary", [True, False])
def test_a_kaldi_xvector_from_a_recording_matches_kaldis_own_pipeline(no_models, tmp_path, binary):
    import soundfile
    from helpers import load

    network, sound = kaldi_network(tmp_path, binary), tmp_path / "a.wav"
    soundfile.write(
        sound, load(max(resources.speech()[:40], key=lambda row: float(row["duration"]))["path"], 8000), 8000
    )
    (tmp_path / "wav.scp").write_text(f"a {sound}\n")
    (tmp_path / "extract.config").write_text("output-node name=output input=tdnn6.affine\n")
    mfcc = "--sample-frequency=8000 --low-freq=20 --high-freq=3700 --num-ceps=23 --snip-edges=false --dither=0"
    raw, slid, cut = (f"{tmp_path}/{name}" for name in ("raw.ark", "slid.ark", "cut.raw"))
    resources.kaldi("compute-mfcc-feats", *mfcc.split(), f"scp:{tmp_path}/wav.scp", f"ark:{raw}")
    resources.kaldi("apply-cmvn-sliding", "--center=true", "--cmn-window=300", f"ark:{raw}", f"ark:{slid}")
    resources.kaldi("nnet3-copy", f"--nnet-config={tmp_path}/extract.config", network, cut)
    printed = resources.kaldi("nnet3-xvector-compute", "--chunk-size=10000", cut, f"ark:{slid}", "ark,t:-")
    expected = np.array(printed.split()[2:-1], float)

    (row,) = sameone.add_models(network, name="kaldi-sre16")
    model = store.find_model("kaldi-sre16")
    features = model.front_end.slid(model.front_end(load(sound, 8000)))
    assert (row["state"], len(features) > 400) == ("installed", True)
    assert seeded().error(model.network("float32").embed([features])[0], expected) < 1e-4
    assert cosines(sameone.embed(sound, voice_model="kaldi-sre16", vad="none").vectors[0], expected) > 0.99


def test_a_kaldi_network_of_another_shape_is_refused_with_the_cause(no_models, tmp_path):
    with pytest.raises(InputError, match="takes 23 features a frame"):
        sameone.add_models(kaldi_network(tmp_path), front_end="wespeaker")
    (tmp_path / "cut.raw").write_bytes((tmp_path / "final.raw").read_bytes()[:9000])
    with pytest.raises(InputError, match="cut off"):
        sameone.add_models(tmp_path / "cut.raw", front_end="kaldi-sre16")
    skipping = kaldi_network(tmp_path, second="Append(tdnn1.batchnorm, tdnn1.relu, tdnn1.affine)")
    with pytest.raises(InputError, match="not a plain TDNN"):
        sameone.add_models(skipping, front_end="kaldi-sre16")
