"""Gathers what a case report shows."""

import os
import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

import sameone
from sameone.corpus.segments import Segment, parse_spans
from sameone.report.case import write_case_report
from sameone.system.base import System
from sameone.workflows.answer import DECISIVE
from sameone.workflows.comparison import TEST, Comparison, appearance_ids
from sameone.workflows.inputs import Input
from sameone.workflows.verifying import Case


def _argument(given: Input, segment: Segment) -> str:
    times = ",".join(f"{start}-{end}" for start, end in segment.spans) or None
    options = {
        "channel": segment.channel,
        "times": times,
        "speaker": given.speaker,
        "face": given.face,
        "modality": segment.modality,
    }
    name = f"./{segment.sound.name}" if segment.sound.name.startswith("-") else segment.sound.name
    return name + "".join(f"::{key}={value}" for key, value in options.items() if value is not None)


def _command(
    case: Case, inputs: Mapping[str, Input], options: Mapping[str, Any], thresholds: tuple[float, float]
) -> str:
    first, *more, test = (_argument(inputs[segment.id], segment) for segment in case.segments)
    words = ["sameone", "verify", first, test, *(word for sample in more for word in ("--enroll", sample))]
    if options["system"] is None:  # named, since another machine's defaults may be others
        used = {f"{each.modality}-model": each.found.model for each in case.comparisons}
        options = used | {name: value for name, value in options.items() if value}
    for name, value in options.items():
        words += [f"--{name}", "SYSTEM" if isinstance(value, System) else os.fspath(value)] if value else []
    if thresholds != (DECISIVE, -DECISIVE):
        words += [f"--same-above={thresholds[0]}", f"--different-below={thresholds[1]}"]
    return shlex.join([*words, "--precision", "float32"])


def exhibits(comparison: Comparison[Any], evidence: Any) -> Iterator[dict[str, Any]]:
    """Everyone who was found, and what became of each."""
    found = comparison.found
    for row, (name, appearance) in enumerate(zip(found.ids.tolist(), appearance_ids(found), strict=True)):
        place = comparison.place(found.columns, row)
        used = appearance in comparison.tests if name == TEST else appearance == comparison.enrolled.get(name)
        if used or not found.columns.get("mixed", np.zeros(len(found)))[row]:
            role = (
                "Not used"
                if not used
                else "Enrolled"
                if name != TEST
                else "Best match"
                if place == evidence.test
                else "Compared"
            )
            chip = found.columns["chip"][row] if "chip" in found.columns else None
            spans = parse_spans(found.columns["spans"][row]) if found.text("spans")[row] else ()
            side = "test" if name == TEST else "enroll"
            yield {
                "file": comparison.names[name],
                "side": side,
                "role": role,
                "place": place,
                "chip": chip,
                "spans": spans,
            }


def write_case(
    path: Path, case: Case, inputs: Mapping[str, Input], options: Mapping[str, Any], thresholds: tuple[float, float]
) -> None:
    def population(system: System) -> dict[str, Any]:
        return {"reference": getattr(system, "reference_", ""), "tippett": getattr(system, "tippett_", None)}

    parts = []
    for each in case.comparisons:
        evidence = getattr(case.answer, each.modality)
        models = [
            each.found.model,
            *(name for part in each.system.extractors() for name in getattr(part, "finders_", ())),
        ]
        facts = {"title": each.modality.capitalize(), "llr": evidence.llr, "score": evidence.score, "models": models}
        parts.append(
            facts
            | population(each.system)
            | {"exhibits": list(exhibits(each, evidence)), "complete": each.everyone_usable}
        )
    if case.fusion:
        parts.append(
            {"title": "Voice and face together", "llr": case.answer.llr, "complete": True} | population(case.fusion)
        )
    files = [
        ("Test" if each.id == TEST else "Enrollment", each.sound.name, each.sound.digest()) for each in case.segments
    ]
    command = _command(case, inputs, options, thresholds)
    write_case_report(
        path, parts, thresholds, answer=case.answer, files=files, command=command, version=sameone.__version__
    )
