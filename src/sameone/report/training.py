"""A training run's curves and tables, which are rewritten after each epoch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sameone.report import plots
from sameone.report.pages import write_page
from sameone.storage.tables import write_rows

_COLUMNS = ("stage", "epoch", "loss", "accuracy", "eer", "rate", "margin", "crops_a_second", "waiting")
_CURVES = {"eer": ("Validation EER (%)", 100), "loss": ("Loss", 1), "accuracy": ("Training accuracy (%)", 100)}
_CURVES |= {"rate": ("Learning rate", 1), "margin": ("Margin", 1)}


def write_curves(
    page: Path, table: Path, listing: Path, history: Sequence[Mapping[str, Any]], skipped: Mapping[str, str]
) -> None:
    write_rows(table, _COLUMNS, ([row.get(name, "") for name in _COLUMNS] for row in history))
    write_rows(listing, ("id", "cause"), sorted(skipped.items()))
    epochs = [number + history[0]["epoch"] for number in range(len(history))]
    changes = [epoch - 1 for epoch, row in zip(epochs, history, strict=True) if row["epoch"] == 1 and epoch > 1]
    curves = []
    for name, (label, scale) in _CURVES.items():
        if points := [(epoch, scale * row[name]) for epoch, row in zip(epochs, history, strict=True) if name in row]:
            curves.append(plots.curve_plot("Epoch", label, points, changes))
    write_page(page, "training.html", history=history, skipped=skipped, curves=curves)
