"""The commands that the docs show are run or, where they need downloads, GPUs or other corpora, at least parsed."""

import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import resources
import soundfile
import typer
from conftest import librispeech
from helpers import film, load
from PIL import Image

import sameone
from sameone.cli.main import app

PAGES = [resources.ROOT / "README.md", *sorted((resources.ROOT / "docs").glob("*.md"))]
RUN = ("README.md", "lab.md", "examiner.md", "service.md", "verify.md", "faces.md", "galleries.md")
NOT_HERE = re.compile(r"^(make|pip|python3|\. |export SAMEONE_MODELS)|models get")  # installing


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_parses_and_every_link_leads_somewhere(page):
    for line in (line for block in blocks(page, "sh") for line in block.splitlines()):
        if found := re.search(r"(?:^|=\S+ |-m )sameone ([^>&#]*)", line):
            command, words = typer.main.get_command(app), shlex.split(found[1].replace("$sounds", ""))
            while words and words[0] in getattr(command, "commands", ()):
                command = command.commands[words.pop(0)]
            assert command.name, line
            command.make_context(command.name, words)
    for target, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
            anchor
        )


def test_the_reference_names_every_command_and_function():
    words = set(re.findall(r"`(\w+)", (resources.ROOT / "docs/reference.md").read_text()))
    assert set(typer.main.get_command(app).commands) | set(sameone.__all__) <= words


@pytest.fixture
def desk(tmp_path, voices, package, reference_rows):
    """The files that the docs name."""
    ann, later, bea = (load(each) for each in (voices.ann, voices.ann_later, voices.bea))
    rows = [row for row in resources.table("faces") if row["split"] == "eval"]
    photos = [Image.open(row["path"]) for row in rows if row["subjectid"] == rows[0]["subjectid"]]
    sounds = {
        "known.wav": ann,
        "other.wav": later[:80_000],
        "questioned.wav": later,
        "voicemail.opus": ann,
        "call.sph": ann,
    }
    sounds |= {
        "interview.m4a": later,
        "interview.mp4": later,
        "a.wav": ann,
        "b.wav": later,
        "meeting.wav": np.append(bea, ann),
    }
    for name, samples in sounds.items():
        soundfile.write(tmp_path / name, np.stack([samples] * 2, 1), 16_000, format="WAV")
    photos[0].crop((50, 40, 200, 220)).save(tmp_path / "selfie.jpg")
    Image.fromarray(np.hstack(photos[:2])).save(tmp_path / "group.jpg")
    (tmp_path / "archive").mkdir()
    for name in ("questioned.mp4", "clip.mp4", "archive/clip.mp4"):
        film(tmp_path / name, [photos[1]] * 9, rate=1, speech=later)
    for name, target in {"sre24_dev": "dev", "sre24_eval": "eval"}.items():
        (tmp_path / name).symlink_to(package / target)
    held_out = [session[0] for sessions in librispeech("eval")[:4] for session in sessions[:2]]
    for folder, chosen in {"superset": reference_rows, "staff": reference_rows[:44], "held-out": held_out}.items():
        for row in chosen:
            (place := tmp_path / folder / row["subjectid"] / row["session"]).mkdir(parents=True, exist_ok=True)
            (place / Path(row["path"]).name).symlink_to(row["path"])
    pairs = (
        f"{int(a['subjectid'] == b['subjectid'])} {a['segmentid']} {b['segmentid']}\n"
        for a in held_out
        for b in held_out
        if a != b
    )
    (tmp_path / "pairs.txt").write_text("".join(pairs))
    return tmp_path


@pytest.mark.parametrize("name", RUN)
def test_a_walk_through_runs_as_it_is_written(name, desk):
    (page,) = (each for each in PAGES if each.name == name)
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if not NOT_HERE.search(line)]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    script = "\n".join(lines).replace("sameone serve", f"sameone serve --port {port}").replace(":8000", f":{port}")
    for number, block in enumerate(blocks(page, "python")):
        (desk / f"{number}.py").write_text(f"import soundfile\nsamples = soundfile.read('a.wav')[0]\n{block}")
        script += f"\npython {number}.py"
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "no_proxy": "*",
    }
    if "curl" in script and not shutil.which("curl"):
        raise resources.Unavailable("needs curl")
    done = subprocess.run(
        ["bash", "-exc", f"trap 'jobs -p | xargs -r kill' EXIT\n{script}"],
        cwd=desk,
        env=environment | {"SAMEONE_GALLERY": str(desk / "usual.sqlite")},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert {"lab.md": "is a valid submission", "service.md": "likely if this is one person"}.get(
        name, "same"
    ) in done.stdout
