"""Photos and videos, as cameras and editors write them."""

import struct
import zlib
from fractions import Fraction

import av
import numpy as np
import pillow_heif
import pytest
from helpers import encode, film
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sameone import MediaError
from sameone.media import video
from sameone.media.contents import modalities
from sameone.media.sight import Sight
from sameone.media.sound import Sound

pillow_heif.register_heif_opener()
GREY = np.add.outer(np.linspace(0, 80, 96), np.linspace(20, 170, 128))
SCENE = Image.fromarray(np.stack([GREY, GREY * 0.8, 250 - GREY], axis=2).astype(np.uint8))


def first(path):
    return next(Sight.of(path).frames()).image


def gap(image, expected=SCENE):
    assert image.size == expected.size
    return np.abs(np.asarray(image, float) - np.asarray(expected)).mean()


@pytest.mark.parametrize(
    ("kind", "mode"),
    [
        *((kind, "RGB") for kind in ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP")),
        *[("PNG", "RGBA"), ("WEBP", "RGBA"), ("JPEG", "CMYK"), ("TIFF", "CMYK"), ("PNG", "P"), ("GIF", "P")],
    ],
)
def test_each_format_and_mode_gives_the_same_picture_under_any_name(tmp_path, kind, mode):
    (SCENE.quantize() if mode == "P" else SCENE.convert(mode)).save(tmp_path / "photo.wav", kind, quality=95)
    assert modalities(Sight.of(tmp_path / "photo.wav")) == {"face"}
    assert gap(first(tmp_path / "photo.wav")) < 2.5


@pytest.mark.parametrize(("kind", "scale"), [(np.uint8, 1), (np.uint16, 257), (np.uint16, 16)])
def test_grey_of_8_12_and_16_bits(tmp_path, kind, scale):
    Image.fromarray((GREY * scale).astype(kind)).save(tmp_path / "grey.png")
    assert gap(first(tmp_path / "grey.png"), Image.fromarray(GREY.astype(np.uint8)).convert("RGB")) < 1.5


def test_what_is_transparent_is_not_seen(tmp_path):
    hidden = SCENE.convert("RGBA")
    hidden.putalpha(0)
    hidden.save(tmp_path / "hidden.png")
    assert np.asarray(first(tmp_path / "hidden.png")).min() == 255


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "HEIF"])
@pytest.mark.parametrize(
    ("orientation", "stored"),
    [(2, "FLIP_LEFT_RIGHT"), (3, "ROTATE_180"), (6, "ROTATE_90"), (7, "TRANSVERSE"), (8, "ROTATE_270")],
)
def test_exif_orientation_is_honoured_once(tmp_path, kind, orientation, stored):
    exif = Image.Exif()
    exif[0x0112] = orientation
    SCENE.transpose(Image.Transpose[stored]).save(tmp_path / "turned", kind, exif=exif.tobytes(), quality=95)
    assert gap(first(tmp_path / "turned")) < 2.5


@pytest.mark.parametrize("side", [13_000, 60_000])
def test_a_picture_past_the_limit_is_refused_from_its_header(tmp_path, side):
    def chunk(content):
        return struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))

    header = chunk(b"IHDR" + struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    (tmp_path / "vast.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT"))
    with pytest.raises(MediaError, match="160 megapixels"):
        first(tmp_path / "vast.png")


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP", "HEIF"])
def test_a_cut_off_photo_is_refused(tmp_path, kind):
    SCENE.save(path := tmp_path / "cut", kind, quality=99)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(MediaError, match="cut off or damaged"):
        first(path)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.mp4", "libx264"), ("a.mov", "libx265"), ("a.webm", "libvpx-vp9"), ("a.mkv", "libx264"), ("a.avi", "mjpeg")],
)
def test_each_container_gives_its_frames_and_times(tmp_path, name, codec):
    frames = list(Sight.of(film(tmp_path / name, [SCENE] * 12, codec=codec)).frames())
    assert [frame.time for frame in frames] == pytest.approx(np.arange(12) / 10, abs=0.002)
    assert gap(frames[-1].image) < 4


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_a_rotated_video_comes_out_upright(tmp_path, degrees):
    stored = SCENE.rotate(-degrees, expand=True)
    assert gap(first(film(tmp_path / "a.mp4", [stored] * 3, rotation=degrees))) < 4


