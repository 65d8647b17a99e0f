"""Makes trials of labelled recordings, for calibrating where nobody has supplied a trial list."""

import numpy as np

from sameone.arrays import Flags, Indices
from sameone.backend.statistics import group_means, group_rows
from sameone.backend.transforms import unit_rows
from sameone.corpus.appearances import Appearances
from sameone.corpus.evaluation import Trials
from sameone.errors import InputError

FEWEST_PEOPLE = 10  # who each have two recordings
_MOST_PEOPLE = 1000
_MOST_ROWS_EACH = 80
_TRUE_PAIRS, _STRANGER_PAIRS = 40_000, 120_000
_ALIKE_SHARE = 0.6  # of stranger pairs, drawn to have passed through one and the same simulated channel


def check_enough_people(count: int) -> None:
    if count < FEWEST_PEOPLE:
        raise InputError(
            f"calibration needs at least {FEWEST_PEOPLE} people with two or more usable recordings each, and found "
            f"{count}; give a folder with a subfolder for each person, or a table with a subjectid column"
        )


def _codes(found: Appearances, *names: str) -> Indices:
    return np.unique(found.text(*names), return_inverse=True)[1]


def _kinds_of_voice(found: Appearances, speakers: Indices) -> Indices:
    """Strangers of different gender are too easy to learn from.

    Without labels, people are halved along the main axis on which their voices differ, which is mostly gender.
    """
    if (found.text("gender") != "").all():
        return _codes(found, "gender")
    means = group_means(unit_rows(found.vectors), speakers)
    if len(means) < 3 * FEWEST_PEOPLE:
        return np.zeros(len(found), int)
    along = np.linalg.svd(means - means.mean(axis=0), full_matrices=False)[0][:, 0]
    return (along > 0).astype(int)[speakers]


def _partners(groups: Indices, rows: Indices, rng: np.random.Generator) -> Indices:
    """For each row, a random row of its group."""
    order, counts = np.argsort(groups, kind="stable"), np.bincount(groups)
    return order[(np.cumsum(counts) - counts)[groups[rows]] + rng.integers(counts[groups[rows]])]


def _sampled(found: Appearances, rng: np.random.Generator) -> Appearances:
    rows = group_rows(found.speakers())
    kept = [rng.permutation(rows[person])[:_MOST_ROWS_EACH] for person in rng.permutation(len(rows))[:_MOST_PEOPLE]]
    return found[np.sort(np.concatenate(kept))]


def pair_up(found: Appearances) -> tuple[Trials, bool]:
    """Trials between rows, and whether the true ones are all across sessions.

    Rows with one `recording` are copies of each other, and never meet. Pairs from one session are easy, so they are
    used only if too few people have two sessions.
    """
    rng = np.random.default_rng(0)
    check_enough_people(len(found) and FEWEST_PEOPLE)
    found = _sampled(found.main(), rng)
    speakers = found.speakers()

    def have_two(codes: Indices) -> Flags:
        return np.bincount(speakers[np.unique(codes, return_index=True)[1]]) >= 2

    recordings = _codes(found, "subject", "recording") if "recording" in found.columns else np.arange(len(found))
    check_enough_people(int(have_two(recordings).sum()))
    sessions = _codes(found, "subject", "session")
    across_sessions = bool(have_two(sessions).sum() >= FEWEST_PEOPLE)
    apart = sessions if across_sessions else recordings

    one = rng.choice(np.flatnonzero(have_two(apart)[speakers]), 2 * _TRUE_PAIRS)
    true = np.stack([one, _partners(speakers, one, rng)])
    true = true[:, apart[true[0]] != apart[true[1]]][:, :_TRUE_PAIRS]

    kinds, one = _kinds_of_voice(found, speakers), rng.integers(len(found), size=_STRANGER_PAIRS)
    alike = np.unique(kinds * len(found) + _codes(found, "simulated"), return_inverse=True)[1]
    other = np.where(rng.random(len(one)) < _ALIKE_SHARE, _partners(alike, one, rng), _partners(kinds, one, rng))
    strangers = np.stack([one, other])[:, speakers[one] != speakers[other]]

    enrolled, tested = np.divmod(np.unique(np.hstack([true, strangers]).T @ [len(found), 1]), len(found))
    models = [[name] for name in found.ids.tolist()]
    return Trials(models, found.ids, enrolled, tested, speakers[enrolled] == speakers[tested]), across_sessions
