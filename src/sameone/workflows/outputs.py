"""The folder that `run` and `fuse` write, and that `fuse` reads."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sameone.arrays import Floats, Indices
from sameone.corpus.evaluation import TRACKS, Track
from sameone.corpus.submission import submission_faults
from sameone.corpus.trials import TrialTable
from sameone.errors import SameoneError
from sameone.metrics.protocols import find_protocol
from sameone.metrics.scoring import Scoring
from sameone.runtime.work import HERE, Work
from sameone.storage.files import check_new_folder, new_folder, sha256
from sameone.system.base import System
from sameone.workflows.evaluating import measure

DEV, KEYS, FACTS = "dev", "keys", "run.json"
_METRICS, _REPORT, _DESCRIPTION, _ALTERNATE = "metrics.json", "report.html", "description.json", "alternate"
_OURS = (*(f"{track}.tsv" for track in TRACKS), DEV, KEYS, FACTS, "system", _METRICS, _REPORT, _DESCRIPTION, _ALTERNATE)


def check_output(folder: Path) -> None:
    """Only an earlier run is ever replaced."""
    check_new_folder(folder, _OURS if (folder / FACTS).is_file() else ())


@dataclass(frozen=True)
class ScoredList:
    table: TrialTable
    llrs: Floats
    protocol: str
    people: tuple[Indices, Indices] | None  # if there is a key
    warning: str | None = None
    beside: Mapping[str, Floats] = field(default_factory=dict)  # other systems to show in the report

    @property
    def written(self) -> Floats:
        """So that `evaluate` on the file gives the same figures."""
        return np.nan_to_num(self.llrs).round(6)


@dataclass(frozen=True)
class Submission:
    tests: Mapping[Track, ScoredList]
    dev: Mapping[Track, ScoredList]  # cross-validated
    system: System | None = None
    facts: Mapping[str, Any] = field(default_factory=dict)


def _write_submission(listed: ScoredList, path: Path) -> None:
    listed.table.write_scores(listed.written, path)
    if listed.table.style == "nist" and (faults := submission_faults(path, listed.table)):
        raise SameoneError(f"{path.name} would not be a valid submission, so nothing was written: {faults[0]}")


def _measured(folder: Path, lists: Mapping[Track, ScoredList]) -> dict[str, str]:
    """The text of the metrics and of the report."""
    from sameone.report.evaluation import write_report

    metrics, sections = {}, []
    for track, listed in lists.items():
        every, protocol = {str(track): listed.written, **listed.beside}, find_protocol(listed.protocol)
        systems = {name: Scoring(scores, listed.table, protocol) for name, scores in every.items()}
        sections.append((systems, summaries := measure(systems, listed.people)))
        summaries[track]["warning"] = listed.warning
        metrics[str(track)] = summaries[track]
    write_report(folder / _REPORT, *sections)
    return {_METRICS: json.dumps(metrics, indent=2), _REPORT: (folder / _REPORT).read_text("utf-8")}


def _write_set(folder: Path, lists: Mapping[Track, ScoredList], work: Work) -> dict[str, Any] | None:
    """Each track's submission and, for those with a key, the metrics and the report."""
    for track, listed in lists.items():
        _write_submission(listed, folder / f"{track}.tsv")
    if not (keyed := {track: listed for track, listed in lists.items() if listed.table.has_key}):
        return None
    (folder / KEYS).mkdir()
    for track, listed in keyed.items():
        listed.table.rows.write_csv(folder / KEYS / f"{track}.tsv", separator="\t")

    def inputs() -> object:
        return {track: vars(each) | {"table": sha256(folder / KEYS / f"{track}.tsv")} for track, each in keyed.items()}

    texts = work.staged("Reporting", inputs, lambda: _measured(folder, keyed))
    for name, text in texts.items():
        (folder / name).write_text(text, "utf-8")
    return json.loads(texts[_METRICS])


def _write_folder(folder: Path, submission: Submission, facts: Mapping[str, Any], work: Work) -> dict[str, Any]:
    tracks = {track: {"protocol": each.protocol, "trials": len(each.llrs)} for track, each in submission.tests.items()}
    facts = {**next(iter(tracks.values())), "tracks": tracks, **submission.facts, **facts}
    folder.mkdir(exist_ok=True)
    (folder / FACTS).write_text(json.dumps(facts, indent=2, default=str))
    if submission.system:
        submission.system.save(folder / "system")
    metrics = _write_set(folder, submission.tests, work)
    return facts | {"metrics": metrics, "dev_metrics": _write_set(folder / DEV, submission.dev, work)}


def write_output(
    folder: Path,
    submission: Submission,
    facts: Mapping[str, Any],
    work: Work = HERE,
    alternate: Submission | None = None,
    description: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Returns the facts, with the metrics of each set that has a key. `protocol` and `trials` are the first track's."""
    check_output(folder)
    with new_folder(folder, _OURS) as draft:
        result = _write_folder(draft, submission, facts, work) | {"output": str(folder)}
        if alternate:
            result[_ALTERNATE] = _write_folder(draft / _ALTERNATE, alternate, facts, work)
        if description:
            (draft / _DESCRIPTION).write_text(json.dumps(description, indent=2, default=str))
            result["stages"] = description["stages"]
    return result
