"""An evaluation's report: one HTML file that needs nothing else."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sameone.metrics.scoring import FIGURES, Scoring
from sameone.report import plots
from sameone.report.pages import write_page
from sameone.report.wording import HEADINGS, figure_text, settings_text

_WORST = 10


def _worst(scoring: Scoring, targets: bool) -> list[tuple[str, float]]:
    rows = np.flatnonzero(scoring.targets == targets)
    rows = rows[np.argsort(scoring.scores[rows] * (1 if targets else -1), kind="stable")[:_WORST]]
    ids = scoring.key.rows.select(scoring.key.id_columns)[rows].rows()
    return [(" \N{MIDDLE DOT} ".join(trial), score) for trial, score in zip(ids, scoring.scores[rows], strict=True)]


def _section(systems: Mapping[str, Scoring], summaries: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    drawn = {"det": plots.det_plot(systems), "tippett": plots.tippett_plot(systems), "bayes": plots.bayes_plot(systems)}
    worst = {name: (_worst(scoring, True), _worst(scoring, False)) for name, scoring in systems.items()}
    return drawn | {"summaries": summaries, "worst": worst}


def write_report(path: Path, *sections: tuple[Mapping[str, Scoring], Mapping[str, dict[str, Any]]]) -> None:
    """A section for each set of trials: its systems, and their summaries."""
    wording: dict[str, Any] = {"figures": FIGURES, "headings": HEADINGS, "text": figure_text, "settings": settings_text}
    write_page(path, "report.html", sections=[_section(*each) for each in sections], colours=plots.COLOURS, **wording)
