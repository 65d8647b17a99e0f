"""The networks for pictures: against the publishers' outputs, installed, and trained."""

import numpy as np
import pytest
import resources
import torch
from helpers import cosines
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from published import golden, seeded, seeded_weights
from scipy.spatial.transform import Rotation

import sameone
from sameone import InputError
from sameone.face import geometry
from sameone.face.extractor import Finder
from sameone.face.geometry import TEMPLATE, Faces
from sameone.features.framing import Framing
from sameone.media.sight import Frame
from sameone.models import probes, store, vision, vision_files
from sameone.nets.vision import vision_network

LAYOUTS = {
    **{f"edgeface_{name}": None for name in ("base", "s_gamma_05", "xs_gamma_06", "xxs")},
    **dict.fromkeys(("facenet_vggface2", "insightface_iresnet100", "voxblink2_face_iresnet50")),
    "hopenet": ("yaw", "pitch", "roll"),
    **dict.fromkeys(("mtcnn_pnet", "mtcnn_rnet"), ("prob", "box")),
    "mtcnn_onet": ("prob", "box", "landmarks"),
}


def checkpoint(path, layout, **changes):
    torch.save({name: torch.from_numpy(value) for name, value in seeded_weights(layout).items()} | changes, path)
    return path


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_published_layout_is_recognised_and_gives_the_publishers_output(tmp_path, layout):
    named = vision_network(layout.removeprefix("mtcnn_")) if LAYOUTS[layout] else None
    network = vision_files.loaded(checkpoint(tmp_path / "net.pt", layout), named)
    keys = [key for key in np.load(resources.shared("golden/checkpoints/outputs.npz")) if key.startswith(f"{layout}/")]
    assert keys
    for _, case, *output in (key.split("/") for key in keys):
        with torch.no_grad():
            found = network(torch.from_numpy(seeded().network_input(case)))
        found = found[LAYOUTS[layout].index(*output)] if output else found
        assert seeded().error(found, golden("/".join([layout, case, *output]))) < seeded().TOLERANCE


@pytest.mark.parametrize(
    ("layout", "front_end", "side", "deviation"),
    [("edgeface_xs_gamma_06", "arcface", 112, 127.5), ("facenet_vggface2", "facenet", 160, 128)],
)
def test_an_installed_checkpoint_computes_what_pytorch_does(no_models, tmp_path, layout, front_end, side, deviation):
    (row,) = sameone.add_models(checkpoint(tmp_path / "net.pt", layout), front_end=front_end)
    pixels = probes.faces(side)[:3]
    expected = vision_files.loaded(tmp_path / "net.pt")((torch.tensor(pixels).permute(0, 3, 1, 2) - 127.5) / deviation)
    assert (row["kind"], row["default"]) == ("face", True)
    assert seeded().error(vision.picture_network(store.find_model("net", "face"))(pixels)[0], expected.detach()) < 1e-4


def test_files_that_do_not_fit_are_named_and_install_nothing(no_models, tmp_path):
    checkpoint(tmp_path / "extra.pt", "edgeface_xxs", surplus=torch.ones(1))
    torch.save({"x": Exception()}, tmp_path / "code.pt")
    (tmp_path / "text.onnx").write_text("not a network")
    for name, message in [("extra.pt", "surplus"), ("code.pt", "read safely"), ("text.onnx", "not an ONNX network")]:
        with pytest.raises(InputError, match=message):
            sameone.add_models(tmp_path / name, front_end="arcface")
    assert not list(no_models.glob("*"))


def test_the_real_sface_gives_the_publishers_embedding(sface):
    found = vision.picture_network(store.find_model("sface", "face"))(seeded().image()[None])[0]
    assert seeded().error(found, golden("real/sface")) < seeded().REAL_TOLERANCE


def test_bf16_keeps_a_cosine_of_099_on_real_photos(sface, tmp_path):
    table = resources.write_table(tmp_path / "t.tsv", resources.table("faces")[:40])
    assert cosines(*(sameone.embed(table, precision=each).vectors for each in ("float32", "auto"))).min() > 0.99


def test_the_two_detectors_agree_on_the_landmarks(mtcnn):
    viewers = [Finder.named(name).viewer(Framing(), 1) for name in ("yunet", "mtcnn")]
    gaps = []
    for row in resources.table("faces")[:12]:
        found = [viewer.detect(Image.open(row["path"]), True) for viewer in viewers]
        ours, theirs = (each.points[np.abs(each.points[:, 2] - (125 + 125j)).argmin(), :5] for each in found)
        gaps.append(np.abs(ours - theirs).mean())
    assert np.median(gaps) < 5  # pixels, of about 41 between the eyes


