"""One contract that every part passes."""

import numpy as np
import pytest
from helpers import all_scores, population

from sameone import InputError
from sameone.backend.base import Learner, Scorer, Transform
from sameone.calibration.base import Calibrator
from sameone.calibration.scores import Scores, Side
from sameone.parts import BUILT_IN, Part

SETTINGS = {
    "centre": [{"by": ["band"]}],
    "lda": [{"dimensions": 5}],
    "nap": [{"rank": 3}],
    "estimate": [{"label": "gender"}],
    "plda": [{}, {"adaptation": "supervised"}, {"adaptation": "unsupervised", "normalise_length": True}],
    "flow": [{"blocks": [1, 2], "hidden": 8, "epochs": 10}],
    "normaliser": [
        *({"method": method, "top": 10, "by": ["band"]} for method in ("z", "t", "zt", "s", "adaptive-s")),
        {"scorer": "plda", "cohort": "segments", "fit_on": "all"},
    ],
    "logistic": [{}, {"scales": ["seconds"], "shifts": ["band_match"]}],
    "stages": [{"stages": ["logistic", "isotonic"]}],
}
# Extractors, networks and whole systems are tested through the commands.
NAMES = [name for name, place in BUILT_IN.items() if place.startswith(("backend", "calibration"))]
PARTS = [{"part": name, **each} for name in NAMES for each in SETTINGS.get(name, [{}])]
TESTS = population(6, 4, seed=9, prefix="t")
pytestmark = pytest.mark.parametrize("description", PARTS, ids=lambda part: "-".join(map(str, part.values())))


def as_trials(data):
    """Each row against its neighbour and against a stranger, by cosine."""
    one = np.tile(np.arange(len(data)), 2)
    other = (one + np.repeat([1, len(data) // 2], len(data))) % len(data)
    values = all_scores(Scorer.build("cosine"), data.with_vectors(data.vectors - 3))[one, other]
    targets = data.text("subject")[one] == data.text("subject")[other]
    return Scores(values[:, None].astype(float), Side(data.columns, one), Side(data.columns, other)), targets


def fitted(part, data):
    return (
        part.fit(*as_trials(data))
        if isinstance(part, Calibrator)
        else part.fit(data, population(20, 4, seed=5, prefix="d"))
    )


def applied(part, rows=slice(None)):
    if isinstance(part, Calibrator):
        return part.apply(as_trials(TESTS)[0][: len(TESTS)][rows])
    if isinstance(part, Transform):
        result = part.apply(TESTS[rows])
        return np.column_stack([result.vectors, *(v for v in result.columns.values() if v.dtype.kind == "f")])
    return all_scores(part, TESTS, TESTS[rows]).T


def test_it_gives_the_same_after_saving_and_loading(description, tmp_path):
    part = fitted(Part.build(description), population())
    part.save(tmp_path / "part.npz")
    loaded = Part.load(tmp_path / "part.npz")
    np.testing.assert_array_equal(applied(loaded), applied(part))
    assert loaded.fingerprint() == part.fingerprint()
    assert (tmp_path / "part.npz").stat().st_mode & 0o077 == 0


def test_a_row_does_not_depend_on_the_others(description):
    part, rows = fitted(Part.build(description), population()), np.array([17, 3, 4])
    np.testing.assert_allclose(applied(part, rows), applied(part)[rows], rtol=1e-4, atol=1e-4)


def test_fitting_forgets_the_last_fit_and_leaves_its_input_alone(description):
    data = population()
    again = fitted(fitted(Part.build(description), population(30, 3, seed=1)), data)
    assert again.fingerprint() == fitted(Part.build(description), data).fingerprint()
    np.testing.assert_array_equal(data.vectors, population().vectors)


def test_it_refuses_wrong_settings_and_use_before_fitting(description):
    with pytest.raises(InputError, match=r"unknown .* setting 'colour'"):
        Part.build(description | {"colour": 1})
    part = Part.build(description)
    if type(part).learn is not Learner.learn and description["part"] not in ("weights", "sum", "coral"):
        with pytest.raises(InputError, match="must be fitted"):
            applied(part)


def awkward_sets():
    data = population(3, 2)
    constant = population().vectors.copy()
    constant[:, 0] = 7
    yield data  # fewer rows than dimensions
    yield data.with_vectors(np.repeat(data.vectors[::2], 2, axis=0))  # duplicates
    yield data.with_vectors(np.ones_like(data.vectors))
    yield population().with_vectors(constant)
    yield population(8, 2)[[0, 1, 2, 4, 6, 8, 10, 12]]  # nearly all with one segment


def test_awkward_data_gives_a_finite_fit(description):
    for data in awkward_sets():
        assert np.isfinite(applied(fitted(Part.build(description), data))).all()
    if not isinstance(part := Part.build(description), Calibrator):
        assert np.isfinite(applied(fitted(part, population(9, 1)))).all()
