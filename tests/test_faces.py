"""`verify` by face, and by voice and face together."""

import hashlib
import html
import itertools
import json
import re
import shlex
import shutil
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
import resources
from helpers import command, cosines, film, load
from PIL import Image, ImageFilter

import sameone
from sameone import Input, InputError
from sameone.corpus.segments import Segment
from sameone.face import yunet
from sameone.face.extractor import FaceExtractor, Finder
from sameone.face.views import View
from sameone.face.watching import RunningIdentities
from sameone.media.sound import Sound
from sameone.models.vision import picture_network
from sameone.runtime.work import Work


@pytest.fixture(scope="module")
def faces(sface):
    """Two people whom the calibration never saw, in two photos each that show nobody else."""
    people = defaultdict(list)
    for row in resources.table("faces"):
        if row["split"] == "eval" and row["gender"] == "f":
            people[row["subjectid"]].append(row["path"])
    alone = ([path for path in paths if len(sameone.embed(path, appearances=True)) == 1] for paths in people.values())
    (ann, ann_later, *_), (bea, bea_later, *_) = itertools.islice((each for each in alone if len(each) > 1), 2)
    return SimpleNamespace(ann=ann, ann_later=ann_later, bea=bea, bea_later=bea_later)


def side_by_side(*paths, sides=(250, 250)):
    canvas = Image.new("RGB", (250 * len(paths), 250))
    for place, (path, side) in enumerate(zip(paths, sides, strict=False)):
        canvas.paste(Image.open(path).resize((side, side)), (250 * place, 0))
    return canvas


def still(path, photo, speech=None, **options):
    return film(path, [Image.open(photo)] * 10, rate=2, speech=None if speech is None else load(speech), **options)


def test_same_and_different_from_photos(faces):
    same, different = sameone.verify(faces.ann, faces.ann_later), sameone.verify(faces.ann, faces.bea)
    assert (same.decision, different.decision, same.voice, same.notes) == ("same", "different", None, ())
    assert 30 < same.face.test.size < 55
    assert same.face.test.box[0] < 125 < same.face.test.box[2]
    assert sameone.verify(np.asarray(Image.open(faces.ann)), faces.ann_later).llr == pytest.approx(same.llr, abs=0.05)


@pytest.mark.parametrize(
    "kind", ["tight crop", "48 megapixels", "on its side", "on its other side", "upside down", "grey"]
)
def test_awkward_photos_still_find_the_face(faces, tmp_path, kind):
    photo, box = Image.open(faces.ann_later), sameone.verify(faces.ann, faces.ann_later).face.test.box
    {
        "tight crop": lambda: photo.crop(box),
        "48 megapixels": lambda: photo.crop((35, 55, 215, 190)).resize((8000, 6000), Image.Resampling.BILINEAR),
        "on its side": lambda: photo.crop((0, 20, 250, 230)).rotate(90, expand=True),
        "on its other side": lambda: photo.crop((0, 20, 250, 230)).rotate(-90, expand=True),
        "upside down": lambda: photo.rotate(180),
        "grey": lambda: photo.convert("L"),
    }[kind]().save(tmp_path / "awkward.jpg", quality=90)
    assert cosines(*(sameone.embed(each).vectors for each in (faces.ann_later, tmp_path / "awkward.jpg"))) > 0.75
    answer = sameone.verify(tmp_path / "awkward.jpg", faces.ann)
    assert answer.decision == "same"
    assert (answer.face.enroll.size > 1200) == (kind == "48 megapixels")


