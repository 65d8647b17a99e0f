"""The folder that `run` and `fuse` write, and that `fuse` reads."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from sameone.arrays import Floats, Indices
from sameone.corpus.trials import TrialTable
from sameone.metrics.protocols import find_protocol
from sameone.metrics.scoring import Scoring
from sameone.storage.files import check_new_folder, new_folder
from sameone.system.base import System
from sameone.workflows.evaluating import measure

TRACK = "audio"
SCORES, DEV, KEY, FACTS = f"{TRACK}.tsv", "dev", f"keys/{TRACK}.tsv", "run.json"
_OURS = (SCORES, DEV, "keys", FACTS, "system", "metrics.json", "report.html")


def check_output(folder: Path) -> None:
    """Only an earlier run is ever replaced."""
    check_new_folder(folder, _OURS if (folder / FACTS).is_file() else ())


@dataclass(frozen=True)
class ScoredList:
    table: TrialTable
    llrs: Floats
    people: tuple[Indices, Indices] | None  # if there is a key
    warning: str | None = None
    beside: Mapping[str, Floats] = field(default_factory=dict)  # other systems to show in the report

    def write(self, folder: Path, protocol: str) -> dict[str, Any] | None:
        """The submission and, with a key, the metrics and the report."""
        llrs = np.nan_to_num(self.llrs).round(6)  # as written, so that `evaluate` on the file gives the same figures
        self.table.write_scores(llrs, folder / SCORES)
        if not self.table.has_key:
            return None
        from sameone.report.page import write_report

        (folder / KEY).parent.mkdir()
        self.table.rows.write_csv(folder / KEY, separator="\t")
        every = {TRACK: llrs, **self.beside}
        systems = {name: Scoring(scores, self.table, find_protocol(protocol)) for name, scores in every.items()}
        summaries = measure(systems, self.people)
        summaries[TRACK]["warning"] = self.warning
        (folder / "metrics.json").write_text(json.dumps({TRACK: summaries[TRACK]}, indent=2))
        write_report(folder / "report.html", systems, summaries)
        return summaries[TRACK]


def write_output(
    folder: Path, protocol: str, test: ScoredList, dev: ScoredList | None, system: System | None, facts: dict[str, Any]
) -> dict[str, Any]:
    """Returns the facts, with the metrics of each set that has a key."""
    with new_folder(folder, _OURS) as draft:
        facts = {"protocol": protocol, "trials": len(test.llrs), **facts}
        (draft / FACTS).write_text(json.dumps(facts, indent=2))
        if system:
            system.save(draft / "system")
        metrics = {"metrics": test.write(draft, protocol), "dev_metrics": dev and dev.write(draft / DEV, protocol)}
    return facts | {"output": str(folder)} | {name: each and {TRACK: each} for name, each in metrics.items()}
