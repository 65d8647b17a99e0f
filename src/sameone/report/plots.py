"""DET, Tippett and Bayes error plots and training curves, as SVG."""

import io
from collections.abc import Iterator, Mapping, Sequence
from statistics import NormalDist

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sameone.arrays import Floats
from sameone.metrics.detection import OperatingPoint
from sameone.metrics.scoring import Scoring

COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_PERCENTS = (0.01, 0.1, 1, 5, 20, 50, 80)
_RATES = 1 / (1 + np.exp(-np.linspace(-14, 14, 2001)))
_DEVIATES = np.array([NormalDist().inv_cdf(rate) for rate in _RATES])


def _deviate(rates: Floats | float) -> Floats:
    return np.asarray(np.interp(rates, _RATES, _DEVIATES))


def _coloured(systems: Mapping[str, Scoring]) -> Iterator[tuple[Scoring, str]]:
    return ((scoring, COLOURS[index % len(COLOURS)]) for index, scoring in enumerate(systems.values()))


def _axes(x_label: str, y_label: str) -> Axes:
    figure = Figure(figsize=(4.6, 4.2))
    figure.subplots_adjust(left=0.15, right=0.97, bottom=0.12, top=0.97)
    axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
    axes.grid(color="#e3e3e3")
    return axes


def _svg(axes: Axes) -> str:
    drawn = io.StringIO()
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "sameone"}):
        metadata = dict.fromkeys(("Date", "Creator", "Format", "Type"))
        axes.figure.savefig(drawn, format="svg", metadata=metadata)  # type: ignore[union-attr]
    return drawn.getvalue()[drawn.getvalue().index("<svg") :]


def curve_plot(x_label: str, y_label: str, points: Sequence[tuple[float, float]], marks: Sequence[float]) -> str:
    axes = _axes(x_label, y_label)
    axes.plot(*zip(*points, strict=True), ".-", color=COLOURS[0])
    for mark in marks:
        axes.axvline(mark, color="#888888", linewidth=0.8)
    return _svg(axes)


def det_plot(systems: Mapping[str, Scoring]) -> str:
    axes = _axes("False alarms (%)", "Misses (%)")
    for scoring, colour in _coloured(systems):
        for (protocol, cells), line in zip(scoring.subsets, ("-", "--", ":", "-.") * 99, strict=False):
            curve = scoring.curve(cells)
            p_miss, p_fa = curve.rates()
            axes.plot(_deviate(p_fa), _deviate(p_miss), line, color=colour)
            for point in protocol.points:
                least, (actual_miss, actual_fa) = point.cost(p_miss, p_fa).argmin(), curve.at(point.threshold)
                axes.plot(_deviate(p_fa[least]), _deviate(p_miss[least]), "o", color=colour, fillstyle="none", ms=9)
                axes.plot(_deviate(actual_fa), _deviate(actual_miss), "x", color=colour, ms=8)
    ticks, labels = _deviate(np.array(_PERCENTS) / 100), [f"{percent:g}" for percent in _PERCENTS]
    axes.set(xticks=ticks, yticks=ticks, xticklabels=labels, yticklabels=labels)
    axes.set(xlim=(ticks[0], ticks[-1]), ylim=(ticks[0], ticks[-1]))
    return _svg(axes)


def _shares_below(scoring: Scoring, thresholds: Floats) -> tuple[Floats, Floats]:
    """Of the targets, and of the non-targets."""
    targets, nontargets = (np.sort(scoring.scores[scoring.targets == side]) for side in (True, False))
    return np.searchsorted(targets, thresholds) / len(targets), np.searchsorted(nontargets, thresholds) / len(
        nontargets
    )


def tippett_plot(systems: Mapping[str, Scoring]) -> str:
    axes = _axes("LLR", "Trials at or above (%)")
    low, high = np.percentile(np.concatenate([scoring.scores for scoring in systems.values()]), [0.05, 100])
    llrs = np.linspace(low - (high - low) / 50, high + (high - low) / 50, 400)
    for scoring, colour in _coloured(systems):
        for below, line in zip(_shares_below(scoring, llrs), ("-", "--"), strict=True):
            axes.plot(llrs, 100 * (1 - below), line, color=colour)
    axes.axvline(0, color="#888888", linewidth=0.8)
    return _svg(axes)


def case_plot(llrs: Floats, shares: Sequence[Floats], llr: float, thresholds: Sequence[float]) -> str:
    axes = _axes("LLR", "Pairs at or above (%)")
    for share, line in zip(shares, ("-", "--"), strict=True):
        axes.plot(llrs, 100 * share, line, color=COLOURS[0])
    for threshold in thresholds:
        axes.axvline(threshold, color="#888888", linewidth=0.8)
    axes.axvline(llr, color=COLOURS[1], linewidth=2)
    return _svg(axes)


def bayes_plot(systems: Mapping[str, Scoring]) -> str:
    axes = _axes("Prior log odds of a target", "Normalised Bayes error")
    log_odds = np.linspace(-8, 4, 121)
    points = [OperatingPoint(prior) for prior in 1 / (1 + np.exp(-log_odds))]
    for scoring, colour in _coloured(systems):
        p_miss, rejected = _shares_below(scoring, -log_odds)
        hull = scoring.ranking.curve().hull()
        axes.plot(log_odds, [p.cost(m, 1 - r) for p, m, r in zip(points, p_miss, rejected, strict=True)], color=colour)
        axes.plot(log_odds, [hull.min_cost(point) for point in points], ":", color=colour)
    for protocol, _ in next(iter(systems.values())).subsets:
        for point in protocol.points:
            axes.axvline(-point.threshold, color="#888888", linewidth=0.8)
    axes.axhline(1, color="#888888", linewidth=0.8)
    axes.set(ylim=(0, 1.25), xlim=(log_odds[0], log_odds[-1]))
    return _svg(axes)
