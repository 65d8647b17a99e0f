"""A system of one extractor, its transforms, a scorer and a calibrator."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from sameone.arrays import Array, Flags, Floats, Indices
from sameone.backend.base import Learner, Scorer, Transform
from sameone.backend.scorers import Cosine
from sameone.backend.statistics import group_means
from sameone.calibration.base import Calibrator
from sameone.calibration.scores import Scores, Side
from sameone.corpus.appearances import Appearances, check_same_model
from sameone.corpus.data import open_to
from sameone.corpus.evaluation import Trials
from sameone.corpus.segments import Segment
from sameone.errors import InputError
from sameone.parts import learned, part_name
from sameone.runtime.work import HERE, Work
from sameone.system.base import Development, Evidence, Outcome, System, cross_validated
from sameone.system.looks import Looks, score_pairs
from sameone.voice.base import Extractor

_TRIALS_AT_ONCE = 1 << 21
_LABELS = ("subject", "session")


@dataclass(frozen=True)
class _Prepared:
    """The models and tests of a trial list, with all the work done that is not done for each trial."""

    scorer: Scorer
    models: Floats
    tests: Floats
    model_columns: dict[str, Array]
    test_columns: dict[str, Array]
    model_row: Indices  # for each of the list's models; -1 if it has no evidence
    test_start: Indices  # for each of the list's tests
    test_count: Indices

    def looks(self, trials: Trials) -> tuple[Flags, Looks]:
        """Which trials have evidence on both sides, and their scores."""
        model_rows, counts = self.model_row[trials.model_index], self.test_count[trials.test_index]
        test_rows, known = self.test_start[trials.test_index], (model_rows >= 0) & (counts > 0)
        if not known.all() or self.test_count.max() > 1:
            model_rows, test_rows, counts = model_rows[known], test_rows[known], counts[known]
            model_rows = np.repeat(model_rows, counts)
            test_rows = np.repeat(test_rows - np.cumsum(counts) + counts, counts) + np.arange(len(model_rows))
        values = score_pairs(self.scorer, self.models, self.tests, model_rows, test_rows)
        sides = Side(self.model_columns, model_rows), Side(self.test_columns, test_rows)
        return known, Looks(Scores(values[:, None], *sides), counts)

    def best(self, calibrator: Calibrator | None, trials: Trials) -> tuple[Flags, Floats, Scores]:
        known, looks = self.looks(trials)
        return known, *looks.combined(calibrator)


class Pipeline(System):
    extractor: Extractor = dataclasses.field(default_factory=lambda: Extractor.build("voice"))
    transforms: tuple[Transform, ...] = ()
    scorer: Scorer = dataclasses.field(default_factory=Cosine)
    average_first: bool = False  # whether a model's segments are averaged before the transforms, as in Kaldi
    model_: str = learned()
    dimensions_: int = learned()

    def extractors(self) -> list[Extractor]:
        return [self.extractor]

    def shortfalls(self, train: Sequence[Segment], work: Work) -> Iterator[tuple[str, int, int]]:
        if (survey := self.extractor.survey(open_to(train, self.extractor.modality), work)) is not None:
            for part in (self.extractor, *self.transforms, self.scorer):
                asked = part.settings_in_force() if isinstance(part, Learner) else part.settings()
                yield from (
                    (name, most, asked[name]) for name, most in part.limits(survey).items() if asked[name] > most
                )

    def fit(self, train: Evidence, in_domain: Evidence, dev: Development | None, work: Work = HERE) -> Outcome | None:
        if self.extractor.modality == "face" and not len(train[self.extractor.fingerprint()]):
            train = in_domain  # an evaluation's training sets hold only sound
        training = _one_voice_each(train[self.extractor.fingerprint()])
        if not len(training):
            raise InputError("no training segment gave a vector")
        self.model_, self.dimensions_ = training.model, training.vectors.shape[1]
        labelled = None if in_domain is train else _one_voice_each(self._found(in_domain))
        own = dev and replace(dev, evidence={self.extractor.fingerprint(): self._found(dev.evidence)})
        fitted = work.staged(
            f"Fitting {part_name(type(self.scorer))} on {self.extractor.title()}",
            lambda: (self.transforms, self.scorer, self.average_first, self.folds, training, labelled, own),
            lambda: self._back_end(training, labelled, dev),
        )
        self.transforms, self.scorer = tuple(fitted["transforms"]), fitted["scorer"]
        if dev is None:
            return None
        sides = Side(**fitted["enroll"]), Side(**fitted["test"])
        known, looks = fitted["known"], Looks(Scores(fitted["values"], *sides), fitted["counts"])
        outcome = Outcome.blank(len(known), looks.scores.enroll.columns, looks.scores.test.columns)
        _record(outcome, np.flatnonzero(known), *looks.combined(None))
        if self.calibrator:
            best = Scores(outcome.values[:, None].copy(), outcome.enroll, outcome.test)
            for scored, calibrator in cross_validated(self.calibrator, best, dev, self.folds):
                outcome.values[scored & known] = looks.of(scored[known]).combined(calibrator)[0]
        return outcome

    def _back_end(self, train: Appearances, labelled: Appearances | None, dev: Development | None) -> dict[str, Any]:
        """The fitted parts and their scores on dev: all that a change of calibrator leaves alone."""
        self._fit_back_end(train, labelled)
        fitted = {"transforms": self.transforms, "scorer": self.scorer}
        if dev is None:
            return fitted
        known, looks = self._prepare(self._found(dev.evidence), dev.trials).looks(dev.trials)
        learners = [part for part in (*self.transforms, self.scorer) if type(part).learn is not Learner.learn]
        shared = np.isin(train.text("subject"), dev.subjects).any()
        if any(shared or part.reads_dev for part in learners):
            looks = self._held_out(looks, known, dev, train, labelled)
        sides = {"enroll": vars(looks.scores.enroll), "test": vars(looks.scores.test)}
        return fitted | sides | {"known": known, "values": looks.scores.values, "counts": looks.counts}

    def _held_out(
        self, looks: Looks, known: Flags, dev: Development, train: Appearances, labelled: Appearances | None
    ) -> Looks:
        """The same looks, with scores and conditions from back ends that were fitted without each trial's people."""
        places, scores = [], []
        for _, scored, left_out in dev.folds(self.folds):
            others = _without(train, left_out), labelled and _without(labelled, left_out)
            fold = self.copy()._fit_back_end(*others)._prepare(self._found(dev.evidence), dev.trials)
            scores.append(fold.looks(dev.trials[scored])[1].scores)
            places.append(np.flatnonzero(np.repeat(scored[known], looks.counts)))
        return replace(looks, scores=Scores.join(scores)[np.argsort(np.concatenate(places))])

    def _fit_back_end(self, train: Appearances, dev: Appearances | None) -> "Pipeline":
        for transform in self.transforms:
            train = transform.fit(train, dev).apply_to_training(train)
            dev = transform.apply(dev) if dev else None
        self.scorer.fit(train, dev)
        return self

    def score(self, evidence: Evidence, trials: Trials, work: Work = HERE) -> Outcome:
        prepared = self._prepare(self._found(evidence), trials)
        outcome = Outcome.blank(len(trials), prepared.model_columns, prepared.test_columns)
        starts, numbers = range(0, len(trials), _TRIALS_AT_ONCE), replace(trials, models=(), tests=trials.tests[:0])
        blocks = (numbers[start : start + _TRIALS_AT_ONCE] for start in starts)
        for start, (known, values, best) in zip(
            starts, work.each(partial(prepared.best, self.calibrator), blocks), strict=True
        ):
            _record(outcome, start + np.flatnonzero(known), values, best)
        return outcome

    def _found(self, evidence: Evidence) -> Appearances:
        found = evidence[self.extractor.fingerprint()]
        check_same_model(getattr(self, "model_", ""), found.model)
        if len(found) and (size := found.vectors.shape[1]) != getattr(self, "dimensions_", size):
            raise InputError(
                f"the system was fitted on vectors of {self.dimensions_} dimensions, and these have {size}"
            )
        return found

    def transformed(self, data: Appearances) -> Appearances:
        for transform in self.transforms:
            data = transform.apply(data)
        return data

    def _prepare(self, found: Appearances, trials: Trials) -> _Prepared:
        # No part may see who is speaking in the trials that it scores.
        found = replace(found, columns={name: column for name, column in found.columns.items() if name not in _LABELS})
        rows, present = found.rows_of([name for model in trials.models for name in model])
        owners = np.repeat(np.arange(len(trials.models)), [len(model) for model in trials.models])[present > 0]
        enrolled, owners = np.unique(owners, return_inverse=True)
        model_row = np.full(len(trials.models), -1, np.int32)
        model_row[enrolled] = np.arange(len(enrolled))
        rows, samples_each = found.enrolling(rows[present > 0])
        samples, tests, owners = found[rows], found.searched(), np.repeat(owners, samples_each)
        start, count = tests.rows_of(trials.tests)
        if not len(samples) or not count.any():
            return _Prepared(self.scorer, samples.vectors, tests.vectors, {}, {}, model_row, start, 0 * count)
        new_start = np.cumsum(count) - count
        tests = tests[np.repeat(start - new_start, count) + np.arange(count.sum())]
        recording = tests.columns.get("recording", np.repeat(np.arange(len(count)), count))
        tests = tests.with_columns(looks=np.repeat(count, count), count=np.ones(len(tests)), recording=recording)
        tests = self.transformed(tests)
        models, model_columns = self.enrolled(samples, owners)
        return _Prepared(
            self.scorer,
            models,
            self.scorer.prepare(tests),
            model_columns,
            dict(tests.columns),
            model_row,
            new_start,
            count,
        )

    def enrolled(self, samples: Appearances, owners: Indices | None = None) -> tuple[Floats, dict[str, Array]]:
        """The models and their conditions. Without `owners`, the samples make one model."""
        owners = np.zeros(len(samples), int) if owners is None else owners
        samples = samples.with_columns(count=samples.columns.get("count", np.ones(len(samples))))
        if self.average_first:
            averaged = group_means(samples.vectors, owners).astype(np.float32)
            samples = replace(samples[np.arange(len(averaged))], vectors=averaged, columns=_of_models(samples, owners))
            owners = np.arange(len(averaged))
        samples = self.transformed(samples)
        models = self.scorer.enroll(samples, owners)
        return models, _of_models(samples, owners) | {"looks": np.ones(len(models))}


