"""Lists with a line for each image and its boxes: `a.jpg 50,100,150,200,0 30,50,200,120,3`."""

import json
import re

from tfrec_cli.sources.files.survey import HEAD_SIZE

_NUMBER = r"-?\d+(?:\.\d+)?"
_BOX = re.compile(rf"\s({_NUMBER}),({_NUMBER}),({_NUMBER}),({_NUMBER}),([^\s,]+)(?!\S)")
_PATH = re.compile(r"[^\t,]*\.\w{3,4}")


def box_lines_as_json(text: str) -> str | None:
    """The same lines as JSON Lines, if they are such a list. A faulty box stays text."""
    first = _BOX.search(text, 0, HEAD_SIZE)
    if not (first and _PATH.fullmatch(text[: first.start()].rpartition("\n")[2].strip())):
        return None
    return "\n".join(line.strip() and json.dumps(_row(line.strip())) for line in text.splitlines())


def _row(line: str) -> dict[str, object]:
    path = re.match(r".*?\.[A-Za-z]\w{2,3}(?!\S)|.*", line)
    assert path
    rest = line[path.end() :]
    if _BOX.sub("", rest).strip():
        return {"image": path[0], "objects": rest.strip()}
    names = "xmin", "ymin", "xmax", "ymax", "label"
    return {
        "image": path[0],
        "objects": [dict(zip(names, box, strict=True)) for box in _BOX.findall(rest)],
    }
