"""An evaluation's report: one HTML file that needs nothing else."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader

from sameone.metrics.scoring import FIGURES, Scoring
from sameone.report import plots
from sameone.report.wording import HEADINGS, figure_text, settings_text
from sameone.storage.files import new_file

_WORST = 10


def _worst(scoring: Scoring, targets: bool) -> list[tuple[str, float]]:
    rows = np.flatnonzero(scoring.targets == targets)
    rows = rows[np.argsort(scoring.scores[rows] * (1 if targets else -1), kind="stable")[:_WORST]]
    ids = scoring.key.rows.select(scoring.key.id_columns)[rows].rows()
    return [(" \N{MIDDLE DOT} ".join(trial), score) for trial, score in zip(ids, scoring.scores[rows], strict=True)]


def write_page(path: Path, template: str, private: bool = False, **values: Any) -> None:
    environment = Environment(loader=PackageLoader("sameone.report", ""), autoescape=True, trim_blocks=True)
    with new_file(path, private) as draft:
        draft.write_text(environment.get_template(template).render(values), "utf-8", "backslashreplace")


def _section(systems: Mapping[str, Scoring], summaries: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    drawn = {"det": plots.det_plot(systems), "tippett": plots.tippett_plot(systems), "bayes": plots.bayes_plot(systems)}
    worst = {name: (_worst(scoring, True), _worst(scoring, False)) for name, scoring in systems.items()}
    return drawn | {"summaries": summaries, "worst": worst}


def write_report(path: Path, *sections: tuple[Mapping[str, Scoring], Mapping[str, dict[str, Any]]]) -> None:
    """A section for each set of trials: its systems, and their summaries."""
    wording: dict[str, Any] = {"figures": FIGURES, "headings": HEADINGS, "text": figure_text, "settings": settings_text}
    write_page(path, "report.html", sections=[_section(*each) for each in sections], colours=plots.COLOURS, **wording)
