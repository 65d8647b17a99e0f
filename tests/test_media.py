import contextlib
import io
import os

import numpy as np
import pytest
import resources
import soundfile
import soxr
from helpers import encode, load, sphere
from hypothesis import given
from hypothesis import strategies as st

from sameone import InputError, MediaError
from sameone.features import synthesis
from sameone.media.channels import distinct_channels, overheard
from sameone.media.codecs import TELEPHONE_CODECS, through_codec
from sameone.media.sound import Sound

VOICE = 0.05 * synthesis.voice(np.random.default_rng(0), 64_000)
OTHER = 0.05 * synthesis.voice(np.random.default_rng(1), 64_000)
FORMATS = {
    "a.wav": ("pcm_s16le", 44_100),
    "b.wav": ("pcm_u8", 11_025),
    "c.wav": ("pcm_s24le", 96_000),
    "d.wav": ("pcm_f64le", 16_000),
    "e.wav": ("pcm_mulaw", 8_000),
    "a.aiff": ("pcm_s16be", 22_050),
    "a.flac": ("flac", 32_000),
    "a.mp3": ("libmp3lame", 44_100),
    "a.opus": ("libopus", 48_000),
    "a.m4a": ("aac", 44_100),
    "a.webm": ("libopus", 48_000),
    "a.mp4": ("aac", 48_000),
}


def written(folder, name, channels=1):
    codec, rate = FORMATS[name]
    options = {"movflags": "faststart"} if name == "a.mp4" else {}
    samples = np.tile(soxr.resample(VOICE, 16_000, rate), (channels, 1))
    return encode(folder / name, samples, rate, codec, video=name == "a.mp4", **options)


@pytest.mark.parametrize("channels", [1, 2])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_sound_whatever_its_name(tmp_path, name, channels):
    heard = Sound.of(written(tmp_path, name, channels).rename(tmp_path / "-é x.txt")).read(16_000)
    assert heard.shape[0] == channels
    assert abs(heard.shape[1] - len(VOICE)) < 800
    assert np.corrcoef(heard[-1, :60_000], VOICE[:60_000])[0, 1] > 0.9
    assert heard.std() == pytest.approx(VOICE.std(), rel=0.15)


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "a.mp4"])
def test_a_cut_off_sound_file_is_refused(tmp_path, name):
    path = written(tmp_path, name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 6 // 10])
    with pytest.raises(MediaError, match=f"{name}: .*cut off"):
        load(path)


def test_a_wav_that_was_written_to_a_pipe_is_whole(tmp_path):
    content = bytearray(written(tmp_path, "d.wav").read_bytes())
    data = content.index(b"data")
    content[4:8] = content[data + 4 : data + 8] = b"\xff" * 4
    assert len(load(io.BytesIO(content))) == len(VOICE)


def test_many_channels_keep_their_order(tmp_path):
    samples = VOICE[:8000, None] * np.linspace(0.1, 1, 12)
    soundfile.write(tmp_path / "a.wav", samples, 16_000, "FLOAT")
    np.testing.assert_allclose(Sound.of(tmp_path / "a.wav").read(16_000), samples.T, atol=1e-7)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no such file"),
        (b"", "empty"),
        (b"just some words\n" * 40, "not a sound"),
        (b"\x89PNG\r\n\x1a\n" + bytes(99), "has no sound"),
        (b"NIST_1A\n   1024\nsample_rate -i 8000\n", "cut off"),
        (b"NIST_1A\n9999999999999\n", "header"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(MediaError, match=f"bad.wav: .*{cause}"):
        load(tmp_path / "bad.wav")


def test_folders_pipes_and_samples_that_are_not_numbers_are_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    soundfile.write(tmp_path / "nan.wav", np.append(VOICE, np.nan), 16_000, "FLOAT")
    for source, cause in [(tmp_path, "folder"), (tmp_path / "pipe", "pipe"), (tmp_path / "nan.wav", "not finite")]:
        with pytest.raises(MediaError, match=cause):
            load(source)
    with pytest.raises(InputError, match=r"\(samples, rate\)"):
        Sound.of(VOICE)


@pytest.mark.parametrize(
    "script",
    ["ffconcat version 1.0\nfile a.mp3\n", "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\n{}\n#EXT-X-ENDLIST\n"],
)
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, script):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "list.m3u8").write_text(script.format(written(tmp_path, "a.mp3")))
    for name in ("list.m3u8", "concat:a.mp3", "file:a.mp3"):
        with pytest.raises(MediaError):
            load(name)


