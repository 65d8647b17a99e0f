"""Kaldi's `mean.vec`, `transform.mat` and `plda` as a system, and back."""

from pathlib import Path

import numpy as np

from sameone.backend.base import Transform
from sameone.backend.plda import Plda
from sameone.backend.transforms import Affine, Centre, Coral, Lda, LengthNorm, Nap
from sameone.corpus import kaldi
from sameone.errors import InputError
from sameone.parts import part_name
from sameone.storage.files import new_folder
from sameone.system.base import System
from sameone.system.pipeline import Pipeline

MEAN, TRANSFORM, PLDA = "mean.vec", "transform.mat", "plda"


def read_back_end(path: Path) -> System:
    """A folder is read as Kaldi's SRE16 recipe uses it. A `plda` file alone is `ivector-plda-scoring`."""
    scorer = Plda(normalise_length=True)
    scorer.mean_, scorer.transform_, scorer.psi_ = kaldi.read_plda(path / PLDA if path.is_dir() else path)
    size = len(scorer.mean_)
    mean = kaldi.read_object(path / MEAN).ravel() if (path / MEAN).is_file() else None
    matrix = kaldi.read_object(path / TRANSFORM) if (path / TRANSFORM).is_file() else None
    transforms: tuple[Transform, ...] = ()
    if matrix is not None and mean is None:
        raise InputError(f"{path}: has {TRANSFORM} but no {MEAN}")
    if mean is not None:
        matrix, size = np.eye(len(mean)) if matrix is None else matrix, len(mean)
        if matrix.shape not in ((len(scorer.mean_), size), (len(scorer.mean_), size + 1)):
            raise InputError(f"{path}: the sizes of {MEAN}, {TRANSFORM} and {PLDA} disagree")
        affine = Lda(dimensions=len(matrix))
        affine.set(matrix[:, :size], mean)
        affine.offset_ += matrix[:, size:].sum(axis=1)
        transforms = (affine, LengthNorm(length="kaldi"))
    system = Pipeline(transforms=transforms, scorer=scorer, average_first=True)
    system.dimensions_ = size
    return system


def write_back_end(system: System, folder: Path) -> None:
    """Needs the shape of the `plda` recipe. Kaldi has no place for a calibration, so none is written."""
    needed = "Kaldi's files hold linear transforms, then `length-norm` with length = 'kaldi', then `plda`"
    if not isinstance(system, Pipeline) or not isinstance(system.scorer, Plda):
        raise InputError(f"{needed}; this system does not score by PLDA")
    *linear, last = system.transforms or (None,)
    if last and not (isinstance(last, LengthNorm) and last.length == "kaldi"):
        raise InputError(f"{needed}; this system's transforms end otherwise")
    size = system.dimensions_
    matrix, offset = np.eye(size), np.zeros(size)
    for transform in linear:
        if isinstance(transform, Centre) and not transform.group_means_:
            offset = offset - transform.mean_
        elif isinstance(transform, Nap):
            matrix, offset = (
                each - transform.directions_ @ (transform.directions_.T @ each) for each in (matrix, offset)
            )
        elif isinstance(transform, Affine) and not isinstance(transform, Coral):
            matrix, offset = transform.matrix_ @ matrix, transform.matrix_ @ offset + transform.offset_
        elif not isinstance(transform, Coral):
            raise InputError(f"{needed}; this system has '{part_name(type(transform))}' before them")
    mean = linear[0].mean_ if linear and isinstance(linear[0], Centre) else np.zeros(size)
    with new_folder(folder, (MEAN, TRANSFORM, PLDA)) as draft:
        if last:
            kaldi.write_object(draft / MEAN, mean)
            kaldi.write_object(draft / TRANSFORM, np.column_stack([matrix, offset + matrix @ mean]))
        kaldi.write_plda(draft / PLDA, system.scorer.mean_, system.scorer.transform_, system.scorer.psi_)