def test_no_face_or_a_tiny_one_is_inconclusive_and_a_batch_goes_on(faces, tmp_path):
    Image.effect_noise((300, 300), 60).filter(ImageFilter.GaussianBlur(4)).save(tmp_path / "nobody.png")
    Image.open(faces.ann).resize((33, 33), Image.Resampling.LANCZOS).save(tmp_path / "tiny.png")
    for name, reason in [("nobody.png", "no face was found"), ("tiny.png", "too small")]:
        answer = sameone.verify(faces.ann, tmp_path / name)
        assert (answer.decision, answer.llr, answer.face) == ("inconclusive", None, None)
        assert reason in answer.reason
    shutil.copy(faces.ann, tmp_path / "ANN.JPG")
    found = sameone.embed(tmp_path)
    assert (found.ids.tolist(), found.empty.keys()) == (["ANN.JPG"], {"nobody.png", "tiny.png"})


def test_poorer_pictures_give_weaker_llrs(sface):
    people = defaultdict(list)
    for row in (row for row in resources.table("faces") if row["split"] == "eval"):
        people[row["subjectid"]].append(row["path"])

    def mean_llr(side):
        pairs = [
            (one, np.asarray(Image.open(other).resize((side, side)))) for one, other, *_ in list(people.values())[:8]
        ]
        return np.mean([sameone.verify(Input(one, face=1), other).llr for one, other in pairs])

    assert 0 < mean_llr(50) < mean_llr(80) < mean_llr(250)


def test_a_group_is_searched_as_a_test_and_asks_which_as_an_enrollment(faces, tmp_path):
    side_by_side(faces.bea_later, faces.ann_later).save(group := tmp_path / "group.png")
    answer = sameone.verify(faces.ann, group)
    assert (answer.decision, answer.face.faces_in_test, answer.face.test.box[0] > 250) == ("same", 2, True)
    with pytest.raises(InputError, match=r"which is the person\? ::face=1 .* or ::face=2"):
        sameone.verify(group, faces.ann)
    number = answer.face.test.face
    assert sameone.verify(f"{group}::face={number}", faces.ann).decision == "same"
    assert sameone.verify(faces.ann, Input(group, face=3 - number)).decision == "different"
    with pytest.raises(InputError, match="has no face 3"):
        sameone.verify(Input(group, face=3), faces.ann)
    with pytest.raises(InputError, match="are of different people"):
        sameone.verify([faces.ann, faces.bea], group)


def test_a_dominant_face_is_enrolled_and_an_unusable_one_cannot_be_ruled_out(faces, monkeypatch):
    answer = sameone.verify(np.asarray(side_by_side(faces.ann_later, faces.bea, sides=(250, 110))), faces.ann)
    assert answer.decision == "same"
    assert "the largest was used" in answer.notes[0]
    monkeypatch.setattr("sameone.face.views.LEAST_SIZE", 20)
    answer = sameone.verify(faces.ann, np.asarray(side_by_side(faces.bea, faces.ann_later, sides=(250, 80))))
    assert (answer.decision, answer.llr < -4.7) == ("inconclusive", True)
    assert "too small" in answer.reason


def test_a_photo_against_sound_has_nothing_in_common(faces, voices):
    answer = sameone.verify(faces.ann, voices.ann)
    assert (answer.decision, answer.llr) == ("inconclusive", None)
    assert "nothing in common" in answer.reason


@pytest.fixture(scope="module")
def clip(faces, voices, tmp_path_factory):
    return still(tmp_path_factory.mktemp("clip") / "ann.mp4", faces.ann_later, voices.ann_later)


def test_a_photo_and_a_call_against_a_video_give_one_llr_with_both_shares(faces, voices, clip):
    answer = json.loads(command("verify", faces.ann, clip, "--enroll", voices.ann, "--json").stdout)
    by_face, by_voice = sameone.verify(faces.ann, clip), sameone.verify(voices.ann, clip)
    assert (answer["face"]["llr"], answer["voice"]["llr"]) == pytest.approx((by_face.llr, by_voice.llr), abs=0.05)
    assert (answer["decision"], answer["llr"]) == ("same", pytest.approx(by_face.llr + by_voice.llr, abs=0.1))
    assert "rests on the face" in by_face.notes[0]
    assert "rests on the voice" in by_voice.notes[0]