def test_arrays_and_open_files_pass_the_same_gate(tmp_path):
    whole = np.round(VOICE * 32768).astype(np.int16)
    soundfile.write(tmp_path / "a.wav", whole, 16_000)
    with (tmp_path / "a.wav").open("rb") as file:
        for source in (file, file, (whole, 16_000), (whole[:, None] / 32768, 16_000), (whole[None], 16_000)):
            np.testing.assert_array_equal(load(source), load(tmp_path / "a.wav"))


@given(st.integers(1, 700_000), st.sampled_from([8_000, 16_000, 44_100]), st.floats(0.5, 9))
def test_pieces_join_up_to_the_sound_resampled_at_once(count, rate, seconds):
    samples = np.random.default_rng(count).normal(size=count + 9).astype(np.float32)
    pieces = list(Sound.of((samples, rate)).pieces(16_000, seconds))
    assert all(piece.shape[1] == round(seconds * 16_000) for piece in pieces[:-1])
    np.testing.assert_allclose(np.hstack(pieces)[0], soxr.resample(samples, rate, 16_000), atol=1e-4)


@pytest.mark.parametrize(
    "name", ["1pcbe_shn", "1pcle_shn", "1ulaw_shn", "2alaw", "2pcbe_shn", "2pcle_shn", "2ulaw_shn"]
)
def test_sphere_matches_ldcs_samples(name):
    expected, rate = soundfile.read(resources.shared("data/sphere/reference", f"123_{name[:5]}.wav"), always_2d=True)
    np.testing.assert_array_equal(Sound.of(resources.shared("data/sphere", f"123_{name}.sph")).read(rate), expected.T)


@pytest.mark.parametrize(
    ("subtype", "endian"),
    [("PCM_16", "BIG"), ("PCM_16", "LITTLE"), ("PCM_24", "BIG"), ("ULAW", "FILE"), ("ALAW", "FILE")],
)
def test_sphere_matches_libsndfile(tmp_path, subtype, endian):
    ramp = np.linspace(-0.999, 0.999, 20_000)
    soundfile.write(tmp_path / "a.sph", np.stack([ramp, -ramp / 50], axis=1), 8000, subtype, endian, "NIST")
    np.testing.assert_array_equal(Sound.of(tmp_path / "a.sph").read(8000), soundfile.read(tmp_path / "a.sph")[0].T)


def test_sphere_with_a_long_header_and_a_cut(tmp_path):
    fields = {"sample_rate": 8000, "sample_n_bytes": 2, "sample_count": 3, "note": "a b"}
    data = np.array([1, -2, 3], "<i2").tobytes()
    assert (load(sphere(tmp_path / "a.sph", data, 2048, **fields), 8000) * 32768).tolist() == [1, -2, 3]
    with pytest.raises(MediaError, match="cut off: 2 of 3"):
        load(sphere(tmp_path / "a.sph", data[:4], **fields))


def shortened(path, count, *codes, kind=5, coding="pcm"):
    """A mono shorten stream with blocks of 4 and no memory of means. Each code is a value and its Rice width."""
    header = [code for value in (kind, 1, 4, 2, 0, 0) for code in ((3, 2), (value, 3))]
    bits = "".join("0" * (v >> k) + "1" + format(v | 1 << 40, "b")[41 - k :] for v, k in (*header, *codes, (4, 2)))
    data = b"ajkg\x02" + np.packbits([int(bit) for bit in bits + "0" * 32]).tobytes()
    return sphere(path, data, sample_rate=8000, sample_count=count, sample_coding=f"{coding},embedded-shorten-v2.00")


def signed(width, *values):
    return [(2 * value if value >= 0 else -2 * value - 1, width + 1) for value in values]


def test_shorten_commands_that_ldcs_files_lack(tmp_path):
    verbatim = [(0, 2), (2, 3), *signed(2, 8, -4, 6, 10)]
    lpc = [(7, 2), (1, 3), (2, 2), *signed(5, 32, -16), *signed(1, 0, 1)]  # 1 + x1 - x2 / 2, rounded down
    codes = [*verbatim, (5, 2), (2, 2), (2, 2), *lpc, (8, 2), (6, 2), (3, 2), (1, 2), (1, 3), *signed(1, 1, -2)]
    assert (load(shortened(tmp_path / "a.sph", 10, *codes), 8000) * 32768).tolist() == [8, -4, 6, 10, 8, 5, 0, 0, 8, -8]


