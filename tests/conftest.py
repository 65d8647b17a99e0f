import os
import shutil
from collections import defaultdict
from pathlib import Path
from types import SimpleNamespace

import pytest
import resources
from hypothesis import settings

import sameone

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


def _skipping():
    try:
        return (yield)
    except resources.Unavailable as reason:
        if os.environ.get("CI") and resources.SHARED.is_dir():
            raise
        pytest.skip(str(reason))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup():
    return (yield from _skipping())


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    return (yield from _skipping())


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """No test reads or writes the user's models, cache or gallery."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SAMEONE_MODELS", str(tmp_path_factory.mktemp("models")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("SAMEONE_GALLERY", str(tmp_path_factory.mktemp("gallery") / "gallery.sqlite"))
        yield


@pytest.fixture
def no_models(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMEONE_MODELS", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture
def own_models(tmp_path, monkeypatch):
    """A copy of what is installed, for a test that adds to it."""
    monkeypatch.setenv("SAMEONE_MODELS", str(shutil.copytree(os.environ["SAMEONE_MODELS"], tmp_path / "models")))


def librispeech(split):
    """The clips of each LibriSpeech speaker who has several sessions, by session."""
    people = defaultdict(lambda: defaultdict(list))
    for row in resources.speech():
        if (row["corpus"], row["split"]) == ("librispeech", split):
            people[row["subjectid"]][row["session"]].append(row)
    return [list(sessions.values()) for _, sessions in sorted(people.items()) if len(sessions) > 1]


@pytest.fixture(scope="session")
def reference_rows():
    return [row for sessions in librispeech("train") for session in sessions[:2] for row in session[:2]]


@pytest.fixture(scope="session")
def campplus(own_folders, reference_rows, tmp_path_factory):
    """The real CAM++, installed and calibrated as a user would."""
    table = resources.write_table(tmp_path_factory.mktemp("reference") / "reference.tsv", reference_rows)
    return sameone.add_models(resources.weights("campplus_cn_en_common.pt"), reference=table)[0]


@pytest.fixture(scope="session")
def voices(campplus):
    """Two women whom the calibration never heard: the longest clip of two sessions each."""
    women = [sessions for sessions in librispeech("eval") if sessions[0][0]["gender"] == "f"]
    (ann, ann_later), (bea, bea_later) = (
        [max(session, key=lambda row: float(row["duration"]))["path"] for session in sessions[:2]]
        for sessions in women[:2]
    )
    return SimpleNamespace(ann=ann, ann_later=ann_later, bea=bea, bea_later=bea_later)


@pytest.fixture(scope="session")
def face_rows():
    rows = sorted(
        (row for row in resources.table("faces") if row["split"] == "train"), key=lambda row: row["subjectid"]
    )
    return rows[:320]


@pytest.fixture(scope="session")
def sface(own_folders, face_rows, tmp_path_factory):
    """The folder of the real SFace, installed with YuNet and calibrated as a user would."""
    table = resources.write_table(tmp_path_factory.mktemp("reference") / "faces.tsv", face_rows)
    sameone.add_models([resources.weights(resources.SFACE), resources.weights(resources.YUNET)], reference=table)
    return Path(os.environ["SAMEONE_MODELS"], "sface")


@pytest.fixture(scope="session")
def mtcnn(sface):
    sameone.add_models([resources.weights(f"{stage}net.pt") for stage in "pro"])


@pytest.fixture(scope="session")
def package(tmp_path_factory, campplus, sface, reference_rows):
    """The SRE package's LibriSpeech speakers, and a small training table."""
    tool, root = resources.shared_module("tools/make_sre_package.py"), tmp_path_factory.mktemp("package")
    (root / "source/speech").mkdir(parents=True)
    (root / "source/faces").symlink_to(resources.shared("data/faces"))
    shutil.copy(resources.shared("data/speech/subjects.tsv"), root / "source/speech")
    rows = [
        row for row in resources.speech() if row["corpus"] == "librispeech" and row["segmentid"][-1] in "0123456789a"
    ]
    resources.write_table(root / "source/speech/segments.tsv", rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tool, "FPS", 3)  # fewer frames to encode
        patch.setattr(tool, "BRIEF", 4)
        for split in ("dev", "eval"):
            tool.make_evaluation(root / "source", root / split, split, 0)
    resources.write_table(root / "train.tsv", reference_rows)
    return root