def test_a_dubbed_video_is_inconclusive_and_either_modality_can_be_used_alone(faces, voices, clip, tmp_path):
    dubbed = still(tmp_path / "dubbed.mp4", faces.ann, voices.bea)
    answer = sameone.verify(dubbed, clip)
    assert answer.decision == "inconclusive"
    assert "the face points to one person and the voice to two" in answer.reason
    assert re.search("dubbed.mp4, the voice .* and the face .* were taken for one person", answer.notes[0])
    assert sameone.verify(f"{dubbed}::modality=Face", clip).decision == "same"
    assert sameone.verify(dubbed, Input(clip, modality="voice")).decision == "different"
    with pytest.raises(InputError, match="it has no sound"):
        sameone.verify(Input(faces.ann, modality="voice"), clip)


def test_a_silent_a_faceless_and_a_cut_off_video_give_what_they_have(faces, voices, clip, tmp_path):
    faceless = film(tmp_path / "faceless.mp4", [Image.new("RGB", (64, 64))] * 10, rate=2, speech=load(voices.ann))
    cut = still(tmp_path / "cut.mkv", faces.ann, voices.ann)
    cut.write_bytes(cut.read_bytes()[: cut.stat().st_size * 2 // 3])
    notes = {
        still(tmp_path / "silent.mp4", faces.ann): "rests on the face",
        faceless: "no face was found",
        cut: "cut off",
    }
    for test, note in notes.items():
        answer = sameone.verify(clip, test)
        assert (answer.decision, note in answer.notes[0]) == ("same", True), answer
    assert "cut off" in sameone.embed(cut).partial["cut.mkv"]


def test_a_video_on_its_side_with_no_tag(faces, tmp_path):
    sideways = film(tmp_path / "a.mp4", [Image.open(faces.ann_later).rotate(90)] * 12)
    assert sameone.verify(faces.ann, sideways).decision == "same"


@pytest.fixture(scope="module")
def cut_together(sface, tmp_path_factory):
    """A second of each real clip, and the first again. Most share a backdrop, and all sit in the same place."""
    rows = [*resources.table("av")[:8], resources.table("av")[0]]
    clips = (itertools.islice(av.open(row["path"]).decode(video=0), 25) for row in rows)
    frames = [frame.to_image(width=720, height=576) for frame in itertools.chain.from_iterable(clips)]
    return film(tmp_path_factory.mktemp("cuts") / "cuts.mp4", frames, rate=25), rows


def test_each_person_in_real_clips_cut_together_is_found_once(cut_together):
    path, rows = cut_together
    found = sameone.embed(path, appearances=True, modality="face")
    assert len(found) == len({row["subjectid"] for row in rows})
    assert found.columns["end"].max() - found.columns["start"][found.columns["end"].argmax()] > 7
    for second, row in enumerate(rows[:-1]):
        answer = sameone.verify(f"{row['path']}::modality=face", path)
        assert answer.decision == "same"
        assert answer.face.test.start < second + 1 and second <= answer.face.test.end


def test_no_real_stranger_is_same_and_every_true_pair_is(sface, tmp_path):
    rows = resources.table("av")
    pairs = list(itertools.combinations(rows, 2))
    (tmp_path / "pairs").write_text("".join(f"{one['segmentid']} {other['segmentid']}\n" for one, other in pairs))
    llrs = sameone.score(sface / "system", tmp_path / "pairs", resources.shared("data/av/segments.tsv")).scores
    assert (llrs >= np.log(100)).tolist() == [one["subjectid"] == other["subjectid"] for one, other in pairs]


def test_the_papers_ways_with_a_video(mtcnn, faces, tmp_path):
    frames = [Image.new("RGB", (500, 250))] * 2 + [side_by_side(faces.ann, faces.bea, sides=(250, 160))] * 4
    segment = Segment("a", Sound.of(film(tmp_path / "a.mp4", frames)), several_people=True)
    ann, bea = (sameone.embed(path).vectors for path in (faces.ann, faces.bea))
    single, running = (
        FaceExtractor(detector="mtcnn", video=way).extract([segment], Work(1))
        for way in ("single-face", "running-identities")
    )
    assert (len(single), single.columns["time"][0]) == (1, pytest.approx(0.2))
    assert running.columns["end"].tolist() == pytest.approx([0.5, 0.5])
    assert min(*cosines(single.vectors, ann), *cosines(running.vectors, np.vstack([ann, bea]))) > 0.7


def test_running_identities_follow_team_switzerlands_rule():
    def view(vector, yaw=0, pitch=0):
        return View(np.zeros(0), 0, np.zeros(4), 40, yaw, pitch, 0, 1, 0, vector=np.array(vector, float))

    frames = [[view([1, 0]), view([0, 1])], [view([0.8, 0.6]), view([1, 0.1], yaw=46), view([1, 0.1], pitch=-46)]]
    people = RunningIdentities().watch(frames, lambda _: None)
    assert [person.vector.tolist() for person in people] == [pytest.approx([0.98, 0.06]), [0, 1]]


def test_the_case_report_holds_the_evidence_and_its_command_reproduces_it(faces, voices, clip, tmp_path):
    selfie = shutil.copy(faces.ann, tmp_path / "<b>'s $(selfie).jpg")
    done = command(
        "verify", selfie, f"{clip}::times=0-8", "--enroll", voices.ann, "--report", "case.html", "--json", cwd=tmp_path
    )
    page, answer = (tmp_path / "case.html").read_text(), json.loads(done.stdout)
    assert (page.count("<svg"), page.count("data:image/png"), "<b>" in page) == (2, 2, False)
    assert all(hashlib.sha256(Path(path).read_bytes()).hexdigest() in page for path in (selfie, clip, voices.ann))
    assert all(f"LLR {answer[name]['llr']:.2f}" in page for name in ("voice", "face"))
    assert re.search(r"\d&ndash;\d", page)
    assert not (tmp_path / "case.html").stat().st_mode & 0o077
    words = shlex.split(html.unescape(re.search("<code>(sameone verify.*)</code>", page)[1]))
    assert json.loads(command(*words[1:], "--json").stdout)["llr"] == pytest.approx(answer["llr"], abs=1e-4)
    with pytest.raises(InputError, match="is also an input"):
        sameone.verify(selfie, clip, report=selfie)


def test_calibrate_takes_photos_and_a_system_without_a_track_says_so(faces, clip, face_rows, tmp_path):
    for row in face_rows[:60]:
        (tmp_path / "staff" / row["subjectid"]).mkdir(parents=True, exist_ok=True)
        shutil.copy(row["path"], tmp_path / "staff" / row["subjectid"])
    sameone.calibrate(tmp_path / "staff", tmp_path / "system")
    answer = sameone.verify(
        clip, still(tmp_path / "a.mp4", faces.ann, resources.speech()[0]["path"]), system=tmp_path / "system"
    )
    assert ("staff" in answer.face.reference, answer.voice, answer.llr > 3) == (True, None, True)
    assert "no audio track" in answer.notes[0]


def test_a_second_look_drops_doubtful_faces_from_frames_alone(sface, face_rows, monkeypatch):
    detect = yunet.YuNet(picture_network(Finder.named("yunet").detectors[0]))
    clear = [Image.open(row["path"]).convert("RGB") for row in face_rows[:120]]
    dark = [image.point(lambda value: value // 12) for image in clear]
    assert all(len(detect(image, photo=False)) for image in clear)

    def counts():
        return [sum(len(detect(image, photo)) for image in dark) for photo in (False, True)]

    in_frames, in_photos = counts()
    monkeypatch.setattr(yunet, "_SURE", 0)
    at_one_look = counts()
    assert 0.9 * at_one_look[0] < in_frames < at_one_look[0]
    assert in_photos == at_one_look[1]