def test_shifted_mu_law_shorten(tmp_path):
    codes = [(6, 2), (1, 2), (0, 2), (3, 3), *signed(3, 0, 1, 9, -2)]
    plain = sphere(tmp_path / "b.sph", bytes([255, 253, 238, 125]), sample_rate=8000, sample_coding="ulaw")
    np.testing.assert_array_equal(load(shortened(tmp_path / "a.sph", 4, *codes, kind=8, coding="ulaw")), load(plain))


@given(st.data())
def test_damaged_shorten_gives_samples_or_a_message(data):
    content = bytearray(resources.shared("data/sphere/123_2ulaw_shn.sph").read_bytes())
    for _ in range(3):
        content[data.draw(st.integers(0, 1400))] = data.draw(st.integers(0, 255))
    with contextlib.suppress(MediaError):
        assert np.isfinite(load(io.BytesIO(content))).all()
    with pytest.raises(MediaError):
        load(io.BytesIO(content[: data.draw(st.integers(1, 30_000))]))


def turns():
    return np.append(VOICE, 0 * VOICE), np.append(0 * OTHER, OTHER)


@pytest.mark.parametrize(
    ("channels", "count"),
    [
        ([VOICE, VOICE], 1),
        ([VOICE, -VOICE], 1),
        ([0 * VOICE, VOICE], 1),
        ([VOICE, 0.4 * np.roll(VOICE, 30)], 1),
        ([VOICE, OTHER], 2),
        ([turns()[0] + 0.05 * turns()[1], turns()[1] + 0.05 * turns()[0]], 2),
    ],
)
def test_sides_of_a_call_are_told_from_one_scene(channels, count):
    chosen = distinct_channels([np.stack(channels)], 16_000)
    assert len(chosen) == count
    assert all(channels[index].any() for index in chosen)


def test_the_echo_of_the_other_side_is_not_this_sides_speech():
    near, far = turns()
    echo = overheard(np.stack([near + 0.05 * far, far + 0.05 * near]), 0, 160)
    assert echo[:400].mean() < 0.05
    assert echo[420:].mean() > 0.95


@pytest.mark.parametrize("codec", TELEPHONE_CODECS)
def test_codecs_change_the_samples_but_keep_the_speech(codec):
    narrow = soxr.resample(VOICE, 16_000, 8000)
    heard = through_codec(narrow, codec, TELEPHONE_CODECS[codec][2][0])
    assert np.abs(heard - narrow).max() > 1e-3
    assert np.corrcoef(*(x.reshape(-1, 800).std(axis=1) for x in (narrow, heard)))[0, 1] > 0.9


@pytest.mark.parametrize(
    ("name", "subtype"), [("a.ul", "ULAW"), ("A.ALAW", "ALAW"), ("a.sln", "PCM_16"), ("a.gsm", "GSM610")]
)
def test_an_exchanges_file_without_a_header_is_known_by_its_name(tmp_path, name, subtype):
    narrow = soxr.resample(VOICE, 16_000, 8000)
    soundfile.write(tmp_path / name, narrow, 8000, subtype, format="RAW")
    expected, _ = soundfile.read(tmp_path / name, samplerate=8000, channels=1, subtype=subtype, format="RAW")
    np.testing.assert_allclose(load(tmp_path / name, 8000), expected, atol=1e-4)
    with pytest.raises(MediaError, match="no header to give its rate"):
        load((tmp_path / name).rename(tmp_path / "a.raw"))
    soundfile.write(tmp_path / name, VOICE, 16_000, format="WAV")
    np.testing.assert_allclose(load(tmp_path / name), VOICE, atol=1e-4)


def test_a_big_endian_wav(tmp_path):
    soundfile.write(tmp_path / "a.wav", VOICE, 16_000, endian="BIG")
    np.testing.assert_allclose(load(tmp_path / "a.wav"), VOICE, atol=1e-4)


def test_the_pauses_in_a_phones_amr_keep_their_length(tmp_path):
    speech, comfort_noise, nothing = b"\x3c" + bytes(range(31)), b"\x44" + bytes(5), b"\x7c"
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + speech * 20 + (comfort_noise + nothing * 7) * 5 + speech * 20)
    heard = load(tmp_path / "a.amr", 8000).reshape(80, 160)
    assert heard.any(axis=1).tolist() == [True] * 20 + [False] * 40 + [True] * 20
