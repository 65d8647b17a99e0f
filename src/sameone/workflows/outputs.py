"""The folder that `run` and `fuse` write, and that `fuse` reads."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sameone.arrays import Floats, Indices
from sameone.corpus.evaluation import TRACKS, Track
from sameone.corpus.trials import TrialTable
from sameone.metrics.protocols import find_protocol
from sameone.metrics.scoring import Scoring
from sameone.storage.files import check_new_folder, new_folder
from sameone.system.base import System
from sameone.workflows.evaluating import measure

DEV, KEYS, FACTS = "dev", "keys", "run.json"
_OURS = (*(f"{track}.tsv" for track in TRACKS), DEV, KEYS, FACTS, "system", "metrics.json", "report.html")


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


def _write_set(folder: Path, lists: Mapping[Track, ScoredList]) -> dict[str, Any] | None:
    """Each track's submission and, for those with a key, the metrics and the report."""
    metrics, sections = {}, []
    for track, listed in lists.items():
        llrs = np.nan_to_num(listed.llrs).round(6)  # as written, so that `evaluate` on the file gives the same figures
        listed.table.write_scores(llrs, folder / f"{track}.tsv")
        if listed.table.has_key:
            (folder / KEYS).mkdir(exist_ok=True)
            listed.table.rows.write_csv(folder / KEYS / f"{track}.tsv", separator="\t")
            every, protocol = {str(track): llrs, **listed.beside}, find_protocol(listed.protocol)
            systems = {name: Scoring(scores, listed.table, protocol) for name, scores in every.items()}
            sections.append((systems, summaries := measure(systems, listed.people)))
            summaries[track]["warning"] = listed.warning
            metrics[str(track)] = summaries[track]
    if not metrics:
        return None
    from sameone.report.page import write_report

    (folder / "metrics.json").write_text(json.dumps(metrics, indent=2))
    write_report(folder / "report.html", *sections)
    return metrics


def write_output(
    folder: Path,
    tests: Mapping[Track, ScoredList],
    dev: Mapping[Track, ScoredList],
    system: System | None,
    facts: dict[str, Any],
) -> dict[str, Any]:
    """Returns the facts, with the metrics of each set that has a key. `protocol` and `trials` are the first track's."""
    tracks = {track: {"protocol": each.protocol, "trials": len(each.llrs)} for track, each in tests.items()}
    facts = {**next(iter(tracks.values())), "tracks": tracks, **facts}
    with new_folder(folder, _OURS) as draft:
        (draft / FACTS).write_text(json.dumps(facts, indent=2))
        if system:
            system.save(draft / "system")
        metrics = {"metrics": _write_set(draft, tests), "dev_metrics": _write_set(draft / DEV, dev)}
    return facts | {"output": str(folder)} | metrics
