"""NIST's packages from SRE16 to SRE21, VoxCeleb, and Kaldi's data directories."""

import cheap
import numpy as np
import pytest
import resources
import soundfile
from cheap import table, write_files
from helpers import film, load, population, sphere
from PIL import Image

import sameone
from sameone import InputError
from sameone.corpus.data import read_data
from sameone.corpus.editions import find_edition
from sameone.corpus.nist import Package
from sameone.face.extractor import FaceExtractor
from sameone.media.sound import Sound
from sameone.runtime.work import Work


def earlier(root, stem, split, seed, id_column="segmentid", suffix=".sph", key_columns=None, data="data"):
    """A package with `side` columns, as SRE16 to SRE19 have. Returns each segment's person."""
    found = population(24, 4, seed=seed, prefix=split)
    people = dict(zip(found.ids.tolist(), found.text("subject").tolist(), strict=True))
    models = {person: name for name, person in reversed(people.items())}
    trials = [
        (model, name + suffix, "a", "target" if model == person else "nontarget")
        for model in models
        for name, person in people.items()
        if name not in models.values()
    ]
    more = key_columns or {}
    files = {
        f"docs/{stem}_enrollment.tsv": table(
            f"modelid {id_column} side", ((m, name + suffix, "a") for m, name in models.items())
        ),
        f"docs/{stem}_trial_key.tsv": table(
            f"modelid {id_column} side targettype {' '.join(more)}", ((*row, *more.values()) for row in trials)
        ),
    }
    write_files(
        root,
        files
        | {f"{data}/test/{name}.sph": cheap.as_text(each) for name, each in zip(people, found.vectors, strict=True)},
    )
    return people


def sre16(root, split, seed):
    home = root / f"data/{split}/R14{seed}_0_0"
    people = earlier(home, f"sre16_{split}", split, seed, "segment", "")
    files = {
        f"docs/sre16_{split}_segment_key.tsv": table("segment call_id", ((name, f"c{name}") for name in people)),
        "metadata/call_sides.tsv": table(
            "call_id subject_id phone_id", ((f"c{name}", who, name) for name, who in people.items())
        ),
        "metadata/calls.tsv": table("call_id language_id", ((f"c{name}", "tgl") for name in people)),
        "metadata/subjects.tsv": table("subject_id sex", ((who, "F") for who in set(people.values()))),
    }
    write_files(home, files)


CMN2 = {"phone_num_match": "N", "gender": "male", "source_type": "pstn", "data_source": "cmn2"}


@pytest.mark.parametrize("edition", ["sre16", "sre18", "sre19-cts", "cts-challenge"])
def test_a_run_on_an_earlier_package(edition, tmp_path):
    (tmp_path / "recipe.toml").write_text(cheap.RECIPE)
    dev = evaluation = tmp_path / "package"
    if edition == "sre16":  # one folder for both sets, as LDC has it
        for seed, split in enumerate(("dev", "eval")):
            sre16(dev, split, seed)
    else:
        stem = {"sre18": "sre18_eval", "sre19-cts": "sre19_cts_challenge", "cts-challenge": "2020_cts_challenge"}[
            edition
        ]
        earlier(dev := tmp_path / "dev", "sre18_dev", "dev", 0, key_columns=CMN2)
        earlier(evaluation, stem, "eval", 1, key_columns=CMN2, data="data/eval" if edition == "sre19-cts" else "data")
    result = sameone.run(
        tmp_path / "recipe.toml",
        evaluation,
        tmp_path / "out",
        dev=dev,
        protocol="sre18-cmn2" if edition == "sre18" else None,
    )
    assert (result["protocol"].removesuffix("-cmn2"), result["warning"]) == (edition, None)
    assert result["metrics"]["audio"]["eer"] < 0.2
    assert (tmp_path / "out/audio.tsv").read_text().startswith("modelid\tsegmentid\tside\tLLR\n")
    if edition == "sre16":
        assert {
            key: value
            for key, value in read_data(f"{dev}::set=eval")[0].labels.items()
            if key in ("gender", "language")
        } == {"gender": "female", "language": "tgl"}
        assert len({each.labels["subject"] for each in read_data(dev)}) == 48


