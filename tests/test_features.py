import kaldi_native_fbank as knf
import kaldiio
import numpy as np
import pytest
import resources
import soundfile
import soxr
from helpers import encode, load
from hypothesis import given
from hypothesis import strategies as st

from sameone.features import activity, synthesis
from sameone.features.bandwidth import bandwidth_hz
from sameone.features.spectral import FrontEnd


def sound(count, seed=0):
    rng = np.random.default_rng(seed)
    return np.round(1500 * synthesis.voice(rng, count) + 30 * rng.normal(size=count)).astype(np.float32) / 32768


@given(
    st.integers(400, 90_000),
    st.sampled_from(["povey", "hamming", "hanning"]),
    st.booleans(),
    st.sampled_from([23, 40, 80]),
)
def test_filter_banks_match_kaldi_native_fbank(count, window, snip_edges, bands):
    options = knf.FbankOptions()
    options.frame_opts.dither, options.frame_opts.window_type, options.frame_opts.snip_edges = 0, window, snip_edges
    options.mel_opts.num_bins = bands
    oracle, samples = knf.OnlineFbank(options), sound(count)
    oracle.accept_waveform(16_000, (samples * 32768).tolist())
    oracle.input_finished()
    expected = [oracle.get_frame(index) for index in range(oracle.num_frames_ready)]
    np.testing.assert_allclose(
        FrontEnd(window=window, snip_edges=snip_edges, bands=bands)(samples), expected, atol=5e-3
    )


@pytest.mark.parametrize("use_energy", [True, False])
def test_mfccs_and_the_energy_vad_match_kaldi(tmp_path, use_energy):
    samples = np.concatenate(
        [sound(20_000), np.round(np.random.default_rng(0).normal(size=9000)) / 32768, sound(9000, 1)]
    )
    soundfile.write(tmp_path / "a.wav", np.round(samples * 32768).astype(np.int16), 8000)
    (tmp_path / "wav.scp").write_text(f"a {tmp_path}/a.wav\n")
    settings = "--sample-frequency=8000 --num-ceps=23 --high-freq=3700 --snip-edges=false --dither=0"
    flag = f"--use-energy={str(use_energy).lower()}"
    resources.kaldi("compute-mfcc-feats", *settings.split(), flag, f"scp:{tmp_path}/wav.scp", f"ark:{tmp_path}/f.ark")
    ours = FrontEnd(rate=8000, bands=23, cepstra=23, high_hz=3700, snip_edges=False, use_energy=use_energy)(samples)
    np.testing.assert_allclose(ours, dict(kaldiio.load_ark(f"{tmp_path}/f.ark"))["a"], atol=5e-3)
    vad = "--vad-energy-threshold=5.5 --vad-frames-context=2 --vad-proportion-threshold=0.12"
    resources.kaldi("compute-vad", *vad.split(), f"ark:{tmp_path}/f.ark", f"ark:{tmp_path}/v.ark")
    expected = dict(kaldiio.load_ark(f"{tmp_path}/v.ark"))["a"]
    assert 0.2 < expected.mean() < 0.9
    np.testing.assert_array_equal(activity.by_energy(ours[:, 0]), expected)


def clip(index=0):
    samples = load([row for row in resources.speech() if row["split"] == "eval"][index]["path"])
    return samples / synthesis.rms(samples) * 0.05


@pytest.mark.parametrize("detector", ["builtin", "webrtc", "silero_vad.onnx", "silero_vad_16k_sequence.onnx"])
def test_each_detector_finds_speech_between_silences(detector):
    speech = clip()
    samples = np.pad(speech, 32_000) + np.random.default_rng(0).normal(0, 1e-4, len(speech) + 64_000).astype(np.float32)
    power = FrontEnd().analyse(samples)[0]
    if detector == "builtin":
        spoken = activity.by_detector(power)
    elif detector == "webrtc":
        spoken = activity.by_webrtc(samples, len(power))
    else:
        spoken = activity.by_silero(samples, len(power), resources.weights(detector))
    assert spoken[200:-200].mean() > 0.5
    assert spoken[20:180].sum() + spoken[-170:].sum() == 0


def test_both_silero_files_agree():
    names = ("silero_vad.onnx", "silero_vad_16k_sequence.onnx")
    np.testing.assert_allclose(*(activity.silero_probabilities(clip(), resources.weights(n)) for n in names), atol=1e-3)


@pytest.mark.parametrize("make", [synthesis.hiss, synthesis.hum, synthesis.ringing, synthesis.music, synthesis.surf])
def test_the_detector_hears_no_speech_in_other_sounds(make):
    for seed in range(10):
        assert not activity.by_detector(FrontEnd().analyse(make(np.random.default_rng([7, seed]), 160_000))[0]).any()


def test_the_detector_hears_no_speech_in_recorded_noises_that_it_never_met():
    for path in resources.shared("data/augment/eval/noise").iterdir():
        assert activity.by_detector(FrontEnd().analyse(load(path))[0]).sum() < 50, path.name


def test_marks_select_frames_by_their_centres():
    assert activity.runs(activity.within(((61.0, 62.0), (61.5, 63.0), (99.0, 100.0)), 60, 500)).tolist() == [[99, 299]]


@pytest.mark.parametrize("index", range(8))
def test_bandwidth_comes_from_the_signal(tmp_path, index):
    def measured(samples):
        return bandwidth_hz(FrontEnd().analyse(samples)[0])

    call = soxr.resample(soxr.resample(clip(index), 16_000, 8000), 8000, 44_100)
    as_mp3 = load(encode(tmp_path / "call.mp3", call, 44_100, "libmp3lame"))
    assert measured(clip(index)) > 6000
    assert 3000 < measured(as_mp3) < 4800
    assert measured(as_mp3 + np.random.default_rng(0).normal(0, 2e-4, len(as_mp3))) < 4800


def test_a_lone_second_of_voice_counts_in_quiet_but_not_inside_music():
    music = synthesis.music(np.random.default_rng(0), 480_000)
    blip = np.pad(synthesis.voice(np.random.default_rng(0), 16_000), (240_000, 224_000))
    quiet, loud = (activity.by_detector(FrontEnd().analyse(blip + gain * music)[0]).sum() for gain in (0.003, 0.2))
    assert quiet > 50
    assert loud == 0