def test_hopenet_gives_the_pose_where_it_is_installed(sface, own_models, tmp_path):
    """Its heads are made to answer 30 degrees of yaw and -9 of pitch, whatever they see."""
    heads = {f"fc_{name}.bias": 50 * torch.eye(66)[step] for name, step in (("yaw", 43), ("pitch", 30))}
    heads |= {f"fc_{name}.weight": torch.zeros(66, 2048) for name in ("yaw", "pitch")}
    assert Finder.named("yunet", "auto").hopenet is None
    sameone.add_models(checkpoint(tmp_path / "pose.pkl", "hopenet", **heads), name="hopenet")
    photo = Frame(Image.open(resources.table("faces")[0]["path"]))
    view = next(Finder.named("yunet", "auto").viewer(Framing(), 1).views([photo]))[0]
    assert (view.yaw, view.pitch) == pytest.approx((30, -9), abs=0.01)


def faces_at(landmarks):
    return Faces(np.append(landmarks, [0, 1 + 1j])[None], np.ones(1))


@given(st.floats(-70, 70), st.floats(-180, 180), st.floats(0.2, 9))
def test_yaw_is_read_back_from_a_turned_head(yaw, roll, scale):
    head = np.column_stack([TEMPLATE.real, TEMPLATE.imag, geometry._DEPTHS])
    x, y, _ = Rotation.from_euler("yz", [yaw, roll], degrees=True).apply(head).T
    assert faces_at(scale * (x + 1j * y)).poses()[0] == pytest.approx([yaw, 0], abs=0.01)


@given(st.floats(0.6, 4), st.floats(-3.2, 3.2))
def test_alignment_puts_each_landmark_on_the_template(scale, angle):
    landmarks = (TEMPLATE - 56 - 56j) * scale * np.exp(1j * angle) + 330 + 310j
    y, x = np.mgrid[:640, :640] + 0.5
    spot = 255 * np.exp(-(np.abs(x + 1j * y - landmarks[3]) ** 2) / (4 * scale) ** 2)
    (chip,) = geometry.chips(Image.fromarray(spot.astype(np.uint8)), faces_at(landmarks), Framing())
    centre = np.sum(chip * (x + 1j * y)[:112, :112]) / chip.sum()
    assert abs(centre - TEMPLATE[3]) < 0.15


TINY = {
    "iresnet50": ["network.depths=[1, 1, 1, 1]", "network.width=4"],
    "edgeface-xs": ["network.widths=[8, 8, 12, 16]", "network.depths=[1, 1, 1, 1]"],
}


@pytest.mark.parametrize("name", TINY)
def test_a_face_network_learns_and_becomes_a_model(sface, tmp_path, name):
    rows = [row for row in resources.table("faces") if row["split"] == "train"]
    people = sorted({row["subjectid"] for row in rows})[:6]
    Image.new("RGB", (200, 200)).save(tmp_path / "nobody.png")
    chosen = [row for row in rows if row["subjectid"] in people]
    chosen.append(chosen[0] | {"segmentid": "nobody", "path": tmp_path / "nobody.png"})
    changes = [f"network.name={name}", *TINY[name], "network.dimensions=16", "stage.epochs=4", "stage.batch=12"]
    changes += ["stage.optimiser=adamw", "stage.rate=0.01", "stage.scale=10", "stage.margin=0.1", "precision=float32"]
    table = resources.write_table(tmp_path / "t.tsv", chosen)
    trained = sameone.train("veridas-face", table, tmp_path / "mine", settings=[*changes, "held_out=0"], jobs=1)
    assert trained.history[0]["accuracy"] + 0.2 < trained.history[-1]["accuracy"]
    assert trained.skipped == {"nobody": "no usable face was found"}
    answer = sameone.verify(chosen[0]["path"], chosen[0]["path"], face_model=str(tmp_path / "mine"))
    assert (answer.face.model, answer.face.score, answer.llr) == ("mine", pytest.approx(1, abs=1e-3), None)
    others = resources.write_table(
        tmp_path / "dev.tsv", [r for r in resources.table("faces") if r["split"] == "dev"][:80]
    )
    tuned = sameone.train(
        "veridas-face",
        table,
        tmp_path / "tuned",
        start=tmp_path / "mine",
        dev=others,
        settings=[*changes, "stage.epochs=1", "stage.rate=1e-5"],
        jobs=1,
    )
    assert tuned.history[-1]["accuracy"] > trained.history[0]["accuracy"]
    assert 0 < tuned.history[-1]["eer"] < 0.6
