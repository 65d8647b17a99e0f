"""VoxCeleb, whose `person/video/clip` folders lie at various depths."""

import re
from dataclasses import replace
from pathlib import Path

from sameone.corpus.segments import Segment

_CLIP = re.compile(r"(?:^|/)(id\d{5})/([^/]+)/[^/]+$")


def is_voxceleb(segments: list[Segment]) -> bool:
    return sum(bool(_CLIP.search(each.id)) for each in segments) > len(segments) / 2


def _genders(root: Path) -> dict[str, str]:
    """From `vox1_meta.csv` and `vox2_meta.csv`, in the folder or up to two above it."""
    from sameone.corpus.tables import read_table

    genders: dict[str, str] = {}
    for path in (
        path for folder in (root, *root.absolute().parents[:2]) for path in folder.glob("[Vv]ox[12]_meta.csv")
    ):
        table = read_table(path, ("voxceleb1id", "voxceleb2id", "gender"))
        if "gender" in table.columns:
            named = table["gender"].str.to_lowercase().replace({"m": "male", "f": "female"}).fill_null("")
            genders |= dict(zip(table[:, 0], named, strict=True))
    return genders


def labelled(root: Path, segments: list[Segment]) -> list[Segment]:
    """Only the clips, without any archives and lists that lie among them."""
    genders = _genders(root)
    return [
        replace(each, labels={"subject": clip[1], "session": clip[2], "gender": genders.get(clip[1], "")})
        for each in segments
        if (clip := _CLIP.search(each.id))
    ]