def _one_voice_each(found: Appearances) -> Appearances:
    main = found.main()
    return main[main.columns["mixed"] != 1] if np.any(main.columns.get("mixed", 0) == 1) else main


def _without(data: Appearances, subjects: Array) -> Appearances:
    return data[~np.isin(data.text("subject"), subjects)]


def _of_models(samples: Appearances, owners: Indices) -> dict[str, Array]:
    """Amounts add up over a model's samples, measures are averaged, and the rest is that of the longest sample."""
    seconds = np.nan_to_num(samples.columns.get("seconds", np.ones(len(samples)))) + 1e-9
    order = np.lexsort((-seconds, owners))
    columns = dict(samples[order[np.searchsorted(owners[order], np.arange(owners.max() + 1))]].columns)
    for name, values in samples.columns.items():
        if name in ("seconds", "count"):
            columns[name] = np.bincount(owners, values)
        elif values.dtype.kind == "f" and values.ndim == 1 and name not in ("start", "end"):
            columns[name] = np.bincount(owners, values * seconds) / np.bincount(owners, seconds)
    return columns


def _record(outcome: Outcome, places: Indices, values: Floats, best: Scores) -> None:
    outcome.values[places], outcome.raw[places] = values, best.values[:, 0]
    outcome.enroll.index[places], outcome.test.index[places] = best.enroll.index, best.test.index