def test_sre21_with_its_docs_apart_and_in_another_letter_case(tmp_path):
    docs = {
        "SRE21_Audio_Dev_Trials.TSV": table("ModelID SegmentID", [("m", "t.sph")]),
        "sre21_audio_dev_enrollment.tsv": table("modelid segmentid", [("m", "e.flac")]),
        "sre21_visual_dev_trials.tsv": table("imageid segmentid", [("i.jpg", "v.mp4")]),
        "sre21_dev_segment_key.tsv": table("segmentid subjectid gender language", [("t.sph", 7, "male", "Cantonese")]),
    }
    media = ("audio/test/T.SPH", "audio/enrollment/e.flac", "image/enrollment/i.jpg", "video/test/v.mp4")
    write_files(
        tmp_path,
        {f"one/Set/DATA/{name}": "" for name in media} | {f"elsewhere/{name}": text for name, text in docs.items()},
    )
    with pytest.raises(InputError, match="::docs=FOLDER"):
        Package.read(tmp_path / "one/Set")
    places = [
        f"{tmp_path}/one/Set::docs={tmp_path}/elsewhere",
        tmp_path / "one/Set",
        tmp_path / "one/set_docs",
        tmp_path / "one",
    ]
    write_files(tmp_path / "one/set_docs/Docs", docs)
    for place in places:
        package = Package.read(place)
        assert (package.protocol, find_edition(place).tracks) == ("sre21-audio", ["audio", "visual"])
        assert (package.segments[1].sound.name[-5:], package.segments[1].labels["language"]) == ("T.SPH", "cantonese")


def test_sre19s_enrollment_is_the_marked_speech_and_the_boxed_face(sface, face_rows, tmp_path):
    photos = [Image.open(row["path"]) for row in (face_rows[0], face_rows[-1])]
    frame = Image.new("RGB", (750, 500))
    frame.paste(photos[0].resize((500, 500)))
    frame.paste(photos[1], (500, 0))
    write_files(
        tmp_path,
        {
            "docs/dev/sre19_av_dev_trials.tsv": table("modelid segmentid side", [("m", "t", "a")]),
            "docs/dev/sre19_av_dev_enrollment.tsv": table("modelid segmentid side", [("m", "e", "a")]),
            "docs/dev/sre19_av_dev_enrollment_diarization.tsv": table(
                "end start kind segmentid", [(1, 0.5, "target", "e"), (3, 2, "target", "e")]
            ),
            "docs/dev/sre19_av_dev_enrollment_boundingbox.tsv": table(
                "segmentid speaker_type face_frame_sec bounding_box", [("e", "target", 0.6, "575,70,675,190")]
            ),
            "data/dev/test/t.mp4": "",
        },
    )
    film(tmp_path / "data/dev/e.mp4", [Image.new("RGB", frame.size)] * 5 + [frame] * 5)
    package = Package.read(tmp_path, "visual")
    assert (package.protocol, package.segments[0].spans) == ("sre19-audio-visual", ((0.5, 1), (2, 3)))
    (boxed,) = FaceExtractor().extract(package.segments[:1], Work(1)).vectors
    large, small = (sameone.embed(row["path"]).vectors[0] for row in (face_rows[0], face_rows[-1]))
    assert boxed @ small > 0.8 * np.linalg.norm(boxed) * np.linalg.norm(small) > 2 * boxed @ large


def test_voxceleb_is_labelled_at_any_depth_and_found_by_its_trial_list(tmp_path):
    clips = ["id10001/a-b_c/00001.wav", "id10001/d/00001.wav", "id10002/a-b_c/00001.wav"]
    write_files(
        tmp_path,
        {
            "vox1_meta.csv": "VoxCeleb1 ID\tVGGFace1 ID\tGender\nid10001\tA\tf\n",
            "list": f"1 {clips[0]} {clips[1]}\n0 {clips[0]} {clips[2]}\n",
        },
    )
    for clip, row in zip(clips, resources.speech(), strict=False):
        (tmp_path / "vox/test/wav" / clip).parent.mkdir(parents=True)
        soundfile.write(tmp_path / "vox/test/wav" / clip, load(row["path"]), 16_000)
    assert read_data(tmp_path / "vox")[0].labels == {"subject": "id10001", "session": "a-b_c", "gender": "female"}
    assert len(set(sameone.score("cosine", tmp_path / "list", tmp_path / "vox", voice_model="builtin").scores)) == 2


