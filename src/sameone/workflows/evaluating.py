"""Metrics for score files, and checks of submissions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from sameone.arrays import Indices
from sameone.corpus.data import Place, as_list, read_labels
from sameone.corpus.evaluation import Trials
from sameone.corpus.nist import read_enrollment
from sameone.corpus.submission import submission_faults
from sameone.corpus.trials import TrialTable, align, numbered, read_trials
from sameone.errors import InputError, examples
from sameone.metrics.detection import OperatingPoint
from sameone.metrics.partitions import selected
from sameone.metrics.protocols import Protocol, find_protocol
from sameone.metrics.scoring import FIGURES, Scoring, intervals
from sameone.storage.files import check_new_file

if TYPE_CHECKING:
    from sameone.workflows.choosing import SystemChoice

Enrollment = Mapping[str, Sequence[str]]


def trial_people(
    key: TrialTable,
    enrollment: Enrollment | None = None,
    subjects: Mapping[str, str] | None = None,
    trials: Trials | None = None,
) -> tuple[Indices, Indices]:
    """A number for the person on each side of each trial. VoxCeleb's ids begin with their person."""
    trials = trials or numbered(key, enrollment)
    if not subjects and key.style == "voxceleb":
        subjects = {name: name.partition("/")[0] for name in (*trials.enrollment_ids(), *trials.tests.tolist())}
    of_models, of_tests = trials.people(subjects)
    return of_models[trials.model_index], of_tests[trials.test_index]


def measure(systems: Mapping[str, Scoring], people: tuple[Indices, Indices] | None) -> dict[str, dict[str, Any]]:
    """Each system's figures. With `people`, also their intervals, and each later system's gap to the first."""
    summaries = {name: scoring.summary() for name, scoring in systems.items()}
    if people is not None:
        resampled = {name: scoring.resampled(*people) for name, scoring in systems.items()}
        first, *others = summaries
        for name, summary in summaries.items():
            summary["intervals"] = intervals(resampled[name])
        for name in others:
            gaps = intervals({figure: resampled[name][figure] - resampled[first][figure] for figure in FIGURES})
            summaries[name]["difference"] = {
                figure: {"value": summaries[name][figure] - summaries[first][figure], "interval": interval}
                for figure, interval in gaps.items()
            }
    return summaries


def _adjusted(
    protocol: Protocol, p_target: Sequence[float], partition_by: Sequence[str] | None, **costs: float
) -> Protocol:
    if not all(0 < prior < 1 for prior in p_target) or not all(0 < cost < np.inf for cost in costs.values()):
        raise InputError("a target prior must lie between 0 and 1, and a cost above 0")
    points = tuple(replace(point, **costs) for point in [*map(OperatingPoint, p_target)] or protocol.points)
    columns = protocol.partition_by if partition_by is None else tuple(name.lower() for name in partition_by if name)
    subsets = tuple(_adjusted(subset, p_target, partition_by, **costs) for subset in protocol.subsets)
    return replace(protocol, points=points, partition_by=columns, subsets=subsets)


def _with_segment_counts(key: TrialTable, enrollment: Enrollment) -> TrialTable:
    if "num_enroll_segs" in key.rows.columns or "modelid" not in key.rows.columns:
        return key
    if absent := sorted(set(key.rows["modelid"].unique()) - enrollment.keys()):
        raise InputError(f"the enrollment list lacks {len(absent):,} models of {key.path}: {examples(absent)}")
    counts = {model: str(len(segments)) for model, segments in enrollment.items()}
    return replace(
        key, rows=key.rows.with_columns(num_enroll_segs=pl.col("modelid").cast(pl.String).replace_strict(counts))
    )


def evaluate(
    scores: Place,
    key: Place,
    *,
    protocol: str = "pooled",
    p_target: Sequence[float] = (),
    c_miss: float | None = None,
    c_fa: float | None = None,
    partition_by: Sequence[str] | None = None,
    select: Mapping[str, str] | None = None,
    enrollment: Place | None = None,
    labels: Place | Sequence[Place] = (),
    compare: Place | Sequence[Place] = (),
    with_intervals: bool = False,
    system: "SystemChoice | None" = None,
    report: Place | None = None,
) -> dict[str, Any]:
    """EER, min_C, act_C, Cllr and minCllr, with the settings and partitions behind them.

    `compare` adds other systems' scores, under "compared". `labels` name the speakers, for the intervals and for
    flagging those that `system` was fitted on.
    """
    costs = {name: cost for name, cost in {"c_miss": c_miss, "c_fa": c_fa}.items() if cost is not None}
    settings = _adjusted(find_protocol(protocol), p_target, partition_by, **costs)
    paths = [Path(place) for place in (scores, *as_list(compare))]
    if report is not None:
        check_new_file(Path(report), Path(key), *paths)
    table, members = read_trials(Path(key), "key"), read_enrollment(Path(enrollment)) if enrollment else None
    table = _with_segment_counts(table, members) if members else table
    kept = selected(table, {name.lower(): value for name, value in select.items()}) if select else slice(None)
    chosen = replace(table, rows=table.rows[np.arange(len(table.rows))[kept]]) if select else table
    systems = {}
    for path in paths:
        submitted = read_trials(path, "scores")
        rows, decisions = align(submitted, table)[kept], submitted.decisions()
        decided = None if decisions is None else decisions[rows]
        systems[str(path)] = Scoring(submitted.scores()[rows], chosen, settings, decided)
    labelled = (pair for file in as_list(labels) for pair in read_labels(Path(file)).items())
    subjects = {name: each["subject"] for name, each in labelled if each.get("subject")}
    people = trial_people(chosen, members, subjects) if with_intervals or report or len(paths) > 1 else None
    summaries = measure(systems, people)
    summary = summaries[str(paths[0])]
    if select:
        summary["select"] = {**summary.get("select", {}), **select}
    if system is not None:
        summary["warning"] = _overlap(system, chosen, members, subjects)
    if report is not None:
        from sameone.report.evaluation import write_report

        write_report(Path(report), (systems, summaries))
    return summary | (
        {"compared": {name: summaries[name] for name in list(summaries)[1:]}} if len(summaries) > 1 else {}
    )


def _overlap(
    system: "SystemChoice", key: TrialTable, members: Enrollment | None, subjects: Mapping[str, str]
) -> str | None:
    from sameone.workflows.choosing import choose_system
    from sameone.workflows.scoring import overlap_warning

    trials = numbered(key, members)
    segments = [*trials.enrollment_ids(), *trials.tests.tolist()]
    return overlap_warning(choose_system(system), segments + [subjects.get(s, s.partition("/")[0]) for s in segments])


def validate(scores: Place, trials: Place) -> list[str]:
    """The faults for which NIST would reject a submission: none if it is valid."""
    return submission_faults(Path(scores), read_trials(Path(trials)))
