"""Two trials and a small evaluation, on the synthetic voices in the package."""

from dataclasses import dataclass
from itertools import combinations
from pathlib import Path
from typing import Any

from sameone.corpus.data import Place
from sameone.storage.files import check_new_folder, new_folder
from sameone.workflows.answer import Answer
from sameone.workflows.choosing import default_system
from sameone.workflows.evaluating import evaluate
from sameone.workflows.scoring import score
from sameone.workflows.verifying import verify

SAMPLES = Path(__file__).with_name("samples")
_PAIRS = {
    "One synthetic voice, twice": ("synthetic-a1/1.opus", "synthetic-a1/2.opus"),
    "Two synthetic voices": ("synthetic-a1/1.opus", "synthetic-b1/2.opus"),
}
_KEY, _SCORES, _REPORT = _OURS = "demo-key.tsv", "demo-scores.tsv", "demo-report.html"


@dataclass(frozen=True)
class Demo:
    answers: dict[str, Answer]
    metrics: dict[str, Any]
    report: Path


def demo(output: Place = "sameone-demo") -> Demo:
    """Verifies a true pair and a false one, and evaluates every pair of the samples, with the default model."""
    check_new_folder(output := Path(output), _OURS)
    answers = {title: verify(SAMPLES / one, SAMPLES / other) for title, (one, other) in _PAIRS.items()}
    clips = sorted(path.relative_to(SAMPLES) for path in SAMPLES.glob("*/*.opus"))
    rows = [
        f"{one.as_posix()}\t{other.as_posix()}\t{'target' if one.parent == other.parent else 'nontarget'}\n"
        for one, other in combinations(clips, 2)
    ]
    with new_folder(output, _OURS) as draft:
        (draft / _KEY).write_text("modelid\tsegmentid\ttargettype\n" + "".join(rows))
        score(default_system(), draft / _KEY, SAMPLES, draft / _SCORES)
    metrics = evaluate(output / _SCORES, output / _KEY, report=output / _REPORT)
    return Demo(answers, metrics, output / _REPORT)