@pytest.fixture
def recording(tmp_path, monkeypatch):
    """Five minutes of two channels, in a folder laid out as a Kaldi recipe's."""
    monkeypatch.chdir(tmp_path)
    samples = np.random.default_rng(0).integers(-9000, 9000, (8000 * 300, 2)).astype("<i2")
    sphere(
        tmp_path / "call.sph",
        samples.tobytes(),
        channel_count=2,
        sample_rate=8000,
        sample_n_bytes=2,
        sample_byte_format="01",
        sample_count=len(samples),
    )
    return samples / 32768


def test_kaldis_segments_are_exact_excerpts_from_one_pass(recording, tmp_path, monkeypatch):
    starts = np.random.default_rng(1).uniform(0, 280, 30).round(2)
    files = {
        "wav.scp": "rec /opt/bin/sph2pipe -f wav -p -c 2 call.sph |\r\n\r\n",
        "segments": "".join(f"u{number} rec {start} {start + 17.5:.2f}\n" for number, start in enumerate(starts))
        + "z rec 299 -1\n",
        "utt2spk": "".join(f"u{number}\ts{number % 2}\n" for number in range(30)),
        "spk2gender": "s0 f\ns1 m\n",
    }
    passes, blocks = [], Sound.blocks
    monkeypatch.setattr(Sound, "blocks", lambda self, rate: passes.append(1) or blocks(self, rate))
    *segments, last = read_data(write_files(tmp_path / "data/train", files))
    for segment in segments:
        number = int(segment.id[1:])
        first = round(starts[number] * 8000)
        np.testing.assert_array_equal(segment.sound.read(8000).T, recording[first : first + 140_000])
        assert (segment.channel, segment.labels["subject"], segment.labels["gender"]) == (
            2,
            f"s{number % 2}",
            ["female", "male"][number % 2],
        )
    assert (last.sound.read(8000).shape, len(passes)) == ((2, 8000), 1)
    np.testing.assert_array_equal(segments[0].sound.read(8000).T[0], recording[round(starts.min() * 8000)])


@pytest.mark.parametrize(
    "line",
    [
        "touch ran; cat call.sph |",
        "sph2pipe -f wav call.sph; touch ran; cat call.sph |",
        "sph2pipe -f wav `touch>ran` ; cat call.sph |",
    ],
)
def test_a_command_in_wav_scp_runs_only_when_allowed(recording, tmp_path, line):
    write_files(tmp_path / "data", {"wav.scp": f"rec {line}\nbad false |\n"})
    with pytest.raises(InputError, match=r"rec is a command .* ::commands=yes"):
        read_data("data")
    assert not (tmp_path / "ran").exists()
    good, bad = read_data("data::commands=yes")
    np.testing.assert_array_equal(good.sound.read(8000).T, recording)
    assert (tmp_path / "ran").exists()
    with pytest.raises(InputError, match="its command ended with status 1"):
        bad.sound.read(8000)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"wav.scp": "a call.sph\nb gone.wav\n"}, r"1 of the 2 files .* missing: .*gone\.wav"),
        ({"wav.scp": "a call.sph\na call.sph\n"}, "line 2 repeats its key"),
        ({"wav.scp": "a call.sph\n", "segments": "u b 0 1\n"}, "u needs a recording"),
        ({"wav.scp": "a call.sph\n", "segments": "u a 2 1\n"}, "a later end"),
        ({"wav.scp": "a call.sph\n", "segments": "\n"}, "segments: the file is empty"),
        ({"wav.scp": "a call.sph\n", "utt2spk": "b s\n"}, "1 utterances have no audio"),
    ],
)
def test_a_faulty_data_directory_is_refused(recording, tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        read_data(write_files(tmp_path / "data", files))
