"""Maps from vectors to vectors."""

from typing import Literal

import numpy as np

from sameone.arrays import Floats
from sameone.backend.base import Count, Share, Transform
from sameone.backend.statistics import (
    SpeakerStatistics,
    covariance,
    diagonalise,
    group_means,
    matrix_power,
    scatter,
    shrunk,
    well_recorded,
)
from sameone.corpus.appearances import Appearances, check_conditions
from sameone.parts import learned


def unit_rows(vectors: Floats) -> Floats:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-20)


class Centre(Transform):
    """Subtracts the mean of the row's group, or the overall mean if the group had under `least` rows."""

    by: tuple[str, ...] = ()
    least: Count = 20
    mean_: Floats = learned()
    group_means_: dict[str, Floats] = learned()

    def learn(self, data: Appearances, dev: Appearances) -> None:
        groups = data.text(*self.by)
        names, counts = np.unique(groups, return_counts=True)
        self.mean_ = data.vectors.mean(axis=0, dtype=np.float64)
        kept = [name for name in names[counts >= self.least].tolist() if name]
        self.group_means_ = {name: data.vectors[groups == name].mean(axis=0, dtype=np.float64) for name in kept}

    def apply(self, data: Appearances) -> Appearances:
        check_conditions(self.by, data.columns, relied_on=bool(self.group_means_))
        centred, groups = data.vectors - self.mean_.astype(np.float32), data.text(*self.by)
        for name, mean in self.group_means_.items():
            centred[groups == name] += self.mean_ - mean
        return data.with_vectors(centred)


class LengthNorm(Transform):
    """Scales each vector to length 1 or, as Kaldi does, to the root of its dimension."""

    length: Literal["unit", "kaldi"] = "unit"

    def apply(self, data: Appearances) -> Appearances:
        length = data.vectors.shape[1] ** 0.5 if self.length == "kaldi" else 1
        return data.with_vectors(unit_rows(data.vectors) * length)


class Affine(Transform):
    """A transform of the form `matrix x + offset`."""

    matrix_: Floats = learned()
    offset_: Floats = learned()

    def set(self, matrix: Floats, mean: Floats | None = None) -> None:
        self.matrix_, self.offset_ = matrix, np.zeros(len(matrix)) if mean is None else -matrix @ mean

    def apply(self, data: Appearances) -> Appearances:
        return data.with_vectors(data.vectors @ self.matrix_.T.astype(np.float32) + self.offset_.astype(np.float32))


class Whiten(Affine):
    """Centres, and makes the total covariance the identity."""

    shrinkage: Share | None = None

    def learn(self, data: Appearances, dev: Appearances) -> None:
        whitener = matrix_power(shrunk(covariance(data.vectors), self.shrinkage, len(data)), -0.5)
        self.set(whitener, data.vectors.mean(axis=0, dtype=np.float64))


class Wccn(Affine):
    """Makes the covariance within speakers the identity."""

    shrinkage: Share | None = None

    def learn(self, data: Appearances, dev: Appearances) -> None:
        self.set(matrix_power(SpeakerStatistics.of(data).within(self.shrinkage), -0.5))


class Lda(Affine):
    """Centres, and keeps the directions that best separate speakers: at most one fewer than there are speakers."""

    dimensions: Count = 150
    shrinkage: Share | None = None

    def limits(self, survey: Appearances) -> dict[str, int]:
        return {"dimensions": int(survey.speakers().max())}

    def learn(self, data: Appearances, dev: Appearances) -> None:
        speakers = SpeakerStatistics.of(data)
        mean = np.average(speakers.means, axis=0, weights=speakers.counts)
        between = scatter((speakers.means - mean) * np.sqrt(speakers.counts)[:, None], np.zeros(1)) / len(data)
        directions, _ = diagonalise(speakers.within(self.shrinkage), between)
        self.set(directions[: min(self.dimensions, len(speakers.counts) - 1)], mean)


class Nap(Transform):
    """Removes the directions in which one speaker's segments differ most."""

    rank: Count = 50
    least_recordings: Count = 2  # of a speaker whom it learns from
    directions_: Floats = learned()

    def limits(self, survey: Appearances) -> dict[str, int]:
        counts = np.bincount(survey.speakers())
        return {"rank": int(np.sum(counts[counts >= self.least_recordings] - 1))}

    def learn(self, data: Appearances, dev: Appearances) -> None:
        data, size = data[well_recorded(data.speakers(), self.least_recordings)], data.vectors.shape[1]
        if len(data) >= size:
            speakers = data.speakers()
            values, axes = np.linalg.eigh(scatter(data.vectors, group_means(data.vectors, speakers), speakers))
            kept = np.flatnonzero(values > 1e-10 * values[-1])[::-1][: min(self.rank, size - 1)]
            self.directions_ = axes[:, kept].astype(np.float32)
        elif len(data):  # supervectors are far longer than they are many, so the smaller product is decomposed
            varying = data.vectors - group_means(data.vectors, data.speakers()).astype(np.float32)[data.speakers()]
            from scipy.linalg import eigh

            values, axes = eigh(varying @ varying.T, subset_by_index=(max(0, len(data) - self.rank), len(data) - 1))
            kept = np.flatnonzero(values > 1e-5 * values[-1])[::-1]
            self.directions_ = unit_rows(axes[:, kept].T @ varying).T
        else:
            self.directions_ = np.zeros((size, 0), np.float32)

    def apply(self, data: Appearances) -> Appearances:
        return data.with_vectors(data.vectors - data.vectors @ self.directions_ @ self.directions_.T)


class Coral(Affine):
    """Gives the training vectors the mean and covariance of dev, so that later parts learn dev's domain.

    Every other vector is taken to be in that domain already, and passes unchanged. It needs no speaker labels.
    """

    shrinkage: Share | None = None

    @property
    def reads_dev(self) -> bool:
        return True

    def learn(self, data: Appearances, dev: Appearances) -> None:
        source, target = (shrunk(covariance(each.vectors), self.shrinkage, len(each)) for each in (data, dev))
        self.set(matrix_power(target, 0.5) @ matrix_power(source, -0.5), data.vectors.mean(axis=0, dtype=np.float64))
        self.offset_ += dev.vectors.mean(axis=0)

    def apply(self, data: Appearances) -> Appearances:
        return data

    def apply_to_training(self, data: Appearances) -> Appearances:
        return super().apply(data)
