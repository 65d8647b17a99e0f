"""What users stored with an earlier release opens whole, and gives the same answers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import sameone
from sameone.models.store import find_model
from sameone.workflows.demo import SAMPLES

KNOWN, QUESTIONED = SAMPLES / "synthetic-a1/1.opus", SAMPLES / "synthetic-a1/2.opus"


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name)
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    monkeypatch.setenv("SAMEONE_MODELS", str(tmp_path / "stored/models"))
    return json.loads(Path("expected.json").read_text())


def llr(*recordings, **options):
    return pytest.approx(sameone.verify(*recordings, precision="float32", **options).llr, abs=0.01)


def test_a_model_folder_a_calibration_a_system_and_embeddings(stored):
    assert stored["model"] == llr(KNOWN, QUESTIONED, voice_model="tiny")
    assert all(stored[name] == llr(KNOWN, QUESTIONED, system=name) for name in ("calibration", "system"))
    then, now = sameone.embed("embeddings.npz"), sameone.embed(SAMPLES, voice_model="tiny", precision="float32")
    assert (then.model, then.ids.tolist(), then.columns.keys()) == (
        now.model,
        now.ids.tolist(),
        now.columns.keys() - {"mixed"},
    )
    np.testing.assert_allclose(then.vectors, now.vectors, atol=0.01 * np.abs(now.vectors).max())


def test_a_gallery_with_its_person_its_kept_upload_and_its_archive(stored):
    assert stored["model"] == llr(QUESTIONED, name="synthetic a", gallery="gallery.sqlite")
    hits = sameone.search("Synthetic A", least_llr=-99, gallery="gallery.sqlite").matches
    assert {hit.path: hit.llr for hit in hits} == pytest.approx(stored["hits"], abs=0.01)
    assert sameone.enroll("Synthetic A", QUESTIONED, add=True, gallery="gallery.sqlite")["voice_samples"] == 2
    assert sameone.rebuild("new.sqlite", gallery="gallery.sqlite", voice_model="builtin")["sources_gone"] == {}


def test_the_built_in_weights_stay_since_users_galleries_and_systems_name_them():
    assert find_model("builtin").fingerprint == "dad3348e9b83"
