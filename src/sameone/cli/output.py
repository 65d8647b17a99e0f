"""Results go to standard output; progress and remarks go to standard error."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from sameone.report.wording import HEADINGS, figure_text, settings_text

if TYPE_CHECKING:
    from sameone.runtime.work import Progress
    from sameone.workflows.answer import Answer

_MOST_LISTED = 50


def printable(text: str) -> str:
    """A file's name cannot move the cursor or start a new line."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def remark(text: str | None) -> None:
    if text:
        print(printable(text), file=sys.stderr)


def show(as_json: bool, result: Any, *lines: str) -> None:
    print(json.dumps(result, indent=2) if as_json else "\n".join(map(printable, lines)))


def list_files(heading: str, causes: Mapping[str, str]) -> None:
    if causes:
        remark(f"{heading}: {len(causes):,}")
        for name, cause in list(causes.items())[:_MOST_LISTED]:
            remark(f"  {name}: {cause}")
        remark("  ... --json lists them all" if len(causes) > _MOST_LISTED else None)


@contextmanager
def progress_bar() -> Iterator["Progress"]:
    """A live bar on a terminal. In a log, a line as each large stage begins, and at each quarter."""
    if not sys.stderr.isatty():
        quarters: dict[str, int] = {}

        def log(stage: str, done: int, total: int) -> None:
            if not 0 < total < 100 and quarters.get(stage) != (quarter := total and 4 * done // total):
                quarters[stage] = quarter
                remark(f"{stage}: {done:,} of {total:,}" if total else stage)

        yield log
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    with Progress(
        *Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True), transient=True
    ) as bar:
        task = bar.add_task("Starting", total=None)

        def update(stage: str, done: int, total: int) -> None:
            (bar.update if done else bar.reset)(task, description=stage, completed=done, total=total)

        yield update


def list_remarks(heading: str, remarks: Sequence[str]) -> None:
    for line in (f"{heading}:", *(f"  {each}" for each in remarks)) if remarks else ():
        remark(line)


def table(rows: Sequence[Sequence[str]], numeric: bool = True) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    align = str.rjust if numeric else str.ljust
    return ["  ".join([row[0].ljust(widths[0]), *map(align, row[1:], widths[1:])]).rstrip() for row in rows]


def metrics_lines(summaries: Mapping[str, Mapping[str, Any]], partitions: bool = False) -> list[str]:
    def spans(intervals: Mapping[str, Sequence[float]]) -> list[str]:
        return [" to ".join(figure_text(name, end) for end in intervals[name]) for name in HEADINGS]

    first, rows = next(iter(summaries.values())), [["", *HEADINGS.values()]]
    for title, summary in summaries.items():
        rows.append([title, *(figure_text(name, summary[name]) for name in HEADINGS)])
        if summary.get("intervals"):
            rows.append(["  95 % interval", *spans(summary["intervals"])])
        if summary.get("difference"):
            rows.append(["  less the first", *spans({k: gap["interval"] for k, gap in summary["difference"].items()})])
    subsets = first.get("subsets", [])
    details = [
        *subsets,
        *first.get("conditions", []),
        *(row for each in subsets or [first] for row in each["partitions"]),
    ]
    details += [{"values": f"P_target {p['p_target']:g}, C_miss {p['c_miss']:g}"} | p for p in first.get("also", [])]
    for row in details if partitions else ():
        rows.append([f"  {row.get('values') or row['protocol']}", *(figure_text(k, row.get(k)) for k in HEADINGS)])
    warnings = [f"Warning: {summary['warning']}" for summary in summaries.values() if summary.get("warning")]
    return [settings_text(first), *table(rows), *warnings]


def answer_lines(answer: "Answer") -> Iterator[str]:
    yield answer.decision + (f": {answer.reason}" if answer.reason else "")
    if answer.llr is not None:
        yield f"{answer.strength()} (LLR {answer.llr:.2f})"
    counts = (answer.voice.voices_in_test if answer.voice else 0), (answer.face.faces_in_test if answer.face else 0)
    for modality, evidence, count in zip(("voice", "face"), (answer.voice, answer.face), counts, strict=True):
        if evidence:
            share = f"LLR {evidence.llr:.2f}, " if all(counts) and evidence.llr is not None else ""
            reference = f", calibrated on {evidence.reference}" if evidence.reference else ""
            yield f"{modality.capitalize()}: {share}raw score {evidence.score:.3f} from {evidence.model}{reference}"
            yield f"  Enrollment: {evidence.enroll.where()}"
            yield f"  Test: {evidence.test.where()}" + (f" (best of {count} {modality}s)" if count > 1 else "")
    yield from (f"Note: {note}" for note in answer.notes)
