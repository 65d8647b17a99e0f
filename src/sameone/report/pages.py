"""Fills the templates of the HTML files, each of which needs nothing else."""

import base64
import io
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader

from sameone.arrays import Array
from sameone.report.wording import chance_text, clock_text
from sameone.storage.files import new_file


def picture_address(picture: Array | bytes) -> str:
    """Of pixels, or of a JPEG file."""
    if isinstance(picture, bytes):
        return f"data:image/jpeg;base64,{base64.b64encode(picture).decode()}"
    from PIL import Image

    Image.fromarray(picture).save(stored := io.BytesIO(), "PNG")
    return f"data:image/png;base64,{base64.b64encode(stored.getvalue()).decode()}"


def write_page(path: Path, template: str, private: bool = False, **values: Any) -> None:
    environment = Environment(loader=PackageLoader("sameone.report", ""), autoescape=True, trim_blocks=True)
    environment.globals |= {"picture": picture_address, "clock": clock_text, "chance": chance_text}
    with new_file(path, private) as draft:
        draft.write_text(environment.get_template(template).render(values), "utf-8", "backslashreplace")
