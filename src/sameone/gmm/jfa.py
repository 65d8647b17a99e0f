"""Joint factor analysis, and the GMM-UBM systems with eigenchannels that are its special cases."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat

from sameone.arrays import Flags, Floats, Indices
from sameone.backend.base import Count, Scorer
from sameone.backend.statistics import well_recorded
from sameone.corpus.appearances import Appearances
from sameone.gmm.subspace import Statistics, Subspace, batches
from sameone.parts import learned


class FactorAnalysis(Scorer):
    """A recording's supervector is m + V y + D z + U x, of which V y + D z is the speaker's.

    With a `relevance`, D is fixed to give MAP adaptation. U has `eigenchannels` columns for each band.
    """

    eigenvoices: NonNegativeInt = 200
    eigenchannels: NonNegativeInt = 100
    relevance: PositiveFloat | None = None
    iterations: Count = 7  # of maximum likelihood
    divergence_iterations: NonNegativeInt = 2
    channels: Literal["stacked", "own"] = "stacked"  # whether a recording's x spans every band's eigenchannels
    compensate_tests: bool = True
    scoring: Literal["linear", "quadratic"] = "linear"
    least_recordings: Count = 2  # of a speaker whom eigenchannels learn from
    least_telephone_recordings: Count = 2
    voices_: Floats = learned()  # V
    channels_: dict[str, Floats] = learned()  # U
    residual_: Floats = learned()  # D

    def _channel_rows(self, data: Appearances) -> dict[str, tuple[Flags, int]]:
        """For each band, the rows that its eigenchannels learn from, and the most of those that they support."""
        bands, speakers, found = data.text("band"), data.speakers(), {}
        for band in np.unique(bands).tolist():
            least = self.least_telephone_recordings if band == "narrow" else self.least_recordings
            rows = bands == band
            rows[rows] = well_recorded(speakers[rows], least)
            found[band] = rows, int(rows.sum()) - len(np.unique(speakers[rows]))
        return found

    def limits(self, survey: Appearances) -> dict[str, int]:
        most = max(most for _, most in self._channel_rows(survey).values())
        return {"eigenvoices": int(survey.speakers().max()) + 1, "eigenchannels": most}

    def learn(self, data: Appearances, dev: Appearances) -> None:
        """V, U and D are each estimated from what the ones before leave unexplained."""
        sessions, speakers = Statistics.of(data), data.speakers()
        people = sessions.zeros(speakers.max() + 1)
        people.add(speakers, sessions)
        passes = [(True, False)] * self.iterations + [(False, True)] * self.divergence_iterations
        voices = Subspace.trained(lambda: map(people.__getitem__, batches(len(people))), self.eigenvoices, passes)
        self.voices_, factors = voices.basis, voices.factors(people)

        def without_speakers(rows: Indices) -> Statistics:
            offsets = factors[speakers[rows]] @ voices.basis.T
            if self.relevance:
                offsets += people[speakers[rows]].less(offsets).adapted(self.relevance)
            return sessions[rows].less(offsets)

        def source(rows: Indices) -> Callable[[], Iterator[Statistics]]:
            return lambda: (without_speakers(rows[part]) for part in batches(len(rows)))

        self.channels_ = {
            band: Subspace.trained(source(np.flatnonzero(rows)), min(self.eigenchannels, most), passes).basis
            for band, (rows, most) in self._channel_rows(data).items()
            if most
        }
        if self.relevance:
            self.residual_ = np.full(len(self.voices_), self.relevance**-0.5, np.float32)
            return
        remaining = people.zeros(len(people))
        for rows, subspace in self._subspaces(data, with_voices=False):
            statistics = without_speakers(rows)
            remaining.add(speakers[rows], statistics.less(subspace.offsets(statistics)))
        self.residual_ = np.full(len(self.voices_), 0.25, np.float32)
        for likelihood, _ in passes:
            self.residual_ = improved_diagonal(self.residual_, remaining, likelihood)[0]

    def _subspaces(self, data: Appearances, with_voices: bool) -> Iterator[tuple[Indices, Subspace]]:
        """Batches of rows, each with its eigenchannels, which follow the eigenvoices if those are wanted."""
        bands = data.text("band")
        own = np.where(np.isin(bands, list(self.channels_)) & (self.channels == "own"), bands, "*")
        for band in np.unique(own).tolist():
            bases = self.channels_.values() if band == "*" else [self.channels_[band]]
            basis = np.hstack([self.voices_ if with_voices else self.voices_[:, :0], *bases])
            subspace, rows = Subspace(basis, Statistics.of(data).counts.shape[1]), np.flatnonzero(own == band)
            yield from ((rows[part], subspace) for part in batches(len(rows)))

    def _discounted(self, statistics: Statistics) -> Statistics:
        """What is left to explain once MAP's own offset is integrated out."""
        if not self.relevance:
            return statistics
        share = self.relevance / (statistics.counts + self.relevance)
        return Statistics(statistics.counts * share, statistics.firsts * statistics.each_feature(share))

    def enroll(self, samples: Appearances, owners: Indices) -> Floats:
        sessions, voices = Statistics.of(samples), self.voices_.shape[1]
        pooled = sessions.zeros(owners.max() + 1)
        for rows, joint in self._subspaces(samples, with_voices=True):
            channel = joint.factors(self._discounted(sessions[rows]))[:, voices:] @ joint.basis[:, voices:].T
            pooled.add(owners[rows], sessions[rows].less(channel))
        offsets = Subspace(self.voices_, pooled.counts.shape[1]).offsets(self._discounted(pooled))
        for part in batches(len(pooled)):
            left, variances = pooled[part].less(offsets[part]), self.residual_**2
            offsets[part] += variances * left.firsts / (1 + variances * left.each_feature(left.counts))
        if self.scoring == "linear":
            return offsets
        return np.hstack([-0.5 * np.sum(offsets.reshape(*pooled.counts.shape, -1) ** 2, axis=2), offsets])

    def prepare(self, tests: Appearances) -> Floats:
        """With each frame's Gaussians held, the log likelihood ratio is offset'F - N |offset|^2 / 2, for each frame."""
        prepared = tests.vectors.copy()
        statistics = Statistics.of(tests.with_vectors(prepared))
        for rows, subspace in self._subspaces(tests, with_voices=False) if self.compensate_tests else ():
            statistics.firsts[rows] = statistics[rows].less(subspace.offsets(statistics[rows])).firsts
        prepared /= np.maximum(statistics.counts.sum(axis=1, keepdims=True), 1)
        return statistics.firsts if self.scoring == "linear" else prepared

    def score(self, models: Floats, tests: Floats) -> Floats:
        return models @ tests.T


def improved_diagonal(diagonal: Floats, people: Statistics, likelihood: bool) -> tuple[Floats, float]:
    """D after a pass of maximum likelihood or else of minimum divergence, and the log likelihood's gain before it."""
    crossed, weighted, second, gain = *np.zeros((3, len(diagonal))), 0.0
    for batch in map(people.__getitem__, batches(len(people))):
        counts = batch.each_feature(batch.counts)
        variance = 1 / (1 + counts * diagonal**2)
        mean = variance * diagonal * batch.firsts
        moments, product = variance + mean**2, mean * batch.firsts
        crossed, weighted, second = (
            crossed + product.sum(0),
            weighted + (counts * moments).sum(0),
            second + moments.sum(0),
        )
        gain += float(np.sum(product * diagonal + np.log(variance), dtype=np.float64)) / 2
    updated = crossed / (weighted + 1e-6) if likelihood else diagonal * np.sqrt(second / len(people))
    return updated.astype(np.float32), gain
