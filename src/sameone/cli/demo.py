"""`sameone demo`."""

import os
import shlex
import shutil
import sys
from pathlib import Path

import sameone
from sameone.cli import options
from sameone.cli.output import answer_lines, metrics_lines, show


def _this_command() -> str:
    """As it must be typed here: a virtual environment need not be on the PATH."""
    script = Path(sys.executable).with_name("sameone")
    if not script.is_file():
        return f"{shlex.quote(sys.executable)} -m sameone"
    if (found := shutil.which("sameone")) and script.samefile(found):
        return "sameone"
    return shlex.quote(os.path.relpath(script) if script.is_relative_to(Path.cwd()) else str(script))


def demo(output: options.Output = Path("sameone-demo"), as_json: options.Json = False) -> None:
    """Try Sameone on the synthetic voices that come with it, offline."""
    shown = sameone.demo(output)
    lines = [line for title, answer in shown.answers.items() for line in (f"== {title}", *answer_lines(answer), "")]
    lines += ["== Every pair of the synthetic samples; real voices are harder", *metrics_lines({"all": shown.metrics})]
    lines += ["", f"Open the report: {shown.report}", "", "For two files of your own:"]
    answers = {title: answer.to_dict() for title, answer in shown.answers.items()}
    result = {"answers": answers, "metrics": shown.metrics, "report": str(shown.report)}
    show(as_json, result, *lines, f"  {_this_command()} verify known.wav questioned.wav")