def test_pixels_that_are_not_square_are_made_so(tmp_path):
    assert gap(first(film(tmp_path / "a.mp4", [SCENE.resize((64, 96))] * 3, aspect=Fraction(2)))) < 4


def numbered_frames(count, size=(656, 480)):
    return [Image.new("RGB", size, (20 + 2 * number,) * 3) for number in range(count)]


@pytest.mark.parametrize("options", [{"g": "30"}, {"g": "12", "x264-params": "open-gop=1"}, {"g": "45"}, {"g": "250"}])
def test_skipping_frames_keeps_the_spacing_and_the_pictures(tmp_path, options):
    path = film(tmp_path / "a.mp4", numbered_frames(100), rate=30, **options)
    frames = list(Sight.of(path).frames(every=1))
    times = [frame.time for frame in frames]
    assert np.diff([0, *times, 99 / 30]).max() < 1.01
    assert len(frames) <= 6
    assert [np.mean(frame.image) for frame in frames] == pytest.approx([20 + 60 * time for time in times], abs=3)


def test_a_variable_frame_rate_is_followed_by_time_and_ranges_are_kept(tmp_path):
    ticks = [*range(10), 40, 41, *range(70, 90, 5)]
    path = film(tmp_path / "a.mkv", numbered_frames(len(ticks)), ticks=ticks)
    assert [frame.time for frame in Sight.of(path).frames(1)][:5] == pytest.approx([0, 0.9, 4, 4.1, 7])
    assert [frame.time for frame in Sight.of(path).frames(1, [(3.5, 4.05), (7.9, 8.2)])] == pytest.approx([4, 8])


@given(st.lists(st.floats(0.01, 2.5), min_size=1, max_size=80))
def test_whatever_is_on_screen_for_a_second_is_sampled(steps):
    times = np.cumsum(steps)
    taken = np.array([time for time, _ in video._spaced(((time, None) for time in times), 1)])
    for start in times[times + 1 < times[-1]]:
        assert ((taken >= start) & (taken <= start + 1)).any()
    assert (np.diff(taken) > 0).all()


def test_cover_art_is_not_a_picture(tmp_path):
    with av.open(str(tmp_path / "song.mp3"), "w") as container:
        sound, art = container.add_stream("libmp3lame", rate=16_000, layout="mono"), container.add_stream("png")
        art.width, art.height, art.pix_fmt, art.disposition = *SCENE.size, "rgb24", av.stream.Disposition.attached_pic
        container.mux(art.encode(av.VideoFrame.from_image(SCENE)) + art.encode(None))
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 16_000), np.float32), format="fltp", layout="mono")
        frame.sample_rate = 16_000
        container.mux(sound.encode(frame) + sound.encode(None))
    assert av.open(tmp_path / "song.mp3").streams.video
    assert modalities(Sight.of(tmp_path / "song.mp3")) == {"voice"}
    with pytest.raises(MediaError, match="no pictures"):
        first(tmp_path / "song.mp3")


@pytest.mark.parametrize(("name", "codec"), [("a.mp4", "aac"), ("a.mkv", "flac"), ("a.avi", "libmp3lame")])
def test_a_cut_off_video_gives_what_it_has_and_says_so(tmp_path, name, codec):
    noise = np.random.default_rng(0).normal(0, 0.1, 160_000)
    path = encode(
        tmp_path / name, noise, 16_000, codec, video=True, **{"movflags": "faststart"} if "mp4" in name else {}
    )
    whole, sound, sight = Sight.of(path), Sound.of(path), Sight.of(path)
    assert (len(list(whole.frames())), whole.faults) == (50, set())
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 30_000 < sound.read(16_000).size < 100_000
    assert 10 < len(list(sight.frames())) < 35
    assert all("cut off" in " ".join(each.faults) for each in (sound, sight))
