"""The report of one trial: one HTML file that needs nothing else."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from sameone.report import plots
from sameone.report.pages import write_page


def _with_rates(part: dict[str, Any], same: float, different: float) -> dict[str, Any]:
    if part["llr"] is None or part["tippett"] is None:
        return part
    llrs, *above = part["tippett"]
    rows = {f"same: an LLR of {same:.1f} or more": same, f"different: {different:.1f} or less": different}
    rows[f"This case's {part['llr']:.1f} or {'more' if part['llr'] >= 0 else 'less'}"] = part["llr"]
    rates = []
    for (title, llr), upwards in zip(rows.items(), (True, False, part["llr"] >= 0), strict=True):
        counts = [np.interp(llr, llrs, each) for each in above]
        rates.append(
            (
                title,
                [(round(n if upwards else each[0] - n), int(each[0])) for n, each in zip(counts, above, strict=True)],
            )
        )
    return part | {
        "rates": rates,
        "plot": plots.case_plot(llrs, [each / each[0] for each in above], part["llr"], (same, different)),
    }


def write_case_report(
    path: Path, parts: Sequence[dict[str, Any]], thresholds: tuple[float, float], **values: Any
) -> None:
    write_page(
        path,
        "case.html",
        private=True,
        parts=[_with_rates(part, *thresholds) for part in parts],
        **values,
    )
